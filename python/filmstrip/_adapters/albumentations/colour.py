"""albumentations' changes of colour and type, its blurs, noise and dropout."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch

from filmstrip import transforms
from filmstrip._adapters.attributes import require
from filmstrip._draws import Draws
from filmstrip._planning import adjustments
from filmstrip._planning.form import UnplannableError, peak
from filmstrip._planning.matrices import Floats, Integers
from filmstrip._planning.steps import Operation, noise_source
from filmstrip._planning.trace import Trace
from filmstrip.transforms import _arguments as check
from filmstrip.transforms._base import Transform
from filmstrip.transforms._geometry import random_origins

Span = tuple[float, float]
_HUES = 180  # that OpenCV has in a byte; a shift is rounded down to one of them


def _integers(span: Any, draws: Draws) -> Integers:
    """Both ends are included."""
    return np.asarray(span[0] + draws.integers(span[1] - span[0] + 1))


def _scale_and_shift(trace: Trace, gain: Floats, shift: Floats) -> None:
    """The library truncates, which takes half a level off on average."""
    matrix = gain[:, None, None] * np.eye(3, 4)
    matrix[:, :, 3] = shift - 0.499 / 255
    adjustments.multiply(trace, matrix)


@dataclass(eq=False)
class RandomBrightnessContrast(Transform):
    brightness_limit: Span
    contrast_limit: Span

    def _trace(self, trace: Trace, draws: Draws) -> None:
        gain = 1 + draws.uniform(*self.contrast_limit)
        _scale_and_shift(trace, gain, draws.uniform(*self.brightness_limit)[:, None])


@dataclass(eq=False)
class RGBShift(Transform):
    noise_params: Mapping[str, Any]
    approximation: float = 1

    def _trace(self, trace: Trace, draws: Draws) -> None:
        shifts = [draws.uniform(*span) for span in self.noise_params["ranges"]]
        _scale_and_shift(trace, np.ones(len(trace)), np.column_stack(shifts))


@dataclass(eq=False)
class ColorJitter(Transform):
    brightness: Span
    contrast: Span
    saturation: Span
    hue: Span

    def _trace(self, trace: Trace, draws: Draws) -> None:
        if trace.normalised:
            raise UnplannableError("it comes after Normalize")
        if self.hue[0] == self.hue[1]:
            hue = [math.floor(self.hue[0] * _HUES) / _HUES] * 2
        else:
            hue = [max(end - 0.5 / _HUES, -0.5) for end in self.hue]
        transforms.ColorJitter(self.brightness, self.contrast, self.saturation, hue)._trace(
            trace, draws
        )


@dataclass(eq=False)
class HueSaturationValue(Transform):
    hue_shift_limit: Span
    sat_shift_limit: Span
    val_shift_limit: Span

    def _trace(self, trace: Trace, draws: Draws) -> None:
        spans = self.hue_shift_limit, self.sat_shift_limit, self.val_shift_limit
        hue, saturation, value = (draws.uniform(*span) for span in spans)
        trace.queue(Operation.HUE, np.floor(hue) / _HUES)
        trace.queue(Operation.SHIFT_HSV, np.trunc(saturation) / 255, np.trunc(value) / 255)


@dataclass(eq=False)
class RandomGamma(Transform):
    gamma_limit: Span

    def _trace(self, trace: Trace, draws: Draws) -> None:
        trace.queue(Operation.GAMMA, *[draws.uniform(*self.gamma_limit) / 100] * 3, 1.0)


@dataclass(eq=False)
class Solarize(Transform):
    threshold_range: Span

    def _trace(self, trace: Trace, draws: Draws) -> None:
        trace.queue(Operation.SOLARIZE, 255 * draws.uniform(*self.threshold_range))


@dataclass(eq=False)
class Posterize(Transform):
    num_bits: tuple[int, int]

    def __post_init__(self) -> None:
        check.integers("num_bits", self.num_bits, (2,), 0)

    def _trace(self, trace: Trace, draws: Draws) -> None:
        adjustments.posterize(trace, _integers(self.num_bits, draws))


def _blur(trace: Trace, weights: Floats, radius: Integers) -> None:
    weights = weights * (np.arange(weights.shape[1]) <= radius[:, None])
    weights /= 2 * weights.sum(axis=1, keepdims=True) - weights[:, :1]
    adjustments.blur(trace, weights, weights)


@dataclass(eq=False)
class Blur(Transform):
    blur_limit: tuple[int, int]

    def _trace(self, trace: Trace, draws: Draws) -> None:
        radii = [max(side // 2, 1) for side in self.blur_limit]
        _blur(trace, np.ones((len(trace), radii[1] + 1)), _integers(radii, draws))


@dataclass(eq=False)
class GaussianBlur(Transform):
    blur_limit: tuple[int, int]
    sigma_limit: Span

    def _trace(self, trace: Trace, draws: Draws) -> None:
        sigma, side = draws.uniform(*self.sigma_limit), _integers(self.blur_limit, draws)
        by_sigma = 0 if self.blur_limit[0] else int(3.5 * self.sigma_limit[1])
        distances = np.arange(max(self.blur_limit[1] // 2, by_sigma) + 1)
        weights = np.exp(-0.5 * (distances / np.maximum(sigma, 1e-6)[:, None]) ** 2)
        _blur(trace, weights, np.where(side, side // 2, (3.5 * sigma).astype(np.int64)))


@dataclass(eq=False)
class GaussNoise(Transform):
    std_range: Span
    mean_range: Span
    per_channel: bool

    def _trace(self, trace: Trace, draws: Draws) -> None:
        mean, sigma = draws.uniform(*self.mean_range), draws.uniform(*self.std_range)
        source = noise_source(draws, 3 if self.per_channel else 1)
        trace.queue(Operation.NOISE, mean, sigma, True, source)


@dataclass(eq=False)
class CoarseDropout(Transform):
    num_holes_range: tuple[int, int]
    hole_height_range: Span
    hole_width_range: Span
    fill: Any
    fill_mask: Any

    def __post_init__(self) -> None:
        check.numbers("fill", self.fill, (1, 3))

    def _sides(self, span: Span, whole: Integers, draws: Draws) -> Integers:
        if self.hole_height_range[1] < 1:
            return (whole * draws.uniform(*span)).astype(np.int64)
        return _integers((np.minimum(int(span[0]), whole), np.minimum(int(span[1]), whole)), draws)

    def _trace(self, trace: Trace, draws: Draws) -> None:
        if "boxes" in trace.targets or (trace.targets and self.fill_mask is not None):
            raise UnplannableError("it would change the mask or the boxes")
        sizes, holes = trace.sizes, _integers(self.num_holes_range, draws)
        spans = zip((self.hole_width_range, self.hole_height_range), sizes.T, strict=True)
        colour, axes = check.fill_of(self.fill, 0, trace.form).colour, list(spans)
        for hole in range(self.num_holes_range[1]):
            extent = np.column_stack([self._sides(*axis, draws) for axis in axes])
            origin = random_origins(sizes - extent, draws)
            trace.queue(Operation.ERASE, origin, origin + extent, *colour, among=hole < holes)


@dataclass(eq=False)
class Normalize(Transform):
    mean_np: Any
    denominator: Any

    def __post_init__(self) -> None:
        self.mean_np = check.numbers("mean", self.mean_np, (1, 3))
        self.denominator = check.numbers("std", self.denominator, (1, 3))

    def _trace(self, trace: Trace, draws: Draws) -> None:
        gain = np.resize(self.denominator, 3)
        trace.rescale(gain, -gain * np.resize(self.mean_np, 3), torch.float32)
        trace.normalised = True


@dataclass(eq=False)
class ToFloat(Transform):
    max_value: float | None

    def __post_init__(self) -> None:
        require("max_value", self.max_value, None, 255)

    def _trace(self, trace: Trace, draws: Draws) -> None:
        trace.rescale(np.full(3, 1 / peak(torch.uint8)), np.zeros(3), torch.float32)
        trace.white = 1


@dataclass(eq=False)
class ToTensorV2(Transform):
    transpose_mask: bool  # of masks with channels, which ours have not

    def _trace(self, trace: Trace, draws: Draws) -> None:
        trace.form = replace(trace.form, kind="tensor")
