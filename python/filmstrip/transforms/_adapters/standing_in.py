"""Our transforms as they stand for another library's, or for the user's own code."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

from filmstrip._draws import Draws
from filmstrip.transforms._base import Transform
from filmstrip.transforms._containers import AnyTransform, Compose, Container, name_of
from filmstrip.transforms._tracing.form import UnplannableError
from filmstrip.transforms._tracing.trace import Trace

_Ours = TypeVar("_Ours")


def stand_for(ours: _Ours, source: AnyTransform) -> _Ours:
    """Notes what is to be called in place of `ours`, where it has to run per sample."""
    vars(ours)["_source"] = source
    if type(ours).__name__ != type(source).__name__:
        vars(ours).setdefault("__name__", name_of(source))
    return ours


def source_of(ours: AnyTransform) -> AnyTransform:
    source: AnyTransform = getattr(ours, "_source", ours)
    return source


class Whole(Compose):
    """The parts of one transform. They are planned all together, or not at all."""


class OnArrays(Whole):
    """A `Whole` that takes a NumPy array, as torchvision's transforms do not."""

    def _trace(self, trace: Trace, draws: Draws) -> None:
        if trace.form.kind != "array":
            raise UnplannableError("it needs a NumPy array")
        super()._trace(trace, draws)


class Opened(Compose):
    """The steps inside a wrapper. Once planning has reached it, it can stop at any of them."""


@dataclass(eq=False)
class Path:
    """The steps to one of a wrapper's outputs. At a number, paths part and get their own draws."""

    steps: list[AnyTransform | int]


@dataclass(eq=False)
class Fanned(Container):
    """A wrapper with several outputs: `nest` holds a `Path` in the place of each."""

    nest: Any = field(default=None)

    def _drawn(self, draws: Draws) -> list[AnyTransform]:
        return [source_of(self)]

    def _trace(self, trace: Trace, draws: Draws) -> None:
        raise UnplannableError("it gives several images, so it must come last")


def map_nest(change: Callable[[Any], Any], nest: Any, tuples: type = tuple) -> Any:
    """The same lists, tuples and dicts around changed leaves."""
    if type(nest) is dict:
        return {key: map_nest(change, value, tuples) for key, value in nest.items()}
    if type(nest) in (list, tuple):
        kind = list if type(nest) is list else tuples
        return kind([map_nest(change, value, tuples) for value in nest])
    return change(nest)


@dataclass(eq=False)
class ToArray(Transform):
    """`numpy.array` of a PIL image."""

    def _trace(self, trace: Trace, draws: Draws) -> None:
        if trace.form.kind not in ("pil", "array") or trace.form.channels != 3:
            raise UnplannableError("it needs an RGB image of PIL's")
        trace.form = replace(trace.form, kind="array")


@dataclass(eq=False)
class ConvertToRGB(Transform):
    """PIL's `convert("RGB")`."""

    def _trace(self, trace: Trace, draws: Draws) -> None:
        if trace.form.kind != "pil":
            raise UnplannableError("it needs a PIL image")
        trace.form = replace(trace.form, channels=3)


@dataclass(eq=False)
class BoxFormat(Transform):
    """Chooses the format in which boxes are handed over. Until then they stay XYXY."""

    name: str

    def _trace(self, trace: Trace, draws: Draws) -> None:
        trace.form = replace(trace.form, box_format=self.name)
