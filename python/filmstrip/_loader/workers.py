"""Runs the user's own code in torch's worker processes."""

from __future__ import annotations

import gc
import hashlib
import io
import itertools
import math
import os
import pickle
import signal
import sys
import weakref
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from types import BuiltinFunctionType, CellType, FunctionType, ModuleType, SimpleNamespace
from typing import Any

import numpy as np
import torch
from torch._utils import ExceptionWrapper
from torch.utils.data import Dataset, dataloader, get_worker_info

from filmstrip._archive import Archive
from filmstrip._errors import Error
from filmstrip._loader.batch import Batch, BatchTimeoutError, Order
from filmstrip._loader.dataset import in_own_worker
from filmstrip._loader.device.engine import Engine, start_on_cpu
from filmstrip._loader.route import Route, WorkerJob, unchanged
from filmstrip._loader.threads import Seeder, with_seeder

_Result = tuple[int, Batch | Error | ExceptionWrapper]  # with the number of its order
_LARGE_ARRAY_BYTES = 2**26


class _ByValue(pickle.Pickler):
    """Sends tensors as bytes. torch would take a shared file for each sample's small tensor."""

    def reducer_override(self, value: Any) -> Any:
        if type(value) is torch.Tensor:
            with suppress(TypeError, RuntimeError):  # NumPy cannot hold every tensor
                return torch.from_numpy, (value.numpy(),)
        return NotImplemented


class _Work(Dataset[_Result]):
    """A dataset whose indices are orders. Its items are batches, whole or of pickled targets."""

    def __init__(self, route: Route) -> None:
        self.route = route.for_workers()
        self._engine: Engine | None = None

    def __getitem__(self, order: Order) -> _Result:
        make = self._targets if self.route.workers is WorkerJob.TARGETS else self._whole
        try:
            return order.number, make(order)
        except Error as error:  # torch would bury the message in a traceback
            return order.number, error
        except Exception:  # sent as a result, so that whatever torch raises is the workers' failure
            return order.number, ExceptionWrapper(where="in a worker process")

    def _targets(self, order: Order) -> Batch:
        batch, pickled = Batch(order), io.BytesIO()
        _ByValue(pickled).dump(self.route.targets(order))
        batch.value = pickled.getvalue()
        return batch

    def _whole(self, order: Order) -> Batch:
        route, batch = self.route, self.route.make(order)
        if batch.requests:
            if self._engine is None:
                options = replace(route.options.engine, threads=0, cache_bytes=0)
                self._engine = start_on_cpu(route.catalog.archives, options, "in a worker")
            pipeline = self._engine.pipeline
            before = pipeline.stats()["bytes_read"]
            batch.push(pipeline, self._engine.slots.take)
            batch.pull()
            batch.bytes_read = int(pipeline.stats()["bytes_read"] - before)
        route.assemble(batch)
        return batch.outcome()


def _start_worker(worker_id: int) -> None:
    in_own_worker.set()
    gc.freeze()  # or a collection would copy every page of objects that the fork shares
    # A terminal sends Ctrl-C to the workers too. The training process decides whether they end.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    sys.unraisablehook = sys.__unraisablehook__  # the fork was inside an `entry_point`
    info: Any = get_worker_info()
    route = info.dataset.route
    object.__setattr__(info, "dataset", route.catalog.dataset)  # as the user's code expects
    if route.options.worker_init:
        route.options.worker_init(worker_id)


def init_without_workers(route: Route, seed: int) -> None:
    """Calls `worker_init_fn` here, if the code that workers would have run stays here."""

    @with_seeder
    def call(seed_with: Seeder, init: Callable[[int], None]) -> None:
        seed_with(seed)
        init(-1)

    options = route.options
    runs_code_here = not options.num_workers or route.has_target_code
    if options.worker_init and route.workers is WorkerJob.NOTHING and runs_code_here:
        call(options.worker_init)


# A parent's iterators, in a forked child. torch refuses a new one at the address of a freed one.
_inherited: list[object] = []


def _stop(results: Any, owner: int) -> None:
    if os.getpid() == owner:
        results._shutdown_workers()
    else:
        _inherited.append(results)
    results._shutdown = True  # or in a forked child, torch would end the parent's workers


class _Sampler:
    """Hands torch the orders of the present pass."""

    orders: Iterator[Order | None] = iter(())

    def __iter__(self) -> Iterator[Any]:
        return itertools.takewhile(bool, self.orders)


