"""A transform that cannot work says why, as early as it can."""

import inspect

import numpy as np
import pytest
import torch

import filmstrip
from filmstrip import transforms as T
from filmstrip._program import compile_transform
from support.scenes import plan


def planned(*steps):
    return plan(T.Compose(steps), [(40, 30)])


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: T.Resize(0), "size must be an integer of at least 1, not 0"),
        (lambda: T.Resize((1, 2, 3)), "size takes 1 or 2 values"),
        (lambda: T.Resize(None), "max_size must be an integer"),
        (lambda: T.Resize(8, max_size=8), "max_size must be an integer of at least 9"),
        (lambda: T.Resize(8, "hamming"), "'area', not 'hamming'"),
        (lambda: T.RandomRotation(8, "lanczos"), "'bicubic', not 'lanczos'"),
        (lambda: T.Pad(1, mask_fill="none"), "mask_fill must be a number, or a dict"),
        (lambda: T.RandomHorizontalFlip(1, [0, 0]), "each keypoint once"),
        (lambda: T.CenterCrop(22.5), "not 22.5"),
        (lambda: T.RandomResizedCrop(8, scale=(1, 0.5)), r"scale must be \(min, max\)"),
        (lambda: T.RandomResizedCrop(8, ratio=(0, 1)), "ratio must be above 0"),
        (lambda: T.RandomHorizontalFlip(2), "p must be a number from 0 to 1, not 2"),
        (lambda: T.Pad((1, 2, 3)), "padding takes 1 or 2 or 4 values"),
        (lambda: T.Pad(1, padding_mode="wrap"), "'symmetric', not 'wrap'"),
        (lambda: T.Pad(1, fill="red"), "fill must be a finite number, not 'red'"),
        (lambda: T.RandomRotation(float("nan")), "degrees"),
        (lambda: T.ColorJitter(hue=0.6), "hue must be a number from 0 to 0.5"),
        (lambda: T.GaussianBlur(4), "must be odd"),
        (lambda: T.RandAugment(magnitude=31), "from 0 to 30"),
        (lambda: T.Normalize([0], [0]), "no zero"),
        (lambda: T.ToDtype(torch.int16), "not torch.int16"),
        (lambda: T.Compose([T.ToTensor]), "takes transforms or functions"),
        (lambda: T.MultiView(T.ToTensor()), "takes a list"),
        (lambda: T.MultiView([]), "at least one"),
        (lambda: T.RandomChoice([T.Identity()], [1, 2]), "p takes 1 values"),
        (lambda: T.MixUp(alpha=0), "alpha must be above 0"),
        (lambda: compile_transform([T.ToTensor()]), "Compose"),
        (lambda: compile_transform(T.MixUp()), "MixUp.*batch_transform"),
        (lambda: compile_transform(T.Normalize([0], [1])), "Put ToTensor"),
        (lambda: planned(T.Grayscale(), T.ToTensor(), T.Normalize([0] * 3, [1])), "1 channel"),
        (lambda: planned(T.ToTensor(), T.RandomSolarize(128)), "at most 1.0"),
        (lambda: planned(T.RandomCrop(32)), "only 30x40.*pad_if_needed"),
        (lambda: planned(T.Pad(-15)), "leaves nothing"),
        (lambda: planned(T.Resize(3), T.GaussianBlur(7)), "larger than 3x3"),
        (lambda: T.Resize(8)(torch.zeros(8, 8)), r"\(\.\.\., 1 or 3, H, W\)"),
        (lambda: T.Resize(8)(torch.zeros(3, 4, 4), torch.zeros(5, 5)), "mask must be shaped"),
    ],
)
def test_mistake(mistake, message):
    with pytest.raises(filmstrip.ArgumentError, match=message):
        mistake()


def test_signatures_are_torchvisions():
    v2 = pytest.importorskip("torchvision.transforms.v2")

    def parameters(module, name):
        every = inspect.signature(getattr(module, name)).parameters.values()
        return [
            (each.name, getattr(each.default, "value", each.default))
            for each in every
            if each.name not in ("mask_fill", "keypoint_order", "labels_getter", "types")
        ]

    for name in set(T.__all__) - {"BucketCrop", "InterpolationMode", "MultiView", "RandomGamma"}:
        assert parameters(T, name) == parameters(v2, name), name


@pytest.mark.parametrize("size", [(1, 1), (1, 9), (2, 2), (16, 4000)])
def test_no_size_of_image_breaks_a_plan(size):
    for transform in (
        T.RandomResizedCrop(8),
        T.Resize(2),
        T.RandomPerspective(1, 1),
        T.RandAugment(),
    ):
        (group,) = plan(transform, [size] * 50)
        view = group.views[0].geometry.plan
        assert np.isfinite(view.homography).all()
        assert (view.size > 0).all()
        assert (view.window[:, 2:] > view.window[:, :2]).all()
