"""The same photos in each loader's format. They are made once and kept in a folder."""

import io
import multiprocessing
import shutil
from dataclasses import dataclass
from itertools import cycle, islice
from pathlib import Path

import numpy as np
from PIL import Image
from torchvision.transforms.functional import InterpolationMode, resize

import filmstrip

SUFFIXES = {".jpg", ".jpeg", ".png", ".webp", ".bmp"}


LARGE = 4000, 3000
FEW_LARGE, MANY_TINY = 128, 20_000  # images in a pass


def opened(path):
    return Image.open(path).convert("RGB")


def shrunk(path):
    image = opened(path)
    return resize(image, 256, InterpolationMode.LANCZOS) if min(image.size) > 256 else image


def encoded(image, *arguments, **options):
    image.save(stream := io.BytesIO(), *arguments, **options)
    return stream.getvalue()


def collage(paths):
    """A stand-in for a camera's photo: sixteen small ones, enlarged, under a sensor's noise."""
    width, height = (side // 4 for side in LARGE)
    cells = [np.asarray(opened(path).resize((width, height))) for path in paths]
    pixels = np.vstack([np.hstack(cells[at : at + 4]) for at in range(0, 16, 4)])
    noise = np.random.default_rng(0).normal(0, 2, (*pixels.shape[:2], 1))
    return Image.fromarray((pixels + noise).clip(0, 255).astype(np.uint8))


def bytes_of(path):
    return sum(each.stat().st_size for each in ([path] if path.is_file() else path.glob("*/*")))


@dataclass
class Inputs:
    """Each photo is repeated, as distinct files, until there are at least `count`."""

    photos: Path
    folder: Path
    count: int

    def __post_init__(self):
        self.files = sorted(p for p in self.photos.rglob("*") if p.suffix.lower() in SUFFIXES)
        if not self.files:
            raise SystemExit(f"there are no images in {self.photos}")
        self.repeats = -(-self.count // len(self.files))
        self.images = self.repeats * len(self.files)

    def _once(self, name, make):
        path = self.folder / f"{self.photos.name}-{self.images}-{name}"
        if not path.exists():
            scratch = path.with_name(f"unfinished-{path.name}")
            shutil.rmtree(scratch, ignore_errors=True)
            # In a child, or the memory that it leaves behind would count against the loader.
            child = multiprocessing.get_context("fork").Process(target=make, args=(scratch,))
            child.start()
            child.join()
            if child.exitcode:
                raise SystemExit(f"could not make {path}")
            scratch.rename(path)
        return path

    def _contents(self, kind):
        """The distinct files of a kind of source, their suffix, and how many make a pass."""
        match kind:
            case "source":
                return map(Path.read_bytes, self.files), "jpg", self.images
            case "resized":
                files = (encoded(shrunk(path), "JPEG", quality=90) for path in self.files)
                return files, "jpg", self.images
            case "png":
                return (encoded(opened(path), "PNG") for path in self.files), "png", self.images
            case "large":
                paths = cycle(self.files)
                photos = (collage(islice(paths, 16)) for _ in range(8))
                return (encoded(photo, "JPEG", quality=92) for photo in photos), "jpg", FEW_LARGE

    def tree(self, kind):
        def make(folder):
            contents, suffix, count = self._contents(kind)
            (folder / "all").mkdir(parents=True)
            for number, data in enumerate(islice(cycle(contents), count)):
                (folder / "all" / f"{number}.{suffix}").write_bytes(data)

        return self._once(kind, make)

    def tiny(self):
        """Arrays like CIFAR's."""
        distinct = np.stack([opened(path).resize((32, 32)) for path in self.files])
        return distinct[np.arange(MANY_TINY) % len(distinct)]

    def archive(self, kind, **options):
        source = list(self.tiny()) if kind == "tiny" else self.tree(kind)

        def make(path):
            filmstrip.build(source, path, force=True, progress=False, **options)

        return self._once("-".join([kind, *map(str, options.values())]) + ".arrow", make)

    def beton(self, mode, long_side=None):
        """FFCV's own ImageNet recipe gives a long side. Without one, the short side is 256."""
        from ffcv.fields import IntField, RGBImageField
        from ffcv.writer import DatasetWriter

        def make(path):
            field = RGBImageField(mode, max_resolution=long_side, jpeg_quality=90)
            read = opened if long_side else shrunk
            samples = [(read(file), 0) for file in self.files] * self.repeats
            writer = DatasetWriter(str(path), {"image": field, "label": IntField()}, num_workers=1)
            writer.from_indexed_dataset(samples)

        return self._once(f"{mode}-{long_side}.beton", make)
