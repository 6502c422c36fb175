"""The pipelines that `benchmarks.recipes` times, each with the ratio that it must reach."""

import os
import random
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from PIL import ImageFilter, ImageOps
from torchvision import models, tv_tensors
from torchvision import transforms as v1
from torchvision.transforms import v2

from filmstrip import recipes
from filmstrip.transforms import MultiView

# Both libraries would otherwise ask the network for their newest version.
os.environ["NO_ALBUMENTATIONS_UPDATE"] = "1"
os.environ["LIGHTLY_DID_VERSION_CHECK"] = "True"

BILINEAR, BICUBIC = v2.InterpolationMode.BILINEAR, v2.InterpolationMode.BICUBIC
STATISTICS = recipes.IMAGENET_MEAN, recipes.IMAGENET_STD
TO_FLOATS = [v2.PILToTensor(), v2.ToDtype(torch.float32, scale=True), v2.Normalize(*STATISTICS)]


@dataclass(frozen=True)
class Pipeline:
    target: float  # times the images a second of ImageFolder
    make: Callable  # gives the transform
    make_ours: Callable | None = None  # filmstrip's, where it is not the same object
    mixes: bool = False  # with MixUp or CutMix
    per_sample: bool = False  # so filmstrip gets workers too
    masks: bool = False  # each photo gets one, which follows it
    cost: int = 1  # a pass has this many times fewer batches


def torchvision_v2():
    crop = [v2.RandomResizedCrop(176), v2.RandomHorizontalFlip()]
    policy = v2.TrivialAugmentWide(interpolation=BILINEAR)
    return v2.Compose([*crop, policy, *TO_FLOATS, v2.RandomErasing(p=0.1)])


def pil_blur(image):
    """The blur of DINO's and MoCo's own code, which is faster than torchvision's."""
    return image.filter(ImageFilter.GaussianBlur(random.uniform(0.1, 2.0)))


def distorted(crop, jitter, blur, *last):
    colour = [v2.RandomApply([jitter], p=0.8), v2.RandomGrayscale(p=0.2)]
    blurred = v2.RandomApply([pil_blur], p=blur)
    return v2.Compose([crop, v2.RandomHorizontalFlip(), *colour, blurred, *last, *TO_FLOATS])


def simclr():
    view = distorted(v2.RandomResizedCrop(224), v2.ColorJitter(0.8, 0.8, 0.8, 0.2), 0.5)
    return MultiView([view, view])


def dino():
    large = v2.RandomResizedCrop(224, (0.4, 1.0), interpolation=BICUBIC)
    small = v2.RandomResizedCrop(96, (0.05, 0.4), interpolation=BICUBIC)
    jitter = v2.ColorJitter(0.4, 0.4, 0.2, 0.1)
    second = distorted(large, jitter, 0.1, v2.RandomSolarize(128, p=0.2))
    return MultiView([distorted(large, jitter, 1.0), second, *[distorted(small, jitter, 0.5)] * 8])


class GaussianBlur(v1.RandomApply):
    """A subclass that only sets arguments, as DINOv2 has."""

    def __init__(self, *, p):
        super().__init__([v1.GaussianBlur(9, (0.1, 2.0))], p=p)


class DinoV2:
    """Two global and eight local crops in a dict, in the manner of DINOv2."""

    def __init__(self):
        def view(size, scale, *effects):
            crop = v1.RandomResizedCrop(size, scale, interpolation=BICUBIC)
            jitter = v1.RandomApply([v1.ColorJitter(0.4, 0.4, 0.2, 0.1)], p=0.8)
            colour = [jitter, v1.RandomGrayscale(p=0.2), *effects]
            floats = [v1.ToTensor(), v1.Normalize(*STATISTICS)]
            return v1.Compose([crop, v1.RandomHorizontalFlip(), *colour, *floats])

        self.first = view(224, (0.32, 1), GaussianBlur(p=1))
        self.second = view(224, (0.32, 1), GaussianBlur(p=0.1), v1.RandomSolarize(128, p=0.2))
        self.local = view(96, (0.05, 0.32), GaussianBlur(p=0.5))

    def __call__(self, image):
        output = {"global_crops": [self.first(image), self.second(image)]}
        output["global_crops_teacher"] = list(output["global_crops"])
        output["local_crops"] = [self.local(image) for _ in range(8)]
        output["offsets"] = ()
        return output


