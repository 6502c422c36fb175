"""The parts of `make gpu-check` that decide what its report says."""

import json
import os
import subprocess
import sys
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


def test_targets_are_judged_only_on_whole_measurements():
    def rates(*values):
        return {"rows": [{"images_per_second": value} for value in values]}

    ours = {"rows": [{"images_per_second": 30_000, "gigabytes_beyond_multibuffer": 1.0}]}
    steps = {"four-cores": ours, "workers": rates(4_000, 10_000), "nvjpeg": rates(5_000, 20_000)}
    verdicts = [(target["measured"], target["met"]) for target in judge(steps)]
    assert verdicts == [(30_000, True), (1.5, False), (None, None), (1, False)]
    assert judge(steps | {"nvjpeg": rates(5_000)})[1]["met"] is None


def test_a_rehearsal_measures_the_loader_and_judges_nothing(tmp_path):
    report = tmp_path / "report.json"
    options = ["--rehearse", "--no-build", "--only", "four-cores", "--scratch", tmp_path]
    command = [sys.executable, "-m", "gpu_check", *options, "--report", report]
    subprocess.run(command, env=ENVIRONMENT, check=True)
    written = json.loads(report.read_text())
    assert (written["rehearsal"], written["passed"], written["targets"]) == (True, True, [])
    (row,) = written["steps"]["four-cores"]["rows"]
    assert row["backend"].startswith("nvdec decode, cuda warp")
    assert row["images_per_second"] > 0
