"""Makes masks and boxes follow the images' geometry."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from filmstrip import _core
from filmstrip._plan import Plan
from filmstrip.transforms._steps.operations import Border
from filmstrip.transforms._tracing.matrices import Floats, Integers, Rows, bounds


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
    """Drops the boxes of some samples that are, at this point, too small."""

    rows: Rows
    side: float
    area: float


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
) -> tuple[list[Tensor], list[NDArray[np.bool_]]]:
    """All the boxes of each sample at the end of `path`, and which of them are still in sight.

    Like torchvision, it takes the upright box and clips it after every single transform.
    """
    counts = [len(sample) for sample in boxes]
    owner = np.repeat(np.arange(len(boxes)), counts)
    moved = np.concatenate(boxes, dtype=np.float64).reshape(-1, 4)
    moved = moved.clip(0, np.tile(sizes[owner], 2))
    kept = (moved[:, 2:] - moved[:, :2]).min(axis=1) > 0
    for stage in path:
        place = np.full(len(boxes), -1)
        place[stage.rows] = np.arange(len(place[stage.rows]))
        touched = place[owner] >= 0
        row = place[owner[touched]]
        if isinstance(stage, Move):
            outline = bounds(np.linalg.inv(stage.matrix)[row], moved[touched])
            moved[touched] = outline.clip(0, np.tile(stage.size[row], 2))
        sides = moved[touched, 2:] - moved[touched, :2]
        side, area = (stage.side, stage.area) if isinstance(stage, Sieve) else (1e-4, 0.0)
        kept[touched] &= (sides.min(axis=1) >= side) & (sides.prod(axis=1) >= area)
    split = torch.from_numpy(moved.astype(np.float32)).split(counts)
    return list(split), np.split(kept, np.cumsum(counts)[:-1])
