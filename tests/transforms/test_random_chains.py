"""Seeded random chains of transforms, against torchvision's."""

import numpy as np
import pytest
import torch

from support.scenes import ALIKE, as_tensor, levels_apart

v2 = pytest.importorskip("torchvision.transforms.v2")


def fixed(random, low, high):
    return (random.uniform(low, high),) * 2


def turn_hue(random):
    return v2.ColorJitter(hue=fixed(random, -0.5, 0.5))


# Each makes a transform with fixed parameters, so that the two sides need not share their draws.
MAKERS = [
    lambda r: v2.ColorJitter(brightness=fixed(r, 0.6, 1.3)),
    lambda r: v2.ColorJitter(contrast=fixed(r, 0.5, 1.3)),
    lambda r: v2.ColorJitter(saturation=fixed(r, 0.2, 1.5)),
    turn_hue,
    lambda r: v2.Grayscale(3),
    lambda r: v2.RandomInvert(1),
    lambda r: v2.RandomAutocontrast(1),
    lambda r: v2.RandomAdjustSharpness(r.uniform(0, 2), 1),
    lambda r: v2.GaussianBlur(5, fixed(r, 0.3, 2)),
    lambda r: v2.RandomHorizontalFlip(1),
    lambda r: v2.RandomVerticalFlip(1),
    lambda r: v2.CenterCrop(2 * int(r.integers(15, 24))),
    lambda r: v2.Pad(4, padding_mode=str(r.choice(["edge", "reflect", "symmetric"]))),
    lambda r: v2.Resize(r.integers(40, 90, 2).tolist()),
]
# These have steps in their curves, which a last bit of an earlier operation would tip over.
FIRSTS = [
    lambda r: v2.RandomSolarize(r.uniform(60, 200), 1),
    lambda r: v2.RandomPosterize(int(r.integers(2, 7)), 1),
    lambda r: v2.RandomEqualize(1),
    lambda r: v2.Identity(),
]


def chain(seed, *conversions, among=MAKERS):
    random = np.random.default_rng(seed)
    makers = [among[each] for each in random.integers(len(among), size=random.integers(2, 6))]
    first = FIRSTS[seed % len(FIRSTS)](random)
    return v2.Compose([first, *conversions, *(make(random) for make in makers)])


@pytest.mark.parametrize("seed", range(60))
def test_on_floats(scenes, seed):
    transform = chain(seed, v2.ToImage(), v2.ToDtype(torch.float32, scale=True))
    images, _ = scenes.batch(transform)
    for row, image in zip(ALIKE, images, strict=True):
        assert levels_apart(image, transform(scenes.images[row])).mean() < 1.5, transform


@pytest.mark.parametrize("seed", range(60, 120))
def test_on_pil_images(scenes, seed):
    # PIL has only 256 hues, which alone takes up the whole allowance of a chain.
    makers = [make for make in MAKERS if make is not turn_hue]
    transform = v2.Compose([chain(seed, among=makers), v2.PILToTensor()])
    images, _ = scenes.batch(transform)
    for row, image in zip(ALIKE, images, strict=True):
        expected = as_tensor(transform(scenes.images[row]))
        assert levels_apart(image, expected).mean() < 1.5, transform
