"""albumentations' crops, resizes and warps. Like OpenCV, they antialias only by INTER_AREA."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from filmstrip._adapters.attributes import require
from filmstrip._draws import Draws
from filmstrip._errors import ArgumentError
from filmstrip._plan import Filter
from filmstrip._planning.form import Fill, Form, UnplannableError
from filmstrip._planning.matrices import Floats, Integers, between, corners, frames, pairs, upright
from filmstrip._planning.steps import Border
from filmstrip._planning.trace import Trace
from filmstrip.transforms import _arguments as check
from filmstrip.transforms._base import Transform
from filmstrip.transforms._containers import Compose, RandomChoice
from filmstrip.transforms._conversions import Identity
from filmstrip.transforms._geometry import (
    RandomHorizontalFlip,
    RandomResizedCrop,
    RandomVerticalFlip,
    Resize,
    random_origins,
)

Spans = Mapping[str, tuple[float, float]]  # by "x" and "y"

# By OpenCV's constants. Its plain INTER_NEAREST, 0, resizes half a pixel off centre.
_FILTERS = {1: "bilinear", 2: "bicubic", 3: "area", 6: "nearest"}
_BORDERS = {0: Border.CONSTANT, 1: Border.EDGE, 2: Border.SYMMETRIC, 4: Border.REFLECT}
# The share of the padding that comes before the image, across and down.
_POSITIONS = {
    "center": (0.5, 0.5),
    "top_left": (0, 0),
    "top_right": (1, 0),
    "bottom_left": (0, 1),
    "bottom_right": (1, 1),
}
_GREATEST_PULL = 0.32  # of a side, by which Perspective moves a corner
_INWARDS = np.array([(1, 1), (-1, 1), (-1, -1), (1, -1)])


def _filter(interpolation: int) -> str:
    require("interpolation", interpolation, *_FILTERS)
    return _FILTERS[interpolation]


def random_resized_crop(size: Any, scale: Any, ratio: Any, interpolation: int) -> Transform:
    return RandomResizedCrop(size, scale, ratio, _filter(interpolation), antialias=False)


def resize(height: int, width: int, interpolation: int) -> Transform:
    return Resize((height, width), _filter(interpolation), antialias=False)


@dataclass(eq=False)
class LongestMaxSize(Transform):
    max_size: Any
    max_size_hw: Any
    interpolation: int

    def __post_init__(self) -> None:
        _filter(self.interpolation)

    def _choose(self, scales: Floats) -> Floats:
        return np.asarray(np.nanmin(scales, axis=1))

    def _trace(self, trace: Trace, draws: Draws) -> None:
        if self.max_size is None:
            limits = np.array(self.max_size_hw[::-1], float)
        else:
            sides = np.ravel(self.max_size)
            limits = sides[draws.integers(len(sides))][:, None]
        size = np.rint(trace.sizes * self._choose(limits / trace.sizes)[:, None]).astype(np.int64)
        trace.resize(size.clip(1), check.filter_of(_FILTERS[self.interpolation]), False, None)


class SmallestMaxSize(LongestMaxSize):
    def _choose(self, scales: Floats) -> Floats:
        return np.asarray(np.nanmax(scales, axis=1))


@dataclass(eq=False)
class _Bordered(Transform):
    border_mode: int
    fill: Any
    fill_mask: Any

    def __post_init__(self) -> None:
        require("border_mode", self.border_mode, *_BORDERS)
        self._fill(Form())

    def _fill(self, form: Form) -> Fill:
        return check.fill_of(self.fill, check.mask_fill_of(self.fill_mask), form)

    def _border(self, trace: Trace) -> Border:
        border = _BORDERS[self.border_mode]
        if "boxes" in trace.targets and border in (Border.SYMMETRIC, Border.REFLECT):
            raise UnplannableError("its border_mode would mirror boxes too")
        return border

    def _pad(self, trace: Trace, origin: Integers, size: Integers) -> None:
        trace.pad(
            origin, size, self._fill(trace.form), self._border(trace).name.lower(), always=True
        )


def _margins(position: str, padding: Integers, draws: Draws) -> Integers:
    if position == "random":
        return random_origins(padding, draws)
    require("position", position, *_POSITIONS)
    return np.asarray(padding * np.array(_POSITIONS[position]), np.int64)


@dataclass(eq=False)
class CenterCrop(_Bordered):
    height: int
    width: int
    pad_if_needed: bool
    pad_position: str

    def _origins(self, slack: Integers, draws: Draws) -> Integers:
        return slack // 2

    def _trace(self, trace: Trace, draws: Draws) -> None:
        size = pairs(self.width, self.height, len(trace))
        slack = trace.sizes - size
        origin = self._origins(slack.clip(0), draws)
        if self.pad_if_needed:
            self._pad(trace, origin - _margins(self.pad_position, (-slack).clip(0), draws), size)
        elif (slack < 0).any():
            raise ArgumentError(
                f"{type(self).__name__}'s size is {self.height}x{self.width}, but an image is "
                "smaller there. Resize it first, pass pad_if_needed=True, or build the archive "
                "with a larger --size"
            )
        else:
            trace.crop(origin, size)


class RandomCrop(CenterCrop):
    def _origins(self, slack: Integers, draws: Draws) -> Integers:
        return random_origins(slack, draws)


@dataclass(eq=False)
class PadIfNeeded(_Bordered):
    min_height: int | None
    min_width: int | None
    pad_height_divisor: int | None
    pad_width_divisor: int | None
    position: str
    padding: Any = 0  # its base class's, which it does not use

    def _trace(self, trace: Trace, draws: Draws) -> None:
        divisors = self.pad_width_divisor or 1, self.pad_height_divisor or 1
        size = np.maximum(trace.sizes, (self.min_width or 0, self.min_height or 0))
        size += -size % divisors
        self._pad(trace, -_margins(self.position, size - trace.sizes, draws), size)


@dataclass(eq=False)
class _Warp(_Bordered):
    interpolation: int

    def __post_init__(self) -> None:
        super().__post_init__()
        require("interpolation", self.interpolation, 0, 1, 2, 6)

    def _warp(self, trace: Trace, matrix: Floats, size: Integers) -> None:
        kind = check.filter_of(_FILTERS[self.interpolation or 6])
        trace.warp(matrix, size, kind, self._fill(trace.form), self._border(trace))
        trace.amend_move(by_centres=True)


@dataclass(eq=False)
class Perspective(_Warp):
    """Stretches a random quadrilateral, near the image's corners, over the whole frame."""

    scale: tuple[float, float]
    keep_size: bool

    def _trace(self, trace: Trace, draws: Draws) -> None:
        sizes, deviation = trace.sizes, draws.uniform(*self.scale)
        pulls = np.column_stack([deviation * draws.normal() for _ in range(8)]).reshape(-1, 4, 2)
        frame = corners(frames(sizes))
        points = frame + np.abs(pulls) % _GREATEST_PULL * sizes[:, None] * _INWARDS
        edges = np.linalg.norm(points - np.roll(points, -1, axis=1), axis=2)
        longest = np.maximum(edges[:, :2], edges[:, 2:]).clip(2).astype(np.int64)
        # The library makes a frame of the longest edges, and keeps the size by stretching that.
        outputs = frame * (sizes / longest)[:, None] if self.keep_size else frame
        self._warp(
            trace, between(outputs + 0.5, points + 0.5), sizes if self.keep_size else longest
        )


