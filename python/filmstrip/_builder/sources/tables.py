"""Cuts a text file into rows and cells, as programs and spreadsheets save them."""

from __future__ import annotations

import csv
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import islice

from filmstrip._builder.items import Missing
from filmstrip._builder.sources.names import IMAGE_SUFFIXES, is_image_name
from filmstrip._builder.sources.text import MAX_LINE, TextFile
from filmstrip._errors import BuildError

_DELIMITERS = ",;\t|"
_SPACES = " "
_HEADER_SEARCH_ROWS = 50
_TEXT_FORMULA = re.compile(r'="(.*)"')  # how a spreadsheet is told to keep 007
_END_OF_PATH = re.compile(rf"""(?i)({"|".join(map(re.escape, IMAGE_SUFFIXES))})"?(?=\s|$)""")
_NUMBER = re.compile(r"[-+.,0-9eE]*+(?<=[0-9])")
_BOX_NUMBERS = 4

Row = tuple[int, list[str]]
"""The line that it starts on, and its cells."""


@dataclass(frozen=True)
class Table:
    text: TextFile
    delimiter: str
    header: list[str]
    first_line: int  # of its rows
    has_header: bool = True

    def rows(self) -> Iterator[tuple[str, list[str] | Missing]]:
        """Where each stands, and as many cells as the header has."""
        width = len(self.header)
        for line, cells in _read(self.text, self.delimiter, self.has_header, strict=True):
            if line < self.first_line or cells == self.header:
                continue
            where = self.text.line(line)
            if any(cells[width:]):
                reason = f"{where} has {len(cells)} cells, and the first row has {width}"
                yield where, Missing(f"{reason}: quote a cell that holds {self.delimiter!r}")
            else:
                yield where, cells[:width] + [""] * (width - len(cells))


def find_header(text: TextFile, is_header: Callable[[list[str]], object]) -> Table | None:
    """Titles may stand above it."""
    for delimiters in (_DELIMITERS, _SPACES):
        found = [
            Table(text, delimiter, cells, line + 1)
            for delimiter in delimiters
            for line, cells in islice(_read(text, delimiter, True, False), _HEADER_SEARCH_ROWS)
            if is_header(cells)
        ]
        if found:
            return max(found, key=lambda table: (sum(map(bool, table.header)), -table.first_line))
    return None


def headerless(text: TextFile) -> list[tuple[Table, list[str]]]:
    """The table that each delimiter would give, and its first row."""
    tables = []
    for delimiter in _DELIMITERS + _SPACES:
        if rows := list(islice(_read(text, delimiter, False, False), _HEADER_SEARCH_ROWS)):
            line, cells = _first_of_data(rows)
            header = [f"column_{number}" for number in range(1, len(cells) + 1)]
            tables.append((Table(text, delimiter, header, line, has_header=False), cells))
    return tables


def _first_of_data(rows: list[Row]) -> Row:
    """Comments may stand above it, and titles of one cell if it names an image."""
    rows = [row for row in rows if not row[1][0].startswith("#") or _names_image(row)] or rows
    for row in rows:
        if _names_image(row) and len(row[1]) > 1:
            return row
        if _names_image(row) or sum(map(bool, row[1])) > 1:
            break
    return rows[0]


def _names_image(row: Row) -> bool:
    return any(map(is_image_name, row[1]))


def _read(text: TextFile, delimiter: str, has_header: bool, strict: bool) -> Iterator[Row]:
    """The rows that are not blank."""
    if delimiter == _SPACES:
        rows = ((at, _split(line.strip(), has_header)) for at, line in enumerate(text.lines(), 1))
        yield from _cleaned(rows)
    else:
        yield from _cleaned(_csv_rows(text, delimiter, strict))


def _csv_rows(text: TextFile, delimiter: str, strict: bool) -> Iterator[Row]:
    spaced = delimiter != "\t"
    reader = csv.reader(text.lines(), delimiter=delimiter, skipinitialspace=spaced, strict=strict)
    while True:
        line, usual_limit = reader.line_num + 1, csv.field_size_limit(MAX_LINE)
        try:
            cells = next(reader, None)
        except csv.Error as error:
            if not strict:
                return
            raise BuildError(f"{text.line(line)} has a stray or unclosed quote: {error}") from error
        finally:
            csv.field_size_limit(usual_limit)  # it is the whole process's
        if cells is None:
            return
        yield line, cells


def _split(line: str, has_header: bool) -> list[str]:
    """A path may hold spaces. So may a label, unless a header or numbers show further columns."""
    end = _END_OF_PATH.search(line)
    path = line[: end.end()] if end else "".join(line.split(maxsplit=1)[:1])
    rest = line[len(path) :].strip()
    words = rest.split()
    numbers = [bool(_NUMBER.fullmatch(word)) for word in words]
    if has_header or all(numbers) or (len(words) > _BOX_NUMBERS and all(numbers[-_BOX_NUMBERS:])):
        return [path.strip('"'), *(cell for word in words for cell in word.split(","))]
    return [path.strip('"'), rest.strip('"')]


def _cleaned(rows: Iterator[Row]) -> Iterator[Row]:
    for line, row in rows:
        if any(cells := [_clean(cell) for cell in row]):
            yield line, cells


def _clean(cell: str) -> str:
    cell = cell.strip().strip("\ufeff\u200b\x1a")
    formula = _TEXT_FORMULA.fullmatch(cell)
    return formula[1] if formula else cell
