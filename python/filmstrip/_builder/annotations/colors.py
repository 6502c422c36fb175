"""Reads the table that turns the colours of masks into ids."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from numbers import Integral
from pathlib import Path

from filmstrip._builder.items import MAX_ID, Colors, required_file
from filmstrip._builder.notes import Notes
from filmstrip._builder.options import as_path
from filmstrip._builder.sources.records import find_column
from filmstrip._builder.sources.tables import Table, find_header
from filmstrip._builder.sources.text import TextFile
from filmstrip._errors import ArgumentError, BuildError

_BANDS = (("r", "red"), ("g", "green"), ("b", "blue"))

_Entry = tuple[str, object, object]
"""Where it stands, a colour and its id."""


def read_colors(given: object, encoding: str | None, notes: Notes) -> Colors | None:
    if given is None:
        return None
    entries: Iterable[_Entry]
    if isinstance(given, Mapping):
        entries = (("mask_colors", colour, number) for colour, number in given.items())
    else:
        entries = _entries(as_path("mask_colors", given), encoding, notes)
    colors: dict[int, int] = {}
    for where, colour, number in entries:
        bands = colour if isinstance(colour, tuple) else ()
        if len(bands) != 3 or not all(map(_is_within, (*bands, number), (255, 255, 255, MAX_ID))):
            raise ArgumentError(
                f"{where} gives {colour!r:.60} the id {number!r:.60}: a colour is three integers "
                f"from 0 to 255, and an id is from 0 to {MAX_ID:,}"
            )
        assert isinstance(number, Integral)
        packed = int.from_bytes(bytes(map(int, bands)), "little")
        if colors.setdefault(packed, int(number)) != number:
            raise ArgumentError(f"{where} gives {colour} a second id: it has {colors[packed]}")
    if not colors:
        raise ArgumentError("mask_colors lists no colours")
    return colors


def _is_within(value: object, top: int) -> bool:
    return isinstance(value, Integral) and 0 <= int(value) <= top


def _entries(path: Path, encoding: str | None, notes: Notes) -> Iterator[_Entry]:
    """Rows count from 0, unless a column gives their ids."""
    text = TextFile.open(str(path), required_file(path), encoding, notes)
    table = find_header(text, lambda cells: all(find_column(cells, None, b) for b in _BANDS))
    if table is None:
        raise BuildError(f"{path} has no header with the columns r, g and b")
    for row, (where, cells) in enumerate(table.rows()):
        if not isinstance(cells, list):
            raise BuildError(cells.reason)
        colour = tuple(_number(table, cells, names) for names in _BANDS)
        number = _number(table, cells, ("id", "classid", "labelid"))
        yield where, colour, row if number is None else number


def _number(table: Table, cells: list[str], names: tuple[str, ...]) -> int | str | None:
    if (name := find_column(table.header, None, names)) is None:
        return None
    cell = cells[table.header.index(name)]
    return int(cell) if cell.isdecimal() and len(cell) < 10 else cell
