"""Homographies for whole batches. Each takes output points to input points, along pixel edges."""

from __future__ import annotations

import numpy as np
from numpy.typing import ArrayLike, NDArray

Floats = NDArray[np.float64]
Integers = NDArray[np.int64]
Flags = NDArray[np.bool_]
Rows = slice | Integers
"""Some samples of a batch, in rising order. The only slice is ALL."""
ALL = slice(None)


def pairs(x: ArrayLike, y: ArrayLike, count: int) -> Integers:
    """(count, 2) whole numbers, each column from a scalar or one value a sample."""
    result = np.empty((count, 2), np.int64)
    result[:, 0] = x
    result[:, 1] = y
    return result


def upright(origin: NDArray[np.number], step: Floats | None = None) -> Floats:
    """Starts at `origin` and moves `step` input pixels, by default 1, for each output pixel."""
    matrix = np.zeros((len(origin), 3, 3))
    matrix[:, 0, 0], matrix[:, 1, 1] = (1, 1) if step is None else step.T
    matrix[:, :2, 2] = origin
    matrix[:, 2, 2] = 1
    return matrix


def affine(
    centre: Floats,
    *,
    angle: ArrayLike = 0.0,
    shift: ArrayLike = 0.0,
    scale: ArrayLike = 1.0,
    shear_x: ArrayLike = 0.0,
    shear_y: ArrayLike = 0.0,
) -> Floats:
    """Undoes shearing in x, then in y, turning clockwise, scaling and shifting. In degrees."""
    turn = np.radians(angle)
    cos, sin = np.cos(turn) / scale, np.sin(turn) / scale
    slope_x, slope_y = np.tan(np.radians(shear_x)), np.tan(np.radians(shear_y))
    matrix = np.zeros((len(centre), 3, 3))
    matrix[:, 1, 0], matrix[:, 1, 1] = slope_y * cos - sin, slope_y * sin + cos
    matrix[:, 0, 0] = slope_x * matrix[:, 1, 0] + cos
    matrix[:, 0, 1] = slope_x * matrix[:, 1, 1] + sin
    # Quarter turns must be exact, or the canvas around them would gain a pixel.
    matrix = matrix.round(15)
    matrix[:, :2, 2] = centre - np.einsum("nij,nj->ni", matrix[:, :2, :2], np.add(centre, shift))
    matrix[:, 2, 2] = 1
    return matrix


def between(outputs: NDArray[np.number], inputs: NDArray[np.number]) -> Floats:
    """Takes four points to four others, both shaped (N, 4, 2)."""
    count = len(outputs)
    equations = np.zeros((count, 4, 2, 8))
    equations[:, :, 0, 0:2] = equations[:, :, 1, 3:5] = outputs
    equations[:, :, 0, 2] = equations[:, :, 1, 5] = 1
    equations[..., 6:] = -inputs[..., None] * outputs[:, :, None]
    system = equations.reshape(count, 8, 8)
    # Points on one line, as in an image one pixel wide, fix no homography: leave such images be.
    flat = np.abs(np.linalg.det(system)) < 0.5
    system[flat] = np.eye(8)
    solution = np.linalg.solve(system, inputs.reshape(count, 8, 1))[..., 0]
    matrix = np.column_stack([solution, np.ones(count)]).reshape(count, 3, 3)
    matrix[flat] = np.eye(3)
    return matrix


def corners(boxes: NDArray[np.number]) -> Floats:
    """The (N, 4, 2) corners of (N, 4) boxes, clockwise from the top left."""
    return boxes[:, [[0, 1], [2, 1], [2, 3], [0, 3]]].astype(np.float64)


def frames(sizes: Integers) -> Integers:
    """The boxes that cover images of these sizes."""
    return np.concatenate([np.zeros_like(sizes), sizes], axis=1)


def bounds(matrix: NDArray[np.floating], boxes: NDArray[np.number]) -> Floats:
    """The upright boxes around boxes that went through `matrix`."""
    points = corners(boxes) @ matrix[:, :, :2].transpose(0, 2, 1) + matrix[:, None, :, 2]
    points = points[..., :2] / points[..., 2:]
    return np.concatenate([points.min(axis=1), points.max(axis=1)], axis=1)
