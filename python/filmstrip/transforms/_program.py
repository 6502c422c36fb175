"""`Program`: a transform, as the part that is planned for whole batches and the rest."""

from __future__ import annotations

from collections.abc import Sequence
from copy import copy
from itertools import groupby
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from filmstrip._draws import Draws
from filmstrip._errors import ArgumentError
from filmstrip.transforms._adapters import replacements
from filmstrip.transforms._adapters.attributes import package_of
from filmstrip.transforms._adapters.convert import translate, translate_namesakes
from filmstrip.transforms._adapters.samples import Sample, from_arguments, to_arguments
from filmstrip.transforms._adapters.standing_in import map_nest, source_of
from filmstrip.transforms._adapters.torchvision import version_of
from filmstrip.transforms._base import Transform
from filmstrip.transforms._compiling import View, compile_views, no_draws, views_in
from filmstrip.transforms._containers import (
    AnyTransform,
    Compose,
    Container,
    Views,
    call_in_turn,
    leaves,
    name_of,
)
from filmstrip.transforms._conversions import ConvertImageDtype, ToDtype, ToTensor
from filmstrip.transforms._tracing.planned import Planned
from filmstrip.transforms._tracing.trace import Targets

_PLACES = ("fused into the warp", "per batch", "per sample, in Python")


def translated(
    transform: AnyTransform | None, targets: Sequence[str] = (), namesakes_only: bool = False
) -> AnyTransform:
    """The transform in our classes. Its `repr` changes with any setting that planning reads."""
    if transform is None:
        return Compose([])
    if isinstance(transform, type) or not callable(transform):
        raise ArgumentError(
            f"transform must be a transform such as Compose([...]), a function or None, "
            f"not {transform!r}"
        )
    return (
        translate_namesakes(transform)
        if namesakes_only
        else translate(transform, targets=bool(targets))
    )


class Program:
    """A compiled transform.

    Args:
        targets: the columns that move with the image.
        namesakes_only: plan no more than `translate_namesakes` knows.

    Attributes:
        fingerprint: changes with the settings of the transform, and of what it wraps.
        unplanned: the name of the first transform that runs per sample, if any does.
        advice: what to do about that.
        normalises: whether Normalize is applied.
        whites: the values of white in the views that end as floats: 1, or 255 if not scaled.
    """

    def __init__(
        self,
        transform: AnyTransform | None,
        targets: Sequence[str] = (),
        namesakes_only: bool = False,
    ) -> None:
        self._targets = tuple(targets)
        ours = translated(transform, targets, namesakes_only)
        self.fingerprint, self._nest = repr(ours), compile_views(ours, targets)
        self._views = views_in(self._nest)
        self._multi_view = not isinstance(self._nest, View)
        self._calls = [
            [_callable(step, bool(targets)) for step in view.rest] for view in self._views
        ]
        self.unplanned: str | None = None
        if stopped := next((view for view in self._views if view.rest), None):
            step = replacements.culprit(stopped.rest[0])
            self.unplanned, self.advice = name_of(step), replacements.advice(step, stopped.reason)
        later = [part for view in self._views for part in leaves(Compose(view.rest))]
        self.normalises = any(view.normalised for view in self._views) or any(
            name_of(part) == "Normalize" for part in later
        )
        self.whites = frozenset(filter(None, map(_final_white, self._views)))

    def explain(self) -> str:
        explanations = [_explain(view, self._targets) for view in self._views]
        if not self._multi_view:
            return "\n".join(explanations[0])
        lines, first = [], 0
        for explanation, alike in groupby(explanations):
            last = first + len(list(alike)) - 1
            lines.append(f"view {first}" if first == last else f"views {first} to {last}")
            lines += [f"  {line}" for line in explanation]
            first = last + 1
        return "\n".join(lines)

    def plan(
        self, sizes: NDArray[np.integer], draws: Draws, targets: Targets | None = None
    ) -> Planned:
        """Plans a batch of images with these stored (width, height)."""
        sizes = np.asarray(sizes, np.int64)
        traces = [view.trace(sizes, draws, targets or {}) for view in self._views]
        return Planned(traces, multi_view=self._multi_view)

    def finish_sample(self, sample: Sample) -> Sample:
        """Takes one sample of `Planned.finish`, on the CPU, through the rest of the transform."""
        if not self._multi_view:
            return _finish(self._views[0], self._calls[0], sample)
        views = [
            _finish(
                view, self._calls[number], {key: values[number] for key, values in sample.items()}
            )
            for number, view in enumerate(self._views)
        ]
        return _gather(views)

    def arrange(self, views: Any, tuples: type = tuple) -> Any:
        """Puts a list with an entry for each view into the form that the transform returns."""
        if not self._multi_view:
            return views
        entries = iter(views)
        return map_nest(lambda _: next(entries), self._nest, tuples)


def _callable(step: AnyTransform, with_targets: bool) -> AnyTransform:
    """What runs per sample is the user's own object, unless that could not take the targets."""
    source = source_of(step)
    if type(source) is type(step) and isinstance(step, Container):
        container = copy(step)
        container.transforms = [_callable(part, with_targets) for part in step.transforms]
        return container
    takes_only_images = version_of(source) == 1 or package_of(type(source)) == "timm"
    return step if with_targets and takes_only_images else source


def _final_white(view: View) -> int | None:
    """As far as the known transforms tell: the user's own may change the range."""
    white = view.white
    for part in leaves(Compose(view.rest)):
        if getattr(part, "dtype", None) == torch.uint8:
            white = None
        elif isinstance(part, ToDtype | ToTensor | ConvertImageDtype):
            white = white or (1 if getattr(part, "scale", True) else 255)
    return white


def _explain(view: View, targets: Sequence[str]) -> list[str]:
    places: dict[str, list[str]] = {place: [] for place in _PLACES}
    trace = View([], must_round=view.must_round).rehearse(targets)
    for step in view.steps:
        if isinstance(step, Transform):
            before, backlog = (trace.folded, trace.queued), trace.folder.history.backlog
            step._trace(trace, no_draws())
            folded, queued = trace.folded > before[0], trace.queued > before[1]
            name = name_of(step) + (" (in part)" if folded and queued else "")
            if folded or not (queued or backlog):
                places[_PLACES[0]].append(name)
            if queued or (backlog and not folded):
                places[_PLACES[1]].append(name)
    places[_PLACES[2]] = [name_of(step) for step in view.rest]
    return [f"{place}: {', '.join(names) or 'nothing'}" for place, names in places.items()]


def _gather(views: list[Sample]) -> Sample:
    return {key: [view[key] for view in views] for key in views[0]}


def _finish(view: View, calls: list[AnyTransform], sample: Sample) -> Sample:
    sample = {**sample, "image": view.form.wrap(sample["image"])}
    if not calls:
        return sample
    inputs = to_arguments(sample, view.form.box_format)
    output: Any = call_in_turn(calls, inputs)
    if len(inputs) == 1:
        return {**sample, "image": output}
    if isinstance(output, Views):
        return _gather([from_arguments(*pair) for pair in output])
    return from_arguments(*output)
