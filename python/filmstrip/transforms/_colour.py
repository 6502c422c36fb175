"""Transforms that change pixels where they are: colours and tones, blur, noise and erasing."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike

from filmstrip._draws import Draws
from filmstrip._errors import ArgumentError, check_choice, check_integer
from filmstrip._planning import adjustments
from filmstrip._planning.adjustments import BRIGHTNESS, CONTRAST, SATURATION
from filmstrip._planning.form import peak
from filmstrip._planning.matrices import Flags, Floats, Integers
from filmstrip._planning.steps import Operation, noise_source
from filmstrip._planning.trace import Trace
from filmstrip.transforms import _arguments as check
from filmstrip.transforms._arguments import Size, Span
from filmstrip.transforms._base import Sometimes, Transform
from filmstrip.transforms._geometry import random_extents, random_origins


@dataclass(eq=False)
class ColorJitter(Transform):
    """Changes brightness, contrast, saturation and hue at random, in a random order.

    Args:
        brightness: the factor's (min, max), or one number x for (1 - x, 1 + x).
        contrast: likewise.
        saturation: likewise.
        hue: the (min, max) share of a full turn, within 0.5 of 0, or one number x for (-x, x).
    """

    brightness: Span | None = None
    contrast: Span | None = None
    saturation: Span | None = None
    hue: Span | None = None

    def __post_init__(self) -> None:
        self._factors()
        self._turns()

    def _factors(self) -> dict[Operation, tuple[float, float]]:
        names = {BRIGHTNESS: "brightness", CONTRAST: "contrast", SATURATION: "saturation"}
        given = {kind: name for kind, name in names.items() if getattr(self, name) is not None}
        spans = {k: check.span_about(name, getattr(self, name), 1, 0) for k, name in given.items()}
        return {kind: span for kind, span in spans.items() if span != (1, 1)}

    def _turns(self) -> tuple[float, float]:
        return check.span_about("hue", 0 if self.hue is None else self.hue, 0, -0.5, 0.5)

    def _trace(self, trace: Trace, draws: Draws) -> None:
        spans, turns = self._factors(), self._turns()
        if len(spans) < 2 and not any(turns):
            for kind, span in spans.items():
                adjustments.blend(trace, draws.uniform(*span), kind, clips=span[1] > 1)
            return
        operations, places = list(spans), draws.random(len(spans)).argsort(axis=1)
        amounts = np.column_stack([draws.uniform(*span) for span in (*spans.values(), turns)])
        hue_at = draws.integers(len(spans) + 1)
        if any(turns):
            operations.append(Operation.HUE)
            places = np.column_stack([places + (places >= hue_at[:, None]), hue_at])
        grey = trace.next_grey()
        for chosen in places.argsort(axis=1).T:
            amount = amounts[np.arange(len(trace)), chosen]
            trace.queue_one_of(operations, chosen, np.column_stack([amount, 1 - amount]), grey=grey)


@dataclass(eq=False)
class Grayscale(Transform):
    """Makes the image grey.

    Args:
        num_output_channels: 1, or 3 for three equal channels.
    """

    num_output_channels: int = 1

    def __post_init__(self) -> None:
        check_choice("num_output_channels", self.num_output_channels, (1, 3))

    def _trace(self, trace: Trace, draws: Draws) -> None:
        adjustments.grayscale(trace)
        trace.form = replace(trace.form, channels=self.num_output_channels)


@dataclass(eq=False)
class RGB(Transform):
    """Gives a grey image three channels."""

    def _trace(self, trace: Trace, draws: Draws) -> None:
        trace.form = replace(trace.form, channels=3)


@dataclass(eq=False)
class RandomGrayscale(Sometimes):
    """Makes the image grey with probability `p`, and keeps its number of channels."""

    p: float = 0.1

    def _apply(self, trace: Trace, draws: Draws) -> None:
        adjustments.grayscale(trace)


@dataclass(eq=False)
class RandomGamma(Sometimes):
    """Raises values from 0 to 1 to a random power, as `adjust_gamma` does.

    Args:
        gamma: the power's (min, max). Its logarithm is uniform.
        gain: what the result is multiplied by.
        per_channel: draw a power for each channel, and not one for the image.
        p: the probability that a sample gets it.
    """

    gamma: Span = (2 / 3, 3 / 2)
    gain: float = 1.0
    per_channel: bool = False
    p: float = 1.0

    def __post_init__(self) -> None:
        super().__post_init__()
        self.gamma = check.positive_span("gamma", self.gamma)
        check.number("gain", self.gain, 0)

    def _apply(self, trace: Trace, draws: Draws) -> None:
        low, high = check.positive_span("gamma", self.gamma)
        count = trace.form.channels if self.per_channel else 1
        exponents = low * (high / low) ** draws.random(count)
        trace.queue(Operation.GAMMA, exponents.repeat(3 // count, axis=1), self.gain)


@dataclass(eq=False)
class RandomInvert(Sometimes):
    """Makes a negative, with probability `p`."""

    p: float = 0.5

    def _apply(self, trace: Trace, draws: Draws) -> None:
        adjustments.invert(trace)


@dataclass(eq=False)
class RandomSolarize(Sometimes):
    """Inverts the brighter values.

    Args:
        threshold: the lowest value that is inverted: up to 255 for bytes, and 1 for floats.
        p: the probability that a sample gets it.
    """

    threshold: float
    p: float = 0.5

    def __post_init__(self) -> None:
        super().__post_init__()
        check.number("threshold", self.threshold)

    def _apply(self, trace: Trace, draws: Draws) -> None:
        white = peak(trace.form.dtype)
        if self.threshold > white and trace.form.kind != "pil":
            raise ArgumentError(
                f"RandomSolarize's threshold must be at most {white} for a {trace.form.dtype} "
                f"tensor, not {self.threshold}"
            )
        trace.queue(Operation.SOLARIZE, float(self.threshold))


@dataclass(eq=False)
class RandomPosterize(Sometimes):
    """Keeps only the highest `bits` of each value, with probability `p`."""

    bits: int
    p: float = 0.5

    def __post_init__(self) -> None:
        super().__post_init__()
        check_integer("bits", self.bits, 0, 8)

    def _apply(self, trace: Trace, draws: Draws) -> None:
        adjustments.posterize(trace, self.bits)


@dataclass(eq=False)
class RandomAutocontrast(Sometimes):
    """Stretches each channel over the whole range, with probability `p`."""

    p: float = 0.5

    def _apply(self, trace: Trace, draws: Draws) -> None:
        trace.stretch(Operation.AUTOCONTRAST)


@dataclass(eq=False)
class RandomEqualize(Sometimes):
    """Flattens each channel's histogram, with probability `p`."""

    p: float = 0.5

    def _apply(self, trace: Trace, draws: Draws) -> None:
        trace.stretch(Operation.EQUALIZE)


