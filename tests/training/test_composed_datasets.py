"""Subsets, concatenations, wrappers and subclasses."""

import pytest
import torch
from torch.utils.data import ConcatDataset, DataLoader, Subset, random_split

import filmstrip
from filmstrip import ArgumentError, FilmstripWarning, Sampler
from filmstrip import transforms as T
from support.archives import build, labelled_scene
from support.training import indexed, indices_in, loader_of, run, summary

SHRINK = T.Compose([T.Resize((16, 16)), T.PILToTensor()])
FLIP = T.Compose([T.CenterCrop(16), T.RandomVerticalFlip(1), T.PILToTensor()])


def by_indexing(data):
    """What torch's own loader makes of a dataset."""
    return run(DataLoader(data, batch_size=4))


def test_random_split_and_nested_subsets(archive):
    data = indexed(archive, transform=SHRINK)
    train, held_out = random_split(data, [18, 6], torch.Generator().manual_seed(0))
    for part in (train, held_out, Subset(train, torch.tensor([3, 3, -1])), Subset(data, range(5))):
        assert run(loader_of(part)) == by_indexing(part)
    seen = indices_in(run(loader_of(train, sampler=Sampler(train))))
    assert sorted(seen) == sorted(train.indices)


@pytest.mark.parametrize("num_workers", [0, 1])
def test_each_part_of_a_concatenation_keeps_its_own_transforms(archive, tmp_path, num_workers):
    other = build([labelled_scene(number, 0) for number in range(3)], tmp_path / "other.arrow")
    parts = [
        indexed(archive, 5, SHRINK),
        indexed(other, None, FLIP, target_transform=lambda index: index + 100),
        Subset(indexed(archive, None, FLIP), [7, 0, 2]),
    ]
    mixed = Subset(ConcatDataset(parts), [0, 5, 8, 1, 10, 6, 2, 3, 4, 7, 9])
    assert run(loader_of(mixed, num_workers=num_workers)) == by_indexing(mixed)


def test_a_planned_part_may_share_a_batch_with_one_that_is_not(archive):
    planned = indexed(archive, 2, T.CenterCrop(16))
    coded = planned.with_transform(T.Compose([T.CenterCrop(16), lambda image: image.copy()]))
    for parts in ([planned, coded], [coded, planned]):
        with pytest.warns(FilmstripWarning, match="per sample"):
            [batch] = run(loader_of(ConcatDataset(parts)))
        assert batch[:2] == batch[2:]


def test_parts_with_different_columns_are_refused(archive):
    data = ConcatDataset([indexed(archive), filmstrip.Dataset(archive, SHRINK)])
    with pytest.raises(ArgumentError, match="need the same columns"):
        run(loader_of(data))


@pytest.mark.parametrize("options", [{}, {"num_workers": 1, "persistent_workers": True}])
def test_a_subset_that_changes_between_epochs_is_followed(archive, options):
    subset = Subset(indexed(archive, None, SHRINK, target_transform=int), [0, 1])
    loader = loader_of(subset, **options)
    for indices in ([0, 1], [9, 8], [9, 8, 7, 6, 5]):
        subset.indices = indices
        assert run(loader) == by_indexing(subset)


class Subclass(filmstrip.Dataset):
    def __getitem__(self, index):
        image, target = super().__getitem__(index)
        return 255 - image, target


class Wrapper(torch.utils.data.Dataset):
    def __init__(self, inner):
        self.inner = inner

    def __len__(self):
        return len(self.inner)

    def __getattr__(self, name):
        return getattr(self.inner, name)

    def __getitem__(self, index):
        image, target = self.inner[index]
        return 255 - image, target


class BatchedSubset(Subset):
    def __getitems__(self, indices):
        return [(255 - image, target) for image, target in super().__getitems__(indices)]


WRAPPINGS = {
    "Subclass": lambda data: Subclass(data.root, SHRINK, columns=["index"]).subset(range(8)),
    "Wrapper": lambda data: Subset(Wrapper(Subset(data, range(8))), range(8)),
    "BatchedSubset": lambda data: BatchedSubset(data, range(8)),
}


@pytest.mark.parametrize("num_workers", [0, 2])
@pytest.mark.parametrize("name", WRAPPINGS)
def test_a_getitem_of_the_users_is_honoured_with_one_warning(archive, name, num_workers):
    data = indexed(archive, 8, SHRINK)
    expected = [summary((255 - images, index)) for images, index in loader_of(data)]
    with pytest.warns(FilmstripWarning, match=f"{name} has a __getitem__ of its own") as caught:
        assert run(loader_of(WRAPPINGS[name](data), num_workers=num_workers), 2) == expected * 2
    assert len([each for each in caught if each.category is FilmstripWarning]) == 1


def test_a_subclass_that_leaves_getitem_alone_is_not_slowed(archive):
    class Named(filmstrip.Dataset):
        title = "scenes"

    data = Named(archive, SHRINK)
    assert run(loader_of(data)) == by_indexing(data)  # a warning would be an error


@pytest.mark.filterwarnings("ignore:Wrapper has a __getitem__")
def test_a_wrapper_resumes_to_the_same_pixels_at_any_worker_count(archive):
    data = Wrapper(indexed(archive, 12))
    loader, again = loader_of(data, shuffle=True), loader_of(data, shuffle=True, num_workers=2)
    batches = iter(loader)
    next(batches)
    again.load_state_dict(loader.state_dict())
    assert run(again) == run(batches)
