"""A long run of all that users do at once. FILMSTRIP_SOAK sets the number of images."""

import os
import random
from collections import deque

import pytest
import torch

import filmstrip
from filmstrip import transforms as T
from support.archives import labels_of
from support.resources import usage

IMAGES = int(os.environ.get("FILMSTRIP_SOAK", 20_000))


@pytest.mark.slow
def test_every_image_matches_its_label_and_nothing_grows(archive, device):
    crop = T.RandomResizedCrop(32, scale=(0.3, 1))
    steps = T.Compose([crop, T.PILToTensor(), T.RandomErasing(scale=(0.01, 0.02))])
    loaders = []
    for transform, options in ((crop, {"threads": 3}), (steps, {"cache": 150_000})):
        data = filmstrip.Dataset(archive, transform)
        sampler = filmstrip.Sampler(data, length=500)
        loaders.append(
            filmstrip.DataLoader(data, batch_size=32, sampler=sampler, device=device, **options)
        )
    owners = [loaders[0], *loaders]  # two iterators of one loader, and one of another
    iterators, kept, rng = list(map(iter, owners)), deque(maxlen=12), random.Random(0)

    def run(count):
        while count > 0:
            which = rng.randrange(len(owners))
            batch = next(iterators[which], None)
            if batch is None or rng.random() < 0.05:
                iterators[which] = iter(owners[which])
            if batch is not None:
                images, labels = batch
                assert labels_of(images) == labels.tolist()
                count -= len(images)
                if rng.random() < 0.2:
                    kept.append((images[1:], images[1:].clone()))
                    assert torch.equal(*kept[0])

    run(IMAGES // 4)
    warm = usage()
    run(IMAGES - IMAGES // 4)
    after = usage()
    assert after.threads <= warm.threads
    assert after.files <= warm.files
    assert after.private_bytes - warm.private_bytes < 8e6
