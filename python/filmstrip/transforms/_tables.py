"""Policies that are tables: each entry is an operation with a probability and a magnitude."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from filmstrip._draws import Draws
from filmstrip.transforms._base import Transform
from filmstrip.transforms._tracing.matrices import Flags, Floats, Integers
from filmstrip.transforms._tracing.trace import Trace

NO_ENTRY = -1


class Entry(NamedTuple):
    action: Callable[[Trace, Draws, Floats], None]  # takes each sample's magnitude
    probability: float
    magnitude: float


def apply_entries(trace: Trace, draws: Draws, entries: Sequence[Entry], chosen: Integers) -> None:
    """Each sample takes the entry that it chose. Entries with equal actions are planned at once."""
    actions = list(dict.fromkeys(entry.action for entry in entries))
    table = [(actions.index(action), *numbers) for action, *numbers in entries]
    action, probability, magnitude = np.array(table, float)[chosen].T
    taken = (draws.uniform() < probability) & (chosen != NO_ENTRY)

    def apply(number: int, members: Flags, draws: Draws) -> None:
        actions[number](trace, draws, magnitude[members])

    trace.split(np.where(taken, action, NO_ENTRY).astype(np.int64), len(actions), apply, draws)


@dataclass(eq=False)
class SubPolicies(Transform):
    """AutoAugment: each sample draws one row, and takes its entries in turn."""

    rows: Sequence[Sequence[Entry]]

    def _trace(self, trace: Trace, draws: Draws) -> None:
        chosen = draws.integers(len(self.rows))
        for turn in range(max(map(len, self.rows))):
            has_entry = np.array([len(row) > turn for row in self.rows])
            places = np.where(has_entry, has_entry.cumsum() - 1, NO_ENTRY)
            entries = [row[turn] for row in self.rows if len(row) > turn]
            apply_entries(trace, draws, entries, places[chosen])
