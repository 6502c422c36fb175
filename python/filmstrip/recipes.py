"""The standard training pipelines, ready made. None of them runs Python per sample.

Each function returns a transform for `filmstrip.Dataset`. Sizes are the sides of square outputs,
and `mean` and `std` are those of the final Normalize.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from filmstrip import transforms as T
from filmstrip._adapters.timm import RandAugment, TimmAction
from filmstrip._draws import Draws
from filmstrip._errors import check_integer
from filmstrip._planning.trace import Trace
from filmstrip.transforms import _arguments as check
from filmstrip.transforms._auto_augment import Entry
from filmstrip.transforms._base import Transform

__all__ = [
    "IMAGENET_MEAN",
    "IMAGENET_STD",
    "dino",
    "evaluation",
    "mixup_or_cutmix",
    "segmentation",
    "simclr",
    "timm",
    "torchvision_v1",
    "torchvision_v2",
]

IMAGENET_MEAN = (0.485, 0.456, 0.406)
IMAGENET_STD = (0.229, 0.224, 0.225)

_Steps = list[Callable[..., Any]]


def _normalise(mean: Sequence[float], std: Sequence[float]) -> _Steps:
    return [T.ToTensor(), T.Normalize(mean, std)]


def evaluation(
    size: int = 224,
    resize: int = 256,
    interpolation: str = "bilinear",
    *,
    mean: Sequence[float] = IMAGENET_MEAN,
    std: Sequence[float] = IMAGENET_STD,
) -> T.Compose:
    """The central `size` pixels, after bringing the short side to `resize`."""
    return T.Compose([T.Resize(resize, interpolation), T.CenterCrop(size), *_normalise(mean, std)])


def torchvision_v1(
    size: int = 224,
    *,
    mean: Sequence[float] = IMAGENET_MEAN,
    std: Sequence[float] = IMAGENET_STD,
) -> T.Compose:
    """How torchvision's IMAGENET1K_V1 weights were trained."""
    return T.Compose([T.RandomResizedCrop(size), T.RandomHorizontalFlip(), *_normalise(mean, std)])


def torchvision_v2(
    size: int = 176,
    *,
    mean: Sequence[float] = IMAGENET_MEAN,
    std: Sequence[float] = IMAGENET_STD,
) -> T.Compose:
    """How torchvision's IMAGENET1K_V2 weights were trained, with `mixup_or_cutmix`."""
    return T.Compose(
        [
            T.RandomResizedCrop(size),
            T.RandomHorizontalFlip(),
            T.TrivialAugmentWide(interpolation="bilinear"),
            *_normalise(mean, std),
            T.RandomErasing(p=0.1),
        ]
    )


def mixup_or_cutmix(
    num_classes: int, mixup_alpha: float = 0.2, cutmix_alpha: float = 1.0
) -> T.RandomChoice:
    """A `batch_transform` that gives each batch one of the two, and soft labels."""
    return T.RandomChoice(
        [
            T.MixUp(alpha=mixup_alpha, num_classes=num_classes),
            T.CutMix(alpha=cutmix_alpha, num_classes=num_classes),
        ]
    )


_TIMM_OPERATIONS = (
    *("AutoContrast", "Equalize", "Invert", "Rotate", "PosterizeIncreasing", "SolarizeIncreasing"),
    *("SolarizeAdd", "ColorIncreasing", "ContrastIncreasing", "BrightnessIncreasing"),
    *("SharpnessIncreasing", "ShearX", "ShearY", "TranslateXRel", "TranslateYRel"),
)


@dataclass(eq=False)
class TimmRandAugment(Transform):
    """timm's "rand-m9-mstd0.5-inc1": two operations, each applied half of the time.

    The magnitude is on timm's scale of 0 to 10, with normal noise of deviation `magnitude_std`.
    """

    magnitude: float = 9
    magnitude_std: float = 0.5
    interpolation: check.Interpolation = "bicubic"
    fill: Sequence[float] = (128, 128, 128)
    mask_fill: check.MaskFillArgument = None

    def __post_init__(self) -> None:
        check.number("magnitude", self.magnitude, 0, 10)

    def _trace(self, trace: Trace, draws: Draws) -> None:
        style = (check.filter_of(self.interpolation),), tuple(self.fill), self.mask_fill
        entries = [
            Entry(TimmAction(name, self.magnitude_std, 10, 0.45, *style), 0.5, self.magnitude)
            for name in _TIMM_OPERATIONS
        ]
        RandAugment(entries, 2, None)._trace(trace, draws)


