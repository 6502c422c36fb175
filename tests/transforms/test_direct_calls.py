"""Our transforms, called on tensors of any type and device, and with gradients."""

import pytest
import torch

from filmstrip import ArgumentError
from filmstrip import transforms as T
from support.scenes import as_tensor, levels_apart

v2 = pytest.importorskip("torchvision.transforms.v2")

BILINEAR = v2.InterpolationMode.BILINEAR
SETTINGS = {
    "CenterCrop": {"size": 30},
    "GaussianBlur": {"kernel_size": 5, "sigma": (1.2, 1.2)},
    "Grayscale": {"num_output_channels": 3},
    "Normalize": {"mean": [0.5, 0.4, 0.3], "std": [1, 2, 4]},
    "Pad": {"padding": 5, "padding_mode": "reflect"},
    "RandomHorizontalFlip": {"p": 1},
    "RandomInvert": {"p": 1},
    "RandomSolarize": {"threshold": 0.5, "p": 1},
    "Resize": {"size": (40, 50), "interpolation": BILINEAR},
}


@pytest.fixture
def image(scenes):
    return as_tensor(scenes.images[0]) / 255


def pair(name):
    return (getattr(module, name)(**SETTINGS[name]) for module in (T, v2))


@pytest.mark.parametrize("name", SETTINGS)
@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float64])
def test_the_type_is_kept(image, name, dtype):
    ours, theirs = pair(name)
    image = image.to(dtype)
    assert levels_apart(ours(image), theirs(image.float()).to(dtype)).mean() < 0.3


@pytest.mark.parametrize("name", SETTINGS)
def test_another_device_is_kept(image, name):
    ours, theirs = pair(name)
    result = ours(image.expand(2, -1, -1, -1).to("meta"))
    assert (result.is_meta, result.shape[1:]) == (True, theirs(image).shape)


@pytest.mark.parametrize("name", SETTINGS)
def test_gradients_are_torchvisions(image, name):
    gradients = []
    for transform in pair(name):
        leaf = image.clone().requires_grad_()
        transform(leaf).square().sum().backward()
        gradients.append(leaf.grad)
    torch.testing.assert_close(*gradients, atol=2e-3, rtol=2e-3)


def test_a_missing_gradient_is_named(image):
    result = T.RandomAutocontrast(1)(image.requires_grad_())
    with pytest.raises(ArgumentError, match="no gradient for autocontrast"):
        result.sum().backward()
