"""The user's own Python, in worker processes and without them."""

import contextlib
import multiprocessing
import os
import random
import shutil
import signal
import threading

import numpy as np
import pytest
import torch
from torch.utils.data import Subset, get_worker_info
from torchvision.transforms import v2

import filmstrip
from filmstrip import ArgumentError, FilmstripWarning
from filmstrip import transforms as T
from support.archives import build, scene
from support.training import add_noise, crops, damaged, draw_thrice, indexed, loader_of, run

pytestmark = pytest.mark.filterwarnings("ignore:.*cannot be planned", "ignore:This DataLoader will")

NOISY = T.Compose([crops(), add_noise])
both_kinds_of_code = pytest.mark.parametrize("transform", [None, NOISY], ids=["targets", "images"])


def children():
    return {child.pid for child in multiprocessing.active_children()}


def targets_of(loader):
    return [target for batch in loader for target in batch[1].tolist()]


def test_without_user_code_no_process_starts(archive, recwarn):
    before, calls = children(), []
    batches = iter(loader_of(indexed(archive), num_workers=8, worker_init_fn=calls.append))
    next(batches)
    assert (children() - before, calls, recwarn.list) == (set(), [], [])


def test_captions_are_tokenised_in_workers_and_pixels_are_not_made_there(tmp_path):
    rows = [{"image": scene(64, 64, n), "caption": "word " * (n + 1)} for n in range(8)]

    def tokenise(caption):
        return {"tokens": torch.ones(len(caption.split())), "worker": get_worker_info().id}

    data = indexed(
        build(rows, tmp_path / "a.arrow"), columns=["caption"], target_transform=tokenise
    )
    loader = loader_of(data, 2, num_workers=2, collate_fn=lambda items: [t for _, t in items])
    targets = [target for batch in loader for target in batch]
    assert [len(target["tokens"]) for target in targets] == list(range(1, 9))
    assert [target["worker"] for target in targets] == [0, 0, 1, 1] * 2
    assert not any(target["tokens"].is_shared() for target in targets)  # each would hold a file
    assert loader.stats()["decode_seconds"] > 0


@both_kinds_of_code
def test_results_are_the_same_at_any_worker_count(archive, transform):
    data = indexed(archive, 12, transform, target_transform=draw_thrice)
    expected = run(loader_of(data, shuffle=True), 2)
    draws = [draw for batch in expected for target, _ in batch for draw in target[1:]]
    assert len(set(draws)) == 2 * 12 * 3
    for options in ({"num_workers": 1}, {"num_workers": 2, "persistent_workers": True}):
        assert run(loader_of(data, shuffle=True, **options), 2) == expected
    assert run(loader_of(data, shuffle=True, num_workers=2, start_iteration=4)) == expected[4:]


def test_benzinas_way_takes_its_targets_from_workers_too(archive):
    data = filmstrip.Dataset(archive, target_transform=draw_thrice, columns=["index"])
    warp = filmstrip.operations.SimilarityTransform(scale=(0.3, 1), random_crop=True)
    options = {"shape": 16, "warp_transform": warp, "shuffle": True}
    expected = run(loader_of(data, **options))
    assert run(loader_of(data, num_workers=2, start_iteration=2, **options)) == expected[2:]


def test_spawned_workers_give_the_same_results_even_once_the_archive_is_deleted(archive, tmp_path):
    coded = indexed(copy := shutil.copy(archive, tmp_path), 4, NOISY, target_transform=draw_thrice)
    os.unlink(copy)
    data = torch.utils.data.ConcatDataset([coded, coded.with_transform(crops())])
    options = {"num_workers": 1, "multiprocessing_context": "spawn", "persistent_workers": True}
    assert run(loader_of(data, shuffle=True, **options), 2) == run(loader_of(data, shuffle=True), 2)


