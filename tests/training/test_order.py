"""Which samples a loader gives, and with which random draws, under every kind of sampler."""

import multiprocessing
import random

import numpy as np
import pytest
import torch
from torch.utils.data import BatchSampler, DistributedSampler, RandomSampler

from filmstrip import FilmstripWarning, Sampler
from support.training import damaged, global_batches, indexed, indices_in, loader_of, run


@pytest.fixture
def data(archive):
    return indexed(archive)


def test_crops_differ_across_ranks_epochs_and_repeats_of_an_index(archive):
    one = indexed(archive, 1)
    samplers = [Sampler(one, length=8, num_replicas=2, rank=rank) for rank in range(2)]
    batches = [batch for each in samplers for batch in run(loader_of(one, sampler=each), 2)]
    assert len({pixels for batch in batches for _, pixels in batch}) == 16


def test_pixels_follow_the_seed_and_not_threads_depth_or_batch_size(data, device):
    def samples(**options):
        batches = run(loader_of(data, shuffle=True, device=device, **options))
        return [sample for batch in batches for sample in batch]

    expected = samples()
    assert samples(threads=3, multibuffering=1, batch_size=7) == expected
    assert not set(samples(seed=8)) & set(expected)


def test_without_a_seed_it_comes_from_the_generator_or_else_from_torch(data):
    def after(seed, generator=None):
        torch.manual_seed(seed)
        return run(loader_of(data, shuffle=True, seed=None, generator=generator))

    assert after(1) == after(1) != after(2)
    assert after(1, torch.Generator().manual_seed(5)) == after(2, torch.Generator().manual_seed(5))


@pytest.mark.parametrize("kind", [None, Sampler, RandomSampler])
def test_plain_passes_differ_and_set_epoch_repeats_one(data, kind):
    loader = loader_of(data, 24, shuffle=kind is None, sampler=kind and kind(data))
    passes = run(loader, 4)
    assert len({tuple(indices_in([each])) for each in passes}) == 4
    for _ in range(2):
        batches = iter(loader)
        loader.set_epoch(3)
        assert run(batches) == passes[3:]


def test_the_samplers_epoch_wins(data):
    loader = loader_of(data, 24, sampler=Sampler(data))
    passes = run(loader, 3)
    loader.set_epoch(1)
    loader.sampler.set_epoch(2)
    assert run(loader) == passes[2:]


def test_a_forgotten_set_epoch_repeats_the_order_with_new_crops_and_one_warning(data):
    loader = loader_of(data, sampler=DistributedSampler(data, 2, 0))
    first = run(loader)
    with pytest.warns(FilmstripWarning, match="DistributedSampler is still at epoch 0") as caught:
        later = run(loader, 2)
    assert indices_in(later) == indices_in(first) * 2
    assert len({crop for batch in first + later for _, crop in batch}) == 3 * len(loader.sampler)
    assert len(caught) == 1
    loader.set_epoch(0)
    assert run(loader) == first
    loader.set_epoch(1)
    assert indices_in(run(loader)) == list(loader.sampler) != indices_in(first)


