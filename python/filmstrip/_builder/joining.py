"""Reads a table of new columns, and puts its rows in an archive's order by their names."""

from __future__ import annotations

from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from filmstrip._builder.columns import to_arrays
from filmstrip._builder.items import Missing, required_file
from filmstrip._builder.notes import Notes
from filmstrip._builder.options import Options
from filmstrip._builder.sources.names import kind_of
from filmstrip._builder.sources.rows import Roles, find_column
from filmstrip._builder.sources.tables import read_parquet, read_text_table
from filmstrip._builder.sources.text import TextFile
from filmstrip._errors import BuildError

_KEY = "name"
_SHOWN = 5


def _read_table(path: Path, encoding: str | None) -> pa.Table:
    options, notes = Options(path_column=_KEY, encoding=encoding), Notes()
    if kind_of(path.name) == "parquet":
        table = read_parquet(str(path), [path], options)
    else:
        table = read_text_table(str(path), required_file(path), None, options, notes)
    key, label = find_column(table.examples, _KEY), find_column(table.examples, "label")
    if key is None:
        raise BuildError(f"{path} needs a column {_KEY!r} to join on")
    rows = []
    for _, row in table.rows(Roles(key, label), notes):
        if isinstance(row, Missing):
            raise BuildError(row.reason)
        rows.append(row)
    types = {name: kind for name, kind in table.types.items() if name not in (key, label)}
    return pa.table(to_arrays(rows, types))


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


def _refuse_unknown(keys: pa.ChunkedArray, names: pa.ChunkedArray, path: Path) -> None:
    _refuse(
        keys.filter(pc.invert(pc.is_in(keys, names))), f"{path} has names that the archive has not"
    )


def joined_columns(
    path: Path, names: pa.ChunkedArray, encoding: str | None
) -> dict[str, pa.ChunkedArray]:
    """Each of `names` must be in the table once, and nothing else may be."""
    table = _read_table(path, encoding)
    if (key := find_column(table.column_names, _KEY)) is None or table.num_columns < 2:
        raise BuildError(f"{path} needs a column {_KEY!r} to join on, and at least one other")
    keys = _as_stored(table[key].cast(pa.string()), names)
    _refuse(_repeated(keys), f"{path} has names more than once")
    _refuse(
        _repeated(names), "the archive has names more than once, so it cannot be joined on them"
    )
    rows = pc.index_in(names, keys)
    lacking = names.filter(rows.is_null())
    try:
        _refuse_unknown(keys, names, path)
    except BuildError as unknown:
        _refuse(lacking, f"{unknown}; and it lacks")
        raise
    _refuse(lacking, f"{path} lacks names of the archive")
    table, label = table.drop_columns(key).take(rows), find_column(table.column_names, "label")
    return {"label" if name == label else name: table[name] for name in table.column_names}


def listed_rows(path: Path, names: pa.ChunkedArray, encoding: str | None) -> NDArray[np.int64]:
    """The rows whose names a text file lists, one on each line."""
    text = TextFile.read(str(path), required_file(path), encoding, Notes())
    keys = pa.chunked_array([[line for _, line in text.entries()]], pa.string())
    keys = _as_stored(keys, names)
    _refuse_unknown(keys, names, path)
    return np.flatnonzero(pc.is_in(names, keys).to_numpy())
