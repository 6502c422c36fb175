import numpy as np
import pytest

from filmstrip import _core
from filmstrip._archive import Archive
from filmstrip._builder.x265 import TileEncoder
from support.decoders import decode_alone, libavcodec, libde265, tiles_of

DECODERS = pytest.mark.parametrize("decoder", [libavcodec, libde265])


def native(tile_format):
    return _core.TileFormat(tile_format.parameter_sets, tile_format.filler)


def assert_strip_equals_tiles(tile_format, tiles, slots, decoder):
    strip = decoder(native(tile_format).splice(tiles, slots * tile_format.height))
    filled = tiles + [tile_format.filler] * (slots - len(tiles))
    alone = {tile: decode_alone(tile_format, tile, decoder) for tile in set(filled)}
    for plane in range(3):
        np.testing.assert_array_equal(strip[plane], np.vstack([alone[t][plane] for t in filled]))


def hard_tiles(width, height, qp, effort="normal"):
    """Noise, flat tiles and a ramp: the longest and shortest slices, and runs of zero bytes."""
    rng = np.random.default_rng(0)
    shape = (height * 3 // 2, width)
    pictures = [rng.integers(0, 256, shape), np.zeros(shape), np.full(shape, 255)]
    pictures.append(np.indices(shape).sum(axis=0) % 256)
    encoder = TileEncoder(width, height, qp, effort)
    return encoder.tile_format, [encoder.encode(each.astype(np.uint8)) for each in pictures]


@DECODERS
def test_a_full_height_strip_of_shuffled_photo_tiles_is_bit_exact(photos_archive, decoder):
    archive = Archive(photos_archive)
    tiles = [tile for row in range(60) for tile in tiles_of(archive, row)]
    chosen = [tiles[at] for at in np.random.default_rng(0).permutation(len(tiles))[:128]]
    assert_strip_equals_tiles(archive.header.tile_format, chosen, 128, decoder)


@DECODERS
@pytest.mark.parametrize(
    ("width", "height", "qp", "effort", "count", "slots"),
    [
        (160, 64, 22, "normal", 1, 1),
        (160, 32, 40, "fast", 200, 200),
        (256, 64, 10, "normal", 7, 32),
        (256, 160, 22, "normal", 1, 1),
        (512, 64, 51, "fast", 128, 128),
        (288, 96, 22, "fast", 0, 3),
    ],
)
def test_strips_are_bit_exact_with_their_tiles(decoder, width, height, qp, effort, count, slots):
    tile_format, kinds = hard_tiles(width, height, qp, effort)
    tiles = [kinds[kind] for kind in np.random.default_rng(1).integers(len(kinds), size=count)]
    assert_strip_equals_tiles(tile_format, tiles, slots, decoder)


def test_a_strip_declares_main_profile_and_its_own_height():
    import av

    tile_format, tiles = hard_tiles(160, 64, 30)
    codec = av.CodecContext.create("hevc", "r")
    codec.decode(av.Packet(native(tile_format).splice(tiles, 2048) + bytes(64)))
    assert (codec.profile, codec.width, codec.height) == ("Main", 160, 2048)


def test_parameter_sets_that_filter_across_slices_are_refused():
    import av

    for option, cause in (("sao=1:no-deblock=1", "SAO"), ("sao=0", "deblocking")):
        codec = av.CodecContext.create("libx265", "w")
        codec.width, codec.height, codec.pix_fmt = 160, 64, "yuv420p"
        common = "keyint=1:ctu=32:wpp=0:bframes=0:info=0:log-level=none:pools=none"
        codec.options = {"x265-params": f"{common}:{option}"}
        frame = av.VideoFrame.from_ndarray(np.zeros((96, 160), np.uint8), format="yuv420p")
        (packet,) = [*codec.encode(frame), *codec.encode(None)]
        with pytest.raises(ValueError, match=f"without {cause}"):
            _core.TileFormat(bytes(packet), b"")


def test_mutated_headers_are_refused_or_spliced_with_their_slice_data_intact():
    tile_format, (_, _, _, tile) = hard_tiles(160, 64, 30)
    rng = np.random.default_rng(0)

    def mutated(data, reach):
        data = bytearray(data)
        for at in rng.integers(reach, size=rng.integers(0, 3)):
            data[at] = rng.integers(256)
        return bytes(data[: rng.integers(reach)] if rng.random() < 0.1 else data)

    refused = 0
    for _ in range(3000):
        sets = mutated(tile_format.parameter_sets, len(tile_format.parameter_sets))
        damaged = mutated(tile, 5)
        try:
            strip = _core.TileFormat(sets, tile_format.filler).splice([damaged], 8192)
        except ValueError:
            refused += 1
        else:
            assert damaged[16:] in strip
    assert 1000 < refused < 2900


def test_crc32c_matches_the_standard_and_a_bitwise_one():
    def bitwise(data):
        crc = 0xFFFFFFFF
        for byte in data:
            crc ^= byte
            for _ in range(8):
                crc = (crc >> 1) ^ (0x82F63B78 * (crc & 1))
        return crc ^ 0xFFFFFFFF

    assert _core.crc32c(b"123456789") == 0xE3069283
    data = np.random.default_rng(0).bytes(70)
    for length in range(len(data)):
        assert _core.crc32c(data[:length]) == bitwise(data[:length])
        assert _core.crc32c(data[length:], _core.crc32c(data[:length])) == bitwise(data)
