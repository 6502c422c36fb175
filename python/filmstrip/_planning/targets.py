"""Makes masks, maps, boxes and keypoints follow the images' geometry."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from filmstrip import _core
from filmstrip._archive.kinds import Motion
from filmstrip._archive.maps import PackedMasks
from filmstrip._plan import Plan
from filmstrip._planning.matrices import Flags, Floats, Integers, Rows, bounds
from filmstrip._planning.steps import Border


@dataclass(frozen=True)
class Move:
    """One geometric transform of some samples, whether or not it was folded."""

    rows: Rows
    matrix: Floats  # output to input
    size: Integers  # of the output
    border: Border | None = None  # None if it was folded
    mask_fill: int = 0
    flips: bool = False


@dataclass(frozen=True)
class BoxFilter:
    """Drops the boxes of some samples that, at this point, fall short of any of these."""

    rows: Rows
    sides: tuple[float, float] = (0, 0)
    area: float = 0
    share: float = 0  # of its area, that clipping has left since the last filter
    window: Integers | None = None  # a box for each sample, which must hold its centre

    def passes(self, boxes: Floats, shares: Floats, samples: Integers) -> Flags:
        sides, centres = boxes[:, 2:] - boxes[:, :2], (boxes[:, 2:] + boxes[:, :2]) / 2
        passed: Flags = (sides >= self.sides).all(axis=1) & (sides.prod(axis=1) >= self.area)
        if self.window is not None:
            window = self.window[samples]
            passed &= ((window[:, :2] < centres) & (centres < window[:, 2:])).all(axis=1)
        return passed & (shares >= self.share)


@dataclass(frozen=True)
class Geometry:
    """Where the pixels of one view of a batch have gone."""

    start_sizes: Integers
    sizes: Integers  # at the end
    path: Sequence[Move | BoxFilter]
    plan: Plan  # of the warp, which holds the moves that were folded
    mask_fill: Integers  # where the warp reaches beyond the image
    box_format: str

    def homographies(self) -> Floats:
        """(N, 3, 3) matrices from the final output to the stored image."""
        product = np.eye(3)[None].repeat(len(self.sizes), axis=0)
        for move in self.path:
            if isinstance(move, Move):
                product[move.rows] = product[move.rows] @ move.matrix
        return product


def _by_centre(boxes: Floats) -> Floats:
    return np.hstack([(boxes[:, :2] + boxes[:, 2:]) / 2, boxes[:, 2:] - boxes[:, :2]])


# Each takes XYXY boxes and their image's (width, height, width, height).
BOX_FORMATS: dict[str, Callable[[Floats, Integers], Floats]] = {
    "XYXY": lambda boxes, _: boxes,
    "XYWH": lambda boxes, _: np.hstack([boxes[:, :2], boxes[:, 2:] - boxes[:, :2]]),
    "CXCYWH": lambda boxes, _: _by_centre(boxes),
    "relative XYXY": lambda boxes, frame: boxes / frame,
    "relative CXCYWH": lambda boxes, frame: _by_centre(boxes) / frame,
}


class MapMove(NamedTuple):
    """One resampling of a sample's mask, or of another map."""

    matrix: Floats
    size: list[int]
    border: Border
    fill: float
    visible: list[float] | None = None  # by default, all of the map


def _map_moves(geometry: Geometry) -> list[list[MapMove]]:
    """For each sample: its warp, and then the moves that did not fold into it."""
    plan, fill = geometry.plan, geometry.mask_fill
    warps = zip(
        plan.homography, plan.size.tolist(), fill.tolist(), plan.visible.tolist(), strict=True
    )
    moves = [[MapMove(matrix, size, Border.CONSTANT, *rest)] for matrix, size, *rest in warps]
    for move in geometry.path:
        if isinstance(move, Move) and move.border is not None:
            samples = np.arange(len(plan))[move.rows]
            for sample, matrix, size in zip(samples, move.matrix, move.size.tolist(), strict=True):
                moves[sample].append(MapMove(matrix, size, move.border, move.mask_fill))
    return moves


def _move_map(values: NDArray[Any], moves: Sequence[MapMove], output: NDArray[Any]) -> None:
    """Resamples one map by its nearest pixels, into int64, uint8, float32 or float64."""
    if output.dtype == np.float64:  # only its bits are moved
        fills = [move._replace(fill=int(np.float64(move.fill).view(np.int64))) for move in moves]
        return _move_map(values.astype(np.float64).view(np.int64), fills, output.view(np.int64))
    widens = output.dtype == np.int64 and values.dtype in (np.uint8, np.uint16)
    values = np.ascontiguousarray(values, None if widens else output.dtype)
    for move in moves:
        result = output if move is moves[-1] else np.empty(move.size[::-1], output.dtype)
        visible = move.visible or (0, 0, *values.shape[::-1])
        _core.move_map(values, result, move.matrix, visible, move.border, move.fill)
        values = result
    return None


