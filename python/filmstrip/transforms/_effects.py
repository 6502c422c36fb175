"""Transforms that blur, sharpen, add noise or erase."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from filmstrip._draws import Draws
from filmstrip._errors import ArgumentError, check_choice
from filmstrip.transforms import _arguments as check
from filmstrip.transforms._arguments import Size, Span
from filmstrip.transforms._base import Sometimes, Transform
from filmstrip.transforms._crops import random_extents, random_origins
from filmstrip.transforms._steps.operations import Operation, noise_source
from filmstrip.transforms._tracing import adjustments
from filmstrip.transforms._tracing.matrices import Flags, Floats, Integers
from filmstrip.transforms._tracing.trace import Trace

_REACH = 4  # in sigmas; all the weight beyond is under a fiftieth of one level in 255


def _gaussian(sigma: Floats, radius: int) -> Floats:
    """Weights from the centre outwards."""
    weights = np.exp(-0.5 * (np.arange(radius + 1) / sigma[:, None]) ** 2)
    return np.asarray(weights / (2 * weights.sum(axis=1, keepdims=True) - 1))


@dataclass(eq=False)
class GaussianBlur(Transform):
    """Blurs with a random `sigma`, over an odd `kernel_size`: one number or (width, height)."""

    kernel_size: Size
    sigma: Span = (0.1, 2.0)

    def __post_init__(self) -> None:
        self.sigma = check.positive_span("sigma", self.sigma)
        if any(side % 2 == 0 for side in check.height_and_width("kernel_size", self.kernel_size)):
            raise ArgumentError(f"kernel_size must be odd, not {self.kernel_size!r}")

    def _trace(self, trace: Trace, draws: Draws) -> None:
        low, high = check.positive_span("sigma", self.sigma)
        radii = np.array(check.height_and_width("kernel_size", self.kernel_size)) // 2
        if (trace.sizes <= radii).any():
            raise ArgumentError(
                f"GaussianBlur's kernel_size of {self.kernel_size} needs images larger than "
                f"{radii[0]}x{radii[1]}"
            )
        sigma = draws.uniform(low, high)
        across, down = (_gaussian(sigma, min(radius, math.ceil(_REACH * high))) for radius in radii)
        adjustments.blur(trace, across, down)


@dataclass(eq=False)
class RandomAdjustSharpness(Sometimes):
    """With probability `p`, blurs (a factor under 1) or sharpens (over 1)."""

    sharpness_factor: float
    p: float = 0.5

    def __post_init__(self) -> None:
        super().__post_init__()
        check.number("sharpness_factor", self.sharpness_factor, 0)

    def _apply(self, trace: Trace, draws: Draws) -> None:
        adjustments.sharpen(trace, float(self.sharpness_factor))


@dataclass(eq=False)
class GaussianNoise(Transform):
    """Adds normal noise. `mean` and `sigma` are shares of white, whatever the image's type."""

    mean: float = 0.0
    sigma: float = 0.1
    clip: bool = True

    def __post_init__(self) -> None:
        check.number("mean", self.mean)
        check.number("sigma", self.sigma, 0)

    def _trace(self, trace: Trace, draws: Draws) -> None:
        source = noise_source(draws, trace.form.channels)
        trace.queue(Operation.NOISE, float(self.mean), float(self.sigma), bool(self.clip), source)


def random_boxes(
    sizes: Integers,
    scale: Sequence[float],
    ratio: Sequence[float],
    draws: Draws,
    parts: ArrayLike = 1,
) -> tuple[Integers, Flags]:
    """Boxes to erase, and whether each was found. This ratio is height over width."""
    extent, found = random_extents(sizes[:, ::-1], scale, ratio, draws, margin=1, parts=parts)
    origin = random_origins(sizes - extent[:, ::-1], draws)
    return np.concatenate([origin, origin + extent[:, ::-1]], axis=1), found


@dataclass(eq=False)
class RandomErasing(Sometimes):
    """With probability `p`, sets a random box to `value`, or to normal noise for "random"."""

    p: float = 0.5
    scale: Sequence[float] = (0.02, 0.33)
    ratio: Sequence[float] = (0.3, 3.3)
    value: float | Sequence[float] | str = 0.0
    inplace: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        self.scale = check.span("scale", self.scale, 0, 1)
        self.ratio = check.positive_span("ratio", self.ratio)
        if isinstance(self.value, str):
            check_choice("a value that is text", self.value, ("random",))
        else:
            check.numbers("value", self.value, (1, 3))

    def _apply(self, trace: Trace, draws: Draws) -> None:
        box, found = random_boxes(trace.sizes, self.scale, self.ratio, draws)
        if isinstance(self.value, str):
            source = noise_source(draws, trace.form.channels)
            trace.queue(Operation.ERASE_WITH_NOISE, box, source, among=found)
        else:
            colour = check.per_channel(
                "value", check.numbers("value", self.value, (1, 3)), trace.form
            )
            trace.queue(Operation.ERASE, box, *colour, among=found)
