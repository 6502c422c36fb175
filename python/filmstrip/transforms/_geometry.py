"""Transforms that keep the image upright: cropping, padding, flipping and resizing."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass

import numpy as np
from numpy.typing import ArrayLike

from filmstrip._buckets import checked_buckets, current_bucket, nearest_buckets
from filmstrip._draws import Draws
from filmstrip._errors import ArgumentError, check_choice, check_integer
from filmstrip._planning.form import Form
from filmstrip._planning.matrices import Flags, Integers, pairs
from filmstrip._planning.steps import PADDING_MODES
from filmstrip._planning.trace import Trace
from filmstrip.transforms import _arguments as check
from filmstrip.transforms._arguments import FillArgument, Interpolation, MaskFillArgument, Size
from filmstrip.transforms._base import Transform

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
    """Crops a random share of the area, in a random aspect ratio, and resizes that to `size`.

    Args:
        size: the output's (height, width), or one number for a square.
        scale: the (min, max) share of the image's area that the crop covers.
        ratio: the (min, max) of the crop's width over its height.
        interpolation: the filter, as a name or an `InterpolationMode`.
        antialias: whether the filter widens where it shrinks. PIL images are always antialiased.
    """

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
        size, kind = check.sizes(self.size, len(sizes)), check.filter_of(self.interpolation)
        trace.resize(size, kind, bool(self.antialias), (origin, extent))


@dataclass(eq=False)
class CenterCrop(Transform):
    """Crops the middle. An image that is too small is padded with zeros.

    Args:
        size: the output's (height, width), or one number for a square.
        mask_fill: what masks and maps hold beyond the image: a number, or a dict by column. By
            default it is no value of theirs: NaN for floats, and 255 or -1 for integers.
    """

    size: Size
    _: KW_ONLY
    mask_fill: MaskFillArgument = None

    def __post_init__(self) -> None:
        self.size = check.height_and_width("size", self.size)
        check.fill_of(0, self.mask_fill, Form())

    def _trace(self, trace: Trace, draws: Draws) -> None:
        size, fill = (
            check.sizes(self.size, len(trace)),
            check.fill_of(0, self.mask_fill, trace.form),
        )
        trace.pad(central_origins(trace.sizes - size), size, fill, "constant", always=False)


@dataclass(eq=False)
class RandomCrop(Transform):
    """Crops at a random place, after padding if asked to.

    Args:
        size: the output's (height, width), or one number for a square.
        padding: one number, (left and right, top and bottom), or (left, top, right, bottom).
        pad_if_needed: pad an image that is smaller than `size`. Without it, that is an error.
        fill: the colour beyond the image: one number, one for each channel, or a dict by type.
        padding_mode: "constant", "edge", "reflect" or "symmetric".
        mask_fill: what masks and maps hold beyond the image: a number, or a dict by column. By
            default it is no value of theirs: NaN for floats, and 255 or -1 for integers.
    """

    size: Size
    padding: Size | None = None
    pad_if_needed: bool = False
    fill: FillArgument = 0
    padding_mode: str = "constant"
    _: KW_ONLY
    mask_fill: MaskFillArgument = None

    def __post_init__(self) -> None:
        self.size = check.height_and_width("size", self.size)
        _borders(self.padding or 0)
        check.fill_of(self.fill, self.mask_fill, Form())
        check_choice("padding_mode", self.padding_mode, PADDING_MODES)

    def _trace(self, trace: Trace, draws: Draws) -> None:
        size = check.sizes(self.size, len(trace))
        before, after = _borders(self.padding or 0)
        slack = trace.sizes + before + after - size
        if (slack < 0).any() and not self.pad_if_needed:
            short = (slack + size)[(slack < 0).any(axis=1)][0]
            raise ArgumentError(
                f"RandomCrop's size is {size[0, 1]}x{size[0, 0]} (height x width), but an image is "
                f"only {short[1]}x{short[0]} there. Resize it first, pass pad_if_needed=True, or "
                "build the archive with a larger --size"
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
    """Adds a border. A negative `padding` crops.

    Args:
        padding: one number, (left and right, top and bottom), or (left, top, right, bottom).
        fill: the colour beyond the image: one number, one for each channel, or a dict by type.
        padding_mode: "constant", "edge", "reflect" or "symmetric".
        mask_fill: what masks and maps hold beyond the image: a number, or a dict by column. By
            default it is no value of theirs: NaN for floats, and 255 or -1 for integers.
    """

    padding: Size
    fill: FillArgument = 0
    padding_mode: str = "constant"
    _: KW_ONLY
    mask_fill: MaskFillArgument = None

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
class RandomHorizontalFlip(Transform):
    """Mirrors left and right.

    Args:
        p: the probability that a sample gets it.
        keypoint_order: the keypoints' order after a flip, which swaps left and right. A dataset
            has it as `keypoint_order`, if its source did. Without it, the order stays.
    """

    p: float = 0.5
    keypoint_order: Sequence[int] | None = None

    def __post_init__(self) -> None:
        check.number("p", self.p, 0, 1)
        if (given := self.keypoint_order) is not None:
            self.keypoint_order = check.integers("keypoint_order", given, (np.size(given),), 0)
            if not self.keypoint_order or set(self.keypoint_order) != set(range(np.size(given))):
                raise ArgumentError(
                    f"keypoint_order must name each keypoint once, counting from 0, not {given!r}"
                )

    def _trace(self, trace: Trace, draws: Draws) -> None:
        trace.flip(0, draws.chance(self.p), self.keypoint_order)


@dataclass(eq=False)
class RandomVerticalFlip(Transform):
    """Mirrors top and bottom, with probability `p`."""

    p: float = 0.5

    def __post_init__(self) -> None:
        check.number("p", self.p, 0, 1)

    def _trace(self, trace: Trace, draws: Draws) -> None:
        trace.flip(1, draws.chance(self.p))


def _scaled(sizes: Integers, side: ArrayLike, *, long: bool = False) -> Integers:
    """Brings the short or the long side to `side`. The other is rounded down."""
    present = (np.maximum if long else np.minimum)(sizes[:, 0], sizes[:, 1])
    return np.asarray(sizes * np.reshape(side, (-1, 1)) // present[:, None])


class _Resize(Transform):
    interpolation: Interpolation
    antialias: bool | None

    @abstractmethod
    def _sizes(self, sizes: Integers, draws: Draws) -> Integers: ...

    def _trace(self, trace: Trace, draws: Draws) -> None:
        size = np.maximum(self._sizes(trace.sizes, draws), 1)
        trace.resize(size, check.filter_of(self.interpolation), bool(self.antialias), None)


@dataclass(eq=False)
class Resize(_Resize):
    """Resizes the whole image.

    Args:
        size: (height, width); one number for the short side; or None to set the long side alone.
        interpolation: the filter, as a name or an `InterpolationMode`.
        max_size: the most that the long side may be, if `size` is one number or None.
        antialias: whether the filter widens where it shrinks. PIL images are always antialiased.
    """

    size: Size | None
    interpolation: Interpolation = "bilinear"
    max_size: int | None = None
    antialias: bool | None = True

    def __post_init__(self) -> None:
        check.filter_of(self.interpolation)
        sides = self._sides()
        if self.max_size is not None and len(sides) == 2:
            raise ArgumentError(f"max_size needs a size of one number or None, not {self.size!r}")
        if self.max_size is not None or not sides:
            check_integer("max_size", self.max_size, sides[0] + 1 if sides else 1)

    def _sides(self) -> tuple[int, ...]:
        return () if self.size is None else check.integers("size", self.size, (1, 2), 1)

    def _sizes(self, sizes: Integers, draws: Draws) -> Integers:
        sides = self._sides()
        if len(sides) == 2:
            return pairs(sides[1], sides[0], len(sizes))
        if sides:
            sizes = _scaled(sizes, sides[0])
        if self.max_size is None:
            return sizes
        limited = (sizes.max(axis=1) > self.max_size) | (not sides)
        return np.where(limited[:, None], _scaled(sizes, self.max_size, long=True), sizes)


@dataclass(eq=False)
class RandomResize(_Resize):
    """Resizes the short side to a random length, and keeps the aspect ratio.

    Args:
        min_size: the least length.
        max_size: one more than the greatest length.
        interpolation: the filter, as a name or an `InterpolationMode`.
        antialias: whether the filter widens where it shrinks. PIL images are always antialiased.
    """

    min_size: int
    max_size: int
    interpolation: Interpolation = "bilinear"
    antialias: bool | None = True

    def __post_init__(self) -> None:
        check_integer("max_size", self.max_size, check_integer("min_size", self.min_size, 1) + 1)
        check.filter_of(self.interpolation)

    def _sizes(self, sizes: Integers, draws: Draws) -> Integers:
        return _scaled(sizes, self.min_size + draws.integers(self.max_size - self.min_size))


@dataclass(eq=False)
class RandomShortestSize(_Resize):
    """Resizes the short side to a length from a list, and keeps the aspect ratio.

    Args:
        min_size: the lengths to choose from, or one length.
        max_size: the most that the long side may be.
        interpolation: the filter, as a name or an `InterpolationMode`.
        antialias: whether the filter widens where it shrinks. PIL images are always antialiased.
    """

    min_size: Size
    max_size: int | None = None
    interpolation: Interpolation = "bilinear"
    antialias: bool | None = True

    def __post_init__(self) -> None:
        lengths = np.ravel(self.min_size).tolist() or [self.min_size]
        self.min_size = [check_integer("min_size", length, 1) for length in lengths]
        if self.max_size is not None:
            check_integer("max_size", self.max_size, 1)
        check.filter_of(self.interpolation)

    def _sizes(self, sizes: Integers, draws: Draws) -> Integers:
        lengths = np.ravel(self.min_size)
        factor = lengths[draws.integers(len(lengths))] / sizes.min(axis=1)
        if self.max_size is not None:
            factor = np.minimum(factor, self.max_size / sizes.max(axis=1))
        return np.asarray(sizes * factor[:, None], np.int64)


@dataclass(eq=False)
class ScaleJitter(_Resize):
    """Fits the image into a size, and scales that by a random factor.

    Args:
        target_size: the (width, height) to fit into.
        scale_range: the factor's (min, max).
        interpolation: the filter, as a name or an `InterpolationMode`.
        antialias: whether the filter widens where it shrinks. PIL images are always antialiased.
    """

    target_size: Sequence[int]
    scale_range: Sequence[float] = (0.1, 2.0)
    interpolation: Interpolation = "bilinear"
    antialias: bool | None = True

    def __post_init__(self) -> None:
        self.target_size = check.integers("target_size", self.target_size, (2,), 1)
        self.scale_range = check.positive_span("scale_range", self.scale_range)
        check.filter_of(self.interpolation)

    def _sizes(self, sizes: Integers, draws: Draws) -> Integers:
        factor = np.divide(self.target_size, sizes).min(axis=1) * draws.uniform(*self.scale_range)
        return np.asarray(sizes * factor[:, None], np.int64)


@dataclass(eq=False)
class BucketCrop(Transform):
    """Resizes an image until it just covers its batch's bucket, and crops off what is left over.

    Args:
        sizes: the sampler's, for an image that does not come through `filmstrip.DataLoader`
            with a `BucketSampler`. Such an image goes to the nearest of them.
        random: crop at a random place, and not in the middle.
    """

    sizes: Sequence[Sequence[int]] | None = None
    _: KW_ONLY
    random: bool = False
    interpolation: Interpolation = "bilinear"
    antialias: bool | None = True

    def __post_init__(self) -> None:
        self.sizes = None if self.sizes is None else checked_buckets(self.sizes)
        check.filter_of(self.interpolation)

    def _trace(self, trace: Trace, draws: Draws) -> None:
        sizes = trace.sizes
        size = self._output_sizes(sizes) if len(sizes) else sizes
        covering = np.rint(sizes * (size / sizes).max(axis=1, keepdims=True)).astype(np.int64)
        trace.resize(covering, check.filter_of(self.interpolation), bool(self.antialias), None)
        slack = covering - size
        trace.crop(random_origins(slack, draws) if self.random else central_origins(slack), size)

    def _output_sizes(self, sizes: Integers) -> Integers:
        bucket, own = current_bucket.get(), checked_buckets(self.sizes) if self.sizes else ()
        if bucket is not None:
            if own and bucket not in own:
                raise ArgumentError(f"the sampler's bucket {bucket} is not in BucketCrop's sizes")
            return pairs(bucket[1], bucket[0], len(sizes))
        if not own:
            raise ArgumentError(
                "BucketCrop() takes its size from the batch: use filmstrip.DataLoader with "
                "batch_sampler=filmstrip.BucketSampler(...), or give BucketCrop the same sizes"
            )
        return np.array(own, np.int64)[nearest_buckets(sizes, own)][:, ::-1]
