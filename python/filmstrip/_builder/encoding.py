"""What a worker does: turns a job's items into rows of the archive."""

from __future__ import annotations

import json
import os
import threading
from typing import Any

import pyarrow as pa

from filmstrip._archive.format import IMAGE_FIELDS
from filmstrip._archive.kinds import IMPLIED, TILES
from filmstrip._builder.chunks import Report, pack_chunk
from filmstrip._builder.columns import stored_name, to_arrays
from filmstrip._builder.content import UnreadableError, byte_count, fetched
from filmstrip._builder.items import Item, Notes, printable
from filmstrip._builder.jobs import Job, Layout
from filmstrip._builder.kinds import ENCODERS, FORM, Sample, tile_fields
from filmstrip._builder.pixels.pictures import load_picture
from filmstrip._builder.settings import Settings
from filmstrip._builder.x265 import TileEncoder
from filmstrip._errors import BuildError

# By process and thread. A forked child would free other threads' `threading.local` values, and hang
# there, waiting for x265's threads.
_encoders: dict[tuple[int, int], tuple[Settings, TileEncoder]] = {}


def encoder_for(settings: Settings) -> TileEncoder:
    """This thread's encoder, which lives for as long as the settings stay the same."""
    owner = os.getpid(), threading.get_ident()
    if owner not in _encoders or _encoders[owner][0] != settings:
        size = settings.tile_width, settings.tile_height
        _encoders[owner] = settings, TileEncoder(*size, settings.qp, settings.effort)
    return _encoders[owner][1]


def encode_job(job: Job) -> bytes:
    """The job's chunk. An unreadable image is left out of the rows and listed in the report."""
    encoder = encoder_for(job.layout.settings)
    if encoder.tile_format != job.layout.tile_format:
        raise BuildError("a worker's x265 differs from this one: give all the same PyAV version")
    rows, columns, report = [], [], Report()
    for position, item in enumerate(job.items):
        notes = Notes()
        try:
            rows.append(_encode_item(item, job.layout, encoder, notes))
        except UnreadableError as error:
            report.failures.append((position, printable(str(error))))
            continue
        except MemoryError:  # no fault of the image's, and so never a reason to skip it
            raise BuildError(f"there is not enough memory to decode {item.name}") from None
        columns.append(item.columns)
        report.source_bytes += sum(map(byte_count, (item.content, *item.further.values())))
        report.notes.update(notes)
    return pack_chunk(_to_batch(job.layout, rows, columns), report)


def _to_batch(layout: Layout, rows: list[dict[str, Any]], columns: list[Any]) -> pa.RecordBatch:
    fields = (*IMAGE_FIELDS, *(field for column in layout.columns for field in column.fields))
    # Labels stay as JSON text until the whole source has been seen, and their ids are known.
    arrays = to_arrays(rows, {f.name: pa.string() if f.name == "label" else f.type for f in fields})
    for name, array in to_arrays(columns, layout.column_types).items():
        if arrays.setdefault(stored_name(name), array) is not array:
            raise BuildError(f"two columns would be stored as {stored_name(name)!r}: rename one")
    return pa.record_batch(arrays)


def _encode_item(item: Item, layout: Layout, encoder: TileEncoder, notes: Notes) -> dict[str, Any]:
    picture = load_picture(fetched(item.content), layout.settings, notes)
    row: dict[str, Any] = {"name": printable(item.name), "label": json.dumps(item.label)}
    row["source_width"], row["source_height"] = picture.source_size
    notes["shrunk"] += picture.image.size != picture.source_size
    notes["without a label"] += item.label is None
    sample = Sample(item, picture, layout, encoder, notes)
    for column in layout.columns:
        names = *(field.name for field in column.fields), column.part(FORM)
        row.update(zip(names, ENCODERS[column.kind](sample, column.name), strict=False))
    names = tuple(field.name for field in IMPLIED[TILES].fields)
    return row | dict(zip(names, tile_fields(picture.image, encoder), strict=True))
