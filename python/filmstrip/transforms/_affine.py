"""Transforms that turn, shear or tilt the image."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass

import numpy as np

from filmstrip._draws import Draws
from filmstrip._planning.form import Form
from filmstrip._planning.matrices import (
    Floats,
    Integers,
    affine,
    between,
    bounds,
    corners,
    frames,
    upright,
)
from filmstrip._planning.trace import Trace
from filmstrip.transforms import _arguments as check
from filmstrip.transforms._arguments import FillArgument, Interpolation, MaskFillArgument, Span
from filmstrip.transforms._base import Sometimes, Transform
from filmstrip.transforms._geometry import random_origins


class Warping(Transform):
    """A transform with torchvision's `interpolation` and `fill`."""

    interpolation: Interpolation
    fill: FillArgument
    mask_fill: MaskFillArgument

    def __post_init__(self) -> None:
        check.filter_of(self.interpolation, warping=True)
        check.fill_of(self.fill, self.mask_fill, Form())

    def _warp(self, trace: Trace, matrix: Floats, size: Integers | None = None) -> None:
        fill = check.fill_of(self.fill, self.mask_fill, trace.form)
        size = trace.sizes if size is None else size
        trace.warp(matrix, size, check.filter_of(self.interpolation), fill)


def _centres(center: Sequence[float] | None, sizes: Integers) -> Floats:
    return sizes / 2 if center is None else np.tile(np.array(center, float), (len(sizes), 1))


@dataclass(eq=False)
class RandomRotation(Warping):
    """Turns anticlockwise by a random angle.

    Args:
        degrees: the angle's (min, max), or one number for as far in either direction.
        interpolation: the filter, as a name or an `InterpolationMode`.
        expand: let the frame grow to hold the whole image.
        center: the (x, y) to turn about, by default the middle.
        fill: the colour beyond the image: one number, one for each channel, or a dict by type.
        mask_fill: what masks and maps hold beyond the image: a number, or a dict by column. By
            default it is no value of theirs: NaN for floats, and 255 or -1 for integers.
    """

    degrees: Span
    interpolation: Interpolation = "nearest"
    expand: bool = False
    center: Sequence[float] | None = None
    fill: FillArgument = 0
    _: KW_ONLY
    mask_fill: MaskFillArgument = None

    def __post_init__(self) -> None:
        super().__post_init__()
        self.degrees = check.span_about("degrees", self.degrees, 0)
        if self.center is not None:
            self.center = check.numbers("center", self.center, (2,))

    def _trace(self, trace: Trace, draws: Draws) -> None:
        sizes = size = trace.sizes
        angle = draws.uniform(*check.span_about("degrees", self.degrees, 0))
        matrix = affine(_centres(self.center, sizes), angle=-angle)
        if self.expand:
            box = bounds(matrix, frames(sizes))
            size = (np.ceil(box[:, 2:]) - np.floor(box[:, :2])).astype(np.int64)
            if self.center is None:
                size = np.where((angle % 180 == 90)[:, None], sizes[:, ::-1], size)
            matrix = matrix @ upright((sizes - size) / 2)
        self._warp(trace, matrix, size)


@dataclass(eq=False)
class RandomAffine(Warping):
    """Turns clockwise, shifts, scales and shears, all at random.

    Args:
        degrees: the angle's (min, max), or one number for as far in either direction.
        translate: the greatest shifts, as shares of the (width, height).
        scale: the factor's (min, max).
        shear: in degrees: one number or (min, max) for x, or four numbers for x and y.
        interpolation: the filter, as a name or an `InterpolationMode`.
        fill: the colour beyond the image: one number, one for each channel, or a dict by type.
        center: the (x, y) to turn about, by default the middle.
        mask_fill: what masks and maps hold beyond the image: a number, or a dict by column. By
            default it is no value of theirs: NaN for floats, and 255 or -1 for integers.
    """

    degrees: Span
    translate: Sequence[float] | None = None
    scale: Sequence[float] | None = None
    shear: Span | None = None
    interpolation: Interpolation = "nearest"
    fill: FillArgument = 0
    center: Sequence[float] | None = None
    _: KW_ONLY
    mask_fill: MaskFillArgument = None

    def __post_init__(self) -> None:
        super().__post_init__()
        self.degrees = check.span_about("degrees", self.degrees, 0)
        if self.translate is not None:
            self.translate = check.numbers("translate", self.translate, (2,), 0, 1)
        if self.scale is not None:
            self.scale = check.positive_span("scale", self.scale)
        if self.center is not None:
            self.center = check.numbers("center", self.center, (2,))
        self._shears()

    def _shears(self) -> tuple[tuple[float, float], tuple[float, float]]:
        angles = check.numbers("shear", 0 if self.shear is None else self.shear, (1, 2, 4))
        across = check.span_about("shear", angles[0] if len(angles) == 1 else angles[:2], 0)
        return across, check.span("shear", angles[2:] or (0, 0))

    def _trace(self, trace: Trace, draws: Draws) -> None:
        sizes = trace.sizes
        across, down = self._shears()
        matrix = affine(
            _centres(self.center, sizes),
            angle=draws.uniform(*check.span_about("degrees", self.degrees, 0)),
            shift=np.rint((2 * draws.random(2) - 1) * sizes * (self.translate or (0, 0))),
            scale=draws.uniform(*(self.scale or (1, 1))),
            shear_x=draws.uniform(*across),
            shear_y=draws.uniform(*down),
        )
        self._warp(trace, matrix)


@dataclass(eq=False)
class RandomPerspective(Warping, Sometimes):
    """Pulls each corner of the image inwards, by a random distance.

    Args:
        distortion_scale: the greatest distance, as a share of half a side.
        p: the probability that a sample gets it.
        interpolation: the filter, as a name or an `InterpolationMode`.
        fill: the colour beyond the image: one number, one for each channel, or a dict by type.
        mask_fill: what masks and maps hold beyond the image: a number, or a dict by column. By
            default it is no value of theirs: NaN for floats, and 255 or -1 for integers.
    """

    distortion_scale: float = 0.5
    p: float = 0.5
    interpolation: Interpolation = "bilinear"
    fill: FillArgument = 0
    _: KW_ONLY
    mask_fill: MaskFillArgument = None

    def __post_init__(self) -> None:
        Warping.__post_init__(self)
        Sometimes.__post_init__(self)
        check.number("distortion_scale", self.distortion_scale, 0, 1)

    def _apply(self, trace: Trace, draws: Draws) -> None:
        sizes = trace.sizes
        reach = (self.distortion_scale * (sizes // 2)).astype(np.int64)
        pulls = np.stack([random_origins(reach, draws) for _ in range(4)], axis=1)
        start = corners(frames(sizes - 1))
        self._warp(trace, between(start + pulls * ((1, 1), (-1, 1), (-1, -1), (1, -1)), start))
