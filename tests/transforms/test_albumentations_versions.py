"""What holds on albumentations 1.4.24, 2.0.8 and AlbumentationsX alike. Run it under each."""

import random

import numpy as np
import pytest
import torch

from filmstrip._adapters.albumentations import _CLASSES
from filmstrip._program import compile_transform
from support.libraries import assert_same_draws

A = pytest.importorskip("albumentations")
pytestmark = pytest.mark.filterwarnings("ignore:ShiftScaleRotate is a special")

VERSION = tuple(map(int, A.__version__.split(".")[:3]))
if VERSION < (2,):
    MEAN_SOMETHING_ELSE = {"GaussianBlur", "HueSaturationValue"}
else:
    MEAN_SOMETHING_ELSE = (
        {"GaussianBlur", "RandomBrightnessContrast"} if VERSION > (2, 0, 8) else {}
    )
ARGUMENTS = {
    "Affine": {"rotate": (-20, 20), "scale": (0.8, 1.2), "translate_percent": (-0.1, 0.1)},
    "CenterCrop": {"height": 30, "width": 40},
    "LongestMaxSize": {"max_size": 40},
    "PadIfNeeded": {"min_height": 60, "min_width": 60},
    "RandomCrop": {"height": 30, "width": 40},
    "RandomResizedCrop": {"size": (30, 40)},
    "Resize": {"height": 30, "width": 40},
    "SmallestMaxSize": {"max_size": 40},
}


def pipeline(*steps, **options):
    from albumentations.pytorch import ToTensorV2

    return A.Compose([*steps, ToTensorV2()], **options)


@pytest.mark.parametrize("name", sorted(_CLASSES.keys() & set(dir(A)) - {"ToTensorV2"}))
def test_a_step_is_planned_with_the_librarys_distribution_unless_it_differs(scenes, name):
    transform = pipeline(A.CenterCrop(48, 48), getattr(A, name)(**ARGUMENTS.get(name, {}), p=1))
    assert bool(compile_transform(transform).unplanned) == (name in MEAN_SOMETHING_ELSE)
    if name not in MEAN_SOMETHING_ELSE and VERSION != (2, 0, 8):  # which has tests of its own
        transform.set_random_state(np.random.default_rng(0), random.Random(0))
        assert_same_draws(
            scenes, transform, lambda image: transform(image=np.array(image))["image"]
        )


@pytest.mark.filterwarnings("ignore:.*cannot be planned")
@pytest.mark.parametrize("columns", [("label",), ("mask",), ("mask", "boxes", "box_classes")])
def test_python_steps_move_targets_as_planned_ones_do(scenes, columns):
    def batch(*first):
        turn = A.Affine(scale=(0.5, 0.5), rotate=(90, 90), border_mode=0, p=1)
        steps = [*first, A.CenterCrop(60, 60), A.OneOf([A.HorizontalFlip()], p=1), turn]
        params = A.BboxParams("coco", ["names"], min_width=6)
        return scenes.batch(pipeline(*steps, bbox_params=params), columns=columns)[1:]

    planned, called = batch(), batch(A.CLAHE(p=1))
    for name, ours, theirs in zip(columns, planned, called, strict=True):
        if name == "mask":
            assert (ours != theirs).float().mean() < 0.05
        else:
            torch.testing.assert_close(ours, theirs, atol=1e-3, rtol=0)
