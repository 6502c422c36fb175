"""Compares what the loader plans with what another library's own code does to the same pixels."""

import os
import random
from importlib.metadata import version

import numpy as np
import pytest
import torch
from packaging.version import Version

from support.scenes import ALIKE, as_tensor, assert_same_distribution

# They would otherwise ask the network for their newest version, or report their use.
os.environ["NO_ALBUMENTATIONS_UPDATE"] = "1"
os.environ["ALBUMENTATIONS_NO_TELEMETRY"] = os.environ["ALBUMENTATIONS_OFFLINE"] = "1"
os.environ["LIGHTLY_DID_VERSION_CHECK"] = "True"

ROWS = ALIKE * 120


def needs(name, oldest):
    """For a test whose reference, or a name that it uses, is missing from older releases."""
    is_older = Version(version(name)) < Version(oldest)
    return pytest.mark.skipif(is_older, reason=f"needs {name} {oldest}")


def seed_all():
    random.seed(0)
    np.random.seed(0)
    torch.manual_seed(0)


def in_levels(images):
    """Floats count as normalised by about ImageNet's deviation, unless they lie within 0 to 1."""
    if not images.is_floating_point():
        return images.float()
    return images * (255 if 0 <= images.min() <= images.max() <= 1 else 58)


def assert_same_pixels(scenes, transform, call=None, within=1.0, rows=range(6)):
    """Any warning that something runs per sample is an error, as in all tests."""
    for row, (images, _) in zip(rows, scenes.loader(transform, rows, batch_size=1), strict=True):
        expected = as_tensor((call or transform)(scenes.images[row]))
        assert (images[0].shape, images.dtype) == (expected.shape, expected.dtype)
        ours, theirs = in_levels(torch.stack([images[0], expected]))
        assert (ours - theirs).abs().mean() < within


def _features(images, generator):
    """Of colour, contrast, detail and place. A blur of one level hides differences in rounding."""
    halves = [half.mean((1, 2, 3)) for axis in (2, 3) for half in images.chunk(2, axis)]
    detail = [images.diff(dim=axis).abs().mean((1, 2, 3)) * 4 for axis in (2, 3)]
    spread = (images.amax(1) - images.amin(1)).mean((1, 2)), images.std((2, 3)).mean(1)
    table = torch.stack([*images.mean((2, 3)).T, *halves, *detail, *spread], dim=1)
    return (table + 1.5 * torch.randn(table.shape, generator=generator)).numpy()


def assert_alike(ours, theirs):
    assert (ours.shape, ours.dtype) == (theirs.shape, theirs.dtype)
    generator = torch.Generator().manual_seed(0)
    both = in_levels(torch.cat([ours, theirs])).chunk(2)
    assert_same_distribution(*(_features(images, generator) for images in both))


def assert_same_draws(scenes, transform, call=None):
    ours, _ = scenes.batch(transform, ROWS)
    seed_all()
    theirs = [(call or transform)(scenes.images[row]) for row in ROWS]
    if not isinstance(ours, list):
        ours, theirs = [ours], [[each] for each in theirs]
    for view, samples in zip(ours, zip(*theirs, strict=True), strict=True):
        assert_alike(view, torch.stack(list(map(as_tensor, samples))))
