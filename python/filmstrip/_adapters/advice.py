"""Marks a step as Python code, and says what to use in its place."""

from __future__ import annotations

import re
from contextlib import suppress

from filmstrip import transforms
from filmstrip._adapters.bytecode import package_of
from filmstrip._adapters.nodes import Context, Python
from filmstrip._errors import ArgumentError
from filmstrip.transforms._containers import AnyTransform, name_of

# A pattern for a step's name; the transform of ours that may do; and that of albumentations.
_BY_NAME = {
    "blur": ("GaussianBlur", "Blur"),
    "solari": ("RandomSolarize", "Solarize"),
    "augmix": ("RandAugment or TrivialAugmentWide", ""),
    "clahe|equali": ("RandomEqualize or RandomAutocontrast", "RandomGamma or ColorJitter"),
    "elastic|distort|perspective": ("RandomPerspective or RandomAffine", "Perspective or Affine"),
    "fivecrop|tencrop|multi|views|crops": ("MultiView", ""),
    "cutout|eras|dropout": ("RandomErasing", "CoarseDropout"),
    "noise": ("GaussianNoise", "GaussNoise"),
    "sharp": ("RandomAdjustSharpness", ""),
    "gr[ae]y": ("RandomGrayscale", "ToGray"),
    "invert": ("RandomInvert", "InvertImg"),
    "jitter|bright|contrast|hue": ("ColorJitter", "ColorJitter"),
    "rotat": ("RandomRotation", "Rotate"),
    "flip|mirror": ("RandomHorizontalFlip", "HorizontalFlip"),
    "pad": ("Pad", "PadIfNeeded"),
    "resize": ("Resize or RandomResizedCrop", "Resize or RandomResizedCrop"),
    "crop": ("RandomCrop or CenterCrop", "RandomCrop or CenterCrop"),
    "norm": ("Normalize", "Normalize"),
    "tensor": ("ToTensor", "ToTensorV2"),
}
_ELSEWHERE = "Put it as late as you can, or do its work in batch_transform"


def python_code(
    call: AnyTransform, step: object, context: Context, reason: str = "", *, on_arrays: bool = False
) -> Python:
    """The node of a call that runs in Python because of `step`, which is it or a part of it.

    Args:
        reason: why a transform that filmstrip knows cannot be planned.
        on_arrays: the step stands among albumentations', where ours would not work.
    """
    context.python.append(step)
    if reason:
        advice = because(reason)
    elif base := _known_base(type(step)):
        advice = f"Use {base.__name__} itself in its place, if it does the same"
    else:
        advice = _replacement(name_of(step), on_arrays or _is_given_arrays(context))
    return Python(name_of(call), call, name_of(step), advice)


def because(reason: str) -> str:
    return f"The cause: {reason}"


def _known_base(kind: type) -> type | None:
    """The transform of ours, or its like in torchvision, that a user's class extends."""
    base = kind.__mro__[1]
    known = package_of(base) in ("filmstrip", "torchvision") and base.__name__ in transforms.__all__
    return base if known and package_of(base) != package_of(kind) else None


def _is_given_arrays(context: Context) -> bool:
    with suppress(ArgumentError):  # after Python code, the type is unknown
        return context.form().kind == "array"
    return False


def _replacement(name: str, on_arrays: bool) -> str:
    for pattern, (ours, theirs) in _BY_NAME.items():
        if re.search(pattern, name, re.IGNORECASE):
            if not on_arrays:
                return f"Use filmstrip.transforms' {ours} in its place, if that will do"
            if theirs:
                return f"Use albumentations' {theirs} in its place, if that will do"
    return _ELSEWHERE
