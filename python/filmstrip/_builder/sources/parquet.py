"""Parquet files, whose rows hold an image's path or, as on Hugging Face, its bytes."""

from __future__ import annotations

import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from filmstrip._builder.annotations.samples import BESIDE_BOXES, OWN_COLUMNS, with_own_annotations
from filmstrip._builder.columns import storable, unify
from filmstrip._builder.items import Item, Source, UnreadableError, required_file
from filmstrip._builder.notes import Notes
from filmstrip._builder.sources.records import Columns, Folder, SourceOptions, labelled_item
from filmstrip._builder.sources.trees import DiskTree, File
from filmstrip._errors import BuildError

_BINARY = (pa.binary(), pa.large_binary())
_TEXT = (pa.string(), pa.large_string())
_IMAGES_AT_ONCE = 32
_ROWS_AT_ONCE = 1024


def open_parquet(title: str, paths: Sequence[Path], options: SourceOptions) -> Source:
    schemas = []
    for path in paths:
        with _opened(path) as file:
            schemas.append(file.schema_arrow)
    schema = unify(pa.schema([(f.name, storable(f.type)) for f in each]) for each in schemas)
    embedded = [
        field.name
        for field in schema
        if _holds_bytes(field.type) and field.name not in ("mask", *options.further)
    ]
    image = options.find_image_column(embedded)
    if image is None and options.find_image_column(schema.names) is None and len(embedded) == 1:
        image = options.path_column or embedded[0]
    chosen = replace(options, path_column=image or options.path_column)
    columns = chosen.choose_columns({f.name: _example(f.type) for f in schema}, title)
    types = columns.rest(
        {
            f.name: f.type
            for f in schema
            if not (_may_be_annotation(f, "boxes" in schema.names) or f.name in options.further)
        }
    )
    classes = {_class_names(each, columns.label) for each in schemas}
    if len(classes) > 1:
        raise BuildError(f"the files of {title} name the classes of {columns.label!r} differently")

    def items(notes: Notes) -> Iterator[Item]:
        for path in paths:
            with _opened(path) as file:
                if columns.image not in file.schema_arrow.names:
                    raise BuildError(f"{path} has no column {columns.image!r}")
                yield from _items(file, path, columns, options)

    return Source(title, items, classes.pop(), types, lacks_labels=not columns.label)


@contextmanager
def _opened(path: Path) -> Iterator[pq.ParquetFile]:
    span = required_file(path)
    try:
        # Reading ahead would keep every row group of the file in memory.
        with pq.ParquetFile(path, pre_buffer=False, buffer_size=1 << 20) as file:
            yield file
    except (pa.ArrowException, OSError) as error:
        span.check_unchanged()
        raise BuildError(f"cannot read {path} as Parquet: {error}") from error
    span.check_unchanged()


def _example(kind: pa.DataType) -> object:
    return 0 if pa.types.is_integer(kind) else "" if kind in _TEXT else None


def _may_be_annotation(field: pa.Field, has_boxes: bool) -> bool:
    return field.name in (*OWN_COLUMNS, *BESIDE_BOXES * has_boxes) and not pa.types.is_primitive(
        field.type
    )


def _holds_bytes(kind: pa.DataType) -> bool:
    if pa.types.is_struct(kind):
        return bool(kind.get_field_index("bytes") >= 0)
    return kind in _BINARY


def _class_names(schema: pa.Schema, label: str | None) -> tuple[str, ...] | None:
    try:
        features = json.loads(schema.metadata[b"huggingface"])["info"]["features"]
        return tuple(map(str, features[label]["names"]))
    except (KeyError, TypeError, ValueError):
        return None


def _items(
    file: pq.ParquetFile, path: Path, columns: Columns, options: SourceOptions
) -> Iterator[Item]:
    """Leaves the images' bytes unread until they are asked for."""
    root = Path(options.root or path.parent)
    image, folder = columns.image, Folder(DiskTree(root))
    kind = storable(file.schema_arrow.field(image).type)
    embedded = _holds_bytes(kind)
    light = [name for name in file.schema_arrow.names if name != image or not embedded]
    if pa.types.is_struct(kind) and kind.get_field_index("path") >= 0:
        light.append(f"{image}.path")
    rows_at_once = (
        _IMAGES_AT_ONCE
        if {"mask", "instance_masks", *options.further} & {*light}
        else _ROWS_AT_ONCE
    )
    records = _values(file, light, rows_at_once) if light else None
    images = _Cursor(_values(file, [image], _IMAGES_AT_ONCE), image, root)

    find = folder.finder(str(path))

    for row in range(file.metadata.num_rows):
        record, where = next(records) if records else {}, f"row {row} of {path}"
        content: File
        if embedded:
            name = (record.get(image) or {}).get("path") or f"{path.stem}/{row}"
            content = partial(images.read, row)
        else:
            name, content = folder.find(record.get(image), where)
        label = columns.label and record.get(columns.label)
        item = labelled_item(name, content, label, columns.rest(record), where)
        yield with_own_annotations(options.take_further(item, find), find)


def _values(file: pq.ParquetFile, columns: list[str], rows: int) -> Iterator[dict[str, Any]]:
    for batch in file.iter_batches(rows, columns=columns, use_threads=False):
        yield from batch.to_pylist()


class _Cursor:
    """Reads a column of images, forwards only."""

    def __init__(self, records: Iterator[dict[str, Any]], column: str, folder: Path) -> None:
        self._records, self._column, self._folder = enumerate(records), column, folder

    def read(self, row: int) -> bytes:
        record = next((record for at, record in self._records if at == row), None)
        if record is None:
            raise UnreadableError("its file is damaged at an earlier row")
        cell = record[self._column]
        if isinstance(cell, dict) and cell["bytes"] is None and cell.get("path"):
            return (self._folder / str(cell["path"])).read_bytes()
        data: bytes | None = cell["bytes"] if isinstance(cell, dict) else cell
        return data or b""
