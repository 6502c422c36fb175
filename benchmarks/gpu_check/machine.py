"""What the machine has, and whether its GPU decodes and warps exactly."""

import os
import platform
import shutil
import subprocess
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any
from unittest import mock

import filmstrip
from filmstrip import _cuda
from filmstrip._archive import Archive
from filmstrip._cli.diagnosis import diagnose
from filmstrip._loader.device import gpu
from filmstrip._planning import selfcheck
from gpu_check.setting import ARCHIVES, LONE_TILE_ROWS, Setting

_SMI_FIELDS = "name,driver_version,memory.total,memory.used,mig.mode.current,clocks.max.video"


def machine(setting: Setting) -> Iterator[dict[str, Any]]:
    yield {
        "platform": platform.platform(),
        "cores": len(os.sched_getaffinity(0)),
        "package": filmstrip.__file__,
    }
    if shutil.which("nvidia-smi") and not setting.rehearsal:
        query = ["nvidia-smi", f"--query-gpu={_SMI_FIELDS}", "--format=csv"]
        yield {"nvidia-smi": subprocess.run(query, capture_output=True, text=True).stdout}
    healthy = True
    for finding in diagnose(None, 0):
        healthy &= finding.status != "problem"
        yield finding._asdict()
    if not (healthy and _cuda.is_available()):
        raise SystemExit("`filmstrip doctor` finds a problem, or no GPU")


def exactness(setting: Setting) -> Iterator[dict[str, Any]]:
    """Short strips come first, in case a tall one takes the context down."""
    stream = _cuda.SideStream(0)

    def gpu_for(path: Path) -> gpu.Gpu:
        return gpu.Gpu(0, stream, [Archive(path)])

    proven, usual = gpu_for(setting.archive()), gpu.Nvdec(1, gpu.TUNING.strip_rows)
    yield {"check": "the CUDA warp, lossless tiles and levels", "exact": True}
    lone = gpu_for(setting.lone_tile_archive)
    yield _trial(f"a tile of {LONE_TILE_ROWS} rows alone", lone, gpu.Nvdec(1, LONE_TILE_ROWS))
    for rows in setting.strip_rows:
        yield _trial(f"strips of {rows} rows", proven, gpu.Nvdec(1, rows))
    together = gpu.Nvdec(gpu.count_decoders(proven.device), setting.strip_rows[1])
    yield _trial("all engines at once", proven, together)
    yield _trial("all engines beside CPU threads", proven, together, threads=2)
    for name in ARCHIVES:
        if name != "lossless":
            yield _trial(f"the archive {name}", gpu_for(setting.archive(name)), usual)
    with mock.patch.object(gpu, "TUNING", replace(gpu.TUNING, intra_only=True)):
        yield _trial("ulIntraDecodeOnly", proven, usual)


def _trial(name: str, on: gpu.Gpu, nvdec: gpu.Nvdec, threads: int = 0) -> dict[str, Any]:
    try:
        with mock.patch.object(selfcheck, "_passed", set()):  # QPs may share a tile format
            on.prove(nvdec, threads)
    except filmstrip.DeviceError as error:
        return {"check": name, "exact": False, "fault": f"{name}: {error}"}
    return {"check": name, "exact": True}
