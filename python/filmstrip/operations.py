"""Benzina's operations, for a `DataLoader` that is given a `shape`.

Each is called once a sample as `operation(index, in_shape, out_shape, rng)`. Both shapes are
(width, height), and `rng` is a NumPy `RandomState`. Subclass a base to write your own; the classes
that are built in are worked out for whole batches instead.
"""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

from filmstrip._draws import Draws
from filmstrip._errors import ArgumentError
from filmstrip._warps import ARCHIVE_COLOUR, ycbcr_to_rgb

__all__ = [
    "BiasTransform",
    "CenterResizedCrop",
    "ColorTransform",
    "ConstantBiasTransform",
    "ConstantColorTransform",
    "ConstantNormTransform",
    "ConstantOOBTransform",
    "ConstantWarpTransform",
    "NormTransform",
    "OOBTransform",
    "RandomResizedCrop",
    "SimilarityTransform",
    "WarpTransform",
]

_Size = tuple[int, int]
_Floats = NDArray[np.float64]

_COLOURS = {
    0: ARCHIVE_COLOUR,
    1: ycbcr_to_rgb(0.299, 0.114, full_range=False),
    2: ycbcr_to_rgb(0.2126, 0.0722, full_range=False),
    3: ycbcr_to_rgb(0.2627, 0.0593, full_range=False),
}
_CROP_ATTEMPTS = 10


def _numbers(name: str, value: Any, counts: tuple[int, ...]) -> _Floats:
    try:
        numbers = np.asarray(value, np.float64).ravel()
    except (TypeError, ValueError):
        numbers = np.zeros(0)
    if value is None or len(numbers) not in counts:
        raise ArgumentError(
            f"{name} must be {' or '.join(map(str, counts))} numbers, not {value!r}"
        )
    return numbers


class _Operation(ABC):
    """The base of all operations."""

    @abstractmethod
    def __call__(
        self, index: int, in_shape: _Size, out_shape: _Size, rng: np.random.RandomState
    ) -> Any: ...

    @staticmethod
    def _parse(name: str, result: Any) -> _Floats:
        """One sample's result, as the plan holds it."""
        return np.broadcast_to(_numbers(name, result, (1, 3)), 3)


class WarpTransform(_Operation):
    """Gives a homography from output to source pixels, as 9 numbers, row by row.

    Whole numbers are pixel centres.
    """

    @staticmethod
    def _parse(name: str, result: Any) -> _Floats:
        return _numbers(name, result, (9,)).reshape(3, 3)


class ColorTransform(_Operation):
    """Gives `(id,)`, or a 3x4 matrix from (Y, Cb, Cr, 1) to RGB.

    0 is full-range BT.601, as archives are; 1, 2 and 3 are limited-range BT.601, BT.709 and
    BT.2020. Any other id passes YCbCr through.
    """

    @staticmethod
    def _parse(name: str, result: Any) -> _Floats:
        numbers = _numbers(name, result, (1, 12))
        return numbers.reshape(3, 4) if len(numbers) > 1 else _COLOURS.get(numbers[0], np.eye(3, 4))


class BiasTransform(_Operation):
    """Gives the RGB to subtract from values of 0 to 255."""


class NormTransform(_Operation):
    """Gives the RGB to multiply by, after the bias."""


class OOBTransform(_Operation):
    """Gives the RGB of pixels outside the image, which is written without bias or norm."""


class _Constant(_Operation):
    """An operation whose result is one attribute, under the name that Benzina gave it."""

    _attribute: ClassVar[str]

    def _set(self, value: Any) -> None:
        self._parse(self._attribute, value)
        setattr(self, self._attribute, value)

    def _value(self) -> _Floats:
        return self._parse(self._attribute, getattr(self, self._attribute))

    def __call__(self, index: int, in_shape: _Size, out_shape: _Size, rng: Any) -> Any:
        return tuple(self._value().ravel().tolist())

    def _for_batch(self, sizes: NDArray[np.integer], out_shape: _Size, draws: Draws) -> _Floats:
        return self._value()[None].repeat(len(sizes), axis=0)


