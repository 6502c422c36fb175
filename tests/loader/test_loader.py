import copy
import inspect
import json
import os

import numpy as np
import pytest
import torch
from typer.testing import CliRunner

import filmstrip
from filmstrip import transforms as T
from filmstrip._cli import app
from support.archives import labels_of

MEAN, STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
CROPS = T.Compose([T.RandomResizedCrop(40), T.RandomHorizontalFlip()])
TRAIN = T.Compose([CROPS, T.ToTensor(), T.Normalize(MEAN, STD)])


def pixels(loader):
    return torch.cat([images for images, _ in loader])


def load(archive, transform=TRAIN, **options):
    data = filmstrip.Dataset(archive, transform)
    return filmstrip.DataLoader(data, **{"batch_size": 5, "shuffle": True, "seed": 0, **options})


def test_an_epoch_has_each_image_once_beside_its_label(archive, device):
    data = filmstrip.Dataset(archive, CROPS, columns=("label", "index"))
    loader = filmstrip.DataLoader(data, batch_size=5, shuffle=True, device=device)
    batches = list(loader)
    assert [len(batch[0]) for batch in batches] == [5, 5, 5, 5, 4]
    images, labels, indices = map(torch.cat, zip(*batches, strict=True))
    assert {images.device.type, labels.device.type} == {device}
    assert (images.dtype, images.shape, labels.dtype) == (torch.uint8, (24, 3, 40, 40), torch.int64)
    assert labels_of(images) == labels.tolist() == [data.targets[at] for at in indices]
    assert sorted(indices.tolist()) == list(range(24)) != indices.tolist()
    assert isinstance(loader, torch.utils.data.DataLoader)
    assert len(filmstrip.DataLoader(data, batch_size=5, drop_last=True)) == 4


def test_pixels_depend_on_the_seed_and_epoch_alone(archive, device):
    loader = load(archive, device=device, threads=1)
    first, second = pixels(loader), pixels(loader)
    assert not torch.equal(first, second)
    for options in ({"threads": 5}, {"batch_size": 24}, {"multibuffering": 1}, {"batch_size": 1}):
        assert torch.equal(pixels(load(archive, device=device, **options)), first)
    assert not torch.equal(pixels(load(archive, device=device, seed=1)), first)
    torch.testing.assert_close(pixels(load(archive, device="cpu")), first.cpu(), atol=1e-3, rtol=0)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16])
@pytest.mark.parametrize("transform", [CROPS, TRAIN, T.Compose([TRAIN, T.RandomErasing()])])
def test_dtype_casts_the_result(archive, device, transform, dtype):
    plain = pixels(load(archive, transform, device=device))
    loader = load(archive, transform, device=device, dtype=dtype, memory_format=torch.channels_last)
    batches = [images for images, _ in loader]
    assert all(each.is_contiguous(memory_format=torch.channels_last) for each in batches)
    assert torch.equal(torch.cat(batches), plain.to(dtype))


def test_uint8_after_to_tensor_goes_back_to_bytes(archive, device):
    floats = load(archive, T.Compose([CROPS, T.ToTensor()]), device=device, dtype=torch.uint8)
    unscaled = T.Compose([CROPS, T.ToImage(), T.ToDtype(torch.float32)])
    for loader in (floats, load(archive, unscaled, device=device, dtype=torch.uint8)):
        difference = pixels(loader).int() - pixels(load(archive, CROPS, device=device))
        assert difference.abs().max() <= 1


def test_channels_last_survives_stacking(archive, device):
    parts = filmstrip.Dataset(archive, CROPS) + filmstrip.Dataset(archive, T.CenterCrop(40))
    options = {"sampler": [0, 30], "memory_format": torch.channels_last, "device": device}
    ((images, _),) = filmstrip.DataLoader(parts, batch_size=2, **options)
    assert images.is_contiguous(memory_format=torch.channels_last)


@pytest.mark.parametrize("array", [np.arange, torch.arange])
def test_a_batch_sampler_may_reuse_its_array(archive, array):
    def batches():
        indices = array(4)
        for _ in range(6):
            yield indices[:]
            indices += 4

    data = filmstrip.Dataset(archive, CROPS, target_transform=int)
    images, labels = map(
        torch.cat, zip(*filmstrip.DataLoader(data, batch_sampler=batches()), strict=True)
    )
    assert labels_of(images) == labels.tolist() == data.targets


@pytest.mark.parametrize(("cache", "share"), [("1GB", 1), (150_000, 0.5), (1, 0)])
def test_any_share_may_be_cached_and_no_bit_changes(archive, device, cache, share):
    def passes(**options):
        data = filmstrip.Dataset(archive, TRAIN)
        sampler = filmstrip.Sampler(data, length=60)  # so an image is in several batches at once
        loader = filmstrip.DataLoader(
            data, batch_size=30, sampler=sampler, seed=0, device=device, **options
        )
        next(iter(loader))  # leaves entries half filled
        return [pixels(loader), pixels(loader)], loader

    (expected, _), (cached, loader) = passes(), passes(cache=cache)
    torch.testing.assert_close(cached, expected, atol=0, rtol=0)
    before = loader.stats()
    pixels(loader)
    after = loader.stats()
    assert (after["cache_hits"] - before["cache_hits"]) / 60 == pytest.approx(share, abs=0.2)
    assert (after["bytes_read"] == before["bytes_read"]) == (share == 1)
    assert after["cache_bytes"] <= (10**9 if cache == "1GB" else cache)


def test_a_crop_reads_only_its_tiles(archive):
    def bytes_read(transform):
        loader = filmstrip.DataLoader(filmstrip.Dataset(archive, transform).subset([12]))
        list(loader)
        return loader.stats()["bytes_read"]

    assert filmstrip.Dataset(archive)[12][0].size == (200, 70)
    assert 0 < bytes_read(T.CenterCrop(8)) < bytes_read(None)


