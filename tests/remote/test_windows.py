"""The windowed shuffle, which needs no server."""

import re
from collections import Counter

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.utils.data import ConcatDataset, Subset

import filmstrip
from filmstrip import Sampler
from filmstrip._loader.order.samplers import Share
from filmstrip._loader.streaming.read_ahead import ReadAhead
from filmstrip._loader.streaming.windows import Windows
from support.routes import Dimmed
from support.training import global_batches, indexed, indices_in, loader_of, run, summary


def on_ranks(data, ranks, **options):
    return [list(Sampler(data, num_replicas=ranks, rank=r, **options)) for r in range(ranks)]


@settings(max_examples=40, deadline=None, derandomize=True)
@given(st.integers(1, 3000), st.integers(1, 4000), st.integers(1, 9))
def test_each_image_comes_once(count, window, ranks):
    orders = on_ranks(range(count), ranks, window=window, pad=False)
    assert sorted(index for order in orders for index in order) == list(range(count))


def test_the_order_is_that_of_saved_states():
    small = list(Sampler(range(10_000), seed=3, window=500))
    assert small[5000:5006] == [860, 9487, 5142, 9379, 6704, 7685]
    growing = list(Sampler(range(300_000), seed=3, window=2**17))
    assert [growing[4**power] for power in range(3, 10)] == [
        153307,
        153328,
        153329,
        134254,
        91542,
        147781,
        52796,
    ]


def test_the_order_follows_the_seed_and_epoch_but_not_the_usual_numbers_of_ranks():
    sampler = Sampler(range(2400), window=600)
    first = list(sampler)
    assert first != list(sampler)
    assert first != list(Sampler(range(2400), window=600, seed=1))
    for ranks in (1, 2, 3, 4, 6, 12):
        assert np.ravel(on_ranks(range(2400), ranks, window=600), "F").tolist() == first


def test_epochs_of_a_set_length_take_consecutive_stretches():
    whole, short = Sampler(range(500), window=99), Sampler(range(500), window=99, length=300)
    assert [i for _ in range(5) for i in short] == [i for _ in range(3) for i in whole]


@pytest.mark.parametrize("ranks", [1, 2, 5, 7, 16, 64])
def test_a_block_is_wanted_on_one_rank_at_one_time(ranks):
    count, window = 200_000, 10_000
    rows, visits = Windows.of(window, ranks).block_rows, 0
    for order in on_ranks(range(count), ranks, window=window, pad=False):
        blocks = np.array(order) // rows
        times = np.argsort(blocks, kind="stable")
        apart = (np.diff(blocks[times]) > 0) | (np.diff(times) > 2 * window / ranks)
        visits += 1 + apart.sum()
    assert visits * rows < 1.03 * count


