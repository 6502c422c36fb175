"""Judges the measurements against the targets, which are set for NVDEC on an H100."""

import operator
from collections.abc import Callable, Mapping
from typing import Any

from gpu_check.setting import KINDS, SMALL

Steps = Mapping[str, Mapping[str, Any]]

_FILE_SETS = 2  # a baseline has a row for the source files and one for the resized ones
_COMPARISONS = {"at least": operator.ge, "at most": operator.le, "under": operator.lt}


def _on_nvdec(steps: Steps, step: str, name: str, number: int = 0) -> float:
    """A figure from one of a step's rows. One that a fallback gave counts as missing."""
    row = steps[step]["rows"][number]
    if row["decoder"] != "nvdec":
        raise LookupError(name)
    return float(row[name])


def _on_four_cores(steps: Steps, archive: str, name: str) -> float:
    return _on_nvdec(steps, "four-cores", name, KINDS.index(archive))


def _lead_over_baselines(steps: Steps) -> float:
    rates = [
        steps[name]["rows"][files]["images_per_second"]
        for name in ("workers", "nvjpeg")
        for files in range(_FILE_SETS)
    ]
    return _on_four_cores(steps, "default", "images_per_second") / float(max(rates))


_TARGETS: list[tuple[str, str, float, Callable[[Steps], float]]] = [
    (
        "images/s at size 256, on 4 host cores",
        "at least",
        30_000,
        lambda steps: _on_four_cores(steps, SMALL, "images_per_second"),
    ),
    ("times the best baseline, on the default archive", "at least", 2, _lead_over_baselines),
    (
        "ResNet-50 step, over one on synthetic data",
        "at most",
        1.03,
        lambda steps: _on_nvdec(steps, "training", "ratio"),
    ),
    (
        "GB of GPU memory beyond the multibuffer",
        "under",
        1,
        lambda steps: _on_four_cores(steps, "default", "gigabytes_beyond_multibuffer"),
    ),
]


def judge(steps: Steps) -> list[dict[str, Any]]:
    """A target that lacks any of its measurements is neither met nor missed."""
    verdicts = []
    for name, comparison, bound, measure in _TARGETS:
        try:
            value = round(measure(steps), 4)
        except LookupError:
            value = None
        met = None if value is None else _COMPARISONS[comparison](value, bound)
        verdicts.append(
            {"name": name, "target": f"{comparison} {bound}", "measured": value, "met": met}
        )
    return verdicts
