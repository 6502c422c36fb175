"""The standard recipes run with nothing per sample: a fallback's warning would fail these tests."""

from functools import partial

import numpy as np
import pytest
import torch
from PIL import Image

import filmstrip
from filmstrip import recipes
from filmstrip import transforms as T
from support.scenes import along_edges, assert_same_distribution, levels_apart

v1 = pytest.importorskip("torchvision.transforms")
v2 = pytest.importorskip("torchvision.transforms.v2")
tv_tensors = pytest.importorskip("torchvision.tv_tensors")

BILINEAR, BICUBIC = v2.InterpolationMode.BILINEAR, v2.InterpolationMode.BICUBIC
STATISTICS = recipes.IMAGENET_MEAN, recipes.IMAGENET_STD
END = [v2.PILToTensor(), v2.ToDtype(torch.float32, scale=True), v2.Normalize(*STATISTICS)]


def distorted(crop, jitter, blur, *last):
    colour = [v2.RandomApply([jitter], 0.8), v2.RandomGrayscale(0.2)]
    blurred = v2.RandomApply([v2.GaussianBlur(13)], blur)
    return v2.Compose([crop, v2.RandomHorizontalFlip(), *colour, blurred, *last, *END])


def dino(size, scale, *rest):
    crop = v2.RandomResizedCrop(size, scale, interpolation=BICUBIC)
    return distorted(crop, v2.ColorJitter(0.4, 0.4, 0.2, 0.1), *rest)


V1 = [v1.RandomResizedCrop(24), v1.RandomHorizontalFlip(), v1.ToTensor(), v1.Normalize(*STATISTICS)]
V2 = [*V1[:2], v2.TrivialAugmentWide(interpolation=BILINEAR), *END, v2.RandomErasing(0.1)]
SIMCLR = distorted(v2.RandomResizedCrop(24), v2.ColorJitter(0.8, 0.8, 0.8, 0.2), 0.5)
DINO = [
    dino(24, (0.4, 1), 1),
    dino(24, (0.4, 1), 0.1, v2.RandomSolarize(128, 0.2)),
    dino(12, (0.05, 0.4), 0.5),
]


@pytest.mark.parametrize(
    ("recipe", "views"),
    [
        (recipes.torchvision_v1(24), [v1.Compose(V1)]),
        (recipes.torchvision_v2(24), [v2.Compose(V2)]),
        (recipes.simclr(24), [SIMCLR] * 2),
        (recipes.dino(24, 12, 1), DINO),
    ],
    ids=["v1", "v2", "simclr", "dino"],
)
def test_a_recipe_equals_torchvisions_objects_and_has_their_statistics(scenes, recipe, views):
    ours, _ = scenes.batch(recipe, [0] * 600)
    same, _ = scenes.batch(T.MultiView(views) if len(views) > 1 else views[0], [0] * 600)
    torch.testing.assert_close(ours, same, atol=0, rtol=0)
    for images, view in zip(ours if len(views) > 1 else [ours], views, strict=True):
        theirs = torch.stack([view(scenes.images[0]) for _ in range(200)])
        assert_same_distribution(
            *(
                torch.cat([x.mean((2, 3)), x.diff().std((2, 3))], 1).numpy()
                for x in (images, theirs)
            )
        )


def test_evaluation(scenes):
    images, _ = scenes.batch(recipes.evaluation(32, 40), range(6))
    theirs = v2.Compose([v2.Resize(40), v2.CenterCrop(32), *END])
    for image, source in zip(images, scenes.images, strict=True):
        assert levels_apart(image, theirs(source)).mean() * min(recipes.IMAGENET_STD) < 0.5


@pytest.mark.parametrize(
    "recipe",
    [
        partial(recipes.evaluation, 24, 28),
        partial(recipes.torchvision_v1, 24),
        partial(recipes.torchvision_v2, 24),
        partial(recipes.timm, 24, magnitude=None, erasing=0),
        partial(recipes.dino, 24, 24, 1),
        partial(recipes.simclr, 24),
        partial(recipes.segmentation, 24, 28),
    ],
    ids=lambda recipe: recipe.func.__name__,
)
def test_every_recipe_takes_a_mean_and_a_std(scenes, recipe):
    statistics = {"mean": (0.5, 0.4, 0.3), "std": (0.2, 0.3, 0.4)}
    plain, ours = (
        torch.stack(list(scenes.batch(recipe(**given))[0]))
        for given in ({"mean": [0], "std": [1]}, statistics)
    )
    kept = ours != 0  # what was not erased
    torch.testing.assert_close(ours[kept], v2.Normalize(**statistics)(plain)[kept])


