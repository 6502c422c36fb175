"""How fast archives are built, and whether memory stays flat.

    python -m benchmarks.build PHOTOS [--images 1000] [--rounds 3] [--against PYTHON]

PHOTOS is a folder of JPEG files, repeated until there are enough. Each build is a fresh process,
timed from outside, start-up included. The settings take turns, so that a busy machine slows all
alike. PYTHON is an interpreter that has the release which encoded with x265: the script then exits
with 1 if a target against it is missed.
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
from typing import NamedTuple

from PIL import Image

SETTINGS = {
    "The default, 1 worker": "--workers 1",
    "2 workers": "--workers 2",
    "`--effort fast`": "--workers 1 --effort fast",
    "`--size 256 --qp 22`": "--workers 1 --size 256 --qp 22",
    "`--lossless`": "--workers 1 --lossless",
}
RELEASE = "The release's default, 1 worker"
TARGETS = {"The default, 1 worker": 6, "`--size 256 --qp 22`": 8}  # its CPU time over ours
IMAGES_A_CLASS = 1000


def repeat(files: list[Path], count: int, folder: Path) -> Path:
    for number, file in enumerate(islice(cycle(files), count)):
        link = folder / str(number // IMAGES_A_CLASS) / f"{number}{file.suffix}"
        link.parent.mkdir(parents=True, exist_ok=True)
        link.symlink_to(file.absolute())
    return folder


class Run(NamedTuple):
    seconds: float
    cpu_seconds: float
    archive_bytes: int
    peak_memory: int  # of the largest process


def build(source: Path, options: str, python: str = sys.executable) -> Run:
    archive = source.with_suffix(".arrow")
    command = [python, "-m", "filmstrip", "build", str(source), str(archive), "--force"]
    started = time.perf_counter()
    process = subprocess.Popen([*command, *options.split()], stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit("the build failed")
    seconds, cpu_seconds = time.perf_counter() - started, usage.ru_utime + usage.ru_stime
    return Run(seconds, cpu_seconds, archive.stat().st_size, usage.ru_maxrss * 1024)


def report_speed(source: Path, images: int, rounds: int, release: str | None) -> bool:
    """Returns whether the targets are met."""
    commands = {name: (options, sys.executable) for name, options in SETTINGS.items()}
    if release:
        commands[RELEASE] = "--workers 1", release
    runs = [{name: build(source, *how) for name, how in commands.items()} for _ in range(rounds)]
    print("| | Images/s | CPU ms an image | kB an image |\n|---|--:|--:|--:|")
    cpu = {name: statistics.median(run[name].cpu_seconds for run in runs) for name in commands}
    for name in commands:
        rate = images / statistics.median(run[name].seconds for run in runs)
        kilobytes = runs[0][name].archive_bytes / images / 1000
        print(f"| {name} | {rate:.0f} | {cpu[name] / images * 1000:.1f} | {kilobytes:.1f} |")
    ratios = {name: cpu[RELEASE] / cpu[name] for name in TARGETS if release}
    for name, ratio in ratios.items():
        print(f"{name}: {ratio:.1f} times as fast as the release, target {TARGETS[name]}")
    return all(ratio >= TARGETS[name] for name, ratio in ratios.items())


def report_memory(images: int, scratch: Path) -> None:
    """Noise makes large tiles quickly, so that both archives span several record batches."""
    Image.effect_noise((256, 64), 64).save(noise := scratch / "noise.png")
    print("| Images | Archive, MB | Peak memory, MB |\n|---|---|---|")
    for count in (images // 2, images):
        source = repeat([noise], count, scratch / f"noise-{count}")
        *_, size, memory = build(source, "--workers 2")
        print(f"| {count:,} | {size / 1e6:.0f} | {memory / 1e6:.0f} |", flush=True)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos", type=Path)
    parser.add_argument("--images", type=int, default=1000, help="0 leaves speed out")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--memory-images", type=int, default=40_000, help="0 leaves memory out")
    parser.add_argument("--against", metavar="PYTHON")
    arguments = parser.parse_args()
    files = sorted(p for p in arguments.photos.rglob("*") if p.suffix.lower() in (".jpg", ".jpeg"))
    with tempfile.TemporaryDirectory() as scratch:
        # First, because a child's peak memory starts from its parent's.
        if arguments.memory_images:
            report_memory(arguments.memory_images, Path(scratch))
        if arguments.images:
            source = repeat(files, arguments.images, Path(scratch, "photos"))
            if not report_speed(source, arguments.images, arguments.rounds, arguments.against):
                return 1
    return 0


if __name__ == "__main__":
    sys.exit(main())