class ConstantWarpTransform(_Constant, WarpTransform):
    """The same homography for every sample: 9 numbers, by default the identity."""

    _attribute = "warp"

    def __init__(self, warp: ArrayLike | None = None) -> None:
        self._set((1, 0, 0, 0, 1, 0, 0, 0, 1) if warp is None else warp)


class ConstantColorTransform(_Constant, ColorTransform):
    """The same colour matrix for every sample: an id, or 12 numbers. See `ColorTransform`."""

    _attribute = "index"
    index: Any

    def __init__(self, index: ArrayLike = 0) -> None:
        self._set(index)

    def __call__(self, index: int, in_shape: _Size, out_shape: _Size, rng: Any) -> Any:
        return tuple(np.ravel(self.index).tolist())


class ConstantBiasTransform(_Constant, BiasTransform):
    """The same bias for every sample: one number, or one for each of R, G and B."""

    _attribute = "bias"

    def __init__(self, bias: ArrayLike = 0) -> None:
        self._set(bias)


class ConstantNormTransform(_Constant, NormTransform):
    """The same factor for every sample: one number, or one for each of R, G and B."""

    _attribute = "norm"

    def __init__(self, norm: ArrayLike = 1) -> None:
        self._set(norm)


class ConstantOOBTransform(_Constant, OOBTransform):
    """The same colour outside every image: one number, or one for each of R, G and B."""

    _attribute = "oob"

    def __init__(self, oob: ArrayLike = 0) -> None:
        self._set(oob)


def _span(name: str, value: Any, low: float, high: float) -> tuple[float, ...]:
    numbers = _numbers(name, value, (1, 2))
    if not (np.isfinite(numbers) & (numbers >= low) & (numbers <= high)).all():
        bounds = "positive" if low > 0 else "finite" if low < 0 else f"from {low} to {high}"
        raise ArgumentError(f"{name} must be {bounds}, not {value!r}")
    return tuple(numbers.tolist())


def _factors(name: str, value: Any) -> tuple[float, float]:
    first, *second = _span(name, value, math.ulp(0), math.inf)
    low, high = sorted((first, second[0] if second else 1 / first))
    return low, high


def _log_uniform(span: tuple[float, float], draws: Draws) -> _Floats:
    return span[0] * np.power(span[1] / span[0], draws.random(_CROP_ATTEMPTS))


