"""Other libraries' pipelines, whose planned draws are pinned too. Never edit one: add another."""

import numpy as np
from torchvision.transforms import v2

import support.libraries  # noqa: F401  (it keeps them from the network)
from released import NEWEST, SECOND
from released.draws import _grid, _samples


def _timm(**options):
    from timm.data import create_transform

    return create_transform(24, is_training=True, **options)


def _lightly():
    from lightly.transforms import DINOTransform

    return DINOTransform(24, local_crop_size=16, n_local_views=1, rr_prob=0.5)


def _albumentations(*names):
    import albumentations as A

    return A.Compose([A.RandomResizedCrop((24, 24)), *(getattr(A, name)() for name in names)])


def _torchvision(*steps):
    return v2.Compose([*steps, v2.RandomResizedCrop(24)])


PIPELINES = {
    "timm": lambda: _timm(interpolation="random", re_prob=0.8, re_mode="pixel", re_count=2),
    "timm RandAugment": lambda: _timm(auto_augment="rand-m9-mstd0.5-inc1"),
    "timm AutoAugment": lambda: _timm(auto_augment="v0", train_crop_mode="rkrr"),
    "timm AugMix": lambda: _timm(auto_augment="augmix-m5-w2"),
    "lightly": _lightly,
    "AutoAugment": lambda: _torchvision(v2.AutoAugment()),
    "detection": lambda: _torchvision(v2.RandomPhotometricDistort(), v2.RandomZoomOut()),
    "albumentations geometry": lambda: _albumentations("RandomRotate90", "Transpose", "Rotate"),
    "albumentations colour": lambda: _albumentations(
        "RandomBrightnessContrast", "HueSaturationValue", "RGBShift", "RandomGamma", "ColorJitter"
    ),
    "albumentations effects": lambda: _albumentations(
        "Blur", "GaussianBlur", "GaussNoise", "CoarseDropout", "ChannelShuffle"
    ),
}


def pin_of(name):
    """The latest file that holds what the entry draws, if there is one yet."""
    paths = (each / "libraries" / f"{name.replace(' ', '-')}.npz" for each in (NEWEST, SECOND))
    return next((path for path in paths if path.exists()), None)


def observe(name):
    samples = _samples(PIPELINES[name]())
    return {
        "geometry": np.array([homography for _, homography in samples]),
        "pixels": np.array([_grid(image) for image, _ in samples]),
    }
