"""timm's RandomErasing, which may erase several boxes, and has three kinds of fill."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from filmstrip._draws import Draws
from filmstrip.transforms._base import Transform
from filmstrip.transforms._effects import random_boxes
from filmstrip.transforms._steps.operations import Operation, noise_source
from filmstrip.transforms._tracing.form import UnplannableError
from filmstrip.transforms._tracing.trace import Trace


@dataclass(eq=False)
class RandomErasing(Transform):
    probability: float
    min_area: float
    max_area: float
    log_aspect_ratio: tuple[float, float]
    min_count: int
    max_count: int
    rand_color: bool
    per_pixel: bool
    mode: str  # the two above are made from it
    num_splits: int  # this and the next matter only when timm is given a whole batch
    device: Any

    def _trace(self, trace: Trace, draws: Draws) -> None:
        if not trace.form.dtype.is_floating_point:
            raise UnplannableError("it comes before the image has become floats")
        trace.sometimes(self.probability, self._apply, draws)

    def _apply(self, trace: Trace, draws: Draws) -> None:
        counts = self.min_count + draws.integers(self.max_count - self.min_count + 1)
        scale, ratio = (self.min_area, self.max_area), np.exp(self.log_aspect_ratio).tolist()
        channels = trace.form.channels
        for turn in range(self.max_count):
            box, found = random_boxes(trace.sizes, scale, ratio, draws, np.maximum(counts, 1))
            found &= turn < counts
            if self.per_pixel:
                source = noise_source(draws, channels)
                trace.queue(Operation.ERASE_WITH_NOISE, box, source, among=found)
            else:
                colour = np.column_stack(
                    [draws.normal() for _ in range(channels)] * (3 // channels)
                )
                trace.queue(Operation.ERASE, box, colour * self.rand_color, among=found)
