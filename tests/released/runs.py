"""Loaders whose saved states are pinned, and datasets whose pickles are. Never edit an entry."""

import json
import random

import numpy as np
import torch
from pyarrow.feather import read_table
from torch.utils.data import DistributedSampler, RandomSampler, Subset, WeightedRandomSampler
from torchvision.transforms import v2

import filmstrip
from filmstrip import recipes
from filmstrip import transforms as T
from released import ARCHIVE, HERE
from support.training import crops, draw_thrice


class Repeats:
    """A user's sampler, which draws from the global generators."""

    def __len__(self):
        return 12

    def __iter__(self):
        return (random.randrange(2) + 2 * np.random.randint(2) for _ in range(12))


class Wrapper(Subset):
    def __getitem__(self, index):
        return *self.dataset[self.indices[index]], draw_thrice(0)

    def __getitems__(self, indices):
        return [self[index] for index in indices]


def _collate(samples):
    return [*torch.utils.data.default_collate(samples), draw_thrice(0)]


def _warp(index, in_shape, out_shape, rng):
    return 1, 0, rng.uniform(), 0, 1, rng.uniform(), 0, 0, 1


def _data(transform, target_transform=None, path=ARCHIVE):
    return filmstrip.Dataset([path] * 3, transform, target_transform, ("index", "homography"))


def _with_sampler(make):
    data = _data(crops())
    return {"dataset": data, "sampler": make(data)}


def _in_buckets():
    data = _data(T.BucketCrop(random=True))
    sampler = filmstrip.BucketSampler(data, 2, [(16, 16), (8, 24)], seed=3, num_replicas=2, rank=1)
    return {"dataset": data, "batch_size": 1, "batch_sampler": sampler}


def _damaged(folder):
    """Its first image fails its checksum."""
    content = bytearray(ARCHIVE.read_bytes())
    content[content.index(read_table(ARCHIVE)["tiles"][0].as_py()) + 20] ^= 0xFF
    (folder / "damaged.arrow").write_bytes(content)
    return folder / "damaged.arrow"


# Each gives a loader's arguments, and may write to the folder.
LOADERS = {
    "in order": lambda _: {"dataset": _data(crops())},
    "shuffle": lambda _: {"dataset": _data(crops()), "shuffle": True},
    "Sampler": lambda _: _with_sampler(
        lambda data: filmstrip.Sampler(data, seed=3, length=20, num_replicas=2, rank=1)
    ),
    "DistributedSampler": lambda _: _with_sampler(lambda data: DistributedSampler(data, 2, 0)),
    "generator": lambda _: _with_sampler(
        lambda data: RandomSampler(data, generator=torch.Generator().manual_seed(1))
    ),
    "weights": lambda _: _with_sampler(lambda _: WeightedRandomSampler(range(12), 12)),
    "own sampler": lambda _: _with_sampler(lambda _: Repeats()),
    "target_transform": lambda _: {"dataset": _data(crops(), draw_thrice), "shuffle": True},
    "per-sample transform": lambda _: {
        "dataset": _data(T.Compose([crops(), lambda _: {"draws": draw_thrice(0)}])),
        "shuffle": True,
    },
    "wrapper": lambda _: {"dataset": Wrapper(_data(crops()), range(12)), "shuffle": True},
    "collate_fn": lambda _: {"dataset": _data(crops()), "collate_fn": _collate},
    "batch_transform": lambda _: {
        "dataset": _data(crops()),
        "batch_transform": lambda images, indices: (images, draw_thrice(indices[0])),
    },
    "operation": lambda _: {"dataset": _data(None), "shape": 8, "warp_transform": _warp},
    "skip": lambda folder: {"dataset": _data(crops(), path=_damaged(folder)), "on_error": "skip"},
    "BucketSampler": lambda _: _in_buckets(),
    "window": lambda _: _with_sampler(lambda data: filmstrip.Sampler(data, seed=3, window=9)),
}


def make_loader(name, folder, seed=None):
    options = {"batch_size": 3} | LOADERS[name](folder)
    return filmstrip.DataLoader(device="cpu", threads=1, seed=seed, **options)


def pins():
    """By release and loader: the states that were saved, and what followed them."""
    return {
        (path.relative_to(HERE).parts[0], name): pin
        for path in sorted(HERE.glob("*/states*.json"))
        for name, pin in json.loads(path.read_text()).items()
    }


def numbers_in(value):
    """All that a batch holds but pixels: indices, homographies and the user's own draws."""
    if isinstance(value, dict):
        value = list(value.values())
    if isinstance(value, list | tuple):
        return [number for each in value for number in numbers_in(each)]
    return [] if value.ndim == 4 else value.flatten().tolist()


def datasets(path):
    """The datasets to pickle."""
    columns = ("index", "homography", "weight")
    own = filmstrip.Dataset(path, recipes.torchvision_v2(16), columns=columns)
    theirs = v2.Compose([v2.RandomResizedCrop(16), v2.RandomHorizontalFlip(), v2.ToImage()])
    several = filmstrip.Dataset([path, path], crops(), draw_thrice, columns)
    assert several.samples  # as if a script had looked at them
    return {
        "recipe": own,
        "torchvision": own.with_transform(theirs),
        "subset": several.subset([7, 0, 2]),
        "nest": Subset(own + own.with_transform(recipes.timm(16)), [5, 1, 6]),
    }


def rich_datasets(path):
    """More to pickle, over an archive with further images, maps and objects."""
    columns = {"pixels": "image", "at": "index", "warp": "homography", "boxes": "boxes"}
    moved = T.Compose([T.Pad(2), T.RandomResizedCrop(8), T.RandomHorizontalFlip()])
    return {
        "dict": filmstrip.Dataset(path, moved, columns=columns),
        "further": filmstrip.Dataset([path, path], moved, columns=("index", "target", "parts")),
        "streamed": filmstrip.Dataset(f"file://{path}", moved, None, ["homography"], stream="1MB"),
    }


def samplers(data):
    """The samplers to pickle, each after one pass."""
    made = {
        "length": filmstrip.Sampler(data, seed=2, length=6),
        "window": filmstrip.Sampler(data, seed=3, window=3, num_replicas=2, rank=1),
        "buckets": filmstrip.BucketSampler(data, 2, [(16, 16), (8, 24)], seed=3),
    }
    for sampler in made.values():
        list(sampler)
    return made


def one_pass(data, **options):
    loader = filmstrip.DataLoader(data, batch_size=2, seed=5, device="cpu", threads=1, **options)
    return numbers_in(list(loader))
