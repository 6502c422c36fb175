"""Transforms with torchvision's names and arguments, planned for whole batches at once."""

from filmstrip.transforms._arguments import InterpolationMode
from filmstrip.transforms._containers import (
    Compose,
    Lambda,
    MultiView,
    RandomApply,
    RandomChoice,
    RandomOrder,
)
from filmstrip.transforms._conversions import (
    ConvertImageDtype,
    Identity,
    Normalize,
    PILToTensor,
    SanitizeBoundingBoxes,
    ToDtype,
    ToImage,
    ToPureTensor,
    ToTensor,
)
from filmstrip.transforms._crops import (
    CenterCrop,
    Pad,
    RandomCrop,
    RandomHorizontalFlip,
    RandomResizedCrop,
    RandomVerticalFlip,
)
from filmstrip.transforms._mixing import CutMix, MixUp
from filmstrip.transforms._resizes import RandomResize, RandomShortestSize, Resize, ScaleJitter

__all__ = [
    "CenterCrop",
    "Compose",
    "ConvertImageDtype",
    "CutMix",
    "Identity",
    "InterpolationMode",
    "Lambda",
    "MixUp",
    "MultiView",
    "Normalize",
    "PILToTensor",
    "Pad",
    "RandomApply",
    "RandomChoice",
    "RandomCrop",
    "RandomHorizontalFlip",
    "RandomOrder",
    "RandomResize",
    "RandomResizedCrop",
    "RandomShortestSize",
    "RandomVerticalFlip",
    "Resize",
    "SanitizeBoundingBoxes",
    "ScaleJitter",
    "ToDtype",
    "ToImage",
    "ToPureTensor",
    "ToTensor",
]
