"""Transforms that hold other transforms. Called on an image, they call those in turn."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeGuard, cast

import numpy as np
from torch import nn

from filmstrip._draws import Draws, global_draws
from filmstrip._errors import ArgumentError
from filmstrip._planning.form import UnplannableError
from filmstrip._planning.matrices import Integers
from filmstrip._planning.trace import Branch, Trace
from filmstrip.transforms import _arguments as check
from filmstrip.transforms._base import Transform

AnyTransform = Callable[..., Any]


class Views(NamedTuple):
    """What a list of transforms leads to: one result, or after MultiView one for each view."""

    results: list[Any]
    multi_view: bool = False

    @classmethod
    def merged(cls, branches: Iterable[Views]) -> Views:
        """The views of a MultiView, among which are those of any MultiView within it."""
        return cls([result for branch in branches for result in branch.results], True)

    def map(self, change: Callable[[Any], Any]) -> Views:
        return self._replace(results=[change(result) for result in self.results])

    def arranged(self) -> Any:
        """The list of views, or the one result."""
        return self.results if self.multi_view else self.results[0]


def call_in_turn(
    transforms: Sequence[AnyTransform], state: Any, call: Callable[[AnyTransform, Any], Any]
) -> Views:
    """Takes `state` through the transforms, and through those that their containers choose.

    `call(transform, state)` gives the next state.
    """
    for position, transform in enumerate(transforms):
        rest = transforms[position + 1 :]
        if type(transform) is MultiView:
            branches = transform.transforms
            return Views.merged(call_in_turn([view, *rest], state, call) for view in branches)
        if type(transform) is Compose:
            return call_in_turn([*transform.transforms, *rest], state, call)
        if is_container(transform):
            return call_in_turn([*transform._drawn(global_draws()), *rest], state, call)
        state = call(transform, state)
    return Views([state])


def call_with(transform: AnyTransform, inputs: tuple[Any, ...]) -> tuple[Any, ...]:
    """Calls a transform on an image, or an image and its target, and gives the same in a tuple."""
    if len(inputs) == 1:
        return (transform(*inputs),)
    function = transform.forward if isinstance(transform, nn.Module) else transform
    try:
        inspect.signature(function).bind(0, 0)
    except TypeError:
        raise ArgumentError(
            f"{name_of(transform)} takes one argument, but with masks or boxes it is called with "
            "(image, target). If it moves no pixels, wrap it in filmstrip.transforms.Lambda"
        ) from None
    except ValueError:  # a built-in without a signature: the call itself will tell
        pass
    output = transform(*inputs)
    if not isinstance(output, tuple | list):
        raise ArgumentError(
            f"{name_of(transform)} was given an image and a target, so it must return both, "
            f"not one {type(output).__name__}"
        )
    return tuple(output)


def is_container(transform: object) -> TypeGuard[Container]:
    """Whether it is of one of our containers' very classes. A subclass may do anything."""
    return type(transform) in (Compose, MultiView, RandomApply, RandomChoice, RandomOrder)


def name_of(transform: object) -> str:
    """What messages call a transform or a function."""
    return str(getattr(transform, "__name__", type(transform).__name__))


def parts_of(transform: AnyTransform) -> Iterator[AnyTransform]:
    """The innermost parts of a transform."""
    if is_container(transform):
        for part in transform.transforms:
            yield from parts_of(part)
    else:
        yield transform


@dataclass(eq=False)
class Container(Transform):
    """A transform that holds a list of others."""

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

    def _drawn(self, draws: Draws) -> Sequence[AnyTransform]:
        """The transforms that one sample goes through."""
        return self.transforms

    def __call__(self, *inputs: Any) -> Any:
        """Transforms an image, and with it a mask or a dict that holds boxes."""
        views = call_in_turn(self._drawn(global_draws()), inputs, call_with)
        return views.map(lambda outputs: outputs if len(inputs) > 1 else outputs[0]).arranged()

    def _branches(self) -> list[Branch]:
        """A container is traced only if all its parts can be."""
        return [cast(Transform, transform)._trace for transform in self.transforms]

    def _trace(self, trace: Trace, draws: Draws) -> None:
        for branch in self._branches():
            branch(trace, draws)


class Compose(Container):
    """Applies a list of transforms or functions, one after the other."""


@dataclass(eq=False)
class RandomApply(Container):
    """Applies a list of transforms in turn with probability `p`, and otherwise none of them."""

    p: float = 0.5

    def __post_init__(self) -> None:
        super().__post_init__()
        check.number("p", self.p, 0, 1)

    def _drawn(self, draws: Draws) -> Sequence[AnyTransform]:
        return self.transforms if draws.chance(self.p)[0] else []

    def _trace(self, trace: Trace, draws: Draws) -> None:
        trace.sometimes(self.p, super()._trace, draws)


@dataclass(eq=False)
class RandomChoice(Container):
    """Applies one of a list of transforms, chosen evenly or with the weights `p`."""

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
    """Applies all of a list of transforms, in a random order."""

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
        return [MultiView(self.transforms)]

    def _trace(self, trace: Trace, draws: Draws) -> None:
        raise UnplannableError("only some samples would have several views")


lambda_check: ContextVar[Callable[[AnyTransform, Any], None] | None]
lambda_check = ContextVar("lambda_check", default=None)
"""How a loader tests a Lambda's function on its image, however deep in a step the Lambda stands."""


@dataclass(eq=False)
class Lambda:
    """Calls the function `lambd` on the image alone.

    Masks and boxes pass by unchanged, so a loader refuses a function of yours that moves pixels.
    """

    lambd: Callable[[Any], Any]

    def __call__(self, image: Any, *target: Any) -> Any:
        if target and (require_still := lambda_check.get()):
            require_still(self.lambd, image)
        return (self.lambd(image), *target) if target else self.lambd(image)
