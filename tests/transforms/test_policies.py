"""The policies produce the pictures that torchvision's and timm's do, and as often."""

import random

import numpy as np
import pytest
import torch

from filmstrip import recipes
from support.scenes import as_tensor, assert_same_distribution

v1 = pytest.importorskip("torchvision.transforms")
v2 = pytest.importorskip("torchvision.transforms.v2")


def assert_same_pictures(ours, theirs, tolerance):
    """Every picture of ours is one of theirs and the reverse, and each is about as frequent."""
    (ours, our_counts), (theirs, their_counts) = (
        images.flatten(1).unique(dim=0, return_counts=True) for images in (ours, theirs)
    )
    apart = torch.cdist(ours.float(), theirs.float(), p=1) / ours.shape[1]
    assert apart.amin(dim=0).max() < tolerance
    assert apart.amin(dim=1).max() < tolerance
    # Pictures that can be taken for each other are counted as one.
    alike = torch.cdist(theirs.float(), theirs.float(), p=1) / ours.shape[1] < 2 * tolerance
    kind = alike.int().argmax(dim=1)
    assert_same_distribution(
        kind[apart.argmin(dim=1)].repeat_interleave(our_counts).numpy(),
        kind.repeat_interleave(their_counts).numpy(),
    )


@pytest.mark.parametrize(
    "policy",
    [
        v2.RandAugment(1),
        v1.RandAugment(1, 25, interpolation=v1.InterpolationMode.BILINEAR, fill=(9, 99, 199)),
        v2.TrivialAugmentWide(3, interpolation=v1.InterpolationMode.BILINEAR),
        v1.TrivialAugmentWide(2, fill=128),
    ],
    ids=lambda policy: type(policy).__name__,
)
def test_torchvisions_policies(scenes, policy):
    ours, _ = scenes.batch(policy, [4] * 600)
    theirs = torch.stack([as_tensor(policy(scenes.images[4])) for _ in range(600)])
    assert_same_pictures(ours, theirs, 1)


def test_the_timm_recipe_has_timms_operations():
    auto_augment = pytest.importorskip("timm.data.auto_augment")
    theirs = auto_augment.rand_augment_transform("rand-m9-mstd0.5-inc1", {})
    assert tuple(op.name for op in theirs.ops) == recipes._TIMM_OPERATIONS


def test_timms_whole_recipe(scenes):
    data = pytest.importorskip("timm.data")
    random.seed(0)
    np.random.seed(0)
    theirs = data.create_transform(
        32,
        is_training=True,
        auto_augment="rand-m9-mstd0.5-inc1",
        interpolation="bicubic",
        re_prob=0.25,
        re_mode="pixel",
    )
    batches = (
        scenes.batch(recipes.timm(32), [0] * 1000)[0],
        torch.stack([theirs(scenes.images[0]) for _ in range(1000)]),
    )
    assert_same_distribution(
        *(
            torch.cat([x.mean((2, 3)), x.std((2, 3)), x.diff().std((2, 3))], 1).numpy()
            for x in batches
        )
    )
