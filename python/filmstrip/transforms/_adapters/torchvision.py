"""Reads torchvision's transforms into ours, by their names and attributes, without importing it."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, fields
from typing import Any

import numpy as np

from filmstrip import transforms
from filmstrip._draws import Draws
from filmstrip._errors import ArgumentError
from filmstrip.transforms._adapters import detection
from filmstrip.transforms._adapters.attributes import read, refuse_unknown, require, settings_of
from filmstrip.transforms._adapters.standing_in import BoxFormat, Whole
from filmstrip.transforms._arguments import mask_fill_of
from filmstrip.transforms._containers import AnyTransform, Lambda, PythonCode
from filmstrip.transforms._policies import operate, random_signs, standard_amounts
from filmstrip.transforms._tables import Entry, SubPolicies
from filmstrip.transforms._tracing.matrices import Floats
from filmstrip.transforms._tracing.trace import Trace

_DEFAULT_LABELS_GETTER = "_find_labels_default_heuristic"


def version_of(transform: object) -> int | None:
    """Which of torchvision's two interfaces defines this object's very class, if either."""
    module = type(transform).__module__
    if not module.startswith("torchvision.transforms."):
        return None
    return 2 if module.startswith("torchvision.transforms.v2.") else 1


def has_labels_getter(transform: object) -> bool:
    """Whether it is one of torchvision's that was told where in its inputs the labels are."""
    while isinstance(transform, PythonCode):
        transform = transform.transform
    getter = getattr(transform, "_labels_getter", None)
    return getter is not None and getattr(getter, "__name__", "") != _DEFAULT_LABELS_GETTER


def _arguments(transform: Any, ours: Any) -> dict[str, Any]:
    name = ours.__name__
    wanted = [field.name for field in fields(ours)]
    arguments = {key: getattr(transform, key) for key in wanted if hasattr(transform, key)}
    if "mask_fill" in wanted:
        arguments["mask_fill"] = mask_fill_of(arguments.get("fill"))
    if version_of(transform) == 2:
        if name == "RandomCrop" and transform.padding:
            left, right, top, bottom = transform.padding
            arguments["padding"] = (left, top, right, bottom)
        if name == "RandomErasing" and transform.value is None:
            arguments["value"] = "random"
        if has_labels_getter(transform):
            raise ArgumentError("its labels_getter is Python code")
    return arguments


def _our_class(transform: Any) -> Any:
    name = type(transform).__name__
    return (
        getattr(transforms, name) if version_of(transform) and name in transforms.__all__ else None
    )


def namesake(transform: Any) -> AnyTransform | None:
    """Converts the transforms that `filmstrip.transforms` has under the same name."""
    ours = _our_class(transform)
    if ours is Lambda:
        return PythonCode(Lambda(transform)) if version_of(transform) == 1 else None
    converted: AnyTransform | None = ours and ours(**_arguments(transform, ours))
    return converted


def _preset(*geometry: AnyTransform, mean: Any, std: Any) -> Whole:
    to_floats = transforms.PILToTensor(), transforms.ConvertImageDtype()
    return Whole([*geometry, *to_floats, transforms.Normalize(mean, std)])


def _classification(
    crop_size: Any, resize_size: Any, mean: Any, std: Any, interpolation: Any, antialias: Any
) -> Whole:
    resize = transforms.Resize(resize_size, interpolation, antialias=antialias)
    return _preset(resize, transforms.CenterCrop(crop_size), mean=mean, std=std)


def _segmentation(
    resize_size: Any, mean: Any, std: Any, interpolation: Any, antialias: Any
) -> Whole:
    if resize_size is None:
        return _preset(mean=mean, std=std)
    return _preset(
        transforms.Resize(resize_size, interpolation, antialias=antialias), mean=mean, std=std
    )


def _box_format(format: Any) -> BoxFormat:
    name = str(getattr(format, "name", format)).upper()
    require("format", name, "XYXY", "XYWH", "CXCYWH")
    return BoxFormat(name)


def _clamp_boxes(clamping_mode: str = "auto") -> transforms.Identity:
    require("clamping_mode", clamping_mode, "auto", "soft", "hard")
    return transforms.Identity()  # ours are clamped after every step


@dataclass(frozen=True)
class _AutoAction:
    name: str
    style: transforms.RandAugment  # for its filter and its fill

    def __call__(self, trace: Trace, draws: Draws, bins: Floats) -> None:
        amount = np.broadcast_to(
            standard_amounts(bins / 9, trace.sizes).get(self.name, 0), len(trace)
        )
        sign = 1 if self.name in ("Posterize", "Solarize") else random_signs(draws)
        operate(trace, self.name, amount * sign, self.style._warp)


def _auto_augment(transform: Any) -> SubPolicies:
    refuse_unknown(settings_of(transform).keys() - {"policy", "policies", "interpolation", "fill"})
    rows, fill = getattr(transform, "policies", None) or transform._policies, transform.fill
    known = {"Invert", *standard_amounts(np.zeros(0), np.zeros((0, 2), np.int64))}
    refuse_unknown({name for row in rows for name, _, _ in row} - known)
    style = transforms.RandAugment(interpolation=transform.interpolation, fill=fill)
    return SubPolicies(
        [[Entry(_AutoAction(name, style), p, bins or 0) for name, p, bins in row] for row in rows]
    )


_OTHERS: dict[str, Callable[..., AnyTransform]] = {
    "ClampBoundingBoxes": _clamp_boxes,
    "ConvertBoundingBoxFormat": _box_format,
    "ImageClassification": _classification,
    "ObjectDetection": lambda: Whole([transforms.PILToTensor(), transforms.ConvertImageDtype()]),
    "RandomChannelPermutation": detection.RandomChannelPermutation,
    "RandomIoUCrop": detection.RandomIoUCrop,
    "RandomPhotometricDistort": detection.photometric_distort,
    "RandomZoomOut": detection.RandomZoomOut,
    "SemanticSegmentation": _segmentation,
}


def convert(transform: Any) -> AnyTransform | None:
    name, ours = type(transform).__name__, _our_class(transform)
    if not version_of(transform) or ours is Lambda:
        return None
    if name == "AutoAugment":
        return _auto_augment(transform)
    if name in _OTHERS:
        return read(_OTHERS[name], transform)
    if ours is not None:
        known = {field.name for field in fields(ours)} | {"labels_getter"}
        refuse_unknown(settings_of(transform).keys() - known)
    return namesake(transform)
