"""Runs the user's own code in torch's worker processes."""

from __future__ import annotations

import gc
import io
import itertools
import math
import os
import pickle
import signal
import sys
import weakref
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any

import torch
from torch.utils.data import Dataset, dataloader, get_worker_info

from filmstrip._errors import Error
from filmstrip._loader.batches import assemble
from filmstrip._loader.batches.assemble import Batch, run_users_code
from filmstrip._loader.batches.rendering import Rendering, plan
from filmstrip._loader.batches.route import Pixels, Route, WorkerJob
from filmstrip._loader.catalog import leaves
from filmstrip._loader.dataset import in_own_worker
from filmstrip._loader.device.engine import Engine, start_on_cpu
from filmstrip._loader.order.orders import Order


class BatchTimeoutError(TimeoutError):
    """A batch is late, but not lost: `next` may be tried again."""

    def __str__(self) -> str:
        return f"no batch came within timeout={self.args[0]:g} seconds"


class _ByValue(pickle.Pickler):
    """Sends tensors as bytes. torch would take a shared file for each sample's small tensor."""

    def reducer_override(self, value: Any) -> Any:
        if type(value) is torch.Tensor:
            with suppress(TypeError, RuntimeError):  # NumPy cannot hold every tensor
                return torch.from_numpy, (value.numpy(),)
        return NotImplemented


class _Work(Dataset[Batch | Error]):
    """A dataset whose indices are orders. Its items are whole batches, or pickled targets."""

    def __init__(self, route: Route) -> None:
        # `batch_transform` runs in the training process, and need not be picklable.
        self.route = replace(route, options=replace(route.options, batch_transform=None))
        self._engine: Engine | None = None

    def __getitem__(self, order: Order) -> Batch | Error:
        try:
            return self._make(order)
        except Error as error:  # torch would bury the message in a traceback
            return error

    def _make(self, order: Order) -> Batch:
        route = self.route
        if route.pixels is Pixels.GETITEM:
            return run_users_code(route, assemble.indexed_batch, order)
        if route.workers is WorkerJob.TARGETS:
            pickled = io.BytesIO()
            _ByValue(pickled).dump(run_users_code(route, assemble.stored_targets, order))
            return Batch(order, pickled.getvalue())
        if self._engine is None:
            assert route.catalog is not None
            options = replace(route.options.engine, threads=0, cache_bytes=0)
            self._engine = start_on_cpu(route.catalog.archives, options, "in a worker")
        before = self._engine.pipeline.stats()["bytes_read"]
        rendering = Rendering(self._engine, route, order, plan(route, order))
        rendering.finish()
        read = int(self._engine.pipeline.stats()["bytes_read"] - before)
        return assemble.rendered_batch(route, rendering)._replace(bytes_read=read)


def _start_worker(worker_id: int) -> None:
    in_own_worker.set()
    gc.freeze()  # or a collection would copy every page of objects that the fork shares
    # A terminal sends Ctrl-C to the workers too. The training process decides whether they end.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    sys.unraisablehook = sys.__unraisablehook__  # the fork was inside an `entry_point`
    info: Any = get_worker_info()
    options = info.dataset.route.options
    object.__setattr__(info, "dataset", options.dataset)  # as the user's code expects
    if options.worker_init:
        options.worker_init(worker_id)


def _unchanged(value: Any) -> Any:
    return value


def _stop(results: Any, owner: int) -> None:
    if os.getpid() == owner:
        results._shutdown_workers()
    results._shutdown = True  # or in a forked child, torch would end the parent's workers


class _Sampler:
    orders: Iterator[Order | None] = iter(())

    def __iter__(self) -> Iterator[Any]:
        return itertools.takewhile(bool, self.orders)


class Workers:
    """Serves one pass, or with `persistent_workers` one after another."""

    position: int | None = None  # of the next result; None if Ctrl-C has left that in doubt

    def __init__(self, route: Route, count: int) -> None:
        self.signature, options = signature(route), route.options
        self._sampler, self._generator = _Sampler(), torch.Generator()
        self._results: Any = None
        self.stop: Callable[[], object] = lambda: None
        self._loader = dataloader.DataLoader(
            _Work(route),
            batch_size=None,
            sampler=self._sampler,
            num_workers=count,
            collate_fn=_unchanged,
            timeout=options.timeout if options.timeout < math.inf else 0,
            worker_init_fn=_start_worker,
            generator=self._generator,
            **options.for_torch,
        )

    @property
    def reusable(self) -> bool:
        return self._loader.persistent_workers and self.position is not None

    def start(self, order_at: Callable[[int], Order | None], position: int, seed: int) -> None:
        """torch seeds `random`, NumPy and itself in each new worker from `seed` and its id."""
        self.position = None
        self._sampler.orders = map(order_at, itertools.count(position))
        self._generator.manual_seed(seed)
        first, self._results = self._results is None, iter(self._loader)
        if first:
            # The finalizer keeps torch's iterator out of the garbage collector's reach, which
            # would close its queues first, and then wait five seconds for each worker.
            self.stop = weakref.finalize(self, _stop, self._results, os.getpid())
        self.position = position

    def take(self) -> Batch:
        position, self.position = self.position, None
        assert position is not None
        try:
            batch: Batch | Error = next(self._results)
        except Exception as error:
            if isinstance(error, RuntimeError) and str(error).startswith("DataLoader timed out"):
                self.position = position
                raise BatchTimeoutError(self._loader.timeout) from None
            self.position = position + 1
            raise
        self.position = position + 1
        if isinstance(batch, Error):
            raise batch
        return batch

    def take_targets(self) -> Any:
        return pickle.loads(self.take().value)


def targets_from_new_worker(route: Route, order: Order, seed: int) -> Any:
    """Workers take their orders in turn, so an order that damage changed needs its own."""
    spare = Workers(route, 1)
    spare.start({0: order}.get, 0, seed)
    try:
        return spare.take_targets()
    finally:
        spare.stop()


def signature(route: Route) -> object:
    """Changes when persistent workers would be left with old code, indices or options."""
    options, names = route.options, ("transform", "target_transform")
    if not options.for_torch["persistent_workers"]:
        return None
    code = [getattr(leaf, name, None) for leaf in leaves(options.dataset) for name in names]
    code.append(getattr(options.collate_fn, "convert", options.collate_fn))
    counts = options.num_workers, options.timeout, options.for_torch
    settings = (
        options.skip_damaged,
        route.cast,
        route.casts_early,
        route.layout,
        options.namesakes_only,
    )
    images = route.catalog and route.catalog.digest
    planned = [renderer.program.fingerprint for renderer in route.renderers]
    return images, counts, settings, planned, [(id(each), repr(each)) for each in code]
