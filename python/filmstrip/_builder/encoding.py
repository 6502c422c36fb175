"""What a worker does: turns a job's items into rows of the archive.

`ENCODERS` says how each kind of column is stored. _archive/kinds.py has the kinds themselves.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from fractions import Fraction
from typing import Any

import numpy as np
import pyarrow as pa
from PIL import Image

from filmstrip._archive import kinds, maps
from filmstrip._archive.format import IMAGE_FIELDS
from filmstrip._archive.kinds import STANDARD, TILES, Column, Kind
from filmstrip._builder.columns import stored_name, to_arrays
from filmstrip._builder.geometry import Geometry
from filmstrip._builder.items import Item, UnreadableError, byte_count, fetched, printable
from filmstrip._builder.jobs import Chunk, Job, JobSettings, Report
from filmstrip._builder.notes import Note, Notes
from filmstrip._builder.pixels.pictures import Picture, load_picture
from filmstrip._builder.pixels.tiles import VERSION, Tiler
from filmstrip._core import crc32c
from filmstrip._errors import BuildError

_LARGEST_DENOMINATOR = 16

Fields = dict[str, Any]
"""What is stored of one sample in one column: its "value", and its index's fields by name."""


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
            sample = _Sample(item, picture, settings, tiler, notes)
            rows.append(_row(sample))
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
class _Sample:
    """An item on its way into a row."""

    item: Item
    picture: Picture  # the first image
    settings: JobSettings
    tiler: Tiler
    notes: Notes
    forms: dict[str, str] = field(default_factory=dict)  # see `Report`
    mask_ids: set[int] = field(default_factory=set)

    @property
    def geometry(self) -> Geometry:
        return Geometry(self.item, self.picture, self.settings, self.notes)


def _row(sample: _Sample) -> dict[str, Any]:
    """All of an item's fields but its label and its plain columns."""
    item, picture = sample.item, sample.picture
    sample.notes[Note.SHRUNK] += picture.image.size != picture.source_size
    sample.notes[Note.GREY] += picture.given_as_grey
    sample.notes[Note.NO_LABEL] += item.label is None
    row: dict[str, Any] = {"name": printable(item.name)}
    row["source_width"], row["source_height"] = picture.source_size
    for column in sample.settings.columns:
        row |= _named(column, ENCODERS[column.kind](sample, column.name))
    return row | _named(STANDARD[TILES], vars(sample.tiler.add(picture.image, picture.codec)))


def _named(column: Column, fields: Fields) -> dict[str, Any]:
    return {column.name if key == "value" else column.part(key): fields[key] for key in fields}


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


def _image(sample: _Sample, name: str) -> Fields:
    first, content = sample.picture, fetched(sample.item.further[name])
    try:
        own = load_picture(content, replace(sample.settings.options, size=0), sample.notes)
        scale = _scale(own.source_size, first.source_size)
    except UnreadableError as error:
        raise UnreadableError(f"its {name}: {error}") from error
    image = own.image
    if first.image.size != first.source_size:
        width, height = (max(round(scale * side), 1) for side in first.image.size)
        image = image.resize((width, height), Image.Resampling.LANCZOS)
    sample.forms[name] = str(scale)
    return vars(sample.tiler.add(image, own.codec))


def _whole(data: bytes) -> Fields:
    return {"value": data, "length": len(data), "crc": crc32c(data)}


def _mask(sample: _Sample, name: str) -> Fields:
    ids = sample.geometry.mask()
    sample.mask_ids.update(np.flatnonzero(np.bincount(ids.ravel().astype(np.uint16))).tolist())
    return _whole(maps.encode_png(ids))


def _map(sample: _Sample, name: str) -> Fields:
    values = sample.geometry.map(name)
    sample.forms[name] = "floats" if values.dtype.kind == "f" else "integers"
    return _whole(maps.encode_map(values))


def _instance_masks(sample: _Sample, name: str) -> Fields:
    return _whole(maps.encode_masks(sample.geometry.instance_masks()))


def _of_objects(sample: _Sample, name: str) -> Fields:
    return {"value": sample.geometry.of_objects(name)}


ENCODERS: dict[Kind, Callable[[_Sample, str], Fields]] = {
    kinds.IMAGE: _image,
    kinds.MASK: _mask,
    kinds.MAP: _map,
    kinds.INSTANCE_MASKS: _instance_masks,
    **dict.fromkeys(
        (kinds.BOXES, kinds.BOX_CLASSES, kinds.AREA, kinds.KEYPOINTS, kinds.CROWDS), _of_objects
    ),
}
