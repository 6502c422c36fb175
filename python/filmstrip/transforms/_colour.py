"""Transforms that change colours and tones."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from filmstrip._draws import Draws
from filmstrip._errors import ArgumentError, check_choice, check_integer
from filmstrip.transforms import _arguments as check
from filmstrip.transforms._arguments import Span
from filmstrip.transforms._base import Sometimes, Transform
from filmstrip.transforms._steps.operations import Operation
from filmstrip.transforms._tracing import adjustments
from filmstrip.transforms._tracing.adjustments import BRIGHTNESS, CONTRAST, SATURATION
from filmstrip.transforms._tracing.form import peak
from filmstrip.transforms._tracing.trace import Trace


@dataclass(eq=False)
class ColorJitter(Transform):
    """Changes brightness, contrast, saturation and hue at random, in a random order."""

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
        grey = trace.grey()
        for chosen in places.argsort(axis=1).T:
            amount = amounts[np.arange(len(trace)), chosen]
            trace.queue_one_of(operations, chosen, np.column_stack([amount, 1 - amount]), grey=grey)


@dataclass(eq=False)
class Grayscale(Transform):
    """Makes the image grey, in one channel or in three equal ones."""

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
    """Raises values from 0 to 1 to a power, and multiplies by `gain`.

    The power's logarithm is uniform within `gamma`. It is drawn once, or for each channel.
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
    """Inverts the values from `threshold` up, with probability `p`."""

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
