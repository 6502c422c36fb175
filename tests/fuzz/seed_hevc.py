"""Writes x265's own output to a folder, as the first inputs of fuzz_hevc.cpp."""

import sys
from itertools import product
from pathlib import Path

from filmstrip._builder.x265 import EFFORTS, TileEncoder

if __name__ == "__main__":
    folder = Path(sys.argv[1])
    folder.mkdir(parents=True, exist_ok=True)
    for width, height, effort in product((160, 512), (32, 160), EFFORTS):
        tile = TileEncoder(width, height, 22, effort).tile_format
        head = bytes([50, len(tile.parameter_sets)])
        (folder / f"{width}x{height}-{effort}").write_bytes(
            head + tile.parameter_sets + tile.filler
        )
