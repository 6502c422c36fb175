"""One pass over a loader: `Feed` makes its batches, and `BatchIterator` delivers and counts them.

Note [Interrupts]: Ctrl-C can raise KeyboardInterrupt at any call or loop, in our code or the
user's. Nothing is patched up afterwards. A batch follows from its order alone, and an order is kept
until its batch is made, so whatever was half done is thrown away and done again. Two steps cannot
be repeated: starting the epoch, and running a sampler that keeps its own state. If Ctrl-C comes
during one of those, the iterator says that it cannot go on.
"""

from __future__ import annotations

import math
import os
import sys
import threading
import time
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

from filmstrip._background import Background, Task
from filmstrip._errors import DeviceError, Error, WarnOnce
from filmstrip._loader.batch import Batch, BatchTimeoutError, Order
from filmstrip._loader.catalog import Catalog
from filmstrip._loader.device.engine import Engine, start, start_on_cpu
from filmstrip._loader.device.transfer import (
    DeviceLike,
    DeviceTransfer,
    PendingBatch,
    choose_device,
)
from filmstrip._loader.order.schedule import Pass, Schedule
from filmstrip._loader.route import Pixels, Route, WorkerJob
from filmstrip._loader.streaming.read_ahead import ReadAhead
from filmstrip._loader.streaming.windows import fitting_window
from filmstrip._loader.threads import entry_point
from filmstrip._loader.workers import Workers, init_without_workers, signature

# After a training step the caches are cold, and the first plan costs four times the next ones.
_PLANS_AT_A_TIME = 8
_BATCHES_CHECKED = 4  # of each pass, for images that `--size` has shrunk
_CANNOT_GO_ON = (
    "this iterator was interrupted while its sampler was running, so it cannot go on. To resume, "
    "call loader.load_state_dict(loader.state_dict()) and iterate over the loader again"
)


@dataclass
class Stats:
    """What a loader counts in Python, over all its passes."""

    images: int = 0
    batches: int = 0
    skipped: int = 0
    bytes_read: int = 0  # by worker processes
    wait_seconds: float = 0.0
    total_seconds: float = 0.0


def check_process(owner: int | None) -> None:
    if owner not in (None, os.getpid()):
        raise DeviceError("an iterator cannot be used after a fork: start a new one")


