"""CSV, TSV and lists of paths, as programs and spreadsheets save them, with a header or without.

A column gets a type only if all of its cells fit. What is in doubt stays text, as written.
"""

from __future__ import annotations

import csv
import re
from array import array
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import islice

import pyarrow as pa
import pyarrow.compute as pc

from filmstrip._archive.kinds import is_per_box
from filmstrip._builder.items import Missing
from filmstrip._builder.notes import Note, Notes
from filmstrip._builder.options import Options
from filmstrip._builder.sources.names import IMAGE_SUFFIXES, is_image_name
from filmstrip._builder.sources.objects import has_geometry
from filmstrip._builder.sources.rows import (
    NoImageColumnError,
    Roles,
    Row,
    Table,
    find_column,
    find_image_column,
)
from filmstrip._builder.sources.text import MAX_TEXT_BYTES, TextFile
from filmstrip._builder.sources.trees import Folder
from filmstrip._errors import BuildError

_DELIMITERS = ",;\t|"
_SPACES = " "
_HEADER_SEARCH_ROWS = 50
_TEXT_FORMULA = re.compile(r'="(.*)"')  # how a spreadsheet is told to keep 007
_END_OF_PATH = re.compile(rf"""(?i)({"|".join(map(re.escape, IMAGE_SUFFIXES))})"?(?=\s|$)""")
_NUMBER = re.compile(r"[-+.,0-9eE]*+(?<=[0-9])")
_BOX_NUMBERS = 4
_MAX_WORDS_IN_A_LABEL = 4  # more may be a caption
_ROWS_AT_ONCE = 4096

_NULLS = pa.array(["", "na", "n/a", "#n/a", "nan", "null", "none"])
_WHOLE = r"[+-]?(0|[1-9][0-9]{0,17})"  # 007 is a name, and 19 digits are an identifier
_FRACTION = r"[+-]?((0|[1-9][0-9]{0,14})(\.[0-9]*)?|\.[0-9]+)([eE][+-]?[0-9]+)?|[+-]?inf"
_THOUSANDS = r"[+-]?[1-9][0-9]{0,2}\.[0-9]{3}"  # 12.000 is twelve thousand where 0,5 is a half
_FIGURES = r"[^\pL\pN]*\pN\PL*|[0-9]{1,2}[ -]\pL{3}[ -][0-9]{2,4}"  # such as 1,250 or 1 Feb 2024
_DAY = r"[0-9]{4}-[0-9]{2}-[0-9]{2}"
_TYPES = {
    pa.int64(): _WHOLE,
    pa.float64(): _FRACTION,
    pa.bool_(): "(?i:true|false)",
    pa.date32(): _DAY,
    pa.timestamp("us"): _DAY + r"([T ][0-9:.]+)?",
}

_Line = tuple[int, list[str]]
"""The line that a row starts on, and its cells."""


@dataclass(frozen=True)
class Dialect:
    """How a text is cut into cells, and where its rows begin."""

    delimiter: str
    header: list[str]
    first_line: int
    has_header: bool = True


def read_delimited(text: TextFile, folder: Folder | None, options: Options) -> Table:
    """The header is the row that names the column of paths. Without one, a path shows the way."""

    def is_header(cells: list[str]) -> bool:
        key = find_image_column(cells, options) or (folder is None and find_column(cells, "name"))
        return bool(key) and not any(map(is_image_name, cells))

    if dialect := find_header(text, is_header):
        return read_cells(text, dialect)
    if folder is None:
        raise BuildError(f"{text.title} has no header with a column 'name' or 'path'")
    dialect, path = _without_header(text, folder, options)
    table, path = read_cells(text, dialect), options.path_column or path
    label = None if options.label_column else _unnamed_label(table, path)
    return replace(table, path_column=path, label_column=label)