def timm(
    size: int = 224,
    *,
    magnitude: float | None = 9,
    color_jitter: float = 0,
    erasing: float = 0.25,
    mean: Sequence[float] = IMAGENET_MEAN,
    std: Sequence[float] = IMAGENET_STD,
) -> T.Compose:
    """timm's bicubic crop, its RandAugment "rand-m9-mstd0.5-inc1" and its erasing with noise.

    Without RandAugment, timm's default is `magnitude=None, color_jitter=0.4`.
    """
    steps: _Steps = [T.RandomResizedCrop(size, interpolation="bicubic"), T.RandomHorizontalFlip()]
    normalise = _normalise(mean, std)
    if magnitude is not None:
        steps.append(TimmRandAugment(magnitude, fill=np.rint(np.multiply(255, mean)).tolist()))
    if color_jitter:
        steps.append(T.ColorJitter(color_jitter, color_jitter, color_jitter))
    erase = T.RandomErasing(erasing, scale=(0.02, 1 / 3), ratio=(0.3, 1 / 0.3), value="random")
    return T.Compose([*steps, *normalise, erase])


def _distorted(
    crop: T.RandomResizedCrop, jitter: T.ColorJitter, blur: float, *last: Callable[..., Any]
) -> T.Compose:
    return T.Compose(
        [
            crop,
            T.RandomHorizontalFlip(),
            T.RandomApply([jitter], p=0.8),
            T.RandomGrayscale(p=0.2),
            # Three times the greatest sigma on each side: PIL's blur reaches no farther.
            T.RandomApply([T.GaussianBlur(13, sigma=(0.1, 2.0))], p=blur),
            *last,
        ]
    )


def dino(
    global_size: int = 224,
    local_size: int = 96,
    local_crops: int = 8,
    *,
    global_scale: Sequence[float] = (0.4, 1.0),
    local_scale: Sequence[float] = (0.05, 0.4),
    mean: Sequence[float] = IMAGENET_MEAN,
    std: Sequence[float] = IMAGENET_STD,
) -> T.MultiView:
    """DINO's two global views, followed by `local_crops` local ones."""
    check_integer("local_crops", local_crops, 0)
    large = T.RandomResizedCrop(global_size, global_scale, interpolation="bicubic")
    small = T.RandomResizedCrop(local_size, local_scale, interpolation="bicubic")
    jitter, normalise = T.ColorJitter(0.4, 0.4, 0.2, 0.1), _normalise(mean, std)
    return T.MultiView(
        [
            _distorted(large, jitter, 1.0, *normalise),
            _distorted(large, jitter, 0.1, T.RandomSolarize(128, p=0.2), *normalise),
            *[_distorted(small, jitter, 0.5, *normalise)] * local_crops,
        ]
    )


def simclr(
    size: int = 224,
    *,
    mean: Sequence[float] = IMAGENET_MEAN,
    std: Sequence[float] = IMAGENET_STD,
) -> T.MultiView:
    """SimCLR's two views."""
    jitter = T.ColorJitter(0.8, 0.8, 0.8, 0.2)
    view = _distorted(T.RandomResizedCrop(size), jitter, 0.5, *_normalise(mean, std))
    return T.MultiView([view, view])


def segmentation(
    size: int = 480,
    base_size: int = 520,
    *,
    mask_fill: check.MaskFillArgument = None,
    mean: Sequence[float] = IMAGENET_MEAN,
    std: Sequence[float] = IMAGENET_STD,
) -> T.Compose:
    """A short side of half to twice `base_size`, a flip, and a crop that pads if it must."""
    return T.Compose(
        [
            T.RandomResize(base_size // 2, 2 * base_size),
            T.RandomHorizontalFlip(),
            T.RandomCrop(size, pad_if_needed=True, mask_fill=mask_fill),
            *_normalise(mean, std),
        ]
    )


def __dir__() -> list[str]:
    """Leaves out what this module only imports."""
    return __all__
