"""Fetches the blocks of streamed archives into the cache before their batches are planned.

It only saves time. A batch fetches whatever it finds missing, and raises the errors of that.
"""

from __future__ import annotations

import itertools
import time
from collections import deque
from functools import partial
from weakref import WeakValueDictionary

import numpy as np

from filmstrip import _shutdown
from filmstrip._archive.kinds import TILES
from filmstrip._archive.remote.streaming import StreamedArchive, fetch_around
from filmstrip._background import Background, Task
from filmstrip._errors import Error
from filmstrip._loader.batches.advice import Warnings
from filmstrip._loader.batches.route import Route
from filmstrip._loader.batches.thrashing import ThrashWatch
from filmstrip._loader.catalog import Catalog, archives_within, unwrapped
from filmstrip._loader.device.engine import local_ranks
from filmstrip._loader.layout import Layout
from filmstrip._loader.order.orders import Order
from filmstrip._loader.order.schedule import Pass
from filmstrip._loader.render.images import Images
from filmstrip._loader.sampler import process_group
from filmstrip._loader.windows import fitting_window, usual_window

_THREADS = 16
_WINDOW_FOLLOWS_BUDGET = (
    "the shuffle's window was shrunk to fit stream's budget, so machines with different budgets "
    "would repeat and miss images. Give filmstrip.Sampler the same window= on all of them"
)


def start_reading_ahead(route: Route, current: Pass, warnings: Warnings) -> ReadAhead | None:
    """None if nothing is streamed, or if a wrapper hides which image an index stands for."""
    dataset, catalog = route.options.dataset, route.catalog
    archives = archives_within(dataset, in_lists=True) if catalog is None else catalog.archives
    if not (streamed := [each for each in archives if isinstance(each, StreamedArchive)]):
        return None
    if windows := current.cursor.windows:
        for stream in {each.stream for each in streamed}:
            stream.block_rows = min(stream.block_rows, windows.block_rows)
        ranks = process_group()[1]
        shrunk = (fitting_window(streamed, ranks) or 0) < usual_window(ranks)
        if shrunk and ranks > local_ranks() and not current.samplers.has_own_window:
            warnings.give(_WINDOW_FOLLOWS_BUDGET)
    watch = ThrashWatch(streamed, current, warnings)
    if catalog is None and (inner := unwrapped(dataset)) is not None:
        catalog = Catalog(inner)
    under_way = route.options.engine.multibuffering
    return None if catalog is None else ReadAhead(catalog, current, watch, under_way)


class ReadAhead:
    """It looks one window ahead, unless the sampler is the user's, which may heed feedback."""

    def __init__(self, catalog: Catalog, current: Pass, watch: ThrashWatch, under_way: int) -> None:
        self._catalog, self._orders, self._watch = catalog, current.orders, watch
        self._under_way = under_way
        ranks, windows = current.samplers.ranks()[1], current.cursor.windows
        rows = fitting_window(catalog.archives, ranks) or 0
        rows = min(rows, windows.size) if windows else rows
        self._samples = rows // ranks if current.samplers.is_stock else 0
        self._block_rows = np.array([getattr(each, "block_rows", 0) for each in catalog.archives])
        self._pool = Background(_THREADS, "filmstrip-fetch")
        self._fetches = WeakValueDictionary[int, Task[bool]]()  # the latest of each block
        self._batches: deque[list[Task[bool]]] = deque()  # what each waits for, from `_first` on
        self._first = 0

    def wait(self, position: int, timeout: float) -> None:
        """Until a batch's blocks have come, or one has failed. Raises TimeoutError."""
        deadline = time.monotonic() + timeout
        self._advance(position)
        for task in self._tasks_of(position):
            if not task.result(max(deadline - time.monotonic(), 0)):
                return

    def has_come(self, position: int) -> bool:
        return all(task.done for task in self._tasks_of(position))

    def close(self) -> None:
        for task in itertools.chain.from_iterable(self._batches):
            task.cancel()

    def _tasks_of(self, position: int) -> list[Task[bool]]:
        known = 0 <= position - self._first < len(self._batches)
        return self._batches[position - self._first] if known else []

    def _advance(self, position: int) -> None:
        while self._first < position and self._batches:
            self._batches.popleft()
            self._first += 1
        self._first = max(self._first, position)
        while order := self._next_order():
            self._batches.append(self._request(order))

    def _next_order(self) -> Order | None:
        known, first = len(self._batches), self._orders.get(self._first)
        ahead = self._samples // len(first) + 1 if first and self._samples else 0
        return (
            self._orders.get(self._first + known) if known < max(ahead, self._under_way) else None
        )

    def _request(self, order: Order) -> list[Task[bool]]:
        try:
            _, images = self._catalog.find(order.indices)
        except (Error, IndexError):  # the batch raises it in its turn
            return []
        images = images[self._block_rows[images.sources] > 0]
        keys = images.sources << 32 | images.rows // self._block_rows[images.sources]
        blocks, samples = np.unique(keys, return_index=True)
        for block, sample in zip(blocks.tolist(), samples.tolist(), strict=True):
            if self._watch.is_due(block, self._catalog.archives[block >> 32]):
                fetch = partial(_fetch, images[sample : sample + 1], self._catalog.layout)
                if task := self._pool.submit(fetch):
                    self._fetches[block] = task
        return [task for task in map(self._fetches.get, blocks.tolist()) if task and not task.done]


def _fetch(image: Images, layout: Layout) -> bool:
    """One image's blocks, and what its batch will need of its archive's other columns."""
    ((archive, row),), moving = image.places(), layout.moving
    assert isinstance(archive, StreamedArchive)
    if _shutdown.exiting:
        return False
    try:
        blobs = [TILES, *(each.name for each in moving.columns if each.kind.is_blob)]
        for name in blobs:
            fetch_around(archive, name, row)
        for name in (*layout.columns, *moving.targets):
            if name == "homography":
                image.to_source(np.eye(3))
            elif not moving.per_view(name):
                image.column(name)
            elif name not in blobs:
                moving.read(name, archive, row)
    except Error:
        return False
    return True
