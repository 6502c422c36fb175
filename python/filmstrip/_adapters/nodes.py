"""What a transform is translated into: a tree of nodes, whatever library it came from."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any, cast

from filmstrip import _nests
from filmstrip._adapters.bytecode import Effects
from filmstrip._archive.kinds import Column
from filmstrip._errors import ArgumentError
from filmstrip._planning.form import Form, UnplannableError
from filmstrip._planning.targets import Move
from filmstrip._planning.trace import Trace, no_draws
from filmstrip.transforms import Compose, Identity
from filmstrip.transforms._base import Transform
from filmstrip.transforms._containers import AnyTransform, name_of, parts_of


@dataclass(frozen=True)
class Node:
    """A part of the user's transform.

    Attributes:
        name: what messages call it.
        call: what runs per sample in its place, if planning stops before it.
    """

    name: str
    call: AnyTransform


@dataclass(frozen=True)
class Op(Node):
    """A transform of ours that does the same. It is planned whole, or not at all."""

    transform: Transform
    takes_arrays: bool = False  # most of torchvision's do not


@dataclass(frozen=True)
class Python(Node):
    """Code that must be called, because of `python_step`, which is it or a part of it."""

    python_step: str
    reason: str = ""  # if filmstrip knows the transform, but cannot plan it as it is


@dataclass(frozen=True)
class Chain(Node):
    """Steps that are taken in turn. Planning can stop at any of them."""

    steps: Sequence[Node]


@dataclass(frozen=True)
class Fork(Node):
    """A MultiView. The steps after it are taken by each of its branches."""

    branches: Sequence[Node]


@dataclass(frozen=True)
class Outputs(Node):
    """A wrapper that returns several images: `nest` holds a `Chain` in the place of each."""

    nest: Any


@dataclass(frozen=True)
class ViewStart(Node):
    """The point at which one of several views starts to have draws of its own."""

    name: str = ""
    call: AnyTransform = field(default_factory=Identity)
    number: int = field(kw_only=True)


@dataclass(frozen=True)
class Context:
    """Where a transform stands, which its translation can depend on.

    Attributes:
        translator: gives the node of any transform in a context.
        columns: the dataset's that move with the image.
        with_targets: whether the transform is called with masks or boxes.
        before: the nodes that the image has been through.
        wrappers: those within which the transform is called.
        effects: what the pipeline's Python code may change.
        python: collects that code.
    """

    translator: Callable[[AnyTransform, Context], Node]
    columns: tuple[Column, ...]
    with_targets: bool
    before: tuple[Node, ...] = ()
    wrappers: tuple[Any, ...] = ()
    effects: Effects = field(default_factory=Effects)
    python: list[Any] = field(default_factory=list)

    def translate(self, transform: AnyTransform) -> Node:
        return self.translator(transform, self)

    def after(self, *nodes: Node) -> Context:
        return replace(self, before=(*self.before, *nodes))

    def form(self) -> Form:
        """The image's type here. After Python code that is unknown, and it raises."""
        trace = Trace.dry(column.name for column in self.columns)
        for node in self.before:
            as_transform(node)._trace(trace, no_draws())
        return trace.form

    def python_code(self, call: AnyTransform, step: object, reason: str = "") -> Python:
        """The node of a call that runs in Python because of `step`."""
        self.python.append(step)
        return Python(name_of(call), call, name_of(step), reason)

    def require_fixed(self, transform: object) -> None:
        """Refuses a transform whose settings could change from one sample to the next."""
        if id(transform) in self.effects.objects:
            raise UnplannableError("other code of the transform can change it")


def innermost(node: Node) -> Iterator[Op | Python]:
    """The nodes within a node that hold no others."""
    match node:
        case Op() | Python():
            yield node
        case Chain(steps=parts) | Fork(branches=parts):
            for part in parts:
                yield from innermost(part)
        case Outputs(nest=nest):
            for chain in _nests.leaves(nest, Chain):
                yield from innermost(chain)


def known_transforms(node: Node) -> Iterator[AnyTransform]:
    """The innermost transforms of ours within a node."""
    for part in innermost(node):
        if isinstance(part, Op):
            yield from parts_of(part.transform)


def as_transform(node: Node) -> Transform:
    """One transform that does the work of a node without Python code, for some of the samples."""
    match node:
        case Op(transform=transform):
            return transform
        case Chain(steps=steps):
            return Compose([as_transform(step) for step in steps])
    raise UnplannableError("only some samples would have several views")


def moves_pixels(node: Node) -> bool:
    """Whether any transform of ours within a node crops, resizes, flips or warps."""
    trace = Trace.dry(["boxes"])
    for transform in known_transforms(node):
        with suppress(ArgumentError):  # those that move pixels take any type of image
            cast(Transform, transform)._trace(trace, no_draws())
    return any(isinstance(each, Move) for each in trace.path)