class BatchIterator:
    """A loader's iterator. It starts at the first `next`, so that `set_epoch` may follow `iter`.

    `present` gives what `next` returns for a batch.
    """

    _feed: Feed | None = None  # from the start of the pass to its end

    def __init__(
        self,
        make_feed: Callable[[], Feed],
        present: Callable[[Route, Batch], Any],
        schedule: Schedule,
        stats: Stats,
        warn: WarnOnce,
    ) -> None:
        self._make_feed, self._present = make_feed, present
        self._schedule, self._stats, self._warn = schedule, stats, warn
        self._lock = threading.Lock()
        self._process: int | None = None
        self._pass: Pass | None = None
        self._starting = self._ended = False
        self._position = 0  # of the next batch to make
        self._ready: tuple[Pass, Batch, int] | None = None  # with its number of samples
        self._left_at: float | None = None

    def __iter__(self) -> Self:
        return self

    def __len__(self) -> int:
        return len(self._schedule.samplers)

    def __next__(self) -> Any:
        while self._prepare():
            if self._ready is None:  # another thread has taken it
                continue
            # No call or loop from here on: Python handles signals and switches threads only there,
            # so the batch is counted if and only if it is delivered.
            (current, batch, samples), self._ready = self._ready, None
            current.cursor.batches = batch.order.number + 1
            # Lightning stops at `len()`, so the last batch must end the pass.
            current.cursor.finished = current.cursor.batches == current.length
            self._schedule.iteration += 1
            self._stats.batches += 1
            self._stats.images += samples
            return batch.value
        raise StopIteration

    def __del__(self, finalizing: Callable[[], bool] = sys.is_finalizing) -> None:
        if self._feed is not None and not finalizing() and self._process == os.getpid():
            self._feed.close()

    @entry_point
    def _prepare(self) -> bool:
        """Makes the next batch ready, if there is one."""
        check_process(self._process)
        with self._lock:
            entered = time.perf_counter()
            try:
                while self._ready is None and not self._ended:
                    self._advance()
                return not self._ended
            finally:
                left = time.perf_counter()
                self._stats.wait_seconds += left - entered
                self._stats.total_seconds += left - (self._left_at or entered)
                self._left_at = left

    def _advance(self) -> None:
        feed, current = self._feed or self._start(), self._pass
        assert current is not None
        current.forget(self._position - 1)
        try:
            batch = feed.batch(self._position)
            if batch and len(batch.order):
                batch.value = self._present(feed.route, batch)
        except BatchTimeoutError:
            raise
        except StopIteration as error:  # it would pass for the end of the epoch
            self._position += 1
            raise RuntimeError("a transform or collate_fn raised StopIteration") from error
        except Exception:
            self._position += 1
            raise
        if batch is None:
            self._end(feed, current)
            return
        samples, skipped = len(batch.order), len(batch.skipped)
        self._ready = (current, batch, samples) if samples else None
        self._position += 1
        self._stats.skipped += skipped
        self._stats.bytes_read += batch.bytes_read
        for damage in batch.skipped:
            self._warn(f"skipped: {damage}")

    def _start(self) -> Feed:
        feed = self._make_feed()
        if self._pass is None:
            if self._starting:
                raise Error(_CANNOT_GO_ON)
            self._process, self._starting = os.getpid(), True
            try:
                self._pass = self._schedule.start_pass(feed.route.options.seed)
            except Exception:
                self._starting = False
                raise
        feed.start(self._pass)
        self._feed = feed
        return feed

    def _end(self, feed: Feed, current: Pass) -> None:
        feed.close()
        if current.lost:
            raise Error(_CANNOT_GO_ON)
        self._feed, self._pass, self._ended = None, None, True
        if current.failure is not None:
            raise current.failure
        current.cursor.finished = True


