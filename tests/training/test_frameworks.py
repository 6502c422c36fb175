"""Two real ranks on gloo: alone, under Lightning and under Accelerate. They start only once."""

import json
from pathlib import Path

import pytest
import torch
from torch.utils.data import DistributedSampler

from filmstrip import BucketSampler, Sampler
from filmstrip import transforms as T
from support.training import (
    draw_thrice,
    global_batches,
    indexed,
    indices_in,
    loader_of,
    run,
    torchrun,
)


@pytest.fixture(scope="module")
def noted(archive, tmp_path_factory):
    """Looks a note up, and gives each rank's."""
    folder = tmp_path_factory.mktemp("ranks")
    torchrun(Path(__file__).with_name("ranks.py"), archive, folder)
    ranks = [json.loads((folder / f"{rank}.json").read_text()) for rank in range(2)]

    def look_up(section, *keys):
        if section not in ranks[0]:
            pytest.skip(f"needs {section}")
        notes = ranks
        for key in (section, *keys):
            notes = [each[key] for each in notes]
        return notes

    return look_up


def alone(data, epochs=1, sampler=None, state=None, **options):
    """The batches of one process with the batch size of both ranks, as they would be noted."""
    loader = loader_of(data, 8, sampler=sampler or Sampler(data), **options)
    if state:
        loader.load_state_dict(state)
    return json.loads(json.dumps(run(loader, epochs)))


def test_a_sampler_made_before_the_process_group_finds_its_rank(noted, archive):
    assert noted("plain", "length") == [3, 3]
    assert global_batches(noted("plain", "early")) == alone(indexed(archive), 2)


def test_two_ranks_save_one_state_and_one_rank_resumes_it(noted, archive):
    state, other = noted("plain", "state")
    assert state == other
    rest = alone(indexed(archive), 2, state=state, seed=None)
    assert rest == global_batches(noted("plain", "early"))[1:]


def test_ranks_seeded_differently_still_partition_the_set(noted):
    assert sorted(indices_in(global_batches(noted("plain", "unseeded")))) == list(range(24))


def test_a_users_sampler_that_shards_by_the_global_seed_still_can(noted):
    assert sorted(indices_in(global_batches(noted("plain", "own shards")))) == list(range(24))


def test_the_loader_never_shards_but_mixes_the_rank_into_its_draws(noted):
    first, second = noted("plain", "unsharded")
    assert indices_in(first) == indices_in(second) == list(range(24))
    assert all(ours != theirs for ours, theirs in zip(first, second, strict=True))
    first, second = noted("plain", "weighted")
    assert indices_in(first) != indices_in(second)


def test_an_odd_count_trains_in_step_and_validates_exactly(noted):
    assert noted("plain", "steps") == [2, 2]
    first, second = noted("plain", "exact")
    assert sorted(indices_in(first + second)) == [0, 1, 2]


def test_workers_draw_the_same_on_two_ranks_as_on_one(noted, archive):
    data = indexed(archive, 8, target_transform=draw_thrice)
    assert global_batches(noted("plain", "workers")) == alone(data)


def test_lightning_keeps_the_sampler_and_validates_each_image_once(noted, archive):
    assert global_batches(noted("lightning", "Sampler", "unbroken")) == alone(indexed(archive), 3)
    first, second = noted("lightning", "Sampler", "validated")
    assert sorted(indices_in(first + second)) == sorted([*range(5)] * 3)


def test_lightnings_rebuilt_loader_keeps_its_seed_and_options(noted, archive):
    data, expected = indexed(archive), []
    sampler = DistributedSampler(data, 1, 0)
    for epoch in range(3):
        sampler.set_epoch(epoch)
        expected += alone(data, sampler=sampler, dtype=torch.float16)
    assert global_batches(noted("lightning", "rebuilt", "unbroken")) == expected
    assert global_batches(noted("lightning", "hook")) == expected


@pytest.mark.parametrize("loader", ["Sampler", "rebuilt"])
@pytest.mark.parametrize(
    ("checkpoint", "done"), [("step=1", 1), ("step=3", 3), ("step=5", 5), ("epoch=1", 6)]
)
def test_lightning_resumes_to_the_same_pixels(noted, loader, checkpoint, done):
    unbroken = noted("lightning", loader, "unbroken")
    assert noted("lightning", loader, checkpoint) == [batches[done:] for batches in unbroken]


def test_lightning_keeps_a_bucket_sampler(noted, archive):
    data = indexed(archive, transform=T.BucketCrop(random=True))
    loader = loader_of(data, 1, batch_sampler=BucketSampler(data, 8, [(16, 16), (24, 16)]))
    assert global_batches(noted("lightning", "buckets")) == json.loads(json.dumps(run(loader, 3)))


def test_lightning_predicts_through_its_batch_sampler(noted, archive):
    data = indexed(archive)
    expected = alone(data, sampler=Sampler(data, shuffle=False))
    assert global_batches(noted("lightning", "predicted")) == expected


def test_accelerate_trains_from_an_unprepared_loader(noted, archive):
    assert global_batches(noted("accelerate", "unprepared")) == alone(indexed(archive))


def test_accelerates_prepared_loader_gives_right_batches(noted, archive):
    data = indexed(archive, transform=T.Compose([T.CenterCrop(16), T.PILToTensor()]))
    expected = sorted(sample for batch in alone(data) for sample in batch)
    samples = [each for batch in global_batches(noted("accelerate", "prepared")) for each in batch]
    assert samples[:24] != samples[24:]
    assert sorted(samples[:24]) == sorted(samples[24:]) == expected


def test_accelerates_prepare_is_refused_where_it_would_give_wrong_batches(noted):
    harms = ["shard the sampler's share a second time", "ignore batch_transform", "ignore shape"]
    for refusals in noted("accelerate", "refusals"):
        assert all(harm in refusal for harm, refusal in zip(harms, refusals, strict=True))


def test_our_prepare_shares_any_order_out_and_gathers_it_whole(noted, archive):
    first, second = noted("accelerate", "gathered")
    assert first == second
    assert first.pop("in order") == [list(range(24))] * 2
    assert first["Sampler"][0] == list(Sampler(indexed(archive)))
    for one, other in first.values():
        assert one != other
        assert sorted(one) == sorted(other) == list(range(24))
