"""A program's `torch.set_default_dtype` changes no batch."""

import pytest
import torch

import filmstrip
from filmstrip import recipes
from filmstrip import transforms as T

STEPS = {
    "rotation": T.RandomRotation(30, interpolation="bilinear"),
    "resize": T.Resize(300),
    "padding": T.Pad(150, padding_mode="reflect"),
    "hue": T.ColorJitter(hue=0.4),
    "gamma": T.RandomGamma(),
    "equalize": T.RandomEqualize(1),
    "posterize": T.RandomPosterize(3, 1),
    "noise": T.GaussianNoise(),
    "policy": T.RandAugment(),
    "normalize": T.Compose(
        [T.ToDtype(torch.float32, scale=True), T.Normalize([0.5] * 3, [0.2] * 3)]
    ),
}


@pytest.mark.parametrize("start", [T.PILToTensor(), T.ToTensor()], ids=["bytes", "floats"])
@pytest.mark.parametrize("step", STEPS)
def test_per_batch_steps_ignore_it(archive, start, step):
    def load():
        steps = [T.CenterCrop(32), start, T.GaussianBlur(3), STEPS[step], T.ToDtype(torch.float32)]
        data = filmstrip.Dataset(archive, T.Compose(steps))
        mix = recipes.mixup_or_cutmix(len(data.classes))
        options = {"batch_size": 12, "seed": 0, "device": "cpu", "batch_transform": mix}
        return list(filmstrip.DataLoader(data, **options))

    expected = load()
    try:
        for dtype in (torch.float64, torch.bfloat16):
            torch.set_default_dtype(dtype)
            torch.testing.assert_close(load(), expected, atol=0, rtol=0)
    finally:
        torch.set_default_dtype(torch.float32)
