"""A batch as planned: what the core is to render, and what remains to be done to its output."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from filmstrip import _core
from filmstrip._plan import WARP_DTYPES, Plan
from filmstrip.transforms._tracing.matrices import Floats
from filmstrip.transforms._tracing.targets import Move, map_moves, move_boxes, move_map
from filmstrip.transforms._tracing.trace import Trace

Columns = Mapping[str, Sequence[NDArray[Any]]]


class Output(NamedTuple):
    """What the core makes of one view: a warp, and then each sample's chain of steps."""

    plan: Plan
    chains: _core.Chains | None
    width: int
    height: int
    dtype: torch.dtype


def _output(trace: Trace) -> Output:
    plan, dtype, (width, height) = trace.folder.plan, trace.form.dtype, trace.sizes[0].tolist()
    chains = (
        _core.Chains(plan.size, plan.dtype == torch.uint8, trace.steps) if trace.steps else None
    )
    return Output(plan, chains, width, height, dtype if dtype in WARP_DTYPES else torch.float32)


def finish_view(trace: Trace, images: Tensor, columns: Columns) -> dict[str, Any]:
    """The core's output has three channels, and is at most float32."""
    form = trace.form
    if form.channels == 1 or form.dtype not in WARP_DTYPES:
        images = images[:, : form.channels].to(form.dtype, copy=True)
    view: dict[str, Any] = {"image": images}
    for name in columns.keys() & _MOVERS.keys():
        view |= _MOVERS[name](trace, columns)
    return view


def _move_masks(trace: Trace, columns: Columns) -> dict[str, Any]:
    moves = map_moves(trace.folder.plan, trace.folder.mask_fill, trace.path)
    masks = np.empty((len(trace), *trace.sizes[0, ::-1]), np.int64)
    for stored, own_moves, mask in zip(columns["mask"], moves, masks, strict=True):
        move_map(stored, own_moves, mask)
    return {"mask": torch.from_numpy(masks)}


def _move_boxes(trace: Trace, columns: Columns) -> dict[str, Any]:
    boxes, kept = move_boxes(columns["boxes"], trace.path, trace.start_sizes)
    pairs = zip(columns["box_classes"], kept, strict=True)
    return {
        "boxes": [each[torch.from_numpy(keep)] for each, keep in zip(boxes, kept, strict=True)],
        "box_classes": [torch.from_numpy(classes[keep]) for classes, keep in pairs],
    }


# How each kind of column follows the geometry. _loader/render/columns.py says how it is read.
_MOVERS = {"mask": _move_masks, "boxes": _move_boxes}


def _homography(trace: Trace) -> Floats:
    product = np.eye(3)[None].repeat(len(trace), axis=0)
    for move in trace.path:
        if isinstance(move, Move):
            product[move.rows] = product[move.rows] @ move.matrix
    return product


class Planned:
    """One batch's draws, turned into plans and per-batch steps.

    Attributes:
        plans: one for each view.
        uniform: whether the samples can be rendered together. If not, plan each one alone.
        per_batch: whether any work on the pixels can follow the warp.
        final: whether `finish` leaves the core's pixels as they are.
    """

    def __init__(self, traces: list[Trace], *, multi_view: bool) -> None:
        self._traces = traces
        self._multi_view = multi_view
        self.plans = [trace.folder.plan for trace in traces]
        self.uniform = all(trace.uniform for trace in traces)
        self.per_batch = any(trace.per_batch for trace in traces)
        self.final = all(t.form.channels == 3 and t.form.dtype in WARP_DTYPES for t in traces)

    def outputs(self) -> list[Output]:
        """One for each view. An ArgumentError has the `sample` that caused it."""
        return [_output(trace) for trace in self._traces]

    def finish(self, pixels: Sequence[Tensor], columns: Columns) -> dict[str, Any]:
        """Takes the pixels of `outputs`, and brings masks and boxes along."""
        views = [
            finish_view(trace, images, columns)
            for trace, images in zip(self._traces, pixels, strict=True)
        ]
        return (
            {key: [view[key] for view in views] for key in views[0]}
            if self._multi_view
            else views[0]
        )

    def homographies(self) -> list[Floats]:
        """For each view, (N, 3, 3) matrices from the final output to the stored image."""
        return [_homography(trace) for trace in self._traces]
