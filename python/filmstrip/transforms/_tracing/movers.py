"""Makes each kind of column follow a traced view. _archive/kinds.py says which moves how."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from filmstrip._archive.kinds import Motion
from filmstrip._archive.maps import PackedMasks
from filmstrip.transforms._tracing.matrices import Flags
from filmstrip.transforms._tracing.targets import (
    BOX_FORMATS,
    MapMove,
    map_moves,
    move_boxes,
    move_map,
    move_points,
)
from filmstrip.transforms._tracing.trace import Trace

Columns = Mapping[str, tuple[Motion, Sequence[Any]]]
"""By name: how each moves, and its stored value for each sample."""


def _moves(trace: Trace) -> list[list[MapMove]]:
    return map_moves(trace.folder.plan, trace.folder.mask_fill, trace.path)


def _grids(trace: Trace, values: Sequence[Any], kept: list[Flags]) -> Tensor:
    dtype = np.result_type(*{each.dtype for each in values})
    moved = np.empty(
        (len(trace), *trace.sizes[0, ::-1]),
        np.promote_types(dtype, "f4") if dtype.kind == "f" else np.int64,
    )
    for stored, moves, output in zip(values, _moves(trace), moved, strict=True):
        move_map(stored, moves, output)
    return torch.from_numpy(moved)


def _bit_planes(trace: Trace, values: Sequence[PackedMasks], kept: list[Flags]) -> list[Tensor]:
    samples, shape = [], trace.sizes[0, ::-1].tolist()
    for packed, moves, keep in zip(values, _moves(trace), kept, strict=True):
        planes, numbers = (
            np.empty((len(packed.planes), *shape), np.uint8),
            np.flatnonzero(keep).tolist(),
        )
        for plane in {number // 8 for number in numbers}:
            move_map(packed.planes[plane], [move._replace(fill=0) for move in moves], planes[plane])
        samples.append(torch.from_numpy(PackedMasks(packed.masks, planes).unpack(numbers)))
    return samples


def _sieved(values: Sequence[Any], kept: list[Flags], dtype: Any = None) -> list[Tensor]:
    return [
        torch.from_numpy(np.asarray(each[keep], dtype))
        for each, keep in zip(values, kept, strict=True)
    ]


def _corners(trace: Trace, moved: Sequence[Any], kept: list[Flags]) -> list[Tensor]:
    write, frame = BOX_FORMATS[trace.form.box_format], np.tile(trace.sizes[0], 2)
    return _sieved([write(each, frame) for each in moved], kept, np.float32)


def _points(trace: Trace, values: Sequence[Any], kept: list[Flags]) -> list[Tensor]:
    return _sieved(move_points(values, trace.path, trace.start_sizes), kept, np.float32)


# `kept` says which of each sample's boxes are still in sight.
_MOVERS: dict[Motion, Callable[[Trace, Sequence[Any], list[Flags]], Any]] = {
    Motion.GRID: _grids,
    Motion.BIT_PLANES: _bit_planes,
    Motion.CORNERS: _corners,
    Motion.POINTS: _points,
    Motion.NONE: lambda _, values, kept: _sieved(values, kept),
}


def move_columns(trace: Trace, columns: Columns) -> dict[str, Any]:
    kept: list[Flags] = []
    if "boxes" in columns:
        boxes, kept = move_boxes(columns["boxes"][1], trace.path, trace.start_sizes)
        columns = {**columns, "boxes": (Motion.CORNERS, boxes)}
    return {
        name: _MOVERS[motion](trace, values, kept) for name, (motion, values) in columns.items()
    }
