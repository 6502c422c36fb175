"""The CPU's decoder: each form against two other decoders, and against bad bytes."""

import ctypes
import platform
import subprocess
import sys

import av
import numpy as np
import pyarrow as pa
import pytest
import torch

import filmstrip
from filmstrip import _core
from filmstrip import transforms as T
from filmstrip._archive import Archive, TileFormat
from filmstrip._archive.kinds import Codec
from filmstrip._archive.writer import write_archive
from support.decoders import decode_alone, libavcodec, libde265, tiles_of
from support.tiles import FORMS, KINDS, decode, hard_tiles, mutated, native, photo

EFFORTS = pytest.mark.parametrize("effort", ["normal", "fast"])
INVALID = "a tile is not valid H.265"


def comparable(outcome):
    return outcome if isinstance(outcome, str) else [plane.tobytes() for plane in outcome]


def assert_exact(tile_format, tiles, copies=1):
    """Copies fill the lanes, which a few tiles would leave to scalar code."""
    expected = [comparable(decode_alone(tile_format, tile, libavcodec)) for tile in tiles]
    assert expected == [comparable(decode_alone(tile_format, tile, libde265)) for tile in tiles]
    for form in FORMS:
        times = 1 if form == "reference" else copies
        actual = map(comparable, decode(tile_format, tiles * times, form))
        wrong = [at for at, planes in enumerate(actual) if planes != expected[at % len(tiles)]]
        assert not wrong, f"{form} differs"


@pytest.mark.slow
def test_photos_are_bit_exact(photos_archive):
    archive = Archive(photos_archive)
    rows = np.flatnonzero(archive.array("tiles.codec") == Codec.H265).tolist()
    assert len(rows) > 0.9 * len(archive)  # the smallest photos are lossless
    tiles = [tile for row in rows for tile in tiles_of(archive, row)]
    assert_exact(archive.header.tile_format, tiles)


@EFFORTS
def test_every_qp_is_bit_exact(effort):
    for qp in range(10, 52):
        assert_exact(*hard_tiles(160, 32 if qp % 3 else 64, qp, effort, seed=qp), copies=6)


@EFFORTS
def test_every_width_and_height_is_bit_exact(effort):
    rng = np.random.default_rng(0)
    sizes = [(width, 64) for width in range(160, 513, 32)]
    sizes += [(160, height) for height in range(32, 513, 32)]
    for seed, size in enumerate([*sizes, (512, 512)]):
        kinds = [KINDS[seed % len(KINDS)]]
        assert_exact(*hard_tiles(*size, int(rng.integers(10, 52)), effort, kinds, seed), copies=6)


@pytest.mark.parametrize("count", [1, 3, 4, 8, 9, 16, 17, 32, 33])
def test_any_number_of_tiles_at_once_gives_the_same(count):
    tile_format, tiles = hard_tiles(160, 32, 20, kinds=(KINDS * 5)[:count], seed=count)
    assert_exact(tile_format, tiles)


@pytest.mark.skipif(platform.machine() != "x86_64", reason="only x86's forms decode with floats")
@pytest.mark.parametrize("mode", [0x400, 0x800, 0xC00], ids=["down", "up", "to zero"])
def test_the_programs_rounding_mode_changes_nothing_and_is_kept(mode):
    tile_format, tiles = hard_tiles(160, 32, 22)
    expected = [comparable(decode_alone(tile_format, tile)) for tile in tiles]
    libm = ctypes.CDLL("libm.so.6")
    for form in FORMS:
        libm.fesetround(mode)
        try:
            before = np.float32(1) / np.float32([3, -3, 10])
            actual = decode(tile_format, tiles, form)
            after = np.float32(1) / np.float32([3, -3, 10])
        finally:
            libm.fesetround(0)
        assert list(map(comparable, actual)) == expected, form
        assert before.tolist() == after.tolist() != (1 / np.float32([3, -3, 10])).tolist()


@EFFORTS
def test_all_forms_agree_on_bad_bytes_and_spare_the_tiles_beside_them(effort):
    rng = np.random.default_rng(0)
    tile_format, good = hard_tiles(160, 32, 26, effort)
    tiles = [each for _ in range(40) for tile in good for each in (mutated(tile, rng), tile)]
    expected = list(map(comparable, decode(tile_format, tiles, "reference")))
    assert expected[1::2] == [comparable(decode_alone(tile_format, tile)) for tile in good] * 40
    assert 150 < expected.count(INVALID) < 280
    for form in FORMS[:-1]:
        assert list(map(comparable, decode(tile_format, tiles, form))) == expected, form


def encoded_with(options, width=160, pixel_format="yuv420p"):
    """A tile that no builder writes."""
    codec = av.CodecContext.create("libx265", "w")
    codec.width, codec.height, codec.pix_fmt = width, 64, pixel_format
    usual = "keyint=1:ctu=32:wpp=0:bframes=0:info=0:log-level=none:pools=none:sao=0:no-deblock=1"
    codec.options = {"x265-params": f"{usual}:qp=24:{options}"}
    pixels = photo(np.random.default_rng(0), (96, width))
    frame = av.VideoFrame.from_ndarray(pixels, format="yuv420p").reformat(format=pixel_format)
    (packet,) = [*codec.encode(frame), *codec.encode(None)]
    sets, _, tile = bytes(packet).rpartition(b"\0\0\1")
    return TileFormat(width, 64, sets, tile), tile


