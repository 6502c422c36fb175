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
    """Each pixel takes the nearest one. `output` is int64, uint8 or float32."""
    widens = output.dtype == np.int64 and values.dtype in (np.uint8, np.uint16)
    values = np.ascontiguousarray(values, None if widens else output.dtype)
    for move in moves:
        result = output if move is moves[-1] else np.empty(move.size[::-1], output.dtype)
        visible = move.visible or (0, 0, *values.shape[::-1])
        _core.move_map(values, result, move.matrix, visible, move.border, move.fill)
        values = result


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
        place = np.full(len(boxes), -1)
        place[stage.rows] = np.arange(len(place[stage.rows]))
        touched = place[owner] >= 0
        row = place[owner[touched]]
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
