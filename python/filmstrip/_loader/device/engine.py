"""Chooses where decoding and warping run, and starts them."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import torch

from filmstrip import _core, _cuda
from filmstrip._archive import Archive
from filmstrip._archive.kinds import Codec
from filmstrip._background import Background
from filmstrip._errors import DeviceError, WarnOnce
from filmstrip._loader.device.gpu import Gpu, Nvdec, with_hint, with_memory
from filmstrip._loader.device.slots import CudaSlots, HostSlots, Slots
from filmstrip._loader.device.transfer import DeviceTransfer
from filmstrip._native import cpu_backend, open_pipeline, possible_codecs

_MAX_DEFAULT_THREADS = 32
_MAX_LOSSLESS_THREADS = 8  # beside NVDEC; each decodes gigabytes a second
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


def _count_in(variable: str) -> int:
    """0 if the environment has none."""
    value = os.environ.get(variable, "")
    return int(value) if value.isdigit() else 0


def _slurm_tasks() -> int:
    """That srun started on this machine. It lists them by machine, as in "4(x2),3"."""
    listed = re.findall(r"(\d+)(?:\(x(\d+)\))?", os.environ.get("SLURM_STEP_TASKS_PER_NODE", ""))
    counts = [int(tasks) for tasks, machines in listed for _ in range(int(machines or 1))]
    machine = _count_in("SLURM_NODEID")
    return max(counts[machine], 1) if machine < len(counts) else 1


def local_ranks() -> int:
    """How many ranks of this job are on this machine."""
    tasks, launched = _slurm_tasks(), _count_in("LOCAL_WORLD_SIZE")
    if "TORCHELASTIC_RUN_ID" in os.environ:  # each task is a torchrun
        return tasks * max(launched, 1)
    if launched or tasks > 1:
        return max(tasks, launched)
    # Lightning's launcher and `mp.spawn` tell only the world's size, which may span machines.
    started = torch.distributed.is_available() and torch.distributed.is_initialized()
    world = torch.distributed.get_world_size() if started else _count_in("WORLD_SIZE")
    if world <= 1 or os.environ.get("MASTER_ADDR") in ("localhost", "127.0.0.1"):
        return max(world, 1)
    return min(world, _cuda.device_count()) or 1  # a rank for each GPU


def default_threads() -> int:
    """This rank's share of the cores that its affinity and its container's quota allow."""
    import loky

    cores, tasks = loky.cpu_count(), _slurm_tasks()
    # srun may have bound each task to its own share already.
    together = min(cores * tasks, _count_in("SLURM_CPUS_ON_NODE") or cores) if tasks > 1 else cores
    return min(max(int(together) // local_ranks(), 1), _MAX_DEFAULT_THREADS)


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

    codecs, threads = possible_codecs(archives), options.threads or default_threads()

    def on_nvdec(nvdec: Nvdec) -> Engine:
        spare = max((options.threads or 0) - nvdec.decoders, 0)
        if spare:
            reason = f"{nvdec}; {spare} of the threads decode on the CPU"
            return on_gpu(gpu.backend(nvdec, spare), "nvdec", reason)
        lossless = min(threads, _MAX_LOSSLESS_THREADS) if Codec.LOSSLESS in codecs else 0
        return on_gpu(gpu.backend(nvdec, 0, lossless), "nvdec", str(nvdec))

    def on_gpu(decoders: _core.Backend, decoder: str, reason: str) -> Engine:
        pipeline = open_pipeline(
            archives,
            decoders,
            batch_size=options.batch_size,
            stores=min(options.multibuffering, 3),
            cache_bytes=options.cache_bytes,
            free_memory=_cuda.empty_cache,
        )
        backend = Backend(decoder, "cuda", reason)
        slots = CudaSlots(options.multibuffering + 1, stream)
        finisher = Background(1, _FINISHER, _cuda.spare_graph_captures)
        return Engine(backend, pipeline, slots, transfer, finisher)

    def fallback_reason(error: DeviceError) -> str:
        """Raises, if the user asked for NVDEC."""
        if options.decoder == "nvdec":
            raise with_hint(error, "decoder='nvdec' cannot be used: ") from None
        return str(with_hint(error))

    try:
        gpu = Gpu(transfer.device.index, stream, archives)
    except DeviceError as error:
        return _after_warning(start_on_cpu(archives, options, fallback_reason(error)))

    wants_nvdec = options.decoder != "cpu" and Codec.H265 in codecs
    reason = "decoder='cpu'" if options.decoder == "cpu" else "all the images are lossless"
    if wants_nvdec:
        try:
            return gpu.start_nvdec(on_nvdec)
        except DeviceError as error:
            reason = fallback_reason(error)
    try:
        engine = with_memory(partial(on_gpu, gpu.backend(None, threads), "cpu", reason))
    except DeviceError as error:  # such as a cache that does not fit, which no fallback should hide
        raise with_hint(error) from None
    return _after_warning(engine) if wants_nvdec else engine


def _after_warning(engine: Engine) -> Engine:
    """Warns of a fallback once in a process, however many loaders take it."""
    _warn_once(f"falling back to {engine.backend}")
    return engine
