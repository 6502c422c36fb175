"""Makes the JPEG files and the archives that the probes read."""

import os
import shutil
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageOps

import filmstrip
from filmstrip._archive import Archive
from filmstrip._archive.kinds import Codec
from gpu_check.setting import ARCHIVES, LONE_TILE_ROWS, Setting

_CLASSES = 2


def workload(setting: Setting) -> Iterator[dict[str, Any]]:
    photos = _jpegs_under(setting.photos) if setting.photos else []
    source, resized = setting.jpeg_folders.values()

    def write(number: int) -> None:
        name = Path(str(number % _CLASSES), f"{number}.jpg")
        for folder in (source, resized):
            (folder / name.parent).mkdir(parents=True, exist_ok=True)
        if photos:
            shutil.copyfile(photos[number % len(photos)], source / name)
        else:
            _textured_image(number).save(source / name, quality=95, subsampling=0)
        with Image.open(source / name) as image:
            ImageOps.cover(image.convert("RGB"), (256, 256)).save(resized / name, quality=90)

    with ThreadPoolExecutor() as pool:
        list(pool.map(write, range(setting.images)))
    yield {"images": setting.images, "made from": str(setting.photos or "synthetic textures")}
    for name, folder in setting.jpeg_folders.items():
        size = sum(path.stat().st_size for path in _jpegs_under(folder))
        yield {"files": name, "kilobytes_per_image": size / setting.images / 1000}
    workers = 1 if setting.rehearsal else len(os.sched_getaffinity(0))
    for name, options in ARCHIVES.items():
        path = setting.archive(name)
        filmstrip.build(source, path, workers=workers, progress=False, **options)
        size, share = path.stat().st_size, np.mean(Archive(path).tiles.codecs == Codec.H265)
        yield {
            "archive": name,
            "kilobytes_per_image": size / setting.images / 1000,
            "share_of_h265": share,
        }
        # By default a tiny photo is lossless.
        if (share > 0) if name == "lossless" else (share < 0.9):
            raise SystemExit(f"{share:.0%} of the images of the archive {name!r} are H.265")
    few = [_textured_image(seed).convert("RGB") for seed in range(2)]
    options = {"size": 256, "qp": 22, "tile_height": LONE_TILE_ROWS}
    filmstrip.build(few, setting.lone_tile_archive, workers=1, progress=False, **options)


def _jpegs_under(folder: Path) -> list[Path]:
    paths = sorted(path for path in folder.rglob("*") if path.suffix.lower() in (".jpg", ".jpeg"))
    if not paths:
        raise SystemExit(f"there are no JPEG files under {folder}")
    return paths


def _textured_image(seed: int) -> Image.Image:
    """Noise whose spectrum falls off like a photo's, so that it costs about as many bytes."""
    shape = (375, 500) if seed % 4 else (500, 375)
    frequency = np.hypot(np.fft.fftfreq(shape[0])[:, None], np.fft.rfftfreq(shape[1]))
    frequency[0, 0] = 1
    rng = np.random.default_rng(seed)
    planes = []
    for slope, contrast in ((1.42, 50), (1.6, 12), (1.6, 12)):
        field = np.fft.irfft2(np.fft.rfft2(rng.normal(size=shape)) / frequency**slope, shape)
        values = 128 + field * (contrast / field.std())
        planes.append(Image.fromarray(values.clip(0, 255).astype(np.uint8)))
    return Image.merge("YCbCr", planes)
