"""The same photos in each loader's format. They are made once and kept in a folder."""

import io
import multiprocessing
import shutil
from dataclasses import dataclass
from pathlib import Path

from PIL import Image
from torchvision.transforms.functional import InterpolationMode, resize

import filmstrip

SUFFIXES = {".jpg", ".jpeg", ".png", ".webp", ".bmp"}


def shrunk(path):
    image = Image.open(path).convert("RGB")
    return resize(image, 256, InterpolationMode.LANCZOS) if min(image.size) > 256 else image


def as_small_jpeg(path):
    stream = io.BytesIO()
    shrunk(path).save(stream, "JPEG", quality=90)
    return stream.getvalue()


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

    def jpegs(self, small):
        def make(folder):
            for number, path in enumerate(self.files):
                data = as_small_jpeg(path) if small else path.read_bytes()
                (folder / path.parent.name).mkdir(parents=True, exist_ok=True)
                for repeat in range(self.repeats):
                    (folder / path.parent.name / f"{number}-{repeat}.jpg").write_bytes(data)

        return self._once("q90" if small else "source", make)

    def archive(self, size):
        def make(path):
            single = path.with_suffix(".single")
            filmstrip.build(self.photos, single, size=size, force=True)
            filmstrip.merge([single] * self.repeats, path, force=True)
            single.unlink()

        return self._once(f"{size}.arrow", make)

    def beton(self, mode):
        from ffcv.fields import IntField, RGBImageField
        from ffcv.writer import DatasetWriter

        def make(path):
            fields = {"image": RGBImageField(mode, jpeg_quality=90), "label": IntField()}
            samples = [(shrunk(file), 0) for file in self.files] * self.repeats
            DatasetWriter(str(path), fields, num_workers=1).from_indexed_dataset(samples)

        return self._once(f"{mode}.beton", make)
