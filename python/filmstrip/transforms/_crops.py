"""Transforms that keep the image upright: cropping, padding and flipping."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import ClassVar

import numpy as np
from numpy.typing import ArrayLike

from filmstrip._draws import Draws
from filmstrip._errors import ArgumentError, check_choice
from filmstrip.transforms import _arguments as check
from filmstrip.transforms._arguments import IGNORE, Fill, FillArgument, Interpolation, Size
from filmstrip.transforms._base import Transform
from filmstrip.transforms._steps.operations import PADDING_MODES
from filmstrip.transforms._tracing.form import Form
from filmstrip.transforms._tracing.matrices import Flags, Integers, pairs
from filmstrip.transforms._tracing.trace import Trace

_ATTEMPTS = 10


def random_extents(
    sizes: Integers,
    scale: Sequence[float],
    ratio: Sequence[float],
    draws: Draws,
    margin: int = 0,
    parts: ArrayLike = 1,
) -> tuple[Integers, Flags]:
    """The first of ten (width, height) that leaves `margin` pixels over, and whether any did.

    `scale` is a share of the area, divided by `parts`.
    """
    width, height = sizes.T[:, :, None].astype(np.float64)
    low, high = np.log(ratio)
    area = width * height / np.reshape(parts, (-1, 1))
    side = np.sqrt((scale[0] + (scale[1] - scale[0]) * draws.random(_ATTEMPTS)) * area)
    stretch = np.exp(low / 2 + (high - low) / 2 * draws.random(_ATTEMPTS))
    across, down = np.rint(side * stretch), np.rint(side / stretch)
    fits = (across <= width - margin) & (down <= height - margin) & (across * down > 0)
    first = fits.argmax(axis=1) + np.arange(0, fits.size, _ATTEMPTS)
    return pairs(across.take(first), down.take(first), len(sizes)), fits.take(first)


def random_origins(slack: Integers, draws: Draws) -> Integers:
    """Uniform on 0 to `slack`, both included."""
    return ((slack + 1) * draws.random(2)).astype(np.int64)


def central_origins(slack: Integers) -> Integers:
    """As torchvision rounds them, also where the slack is negative."""
    return np.where(slack < 0, np.trunc(slack / 2), np.rint(slack / 2)).astype(np.int64)


def _borders(padding: Size) -> tuple[Integers, Integers]:
    """The (left, top) and (right, bottom) of torchvision's one, two or four numbers."""
    sides = np.array((check.integers("padding", padding, (1, 2, 4), -(2**31)) * 4)[:4])
    return sides[:2], sides[2:]


@dataclass(eq=False)
class RandomResizedCrop(Transform):
    """Crops a random share of the area, in a random aspect ratio, and resizes that to `size`."""

    size: Size
    scale: Sequence[float] = (0.08, 1.0)
    ratio: Sequence[float] = (3 / 4, 4 / 3)
    interpolation: Interpolation = "bilinear"
    antialias: bool | None = True

    def __post_init__(self) -> None:
        self.size = check.height_and_width("size", self.size)
        self.scale = check.span("scale", self.scale, 0)
        self.ratio = check.positive_span("ratio", self.ratio)
        check.filter_of(self.interpolation)

    def _trace(self, trace: Trace, draws: Draws) -> None:
        sizes = trace.sizes
        extent, found = random_extents(sizes, self.scale, self.ratio, draws)
        origin = random_origins(sizes - extent, draws)
        if not found.all():
            # The largest central crop whose ratio is allowed.
            whole = sizes[~found]
            limit = np.rint(whole[:, ::-1] * (self.ratio[1], 1 / self.ratio[0]))
            extent[~found] = np.clip(limit, 1, whole)
            origin[~found] = (whole - extent[~found]) // 2
        height, width = check.height_and_width("size", self.size)
        size, kind = pairs(width, height, len(sizes)), check.filter_of(self.interpolation)
        trace.resize(size, kind, bool(self.antialias), (origin, extent))


