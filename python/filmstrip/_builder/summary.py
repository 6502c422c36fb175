"""What a build reports: advice at its start, and a summary at its end."""

from __future__ import annotations

import math
import statistics
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from rich.filesize import decimal

from filmstrip._archive import Archive
from filmstrip._archive.decode import decode_image
from filmstrip._builder.items import Item, UnreadableError, fetched
from filmstrip._builder.notes import Notes, counts, sentences
from filmstrip._builder.options import Options
from filmstrip._builder.pixels.pictures import load_picture
from filmstrip._errors import counted, escaped

_CLASSES_SHOWN = 5
_CLASS_NAME_SHOWN = 40
_SAMPLE_IMAGES = 16
_SAMPLE_PIXELS = 50_000_000
_ADVISED_SIZE, _SAVING_WORTH_ADVICE = 512, 4


@dataclass(frozen=True)
class Summary:
    """The outcome of `filmstrip.build`. `str` gives the text that the command prints."""

    path: Path
    images: int
    classes: int
    boxes: int
    box_classes: int  # those that have names
    annotations: tuple[str, ...]  # the columns that move with the image
    size: int
    encoding: str | None  # of the text files, if it was named
    lossless: int  # images that are stored exactly; the others are H.265
    archive_bytes: int
    source_bytes: int
    psnr: float | None  # in dB, on a sample, against the source at the stored size; inf if exact
    seconds: float
    resumed: int  # images that an earlier run had encoded
    remarks: Notes
    skipped: tuple[tuple[str, str], ...]  # the name of each unreadable image, and the reason
    class_counts: tuple[tuple[str, int], ...]  # each class, and its number of images

    @property
    def notes(self) -> Mapping[str, int]:
        """What was passed over, changed or assumed, and how often."""
        return counts(self.remarks)

    def __str__(self) -> str:
        content = [counted(self.images, "image")]
        if self.classes or not self.annotations:
            content.append(counted(self.classes, "class") if self.classes else "no classes")
        if "boxes" in self.annotations:
            named = f" of {counted(self.box_classes, 'class')}" if self.box_classes else ""
            content.append(f"{self.boxes:,} {'box' if self.boxes == 1 else 'boxes'}{named}")
        lines = [
            f"Wrote {self.path}: {', '.join(content)}, in {self.seconds:,.1f} s",
            f"  {decimal(self.archive_bytes)}, {decimal(self.archive_bytes // self.images)} an "
            f"image, {self.archive_bytes / self.source_bytes:.0%} of the source's "
            f"{decimal(self.source_bytes)}",
        ]
        if self.class_counts:
            first = self.class_counts[:_CLASSES_SHOWN]
            shown = [f"{name[:_CLASS_NAME_SHOWN]} ({count:,})" for name, count in first]
            more = ", ..." if self.classes > len(first) else ""
            lines.insert(1, f"  {', '.join(shown)}{more}")
        if self.annotations:
            lines.append(f"  Annotations: {', '.join(self.annotations)}")
        lines.append(f"  {self.images - self.lossless:,} as H.265, {self.lossless:,} lossless")
        if self.psnr is not None and self.psnr < math.inf:
            lines.append(f"  PSNR {self.psnr:.1f} dB, on a sample of those in H.265")
        if self.encoding:
            lines.append(f"  Text read as {self.encoding}")
        if self.resumed:
            lines.append(f"  {self.resumed:,} resumed from an earlier run")
        lines += [f"  {sentence}" for sentence in sentences(self.remarks)]
        if self.skipped:
            lines.append(f"Skipped {len(self.skipped):,} unreadable:")
            lines += [f"  {name}: {reason}" for name, reason in self.skipped]
        return "\n".join(map(escaped, lines))


def size_advice(sizes: Sequence[tuple[int, int]]) -> str | None:
    """What `--size` would save on images like these, if that is much."""
    shrink = Options(size=_ADVISED_SIZE).stored_size
    pixels = statistics.mean(map(math.prod, sizes))
    saving = pixels / statistics.mean(math.prod(shrink(*size)) for size in sizes)
    if saving < _SAVING_WORTH_ADVICE:
        return None
    return (
        f"These images have about {pixels / 1e6:.1f} megapixels, and keep them all. If you need no "
        f"more than {_ADVISED_SIZE} on the short side, --size {_ADVISED_SIZE} "
        f"(size={_ADVISED_SIZE}) makes the archive about {saving:.0f} times smaller."
    )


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
        """Reads the sample back as the loader would. Exact images stay out of the mean."""
        errors, pixels = [], 0
        for row, item in self._kept:
            try:
                picture = load_picture(fetched(item.content), options, Notes())
            except UnreadableError:  # the source has gone since it was encoded
                continue
            decoded, original = decode_image(archive, row), np.asarray(picture.image)
            if decoded.shape == original.shape:
                difference = np.subtract(decoded, original, dtype=np.int16)
                squares = np.einsum("ijk,ijk", difference, difference, dtype=float)
                errors.append(squares / decoded.size)
            if (pixels := pixels + math.prod(picture.source_size)) > _SAMPLE_PIXELS:
                break
        values = [10 * math.log10(255**2 / error) for error in errors if error]
        return statistics.mean(values or [math.inf]) if errors else None
