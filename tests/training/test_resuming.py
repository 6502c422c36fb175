"""Saved states, and `start_iteration`."""

import io
import itertools
import json
import types

import numpy as np
import pytest
import torch
from torch.utils import data as stock

import filmstrip
from filmstrip import ArgumentError, Sampler
from filmstrip import transforms as T
from released import ARCHIVE
from support.archives import build, scene
from support.training import crops, global_batches, indexed, indices_in, loader_of, run, summary


class LazyBatches:
    """A user's batch sampler, which draws each batch from NumPy's global generator when asked."""

    def __len__(self):
        return 3

    def __iter__(self):
        return (np.random.choice(10, size).tolist() for size in (2, 5, 3))


def seeded():
    return torch.Generator().manual_seed(1)


# Each makes three batches an epoch of ten images.
SAMPLERS = {
    "in order": lambda data: {},
    "shuffle": lambda data: {"shuffle": True},
    "Sampler": lambda data: {"sampler": Sampler(data)},
    "length": lambda data: {"sampler": Sampler(data, length=23, num_replicas=2, rank=1)},
    "random": lambda data: {"sampler": stock.RandomSampler(data)},
    "generator": lambda data: {
        "sampler": stock.RandomSampler(data, num_samples=12, generator=seeded()),
        "multibuffering": 1,
    },
    "weighted": lambda data: {"sampler": stock.WeightedRandomSampler(range(10), 12)},
    "subset": lambda data: {"sampler": stock.SubsetRandomSampler(range(9), seeded())},
    "batches": lambda data: {
        "batch_sampler": stock.BatchSampler(Sampler(data), 3, drop_last=True),
        "batch_size": 1,
    },
    "lazy": lambda data: {"batch_sampler": LazyBatches(), "batch_size": 1},
}


@pytest.fixture
def data(archive):
    return indexed(archive, 10)


@pytest.fixture(params=SAMPLERS)
def make(request, data):
    return lambda **options: loader_of(data, **SAMPLERS[request.param](data) | options)


def take(loader, count):
    """The next batches, across epochs. Like Lightning, it never asks for one too many."""
    batches = itertools.chain.from_iterable(itertools.repeat(loader))
    return list(map(summary, itertools.islice(batches, count)))


def resumed(loader, state):
    loader.load_state_dict(json.loads(json.dumps(state)))
    return loader


@pytest.mark.parametrize("stop", [0, 1, 2, 3, 4])
def test_resuming_twice_gives_the_unbroken_runs_pixels(make, stop):
    first = make()
    seen = take(first, stop)
    second = resumed(make(seed=1), first.state_dict())
    assert second.state_dict() == first.state_dict()
    seen += take(second, 2)
    seen += take(resumed(make(seed=2), second.state_dict()), 7 - stop)
    assert seen == run(make(), 3)


def test_a_state_from_after_the_end_resumes_with_the_next_epoch(make):
    loader = make()
    run(loader)
    state = loader.state_dict()
    assert run(resumed(make(), state)) == run(loader)


def test_a_loader_can_go_back_to_its_own_state(make):
    loader = make()
    batches = iter(loader)
    next(batches)
    state = loader.state_dict()
    rest = run(batches) + run(loader)
    assert run(resumed(loader, state), 2) == rest


@pytest.mark.parametrize("start", [1, 3, 7])
def test_start_iteration_jumps_to_a_step(make, start):
    expected = run(make(), 3)[start:]
    assert take(make(start_iteration=start), len(expected)) == expected
    state = make(start_iteration=start).state_dict()
    assert take(resumed(make(), state), len(expected)) == expected


