"""Reads tables of any format, for `build` and for `edit`. delimited.py has the details of CSV."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from filmstrip._builder.columns import further_columns, storable, unify
from filmstrip._builder.items import (
    File,
    Item,
    Missing,
    Source,
    Span,
    UnreadableError,
    read_whole,
    required_file,
)
from filmstrip._builder.notes import Notes
from filmstrip._builder.options import Options
from filmstrip._builder.sources.delimited import read_delimited
from filmstrip._builder.sources.names import kind_of
from filmstrip._builder.sources.rows import Roles, Row, Table, find_image_column, table_source
from filmstrip._builder.sources.text import TextFile
from filmstrip._builder.sources.trees import Folder
from filmstrip._errors import BuildError

_BINARY = (pa.binary(), pa.large_binary())
_TEXT = (pa.string(), pa.large_string())
_IMAGES_AT_ONCE = 32
_ROWS_AT_ONCE = 1024


def read_text_table(title: str, file: File, folder: Folder | None, options: Options) -> Table:
    """Without a folder, the table is about an archive's names, and a CSV file needs a header."""
    text = TextFile.read(title, file, options.encoding)
    table = _json_lines(text) if kind_of(title) == "json" else read_delimited(text, folder, options)

    def rows(roles: Roles, notes: Notes) -> Iterator[Row]:
        yield from table.rows(roles, notes)
        if isinstance(file, Span):
            file.check_unchanged()

    return replace(table, rows=rows)


def open_manifest(title: str, file: File, folder: Folder, options: Options) -> Source:
    """A table of text, by itself or inside a folder, tar or zip file."""
    table = read_text_table(title, file, folder, options)
    return table_source(table, table.roles(options), folder)


def open_parquet(title: str, paths: Sequence[Path], options: Options) -> Source:
    """Parquet files, whose rows hold an image's path or, as on Hugging Face, its bytes."""
    table = read_parquet(title, paths, options)
    roles = table.roles(options)

    def items(notes: Notes) -> Iterator[Item]:
        for path in paths:
            one = replace(table, rows=partial(_parquet_rows, [path]))
            yield from table_source(one, roles, Folder.of(path, options)).items(notes)

    return replace(table_source(table, roles, Folder.of(paths[0], options)), items=items)


def open_saved_dataset(folder: Path, options: Options) -> Source:
    """What Hugging Face's `save_to_disk` wrote: Arrow streams, which a state.json lists."""
    title, state = str(folder), folder / "state.json"
    try:
        paths = [
            folder / each["filename"] for each in json.loads(state.read_bytes())["_data_files"]
        ]
        with required_file(paths[0]).open() as file:
            schema = pa.ipc.open_stream(file).schema
    except (pa.ArrowException, LookupError, TypeError, ValueError) as error:
        raise BuildError(
            f"{title} is not as Hugging Face's save_to_disk writes: {error!r}"
        ) from error

    def rows(roles: Roles, _: Notes) -> Iterator[Row]:
        for path in paths:
            with _reading(path, "Arrow") as span, span.open() as file:
                cells = (row for batch in pa.ipc.open_stream(file) for row in batch.to_pylist())
                for number, row in enumerate(cells):
                    if isinstance(image := row[roles.image], dict) and image.get("bytes"):
                        image["path"] = image.get("path") or f"{path.stem}/{number}"
                    yield f"row {number} of {path}", row

    table = _typed_table(title, [schema], rows, options)
    return table_source(table, table.roles(options), Folder.of(state, options))


def open_extracted(title: str, file: File, folder: Folder, options: Options) -> Source:
    """The table that `extract` wrote. Its metadata has the options that read it exactly."""
    try:
        data = pq.read_table(pa.py_buffer(read_whole(file)))
        details = json.loads(data.schema.metadata[b"filmstrip"])
        order = details["keypoint_order"] and tuple(details["keypoint_order"])
        recorded = {
            name: details[name] for name in ("multi_label", "image_columns", "mask_columns")
        }
        options = replace(options, path_column="image", box_format="xyxy", **recorded)
    except (pa.ArrowException, KeyError, OSError, TypeError, UnreadableError, ValueError) as error:
        raise BuildError(f"{title} is not as filmstrip extract writes it: {error!r}") from error

    table = replace(arrow_table(title, data, options), path_column=None)
    source = table_source(table, table.roles(options), folder)
    return replace(source, keypoint_order=order, further_columns=tuple(further_columns(options)))


def arrow_table(title: str, data: pa.Table, options: Options) -> Table:
    def rows(*_: object) -> Iterator[Row]:
        cells = (row for batch in data.to_batches(_ROWS_AT_ONCE) for row in batch.to_pylist())
        return ((f"row {number} of {title}", row) for number, row in enumerate(cells))

    return _typed_table(title, [data.schema], rows, options)


def _json_lines(text: TextFile) -> Table:
    def rows(*_: object) -> Iterator[Row]:
        for where, line in text.entries():
            try:
                row = json.loads(line)
            except (ValueError, RecursionError) as error:
                row = Missing(f"{where} is not one JSON object: {error}")
            if not isinstance(row, dict | Missing):
                row = Missing(f"{where} is not a JSON object: {line[:60]}")
            yield where, row

    examples: dict[str, Any] = {}
    fault = None
    for _, row in rows():
        if isinstance(row, Missing):
            fault = fault or row.reason
        else:
            examples |= {key: value for key, value in row.items() if examples.get(key) is None}
    if not examples:
        raise BuildError(fault or f"{text.title} is empty")
    return Table(text.title, examples, rows)


