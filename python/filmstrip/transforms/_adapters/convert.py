"""`translate` reads other libraries' transforms into ours, by a table of converters."""

from __future__ import annotations

from collections.abc import Callable
from copy import copy
from typing import Any

from torch import nn

from filmstrip._errors import ArgumentError
from filmstrip.transforms._adapters import albumentations, lightly, timm, torchvision, wrappers
from filmstrip.transforms._adapters.attributes import has_hooks, package_of
from filmstrip.transforms._adapters.standing_in import source_of, stand_for
from filmstrip.transforms._containers import AnyTransform, Compose, Container, Lambda, PythonCode

Converter = Callable[[Any], AnyTransform | None]
_DEEPEST = 32  # so that a wrapper which calls itself is left alone


def _torch(module: Any) -> AnyTransform | None:
    if has_hooks(module):
        return None
    return Compose(list(module)) if type(module) is nn.Sequential else None


# By the package that defines the object's very class: a subclass of the user's may do anything.
# A converter gives our equal of the object, or None for a class that it does not know. For settings
# that it does not know it raises ArgumentError. `translate` then converts a container's parts.
_CONVERTERS: dict[str, Converter] = {
    "filmstrip": lambda ours: None if isinstance(ours, Lambda) else ours,
    "lightly": lightly.convert,
    "timm": timm.convert,
    "torch": _torch,
    "torchvision": torchvision.convert,
}
_NAMESAKES: dict[str, Converter] = {
    "filmstrip": lambda ours: ours,
    "torch": _torch,
    "torchvision": torchvision.namesake,
}


def translate(transform: AnyTransform, *, targets: bool = False, depth: int = 0) -> AnyTransform:
    """The same transform in our classes, with PythonCode around each part that has no equal.

    `targets` says whether it is called with masks or boxes beside the image.
    """

    def translate_part(part: AnyTransform, targets: bool = targets) -> AnyTransform:
        return translate(part, targets=targets, depth=depth + 1)

    if albumentations.is_transform(transform):
        return albumentations.convert(transform)
    result = _converted(transform, _CONVERTERS, translate_part)
    if result is None and depth < _DEEPEST:
        result = wrappers.see_through(transform, translate_part, targets)
    return result or stand_for(PythonCode(transform), transform)


def translate_namesakes(transform: AnyTransform) -> AnyTransform:
    """As `translate`, for only those of torchvision's transforms that have a class of ours."""
    result = _converted(transform, _NAMESAKES, translate_namesakes)
    return result or stand_for(PythonCode(transform), transform)


def _converted(
    transform: AnyTransform,
    converters: dict[str, Converter],
    translate_part: Callable[[AnyTransform], AnyTransform],
) -> AnyTransform | None:
    convert = converters.get(package_of(type(transform)))
    if source_of(transform) is not transform:
        return transform
    try:
        result = convert(transform) if convert else None
    except ArgumentError as error:
        result = PythonCode(transform, str(error))
    if isinstance(result, Container):
        result = copy(result)
        result.transforms = [translate_part(part) for part in result.transforms]
    return result if result is None or result is transform else stand_for(result, transform)