def test_accelerates_shares_keep_blocks_on_one_rank_too():
    source = Sampler(range(20_003), window=2000, num_replicas=1)
    shares = [list(Share(source, 8, rank, 2, 0, "keep")) for rank in range(2)]
    assert sorted(shares[0] + shares[1]) == list(range(20_003))
    first, second = ({index // 32 for index in share} for share in shares)
    assert len(first & second) < 8


def test_a_batch_of_a_class_sorted_set_has_nearly_as_many_classes_as_under_a_full_shuffle():
    def classes_per_batch(**options):
        labels = np.array(list(Sampler(range(2**18), **options))).reshape(-1, 256) // 2622
        return np.mean([len(set(batch)) for batch in labels.tolist()])

    assert classes_per_batch(window=2**17) > 0.85 * classes_per_batch()


def test_any_image_is_as_likely_to_come_early_as_late():
    sampler = Sampler(range(1000), window=200)
    places = np.array([np.argsort(list(sampler)) for _ in range(200)])
    assert np.abs(places.mean(axis=0) - 500).max() < 100
    assert Counter(np.argmin(places, axis=1) // 100).keys() == set(range(10))


def test_a_huge_order_is_never_held():
    first = next(iter(Sampler(range(10**8), window=2**18)))
    assert 0 <= first < 10**8


def test_subsets_are_cut_by_where_their_images_lie(shards):
    data, chosen = indexed(shards.paths), np.random.default_rng(0).permutation(1200)
    plain = list(Sampler(data, window=200))
    for same in (data.subset(chosen), Subset(data, chosen)):
        assert chosen[list(Sampler(same, window=200))].tolist() == plain
    assert chosen[list(Sampler(Subset(Dimmed(shards.paths), chosen), window=200))].tolist() == plain
    assert list(Sampler(ConcatDataset(map(indexed, shards.paths)), window=200)) == plain


@pytest.mark.parametrize(("before", "after"), [(2, 3), (5, 2), (1, 5)])
def test_an_epoch_resumes_exactly_on_another_number_of_ranks(shards, before, after):
    def loaders(ranks):
        samplers = (Sampler(data, window=99, num_replicas=ranks, rank=r) for r in range(ranks))
        return [loader_of(data, 30 // ranks, sampler=each) for each in samplers]

    data = indexed(shards.paths, 240)
    expected, stopped = global_batches(map(run, loaders(before))), loaders(before)[0]
    [summary(batch) for _, batch in zip(range(3), stopped, strict=False)]
    resumed = loaders(after)
    for each in resumed:
        each.load_state_dict(stopped.state_dict())
        assert each.state_dict() == stopped.state_dict()
    assert global_batches(map(run, resumed)) == expected[3:]
    assert sorted(indices_in(global_batches(map(run, resumed)))) == list(range(240))


def test_what_cannot_be_honoured_is_refused(shards):
    for options in ({"window": 0}, {"window": 1.5}, {"window": 9, "shuffle": False}):
        with pytest.raises(filmstrip.ArgumentError, match="window"):
            Sampler(range(9), **options)
    data = indexed(shards.paths)
    state = loader_of(data, sampler=Sampler(data, window=50)).state_dict()
    with pytest.raises(filmstrip.ArgumentError, match="window=50"):
        loader_of(data, sampler=Sampler(data, window=60)).load_state_dict(state)
    with pytest.raises(filmstrip.ArgumentError, match="impossible windows"):
        loader_of(data, sampler=Sampler(data, window=50)).load_state_dict(
            state | {"windows": [0, 1]}
        )


def streamed(shards, budget, start_iteration=0, **sampling):
    data = indexed(shards.paths[0], stream=budget)
    sampler = Sampler(data, **sampling)
    return loader_of(data, 30, sampler=sampler, start_iteration=start_iteration)


def test_ranks_that_cannot_compare_budgets_need_a_window_if_theirs_shrinks_it(shards):
    assert len(run(streamed(shards, "1GB", num_replicas=2, rank=0))) == 5
    with pytest.raises(filmstrip.ArgumentError, match=r"another rank may .*window=\d+\)"):
        run(streamed(shards, "1MB", num_replicas=2, rank=1))


def test_resumed_ranks_keep_the_window_of_their_state_in_later_epochs(shards):
    first, second = (streamed(shards, each, num_replicas=2, rank=1) for each in ("1GB", "2MB"))
    run(first)
    second.load_state_dict(first.state_dict())
    assert run(second, 2) == run(first, 2)


@pytest.mark.parametrize(("before", "after"), [("1MB", "1GB"), (None, "1GB"), ("1MB", None)])
@pytest.mark.parametrize("stop", ["within an epoch", "at its end", "after set_epoch"])
def test_a_sampler_with_length_resumes_under_another_budget(shards, before, after, stop):
    first, second = (streamed(shards, each, length=90) for each in (before, after))
    batches = iter(first)
    seen = [summary(next(batches))] if stop == "within an epoch" else list(map(summary, batches))
    if stop == "after set_epoch":
        first.set_epoch(1)
    second.load_state_dict(first.state_dict())
    assert sorted(indices_in(seen + run(second, 4))[:300]) == list(range(300))


@pytest.mark.parametrize(("before", "after"), [("1MB", "1GB"), ("1GB", "1MB")])
def test_resuming_without_a_state_needs_the_window_of_the_run_before(shards, before, after):
    expected = run(streamed(shards, before))
    by_epoch = streamed(shards, after, length=90)
    by_epoch.set_epoch(1)
    for loader in (by_epoch, streamed(shards, after, start_iteration=4)):
        with pytest.raises(filmstrip.ArgumentError, match="the run that is resumed") as caught:
            run(loader)
    assert run(streamed(shards, before, start_iteration=4)) == expected[4:]
    window = int(re.search(r"window=(\d+)", str(caught.value))[1])
    assert run(streamed(shards, "1GB", start_iteration=4, window=window)) == expected[4:]


def test_resuming_without_a_state_on_a_new_machine(shards):
    with pytest.raises(filmstrip.ArgumentError, match="may have another"):
        run(streamed(shards, "1MB", start_iteration=4))
    with pytest.warns(filmstrip.FilmstripWarning, match="give Sampler a window"):
        run(streamed(shards, "1GB", start_iteration=4))


def test_a_window_can_be_added_at_a_resume(shards):
    first, second = streamed(shards, "1MB"), streamed(shards, "1GB", window=100)
    next(batches := iter(first))
    second.load_state_dict(first.state_dict())
    assert run(second) == list(map(summary, batches))
    assert run(second) == run(streamed(shards, None, window=100), 2)[10:]


def test_the_first_batch_does_not_wait_for_a_whole_window(shards, monkeypatch):
    def counted(self, order):
        orders.append(order)
        return request(self, order)

    orders, request = [], ReadAhead._request
    monkeypatch.setattr(ReadAhead, "_request", counted)
    batches = iter(loader_of(indexed(shards.paths, stream="1GB"), 1, shuffle=True))
    next(batches)
    assert len(orders) < 10
    for _ in range(200):
        next(batches)
    assert orders[-1].number == 1199
