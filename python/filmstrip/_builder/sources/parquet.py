"""Parquet files, whose rows hold an image's path or, as on Hugging Face, its bytes."""

from __future__ import annotations

import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from filmstrip._builder.columns import storable, unify
from filmstrip._builder.items import Item, Notes, Source, UnreadableError
from filmstrip._builder.sources.records import SourceOptions, listed_file, to_label
from filmstrip._errors import BuildError

_BINARY = (pa.binary(), pa.large_binary())
_IMAGES_AT_ONCE = 32
_ROWS_AT_ONCE = 1024


def open_parquet(title: str, paths: Sequence[Path], options: SourceOptions) -> Source:
    schemas = []
    for path in paths:
        with _opened(path) as file:
            schemas.append(file.schema_arrow)
    schema = unify(pa.schema([(f.name, storable(f.type)) for f in each]) for each in schemas)
    embedded = [field.name for field in schema if _holds_bytes(field.type)]
    image = options.find_image_column(embedded)
    if image is None and options.find_image_column(schema.names) is None and len(embedded) == 1:
        image = options.path_column or embedded[0]
    chosen = SourceOptions(image or options.path_column, options.label_column)
    image, label = chosen.choose_columns(schema.names, title)
    types = {field.name: field.type for field in schema if field.name not in (image, label)}
    classes = {_class_names(each, label) for each in schemas}
    if len(classes) > 1:
        raise BuildError(f"the files of {title} give different names to the classes of {label!r}")

    def items(notes: Notes) -> Iterator[Item]:
        for path in paths:
            with _opened(path) as file:
                if image not in file.schema_arrow.names:
                    raise BuildError(f"{path} has no column {image!r}")
                yield from _items(file, path, image, label, options.root or path.parent)

    return Source(title, items, classes.pop(), types)


@contextmanager
def _opened(path: Path) -> Iterator[pq.ParquetFile]:
    try:
        # Reading ahead would keep every row group of the file in memory.
        with pq.ParquetFile(path, pre_buffer=False, buffer_size=1 << 20) as file:
            yield file
    except (pa.ArrowException, OSError) as error:
        raise BuildError(f"cannot read {path} as Parquet: {error}") from error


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
    file: pq.ParquetFile, path: Path, image: str, label: str | None, folder: Path
) -> Iterator[Item]:
    """Leaves the images' bytes unread until they are asked for."""
    kind = storable(file.schema_arrow.field(image).type)
    embedded = _holds_bytes(kind)
    light = [name for name in file.schema_arrow.names if name != image or not embedded]
    if pa.types.is_struct(kind) and kind.get_field_index("path") >= 0:
        light.append(f"{image}.path")
    records = _values(file, light, _ROWS_AT_ONCE) if light else None
    images = _Cursor(_values(file, [image], _IMAGES_AT_ONCE), image, folder)
    for row in range(file.metadata.num_rows):
        record, where = next(records) if records else {}, f"row {row} of {path}"
        value = None if label is None else to_label(record.pop(label, None), where)
        cell = record.pop(image, None)
        if embedded:
            name = (cell or {}).get("path") or f"{path.stem}/{row}"
            yield Item(name, partial(images.read, row), value, record)
        else:
            yield Item(*listed_file(cell, folder, where), value, record)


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
