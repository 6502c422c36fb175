"""The encoder: what it means to write against what three decoders read, and its limits."""

import hashlib
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from filmstrip import ArgumentError, _core
from filmstrip._archive import Archive
from support.archives import scene
from support.decoders import decode_alone, libavcodec, libde265, tiles_of
from support.tiles import (
    FORMS,
    KINDS,
    decode,
    hard_pixels,
    native,
    noise,
    own_encoder,
    photo,
)
from support.x265 import X265

EFFORTS = pytest.mark.parametrize("effort", ["normal", "fast"])
VECTOR_FORMS = [form for form in FORMS if form != "reference"]
RELEASED = Path(__file__).parents[1] / "released"
MAX_BLOCK_BITS = 20480


def joined(planes, count=1):
    """The planes of a strip of `count` tiles, in the shape that the encoder gives."""
    width = planes[0].shape[1]
    return np.hstack([plane.reshape(count, -1) for plane in planes]).reshape(count, -1, width)


def assert_decodes_to(tile_format, tiles, expected):
    """Alone and in a strip, by every decoder."""
    strip = native(tile_format).splice(tiles, len(tiles) * tile_format.height)
    for decoder in (libavcodec, libde265):
        alone = [joined(decode_alone(tile_format, tile, decoder))[0] for tile in tiles]
        assert np.array_equal(alone, expected), decoder.__name__
        assert np.array_equal(joined(decoder(strip), len(tiles)), expected), decoder.__name__
    for form in FORMS:
        actual = [joined(planes)[0] for planes in decode(tile_format, tiles, form)]
        assert np.array_equal(actual, expected), form


def assert_exact(pixels, qp, effort, **limits):
    """Every form writes the same tiles, and they decode to its reconstruction. Gives both."""
    _, rows, width = pixels.shape
    size = width, rows * 2 // 3
    encoder, tile_format = own_encoder(*size, qp, effort, **limits)
    tiles, reconstruction = encoder.encode_tiles(pixels)
    for form in VECTOR_FORMS[1:]:
        other = own_encoder(*size, qp, effort, form, **limits)[0].encode_tiles(pixels)
        assert other[0] == tiles, form
        assert np.array_equal(other[1], reconstruction), form
    assert_decodes_to(tile_format, tiles, reconstruction)
    return tiles, reconstruction


def mean_squared_errors(pixels, reconstruction):
    return np.mean((pixels.astype(float) - reconstruction) ** 2, axis=(1, 2))


@EFFORTS
def test_every_qp_is_exact_and_as_close_as_its_step_allows(effort):
    for qp in range(10, 52):
        pixels = hard_pixels(96, 32 if qp % 3 else 64, seed=qp)
        _, reconstruction = assert_exact(pixels, qp, effort)
        step = 2 ** ((qp - 4) / 6)
        assert mean_squared_errors(pixels, reconstruction).max() < step**2 / 6 + 0.2, qp


def test_every_width_and_height_is_exact():
    rng = np.random.default_rng(0)
    sides = range(32, 513, 32)
    sizes = [*((side, 64) for side in sides), *((32, side) for side in sides), (512, 512)]
    for seed, size in enumerate(sizes):
        pixels = hard_pixels(*size, rng.choice(KINDS, 2), seed)
        assert_exact(pixels, int(rng.integers(10, 52)), ["normal", "fast"][seed % 2])


@EFFORTS
@pytest.mark.parametrize("qp", [10, 20, 32])
def test_photos_are_exact(real_data, qp, effort):
    encoder, _ = own_encoder(256, 32, qp, effort)
    files = sorted(real_data.glob("photos/*/*"))[qp::20]
    tiles = np.vstack([encoder.cut(np.asarray(Image.open(f).convert("RGB")), False) for f in files])
    assert_exact(np.random.default_rng(qp).permutation(tiles)[:64], qp, effort)


def rgb(width, height, seed=0):
    return np.asarray(scene(width, height, seed).convert("RGB"))