def read_cells(text: TextFile, dialect: Dialect) -> Table:
    title, (lines, faults, written) = text.title, _columns(text, dialect)
    typed = {name: _typed(cells, dialect.delimiter == ";") for name, cells in written.items()}
    examples = {
        name: _first(_values(c) if c.type == pa.string() else c) for name, c in typed.items()
    }

    def rows(roles: Roles, notes: Notes) -> Iterator[Row]:
        columns = dict(typed)
        for name, cells in written.items():
            is_text = typed[name].type == pa.string()
            if name in (roles.image, *roles.options.further):
                columns[name] = cells
            elif name != roles.label:
                if is_text and not has_geometry([name]) and _are_mostly_figures(cells):
                    notes[Note.KEPT_AS_TEXT, name] = 1
            elif roles.options.multi_label or roles.options.labels_are == "names":
                columns[name] = cells
            elif typed[name].type not in (pa.int64(), pa.float64()):
                columns[name] = cells
                if (odd := _among_integers(cells)) is not None:
                    notes[Note.LABELS_AS_NAMES, odd] = 1
        batches = pa.table(columns).to_batches(_ROWS_AT_ONCE)
        for line, row in zip(lines, (r for b in batches for r in b.to_pylist()), strict=True):
            yield f"line {line} of {title}", faults.get(line, row)

    types = {name: cells.type for name, cells in typed.items() if not is_per_box(name)}
    return Table(title, examples, rows, types)


def _columns(
    text: TextFile, dialect: Dialect
) -> tuple[array[int], dict[int, Missing], dict[str, pa.ChunkedArray]]:
    """Each row's line, the faults of some, and each column's cells. An empty cell is null."""
    width, lines, faults = len(dialect.header), array("q"), {}
    chunks: list[list[pa.Array]] = [[] for _ in dialect.header]
    rows = _read(text, dialect.delimiter, dialect.has_header, strict=True)
    rows = (row for row in rows if row[0] >= dialect.first_line and row[1] != dialect.header)
    while group := list(islice(rows, _ROWS_AT_ONCE)):
        for line, cells in group:
            if any(cells[width:]):
                faults[line] = Missing(
                    f"{text.line(line)} has {len(cells)} cells, and the first row has {width}: "
                    f"quote a cell that holds {dialect.delimiter!r}"
                )
                cells.clear()
            cells += [""] * (width - len(cells))
            lines.append(line)
        for at, column in enumerate(chunks):
            column.append(pa.array([cells[at] or None for _, cells in group], pa.string()))
    columns = {}
    for at, (name, column) in enumerate(zip(dialect.header, chunks, strict=True)):
        if name in columns:
            raise BuildError(f"{text.title} has two columns named {name!r}")
        values = pa.chunked_array(column, pa.string())
        if (name and dialect.has_header) or values.null_count < len(values):
            columns[name or f"column_{at + 1}"] = values
    return lines, faults, columns


def _typed(cells: pa.ChunkedArray, decimal_comma: bool) -> pa.ChunkedArray:
    """The cells in the first type that fits them all; or else as they are."""
    values = _values(cells)
    if decimal_comma:
        with_point = values.filter(pc.match_substring(values, "."))
        if not len(with_point):
            values = pc.replace_substring(values, ",", ".")
        elif pc.all(_matches(with_point, _THOUSANDS)).as_py():
            return cells
    for kind, pattern in _TYPES.items():
        if pc.all(_matches(values, pattern)).as_py():
            with suppress(pa.ArrowInvalid):  # such as the 31st of February
                return pc.utf8_ltrim(values, "+").cast(kind)
    return cells


def _values(cells: pa.ChunkedArray) -> pa.ChunkedArray:
    """The cells, with nulls for those that say "n/a" or the like."""
    return pc.if_else(pc.is_in(pc.utf8_lower(cells), _NULLS), None, cells)


def _matches(values: pa.ChunkedArray, pattern: str) -> pa.ChunkedArray:
    return pc.match_substring_regex(values, f"^({pattern})$")


def _first(values: pa.ChunkedArray) -> object:
    return next((value.as_py() for value in values if value.is_valid), None)


def _are_mostly_figures(cells: pa.ChunkedArray) -> bool:
    """Whether a column of text was probably meant as numbers or dates."""
    share = pc.mean(_matches(_values(cells), _FIGURES).cast(pa.int8())).as_py()
    return share is not None and share >= 0.5


