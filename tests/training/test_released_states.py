"""States as released versions saved them. Every later release must resume them to the same samples.

Never edit these values. A new kind of state gets a new version, and new entries here.
"""

import random

import pytest
import torch

import filmstrip
from support.training import TESTS, crops, loader_of

VERSION_1 = {
    "version": 1,
    "archives": "587a517503055dc71acffac7a1b7a21868e503415c43c070a1c1dea7cc43cc3a",
    "samples": 4,
    "drop_last": False,
    "selection": "a1e03200f1f82ad2c1cec8795c271aaecf98f5aa2d151d2229ec5fa0c177cf77",
    "seed": 7,
    "iteration": 5,
    "epoch": 1,
    "batches": 1,
    "finished": False,
    "generator": None,
}

# For each sampler: its own part of the state, and the rest of the epoch with one sample more.
# A sample is its index, a draw in its target_transform, and its crop's corners in the source.
RESUMED = {
    "Sampler": (
        {"global_batch_size": 2, "sampler": "Sampler(shuffle=True, seed=3, length=8)"},
        [
            (0, 868, 8.28, 61.41, 31.72, 88.59),
            (3, 58, 3.72, 27.32, 130.22, 160.8),
            (2, 694, -0.47, -0.47, 0.47, 0.47),
            (3, 872, 85.0, 63.78, 36.19, 111.59),
        ],
    ),
    "shuffle": (
        {"global_batch_size": 1, "sampler": "shuffle=True"},
        [
            (2, 591, -0.47, -0.47, 0.47, 0.47),
            (0, 23, 0.53, 43.88, 31.47, 85.12),
            (1, 868, 155.56, 0.75, 187.44, 38.25),
            (2, 115, -0.47, -0.47, 0.47, 0.47),
        ],
    ),
}


def make_loader(sampler, **options):
    data = filmstrip.Dataset(
        TESTS / "archive" / "released" / "format-1.arrow",
        crops(),
        lambda index: (index, random.randrange(1000)),
        columns=["index", "homography"],
    )
    if sampler == "Sampler":
        return loader_of(
            data,
            1,
            sampler=filmstrip.Sampler(data, seed=3, length=8, num_replicas=2, rank=1),
            **options,
        )
    return loader_of(data, 1, shuffle=True, **options)


def samples(loader):
    for _, (index, draw), homography in loader:
        corners = homography[0].double() @ torch.tensor([[0, 15], [0, 15], [1, 1]]).double()
        yield (index.item(), draw.item(), *corners[:2].T.flatten().tolist())


@pytest.mark.parametrize("sampler", RESUMED)
def test_a_version_1_state_resumes_to_the_same_indices_and_crops(sampler):
    own, expected = RESUMED[sampler]
    loader = make_loader(sampler, seed=None)
    loader.load_state_dict(VERSION_1 | own)
    found = [*samples(loader), next(samples(loader))]
    assert found == [pytest.approx(sample, abs=0.01) for sample in expected]
