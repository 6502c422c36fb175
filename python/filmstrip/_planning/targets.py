"""Makes masks, maps, boxes and keypoints follow the images' geometry."""

from __future__ import annotations

import math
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
from filmstrip._errors import ArgumentError
from filmstrip._plan import Plan
from filmstrip._planning.form import IGNORE, MaskFill
from filmstrip._planning.matrices import Flags, Floats, Integers, Rows, bounds
from filmstrip._planning.steps import Border

_LOWEST = -(2**31)


@dataclass(frozen=True)
class Move:
    """One geometric transform of some samples, whether or not it was folded."""

    rows: Rows
    matrix: Floats  # output to input
    size: Integers  # of the output
    border: Border | None = None  # None if it was folded
    mask_fill: MaskFill | None = None  # if it can reach beyond the frame
    by_centres: bool = False  # keypoints count from the first pixel's centre, and not its corner
    hides: bool = True  # keypoints that it takes out of the frame, as a flip may by under a pixel
    keypoint_order: Sequence[int] | None = None  # of the samples that it mirrors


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
    fill: MaskFill | None
    visible: list[float] | None = None  # by default, all of the map


def ignore_index_for(ids: Sequence[int] | None) -> int:
    """What a mask with these ids is padded with by default: IGNORE, unless that is a value of it.

    Beside classes that stop short of it, as in VOC and ADE20K, 255 means void already. It does not
    in a mask of black and white or of a few greys, or in one whose ids run up to it.
    """
    if ids is None:
        return IGNORE
    highest = max(set(ids) - {IGNORE}, default=0)
    if IGNORE not in ids:
        return IGNORE if highest < IGNORE else -1
    return IGNORE if 0 < highest < (250 if len(ids) > 16 else 128) else -1


def _fill_value(fill: MaskFill, name: str, values: NDArray[Any], ignore_index: int) -> float:
    """What one sample's map is padded with. By default that is no value that it could hold."""
    value = dict(fill.by_column).get(name, fill.value)
    if values.dtype.kind == "f":
        return math.nan if value is None else value
    if value is None:
        if values.dtype.kind == "i" and values.min() < -1:
            return _LOWEST
        return ignore_index if name == "mask" else -1
    if not abs(value) < 2**63 or not (fill.truncates or value == int(value)):
        raise ArgumentError(
            f"{name} holds integers, so it cannot be filled with {value}. To give each column a "
            f"fill of its own, pass a dict such as mask_fill={{{name!r}: -1}}"
        )
    return int(value)


def _map_moves(geometry: Geometry) -> list[list[MapMove]]:
    """For each sample: its warp, and then the moves that did not fold into it."""
    plan = geometry.plan
    warps = zip(plan.homography, plan.size.tolist(), plan.visible.tolist(), strict=True)
    moves = [
        [MapMove(matrix, size, Border.CONSTANT, None, visible)] for matrix, size, visible in warps
    ]
    for move in geometry.path:
        if not isinstance(move, Move):
            continue
        samples = np.arange(len(plan))[move.rows]
        if move.border is not None:
            for sample, matrix, size in zip(samples, move.matrix, move.size.tolist(), strict=True):
                moves[sample].append(MapMove(matrix, size, move.border, move.mask_fill))
        elif move.mask_fill is not None:  # all that fold into one warp have the same
            for sample in samples:
                moves[sample][0] = moves[sample][0]._replace(fill=move.mask_fill)
    return moves


def _move_map(
    values: NDArray[Any], moves: Sequence[MapMove], fills: Sequence[float], output: NDArray[Any]
) -> None:
    """Resamples one map by its nearest pixels, into int64, uint8, float32 or float64."""
    if output.dtype == np.float64:  # only its bits are moved
        fills = np.array(fills, np.float64).view(np.int64).tolist()
        values, output = np.asarray(values, np.float64).view(np.int64), output.view(np.int64)
    widens = output.dtype == np.int64 and values.dtype in (np.uint8, np.uint16)
    values = np.ascontiguousarray(values, None if widens else output.dtype)
    for move, fill in zip(moves, fills, strict=True):
        result = output if move is moves[-1] else np.empty(move.size[::-1], output.dtype)
        visible = move.visible or (0, 0, *values.shape[::-1])
        _core.move_map(values, result, move.matrix, visible, move.border, fill)
        values = result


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