@dataclass(eq=False)
class Affine(_Warp):
    scale: Spans
    translate_percent: Spans | None
    translate_px: Spans | None
    rotate: Sequence[float]
    shear: Spans
    keep_ratio: bool
    rotate_method: str
    balanced_scale: bool

    def _scale(self, axis: str, draws: Draws) -> Floats:
        low, high = self.scale[axis]
        if not self.balanced_scale:
            return draws.uniform(low, high)
        if not low <= 1 <= high:  # versions of the library differ there
            raise UnplannableError("its balanced scale does not include 1")
        ends = np.array([end for end in (low, high) if end != 1] or [1])
        return draws.uniform(1, ends[draws.integers(len(ends))])

    def _shift(self, axis: str, sides: Integers, draws: Draws) -> Any:
        if self.translate_px is not None:
            low, high = map(int, self.translate_px[axis])
            return low + draws.integers(high - low + 1)
        return np.trunc(sides * draws.uniform(*(self.translate_percent or {}).get(axis, (0, 0))))

    def _trace(self, trace: Trace, draws: Draws) -> None:
        if "boxes" in trace.targets:
            require("rotate_method", self.rotate_method, "largest_box")
        sizes, origin = trace.sizes, np.zeros((len(trace), 2))
        across = self._scale("x", draws)
        scale = np.column_stack([across, across if self.keep_ratio else self._scale("y", draws)])
        turn, shear, angle = (
            upright(origin),
            upright(origin),
            np.radians(draws.uniform(*self.rotate)),
        )
        turn[:, 0, 0] = turn[:, 1, 1] = np.cos(angle)
        turn[:, 0, 1], turn[:, 1, 0] = np.sin(angle), -np.sin(angle)
        shear[:, 0, 1], shear[:, 1, 0] = (
            -np.tan(np.radians(draws.uniform(*self.shear[axis]))) for axis in "xy"
        )
        shift = np.column_stack(
            [self._shift(*each, draws) for each in zip("xy", sizes.T, strict=True)]
        )
        forward = upright(sizes / 2 + shift) @ shear @ turn @ upright(-sizes / 2 * scale, scale)
        self._warp(trace, np.asarray(np.linalg.inv(forward).round(12)), sizes)


def rotate(
    limit: Any, interpolation: int, border_mode: int, fill: Any, fill_mask: Any, rotate_method: str
) -> Affine:
    return Affine(
        *(border_mode, fill, fill_mask, interpolation),
        scale=dict.fromkeys("xy", (1, 1)),
        translate_percent=None,
        translate_px=None,
        rotate=limit,
        shear=dict.fromkeys("xy", (0, 0)),
        keep_ratio=False,
        rotate_method=rotate_method,
        balanced_scale=False,
    )


@dataclass(eq=False)
class _SwapAxes(Transform):
    """A transposition, after which either axis may run backwards."""

    signs: tuple[int, int]

    def _trace(self, trace: Trace, draws: Draws) -> None:
        sizes, signs = trace.sizes, np.array(self.signs)
        matrix = upright(sizes * (signs < 0), np.tile(signs, (len(trace), 1)))[:, :, (1, 0, 2)]
        # With this border it is left for after the warp, whose upright kernels are the fastest.
        trace.warp(matrix, sizes[:, ::-1], Filter.NEAREST, Fill((0, 0, 0)), Border.EDGE)
        trace.amend_move(by_centres=True, hides=False)


def transpose() -> Transform:
    return _SwapAxes((1, 1))


def random_rotate_90() -> Transform:
    half = Compose([RandomHorizontalFlip(1), RandomVerticalFlip(1)])
    return RandomChoice([Identity(), _SwapAxes((-1, 1)), half, _SwapAxes((1, -1))])


def d4() -> Transform:
    mirrors = RandomHorizontalFlip(1), RandomVerticalFlip(1), _SwapAxes((1, 1)), _SwapAxes((-1, -1))
    return RandomChoice([random_rotate_90(), RandomChoice(mirrors)])
