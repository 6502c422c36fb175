"""The shipped GPU path, under the stand-in, gives the CPU path's batches."""

import numpy as np
import pytest
import torch
from torch.utils.data import ConcatDataset

import filmstrip
from filmstrip import transforms as T
from standin.driver import NOT_SUPPORTED, Fault
from standin.loaders import RECIPES, assert_same, cpu_epoch, epoch, make_loader, plug_in_gpu
from support.archives import build, scene


@pytest.fixture(scope="module")
def other_formats(tmp_path_factory):
    """Wide and tall tiles, with images from one pixel to many strips."""
    folder = tmp_path_factory.mktemp("formats")
    images = [scene(*size) for size in [(1, 1), (333, 501), (16, 4000), (700, 600), (32, 32)]]
    return [
        build(images, folder / "wide.arrow", size=0),
        build(images[:3], folder / "tall.arrow", size=160, tile_height=160),
    ]


@pytest.mark.parametrize("recipe", RECIPES)
def test_nvdec_gives_the_cpus_batches(driver, archive, recipe):
    plug_in_gpu(driver)
    transform, options, tolerance = RECIPES[recipe]
    loader = make_loader(archive, transform, decoder="nvdec", **options)
    assert_same(epoch(loader), cpu_epoch(archive, transform, **options), tolerance)
    assert (loader.backend.decoder, loader.backend.warp) == ("nvdec", "cuda")
    assert loader.stats()["nvdec_tiles"] == loader.stats()["tiles"] > 0


def test_cpu_decoding_with_the_cuda_warp_needs_no_video_library(driver, archive):
    plug_in_gpu(driver)
    driver.hide_library("libnvcuvid.so.1")
    loader = make_loader(archive, decoder="cpu", threads=2)
    assert_same(epoch(loader), cpu_epoch(archive))
    assert str(loader.backend) == "cpu decode, cuda warp: decoder='cpu'"


def test_threads_beyond_the_engines_decode_on_the_cpu(driver, archive):
    plug_in_gpu(driver)
    loader = make_loader(archive, threads=5)
    assert_same(epoch(loader), cpu_epoch(archive))
    assert "3 of the threads" in loader.backend.reason


@pytest.mark.parametrize("decoder", ["nvdec", "cpu"])
def test_archives_of_several_formats_and_odd_sizes_share_batches(
    driver, archive, other_formats, decoder
):
    plug_in_gpu(driver, self_check=True)
    whole = T.Compose([T.Resize((20, 28)), T.PILToTensor()])
    data = ConcatDataset([filmstrip.Dataset(path, whole) for path in (archive, *other_formats)])
    options = {"batch_size": 11, "shuffle": True, "seed": 0}
    actual = epoch(filmstrip.DataLoader(data, decoder=decoder, **options))
    assert_same(actual, epoch(filmstrip.DataLoader(data, device="cpu", **options)))


@pytest.fixture(scope="module")
def mixed(tmp_path_factory):
    """JPEG and PNG files in turn, the largest with reduced levels."""
    folder = tmp_path_factory.mktemp("mixed")
    (folder / "files/0").mkdir(parents=True)
    sizes = [(300, 200), (21, 20), (530, 1030), (1030, 530), (150, 333), (32, 32), (200, 130)]
    for number, size in enumerate(sizes):
        scene(*size, number).save(folder / f"files/0/{number}.{'png' if number % 2 else 'jpg'}")
    return build(folder / "files", folder / "mixed.arrow", qp=None)


@pytest.mark.parametrize(
    "options", [{}, {"threads": 3}, {"cache": "1GB"}, {"decoder": "cpu"}], ids=str
)
def test_lossless_tiles_and_levels_share_batches_with_h265(driver, mixed, options):
    plug_in_gpu(driver)
    transform = T.MultiView([RECIPES["rotated"][0], T.Compose([T.CenterCrop(20), T.PILToTensor()])])
    loader, plain = (
        make_loader(mixed, transform, **options),
        make_loader(mixed, transform, device="cpu"),
    )
    for _ in range(2):
        assert_same(epoch(loader), epoch(plain))
    assert loader.backend.decoder == options.get("decoder", "nvdec")
    assert driver.tallies("launched.").keys() >= {"place_tiles", "copy_tiles"}
    assert (loader.stats()["nvdec_tiles"] > 0) == (loader.backend.decoder == "nvdec")


