"""A loader for each route that a pass can take, so that one test can cover them all."""

import random

import numpy as np
import pytest
import torch
from torch.utils.data import default_collate

import filmstrip
from filmstrip import transforms as T
from support.training import loader_of

COUNT, BATCH_SIZE = 12, 4
CROP = T.Compose([T.RandomResizedCrop(16), T.ToTensor()])


def draw():
    return random.random() + np.random.rand() + torch.rand(()).item()


def dim(image):
    return image * (1 - draw() / 10)


def relabel(label):
    return (label + int(draw() * 100)) % 4


def collate(samples):
    return default_collate(random.sample(samples, len(samples)))


class Dimmed(filmstrip.Dataset):
    def __getitem__(self, index):
        item = super().__getitem__(index)
        return item | {"x": dim(item["x"])} if isinstance(item, dict) else (dim(item[0]), *item[1:])


def _data(*steps, kind=filmstrip.Dataset, target=None):
    return lambda path, **options: kind(path, T.Compose([CROP, *steps]), target, **options)


def _parts(path, **options):
    return _data()(path, **options).subset([0, 9]) + _data(T.RandomInvert())(path, **options)


_BENZINA = {"shape": 16, "warp_transform": filmstrip.operations.RandomResizedCrop()}
_WORKERS = {"num_workers": 1}

# The dataset, the loader's arguments, and the last line of `explain`.
ROUTES = {
    "fused": (_data(), {}, "batched, no workers, planned ahead, finished ahead"),
    "steps": (_data(T.RandomErasing()), {}, "batched, no workers, planned ahead, finished ahead"),
    "parts": (_parts, {}, "batched, no workers, planned ahead, finished ahead"),
    "benzina": (filmstrip.Dataset, _BENZINA, "batched, no workers, planned ahead, finished ahead"),
    "own sampler": (_data(), {"sampler": range(COUNT)}, "batched, no workers, finished ahead"),
    "collate_fn": (_data(), {"collate_fn": collate}, "batched, no workers, planned ahead"),
    "targets": (_data(target=relabel), {}, "batched, no workers, planned ahead"),
    "targets in workers": (
        _data(target=relabel),
        _WORKERS,
        "batched, workers run target_transform, planned ahead",
    ),
    "per sample": (_data(dim), {}, "per sample, no workers, planned ahead"),
    "per sample in workers": (_data(dim), _WORKERS, "per sample, workers make whole batches"),
    "getitem": (_data(kind=Dimmed), {}, "__getitem__, no workers"),
    "getitem in workers": (_data(kind=Dimmed), _WORKERS, "__getitem__, workers make whole batches"),
}

every_route = pytest.mark.parametrize(
    "route", [pytest.param(r, marks=[pytest.mark.forks] * ("workers" in r)) for r in ROUTES]
)
slow_routes_may_warn = pytest.mark.filterwarnings("ignore:.*per sample, in Python")


def loader_on(route, archive, columns=("label",), mode=None, **options):
    """Three batches of floats, which run to 255 for Benzina and otherwise to 1."""
    make, defaults, _ = ROUTES[route]
    data = torch.utils.data.Subset(
        make(archive, columns=columns, mode=mode), range(0, 2 * COUNT, 2)
    )
    return loader_of(data, **{"batch_size": BATCH_SIZE} | defaults | options)


def assert_equal(ours, expected):
    torch.testing.assert_close(ours, expected, atol=0, rtol=0)


def generator_states():
    return random.getstate(), np.random.get_state()[1].tolist(), torch.get_rng_state().tolist()
