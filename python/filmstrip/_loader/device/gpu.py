"""A GPU that has passed its self-check, how NVDEC is set up on it, and advice when either fails."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import partial
from typing import NamedTuple, TypeVar

import numpy as np

from filmstrip import _core, _cuda
from filmstrip._archive import Archive
from filmstrip._archive.kinds import TILES, Codec
from filmstrip._archive.remote.streaming import fetch_rows
from filmstrip._errors import DeviceError
from filmstrip._native import cpu_kernel
from filmstrip._planning import selfcheck

_Value = TypeVar("_Value")

_MIN_ROWS = 144  # NVDEC takes no shorter picture; the core rounds this up to whole tiles
_CANDIDATES = 256  # images of an archive, for the self-check
# A decoder that is read out of turn shows the last strip that its surface held, and no error.
_REUSED_SURFACES = 2
_STRIPS_FOR_EACH = 3  # one more than a decoder has under way


@dataclass(frozen=True)
class Tuning:
    """`make gpu-check` measures each of these."""

    strip_rows: int = 2048
    decoders: int | None = None  # by default, one for each engine
    poll: bool = True
    intra_only: bool = False


TUNING = Tuning()


def count_decoders(device: _core.Device) -> int:
    return TUNING.decoders or device.nvdec_caps().engines or 1  # old drivers count no engines


def with_memory(work: Callable[[], _Value]) -> _Value:
    """Tries again if the driver lacks memory, since torch's cache may be what holds it."""
    try:
        return work()
    except DeviceError as error:
        if error.code != "CUDA_ERROR_OUT_OF_MEMORY":
            raise
    _cuda.empty_cache()
    return work()


class Nvdec(NamedTuple):
    decoders: int
    strip_rows: int
    reason: str = ""  # why there are not more decoders, or taller strips

    def __str__(self) -> str:
        decoders = "1 decoder" if self.decoders == 1 else f"{self.decoders} decoders"
        verdict = f"{decoders}, on strips of {self.strip_rows} rows, which passed the self-check"
        return f"{verdict} ({self.reason})" if self.reason else verdict


