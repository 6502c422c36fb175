"""Transforms with torchvision's names and arguments, planned for whole batches at once."""

from filmstrip.transforms._arguments import InterpolationMode
from filmstrip.transforms._buckets import BucketCrop
from filmstrip.transforms._colour import (
    RGB,
    ColorJitter,
    Grayscale,
    RandomAutocontrast,
    RandomEqualize,
    RandomGamma,
    RandomGrayscale,
    RandomInvert,
    RandomPosterize,
    RandomSolarize,
)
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
from filmstrip.transforms._effects import (
    GaussianBlur,
    GaussianNoise,
    RandomAdjustSharpness,
    RandomErasing,
)
from filmstrip.transforms._mixing import CutMix, MixUp
from filmstrip.transforms._policies import RandAugment, TrivialAugmentWide
from filmstrip.transforms._resizes import RandomResize, RandomShortestSize, Resize, ScaleJitter
from filmstrip.transforms._warps import RandomAffine, RandomPerspective, RandomRotation

__all__ = [
    "RGB",
    "BucketCrop",
    "CenterCrop",
    "ColorJitter",
    "Compose",
    "ConvertImageDtype",
    "CutMix",
    "GaussianBlur",
    "GaussianNoise",
    "Grayscale",
    "Identity",
    "InterpolationMode",
    "Lambda",
    "MixUp",
    "MultiView",
    "Normalize",
    "PILToTensor",
    "Pad",
    "RandAugment",
    "RandomAdjustSharpness",
    "RandomAffine",
    "RandomApply",
    "RandomAutocontrast",
    "RandomChoice",
    "RandomCrop",
    "RandomEqualize",
    "RandomErasing",
    "RandomGamma",
    "RandomGrayscale",
    "RandomHorizontalFlip",
    "RandomInvert",
    "RandomOrder",
    "RandomPerspective",
    "RandomPosterize",
    "RandomResize",
    "RandomResizedCrop",
    "RandomRotation",
    "RandomShortestSize",
    "RandomSolarize",
    "RandomVerticalFlip",
    "Resize",
    "SanitizeBoundingBoxes",
    "ScaleJitter",
    "ToDtype",
    "ToImage",
    "ToPureTensor",
    "ToTensor",
    "TrivialAugmentWide",
]
