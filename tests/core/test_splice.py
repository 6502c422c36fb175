import numpy as np
import pytest

from filmstrip import _core
from filmstrip._archive import Archive
from support.decoders import decode_alone, libavcodec, libde265, packet_of, tiles_of
from support.tiles import extremes, flat, hard_tiles, native, noise, ramp

DECODERS = pytest.mark.parametrize("decoder", [libavcodec, libde265])


def assert_strip_equals_tiles(tile_format, tiles, slots, decoder):
    strip = decoder(native(tile_format).splice(tiles, slots * tile_format.height))
    filled = tiles + [tile_format.filler] * (slots - len(tiles))
    alone = {tile: decode_alone(tile_format, tile, decoder) for tile in set(filled)}
    for plane in range(3):
        np.testing.assert_array_equal(strip[plane], np.vstack([alone[t][plane] for t in filled]))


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
    tile_format, kinds = hard_tiles(width, height, qp, effort, (noise, flat, extremes, ramp))
    tiles = [kinds[kind] for kind in np.random.default_rng(1).integers(len(kinds), size=count)]
    assert_strip_equals_tiles(tile_format, tiles, slots, decoder)


def test_a_strip_declares_main_profile_and_its_own_height():
    import av

    tile_format, tiles = hard_tiles(160, 64, 30)
    codec = av.CodecContext.create("hevc", "r")
    codec.decode(packet_of(native(tile_format).splice(tiles, 2048)))
    assert (codec.profile, codec.width, codec.height) == ("Main", 160, 2048)


def test_mutated_headers_are_refused_or_spliced_with_their_slice_data_intact():
    tile_format, (tile,) = hard_tiles(160, 64, 30, kinds=[extremes])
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
    data = np.random.default_rng(0).bytes(2500)
    whole = bitwise(data)
    for length in [*range(70), 767, 768, 769, 1536, 2400]:
        assert _core.crc32c(data[:length]) == bitwise(data[:length])
        assert _core.crc32c(data[length:], _core.crc32c(data[:length])) == whole