@pytest.mark.parametrize("kind", [Sampler, stock.DistributedSampler])
@pytest.mark.parametrize("stop", [4, 6])
def test_a_loop_that_sets_the_saved_epoch_neither_drops_nor_replays(data, kind, stop):
    def loop(loader, first_epoch):
        for epoch in range(first_epoch, 3):
            loader.sampler.set_epoch(epoch)
            for batch in loader:
                yield summary(batch), loader.state_dict()

    def fresh(**options):
        return loader_of(data, sampler=kind(data, num_replicas=1, rank=0), **options)

    unbroken = list(loop(fresh(), 0))
    state = unbroken[stop - 1][1]
    assert list(loop(resumed(fresh(), state), state["epoch"])) == unbroken[stop:]
    assert list(loop(fresh(start_iteration=stop), stop // 3)) == unbroken[stop:]


def test_choosing_an_epoch_abandons_the_unfinished_one(data):
    loader = loader_of(data, sampler=Sampler(data))
    expected = run(loader, 2)[3:]
    loader.set_epoch(0)
    take(loader, 1)
    before = loader.state_dict()
    loader.sampler.set_epoch(1)
    assert run(resumed(loader, loader.state_dict())) == expected
    resumed(loader, before).sampler.set_epoch(1)
    assert run(loader) == expected


def test_what_is_skipped_is_not_read(archive):
    data = indexed(archive, transform=T.Resize((8, 8)))
    loader, alone = loader_of(data), loader_of(data.subset(range(20, 24)))
    take(loader, 5)
    loader = resumed(loader_of(data), loader.state_dict())
    assert run(loader) == run(alone)
    assert loader.stats()["bytes_read"] == alone.stats()["bytes_read"] > 0


@pytest.mark.parametrize("ranks", [1, 4])
@pytest.mark.parametrize("length", [None, 32])
def test_a_run_saved_on_two_ranks_resumes_on_others(archive, ranks, length):
    data = indexed(archive)

    def world(size, **options):
        samplers = [Sampler(data, length=length, num_replicas=size, rank=r) for r in range(size)]
        return [loader_of(data, 8 // size, sampler=each, **options) for each in samplers]

    unbroken = global_batches([take(loader, 9) for loader in world(2)])
    pair = world(2)
    for loader in pair:
        take(loader, 5)
    state = pair[0].state_dict()
    assert state == pair[1].state_dict()
    loaders = [resumed(loader, state) for loader in world(ranks, seed=None)]
    assert global_batches([take(loader, 4) for loader in loaders]) == unbroken[5:]


def test_mixing_resumes_and_the_state_needs_no_pickled_class(archive):
    data = filmstrip.Dataset(archive, T.Compose([crops(), T.ToDtype(torch.float32, scale=True)]))
    first, second = (
        loader_of(data, shuffle=True, seed=seed, batch_transform=T.CutMix(num_classes=4))
        for seed in (2**64 - 1, 0)
    )
    batches, file = iter(first), io.BytesIO()
    next(batches)
    torch.save(first.state_dict(), file)
    file.seek(0)
    second.load_state_dict(torch.load(file, weights_only=True))
    assert run(second) == run(batches)


def test_a_state_of_another_run_is_refused_and_changes_nothing(archive, data, tmp_path):
    state = loader_of(data, shuffle=True, seed=1).state_dict()
    other = indexed(build([scene(64, 64, seed) for seed in range(10)], tmp_path / "other.arrow"))
    others = {
        "for another archive": {"data": other},
        "dataset of 10 samples, not 24": {"data": indexed(archive)},
        "another subset": {"data": stock.Subset(indexed(archive), range(1, 11))},
        "batch size of 4 over all ranks, not 5": {"batch_size": 5},
        "drop_last=False, not True": {"drop_last": True},
        "with shuffle=True, not with shuffle=False": {"shuffle": False},
        r"not with Sampler\(shuffle=True, seed=0": {"shuffle": False, "sampler": Sampler(data)},
    }
    for message, options in others.items():
        loader = loader_of(**{"data": data, "shuffle": True, **options})
        before = loader.state_dict()
        with pytest.raises(ArgumentError, match=message):
            loader.load_state_dict(state)
        assert loader.state_dict() == before


def test_a_state_follows_a_moved_archive(archive, tmp_path):
    (tmp_path / "moved.arrow").write_bytes(archive.read_bytes())
    loader, moved = loader_of(indexed(archive)), loader_of(indexed(tmp_path / "moved.arrow"))
    take(loader, 5)
    assert indices_in(run(resumed(moved, loader.state_dict()))) == [20, 21, 22, 23]


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda state: state | {"version": 2}, "has version 2, and this filmstrip reads version 1"),
        (lambda state: {"loader": state}, "not the state of a filmstrip.DataLoader"),
        (lambda state: None, "not the state of a filmstrip.DataLoader"),
        (lambda state: {"version": 1}, "lacks archives, batches"),
        (lambda state: state | {"batches": -1}, "impossible batches: -1"),
        (lambda state: state | {"seed": "7"}, "impossible seed: '7'"),
        (lambda state: state | {"finished": 2}, "impossible finished: 2"),
        (lambda state: state | {"generator": "xyz"}, "impossible generator: 'xyz'"),
    ],
)
def test_a_spoilt_state_is_refused(data, spoil, message):
    loader = loader_of(data)
    with pytest.raises(ArgumentError, match=message):
        loader.load_state_dict(spoil(loader.state_dict()))


@pytest.mark.parametrize("stop", [4, 6])
def test_a_run_that_never_sets_the_epoch_resumes_to_its_own_draws(data, stop):
    def make():
        return loader_of(data, sampler=stock.DistributedSampler(data, 1, 0, shuffle=False))

    whole, broken, resumed = run(make(), 3), make(), make()
    for _ in itertools.islice(itertools.chain(broken, broken), stop):
        pass
    resumed.load_state_dict(json.loads(json.dumps(broken.state_dict())))
    assert run(resumed, 2 if stop < 6 else 1) == whole[stop:]


class Holder:
    """A wrapper that keeps its dataset wherever `keep` puts it, and takes it out with `find`."""

    __slots__ = ("find", "kept")

    def __init__(self, data, keep, find):
        self.kept, self.find = keep(data), find

    def __len__(self):
        return 4

    def __getitem__(self, index):
        return self.find(self.kept)[index]


@pytest.mark.parametrize(
    ("keep", "find"),
    [
        (lambda data: data, lambda kept: kept),
        (lambda data: [data] * 50, lambda kept: kept[0]),
        (lambda data: {"a": [(0.5, data)]}, lambda kept: kept["a"][0][1]),
        (lambda data: types.SimpleNamespace(data=data), lambda kept: kept.data),
        (lambda data: lambda: data, lambda kept: kept()),
    ],
    ids=["slot", "list", "nest", "helper", "closure"],
)
def test_a_state_of_another_archive_is_refused_behind_any_wrapper(archive, keep, find):
    def make(path):
        return loader_of(Holder(indexed(path), keep, find))

    state = make(archive).state_dict()
    make(archive).load_state_dict(state)
    with pytest.raises(ArgumentError, match="another archive"):
        make(ARCHIVE).load_state_dict(state)
    del state["deep_archives"]  # as earlier releases saved it
    make(archive).load_state_dict(state)