def move_boxes(
    boxes: Sequence[NDArray[Any]], path: Sequence[Move | BoxFilter], sizes: Integers
) -> tuple[list[Floats], list[Flags]]:
    """All the boxes of each sample at the end of `path`, and which of them are still in sight.

    Like torchvision, it takes the upright box and clips it after every single transform.
    """
    counts = [len(sample) for sample in boxes]
    owner = np.repeat(np.arange(len(boxes)), counts)
    moved = np.concatenate(boxes, dtype=np.float64).reshape(-1, 4)
    moved = moved.clip(0, np.tile(sizes[owner], 2))
    kept = (moved[:, 2:] - moved[:, :2]).min(axis=1) > 0
    shares = np.ones(len(moved))
    for stage in path:
        touched, row = _touched(stage, owner, len(boxes))
        if isinstance(stage, Move):
            outline = bounds(np.linalg.inv(stage.matrix)[row], moved[touched])
            moved[touched] = outline.clip(0, np.tile(stage.size[row], 2))
            sides, whole = (each[:, 2:] - each[:, :2] for each in (moved[touched], outline))
            kept[touched] &= sides.min(axis=1) >= 1e-4
            shares[touched] *= sides.prod(axis=1) / np.maximum(whole.prod(axis=1), 1e-12)
        else:
            kept[touched] &= stage.passes(moved[touched], shares[touched], row)
            shares[touched] = 1
    ends = np.cumsum(counts)[:-1]
    return np.split(moved, ends), np.split(kept, ends)


def _move_points(
    points: Sequence[NDArray[Any]], path: Sequence[Move | BoxFilter], sizes: Integers
) -> list[Floats]:
    """Moves each sample's (..., 3) points. One that leaves the frame at any step turns invisible.

    Like torchvision, a flip takes x to width - 1 - x, and all else counts from the image's corner.
    """
    counts = [sample.size // 3 for sample in points]
    owner = np.repeat(np.arange(len(points)), counts)
    moved = np.concatenate([sample.reshape(-1, 3) for sample in points], dtype=np.float64)
    moved[((moved[:, :2] < 0) | (moved[:, :2] > sizes[owner])).any(axis=1), 2] = 0
    for stage in path:
        if isinstance(stage, Move):
            touched, row = _touched(stage, owner, len(points))
            forward = np.linalg.inv(stage.matrix)[row]
            xy1 = np.einsum("nij,nj->ni", forward[:, :, :2], moved[touched, :2]) + forward[:, :, 2]
            xy = xy1[:, :2] / xy1[:, 2:]
            if stage.flips:
                xy -= forward[:, (0, 1), (0, 1)] < 0
            else:
                moved[touched, 2] *= ((xy >= 0) & (xy < stage.size[row])).all(axis=1)
            moved[touched, :2] = xy
    parts = np.split(moved, np.cumsum(counts)[:-1])
    return [part.reshape(sample.shape) for part, sample in zip(parts, points, strict=True)]


def _touched(stage: Move | BoxFilter, owner: Integers, samples: int) -> tuple[Flags, Integers]:
    """Which objects a stage acts on, and the row of its arrays for each of those."""
    place = np.full(samples, -1)
    place[stage.rows] = np.arange(len(place[stage.rows]))
    touched = place[owner] >= 0
    return touched, place[owner[touched]]


MovingColumns = Mapping[str, tuple[Motion, Sequence[Any]]]
"""By name: how each moves, and its stored value for each sample."""


def _grids(geometry: Geometry, values: Sequence[Any], kept: list[Flags]) -> Tensor:
    dtype = np.result_type(*{each.dtype for each in values})
    moved = np.empty(
        (len(values), *geometry.sizes[0, ::-1]),
        np.promote_types(dtype, "f4") if dtype.kind == "f" else np.int64,
    )
    for stored, moves, output in zip(values, _map_moves(geometry), moved, strict=True):
        _move_map(stored, moves, output)
    return torch.from_numpy(moved)


def _bit_planes(
    geometry: Geometry, values: Sequence[PackedMasks], kept: list[Flags]
) -> list[Tensor]:
    samples, shape = [], geometry.sizes[0, ::-1].tolist()
    for packed, moves, keep in zip(values, _map_moves(geometry), kept, strict=True):
        planes, numbers = (
            np.empty((len(packed.planes), *shape), np.uint8),
            np.flatnonzero(keep).tolist(),
        )
        for plane in {number // 8 for number in numbers}:
            _move_map(
                packed.planes[plane], [move._replace(fill=0) for move in moves], planes[plane]
            )
        samples.append(torch.from_numpy(PackedMasks(packed.masks, planes).unpack(numbers)))
    return samples


def _kept(values: Sequence[Any], kept: list[Flags], dtype: Any = None) -> list[Tensor]:
    return [
        torch.from_numpy(np.asarray(each[keep], dtype))
        for each, keep in zip(values, kept, strict=True)
    ]


def _corners(geometry: Geometry, moved: Sequence[Any], kept: list[Flags]) -> list[Tensor]:
    write, frame = BOX_FORMATS[geometry.box_format], np.tile(geometry.sizes[0], 2)
    return _kept([write(each, frame) for each in moved], kept, np.float32)


def _points(geometry: Geometry, values: Sequence[Any], kept: list[Flags]) -> list[Tensor]:
    return _kept(_move_points(values, geometry.path, geometry.start_sizes), kept, np.float32)


# `kept` says which of each sample's boxes are still in sight.
_MOVERS: dict[Motion, Callable[[Geometry, Sequence[Any], list[Flags]], Any]] = {
    Motion.GRID: _grids,
    Motion.BIT_PLANES: _bit_planes,
    Motion.CORNERS: _corners,
    Motion.POINTS: _points,
    Motion.NONE: lambda _, values, kept: _kept(values, kept),
}


def move_columns(geometry: Geometry, columns: MovingColumns) -> dict[str, Any]:
    """Makes each column follow one view. _archive/kinds.py says which kind moves how."""
    kept: list[Flags] = []
    if "boxes" in columns:
        boxes, kept = move_boxes(columns["boxes"][1], geometry.path, geometry.start_sizes)
        columns = {**columns, "boxes": (Motion.CORNERS, boxes)}
    return {
        name: _MOVERS[motion](geometry, values, kept) for name, (motion, values) in columns.items()
    }
