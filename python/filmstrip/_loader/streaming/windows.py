"""The windowed shuffle, which reads each block of neighbouring images at one time, on one rank.

The blocks are shuffled, and that sequence is cut into **lanes** of equal length. Each lane is mixed
within its share of the window, a stretch at a time. Position `p` of the order is from lane
`p % lanes`. Samplers deal positions out in turn, so if the ranks divide the lanes, each lane is one
rank's. Any position can be computed alone, so no order is ever held whole.

Saved states rely on all of this arithmetic.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch.distributed as dist

from filmstrip._archive import Archive
from filmstrip._archive.names import Locations
from filmstrip._archive.remote.cache import cache_folder, digest, make_private
from filmstrip._archive.remote.streaming import MIN_BUDGET, StreamedArchive, open_streamed
from filmstrip._draws import Draws, hash_integers, permuted
from filmstrip._errors import ArgumentError, check_bytes, warn
from filmstrip._loader.columns import Images, Integers

Placement = list[int] | Images
"""Where a dataset's samples are stored: the lengths of its whole archives, or else each image."""

_USUAL_WINDOW, _WINDOW_PER_RANK = 2**17, 2**14
_WINDOWS_IN_BUDGET = 4  # the one in use, the next, and room for ranks that are not in step
_MAX_BLOCK_ROWS = 512
_ARCHIVES_AT_A_TIME = 512
_FIRST_STRETCH = 32  # stretches double from about this, so that the first batch needs few blocks
_CHUNK = 2**14

_sizes_here: dict[str, list[int]] = {}  # the default windows that this process has used, by dataset


