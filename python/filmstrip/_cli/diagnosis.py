"""Examines the machine for `filmstrip doctor`, from the packages down to each GPU's pixels."""

from __future__ import annotations

import platform
from collections.abc import Generator, Iterator
from typing import Literal, NamedTuple

import torch

import filmstrip
from filmstrip import _core, _cuda
from filmstrip._archive import Archive
from filmstrip._archive.locate import locate
from filmstrip._errors import DeviceError, check_integer
from filmstrip._loader.device.engine import default_threads
from filmstrip._loader.device.gpu import Gpu, hint
from filmstrip._native import cpu_kernel


class Finding(NamedTuple):
    status: Literal["ok", "note", "problem"]  # a note, such as that there is no GPU, is no fault
    subject: str
    detail: str
    cure: str = ""


def _problem(subject: str, error: DeviceError) -> Finding:
    return Finding("problem", subject, str(error), hint(error))


def diagnose(location: str | None, device: int | None) -> Iterator[Finding]:
    archives = [Archive(path) for path in locate(location)] if location else []
    yield from _packages()
    if not (yield from _driver()):
        return
    if device is not None:
        check_integer("--device", device, 0, _cuda.device_count() - 1)
    for index in range(_cuda.device_count()) if device is None else [device]:
        yield from _gpu(index, archives)


def _packages() -> Iterator[Finding]:
    yield Finding("ok", "filmstrip", f"{filmstrip.__version__}, Python {platform.python_version()}")
    build = f"built for CUDA {torch.version.cuda}" if torch.version.cuda else "a CPU build"
    yield Finding("ok", "torch", f"{torch.__version__}, {build}")
    yield Finding("ok", "CPU", f"{default_threads()} threads, {cpu_kernel()} kernels")
    if compiler := _core.kernel_compiler():
        yield Finding("ok", "CUDA kernels", f"{compiler}, for {_core.kernel_architectures()}")
    else:
        yield Finding("note", "CUDA kernels", "not built")


def _driver() -> Generator[Finding, None, bool]:
    """Returns whether torch can use a GPU."""
    try:
        version = _core.driver_version()
        name = _core.device_facts(0).name
    except DeviceError as error:
        if error.code in ("NO_LIBRARY", "CUDA_ERROR_NO_DEVICE"):
            detail = f"no GPU is in reach, so loaders run on the CPU: {error}"
            yield Finding("note", "driver", detail, hint(error))
        else:
            yield _problem("driver", error)
        return False
    serves = f"CUDA {version // 1000}.{version % 1000 // 10}"
    yield Finding("ok", "driver", f"libcuda.so.1, for {serves} and older")
    if _cuda.is_available():
        return True

    detail = f"the driver finds {name}, but torch cannot use it"
    if torch.version.cuda is None:
        advice = "This is a CPU build of torch: install a CUDA build"
    elif int(torch.version.cuda.partition(".")[0]) > version // 1000:
        advice = f"The driver is too old: update it, or install a build of torch for {serves}"
    else:
        advice = "Run `python -c 'import torch; torch.cuda.init()'` for torch's own reason"
    yield Finding("problem", "torch", detail, advice)
    return False


def _gpu(index: int, archives: list[Archive]) -> Iterator[Finding]:
    subject = f"cuda:{index}"
    try:
        facts = _core.device_facts(index)
        yield Finding("ok", subject, f"{facts.name}, sm_{facts.compute_capability}")

        subject = f"cuda:{index} warp"
        gpu = Gpu(index, _cuda.SideStream(index), archives)
        yield Finding("ok", subject, "the kernels passed the self-check")

        subject = f"cuda:{index} NVDEC"
        engines = gpu.device.nvdec_caps().engines or "an unknown number"
        yield Finding("ok", subject, f"libnvcuvid.so.1; engines: {engines}")
        nvdec = gpu.start_nvdec(lambda nvdec: nvdec)
        yield Finding("note" if nvdec.reason else "ok", subject, str(nvdec))
    except DeviceError as error:
        yield _problem(subject, error)
    except RuntimeError as error:  # torch's own, such as on a GPU that its build has no code for
        yield _problem(subject, DeviceError(f"torch failed: {error}"))
