"""A loader's saved state: plain values, the same on every rank."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import asdict, dataclass, fields
from typing import Any

from filmstrip._errors import ArgumentError
from filmstrip._loader.epochs import Cursor

STATE_VERSION = 1


@dataclass(frozen=True)
class Run:
    """What must be the same for a state to mean the same samples."""

    archives: str  # a hash of their fingerprints
    samples: int
    global_batch_size: int | None
    drop_last: bool
    sampler: str | None  # the settings of a DistributedSampler that fix the global order


_MISMATCHES = {
    "archives": "for another archive",
    "samples": "for a dataset of {saved} samples, not {here}",
    "global_batch_size": "with a batch size of {saved} over all ranks, not {here}",
    "drop_last": "with drop_last={saved}, not {here}",
    "sampler": "with the sampler settings {saved}, not {here}",
}


def save(run: Run, seed: int, iteration: int, cursor: Cursor) -> dict[str, Any]:
    counts = {"seed": seed, "iteration": iteration}
    return {"version": STATE_VERSION, **asdict(run), **counts, **asdict(cursor)}


def load(state: Mapping[str, Any], run: Run) -> tuple[int, int, Cursor]:
    """The seed, the iteration and the cursor."""
    if not isinstance(state, Mapping) or "version" not in state:
        raise ArgumentError(f"this is not the state of a filmstrip.DataLoader: {state!r:.80}")
    if state["version"] != STATE_VERSION:
        raise ArgumentError(
            f"the loader's state has version {state['version']!r}, and this filmstrip reads "
            f"version {STATE_VERSION}: upgrade filmstrip"
        )
    if missing := save(run, 0, 0, Cursor(0)).keys() - state.keys():
        raise ArgumentError(f"the loader's state lacks {', '.join(sorted(missing))}")
    for name, here in asdict(run).items():
        if state[name] != here:
            how = _MISMATCHES[name].format(saved=state[name], here=here)
            raise ArgumentError(f"the loader's state was saved {how}")
    for name in ("seed", "iteration", "epoch", "batches"):
        if not isinstance(state[name], int) or (state[name] < 0 and name != "seed"):
            raise ArgumentError(f"the loader's state has an impossible {name}: {state[name]!r}")
    cursor = Cursor(**{field.name: state[field.name] for field in fields(Cursor)})
    return state["seed"], state["iteration"], cursor
