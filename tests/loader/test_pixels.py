"""From file to tensor, the pixels are the source's."""

from os.path import getsize

import numpy as np
import pytest
import torch
import torchvision
from PIL import Image
from torchvision.transforms import v2

import filmstrip
from filmstrip import transforms as T
from support.archives import build


def psnr(ours, theirs):
    return 10 * torch.log10(255**2 / (ours.float() - theirs).square().mean(dim=(-3, -2, -1)))


def test_photos_are_small_and_faithful(real_data, photos_archive, device):
    transform = v2.Compose([v2.Resize(256), v2.CenterCrop(224), v2.PILToTensor()])
    source = torchvision.datasets.ImageFolder(real_data / "photos", transform)
    data = filmstrip.Dataset(photos_archive, transform)
    ((images, labels),) = filmstrip.DataLoader(data, batch_size=len(data), device=device)
    assert labels.tolist() == source.targets
    assert photos_archive.stat().st_size <= sum(getsize(path) for path, _ in source.samples) / 2
    assert psnr(images.cpu(), torch.stack([image for image, _ in source])).mean() >= 40


@pytest.mark.slow
def test_small_odd_and_huge_images_share_a_batch_without_seams(tmp_path, device):
    sizes = [(1, 1), (32, 32), (333, 501), (16, 4000), (9000, 6000)]
    shades = np.array([[40, 220], [180, 90]])[..., None] + (20, 0, -20)
    corners = Image.fromarray(shades.astype(np.uint8))
    images = [corners.resize(size, Image.Resampling.BILINEAR) for size in sizes]
    path = build(images, tmp_path / "sizes.arrow", size=0, qp=12)
    data = filmstrip.Dataset(path, T.Resize((150, 150)))
    ((batch, _),) = filmstrip.DataLoader(data, batch_size=5, device=device)
    for ours, image in zip(batch.cpu(), images, strict=True):
        theirs = v2.functional.pil_to_tensor(image.resize((150, 150), Image.Resampling.BILINEAR))
        assert (ours.int() - theirs).abs().max() <= 4


@pytest.mark.parametrize("transposed", [False, True])
def test_colour_bars_and_a_ramp_survive_in_place(tmp_path, device, transposed):
    bars = [[255 * (bits >> shift & 1) for shift in (2, 1, 0)] for bits in range(8)]
    pixels = np.empty((448, 256, 3), np.uint8)
    pixels[:224] = np.repeat(bars, 32, axis=0)
    pixels[224:384] = np.arange(256)[:, None]
    pixels[384:] = 128
    pixels[405:422, 101:118] = (168, 100, 168)  # as bright as the grey, so it is chroma alone
    image = Image.fromarray(pixels.swapaxes(0, 1) if transposed else pixels)
    data = filmstrip.Dataset(
        build([image], tmp_path / "bars.arrow", qp=10, tile_height=64, size=256), columns=()
    )
    assert data._archives[0].array("transposed").tolist() == [transposed]
    ((batch,),) = filmstrip.DataLoader(data, device=device)
    ours = batch[0].permute(*((2, 1, 0) if transposed else (1, 2, 0))).cpu().numpy().astype(int)

    assert np.abs(ours - pixels)[100, 16::32].max() <= 2
    assert np.abs(ours - pixels)[300].max() <= 1
    tint = (ours[..., 2] - ours[..., 1])[396:432, 92:128]
    centre = [np.average(range(36), weights=tint.sum(axis=axis)) for axis in (0, 1)]
    np.testing.assert_allclose(centre, (17, 17), atol=0.1)
