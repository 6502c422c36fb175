"""`Options`: a loader's arguments, checked and frozen for one pass."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence, Sized
from dataclasses import dataclass
from functools import partial
from numbers import Integral, Real
from typing import Any

import torch
from torch.utils.data import IterableDataset, default_collate

from filmstrip._archive import Archive
from filmstrip._archive.locate import Location, locate, parse_urls
from filmstrip._errors import ArgumentError, check_bytes, check_choice, check_integer
from filmstrip._loader.benzina import CONSTANT_FORMS
from filmstrip._loader.catalog import Catalog
from filmstrip._loader.device.engine import EngineOptions
from filmstrip._loader.device.transfer import DeviceLike, parse_device
from filmstrip._loader.order.samplers import SEED_RANGE
from filmstrip._plan import WARP_DTYPES
from filmstrip._program import BatchTransform

_USUAL_BATCH_SIZE = 256  # to size the picture stores by, if a batch sampler does not say
_LAYOUTS = (None, torch.contiguous_format, torch.channels_last)
_FOR_TORCH = ("multiprocessing_context", "prefetch_factor", "persistent_workers")


@dataclass(frozen=True)
class Options:
    """A loader's arguments, as they stood when a pass started."""

    seed: int
    shape: Any
    operations: Mapping[str, Any]  # those of Benzina's that were given, by argument
    collate_fn: Callable[[list[Any]], Any] | None  # None for the default
    batch_transform: BatchTransform | None
    dtype: torch.dtype | None
    memory_format: torch.memory_format | None
    skip_damaged: bool
    timeout: float
    device: DeviceLike
    engine: EngineOptions
    num_workers: int
    worker_init: Callable[[int], None] | None
    for_torch: Mapping[str, Any]  # more arguments of the loader that runs the workers


def read_options(loader: Any) -> Options:
    """A loader's options. It refuses all that can be refused without an image or a GPU."""
    parse_device(loader.device)
    check_choice("decoder", loader.decoder, ("auto", "nvdec", "cpu"))
    check_choice("on_error", loader.on_error, ("raise", "skip"))
    check_choice("dtype", loader.dtype, (None, *WARP_DTYPES))
    check_choice("memory_format", loader.memory_format, _LAYOUTS)
    if not isinstance(loader.timeout, Real) or not float(loader.timeout) >= 0:
        raise ArgumentError(f"timeout must be seconds, or 0 for none, not {loader.timeout!r}")
    if not callable(loader.collate_fn):
        raise ArgumentError(f"collate_fn must be a function, not {loader.collate_fn!r}")
    collate_fn = None if loader.collate_fn is default_collate else loader.collate_fn
    if loader.batch_sampler is None:
        collate_fn = partial(_convert_one, loader.collate_fn)
    size, threads = getattr(loader.batch_sampler, "batch_size", None), loader.threads
    operations = {name: getattr(loader, name) for name in CONSTANT_FORMS}
    batch_transform = loader.batch_transform
    return Options(
        seed=check_integer("seed", loader.seed, *SEED_RANGE),
        shape=loader.shape,
        operations={name: given for name, given in operations.items() if given is not None},
        collate_fn=collate_fn,
        batch_transform=None if batch_transform is None else BatchTransform(batch_transform),
        dtype=loader.dtype,
        memory_format=loader.memory_format,
        skip_damaged=loader.on_error == "skip",
        timeout=float(loader.timeout) or math.inf,
        device=loader.device,
        engine=EngineOptions(
            decoder=loader.decoder,
            threads=None if threads is None else check_integer("threads", threads, 1, 1024),
            batch_size=int(size) if isinstance(size, Integral) else _USUAL_BATCH_SIZE,
            multibuffering=check_integer("multibuffering", loader.multibuffering, 1, 1024),
            cache_bytes=0 if loader.cache is None else check_bytes("cache", loader.cache),
        ),
        num_workers=check_integer("num_workers", loader.num_workers, 0),
        worker_init=_worker_init(loader),
        for_torch={name: getattr(loader, name) for name in _FOR_TORCH},
    )


def check_dataset(dataset: Any) -> None:
    indexable = hasattr(dataset, "__getitem__") and isinstance(dataset, Sized)
    if not indexable or isinstance(dataset, str | bytes | IterableDataset):
        raise ArgumentError(
            "dataset must be a filmstrip.Dataset, or a Subset, ConcatDataset or wrapper of one, "
            f"not {dataset!r:.80}"
        )


def open_copy(dataset: Any, location: Location) -> Archive | None:
    """The archive that the `path` argument names, unless it is the dataset's own."""
    own = Catalog(dataset).archives
    location = parse_urls(location, getattr(dataset, "_storage_options", None))
    if any(archive.path == str(location) for archive in own):  # a streamed one must not be copied
        return None
    path = locate(location)[0].absolute()
    if any(archive.path == path for archive in own):
        return None
    copy = Archive(path)
    if not any(archive.fingerprint == copy.fingerprint for archive in own):
        raise ArgumentError(
            f"path must be the dataset's archive or a copy of it, and {path} is not"
        )
    return copy


def _convert_one(convert: Callable[[Any], Any], samples: list[Any]) -> Any:
    """With `batch_size=None`, `collate_fn` gets one sample, and not a list."""
    return convert(samples[0])


def _worker_init(loader: Any) -> Callable[[int], None] | None:
    for name, kind in (("worker_init_args", list | tuple), ("worker_init_kwargs", Mapping)):
        entries = getattr(loader, name)
        if entries is not None and not (
            isinstance(entries, Sequence)
            and (len(entries) == loader.num_workers or not loader.num_workers)
            and all(isinstance(each, kind) for each in entries)
        ):
            raise ArgumentError(
                f"{name} needs one {'dict' if kind is Mapping else 'tuple'} for each of the "
                f"{loader.num_workers} workers, not {entries!r:.80}"
            )
    parts = loader.worker_init_fn, loader.worker_init_args, loader.worker_init_kwargs
    return partial(_init_worker, *parts) if loader.worker_init_fn else None


def _init_worker(function: Callable[..., None], args: Any, kwargs: Any, worker_id: int) -> None:
    entry = max(worker_id, 0)
    function(worker_id, *(args[entry] if args else ()), **(kwargs[entry] if kwargs else {}))
