"""Joins samples into batches, and splits batches into smaller ones."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor
from torch.utils.data import default_collate

from filmstrip._errors import ArgumentError
from filmstrip._loader.device.transfer import rebuild
from filmstrip._loader.render.columns import Moving


def stack(samples: Sequence[Any]) -> Any:
    """As torch's `default_collate`, for PIL images too, with an error that says what to do."""
    first = samples[0]
    if (isinstance(first, list) or type(first) is tuple) and all(
        len(sample) == len(first) for sample in samples
    ):
        return [stack(views) for views in zip(*samples, strict=True)]
    if type(first) is dict:
        return {key: stack([sample[key] for sample in samples]) for key in first}
    samples = [_as_tensor(each) if isinstance(each, Image.Image) else each for each in samples]
    if isinstance(samples[0], Tensor) and len(shapes := {s.shape for s in samples}) > 1:
        one, another, *_ = sorted(map(tuple, shapes))
        raise ArgumentError(
            f"samples of shapes {one} and {another} cannot share a batch: crop or resize them to "
            "one size, or use batch_size=1 or a collate_fn"
        )
    return default_collate(samples)


def _as_tensor(image: Image.Image) -> Tensor:
    return torch.tensor(np.atleast_3d(np.asarray(image))).permute(2, 0, 1)


def join(name: str, samples: Sequence[Any], moving: Moving, numeric: bool) -> Any:
    """One column of a batch, in the form that it has when no sample is handled alone."""
    if moving.ragged(name):
        multi_view = isinstance(samples[0], list)
        return list(map(list, zip(*samples, strict=True))) if multi_view else list(samples)
    return stack(samples) if numeric or moving.per_view(name) else list(samples)


def _is_batch(value: Any, count: int) -> bool:
    """Whether a value looks like one field of `count` samples, or a nest of such fields."""
    if isinstance(value, Tensor | np.ndarray):
        return value.ndim > 0 and len(value) == count
    if isinstance(value, Mapping):
        return all(_is_batch(each, count) for each in value.values())
    if not isinstance(value, list | tuple):
        return False
    alike = len(value) == count and len(set(map(type, value))) == 1
    return alike or all(_is_batch(each, count) for each in value)


def _part(value: Any, rows: slice, count: int, moving: Moving, column: str = "") -> Any:
    """Some samples of a column. What the user's code made has no name, and goes by shape."""
    if isinstance(value, Tensor | np.ndarray):
        return value[rows] if _is_batch(value, count) else value
    if type(value) in (list, tuple):
        if moving.ragged(column):
            of_samples = not isinstance(value[0], list)
        elif column and not moving.per_view(column):
            of_samples = True
        else:
            of_samples = len(value) == count and not all(_is_batch(each, count) for each in value)
        if of_samples:
            return value[rows]
    return rebuild(value, lambda each: _part(each, rows, count, moving, column))


def split(batch: Any, count: int, parts: int, columns: Sequence[str], moving: Moving) -> list[Any]:
    """A batch of `count` samples as at most `parts` batches, as equal as they can be.

    `columns` names the batch's entries, where that is known.
    """
    parts = min(parts, count)
    if parts == 1:
        return [batch]
    bounds = [-(-count * part // parts) for part in range(parts + 1)]

    def part(rows: slice) -> Any:
        if not columns:
            return _part(batch, rows, count, moving)
        names = iter(columns)
        return rebuild(batch, lambda value: _part(value, rows, count, moving, next(names)))

    return [part(rows) for rows in map(slice, bounds, bounds[1:])]
