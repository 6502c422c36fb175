"""Lossless tiles: the encoder against another reader, and every decoder against the source."""

import io

import numpy as np
import pytest
import torch
from PIL import Image, ImageDraw

from filmstrip import ArgumentError, _core
from filmstrip._archive import Archive
from filmstrip._plan import Filter, Plan
from support.archives import build, scene
from support.lossless import read_image
from support.sources import lossless_source, make_pipeline, warp

KERNELS = pytest.mark.parametrize("kernel", _core.cpu_kernels())


def drawing(width, height):
    image, rng = Image.new("RGB", (width, height), "ivory"), np.random.default_rng(0)
    draw = ImageDraw.Draw(image)
    for _ in range(12):
        box = np.sort(rng.integers((width, height), size=(2, 2)), axis=0).ravel().tolist()
        draw.ellipse(box, tuple(rng.integers(256, size=3).tolist()), "black")
        draw.text(box[:2], "Figure 1: the quick brown fox", "navy")
    return image


def growing_noise(width, height):
    """From none to the whole range, for every number of bits."""
    reach = np.geomspace(0.3, 400, width)[:, None]
    return (np.random.default_rng(0).random((height, width, 3)) * reach % 256).astype(np.uint8)


IMAGES = [
    np.asarray(image)
    for image in (
        scene(1, 1),
        scene(32, 32),
        scene(17, 70).convert("L").convert("RGB"),
        scene(273, 67),
        drawing(300, 90),
        growing_noise(400, 9),
    )
]


@pytest.fixture(scope="module")
def archive(tmp_path_factory):
    return Archive(build([scene(8, 8)], tmp_path_factory.mktemp("lossless") / "format.arrow"))


def test_another_reader_gets_the_source_back():
    seen = set()
    for image in IMAGES:
        data, lengths, crcs = _core.encode_lossless(image, 256, 32)
        assert np.array_equal(read_image(data, lengths, image.shape[1::-1], (256, 32), seen), image)
        assert crcs[-1] == _core.crc32c(data[-int(lengths[-1]) :])
        fourth = np.dstack([image, image[::-1, ::-1, 0]])
        assert _core.encode_lossless(fourth, 256, 32)[0] == data
    assert len(seen) == 4 + 16  # every predictor and every code


@KERNELS
@pytest.mark.parametrize("kind", Filter)
def test_a_warp_that_does_not_resample_gives_the_sources_values(archive, kernel, kind):
    source = lossless_source(archive, [[image] for image in IMAGES])
    pipeline = make_pipeline(archive, _core.cpu_backend(0, kernel))
    _core.take_kernels_run()
    for row, image in enumerate(IMAGES):
        height, width, _ = image.shape
        left, top = width // 3, height // 2
        whole, crop, turned = (Plan.identity(source.sizes[[row]]) for _ in range(3))
        crop.size[:] = (width + 1) // 2, (height + 2) // 3
        crop.homography[0, :2] = [[-1, 0, left + crop.size[0, 0]], [0, 1, top]]
        turned.size[:], turned.homography[0, :2] = (height, width), [[0, 1, 0], [1, 0, 0]]
        cropped = image[top:, left:][: crop.size[0, 1], : crop.size[0, 0]][:, ::-1]
        for plan, expected in ((whole, image), (crop, cropped), (turned, image.swapaxes(0, 1))):
            plan.filter[:], plan.dtype = kind, torch.float32
            (ours,) = warp(pipeline, source, [row], plan)
            assert np.array_equal(ours[0].permute(1, 2, 0), expected)
    assert ("parse", kernel) in _core.take_kernels_run()


def test_a_colour_matrix_acts_on_the_ycbcr_of_the_pixels(archive):
    source = lossless_source(archive, [[IMAGES[3]]])
    plan = Plan.identity(source.sizes)
    plan.colour[:], plan.dtype = np.eye(3, 4), torch.float32
    (ours,) = warp(make_pipeline(archive, _core.cpu_backend(0, "reference")), source, [0], plan)
    theirs = np.asarray(Image.fromarray(IMAGES[3]).convert("YCbCr"))
    assert np.abs(ours[0].permute(1, 2, 0).numpy() - theirs).max() < 1.1  # PIL truncates


def test_all_forms_agree_on_spoilt_tiles(archive):
    rng, outcomes = np.random.default_rng(0), set()
    pipelines = [make_pipeline(archive, _core.cpu_backend(0, each)) for each in _core.cpu_kernels()]

    def spoil(tile):
        at, byte = rng.integers(1, len(tile)), rng.bytes(1)
        return (tile[:at], tile + byte, *[tile[:at] + byte + tile[at + 1 :]] * 4)[rng.integers(6)]

    for image in [IMAGES[1], IMAGES[4][:30, :200]] * 100:
        source = lossless_source(archive, [[image]], spoil)
        first, *others = (
            warp(each, source, [0], Plan.identity(source.sizes)) for each in pipelines
        )
        outcomes.add(type(first))
        if isinstance(first, dict):
            assert [first, *others] == [{0: "a lossless tile is not valid"}] * len(pipelines)
        else:
            assert all(torch.equal(first[0], other[0]) for other in others)
    assert outcomes == {dict, list}


@pytest.mark.parametrize(
    ("image", "most"),
    [
        (scene(500, 375), 1.1),
        (scene(500, 375).convert("L"), 1.25),
        (drawing(500, 375), 2.5),
        (Image.new("RGB", (500, 375), "teal"), 1.25),
    ],
    ids=["photo", "grey", "drawn", "flat"],
)
def test_sizes_against_png(image, most):
    image.save(png := io.BytesIO(), "PNG")
    data = _core.encode_lossless(np.asarray(image.convert("RGB")), 256, 32)[0]
    assert len(data) <= most * png.tell()


@pytest.mark.parametrize("shape", [(4, 4), (4, 4, 2), (4, 4, 5), (0, 4, 3)])
def test_arrays_that_are_no_images_are_refused(shape):
    with pytest.raises(ArgumentError, match="shape"):
        _core.encode_lossless(np.zeros(shape, np.uint8), 256, 32)
    with pytest.raises(ArgumentError, match="shape"):
        _core.halve(np.zeros(shape, np.uint8))
