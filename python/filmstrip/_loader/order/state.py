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
from filmstrip._loader.order.schedule import Cursor, Saved
from filmstrip._loader.streaming.windows import Windows

STATE_VERSION = 1


@dataclass(frozen=True)
class Run:
    """What must be the same for a state to mean the same samples."""

    archives: str  # a hash of their fingerprints
    samples: int
    global_batch_size: int | None
    drop_last: bool
    sampler: str  # its kind and its other settings, in words
    length: int | None  # of a `Sampler`
    window: int | None  # likewise
    deep_archives: str | None  # a hash of those that wrappers keep in lists and other objects
    selection: str | None  # a hash of the images that the indices stand for


_MISMATCHES = {
    **dict.fromkeys(
        ("archives", "deep_archives"),
        "for another archive, or before an ImageFolder's images changed. To go on without it, "
        "start an epoch afresh with set_epoch",
    ),
    "samples": "for a dataset of {saved} samples, not {here}",
    "global_batch_size": "with a batch size of {saved} over all ranks, not {here}",
    "drop_last": "with drop_last={saved}, not {here}",
    "sampler": "with {saved}, not with {here}",
    "length": "with length={saved}, not length={here}",
    "window": "with window={saved}, not window={here}",
    "selection": "for another subset of the archive's images: give random_split a seeded generator",
}


def describe(catalog: Catalog, batch_sampler: Any, samplers: SamplerChain) -> Run:
    """The run of a loader that has this dataset and these samplers."""
    deep = [each.fingerprint for each in catalog.archives if each.fingerprint not in catalog.direct]
    size = getattr(batch_sampler, "batch_size", None)
    sampler = samplers.origin if isinstance(samplers.origin, Sampler) else None
    return Run(
        archives=_hash(catalog.direct),
        deep_archives=_hash(deep) if deep else None,
        samples=len(catalog),
        global_batch_size=size * samplers.ranks()[1] if isinstance(size, int) else None,
        drop_last=bool(getattr(batch_sampler, "drop_last", False)),
        sampler=_describe_sampler(samplers),
        length=None if sampler is None else sampler.length,
        window=None if sampler is None else sampler.window,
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
            return f"Sampler({settings})"
        return f"DistributedSampler({settings})"
    if samplers.find(Shuffle) is not None:
        return "shuffle=True"
    return "a custom sampler" if samplers.find(SequentialSampler) is None else "shuffle=False"


def save(run: Run, seed: int, iteration: int, cursor: Cursor) -> dict[str, Any]:
    """The state, as `DataLoader.state_dict` gives it."""
    state = {"version": STATE_VERSION, **asdict(run), "seed": seed, "iteration": iteration}
    return state | asdict(cursor) | {"windows": cursor.windows and list(cursor.windows)}


def load(state: Mapping[str, Any], run: Run) -> Saved:
    """Reads a state, which must be of this run."""
    if not isinstance(state, Mapping) or "version" not in state:
        raise ArgumentError(f"this is not the state of a filmstrip.DataLoader: {state!r:.80}")
    if state["version"] != STATE_VERSION:
        raise ArgumentError(
            f"the loader's state has version {state['version']!r}, and this filmstrip reads "
            f"version {STATE_VERSION}: load it with the filmstrip that saved it"
        )
    # Between epochs, earlier releases left the windows out.
    knows_windows = "windows" in state or bool(state.get("batches"))
    state = _upgraded(state)
    if missing := save(run, 0, 0, Cursor(0)).keys() - state.keys():
        raise ArgumentError(f"the loader's state lacks {', '.join(sorted(missing))}")
    # Errors may ask for a window, so one can be added. But under `length` a run through the images
    # outlasts the epoch, and the state's windows would be kept in its place.
    if state["window"] is None and not (run.length and knows_windows):
        run = replace(run, window=None)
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
    return Saved(state["seed"], state["iteration"], cursor, knows_windows)


def _upgraded(state: Mapping[str, Any]) -> dict[str, Any]:
    """A state of any release, with the entries of this one."""
    upgraded = {"deep_archives": None, "windows": None, "repeats": 0, "stuck": False, **state}
    if "length" not in state and "sampler" in state:  # these two were among the sampler's words
        for name in ("length", "window"):
            found = re.search(rf", {name}=(\d+)", str(state["sampler"]))
            upgraded[name] = int(found[1]) if found else None
        upgraded["sampler"] = re.sub(r", (length|window)=\w+", "", str(state["sampler"]))
    return upgraded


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
