"""The loader's rate and its use of the host's cores, with one setting varied at a time."""

import contextlib
import gc
import os
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any
from unittest import mock

import torch

import filmstrip
from filmstrip import _core, _cuda, recipes
from filmstrip._loader.device import gpu
from gpu_check.setting import KINDS, QPS, SMALL, Setting
from gpu_check.timing import long_shuffle, measure

Rows = Iterator[dict[str, Any]]

_DECODERS = (1, 2, 4, 7, 14, 21)
_HOST_CORES = 4


def make_loader(
    setting: Setting, transform: Any = None, archive: str = SMALL, **options: Any
) -> filmstrip.DataLoader:
    return filmstrip.DataLoader(
        filmstrip.Dataset(
            setting.archive(archive), transform or recipes.torchvision_v1(setting.side)
        ),
        batch_size=setting.batch_size,
        sampler=long_shuffle(setting),
        device="cuda",
        dtype=torch.float16,
        **options,
    )


def what_ran(loader: filmstrip.DataLoader, lossless: bool = False) -> dict[str, str]:
    """Part of every row that has a rate. A fallback is measured, and then fails its step."""
    backend = loader.backend
    expected = "cpu" if lossless or loader.decoder == "cpu" else "nvdec"
    row = {"decoder": backend.decoder, "backend": str(backend)}
    if (backend.decoder, backend.warp) != (expected, "cuda"):
        row["fault"] = f"the loader fell back to {backend}"
    return row


def four_cores(setting: Setting) -> Rows:
    """The loader's defaults on each kind of archive, with the whole process held to four cores."""
    cores = _hold_to(_HOST_CORES)
    longer = replace(setting, seconds=2 * setting.seconds)
    for archive in KINDS:
        free = _free_memory(setting)
        loader = make_loader(setting, archive=archive)
        row = {"archive": archive, "cores": cores} | _measured(
            longer, loader, archive == "lossless"
        )
        multibuffer = loader.multibuffering * setting.batch_size * 3 * setting.side**2 * 2
        beyond = max(free - _free_memory(setting) - multibuffer, 0)
        yield row | {"gigabytes_beyond_multibuffer": round(beyond / 1e9, 3)}
        del loader
        gc.collect()
        _cuda.empty_cache()


def sharing(setting: Setting) -> Rows:
    """The CPU alone, NVDEC alone and both: on all the cores, and then on four."""

    def row(mode: str, **options: Any) -> dict[str, Any]:
        measured = _measured(setting, make_loader(setting, **options))
        return {"mode": mode, "cores": cores, **options} | measured

    available = len(os.sched_getaffinity(0))
    for cores in sorted({available, min(_HOST_CORES, available)}, reverse=True):
        _hold_to(cores)
        yield row("the CPU alone", decoder="cpu", threads=cores)
        yield row("NVDEC alone", decoder="nvdec")
        yield row("both", **both_kinds())


def both_kinds() -> dict[str, Any]:
    """A loader's options for NVDEC, and beside it all the cores but one."""
    spare = max(len(os.sched_getaffinity(0)) - 1, 1)
    return {"decoder": "nvdec", "threads": gpu.count_decoders(_core.open_device(0)) + spare}


def heavy_recipes(setting: Setting) -> Rows:
    """Their per-batch steps may limit the rate before decoding does."""
    dino = recipes.dino(setting.side, local_size=setting.side * 96 // 224)
    for name, recipe in {"timm": recipes.timm(setting.side), "dino": dino}.items():
        yield {"recipe": name} | _measured(setting, make_loader(setting, recipe))


def decoders(setting: Setting) -> Rows:
    return _sweep(setting, ({"decoders": count} for count in _DECODERS))


def strip_rows(setting: Setting) -> Rows:
    return _sweep(setting, ({"strip_rows": rows} for rows in setting.strip_rows))


def qp(setting: Setting) -> Rows:
    for value in QPS:
        loader = make_loader(setting, archive=f"size-256-qp-{value}", decoder="nvdec")
        yield {"qp": value} | _measured(setting, loader)


def waiting(setting: Setting) -> Rows:
    """If mapping spins, one decoder that does not poll keeps a whole core busy."""
    polling = [{"decoders": count, "poll": poll} for count in (1, None) for poll in (False, True)]
    return _sweep(setting, [*polling, {"intra_only": True}])


def is_refusal(error: filmstrip.DeviceError) -> bool:
    """Whether the GPU declined a setting, as against failing under it."""
    return error.call == "cuvidCreateDecoder" or error.code == "CUDA_ERROR_OUT_OF_MEMORY"


def _sweep(setting: Setting, tunings: Iterable[dict[str, Any]]) -> Rows:
    """A tuning that the GPU refuses is an answer too, unless it refuses them all."""
    measured = False
    for changes in tunings:
        tuning = replace(gpu.TUNING, **changes)
        # Shorter strips must not be measured in place of those that the row names.
        with mock.patch.multiple(gpu, TUNING=tuning, _MIN_ROWS=tuning.strip_rows):
            try:
                loader = make_loader(setting, decoder="nvdec")
                if "decoders" in changes and not loader.backend.reason.startswith(
                    f"{gpu.count_decoders(_core.open_device(0))} "
                ):
                    row: dict[str, Any] = {"refused": loader.backend.reason}  # it took fewer
                else:
                    row, measured = _measured(setting, loader), True
                del loader
            except filmstrip.DeviceError as error:
                row = {"refused" if is_refusal(error) else "fault": str(error)}
        yield changes | row
    if not measured:
        raise SystemExit("the GPU refused every setting")


def _measured(
    setting: Setting, loader: filmstrip.DataLoader, lossless: bool = False
) -> dict[str, Any]:
    """The times of the stages are summed over threads, and show which one is the limit."""
    gc.collect()  # so that no earlier loader's decoders are destroyed during the measurement
    row: dict[str, Any] = {**what_ran(loader, lossless), **measure(setting, iter(loader))}
    stats = loader.stats()
    row["share_on_nvdec"] = round(stats["nvdec_tiles"] / stats["tiles"], 3)
    row["kilobytes_read_per_image"] = round(stats["bytes_read"] / stats["images"] / 1000, 1)
    row["microseconds_per_image"] = {
        stage: round(stats[f"{stage}_seconds"] / stats["images"] * 1e6, 1)
        for stage in ("read", "decode", "warp", "wait")
    }
    return row


def _hold_to(count: int) -> int:
    """Keeps every thread to that many cores, and returns how many there really are."""
    cores = sorted(os.sched_getaffinity(0))[:count]
    for thread in os.listdir("/proc/self/task"):
        with contextlib.suppress(ProcessLookupError):  # it has just ended
            os.sched_setaffinity(int(thread), cores)
    torch.set_num_threads(len(cores))
    return len(cores)


def _free_memory(setting: Setting) -> int:
    """As the driver counts it, so the decoders' own memory is included."""
    return 0 if setting.rehearsal else torch.cuda.mem_get_info()[0]