def read_parquet(title: str, paths: Sequence[Path], options: Options) -> Table:
    schemas = []
    for path in paths:
        with _opened(path) as file:
            schemas.append(file.schema_arrow)
    return _typed_table(title, schemas, partial(_parquet_rows, paths), options)


def _typed_table(
    title: str,
    schemas: Sequence[pa.Schema],
    rows: Callable[[Roles, Notes], Iterator[Row]],
    options: Options,
) -> Table:
    schema = unify(pa.schema([(f.name, storable(f.type)) for f in each]) for each in schemas)
    types = dict(zip(schema.names, schema.types, strict=True))
    class_names, *others = map(_class_names, schemas)
    if any(other != class_names for other in others):
        raise BuildError(f"the files of {title} name their classes differently")

    taken = ("mask", "label", *options.further)
    embedded = [name for name, kind in types.items() if _holds_bytes(kind) and name not in taken]
    image = find_image_column(embedded, options)
    if image is None and find_image_column(types, options) is None and len(embedded) == 1:
        image = options.path_column or embedded[0]
    examples = {name: _example(kind) for name, kind in types.items()}
    return Table(title, examples, rows, types, class_names, image, is_text=False)


@contextmanager
def _reading(path: Path, kind: str) -> Iterator[Span]:
    span = required_file(path)
    try:
        yield span
    except (pa.ArrowException, OSError) as error:
        span.check_unchanged()
        raise BuildError(f"cannot read {path} as {kind}: {error}") from error
    span.check_unchanged()


@contextmanager
def _opened(path: Path) -> Iterator[pq.ParquetFile]:
    # Reading ahead would keep every row group of the file in memory.
    with (
        _reading(path, "Parquet"),
        pq.ParquetFile(path, pre_buffer=False, buffer_size=1 << 20) as file,
    ):
        yield file


def _example(kind: pa.DataType) -> object:
    return 0 if pa.types.is_integer(kind) else "" if kind in _TEXT else None


def _holds_bytes(kind: pa.DataType) -> bool:
    if pa.types.is_struct(kind):
        return bool(kind.get_field_index("bytes") >= 0)
    return kind in _BINARY


def _class_names(schema: pa.Schema) -> dict[str, tuple[str, ...]]:
    try:
        return feature_classes(json.loads(schema.metadata[b"huggingface"])["info"]["features"])
    except (KeyError, RecursionError, TypeError, ValueError):
        return {}


def feature_classes(features: Any, column: str = "") -> dict[str, tuple[str, ...]]:
    """The names of each ClassLabel among Hugging Face's features, as of "objects.category[]"."""
    if isinstance(features, list):
        return feature_classes(features[0], f"{column}[]") if features else {}
    if not isinstance(features, dict):
        return {}
    if not isinstance(features.get("_type"), str):
        inner = (feature_classes(v, f"{column}.{k}".removeprefix(".")) for k, v in features.items())
        return {name: names for each in inner for name, names in each.items()}
    if features.get("names"):
        return {column: tuple(map(str, features["names"]))}
    return feature_classes(features.get("feature"), f"{column}[]")


def _parquet_rows(paths: Sequence[Path], roles: Roles, _: Notes) -> Iterator[Row]:
    """The images' bytes stay unread until they are asked for."""
    options = roles.options
    for path in paths:
        with _opened(path) as file:
            schema, image = file.schema_arrow, roles.image
            if image not in schema.names:
                raise BuildError(f"{path} has no column {image!r}")
            kind = storable(schema.field(image).type)
            is_embedded = _holds_bytes(kind)
            light = [name for name in schema.names if name != image or not is_embedded]
            if pa.types.is_struct(kind) and kind.get_field_index("path") >= 0:
                light.append(f"{image}.path")
            has_maps = options.further or any(
                _holds_bytes(storable(f.type)) or "mask" in f.name
                for f in schema
                if f.name != image
            )
            rows = _values(file, light, _IMAGES_AT_ONCE if has_maps else _ROWS_AT_ONCE)
            images = enumerate(row[image] for row in _values(file, [image], _IMAGES_AT_ONCE))
            for number in range(file.metadata.num_rows):
                row = next(rows) if light else {}
                if is_embedded:
                    name = (row.get(image) or {}).get("path") or f"{path.stem}/{number}"
                    read = partial(_image_bytes, images, number, Path(options.root or path.parent))
                    row[image] = {"path": name, "bytes": read}
                yield f"row {number} of {path}", row


def _values(file: pq.ParquetFile, columns: list[str], rows: int) -> Iterator[dict[str, Any]]:
    for batch in file.iter_batches(rows, columns=columns, use_threads=False):
        yield from batch.to_pylist()


def _image_bytes(cells: Iterator[tuple[int, Any]], number: int, folder: Path) -> bytes:
    """Goes forward in a column of images, as far as this row."""
    for at, cell in cells:
        if at == number:
            if isinstance(cell, dict) and cell["bytes"] is None and cell.get("path"):
                return (folder / str(cell["path"])).read_bytes()
            return (cell["bytes"] if isinstance(cell, dict) else cell) or b""
    raise UnreadableError("its file is damaged at an earlier row")
