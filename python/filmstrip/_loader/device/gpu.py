"""A GPU that has passed its self-check, and how NVDEC is set up on it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from filmstrip import _core, _cuda
from filmstrip._archive import Archive
from filmstrip._errors import DeviceError
from filmstrip._loader.device.selfcheck import SelfCheck
from filmstrip._native import cpu_kernel
from filmstrip._planning import selfcheck

_MIN_ROWS = 144  # NVDEC takes no shorter picture; the core rounds this up to whole tiles


@dataclass(frozen=True)
class Tuning:
    """`make gpu-check` measures each of these."""

    strip_rows: int = 2048
    decoders: int | None = None  # by default, one for each engine
    poll: bool = True
    intra_only: bool = False


TUNING = Tuning()

# The checks that have passed in this process. A failure is tried again, as its cause may be gone.
_passed: set[tuple[object, ...]] = set()


def count_decoders(device: _core.Device) -> int:
    return TUNING.decoders or device.nvdec_caps().engines or 1  # old drivers count no engines


class Nvdec(NamedTuple):
    decoders: int
    strip_rows: int
    setback: DeviceError | None  # why the strips are not taller

    def __str__(self) -> str:
        decoders = f"{self.decoders} decoder{'s' * (self.decoders != 1)}"
        verdict = f"{decoders}, on strips of {self.strip_rows} rows, which passed the self-check"
        return verdict if self.setback is None else f"{verdict} ({self.setback})"


class Gpu:
    """Making one proves the CUDA kernels on each of the archives' formats. Raises DeviceError."""

    def __init__(self, index: int, stream: _cuda.SideStream, archives: Sequence[Archive]) -> None:
        self._stream = stream
        self.device = _core.open_device(index)
        by_format = {archive.header.tile_format: archive for archive in archives}
        self._checks = {
            (index, tile_format): SelfCheck(stream, archive)
            for tile_format, archive in by_format.items()
        }
        for key, check in self._checks.items():
            if key not in _passed:
                check.warp(self.backend(None, 1))
                _passed.add(key)
        with stream.active():
            selfcheck.prove(self.device, index)

    def prove_nvdec(self) -> Nvdec:
        """Halves the strips' height until they decode exactly. Raises DeviceError if none does."""
        decoders = count_decoders(self.device)
        rows, setback = min(TUNING.strip_rows, self.device.nvdec_caps().max_rows), None
        while True:
            try:
                self.prove_strips(rows)
                return Nvdec(decoders, rows, setback)
            except DeviceError as error:
                setback = DeviceError(str(error))  # its traceback would hold the check's tensors
                if rows <= _MIN_ROWS:
                    raise
                rows = max(rows // 2, _MIN_ROWS)

    def prove_strips(self, rows: int) -> None:
        for key, check in self._checks.items():
            if (trial := (*key, rows, TUNING)) not in _passed:
                check.strips(self.device, self.backend(Nvdec(1, rows, None), 0), rows)
                _passed.add(trial)

    def backend(self, nvdec: Nvdec | None, threads: int) -> _core.Backend:
        """The hardware decoders and the CPU threads share the work by how fast each is."""
        decoders, rows = (nvdec.decoders, nvdec.strip_rows) if nvdec else (0, 0)
        handle = self._stream.handle
        return _core.cuda_backend(
            self.device,
            handle,
            decoders,
            threads,
            cpu_kernel(),
            rows,
            TUNING.poll,
            TUNING.intra_only,
        )
