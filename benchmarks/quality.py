"""Bytes against fidelity: archives beside two yardsticks, judged by a network and by PSNR.

    python -m benchmarks.quality PHOTOS [--model NAME] [--crops 2] [--only ROW ...]

PHOTOS holds ImageNet photos, in folders named by their classes, such as n01440764. Each row is
compared with the source files twice: on training crops, RandomResizedCrop(224), which show the same
regions in every row; and on the evaluation crop, Resize(256) and CenterCrop(224). Exits with 1 if
the default archive diverges more than a yardstick.
"""

from __future__ import annotations

import argparse
import io
import sys
import tempfile
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import timm
import torch
from PIL import Image
from timm.data import ImageNetInfo
from torchvision.datasets import ImageFolder
from torchvision.transforms import v2

import filmstrip

SIDE = 224
EVALUATION_CROP = v2.Compose([v2.Resize(256), v2.CenterCrop(SIDE)])
EVALUATION, TRAINING = slice(1), slice(1, None)

Region = tuple[float, float, float, float]
"""Left, top, right and bottom, as fractions of an image's sides."""


def moved(image: Image.Image) -> Image.Image:
    return Image.fromarray(np.pad(image, ((0, 0), (1, 0), (0, 0)), "edge")[:, :-1])


def saved_again(image: Image.Image) -> Image.Image:
    image.save(file := io.BytesIO(), "JPEG", quality=90)
    return Image.open(file)


# Changes that nobody would call another experiment, and the crops on which each is the limit.
YARDSTICKS = {"moved by one pixel": (moved, EVALUATION), "JPEG q90": (saved_again, TRAINING)}
ARCHIVES = {
    "default": {},
    "qp 17": {"qp": 17},
    "qp 24": {"qp": 24},
    "effort fast": {"effort": "fast"},
    "size 256, qp 22": {"size": 256, "qp": 22},
}


@dataclass(frozen=True)
class Seen:
    """Crops and the model's log probabilities, by image and then crop."""

    crops: torch.Tensor
    log_probabilities: torch.Tensor

    def divergence(self, source: Seen, which: slice) -> torch.Tensor:
        """Of each image. Its crops are averaged, as they are not independent."""
        ours, theirs = self.log_probabilities[:, which], source.log_probabilities[:, which]
        return (theirs.exp() * (theirs - ours)).sum(2).mean(1)

    def figures(self, source: Seen, which: slice) -> str:
        divergence = self.divergence(source, which)
        error = divergence.std() / len(divergence) ** 0.5
        difference = self.crops[:, which].float() - source.crops[:, which]
        psnr = 10 * torch.log10(255**2 / difference.square().mean((2, 3, 4)).clamp(min=1 / 12))
        return f"{divergence.mean():.3f} ± {error:.3f} | {psnr.mean():.1f}"

    def top_class(self) -> torch.Tensor:
        return self.log_probabilities[:, 0].argmax(1)


def draw_region(image: Image.Image) -> Region:
    top, left, height, width = v2.RandomResizedCrop.get_params(image, (0.08, 1), (3 / 4, 4 / 3))
    across, down = image.size
    return left / across, top / down, (left + width) / across, (top + height) / down


def crops_of(image: Image.Image, regions: list[Region]) -> torch.Tensor:
    """Regions are not rounded to a shrunk image's pixels: the shift would count as a loss."""
    crops = [EVALUATION_CROP(image)]
    for region in regions:
        box = tuple(share * side for share, side in zip(region, image.size * 2, strict=True))
        crops.append(image.resize((SIDE, SIDE), Image.Resampling.BILINEAR, box))
    return torch.stack(list(map(v2.functional.pil_to_tensor, crops)))


@torch.inference_mode()
def look(model: Any, images: Iterable[Image.Image], regions: list[list[Region]]) -> Seen:
    crops = torch.stack(list(map(crops_of, images, regions)))
    normalize = v2.Normalize(model.pretrained_cfg["mean"], model.pretrained_cfg["std"])
    batches = (normalize(batch / 255) for batch in crops.flatten(0, 1).split(8))
    logits = [model(batch.contiguous(memory_format=torch.channels_last)) for batch in batches]
    return Seen(crops, torch.cat(logits).log_softmax(1).unflatten(0, crops.shape[:2]))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos", type=Path)
    parser.add_argument("--model", default="resnet50.a1_in1k", help="one of timm's")
    parser.add_argument("--crops", type=int, default=2, help="training crops of each image")
    parser.add_argument("--only", nargs="+", choices=ARCHIVES, default=ARCHIVES, metavar="ROW")
    arguments = parser.parse_args()

    folder = ImageFolder(arguments.photos)
    classes = ImageNetInfo().label_names()
    truth = torch.tensor([classes.index(folder.classes[label]) for label in folder.targets])
    model = timm.create_model(arguments.model, pretrained=True).eval()
    torch.manual_seed(0)
    regions = [[draw_region(image) for _ in range(arguments.crops)] for image, _ in folder]
    source = look(model, (image for image, _ in folder), regions)

    def report(name: str, seen: Seen, size: int | None = None) -> Seen:
        cells = [
            name,
            f"{size / len(folder) / 1000:.1f}" if size else "",
            seen.figures(source, TRAINING),
            seen.figures(source, EVALUATION),
            f"{(seen.top_class() == source.top_class()).float().mean():.1%}",
            f"{(seen.top_class() == truth).float().mean():.1%}",
        ]
        print(f"| {' | '.join(cells)} |", flush=True)
        return seen

    print("| | kB | Training: KL | PSNR, dB | Evaluation: KL | PSNR, dB | Same top class | Top-1 |")
    print(f"|---{'|--:' * 7}|")
    report("the files", source, sum(Path(path).stat().st_size for path, _ in folder.samples))
    limits = []
    for name, (change, which) in YARDSTICKS.items():
        seen = report(name, look(model, (change(image) for image, _ in folder), regions))
        limits.append((which, seen.divergence(source, which).mean()))

    missed = False
    with tempfile.TemporaryDirectory() as scratch:
        for name in arguments.only:
            path = Path(scratch, f"{name}.arrow")
            # ImageFolder ignores EXIF.
            filmstrip.build(arguments.photos, path, exif="ignore", progress=False, **ARCHIVES[name])
            images = (image for image, _ in filmstrip.Dataset(path))
            seen = report(name, look(model, images, regions), path.stat().st_size)
            if name == "default":
                missed = any(seen.divergence(source, on).mean() >= limit for on, limit in limits)
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
