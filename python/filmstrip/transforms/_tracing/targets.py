"""Makes masks and boxes follow the images' geometry."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from filmstrip import _core
from filmstrip._plan import Plan
from filmstrip.transforms._steps.operations import Border
from filmstrip.transforms._tracing.matrices import Flags, Floats, Integers, Rows, bounds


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
class Sieve:
    """Drops the boxes of some samples that, at this point, fall short of any of these."""

    rows: Rows
    sides: tuple[float, float] = (0, 0)
    area: float = 0
    share: float = 0  # of its area, that clipping has left since the last sieve
    window: Integers | None = None  # a box for each sample, which must hold its centre

    def passes(self, boxes: Floats, shares: Floats, samples: Integers) -> Flags:
        sides, centres = boxes[:, 2:] - boxes[:, :2], (boxes[:, 2:] + boxes[:, :2]) / 2
        passed: Flags = (sides >= self.sides).all(axis=1) & (sides.prod(axis=1) >= self.area)
        if self.window is not None:
            window = self.window[samples]
            passed &= ((window[:, :2] < centres) & (centres < window[:, 2:])).all(axis=1)
        return passed & (shares >= self.share)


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


def map_moves(plan: Plan, fill: Integers, path: Sequence[Move | Sieve]) -> list[list[MapMove]]:
    """For each sample: its warp, and then the moves that did not fold into it."""
    warps = zip(
        plan.homography, plan.size.tolist(), fill.tolist(), plan.visible.tolist(), strict=True
    )
    moves = [[MapMove(matrix, size, Border.CONSTANT, *rest)] for matrix, size, *rest in warps]
    for move in path:
        if isinstance(move, Move) and move.border is not None:
            samples = np.arange(len(plan))[move.rows]
            for sample, matrix, size in zip(samples, move.matrix, move.size.tolist(), strict=True):
                moves[sample].append(MapMove(matrix, size, move.border, move.mask_fill))
    return moves


def move_map(values: NDArray[Any], moves: Sequence[MapMove], output: NDArray[Any]) -> None:
    """Each pixel takes the nearest one. `output` is int64, uint8, float32 or float64."""
    if output.dtype == np.float64:  # only its bits are moved
        fills = [move._replace(fill=int(np.float64(move.fill).view(np.int64))) for move in moves]
        return move_map(values.astype(np.float64).view(np.int64), fills, output.view(np.int64))
    widens = output.dtype == np.int64 and values.dtype in (np.uint8, np.uint16)
    values = np.ascontiguousarray(values, None if widens else output.dtype)
    for move in moves:
        result = output if move is moves[-1] else np.empty(move.size[::-1], output.dtype)
        visible = move.visible or (0, 0, *values.shape[::-1])
        _core.move_map(values, result, move.matrix, visible, move.border, move.fill)
        values = result
    return None


def move_boxes(
    boxes: Sequence[NDArray[Any]], path: Sequence[Move | Sieve], sizes: Integers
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


def move_points(
    points: Sequence[NDArray[Any]], path: Sequence[Move | Sieve], sizes: Integers
) -> list[Floats]:
    """Each sample's are shaped (..., 3). One that leaves the frame at any step becomes invisible.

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


def _touched(stage: Move | Sieve, owner: Integers, samples: int) -> tuple[Flags, Integers]:
    """Which objects a stage acts on, and the row of its arrays for each of those."""
    place = np.full(samples, -1)
    place[stage.rows] = np.arange(len(place[stage.rows]))
    touched = place[owner] >= 0
    return touched, place[owner[touched]]