class Windows(NamedTuple):
    """The settings of a windowed shuffle. With the seed and the epoch, they fix an order."""

    size: int  # in images, over all ranks
    lanes: int

    @classmethod
    def of(cls, size: int, ranks: int) -> Windows:
        lanes = 48 if size >= 2**16 else 24 if size >= 2**12 else 12
        return cls(size, ranks * max(lanes // ranks, 1))

    @property
    def block_rows(self) -> int:
        """Larger blocks take fewer requests, and more of them mix better. This weighs both."""
        rows = min(math.isqrt(self.size), self.size // 24, _MAX_BLOCK_ROWS)
        return 1 << max(rows.bit_length() - 1, 0)


def open_for_streaming(
    path: Locations, stream: int | str, storage_options: Mapping[str, Any] | None = None
) -> list[Archive]:
    """Opens archives under a budget, with the blocks that their default window would have."""
    if (budget := check_bytes("stream", stream)) < MIN_BUDGET:
        raise ArgumentError(f"stream is a budget on the disk of at least 100kB, not {stream!r}")
    archives = open_streamed(path, budget, storage_options)
    window = min(fitting_window(archives) or 1, sum(map(len, archives)))
    archives[0].stream.block_rows = Windows.of(window, 1).block_rows
    return list(archives)


def fitting_window(archives: Iterable[Archive], ranks: int = 1) -> int | None:
    """The rows of a window that the streamed ones have room for; None if none is streamed."""
    streamed = [each for each in archives if isinstance(each, StreamedArchive)]
    if not streamed:
        return None
    budget = min(each.stream.cache.budget for each in streamed)
    rows = budget * sum(map(len, streamed)) // sum(each.size for each in streamed)
    return max(min(rows // _WINDOWS_IN_BUDGET, _usual_window(ranks)), 1)


def default_window(
    archives: Sequence[Archive],
    placement: Callable[[], Placement],
    ranks: int,
    saved: Windows | None,
    resuming: bool,
) -> int | None:
    """The window of a dataset that was given none, in its samples. None unless it is streamed.

    It follows the budget, and the order follows it. So it is an error if other ranks may have
    another; or the run before, when `resuming` without a state. Ranks that have a `saved` state
    keep its window.
    """
    if (rows := fitting_window(archives, ranks)) is None:
        return None
    if saved and ranks > 1:
        return saved.size
    samples = placement()
    size, usual = (_in_samples(each, samples, ranks) for each in (rows, _usual_window(ranks)))
    dataset = digest(([each.fingerprint for each in archives], usual))
    last_used = cache_folder() / "windows" / dataset

    def check(other: int | None, whose: str) -> None:
        if other != size and (other is not None or size < usual):
            theirs = "may have another" if other is None else f"has one of {other:,}"
            raise ArgumentError(
                f"stream's budget gives the shuffle a window of {size:,} images, and {whose} "
                f"{theirs}, which would repeat and miss images. Choose one: "
                f"sampler=filmstrip.Sampler(dataset, window={other or size})"
            )

    if ranks > 1:
        check(_first_ranks_window(dataset, size, ranks), "another rank")
    if resuming:
        check(before := _read_number(last_used), "the run that is resumed")
        if before is None:
            warn(
                f"the shuffle resumes with a window of {size:,} images. If a smaller budget gave "
                "the run before another, images repeat and are missed: give Sampler a window="
            )
    with suppress(OSError):
        make_private(last_used.parent)
        last_used.touch(0o600)
        if _read_number(last_used) != size:
            last_used.write_text(str(size))
    return size


def _usual_window(ranks: int) -> int:
    """The rows of the default window, where the budget has room for it."""
    return max(_USUAL_WINDOW, _WINDOW_PER_RANK * ranks)


def _in_samples(rows: int, placement: Placement, ranks: int) -> int:
    """A window of so many rows. A sparse subset fetches rows that it does not use."""
    if not isinstance(placement, Images):
        return min(rows, sum(placement))
    block_rows = Windows.of(rows, ranks).block_rows
    fetched = len(Blocks.of(placement, block_rows).archives) * block_rows
    return min(max(rows * len(placement) // fetched, 1), len(placement))


def _first_ranks_window(dataset: str, size: int, ranks: int) -> int | None:
    """The window of the rank that asked first, if torch.distributed joins them. No rank waits."""
    if not (dist.is_available() and dist.is_initialized() and dist.get_world_size() >= ranks):
        return None
    sizes = _sizes_here.setdefault(dataset, [])  # a job may open it under several budgets
    if size not in sizes:
        sizes.append(size)
    store = dist.distributed_c10d._get_default_store()  # torch 2.4 has no public way to it
    return int(store.compare_set(f"filmstrip/{dataset}/{sizes.index(size)}", "", str(size)))


def _read_number(path: Path) -> int | None:
    with suppress(OSError, ValueError):
        return int(path.read_text())
    return None


class Blocks(NamedTuple):
    """A dataset's samples in the order in which they are stored, cut into blocks."""

    bounds: Integers  # where each block starts, and the end
    archives: Integers  # the number of each block's
    indices: Integers | None = None  # of the samples, if the dataset has them in another order

    @classmethod
    def of(cls, placement: Placement, rows: int) -> Blocks:
        """A block is what a dataset has of `rows` rows of an archive, from a multiple of that."""
        if isinstance(placement, Images):
            stored = placement.sources << 40 | placement.rows
            indices = np.argsort(stored, kind="stable")
            starts = np.flatnonzero(np.diff(stored[indices] // rows, prepend=-1))
            return cls(np.append(starts, len(indices)), placement.sources[indices[starts]], indices)
        counts, ends = -(-np.array(placement) // rows), np.cumsum(placement)
        archives = np.repeat(np.arange(len(placement)), counts)
        within = np.arange(len(archives)) - (counts.cumsum() - counts)[archives]
        return cls(np.append((ends - placement)[archives] + within * rows, ends[-1]), archives)


class WindowedPermutation:
    """One run through the images. Calling it gives the indices at some positions."""

    def __init__(self, blocks: Blocks, windows: Windows, seed: int) -> None:
        self._indices, self._seed = blocks.indices, seed
        self._stretch = max(windows.size // windows.lanes, 1)
        ramp = (self._stretch >> n for n in range(self._stretch.bit_length(), 0, -1))
        least = min(windows.block_rows, _FIRST_STRETCH)
        self._edges = np.array([0, *(edge for edge in ramp if edge >= least), self._stretch])

        sequence = _shuffled(blocks.archives, windows.lanes, seed)
        lengths = np.diff(blocks.bounds)[sequence]
        self._starts = lengths.cumsum() - lengths
        self._shifts = blocks.bounds[sequence] - self._starts

        # Neighbouring lanes share a block. They run in opposite directions, so that they want it
        # at the same time, and are on one rank where that can be.
        lanes = np.arange(windows.lanes)
        places = np.lexsort((lanes % 8, lanes % 4, lanes % 2))
        self._lengths = -((lanes - blocks.bounds[-1]) // windows.lanes)
        self._firsts = (self._lengths[places].cumsum() - self._lengths[places])[places.argsort()]
        self._backwards = places.argsort() % 2 == 1

    def __call__(self, positions: Integers) -> Integers:
        slots, lanes = np.divmod(positions, len(self._lengths))
        lengths, whole = self._lengths[lanes], slots >= self._stretch
        edge = np.searchsorted(self._edges[:-1], slots, side="right")
        starts = np.where(whole, slots - slots % self._stretch, self._edges[edge - 1])
        stops = np.minimum(np.where(whole, starts + self._stretch, self._edges[edge]), lengths)
        keys = Draws.at(self._seed, starts * len(self._lengths) + lanes).keys
        slots = starts + permuted(slots - starts, stops - starts, keys)
        places = self._firsts[lanes] + np.where(self._backwards[lanes], lengths - 1 - slots, slots)
        stored = places + self._shifts[np.searchsorted(self._starts, places, side="right") - 1]
        return np.asarray(stored if self._indices is None else self._indices[stored])


def _shuffled(archives: Integers, lanes: int, seed: int) -> Integers:
    """The blocks' order. Of many archives a lane takes a few at a time, and needs few indexes."""
    keys = Draws.at(hash_integers(seed, 0), np.arange(len(archives))).keys
    if (count := archives[-1] + 1) <= _ARCHIVES_AT_A_TIME:
        return np.argsort(keys)
    turns = np.argsort(Draws.at(hash_integers(seed, 1), np.arange(count)).keys)
    return np.lexsort((keys, turns[archives] // max(_ARCHIVES_AT_A_TIME // lanes, 1)))


class LazyOrder:
    """An order that is computed as it is needed. Slicing it computes nothing."""

    def __init__(self, at: Callable[[Integers], Integers], length: int) -> None:
        self.at, self._span = at, range(length)
        self._length = length
        self._latest: dict[int, Integers] = {}  # a chunk, shared with the slices

    def __len__(self) -> int:
        return len(self._span)

    def __getitem__(self, part: slice) -> LazyOrder:
        view = LazyOrder(self.at, self._length)
        view._span, view._latest = self._span[part], self._latest
        return view

    def __array__(self, *args: Any, **kwargs: Any) -> Integers:
        start, stop = self._span.start, self._span.stop
        chunks = range(start - start % _CHUNK, stop, _CHUNK)
        return np.concatenate([self._chunk(at)[max(start - at, 0) : stop - at] for at in chunks])

    def _chunk(self, start: int) -> Integers:
        if (chunk := self._latest.get(start)) is None:
            chunk = self.at(np.arange(start, min(start + _CHUNK, self._length)))
            self._latest.clear()
            self._latest[start] = chunk
        return chunk