class Feed:
    """The batches of one pass, a few of them under way.

    The route says which of three ways they take:

        renders here, finishes ahead  `_work_ahead` pulls, assembles and finishes
        renders here, user's code     `_work_ahead` pulls; then `assemble`, and `_finish_in_next`
        workers, or a wrapper         the batch comes assembled; then `_finish_in_next`

    `_work_ahead` runs on one of the engine's threads if there is much to do, and else in `next`.
    Only a feed that renders here has an engine.

    Any position can be asked for again, for the same batch: see Note [Interrupts]. The engine
    starts with the feed, so that a missing device is found before the epoch is used up.
    """

    def __init__(self, route: Route, resources: Resources, warn: WarnOnce) -> None:
        self.route, self._resources, self._warn = route, resources, warn
        self._timeout = route.options.timeout
        self._transfer = resources.transfer(route.options.device)
        self._workers: Workers | None = None
        self._ahead: ReadAhead | None = None
        self._planned: dict[int, Task[Batch]] = {}  # by position in the pass
        self._pushed: dict[int, Batch | Exception] = {}
        if route.renders_here:
            self._engine = resources.engine(route)
            # If a GPU has failed its self-check, the engine is the CPU's and cannot finish batches.
            on_device = self._engine.transfer.device == self._transfer.device
            self._finishes_ahead = route.finishes_ahead and on_device

    def start(self, current: Pass) -> None:
        self._pass, route, catalog = current, self.route, self.route.catalog
        if fitting_window(catalog.archives):
            self._ahead = ReadAhead(
                catalog.archives,
                catalog.columns,
                catalog.images if catalog.can_locate else None,
                current.order_at,
                current.sampling,
                route.options.engine.multibuffering,
                self._warn,
            )
        init_without_workers(route, current.worker_seed)

    def batch(self, position: int) -> Batch | None:
        """The finished batch at a position, or None after the last."""
        if not (order := self._pass.order_at(position)):
            return None
        if self._ahead is not None:
            self._await_blocks(self._ahead, position)
        if position < _BATCHES_CHECKED:
            self.route.check_detail(order, self._warn)
        if self.route.renders_here:
            return self._render(position)
        if self.route.workers is WorkerJob.BATCHES:
            batch = self._workers_at(position).take()
        else:
            batch = self.route.make(order)
            self.route.assemble(batch)
        return self._finish_in_next(batch)

    def close(self) -> None:
        work = [*self._planned.values(), *self._pushed.values()]
        self._planned, self._pushed = {}, {}
        for each in work:
            if isinstance(each, Task | Batch):
                each.cancel()
        if self._ahead is not None:
            self._ahead.close()
        self._release_workers()

    def _render(self, position: int) -> Batch:
        self._push_from(position)
        route, batch = self.route, self._pushed.pop(position)
        if isinstance(batch, Exception):
            raise batch
        try:
            if route.workers is WorkerJob.TARGETS and batch.targets is None:
                batch.targets = self._workers_at(position).take().value
            self._wait(batch)
        except BatchTimeoutError:
            self._pushed[position] = batch
            raise
        except BaseException:
            batch.cancel()
            raise
        if self._finishes_ahead:
            return batch
        if route.workers is WorkerJob.TARGETS and batch.skipped and batch.requests:
            # Workers take their orders in turn, so an order that damage changed needs its own.
            batch.targets = Workers.make_one(route, batch.order, self._pass.worker_seed).value
        route.assemble(batch)
        return self._finish_in_next(batch)

    def _wait(self, batch: Batch) -> None:
        """Sets the batch's value to what `_work_ahead` sent, safe on this thread's stream."""
        try:
            if batch.task is None:
                pending = self._work_ahead(batch, self._timeout)
            else:
                pending = batch.task.result(self._timeout)
        except TimeoutError:
            raise BatchTimeoutError(self._timeout) from None
        batch.task, batch.value = None, self._engine.transfer.receive(pending)

    def _work_ahead(self, batch: Batch, timeout: float = math.inf) -> PendingBatch:
        """Does what needs no code of the user's. Sends the finished batch, or else its pixels."""
        transfer = self._engine.transfer
        send = transfer.send if transfer.stream else _already_on_the_host
        with transfer.working():
            batch.pull(timeout)
            if not self._finishes_ahead:
                return send(batch.pixels)
            self.route.assemble(batch)
            pending = send(batch.value)
            if self.route.steps:
                pending = send(self.route.finish(batch.order, pending.batch))
            return pending

    def _finish_in_next(self, batch: Batch) -> Batch:
        batch.value = self.route.finish(batch.order, self._transfer.move(batch.value))
        return batch

    def _push_from(self, first: int) -> None:
        """Gives the core this position's batch, and the next few that are ready for it."""
        for position in range(first, first + self.route.options.engine.multibuffering):
            if position > first and self._ahead and not self._ahead.has_come(position):
                return
            if position not in self._pushed and (order := self._pass.order_at(position)):
                if self._ahead and self._plan_times_out(position):
                    if position > first:
                        return
                    raise BatchTimeoutError(self._timeout)
                try:
                    self._pushed[position] = self._push(order, self._planned.pop(position, None))
                except Exception as error:  # it is raised when its batch's turn comes
                    self._pushed[position] = error
                if self.route.plans_ahead and position + _PLANS_AT_A_TIME not in self._planned:
                    for later in range(position + 1, position + 2 * _PLANS_AT_A_TIME):
                        self._plan_ahead(later)

    def _push(self, order: Order, planned: Task[Batch] | None) -> Batch:
        batch = planned.result() if planned else self.route.make(order)
        batch.push(self._engine.pipeline, self._engine.slots.take)
        joins_or_mixes = len(batch.requests) > 1 or self.route.options.batch_transform is not None
        if batch.has_work or (joins_or_mixes and self._finishes_ahead):
            batch.task = self._engine.finisher.submit(partial(self._work_ahead, batch))
        return batch

    def _plan_ahead(self, position: int) -> None:
        if position not in self._planned and position not in self._pushed:
            order, submit = self._pass.order_at(position), self._resources.planning.submit
            if order and (task := submit(partial(self.route.make, order))):
                self._planned[position] = task

    def _plan_times_out(self, position: int) -> bool:
        """Whether a plan is late. It needs the network where a block was not read ahead."""
        if not self.route.plans_ahead or self._timeout == math.inf:
            return False
        self._plan_ahead(position)
        return position in self._planned and not self._planned[position].wait(self._timeout)

    def _await_blocks(self, ahead: ReadAhead, position: int) -> None:
        if self.route.workers is not WorkerJob.NOTHING and self._workers is None:
            self._workers_at(position)  # they are forked before any thread is in a request
        try:
            ahead.wait(position, self._timeout)
        except TimeoutError:
            raise BatchTimeoutError(self._timeout) from None

    def _workers_at(self, position: int) -> Workers:
        """Workers whose next result is this position's. After Ctrl-C, those are new ones."""
        if self._workers is None or self._workers.position != position:
            self._release_workers()
            self._workers = self._resources.workers(self.route)
            self._workers.start(self._pass.order_at, position, self._pass.worker_seed)
        return self._workers

    def _release_workers(self) -> None:
        workers, self._workers = self._workers, None
        if workers is not None:
            self._resources.release(workers)


