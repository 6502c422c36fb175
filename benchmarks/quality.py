"""Bytes against fidelity: archives beside JPEG, judged by a ResNet-50 and by PSNR.

    python -m benchmarks.quality PHOTOS [--search]

PHOTOS is a folder of class folders. Each row is compared with the source files after Resize(256)
and CenterCrop(224); kB and CPU ms are for one image. --search adds other encoder settings.
"""

from __future__ import annotations

import argparse
import io
import tempfile
import time
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from unittest import mock

import timm
import torch
from PIL import Image
from torchvision.datasets import ImageFolder
from torchvision.transforms import v2

import filmstrip
from filmstrip._archive import Archive
from filmstrip._builder import encoding, tiling, x265

MODEL = "resnet50.a1_in1k"
SIZE = 256
CROP = v2.Compose([v2.Resize(SIZE), v2.CenterCrop(224), v2.PILToTensor()])


@dataclass(frozen=True)
class Trial:
    name: str
    qp: int = 22
    effort: Any = "normal"
    tile_height: int = 64
    tuning: str | None = None  # in place of the effort's own
    chroma_filter: Image.Resampling = tiling.CHROMA_FILTER


TRIALS = [
    Trial("default"),
    Trial("--qp 17", qp=17),
    Trial("--qp 23", qp=23),
    Trial("--qp 23 --tile-height 128", qp=23, tile_height=128),
    Trial("--qp 27", qp=27),
    Trial("--effort fast", effort="fast"),
]
SEARCH = [
    Trial("no psy-rd", tuning="psy-rd=0"),
    Trial("no psy-rd, QP 23", qp=23, tuning="psy-rd=0"),
    Trial("no psy-rd, box chroma", tuning="psy-rd=0", chroma_filter=Image.Resampling.BOX),
    Trial("no psy-rd, RDOQ", tuning="psy-rd=0:rdoq-level=2"),
    Trial("no psy-rd, chroma QP +3", tuning="psy-rd=0:cbqpoffs=3:crqpoffs=3"),
    Trial("no psy-rd, QP 24, chroma QP -3", qp=24, tuning="psy-rd=0:cbqpoffs=-3:crqpoffs=-3"),
    Trial("no sign hiding", tuning="psy-rd=1.5:signhide=0"),
]


@dataclass(frozen=True)
class Seen:
    """Each image's crop, and the model's log probabilities for it."""

    crops: torch.Tensor
    log_probabilities: torch.Tensor


@torch.inference_mode()
def look(model: Any, images: Iterable[torch.Tensor]) -> Seen:
    crops = torch.stack(list(images))
    normalize = v2.Normalize(model.pretrained_cfg["mean"], model.pretrained_cfg["std"])
    batches = (normalize(batch / 255) for batch in crops.split(8))
    logits = [model(batch.contiguous(memory_format=torch.channels_last)) for batch in batches]
    return Seen(crops, torch.cat(logits).log_softmax(1))


def as_jpeg(images: Iterable[Image.Image], lengths: list[int]) -> Iterator[Image.Image]:
    shrink = v2.Resize(SIZE, v2.InterpolationMode.LANCZOS)
    for image in images:
        file = io.BytesIO()
        (shrink(image) if min(image.size) > SIZE else image).save(file, "JPEG", quality=90)
        lengths.append(file.tell())
        yield Image.open(file)


def build(photos: Path, path: Path, trial: Trial) -> Archive:
    preset, tuning = x265.EFFORTS[trial.effort]
    vars(encoding._thread).clear()  # the encoder that it holds has the last trial's tuning
    with (
        mock.patch.dict(x265.EFFORTS, {trial.effort: (preset, trial.tuning or tuning)}),
        mock.patch.object(tiling, "CHROMA_FILTER", trial.chroma_filter),
    ):
        filmstrip.build(
            photos,
            path,
            qp=trial.qp,
            effort=trial.effort,
            tile_height=trial.tile_height,
            exif="ignore",  # as ImageFolder does
            workers=1,
            force=True,
        )
    return Archive(path)


def figures(source: Seen, seen: Seen) -> str:
    ours, theirs = seen.log_probabilities, source.log_probabilities
    divergence = (theirs.exp() * (theirs - ours)).sum(1)
    error = divergence.std() / len(divergence) ** 0.5
    agreement = (ours.argmax(1) == theirs.argmax(1)).float().mean()
    squares = (seen.crops.float() - source.crops).square().mean((1, 2, 3))
    psnr = (10 * torch.log10(255**2 / squares)).mean()
    return f"{divergence.mean():.4f} ± {error:.4f} | {agreement:.1%} | {psnr:.2f}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos", type=Path)
    parser.add_argument("--search", action="store_true")
    arguments = parser.parse_args()
    folder = ImageFolder(arguments.photos)
    model = timm.create_model(MODEL, pretrained=True).eval()
    source = look(model, (CROP(image) for image, _ in folder))

    print("| | kB | Of JPEG's | KL ± standard error | Same top class | PSNR, dB | Build ms |")
    print("|---|---|---|---|---|---|---|")
    lengths: list[int] = []
    seen = look(model, map(CROP, as_jpeg((image for image, _ in folder), lengths)))
    print(f"| JPEG q90 | {sum(lengths) / len(folder) / 1000:.1f} | 1 | {figures(source, seen)} | |")
    with tempfile.TemporaryDirectory() as scratch:
        for trial in TRIALS + SEARCH * arguments.search:
            started = time.process_time()
            archive = build(arguments.photos, Path(scratch, "trial.arrow"), trial)
            milliseconds = (time.process_time() - started) * 1000 / len(folder)
            loader = filmstrip.DataLoader(filmstrip.Dataset(archive.path, CROP), device="cpu")
            size = f"{archive.size / len(folder) / 1000:.1f} | {archive.size / sum(lengths):.3f}"
            fidelity = figures(source, look(model, (images[0] for images, _ in loader)))
            print(f"| {trial.name} | {size} | {fidelity} | {milliseconds:.0f} |", flush=True)


if __name__ == "__main__":
    main()
