"""Measures the richer kinds of sample, and `edit`.

    python -m benchmarks.columns PHOTOS [--scratch FOLDER]

The masks and objects are generated: seven polygons a photo, as COCO has on average. Editing takes
about 20 GB of scratch space. Exits with 1 if a target is missed.
"""

import argparse
import contextlib
import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import torch
from benchmarks.costs import THREADS, TRAIN, repeat_rows
from PIL import Image, ImageDraw
from torchvision import datasets
from torchvision.transforms import v2

import filmstrip

BATCH, IMAGES, OBJECTS = 32, 2048, 7
TO_FLOATS = [v2.ToDtype(torch.float32, scale=True), v2.Normalize((0.5,) * 3, (0.25,) * 3)]
CROP = [v2.ToImage(), v2.RandomResizedCrop(224), v2.RandomHorizontalFlip()]


def rates(*loaders):
    """The median images a second of each, taking turns."""

    def one_pass(loader):
        start = time.perf_counter()
        list(map(len, loader))
        return IMAGES / (time.perf_counter() - start)

    turns = [list(map(one_pass, loaders)) for _ in range(3)]
    return list(map(statistics.median, zip(*turns, strict=True)))


def drawn(data):
    return {
        "batch_size": BATCH,
        "sampler": torch.utils.data.RandomSampler(data, num_samples=IMAGES),
    }


def ours(path, transform, *columns):
    data = filmstrip.Dataset(path, transform, columns=columns)
    return filmstrip.DataLoader(data, threads=THREADS, device="cpu", **drawn(data))


def theirs(data, keys=None, **options):
    data = datasets.wrap_dataset_for_transforms_v2(data, keys)
    return torch.utils.data.DataLoader(data, num_workers=THREADS, **drawn(data), **options)


def pairs(files, folder):
    samples = [{"image": Image.open(path), "twin": Image.open(path)} for path in files]
    filmstrip.build(samples, path := folder / "pairs.arrow", image_columns=["twin"], progress=False)
    one, two = rates(ours(path, TRAIN), ours(path, TRAIN, "twin"))
    yield (
        "A pair of images, against one",
        f"{one / two:.2f} times the time",
        "2.1",
        one <= 2.1 * two,
    )


def write_annotations(files, root):
    """In the layouts of Pascal VOC and of COCO."""
    rng, coco = np.random.default_rng(0), {"images": [], "annotations": []}
    for part in ("JPEGImages", "SegmentationClass", "ImageSets/Segmentation"):
        (root / part).mkdir(parents=True)
    for number, path in enumerate(files):
        shutil.copy(path, root / f"JPEGImages/{number}.jpg")
        width, height = size = Image.open(path).size
        mask, angles = Image.new("L", size), np.linspace(0, 2 * np.pi, 24, endpoint=False)
        coco["images"].append(
            {"id": number, "file_name": f"{number}.jpg", "width": width, "height": height}
        )
        for label in range(1, OBJECTS + 1):
            radii = rng.uniform(0.05, 0.25) * rng.uniform(0.7, 1, (len(angles), 1))
            outline = radii * np.column_stack([np.cos(angles), np.sin(angles)])
            points = (outline + rng.uniform(0.25, 0.75, 2)) * size
            ImageDraw.Draw(mask).polygon(points.ravel().tolist(), label)
            box = [*points.min(axis=0), *np.ptp(points, axis=0)]
            shape = {"bbox": box, "segmentation": [points.ravel().tolist()], "iscrowd": 0}
            ids = {"id": len(coco["annotations"]), "image_id": number, "category_id": label}
            coco["annotations"].append(shape | ids)
        mask.save(root / f"SegmentationClass/{number}.png")
    coco["categories"] = [{"id": each, "name": str(each)} for each in range(1, OBJECTS + 1)]
    (root / "coco.json").write_text(json.dumps(coco))
    (root / "ImageSets/Segmentation/train.txt").write_text("\n".join(map(str, range(len(files)))))


def masks(files, folder):
    write_annotations(files, root := folder / "VOCdevkit/VOC2012")
    images, path = root / "JPEGImages", folder / "masks.arrow"
    filmstrip.build(
        images, path, masks=root / "SegmentationClass", coco=root / "coco.json", progress=False
    )
    plain, sanitized = (
        v2.Compose([*CROP, *more, *TO_FLOATS]) for more in ([], [v2.SanitizeBoundingBoxes()])
    )
    with contextlib.redirect_stdout(None):
        coco = datasets.CocoDetection(images, root / "coco.json", transforms=sanitized)
    contests = {
        "Segmentation, against `VOCSegmentation`": (
            ours(path, plain, "mask"),
            theirs(datasets.VOCSegmentation(folder, transforms=plain)),
        ),
        "Instance masks, against `CocoDetection`": (
            ours(path, sanitized, "boxes", "box_classes", "instance_masks"),
            theirs(coco, ("boxes", "labels", "masks"), collate_fn=list),
        ),
    }
    for name, loaders in contests.items():
        fast, slow = rates(*loaders)
        yield (
            name,
            f"{fast / slow:.2f}: {fast:,.0f} images/s against {slow:,.0f}",
            "3",
            fast >= 3 * slow,
        )


# In a process of its own, without torch, as the command is. Its ru_maxrss would be this one's.
EDIT = """
import sys, numpy, filmstrip
labels = numpy.random.default_rng(0).integers(100, size=1_300_000)
filmstrip.edit(*sys.argv[1:], columns={"label": labels}, progress=False)
print(open("/proc/self/status").read().split("VmHWM:")[1].split()[0])
"""


def timed_edit(source, output):
    start = time.perf_counter()
    kilobytes = subprocess.check_output([sys.executable, "-c", EDIT, source, output])
    return time.perf_counter() - start, int(kilobytes) * 1024


def timed_copy(source, output):
    """To the disk, as `edit` writes."""
    start = time.perf_counter()
    with open(shutil.copyfile(source, output), "rb") as file:
        os.fsync(file.fileno())
    return time.perf_counter() - start, 0


def editing(files, folder, side):
    samples = [(Image.open(path), number % 100) for number, path in enumerate(files)]
    filmstrip.build(samples, seed := folder / "seed.arrow", size=side, progress=False)
    source, turns = repeat_rows(seed, folder / "large.arrow", 1_300_000), []
    for function in (timed_copy, timed_edit) * 3:
        turns.append(function(source, folder / "output.arrow"))
        (folder / "output.arrow").unlink()
    (copy, _), (edit, memory) = np.median(turns[0::2], axis=0), np.median(turns[1::2], axis=0)
    name = f"Relabelling 1.3 million rows, of {source.stat().st_size / 1e9:.1f} GB"
    yield name, f"{edit / copy:.2f} times a copy's {copy:.1f} s", "2", edit <= 2 * copy
    yield "Its peak memory", f"{memory / 1e9:.2f} GB", "under 1", memory < 1e9


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("photos", type=Path, help="class folders of JPEG files")
    parser.add_argument("--scratch", type=Path)
    parser.add_argument("--edit-size", type=int, default=128, help="of the images that are edited")
    options, missed = parser.parse_args(), False
    torch.set_num_threads(THREADS)
    files = sorted(options.photos.glob("*/*"))
    print("| | Measured | Target |\n|---|---|---|")
    with tempfile.TemporaryDirectory(dir=options.scratch) as scratch:
        place = files, Path(scratch)
        for part in (pairs(*place), masks(*place), editing(*place, options.edit_size)):
            for *cells, met in part:
                print(f"| {' | '.join(cells)} |", flush=True)
                missed |= not met
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
