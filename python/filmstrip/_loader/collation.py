"""Cuts batches into samples, joins samples into batches, and splits batches into smaller ones."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor
from torch.utils.data import default_collate

from filmstrip._errors import ArgumentError
from filmstrip._loader.piece import WARPED_COLUMNS, Values
from filmstrip._loader.transfer import rebuild

_PYTHON_SCALARS = (torch.int64, torch.float64, torch.bool)


def entry(column: Tensor | Sequence[Any], sample: int) -> Any:
    """One sample's value. A number comes as Python's own, where that collates to the same type."""
    if isinstance(column, Tensor) and column.ndim == 1:
        return column[sample].item() if column.dtype in _PYTHON_SCALARS else column.numpy()[sample]
    return column[sample]


def cut(values: Values, sample: int) -> Values:
    multi_view = isinstance(values["image"], list)
    return {
        name: [view[sample] for view in column]
        if multi_view and name in WARPED_COLUMNS
        else entry(column, sample)
        for name, column in values.items()
    }


def stack(samples: Sequence[Any]) -> Any:
    """As torch's `default_collate`, for PIL images too, with an error that says what to do."""
    first = samples[0]
    if isinstance(first, list) and all(len(sample) == len(first) for sample in samples):
        return [stack(views) for views in zip(*samples, strict=True)]
    if isinstance(first, Image.Image):
        samples = [torch.tensor(np.atleast_3d(image)).permute(2, 0, 1) for image in samples]
    if isinstance(samples[0], Tensor) and len(shapes := {s.shape for s in samples}) > 1:
        one, another, *_ = sorted(map(tuple, shapes))
        raise ArgumentError(
            f"samples of shapes {one} and {another} cannot share a batch: crop or resize them to "
            "one size, or use batch_size=1 or a collate_fn"
        )
    return default_collate(list(samples))


def join(name: str, samples: Sequence[Any], numeric: bool) -> Any:
    """One column of a batch, in the form that it has when no sample is handled alone."""
    if name in ("boxes", "box_classes"):
        multi_view = isinstance(samples[0], list)
        return list(map(list, zip(*samples, strict=True))) if multi_view else list(samples)
    return stack(samples) if numeric or name in WARPED_COLUMNS else list(samples)


def _is_of_samples(values: Sequence[Any], count: int) -> bool:
    """Tells a list with an entry for each sample from one of views or fields."""

    def is_batch(value: Any) -> bool:
        if isinstance(value, Tensor):
            return value.ndim > 0 and len(value) == count
        return isinstance(value, Mapping) and all(map(is_batch, value.values()))

    return len(values) == count and not all(map(is_batch, values))


def _part(value: Any, rows: slice, count: int, ragged: bool) -> Any:
    if isinstance(value, Tensor):
        return value[rows] if value.ndim and len(value) == count else value
    if type(value) in (list, tuple):
        innermost = not any(isinstance(item, list) for item in value)
        if innermost if ragged else _is_of_samples(value, count):
            return value[rows]
    return rebuild(value, lambda item: _part(item, rows, count, ragged))


def split(batch: Any, count: int, parts: int, columns: Sequence[str]) -> list[Any]:
    """A batch of `count` samples as at most `parts` batches, as equal as they can be.

    `columns` names the batch's entries, where that is known.
    """
    parts = min(parts, count)
    bounds = [-(-count * part // parts) for part in range(parts + 1)]

    def entries(rows: slice) -> Callable[[Any], Any]:
        names = iter(columns)
        return lambda value: _part(value, rows, count, next(names, "") in ("boxes", "box_classes"))

    if isinstance(batch, Tensor):
        return [batch[rows] for rows in map(slice, bounds, bounds[1:])]
    return [rebuild(batch, entries(rows)) for rows in map(slice, bounds, bounds[1:])]
