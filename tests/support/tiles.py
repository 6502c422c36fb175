"""Made-up tiles that are hard to code, and the core's decoder and encoder."""

import numpy as np

from filmstrip import _core
from filmstrip._archive import TileFormat
from support.archives import scene
from support.x265 import X265

FORMS = _core.cpu_kernels()


def native(tile_format):
    return _core.TileFormat(tile_format.parameter_sets, tile_format.filler)


def decode(tile_format, tiles, kernel):
    """Each tile's planes, or its fault."""
    return _core.decode_tiles(native(tile_format), tiles, kernel)[0]


def noise(rng, shape):
    return rng.integers(0, 256, shape)


def flat(rng, shape):
    return np.full(shape, rng.choice([0, 255, rng.integers(256)]))


def ramp(rng, shape):
    """Smooth enough for the strong filter."""
    y, x = np.indices(shape)
    return (128 + rng.uniform(-0.4, 0.4) * x + rng.uniform(-0.4, 0.4) * y).clip(0, 255)


def edges(rng, shape):
    """Stripes at a new angle in each square, for every direction of prediction at every size."""
    (y, x), side = np.indices(shape), rng.choice([8, 16, 32, 64])
    angles = rng.uniform(0, np.pi, (y.max() // side + 1, x.max() // side + 1))[y // side, x // side]
    return 128 + 127 * np.tanh(3 * np.sin((x * np.cos(angles) + y * np.sin(angles)) / 3))


def extremes(rng, shape):
    """Black and white squares, for the largest levels and for clipping."""
    (y, x), side = np.indices(shape), rng.choice([1, 2, 5, 32])
    return 255 * rng.integers(2, size=shape)[y // side, x // side]


def specks(rng, shape):
    """Lone coefficients, far into large blocks."""
    return 100 + 60 * (rng.random(shape) < 0.004)


def photo(rng, shape):
    return np.asarray(scene(shape[1], shape[0], rng.integers(1000)).convert("L"))


KINDS = (noise, flat, ramp, edges, extremes, specks, photo)


def hard_pixels(width, height, kinds=KINDS, seed=0):
    """A tile of each kind, as its Y, Cb and Cr end to end."""
    rng = np.random.default_rng(seed)
    return np.array([kind(rng, (height * 3 // 2, width)) for kind in kinds]).astype(np.uint8)


def hard_tiles(width, height, qp, effort="normal", kinds=KINDS, seed=0):
    """x265's format, and its tile of each kind."""
    x265 = X265(width, height, qp, effort)
    return x265.tile_format, list(map(x265.encode, hard_pixels(width, height, kinds, seed)))


def own_encoder(width, height, qp, effort="normal", kernel=FORMS[0], **limits):
    """The core's encoder, and its format."""
    encoder = _core.Encoder(width, height, qp, effort, kernel, **limits)
    return encoder, TileFormat(width, height, encoder.parameter_sets, encoder.filler)


def mutated(tile, rng):
    data = bytearray(tile)
    at = int(rng.integers(len(data)))
    match rng.integers(5):
        case 0:
            del data[at:]
        case 1:  # the longest prefixes
            data[at : at + 12] = b"\xff" * 12
        case 2:
            data[at:] = rng.bytes(3000)
        case 3:  # so near the end, it may still end properly
            data[-int(rng.integers(1, 4))] ^= 1 << rng.integers(8)
        case _:
            data[at] ^= 1 << rng.integers(8)
    return bytes(data)
