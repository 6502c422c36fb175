"""All that the loader knows of transforms: a `Program`, and the batches that it plans."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from filmstrip._archive.kinds import Column, Motion
from filmstrip._draws import Draws
from filmstrip._plan import Plan
from filmstrip.transforms import _program
from filmstrip.transforms._batch import BatchTransform
from filmstrip.transforms._rest import Moving, finish_sample
from filmstrip.transforms._tracing import planned
from filmstrip.transforms._tracing.planned import Output
from filmstrip.transforms._tracing.trace import Trace

__all__ = ["BatchTransform", "Output", "Planned", "Program", "compile_transform"]

Reader = Callable[[str], Sequence[Any]]


class Planned(planned.Planned):
    """Samples of one output size, as planned. `samples` has their positions in the batch."""

    def __init__(
        self,
        traces: list[Trace],
        multi_view: bool,
        samples: NDArray[np.int64],
        motions: Mapping[str, Motion],
    ) -> None:
        super().__init__(traces, multi_view=multi_view)
        self.samples, self._motions = samples, motions

    @classmethod
    def of(cls, plan: Plan) -> Planned:
        """A batch whose plan was made without any transform."""
        trace = Trace(plan.size)
        trace.adopt(plan)
        return cls([trace], False, np.arange(len(plan)), {})

    def move(self, columns: Mapping[str, Any]) -> dict[str, Any]:
        return super().move({name: (self._motions[name], each) for name, each in columns.items()})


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
        self, sizes: NDArray[np.integer], draws: Draws, indices: NDArray[np.int64], read: Reader
    ) -> list[Planned]:
        """Plans images of these stored (width, height), in a group for each size of output."""

    def finish_sample(self, values: dict[str, Any]) -> dict[str, Any]:
        """Takes one sample's columns, on the CPU, through the rest of the transform."""

    def arrange(self, views: Any, tuples: type = tuple) -> Any:
        """Puts a list with an entry for each view into the form that the transform returns."""

    def explain(self) -> str:
        """Says where each part of the transform runs."""


class _Compiled:
    def __init__(self, transform: Any, columns: tuple[Column, ...]) -> None:
        self.transform, self.moving = transform, Moving(columns)
        inner = self.inner = _program.Program(transform, list(self.moving.targets))
        self.unplanned, self.advice = inner.unplanned, getattr(inner, "advice", "")
        self.normalises, self.whites = inner.normalises, inner.whites

    def plan(
        self, sizes: NDArray[np.integer], draws: Draws, indices: NDArray[np.int64], read: Reader
    ) -> list[Planned]:
        def plan(samples: NDArray[np.int64]) -> Planned:
            def read_some(name: str) -> list[Any]:
                values = read(name)
                return [values[sample] for sample in samples]

            targets = {name: partial(read_some, name) for name in self.moving.targets}
            made = self.inner.plan(sizes[samples], draws[samples], targets)
            return Planned(made._traces, made._multi_view, samples, self.moving.targets)

        everyone = np.arange(len(sizes))
        whole = plan(everyone)
        return [whole] if whole.uniform else [plan(each) for each in everyone[:, None]]

    def finish_sample(self, values: dict[str, Any]) -> dict[str, Any]:
        return values | finish_sample(self.inner, values, self.moving)

    def arrange(self, views: Any, tuples: type = tuple) -> Any:
        return self.inner.arrange(views, tuples)

    def explain(self) -> str:
        return self.inner.explain()


def compile_transform(
    transform: Any,
    columns: Sequence[Column] = (),
    *,
    mode: str = "RGB",
    homography: bool = False,
    previous: Program | None = None,
) -> Program:
    """The program of a transform, for a dataset with these moving columns."""
    moving = Moving(tuple(columns))
    if (
        isinstance(previous, _Compiled)
        and (previous.transform is transform and previous.moving == moving)
        and previous.inner.fingerprint == repr(_program.translated(transform, list(moving.targets)))
    ):
        return previous
    return _Compiled(transform, tuple(columns))
