"""`Prefetcher`: moves any loader's batches to a device in the background."""

from __future__ import annotations

import itertools
import os
import threading
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import nullcontext
from queue import SimpleQueue
from typing import Any, Self

import numpy as np
import torch
from torch.utils.data.dataloader import DataLoader as TorchDataLoader

from filmstrip import _cuda, _shutdown
from filmstrip._errors import ArgumentError, Error, check_integer
from filmstrip._loader import threads
from filmstrip._loader.catalog import Catalog
from filmstrip._loader.device.transfer import (
    DeviceLike,
    DeviceTransfer,
    PendingBatch,
    choose_device,
    parse_device,
)
from filmstrip._loader.iterator import check_process
from filmstrip._loader.loader import DataLoader
from filmstrip._loader.threads import entry_point
from filmstrip._nests import map_leaves

_JOIN_SECONDS = 2  # a source that is stuck cannot be interrupted, and must not hang a `break`


class Prefetcher:
    """Fetches batches on a thread, and copies them through pinned memory on a side stream.

    Tensors and numeric NumPy arrays, in any nest of dicts, lists, tuples and dataclasses, arrive
    as tensors on the device. Everything else is left alone.

    A `filmstrip.DataLoader` already works ahead, so it gets no thread: its state then still
    counts the batches that the training loop has seen.

    Args:
        data: a loader or any other iterable of batches; or a dataset, to make a loader of.
        device: by default the current CUDA device at the first batch, or else the CPU.
        q_size: how many batches to hold ready.
        num_batches: end each pass after this many.
        loader_kwargs: the arguments of that loader: filmstrip's for its datasets, else torch's.
    """

    __module__ = "filmstrip"

    def __init__(
        self,
        data: Any,
        device: DeviceLike = None,
        q_size: int = 10,
        num_batches: int | None = None,
        **loader_kwargs: Any,
    ) -> None:
        parse_device(device)
        self.device = device
        self.q_size = check_integer("q_size", q_size, 1)
        self.num_batches = (
            None if num_batches is None else check_integer("num_batches", num_batches, 0)
        )
        self.loader = _as_loader(data, device, loader_kwargs)
        self._transfer: DeviceTransfer | None = None

    @property
    def dataset(self) -> Any:
        """The loader's dataset."""
        return self.loader.dataset

    @property
    def sampler(self) -> Any:
        """The loader's sampler, where frameworks look for `set_epoch`."""
        return self.loader.sampler

    def __len__(self) -> int:
        try:
            length = len(self.loader)
        except TypeError:
            if self.num_batches is None:
                raise
            return self.num_batches
        return length if self.num_batches is None else min(length, self.num_batches)

    def __iter__(self) -> Iterator[Any]:
        return _Iterator(self._start)

    def _start(self) -> Iterator[Any]:
        transfer = self._transfer = self._transfer or DeviceTransfer(choose_device(self.device))
        # Worker processes are forked by `iter`, which is only safe on this thread.
        batches = itertools.islice(iter(self.loader), self.num_batches)
        pending = (transfer.send(map_leaves(batch, _as_tensor, np.ndarray)) for batch in batches)
        if not isinstance(self.loader, DataLoader):
            pending = _in_background(pending, transfer, self.q_size)
        return map(transfer.receive, pending)


def _as_tensor(array: np.ndarray) -> Any:
    if array.dtype.kind not in "biufc":
        return array
    return torch.from_numpy(np.require(array, array.dtype.newbyteorder("="), ["C", "W"]))


def _as_loader(data: Any, device: DeviceLike, options: dict[str, Any]) -> Any:
    if isinstance(data, TorchDataLoader) and options:
        raise ArgumentError(f"data is a loader already, so {', '.join(options)} cannot apply")
    if isinstance(data, str | bytes):  # it would pass for an iterable of batches
        raise ArgumentError(f"data must be a loader or a dataset, not {data!r:.80}")
    if not Catalog(data).wrapper:
        return DataLoader(data, device=device, **options)
    if options or isinstance(data, torch.utils.data.Dataset) or not isinstance(data, Iterable):
        if not (hasattr(data, "__getitem__") or isinstance(data, torch.utils.data.Dataset)):
            raise ArgumentError(f"data must be a loader or a dataset, not {data!r:.80}")
        return TorchDataLoader(data, **options)
    return data


class _Iterator:
    """A prefetcher's iterator. It starts at the first `next`, and an error or Ctrl-C ends it."""

    def __init__(self, start: Callable[[], Iterator[Any]]) -> None:
        self._start = start
        self._batches: Iterator[Any] | None = None
        self._lock = threading.Lock()
        self._process: int | None = None
        self._interrupted = False

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Any:
        try:
            return self._take()
        except KeyboardInterrupt:
            self._interrupted = True
            self.close()
            raise

    def close(self) -> None:
        self._batches = iter(())

    @entry_point
    def _take(self) -> Any:
        check_process(self._process)
        if self._interrupted:
            raise Error("this iterator was interrupted, and may have lost a batch: start a new one")
        with self._lock:
            if self._batches is None:
                self._batches, self._process = self._start(), os.getpid()
            return next(self._batches)


def _in_background(
    batches: Iterator[PendingBatch], transfer: DeviceTransfer, size: int
) -> Generator[PendingBatch, None, None]:
    """Runs an iterator on a thread, up to `size` batches ahead."""
    ready = SimpleQueue[PendingBatch | BaseException | None]()  # None asks for the generators
    room, answers, stopping = SimpleQueue[bool](), SimpleQueue[bool](), False
    # A source's own GPU work goes to the user's stream, as in a plain loop. On the side stream it
    # could read inputs too soon, and make tensors that the transfer cannot find and record.
    users_stream = transfer.stream.callers() if transfer.stream else nullcontext()

    def wait(queue: SimpleQueue[bool]) -> bool:
        answer = not stopping and queue.get()
        if stopping:
            raise SystemExit
        return answer

    def may_seed() -> bool:
        """A filmstrip loader inside the source must seed the generators for the user's code."""
        ready.put(None)
        return wait(answers)

    def fetch() -> None:
        try:
            threads.this_thread.may_seed = may_seed
            if transfer.stream:
                _cuda.spare_graph_captures()
            with users_stream:
                for fetched in itertools.count():
                    if fetched >= size or stopping:
                        wait(room)
                    ready.put(next(batches))
        except BaseException as error:  # StopIteration too
            ready.put(error)

    def stop() -> None:
        nonlocal stopping
        stopping = True
        room.put(True)
        answers.put(False)

    this_thread = threading.current_thread  # at exit, this module's names may be gone
    thread = None
    try:  # Ctrl-C can come while the thread starts
        thread = _shutdown.start_thread(fetch, "filmstrip-prefetch", stop)
        while not isinstance(item := ready.get(), StopIteration):
            if isinstance(item, BaseException):
                raise item
            if item is None:  # this thread draws nothing until the next item comes
                answers.put(threads.may_seed())
            else:
                room.put(True)
                yield item
    finally:
        stop()
        if thread is not None and thread is not this_thread():
            thread.join(_JOIN_SECONDS)
