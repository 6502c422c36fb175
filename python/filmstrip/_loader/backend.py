"""Chooses where decoding and warping run, and starts them."""

from __future__ import annotations

import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field

import torch

from filmstrip import _core
from filmstrip._archive import Archive
from filmstrip._errors import DeviceError, warn
from filmstrip._loader.multibuffer import CudaMultibuffer, HostMultibuffer, Multibuffer
from filmstrip._loader.transfer import Courier
from filmstrip._native import cpu_backend, open_pipeline

STRIP_ROWS = 2048
_MAX_DEFAULT_THREADS = 32


@dataclass(frozen=True)
class Backend:
    """What a loader runs on, and why."""

    decoder: str  # "nvdec" or "cpu"
    warp: str  # "cuda" or "cpu"
    reason: str

    def __str__(self) -> str:
        return f"{self.decoder} decode, {self.warp} warp: {self.reason}"


@dataclass(frozen=True)
class Wishes:
    """The loader's arguments that bear on the choice."""

    decoder: str
    threads: int | None
    batch_size: int
    multibuffering: int
    cache_bytes: int


@dataclass
class Engine:
    """The threads, decoders and slots, which last from epoch to epoch."""

    backend: Backend
    pipeline: _core.Pipeline
    multibuffer: Multibuffer
    courier: Courier  # for the device that the slots are on
    finisher: ThreadPoolExecutor = field(  # its thread starts at the first task
        default_factory=lambda: ThreadPoolExecutor(1, "filmstrip-finish")
    )


def default_threads() -> int:
    """This process's share of the cores that it may use."""
    ranks = os.environ.get("LOCAL_WORLD_SIZE", "")
    share = len(os.sched_getaffinity(0)) // (int(ranks) or 1 if ranks.isdigit() else 1)
    return min(max(share, 1), _MAX_DEFAULT_THREADS)


def start_on_cpu(archives: Sequence[Archive], wishes: Wishes, reason: str) -> Engine:
    threads = default_threads() if wishes.threads is None else wishes.threads
    pipeline = open_pipeline(
        archives,
        cpu_backend(threads),
        batch_size=wishes.batch_size,
        # Images of varying size each take a store, and on the host an unused one costs nothing.
        stores=wishes.multibuffering + threads,
        cache_bytes=wishes.cache_bytes,
    )
    multibuffer = HostMultibuffer(wishes.multibuffering + 1)
    return Engine(
        Backend("cpu", "cpu", reason), pipeline, multibuffer, Courier(torch.device("cpu"))
    )


def start(archives: Sequence[Archive], wishes: Wishes, courier: Courier) -> Engine:
    """The fastest engine that works for the courier's device."""
    stream = courier.stream
    if stream is None:
        if wishes.decoder == "nvdec":
            raise DeviceError(f"decoder='nvdec' needs a CUDA device, not {courier.device}")
        return start_on_cpu(archives, wishes, f"the device is {courier.device}")

    def on_gpu(device: _core.Device, backend: Backend, hardware: int, software: int) -> Engine:
        pipeline = open_pipeline(
            archives,
            _core.cuda_backend(device, stream.handle, hardware, software, STRIP_ROWS),
            batch_size=wishes.batch_size,
            stores=min(wishes.multibuffering, 3),
            cache_bytes=wishes.cache_bytes,
        )
        return Engine(
            backend, pipeline, CudaMultibuffer(wishes.multibuffering + 1, stream), courier
        )

    try:
        device = _core.Device(courier.device.index)
    except DeviceError as error:
        if wishes.decoder == "nvdec":
            raise
        warn(f"decoding and warping on the CPU, because {error}")
        return start_on_cpu(archives, wishes, str(error))

    reason = "decoder='cpu'"
    if wishes.decoder != "cpu":
        try:
            engines = device.nvdec_engines() or 1
            spare = max((wishes.threads or 0) - engines, 0)
            return on_gpu(device, Backend("nvdec", "cuda", f"{engines} engines"), engines, spare)
        except DeviceError as error:
            if wishes.decoder == "nvdec":
                raise
            warn(f"decoding on the CPU, because {error}")
            reason = str(error)
    return on_gpu(device, Backend("cpu", "cuda", reason), 0, wishes.threads or default_threads())
