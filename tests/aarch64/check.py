"""Compiles the core for aarch64, and checks its kernels under qemu: `make check-aarch64`."""

import subprocess
import tempfile
from itertools import product
from pathlib import Path

from support.decoders import decode_alone
from support.tiles import hard_tiles
from support.x265 import EFFORTS

if __name__ == "__main__":
    parts = ("base", "hevc", "io", "pipeline", "steps", "warp")
    sources = [path for part in parts for path in Path("csrc", part).rglob("*.cpp")]
    with tempfile.TemporaryDirectory() as folder:
        program, sets, slice_ = (Path(folder, name) for name in ("run", "sets", "slice"))
        flags = ["-std=c++17", "-O3", "-Wall", "-Wextra", "-Werror", "-static", "-Icsrc"]
        command = ["aarch64-linux-gnu-g++", *flags, "tests/aarch64/run.cpp", *sources]
        subprocess.run([*command, "-o", program], check=True)
        count = 0
        for size, qp, effort in product([(160, 32), (256, 96)], (10, 22, 37, 51), EFFORTS):
            tile_format, tiles = hard_tiles(*size, qp, effort, seed=qp)
            sets.write_bytes(tile_format.parameter_sets)
            for tile in tiles:
                slice_.write_bytes(tile)
                pixels = subprocess.check_output(["qemu-aarch64", program, sets, slice_])
                assert pixels == b"".join(map(bytes, decode_alone(tile_format, tile)))
                count += 1
    print(f"aarch64: {count} tiles equal libavcodec's, and their warps the reference's")
