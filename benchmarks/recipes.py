"""Times training pipelines under filmstrip and under ImageFolder, on the same CPU cores.

    python -m benchmarks.recipes PHOTOS [--threads N] [--recipe NAME ...]

PHOTOS holds class folders of JPEG files. Exits with 1 if a pipeline misses its target.
"""

import argparse
import os
import random
import statistics
import sys
import tempfile
import time
import warnings
from functools import partial
from importlib.util import find_spec
from pathlib import Path

import torch
from benchmarks.pipelines import PIPELINES
from PIL import Image, ImageDraw, ImageOps
from torch.utils.data import DataLoader, default_collate
from torchvision import tv_tensors
from torchvision.datasets import ImageFolder
from torchvision.transforms import v2

import filmstrip


def collate_and_mix(mix, samples):
    return mix(*default_collate(samples))


class FolderWithMasks(ImageFolder):
    def __init__(self, root, masks, transform):
        super().__init__(root)
        self.masks, self.paired_transform = masks, transform

    def __getitem__(self, index):
        name = Path(self.samples[index][0]).relative_to(self.root)
        mask = tv_tensors.Mask(Image.open(self.masks / name.with_suffix(".png")))
        return self.paired_transform(super().__getitem__(index)[0], mask)


def build_with_masks(photos, scratch):
    """Gives each photo a mask of seven random ellipses. Returns their folder, and the archive."""
    masks, archive, rng = Path(scratch, "masks"), Path(scratch, "masks.arrow"), random.Random(0)
    for path, _ in ImageFolder(photos).samples:
        width, height = ImageOps.exif_transpose(Image.open(path)).size
        mask = Image.new("L", (width, height))
        for label in range(1, 8):
            x, y, reach = rng.uniform(0, width), rng.uniform(0, height), rng.uniform(0.05, 0.25)
            box = x - reach * width, y - reach * height, x + reach * width, y + reach * height
            ImageDraw.Draw(mask).ellipse(box, label)
        file = masks / Path(path).relative_to(photos).with_suffix(".png")
        file.parent.mkdir(parents=True, exist_ok=True)
        mask.save(file)
    filmstrip.build(photos, archive, masks=masks, progress=False)
    return masks, archive


def datasets(pipeline, options):
    ours = (pipeline.make_ours or pipeline.make)()
    if not pipeline.masks:
        return ImageFolder(options.photos, pipeline.make()), filmstrip.Dataset(
            options.archive, ours
        )
    masks, archive = build_with_masks(options.photos, options.scratch)
    folder = FolderWithMasks(options.photos, masks, pipeline.make())
    return folder, filmstrip.Dataset(archive, ours, columns=["mask"])


def loaders(pipeline, options):
    """torchvision's loader and filmstrip's, over the same draws from the photos."""
    (folder, data), threads = datasets(pipeline, options), options.threads
    images = -(-options.batches // pipeline.cost) * threads * options.batch_size
    order = random.Random(0).choices(range(len(folder)), k=images)
    shared = {"batch_size": options.batch_size, "sampler": order}
    mix = None
    if pipeline.mixes:
        classes = len(folder.classes)
        mix = v2.RandomChoice(
            [v2.MixUp(alpha=0.2, num_classes=classes), v2.CutMix(num_classes=classes)]
        )
    collate = mix and partial(collate_and_mix, mix)
    cores = {"num_workers" if pipeline.per_sample else "threads": threads}
    return (
        DataLoader(folder, num_workers=threads, collate_fn=collate, **shared),
        filmstrip.DataLoader(data, batch_transform=mix, device="cpu", **cores, **shared),
    )


def one_pass(loader):
    """Images a second, and CPU milliseconds an image, workers included."""
    start, cpu = time.perf_counter(), sum(os.times()[:4])
    images = sum(len(labels) for _, labels in loader)
    return images / (time.perf_counter() - start), (sum(os.times()[:4]) - cpu) / images * 1000


def dali_rate(name, batches, options):
    """Where DALI is installed and has such a pipeline. It runs alone, as it always works ahead."""
    if not (find_spec("nvidia") and find_spec("nvidia.dali")):
        return None
    from benchmarks import dali_recipes

    if name not in dali_recipes.VIEWS:
        return None
    loader = dali_recipes.Loader(name, options.photos, batches, options.batch_size, options.threads)
    return statistics.median(one_pass(loader)[0] for _ in range(options.passes))


def measure(pipeline, options):
    """The medians of `one_pass`, for torchvision and for filmstrip."""
    with warnings.catch_warnings():
        if pipeline.per_sample:
            warnings.simplefilter("ignore", filmstrip.FilmstripWarning)
        pair = loaders(pipeline, options)
        passes = [[one_pass(loader) for loader in pair] for _ in range(options.passes)]
    return [
        [statistics.median(figures) for figures in zip(*runs, strict=True)]
        for runs in zip(*passes, strict=True)
    ]


def main():
    cores = sorted(os.sched_getaffinity(0))
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("photos", type=Path)
    parser.add_argument("--archive", type=Path, help="of PHOTOS; built at the defaults if left out")
    parser.add_argument("--threads", type=int, default=len(cores))
    parser.add_argument("--batch-size", type=int, default=64)
    parser.add_argument(
        "--batches", type=int, default=24, help="a pass and thread; fewer for several views"
    )
    parser.add_argument("--passes", type=int, default=3, help="of each loader, in alternation")
    parser.add_argument(
        "--recipe", nargs="+", choices=PIPELINES, default=list(PIPELINES), help="only these"
    )
    options = parser.parse_args()
    os.sched_setaffinity(0, cores[: options.threads])
    torch.set_num_threads(options.threads)

    missed = False
    print(f"{options.threads} threads, batches of {options.batch_size}, median of {options.passes}")
    print("| Recipe | torchvision | filmstrip | Ratio | Target | DALI |\n|---|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as options.scratch:
        if not options.archive:
            options.archive = Path(options.scratch, "photos.arrow")
            filmstrip.build(options.photos, options.archive)
        for name in options.recipe:
            theirs, ours = measure(PIPELINES[name], options)
            cells = [f"{rate:.0f} images/s, {cpu:.2f} CPU ms each" for rate, cpu in (theirs, ours)]
            ratio, target = ours[0] / theirs[0], PIPELINES[name].target
            dali = dali_rate(name, options.batches // PIPELINES[name].cost + 2, options)
            cells += [f"{ratio:.2f}", str(target), f"{dali:.0f} images/s" if dali else ""]
            print(f"| {name} | {' | '.join(cells)} |", flush=True)
            missed |= ratio < target
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