def _move_points(points: Sequence[NDArray[Any]], geometry: Geometry) -> list[Floats]:
    """Moves each sample's (..., 3) points. One that leaves the frame at any step is hidden."""
    counts = [sample.size // 3 for sample in points]
    owner = np.repeat(np.arange(len(points)), counts)
    moved = np.concatenate([sample.reshape(-1, 3) for sample in points], dtype=np.float64)
    moved[((moved[:, :2] < 0) | (moved[:, :2] > geometry.start_sizes[owner])).any(axis=1), 2] = 0
    for move in geometry.path:
        if not isinstance(move, Move):
            continue
        touched, row = _touched(move, owner, len(points))
        forward, half = np.linalg.inv(move.matrix)[row], move.by_centres / 2
        before = moved[touched, :2] + half
        xy1 = np.einsum("nij,nj->ni", forward[:, :, :2], before) + forward[:, :, 2]
        after = moved[touched, :2] = xy1[:, :2] / xy1[:, 2:] - half
        if move.hides:
            moved[touched, 2] *= ((after >= 0) & (after < move.size[row])).all(axis=1)
        if move.keypoint_order is not None:
            mirrored = np.flatnonzero(touched)[forward[:, 0, 0] < 0]
            moved[mirrored] = moved[_reordered(mirrored, move.keypoint_order, points)]
    parts = np.split(moved, np.cumsum(counts)[:-1])
    return [part.reshape(sample.shape) for part, sample in zip(parts, points, strict=True)]


def _reordered(places: Integers, order: Sequence[int], points: Sequence[NDArray[Any]]) -> Integers:
    """The places of some whole objects' points, with each object's in the given order."""
    for sample in points:
        if sample.size and sample.shape[-2] != len(order):
            raise ArgumentError(
                f"keypoint_order has {len(order)} entries, but objects have {sample.shape[-2]} "
                "keypoints"
            )
    return places.reshape(-1, len(order))[:, list(order)].ravel()


def _touched(stage: Move | BoxFilter, owner: Integers, samples: int) -> tuple[Flags, Integers]:
    """Which objects a stage acts on, and the row of its arrays for each of those."""
    place = np.full(samples, -1)
    place[stage.rows] = np.arange(len(place[stage.rows]))
    touched = place[owner] >= 0
    return touched, place[owner[touched]]


def _grids(name: str, values: Sequence[Any], geometry: Geometry, ignore_index: int) -> Tensor:
    """Each sample's map is read once, and let go before the next."""
    shape = len(values), *geometry.sizes[0, ::-1]
    moved: NDArray[Any] = np.empty(0, np.uint8)
    for sample, moves in enumerate(_map_moves(geometry)):
        stored = values[sample]
        dtype = np.promote_types(stored.dtype, "f4") if stored.dtype.kind == "f" else np.int64
        if sample == 0:
            moved = np.empty(shape, dtype)
        moved = moved.astype(np.promote_types(moved.dtype, dtype), copy=False)
        fills = [
            _fill_value(move.fill or MaskFill(0), name, stored, ignore_index) for move in moves
        ]
        _move_map(stored, moves, fills, moved[sample])
    return torch.from_numpy(moved)


def _bit_planes(
    values: Sequence[PackedMasks], geometry: Geometry, kept: list[Flags]
) -> list[Tensor]:
    samples, shape = [], geometry.sizes[0, ::-1].tolist()
    for packed, moves, keep in zip(values, _map_moves(geometry), kept, strict=True):
        planes = np.empty((len(packed.planes), *shape), np.uint8)
        numbers = np.flatnonzero(keep).tolist()
        for plane in {number // 8 for number in numbers}:
            _move_map(packed.planes[plane], moves, [0] * len(moves), planes[plane])
        samples.append(torch.from_numpy(PackedMasks(packed.masks, planes).unpack(numbers)))
    return samples


def _kept(values: Sequence[Any], kept: list[Flags], dtype: Any = None) -> list[Any]:
    """Numbers come as tensors, and other values, such as text, as arrays."""
    arrays = (np.asarray(each[keep], dtype) for each, keep in zip(values, kept, strict=True))
    return [torch.from_numpy(each) if each.dtype.kind in "biuf" else each for each in arrays]


def move_columns(
    geometry: Geometry, columns: Mapping[str, tuple[Motion, Sequence[Any]]], ignore_index: int
) -> dict[str, Any]:
    """Makes each column follow one view. _archive/kinds.py says which kind moves how."""
    moved: dict[str, Any] = {}
    boxes, kept = list[Floats](), list[Flags]()
    if "boxes" in columns:
        boxes, kept = move_boxes(list(columns["boxes"][1]), geometry.path, geometry.start_sizes)
    for name, (motion, values) in columns.items():
        match motion:
            case Motion.GRID:
                moved[name] = _grids(name, values, geometry, ignore_index)
            case Motion.BIT_PLANES:
                moved[name] = _bit_planes(values, geometry, kept)
            case Motion.CORNERS:
                write, frame = BOX_FORMATS[geometry.box_format], np.tile(geometry.sizes[0], 2)
                moved[name] = _kept([write(each, frame) for each in boxes], kept, np.float32)
            case Motion.POINTS:
                moved[name] = _kept(_move_points(list(values), geometry), kept, np.float32)
            case Motion.NONE:
                moved[name] = _kept(values, kept)
    return moved
