"""MixUp and CutMix against torchvision's."""

import numpy as np
import pytest
import torch

import filmstrip
from filmstrip import recipes
from filmstrip import transforms as T
from filmstrip._draws import Draws
from filmstrip._program import BatchTransform
from support.scenes import assert_same_distribution

v2 = pytest.importorskip("torchvision.transforms.v2")


@pytest.mark.parametrize("shape", [(5, 3, 8, 8), (5, 3, 170, 170)], ids=["whole", "in chunks"])
def test_mixup_is_torchvisions_at_the_same_share(shape):
    images, labels = torch.rand(shape), torch.arange(5)
    mixed, soft = T.MixUp(num_classes=6)(images, labels)
    theirs = v2.MixUp(num_classes=6)
    theirs.make_params = theirs._get_params = lambda _: {"lam": soft[0, 0].item()}
    torch.testing.assert_close((mixed, soft), theirs(images, labels))


def test_cutmix_is_torchvisions_at_the_same_box():
    images, labels = torch.rand(5, 3, 30, 40), torch.rand(5, 7).softmax(1)
    mixed, soft = T.CutMix(alpha=20)(images, labels)
    places = (mixed != images)[0, 0].nonzero().flip(1)
    box = [*places.amin(0).tolist(), *(places.amax(0) + 1).tolist()]
    theirs = v2.CutMix()
    theirs.make_params = theirs._get_params = lambda _: {
        "box": box,
        "lam_adjusted": 1 - len(places) / 1200,
    }
    torch.testing.assert_close((mixed, soft), theirs(images, labels))


@pytest.mark.parametrize(
    "transform",
    [
        v2.MixUp(alpha=0.4, num_classes=2),
        v2.CutMix(num_classes=2),
        v2.RandomApply([v2.RandomChoice([v2.MixUp(num_classes=2), v2.CutMix(num_classes=2)])], 0.7),
    ],
    ids=lambda transform: type(transform).__name__,
)
def test_shares_and_boxes_are_drawn_like_torchvisions(transform):
    def outcome(mix, *draws):
        images = torch.arange(2.0).view(2, 1, 1, 1).repeat(1, 3, 12, 20)
        mixed, soft = mix((images, torch.eye(2)), *draws)
        return np.round([soft[0, 0], mixed[0, 0, 0].mean(), mixed[0, 0, :, 5].mean()], 3)

    ours = BatchTransform(transform)
    assert_same_distribution(
        [outcome(ours, Draws.at(0, [batch])) for batch in range(600)],
        [outcome(transform) for _ in range(600)],
    )


@pytest.mark.parametrize("mix", [T.MixUp(num_classes=9), T.CutMix(num_classes=9)])
def test_mixing_never_reads_the_device(mix):
    images, soft = mix(torch.empty(4, 3, 8, 8, device="meta"), torch.arange(4, device="meta"))
    assert (images.shape, soft.shape, soft.is_meta) == ((4, 3, 8, 8), (4, 9), True)


def test_python_code_in_a_batch_transform_is_called_in_its_turn():
    transform = v2.Compose([v2.CutMix(num_classes=2), lambda images, labels: (images, -labels)])
    batch = torch.zeros(2, 3, 4, 4), torch.arange(2)
    _, soft = BatchTransform(transform)(batch, Draws.at(0, [0]))
    assert soft.sum(1).tolist() == pytest.approx([-1, -1])
    assert BatchTransform(transform).calls_user
    assert not BatchTransform(v2.RandomChoice([v2.CutMix(), v2.Identity()])).calls_user


def test_the_loader_mixes_repeatably(scenes):
    options = {"batch_transform": recipes.mixup_or_cutmix(2), "batch_size": 6}
    first, second = (
        list(scenes.loader(recipes.evaluation(16, 16), [*range(6)] * 4, **options)) for _ in "12"
    )
    torch.testing.assert_close(first, second, atol=0, rtol=0)
    assert len({soft[0, 0].item() for _, soft in first}) > 2
    assert all(soft.sum(1).allclose(torch.ones(6)) for _, soft in first)


@pytest.mark.parametrize(
    ("mix", "images", "labels", "message"),
    [
        (T.MixUp(), torch.zeros(2, 3, 4, 4), torch.arange(2), "needs num_classes"),
        (T.MixUp(num_classes=2), torch.zeros(3, 3, 4, 4), torch.arange(3), "ids 0 to 2"),
        (T.CutMix(num_classes=5), torch.zeros(2, 3, 4, 4), torch.eye(2), r"\(2, 5\), not \(2, 2\)"),
        (T.CutMix(), [torch.zeros(2, 3, 4, 4)], torch.eye(2), "not list"),
        (T.MixUp(), torch.zeros(2, 3, 4, 4).byte(), torch.eye(2), "floating-point"),
    ],
)
def test_a_batch_that_cannot_be_mixed_is_refused(mix, images, labels, message):
    with pytest.raises(filmstrip.ArgumentError, match=message):
        mix(images, labels)
