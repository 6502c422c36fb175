"""Builds archives with boxes and captions from COCO's official downloads.

    python datasets/coco.py DOWNLOADS OUTPUT [--size N] [--qp N] [--workers N]

DOWNLOADS holds annotations_trainval2017.zip, with train2017.zip, val2017.zip or both, from
cocodataset.org. The images are not unpacked. Run it again to carry on after a stop.
"""

from __future__ import annotations

import argparse
import sys
import tempfile
import zipfile
from pathlib import Path
from typing import Any

import filmstrip

ANNOTATIONS = "annotations_trainval2017.zip"
SPLITS = ("train2017", "val2017")


def build_split(downloads: Path, split: str, archive: Path, options: dict[str, Any]) -> None:
    with (
        zipfile.ZipFile(downloads / ANNOTATIONS) as zipped,
        tempfile.TemporaryDirectory() as folder,
    ):
        names = [f"annotations/{kind}_{split}.json" for kind in ("instances", "captions")]
        files = [zipped.extract(name, folder) for name in names]
        # COCO's boxes were drawn on the pixels as they lie in the files.
        images = downloads / f"{split}.zip"
        print(filmstrip.build(images, archive, coco=files, exif="ignore", **options))


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("downloads", type=Path)
    parser.add_argument("output", type=Path)
    for option in ("--size", "--qp", "--workers"):
        parser.add_argument(option, type=int, default=argparse.SUPPRESS)
    options = vars(parser.parse_args())
    downloads, output = options.pop("downloads"), options.pop("output")
    splits = [split for split in SPLITS if (downloads / f"{split}.zip").exists()]
    if not splits or not (downloads / ANNOTATIONS).exists():
        sys.exit(f"error: {downloads} needs {ANNOTATIONS}, and train2017.zip or val2017.zip")
    for split in splits:
        if not (archive := output / f"{split}.arrow").exists():
            build_split(downloads, split, archive, options)


if __name__ == "__main__":
    try:
        main()
    except filmstrip.Error as error:
        sys.exit(f"error: {error}")
