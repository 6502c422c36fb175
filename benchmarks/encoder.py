"""The encoder against x265 as filmstrip 0.1 had it: speed, and bytes at equal PSNR, on one thread.

    python -m benchmarks.encoder PHOTOS [--size 256] [--tile-height 64] [--tiles 256]

Both encode the same tiles, drawn from all the photos. They take turns, and times are of the CPU.
Exits with 1 if the fastest form misses a target at normal effort.
"""

import argparse
import sys
import time
from collections import defaultdict
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from filmstrip import _core

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from support.x265 import X265

FORMS = [form for form in _core.cpu_kernels() if form != "reference"]
QPS = (17, 22, 27)
TILE_WIDTH = 256
SPEED_TARGET, BYTES_TARGET = 20, 1.02

Pixels = NDArray[np.uint8]
Prepared = tuple[bytes, Callable[[], list[bytes]]]
"""An encoder's parameter sets, and the call that gives its tiles."""


def draw_tiles(photos: Path, size: int, height: int, count: int) -> list[Pixels]:
    """As RGB images, each as large as a tile."""
    files = sorted(path for path in photos.rglob("*") if path.is_file())
    rng, tiles = np.random.default_rng(0), []
    for file in rng.permutation(np.resize(np.array(files), count)):
        image = Image.open(file).convert("RGB")
        if 0 < size < min(image.size):
            width, rows = (round(side * size / min(image.size)) for side in image.size)
            image = image.resize((width, rows), Image.Resampling.LANCZOS)
        x = rng.integers(max(image.width - TILE_WIDTH, 0) + 1)
        y = rng.integers(max(image.height - height, 0) + 1)
        tiles.append(np.asarray(image)[y : y + height, x : x + TILE_WIDTH].copy())
    return tiles


def with_ours(images: list[Pixels], height: int, effort: str, form: str, qp: int) -> Prepared:
    """Its time includes converting colour, which x265's does not."""
    encoder = _core.Encoder(TILE_WIDTH, height, qp, effort, form)
    upright = [False] * len(images)
    return encoder.parameter_sets, lambda: [data for data, _, _ in encoder.encode(images, upright)]


def with_x265(planes: Pixels, height: int, effort: str, qp: int) -> Prepared:
    x265 = X265(TILE_WIDTH, height, qp, effort)
    return x265.tile_format.parameter_sets, lambda: [x265.encode(tile) for tile in planes]


def psnr(planes: Pixels, parameter_sets: bytes, tiles: list[bytes]) -> float:
    outcomes, _, _ = _core.decode_tiles(_core.TileFormat(parameter_sets, b""), tiles, FORMS[0])
    decoded = np.array([np.concatenate(each, axis=None) for each in outcomes], np.float32)
    return float(10 * np.log10(255**2 / np.mean((decoded.reshape(planes.shape) - planes) ** 2)))


def bytes_ratio(curve: NDArray[np.float64], baseline: NDArray[np.float64]) -> float:
    """The mean over the PSNRs that both reach: the BD-rate. Each row is (PSNR, bytes)."""
    low, high = max(curve[-1, 0], baseline[-1, 0]), min(curve[0, 0], baseline[0, 0])
    fits = (np.polyfit(each[:, 0], np.log(each[:, 1]), 2) for each in (curve, baseline))
    ours, theirs = (np.polyval(fit, np.linspace(low, high)) for fit in fits)
    return float(np.exp(np.mean(ours - theirs)))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("photos", type=Path)
    parser.add_argument("--size", type=int, default=256, help="of the short side; 0 keeps it")
    parser.add_argument("--tile-height", type=int, default=64)
    parser.add_argument("--tiles", type=int, default=256)
    options = parser.parse_args()
    height = options.tile_height
    images = draw_tiles(options.photos, options.size, height, options.tiles)
    cutter = _core.Encoder(TILE_WIDTH, height, QPS[0], "fast", FORMS[0])
    planes = np.vstack([cutter.cut(image, False) for image in images])

    encoders: dict[str, Callable[[int], Prepared]] = {}
    for effort in ("normal", "fast"):
        encoders[f"x265, {effort}"] = partial(with_x265, planes, height, effort)
        for form in FORMS:
            encoders[f"{form}, {effort}"] = partial(with_ours, images, height, effort, form)
    seconds: dict[str, float] = defaultdict(float)
    curves = defaultdict(list)
    for qp in QPS:
        for name, prepare in encoders.items():
            parameter_sets, encode = prepare(qp)
            start = time.process_time()
            tiles = encode()
            seconds[name] += time.process_time() - start
            curves[name].append((psnr(planes, parameter_sets, tiles), sum(map(len, tiles))))

    baseline, results = "x265, normal", {}
    print(
        "| | ms a megapixel | Speed | Bytes at equal PSNR | PSNR at QP 22 |\n|---|--:|--:|--:|--:|"
    )
    for name, curve in curves.items():
        speed = seconds[baseline] / seconds[name]
        ratio = bytes_ratio(np.array(curve), np.array(curves[baseline]))
        milliseconds = 1e9 * seconds[name] / (len(QPS) * len(images) * TILE_WIDTH * height)
        print(f"| {name} | {milliseconds:.1f} | {speed:.1f} | {ratio:.3f} | {curve[1][0]:.2f} |")
        results[name] = speed >= SPEED_TARGET and ratio <= BYTES_TARGET
    print(f"\nTargets: a speed of {SPEED_TARGET}, and at most {BYTES_TARGET} of the bytes")
    return int(not results[f"{FORMS[0]}, normal"])


if __name__ == "__main__":
    sys.exit(main())
