"""Chooses where decoding and warping run, and starts them."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import dataclass

import torch

from filmstrip import _core, _cuda
from filmstrip._archive import Archive
from filmstrip._background import Background
from filmstrip._errors import DeviceError, WarnOnce
from filmstrip._loader.device.gpu import Gpu, Nvdec
from filmstrip._loader.device.hints import with_hint
from filmstrip._loader.device.slots import CudaSlots, HostSlots, Slots
from filmstrip._loader.device.transfer import DeviceTransfer
from filmstrip._native import cpu_backend, open_pipeline

_MAX_DEFAULT_THREADS = 32
_FINISHER = "filmstrip-finish"
_warn_once = WarnOnce()


@dataclass(frozen=True)
class Backend:
    """What a loader runs on, and why."""

    decoder: str  # "nvdec" or "cpu"
    warp: str  # "cuda" or "cpu"
    reason: str

    def __str__(self) -> str:
        return f"{self.decoder} decode, {self.warp} warp: {self.reason}"


@dataclass(frozen=True)
class EngineOptions:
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
    slots: Slots
    transfer: DeviceTransfer  # for the device that the slots are on
    finisher: Background  # its threads start at the first task


def local_ranks() -> int:
    """Those on this machine, as torchrun counts them."""
    ranks = os.environ.get("LOCAL_WORLD_SIZE", "")
    return int(ranks) or 1 if ranks.isdigit() else 1


def default_threads() -> int:
    """This process's share of the cores that it may use."""
    share = len(os.sched_getaffinity(0)) // local_ranks()
    return min(max(share, 1), _MAX_DEFAULT_THREADS)


def start_on_cpu(archives: Sequence[Archive], options: EngineOptions, reason: str) -> Engine:
    threads = default_threads() if options.threads is None else options.threads
    pipeline = open_pipeline(
        archives,
        cpu_backend(threads),
        batch_size=options.batch_size,
        # Images of varying size each take a store, and on the host an unused one costs nothing.
        stores=options.multibuffering + threads,
        cache_bytes=options.cache_bytes,
    )
    slots = HostSlots(options.multibuffering + 1)
    # Masks and mixing can cost as much as decoding, so on the CPU several batches finish at once.
    finisher = Background(max(min(options.multibuffering, threads), 1), _FINISHER)
    backend, transfer = Backend("cpu", "cpu", reason), DeviceTransfer(torch.device("cpu"))
    return Engine(backend, pipeline, slots, transfer, finisher)


def start(archives: Sequence[Archive], options: EngineOptions, transfer: DeviceTransfer) -> Engine:
    """The fastest engine that works for the transfer's device."""
    stream = transfer.stream
    if stream is None:
        if options.decoder == "nvdec":
            raise DeviceError(f"decoder='nvdec' needs a CUDA device, not {transfer.device}")
        return start_on_cpu(archives, options, f"the device is {transfer.device}")

    def on_gpu(gpu: Gpu, nvdec: Nvdec | None, threads: int, reason: str) -> Engine:
        pipeline = open_pipeline(
            archives,
            gpu.backend(nvdec, threads),
            batch_size=options.batch_size,
            stores=min(options.multibuffering, 3),
            cache_bytes=options.cache_bytes,
        )
        backend = Backend("nvdec" if nvdec else "cpu", "cuda", reason)
        slots = CudaSlots(options.multibuffering + 1, stream)
        finisher = Background(1, _FINISHER, _cuda.spare_graph_captures)
        return Engine(backend, pipeline, slots, transfer, finisher)

    def excuse(error: DeviceError) -> str:
        if options.decoder == "nvdec":
            raise with_hint(error, "decoder='nvdec' cannot be used: ") from None
        return str(with_hint(error))

    try:
        gpu = Gpu(transfer.device.index, stream, archives)
    except DeviceError as error:
        return _after_warning(start_on_cpu(archives, options, excuse(error)))

    reason = "decoder='cpu'"
    if options.decoder != "cpu":
        try:
            nvdec = gpu.prove_nvdec()
            spare = max((options.threads or 0) - nvdec.decoders, 0)
            helpers = f"; {spare} of the threads decode on the CPU" if spare else ""
            return on_gpu(gpu, nvdec, spare, f"{nvdec}{helpers}")
        except DeviceError as error:
            reason = excuse(error)
    try:
        engine = on_gpu(gpu, None, options.threads or default_threads(), reason)
    except DeviceError as error:  # such as a cache that does not fit, which no fallback should hide
        raise with_hint(error) from None
    return engine if options.decoder == "cpu" else _after_warning(engine)


def _after_warning(engine: Engine) -> Engine:
    """Warns of a fallback once in a process, however many loaders take it."""
    _warn_once(f"falling back to {engine.backend}")
    return engine