@dataclass(eq=False)
class RandomChannelPermutation(Transform):
    """Puts the three channels into a random order. It stands for other libraries' steps."""

    def _trace(self, trace: Trace, draws: Draws) -> None:
        if trace.form.channels == 3:
            adjustments.multiply(trace, np.eye(3, 4)[draws.random(3).argsort(axis=1)], clips=False)


_REACH = 4  # in sigmas; all the weight beyond is under a fiftieth of one level in 255


def _gaussian(sigma: Floats, radius: int) -> Floats:
    """Weights from the centre outwards."""
    weights = np.exp(-0.5 * (np.arange(radius + 1) / sigma[:, None]) ** 2)
    return np.asarray(weights / (2 * weights.sum(axis=1, keepdims=True) - 1))


@dataclass(eq=False)
class GaussianBlur(Transform):
    """Blurs with a Gaussian of random width.

    Args:
        kernel_size: an odd number, or an odd (width, height).
        sigma: the deviation's (min, max) in pixels, or one number.
    """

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
    """Adds normal noise to each value.

    Args:
        mean: the noise's mean, as a share of white, whatever the image's type.
        sigma: its deviation, likewise.
        clip: keep the result between black and white.
    """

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
    """Overwrites a random box.

    Args:
        p: the probability that a sample gets it.
        scale: the (min, max) share of the image's area that the box covers.
        ratio: the (min, max) of the box's height over its width.
        value: one number, one for each channel, or "random" for normal noise.
        inplace: taken as in torchvision. The input is never changed.
    """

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
