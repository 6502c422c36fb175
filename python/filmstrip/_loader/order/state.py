"""A loader's saved state: plain values, the same on every rank."""

from __future__ import annotations

import hashlib
import re
from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass, fields, replace
from typing import Any

from torch.utils.data import DistributedSampler, SequentialSampler

from filmstrip._errors import ArgumentError
from filmstrip._loader.catalog import Catalog
from filmstrip._loader.order.buckets import BucketSampler
from filmstrip._loader.order.chain import SamplerChain
from filmstrip._loader.order.samplers import SEED_RANGE, Sampler, Share, Shuffle
from filmstrip._loader.order.schedule import Cursor
from filmstrip._loader.streaming.windows import Windows

STATE_VERSION = 1
# What the states of earlier releases lack, and what they mean by that.
_LATER_ENTRIES: dict[str, Any] = {
    "deep_archives": None,
    "windows": None,
    "repeats": 0,
    "stuck": False,
}


@dataclass(frozen=True)
class Run:
    """What must be the same for a state to mean the same samples."""

    archives: str  # a hash of their fingerprints
    samples: int
    global_batch_size: int | None
    drop_last: bool
    sampler: str
    deep_archives: str | None  # the same of those that wrappers keep in lists and other objects
    selection: str | None  # a hash of the images that the indices stand for


_MISMATCHES = {
    "archives": "for another archive",
    "deep_archives": "for another archive",
    "samples": "for a dataset of {saved} samples, not {here}",
    "global_batch_size": "with a batch size of {saved} over all ranks, not {here}",
    "drop_last": "with drop_last={saved}, not {here}",
    "sampler": "with {saved}, not with {here}",
    "selection": "for another subset of the archive's images: give random_split a seeded generator",
}


def describe(catalog: Catalog, batch_sampler: Any, samplers: SamplerChain) -> Run:
    """The run of a loader that has this dataset and these samplers."""
    deep = [each.fingerprint for each in catalog.archives if each.fingerprint not in catalog.direct]
    size = getattr(batch_sampler, "batch_size", None)
    return Run(
        archives=_hash(catalog.direct),
        deep_archives=_hash(deep) if deep else None,
        samples=len(catalog),
        global_batch_size=size * samplers.ranks()[1] if isinstance(size, int) else None,
        drop_last=bool(getattr(batch_sampler, "drop_last", False)),
        sampler=_describe_sampler(samplers),
        # Ranks without a DistributedSampler may each have a subset of their own.
        selection=None if catalog.wrapper or samplers.ranks_unrelated else catalog.digest,
    )


def _hash(fingerprints: Iterable[str]) -> str:
    return hashlib.sha256("".join(fingerprints).encode()).hexdigest()


def _describe_sampler(samplers: SamplerChain) -> str:
    """The settings that fix the global order. Saved states hold these words."""
    if (share := samplers.find(Share)) is not None:
        return f"a share of {_describe_sampler(SamplerChain(share.source, None))}"
    if (sampler := samplers.find(DistributedSampler)) is not None:
        settings = f"shuffle={bool(sampler.shuffle)}, seed={sampler.seed}"
        if (buckets := samplers.find(BucketSampler)) is not None:
            return (
                f"BucketSampler(sizes={list(buckets.sizes)}, {settings}, pad={bool(sampler.pad)})"
            )
        if isinstance(sampler, Sampler):
            window = f", window={sampler.window}" if sampler.window else ""
            return f"Sampler({settings}, length={sampler.length}{window})"
        return f"DistributedSampler({settings})"
    if samplers.find(Shuffle) is not None:
        return "shuffle=True"
    return "a custom sampler" if samplers.find(SequentialSampler) is None else "shuffle=False"


def save(run: Run, seed: int, iteration: int, cursor: Cursor) -> dict[str, Any]:
    """The state, as `DataLoader.state_dict` gives it."""
    state = {"version": STATE_VERSION, **asdict(run), "seed": seed, "iteration": iteration}
    return state | asdict(cursor) | {"windows": cursor.windows and list(cursor.windows)}


def load(state: Mapping[str, Any], run: Run) -> tuple[int, int, Cursor]:
    """The seed, the iteration and the cursor of a state, which must be of this run."""
    if not isinstance(state, Mapping) or "version" not in state:
        raise ArgumentError(f"this is not the state of a filmstrip.DataLoader: {state!r:.80}")
    if state["version"] != STATE_VERSION:
        raise ArgumentError(
            f"the loader's state has version {state['version']!r}, and this filmstrip reads "
            f"version {STATE_VERSION}: load it with the filmstrip that saved it"
        )
    has_windows, state = "windows" in state, _LATER_ENTRIES | dict(state)
    if missing := save(run, 0, 0, Cursor(0)).keys() - state.keys():
        raise ArgumentError(f"the loader's state lacks {', '.join(sorted(missing))}")
    # Errors may ask for a window. It can be added, unless `length` would keep the state's for ever.
    is_kept = has_windows and "length=None" not in run.sampler
    if "window=" not in str(state["sampler"]) and not is_kept:
        run = replace(run, sampler=re.sub(r", window=\d+", "", run.sampler))
    for name, here in asdict(run).items():
        unknown = name in ("selection", "deep_archives") and None in (state[name], here)
        if state[name] != here and not unknown:
            how = _MISMATCHES[name].format(saved=state[name], here=here)
            raise ArgumentError(f"the loader's state was saved {how}")
    for name in ("seed", "iteration", *(field.name for field in fields(Cursor))):
        if not _is_possible(name, state[name]):
            raise ArgumentError(f"the loader's state has an impossible {name}: {state[name]!r:.80}")
    cursor = Cursor(**{each.name: state[each.name] for each in fields(Cursor)})
    cursor.windows = Windows(*cursor.windows) if cursor.windows else None
    return state["seed"], state["iteration"], cursor


def _is_possible(name: str, value: object) -> bool:
    if name == "generator":
        return value is None or bool(re.fullmatch(r"(?:[0-9a-f]{2})+", str(value)))
    if name == "windows":
        numbers = value if isinstance(value, list | tuple) and len(value) == 2 else [0]
        return value is None or all(type(each) is int and 0 < each < 2**40 for each in numbers)
    if name in ("finished", "stuck"):
        return isinstance(value, bool)
    low, high = SEED_RANGE
    return type(value) is int and (low if name == "seed" else 0) <= value <= high
