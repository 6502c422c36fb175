"""`filmstrip.Prefetcher`. The order of its streams is tested with the stand-in for the driver."""

import itertools
import subprocess
import sys
import threading
from collections import OrderedDict
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pytest
import torch
from torch.utils.data import DataLoader, IterableDataset, TensorDataset

import filmstrip
from filmstrip import ArgumentError, Prefetcher
from filmstrip._cuda import dense_parts
from support.training import indexed, loader_of, run

NUMBERS = TensorDataset(torch.arange(10))


class Pair(NamedTuple):
    left: Any
    right: Any


@dataclass(frozen=True)
class Record:
    value: Any


def pumps():
    return [thread for thread in threading.enumerate() if thread.name == "filmstrip-prefetch"]


def nest(value):
    return OrderedDict(a=[value, Pair(value, "text")], b=(Record(value), b"bytes", None, 3))


def check_nest(batch, expected, device):
    assert type(batch) is OrderedDict
    (first, pair), (record, *others) = batch.values()
    assert list(map(type, [*batch.values(), pair, record])) == [list, tuple, Pair, Record]
    assert [pair.right, *others] == ["text", b"bytes", None, 3]
    for tensor in (first, pair.left, record.value):
        assert (tensor.device.type, tensor.tolist()) == (device, expected)


@pytest.mark.parametrize(
    "value",
    [torch.arange(3), np.arange(3), np.arange(3)[::-1], np.arange(3, dtype=">f4"), np.array(True)],
)
def test_nested_batches_keep_their_form(value, device):
    [batch] = Prefetcher([nest(value)], device)
    check_nest(batch, value.tolist(), device)


def test_the_loaders_own_targets_travel_the_same_way(archive, device):
    def collate(items):
        return nest(torch.tensor([index for _, index in items]))

    [batch] = loader_of(indexed(archive, 3), collate_fn=collate, device=device)
    check_nest(batch, [0, 1, 2], device)


def test_the_source_is_not_changed_and_arrays_of_text_are_left_alone():
    source = {"numbers": np.arange(2), "names": np.array(["a", "b"])}
    [batch] = Prefetcher([source], "meta")
    assert batch["numbers"].is_meta
    assert batch["names"] is source["names"]
    assert isinstance(source["numbers"], np.ndarray)


def test_it_makes_a_loader_of_a_dataset(archive):
    class Stream(IterableDataset):
        def __iter__(self):
            return iter(range(5))

    numbers = Prefetcher(NUMBERS, batch_size=4, num_workers=1)
    assert [batch.tolist() for [batch] in numbers] == [[0, 1, 2, 3], [4, 5, 6, 7], [8, 9]]
    assert [batch.tolist() for batch in Prefetcher(Stream(), batch_size=3)] == [[0, 1, 2], [3, 4]]
    images = Prefetcher(indexed(archive), "cpu", batch_size=4, shuffle=True, seed=7)
    assert isinstance(images.loader, filmstrip.DataLoader)
    assert run(images, 2) == run(loader_of(indexed(archive), shuffle=True), 2)


def test_a_filmstrip_loaders_state_counts_only_what_the_loop_has_seen(archive):
    loader = loader_of(indexed(archive), shuffle=True)
    prefetcher = Prefetcher(loader)
    assert (prefetcher.dataset, prefetcher.sampler) == (loader.dataset, loader.sampler)
    batches = iter(prefetcher)
    next(batches)
    assert (loader.state_dict()["batches"], pumps()) == (1, [])


def test_it_runs_ahead_by_q_size_and_no_further():
    fetched, full = [], threading.Event()

    def source():
        for number in itertools.count():
            fetched.append(threading.current_thread())
            if number == 3:
                full.set()
            yield number

    batches = iter(Prefetcher(source(), q_size=3))
    assert next(batches) == 0
    assert full.wait(60)
    pumps()[0].join(0.1)
    assert fetched == pumps() * 4


@pytest.mark.parametrize(("num_batches", "length"), [(None, 10), (0, 0), (3, 3), (99, 10)])
def test_every_pass_stops_at_num_batches(num_batches, length):
    prefetcher = Prefetcher(DataLoader(NUMBERS), num_batches=num_batches)
    assert len(prefetcher) == len(list(prefetcher)) == len(list(prefetcher)) == length


def test_num_batches_takes_no_more_from_an_endless_source():
    prefetcher = Prefetcher(itertools.count(), num_batches=2)
    assert (len(prefetcher), list(prefetcher), list(prefetcher)) == (2, [0, 1], [2, 3])


@pytest.mark.parametrize("kind", [KeyError, SystemExit])
def test_an_exception_is_passed_on_at_its_own_batch(kind):
    def source():
        yield from range(2)
        raise kind("no more")

    batches = iter(Prefetcher(source()))
    assert [next(batches), next(batches)] == [0, 1]
    with pytest.raises(kind, match="no more") as caught:
        next(batches)
    assert caught.traceback[-1].name == "source"
    assert not pumps()


def test_a_break_leaves_no_thread_and_the_next_pass_starts_afresh():
    prefetcher = Prefetcher(DataLoader(NUMBERS), q_size=2)
    for _ in range(50):
        for [batch] in prefetcher:
            assert batch == 0
            break
        assert not pumps()


def test_exit_with_a_live_iterator_is_clean():
    script = (
        "import itertools, filmstrip, torch\n"
        "batches = iter(filmstrip.Prefetcher(torch.ones(9) for _ in itertools.count()))\n"
        "next(batches)"
    )
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, timeout=120)
    assert (result.returncode, result.stderr) == (0, b"")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"q_size": 0}, "q_size must be an integer of at least 1, not 0"),
        ({"num_batches": -1}, "num_batches must be"),
        ({"device": "abacus"}, "not 'abacus'"),
        ({"batch_size": 2}, "a loader already, so batch_size cannot apply"),
        ({"data": 5}, "must be a loader or a dataset, not 5"),
    ],
)
def test_bad_arguments_are_named(options, message):
    with pytest.raises(ArgumentError, match=message):
        Prefetcher(**{"data": DataLoader(NUMBERS), **options})


DENSE = torch.tensor([[0.0, 1], [2, 0]])
LAYOUTS = {
    "strided": (lambda: DENSE, 1),
    "coo": (lambda: torch.sparse_coo_tensor([[1, 1]], [3.0, 4], check_invariants=True), 2),
    "csr": (DENSE.to_sparse_csr, 3),
    "csc": (DENSE.to_sparse_csc, 3),
    "bsr": (lambda: DENSE.to_sparse_bsr(1), 3),
    "bsc": (lambda: DENSE.to_sparse_bsc(1), 3),
    "jagged": (lambda: torch.nested.nested_tensor([DENSE, DENSE[:1]], layout=torch.jagged), 2),
}


@pytest.mark.filterwarnings("ignore:Sparse")
@pytest.mark.parametrize("layout", LAYOUTS)
def test_the_parts_to_record_are_found_in_any_layout(layout, device):
    make, count = LAYOUTS[layout]
    (moved,) = Prefetcher([make()], device)
    parts = dense_parts(moved)
    assert {(part.layout, part.device.type) for part in parts} == {(torch.strided, device)}
    assert len({part.data_ptr() for part in parts}) == count
    assert [part.data_ptr() for part in parts] == [part.data_ptr() for part in dense_parts(moved)]
