"""`loader.iterations`."""

import itertools

import pytest
import torch
from torch.utils.data import default_collate

import filmstrip
from filmstrip import ArgumentError
from filmstrip import transforms as T
from support.archives import build, scene
from support.training import TESTS, crops, indexed, loader_of, run, summary


def test_mini_batches_make_up_the_whole_batches(archive, device):
    data = indexed(archive, 22)
    steps = list(loader_of(data, 10, shuffle=True, device=device).iterations(4))
    sizes = [[len(images) for images, _ in parts] for _, parts in steps]
    assert sizes == [[3, 2, 3, 2], [3, 2, 3, 2], [1, 1]]
    joined = [[sample for part in run(parts) for sample in part] for _, parts in steps]
    assert joined == run(loader_of(data, 10, shuffle=True, device=device))


def test_the_counter_runs_across_epochs_and_resumes(archive):
    def counted(loader, epochs=1):
        return [(n, run(parts)) for _ in range(epochs) for n, parts in loader.iterations(2)]

    data = indexed(archive, 12)
    unbroken = counted(loader_of(data, shuffle=True), 2)
    assert [number for number, _ in unbroken] == list(range(6))
    loader, resumed = loader_of(data, shuffle=True), loader_of(data, shuffle=True)
    list(itertools.islice(loader.iterations(2), 2))
    resumed.load_state_dict(loader.state_dict())
    assert counted(resumed, 2) == unbroken[2:]
    assert counted(loader_of(data, shuffle=True, start_iteration=4)) == unbroken[4:]


def test_views_and_columns_are_split_by_sample_even_where_their_counts_coincide(tmp_path):
    rows = [{"image": scene(64, 64, n), "name": f"{n}", "words": ["a", f"{n}"]} for n in range(2)]
    views = T.MultiView([crops(8), crops(16)])
    data = filmstrip.Dataset(build(rows, tmp_path / "a.arrow"), views, columns=["name", "words"])
    [(whole, _, _)] = loader_of(data, 2)
    [(_, parts)] = loader_of(data, 2).iterations(2)
    for n, (images, names, words) in enumerate(parts):
        torch.testing.assert_close(images, [view[n : n + 1] for view in whole])
        assert (names, words) == ([f"{n}"], [["a", f"{n}"]])


@pytest.mark.parametrize("transform", [crops(4), T.MultiView([crops(4), crops(2)])])
def test_masks_and_boxes_are_split_by_sample(transform):
    path = TESTS / "released" / "37a741b" / "format-1.arrow"
    data = filmstrip.Dataset(path, transform, columns=["mask", "boxes", "box_classes"])
    parts = [part for _, parts in loader_of(data, 2).iterations(2) for part in parts]
    torch.testing.assert_close(parts, list(loader_of(data, 1)))


def as_dict(samples):
    images, indices = default_collate(samples)
    return {"pixels": images, "meta": {"ids": indices, "text": [f"{n}" for n in indices.tolist()]}}


def with_text(samples):
    return torch.stack([image for image, _ in samples]), [f"{index}" for _, index in samples]


def as_columns(samples):
    return tuple(zip(*samples, strict=True))


@pytest.mark.parametrize("batch_size", [2, 4])
@pytest.mark.parametrize("collate_fn", [as_dict, with_text, as_columns, list])
def test_what_a_collate_fn_makes_is_split_by_sample(archive, collate_fn, batch_size):
    data = indexed(archive, 8, T.Compose([T.Resize((1, 1)), T.PILToTensor()]))
    steps = loader_of(data, batch_size, collate_fn=collate_fn).iterations(2)
    halves = loader_of(data, batch_size // 2, collate_fn=collate_fn)
    assert repr([part for _, parts in steps for part in parts]) == repr(list(halves))


def test_mixing_happens_over_the_whole_batch(archive):
    data = filmstrip.Dataset(archive, T.Compose([T.CenterCrop(8), T.ToTensor()]))
    options = {"shuffle": True, "batch_transform": T.MixUp(num_classes=4)}
    _, parts = next(loader_of(data, 8, **options).iterations(2))
    whole = next(iter(loader_of(data, 8, **options)))
    assert summary(parts[0]) + summary(parts[1]) == summary(whole)


@pytest.mark.parametrize("count", [0, 5, 2.0])
def test_an_impossible_number_of_mini_batches_is_refused_at_once(archive, count):
    with pytest.raises(ArgumentError, match="num_mini_batches must be an integer from 1 to 4"):
        loader_of(indexed(archive)).iterations(count)
