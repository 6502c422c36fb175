"""Reduced levels: how they are made, which one a warp reads, and what that costs."""

import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image, ImageDraw

from filmstrip import _core
from filmstrip._archive import Archive
from filmstrip._plan import Filter, Plan
from support.archives import build, scene
from support.sources import lossless_source, make_pipeline, pyramid, warp

SIZE = 2001, 1503


@pytest.fixture(scope="module")
def archive(tmp_path_factory):
    return Archive(build([scene(8, 8)], tmp_path_factory.mktemp("levels") / "format.arrow"))


@pytest.fixture(scope="module")
def photo():
    return scene(*SIZE)


@pytest.fixture(scope="module")
def source(archive, photo):
    return lossless_source(archive, [pyramid(photo, 4)])


@pytest.fixture
def pipeline(archive):
    return make_pipeline(archive, _core.cpu_backend(0, _core.cpu_kernels()[0]))


def resized_crop(box, side, kind=Filter.BILINEAR):
    plan = Plan.identity(np.array([SIZE]))
    plan.size[:], plan.filter[:] = side, kind
    plan.window[:] = plan.visible[:] = left, top, right, bottom = box
    plan.homography[0, :2] = [[(right - left) / side, 0, left], [0, (bottom - top) / side, top]]
    return plan


