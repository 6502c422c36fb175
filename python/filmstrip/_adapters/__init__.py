"""Translates any transform into `nodes`: other libraries' into ours, and the rest as Python code.

torchvision, timm, lightly and albumentations each have a module, which reads their objects by
their `attributes` and never imports the library. `wrappers` traces the user's own plain code.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, cast

from torch import nn

from filmstrip._adapters import albumentations, lightly, timm, torchvision, wrappers
from filmstrip._adapters.advice import python_code
from filmstrip._adapters.attributes import has_hooks, package_of
from filmstrip._adapters.nodes import Chain, Fork, Node, Op, Python, as_transform, innermost
from filmstrip._errors import ArgumentError
from filmstrip.transforms import Compose, MultiView, ToImage, ToTensor
from filmstrip.transforms._base import Transform
from filmstrip.transforms._containers import AnyTransform, Container, is_container, name_of
from filmstrip.transforms._mixing import Mix

_DEEPEST = 32  # so that a wrapper which calls itself is left alone


def _copy_of(ours: Any) -> Transform | None:
    """Ours are copied, so that an edit of one cannot reach a pass that is under way."""
    return replace(cast(Any, ours)) if isinstance(ours, Transform) else None


# By the package that defines the object's very class: a subclass of the user's may do anything.
# A converter gives our equal of the object, or None for a class that it does not know. For settings
# that it does not know it raises ArgumentError.
_CONVERTERS: dict[str, Callable[[Any], Transform | None]] = {
    "filmstrip": _copy_of,
    "lightly": lightly.convert,
    "timm": timm.convert,
    "torchvision": torchvision.convert,
}


def translate(transform: AnyTransform, with_targets: bool, depth: int = 0) -> Node:
    """The node of a transform. `with_targets` says whether it is called with masks or boxes."""
    if isinstance(transform, Mix) or torchvision.is_mixing(transform):
        raise ArgumentError(
            f"{name_of(transform)} mixes whole batches: give it to DataLoader as batch_transform"
        )
    if albumentations.is_transform(transform):
        return albumentations.translate(transform)
    translate_part = partial(translate, depth=depth + 1)
    convert = _CONVERTERS.get(package_of(type(transform)), lambda _: None)
    try:
        container = container_of(transform)
        ours = None if container else convert(transform)
    except ArgumentError as error:
        return python_code(transform, transform, str(error))
    if container:
        parts = [translate_part(part, with_targets) for part in container.transforms]
        return _container_node(transform, container, parts, with_targets)
    if ours:
        call = ours if _runs_as_ours(transform, with_targets) else transform
        return Op(name_of(transform), call, ours, isinstance(ours, ToTensor | ToImage))
    if depth < _DEEPEST and (node := wrappers.translate(transform, translate_part, with_targets)):
        return node
    return python_code(transform, transform)


def container_of(transform: Any) -> Container | None:
    """Our container that does the same, around the very same parts."""
    if is_container(transform):
        return transform
    if type(transform) is nn.Sequential and not has_hooks(transform):
        return Compose(list(transform))
    return torchvision.container_of(transform)


def _runs_as_ours(transform: AnyTransform, with_targets: bool) -> bool:
    """What runs per sample is the library's own object, unless that could not take the targets."""
    package = package_of(type(transform))
    takes_only_images = package == "timm" or torchvision.version_of(transform) == 1
    return package == "filmstrip" or (with_targets and takes_only_images)


def _container_node(
    transform: AnyTransform, container: Container, parts: list[Node], with_targets: bool
) -> Node:
    calls = replace(container, transforms=[part.call for part in parts])
    names = ", ".join(part.name for part in parts)
    if type(container) is Compose:
        return Chain(names, calls, parts)
    name = f"{name_of(container)}({names})"
    if type(container) is MultiView:
        return Fork(name, calls, parts)
    call = calls if _runs_as_ours(transform, with_targets) else transform
    for code in (each for part in parts for each in innermost(part) if isinstance(each, Python)):
        return replace(code, name=name, call=call)
    try:
        return Op(name, call, replace(container, transforms=list(map(as_transform, parts))))
    except ArgumentError as error:
        return replace(python_code(call, transform, str(error)), name=name)
