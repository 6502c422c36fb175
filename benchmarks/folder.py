"""How long `ImageFolder` takes to open a folder that has not changed, against torchvision's.

    python -m benchmarks.folder SCRATCH [--files 1300000]

SCRATCH gets a folder of tiny images and its archive, which a later run uses again. Exits with 1 if
opening takes more than twice as long as torchvision's listing.
"""

import argparse
import io
import os
import statistics
import sys
import time
from pathlib import Path

from PIL import Image
from torchvision import datasets

import filmstrip

CLASSES = 1000
TARGET = 2


def write_folder(root, files):
    """Its names are like ImageNet's."""
    Image.new("RGB", (1, 1)).save(image := io.BytesIO(), "BMP")
    for number in range(CLASSES):
        (folder := root / f"n{number:08}").mkdir(parents=True)
        for file in range(files // CLASSES):
            (folder / f"{folder.name}_{file}.JPEG").write_bytes(image.getvalue())


def seconds_to_open(kind, root):
    started = time.perf_counter()
    kind(root)
    return time.perf_counter() - started


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("scratch", type=Path)
    parser.add_argument("--files", type=int, default=1_300_000)
    options = parser.parse_args()
    os.environ["FILMSTRIP_CACHE"] = str(options.scratch / "cache")
    if not (root := options.scratch / str(options.files)).exists():
        write_folder(root, options.files)
    filmstrip.ImageFolder(root)
    kinds = filmstrip.ImageFolder, datasets.ImageFolder
    rounds = [[seconds_to_open(kind, root) for kind in kinds] for _ in range(3)]
    ours, theirs = map(statistics.median, zip(*rounds, strict=True))
    print(f"filmstrip {ours:.2f} s, torchvision {theirs:.2f} s: {ours / theirs:.2f} times")
    return int(ours > TARGET * theirs)


if __name__ == "__main__":
    sys.exit(main())
