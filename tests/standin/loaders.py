"""Loaders on the stand-in's GPU, and the comparison of their batches with the CPU's."""

import torch

import filmstrip
from filmstrip import transforms as T
from filmstrip._loader.device import gpu
from filmstrip._planning import selfcheck
from standin.torch_model import TorchModel

TRAINING = T.Compose([T.RandomResizedCrop(24), T.RandomHorizontalFlip(), T.PILToTensor()])
CROP = T.RandomResizedCrop(24)
NORMALISED = T.Compose([CROP, T.ToTensor(), T.Normalize([0.5] * 3, [0.25] * 3)])
LEVEL = 4 / 255  # of a normalised image
# Each with its loader's options, and how far rounding may move a value.
RECIPES = {
    "bytes": (TRAINING, {}, 1),
    "float32": (NORMALISED, {}, LEVEL / 4),
    "float16": (NORMALISED, {"dtype": torch.float16, "memory_format": torch.channels_last}, LEVEL),
    "bfloat16": (NORMALISED, {"dtype": torch.bfloat16}, LEVEL),
    "rotated": (T.Compose([CROP, T.RandomRotation(40, fill=9), T.PILToTensor()]), {}, 1),
    "views": (T.MultiView([TRAINING, T.Compose([T.RandomCrop(40), T.PILToTensor()])]), {}, 1),
    "per-batch steps": (T.Compose([CROP, T.GaussianBlur(3), T.PILToTensor()]), {}, 1),
    "mixed": (NORMALISED, {"batch_transform": T.MixUp(num_classes=4)}, LEVEL / 4),
    "whole images": (T.PILToTensor(), {"batch_size": 1}, 1),
}


def plug_in_gpu(driver, index=0, strip_rows=256, self_check=False):
    """Short strips give each small batch several of them.

    The self-check is off unless it is the subject, so that a test sees wrong pixels for itself.
    """
    gpu.TUNING = gpu.Tuning(strip_rows)
    if not self_check:
        selfcheck.once = lambda *arguments: None
    return TorchModel(driver, index)


def make_loader(archive, transform=TRAINING, **options):
    data = filmstrip.Dataset(archive, transform, columns=("label", "index"))
    options = {"batch_size": 8, "shuffle": True, "seed": 0, "device": "cuda", **options}
    return filmstrip.DataLoader(data, **options)


def on_host(value):
    return [on_host(item) for item in value] if isinstance(value, list | tuple) else value.cpu()


def epoch(loader):
    """Reads each batch at once, on the current stream, as a training step would."""
    return [on_host(batch) for batch in loader]


def cpu_epoch(archive, transform=TRAINING, **options):
    return epoch(make_loader(archive, transform, **{**options, "device": "cpu", "decoder": "cpu"}))


def assert_same(actual, expected, tolerance=1):
    """Labels and indices are equal, and pixels are to within rounding."""
    assert len(actual) == len(expected) > 0
    for (images, *columns), (cpu_images, *cpu_columns) in zip(actual, expected, strict=True):
        torch.testing.assert_close(images, cpu_images, atol=tolerance, rtol=0, check_stride=True)
        torch.testing.assert_close(columns, cpu_columns, atol=0, rtol=0)