@pytest.mark.parametrize("size", [(1, 1), (2, 5), (64, 48), (101, 77)])
def test_halving_is_pils_lanczos(size):
    image = np.asarray(scene(*size))
    padded = Image.fromarray(np.pad(image, ((8, 9), (8, 9), (0, 0)), "edge"))
    width, height = (-(-side // 2) for side in size)
    box = 8, 8, 8 + 2 * width, 8 + 2 * height
    theirs = np.asarray(padded.resize((width, height), Image.Resampling.LANCZOS, box), float)
    ours = _core.halve(image)
    assert ours.shape == theirs.shape
    assert np.abs(ours - theirs).max() <= 2
    assert np.array_equal(_core.halve(np.dstack([image, image[::-1, :, 0]]))[..., :3], ours)


def test_levels_of_black_on_white_keep_its_brightness():
    page = Image.new("RGB", (512, 256), "white")
    for top in range(0, 256, 16):
        ImageDraw.Draw(page).text((2, top), "The quick brown fox " * 5, "black", font_size=14)
    means = [level.mean() for level in pyramid(page, 4)]
    assert means == pytest.approx([means[0]] * 4, abs=0.3)


def test_the_level_follows_from_the_warp(archive, pipeline):
    """Each level here is flat, with its own number as its value."""
    levels = [np.full_like(each, n) for n, each in enumerate(pyramid(Image.new("RGB", SIZE), 4))]
    source = lossless_source(archive, [levels])

    def level(plan):
        (pixels,) = warp(pipeline, source, [0], plan)
        return int(pixels.max())

    def shrunk(across, down, kind=Filter.BILINEAR):
        return resized_crop((5, 5, 5 + 20 * across, 5 + 20 * down), 20, kind)

    assert [level(shrunk(n, n)) for n in (1, 7, 8, 15, 16, 32, 64)] == [0, 0, 1, 1, 2, 3, 3]
    assert level(shrunk(64, 8)) == level(shrunk(8, 64)) == 1
    assert [level(shrunk(32, 32, kind)) for kind in Filter] == [0, 3, 3, 3, 0, 2]
    plan = shrunk(16, 16)
    plan.antialias[:] = False
    assert level(plan) == 0
    plan = shrunk(16, 16)
    plan.homography[0, :2, :2] = [[12, -12], [12, 12]]
    assert level(plan) == 2
    plan = shrunk(32, 32)
    plan.homography[0, 2, 0] = 0.04  # its far side is shrunk only 10 times
    assert level(plan) == 1
    plan = shrunk(16, 16)
    plan.window[:] = 11, 11, 15, 15  # it holds no whole pixel of a smaller level
    assert level(plan) == 1


@pytest.mark.parametrize("kind", ["BILINEAR", "BICUBIC", "LANCZOS"])
def test_crops_of_levels_are_pils_crops_of_the_full_size(photo, source, pipeline, kind):
    for box in [(0, 0, *SIZE), (3, 5, 520, 600), (301, 207, 1502, 1403), (950, 401, *SIZE)]:
        (ours,) = warp(pipeline, source, [0], resized_crop(box, 96, Filter[kind]))
        theirs = np.asarray(photo.crop(box).resize((96, 96), Image.Resampling[kind]), float)
        error = ours[0].permute(1, 2, 0).numpy() - theirs
        assert 10 * np.log10(255**2 / (error**2).mean()) > 46
        assert np.abs(error).max() <= 4  # also at the edges, which cut through the levels' pixels


@pytest.mark.parametrize("side", [370, 187, 93])
def test_levels_of_lossless_fine_detail_are_within_the_table_of_differences(
    archive, pipeline, side
):
    page = Image.fromarray(np.random.default_rng(0).integers(0, 256, (*SIZE[::-1], 3), np.uint8))
    page.paste("white", (0, 0, SIZE[0], 750))
    for top in range(0, 750, 16):
        ImageDraw.Draw(page).text((2, top), "The quick brown fox " * 20, "black", font_size=14)
    source = lossless_source(archive, [pyramid(page, 4)])
    (ours,) = warp(pipeline, source, [0], resized_crop((0, 0, 1500, 1500), side))
    theirs = page.crop((0, 0, 1500, 1500)).resize((side, side), Image.Resampling.BILINEAR)
    assert np.abs(ours[0].permute(1, 2, 0).numpy() - np.asarray(theirs, float)).mean() < 0.5


def test_what_lies_outside_a_crop_does_not_show(archive, pipeline):
    for start in range(400, 408):
        image = np.full((*SIZE[::-1], 3), 255, np.uint8)
        image[start : start + 803, start : start + 803] = 0
        source = lossless_source(archive, [pyramid(image, 4)])
        plan = resized_crop((start, start, start + 803, start + 803), 48)
        (pixels,) = warp(pipeline, source, [0], plan)
        assert pixels[..., 1:-1, 1:-1].max() <= 2
        # A pixel that is cut in half brings in a quarter of white, at a seventh of the weight.
        # A corner has two such sides.
        assert pixels.max() <= 2 * 255 / 4 / 7


def test_views_cost_no_more_together_than_alone(source, pipeline):
    boxes = [(0, 0, 64, 64), (1900, 1400, 1964, 1464), (0, 0, *SIZE), (900, 700, 1200, 1000)]
    plans = [resized_crop(box, 32) for box in boxes]
    alone = [warp(pipeline, source, [0], plan)[0] for plan in plans]
    read = pipeline.stats()["bytes_read"]
    assert read < source.extent(0)[1] / 10
    assert all(map(torch.equal, warp(pipeline, source, [0], *plans), alone))
    assert pipeline.stats()["bytes_read"] == 2 * read


def test_the_cache_serves_random_patches_of_images_of_moderate_size(archive, source):
    cached = make_pipeline(archive, _core.cpu_backend(0, _core.cpu_kernels()[0]), 2**30)
    for at in (0, 500, 1000):
        warp(cached, source, [0], resized_crop((at, at, at + 64, at + 64), 64))
    assert cached.stats()["cache_hits"] == 2


def test_the_cache_keeps_what_crops_read_and_not_a_large_full_size(archive, photo, pipeline):
    source = lossless_source(archive, [pyramid(photo.crop((0, 0, 2400, 1800)), 4)])
    cached = make_pipeline(archive, _core.cpu_backend(0, _core.cpu_kernels()[0]), 2**30)

    def hits(box):
        before, plan = cached.stats()["cache_hits"], resized_crop(box, 32)
        assert torch.equal(warp(cached, source, [0], plan)[0], warp(pipeline, source, [0], plan)[0])
        return cached.stats()["cache_hits"] - before

    assert [hits((0, 0, 1100, 1100)), hits((900, 400, *SIZE))] == [0, 1]
    patches = [(800, 800, 864, 864), (100, 100, 164, 164)]
    assert [hits(box) for box in patches * 2] == [0, 0, 1, 0]
    assert cached.stats()["cache_bytes"] < 3 * 2400 * 1800 / 30


def test_a_large_streamed_image_is_mapped_and_outlasts_its_eviction(tmp_path):
    data = np.random.default_rng(0).bytes(2**20)
    (entry := tmp_path / "entry").write_bytes(data)
    cached = _core.PathSource(bytes(entry))
    large, small, beyond = _core.read_pieces(
        [(cached, 5, 2**19), (cached, 7, 9), (cached, 1, 2**20)]
    )
    if sys.platform == "linux":
        assert Path("/proc/self/maps").read_text().count(str(entry)) == 1
    entry.unlink()
    assert (bytes(large), bytes(small), beyond) == (data[5 : 5 + 2**19], data[7:16], None)