@pytest.mark.parametrize(
    ("options", "feature"),
    [
        ("sao=1", "without SAO"),
        ("deblock=1", "without deblocking"),
        ("tskip=1", "without transform skip"),
        ("tu-intra-depth=2", "without transform trees"),
        ("max-tu-size=16", "with transforms of 4 to 32"),
        ("ctu=64", "in coding tree blocks of 32"),
        ("scaling-list=default", "without scaling lists"),
        ("cu-lossless=1", "without lossless blocks"),
        ("crf=24:aq-mode=1", "without QP deltas"),
    ],
)
def test_other_features_are_refused_by_name(options, feature):
    tile_format, _ = encoded_with(options)
    with pytest.raises(ValueError, match=feature):
        native(tile_format)


@pytest.mark.parametrize(
    "options",
    ["cbqpoffs=-7:crqpoffs=9", "strong-intra-smoothing=0", "signhide=0", "min-cu-size=16"],
)
def test_choices_in_the_parameter_sets_are_read_and_not_assumed(options):
    tile_format, tile = encoded_with(options)
    assert_exact(tile_format, [tile], copies=6)


def test_a_split_that_x265_never_makes_is_named():
    tile_format, (tile,) = hard_tiles(160, 32, 26, "fast", [photo])
    tiles = [tile[:6] + np.random.default_rng(seed).bytes(9000) for seed in range(20)]
    for form in FORMS:
        assert any("larger than 8x8" in fault for fault in decode(tile_format, tiles, form))


def test_tiles_larger_than_any_builder_writes_are_refused():
    tile_format, tile = encoded_with("ctu=32", width=544)
    with pytest.raises(ValueError, match="sides of at most 512"):
        _core.TileSource(
            None, 0, native(tile_format), [0], [[1, 1]], [0], [0, 1], [len(tile)], [0], [0], [1]
        )


@pytest.fixture
def forged(archive, tmp_path):
    """Image 5's first tile is cut short, under checksums that hold."""
    source = Archive(archive)
    rows = pa.ipc.open_file(archive).read_all().to_pylist()
    first, *others = tiles_of(source, 5)
    tiles = [first[:20], *others]
    rows[5] |= {"tiles": b"".join(tiles), "tile_lengths": [len(tile) for tile in tiles]}
    rows[5]["tile_crcs"] = [_core.crc32c(tile) for tile in tiles]
    table = pa.Table.from_pylist(rows, pa.ipc.open_file(archive).schema)
    write_archive(tmp_path / "f.arrow", source.header, table.schema, lambda _: table.to_batches())
    return tmp_path / "f.arrow"


def load(archive, device, **options):
    data = filmstrip.Dataset(archive, T.Resize((40, 40)))
    return filmstrip.DataLoader(data, device=device, **{"batch_size": 4, "threads": 1, **options})


@pytest.mark.parametrize("form", FORMS)
def test_a_tile_that_does_not_decode_spoils_only_its_image(archive, forged, form, monkeypatch):
    monkeypatch.setenv("FILMSTRIP_CPU_KERNEL", form)
    batches = iter(load(forged, "cpu", batch_size=1, multibuffering=8))
    for index, (expected, _) in enumerate(load(archive, "cpu", batch_size=1)):
        if index == 5:
            with pytest.raises(filmstrip.ArchiveError, match=f"image 5 .*{INVALID}"):
                next(batches)
        else:
            assert torch.equal(next(batches)[0], expected)
    with pytest.raises(filmstrip.ArchiveError, match="image 5"):
        filmstrip.Dataset(forged)[5]


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("route", ["loader", "item", "extract"])
def test_forcing_a_form_changes_the_code_that_runs(archive, route, form, monkeypatch, tmp_path):
    monkeypatch.setenv("FILMSTRIP_CPU_KERNEL", form)
    _core.take_kernels_run()
    if route == "loader":
        list(load(archive, "cpu"))
    elif route == "item":
        filmstrip.Dataset(archive)[0]
    else:
        filmstrip.extract(archive, tmp_path / "images", progress=False)
    has_vectors = "avx2" in FORMS or platform.machine() in ("aarch64", "arm64")
    reconstruction = form if has_vectors else "reference"
    expected = {("parse", form), ("reconstruct", reconstruction), ("warp", form)}
    assert _core.take_kernels_run() == expected


def test_loading_does_not_import_pyav(archive):
    script = f"""
import sys, filmstrip
data = filmstrip.Dataset({str(archive)!r}, filmstrip.transforms.CenterCrop(32))
assert len(list(filmstrip.DataLoader(data, batch_size=12))) == 2 and data[0]
assert "av" not in sys.modules
assert "libavcodec" not in open("/proc/self/maps").read()
"""
    subprocess.run([sys.executable, "-c", script], check=True)
