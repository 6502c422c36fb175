"""A batch as planned: what the core is to render, and what remains to be done to its output."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from filmstrip import _core
from filmstrip._archive.kinds import Motion
from filmstrip._plan import WARP_DTYPES, Filter, Plan
from filmstrip._planning.form import IGNORE, Form
from filmstrip._planning.matrices import ALL, Flags, Floats, Integers, upright
from filmstrip._planning.steps import Operation, Step
from filmstrip._planning.targets import Geometry, Move, move_columns
from filmstrip._planning.trace import Trace


class Output(NamedTuple):
    """What the core makes of one view: a warp, and then each sample's chain of steps."""

    plan: Plan
    chains: _core.Chains | None
    width: int
    height: int
    dtype: torch.dtype


class Layer(NamedTuple):
    """A warp and its steps. Only under Note [Layers] in trace.py has a view more than one."""

    plan: Plan
    steps: list[Step]
    bytes: Flags  # for each sample, whether its steps start from bytes, and not from floats


@dataclass(frozen=True)
class PlannedView:
    """One view of a batch, as traced."""

    form: Form
    geometry: Geometry
    layers: list[Layer]
    weights: Floats | None = None  # (samples, layers)

    @classmethod
    def of(cls, traces: Sequence[Trace]) -> PlannedView:
        """Takes a trace for each layer."""
        first = traces[0]
        layers = []
        for each in traces:
            plan = each.fused.plan
            layers.append(Layer(plan, each.steps, np.full(len(plan), plan.dtype == torch.uint8)))
        return cls(first.form, first.geometry(), layers, first.weights)

    @classmethod
    def gathered(cls, views: Sequence[PlannedView], places: Sequence[Integers]) -> PlannedView:
        """One view of the samples of several. `places` has each sample's new position, or -1."""
        everyone = np.concatenate(places)
        order = np.flatnonzero(everyone >= 0)[everyone[everyone >= 0].argsort()]

        def rows(arrays: Iterable[Any]) -> Any:
            parts = list(arrays)
            return (parts[0] if len(parts) == 1 else np.concatenate(parts))[order]

        def records(lists: Iterable[Sequence[Any]], key: str) -> list[Any]:
            pairs = zip(lists, places, strict=True)
            renumbered = (_renumbered(each, key, new) for items, new in pairs for each in items)
            return [each for each in renumbered if len(getattr(each, key))]

        def layer(parts: Sequence[Layer]) -> Layer:
            plans, steps, flags = zip(*parts, strict=True)
            arrays = {
                name: rows(getattr(plan, name) for plan in plans) for name in _arrays(plans[0])
            }
            return Layer(replace(plans[0], **arrays), records(steps, "samples"), rows(flags))

        layers = [layer(parts) for parts in zip(*(view.layers for view in views), strict=True)]
        geometry = replace(
            views[0].geometry,
            start_sizes=rows(view.geometry.start_sizes for view in views),
            sizes=rows(view.geometry.sizes for view in views),
            path=records((view.geometry.path for view in views), "rows"),
            plan=layers[0].plan,
        )
        weights = None if views[0].weights is None else rows(view.weights for view in views)
        return cls(views[0].form, geometry, layers, weights)


def _arrays(record: object) -> dict[str, Any]:
    return {name: value for name, value in vars(record).items() if isinstance(value, np.ndarray)}


def _renumbered(record: Any, key: str, places: Integers) -> Any:
    """A step or a move, whose samples are under `key`, for those of them that have new places."""
    new = places[getattr(record, key)]
    arrays = {name: values[new >= 0] for name, values in (_arrays(record) | {key: new}).items()}
    return replace(record, **arrays)


class Planned:
    """Samples whose outputs have one size, with their draws turned into plans and steps.

    Attributes:
        samples: their positions among the samples that were planned together.
        final: whether `finish` leaves the core's pixels as they are.
    """

    def __init__(
        self,
        samples: Integers,
        views: list[PlannedView],
        motions: Mapping[str, Motion],
        *,
        multi_view: bool,
        ignore_index: int = IGNORE,
    ) -> None:
        self.samples, self.views = samples, views
        self._motions, self._multi_view, self._ignore_index = motions, multi_view, ignore_index
        self.final = all(map(_is_final, views))

    @classmethod
    def of(cls, plan: Plan, channels: int = 3) -> Planned:
        """A batch whose plan was made without any transform. It keeps the first `channels`."""
        path = [Move(ALL, plan.homography, plan.size)]
        geometry = Geometry(plan.window[:, 2:], plan.size, path, plan, "XYXY")
        layer = Layer(plan, [], np.zeros(len(plan), np.bool_))
        view = PlannedView(Form("tensor", plan.dtype, channels), geometry, [layer])
        return cls(np.arange(len(plan)), [view], {}, multi_view=False)

    def outputs(self, stored: Floats | None = None, scale: float = 1) -> list[Output]:
        """An output for each layer of each view. An ArgumentError has the `sample` at fault.

        For a further image, `stored` has its sides over the first image's, and its outputs are
        `scale` times as large.
        """
        return [_output(view, layer, stored, scale) for view in self.views for layer in view.layers]

    def finish(self, pixels: Sequence[Tensor]) -> Any:
        """Makes images of the pixels of `outputs`: one batch, or a list with one for each view."""
        images, remaining = [], iter(pixels)
        for view in self.views:
            layers = list(islice(remaining, len(view.layers)))
            blended = layers[0] if view.weights is None else _blend(view.weights, layers)
            images.append(finish_pixels(view.form, blended))
        return images if self._multi_view else images[0]

    def move(self, values: Mapping[str, Sequence[Any]]) -> dict[str, Any]:
        """Makes the stored values of some columns follow the images, likewise view by view."""
        columns = {name: (self._motions[name], each) for name, each in values.items()}
        moved = [move_columns(view.geometry, columns, self._ignore_index) for view in self.views]
        if not self._multi_view:
            return moved[0]
        return {name: [each[name] for each in moved] for name in columns}

    def homographies(self) -> list[Floats]:
        """For each view, (N, 3, 3) matrices from the final output to the stored image."""
        return [view.geometry.homographies() for view in self.views]