def test_a_lossless_archive_is_exact_and_needs_no_video_library(driver, tmp_path):
    plug_in_gpu(driver)
    driver.hide_library("libnvcuvid.so.1")
    images = [scene(273, 35, seed) for seed in range(5)]
    path = build(images, tmp_path / "lossless.arrow", lossless=True)
    loader = filmstrip.DataLoader(
        filmstrip.Dataset(path, T.PILToTensor(), columns=("index",)), batch_size=5
    )
    ((pixels, _),) = epoch(loader)
    assert pixels.equal(torch.from_numpy(np.stack(images)).permute(0, 3, 1, 2))
    assert str(loader.backend) == "cpu decode, cuda warp: all the images are lossless"


def test_a_batchs_indices_choose_images_though_they_are_on_the_gpu(driver, archive):
    plug_in_gpu(driver)
    loader = make_loader(archive)
    _, labels, indices = next(iter(loader))
    assert loader.dataset.subset(indices).targets == labels.tolist()
    assert loader.dataset[indices[3]][1:] == (labels[3].item(), indices[3].item())


def test_real_photos_come_out_as_on_the_cpu(driver, photos_archive):
    plug_in_gpu(driver, strip_rows=2048, self_check=True)
    options = {"batch_size": 32, "shuffle": False, "sampler": range(0, 160, 5)}
    transform = T.Compose([T.RandomResizedCrop(112), T.PILToTensor()])
    actual = epoch(make_loader(photos_archive, transform, decoder="nvdec", **options))
    assert_same(actual, cpu_epoch(photos_archive, transform, **options))


@pytest.mark.parametrize(("decoder", "cache"), [("nvdec", "1GB"), ("nvdec", 10**5), ("cpu", "1GB")])
def test_the_cache_on_the_device_changes_no_batch(driver, archive, decoder, cache):
    plug_in_gpu(driver)
    cached, plain = (
        make_loader(archive, decoder=decoder, cache=cache),
        make_loader(archive, device="cpu"),
    )
    for _ in range(2):
        assert_same(epoch(cached), epoch(plain))
    hits = cached.stats()["cache_hits"]
    assert hits == 24 if cache == "1GB" else 0 < hits < 24


@pytest.mark.parametrize(
    "settings",
    [
        {"hostile_parser": 1},
        {"min_surfaces": 20},
        {"engines": 0},
        {"engines": 7},
        {"graph_capture": 1},
    ],
    ids=str,
)
def test_drivers_of_every_temper_give_the_same_batches(driver, archive, settings):
    plug_in_gpu(driver)
    driver.set(**settings)
    assert_same(epoch(make_loader(archive, decoder="nvdec")), cpu_epoch(archive))


def test_a_driver_need_not_report_status(driver, archive):
    plug_in_gpu(driver)
    driver.inject("cuvidGetDecodeStatus", Fault.FAIL_ALWAYS, result=NOT_SUPPORTED)
    assert_same(epoch(make_loader(archive, decoder="nvdec")), cpu_epoch(archive))


def test_polling_stops_if_status_changes_only_at_the_map(driver, archive):
    plug_in_gpu(driver)
    driver.set(status_waits_for_map=1, engines=1)
    loader = make_loader(archive, decoder="nvdec")
    assert_same(epoch(loader), cpu_epoch(archive))
    before = driver.tallies("calls.")
    epoch(loader)
    calls = driver.tallies("calls.") - before
    assert calls["cuvidGetDecodeStatus"] == calls["cuvidMapVideoFrame64"] > 0