def _already_on_the_host(value: Any) -> PendingBatch:
    """In place of `send`, for the CPU's engine. Looking for tensors would slow small batches."""
    return PendingBatch(value, [], None)


class Resources:
    """What a loader starts at its first batch, and keeps from epoch to epoch.

    It holds no reference to the loader, so its threads end when the loader is dropped.
    """

    def __init__(self) -> None:
        self.process = os.getpid()
        self.catalog: Catalog | None = None  # of the latest pass
        self.planning = Background(1, "filmstrip-plan")
        self._transfers: dict[DeviceLike, DeviceTransfer] = {}
        self._engine: tuple[object, Engine] | None = None  # with what it was started for
        self._earlier_counts = Counter[str]()  # of the engines that it has replaced
        self._idle_workers: Workers | None = None

    def transfer(self, device: DeviceLike) -> DeviceTransfer:
        if device not in self._transfers:
            self._transfers[device] = DeviceTransfer(choose_device(device))
        return self._transfers[device]

    def engine(self, route: Route) -> Engine:
        """The running engine if it suits the route, or else one that takes its place."""
        archives, options = route.catalog.archives, route.options.engine
        transfer = self.transfer(route.options.device)
        # Per-sample Python needs its pixels on the host, whatever the device.
        on_host = route.pixels is Pixels.PER_SAMPLE and transfer.stream is not None
        # The batch size only tunes an engine, which is not worth the loss of its cache.
        settings = replace(options, batch_size=0) if options.cache_bytes else options
        key = (on_host, transfer, settings, *(archive.fingerprint for archive in archives))
        if self._engine is None or self._engine[0] != key:
            # The old one goes first, as its memory may be needed.
            self._earlier_counts, self._engine = self.counts(), None
            self._earlier_counts["cache_bytes"] = 0
            if on_host:
                self._engine = key, start_on_cpu(archives, options, route.why_per_sample)
            else:
                self._engine = key, start(archives, options, transfer)
        return self._engine[1]

    def counts(self) -> Counter[str]:
        """The core's counters, over all the engines so far."""
        totals = self._earlier_counts.copy()
        if running := self._engine:
            totals.update(running[1].pipeline.stats())
        return totals

    def workers(self, route: Route) -> Workers:
        """The persistent workers, if nothing that they hold has changed, or else new ones."""
        idle, self._idle_workers = self._idle_workers, None
        wanted = signature(route)
        if idle is not None and idle.signature == wanted:
            return idle
        return Workers(route, route.options.num_workers, wanted)

    def release(self, workers: Workers) -> None:
        if workers.reusable:
            self._idle_workers = workers
        else:
            workers.stop()
