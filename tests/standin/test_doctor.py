"""`filmstrip doctor` on healthy and unhealthy machines."""

import json
import os
import re
import subprocess
import sys

import pytest
import torch
from typer.testing import CliRunner

from filmstrip import ArchiveError, ArgumentError, _cuda
from filmstrip._cli import app
from standin.driver import Fault
from standin.loaders import plug_in_gpu


def doctor(*arguments):
    result = CliRunner().invoke(app, ["doctor", *map(str, arguments)], catch_exceptions=False)
    return result.exit_code, result.output


def findings(status, *arguments):
    code, output = doctor("--json", *arguments)
    return code, [one for one in map(json.loads, output.splitlines()) if one["status"] == status]


def test_a_healthy_machine(driver):
    plug_in_gpu(driver, self_check=True)
    driver.set(engines=7)
    code, output = doctor()
    assert code == 0
    for line in (
        "driver +libcuda.so.1, for CUDA 13.0",
        r"CUDA kernels +CUDA \d+\.\d, for sm_.*sm_90",
        "cuda:0 +Stand-in 0, sm_90",
        "cuda:0 warp +the kernels passed",
        "cuda:0 NVDEC +libnvcuvid.so.1; engines: 7",
        "cuda:0 NVDEC +7 decoders, on strips of 256 rows, which passed",
    ):
        assert re.search(f"^ok +{line}", output, re.MULTILINE), output


def test_a_hidden_video_library_names_the_container_flag(driver, archive):
    plug_in_gpu(driver, self_check=True)
    driver.hide_library("libnvcuvid.so.1")
    code, output = doctor(archive)
    assert code == 1
    assert re.search("PROBLEM +cuda:0 NVDEC +cannot load libnvcuvid", output)
    assert "NVIDIA_DRIVER_CAPABILITIES=compute,utility,video" in output


@pytest.mark.parametrize(
    ("torch_cuda", "advice"),
    [(None, "install a CUDA build"), ("13.0", "driver is too old"), ("12.8", "torch.cuda.init")],
)
def test_a_torch_that_cannot_use_the_gpu(driver, torch_cuda, advice):
    driver.set(driver_version=12040)
    torch.version.cuda, _cuda.is_available = torch_cuda, lambda: False
    code, (problem,) = findings("problem")
    assert (code, problem["subject"]) == (1, "torch")
    assert advice in problem["cure"]


@pytest.mark.parametrize(
    ("call", "result", "advice"),
    [
        ("cuInit", 803, "reboot"),
        ("cuDriverGetVersion", 999, "nvidia-smi"),
        ("cuDeviceGetName", 999, "nvidia-smi"),
        ("cuDeviceGetAttribute", 999, "nvidia-smi"),
        ("cuDevicePrimaryCtxRetain", 100, "Check CUDA_VISIBLE_DEVICES"),
        ("cuvidGetDecoderCaps", 100, "only some of the host's GPUs"),
        ("cuvidCreateDecoder", 100, "only some of the host's GPUs"),
        ("cuModuleLoadData", 2, "Free some GPU memory"),
        ("cuModuleLoadData", 222, "Update NVIDIA's driver"),
        ("cuvidCreateDecoder", 2, "Free some GPU memory"),
    ],
)
def test_a_failing_call_is_named_with_its_cure(driver, archive, call, result, advice):
    plug_in_gpu(driver, self_check=True)
    driver.inject(call, Fault.FAIL_ALWAYS, result=result)
    code, (problem,) = findings("problem", archive)
    assert code == 1
    assert call in problem["detail"]
    assert advice in problem["cure"]


def test_a_machine_without_a_gpu_is_not_at_fault(driver):
    driver.set(devices=0)
    code, (note,) = findings("note")
    assert code == 0
    assert "loaders run on the CPU" in note["detail"]
    assert "--gpus all" in note["cure"]


def test_the_command_runs_where_there_is_no_driver(tmp_path):
    (tmp_path / "libcuda.so.1").touch()
    environment = os.environ | {"LD_LIBRARY_PATH": str(tmp_path)}
    command = [sys.executable, "-m", "filmstrip", "doctor"]
    output = " ".join(subprocess.check_output(command, env=environment, text=True).split())
    assert "loaders run on the CPU: cannot load libcuda.so.1" in output
    assert "To do: Install NVIDIA's driver" in output


def test_shorter_strips_are_noted(driver, archive):
    plug_in_gpu(driver, self_check=True)
    driver.set(wrong_above_rows=192)
    code, (note,) = findings("note", archive)
    assert code == 0
    assert "failed the self-check at 256 rows" in note["detail"]


def test_one_device_can_be_examined_alone(driver, archive):
    plug_in_gpu(driver, index=1, self_check=True)
    code, output = doctor(archive, "--device", 1)
    assert (code, "cuda:0" in output, "cuda:1 NVDEC" in output) == (0, False, True)
    with pytest.raises(ArgumentError, match="from 0 to 1, not 2"):
        doctor("--device", 2)


def test_a_missing_archive_is_named(tmp_path):
    with pytest.raises(ArchiveError, match=r"nowhere\.arrow"):
        doctor(tmp_path / "nowhere.arrow")
