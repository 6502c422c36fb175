"""Runs one step in a process of its own, so that a crash or a hang loses nothing else."""

import contextlib
import json
import os
import signal
import subprocess
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

ROWS_VARIABLE = "GPU_CHECK_ROWS"
_TAIL_CHARACTERS = 6000


@dataclass(frozen=True)
class Step:
    name: str
    seconds: float
    command: Sequence[str]


def write_row(row: Mapping[str, Any]) -> None:
    """Called in a step's process. A row is kept even if the process dies straight after."""
    with open(os.environ[ROWS_VARIABLE], "a") as rows:
        print(json.dumps(row), file=rows)


def run(
    step: Step, seconds_left: float, logs: Path, environment: Mapping[str, str]
) -> dict[str, Any]:
    """Returns the step's part of the report."""
    if seconds_left <= 0:
        return {"outcome": "no time left", "seconds": 0, "rows": []}
    rows, log = logs / f"{step.name}.jsonl", logs / f"{step.name}.log"
    rows.write_text("")
    start = time.monotonic()
    with log.open("w") as output:
        process = subprocess.Popen(
            step.command,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            env={**environment, ROWS_VARIABLE: str(rows)},
            start_new_session=True,
        )
    outcome = _wait(process, min(step.seconds, seconds_left))
    whole_lines = rows.read_text().split("\n")[:-1]
    result = {
        "outcome": outcome,
        "seconds": round(time.monotonic() - start, 1),
        "rows": [json.loads(line) for line in whole_lines],
    }
    if outcome != "ok":
        result["output"] = log.read_text(errors="replace")[-_TAIL_CHARACTERS:]
    return result


def _wait(process: subprocess.Popen[bytes], seconds: float) -> str:
    try:
        status = process.wait(seconds)
    except subprocess.TimeoutExpired:
        # Python's fault handler answers this signal with every thread's stack, which shows a hang.
        process.send_signal(signal.SIGABRT)
        with contextlib.suppress(subprocess.TimeoutExpired):
            process.wait(1)
        return "timed out"
    finally:
        # The step's own workers would otherwise hold the GPU during the next step.
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
    if status < 0:
        return f"crashed ({signal.Signals(-status).name})"
    return "failed" if status else "ok"