@pytest.mark.parametrize("num_workers", [0, 1])
def test_the_training_loops_generators_are_left_alone(archive, num_workers):
    def states():
        return random.getstate(), np.random.get_state()[1].tolist(), torch.get_rng_state().tolist()

    data = indexed(archive, 8, NOISY, target_transform=draw_thrice)
    before = states()
    run(loader_of(data, num_workers=num_workers, worker_init_fn=draw_thrice))
    assert states() == before


def test_each_worker_gets_its_own_arguments_and_a_reproducible_seed_per_epoch(archive):
    noted = {}

    def initialize(worker_id, number, *, scale):
        assert get_worker_info().dataset is data
        noted["values"] = [worker_id, number * scale, *draw_thrice(0)[1:].tolist()]

    def two_epochs():
        loader = loader_of(
            data,
            1,
            num_workers=2,
            worker_init_fn=initialize,
            worker_init_args=[(2,), (3,)],
            worker_init_kwargs=[{"scale": 10}, {"scale": 100}],
        )
        return targets_of(loader) + targets_of(loader)

    data = indexed(archive, 2, target_transform=lambda _: torch.tensor(noted["values"]))
    rows = two_epochs()
    assert [row[:2] for row in rows] == [[0, 20], [1, 300]] * 2
    assert len({draw for row in rows for draw in row[2:]}) == 12
    assert two_epochs() == rows


def test_without_workers_the_id_is_minus_one(archive):
    calls = []
    options = {"worker_init_args": [("a",)], "worker_init_kwargs": [{"b": 2}]}
    run(loader_of(indexed(archive), worker_init_fn=lambda *a, **k: calls.append((a, k)), **options))
    assert calls == [((-1, "a"), {"b": 2})]


def test_target_code_on_a_warped_column_is_initialised_where_it_runs(archive):
    calls = []
    data = indexed(archive, 4, columns=["homography"], target_transform=lambda _: calls[0])
    assert targets_of(loader_of(data, num_workers=2, worker_init_fn=calls.append)) == [-1] * 4


@pytest.mark.parametrize(
    "options",
    [{"worker_init_args": [(1,)]}, {"worker_init_args": [1, 2]}, {"worker_init_kwargs": {}}],
)
def test_worker_arguments_need_an_entry_for_each_worker(archive, options):
    with pytest.raises(ArgumentError, match="for each of the 2 workers"):
        loader_of(indexed(archive), num_workers=2, **options)


def test_persistent_workers_outlive_a_break_but_not_their_transform_or_loader(archive):
    before = children()
    data = indexed(archive, columns=["label", "index"], target_transform=lambda _: os.getpid())
    loader = loader_of(data, num_workers=2, persistent_workers=True)
    first = set(targets_of(loader))
    next(iter(loader))
    assert {pid for _, pids, _ in loader for pid in pids.tolist()} == first == children() - before
    data.target_transform = lambda _: -1
    assert next(iter(loader))[1].tolist() == [-1] * 4
    del loader
    assert children() <= before


@both_kinds_of_code
def test_a_break_ends_the_workers(archive, transform):
    before = children()
    for _ in loader_of(indexed(archive, None, transform, target_transform=int), num_workers=2):
        assert len(children() - before) == 2
        break
    assert children() <= before


@both_kinds_of_code
@pytest.mark.parametrize("num_workers", [0, 2])
def test_errors_come_at_their_own_batches_and_the_rest_stay_aligned(
    archive, transform, num_workers
):
    def fussy(index):
        if index in (1, 4):
            raise {1: KeyError("not this one"), 4: StopIteration()}[index]
        return index

    data = indexed(archive, None, transform, target_transform=fussy)
    batches = iter(loader_of(data, 1, sampler=[0, 1, 99, 3, 4, 5], num_workers=num_workers))
    assert next(batches)[1] == 0
    with pytest.raises(KeyError, match="not this one"):
        next(batches)
    with pytest.raises(IndexError, match="index 99"):
        next(batches)
    assert next(batches)[1] == 3
    with pytest.raises(RuntimeError, match="raised StopIteration"):
        next(batches)
    assert targets_of(batches) == [5]


