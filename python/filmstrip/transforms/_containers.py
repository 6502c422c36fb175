"""Transforms that hold other transforms. Called on an image, they call those in turn."""

from __future__ import annotations

import inspect
from abc import abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from torch import nn

from filmstrip._draws import Draws
from filmstrip._errors import ArgumentError
from filmstrip.transforms import _arguments as check
from filmstrip.transforms._base import Transform, global_draws
from filmstrip.transforms._tracing.form import UnplannableError
from filmstrip.transforms._tracing.matrices import Integers
from filmstrip.transforms._tracing.trace import Branch, Trace

AnyTransform = Callable[..., Any]


class PythonCode:
    """Marks a transform that must be called, whatever it inherits from, and may say why."""

    def __init__(self, transform: AnyTransform, reason: str = "") -> None:
        self.transform, self.reason = transform, reason
        self.__name__ = getattr(transform, "__name__", type(transform).__name__)

    def __call__(self, *inputs: Any) -> Any:
        return self.transform(*inputs)

    def __repr__(self) -> str:
        return f"PythonCode({self.__name__}, {id(getattr(self.transform, 'step', self.transform))})"


class Views(list[Any]):
    """MultiView's list, which is told from a list of the user's so that nested ones can merge."""


def _check_takes_target(transform: AnyTransform) -> None:
    while isinstance(transform, PythonCode):
        transform = transform.transform
    try:
        inspect.signature(
            transform.forward if isinstance(transform, nn.Module) else transform
        ).bind(0, 0)
    except TypeError:
        raise ArgumentError(
            f"{name_of(transform)} takes one argument, but with masks or boxes it is called with "
            "(image, target). If it moves no pixels, wrap it in filmstrip.transforms.Lambda"
        ) from None
    except ValueError:  # a built-in without a signature: the call itself will tell
        pass


def call_in_turn(transforms: Sequence[AnyTransform], inputs: tuple[Any, ...]) -> Any:
    """Returns an image for an image, a tuple for a tuple, and after MultiView a list of those."""
    several = len(inputs) > 1
    for position, transform in enumerate(transforms):
        rest = transforms[position + 1 :]
        if type(transform) is Compose:
            return call_in_turn([*transform.transforms, *rest], inputs)
        if type(transform) is MultiView:
            views = Views()
            for view in transform.transforms:
                output = call_in_turn([view, *rest], inputs)
                views += output if isinstance(output, Views) else [output]
            return views
        if several:
            _check_takes_target(transform)
        output = transform(*inputs)
        if several and not isinstance(output, tuple | list):
            raise ArgumentError(
                f"{name_of(transform)} was given an image and a target, so it must return both, "
                f"not one {type(output).__name__}"
            )
        inputs = tuple(output) if several else (output,)
    return inputs if several else inputs[0]


def name_of(transform: object) -> str:
    if isinstance(transform, Container) and not hasattr(transform, "__name__"):
        return f"{type(transform).__name__}({', '.join(map(name_of, transform.transforms))})"
    return str(getattr(transform, "__name__", type(transform).__name__))


def leaves(transform: AnyTransform) -> Iterator[AnyTransform]:
    """The innermost parts of a transform."""
    if isinstance(transform, Container):
        for part in transform.transforms:
            yield from leaves(part)
    else:
        yield transform


@dataclass(eq=False)
class Container(Transform):
    transforms: Sequence[AnyTransform]

    def __post_init__(self) -> None:
        name = type(self).__name__
        if not isinstance(self.transforms, Iterable):
            raise ArgumentError(f"{name} takes a list of transforms, not {self.transforms!r}")
        self.transforms = list(self.transforms)
        for transform in self.transforms:
            if isinstance(transform, type) or not callable(transform):
                raise ArgumentError(f"{name} takes transforms or functions, not {transform!r}")
        if not self.transforms and not isinstance(self, Compose):
            raise ArgumentError(f"{name} needs at least one transform")

    @abstractmethod
    def _drawn(self, draws: Draws) -> Sequence[AnyTransform]:
        """The transforms that one sample goes through."""

    def __call__(self, *inputs: Any) -> Any:
        return call_in_turn(self._drawn(global_draws()), inputs)

    def _branches(self) -> list[Branch]:
        branches: list[Branch] = []
        for transform in self.transforms:
            if not isinstance(transform, Transform):
                raise UnplannableError(f"{name_of(transform)} is Python code")
            branches.append(transform._trace)
        return branches

    def _trace_all(self, trace: Trace, draws: Draws) -> None:
        for branch in self._branches():
            branch(trace, draws)


class Compose(Container):
    """Applies the transforms one after the other."""

    def _drawn(self, draws: Draws) -> Sequence[AnyTransform]:
        return self.transforms

    def _trace(self, trace: Trace, draws: Draws) -> None:
        self._trace_all(trace, draws)


@dataclass(eq=False)
class RandomApply(Container):
    """Applies all the transforms with probability `p`, and otherwise none."""

    p: float = 0.5

    def __post_init__(self) -> None:
        super().__post_init__()
        check.number("p", self.p, 0, 1)

    def _drawn(self, draws: Draws) -> Sequence[AnyTransform]:
        return self.transforms if draws.chance(self.p)[0] else []

    def _trace(self, trace: Trace, draws: Draws) -> None:
        trace.sometimes(self.p, self._trace_all, draws)


@dataclass(eq=False)
class RandomChoice(Container):
    """Applies one of the transforms, chosen evenly or with the weights `p`."""

    p: Sequence[float] | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.p is not None:
            self.p = check.numbers("p", self.p, (len(self.transforms),), 0)
            if not any(self.p):
                raise ArgumentError(f"p must hold a weight above 0, not {self.p}")

    def _chosen(self, draws: Draws) -> Integers:
        limits = np.cumsum(self.p or np.ones(len(self.transforms)))
        return np.searchsorted(limits[:-1], draws.uniform(0, limits[-1]), side="right")

    def _drawn(self, draws: Draws) -> Sequence[AnyTransform]:
        return [self.transforms[self._chosen(draws)[0]]]

    def _trace(self, trace: Trace, draws: Draws) -> None:
        trace.branch(self._chosen(draws), self._branches(), draws)


class RandomOrder(Container):
    """Applies all the transforms, in a random order."""

    def _drawn(self, draws: Draws) -> Sequence[AnyTransform]:
        return [self.transforms[i] for i in draws.random(len(self.transforms))[0].argsort()]

    def _trace(self, trace: Trace, draws: Draws) -> None:
        branches = self._branches()
        for chosen in draws.random(len(branches)).argsort(axis=1).T:
            trace.branch(chosen, branches, draws)


class MultiView(Container):
    """Makes a list of views from one decode, one by each transform.

    Transforms before it are shared by the views, with the same draws. Those after it apply to each
    view, with draws of its own.
    """

    def _drawn(self, draws: Draws) -> Sequence[AnyTransform]:
        return [self if type(self) is MultiView else MultiView(self.transforms)]

    def _trace(self, trace: Trace, draws: Draws) -> None:
        raise UnplannableError("only some samples would have several views")


@dataclass(eq=False)
class Lambda:
    """Calls a function on the image alone, in Python. Masks and boxes pass by unchanged."""

    lambd: Callable[[Any], Any]

    def __call__(self, image: Any, *target: Any) -> Any:
        return (self.lambd(image), *target) if target else self.lambd(image)
