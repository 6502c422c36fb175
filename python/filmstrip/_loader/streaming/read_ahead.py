"""Fetches the blocks of streamed archives into the cache before their batches are planned.

It only saves time. A batch fetches whatever it finds missing, and raises the errors of that.
"""

from __future__ import annotations

import itertools
import time
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple
from weakref import WeakValueDictionary

import numpy as np

from filmstrip import _shutdown
from filmstrip._archive import Archive
from filmstrip._archive.kinds import TILES
from filmstrip._archive.remote.streaming import StreamedArchive
from filmstrip._background import Background, Task
from filmstrip._errors import Error, WarnOnce
from filmstrip._loader.batch import Order
from filmstrip._loader.columns import Columns, Images, Integers
from filmstrip._loader.device.engine import local_ranks
from filmstrip._loader.streaming.windows import Windows, fitting_window

_THREADS = 16
_GROWTH = 8  # batches that are looked at for each one taken, until a whole window is
_FETCHED_TWICE = 0.02  # the share of a set that may be, for the sake of the first batch
_REFETCHES, _SHARE_REFETCHED = 4, 0.2  # above both, the order thrashes
_THRASH_ADVICE = "Use filmstrip.Sampler with its default window or a smaller one, or raise stream="


class Sampling(NamedTuple):
    """What streaming needs to know of a pass's samplers."""

    windows: Windows | None
    ranks: int  # that the samples are dealt out to
    shuffles: bool
    is_stock: bool  # they heed no feedback, so they may be read far ahead


class ReadAhead:
    """The fetches of one pass. They run a window ahead, unless the sampler is the user's.

    Args:
        find: gives the images at some indices. None if a wrapper hides them: then nothing is
            fetched early.
        order_at: gives the order at a position of the pass.
        under_way: how many batches the loader works on at once.
    """

    def __init__(
        self,
        archives: Sequence[Archive],
        columns: Columns,
        find: Callable[[Any], Images] | None,
        order_at: Callable[[int], Order | None],
        sampling: Sampling,
        under_way: int,
        warn: WarnOnce,
    ) -> None:
        self._archives, self._columns, self._find, self._order_at = (
            archives,
            columns,
            find,
            order_at,
        )
        self._under_way = under_way
        streamed = [each for each in archives if isinstance(each, StreamedArchive)]
        rows = fitting_window(streamed, sampling.ranks) or 0
        if windows := sampling.windows:
            rows = min(rows, windows.size)
            for stream in {each.stream for each in streamed}:
                stream.block_rows = min(stream.block_rows, windows.block_rows)
        self._watch = _ThrashWatch(streamed, sampling, warn)
        self._samples = rows // sampling.ranks if sampling.is_stock else 0
        self._block_rows = np.array([getattr(each, "block_rows", 0) for each in archives])
        self._pool = Background(_THREADS, "filmstrip-fetch")
        self._fetches = WeakValueDictionary[int, Task[bool]]()  # the latest of each block
        self._batches: deque[list[Task[bool]]] = deque()  # what each waits for, from `_first` on
        self._first, self._has_started = 0, False
        self._spare_rows = _FETCHED_TWICE * sum(map(len, streamed)) / sampling.ranks

    def wait(self, position: int, timeout: float) -> None:
        """Waits until a batch's blocks have come, or one has failed. Raises TimeoutError."""
        deadline = time.monotonic() + timeout
        if not self._has_started:
            self._start(position)
            self._await(position, deadline)
        self._advance(position)
        self._await(position, deadline)

    def has_come(self, position: int) -> bool:
        return all(task.done for task in self._tasks_of(position))

    def close(self) -> None:
        for task in itertools.chain.from_iterable(self._batches):
            task.cancel()

    def _tasks_of(self, position: int) -> list[Task[bool]]:
        known = 0 <= position - self._first < len(self._batches)
        return self._batches[position - self._first] if known else []

    def _await(self, position: int, deadline: float) -> None:
        for task in self._tasks_of(position):
            if not task.result(max(deadline - time.monotonic(), 0)):
                return

    def _start(self, position: int) -> None:
        """The first batch needs a few rows from each of many blocks, so it fetches just those."""
        self._first, self._has_started = position, True
        images, blocks = self._blocks_of(self._order_at(position))
        groups = [images[blocks == block] for block in np.unique(blocks)]
        spans = [range(int(some.rows.min()), int(some.rows.max()) + 1) for some in groups]
        if 0 < sum(map(len, spans)) <= self._spare_rows:
            self._batches.append(tasks := [])
            for some, rows in zip(groups, spans, strict=True):
                if task := self._pool.submit(partial(_fetch, some[:1], rows, self._columns)):
                    tasks.append(task)

    def _advance(self, position: int) -> None:
        while self._first < position and self._batches:
            self._batches.popleft()
            self._first += 1
        self._first = max(self._first, position)
        first = self._order_at(self._first)
        in_window = self._samples // len(first) + 1 if first and self._samples else 0
        # The first batches do not wait while a whole window is gone through, or fetched.
        growing = min(len(self._batches) + _GROWTH * (position > 0), in_window)
        while len(self._batches) < max(growing, self._under_way):
            if not (order := self._order_at(self._first + len(self._batches))):
                return
            self._batches.append(self._request(order))

    def _request(self, order: Order) -> list[Task[bool]]:
        """Starts to fetch the blocks of a batch that are due. Gives those that it must wait for."""
        images, blocks = self._blocks_of(order)
        distinct, samples = np.unique(blocks, return_index=True)
        for block, sample in zip(distinct.tolist(), samples.tolist(), strict=True):
            if self._watch.is_due(block, self._archives[block >> 32]):
                first, count = block & 2**32 - 1, int(self._block_rows[block >> 32])
                rows = range(first * count, (first + 1) * count)
                if task := self._pool.submit(
                    partial(_fetch, images[[sample]], rows, self._columns)
                ):
                    self._fetches[block] = task
        return [
            task for task in map(self._fetches.get, distinct.tolist()) if task and not task.done
        ]

    def _blocks_of(self, order: Order | None) -> tuple[Any, Integers]:
        """A batch's streamed images, and each one's block: its archive << 32 | its number."""
        with suppress(Error, IndexError):  # the batch raises it in its turn
            if order and self._find:
                images = self._find(order.indices)
                images = images[self._block_rows[images.sources] > 0]
                return images, images.sources << 32 | images.rows // self._block_rows[
                    images.sources
                ]
        return None, np.zeros(0, np.int64)


