"""The steps' CUDA kernels, run by the stand-in."""

import pytest
import torch

from filmstrip import FilmstripWarning, _cuda, recipes
from filmstrip import transforms as T
from standin.loaders import LEVEL, assert_same, cpu_epoch, epoch, make_loader, plug_in_gpu

# Each with its loader's options, and its number of output sizes.
HEAVY = {
    "v2": (recipes.torchvision_v2(24), {"batch_transform": recipes.mixup_or_cutmix(4)}, 1),
    "timm": (recipes.timm(24), {}, 1),
    "simclr": (recipes.simclr(24), {}, 1),
    "dino": (recipes.dino(24, 16), {}, 2),
    "colour first": (T.Compose([T.ColorJitter(0.4, 0.4), recipes.torchvision_v1(24)]), {}, 1),
}


@pytest.mark.parametrize("name", HEAVY)
def test_a_batch_takes_few_launches_whatever_was_drawn(driver, archive, name):
    plug_in_gpu(driver)
    transform, options, sizes = HEAVY[name]
    options = {"batch_size": 24, **options}
    ((images, *columns),) = epoch(make_loader(archive, transform, decoder="cpu", **options))
    launches = driver.tallies("launched.")
    assert launches.pop("place_tiles")  # which is part of decoding, and grows with the pixels
    assert 0 < launches.total() <= 12 * sizes

    ((expected, *expected_columns),) = cpu_epoch(archive, transform, **options)
    torch.testing.assert_close(columns, expected_columns)
    if not isinstance(images, list):
        images, expected = [images], [expected]
    for view, expected_view in zip(images, expected, strict=True):
        assert (view - expected_view).abs().mean() < LEVEL / 10


def on_gpu(images):
    return _cuda.empty(images.shape, images.dtype, 0).copy_(images)


def test_a_direct_call_stays_on_the_gpu(driver):
    plug_in_gpu(driver, self_check=True)
    images, blur = torch.rand(2, 3, 20, 30), T.GaussianBlur(5, (1, 1))
    blur(on_gpu(images))
    before = driver.tallies("calls.")["cuLaunchKernel"]
    blurred = blur(on_gpu(images))
    assert blurred.is_cuda
    assert driver.tallies("calls.")["cuLaunchKernel"] == before + 1
    torch.testing.assert_close(blurred.cpu(), blur(images))


def test_a_direct_call_avoids_kernels_that_fail_the_self_check(driver):
    plug_in_gpu(driver, self_check=True)
    driver.set(wrong_steps=1)
    images, blur = torch.rand(2, 3, 20, 30), T.GaussianBlur(5, (1, 1))
    with pytest.warns(FilmstripWarning, match="by way of the CPU.*failed the self-check"):
        blurred = blur(on_gpu(images))
    assert blurred.is_cuda
    assert blurred.cpu().equal(blur(images))


def test_batches_with_steps_stay_right_on_nvdec(driver, archive):
    plug_in_gpu(driver)
    transform = T.Compose([T.ColorJitter(0.4, 0.4), T.RandomResizedCrop(24), T.PILToTensor()])
    assert_same(
        epoch(make_loader(archive, transform, decoder="nvdec")), cpu_epoch(archive, transform), 2
    )
