"""Augmentation policies: each sample draws operations from a table, and their strengths."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import NamedTuple

import numpy as np

from filmstrip._draws import Draws
from filmstrip._errors import check_integer
from filmstrip._planning import adjustments
from filmstrip._planning.form import peak
from filmstrip._planning.matrices import Flags, Floats, Integers, affine, upright
from filmstrip._planning.steps import Operation
from filmstrip._planning.trace import Trace
from filmstrip.transforms._affine import Warping
from filmstrip.transforms._arguments import FillArgument, Interpolation, MaskFillArgument
from filmstrip.transforms._base import Transform

_BLENDS = {
    "Brightness": adjustments.BRIGHTNESS,
    "Color": adjustments.SATURATION,
    "Contrast": adjustments.CONTRAST,
}
TORCHVISION_OPERATIONS = (
    *("Identity", "ShearX", "ShearY", "TranslateX", "TranslateY", "Rotate"),
    *("Brightness", "Color", "Contrast", "Sharpness"),
    *("Posterize", "Solarize", "AutoContrast", "Equalize"),
)
NO_ENTRY = -1

Action = Callable[[Trace, Draws, Floats], None]
"""An operation of a policy. It takes each sample's magnitude."""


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
            adjustments.blend(trace, 1 + amount, _BLENDS[name])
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


class Entry(NamedTuple):
    """One line of a policy's table."""

    action: Action
    probability: float
    magnitude: float


def apply_actions(
    trace: Trace, draws: Draws, actions: Sequence[Action], chosen: Integers, magnitudes: Floats
) -> None:
    """Each sample takes the action that it chose, if any, at its own magnitude."""

    def apply(number: int, members: Flags, draws: Draws) -> None:
        actions[number](trace, draws, magnitudes[members])

    trace.split(chosen, len(actions), apply, draws)


def apply_entries(trace: Trace, draws: Draws, entries: Sequence[Entry], chosen: Integers) -> None:
    """Each sample takes the entry that it chose. Entries with equal actions are planned at once."""
    actions = list(dict.fromkeys(entry.action for entry in entries))
    table = [(actions.index(action), *numbers) for action, *numbers in entries]
    action, probability, magnitude = np.array(table, float)[chosen].T
    taken = (draws.uniform() < probability) & (chosen != NO_ENTRY)
    chosen = np.where(taken, action, NO_ENTRY).astype(np.int64)
    apply_actions(trace, draws, actions, chosen, magnitude)


@dataclass(eq=False)
class SubPolicies(Transform):
    """AutoAugment: each sample draws one row, and takes its entries in turn."""

    rows: Sequence[Sequence[Entry]]

    def _trace(self, trace: Trace, draws: Draws) -> None:
        chosen = draws.integers(len(self.rows))
        for turn in range(max(map(len, self.rows))):
            has_entry = np.array([len(row) > turn for row in self.rows])
            places = np.where(has_entry, has_entry.cumsum() - 1, NO_ENTRY)
            entries = [row[turn] for row in self.rows if len(row) > turn]
            apply_entries(trace, draws, entries, places[chosen])


class Limits(NamedTuple):
    """The greatest amounts of torchvision's operations. The defaults are RandAugment's."""

    shear: float = 0.3
    shift_share: float = 150 / 331  # of the side
    shift_pixels: float = 0
    degrees: float = 30
    blend: float = 0.9
    bits: int = 4


@dataclass(frozen=True)
class TorchvisionAction:
    """One of torchvision's operations. Its magnitude is a level from 0 to 1, with a sign."""

    name: str
    limits: Limits
    style: Warping  # for its filter and its fill

    def __call__(self, trace: Trace, draws: Draws, magnitude: Floats) -> None:
        limits, level = self.limits, np.abs(magnitude)
        match self.name:
            case "ShearX" | "ShearY":
                amount = limits.shear * magnitude
            case "TranslateX" | "TranslateY":
                side = trace.sizes[:, int(self.name.endswith("Y"))]
                greatest = limits.shift_share * side + limits.shift_pixels
                # Shifts are truncated, so a whole number must not fall a rounding error short.
                amount = np.sign(magnitude) * np.floor(level * greatest + 1e-9)
            case "Rotate":
                amount = limits.degrees * magnitude
            case "Posterize":
                amount = np.rint(8 - limits.bits * level)
            case "Solarize":
                amount = 1 - level
            case _:
                amount = limits.blend * magnitude
        operate(trace, self.name, amount, self.style._warp)


class _Policy(Warping):
    def _one_of(self, trace: Trace, draws: Draws, limits: Limits, level: Floats | float) -> None:
        """Each sample takes one of torchvision's operations, in a random direction."""
        actions = [TorchvisionAction(name, limits, self) for name in TORCHVISION_OPERATIONS]
        chosen = draws.integers(len(actions))
        apply_actions(trace, draws, actions, chosen, level * random_signs(draws))


@dataclass(eq=False)
class RandAugment(_Policy):
    """Applies several random operations of colour and geometry, all equally strong.

    Args:
        num_ops: how many operations each sample gets.
        magnitude: their strength, from 0 to `num_magnitude_bins` - 1.
        num_magnitude_bins: how many steps there are from no change to the greatest.
        interpolation: the filter, as a name or an `InterpolationMode`.
        fill: the colour beyond the image: one number, one for each channel, or a dict by type.
        mask_fill: what masks and maps hold beyond the image: a number, or a dict by column. By
            default it is no value of theirs: NaN for floats, and 255 or -1 for integers.
    """

    num_ops: int = 2
    magnitude: int = 9
    num_magnitude_bins: int = 31
    interpolation: Interpolation = "nearest"
    fill: FillArgument = None
    _: KW_ONLY
    mask_fill: MaskFillArgument = None

    def __post_init__(self) -> None:
        super().__post_init__()
        check_integer("num_ops", self.num_ops, 0)
        bins = check_integer("num_magnitude_bins", self.num_magnitude_bins, 2)
        check_integer("magnitude", self.magnitude, 0, bins - 1)

    def _trace(self, trace: Trace, draws: Draws) -> None:
        for _ in range(self.num_ops):
            self._one_of(trace, draws, Limits(), self.magnitude / (self.num_magnitude_bins - 1))


@dataclass(eq=False)
class TrivialAugmentWide(_Policy):
    """Applies one random operation of colour or geometry, at a random strength.

    Args:
        num_magnitude_bins: how many steps there are from no change to the greatest.
        interpolation: the filter, as a name or an `InterpolationMode`.
        fill: the colour beyond the image: one number, one for each channel, or a dict by type.
        mask_fill: what masks and maps hold beyond the image: a number, or a dict by column. By
            default it is no value of theirs: NaN for floats, and 255 or -1 for integers.
    """

    num_magnitude_bins: int = 31
    interpolation: Interpolation = "nearest"
    fill: FillArgument = None
    _: KW_ONLY
    mask_fill: MaskFillArgument = None

    def __post_init__(self) -> None:
        super().__post_init__()
        check_integer("num_magnitude_bins", self.num_magnitude_bins, 2)

    def _trace(self, trace: Trace, draws: Draws) -> None:
        level = draws.integers(self.num_magnitude_bins) / (self.num_magnitude_bins - 1)
        wide = Limits(shear=0.99, shift_share=0, shift_pixels=32, degrees=135, blend=0.99, bits=6)
        self._one_of(trace, draws, wide, level)