def _fetch(image: Images, rows: range, columns: Columns) -> bool:
    """Caches some rows, and what an image among them needs of its archive's other columns."""
    ((archive, row),) = image.places()
    assert isinstance(archive, StreamedArchive)
    if _shutdown.exiting:
        return False
    try:
        blobs = [TILES, *(each.name for each in columns.moving if each.kind.is_blob)]
        for name in blobs:
            archive.prefetch(name, rows)
        for name in (*columns.names, *columns.annotations):
            if name == "homography":
                image.to_source(np.eye(3))
            elif name not in columns.per_view:
                image.column(name)
            elif name not in blobs:
                columns.read(name, archive, row)
    except Error:
        return False
    return True


class _ThrashWatch:
    """Tells which blocks the cache may have lost, and warns of an order that makes it lose many.

    The cache evicts what was asked for longest ago, so age is counted in bytes asked for.
    """

    def __init__(
        self, archives: Sequence[StreamedArchive], sampling: Sampling, warn: WarnOnce
    ) -> None:
        self._warn_once, windows, ranks = warn, sampling.windows, sampling.ranks
        self._budget = min(each.stream.cache.budget for each in archives)
        size, images = sum(each.size for each in archives), sum(map(len, archives))
        self._all_fits = size <= self._budget
        self._room = self._budget // (min(local_ranks(), ranks) if windows else 1)
        self._asked_at: dict[int, int] = {}
        self._clock = self._refetches = 0
        if windows and windows.size / ranks * size / images > self._room:
            self._warn(f"a window of {windows.size:,} images does not fit")
        elif not windows and sampling.shuffles:
            self._warn("the sampler shuffles the whole dataset, which does not fit")

    def is_due(self, block: int, archive: Any) -> bool:
        """Whether to ask the cache for a block that a batch wants: at first, and as it ages."""
        earlier = self._asked_at.get(block)
        if earlier is not None and (self._all_fits or self._clock - earlier < self._room // 2):
            return False
        self._refetches += earlier is not None and self._clock - earlier > self._room
        if self._refetches > max(_REFETCHES, _SHARE_REFETCHED * len(self._asked_at)):
            self._warn("the sampler comes back to blocks of images that no longer fit")
        self._clock += archive.size * min(archive.block_rows, len(archive)) // len(archive)
        self._asked_at[block] = self._clock
        return True

    def _warn(self, cause: str) -> None:
        if not self._all_fits:
            budget = f"in stream's budget of {self._budget / 1e6:,g} MB"
            effect = "so the cache will thrash, and fetch the same bytes many times"
            self._warn_once(f"{cause} {budget}, {effect}. {_THRASH_ADVICE}", topic="thrash")
