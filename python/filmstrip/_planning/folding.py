"""Folds geometry and linear colour into a plan, and knows what can no longer be folded.

A sample's pixels never depend on its neighbours. So after a random choice the history holds
whatever any branch may have done, whether or not a sample took it. See also Note [Groups].
"""

from __future__ import annotations

from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np
import torch

from filmstrip._plan import Filter, Plan
from filmstrip._planning.form import Fill, peak
from filmstrip._planning.matrices import Flags, Floats, Integers, Rows

# Shrinking and then enlarging loses detail that one resampling would keep. Up to this factor the
# loss is taken to be invisible.
_TOLERATED_LOSS = 1.1
# These leave traces that one resampling, joined with another, would not reproduce.
_BLOCKY = (Filter.NEAREST, Filter.BOX, Filter.AREA)


class Queued(IntEnum):
    """The most demanding work that is queued to run on the warp's output."""

    NONE = 0
    POINTWISE = 1  # crops and flips can still overtake it
    SPATIAL = 2


class History(NamedTuple):
    """What may have happened to a sample so far."""

    queued: Queued = Queued.NONE
    resampled: bool = False
    resized: bool = False
    blocky: bool = False  # resized by one of _BLOCKY
    oblique: bool = False  # the frame is no longer an upright box of the stored image
    clipped: bool = False  # a colour matrix relies on the clamp after the warp's tint
    rescaled: bool = False  # white is no longer the peak of the type
    fills: frozenset[Fill | None] = frozenset()  # None stands for one that differs by sample
    unrounded: frozenset[int] = frozenset()  # see Note [Histograms] in trace.py

    def join(self, other: History) -> History:
        """What may have happened after a random choice between the two."""
        pairs: Any = zip(self, other, strict=True)
        return History._make(a | b if isinstance(a, frozenset) else max(a, b) for a, b in pairs)


class FusedWarp:
    """The plan of one view's warp, as far as the transforms have got, and its history."""

    def __init__(self, sizes: Integers) -> None:
        self.plan = Plan.identity(sizes)
        self.plan.filter[:] = Filter.NEAREST
        self.plan.antialias[:] = False
        self.history = History()

    def can_fill(self, fill: Fill) -> bool:
        """Whether a transform that shows `fill` beyond the frame can fold."""
        history = self.history
        return not (history.queued or history.oblique or history.fills - {fill})

    def can_resize(self, kind: Filter) -> bool:
        history = self.history
        twice = history.blocky or (history.resampled and kind in _BLOCKY)
        return not (history.queued or history.clipped or twice)

    def can_recolour(self) -> bool:
        return not (self.history.queued or self.history.clipped or self.history.rescaled)

    def loses_detail(self, rows: Rows, step: Floats) -> Flags:
        """Which samples were shrunk, and would now be enlarged again."""
        shrink = np.linalg.norm(self.plan.homography[rows, :2, :2], axis=1)
        lost: Flags = (np.minimum(shrink, 1 / step) > _TOLERATED_LOSS).any(axis=1)
        return lost

    def move(self, rows: Rows, matrix: Floats, size: Integers) -> None:
        self.plan.homography[rows] = self.plan.homography[rows] @ matrix
        self.plan.size[rows] = size

    def set_fill(self, rows: Rows, fill: Fill) -> None:
        """Sets what lies beyond the frame. It comes before a move that may reach there."""
        self._clip(rows)
        self.plan.fill[rows] = fill.colour
        self.history = self.history._replace(fills=frozenset([fill]))

    def resize(self, rows: Rows, kind: Filter, antialias: bool) -> None:
        """Sets the filter of a resize. It comes after the move, whose frame is all it may read."""
        if not self.history.resampled:
            self._clip(rows)
        self._filter(rows, kind)
        self.plan.antialias[rows] |= antialias and kind != Filter.NEAREST
        blocky = kind in _BLOCKY
        self.history = self.history._replace(resampled=True, resized=True, blocky=blocky)

    def set_oblique(self, rows: Rows, kind: Filter) -> None:
        """Sets the filter of a move that has turned or sheared the frame."""
        self._filter(rows, kind)
        self.history = self.history._replace(resampled=True, oblique=True)

    def recolour(self, rows: Rows, matrix: Floats, *, clips: bool) -> None:
        """Applies (N, 3, 4) matrices that take (R, G, B, white) to RGB."""
        plan, white = self.plan, peak(self.plan.dtype)
        tint = matrix[:, :, :3] @ plan.tint[rows]
        tint[:, :, 3] += 255 * matrix[:, :, 3]
        plan.tint[rows] = tint
        fills = self.history.fills
        if fills:
            fill = np.einsum("nij,nj->ni", matrix[:, :, :3], plan.fill[rows])
            plan.fill[rows] = (fill + white * matrix[:, :, 3]).clip(0, white)
            fills = frozenset([None])
        self.history = self.history._replace(clipped=clips, fills=fills)

    def rescale(self, rows: Rows, gain: Floats, offset: Floats, dtype: torch.dtype) -> None:
        """Multiplies each channel by `gain` and adds `offset`, without clamping."""
        plan = self.plan
        standard = not offset.any() and (gain == peak(dtype) / peak(plan.dtype)).all()
        plan.scale[rows] *= gain
        if offset.any():
            plan.bias[rows] -= offset / plan.scale[rows]
        if self.history.fills:
            plan.fill[rows] = plan.fill[rows] * gain + offset
        plan.dtype = dtype
        fills = frozenset(
            fill and Fill(tuple(fill.colour * gain + offset), fill.mask)
            for fill in self.history.fills
        )
        rescaled = self.history.rescaled or not standard
        self.history = self.history._replace(rescaled=rescaled, fills=fills)

    def _filter(self, rows: Rows, kind: Filter) -> None:
        self.plan.filter[rows] = np.maximum(self.plan.filter[rows], int(kind))

    def _clip(self, rows: Rows) -> None:
        """Hides what lies outside the present frame, which must be upright."""
        plan = self.plan
        # Transposed, every operation runs along the batch instead of along pairs of numbers.
        matrix = plan.homography[rows].reshape(-1, 9).T
        start = matrix[[2, 5]]
        end = start + matrix[[0, 4]] * plan.size[rows].T
        visible = np.ascontiguousarray(plan.visible[rows].T)
        box = np.concatenate([np.minimum(start, end), np.maximum(start, end)]).reshape(2, 2, -1)
        box = np.minimum(np.maximum(box, visible[:2]), visible[2:]).reshape(4, -1)
        if not self.history.resampled:
            box = np.rint(box)
            # The window cannot be empty, though a crop may lie wholly in padding.
            empty = (box[:2] == box[2:]).any(axis=0)
            plan.window[rows] = (
                np.where(empty, plan.window[rows].T, box).T if empty.any() else box.T
            )
        plan.visible[rows] = box.T