def lanczos():
    """As in diffusers' training scripts."""
    resize = v1.Resize(512, v1.InterpolationMode.LANCZOS)
    floats = [v1.ToTensor(), v1.Normalize([0.5], [0.5])]
    return v1.Compose([resize, v1.RandomCrop(512), v1.RandomHorizontalFlip(), *floats])


def segmentation():
    """As in torchvision's reference script."""
    fill = {tv_tensors.Mask: 255, "others": 0}
    crop = v2.RandomCrop(480, pad_if_needed=True, fill=fill)
    types = v2.ToDtype({tv_tensors.Mask: torch.int64, "others": torch.float32}, scale=True)
    steps = [v2.RandomResize(260, 1040), v2.RandomHorizontalFlip(), crop, v2.ToImage(), types]
    return v2.Compose([*steps, v2.Normalize(*STATISTICS)])


def timm(**options):
    from timm.data import create_transform

    return create_transform(224, **options)


def timm_randaugment():
    policy = {"auto_augment": "rand-m9-mstd0.5-inc1", "interpolation": "bicubic"}
    return timm(is_training=True, re_prob=0.25, re_mode="pixel", **policy)


def lightly(name):
    import lightly.transforms

    return getattr(lightly.transforms, name)()


class Preset:
    """Shaped like the presets of torchvision's reference scripts."""

    def __init__(self, *steps):
        self.transforms = v1.Compose(
            [
                *steps,
                v1.PILToTensor(),
                v1.ConvertImageDtype(torch.float32),
                v1.Normalize(*STATISTICS),
            ]
        )

    def __call__(self, image):
        return self.transforms(image)


def preset(*more):
    return Preset(v1.RandomResizedCrop(224), v1.RandomHorizontalFlip(), *more)


class Opaque:
    """Hides a whole pipeline behind a check of the size, so that all of it runs in Python."""

    def __init__(self, transform):
        self.transform = transform

    def __call__(self, image):
        return self.transform(image if image.width > 1 else ImageOps.mirror(image))


class WithAlbumentations:
    """What ImageFolder needs around an albumentations pipeline."""

    def __init__(self, *more):
        import albumentations as A
        import cv2
        from albumentations.pytorch import ToTensorV2

        cv2.setNumThreads(0)  # as albumentations advises for loaders with workers
        crop = [A.RandomResizedCrop(size=(224, 224)), A.HorizontalFlip()]
        steps = [getattr(A, name)() for name in more]
        self.pipeline = A.Compose([*crop, *steps, A.Normalize(), ToTensorV2()])

    def __call__(self, image):
        return self.pipeline(image=np.asarray(image))["image"]


def albumentations(target, *more, **options):
    return Pipeline(
        target,
        lambda: WithAlbumentations(*more),
        lambda: WithAlbumentations(*more).pipeline,
        **options,
    )


PIPELINES = {
    "V2": Pipeline(4, torchvision_v2, mixes=True),
    "RandAugment": Pipeline(4, timm_randaugment, recipes.timm),
    "SimCLR": Pipeline(6, simclr, recipes.simclr, cost=3),
    "DINO": Pipeline(8, dino, recipes.dino, cost=6),
    "DINOv2": Pipeline(5, DinoV2, cost=6),
    "lanczos": Pipeline(3, lanczos, cost=3),
    "segmentation": Pipeline(3, segmentation, masks=True, cost=3),
    "timm-train": Pipeline(4, lambda: timm(is_training=True)),
    "timm-randaugment": Pipeline(4, timm_randaugment),
    "timm-eval": Pipeline(4, lambda: timm(interpolation="bicubic")),
    "weights": Pipeline(4, models.ResNet50_Weights.IMAGENET1K_V2.transforms),
    "preset-train": Pipeline(4, preset),
    "preset-eval": Pipeline(4, lambda: Preset(v1.Resize(256), v1.CenterCrop(224))),
    "lightly-simclr": Pipeline(6, lambda: lightly("SimCLRTransform"), cost=3),
    "lightly-dino": Pipeline(6, lambda: lightly("DINOTransform"), cost=6),
    "albumentations": albumentations(2.5, "RandomBrightnessContrast"),
    "python-step": Pipeline(1, lambda: preset(pil_blur), per_sample=True),
    "python-whole": Pipeline(1, lambda: Opaque(preset()), per_sample=True),
    "python-albumentations": albumentations(1, "CLAHE", per_sample=True),
}
