"""What timm's `create_transform` returns. Each parameter here is named like timm's attribute."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from filmstrip.transforms._adapters.attributes import read
from filmstrip.transforms._adapters.timm import erasing, geometry, policies
from filmstrip.transforms._containers import AnyTransform
from filmstrip.transforms._conversions import PILToTensor, ToTensor

_CLASSES: dict[str, Callable[..., AnyTransform]] = {
    "AugMixAugment": policies.AugMix,
    "AutoAugment": policies.auto_augment,
    "CenterCropOrPad": geometry.CenterCropOrPad,
    "MaybePILToTensor": PILToTensor,
    "MaybeToTensor": ToTensor,
    "RandAugment": policies.RandAugment,
    "RandomCropOrPad": geometry.RandomCropOrPad,
    "RandomErasing": erasing.RandomErasing,
    "RandomResizedCropAndInterpolation": geometry.random_resized_crop,
    "ResizeKeepRatio": geometry.ResizeKeepRatio,
    "TrimBorder": geometry.trim_border,
}


def convert(transform: Any) -> AnyTransform | None:
    make = _CLASSES.get(type(transform).__name__)
    return read(make, transform) if make else None
