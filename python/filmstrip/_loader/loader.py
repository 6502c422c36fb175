"""`DataLoader`, the public face of the loader."""

from __future__ import annotations

import os
import sys
import threading
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict
from typing import Any

import numpy as np
import torch
import torch.utils.data
from torch.utils.data import default_collate

from filmstrip._archive.locate import Location
from filmstrip._errors import ArgumentError, WarnOnce, check_integer, warn
from filmstrip._loader.batch import Batch
from filmstrip._loader.benzina import SHAPE_REMINDER
from filmstrip._loader.catalog import Catalog
from filmstrip._loader.dataset import Dataset
from filmstrip._loader.device.engine import Backend
from filmstrip._loader.device.transfer import DeviceLike
from filmstrip._loader.iterator import BatchIterator, Feed, Resources, Stats
from filmstrip._loader.options import check_dataset, open_copy, read_options
from filmstrip._loader.order import state
from filmstrip._loader.order.buckets import BucketSampler
from filmstrip._loader.order.chain import SamplerChain
from filmstrip._loader.order.samplers import SEED_RANGE, Shuffle
from filmstrip._loader.order.schedule import Schedule
from filmstrip._loader.route import Pixels, Route, compile_groups
from filmstrip._loader.threads import creators, entry_point

_CORE_COUNTERS = (
    "tiles",
    "nvdec_tiles",
    "cache_hits",
    "cache_bytes",
    "read_seconds",
    "decode_seconds",
    "warp_seconds",
)
_LOST_OPTIONS = ("shape", "batch_transform", "dtype", "worker_init_args", "worker_init_kwargs")


class _WatchedAttribute:
    """An ordinary attribute, but for the check that it makes when Accelerate reads it.

    `prepare` copies a few attributes into a loader of torch's, and calls nothing on the way, so
    there is no other place to object. The value stays in `vars`, where Lightning looks for it.
    """

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __get__(self, loader: Any, owner: type) -> Any:
        if loader is None:
            return self
        if sys._getframe(1).f_globals.get("__name__") == "accelerate.data_loader":
            _object_to_accelerate(loader)
        return vars(loader)[self._name]

    def __set__(self, loader: Any, value: Any) -> None:
        vars(loader)[self._name] = value


def _object_to_accelerate(loader: Any) -> None:
    """Warns that Accelerate builds a slow loader, or stops it if that one would be wrong."""
    lost = [name for name in _LOST_OPTIONS if getattr(loader, name) is not None]
    harms = [f"ignore {', '.join(lost)}"] if lost else []
    if loader._schedule.samplers.ranks()[1] > 1:
        harms.append("shard the sampler's share a second time")
    name = "skip_first_batches" if hasattr(loader, "_is_accelerate_prepared") else "prepare"
    cure = f"use filmstrip.integrations.accelerate.{name}"
    if harms:
        raise ArgumentError(
            f"Accelerate's {name} would replace this loader by one that would "
            f"{' and '.join(harms)}: {cure}, or leave it out of prepare and give it a "
            "filmstrip.Sampler"
        )
    warn(f"Accelerate's {name} replaces this loader by one that decodes an image at a time: {cure}")


