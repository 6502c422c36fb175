"""How one sample is passed to Python code, in the manner of torchvision's v2 transforms.

An image goes alone. With a mask the call is `(image, mask)`. With boxes it is `(image, target)`,
where `target` is a dict of "boxes", "labels" and, if there is one, "mask".
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import torch
from PIL import Image
from torch import Tensor

from filmstrip._errors import ArgumentError
from filmstrip.transforms._tracing.form import tv_tensors

Sample = dict[str, Any]
_TARGET_KEYS = {"boxes": "boxes", "box_classes": "labels", "mask": "mask"}


def height_and_width(image: Any) -> tuple[int, ...]:
    if isinstance(image, Image.Image):
        return image.size[::-1]
    return tuple(image.shape[-2:] if isinstance(image, Tensor) else image.shape[:2])


def to_arguments(sample: Sample, box_format: str = "XYXY") -> tuple[Any, ...]:
    image = sample["image"]
    target = {name: sample[key] for key, name in _TARGET_KEYS.items() if key in sample}
    if not target:
        return (image,)
    if types := tv_tensors():
        if "mask" in target:
            target["mask"] = types.Mask(target["mask"])
        if "boxes" in target and hasattr(types.BoundingBoxFormat, box_format):
            size = height_and_width(image)
            target["boxes"] = types.BoundingBoxes(
                target["boxes"], format=box_format, canvas_size=size
            )
    return image, target if "boxes" in target else target["mask"]


def from_arguments(image: Any, target: Any = None) -> Sample:
    if target is None:
        return {"image": image}
    if not isinstance(target, Mapping):
        target = {"mask": target}
    sample = {"image": image}
    for key, name in _TARGET_KEYS.items():
        if name in target:
            try:
                sample[key] = torch.as_tensor(target[name]).as_subclass(Tensor)
            except (TypeError, ValueError, RuntimeError):
                kind = type(target[name]).__name__
                raise ArgumentError(f"a sample's {name} must be a tensor, not {kind}") from None
    return sample
