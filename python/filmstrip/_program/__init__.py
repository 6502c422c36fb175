"""All that the loader knows of transforms: a `Program`, and the batches that it plans.

A transform is translated into nodes by `_adapters`, and split into `views`. For each batch, the
views' planned steps are traced by `_planning`. Whatever is left runs `per_sample`, where a
check of `stillness` guards what cannot follow it. `batch` has the loader's `batch_transform`.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import fields, is_dataclass
from functools import partial
from itertools import groupby
from numbers import Number
from types import MethodType
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from filmstrip import _nests
from filmstrip._adapters import translate
from filmstrip._adapters.attributes import watch
from filmstrip._adapters.bytecode import package_of
from filmstrip._adapters.nodes import Node, known_transforms
from filmstrip._archive.kinds import Column, Motion
from filmstrip._draws import Draws
from filmstrip._errors import ArgumentError
from filmstrip._planning.form import Sample
from filmstrip._planning.matrices import Integers
from filmstrip._planning.planned import Output, Planned, PlannedView
from filmstrip._planning.targets import ignore_index_for
from filmstrip._program.batch import BatchTransform
from filmstrip._program.per_sample import PythonRest
from filmstrip._program.views import View, compile_views
from filmstrip.transforms import Compose

__all__ = ["BatchTransform", "Output", "Planned", "Program", "compile_transform"]

Reader = Callable[[str], Sequence[Any]]
"""Reads a column that moves with the image, for all the samples that are being planned."""

_ADVICE = (
    "Put it as late as you can, do its work in batch_transform, or replace it with a transform "
    "that the manual lists as planned"
)


class Program(Protocol):
    """How the images of one dataset are made."""

    @property
    def unplanned(self) -> str | None:
        """The name of the first transform that runs per sample, if any does."""

    @property
    def advice(self) -> str:
        """What to do about that transform."""

    @property
    def normalises(self) -> bool:
        """Whether the values leave the range from black to white."""

    @property
    def whites(self) -> frozenset[int]:
        """The values of white in the views that end as floats: 1, or 255 if not scaled."""

    def plan(
        self, sizes: NDArray[np.integer], draws: Draws, indices: Integers, read: Reader
    ) -> list[Planned]:
        """Plans images of these stored (width, height), in a group for each size of output."""

    def finish_sample(self, values: Sample) -> Sample:
        """Takes one sample's columns, on the CPU, through the rest of the transform."""

    def arrange(self, views: Any, tuples: type = tuple) -> Any:
        """Puts a list with an entry for each view into the form that the transform returns."""

    def explain(self) -> str:
        """Says where each part of the transform runs."""


def compile_transform(
    transform: Any,
    columns: Sequence[Column] = (),
    *,
    mode: str = "RGB",
    mask_ids: Sequence[int] | None = None,
    homography: bool = False,
    previous: Program | None = None,
) -> Program:
    """The program of a dataset's transform.

    Args:
        columns: those that move with the image.
        mode: PIL's mode of the image that the transform is given.
        mask_ids: the ids that the column "mask" holds, if they are known.
        homography: whether the column of that name is asked for.
        previous: a program that is given back, if nothing that planning reads has changed.
    """
    settings = tuple(columns), mode, ignore_index_for(mask_ids), homography
    known = previous if isinstance(previous, _TransformProgram) else None
    if known and known.settings == settings and known.is_unchanged(transform):
        return known
    if isinstance(transform, type) or not (transform is None or callable(transform)):
        raise ArgumentError(
            f"transform must be a transform such as Compose([...]), a function or None, "
            f"not {transform!r}"
        )
    node = translate(Compose([]) if transform is None else transform, tuple(columns), mode == "L")
    if known and known.settings == settings and _same(known.node, node):
        return known
    return _TransformProgram(transform, node, *settings)


def _same(first: Any, second: Any) -> bool:
    """Whether two translations hold equal settings, and the very same objects of the user's."""
    if first is second or type(first) is not type(second):
        return first is second
    if isinstance(first, list | tuple):
        return len(first) == len(second) and all(map(_same, first, second))
    if isinstance(first, dict):
        return _same(list(first.items()), list(second.items()))
    if is_dataclass(first) and package_of(type(first)) == "filmstrip":
        return all(_same(getattr(first, f.name), getattr(second, f.name)) for f in fields(first))
    if isinstance(first, np.ndarray):
        return np.array_equal(first, second)
    return isinstance(first, Number | str | MethodType) and first == second


