"""Marks a step as Python code, and says what to use in its place."""

from __future__ import annotations

import re

from filmstrip._adapters.attributes import package_of
from filmstrip._adapters.nodes import Python
from filmstrip.transforms._containers import AnyTransform, name_of

_BY_NAME = {
    "blur": "GaussianBlur",
    "solari": "RandomSolarize",
    "augmix": "RandAugment or TrivialAugmentWide",
    "clahe|equali": "RandomEqualize or RandomAutocontrast",
    "elastic|distort|perspective": "RandomPerspective or RandomAffine",
    "fivecrop|tencrop|multi|views|crops": "MultiView",
    "cutout|eras|dropout": "RandomErasing",
    "noise": "GaussianNoise",
    "sharp": "RandomAdjustSharpness",
    "gr[ae]y": "RandomGrayscale",
    "invert": "RandomInvert",
    "jitter|bright|contrast|hue": "ColorJitter",
    "rotat": "RandomRotation",
    "flip|mirror": "RandomHorizontalFlip",
    "pad": "Pad",
    "resize": "Resize or RandomResizedCrop",
    "crop": "RandomCrop or CenterCrop",
    "norm": "Normalize",
    "tensor": "ToTensor",
}


def python_code(call: AnyTransform, step: object, reason: str = "") -> Python:
    """The node of a call that runs in Python because of `step`, which is it or a part of it.

    `reason` is why a transform that filmstrip knows cannot be planned.
    """
    return Python(name_of(call), call, name_of(step), advice(step, reason))


def advice(step: object, reason: str) -> str:
    if reason:
        return f"The cause: {reason}"
    own, *bases = type(step).__mro__
    if bases and bases[0].__name__ != "Transform":
        library = package_of(bases[0])
        if library in ("filmstrip", "torchvision", "timm") and library != package_of(own):
            return f"Use {bases[0].__name__} itself in its place, if it does the same"
    for pattern, replacement in _BY_NAME.items():
        if re.search(pattern, name_of(step), re.IGNORECASE):
            return f"Use filmstrip.transforms' {replacement} in its place, if that will do"
    return "Use the classes of filmstrip.transforms in its place, or do its work in batch_transform"
