"""What the machine has, and whether its GPU decodes and warps exactly."""

import os
import platform
import shutil
import subprocess
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any
from unittest import mock

import filmstrip
from filmstrip import _cuda
from filmstrip._archive import Archive
from filmstrip._cli.diagnosis import diagnose
from filmstrip._loader.device import gpu
from filmstrip._loader.device.selfcheck import SelfCheck
from gpu_check.setting import LONE_TILE_ROWS, QPS, Setting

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
    proven = gpu.Gpu(0, stream, [Archive(setting.archive())])
    yield {"check": "the CUDA warp", "exact": True}
    lone = gpu.Gpu(0, stream, [Archive(setting.lone_tile_archive)])
    yield _trial(
        f"a tile of {LONE_TILE_ROWS} rows alone", partial(lone.prove_strips, LONE_TILE_ROWS)
    )
    for rows in setting.strip_rows:
        yield _trial(f"strips of {rows} rows", partial(proven.prove_strips, rows))
    together = gpu.Nvdec(gpu.count_decoders(proven.device), setting.strip_rows[1], None)
    strips = partial(SelfCheck(stream, Archive(setting.archive())).strips, proven.device)
    for name, threads in {"all engines at once": 0, "all engines beside CPU threads": 2}.items():
        backend = proven.backend(together, threads)
        yield _trial(name, partial(strips, backend, together.strip_rows, together.decoders))
    for qp in QPS:
        check = gpu.Gpu(0, stream, [Archive(setting.archive(qp))]).prove_strips
        with mock.patch.object(gpu, "_passed", set()):  # the QP is no part of an archive's format
            yield _trial(f"QP {qp}", partial(check, gpu.TUNING.strip_rows))
    with mock.patch.object(gpu, "TUNING", replace(gpu.TUNING, intra_only=True)):
        yield _trial("ulIntraDecodeOnly", partial(proven.prove_strips, gpu.TUNING.strip_rows))


def _trial(name: str, check: Callable[[], None]) -> dict[str, Any]:
    try:
        check()
    except filmstrip.DeviceError as error:
        return {"check": name, "exact": False, "fault": f"{name}: {error}"}
    return {"check": name, "exact": True}
