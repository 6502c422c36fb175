"""Transforms with torchvision's names and arguments, planned for whole batches at once.

Give one to `filmstrip.Dataset` as its `transform`, or call it on a PIL image or a tensor. Sizes are
(height, width). docs/transforms.md says where each transform runs, and how closely it matches.
"""

from filmstrip.transforms._affine import RandomAffine, RandomPerspective, RandomRotation
from filmstrip.transforms._arguments import InterpolationMode
from filmstrip.transforms._auto_augment import RandAugment, TrivialAugmentWide
from filmstrip.transforms._colour import (
    RGB,
    ColorJitter,
    GaussianBlur,
    GaussianNoise,
    Grayscale,
    RandomAdjustSharpness,
    RandomAutocontrast,
    RandomEqualize,
    RandomErasing,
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
from filmstrip.transforms._geometry import (
    BucketCrop,
    CenterCrop,
    Pad,
    RandomCrop,
    RandomHorizontalFlip,
    RandomResize,
    RandomResizedCrop,
    RandomShortestSize,
    RandomVerticalFlip,
    Resize,
    ScaleJitter,
)
from filmstrip.transforms._mixing import CutMix, MixUp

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

# Pickles and help() then give the names that users import, and the modules here are free to move.
for _name in __all__:
    globals()[_name].__module__ = __name__
