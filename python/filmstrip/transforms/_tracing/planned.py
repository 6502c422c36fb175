"""A batch as planned: what the core is to render, and what remains to be done to its output."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from filmstrip import _core
from filmstrip._plan import WARP_DTYPES, Plan
from filmstrip.transforms._tracing.matrices import Floats
from filmstrip.transforms._tracing.targets import BOX_FORMATS, Move, map_moves, move_boxes, move_map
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


def _is_final(trace: Trace) -> bool:
    form = trace.form
    return (
        form.channels == 3
        and form.dtype in WARP_DTYPES
        and form.kind != "array"
        and not trace.layers
    )


def finish_view(trace: Trace, images: Tensor, columns: Columns) -> dict[str, Any]:
    """The core's output has three channels, and is at most float32."""
    form = trace.form
    if form.channels == 1 or form.dtype not in WARP_DTYPES:
        images = images[:, : form.channels].to(form.dtype, copy=True)
    if form.kind == "array":
        images = images.permute(0, 2, 3, 1).contiguous()
    view: dict[str, Any] = {"image": images}
    for name in columns.keys() & _MOVERS.keys():
        view |= _MOVERS[name](trace, columns)
    return view


def _blend(weights: Floats, layers: Sequence[Tensor]) -> Tensor:
    shares = torch.from_numpy(weights.T.astype(np.float32)).to(layers[0].device, non_blocking=True)
    total = torch.zeros_like(layers[0], dtype=torch.float32)
    for share, layer in zip(shares, layers, strict=True):
        total.addcmul_(layer, share.view(-1, 1, 1, 1))
    return (total if layers[0].is_floating_point() else total.round_()).to(layers[0].dtype)


def _move_masks(trace: Trace, columns: Columns) -> dict[str, Any]:
    moves = map_moves(trace.folder.plan, trace.folder.mask_fill, trace.path)
    masks = np.empty((len(trace), *trace.sizes[0, ::-1]), np.int64)
    for stored, own_moves, mask in zip(columns["mask"], moves, masks, strict=True):
        move_map(stored, own_moves, mask)
    return {"mask": torch.from_numpy(masks)}


def _move_boxes(trace: Trace, columns: Columns) -> dict[str, Any]:
    boxes, kept = move_boxes(columns["boxes"], trace.path, trace.start_sizes)
    write, frame = BOX_FORMATS[trace.form.box_format], np.tile(trace.sizes[0], 2)
    boxes = [write(each[keep], frame) for each, keep in zip(boxes, kept, strict=True)]
    pairs = zip(columns["box_classes"], kept, strict=True)
    return {
        "boxes": [torch.from_numpy(each.astype(np.float32)) for each in boxes],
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
        plans: one for each view, and one for each further layer that is blended into a view.
        uniform: whether the samples can be rendered together. If not, plan each one alone.
        per_batch: whether any work on the pixels can follow the warp.
        final: whether `finish` leaves the core's pixels as they are.
    """

    def __init__(self, traces: list[Trace], *, multi_view: bool) -> None:
        self._traces = traces
        self._multi_view = multi_view
        self._layers = [each for trace in traces for each in (trace, *trace.layers)]
        self.plans = [trace.folder.plan for trace in self._layers]
        self.uniform = all(trace.uniform for trace in self._layers)
        self.per_batch = any(trace.per_batch for trace in traces)
        self.final = all(map(_is_final, traces))

    def outputs(self) -> list[Output]:
        """One for each plan. An ArgumentError has the `sample` that caused it."""
        return [_output(trace) for trace in self._layers]

    def finish(self, pixels: Sequence[Tensor], columns: Columns) -> dict[str, Any]:
        """Takes the pixels of `outputs`, and brings masks and boxes along."""
        views, remaining = [], iter(pixels)
        for trace in self._traces:
            layers = list(islice(remaining, 1 + len(trace.layers)))
            images = layers[0] if trace.weights is None else _blend(trace.weights, layers)
            views.append(finish_view(trace, images, columns))
        return (
            {key: [view[key] for view in views] for key in views[0]}
            if self._multi_view
            else views[0]
        )

    def homographies(self) -> list[Floats]:
        """For each view, (N, 3, 3) matrices from the final output to the stored image."""
        return [_homography(trace) for trace in self._traces]
