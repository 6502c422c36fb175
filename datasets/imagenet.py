"""Builds train.arrow and val.arrow from ImageNet's official downloads, without unpacking them.

    python datasets/imagenet.py DOWNLOADS OUTPUT [--size N] [--qp N] [--workers N]

DOWNLOADS holds ILSVRC2012_img_train.tar, ILSVRC2012_img_val.tar and ILSVRC2012_devkit_t12.tar.gz,
from image-net.org. Class ids and order are ImageFolder's. It needs SciPy, for the devkit's table
of classes. Run it again to carry on after a stop.
"""

from __future__ import annotations

import argparse
import io
import sys
import tarfile
from pathlib import Path
from typing import Any

import scipy.io

import filmstrip

TRAIN = "ILSVRC2012_img_train.tar"
VALIDATION = "ILSVRC2012_img_val.tar"
DEVKIT = "ILSVRC2012_devkit_t12.tar.gz"


def read(tar: tarfile.TarFile, member: str | tarfile.TarInfo) -> bytes:
    file = tar.extractfile(member)
    assert file is not None
    return file.read()


def validation_classes(devkit: Path) -> list[str]:
    """The WordNet id of each validation image, in the order of their names."""
    with tarfile.open(devkit) as tar:
        table = read(tar, "ILSVRC2012_devkit_t12/data/meta.mat")
        truth = read(tar, "ILSVRC2012_devkit_t12/data/ILSVRC2012_validation_ground_truth.txt")
    # The devkit numbers the classes in an order of its own, not that of their WordNet ids.
    synsets = scipy.io.loadmat(io.BytesIO(table), squeeze_me=True)["synsets"]
    names = {int(synset["ILSVRC2012_ID"]): str(synset["WNID"]) for synset in synsets}
    return [names[int(number)] for number in truth.split()]


class Validation:
    """The validation tar's images, as if they had been moved into class folders."""

    def __init__(self, tar: tarfile.TarFile, classes: list[str]) -> None:
        members = sorted((member for member in tar if member.isfile()), key=lambda m: m.name)
        if len(members) != len(classes):
            sys.exit(f"error: {VALIDATION} has {len(members)} images, and {len(classes)} labels")
        self._tar = tar
        self._samples = sorted(zip(classes, members, strict=True), key=lambda sample: sample[0])

    def __len__(self) -> int:
        return len(self._samples)

    def __getitem__(self, index: int) -> dict[str, Any]:
        label, member = self._samples[index]
        return {"image": read(self._tar, member), "label": label, "name": f"{label}/{member.name}"}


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
    options["exif"] = "ignore"  # as in every published ImageNet result
    for name in (TRAIN, VALIDATION, DEVKIT):
        if not (downloads / name).exists():
            sys.exit(f"error: there is no {name} in {downloads}")

    classes = validation_classes(downloads / DEVKIT)
    train, validation = output / "train.arrow", output / "val.arrow"
    if not train.exists():
        print(filmstrip.build(downloads / TRAIN, train, **options))
    if not validation.exists():
        with tarfile.open(downloads / VALIDATION) as tar:
            images = Validation(tar, classes)
            print(filmstrip.build(images, validation, classes_from=train, **options))


if __name__ == "__main__":
    try:
        main()
    except filmstrip.Error as error:
        sys.exit(f"error: {error}")
