"""JSON Lines manifests: one object for each image."""

from __future__ import annotations

import json
from collections.abc import Iterator
from itertools import islice
from typing import Any

import pyarrow as pa

from filmstrip._builder.columns import to_arrays, unify
from filmstrip._builder.items import Item, Missing, Source
from filmstrip._builder.notes import Notes
from filmstrip._builder.sources.records import Folder, SourceOptions, labelled_item
from filmstrip._builder.sources.text import TextFile
from filmstrip._errors import BuildError

_ROWS_AT_ONCE = 4096


def open_json_lines(text: TextFile, folder: Folder, options: SourceOptions) -> Source:
    columns = options.choose_columns(_examples(text), text.title)
    schema = pa.schema([])
    rows = (columns.rest(record) for _, record in _records(text) if isinstance(record, dict))
    while group := list(islice(rows, _ROWS_AT_ONCE)):
        schema = unify([schema, pa.record_batch(to_arrays(group, {})).schema])

    def items(_: Notes) -> Iterator[Item]:
        for where, record in _records(text):
            if isinstance(record, Missing):
                yield Item(where, record)
            else:
                name, content = folder.find(record.get(columns.image), where)
                label = columns.label and record.get(columns.label)
                item = labelled_item(name, content, label, columns.rest(record), where)
                yield options.take_further(item, folder.finder(where))

    types = {field.name: field.type for field in schema if field.name not in options.further}
    return Source(text.title, items, None, types, lacks_labels=not columns.label)


def _examples(text: TextFile) -> dict[str, Any]:
    """The first value of each key."""
    examples: dict[str, Any] = {}
    fault = None
    for _, record in _records(text):
        if isinstance(record, Missing):
            fault = fault or record.reason
        else:
            examples |= {key: v for key, v in record.items() if examples.get(key) is None}
    if not examples:
        raise BuildError(fault or f"{text.title} is empty")
    return examples


def _records(text: TextFile) -> Iterator[tuple[str, dict[str, Any] | Missing]]:
    for where, line in text.entries():
        try:
            record = json.loads(line)
        except (ValueError, RecursionError) as error:
            record = Missing(f"{where} is not one JSON object: {error}")
        if not isinstance(record, dict | Missing):
            record = Missing(f"{where} is not a JSON object: {line[:60]}")
        yield where, record