def _output(view: PlannedView, layer: Layer, stored: Floats | None, scale: float) -> Output:
    plan, steps = layer.plan, layer.steps
    size, dtype = view.geometry.sizes[0], view.form.dtype
    if stored is not None and (scale != 1 or (stored != 1).any()):
        steps, size = _scaled_steps(steps, plan.size, scale), _scaled_sizes(size, scale)
        plan = _scaled_plan(plan, stored, scale)
    chains = _core.Chains(plan.size, layer.bytes, steps) if steps else None
    written = dtype if dtype in WARP_DTYPES else torch.float32
    return Output(plan, chains, int(size[0]), int(size[1]), written)


def _is_final(view: PlannedView) -> bool:
    form = view.form
    as_written = form.channels == 3 and form.dtype in WARP_DTYPES and form.kind != "array"
    return as_written and view.weights is None


def finish_pixels(form: Form, images: Tensor) -> Tensor:
    """Gives its form to the core's output, which has three channels and is at most float32."""
    if form.channels == 1 or form.dtype not in WARP_DTYPES:
        images = images[:, : form.channels].to(form.dtype, copy=True)
    return images.permute(0, 2, 3, 1).contiguous() if form.kind == "array" else images


def _blend(weights: Floats, layers: Sequence[Tensor]) -> Tensor:
    shares = torch.from_numpy(weights.T.astype(np.float32)).to(layers[0].device, non_blocking=True)
    total = torch.zeros_like(layers[0], dtype=torch.float32)
    for share, layer in zip(shares, layers, strict=True):
        total.addcmul_(layer, share.view(-1, 1, 1, 1))
    return (total if layers[0].is_floating_point() else total.round_()).to(layers[0].dtype)


def _scaled_sizes(sizes: Integers, scale: float) -> Integers:
    return np.asarray(np.rint(sizes * scale).clip(1), np.int64)


def _stretch(factors: Floats) -> Floats:
    return upright(np.zeros_like(factors), factors)


def _scaled_plan(plan: Plan, stored: Floats, scale: float) -> Plan:
    """The plan of a further image. `stored` has each further image's sides over its first's."""
    size, sides = _scaled_sizes(plan.size, scale), np.tile(stored, 2)
    window = plan.window * sides
    window = np.hstack([np.floor(window[:, :2] + 1e-6), np.ceil(window[:, 2:] - 1e-6)])
    homography = _stretch(stored) @ plan.homography @ _stretch(plan.size / size)
    # A crop of the first image may start between two pixels of this one.
    between = (np.abs(homography - homography.round()) > 1e-6).any(axis=(1, 2))
    was_whole = (plan.homography == plan.homography.round()).all(axis=(1, 2))
    kind = np.maximum(plan.filter, (between & was_whole) * np.uint8(Filter.BILINEAR))
    visible = np.clip(plan.visible * sides, np.tile(window[:, :2], 2), np.tile(window[:, 2:], 2))
    return replace(
        plan,
        size=size,
        homography=homography,
        window=window.astype(np.int64),
        visible=visible,
        filter=kind,
    )


def _scaled_steps(steps: Sequence[Step], sizes: Integers, scale: float) -> list[Step]:
    """The steps of a further image, which start from `sizes`. Blurs keep their widths."""
    result, sizes = [], sizes.copy()
    for step in steps:
        numbers, before = step.numbers.copy(), sizes[step.samples]
        after = before if step.sizes is None else step.sizes
        inward, outward = (_scaled_sizes(each, scale) / each for each in (before, after))
        match Operation(step.operations[0]):
            case Operation.WARP:
                matrix = _stretch(inward) @ numbers[:, :9].reshape(-1, 3, 3) @ _stretch(1 / outward)
                numbers[:, :9] = matrix.reshape(-1, 9)
            case Operation.RESIZE_ACROSS | Operation.RESIZE_DOWN as operation:
                axis = int(operation == Operation.RESIZE_DOWN)
                numbers[:, :3] *= inward[:, [axis]]
                numbers[:, :2] = numbers[:, :2].round()
                numbers[:, 1] = np.maximum(numbers[:, 1], numbers[:, 0] + 1)  # a pixel at least
                numbers[:, 2] /= outward[:, axis]
            case Operation.ERASE | Operation.ERASE_WITH_NOISE:
                numbers[:, :4] = np.rint(numbers[:, :4] * np.tile(inward, 2))
        sizes[step.samples] = after
        own = None if step.sizes is None else _scaled_sizes(step.sizes, scale)
        result.append(replace(step, numbers=numbers, sizes=own))
    return result
