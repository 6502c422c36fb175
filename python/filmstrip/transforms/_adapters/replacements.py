"""Says which step stopped the planning, and what to use in its place."""

from __future__ import annotations

import re

from filmstrip.transforms._adapters.attributes import package_of
from filmstrip.transforms._adapters.standing_in import source_of
from filmstrip.transforms._containers import AnyTransform, PythonCode, leaves, name_of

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


def culprit(step: AnyTransform) -> AnyTransform:
    """The first part of a step that is Python code, or else the step itself."""
    return next((part for part in leaves(step) if isinstance(part, PythonCode)), step)


def advice(step: AnyTransform, reason: str) -> str:
    """`reason` is why a known transform could not be planned where it stands."""
    if reason := getattr(step, "reason", reason):
        return f"The cause: {reason}"
    source = source_of(step)
    own, *bases = type(getattr(source, "step", source)).__mro__
    if (
        bases
        and bases[0].__name__ != "Transform"
        and package_of(own) != package_of(bases[0]) in ("filmstrip", "torchvision", "timm")
    ):
        return f"Use {bases[0].__name__} itself in its place, if it does the same"
    for pattern, replacement in _BY_NAME.items():
        if re.search(pattern, name_of(step), re.IGNORECASE):
            return f"Use filmstrip.transforms' {replacement} in its place, if that will do"
    return "Use the classes of filmstrip.transforms in its place, or do its work in batch_transform"
