"""One row's value in a column of some kind, as arrays."""

from __future__ import annotations

from typing import Any

import numpy as np
import pyarrow as pa

from filmstrip._archive.kinds import Motion
from filmstrip._archive.maps import PackedMasks
from filmstrip._archive.reader import Archive

IS_CROWD = "iscrowd"
"""A column that is computed from `crowds`."""

_CROWD_FIELDS = {"boxes": "box", "box_classes": "class", "area": "area"}


def read_value(archive: Archive, name: str, row: int, with_crowds: bool = False) -> Any:
    """`with_crowds` adds the crowd regions after the other objects."""
    crowds = archive.cell("crowds", row) if with_crowds else []
    if name == IS_CROWD:
        return np.repeat([0, 1], [len(archive.cell("box_classes", row)), len(crowds)])
    kind = archive.columns[name].kind
    if kind.decode is not None:
        values = _decoded(archive, name, row)
        if not isinstance(values, PackedMasks):
            return values
        count = len(archive.cell("box_classes", row)) + len(crowds)
        if values.masks < count:
            raise archive.damaged_image(row, f"it has {count} boxes and {values.masks} {name}")
        return PackedMasks(count, values.planes[: -(-count // 8)])
    cell = archive.cell(name, row)
    if kind.motion is Motion.POINTS:
        points = np.zeros(
            (len(cell) + len(crowds), archive.longest_inner_list(name), 3), np.float32
        )
        for padded, own in zip(points, cell, strict=False):
            padded[: len(own)] = np.reshape(own, (-1, 3))
        return points
    cell += [crowd[_CROWD_FIELDS[name]] for crowd in crowds]
    values = np.array(cell, np.int64 if kind.type.value_type == pa.int64() else np.float32)
    return values.reshape(-1, 4) if kind.motion is Motion.CORNERS else values


def _decoded(archive: Archive, name: str, row: int) -> Any:
    decode, data = archive.columns[name].kind.decode, archive.blob(name, row)
    assert decode is not None
    try:
        return decode(data, tuple(archive.sizes[row].tolist()))
    except (OSError, SyntaxError, ValueError, pa.ArrowException) as error:
        raise archive.damaged_image(row, f"its {name} cannot be decoded: {error}") from error
