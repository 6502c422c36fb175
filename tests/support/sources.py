"""Images in memory as a source of lossless tiles, with any levels, and a warp of any source."""

import numpy as np
import torch

from filmstrip import _core
from filmstrip._plan import WARP_DTYPES


def pyramid(image, levels):
    images = [np.asarray(image)]
    while len(images) < levels:
        images.append(_core.halve(images[-1]))
    return images


def lossless_source(archive, pyramids, spoil=bytes):
    """It has the archive's size of tile. `spoil` changes each tile before its CRC is taken."""
    tile, tiles, bounds = archive.header.tile_format, [], [0]
    for levels in pyramids:
        for level in levels:
            data, lengths, _ = _core.encode_lossless(level, tile.width, tile.height)
            pieces = np.split(np.frombuffer(data, np.uint8), lengths.cumsum()[:-1])
            tiles += [spoil(piece.tobytes()) for piece in pieces]
        bounds.append(len(tiles))
    lengths = [len(each) for each in tiles]
    return _core.TileSource(
        _core.Piece(b"".join(tiles)),
        2**31,
        archive.native_format,
        offsets=np.cumsum([0, *lengths])[bounds[:-1]],
        sizes=[levels[0].shape[1::-1] for levels in pyramids],
        transposed=[False] * len(pyramids),
        bounds=bounds,
        lengths=lengths,
        crcs=[_core.crc32c(each) for each in tiles],
        codecs=[1] * len(pyramids),
        levels=[len(levels) for levels in pyramids],
    )


def make_pipeline(archive, backend, cache_bytes=0):
    return _core.Pipeline([archive.native_format], backend, 2**20, 0, 1, cache_bytes)


def warp(pipeline, source, rows, *plans):
    """A (N, 3, H, W) tensor for each plan, or the damage."""
    outputs, views = [], []
    for plan in plans:
        width, height = plan.size[0].tolist()
        outputs.append(output := torch.empty(len(rows), 3, height, width, dtype=plan.dtype))
        views.append((plan, width, height, WARP_DTYPES.index(plan.dtype), False, output.data_ptr()))
    return pipeline.push([source] * len(rows), rows, views, outputs).pull() or outputs