@both_kinds_of_code
def test_a_timeout_comes_at_its_own_batch_and_loses_nothing(archive, transform):
    gate = multiprocessing.get_context("fork").Event()
    data = indexed(
        archive, 3, transform, target_transform=lambda n: n if n != 1 or gate.wait() else -1
    )
    batches = iter(loader_of(data, 1, num_workers=1, timeout=0.2))

    def patiently():
        for _ in range(300):
            with contextlib.suppress(TimeoutError):
                return next(batches)[1].item()
        return None

    assert patiently() == 0
    with pytest.raises(TimeoutError, match=r"timeout=0\.2 seconds"):
        next(batches)
    gate.set()
    assert [patiently(), patiently()] == [1, 2]


def test_a_target_that_cannot_be_sent_is_an_error_and_not_a_hang(archive):
    data = indexed(archive, 4, target_transform=lambda index: (n for n in range(index)))
    with pytest.raises(TypeError, match="cannot pickle 'generator'"):
        list(loader_of(data, num_workers=1, collate_fn=list))


def test_a_worker_that_dies_is_an_error_and_not_a_hang(archive):
    data = indexed(archive, 4, target_transform=lambda _: signal.raise_signal(signal.SIGKILL))
    with pytest.raises(RuntimeError, match="DataLoader worker"):
        list(loader_of(data, num_workers=1))


@both_kinds_of_code
def test_labels_stay_with_their_images_after_a_worker_dies(archive, tmp_path, transform):
    def die_once(index):
        if index == 4 and not (tmp_path / "died").exists():
            (tmp_path / "died").touch()
            os._exit(1)
        return index

    data = indexed(archive, None, transform, columns=["index"] * 2, target_transform=die_once)
    batches, seen = iter(loader_of(data, num_workers=2)), []
    for _ in range(8):
        with contextlib.suppress(RuntimeError, StopIteration):
            _, targets, indices = next(batches)
            assert torch.equal(targets, indices)
            seen += indices.tolist()
    assert seen[-12:] == list(range(12, 24))


class Curriculum:
    level = 0

    def __init__(self):
        self.epoch, self.lock = 0, threading.Lock()  # which cannot be pickled

    def __call__(self, image):
        return torch.tensor([os.getpid(), self.epoch + self.level])


class Indexed(Subset):
    def __getitem__(self, index):
        return super().__getitem__(index)

    __getitems__ = None


@pytest.mark.filterwarnings("ignore:.*__getitem__ of its own")
def test_persistent_workers_stay_until_something_that_they_hold_changes(archive, monkeypatch):
    curriculum, offset = Curriculum(), 0
    transform = v2.Compose([v2.Lambda(curriculum), v2.Lambda(lambda seen: seen.add(offset))])
    data = Subset(Indexed(indexed(archive, None, transform), range(24)), [0])
    loader = loader_of(data, num_workers=1, persistent_workers=True)

    def seen():
        ((images, indices),) = loader
        return *images[0].tolist(), indices.item()

    assert seen() == seen() == seen()
    curriculum.epoch = 1
    assert seen()[1:] == (1, 0)
    monkeypatch.setattr(Curriculum, "level", 10)
    assert seen()[1:] == (11, 0)
    offset = 100
    assert seen()[1:] == (111, 0)
    data.indices = [7]
    assert seen()[1:] == (111, 7)


def test_the_replacement_of_a_damaged_image_gets_its_target_from_a_worker(archive, tmp_path):
    data = filmstrip.Dataset(
        damaged(archive, [2], tmp_path),
        crops(),
        lambda index: index + 100 * (get_worker_info() is not None),
        columns=["index", "index"],
    )
    with pytest.warns(FilmstripWarning, match="skipped"):
        batches = list(loader_of(data, num_workers=2, on_error="skip"))
    assert batches[0][2][2] != 2
    assert all(torch.equal(targets, indices + 100) for _, targets, indices in batches)