def random_rgb(width, height, seed=0):
    """Integers alone, so that it is the same everywhere: blocks, slopes and noise."""
    y, x, band = np.indices((height, width, 3))
    hashed = ((x * 7919 + y * 104729 + band * 1299709 + seed) ** 2 % 65521) % (1 + x // 4)
    return ((x // 24 * 40 + y // 20 * 70 * band + (x + 2 * y) // 3 + hashed) % 256).astype(np.uint8)


def test_the_version_names_the_output():
    """If this fails, raise Encoder::kVersion, and write both here."""
    image = random_rgb(301, 99)
    for form in VECTOR_FORMS:
        digest = hashlib.sha256()
        for effort in ("normal", "fast"):
            for qp in (10, 20, 35, 51):
                encoder, _ = own_encoder(64, 64, qp, effort, form)
                ((data, _, _),) = encoder.encode([image], [qp == 20])
                digest.update(encoder.parameter_sets + encoder.filler + data)
        assert (_core.Encoder.VERSION, digest.hexdigest()[:16]) == (2, "3745131d20db9f23"), form


@pytest.mark.parametrize("form", VECTOR_FORMS)
def test_an_images_bytes_depend_on_nothing_else(form):
    encoder, _ = own_encoder(64, 32, 22, kernel=form)
    sizes = [(1, 1), (200, 150), (33, 65), (64, 32), (3, 300), (130, 131)]
    images = [rgb(*size, seed) for seed, size in enumerate(sizes)]
    transposed = [False, False, True, False, True, False]
    _core.take_kernels_run()
    with ThreadPoolExecutor(3) as threads:
        alone = threads.map(lambda one, turn: encoder.encode([one], [turn])[0], images, transposed)
    assert _core.take_kernels_run() == {("encode", form)}
    together = encoder.encode(images[::-1], transposed[::-1])[::-1]
    for image, turn, one, other in zip(images, transposed, alone, together, strict=True):
        tiles, _ = encoder.encode_tiles(encoder.cut(image, turn))
        for data, lengths, crcs in (one, other):
            assert data == b"".join(tiles)
            assert lengths.tolist() == list(map(len, tiles))
            assert crcs.tolist() == list(map(_core.crc32c, tiles))
    assert encoder.encode([], []) == []


def test_other_threads_run_meanwhile():
    encoder, _ = own_encoder(256, 64, 22)
    images, done = [rgb(512, 512)] * 20, []
    thread = threading.Thread(target=lambda: done.append(encoder.encode(images, [False] * 20)))
    _core.take_kernels_run()
    thread.start()
    sightings = 0
    while not done:
        sightings += bool(_core.take_kernels_run())
    assert sightings > 1


def planes_by_pil(image):
    """Full-range BT.601, with chroma halved by Lanczos' filter, from repeated edges."""
    matrix = [[0.299, 0.587, 0.114], [-0.168736, -0.331264, 0.5], [0.5, -0.418688, -0.081312]]
    luma, *chroma = np.einsum("pb,yxb->pyx", matrix, image).astype(np.float32)
    planes = [luma]
    for plane in chroma:
        padded = Image.fromarray(np.pad(plane + 128, [(8, 8 + n % 2) for n in luma.shape], "edge"))
        halved = padded.resize([side // 2 for side in padded.size], Image.Resampling.LANCZOS)
        planes.append(np.asarray(halved)[4:-4, 4:-4].clip(0, 255))
    return planes


@pytest.mark.parametrize("transposed", [False, True])
@pytest.mark.parametrize("size", [(1, 1), (2, 5), (64, 32), (131, 77), (65, 200)], ids=str)
def test_images_are_converted_padded_and_cut(size, transposed):
    rng = np.random.default_rng(0)
    image = rgb(*size).copy()
    image[:40] = loud_noise(rng, image[:40].shape)
    expected = []
    for plane, (width, height) in zip(
        planes_by_pil(image), [(64, 32), (32, 16), (32, 16)], strict=True
    ):
        plane = plane.T if transposed else plane
        plane = np.pad(plane, [(0, -len(plane) % height), (0, -plane.shape[1] % width)], "edge")
        tiles = plane.reshape(-1, height, plane.shape[1] // width, width).swapaxes(1, 2)
        expected.append(tiles.reshape(-1, height * width))
    with_a_fourth_band = np.dstack([image, noise(rng, size[::-1]).astype(np.uint8)])
    cuts = [
        own_encoder(64, 32, 22, kernel=form)[0].cut(each, transposed)
        for form in VECTOR_FORMS
        for each in (image, with_a_fourth_band)
    ]
    assert all(np.array_equal(cut, cuts[0]) for cut in cuts)
    assert np.abs(cuts[0].reshape(len(cuts[0]), -1) - np.hstack(expected)).max() < 0.65


def loud_noise(rng, shape):
    return 255 * rng.integers(2, size=shape)


@EFFORTS
def test_noise_at_the_lowest_qp_keeps_within_a_blocks_bits_and_a_strips_bytes(effort):
    blocks, _ = assert_exact(hard_pixels(32, 32, [noise, loud_noise] * 4), 10, effort)
    assert MAX_BLOCK_BITS / 2 < 8 * max(map(len, blocks)) <= MAX_BLOCK_BITS
    encoder, tile_format = own_encoder(512, 512, 10, effort)
    tiles, _ = encoder.encode_tiles(hard_pixels(512, 512, [loud_noise]))
    # A.4.2, for level 5.1 of the High tier.
    assert len(native(tile_format).splice(tiles, 512)) <= 1.5 * 534_773_760 / 300 / 4


def test_a_tile_with_a_block_over_the_limit_is_coded_more_coarsely_and_alone():
    pixels = hard_pixels(32, 32, [photo, noise, photo, loud_noise])
    free, _ = assert_exact(pixels, 10, "normal")
    limited, _ = assert_exact(pixels, 10, "normal", max_block_bits=9000)
    assert limited[::2] == free[::2]
    for before, after in zip(free[1::2], limited[1::2], strict=True):
        assert 8500 < 8 * len(after) <= 9000 + 64 < 8 * len(before)


@pytest.mark.parametrize("path", sorted(RELEASED.glob("*/*.arrow")), ids=lambda p: p.name)
def test_tiles_mix_with_the_releases_of_normal_effort(path):
    archive = Archive(path)
    old = archive.header.tile_format
    encoder, new = own_encoder(old.width, old.height, 30, "fast")
    same = native(new).meaning == native(old).meaning
    assert same == (archive.header.settings["effort"] == "normal")
    if same:
        tiles, expected = encoder.encode_tiles(hard_pixels(old.width, old.height, KINDS[:4]))
        tiles += tiles_of(archive, 0)
        expected = np.vstack([expected, *(joined(decode_alone(old, tile)) for tile in tiles[4:])])
        for tile_format in (old, new):
            assert_decodes_to(tile_format, tiles, expected)


def test_formats_of_other_sizes_mean_something_else():
    sizes = [(64, 32), (32, 64), (64, 64)]
    assert len({native(own_encoder(*size, 22)[1]).meaning for size in sizes}) == 3


def test_it_takes_about_the_bytes_of_x265_at_like_error():
    pixels = hard_pixels(256, 64, [photo] * 8)
    tiles, reconstruction = own_encoder(256, 64, 22)[0].encode_tiles(pixels)
    x265 = X265(256, 64, 22)
    others = list(map(x265.encode, pixels))
    decoded = np.vstack([joined(decode_alone(x265.tile_format, tile)) for tile in others])
    errors = [mean_squared_errors(pixels, each).mean() for each in (reconstruction, decoded)]
    assert errors[0] < 1.1 * errors[1]
    assert sum(map(len, tiles)) < 1.1 * sum(map(len, others))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((0, 64, 22, "normal"), "multiples of 32, up to 512, not 0"),
        ((256, 48, 22, "normal"), "not 48"),
        ((544, 64, 22, "normal"), "not 544"),
        ((256, 64, 9, "normal"), "from 10 to 51, not 9"),
        ((256, 64, 52, "normal"), "not 52"),
        ((256, 64, 22, "slow"), "'slow', only: normal, fast"),
    ],
)
def test_bad_options_are_named(arguments, message):
    with pytest.raises(ArgumentError, match=message):
        own_encoder(*arguments)


def test_bad_images_are_refused():
    encoder, _ = own_encoder(32, 32, 22)
    for shape in [(8, 8), (8, 8, 2), (8, 8, 5), (0, 8, 3)]:
        with pytest.raises(ArgumentError, match=r"\(height, width, 3 or 4\), not"):
            encoder.encode([np.zeros(shape, np.uint8)], [False])
    with pytest.raises(TypeError):
        encoder.encode([np.zeros((8, 8, 3), np.uint16)], [False])
    with pytest.raises(ArgumentError, match="an entry for each image"):
        encoder.encode([rgb(8, 8)], [])
