"""timm's `AugmentOp`: one operation of a policy, and how its magnitude becomes an amount."""

from __future__ import annotations

import math
import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from filmstrip._draws import Draws
from filmstrip._plan import Filter
from filmstrip.transforms import _arguments as check
from filmstrip.transforms._adapters.attributes import package_of, read, refuse_unknown
from filmstrip.transforms._adapters.timm.geometry import filters_of
from filmstrip.transforms._arguments import IGNORE
from filmstrip.transforms._policies import operate, random_signs
from filmstrip.transforms._tables import Entry
from filmstrip.transforms._tracing import adjustments
from filmstrip.transforms._tracing.form import UnplannableError
from filmstrip.transforms._tracing.matrices import Flags, Floats
from filmstrip.transforms._tracing.trace import Trace

_BLENDS = ("Color", "Contrast", "Brightness", "Sharpness")
_WIDEST_BLUR = 2.0


def _threshold(lowest_inverted: Floats) -> Floats:
    return (lowest_inverted - 0.5) / 255


# By timm's name: the operation, and its amount from a level (1 at magnitude 10) and a random sign.
_AMOUNTS: dict[str, tuple[str, Callable[[Floats, Floats], Floats]]] = {
    **{name: (name, lambda x, sign: x) for name in ("AutoContrast", "Equalize", "Invert")},
    **{name: (name, lambda x, sign: 1.8 * x - 0.9) for name in _BLENDS},
    **{
        f"{name}Increasing": (name, lambda x, sign: np.maximum(0.9 * x * sign, -0.9))
        for name in _BLENDS
    },
    **{f"Shear{axis}": (f"Shear{axis}", lambda x, sign: 0.3 * x * sign) for axis in "XY"},
    **{
        f"Translate{axis}{unit}": (f"Translate{axis}", np.multiply)
        for axis in "XY"
        for unit in ("", "Rel")
    },
    "Rotate": ("Rotate", lambda x, sign: 30 * x * sign),
    "Posterize": ("Posterize", lambda x, sign: np.floor(4 * x).clip(0, 8)),
    "PosterizeIncreasing": ("Posterize", lambda x, sign: (4 - np.floor(4 * x)).clip(0, 8)),
    "PosterizeOriginal": ("Posterize", lambda x, sign: (4 + np.floor(4 * x)).clip(0, 8)),
    "Solarize": ("Solarize", lambda x, sign: _threshold(np.floor(256 * x))),
    "SolarizeIncreasing": ("Solarize", lambda x, sign: _threshold(256 - np.floor(256 * x))),
    "SolarizeAdd": ("SolarizeAdd", lambda x, sign: np.floor(110 * x).clip(0, 128) / 255),
    "Desaturate": ("Color", lambda x, sign: -0.5 - 0.5 * x.clip(0, 1)),
    "GaussianBlur": ("Blur", lambda x, sign: 0.1 + 1.9 * x.clip(0, 1)),
    "GaussianBlurRand": ("Blur", lambda x, sign: _WIDEST_BLUR * x.clip(0, 1)),
}
_HYPERPARAMETERS = {
    *("translate_const", "translate_pct", "img_mean", "interpolation"),
    *("magnitude_std", "magnitude_max"),
}


@dataclass(frozen=True)
class _Action:
    name: str
    deviation: float  # of the magnitude; if it is infinite, the magnitude is uniform from 0
    greatest: float
    shift: float  # at level 1: in pixels, or as a share of the side
    filters: tuple[Filter, ...]
    fill: tuple[float, ...]

    def __call__(self, trace: Trace, draws: Draws, magnitude: Floats) -> None:
        if self.deviation == math.inf:
            magnitude = draws.uniform(0, magnitude)
        elif self.deviation > 0:
            magnitude = magnitude + self.deviation * draws.normal()
        operation, amount_at = _AMOUNTS[self.name]
        amount = amount_at(magnitude.clip(0, self.greatest) / 10, random_signs(draws))
        if operation.startswith("Translate"):
            side = trace.sizes[:, int(operation.endswith("Y"))]
            amount = amount * self.shift * (side if self.name.endswith("Rel") else 1)

        def warp(trace: Trace, matrix: Floats) -> None:
            sizes, fill = trace.sizes, check.fill_of(self.fill, IGNORE, trace.form)

            def with_filter(number: int, members: Flags, _: Draws) -> None:
                trace.warp(matrix[members], sizes[members], self.filters[number], fill)

            trace.split(draws.integers(len(self.filters)), len(self.filters), with_filter, draws)

        if operation == "Blur":
            sigma = draws.uniform(0.1, amount) if self.name.endswith("Rand") else amount
            adjustments.blur_like_pil(trace, sigma, _WIDEST_BLUR)
        else:
            operate(trace, operation, amount, warp)


def _entry(
    name: str,
    aug_fn: Any,
    level_fn: Any,
    prob: float,
    magnitude: float,
    hparams: Mapping[str, Any],
    kwargs: Mapping[str, Any],
    magnitude_std: float,
    magnitude_max: float | None,
) -> Entry:
    timm = sys.modules["timm.data.auto_augment"]
    refuse_unknown({name} - _AMOUNTS.keys())
    if (
        aug_fn is not timm.NAME_TO_OP[name]
        or level_fn is not timm.LEVEL_TO_ARG[name]
        or aug_fn.__module__ != timm.__name__
    ):
        raise UnplannableError(f"its {name} has a function of its own")
    refuse_unknown(hparams.keys() - _HYPERPARAMETERS | kwargs.keys() ^ {"fillcolor", "resample"})
    shift = (
        hparams.get("translate_pct", 0.45)
        if name.endswith("Rel")
        else hparams.get("translate_const", 0)
    )
    look = filters_of(kwargs["resample"]), check.numbers("fillcolor", kwargs["fillcolor"], (3,))
    return Entry(_Action(name, magnitude_std, magnitude_max or 10, shift, *look), prob, magnitude)


def entry_of(operation: Any) -> Entry:
    kind = type(operation)
    if (package_of(kind), kind.__name__) != ("timm", "AugmentOp"):
        raise UnplannableError(f"it holds {kind.__name__}, which is Python code")
    return read(_entry, operation)
