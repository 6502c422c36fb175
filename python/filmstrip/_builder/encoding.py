"""What a worker does: turns a job's items into rows of the archive."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from fractions import Fraction
from typing import Any

import numpy as np
import pyarrow as pa
from PIL import Image

from filmstrip._archive import maps
from filmstrip._archive.format import IMAGE_FIELDS
from filmstrip._archive.kinds import IMAGE, MAP, MASK, STANDARD, TILES, Column
from filmstrip._builder.columns import stored_name, to_arrays
from filmstrip._builder.geometry import AnnotationFitter, Fields, blob_fields
from filmstrip._builder.items import UnreadableError, byte_count, fetched, printable
from filmstrip._builder.jobs import Chunk, Job, JobSettings, Report
from filmstrip._builder.notes import Note, Notes
from filmstrip._builder.pixels.pictures import load_picture
from filmstrip._builder.pixels.tiles import VERSION, Tiler, Tiles
from filmstrip._errors import BuildError

_LARGEST_DENOMINATOR = 16


def encode_job(job: Job) -> bytes:
    """The job's packed chunk. An unreadable image is left out of the rows, and reported."""
    settings, tiler = job.settings, Tiler(job.settings.options)
    if settings.version != VERSION:
        raise BuildError(f"a worker has {VERSION}, and needs {settings.version}")
    rows, plain_rows, report = [], [], Report()
    for position, item in enumerate(job.items):
        try:
            notes = Notes()
            picture = load_picture(fetched(item.content), settings.options, notes)
            sample = _Sample(item, picture, settings, notes, tiler)
            rows.append(sample.row())
        except UnreadableError as error:
            report.failures.append((position, printable(str(error))))
            continue
        except MemoryError:  # no fault of the image's, and so never a reason to skip it
            raise BuildError(f"there is not enough memory to decode {item.name}") from None
        plain_rows.append(item.columns)
        report.labels.append(item.label)
        report.source_bytes += sum(map(byte_count, (item.content, *item.further.values())))
        report.notes.update(notes)
        report.mask_ids = sorted({*report.mask_ids, *sample.mask_ids})
        for name, form in sample.forms.items():
            report.forms.setdefault(name, {}).setdefault(form, printable(item.name))
    tiler.flush()
    return Chunk(_to_batch(settings, rows, plain_rows), report).pack()


@dataclass(frozen=True)
class _Sample(AnnotationFitter):
    """An item on its way into a row. Its `picture` is the first image."""

    tiler: Tiler
    forms: dict[str, str] = field(default_factory=dict)  # see `Report`
    mask_ids: set[int] = field(default_factory=set)

    def row(self) -> Fields:
        """All of the item's fields but its label and its plain columns."""
        picture = self.picture
        if picture.image.size != picture.source_size:
            self.notes[Note.SHRUNK] += 1
        if picture.given_as_grey:
            self.notes[Note.GREY] += 1
        row: Fields = {"name": printable(self.item.name)}
        row["source_width"], row["source_height"] = picture.source_size
        encoders = {IMAGE: self._image, MASK: self._mask, MAP: self._map}
        for column in self.settings.columns:
            row |= encoders.get(column.kind, self.of_objects)(column)
        return row | _tile_fields(STANDARD[TILES], self.tiler.add(picture.image, picture.codec))

    def _image(self, column: Column) -> Fields:
        first, content = self.picture, fetched(self.item.further[column.name])
        try:
            own = load_picture(content, replace(self.settings.options, size=0), self.notes)
            scale = _scale(own.source_size, first.source_size)
        except UnreadableError as error:
            raise UnreadableError(f"its {column.name}: {error}") from error
        image = own.image
        if first.image.size != first.source_size:
            width, height = (max(round(scale * side), 1) for side in first.image.size)
            image = image.resize((width, height), Image.Resampling.LANCZOS)
        self.forms[column.name] = str(scale)
        return _tile_fields(column, self.tiler.add(image, own.codec))

    def _mask(self, column: Column) -> Fields:
        ids = self.mask()
        self.mask_ids.update(np.flatnonzero(np.bincount(ids.ravel().astype(np.uint16))).tolist())
        return blob_fields(column, maps.encode_png(ids))

    def _map(self, column: Column) -> Fields:
        values = self.map(column.name)
        self.forms[column.name] = "floats" if values.dtype.kind == "f" else "integers"
        return blob_fields(column, maps.encode_map(values))


def _tile_fields(column: Column, tiles: Tiles) -> Fields:
    index = {column.part(each.name): getattr(tiles, each.name) for each in column.kind.index}
    return {column.name: tiles.value, **index}


def _to_batch(settings: JobSettings, rows: list[Any], plain_rows: list[Any]) -> pa.RecordBatch:
    fields = (*IMAGE_FIELDS, *(field for column in settings.columns for field in column.fields))
    arrays = to_arrays(rows, {field.name: field.type for field in fields})
    for name, array in to_arrays(plain_rows, settings.column_types).items():
        if arrays.setdefault(stored_name(name), array) is not array:
            raise BuildError(f"two columns would be stored as {stored_name(name)!r}: rename one")
    return pa.record_batch(arrays)


def _scale(size: tuple[int, int], first: tuple[int, int]) -> Fraction:
    """A smaller image's sides may have been rounded either way."""
    ratio = Fraction(sum(size), sum(first))
    for denominator in range(1, _LARGEST_DENOMINATOR + 1):
        larger = Fraction(round(max(ratio, 1 / ratio) * denominator), denominator)
        scale = larger if ratio >= 1 else 1 / larger
        if all(
            abs(own - scale * side) < max(scale, Fraction(1))
            for own, side in zip(size, first, strict=True)
        ):
            return scale
    raise UnreadableError(
        f"it has {size[0]}x{size[1]} pixels, and the first image {first[0]}x{first[1]}: their "
        "sides must differ by one factor"
    )