@pytest.mark.parametrize("kind", [Sampler, DistributedSampler])
def test_ranks_together_see_the_batches_of_a_single_rank(data, kind):
    def on(ranks):
        samplers = [kind(data, num_replicas=ranks, rank=rank) for rank in range(ranks)]
        return global_batches([run(loader_of(data, 8 // ranks, sampler=s)) for s in samplers])

    assert on(1) == on(2) == on(4)


def test_three_images_give_four_ranks_equal_steps(archive):
    data = indexed(archive, 3)
    for rank in range(4):
        loader = loader_of(data, 2, sampler=Sampler(data, num_replicas=4, rank=rank))
        assert len(run(loader)) == len(loader) == 1


@pytest.mark.parametrize("count", [3, 10])
def test_four_ranks_count_each_image_exactly_once(archive, count):
    data = indexed(archive, count)
    samplers = [Sampler(data, pad=False, num_replicas=4, rank=rank) for rank in range(4)]
    seen = [index for each in samplers for index in indices_in(run(loader_of(data, sampler=each)))]
    assert sorted(seen) == list(range(count))


@pytest.mark.parametrize("container", [list, tuple, np.array, torch.tensor, iter])
def test_any_iterable_of_indices_or_of_batches_is_followed(data, container):
    order = [5, 5, 0, 23, 9]
    assert indices_in(run(loader_of(data, 2, sampler=container(order)))) == order
    batches = run(loader_of(data, 1, batch_sampler=[container(order[:1]), container(order[1:])]))
    assert [indices_in([batch]) for batch in batches] == [order[:1], order[1:]]


def test_a_batch_sampler_may_reuse_its_list(data):
    def batches():
        batch = []
        for start in (0, 2, 4):
            batch[:] = [start, start + 1]
            yield batch

    assert indices_in(run(loader_of(data, 1, batch_sampler=batches()))) == list(range(6))


def test_a_subclass_of_the_sampler_is_iterated(data):
    class Twice(Sampler):
        def __iter__(self):
            return (index for index in super().__iter__() for _ in range(2))

    seen = indices_in(run(loader_of(data, sampler=Twice(data))))
    assert seen[::2] == seen[1::2] == list(Sampler(data))


def test_a_sampler_that_seeds_the_global_generators_keeps_its_order(data):
    class Seeding:
        def __iter__(self):
            random.seed(3)
            return (random.randrange(24) for _ in range(20))

    expected = list(Seeding())
    random.seed(0)
    before = random.getstate()
    assert indices_in(run(loader_of(data, sampler=Seeding()))) == expected
    assert random.getstate() == before


def test_an_endless_sampler_is_read_only_as_far_as_needed(data):
    sampler = RandomSampler(data, True, num_samples=10**15, generator=torch.Generator())
    assert len(next(iter(loader_of(data, sampler=sampler)))[0]) == 4


@pytest.mark.parametrize("num_workers", [0, 2])
def test_a_samplers_error_comes_at_its_own_batch(archive, num_workers):
    def order():
        yield from range(8)
        raise KeyError("out of ideas")

    data = indexed(archive, target_transform=int)
    batches = iter(loader_of(data, sampler=order(), num_workers=num_workers))
    others = set(multiprocessing.active_children())
    assert [next(batches)[1].tolist() for _ in range(2)] == [[0, 1, 2, 3], [4, 5, 6, 7]]
    with pytest.raises(KeyError, match="out of ideas"):
        next(batches)
    assert set(multiprocessing.active_children()) <= others


def test_it_has_the_attributes_that_timm_reads(data):
    sampler = Sampler(data)
    loader = loader_of(data, sampler=sampler)
    assert loader.dataset is data
    assert loader.sampler is loader.batch_sampler.sampler is sampler
    assert type(loader.batch_sampler) is BatchSampler


def test_a_batch_sampler_may_be_its_own_sampler(data):
    batches = type("Batches", (list,), {})([[3, 1], [2]])
    batches.sampler = batches
    assert indices_in(run(loader_of(data, 1, batch_sampler=batches))) == [3, 1, 2]


@pytest.mark.filterwarnings("ignore:skipped")
@pytest.mark.parametrize(
    ("make", "allowed"),
    [
        (lambda data: torch.utils.data.SubsetRandomSampler(range(8)), range(8)),
        (lambda data: RandomSampler(range(8)), range(8)),
        (lambda data: Sampler(data, False, num_replicas=3, rank=1), range(1, 24, 3)),
    ],
    ids=["subset", "shorter", "fixed share"],
)
def test_a_replacement_is_one_that_the_sampler_could_give(archive, tmp_path, make, allowed):
    data = indexed(damaged(archive, [4, 7], tmp_path))
    loader = loader_of(data, 1, sampler=make(data), on_error="skip")
    seen = indices_in(run(loader, 4))
    assert set(seen) == set(allowed) - {4, 7}
    assert len(seen) >= 4 * 6 + 2  # only a damaged image with none before it is left out
