"""On every route, what the user gave is honoured or refused."""

import warnings
from typing import Any, NamedTuple

import numpy as np
import pytest
import torch
from torch.utils.data import DistributedSampler, default_collate

import filmstrip
from filmstrip import ArgumentError
from filmstrip import transforms as T
from support.routes import (
    ROUTES,
    Dimmed,
    assert_equal,
    every_route,
    loader_on,
    slow_routes_may_warn,
)
from support.training import indexed, loader_of, run

v2 = pytest.importorskip("torchvision.transforms.v2")
pytestmark = slow_routes_may_warn
HALF_AND_LAST = {"dtype": torch.float16, "memory_format": torch.channels_last}


def first(loader):
    return next(iter(loader))


def assert_cast(images, plain):
    assert_equal(images, plain.half())
    assert images.movedim(-3, -1).is_contiguous()


@every_route
def test_explain_names_the_route(archive, route, capsys):
    loader_on(route, archive).explain()
    assert capsys.readouterr().out.splitlines()[-1] == f"route: {ROUTES[route][2]}"


class Inputs(NamedTuple):
    pixels: Any
    classes: Any


@every_route
def test_whatever_batch_transform_returns_is_delivered(archive, route):
    results = [
        lambda x, y: (-x, y, y.flip(0), 0.75),
        lambda x, y: {"pixel_values": -x, "labels": y},
        lambda x, y: Inputs(-x, y),
    ]
    pending = iter(results)
    loader = loader_on(route, archive, batch_transform=lambda *batch: next(pending)(*batch))
    plain = list(loader_on(route, archive))
    for ours, result, batch in zip(loader, results, plain, strict=True):
        assert_equal(ours, result(*batch))
        assert isinstance(ours, Inputs) == (result is results[2])
    images_alone = loader_on(route, archive, batch_transform=lambda x, y: -x)
    assert_equal(first(images_alone), (-plain[0][0], plain[0][1]))


@pytest.mark.parametrize("result", [None, (), {"no room for": "the index"}])
def test_a_result_that_would_lose_an_entry_is_refused(archive, result):
    loader = loader_on("fused", archive, ("label", "index"), batch_transform=lambda x, y: result)
    with pytest.raises(ArgumentError, match="batch_transform must return"):
        first(loader)


@every_route
def test_mixing_takes_the_labels_that_labels_getter_picks(archive, route):
    columns, mixup = ("index", "label"), v2.MixUp(num_classes=4, labels_getter=lambda b: b[2])
    images, indices, labels = first(loader_on(route, archive, columns))
    mixed, same, soft = first(loader_on(route, archive, columns, batch_transform=mixup))
    own, before = images.flatten(), images.roll(1, 0).flatten()
    share = (mixed.flatten() - before) @ (own - before) / (own - before).square().sum()
    hot = torch.eye(4)[labels]
    torch.testing.assert_close(soft, hot.roll(1, 0).lerp(hot, share), atol=1e-4, rtol=0)
    assert_equal(same, indices)


@every_route
def test_dtype_and_memory_format_reach_the_images_in_any_structure(archive, route):
    def nested(images, labels):
        weights, masks = labels / 3, images[:, :1] / 2
        return {"weights": weights, "views": [images, images.flip(3)], "masks": masks}

    images, labels = first(loader_on(route, archive))
    assert_cast(first(loader_on(route, archive, **HALF_AND_LAST))[0], images)
    batch = first(loader_on(route, archive, batch_transform=nested, **HALF_AND_LAST))
    expected = nested(images, labels)
    for view, plain in zip(batch.pop("views"), expected.pop("views"), strict=True):
        assert_cast(view, plain)
    assert_equal(batch, expected)


@pytest.mark.parametrize("route", ["fused", "steps", "per sample", "getitem"])
def test_they_reach_samples_that_are_not_stacked(archive, route):
    for options in ({"collate_fn": list}, {"batch_size": None}):
        ours, plain = (first(loader_on(route, archive, **options | o)) for o in (HALF_AND_LAST, {}))
        pairs = zip(ours, plain, strict=True) if "collate_fn" in options else [(ours, plain)]
        for sample, expected in pairs:
            assert_cast(sample[0], expected[0])


@pytest.mark.parametrize("option", HALF_AND_LAST)
def test_they_are_refused_if_the_batch_has_no_images(archive, option):
    options = {option: HALF_AND_LAST[option], "batch_transform": lambda x, y: {"labels": y}}
    with pytest.raises(ArgumentError, match=f"{option} applies to the batch's images"):
        first(loader_on("fused", archive, **options))


