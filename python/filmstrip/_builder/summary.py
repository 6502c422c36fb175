"""What a finished build reports."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from rich.filesize import decimal

from filmstrip._archive import Archive
from filmstrip._archive.decode import decode_image
from filmstrip._builder.items import Item, UnreadableError, fetched
from filmstrip._builder.notes import Note, Notes, sentences
from filmstrip._builder.options import Options
from filmstrip._builder.pixels.pictures import load_picture
from filmstrip._errors import counted, escaped

_CLASSES_SHOWN = 5
_CLASS_NAME_SHOWN = 40
_SAMPLE_IMAGES = 16
_SAMPLE_PIXELS = 50_000_000
_ROUNDING_ERROR = 1 / 12  # the mean squared error of 8 bits themselves; it keeps the PSNR finite
_DEFAULT_SIZE_ADVICE = (
    "Size 256 suits evaluation at 224, but training's random crops lose detail: most are enlarged.",
    "--size 384 keeps more of it, for about twice the bytes and decoding.",
)


@dataclass(frozen=True)
class Summary:
    """The outcome of `filmstrip.build`. `str` gives the text that the command prints."""

    path: Path
    images: int
    classes: int
    size: int
    archive_bytes: int
    source_bytes: int
    psnr: float | None  # in dB, the mean over a sample, against the source at the stored size
    seconds: float
    resumed: int  # images that an earlier run had encoded
    remarks: Notes
    skipped: tuple[tuple[str, str], ...]  # the name of each unreadable image, and the reason
    class_counts: tuple[tuple[str, int], ...]  # each class, and its number of images

    @property
    def notes(self) -> Mapping[str, int]:
        """What was passed over, changed or assumed, and how often."""
        return sentences(self.remarks)

    def __str__(self) -> str:
        images = counted(self.images, "image")
        classes = counted(self.classes, "class") if self.classes else "no classes"
        lines = [
            f"Wrote {self.path}: {images}, {classes}, in {self.seconds:,.1f} s",
            f"  {decimal(self.archive_bytes)}, {decimal(self.archive_bytes // self.images)} an "
            f"image, {self.archive_bytes / self.source_bytes:.0%} of the source's "
            f"{decimal(self.source_bytes)}",
        ]
        if self.class_counts:
            first = self.class_counts[:_CLASSES_SHOWN]
            shown = [f"{name[:_CLASS_NAME_SHOWN]} ({count:,})" for name, count in first]
            lines.insert(1, f"  {', '.join(shown + ['...'] * (self.classes > len(first)))}")
        if self.psnr is not None:
            lines.append(f"  PSNR {self.psnr:.1f} dB, on a sample")
        if self.resumed:
            lines.append(f"  {self.resumed:,} resumed from an earlier run")
        lines += [f"  {count:,} {note}" for note, count in self.notes.items()]
        if self.size == 256 and self.remarks[Note.SHRUNK]:
            lines += _DEFAULT_SIZE_ADVICE
        if self.skipped:
            lines.append(f"Skipped {len(self.skipped):,} unreadable:")
            lines += [f"  {name}: {reason}" for name, reason in self.skipped]
        return "\n".join(map(escaped, lines))


class SpotCheck:
    """A few images, spread evenly over a build, whose fidelity is measured at its end."""

    def __init__(self) -> None:
        self._kept: list[tuple[int, Item]] = []
        self._offered, self._stride = 0, 1

    def offer(self, row: int, item: Item) -> None:
        if self._offered % self._stride == 0:
            self._kept.append((row, item))
        if len(self._kept) > _SAMPLE_IMAGES:
            self._kept, self._stride = self._kept[::2], self._stride * 2
        self._offered += 1

    def psnr(self, archive: Archive, options: Options) -> float | None:
        """Reads the sample back as the loader would."""
        values, pixels = [], 0
        for row, item in self._kept:
            try:
                picture = load_picture(fetched(item.content), options, Notes())
            except UnreadableError:  # the source has gone since it was encoded
                continue
            decoded, original = decode_image(archive, row), np.asarray(picture.image)
            if decoded.shape == original.shape:
                difference = np.subtract(decoded, original, dtype=np.int16)
                error = np.einsum("ijk,ijk", difference, difference, dtype=float) / decoded.size
                values.append(10 * math.log10(255**2 / max(error, _ROUNDING_ERROR)))
            if (pixels := pixels + math.prod(picture.source_size)) > _SAMPLE_PIXELS:
                break
        return sum(values) / len(values) if values else None
