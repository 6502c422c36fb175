"""`BucketSampler` and `BucketCrop`."""

import json
import math
import pickle
import warnings

import numpy as np
import pytest
import torch
from PIL import Image, ImageOps
from torch.utils.data import ConcatDataset, DataLoader, Subset

import filmstrip
from filmstrip import ArgumentError, BucketSampler, FilmstripWarning
from filmstrip import transforms as T
from filmstrip._archive import Archive
from support.archives import build, write_annotations
from support.training import indexed, indices_in, loader_of, run

SIZES = [(32, 32), (24, 40), (40, 24), (16, 48)]


def cropped(archive, *before, **options):
    steps = [*before, T.BucketCrop(random=True), T.RandomHorizontalFlip(), T.PILToTensor()]
    return indexed(archive, transform=T.Compose(steps), **options)


def bucketed(data, batch_size=4, options=None, **sampler):
    sampler = BucketSampler(data, batch_size, **{"sizes": SIZES} | sampler)
    return loader_of(data, 1, batch_sampler=sampler, **options or {})


def on_ranks(data, ranks, whole=4, **sampler):
    return [
        bucketed(data, whole // ranks, num_replicas=ranks, rank=rank, **sampler)
        for rank in range(ranks)
    ]


@pytest.fixture(scope="module")
def nearest(class_folder):
    """Each image's bucket, from the files."""
    images = [Image.open(path) for path in sorted(class_folder.glob("*/*.png"))]
    return [
        min(SIZES, key=lambda size: abs(math.log(size[1] / size[0] * each.height / each.width)))
        for each in images
    ]


def test_each_image_comes_once_at_the_size_of_its_nearest_bucket(archive, nearest, capsys):
    loader = bucketed(cropped(archive), 3)
    batches = list(loader)
    assert len(batches) == len(loader) == sum(-(-nearest.count(size) // 3) for size in SIZES)
    assert sorted(torch.cat([indices for _, indices in batches]).tolist()) == list(range(24))
    for images, indices in batches:
        assert {nearest[index] for index in indices} == {images.shape[2:]}
    assert loader.batch_sampler.counts == {size: nearest.count(size) for size in SIZES}
    loader.explain()
    explanation = capsys.readouterr().out
    assert "fused into the warp: BucketCrop" in explanation
    assert "batched, no workers, planned ahead, finished ahead" in explanation


def test_the_crop_is_pils_fit(archive):
    whole = filmstrip.Dataset(archive)
    for images, indices in bucketed(indexed(archive, transform=T.BucketCrop())):
        for image, index in zip(images, indices, strict=True):
            fitted = ImageOps.fit(whole[index][0], image.shape[:0:-1], Image.Resampling.BILINEAR)
            # PIL crops at fractions of a pixel. A shift by a whole one gives over 4.
            assert np.abs(image.permute(1, 2, 0).numpy() - np.array(fitted, int)).mean() < 2.5


def test_pixels_masks_and_boxes_are_torchvisions_resize_and_crop(class_folder, tmp_path):
    v2 = pytest.importorskip("torchvision.transforms.v2")
    from torchvision import tv_tensors

    path = build(class_folder, tmp_path / "a.arrow", **write_annotations(class_folder, tmp_path))
    whole = filmstrip.Dataset(path, T.PILToTensor(), columns=("mask", "boxes", "index"))
    for batch in bucketed(whole.with_transform(T.BucketCrop())):
        for image, mask, boxes, index in zip(*batch, strict=True):
            pixels, ids, corners, _ = whole[index]
            size = np.array(image.shape[1:])
            covering = np.rint(np.multiply(ids.shape, (size / ids.shape).max())).astype(int)
            expected = v2.Compose([v2.Resize(covering.tolist()), v2.CenterCrop(size.tolist())])(
                tv_tensors.Image(pixels),
                tv_tensors.Mask(ids),
                tv_tensors.BoundingBoxes(corners, format="XYXY", canvas_size=ids.shape),
            )
            assert (image.int() - expected[0]).abs().float().mean() < 1
            assert (mask != expected[1]).float().mean() < 0.04  # its "nearest" is half a pixel off
            visible = (expected[2][:, 2:] > expected[2][:, :2]).all(dim=1)
            torch.testing.assert_close(boxes, expected[2].data[visible], atol=1e-3, rtol=0)


def test_a_random_crop_reaches_both_ends_and_never_beyond(archive):
    data = filmstrip.Dataset(archive, T.BucketCrop(random=True), columns=["homography"])
    wide = [index for index, size in enumerate(Archive(archive).sizes) if tuple(size) == (96, 64)]
    ((_, maps),) = bucketed(data.subset(wide[:1] * 200), 200, sizes=[(8, 8)])
    left, top = ((maps @ torch.tensor([-0.5, -0.5, 1]))[:, :2] + 0.5).round().T
    assert set(left.tolist()) == {0, 8, 16, 24, 32}
    assert set(top.tolist()) == {0}


def test_of_buckets_of_one_shape_an_image_takes_the_largest_that_it_fills(archive):
    sampler = BucketSampler(filmstrip.Dataset(archive), 1, [(128, 128), (68, 68), (66, 66)])
    assert sampler.counts == {(66, 66): 12, (68, 68): 8, (128, 128): 4}


@pytest.mark.parametrize("ranks", [2, 4])
@pytest.mark.parametrize("options", [{"drop_last": True}, {"pad": False}, {}], ids=str)
def test_steps_have_the_same_images_and_crops_on_any_number_of_ranks(archive, ranks, options):
    data = cropped(archive).subset(range(23))
    sizes = SIZES[:3]
    (alone,) = on_ranks(data, 1, sizes=sizes, **options)
    loaders = on_ranks(data, ranks, sizes=sizes, **options)
    for _ in range(2):
        shares = [run(loader) for loader in loaders]
        assert list(map(len, shares)) == list(map(len, loaders))
        for number, step in enumerate(run(alone)):
            parts = [share[number] if number < len(share) else [] for share in shares]
            for rank, part in enumerate(parts):
                own = step[rank::ranks]
                assert part[: len(own)] == own
                assert len(part) == (len(own) if options else -(-len(step) // ranks))
                assert set(indices_in([part])) <= set(indices_in([step]))


def test_without_padding_a_rank_that_a_step_misses_ends_early(archive):
    samplers = [each.batch_sampler for each in on_ranks(indexed(archive, 13), 4, pad=False)]
    shares = [list(sampler) for sampler in samplers]
    assert sorted(index for share in shares for (index,) in share) == list(range(13))
    assert list(map(len, samplers)) == list(map(len, shares))
    assert len(shares[0]) > len(shares[3])


@pytest.mark.parametrize("ranks", [1, 2])
@pytest.mark.parametrize("stop", [2, 6])
def test_a_state_resumes_to_the_same_pixels_on_any_number_of_ranks(archive, ranks, stop):
    data = cropped(archive)
    unbroken = run(bucketed(data), 2)
    first, _ = on_ranks(data, 2)
    batches = iter(first)
    for _ in range(stop):
        next(batches)
    for rank, loader in enumerate(on_ranks(data, ranks)):
        loader.load_state_dict(json.loads(json.dumps(first.state_dict())))
        rest = run(loader) + (run(loader) if stop < len(first) else [])
        assert rest == [step[rank::ranks] for step in unbroken[stop:]]
    assert run(bucketed(data, options={"start_iteration": 8})) == unbroken[8:]


@pytest.mark.parametrize("change", [{"sizes": SIZES[:2]}, {"seed": 1}, {"pad": False}], ids=str)
def test_a_state_of_other_buckets_is_refused(archive, change):
    data = cropped(archive)
    state = bucketed(data).state_dict()
    bucketed(data, sizes=SIZES[::-1]).load_state_dict(state)
    with pytest.raises(ArgumentError, match="saved with BucketSampler"):
        bucketed(data, **change).load_state_dict(state)


def test_the_order_is_pinned_and_follows_the_epoch_and_the_seed(archive):
    data = indexed(archive, 12)
    sampler = BucketSampler(data, 2, SIZES)
    twin = pickle.loads(pickle.dumps(sampler))
    first, second = list(sampler), list(sampler)
    assert first == [[3, 0], [11, 9], [4, 1], [2, 5], [8, 6], [7, 10]]
    assert second != first != list(BucketSampler(data, 2, SIZES, seed=1))
    late = iter(twin)
    twin.set_epoch(1)
    assert list(late) == second
    unshuffled = list(BucketSampler(data, 2, SIZES, shuffle=False))
    assert unshuffled == sorted(map(sorted, unshuffled))


def test_a_rare_bucket_comes_anywhere_in_the_epoch(archive, nearest):
    common, rare = nearest.index((32, 32)), nearest.index((16, 48))
    sampler = BucketSampler(indexed(archive).subset([rare] * 20 + [common] * 980), 20, SIZES)
    places = [[min(batch) for batch in sampler].index(0) for _ in range(100)]
    assert 20 < np.mean(places) < 30
    assert np.std(places) > 10


def test_it_looks_through_subsets_and_concatenations_as_they_change(archive, nearest):
    part = Subset(cropped(archive), [5, 1, 9])
    loader = bucketed(ConcatDataset([part, cropped(archive).subset([2, 3])]))
    for part.indices in ([5, 1, 9], [0, 20, 7]):
        batches = [(images.shape[2:], indices.tolist()) for images, indices in loader]
        assert sorted(i for _, indices in batches for i in indices) == sorted([*part.indices, 2, 3])
        assert all(nearest[index] == size for size, indices in batches for index in indices)


class Captioned(filmstrip.Dataset):
    def __getitem__(self, index):
        return (*super().__getitem__(index), "a caption")


def unchanged(image):
    return image


@pytest.mark.filterwarnings("ignore:.*per sample:filmstrip.FilmstripWarning")
@pytest.mark.parametrize("workers", [0, pytest.param(1, marks=pytest.mark.forks)])
@pytest.mark.parametrize("route", ["per sample", "__getitem__"])
def test_the_bucket_reaches_a_crop_that_runs_in_python(archive, nearest, route, workers):
    data = cropped(archive, unchanged)
    if route == "__getitem__":
        data = Captioned(archive, cropped(archive).transform, columns=["index"])
    batches = list(bucketed(data, options={"num_workers": workers}))
    assert len(batches) == 6
    assert all(nearest[index] == batch[0].shape[2:] for batch in batches for index in batch[1])


def test_outside_our_loader_the_crop_needs_the_sizes(archive, nearest):
    with pytest.raises(ArgumentError, match="takes its size from the batch"):
        cropped(archive)[0]
    with pytest.raises(ArgumentError, match="takes its size from the batch"):
        next(iter(loader_of(cropped(archive))))
    data = indexed(archive, transform=T.Compose([T.BucketCrop(SIZES), T.PILToTensor()]))
    stock = DataLoader(data, batch_sampler=BucketSampler(data, 4, SIZES))
    assert run(stock) == run(bucketed(data))
    assert T.BucketCrop(SIZES)(Image.new("RGB", (300, 90))).size == (48, 16)
    with pytest.raises(ArgumentError, match=r"bucket \(8, 8\) is not in"):
        run(bucketed(data, sizes=[(8, 8)]))


@pytest.mark.parametrize("pad", [True, False])
def test_a_damaged_image_is_replaced_from_its_bucket_or_dropped(archive, nearest, tmp_path, pad):
    content = bytearray(archive.read_bytes())
    content[content.index(next(Archive(archive).scan(["tiles"]))[0][2].as_py()) + 20] ^= 0xFF
    (tmp_path / "damaged.arrow").write_bytes(content)
    loader = bucketed(cropped(tmp_path / "damaged.arrow"), options={"on_error": "skip"}, pad=pad)
    with pytest.warns(FilmstripWarning, match="skipped"):
        seen = [(images.shape[2:], index) for images, indices in loader for index in indices]
    assert len(seen) == 23 + pad
    assert all(size == nearest[index] and index != 2 for size, index in seen)


def test_drop_last_warns_once_of_images_that_never_come(archive):
    sampler = BucketSampler(indexed(archive), 5, SIZES, drop_last=True)
    with pytest.warns(FilmstripWarning, match=r"8 images .* of 5: \(16, 48\), \(24, 40\)"):
        assert list(map(len, sampler)) == [5, 5]
    with warnings.catch_warnings(action="error"):
        assert len(list(sampler)) == len(sampler)


def test_an_empty_dataset_has_no_batches(archive):
    sampler = BucketSampler(indexed(archive, 0), 2, SIZES)
    assert (len(sampler), list(sampler)) == (0, [])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"sizes": []}, "sizes must be a list"),
        ({"sizes": 32}, "sizes must be a list"),
        ({"sizes": (32, 32)}, "of sizes takes 2 values, not 32"),
        ({"sizes": [(32, 0)]}, "at least 1, not 0"),
        ({"sizes": [(32, 2**40)]}, "at most 65536"),
        ({"sizes": [(8, 9), [8, 9]]}, r"\(8, 9\) twice"),
        ({"batch_size": 0}, "batch_size must be"),
        ({"dataset": range(5)}, "cannot tell the sizes of a range's images"),
        ({"num_replicas": 2}, "give rank as well"),
    ],
)
def test_bad_arguments_are_named(archive, options, message):
    defaults = {"dataset": indexed(archive), "batch_size": 2, "sizes": SIZES}
    with pytest.raises(ArgumentError, match=message):
        list(BucketSampler(**defaults | options))


def test_it_is_refused_as_a_sampler_of_single_images(archive):
    data = cropped(archive)
    with pytest.raises(ArgumentError, match="batch_sampler="):
        filmstrip.DataLoader(data, sampler=BucketSampler(data, 2, SIZES))
