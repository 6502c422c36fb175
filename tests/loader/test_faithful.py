"""A default archive stands in for its folder: the same pipeline gives `ImageFolder`'s batch."""

import numpy as np
import pytest
import torch
from PIL import Image
from torchvision.datasets import ImageFolder
from torchvision.transforms import InterpolationMode, v2

import filmstrip
from support.archives import scene

FORMATS = {"png": ("RGB", "RGBA", "L", "P"), "bmp": ("RGB",), "jpg": ("RGB", "L", "CMYK")}
SIDES = (33, 128), (129, 500), (520, 1300)  # stored exactly, at one level, and at several
LEAST_PSNR = 36  # dB, for H.265 at the default quantiser, and for a reduced level


def write_sources(folder, rng):
    """Each of the formats, at each range of sizes."""
    for suffix, modes in FORMATS.items():
        (folder / suffix).mkdir()
        for number, sides in enumerate(SIDES):
            image = scene(*rng.integers(*sides, 2).tolist(), seed=rng.integers(1000))
            image = image.convert(rng.choice(modes), palette=Image.Palette.ADAPTIVE)
            if image.mode == "RGBA":
                image.putalpha(image.getchannel("R"))
            image.save(folder / suffix / f"{number}.{suffix}", quality=90, compress_level=1)


def draw_pipeline(rng):
    """Steps that draw nothing, and whether any of them resamples."""
    side = int(rng.integers(24, 320))
    filters = [InterpolationMode.BILINEAR, InterpolationMode.BICUBIC]
    resizes = [
        [],
        [v2.Resize(int(rng.integers(side, 2 * side)), filters[rng.integers(2)])],
        [v2.Resize(rng.integers(24, 400, 2).tolist(), filters[rng.integers(2)])],
    ]
    resize = resizes[rng.integers(3)]
    exact = [v2.RandomHorizontalFlip(1), v2.RandomVerticalFlip(1), v2.Pad(5), v2.RandomInvert(1)]
    chosen = [step for step in exact if rng.random() < 0.4]
    return v2.Compose([*resize, v2.CenterCrop(side), *chosen, v2.PILToTensor()]), bool(resize)


@pytest.mark.parametrize("seed", range(3))
def test_a_default_archive_gives_image_folders_batch(seed, tmp_path, device):
    rng, folder, path = np.random.default_rng(seed), tmp_path / "images", tmp_path / "a.arrow"
    folder.mkdir()
    write_sources(folder, rng)
    filmstrip.build(folder, path, workers=1, progress=False)
    for _ in range(8):
        transform, resamples = draw_pipeline(rng)
        source, data = ImageFolder(folder, transform), filmstrip.Dataset(path, transform)
        ((images, labels),) = filmstrip.DataLoader(data, batch_size=len(data), device=device)
        assert labels.tolist() == source.targets
        for ours, (theirs, _), (name, _) in zip(images.cpu(), source, source.samples, strict=True):
            difference, where = ours.float() - theirs, f"{name} under {transform}"
            is_small, is_large = name[-5] == "0", name[-5] == "2"
            if (name.endswith("jpg") and not is_small) or (resamples and is_large):
                assert 10 * torch.log10(255**2 / difference.square().mean()) > LEAST_PSNR, where
            else:
                assert difference.abs().max() <= (2 if resamples else 0), where