class DataLoader(torch.utils.data.DataLoader[Any]):
    """Loads batches from archives straight onto a device.

    Without `shape`, pixels come from the dataset's transform, as in torch. With it, they come
    from `filmstrip.operations`, as in Benzina. Arguments that are not listed here are torch's.

    Args:
        shape: Benzina's output size, an int or (height, width).
        path: a copy of the dataset's archive to read in its place.
        timeout: the seconds to wait for a batch before raising TimeoutError; 0 for no limit.
        device: by default the current CUDA device at the first batch, or else the CPU.
        multibuffering: how many batches are under way at once.
        seed: of `shuffle=True` and of every random draw. By default it is drawn from
            `generator`, or else from torch's global generator.
        warp_transform, bias_transform, norm_transform, color_transform, oob_transform:
            Benzina's operations, or the numbers of their constant forms.
        num_workers: processes for the user's per-sample code. With no such code, none starts.
        worker_init_args, worker_init_kwargs: for each worker, more arguments of `worker_init_fn`.
        dtype: casts the images: torch.float32, float16, bfloat16 or uint8.
        memory_format: torch.channels_last, or by default torch.contiguous_format.
        threads: CPU threads that decode. By default, this rank's share of the cores. Beside
            NVDEC, only those beyond its number of engines do, so by default none.
        decoder: "nvdec", "cpu", or "auto" for NVDEC where it passes its self-check.
        cache: a budget, such as "8GB", for decoded pictures kept on the device.
        batch_transform: MixUp, CutMix, or any function of (images, labels).
        on_error: "raise" on a damaged image, or "skip" it with a warning.
        start_iteration: the number of batches to take as already delivered.
    """

    __module__ = "filmstrip"

    dataset: Any
    collate_fn: Any = _WatchedAttribute()

    @entry_point
    def __init__(
        self,
        dataset: Any,
        shape: int | tuple[int, int] | None = None,
        path: Location | None = None,
        batch_size: int | None = 1,
        shuffle: bool | None = False,
        sampler: Iterable[Any] | None = None,
        batch_sampler: Iterable[Any] | None = None,
        collate_fn: Callable[[list[Any]], Any] | None = default_collate,
        drop_last: bool = False,
        timeout: float = 0,
        device: DeviceLike = None,
        multibuffering: int = 3,
        seed: int | None = None,
        bias_transform: Any = None,
        norm_transform: Any = None,
        warp_transform: Any = None,
        *,
        color_transform: Any = None,
        oob_transform: Any = None,
        num_workers: int = 0,
        pin_memory: bool = False,
        worker_init_fn: Callable[..., None] | None = None,
        worker_init_args: Sequence[Sequence[Any]] | None = None,
        worker_init_kwargs: Sequence[Mapping[str, Any]] | None = None,
        multiprocessing_context: Any = None,
        generator: torch.Generator | None = None,
        prefetch_factor: int | None = None,
        persistent_workers: bool = False,
        pin_memory_device: str = "",
        in_order: bool = True,
        dtype: torch.dtype | None = None,
        memory_format: torch.memory_format | None = None,
        threads: int | None = None,
        decoder: str = "auto",
        cache: int | str | None = None,
        batch_transform: Any = None,
        on_error: str = "raise",
        start_iteration: int = 0,
    ) -> None:
        check_dataset(dataset)
        if isinstance(sampler, BucketSampler):
            raise ArgumentError("a BucketSampler gives whole batches: pass it as batch_sampler=")
        if seed is None:
            where = "cpu" if generator is None else generator.device
            seed = int(torch.randint(2**63 - 1, (), generator=generator, device=where))
        # Lightning rebuilds a loader from the public attributes that are named like its arguments.
        self.seed = check_integer("seed", seed, *SEED_RANGE)
        self.shape = shape
        own = str(dataset._archives[0].path) if isinstance(dataset, Dataset) else None
        self.path = own if path is None else path
        self.device = device
        self.multibuffering = multibuffering
        self.bias_transform = bias_transform
        self.norm_transform = norm_transform
        self.warp_transform = warp_transform
        self.color_transform = color_transform
        self.oob_transform = oob_transform
        self.worker_init_args = worker_init_args
        self.worker_init_kwargs = worker_init_kwargs
        self.dtype = dtype
        self.memory_format = memory_format
        self.threads = threads
        self.decoder = decoder
        self.cache = cache
        self.batch_transform = batch_transform
        self.on_error = on_error
        self.start_iteration = start_iteration
        try:
            if shuffle and sampler is None and batch_sampler is None:
                sampler, shuffle = Shuffle(dataset, self.seed), False
            super().__init__(
                dataset,
                batch_size=int(batch_size) if isinstance(batch_size, np.integer) else batch_size,
                shuffle=shuffle,
                sampler=sampler,
                batch_sampler=batch_sampler,
                num_workers=check_integer("num_workers", num_workers, 0),
                collate_fn=None if collate_fn is default_collate else collate_fn,
                pin_memory=pin_memory,
                drop_last=drop_last,
                worker_init_fn=worker_init_fn,
                multiprocessing_context=multiprocessing_context,
                generator=generator,
                prefetch_factor=prefetch_factor,
                persistent_workers=persistent_workers,
                pin_memory_device=pin_memory_device,
            )
        except ValueError as error:
            raise ArgumentError(str(error)) from None
        if isinstance(batch_sampler, BucketSampler):  # or Lightning would share it out again
            vars(self)["sampler"] = batch_sampler.sampler
        self.timeout = timeout
        self.in_order = in_order  # torch takes it only from 2.6 on
        compile_groups(read_options(self), Catalog(dataset))  # to refuse what cannot work
        if shape is not None and warp_transform is None:
            warn(
                f"shape={shape!r} without a warp_transform only crops each image's top left "
                f"corner; {SHAPE_REMINDER}"
            )
        self._copy = None if path is None else open_copy(dataset, path)
        self._schedule = Schedule(
            SamplerChain(self.sampler, self.batch_sampler),
            check_integer("start_iteration", start_iteration, 0),
        )
        self._stats = Stats()
        self._warn = WarnOnce()
        self._running: Resources | None = None
        creators.add(threading.current_thread())

    @entry_point
    def __iter__(self) -> BatchIterator:  # type: ignore[override]
        return self._new_pass(lambda route, batch: route.deliver(batch.value))

    @entry_point
    def iterations(self, num_mini_batches: int) -> Iterator[tuple[int, list[Any]]]:
        """One pass for gradient accumulation, as `(iteration, mini_batches)`.

        Each batch is split into `num_mini_batches` that are as equal as they can be, and none
        empty. The iteration counts from 0, across epochs and resumes.
        """
        parts = check_integer("num_mini_batches", num_mini_batches, 1, self.batch_size)

        def present(route: Route, batch: Batch) -> tuple[int, list[Any]]:
            mini_batches = route.split(batch.value, len(batch.order), parts)
            return self._schedule.iteration, list(map(route.deliver, mini_batches))

        return self._new_pass(present)

    @entry_point
    def set_epoch(self, epoch: int) -> None:
        """Chooses the next pass's epoch, for the sampler too."""
        self._schedule.set_epoch(check_integer("epoch", epoch, 0))

    @entry_point
    def state_dict(self) -> dict[str, Any]:
        """Where the loader stands, counted in batches delivered."""
        cursor = self._schedule.position()
        return state.save(self._run(), int(self.seed), self._schedule.iteration, cursor)

    @entry_point
    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        """Makes the next pass go on where `state_dict` was taken, with its seed."""
        saved = state.load(state_dict, self._run())
        self.seed = saved.seed
        self._schedule.load(saved)

    @property
    def backend(self) -> Backend:
        """What decodes and what warps, and why. Asking starts them, if they are not running."""
        route = self._route()
        if route.pixels is Pixels.GETITEM:
            return Backend("cpu", "cpu", route.why_per_sample)
        return self._resources().engine(route).backend

    def explain(self) -> None:
        """Prints which transforms are fused into the warp, run per batch, or run per sample."""
        print("\n".join(self._route().explain()))

    def stats(self) -> dict[str, float]:
        """Totals since the loader was made.

        `wait_seconds` was spent in `next`, out of `total_seconds` in passes. If that is a large
        share, loading is the bottleneck; the other times, summed over threads, show which stage.
        """
        totals = Counter(asdict(self._stats) | dict.fromkeys(_CORE_COUNTERS, 0))
        totals.update(self._resources().counts())
        return dict(totals)

    def check_worker_number_rationality(self) -> None:
        """torch warns of too many workers here. They may never start, so that waits until then."""

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_running": None}

    def _resources(self) -> Resources:
        if self._running is None or self._running.process != os.getpid():
            self._running = Resources()
        return self._running

    def _catalog(self) -> Catalog:
        resources = self._resources()
        if resources.catalog is None:
            resources.catalog = Catalog(self.dataset, self._copy)
        return resources.catalog

    def _route(self) -> Route:
        return Route(read_options(self), self._catalog(), self._schedule.samplers)

    def _new_pass(self, present: Callable[[Route, Batch], Any]) -> BatchIterator:
        return BatchIterator(self._feed, present, self._schedule, self._stats, self._warn)

    def _feed(self) -> Feed:
        self._resources().catalog = None  # a Subset's indices may have changed
        route = self._route()
        route.advise(self._warn, has_copy=self._copy is not None)
        return Feed(route, self._resources(), self._warn)

    def _run(self) -> state.Run:
        return state.describe(self._catalog(), self.batch_sampler, self._schedule.samplers)