def _check_fills(node: Node, maps: list[str]) -> None:
    for transform in known_transforms(node):
        fill = getattr(transform, "mask_fill", None)
        if isinstance(fill, Mapping) and (unknown := fill.keys() - maps):
            raise ArgumentError(
                f"mask_fill names {unknown.pop()!r}, but the maps are: {', '.join(maps)}"
            )


class _TransformProgram:
    """The `Program` of a translated transform."""

    def __init__(
        self,
        transform: Any,
        node: Node,
        columns: tuple[Column, ...],
        mode: str,
        ignore_index: int,
        homography: bool,
    ) -> None:
        self.node, self.settings = node, (columns, mode, ignore_index, homography)
        self._transform, self._snapshots = transform, watch(transform)
        self._names, self._ignore_index = ["image", *(each.name for each in columns)], ignore_index
        self._targets = {
            each.name: each.kind.motion for each in columns if each.kind.motion is not Motion.PIXELS
        }
        self._nest = compile_views([node], list(self._targets)).arranged()
        self._views: list[View] = _nests.leaves(self._nest, View)
        self._multi_view = not isinstance(self._nest, View)
        self._rests = [PythonRest(view, columns, ignore_index, homography) for view in self._views]
        maps = [name for name, motion in self._targets.items() if motion is Motion.GRID]
        if maps:
            _check_fills(node, maps)

        stopped = next((view for view in self._views if view.rest), self._views[0])
        self.unplanned = stopped.python_step
        self.advice = f"The cause: {stopped.reason}" if stopped.reason else _ADVICE
        self.normalises = any(view.normalises for view in self._views)
        self.whites = frozenset(filter(None, (view.final_white for view in self._views)))

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_transform": None, "_snapshots": None}

    def is_unchanged(self, transform: Any) -> bool:
        """Whether nothing in the transform was touched, which is quicker than translating it."""
        if transform is not self._transform or self._snapshots is None:
            return False
        return all(each.is_current() for each in self._snapshots)

    def plan(
        self, sizes: NDArray[np.integer], draws: Draws, indices: Integers, read: Reader
    ) -> list[Planned]:
        targets = {name: partial(read, name) for name in self._targets}
        views = [view.plan(sizes.astype(np.int64), draws, targets) for view in self._views]
        planned = partial(
            Planned,
            motions=self._targets,
            multi_view=self._multi_view,
            ignore_index=self._ignore_index,
        )
        outputs = np.hstack([view.geometry.sizes for view in views])
        if (outputs == outputs[:1]).all():
            return [planned(np.arange(len(sizes)), views)]
        groups = []
        for size in np.unique(outputs, axis=0):
            members = (outputs == size).all(axis=1)
            places = np.where(members, members.cumsum() - 1, -1)
            own = [PlannedView.gathered([view], [places]) for view in views]
            groups.append(planned(np.flatnonzero(members), own))
        return sorted(groups, key=lambda group: group.samples[0])

    def finish_sample(self, values: Sample) -> Sample:
        if not self._multi_view:
            return values | self._rests[0]({name: values[name] for name in self._names})
        finished = [
            rest({name: values[name][number] for name in self._names})
            for number, rest in enumerate(self._rests)
        ]
        return values | {name: [each[name] for each in finished] for name in self._names}

    def arrange(self, views: Any, tuples: type = tuple) -> Any:
        if not self._multi_view:
            return views
        entries = iter(views)

        def fill(nest: Any) -> Any:
            if isinstance(nest, View):
                return next(entries)
            return _nests.map_items(tuples(nest) if type(nest) is tuple else nest, fill)

        return fill(self._nest)

    def explain(self) -> str:
        explanations = [view.explain(self._targets) for view in self._views]
        if not self._multi_view:
            return "\n".join(explanations[0])
        lines, first = [], 0
        for explanation, alike in groupby(explanations):
            last = first + len(list(alike)) - 1
            lines.append(f"view {first}" if first == last else f"views {first} to {last}")
            lines += [f"  {line}" for line in explanation]
            first = last + 1
        return "\n".join(lines)
