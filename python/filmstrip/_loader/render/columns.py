"""What a dataset's columns are to the loader: which follow the transform, and how they collate."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import torch
from torch import Tensor

from filmstrip._archive import Archive
from filmstrip._archive.kinds import BOX_CLASSES, CROWDS, TILES, Column, Motion
from filmstrip._archive.values import IS_CROWD, read_value

Values = dict[str, Any]
"""A batch, or one sample, by column. The pixels are under "image"."""

_PYTHON_SCALARS = (torch.int64, torch.float64, torch.bool)


def columns_of(archive: Archive) -> dict[str, Column]:
    """Those of a kind that a dataset can ask for, under the names that it asks by."""
    columns = {
        name: each
        for name, each in archive.columns.items()
        if name != TILES and each.kind is not CROWDS
    }
    if "crowds" in archive.columns and IS_CROWD not in archive.schema.names:
        columns[IS_CROWD] = Column(IS_CROWD, BOX_CLASSES)
    return columns


@dataclass(frozen=True)
class Moving:
    """The columns that the transform must move. All others are delivered as they are stored."""

    columns: tuple[Column, ...] = ()

    @classmethod
    def of(cls, names: Sequence[str], archive: Archive) -> Moving:
        known = columns_of(archive)
        wanted = [name for name in names if name in known]
        wanted += ["boxes", "box_classes"] * any(known[name].kind.per_box for name in wanted)
        return cls(tuple(known[name] for name in dict.fromkeys(wanted)))

    @cached_property
    def images(self) -> list[Column]:
        """The further ones, which the core makes."""
        return [each for each in self.columns if each.kind.motion is Motion.PIXELS]

    @cached_property
    def targets(self) -> dict[str, Motion]:
        return {each.name: each.kind.motion for each in self.columns if each not in self.images}

    def per_view(self, name: str) -> bool:
        """It depends on the transform, so under MultiView it is a list of views."""
        return name in ("image", "homography") or any(each.name == name for each in self.columns)

    def ragged(self, name: str) -> bool:
        """The samples' lengths differ, so a batch is a list of them."""
        return any(each.name == name and each.kind.per_box for each in self.columns)

    def read(self, name: str, archive: Archive, row: int) -> Any:
        return read_value(archive, name, row, IS_CROWD in self.targets and self.ragged(name))


def entry(column: Tensor | Sequence[Any], sample: int) -> Any:
    """One sample's value. A number comes as Python's own, where that collates to the same type."""
    if isinstance(column, Tensor) and column.ndim == 1:
        return column[sample].item() if column.dtype in _PYTHON_SCALARS else column.numpy()[sample]
    return column[sample]


def sample_of(values: Values, sample: int, moving: Moving) -> Values:
    multi_view = isinstance(values["image"], list)
    return {
        name: [view[sample] for view in column]
        if multi_view and moving.per_view(name)
        else entry(column, sample)
        for name, column in values.items()
    }
