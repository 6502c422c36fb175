"""Augmentation policies: each sample draws operations from a list, and their strengths."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import KW_ONLY, dataclass

import numpy as np

from filmstrip._draws import Draws
from filmstrip._errors import check_integer
from filmstrip.transforms import _arguments as check
from filmstrip.transforms._arguments import IGNORE, FillArgument, Interpolation
from filmstrip.transforms._steps.operations import Operation
from filmstrip.transforms._tracing import adjustments
from filmstrip.transforms._tracing.form import peak
from filmstrip.transforms._tracing.matrices import Flags, Floats, Integers, affine, upright
from filmstrip.transforms._tracing.trace import Trace
from filmstrip.transforms._warps import Warping

_BLENDS = {
    "Brightness": adjustments.BRIGHTNESS,
    "Color": adjustments.SATURATION,
    "Contrast": adjustments.CONTRAST,
}
_UNSIGNED = ("Posterize", "Solarize", "SolarizeAdd")


def operate(trace: Trace, name: str, amount: Floats, warp: Callable[[Trace, Floats], None]) -> None:
    """Applies one operation. `warp` applies a matrix with the policy's filter and fill."""
    axis = int(name.endswith("Y"))
    match name:
        case "ShearX" | "ShearY":
            matrix = upright(np.zeros((len(trace), 2)))
            matrix[:, axis, 1 - axis] = amount
            warp(trace, matrix)
        case "TranslateX" | "TranslateY":
            warp(trace, upright(-amount[:, None] * np.eye(2)[axis]))
        case "Rotate":
            warp(trace, affine(trace.sizes / 2, angle=-amount))
        case "Brightness" | "Color" | "Contrast":
            # tests/released pins the policies' pixels, which have unrounded greys.
            adjustments.blend(trace, 1 + amount, _BLENDS[name], whole_grey=False)
        case "Sharpness":
            adjustments.sharpen(trace, 1 + amount)
        case "Posterize":
            adjustments.posterize(trace, amount)
        case "Solarize":
            trace.queue(Operation.SOLARIZE, amount * peak(trace.form.dtype))
        case "SolarizeAdd":
            trace.queue(Operation.LIFT_SHADOWS, amount)
        case "AutoContrast":
            trace.stretch(Operation.AUTOCONTRAST)
        case "Equalize":
            trace.stretch(Operation.EQUALIZE)
        case "Invert":
            adjustments.invert(trace)


def random_signs(draws: Draws) -> Floats:
    return np.where(draws.chance(0.5), -1.0, 1.0)


class _Policy(Warping):
    def _one_of(self, trace: Trace, draws: Draws, amounts: Mapping[str, Floats | float]) -> None:
        """Each sample takes one of the named operations, in a random direction if it has two."""
        chosen, sign, names = draws.integers(len(amounts)), random_signs(draws), list(amounts)

        def apply(number: int, members: Flags, _: Draws) -> None:
            name = names[number]
            amount = amounts[name] * (np.abs(sign) if name in _UNSIGNED else sign)
            operate(trace, name, amount[members], self._warp)

        trace.split(chosen, len(names), apply, draws)


def _amounts(
    level: Floats, *, shear: float, shift: Floats, degrees: float, blend: float, bits: int
) -> dict[str, Floats | float]:
    """torchvision's fourteen operations at levels from 0 to 1, given their greatest amounts."""
    # The shifts are truncated, so a whole number must not fall a rounding error short.
    across, down = np.floor(level[:, None] * shift + 1e-9).T
    return {
        "Identity": 0,
        "ShearX": shear * level,
        "ShearY": shear * level,
        "TranslateX": across,
        "TranslateY": down,
        "Rotate": degrees * level,
        **dict.fromkeys([*_BLENDS, "Sharpness"], blend * level),
        "Posterize": np.rint(8 - bits * level),
        "Solarize": 1 - level,
        "AutoContrast": 0,
        "Equalize": 0,
    }


def standard_amounts(level: Floats, sizes: Integers) -> dict[str, Floats | float]:
    """Those of RandAugment and AutoAugment."""
    return _amounts(
        level, shear=0.3, shift=150 / 331 * sizes.astype(np.float64), degrees=30, blend=0.9, bits=4
    )


@dataclass(eq=False)
class RandAugment(_Policy):
    """Applies `num_ops` random operations, all at one `magnitude`."""

    num_ops: int = 2
    magnitude: int = 9
    num_magnitude_bins: int = 31
    interpolation: Interpolation = "nearest"
    fill: FillArgument = None
    _: KW_ONLY
    mask_fill: int = IGNORE

    def __post_init__(self) -> None:
        super().__post_init__()
        check_integer("num_ops", self.num_ops, 0)
        bins = check_integer("num_magnitude_bins", self.num_magnitude_bins, 2)
        check_integer("magnitude", self.magnitude, 0, bins - 1)

    def _trace(self, trace: Trace, draws: Draws) -> None:
        level = np.full(len(trace), self.magnitude / (self.num_magnitude_bins - 1))
        amounts = standard_amounts(level, trace.sizes)
        for _ in range(self.num_ops):
            self._one_of(trace, draws, amounts)


@dataclass(eq=False)
class TrivialAugmentWide(_Policy):
    """Applies one random operation at a random magnitude."""

    num_magnitude_bins: int = 31
    interpolation: Interpolation = "nearest"
    fill: FillArgument = None
    _: KW_ONLY
    mask_fill: int = IGNORE

    def __post_init__(self) -> None:
        super().__post_init__()
        check_integer("num_magnitude_bins", self.num_magnitude_bins, 2)

    def _trace(self, trace: Trace, draws: Draws) -> None:
        level = draws.integers(self.num_magnitude_bins) / (self.num_magnitude_bins - 1)
        shift = np.full(2, 32.0)
        amounts = _amounts(level, shear=0.99, shift=shift, degrees=135, blend=0.99, bits=6)
        self._one_of(trace, draws, amounts)


@dataclass(eq=False)
class TimmRandAugment(_Policy):
    """timm's "rand-m9-mstd0.5-inc1": two operations, each applied half of the time.

    The magnitude is on timm's scale of 0 to 10, with normal noise of deviation `magnitude_std`.
    """

    magnitude: float = 9
    magnitude_std: float = 0.5
    interpolation: Interpolation = "bicubic"
    fill: FillArgument = 128
    mask_fill: int = IGNORE

    def __post_init__(self) -> None:
        super().__post_init__()
        check.number("magnitude", self.magnitude, 0, 10)

    def _trace(self, trace: Trace, draws: Draws) -> None:
        for _ in range(2):
            trace.sometimes(0.5, self._apply, draws)

    def _apply(self, trace: Trace, draws: Draws) -> None:
        level = np.clip((self.magnitude + self.magnitude_std * draws.normal()) / 10, 0, 1)
        amounts = _amounts(level, shear=0.3, shift=np.zeros(2), degrees=30, blend=0.9, bits=0)
        del amounts["Identity"]
        amounts["TranslateX"], amounts["TranslateY"] = 0.45 * level * trace.sizes.T
        amounts["Posterize"] = 4 - np.floor(4 * level)
        amounts["Solarize"] = (255.5 - np.floor(256 * level)) / 255
        amounts["SolarizeAdd"] = np.floor(110 * level) / 255
        self._one_of(trace, draws, {**amounts, "Invert": 0})
