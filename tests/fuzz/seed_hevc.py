"""Writes tiles from our encoder and from x265 to a folder, as the H.265 fuzzers' first inputs.

    python tests/fuzz/seed_hevc.py FOLDER STRIDE

It writes one tile in every STRIDE.
"""

import sys
from itertools import count, product
from pathlib import Path

from support.tiles import hard_pixels, hard_tiles, own_encoder
from support.x265 import EFFORTS


def own_tiles(width, height, qp, effort, seed):
    encoder, tile_format = own_encoder(width, height, qp, effort)
    return tile_format, encoder.encode_tiles(hard_pixels(width, height, seed=seed))[0]


if __name__ == "__main__":
    folder, stride, made = Path(sys.argv[1]), int(sys.argv[2]), count()
    folder.mkdir(parents=True, exist_ok=True)
    sizes = [(64, 32), (64, 64), (256, 32), (256, 64), (512, 64)]
    for make, size, qp, effort in product([own_tiles, hard_tiles], sizes, (10, 28, 51), EFFORTS):
        tile_format, tiles = make(*size, qp, effort, seed=qp)
        for number, tile in enumerate(tiles):
            if next(made) % stride:
                continue
            # With its last block unwanted, a tile need not end properly to give pixels.
            head = bytes([number % 2, len(tile_format.parameter_sets)])
            path = folder / f"{make.__name__}-{size[0]}x{size[1]}-{qp}-{effort}-{number}"
            path.write_bytes(head + tile_format.parameter_sets + tile)
