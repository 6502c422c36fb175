"""Times the V2 and DINO recipes under filmstrip and under torchvision, on the same CPU cores.

    python -m benchmarks.recipes PHOTOS [--threads N]

PHOTOS holds class folders of JPEG files. Exits with 1 if a recipe misses its target.
"""

import argparse
import os
import random
import statistics
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import torch
from PIL import ImageFilter
from torch.utils.data import DataLoader, default_collate
from torchvision.datasets import ImageFolder
from torchvision.transforms import v2

import filmstrip
from filmstrip import recipes
from filmstrip.transforms import MultiView

BILINEAR, BICUBIC = v2.InterpolationMode.BILINEAR, v2.InterpolationMode.BICUBIC
TO_FLOATS = [
    v2.PILToTensor(),
    v2.ToDtype(torch.float32, scale=True),
    v2.Normalize(recipes.IMAGENET_MEAN, recipes.IMAGENET_STD),
]
V2 = v2.Compose(
    [
        v2.RandomResizedCrop(176),
        v2.RandomHorizontalFlip(),
        v2.TrivialAugmentWide(interpolation=BILINEAR),
        *TO_FLOATS,
        v2.RandomErasing(p=0.1),
    ]
)


def pil_blur(image):
    """DINO's own blur, which is faster than torchvision's."""
    return image.filter(ImageFilter.GaussianBlur(random.uniform(0.1, 2.0)))


def dino_view(size, scale, blur, *last):
    return v2.Compose(
        [
            v2.RandomResizedCrop(size, scale, interpolation=BICUBIC),
            v2.RandomHorizontalFlip(),
            v2.RandomApply([v2.ColorJitter(0.4, 0.4, 0.2, 0.1)], p=0.8),
            v2.RandomGrayscale(p=0.2),
            v2.RandomApply([pil_blur], p=blur),
            *last,
            *TO_FLOATS,
        ]
    )


DINO = MultiView(
    [
        dino_view(224, (0.4, 1.0), 1.0),
        dino_view(224, (0.4, 1.0), 0.1, v2.RandomSolarize(128, p=0.2)),
        *[dino_view(96, (0.05, 0.4), 0.5)] * 8,
    ]
)


def collate_and_mix(mix, samples):
    return mix(*default_collate(samples))


def loaders(recipe, photos, archive, images, batch_size, threads):
    """torchvision's loader and filmstrip's, over the same `images` draws from the photos."""
    folder = ImageFolder(photos, V2 if recipe == "V2" else DINO)
    order = random.Random(0).choices(range(len(folder)), k=images)
    mix = None
    if recipe == "V2":
        classes = len(folder.classes)
        mix = v2.RandomChoice(
            [v2.MixUp(alpha=0.2, num_classes=classes), v2.CutMix(num_classes=classes)]
        )
    collate = mix and partial(collate_and_mix, mix)
    data = filmstrip.Dataset(archive, V2 if recipe == "V2" else recipes.dino())
    shared = {"batch_size": batch_size, "sampler": order}
    return (
        DataLoader(folder, num_workers=threads, collate_fn=collate, **shared),
        filmstrip.DataLoader(data, threads=threads, batch_transform=mix, device="cpu", **shared),
    )


def one_pass(loader):
    """Images a second, and CPU milliseconds an image, workers included."""
    start, cpu = time.perf_counter(), sum(os.times()[:4])
    images = sum(len(labels) for _, labels in loader)
    return images / (time.perf_counter() - start), (sum(os.times()[:4]) - cpu) / images * 1000


def main():
    cores = sorted(os.sched_getaffinity(0))
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("photos", type=Path)
    parser.add_argument("--archive", type=Path, help="of PHOTOS; built at the defaults if left out")
    parser.add_argument("--threads", type=int, default=len(cores))
    parser.add_argument("--batch-size", type=int, default=64)
    parser.add_argument(
        "--batches", type=int, default=24, help="a pass and thread; a sixth for DINO"
    )
    parser.add_argument("--passes", type=int, default=3, help="of each loader, in alternation")
    parser.add_argument("--recipe", choices=["V2", "DINO"], help="only this one")
    options = parser.parse_args()
    os.sched_setaffinity(0, cores[: options.threads])
    torch.set_num_threads(options.threads)

    missed = False
    print(f"{options.threads} threads, batches of {options.batch_size}, median of {options.passes}")
    print("| Recipe | torchvision | filmstrip | Ratio | Target |\n|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as scratch:
        archive = options.archive or Path(scratch, "photos.arrow")
        if not options.archive:
            filmstrip.build(options.photos, archive)
        for recipe, batches, target in (
            ("V2", options.batches, 1.5),
            ("DINO", -(-options.batches // 6), 2.0),
        ):
            if options.recipe not in (None, recipe):
                continue
            images = batches * options.threads * options.batch_size
            pair = loaders(
                recipe, options.photos, archive, images, options.batch_size, options.threads
            )
            passes = [[one_pass(loader) for loader in pair] for _ in range(options.passes)]
            theirs, ours = (
                [statistics.median(figures) for figures in zip(*runs, strict=True)]
                for runs in zip(*passes, strict=True)
            )
            cells = [f"{rate:.0f} images/s, {cpu:.2f} CPU ms each" for rate, cpu in (theirs, ours)]
            ratio = ours[0] / theirs[0]
            print(f"| {recipe} | {' | '.join(cells)} | {ratio:.2f} | {target} |", flush=True)
            missed |= ratio < target
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