class Gpu:
    """A GPU whose kernels have been proved. It and its methods raise DeviceError.

    Args:
        archives: NVDEC is proved on one of each tile format; or with none, on made-up images.
    """

    def __init__(self, index: int, stream: _cuda.SideStream, archives: Sequence[Archive]) -> None:
        self._index, self._stream = index, stream
        self._archives = {archive.header.tile_format: archive for archive in reversed(archives)}
        self.device = with_memory(lambda: _core.open_device(index))
        with stream.active():
            warps = partial(selfcheck.prove_warps, index, self.backend(None, 1))
            selfcheck.once((index, "warps"), partial(with_memory, warps))
            selfcheck.prove(self.device, index)

    def start_nvdec(self, start: Callable[[Nvdec], _Value]) -> _Value:
        """Calls `start` with the tallest strips, and then the most decoders, that work."""
        decoders = count_decoders(self.device)
        nvdec = Nvdec(1, min(TUNING.strip_rows, self.device.nvdec_caps().max_rows))
        while True:
            try:
                self.prove(nvdec)
                break
            except DeviceError as error:
                if nvdec.strip_rows <= _MIN_ROWS:
                    raise
                nvdec = Nvdec(1, max(nvdec.strip_rows // 2, _MIN_ROWS), str(error))
        nvdec = nvdec._replace(decoders=decoders)
        while True:
            try:
                self.prove(nvdec)
                return with_memory(partial(start, nvdec))
            except DeviceError as error:
                if nvdec.decoders == 1:
                    raise
                reason = f"with {nvdec.decoders} decoders, {error}"
                nvdec = Nvdec(nvdec.decoders // 2, nvdec.strip_rows, reason)

    def prove(self, nvdec: Nvdec, threads: int = 0) -> None:
        """One decoder runs until it uses surfaces again. Several run at once, as in a loader."""

        def prove_format(archive: Archive | None) -> None:
            samples, rows = _samples_of(archive), nvdec.strip_rows
            strips = _STRIPS_FOR_EACH * nvdec.decoders
            if nvdec.decoders == 1:
                strips = self.device.nvdec_surfaces(samples.source, rows) + _REUSED_SURFACES
            backend = self.backend(nvdec, threads)
            with self._stream.active():
                selfcheck.prove_strips(self._index, backend, samples, rows, strips)

        for tile_format in self._archives or [None]:
            key = self._index, tile_format, nvdec.decoders, nvdec.strip_rows, threads, TUNING
            proof = partial(prove_format, self._archives[tile_format] if tile_format else None)
            selfcheck.once(key, partial(with_memory, proof))

    def backend(
        self, nvdec: Nvdec | None, threads: int, lossless_threads: int = 0
    ) -> _core.Backend:
        """The hardware decoders and `threads` share H.265 tiles by how fast each is.

        Lossless tiles go to those threads, and to `lossless_threads` more.
        """
        return _core.cuda_backend(
            self.device,
            self._stream.handle,
            nvdec_decoders=nvdec.decoders if nvdec else 0,
            cpu_decoders=threads,
            lossless_decoders=lossless_threads,
            kernel=cpu_kernel(),
            strip_rows=nvdec.strip_rows if nvdec else 0,
            poll=TUNING.poll,
            intra_only=TUNING.intra_only,
        )


def _samples_of(archive: Archive | None) -> selfcheck.Samples:
    """Some of an archive's H.265 images."""
    if archive is None:
        return selfcheck.Samples.made_up((256, 32), [Codec.H265] * 8)
    count, tile = min(len(archive), _CANDIDATES), archive.header.tile_format
    within = len(archive) if archive.file.source else count  # a streamed one fetches few blocks
    rows = np.random.default_rng(0).choice(within, count, replace=False)
    return selfcheck.Samples(
        archive.native_format,
        (tile.width, tile.height),
        archive.tiles,
        rows,
        lambda rows: fetch_rows([(archive, row) for row in rows], TILES),
    ).only(rows)


_REPORT = "report this, with the output of `filmstrip doctor`"

# What a user can do about each way in which a GPU fails to start, by the error's
# `call` and `code`, as shell patterns. The first that matches applies.
_HINTS = {
    ("libcuda.*", "NO_LIBRARY"): (
        "Install NVIDIA's driver; or, if this is a container, start it with --gpus all"
    ),
    ("libnvcuvid.*", "NO_LIBRARY"): (
        "In a container, start it with NVIDIA_DRIVER_CAPABILITIES=compute,utility,video; "
        "elsewhere, install the driver's video library (on Ubuntu, libnvidia-decode)"
    ),
    ("*", "NO_SYMBOL"): "Update NVIDIA's driver to 525 or later",
    ("*", "NO_KERNELS"): "Reinstall it without -Ccmake.define.FILMSTRIP_CUDA=OFF",
    ("*", "NO_ENGINE"): "Pass decoder='cpu', or use a GPU or MIG slice that has a video decoder",
    ("*", "WRONG_WARP"): f"Please {_REPORT}",
    ("*", "WRONG_STRIP"): (
        f"An archive built with --tile-height 160 needs no splice, and may pass. Please {_REPORT}"
    ),
    # The video library is only called once CUDA has found the GPU.
    ("cuvid*", "CUDA_ERROR_NO_DEVICE"): (
        "CUDA works, but the video library cannot find this GPU. Drivers 570 and 580 have this "
        "fault in a container that holds only some of the host's GPUs: give the container all of "
        "them and choose one inside it, use another driver, or pass decoder='cpu'"
    ),
    ("*", "CUDA_ERROR_NO_DEVICE"): (
        "Check CUDA_VISIBLE_DEVICES; or, if this is a container, start it with --gpus all"
    ),
    ("*", "CUDA_ERROR_OUT_OF_MEMORY"): (
        "Free some GPU memory, or lower cache, batch_size or multibuffering"
    ),
    ("*", "CUDA_ERROR_SYSTEM_DRIVER_MISMATCH"): (
        "The driver's library and kernel module differ in version: reboot"
    ),
    ("*", "CUDA_ERROR_NOT_INITIALIZED"): (
        "CUDA does not survive a fork: start processes with 'spawn'"
    ),
    ("cuModule*", "*"): (
        f"The kernels were built by {_core.kernel_compiler()} for {_core.kernel_architectures()}. "
        "Update NVIDIA's driver (CUDA 12 needs 525 or later, and CUDA 13 needs 580), or reinstall "
        "filmstrip from source with CUDACXX naming an nvcc that suits this driver and GPU"
    ),
    ("*", "*"): f"See whether `nvidia-smi` reports a fault. If not, please {_REPORT}",
}


def hint(error: DeviceError) -> str:
    return next(
        text
        for (call, code), text in _HINTS.items()
        if fnmatchcase(error.call, call) and fnmatchcase(error.code, code)
    )


def with_hint(error: DeviceError, lead: str = "") -> DeviceError:
    """The same error, with its hint at the end of the message."""
    return DeviceError(f"{lead}{error}. {hint(error)}.", call=error.call, code=error.code)