def _among_integers(cells: pa.ChunkedArray) -> object:
    """The first cell that is no integer, in a column where most are."""
    values = _values(cells).drop_null()
    others = values.filter(pc.invert(_matches(values, _WHOLE)))
    return _first(others) if 2 * len(others) < len(values) else None


def find_header(text: TextFile, is_header: Callable[[list[str]], object]) -> Dialect | None:
    """The dialect that gives the widest header. Titles may stand above it."""
    for delimiters in (_DELIMITERS, _SPACES):
        found = [
            Dialect(delimiter, cells, line + 1)
            for delimiter in delimiters
            for line, cells in islice(_read(text, delimiter, True, False), _HEADER_SEARCH_ROWS)
            if is_header(cells)
        ]
        if found:
            return max(found, key=lambda each: (sum(map(bool, each.header)), -each.first_line))
    return None


def _without_header(text: TextFile, folder: Folder, options: Options) -> tuple[Dialect, str]:
    """The dialect that finds a path in the first row, and that path's column."""
    tried = []
    for delimiter in _DELIMITERS + _SPACES:
        if rows := list(islice(_read(text, delimiter, False, False), _HEADER_SEARCH_ROWS)):
            line, cells = _first_of_data(rows)
            header = [f"column_{number}" for number in range(1, len(cells) + 1)]
            tried.append((Dialect(delimiter, header, line, has_header=False), cells))
    if not tried:
        raise BuildError(f"{text.title} is empty")
    tried.sort(key=lambda pair: len(pair[1]) == 1)  # a delimiter that splits nothing comes last
    for is_path in (folder.has, is_image_name):
        for dialect, cells in tried:
            for name, cell in zip(dialect.header, cells, strict=True):
                if is_path(cell):
                    return dialect, name
    raise NoImageColumnError(text.title, options.path_column, tried[0][1])


def _unnamed_label(table: Table, path: str) -> str | None:
    """The only other column; or a name between the path and numbers, such as those of a box."""
    others = {k: v for k, v in table.examples.items() if k != path and not is_image_name(str(v))}
    if not others:
        return None
    (name, value), *rest = others.items()
    if isinstance(value, str):
        is_clear = len(value.split()) <= _MAX_WORDS_IN_A_LABEL
        is_clear &= not any(isinstance(other, str) for _, other in rest)
    else:
        is_clear = not rest
    if not is_clear:
        shown = ", ".join(f"{name} ({value!r:.30})" for name, value in list(others.items())[:8])
        raise BuildError(
            f"{table.title} has no header, and it is unclear whether a label is among {shown}: "
            "name one with --label-column (label_column=), or add a first row, such as "
            "path,caption"
        )
    return name


def _first_of_data(rows: list[_Line]) -> _Line:
    """Comments may stand above it, and titles of one cell if it names an image."""
    rows = [row for row in rows if not row[1][0].startswith("#") or _names_image(row)] or rows
    for row in rows:
        if _names_image(row) and len(row[1]) > 1:
            return row
        if _names_image(row) or sum(map(bool, row[1])) > 1:
            break
    return rows[0]


def _names_image(row: _Line) -> bool:
    return any(map(is_image_name, row[1]))


def _read(text: TextFile, delimiter: str, has_header: bool, strict: bool) -> Iterator[_Line]:
    """The rows that are not blank."""
    rows: Iterator[_Line]
    if delimiter == _SPACES:
        rows = ((at, _split(line.strip(), has_header)) for at, line in enumerate(text.lines(), 1))
    else:
        rows = _csv_rows(text, delimiter, strict)
    for line, row in rows:
        if any(cells := [_clean(cell) for cell in row]):
            yield line, cells


def _csv_rows(text: TextFile, delimiter: str, strict: bool) -> Iterator[_Line]:
    spaced = delimiter != "\t"
    reader = csv.reader(text.lines(), delimiter=delimiter, skipinitialspace=spaced, strict=strict)
    while True:
        line, usual_limit = reader.line_num + 1, csv.field_size_limit(MAX_TEXT_BYTES)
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


def _clean(cell: str) -> str:
    cell = cell.strip().strip("\ufeff\u200b")
    formula = _TEXT_FORMULA.fullmatch(cell)
    return formula[1] if formula else cell
