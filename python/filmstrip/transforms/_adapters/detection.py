"""torchvision's transforms for detection. The fields are named like its attributes."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from filmstrip._draws import Draws
from filmstrip.transforms import _arguments as check
from filmstrip.transforms._adapters.standing_in import Whole
from filmstrip.transforms._arguments import FillArgument, Span
from filmstrip.transforms._base import Sometimes, Transform
from filmstrip.transforms._colour import ColorJitter
from filmstrip.transforms._containers import RandomApply, RandomChoice
from filmstrip.transforms._tracing import adjustments
from filmstrip.transforms._tracing.form import Form
from filmstrip.transforms._tracing.matrices import Flags, Floats, Integers, frames
from filmstrip.transforms._tracing.trace import Trace

_ROUNDS = 100  # torchvision tries for ever; we then leave the image uncropped


@dataclass(eq=False)
class RandomChannelPermutation(Transform):
    def _trace(self, trace: Trace, draws: Draws) -> None:
        adjustments.multiply(trace, np.eye(3, 4)[draws.random(3).argsort(axis=1)], clips=False)


def photometric_distort(
    brightness: Span | None,
    contrast: Span | None,
    saturation: Span | None,
    hue: Span | None,
    p: float,
) -> Whole:
    def sometimes(**span: Span | None) -> RandomApply:
        return RandomApply([ColorJitter(**span)], p)

    spread, colour = (
        sometimes(contrast=contrast),
        [sometimes(saturation=saturation), sometimes(hue=hue)],
    )
    either_order = RandomChoice([Whole([spread, *colour]), Whole([*colour, spread])])
    return Whole(
        [
            sometimes(brightness=brightness),
            either_order,
            RandomApply([RandomChannelPermutation()], p),
        ]
    )


@dataclass(eq=False)
class RandomZoomOut(Sometimes):
    fill: FillArgument
    side_range: Span
    p: float

    def __post_init__(self) -> None:
        super().__post_init__()
        check.fill_of(self.fill, 0, Form())

    def _apply(self, trace: Trace, draws: Draws) -> None:
        sizes, factor = trace.sizes, draws.uniform(*check.span("side_range", self.side_range, 1))
        size = (sizes * factor[:, None]).astype(np.int64)
        margin = ((size - sizes) * draws.random(2)).astype(np.int64)
        fill = check.fill_of(self.fill, check.mask_fill_of(self.fill), trace.form)
        trace.pad(-margin, size, fill, "constant", always=True)


@dataclass(eq=False)
class RandomIoUCrop(Transform):
    """Crops to a window that overlaps some box enough, and drops boxes whose centres it lacks."""

    min_scale: float
    max_scale: float
    min_aspect_ratio: float
    max_aspect_ratio: float
    options: Sequence[float]
    trials: int

    def __post_init__(self) -> None:
        check.span("min_scale and max_scale", (self.min_scale, self.max_scale), 0, 1)

    def _trace(self, trace: Trace, draws: Draws) -> None:
        own, sizes, draws = trace.boxes(), trace.sizes, draws.fork()
        boxes = np.zeros((len(own), max([1, *map(len, own)]), 4))  # no window holds the padding
        for padded, each in zip(boxes, own, strict=True):
            padded[: len(each)] = each
        windows, searching = frames(sizes), np.arange(len(sizes))
        for _ in range(_ROUNDS):
            least: Floats = np.take(self.options, draws.integers(len(self.options)))
            searching, draws, least = searching[least < 1], draws[least < 1], least[least < 1]
            if not len(searching):
                break
            trials, shaped = self._windows(sizes[searching], draws)
            good = shaped & (_best_overlaps(trials, boxes[searching]) >= least[:, None])
            found = np.asarray(good.any(axis=1))
            windows[searching[found]] = trials[found, good[found].argmax(axis=1)]
            searching, draws = searching[~found], draws[~found]
        trace.sieve(window=windows)
        trace.crop(windows[:, :2], windows[:, 2:] - windows[:, :2])

    def _windows(self, sizes: Integers, draws: Draws) -> tuple[Integers, Flags]:
        """Each sample's trials, and which of them have an allowed shape."""
        scales, places = draws.random(4 * self.trials).reshape(-1, 2, self.trials, 2).swapaxes(0, 1)
        scales = self.min_scale + (self.max_scale - self.min_scale) * scales
        extent = (sizes[:, None] * scales).astype(np.int64)
        origin = ((sizes[:, None] - extent) * places).astype(np.int64)
        width, height = extent[..., 0], extent[..., 1]
        shaped = (self.min_aspect_ratio * height <= width) & (
            width <= self.max_aspect_ratio * height
        )
        return np.concatenate([origin, origin + extent], axis=2), shaped


def _best_overlaps(windows: Integers, boxes: Floats) -> Floats:
    """For each window, the greatest IoU of the boxes whose centres it holds, or else -1."""
    low, high = windows[:, :, None, :2], windows[:, :, None, 2:]
    start, end = boxes[:, None, :, :2], boxes[:, None, :, 2:]
    held = ((2 * low < start + end) & (start + end < 2 * high)).all(axis=3)
    common = (np.minimum(high, end) - np.maximum(low, start)).clip(0).prod(axis=3)
    union = (high - low).prod(axis=3) + (end - start).prod(axis=3) - common
    return np.asarray(np.where(held, common / np.maximum(union, 1e-12), -1).max(axis=2))
