"""Splits a translated transform into views, each with its planned steps and its Python rest."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from filmstrip._draws import Draws
from filmstrip._errors import ArgumentError
from filmstrip.transforms._adapters.standing_in import (
    BoxFormat,
    Fanned,
    OnArrays,
    Opened,
    Path,
    ToArray,
    map_nest,
)
from filmstrip.transforms._adapters.timm.erasing import RandomErasing as TimmErasing
from filmstrip.transforms._adapters.torchvision import has_labels_getter
from filmstrip.transforms._base import Transform
from filmstrip.transforms._colour import RandomGrayscale
from filmstrip.transforms._containers import AnyTransform, Compose, MultiView, leaves, name_of
from filmstrip.transforms._conversions import Normalize, PILToTensor, ToImage, ToTensor
from filmstrip.transforms._crops import RandomResizedCrop
from filmstrip.transforms._effects import GaussianBlur
from filmstrip.transforms._mixing import Mix
from filmstrip.transforms._resizes import Resize
from filmstrip.transforms._tracing.form import Form, UnplannableError
from filmstrip.transforms._tracing.matrices import Integers
from filmstrip.transforms._tracing.trace import Targets, Trace

Pending = Sequence[AnyTransform | int]

_TAKE_ARRAYS = OnArrays | ToArray | ToTensor | ToImage | BoxFormat
# See Note [Layers] in _tracing/trace.py.
_COMMUTE_WITH_BLENDS = (
    ToTensor | PILToTensor | Normalize | TimmErasing | RandomGrayscale | GaussianBlur
)


def no_draws() -> Draws:
    return Draws(np.zeros(0, np.uint64))


@dataclass(eq=False)
class View:
    """The steps that lead to one output. A number stands for entering that one of several views."""

    steps: list[Transform | int]
    rest: list[Any] = field(default_factory=list)
    reason: str = ""  # why the first of `rest` could not be planned, if it is a known transform
    form: Form = field(default_factory=Form)
    normalised: bool = False
    white: int | None = None
    must_round: frozenset[int] = frozenset()

    def trace(self, sizes: Integers, draws: Draws, targets: Targets, layer: int = 0) -> Trace:
        trace, own = Trace(sizes, None, self.must_round, targets, layer), draws[:]
        for step in self.steps:
            if isinstance(step, int):
                own = Draws(own.bits(step + 1)[:, step])
            else:
                step._trace(trace, own)
        if trace.weights is not None and not layer:
            further = range(1, trace.weights.shape[1])
            trace.layers = [self.trace(sizes, draws, targets, each) for each in further]
        return trace

    def rehearse(self, targets: Sequence[str]) -> Trace:
        """Planning no samples shows the types, and what folds, at no risk from their sizes."""
        return self.trace(np.zeros((0, 2), np.int64), no_draws(), dict.fromkeys(targets, list))


def views_in(nest: Any) -> list[View]:
    views: list[View] = []
    map_nest(views.append, nest)
    return views


class _Merged(list[Any]):
    """MultiView's list, into which the lists of any MultiView within it are merged."""


def _flatten(steps: Pending) -> Iterator[AnyTransform | int]:
    for step in steps:
        if type(step) is Compose:
            yield from _flatten(step.transforms)
        else:
            yield step


def _refuse_mixing(step: AnyTransform) -> None:
    for part in leaves(step):
        if isinstance(part, Mix) or (
            has_labels_getter(part) and name_of(part) in ("MixUp", "CutMix")
        ):
            raise ArgumentError(
                f"{name_of(part)} mixes whole batches: give it to DataLoader as batch_transform"
            )


def _rehearse_step(step: AnyTransform, trace: Trace) -> Transform:
    if not isinstance(step, Transform):
        raise UnplannableError
    if trace.form.kind == "array" and not isinstance(step, _TAKE_ARRAYS):
        raise UnplannableError("it is given a NumPy array")
    if trace.weights is not None and not all(
        isinstance(part, _COMMUTE_WITH_BLENDS) for part in leaves(step)
    ):
        raise UnplannableError("it comes after AugMix")
    step._trace(trace, no_draws())
    return step


def _can_run_alone(view: View, start: int) -> bool:
    """Whether a view's Python code gets an image that, in the wrapper, no other view could see."""
    since: list[Transform] = []
    for step in view.steps[start:]:
        since = [] if isinstance(step, int) else [*since, step]
    copied = any(isinstance(step, RandomResizedCrop | Resize) for step in since)
    return not view.rest or (copied and not any(isinstance(step, int) for step in view.rest))


def _fan_out(done: list[Transform | int], wrapper: Fanned, targets: Sequence[str]) -> Any:
    def follow(path: Path) -> Any:
        return _plain(_compile(done, path.steps, targets))

    nest = map_nest(follow, wrapper.nest)
    return nest if all(_can_run_alone(view, len(done)) for view in views_in(nest)) else None


def _compile(done: list[Transform | int], steps: Pending, targets: Sequence[str]) -> Any:
    view, pending = View(list(done)), list(_flatten(steps))
    trace = view.rehearse(targets)
    while True:
        view.form, view.normalised, view.white = trace.form, trace.normalised, trace.white
        view.must_round = trace.must_round
        if not pending:
            return view
        step, *pending = pending
        if isinstance(step, int):
            view.steps.append(step)
        elif type(step) is Opened:
            pending = [*_flatten(step.transforms), *pending]
        elif type(step) is MultiView:
            merged = _Merged()
            for number, branch in enumerate(step.transforms):
                nest = _compile([*view.steps, number], [branch, *pending], targets)
                merged += nest if isinstance(nest, _Merged) else [nest]
            return merged
        elif type(step) is Fanned and not pending and (nest := _fan_out(view.steps, step, targets)):
            return nest
        else:
            _refuse_mixing(step)
            try:
                view.steps.append(_rehearse_step(step, trace))
            except UnplannableError as error:
                view.rest, view.reason = [step, *pending], str(error)
                return view


def _plain(nest: Any) -> Any:
    return list(nest) if isinstance(nest, _Merged) else nest


def compile_views(transform: AnyTransform, targets: Sequence[str]) -> Any:
    """A `View`, or lists, tuples and dicts of them, as the transform arranges its outputs."""
    return _plain(_compile([], [transform], targets))
