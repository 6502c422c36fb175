"""A batch as planned: what the core is to render, and what remains to be done to its output."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from filmstrip import _core
from filmstrip._plan import WARP_DTYPES, Plan
from filmstrip.transforms._tracing.matrices import Floats
from filmstrip.transforms._tracing.movers import Columns, move_columns
from filmstrip.transforms._tracing.scaling import scaled_plan, scaled_sizes, scaled_steps
from filmstrip.transforms._tracing.targets import Move
from filmstrip.transforms._tracing.trace import Trace


class Output(NamedTuple):
    """What the core makes of one view: a warp, and then each sample's chain of steps."""

    plan: Plan
    chains: _core.Chains | None
    width: int
    height: int
    dtype: torch.dtype


def _output(trace: Trace, stored: Floats | None, scale: float) -> Output:
    plan, steps, size, dtype = trace.folder.plan, trace.steps, trace.sizes[0], trace.form.dtype
    if stored is not None and (scale != 1 or (stored != 1).any()):
        steps, size = scaled_steps(steps, plan.size, scale), scaled_sizes(size, scale)
        plan = scaled_plan(plan, stored, scale)
    chains = _core.Chains(plan.size, plan.dtype == torch.uint8, steps) if steps else None
    return Output(
        plan, chains, int(size[0]), int(size[1]), dtype if dtype in WARP_DTYPES else torch.float32
    )


def _is_final(trace: Trace) -> bool:
    form = trace.form
    return (
        form.channels == 3
        and form.dtype in WARP_DTYPES
        and form.kind != "array"
        and not trace.layers
    )


def finish_pixels(trace: Trace, images: Tensor) -> Tensor:
    """The core's output has three channels, and is at most float32."""
    form = trace.form
    if form.channels == 1 or form.dtype not in WARP_DTYPES:
        images = images[:, : form.channels].to(form.dtype, copy=True)
    return images.permute(0, 2, 3, 1).contiguous() if form.kind == "array" else images


def _blend(weights: Floats, layers: Sequence[Tensor]) -> Tensor:
    shares = torch.from_numpy(weights.T.astype(np.float32)).to(layers[0].device, non_blocking=True)
    total = torch.zeros_like(layers[0], dtype=torch.float32)
    for share, layer in zip(shares, layers, strict=True):
        total.addcmul_(layer, share.view(-1, 1, 1, 1))
    return (total if layers[0].is_floating_point() else total.round_()).to(layers[0].dtype)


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

    def outputs(self, stored: Floats | None = None, scale: float = 1) -> list[Output]:
        """One for each plan. An ArgumentError has the `sample` that caused it.

        For a further image, `stored` has its sides over the first image's, and its outputs are
        `scale` times as large.
        """
        return [_output(trace, stored, scale) for trace in self._layers]

    def finish(self, pixels: Sequence[Tensor]) -> Any:
        """Takes the pixels of `outputs`. Like `move`, it gives a list for several views."""
        views, remaining = [], iter(pixels)
        for trace in self._traces:
            layers = list(islice(remaining, 1 + len(trace.layers)))
            images = layers[0] if trace.weights is None else _blend(trace.weights, layers)
            views.append(finish_pixels(trace, images))
        return views if self._multi_view else views[0]

    def move(self, columns: Columns) -> dict[str, Any]:
        views = [move_columns(trace, columns) for trace in self._traces]
        return (
            {name: [view[name] for view in views] for name in columns}
            if self._multi_view
            else views[0]
        )

    def homographies(self) -> list[Floats]:
        """For each view, (N, 3, 3) matrices from the final output to the stored image."""
        return [_homography(trace) for trace in self._traces]
