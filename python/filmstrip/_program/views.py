"""Splits a translated transform into views, each with its planned steps and its Python rest."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
import torch

from filmstrip import _nests
from filmstrip import transforms as T
from filmstrip._adapters import timm
from filmstrip._adapters.nodes import (
    Chain,
    Fork,
    Node,
    Op,
    Outputs,
    Python,
    ViewStart,
    innermost,
    known_transforms,
)
from filmstrip._draws import Draws
from filmstrip._planning.form import Form, UnplannableError
from filmstrip._planning.matrices import Integers
from filmstrip._planning.planned import PlannedView
from filmstrip._planning.trace import DisagreementError, Targets, Trace, no_draws
from filmstrip.transforms._containers import Views, name_of, parts_of

# See Note [Layers] in _planning/trace.py.
_COMMUTE_WITH_BLENDS = (
    T.ToTensor
    | T.PILToTensor
    | T.Normalize
    | timm.RandomErasing
    | T.RandomGrayscale
    | T.GaussianBlur
)


@dataclass(eq=False)
class View:
    """The steps that lead to one output: those that are planned, and the rest.

    Attributes:
        python_step: the name of what stopped the planning, if anything did.
        reason: why, if filmstrip knows that transform.
        form, normalised, white, must_round: as a `Trace` has them after the planned steps.
    """

    steps: list[Op | ViewStart]
    rest: list[Node] = field(default_factory=list)
    python_step: str | None = None
    reason: str = ""
    form: Form = field(default_factory=Form)
    normalised: bool = False
    white: int | None = None
    must_round: frozenset[int] = frozenset()

    def plan(self, sizes: Integers, draws: Draws, targets: Targets) -> PlannedView:
        """Plans the steps for a batch. See Note [Groups] and Note [Layers] in trace.py."""

        def trace(layer: int) -> Trace:
            return self._follow(Trace(sizes, None, self.must_round, targets, layer), draws[:])

        def plan_group(samples: Integers) -> PlannedView:
            own = {name: partial(_read_some, read, samples) for name, read in targets.items()}
            return self.plan(sizes[samples], draws[samples], own)

        try:
            first = trace(0)
            layers = 1 if first.weights is None else first.weights.shape[1]
            return PlannedView.of([first, *map(trace, range(1, layers))])
        except DisagreementError as error:
            groups = [np.flatnonzero(error.group), np.flatnonzero(~error.group)]
        return PlannedView.gathered(list(map(plan_group, groups)), groups)

    def _follow(self, trace: Trace, draws: Draws) -> Trace:
        for step in self.steps:
            if isinstance(step, ViewStart):
                draws = Draws(draws.bits(step.number + 1)[:, step.number])
            else:
                step.transform._trace(trace, draws)
        return trace

    @property
    def normalises(self) -> bool:
        """Whether Normalize is applied, in the planned steps or after them."""
        names = [part.name for step in self.rest for part in innermost(step)]
        names += [name_of(part) for step in self.rest for part in known_transforms(step)]
        return self.normalised or "Normalize" in names

    @property
    def final_white(self) -> int | None:
        """White in the output, if that is floats, as far as the known transforms tell."""
        white = self.white
        for part in (part for step in self.rest for part in known_transforms(step)):
            if getattr(part, "dtype", None) == torch.uint8:
                white = None
            elif isinstance(part, T.ToDtype | T.ToTensor | T.ConvertImageDtype):
                white = white or (1 if getattr(part, "scale", True) else 255)
        return white

    def explain(self, targets: Iterable[str]) -> list[str]:
        """A line for each place where steps can run, with the names of those that do."""
        fused, per_batch, trace = [], [], Trace.dry(targets, self.must_round)
        for step in self.steps:
            if isinstance(step, Op):
                before = trace.folded_count, trace.queued_count
                behind_steps = trace.fused.history.queued
                step.transform._trace(trace, no_draws())
                folded, queued = trace.folded_count > before[0], trace.queued_count > before[1]
                name = f"{step.name} (in part)" if folded and queued else step.name
                if folded or not (queued or behind_steps):
                    fused.append(name)
                if queued or (behind_steps and not folded):
                    per_batch.append(name)
        places = {
            "fused into the warp": fused,
            "per batch": per_batch,
            "per sample, in Python": [step.name for step in self.rest if step.name],
        }
        return [f"{place}: {', '.join(names) or 'nothing'}" for place, names in places.items()]


def _read_some(read: Callable[[], Sequence[Any]], samples: Integers) -> list[Any]:
    values = read()
    return [values[sample] for sample in samples]


def compile_views(
    pending: Sequence[Node], targets: Sequence[str], done: Sequence[Op | ViewStart] = ()
) -> Views:
    """Plans what it can after those `done`. A result is a `View`, or a nest of them."""
    view = View(list(done))
    trace = view._follow(Trace.dry(targets), no_draws())
    while True:
        view.form, view.normalised, view.white = trace.form, trace.normalised, trace.white
        view.must_round = trace.must_round
        if not pending:
            return Views([view])
        step, *pending = pending
        try:
            match step:
                case ViewStart():
                    view.steps.append(step)
                case Op():
                    _dry_run(step, trace)
                    view.steps.append(step)
                case Chain():
                    pending = [*step.steps, *pending]
                case Fork():
                    return Views.merged(
                        compile_views([ViewStart(number=n), branch, *pending], targets, view.steps)
                        for n, branch in enumerate(step.branches)
                    )
                case Outputs():
                    if pending:
                        raise UnplannableError("it gives several images, so it must come last")
                    return Views([_compile_outputs(step, targets, view.steps)])
                case Python():
                    view.python_step, view.reason = step.python_step, step.reason
        except UnplannableError as error:
            view.python_step, view.reason = step.name, str(error)
        if view.python_step is not None:
            view.rest = [step, *pending]
            return Views([view])


def _dry_run(step: Op, trace: Trace) -> None:
    if trace.form.kind == "array" and not step.takes_arrays:
        raise UnplannableError("it is given a NumPy array")
    commutes = all(isinstance(part, _COMMUTE_WITH_BLENDS) for part in parts_of(step.transform))
    if trace.weights is not None and not commutes:
        raise UnplannableError("it comes after AugMix")
    step.transform._trace(trace, no_draws())


def _compile_outputs(
    wrapper: Outputs, targets: Sequence[str], done: Sequence[Op | ViewStart]
) -> Any:
    """The wrapper's nest, with views in the place of its images."""
    nest = _nests.map_leaves(
        wrapper.nest, lambda chain: compile_views([chain], targets, done).arranged(), Chain
    )
    if not all(_has_own_image(view, len(done)) for view in _nests.leaves(nest, View)):
        raise UnplannableError("its Python code works on an image that its outputs share")
    return nest


def _has_own_image(view: View, start: int) -> bool:
    """Whether a view's Python code gets an image that, in the wrapper, no other view could see."""
    if not view.rest:
        return True
    copied = False
    for step in view.steps[start:]:
        if isinstance(step, ViewStart):
            copied = False
        elif isinstance(step.transform, T.RandomResizedCrop | T.Resize):
            copied = True
    return copied and not any(isinstance(step, ViewStart) for step in view.rest)