def test_varying_sizes_need_batch_size_one_or_a_collate_fn(archive, device):
    data = filmstrip.Dataset(archive)
    expected = [torch.tensor(np.asarray(image)).permute(2, 0, 1) for image, _ in data]
    singles = [images[0] for images, _ in filmstrip.DataLoader(data, device=device)]
    unbatched = [image for image, _ in filmstrip.DataLoader(data, batch_size=None, device=device)]
    (samples,) = filmstrip.DataLoader(data, batch_size=24, collate_fn=list, device=device)
    assert [label for _, label in samples] == data.targets
    for images in (singles, unbatched, [image for image, _ in samples]):
        torch.testing.assert_close(images, expected, atol=1, rtol=0, check_device=False)
    with pytest.raises(filmstrip.ArgumentError, match="batch_size=1 or a collate_fn"):
        next(iter(filmstrip.DataLoader(data, batch_size=4, device=device)))


def test_a_copy_of_the_archive_is_read_in_its_place(archive, tmp_path):
    original, duplicate = tmp_path / "original.arrow", tmp_path / "copy.arrow"
    for path in (original, duplicate):
        path.write_bytes(archive.read_bytes())
    loader = load(original, path=duplicate)
    original.write_bytes(b"")
    assert torch.equal(pixels(loader), pixels(load(archive)))


def test_a_running_loader_can_be_copied(archive):
    loader = load(archive)
    pixels(loader)
    assert torch.equal(pixels(copy.deepcopy(loader)), pixels(loader))


def test_the_first_arguments_are_benzinas():
    parameters = inspect.signature(filmstrip.DataLoader).parameters.values()
    assert " ".join(p.name for p in parameters if p.kind != p.KEYWORD_ONLY) == (
        "dataset shape path batch_size shuffle sampler batch_sampler collate_fn drop_last timeout "
        "device multibuffering seed bias_transform norm_transform warp_transform"
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"shape": 64}, "second argument .* is shape, not batch_size"),
        ({"bias_transform": 3}, "bias_transform needs shape"),
        ({"batch_size": 0}, "batch_size"),
        ({"sampler": [0]}, "sampler.*shuffle"),
        ({"timeout": -1}, "timeout .* -1"),
        ({"device": "gpu"}, "device .* 'gpu'"),
        ({"multibuffering": 0}, "multibuffering .* 0"),
        ({"seed": 1.5}, "seed .* 1.5"),
        ({"threads": 0}, "threads .* 0"),
        ({"decoder": "gpu"}, "'auto', 'nvdec', 'cpu', not 'gpu'"),
        ({"cache": "lots"}, "cache .* 'lots'"),
        ({"cache": True}, "cache .* True"),
        ({"on_error": "ignore"}, "'raise', 'skip', not 'ignore'"),
        ({"dtype": torch.int32}, "dtype .* torch.int32"),
        ({"dtype": torch.uint8}, "uint8 .* Normalize"),
        ({"memory_format": "NHWC"}, "memory_format .* 'NHWC'"),
        ({"batch_transform": T.MixUp}, "batch_transform"),
        ({"num_workers": -1}, "num_workers .* -1"),
    ],
)
def test_a_bad_argument_is_named(archive, options, message):
    with pytest.raises(filmstrip.ArgumentError, match=message):
        load(archive, **options)


def test_other_mistakes_are_named(archive, class_folder, tmp_path):
    with pytest.raises(filmstrip.ArgumentError, match=r"must be a filmstrip\.Dataset"):
        filmstrip.DataLoader(str(archive))
    filmstrip.build(class_folder / "class0", tmp_path / "other.arrow", workers=1, progress=False)
    with pytest.raises(filmstrip.ArgumentError, match=r"other\.arrow is not"):
        load(archive, path=tmp_path / "other.arrow")
    with pytest.raises(filmstrip.DeviceError, match="nvdec"):
        next(iter(load(archive, device="cpu", decoder="nvdec")))
    with pytest.raises(filmstrip.DeviceError, match="cuda:99"):
        next(iter(load(archive, device="cuda:99")))
    with pytest.raises(IndexError, match="24"):
        list(load(archive, shuffle=False, sampler=[24]))


@pytest.mark.parametrize("side", [60_000, 10**6, 10**10])
def test_an_output_too_large_for_memory_is_refused(archive, device, side):
    with pytest.raises(filmstrip.Error, match=f"{side}"):
        next(
            iter(
                load(
                    archive,
                    T.Compose([T.Resize((side, side)), T.ToTensor()]),
                    batch_size=24,
                    device=device,
                )
            )
        )


def test_bench_reports_a_rate_and_its_limit(archive):
    arguments = ["bench", str(archive), "--crop", "32", "--batch-size", "8", "--seconds", "0.1"]
    figures = json.loads(CliRunner().invoke(app, [*arguments, "--json"]).stdout)
    assert figures["images_per_second"] > 0
    assert figures["limit"] in figures["microseconds_an_image"]
    assert "limited by" in CliRunner().invoke(app, arguments).stdout


@pytest.mark.parametrize("cache", [None, "10MB"])
def test_a_new_batch_size_leaks_no_engine_and_keeps_the_cache(archive, cache):
    loader, threads = load(archive, cache=cache, device="cpu", threads=3), []
    for loader.batch_sampler.batch_size in (4, 6, 8, 12):
        list(loader)
        threads.append(len(os.listdir("/proc/self/task")))
    assert threads[-1] <= threads[0]
    assert loader.stats()["cache_hits"] == (3 * 24 if cache else 0)
    assert cache or loader.stats()["tiles"] >= 4 * 24