def test_timms_recipe_fills_with_its_mean(scenes):
    images, _ = scenes.batch(recipes.timm(24, erasing=0, mean=(1, 0, 1), std=[1]), [0] * 64)
    assert (images.abs().amax(1) < 1e-6).float().mean() > 0.02


def test_v2_with_soft_labels_and_repeated_indices(scenes):
    mix = v2.RandomChoice([v2.MixUp(alpha=0.2, num_classes=2), v2.CutMix(num_classes=2)])
    images, soft = scenes.batch(v2.Compose(V2), [0, 0, 0, 5, 5, 5], batch_transform=mix)
    assert (images.shape, soft.shape) == ((6, 3, 24, 24), (6, 2))
    assert soft[[1, 4]].tolist() == [[1, 0], [0, 1]]
    assert not images[1].equal(images[2])


def test_timms_needs_in_torchvisions_objects(scenes):
    steps = [
        v2.RandomResizedCrop(24, interpolation=BICUBIC),
        v2.ColorJitter(0.4, 0.4, 0.4),
        v2.RandAugment(interpolation=BICUBIC),
        *END,
        v2.RandomErasing(0.25, value="random"),
    ]
    plain, _ = scenes.batch(v2.Compose(steps), range(6))
    images, _ = scenes.batch(v2.Compose(steps), range(6), memory_format=torch.channels_last)
    assert images.is_contiguous(memory_format=torch.channels_last)
    assert images.equal(plain)


@pytest.mark.filterwarnings("ignore:.*--size")
def test_dino_gives_a_list_of_ten_views(scenes):
    views, _ = scenes.batch(recipes.dino())
    assert [view.shape for view in views] == [(4, 3, 224, 224)] * 2 + [(4, 3, 96, 96)] * 8


@pytest.mark.filterwarnings("ignore:.*--size")
def test_segmentation_on_street_scenes(real_data, tmp_path):
    folder, path = real_data / "camvid", tmp_path / "camvid.arrow"
    filmstrip.build(folder / "images", path, masks=folder / "masks", workers=1, effort="fast")
    stored = [np.array(Image.open(file)) for file in sorted((folder / "masks").iterdir())]
    training = [
        v2.RandomResize(180, 720),
        v2.RandomHorizontalFlip(),
        v2.RandomCrop(320, pad_if_needed=True, fill={tv_tensors.Mask: 255, "others": 0}),
        v2.ToImage(),
        v2.ToDtype({tv_tensors.Image: torch.float32, tv_tensors.Mask: torch.int64}, scale=True),
        v2.Normalize(*STATISTICS),
    ]
    batches = []
    for transform in (v2.Compose(training), recipes.segmentation(320, 360)):
        data = filmstrip.Dataset(path, transform, columns=("mask", "homography"))
        loader = filmstrip.DataLoader(
            data, batch_size=12, sampler=[0, 1, 2, 3] * 3, seed=0, device="cpu"
        )
        batches += list(loader)
    torch.testing.assert_close(*batches, atol=0, rtol=0)
    _, masks, matrices = batches[0]
    assert (masks.shape, masks.dtype, masks.max()) == ((12, 320, 320), torch.int64, 255)
    for source, mask, matrix in zip(stored * 3, masks.numpy(), along_edges(matrices), strict=True):
        expected = Image.fromarray(source).transform(
            (320, 320), Image.Transform.AFFINE, matrix.flatten()[:6].tolist(), fillcolor=255
        )
        assert (mask != np.array(expected)).mean() < 0.005

    data = filmstrip.Dataset(path, v2.Compose(END), columns=("mask",))
    for source, (_, mask) in zip(stored, filmstrip.DataLoader(data, device="cpu"), strict=True):
        assert np.array_equal(mask[0], source)


def test_the_segmentation_recipe_takes_a_mask_fill(scenes):
    _, masks = scenes.batch(recipes.segmentation(64, 16, mask_fill=77), columns=("mask",))
    assert masks.flatten(1).max(dim=1).values.tolist() == [77] * 4


def test_segmentation_is_evaluated_at_varying_sizes(scenes):
    loader = scenes.loader(v2.Compose([v2.Resize(40), *END]), [3, 4, 5], ("mask",), batch_size=1)
    sizes = [(images.shape[2:], masks.shape[1:]) for images, masks in loader]
    assert sizes == [(size, size) for size in [(40, 53), (54, 40), (40, 96)]]
