"""timm's crops and resizes."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from filmstrip._draws import Draws
from filmstrip._errors import check_choice
from filmstrip._plan import Filter
from filmstrip.transforms import _arguments as check
from filmstrip.transforms._arguments import IGNORE, FillArgument, Size, Span
from filmstrip.transforms._base import Transform
from filmstrip.transforms._containers import RandomChoice
from filmstrip.transforms._crops import Pad, RandomResizedCrop, central_origins, random_origins
from filmstrip.transforms._steps.operations import PADDING_MODES
from filmstrip.transforms._tracing.form import Form
from filmstrip.transforms._tracing.matrices import Flags, Integers, pairs
from filmstrip.transforms._tracing.trace import Trace


def filters_of(interpolation: Any) -> tuple[Filter, ...]:
    """timm draws evenly from a list."""
    choices = interpolation if isinstance(interpolation, list | tuple) else [interpolation]
    return tuple(map(check.filter_of, choices))


def random_resized_crop(size: Size, scale: Any, ratio: Any, interpolation: Any) -> Transform:
    crops = [
        RandomResizedCrop(size, scale, ratio, each.name.lower())
        for each in filters_of(interpolation)
    ]
    return RandomChoice(crops) if len(crops) > 1 else crops[0]


def trim_border(border_size: int) -> Pad:
    return Pad(-check.integers("border_size", border_size, (1,), 0)[0])


@dataclass(eq=False)
class ResizeKeepRatio(Transform):
    size: Sequence[int]
    interpolation: Any
    longest: float
    random_scale_prob: float
    random_scale_range: Span
    random_scale_area: bool
    random_aspect_prob: float
    random_aspect_range: Span

    def __post_init__(self) -> None:
        filters_of(self.interpolation)

    def _trace(self, trace: Trace, draws: Draws) -> None:
        sizes, kinds = trace.sizes, filters_of(self.interpolation)
        ratios = sizes / np.array(self.size[::-1])
        ratio = ratios.max(axis=1) * self.longest + ratios.min(axis=1) * (1 - self.longest)
        scale = draws.uniform(*check.positive_span("scale", self.random_scale_range))
        scale = scale**-0.5 if self.random_scale_area else scale
        scale = np.where(draws.chance(self.random_scale_prob), scale, 1)
        aspect = draws.uniform(*np.log(check.positive_span("ratio", self.random_aspect_range)))
        stretch = np.where(draws.chance(self.random_aspect_prob), np.exp(aspect / 2), 1)
        factors = np.column_stack([scale * stretch, scale / stretch])
        size = np.rint(sizes * factors / ratio[:, None]).astype(np.int64).clip(1)

        def resize(number: int, members: Flags, _: Draws) -> None:
            trace.resize(size[members], kinds[number], True, None)

        trace.split(draws.integers(len(kinds)), len(kinds), resize, draws)


@dataclass(eq=False)
class CenterCropOrPad(Transform):
    size: Size
    fill: FillArgument
    padding_mode: str

    def __post_init__(self) -> None:
        check.fill_of(self.fill, IGNORE, Form())
        check_choice("padding_mode", self.padding_mode, PADDING_MODES)

    def _origins(self, slack: Integers, draws: Draws) -> Integers:
        return central_origins(slack)

    def _trace(self, trace: Trace, draws: Draws) -> None:
        height, width = check.height_and_width("size", self.size)
        size, fill = pairs(width, height, len(trace)), check.fill_of(self.fill, IGNORE, trace.form)
        trace.pad(
            self._origins(trace.sizes - size, draws), size, fill, self.padding_mode, always=True
        )


class RandomCropOrPad(CenterCropOrPad):
    def _origins(self, slack: Integers, draws: Draws) -> Integers:
        return np.asarray(np.sign(slack) * random_origins(np.abs(slack), draws))
