"""Compiles the core for aarch64, and checks its kernels under qemu: `make check-aarch64`."""

import os
import struct
import subprocess
import tempfile
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import product
from pathlib import Path

import numpy as np

from filmstrip import _core
from support.decoders import decode_alone
from support.tiles import KINDS, decode, hard_pixels, hard_tiles, mutated, own_encoder
from support.x265 import EFFORTS

PARTS = ("base", "hevc", "image", "io", "lossless", "pipeline", "steps", "warp")
FLAGS = ["-std=c++17", "-O3", "-Wall", "-Wextra", "-Werror", "-static", "-Icsrc"]
COMPILER = ["aarch64-linux-gnu-g++", *FLAGS]
QPS = (10, 22, 37, 51)


def build(folder):
    sources = ["tests/aarch64/run.cpp", *(p for d in PARTS for p in Path("csrc", d).rglob("*.cpp"))]
    objects = [folder / f"{number}.o" for number in range(len(sources))]
    commands = [[*COMPILER, "-c", s, "-o", o] for s, o in zip(sources, objects, strict=True)]
    with ThreadPoolExecutor(os.cpu_count()) as threads:
        list(threads.map(subprocess.check_call, commands))
    subprocess.check_call([*COMPILER, *objects, "-o", folder / "run"])
    return folder / "run"


def exchange(program, messages, *arguments):
    request = b"".join(struct.pack("I", len(message)) + message for message in messages)
    rest = subprocess.check_output(["qemu-aarch64", program, *map(str, arguments)], input=request)
    answers = []
    while rest:
        end = 4 + struct.unpack_from("I", rest)[0]
        answers.append(rest[4:end])
        rest = rest[end:]
    return answers


def check_decoder(run):
    """Against libavcodec; and on damaged tiles against the reference."""
    rng = np.random.default_rng(0)
    for size, qp, effort in product([(160, 32), (256, 96)], QPS, EFFORTS):
        encoder, own_format = own_encoder(*size, qp, effort)
        own = own_format, encoder.encode_tiles(hard_pixels(*size, seed=qp))[0]
        for tile_format, tiles in (own, hard_tiles(*size, qp, effort, seed=qp)):
            damaged = [tile[:8] + mutated(tile[8:] + bytes(4), rng) for tile in tiles]
            expected = [decode_alone(tile_format, tile) for tile in tiles] * 2
            expected += decode(tile_format, damaged, "reference")
            pixels = [b"" if isinstance(e, str) else b"".join(map(bytes, e)) for e in expected]
            assert run([tile_format.parameter_sets, *tiles * 2, *damaged], "decode") == pixels


def hard_image(width, height):
    """A band of each kind, from top to bottom."""
    rng = np.random.default_rng(0)
    bands = [np.dstack([kind(rng, (height, width)) for _ in range(3)]) for kind in KINDS]
    return np.vstack(bands).astype(np.uint8)


def check_encoder(run):
    """Against this machine's."""
    image = hard_image(131, 33)
    for qp, effort in product(QPS, EFFORTS):
        ((data, _, _),) = own_encoder(64, 64, qp, effort)[0].encode([image], [False])
        assert run([image.tobytes()], "encode", *image.shape[1::-1], qp, effort) == [data]


def check_lossless_tiles_and_crc(run):
    for width in (32, 160, 512):
        image = hard_image(width, 32)
        data, crc, planes = run([image.tobytes()], "lossless", *image.shape[1::-1])
        assert data == _core.encode_lossless(image, *image.shape[1::-1])[0]
        assert crc == struct.pack("I", _core.crc32c(data))
        assert planes == image.transpose(2, 0, 1).tobytes()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        run = partial(exchange, build(Path(folder)))
        for check in (check_decoder, check_encoder, check_lossless_tiles_and_crc):
            check(run)
    print("aarch64: the decoder, warps, encoder, lossless tiles and CRC all agree")