class Workers:
    """The worker processes of one pass, or with `persistent_workers` of one after another."""

    position: int | None = None  # of the next result; None once Ctrl-C or a failure leaves a doubt

    def __init__(self, route: Route, count: int, signature: object = None) -> None:
        self.signature, options = signature, route.options
        self._sampler, self._generator = _Sampler(), torch.Generator()
        self._job = route.workers
        self._results: Any = None
        self.stop: Callable[[], object] = lambda: None
        self._loader = dataloader.DataLoader(
            _Work(route),
            batch_size=None,
            sampler=self._sampler,
            num_workers=count,
            collate_fn=unchanged,
            timeout=options.timeout if options.timeout < math.inf else 0,
            worker_init_fn=_start_worker,
            generator=self._generator,
            **options.for_torch,
        )

    @classmethod
    def make_one(cls, route: Route, order: Order, seed: int) -> Batch:
        """One order's result, from a worker that is started for it."""
        worker = cls(route, 1)
        worker.start({0: order}.get, 0, seed)
        try:
            return worker.take()
        finally:
            worker.stop()

    @property
    def reusable(self) -> bool:
        return self._loader.persistent_workers and self.position is not None

    def start(self, order_at: Callable[[int], Order | None], position: int, seed: int) -> None:
        """Starts on the orders from a position on. torch seeds each new worker from `seed`."""
        self.position, self._order_at = None, order_at
        self._sampler.orders = map(order_at, itertools.count(position))
        self._generator.manual_seed(seed)
        first, self._results = self._results is None, iter(self._loader)
        if first:
            # The finalizer keeps torch's iterator out of the garbage collector's reach, which
            # would close its queues first, and then wait five seconds for each worker.
            self.stop = weakref.finalize(self, _stop, self._results, os.getpid())
        self.position = position

    def take(self) -> Batch:
        """The next result. If the workers make only targets, those are its value."""
        position, self.position = self.position, None
        assert position is not None
        try:
            number, result = next(self._results)
        except RuntimeError as error:
            if str(error).startswith("DataLoader timed out"):
                self.position = position
                raise BatchTimeoutError(self._loader.timeout) from None
            raise  # a worker has died, and torch would go on without its batches
        if (order := self._order_at(position)) is None or order.number != number:
            raise Error(f"the workers sent batch {number} out of turn, and will be restarted")
        self.position = position + 1
        if isinstance(result, ExceptionWrapper):
            result.reraise()
        if isinstance(result, Error):
            raise result
        batch: Batch = result
        if self._job is WorkerJob.TARGETS:
            batch.value = pickle.loads(batch.value)
        return batch


def signature(route: Route) -> object:
    """A hash of all that persistent workers keep a copy of: the dataset, its code and options."""
    options = route.options
    if not options.for_torch["persistent_workers"]:
        return None
    # The seed reaches the workers with each order, and these others never do.
    unused = ("seed", "device", "batch_transform", "operations", "engine", "collate_fn")
    kept = [value for name, value in vars(options).items() if name not in unused]
    kept.append(
        options.collate_fn if route.workers is WorkerJob.BATCHES else not options.collate_fn
    )
    digest = hashlib.sha1(usedforsecurity=False)
    try:
        _StateHasher(SimpleNamespace(write=digest.update)).dump((route.catalog.dataset, kept))
    except (RecursionError, pickle.PicklingError):
        return object()  # which equals no other
    return digest.digest(), options.batch_transform is None


class _StateHasher(pickle.Pickler):
    """Writes out all that an object's behaviour may depend on. It is hashed, and never loaded.

    Unlike a pickle it takes in what functions and classes hold, and it cannot fail: what cannot be
    pickled, or is too large to read in every epoch, counts by its identity.
    """

    def reducer_override(self, value: Any) -> Any:
        if value is object:
            return NotImplemented
        if isinstance(value, Archive):
            state: Any = value.fingerprint
        elif isinstance(value, type):
            state = id(value), _plain_values(vars(value), vars(value))
        elif isinstance(value, FunctionType):
            held = value.__closure__, value.__defaults__, value.__kwdefaults__, vars(value)
            read = _plain_values(value.__globals__, value.__code__.co_names)
            state = id(value.__code__), held, read
        elif isinstance(value, CellType):
            state = gc.get_referents(value)  # its contents, unless it is still empty
        elif isinstance(value, np.ndarray | torch.Tensor) and value.nbytes > _LARGE_ARRAY_BYTES:
            state = value.ctypes.data if isinstance(value, np.ndarray) else value.data_ptr()
        else:
            state = id(value)
            if not isinstance(value, ModuleType | BuiltinFunctionType | dataloader.DataLoader):
                with suppress(Exception):
                    if isinstance(reduced := value.__reduce_ex__(4), tuple):
                        return reduced
        return object, (), [state]


def _plain_values(namespace: Mapping[str, Any], names: Iterable[str]) -> list[Any]:
    """The numbers and texts under these names, such as an epoch that is kept in a global."""
    found = (namespace.get(name) for name in names)
    return [each for each in found if isinstance(each, int | float | str)]
