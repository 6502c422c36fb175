"""`filmstrip.Sampler` on its own."""

import pickle
from collections import Counter

import pytest
from torch.utils.data import DataLoader, DistributedSampler

from filmstrip import ArgumentError, Sampler


def shards(count, ranks, **options):
    return [Sampler(range(count), num_replicas=ranks, rank=r, **options) for r in range(ranks)]


def test_it_is_a_distributed_sampler_that_needs_no_process_group():
    sampler = Sampler(range(50))
    assert isinstance(sampler, DistributedSampler)
    assert (sampler.rank, sampler.num_replicas, len(sampler)) == (0, 1, 50)
    order = list(sampler)
    assert order != sorted(order) == list(range(50))
    assert {type(index) for index in order} == {int}


def test_it_advances_its_own_epoch_even_after_a_break():
    sampler, twin = Sampler(range(50)), Sampler(range(50))
    first = list(sampler)
    next(iter(sampler))
    third = list(sampler)
    twin.set_epoch(2)
    assert first != third == list(twin)
    assert sampler.epoch == 2


def test_set_epoch_repeats_a_pass_and_may_follow_iter():
    sampler = Sampler(range(50))
    sampler.set_epoch(3)
    expected = list(sampler)
    late = iter(sampler)
    sampler.set_epoch(3)
    assert list(late) == expected


def test_the_seed_governs_the_order():
    assert list(Sampler(range(50), seed=1)) == list(Sampler(range(50), seed=1))
    assert list(Sampler(range(50), seed=1)) != list(Sampler(range(50), seed=2))
    later = Sampler(range(50), seed=1)
    later.set_epoch(1)
    assert list(later) != list(Sampler(range(50), seed=2))


@pytest.mark.parametrize("drop_last", [False, True])
@pytest.mark.parametrize(("count", "ranks"), [(10, 4), (3, 4), (1, 5), (12, 3), (0, 2)])
def test_unshuffled_it_equals_torchs(count, ranks, drop_last):
    for rank, ours in enumerate(shards(count, ranks, shuffle=False, drop_last=drop_last)):
        theirs = DistributedSampler(range(count), ranks, rank, shuffle=False, drop_last=drop_last)
        assert (list(ours), len(ours)) == (list(theirs), len(theirs))


@pytest.mark.parametrize(("count", "lengths"), [(10, [3, 3, 2, 2]), (3, [1, 1, 1, 0])])
def test_without_padding_each_image_comes_exactly_once(count, lengths):
    samplers = shards(count, 4, pad=False)
    orders = [list(sampler) for sampler in samplers]
    assert sorted(index for order in orders for index in order) == list(range(count))
    assert list(map(len, orders)) == list(map(len, samplers)) == lengths


@pytest.mark.parametrize("length", [None, 8, 100])
def test_the_global_order_is_the_same_for_any_number_of_ranks(length):
    dealt = [index for turn in zip(*shards(20, 4, length=length), strict=True) for index in turn]
    assert dealt == list(Sampler(range(20), length=length))


@pytest.mark.parametrize("length", [4, 10, 25])
def test_length_draws_from_an_endless_reshuffled_stream(length):
    sampler = Sampler(range(10), length=length)
    epochs = [list(sampler) for _ in range(100 // length)]
    assert {len(epoch) for epoch in epochs} == {len(sampler)} == {length}
    stream = [index for epoch in epochs for index in epoch]
    laps = [tuple(stream[at : at + 10]) for at in range(0, 100, 10)]
    assert all(Counter(lap) == Counter(range(10)) for lap in laps)
    assert len(set(laps)) == 10


def test_it_serves_torchs_loader_and_pickles():
    sampler = Sampler(range(20))
    twin = pickle.loads(pickle.dumps(sampler))
    loader = DataLoader(range(20), batch_size=20, sampler=sampler, num_workers=1)
    assert [batch.tolist() for _ in range(2) for batch in loader] == [list(twin), list(twin)]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"length": 0}, "length must be an integer of at least 1, not 0"),
        ({"num_replicas": 2, "rank": 2}, "rank must be an integer from 0 to 1, not 2"),
        ({"num_replicas": 0}, "num_replicas must be"),
        ({"num_replicas": 2}, "give rank as well"),
        ({"rank": 1}, "rank must be an integer from 0 to 0, not 1"),
        ({"seed": 1.5}, "seed must be an integer"),
        ({"dataset": iter([])}, "has a length"),
        ({"dataset": [], "length": 3}, "empty dataset"),
    ],
)
def test_bad_arguments_are_named(options, message):
    with pytest.raises(ArgumentError, match=message):
        list(Sampler(**{"dataset": range(5), **options}))
