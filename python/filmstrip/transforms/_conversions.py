"""Transforms that change the type or the range of the pixels, or nothing at all."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch

from filmstrip._draws import Draws
from filmstrip._errors import ArgumentError, check_choice
from filmstrip._plan import WARP_DTYPES
from filmstrip._planning.form import JUST_UNDER_256, UnplannableError
from filmstrip._planning.trace import Trace
from filmstrip.transforms import _arguments as check
from filmstrip.transforms._base import Transform

_DTYPES = (*WARP_DTYPES, torch.float64)


def _cast(trace: Trace, dtype: torch.dtype, *, scale: bool) -> None:
    present = trace.form.dtype
    if trace.form.kind == "pil" or dtype == present:
        return
    gain = 1.0
    if scale and dtype.is_floating_point != present.is_floating_point:
        gain = 1 / 255 if dtype.is_floating_point else JUST_UNDER_256
    if dtype.is_floating_point != present.is_floating_point:
        trace.white = (1 if scale else 255) if dtype.is_floating_point else None
    trace.rescale(np.full(3, gain), np.zeros(3), dtype)


@dataclass(eq=False)
class Identity(Transform):
    """Changes nothing."""

    def _trace(self, trace: Trace, draws: Draws) -> None:
        pass


@dataclass(eq=False)
class PILToTensor(Transform):
    """Makes a PIL image a uint8 tensor."""

    def _trace(self, trace: Trace, draws: Draws) -> None:
        if trace.form.kind == "pil":
            trace.form = replace(trace.form, kind="tensor")


@dataclass(eq=False)
class ToTensor(Transform):
    """Makes a PIL image a float32 tensor from 0 to 1."""

    def _trace(self, trace: Trace, draws: Draws) -> None:
        if trace.form.kind in ("pil", "array"):
            trace.form = replace(trace.form, kind="tensor")
            _cast(trace, torch.float32, scale=True)


@dataclass(eq=False)
class ToImage(Transform):
    """Makes the image a tensor without scaling it. Python code gets a `tv_tensors.Image`."""

    def _trace(self, trace: Trace, draws: Draws) -> None:
        trace.form = replace(trace.form, kind="tv_tensor")


@dataclass(eq=False)
class ToPureTensor(Transform):
    """Makes a `tv_tensors.Image` a plain tensor."""

    def _trace(self, trace: Trace, draws: Draws) -> None:
        if trace.form.kind == "tv_tensor":
            trace.form = replace(trace.form, kind="tensor")


@dataclass(eq=False)
class ToDtype(Transform):
    """Casts a tensor.

    Args:
        dtype: uint8 or a floating-point type, or a dict of them by the type of the input.
        scale: make 0 to 255 in uint8 correspond to 0 to 1 in floating point.
    """

    dtype: torch.dtype | Mapping[Any, torch.dtype | None]
    scale: bool = False

    def __post_init__(self) -> None:
        if not isinstance(self.dtype, Mapping):
            check_choice("dtype", self.dtype, _DTYPES)

    def _trace(self, trace: Trace, draws: Draws) -> None:
        dtype = check.entry_for(self.dtype, trace.form.type_name)
        if dtype not in (None, *_DTYPES):
            raise UnplannableError(f"an image's dtype must be one of {_DTYPES}, not {dtype!r}")
        if dtype is not None:
            _cast(trace, dtype, scale=self.scale)


@dataclass(eq=False)
class ConvertImageDtype(Transform):
    """Casts a tensor to `dtype`, so that 255 in uint8 corresponds to 1 in floating point."""

    dtype: torch.dtype = torch.float32

    def __post_init__(self) -> None:
        check_choice("dtype", self.dtype, _DTYPES)

    def _trace(self, trace: Trace, draws: Draws) -> None:
        _cast(trace, self.dtype, scale=True)


@dataclass(eq=False)
class Normalize(Transform):
    """Subtracts a mean from each channel of a float tensor, and divides by a deviation.

    Args:
        mean: one number for each channel, or one for all.
        std: likewise.
        inplace: taken as in torchvision. The input is never changed.
    """

    mean: Sequence[float]
    std: Sequence[float]
    inplace: bool = False

    def __post_init__(self) -> None:
        self.mean = check.numbers("mean", self.mean, (1, 3))
        self.std = check.numbers("std", self.std, (1, 3))
        if 0 in self.std:
            raise ArgumentError(f"std must hold no zero, not {self.std}")

    def _trace(self, trace: Trace, draws: Draws) -> None:
        form = trace.form
        if not form.dtype.is_floating_point:
            held = "a PIL image" if form.kind == "pil" else "a uint8 tensor"
            raise ArgumentError(
                f"Normalize needs a float tensor, but gets {held}. Put ToTensor(), or ToImage() "
                "and ToDtype(torch.float32, scale=True), before it"
            )
        mean = np.array(check.per_channel("mean", self.mean, form))
        std = np.array(check.per_channel("std", self.std, form))
        trace.rescale(1 / std, -mean / std, form.dtype)
        trace.normalised = True


@dataclass(eq=False)
class SanitizeBoundingBoxes(Transform):
    """Drops boxes with a side under `min_size` or an area under `min_area`, and their classes."""

    min_size: float = 1.0
    min_area: float = 1.0

    def __post_init__(self) -> None:
        check.number("min_size", self.min_size, 1)
        check.number("min_area", self.min_area, 1)

    def _trace(self, trace: Trace, draws: Draws) -> None:
        trace.filter_boxes(sides=(self.min_size, self.min_size), area=self.min_area)


# These stand for steps of more than one other library.


@dataclass(eq=False)
class ToArray(Transform):
    """`numpy.array` of a PIL image."""

    def _trace(self, trace: Trace, draws: Draws) -> None:
        if trace.form.kind not in ("pil", "array") or trace.form.channels != 3:
            raise UnplannableError("it needs an RGB image of PIL's")
        trace.form = replace(trace.form, kind="array")


@dataclass(eq=False)
class BoxFormat(Transform):
    """Chooses the format in which boxes are handed over. Until then they stay XYXY."""

    name: str

    def _trace(self, trace: Trace, draws: Draws) -> None:
        trace.form = replace(trace.form, box_format=self.name)