@dataclass(eq=False)
class CenterCrop(Transform):
    """Crops the middle. An image that is too small is padded with zeros."""

    size: Size
    _: KW_ONLY
    mask_fill: int = IGNORE

    def __post_init__(self) -> None:
        self.size = check.height_and_width("size", self.size)
        check.fill_of(0, self.mask_fill, Form())

    def _trace(self, trace: Trace, draws: Draws) -> None:
        height, width = check.height_and_width("size", self.size)
        size = pairs(width, height, len(trace))
        origin = central_origins(trace.sizes - size)
        trace.pad(origin, size, Fill((0, 0, 0), self.mask_fill), "constant", always=False)


@dataclass(eq=False)
class RandomCrop(Transform):
    """Crops at a random place, after padding if asked to."""

    size: Size
    padding: Size | None = None
    pad_if_needed: bool = False
    fill: FillArgument = 0
    padding_mode: str = "constant"
    _: KW_ONLY
    mask_fill: int = IGNORE

    def __post_init__(self) -> None:
        self.size = check.height_and_width("size", self.size)
        _borders(self.padding or 0)
        check.fill_of(self.fill, self.mask_fill, Form())
        check_choice("padding_mode", self.padding_mode, PADDING_MODES)

    def _trace(self, trace: Trace, draws: Draws) -> None:
        height, width = check.height_and_width("size", self.size)
        size = pairs(width, height, len(trace))
        before, after = _borders(self.padding or 0)
        slack = trace.sizes + before + after - size
        if (slack < 0).any() and not self.pad_if_needed:
            short = (slack + size)[(slack < 0).any(axis=1)][0]
            raise ArgumentError(
                f"RandomCrop's size is {height}x{width} (height x width), but an image is only "
                f"{short[1]}x{short[0]} there. Resize it first, pass pad_if_needed=True, or build "
                "the archive with a larger --size"
            )
        # An image that is too small gets what it lacks on both sides.
        origin = random_origins(np.abs(slack), draws) + np.minimum(slack, 0) - before
        if self.padding or self.pad_if_needed:
            fill = check.fill_of(self.fill, self.mask_fill, trace.form)
            trace.pad(origin, size, fill, self.padding_mode, always=bool(self.padding))
        else:
            trace.crop(origin, size)


@dataclass(eq=False)
class Pad(Transform):
    """Pads by one number, by (left and right, top and bottom), or by (left, top, right, bottom)."""

    padding: Size
    fill: FillArgument = 0
    padding_mode: str = "constant"
    _: KW_ONLY
    mask_fill: int = IGNORE

    def __post_init__(self) -> None:
        _borders(self.padding)
        check.fill_of(self.fill, self.mask_fill, Form())
        check_choice("padding_mode", self.padding_mode, PADDING_MODES)

    def _trace(self, trace: Trace, draws: Draws) -> None:
        before, after = _borders(self.padding)
        size = trace.sizes + before + after
        if (size < 1).any():
            raise ArgumentError(f"Pad's padding of {self.padding} leaves nothing of an image")
        fill = check.fill_of(self.fill, self.mask_fill, trace.form)
        origin = np.tile(-before, (len(trace), 1))
        trace.pad(origin, size, fill, self.padding_mode, always=True)


@dataclass(eq=False)
class _Flip(Transform):
    p: float = 0.5
    _axis: ClassVar[int]

    def __post_init__(self) -> None:
        check.number("p", self.p, 0, 1)

    def _trace(self, trace: Trace, draws: Draws) -> None:
        trace.flip(self._axis, draws.chance(self.p))


class RandomHorizontalFlip(_Flip):
    """Mirrors left and right, with probability `p`."""

    _axis = 0


class RandomVerticalFlip(_Flip):
    """Mirrors top and bottom, with probability `p`."""

    _axis = 1
