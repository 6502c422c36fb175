"""Reads a table of new columns, and puts its rows in an archive's order by their names."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.json
import pyarrow.parquet
from numpy.typing import NDArray

from filmstrip._builder.items import Missing, required_file
from filmstrip._builder.notes import Notes
from filmstrip._builder.sources.cells import TEXT
from filmstrip._builder.sources.delimited import guess_columns
from filmstrip._builder.sources.names import kind_of
from filmstrip._builder.sources.records import find_column
from filmstrip._builder.sources.tables import find_header
from filmstrip._builder.sources.text import TextFile
from filmstrip._errors import BuildError

_KEY = "name"
_SHOWN = 5
_ROWS_AT_ONCE = 65_536


def _text(path: Path, encoding: str | None) -> TextFile:
    return TextFile.open(str(path), required_file(path), encoding, Notes())


def _delimited(path: Path, encoding: str | None) -> pa.Table:
    table = find_header(_text(path, encoding), lambda cells: find_column(cells, _KEY, ()))
    if table is None:
        raise BuildError(f"{path} has no header with a column {_KEY!r} to join on")
    places, guesses = guess_columns(table)
    kinds = {name: guesses[at].best for name, at in places.items()}
    for name in filter(None, (find_column(places, _KEY, ()), find_column(places, "label", ()))):
        if name.lower() == _KEY or kinds[name].arrow not in ("int64", "double"):
            kinds[name] = TEXT
    schema, rows = pa.schema({name: kind.arrow for name, kind in kinds.items()}), table.rows()
    batches = []
    while group := [cells for _, (_, cells) in zip(range(_ROWS_AT_ONCE), rows, strict=False)]:
        for fault in group:
            if isinstance(fault, Missing):
                raise BuildError(fault.reason)
        cells: Any = group
        columns = [[kinds[name].parse(row[at]) for row in cells] for name, at in places.items()]
        batches.append(pa.record_batch(columns, schema))
    return pa.Table.from_batches(batches, schema)


def _read_table(path: Path, encoding: str | None) -> pa.Table:
    readers = {"parquet": pa.parquet.read_table, "json": pa.json.read_json}
    if (read := readers.get(kind_of(path.name) or "")) is None:
        return _delimited(path, encoding)
    try:
        return read(required_file(path).path)
    except (pa.ArrowException, OSError) as error:
        raise BuildError(f"cannot read {path}: {error}") from error


def _refuse(names: pa.ChunkedArray | pa.Array, fault: str) -> None:
    if len(names):
        shown = ", ".join(repr(name) for name in names[:_SHOWN].to_pylist())
        more = f" and {len(names) - _SHOWN:,} more" if len(names) > _SHOWN else ""
        raise BuildError(f"{fault}: {shown}{more}")


def _repeated(names: pa.ChunkedArray) -> pa.Array:
    counts = pc.value_counts(names)
    return counts.field("values").filter(pc.greater(counts.field("counts"), 1))


def _as_stored(keys: pa.ChunkedArray, names: pa.ChunkedArray) -> pa.ChunkedArray:
    """Spells keys as the archive does. macOS writes an accent as a character of its own."""
    alike = pc.index_in(pc.utf8_normalize(keys, "NFD"), pc.utf8_normalize(names, "NFD"))
    return pc.if_else(pc.is_in(keys, names), keys, pc.coalesce(names.take(alike), keys))


def _refuse_strangers(keys: pa.ChunkedArray, names: pa.ChunkedArray, path: Path) -> None:
    _refuse(
        keys.filter(pc.invert(pc.is_in(keys, names))), f"{path} has names that the archive has not"
    )


def joined_columns(
    path: Path, names: pa.ChunkedArray, encoding: str | None
) -> dict[str, pa.ChunkedArray]:
    """Each of `names` must be in the table once, and nothing else may be."""
    table = _read_table(path, encoding)
    if (key := find_column(table.column_names, _KEY, ())) is None or table.num_columns < 2:
        raise BuildError(f"{path} needs a column {_KEY!r} to join on, and at least one other")
    keys = _as_stored(table[key].cast(pa.string()), names)
    _refuse(_repeated(keys), f"{path} has names more than once")
    _refuse(
        _repeated(names), "the archive has names more than once, so it cannot be joined on them"
    )
    rows = pc.index_in(names, keys)
    lacking = names.filter(rows.is_null())
    try:
        _refuse_strangers(keys, names, path)
    except BuildError as strangers:
        _refuse(lacking, f"{strangers}; and it lacks")
        raise
    _refuse(lacking, f"{path} lacks names of the archive")
    table, label = table.drop_columns(key).take(rows), find_column(table.column_names, "label", ())
    return {"label" if name == label else name: table[name] for name in table.column_names}


def listed_rows(path: Path, names: pa.ChunkedArray, encoding: str | None) -> NDArray[np.int64]:
    """The rows whose names a text file lists, one on each line."""
    keys = pa.chunked_array([[line for _, line in _text(path, encoding).entries()]], pa.string())
    keys = _as_stored(keys, names)
    _refuse_strangers(keys, names, path)
    return np.flatnonzero(pc.is_in(names, keys).to_numpy())
