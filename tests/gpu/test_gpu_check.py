"""The parts of `make gpu-check` that decide what its report says."""

import json
import os
import re
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

BENCHMARKS = Path(__file__).parents[2] / "benchmarks"
sys.path.append(str(BENCHMARKS))

from gpu_check.steps import Step, run  # noqa: E402
from gpu_check.targets import judge  # noqa: E402

ENVIRONMENT = os.environ | {"PYTHONPATH": str(BENCHMARKS), "PYTHONFAULTHANDLER": "1"}


@pytest.mark.parametrize(
    ("ending", "seconds", "outcome", "output"),
    [
        ("pass", 60, "ok", ""),
        ("raise ValueError('no good')", 60, "failed", "no good"),
        ("import ctypes; ctypes.string_at(0)", 60, "crashed (SIGSEGV)", "string_at"),
        ("import time; time.sleep(60)", 2, "timed out", "most recent call first"),
    ],
)
def test_a_step_keeps_its_rows_however_it_ends(tmp_path, ending, seconds, outcome, output):
    code = f"from gpu_check.steps import write_row; write_row({{'rate': 1}}); {ending}"
    result = run(Step("probe", 60, [sys.executable, "-c", code]), seconds, tmp_path, ENVIRONMENT)
    assert (result["outcome"], result["rows"]) == (outcome, [{"rate": 1}])
    assert output in result.get("output", "")


def test_no_step_starts_once_the_budget_is_spent(tmp_path):
    step = Step("probe", 60, ["touch", tmp_path / "ran"])
    assert run(step, 0, tmp_path, ENVIRONMENT)["outcome"] == "no time left"
    assert not (tmp_path / "ran").exists()


def test_each_dependency_is_fetched_for_the_gpu_machine_or_asked_of_it():
    def words(name, start):
        paragraph = (BENCHMARKS.parent / name).read_text().split(start)[1].split("\n\n")[0]
        return set(re.findall(r"[\w-]+", paragraph.lower()))

    project = tomllib.loads((BENCHMARKS.parent / "pyproject.toml").read_text())["project"]
    needed = {re.match(r"[\w-]+", requirement)[0] for requirement in project["dependencies"]}
    needed.remove("imagecodecs")  # the check reads no TIFF or deep colour, and builds no masks
    asked = words("docs/internals/gpu.md", "The machine needs")
    assert needed <= words("Makefile", "\ngpu-wheels:") | asked


def rates(*values):
    return {"rows": [{"images_per_second": value} for value in values]}


def measurements(decoder):
    ours = {"decoder": decoder, "images_per_second": 30_000, "gigabytes_beyond_multibuffer": 1.0}
    return {
        "four-cores": {"rows": [ours, ours | {"images_per_second": 24_000}]},
        "workers": rates(4_000, 10_000),
        "nvjpeg": rates(5_000, 20_000),
        "training": {"rows": [{"decoder": decoder, "ratio": 1.02}]},
    }


def test_targets_are_judged_only_on_whole_measurements():
    steps = measurements("nvdec")
    verdicts = [(target["measured"], target["met"]) for target in judge(steps)]
    assert verdicts == [(30_000, True), (1.2, False), (1.02, True), (1, False)]
    partial = steps | {"nvjpeg": rates(5_000), "training": {"rows": []}}
    assert [target["met"] for target in judge(partial)] == [True, None, None, False]


def test_no_target_is_judged_on_a_fallback():
    assert [target["met"] for target in judge(measurements("cpu"))] == [None] * 4


def rehearse(folder, nvdec, *steps):
    options = ["--rehearse", nvdec, "--no-build", "--only", *steps, "--scratch", folder]
    command = [sys.executable, "-m", "gpu_check", *options, "--report", folder / "report.json"]
    status = subprocess.run(command, env=ENVIRONMENT).returncode
    return status, json.loads((folder / "report.json").read_text())


@pytest.mark.slow
def test_a_rehearsal_measures_the_loader_and_judges_nothing(tmp_path):
    status, report = rehearse(tmp_path, "healthy", "sharing")
    assert (status, report["rehearsal"], report["passed"], report["targets"]) == (0, True, True, [])
    rows = report["steps"]["sharing"]["rows"]
    ran = {row["mode"]: (row["decoder"], "on the CPU" in row["backend"]) for row in rows}
    assert ran == {
        "the CPU alone": ("cpu", False),
        "NVDEC alone": ("nvdec", False),
        "both": ("nvdec", True),
    }
    assert [row["share_on_nvdec"] for row in rows[:2]] == [0, 1]
    assert all(row["images_per_second"] > 0 for row in rows)


@pytest.mark.slow
def test_a_wrong_nvdec_fails_the_check(tmp_path):
    status, report = rehearse(tmp_path, "wrong-nvdec", "exactness", "strip-rows")
    step = report["steps"]["exactness"]
    assert (status, report["passed"], step["outcome"]) == (1, False, "failed")
    assert [row["exact"] for row in step["rows"]] == [True] + [False] * 10
    assert all("self-check" in row["fault"] for row in report["steps"]["strip-rows"]["rows"])


@pytest.mark.slow
def test_a_missing_nvdec_fails_the_check_though_the_loader_falls_back(tmp_path):
    status, report = rehearse(tmp_path, "missing-nvdec", "four-cores")
    step = report["steps"]["four-cores"]
    assert (status, report["passed"], step["outcome"]) == (1, False, "failed")
    assert all(row["decoder"] == "cpu" and row["images_per_second"] > 0 for row in step["rows"])
    faults = {row["archive"]: "fault" in row for row in step["rows"]}
    assert faults == {"size-256-qp-22": True, "default": True, "lossless": False}
    assert [target["met"] for target in judge(report["steps"])] == [None] * 4
