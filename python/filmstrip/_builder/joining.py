"""Reads a table of new columns, as `build` would, and puts its rows in an archive's order."""

from __future__ import annotations

import os
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from filmstrip._builder.items import Missing, required_file
from filmstrip._builder.notes import Notes
from filmstrip._builder.options import Options, as_path
from filmstrip._builder.sources.names import kind_of
from filmstrip._builder.sources.rows import Roles, Table, find_column, find_image_column
from filmstrip._builder.sources.tables import arrow_table, read_parquet, read_text_table
from filmstrip._builder.sources.text import TextFile
from filmstrip._errors import ArgumentError, BuildError

_KEY = "name"
_SHOWN = 5


def is_table(given: object) -> bool:
    """Whether it is a file, or a DataFrame of pandas, polars or Arrow."""
    is_frame = hasattr(given, "__arrow_c_stream__") or hasattr(given, "iloc")
    return isinstance(given, str | os.PathLike) or is_frame


def joined_rows(
    given: Any, names: pa.ChunkedArray, options: Options, notes: Notes
) -> tuple[list[dict[str, Any]], Roles, Table]:
    """A table's row for each of an archive's names, without the column that it is joined on."""
    if not isinstance(given, str | os.PathLike):
        table = arrow_table("the DataFrame", _with_names(given, names), options)
    elif kind_of((path := as_path("columns", given)).name) == "parquet":
        table = read_parquet(str(path), [path], options)
    else:
        table = read_text_table(str(path), required_file(path), None, options)
    key = find_column(table.examples, _KEY) or find_image_column(table.examples, options)
    if key is None or len(table.examples) < 2:
        raise BuildError(
            f"{table.title} needs a column {_KEY!r} to join on, and at least one other"
        )
    roles, rows = replace(table, path_column=key).roles(options), []
    table = table.by_image(roles)
    for _, row in table.rows(roles, notes):
        if isinstance(row, Missing):
            raise BuildError(row.reason)
        rows.append(row)
    cells = (row.pop(roles.image, None) for row in rows)
    keys = pa.chunked_array([["" if cell is None else str(cell) for cell in cells]], pa.string())
    if not keys.equals(names):
        rows = [rows[place] for place in _places(keys, names, table.title)]
    return rows, roles, table


def _with_names(frame: Any, names: pa.ChunkedArray) -> pa.Table:
    """A DataFrame without a column of names has the archive's rows, in order."""
    try:
        table = pa.table(frame)
    except (pa.ArrowException, TypeError, ValueError) as error:
        raise ArgumentError(f"the DataFrame of columns cannot be stored: {error}") from error
    table = table.select([n for n in table.column_names if not n.startswith("__index_level_")])
    if find_column(table.column_names, _KEY) is not None:
        return table
    is_sorted = getattr(getattr(frame, "index", None), "is_monotonic_increasing", True)
    if len(table) != len(names) or not is_sorted:
        raise ArgumentError(
            f"the DataFrame needs a column {_KEY!r} to join on; or else a row for each of the "
            f"{len(names):,} images, with its index in order"
        )
    return table.append_column(_KEY, names)


def _places(keys: pa.ChunkedArray, names: pa.ChunkedArray, title: str) -> list[int]:
    """Each of `names` must be among the keys once, and nothing else may be."""
    keys = _as_stored(keys, names)
    _refuse(_repeated(keys), f"{title} has names more than once")
    _refuse(
        _repeated(names), "the archive has names more than once, so it cannot be joined on them"
    )
    places = pc.index_in(names, keys)
    lacking = names.filter(places.is_null())
    try:
        _refuse_unknown(keys, names, title)
    except BuildError as unknown:
        _refuse(lacking, f"{unknown}; and it lacks")
        raise
    _refuse(lacking, f"{title} needs a row for every image, and lacks names of the archive")
    return list(places.to_pylist())


def _refuse(names: pa.ChunkedArray | pa.Array, fault: str) -> None:
    if len(names):
        shown = ", ".join(repr(name) for name in names[:_SHOWN].to_pylist())
        more = f" and {len(names) - _SHOWN:,} more" if len(names) > _SHOWN else ""
        raise BuildError(f"{fault}: {shown}{more}")


def _repeated(names: pa.ChunkedArray) -> pa.Array:
    counts = pc.value_counts(names)
    return counts.field("values").filter(pc.greater(counts.field("counts"), 1))


def _as_stored(keys: pa.ChunkedArray, names: pa.ChunkedArray) -> pa.ChunkedArray:
    """Spells keys as the archive does, where Windows' backslashes or macOS's accents differ."""
    plain = (pc.replace_substring(pc.utf8_normalize(n, "NFD"), "\\", "/") for n in (keys, names))
    alike = pc.index_in(*plain)
    return pc.if_else(pc.is_in(keys, names), keys, pc.coalesce(names.take(alike), keys))


def _refuse_unknown(keys: pa.ChunkedArray, names: pa.ChunkedArray, title: str) -> None:
    unknown = keys.filter(pc.invert(pc.is_in(keys, names)))
    _refuse(unknown, f"{title} has names that the archive has not")


def listed_rows(path: Path, names: pa.ChunkedArray, encoding: str | None) -> NDArray[np.int64]:
    """The rows whose names a text file lists, one on each line."""
    text = TextFile.read(str(path), required_file(path), encoding)
    keys = _as_stored(pa.chunked_array([[line for _, line in text.entries()]], pa.string()), names)
    _refuse_unknown(keys, names, str(path))
    return np.flatnonzero(pc.is_in(names, keys).to_numpy())
