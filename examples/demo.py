"""Builds an archive from the photos that scikit-image ships, loads it, and draws a batch."""

import shutil
import sys
import time
from importlib.resources import files
from pathlib import Path

import torch
from PIL import Image

import filmstrip
from filmstrip import transforms as T

PHOTOS = {
    "animal": ["chelsea.png"],
    "person": ["astronaut.png", "camera.png"],
    "space": ["hubble_deep_field.jpg", "rocket.jpg"],
    "thing": ["coffee.png", "motorcycle_left.png"],
}
MEAN, STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


def gather_photos(folder: Path) -> None:
    for name, photos in PHOTOS.items():
        (folder / name).mkdir(parents=True, exist_ok=True)
        for photo in photos:
            shutil.copy(str(files("skimage") / "data" / photo), folder / name)


def draw(images: torch.Tensor, path: Path, rows: int = 3, columns: int = 6) -> None:
    shown = images[: rows * columns].cpu().permute(0, 2, 3, 1)
    pixels = shown * torch.tensor(STD) + torch.tensor(MEAN)
    sheet = pixels.unflatten(0, (rows, columns)).transpose(1, 2).flatten(2, 3).flatten(0, 1)
    Image.fromarray((sheet * 255).round().clamp(0, 255).byte().numpy()).save(path)


def main(folder: Path) -> None:
    gather_photos(folder / "photos")
    # Most of these are PNG files, which would be stored exactly. `qp` asks for H.265.
    summary = filmstrip.build(folder / "photos", folder / "photos.arrow", qp=20, force=True)
    assert summary.lossless == 0

    steps = [
        T.RandomResizedCrop(224),
        T.RandomHorizontalFlip(),
        T.ToTensor(),
        T.Normalize(MEAN, STD),
    ]
    data = filmstrip.Dataset(folder / "photos.arrow", transform=T.Compose(steps))
    loader = filmstrip.DataLoader(data, batch_size=64, sampler=filmstrip.Sampler(data, length=2048))
    draw(next(iter(loader))[0], folder / "batch.png")

    start = time.perf_counter()
    count = sum(len(labels) for _, labels in loader)
    print(f"{count / (time.perf_counter() - start):,.0f} images/s ({loader.backend})")
    print(f"A picture of a batch is in {folder / 'batch.png'}")


if __name__ == "__main__":
    main(Path(sys.argv[1] if len(sys.argv) > 1 else "demo"))
