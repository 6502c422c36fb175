"""How fast archives are built, where the time goes, and whether memory stays flat.

    python -m benchmarks.build PHOTOS [--images 500] [--rounds 3] [--memory-images 40000]

PHOTOS is a folder of images, repeated until there are enough. Each build is a fresh process, timed
from outside, start-up included. The settings take turns, so that a busy machine slows all alike.
"""

from __future__ import annotations

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from itertools import cycle, islice
from pathlib import Path
from typing import Any
from unittest import mock

from PIL import Image

import filmstrip
from filmstrip._builder.sources.names import is_image_name
from filmstrip._builder.x265 import TileEncoder

SETTINGS = {
    "1 worker": ["--workers", "1"],
    "2 workers": ["--workers", "2"],
    "1 worker, --effort fast": ["--workers", "1", "--effort", "fast"],
}
IMAGES_A_CLASS = 1000


def repeat(files: list[Path], count: int, folder: Path) -> Path:
    for number, file in enumerate(islice(cycle(files), count)):
        link = folder / str(number // IMAGES_A_CLASS) / f"{number}{file.suffix}"
        link.parent.mkdir(parents=True, exist_ok=True)
        link.symlink_to(file.absolute())
    return folder


def build(source: Path, options: list[str]) -> tuple[float, int, int]:
    """The seconds, the archive's bytes, and the largest process's peak memory in bytes."""
    archive = source.with_suffix(".arrow")
    command = [sys.executable, "-m", "filmstrip", "build", str(source), str(archive), "--force"]
    started = time.perf_counter()
    process = subprocess.Popen([*command, *options], stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit("the build failed")
    return time.perf_counter() - started, archive.stat().st_size, usage.ru_maxrss * 1024


def share_of_x265(source: Path) -> float:
    """Of the CPU time of a build in this process."""
    encode, spent = TileEncoder.encode, []

    def timed(*arguments: Any) -> bytes:
        started = time.process_time()
        unit = encode(*arguments)
        spent.append(time.process_time() - started)
        return unit

    started = time.process_time()
    with mock.patch.object(TileEncoder, "encode", timed):
        filmstrip.build(source, source.with_suffix(".arrow"), workers=1, force=True)
    return sum(spent) / (time.process_time() - started)


def report_speed(source: Path, images: int, rounds: int) -> None:
    runs = [[build(source, options) for options in SETTINGS.values()] for _ in range(rounds)]
    print("| | Images/s | Against 1 worker | kB an image |\n|---|---|---|---|")
    for at, name in enumerate(SETTINGS):
        rate = images / statistics.median(run[at][0] for run in runs)
        ratio = statistics.median(run[0][0] / run[at][0] for run in runs)
        print(f"| {name} | {rate:.1f} | {ratio:.2f} | {runs[0][at][1] / images / 1000:.1f} |")
    print(f"\nx265 takes {share_of_x265(source):.0%} of the CPU time at the default effort.\n")


def report_memory(images: int, scratch: Path) -> None:
    """Noise makes large tiles quickly, so that both archives span several record batches."""
    Image.effect_noise((256, 64), 64).save(noise := scratch / "noise.png")
    print("| Images | Archive, MB | Peak memory, MB |\n|---|---|---|")
    for count in (images // 2, images):
        source = repeat([noise], count, scratch / f"noise-{count}")
        _, size, memory = build(source, ["--workers", "2", "--effort", "fast"])
        print(f"| {count:,} | {size / 1e6:.0f} | {memory / 1e6:.0f} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos", type=Path)
    parser.add_argument("--images", type=int, default=500, help="0 leaves speed out")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--memory-images", type=int, default=40_000, help="0 leaves memory out")
    arguments = parser.parse_args()
    files = sorted(path for path in arguments.photos.rglob("*") if is_image_name(path.name))
    with tempfile.TemporaryDirectory() as scratch:
        # First, because a child's peak memory starts from its parent's.
        if arguments.memory_images:
            report_memory(arguments.memory_images, Path(scratch))
        if arguments.images:
            source = repeat(files, arguments.images, Path(scratch, "photos"))
            report_speed(source, arguments.images, arguments.rounds)


if __name__ == "__main__":
    main()