class SimilarityTransform(WarpTransform):
    """Crops, resizes, rotates, shifts and flips.

    Args:
        scale: the crop's share of the area, drawn log-uniformly. One number v means v to 1/v.
        ratio: the crop's width over its height, drawn likewise; None for the image's own.
        degrees: anticlockwise. One number d means -d to d.
        translate: the largest shift across and down, as shares of the output's size.
        flip_h, flip_v: probabilities.
        resize: fit the crop to the output. Any scale or ratio turns it on; without it the crop
            has the output's size.
        keep_ratio: resize both axes by the smaller of the two factors.
        random_crop: place the crop at random, not in the centre.
    """

    def __init__(
        self,
        scale: ArrayLike = (1, 1),
        ratio: ArrayLike | None = None,
        degrees: ArrayLike = (0, 0),
        translate: ArrayLike = (0, 0),
        flip_h: float = 0.0,
        flip_v: float = 0.0,
        resize: bool = False,
        keep_ratio: bool = False,
        random_crop: bool = False,
    ) -> None:
        self.scale = _factors("scale", scale)
        self.ratio = None if ratio is None else _factors("ratio", ratio)
        angles = _span("degrees", degrees, -math.inf, math.inf)
        self.degrees = angles if len(angles) == 2 else (-angles[0], angles[0])
        self.translate = (_span("translate", translate, 0, 1) * 2)[:2]
        self.flip_h, self.flip_v = (
            _span("flip_h", flip_h, 0, 1)[0],
            _span("flip_v", flip_v, 0, 1)[0],
        )
        self.resize = resize or self.scale != (1, 1) or ratio is not None
        self.keep_ratio = keep_ratio
        self.random_crop = random_crop

    def __call__(
        self, index: int, in_shape: _Size, out_shape: _Size, rng: np.random.RandomState
    ) -> tuple[float, ...]:
        draws = Draws(np.frombuffer(rng.bytes(8), np.uint64))
        return tuple(self._for_batch(np.array([in_shape]), out_shape, draws).ravel().tolist())

    def _crop_sizes(self, sizes: NDArray[np.integer], draws: Draws) -> _Floats:
        """The first of several attempts that fits, or else the largest crop of an allowed ratio."""
        shares = _log_uniform(self.scale, draws)
        if self.ratio is None:
            return np.asarray(np.sqrt(shares[:, :1]) * sizes)
        ratios = _log_uniform(self.ratio, draws)
        areas = shares * sizes.prod(axis=1, keepdims=True)
        attempts = np.sqrt(np.stack([areas * ratios, areas / ratios], axis=2))
        fits = (attempts <= sizes[:, None]).all(axis=2)
        ratio = np.clip(sizes[:, 0] / sizes[:, 1], *self.ratio)
        largest = np.minimum(sizes, np.column_stack([sizes[:, 1] * ratio, sizes[:, 0] / ratio]))
        first = attempts[np.arange(len(sizes)), fits.argmax(axis=1)]
        return np.asarray(np.where(fits.any(axis=1, keepdims=True), first, largest))

    def _for_batch(self, sizes: NDArray[np.integer], out_shape: _Size, draws: Draws) -> _Floats:
        out = np.array(out_shape, np.float64)
        factors = self._crop_sizes(sizes, draws) / out if self.resize else np.ones(sizes.shape)
        if self.keep_ratio:
            factors[:] = factors.min(axis=1, keepdims=True)
        room = sizes - factors * out
        corner = room * draws.random(2) if self.random_crop else room / 2
        if self.random_crop and not self.resize:
            corner = np.floor(np.minimum(room, 0) + (abs(room) + 1) * draws.random(2))  # no blur

        angle = np.radians(draws.uniform(*self.degrees))
        flips = np.where(draws.random(2) < (self.flip_h, self.flip_v), -1.0, 1.0)
        shift = (2 * draws.random(2) - 1) * self.translate * out
        turn = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
        linear = factors[:, :, None] * turn.transpose(2, 0, 1) * flips[:, None, :]

        matrices = np.tile(np.eye(3), (len(sizes), 1, 1))
        matrices[:, :2, :2] = linear
        centre = corner + factors * out / 2 - 0.5
        matrices[:, :2, 2] = centre - np.einsum("nij,nj->ni", linear, (out - 1) / 2 + shift)
        return matrices


class RandomResizedCrop(SimilarityTransform):
    """A crop of random area, ratio and place, resized to the output."""

    def __init__(self, scale: ArrayLike = (0.08, 1.0), ratio: ArrayLike = (3 / 4, 4 / 3)) -> None:
        super().__init__(scale=scale, ratio=ratio, resize=True, random_crop=True)


class CenterResizedCrop(SimilarityTransform):
    """The central `scale` of each edge, resized to the output."""

    def __init__(self, scale: float = 1.0, keep_ratio: bool = True) -> None:
        area = _span("scale", scale, math.ulp(0), math.inf)[0] ** 2
        super().__init__(scale=(area, area), resize=True, keep_ratio=keep_ratio)


def _is_built_in(operation: object) -> bool:
    """Whether `_for_batch` may stand in for the call: a subclass may have replaced that."""
    call = type(operation).__call__
    return hasattr(operation, "_for_batch") and call.__module__ == __name__


def __dir__() -> list[str]:
    """Leaves out what this module only imports."""
    return __all__
