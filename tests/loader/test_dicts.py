"""With a dict of columns, items and batches are the tuples' entries under its keys."""

import pickle

import pytest
import torch
from torch.utils.data import default_collate

import filmstrip
from filmstrip import ArgumentError
from filmstrip import transforms as T
from support.routes import CROP, assert_equal, every_route, loader_on, slow_routes_may_warn
from support.training import loader_of

pytestmark = slow_routes_may_warn
COLUMNS = {"y": "label", "row": "index", "x": "image"}  # the image is not first, on purpose
NAMES = ("label", "index")


def keyed(entries):
    images, labels, rows = entries
    return {"y": labels, "row": rows, "x": images}


def first(archive, columns=COLUMNS, **options):
    return next(iter(loader_on("fused", archive, columns, **options)))


def test_items_are_dicts_also_of_subsets_and_pickles(archive):
    crop = T.Compose([T.CenterCrop(16), T.ToTensor()])
    data = filmstrip.Dataset(archive, crop, lambda label: label + 10, COLUMNS)
    expected = keyed(filmstrip.Dataset(archive, crop, data.target_transform, NAMES)[7])
    assert list(data[7]) == list(COLUMNS)
    assert_equal(data[7], expected)
    data.target_transform = None
    copy = pickle.loads(pickle.dumps(data.subset([7])))
    assert copy.columns == COLUMNS
    assert_equal(copy[0], expected | {"y": expected["y"] - 10})


@every_route
def test_every_route_mixes_and_casts_dicts_as_it_does_tuples(archive, route):
    options = {"batch_transform": T.CutMix(num_classes=4), "dtype": torch.float16}
    dicts = list(loader_on(route, archive, COLUMNS, **options))
    assert [list(batch) for batch in dicts] == [list(COLUMNS)] * 3
    assert_equal(dicts, list(map(keyed, loader_on(route, archive, NAMES, **options))))


@pytest.mark.parametrize(
    ("function", "changes"),
    [
        (lambda x, y: -x, lambda x, y: {"x": -x, "y": y}),
        (lambda x, y: (-x, y + 1), lambda x, y: {"x": -x, "y": y + 1}),
        (lambda x, y: {"input": -x, "weight": y / 4}, lambda x, y: {"input": -x, "weight": y / 4}),
    ],
)
def test_batch_transform_replaces_the_images_and_labels_and_keeps_the_rest(
    archive, function, changes
):
    images, labels, rows = first(archive, NAMES)
    assert_equal(first(archive, batch_transform=function), {"row": rows} | changes(images, labels))


def test_torchvisions_labels_getter_is_given_the_dict(archive):
    v2 = pytest.importorskip("torchvision.transforms.v2")
    mixing = v2.MixUp(num_classes=4, labels_getter=lambda batch: batch["y"])
    batch = first(archive, {"x": "image", "y": "label"}, batch_transform=mixing)
    assert (batch["x"].shape, batch["y"].shape) == ((4, 3, 16, 16), (4, 4))


def test_collate_fn_is_given_dicts(archive):
    samples = first(archive, collate_fn=list)
    assert [list(sample) for sample in samples] == [list(COLUMNS)] * 4
    assert_equal(default_collate(samples), first(archive))
    loader = loader_on("fused", archive, COLUMNS, batch_size=None)
    assert_equal(next(iter(loader)), samples[0])


def test_mini_batches_split_each_key_by_its_column(archive):
    columns = {"name": "name", "views": "image"}  # two views, as many as there are samples
    data = filmstrip.Dataset(archive, T.MultiView([CROP, CROP]), columns=columns)
    whole = next(iter(loader_of(data, 2)))
    _, parts = next(loader_of(data, 2).iterations(2))
    assert [part["name"] for part in parts] == [[name] for name in whole["name"]]
    assert_equal(parts[1]["views"], [view[1:] for view in whole["views"]])


def test_a_prefetcher_delivers_dicts(archive):
    data = filmstrip.Dataset(archive, CROP, columns=COLUMNS)
    expected = list(loader_of(data))
    assert_equal(list(filmstrip.Prefetcher(data, "cpu", batch_size=4, seed=7)), expected)
    assert_equal(list(filmstrip.Prefetcher(iter(loader_of(data)), "cpu")), expected)


def test_what_cannot_be_a_dict_is_refused(archive):
    def data(columns, **options):
        return filmstrip.Dataset(archive, columns=columns, **options)

    slips = [
        ("one key for 'image'", lambda: data({"y": "label"})),
        ("one key for 'image'", lambda: data({"x": "image", "y": "image"})),
        ("cannot be nested", lambda: data({"x": "image", "target": {"y": "label"}})),
        ("no column 'labels'", lambda: data({"x": "image", "label": "labels"})),
        ("target_transform", lambda: data({"x": "image"}, target_transform=str)),
        ("same columns", lambda: list(loader_of(data(COLUMNS) + data(NAMES)))),
        ("as a tuple", lambda: loader_on("benzina", archive, COLUMNS, collate_fn=list)),
        ("or a dict", lambda: first(archive, batch_transform=lambda x, y: (x, y, 0.5))),
        ("among the keys", lambda: first(archive, {"x": "image"}, batch_transform=max)),
    ]
    for message, slip in slips:
        with pytest.raises(ArgumentError, match=message):
            slip()
