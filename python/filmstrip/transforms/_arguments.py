"""Checks on the transforms' arguments, which take the shapes that torchvision's do."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from enum import Enum
from numbers import Real
from typing import Any

import numpy as np

from filmstrip._errors import ArgumentError, check_choice, check_integer
from filmstrip._plan import Filter
from filmstrip._planning.form import MASK_TYPE, Fill, Form, MaskFill, type_name
from filmstrip._planning.matrices import Integers, pairs

Size = int | Sequence[int]
Span = float | Sequence[float]
Interpolation = str | int | Enum
FillArgument = float | Sequence[float] | Mapping[Any, float | Sequence[float] | None] | None
MaskFillArgument = float | Mapping[str, float] | MaskFill | None


_FILTERS = {
    "nearest": Filter.NEAREST,
    "nearest-exact": Filter.NEAREST,
    "bilinear": Filter.BILINEAR,
    "bicubic": Filter.BICUBIC,
}
_RESIZE_FILTERS = _FILTERS | {"lanczos": Filter.LANCZOS, "box": Filter.BOX, "area": Filter.AREA}
_PIL_FILTERS = {0: "nearest", 1: "lanczos", 2: "bilinear", 3: "bicubic", 4: "box"}


class InterpolationMode(Enum):
    """The filters for resampling. Transforms also take their names, or torchvision's or PIL's."""

    NEAREST = "nearest"
    NEAREST_EXACT = "nearest-exact"
    BILINEAR = "bilinear"
    BICUBIC = "bicubic"
    LANCZOS = "lanczos"
    BOX = "box"
    AREA = "area"  # OpenCV's INTER_AREA


def number(name: str, value: object, low: float = -math.inf, high: float = math.inf) -> float:
    if isinstance(value, Real) and math.isfinite(value) and low <= float(value) <= high:
        return float(value)
    if high < math.inf:
        raise ArgumentError(f"{name} must be a number from {low} to {high}, not {value!r}")
    bound = f" of at least {low}" if low > -math.inf else ""
    raise ArgumentError(f"{name} must be a finite number{bound}, not {value!r}")


def _listed(name: str, value: Any, lengths: Sequence[int]) -> list[Any]:
    plain = value.tolist() if hasattr(value, "tolist") else value
    values = list(plain) if isinstance(plain, Sequence) and not isinstance(plain, str) else [plain]
    if len(values) not in lengths:
        raise ArgumentError(f"{name} takes {' or '.join(map(str, lengths))} values, not {value!r}")
    return values


def numbers(
    name: str, value: object, lengths: Sequence[int], low: float = -math.inf, high: float = math.inf
) -> tuple[float, ...]:
    return tuple(number(name, item, low, high) for item in _listed(name, value, lengths))


def integers(name: str, value: object, lengths: Sequence[int], low: int) -> tuple[int, ...]:
    return tuple(check_integer(name, item, low) for item in _listed(name, value, lengths))


def span(
    name: str, value: object, low: float = -math.inf, high: float = math.inf
) -> tuple[float, float]:
    """A (min, max) pair."""
    first, last = numbers(name, value, (2,), low, high)
    if first > last:
        raise ArgumentError(f"{name} must be (min, max) in that order, not {value!r}")
    return first, last


def positive_span(name: str, value: object) -> tuple[float, float]:
    """A (min, max) pair above zero, or one number for both."""
    pair = span(name, (numbers(name, value, (1, 2)) * 2)[:2])
    if pair[0] <= 0:
        raise ArgumentError(f"{name} must be above 0, not {value!r}")
    return pair


def span_about(
    name: str, value: object, centre: float, low: float = -math.inf, high: float = math.inf
) -> tuple[float, float]:
    """A (min, max) pair, or one number for the reach on each side of `centre`."""
    if isinstance(value, Real):
        reach = number(name, value, 0, high - centre)
        return max(centre - reach, low), centre + reach
    return span(name, value, low, high)


def height_and_width(name: str, value: object) -> tuple[int, int]:
    sides = integers(name, value, (1, 2), 1)
    return sides[0], sides[-1]


def sizes(size: object, count: int) -> Integers:
    """A (width, height) for each sample, from torchvision's (height, width) or one side."""
    return pairs(*height_and_width("size", size)[::-1], count)


def filter_of(interpolation: object, *, warping: bool = False) -> Filter:
    """Takes a name, an InterpolationMode (ours or torchvision's) or one of PIL's constants.

    As in PIL, there are fewer filters for `warping` than for resizing.
    """
    name = interpolation.value if isinstance(interpolation, Enum) else interpolation
    if isinstance(name, int):
        name = _PIL_FILTERS.get(name, name)
    check_choice("interpolation", name, _FILTERS if warping else _RESIZE_FILTERS)
    return _RESIZE_FILTERS[str(name)]


def per_channel(name: str, values: Sequence[float], form: Form) -> tuple[float, ...]:
    """Three values, from one for all channels or one for each."""
    if len(values) > form.channels:
        raise ArgumentError(f"{name} has {len(values)} values, but the image has 1 channel")
    return (*values, *values, *values)[:3]


def entry_for(setting: Any, name: str, default: Any = None) -> Any:
    """Looks up a setting that, as in torchvision's v2, may be a dict by type with "others"."""
    if not isinstance(setting, Mapping):
        return setting
    by_name = {type_name(key): value for key, value in setting.items()}
    return by_name.get(name, by_name.get("others", default))


def fill_of(fill: FillArgument, mask_fill: MaskFillArgument, form: Form) -> Fill:
    colour = entry_for(fill, form.type_name)
    values = per_channel("fill", numbers("fill", 0 if colour is None else colour, (1, 3)), form)
    if not form.dtype.is_floating_point:
        values = tuple(np.clip(np.trunc(values), 0, 255).tolist())
    if isinstance(fill, Mapping) and MASK_TYPE in map(type_name, fill):
        mask_fill = mask_fill_of(fill)
    return Fill(values, _checked_mask_fill(mask_fill))


def _checked_mask_fill(mask_fill: MaskFillArgument) -> MaskFill:
    def checked(value: Any) -> Any:
        if isinstance(value, Real):
            return value
        raise ArgumentError(
            f"mask_fill must be a number, or a dict of numbers by column, not {mask_fill!r}"
        )

    if mask_fill is None or isinstance(mask_fill, MaskFill):
        return mask_fill or MaskFill()
    if isinstance(mask_fill, Mapping):
        return MaskFill(by_column=tuple((name, checked(each)) for name, each in mask_fill.items()))
    return MaskFill(checked(mask_fill))


def mask_fill_of(fill: FillArgument) -> MaskFill:
    """What another library fills masks with, given a `fill` in torchvision's manner."""
    value = entry_for(fill, MASK_TYPE)
    first = 0 if value is None else _listed("fill", value, (1, 3))[0]
    return _checked_mask_fill(first)._replace(truncates=True)