@every_route
def test_uint8_knows_the_range_of_the_floats_or_refuses(archive, route):
    plain = first(loader_on(route, archive))[0] * (1 if route == "benzina" else 255)
    images = first(loader_on(route, archive, dtype=torch.uint8))[0]
    assert images.dtype == torch.uint8
    assert (images - plain).abs().max() < 0.51
    with pytest.raises(ArgumentError, match="uint8 expects floats from 0 to"):
        first(loader_on(route, archive, dtype=torch.uint8, batch_transform=lambda x, y: x * 255))


def test_uint8_follows_the_range_through_casts_and_refuses_a_mixture(archive):
    plain = indexed(archive)
    unscaled = T.Compose([plain.transform, T.ToDtype(torch.float32)])
    twice = plain.with_transform(T.Compose([unscaled, T.ConvertImageDtype(torch.float16)]))
    ours = first(loader_of(twice, dtype=torch.uint8))
    torch.testing.assert_close(ours, first(loader_of(plain)), atol=1, rtol=0)
    with pytest.raises(ArgumentError, match="some images run to 1 and some to 255"):
        first(loader_of(twice + plain.with_transform(T.ToTensor()), dtype=torch.uint8))


@every_route
def test_what_collate_fn_returns_keeps_its_types(archive, route):
    class Holder(list):
        def __init__(self, values, note):
            super().__init__(values)
            self.note = note

    def collate(samples):
        labels = default_collate(samples)[-1].numpy()
        return [{"labels": labels}] + [Holder([1], "kept")] * ("workers" not in route)

    batch = first(loader_on(route, archive, collate_fn=collate))
    named, *holders = batch[1:] if route == "benzina" else batch
    assert type(named["labels"]) is np.ndarray
    assert all(holder.note == "kept" for holder in holders)


@every_route
def test_numpy_integers_count_as_integers(archive, route):
    def one_pass(integer):
        numbers = {"batch_size": 3, "seed": 5, "multibuffering": 2, "start_iteration": 1}
        loader = loader_on(route, archive, **{name: integer(n) for name, n in numbers.items()})
        loader.set_epoch(integer(2))
        return list(loader.iterations(integer(3))), repr(loader.state_dict())

    ours, expected = one_pass(np.int64), one_pass(int)
    assert_equal(ours[0], expected[0])
    assert ours[1] == expected[1]


def test_a_numpy_epoch_on_torchs_sampler_is_followed(archive):
    def one_pass(epoch):
        sampler = DistributedSampler(indexed(archive), num_replicas=1, rank=0, shuffle=False)
        sampler.set_epoch(epoch)
        return run(loader_of(sampler.dataset, sampler=sampler))

    assert one_pass(np.int64(3)) == one_pass(3) != one_pass(0)


@every_route
def test_the_cache_hits_or_the_loader_says_why_not(archive, route):
    loader = loader_on(route, archive, cache="16MB")
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        list(loader), list(loader)
    warned = any("cache has no effect, because" in str(each.message) for each in caught)
    assert warned == (loader.stats()["cache_hits"] == 0)
    assert warned == (route in ("per sample in workers", "getitem", "getitem in workers"))


@pytest.mark.parametrize("kind", [filmstrip.Dataset, Dimmed])
@pytest.mark.parametrize("name", ["targets", "samples", "imgs"])
def test_an_edit_that_would_change_no_item_is_refused(archive, kind, name):
    whole = kind(archive)
    entries = list(getattr(whole, name))
    edits = [
        lambda data: setattr(data, name, entries[::-1]),
        lambda data: getattr(data, name).__setitem__(0, entries[-1]),
        lambda data: getattr(data, name).__delitem__(slice(8, None)),
        lambda data: getattr(data, name).sort(reverse=True),
        lambda data: getattr(data, name).append(entries[0]),
    ]
    for data in (whole, whole.subset(range(24)), whole.with_transform(None)):
        for edit in edits:
            with pytest.raises(ArgumentError, match="would change no item"):
                edit(data)
        assert getattr(data, name) == entries


@every_route
def test_mode_l_gives_pils_grey_in_one_channel(archive, route):
    grey, colour = (next(iter(loader_on(route, archive, mode=mode)))[0] for mode in ("L", "RGB"))
    expected = (colour * torch.tensor([0.299, 0.587, 0.114]).view(3, 1, 1)).sum(1, keepdim=True)
    torch.testing.assert_close(grey, expected, atol=float(colour.max()) * 2 / 255, rtol=0)
