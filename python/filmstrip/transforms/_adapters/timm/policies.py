"""timm's RandAugment, AutoAugment and AugMix."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from filmstrip._draws import Draws
from filmstrip._errors import check_integer
from filmstrip.transforms import _arguments as check
from filmstrip.transforms._adapters.timm.operations import entry_of
from filmstrip.transforms._base import Transform
from filmstrip.transforms._tables import NO_ENTRY, SubPolicies, apply_entries
from filmstrip.transforms._tracing.form import UnplannableError
from filmstrip.transforms._tracing.trace import Trace


def auto_augment(policy: Sequence[Sequence[Any]]) -> SubPolicies:
    return SubPolicies([list(map(entry_of, row)) for row in policy])


@dataclass(eq=False)
class RandAugment(Transform):
    """With weights, no operation is drawn twice."""

    ops: Sequence[Any]
    num_layers: int
    choice_weights: Sequence[float] | None

    def __post_init__(self) -> None:
        self.ops = list(map(entry_of, self.ops))
        if self.choice_weights is not None:
            self.choice_weights = check.numbers("weights", self.choice_weights, (len(self.ops),), 0)
            check_integer(
                "num_layers", self.num_layers, 0, int(np.count_nonzero(self.choice_weights))
            )

    def _trace(self, trace: Trace, draws: Draws) -> None:
        if self.choice_weights is None:
            turns = (draws.random(self.num_layers) * len(self.ops)).astype(np.int64)
        else:  # the order of exponential clocks is that of drawing without replacement
            waits = -np.log1p(-draws.random(len(self.ops)))
            turns = (waits / np.maximum(self.choice_weights, 1e-300)).argsort(axis=1)
        for chosen in turns.T[: self.num_layers]:
            apply_entries(trace, draws, self.ops, chosen)


@dataclass(eq=False)
class AugMix(Transform):
    """Blends the image with `width` chains of operations on it. See Note [Layers] in trace.py."""

    ops: Sequence[Any]
    alpha: float
    width: int
    depth: int
    blended: bool  # another way to the same blend

    def __post_init__(self) -> None:
        self.ops = list(map(entry_of, self.ops))
        check_integer("width", self.width, 1)

    def __call__(self, image: Any, target: Any = None) -> Any:
        raise UnplannableError("timm's AugMix cannot move masks or boxes")

    def _trace(self, trace: Trace, draws: Draws) -> None:
        if trace.targets or trace.weights is not None or trace.in_branch:
            raise UnplannableError("it can be planned only once, for every sample, without targets")
        seeds, shares = draws.bits(self.width + 1), np.empty((len(trace), self.width + 1))
        for share, seed in zip(shares, seeds[:, 0].tolist(), strict=True):
            generator = np.random.default_rng(seed)
            share[0] = generator.beta(self.alpha, self.alpha)
            share[1:] = (1 - share[0]) * generator.dirichlet([self.alpha] * self.width)
        trace.weights, draws = shares, Draws(seeds[:, trace.layer])
        depths = np.full(len(trace), self.depth) if self.depth > 0 else 1 + draws.integers(3)
        for turn in range(self.depth if self.depth > 0 else 3):
            changed = (turn < depths) & (trace.layer > 0)
            chosen = np.where(changed, draws.integers(len(self.ops)), NO_ENTRY)
            apply_entries(trace, draws, self.ops, chosen)
