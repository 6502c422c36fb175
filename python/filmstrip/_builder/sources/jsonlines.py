"""JSON Lines manifests: one object for each image."""

from __future__ import annotations

import json
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any

import pyarrow as pa

from filmstrip._builder.columns import to_arrays, unify
from filmstrip._builder.items import Item, Notes, Source
from filmstrip._builder.sources.delimited import text_encoding
from filmstrip._builder.sources.records import SourceOptions, listed_file, to_label
from filmstrip._errors import BuildError

_ROWS_AT_ONCE = 4096


def open_json_lines(path: Path, options: SourceOptions) -> Source:
    encoding = text_encoding(path)
    schema, records = pa.schema([]), _records(path, encoding)
    while group := [record for _, record in islice(records, _ROWS_AT_ONCE)]:
        schema = unify([schema, pa.record_batch(to_arrays(group, {})).schema])
    if not schema.names:
        raise BuildError(f"{path} is empty")
    image, label = options.choose_columns(schema.names, str(path))
    types = {field.name: field.type for field in schema if field.name not in (image, label)}

    def items(notes: Notes) -> Iterator[Item]:
        for where, record in _records(path, encoding):
            name, content = listed_file(record.pop(image, None), options.root or path.parent, where)
            value = None if label is None else to_label(record.pop(label, None), where)
            yield Item(name, content, value, record)

    return Source(str(path), items, column_types=types)


def _records(path: Path, encoding: str) -> Iterator[tuple[str, dict[str, Any]]]:
    with open(path, encoding=encoding, errors="replace") as file:
        for number, line in enumerate(file, 1):
            where = f"line {number} of {path}"
            if not (line := line.strip().strip("\ufeff\x1a")):
                continue
            try:
                record = json.loads(line)
            except (ValueError, RecursionError) as error:
                raise BuildError(f"{where} is not one JSON object: {error}") from error
            if not isinstance(record, dict):
                raise BuildError(f"{where} is not a JSON object: {line[:60]}")
            yield where, record
