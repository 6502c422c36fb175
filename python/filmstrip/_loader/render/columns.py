"""The kinds of column: how each is read, whether it follows the transform, and how it collates."""

from __future__ import annotations

import io
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from PIL.PngImagePlugin import PngImageFile
from torch import Tensor

from filmstrip._archive import Archive

Values = dict[str, Any]
"""A batch, or one sample, by column. The pixels are under "image"."""

_PYTHON_SCALARS = (torch.int64, torch.float64, torch.bool)


@dataclass(frozen=True)
class Kind:
    """The defaults are those of a column that is delivered as it is stored.

    Attributes:
        per_view: it depends on the transform, so under MultiView it is a list of views.
        read: gives one image's stored value, if the transform moves it with the pixels.
        moves_with: the columns that must be moved together with it.
        ragged: the samples' lengths differ, so a batch is a list of them.
    """

    per_view: bool = False
    read: Callable[[Archive, int], NDArray[Any]] | None = None
    moves_with: tuple[str, ...] = ()
    ragged: bool = False


def _mask(archive: Archive, row: int) -> NDArray[Any]:
    # The plugin is named because `Image.open` refuses large images as bombs.
    return np.asarray(PngImageFile(io.BytesIO(archive.blob("mask", row))))


def _boxes(archive: Archive, row: int) -> NDArray[np.float32]:
    return np.array(archive.column("boxes")[row].as_py(), np.float32).reshape(-1, 4)


def _box_classes(archive: Archive, row: int) -> NDArray[np.int64]:
    return np.array(archive.column("box_classes")[row].as_py(), np.int64)


_STORED = Kind()
_KINDS = {
    "image": Kind(per_view=True),
    "homography": Kind(per_view=True),
    "mask": Kind(per_view=True, read=_mask),
    "boxes": Kind(per_view=True, read=_boxes, moves_with=("box_classes",), ragged=True),
    "box_classes": Kind(per_view=True, read=_box_classes, moves_with=("boxes",), ragged=True),
}


def kind_of(name: str) -> Kind:
    return _KINDS.get(name, _STORED)


def moving(names: Sequence[str]) -> dict[str, Callable[[Archive, int], NDArray[Any]]]:
    """The columns that the transform must move in order to deliver these, with their readers."""
    needed = (each for name in names for each in (name, *kind_of(name).moves_with))
    return {name: read for name in needed if (read := kind_of(name).read)}


def entry(column: Tensor | Sequence[Any], sample: int) -> Any:
    """One sample's value. A number comes as Python's own, where that collates to the same type."""
    if isinstance(column, Tensor) and column.ndim == 1:
        return column[sample].item() if column.dtype in _PYTHON_SCALARS else column.numpy()[sample]
    return column[sample]


def sample_of(values: Values, sample: int) -> Values:
    multi_view = isinstance(values["image"], list)
    return {
        name: [view[sample] for view in column]
        if multi_view and kind_of(name).per_view
        else entry(column, sample)
        for name, column in values.items()
    }
