"""Translates any transform into `nodes`: other libraries' into ours, and the rest as Python code.

torchvision, timm, lightly and albumentations each have a module, which reads their objects by
their `attributes` and never imports the library. `wrappers` traces the user's own code, where its
`bytecode` is plain. Whatever is left stays Python.
"""

from __future__ import annotations

import inspect
from collections.abc import Callable
from dataclasses import is_dataclass, replace
from typing import Any, cast

from torch import nn

from filmstrip._adapters import albumentations, lightly, timm, torchvision, wrappers
from filmstrip._adapters.attributes import as_base, require_shipped
from filmstrip._adapters.bytecode import Effects, package_of
from filmstrip._adapters.nodes import (
    Chain,
    Context,
    Fork,
    Node,
    Op,
    Python,
    as_transform,
    innermost,
)
from filmstrip._archive.kinds import Column, Motion
from filmstrip._errors import ArgumentError
from filmstrip.transforms import Compose, Grayscale, MultiView, RandomApply, ToImage, ToTensor
from filmstrip.transforms._base import Transform
from filmstrip.transforms._containers import AnyTransform, Container, is_container, name_of
from filmstrip.transforms._mixing import Mix


def _copy_of(ours: Any) -> Transform | None:
    """Ours are copied, so that an edit of one cannot reach a pass that is under way."""
    return replace(cast(Any, ours)) if isinstance(ours, Transform) and is_dataclass(ours) else None


# By the package that defines the class. A converter gives our equal of an object, or None for a
# class that it does not know. For settings that it does not know it raises ArgumentError.
_CONVERTERS: dict[str, Callable[[Any], Any]] = {
    "filmstrip": _copy_of,
    "lightly": lightly.convert,
    "timm": timm.convert,
    "torch": lambda module: Compose(list(module)) if type(module) is nn.Sequential else None,
    "torchvision": torchvision.convert,
}


def translate(transform: AnyTransform, columns: tuple[Column, ...], grey: bool) -> Node:
    """The node of a dataset's transform, which these columns follow. It may start from `grey`."""
    with_targets = any(column.kind.motion is not Motion.PIXELS for column in columns)
    first = (Op('mode="L"', Grayscale(), Grayscale()),) if grey else ()
    context = Context(_node, columns, with_targets, first)
    node = context.translate(transform)
    if (effects := Effects.of(context.python)).names:
        node = replace(context, effects=effects).translate(transform)
    return Chain(node.name, node.call, [*first, node])


def equal_of(transform: Any) -> tuple[Any, Any]:
    """The transform as an object of a library's very class, and our equal of that, if there is one.

    A container still holds the user's own parts. For a known transform that has no equal, as it is
    set up, this raises ArgumentError.
    """
    base = next((each for each in type(transform).__mro__ if package_of(each) in _CONVERTERS), None)
    if base is None or inspect.isabstract(base) or (known := as_base(transform, base)) is None:
        return None, None
    if (ours := _CONVERTERS[package_of(base)](known)) is not None:
        require_shipped(known)
    return known, ours


def _node(transform: AnyTransform, context: Context) -> Node:
    if albumentations.is_transform(transform):
        return albumentations.translate(transform, context)
    if isinstance(transform, Mix) or torchvision.is_mixing(transform):
        raise ArgumentError(
            f"{name_of(transform)} mixes whole batches: give it to DataLoader as batch_transform"
        )
    try:
        known, ours = equal_of(transform)
        if ours is not None:
            context.require_fixed(transform)
    except ArgumentError as error:
        return context.python_code(transform, transform, str(error))
    if ours is None:
        return wrappers.translate(transform, context) or context.python_code(transform, transform)
    as_ours = _runs_as_ours(known, context.with_targets)
    if is_container(ours) and (is_container(known) or torchvision.is_container(known)):
        return _container_node(transform, ours, context, as_ours)
    call = ours if as_ours else transform
    return Op(name_of(transform), call, ours, isinstance(ours, ToTensor | ToImage))


def _runs_as_ours(transform: AnyTransform, with_targets: bool) -> bool:
    """What runs per sample is the library's own object, unless that could not take the targets."""
    package = package_of(type(transform))
    takes_only_images = package == "timm" or torchvision.version_of(transform) == 1
    return package == "filmstrip" or (with_targets and takes_only_images)


def _container_node(
    transform: AnyTransform, container: Container, context: Context, as_ours: bool
) -> Node:
    """`container` is our equal of the transform, and still holds the user's own parts."""
    parts: list[Node] = []
    for part in container.transforms:
        in_turn = isinstance(container, Compose | RandomApply)
        parts.append((context.after(*parts) if in_turn else context).translate(part))
    calls = replace(container, transforms=[part.call for part in parts])
    names = ", ".join(part.name for part in parts)
    if isinstance(container, Compose):
        return Chain(names, calls, parts)
    name = f"{name_of(transform)}({names})"
    if isinstance(container, MultiView):
        return Fork(name, calls, parts)
    call = calls if as_ours else transform
    if python := [each for part in parts for each in innermost(part) if isinstance(each, Python)]:
        return replace(python[0], name=name, call=call)
    try:
        return Op(name, call, replace(container, transforms=list(map(as_transform, parts))))
    except ArgumentError as error:
        return Python(name, call, name, str(error))
