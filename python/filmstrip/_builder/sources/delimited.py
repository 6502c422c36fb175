"""CSV and TSV manifests, as programs and spreadsheets save them."""

from __future__ import annotations

import codecs
import csv
import re
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from filmstrip._builder.items import Item, Notes, Source
from filmstrip._builder.sources.cells import TypeGuess
from filmstrip._builder.sources.names import is_image_name
from filmstrip._builder.sources.records import SourceOptions, listed_file, to_label
from filmstrip._errors import BuildError

_DELIMITERS = ",;\t|"
_HEADER_SEARCH_ROWS = 50
_BYTE_ORDER_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}
_WINDOWS_ENCODING = "cp1252"
_TEXT_FORMULA = re.compile(r'="(.*)"')  # how a spreadsheet is told to keep 007


def open_delimited(path: Path, options: SourceOptions) -> Source:
    table = _Table(path, options)
    guesses = [TypeGuess(decimal_comma=table.delimiter == ";") for _ in table.header]
    for _, cells in table.rows():
        for guess, cell in zip(guesses, cells, strict=True):
            guess.see(cell)
    columns = {}
    for at, (name, guess) in enumerate(zip(table.header, guesses, strict=True)):
        if name in columns:
            raise BuildError(f"{path} has two columns named {name!r}")
        if name or not guess.is_blank:
            columns[name or f"column_{at + 1}"] = at, guess.best
    image, label = options.choose_columns(columns, str(path))
    others = {name: column for name, column in columns.items() if name not in (image, label)}

    def items(notes: Notes) -> Iterator[Item]:
        if table.encoding == _WINDOWS_ENCODING:
            notes["manifest that is not UTF-8, read as Windows-1252"] += 1
        for column, (at, _) in others.items():
            notes[f"column {column!r} kept as text, as written"] = int(guesses[at].is_in_doubt)
        for line, cells in table.rows():
            where = f"line {line} of {path}"
            name, content = listed_file(
                cells[columns[image][0]], options.root or path.parent, where
            )
            value = None
            if label is not None:
                at, kind = columns[label]
                is_number = kind.arrow in ("int64", "double")
                value = to_label(kind.parse(cells[at]) if is_number else cells[at], where)
            values = {column: kind.parse(cells[at]) for column, (at, kind) in others.items()}
            yield Item(name, content, value, values)

    types = {name: kind.arrow for name, (_, kind) in others.items()}
    return Source(str(path), items, column_types=types)


def text_encoding(path: Path) -> str:
    with open(path, "rb") as file:
        head = file.read(4)
        for mark, encoding in _BYTE_ORDER_MARKS.items():
            if head.startswith(mark):
                return encoding
        if len(head) == 4 and head.count(0) == 2:
            return "utf-16-le" if head[0] else "utf-16-be"
        file.seek(0)
        try:
            for _ in codecs.iterdecode(file, "utf-8"):
                pass
        except UnicodeDecodeError:
            return _WINDOWS_ENCODING
    return "utf-8-sig"


class _Table:
    def __init__(self, path: Path, options: SourceOptions) -> None:
        self._path = path
        self.encoding = text_encoding(path)
        self._header_line, self.delimiter, self.header = self._find_header(options)

    def _find_header(self, options: SourceOptions) -> tuple[int, str, list[str]]:
        """The row that names the column of paths. Titles may stand above it."""
        found, first_rows = [], []
        for delimiter in _DELIMITERS:
            rows = list(islice(self._read(delimiter, strict=False), _HEADER_SEARCH_ROWS))
            first_rows += [cells for _, cells in rows[:1]]
            for line, cells in rows:
                if options.find_image_column(cells) and not any(map(is_image_name, cells)):
                    found.append((line, delimiter, cells))
        if not first_rows:
            raise BuildError(f"{self._path} is empty")
        if not found:
            first = max(first_rows, key=len)
            if any(map(is_image_name, first)):
                raise BuildError(f"{self._path} has no header: add a first row, such as path,label")
            options.choose_columns(first, str(self._path))
        return max(found, key=lambda row: (sum(map(bool, row[2])), -row[0]))

    def rows(self) -> Iterator[tuple[int, list[str]]]:
        """Each has as many cells as the header."""
        width = len(self.header)
        for line, cells in self._read(self.delimiter, strict=True):
            if line <= self._header_line or cells == self.header:
                continue
            if any(cells[width:]):
                raise BuildError(
                    f"line {line} of {self._path} has {len(cells)} cells, and the header has "
                    f"{width}: put quotes around a cell that holds {self.delimiter!r}"
                )
            yield line, cells[:width] + [""] * (width - len(cells))

    def _read(self, delimiter: str, strict: bool) -> Iterator[tuple[int, list[str]]]:
        """The rows that are not blank, with the line that each starts on."""
        line = 1
        with open(self._path, encoding=self.encoding, newline="") as file:
            spaced = delimiter != "\t"
            reader = csv.reader(file, delimiter=delimiter, skipinitialspace=spaced, strict=strict)
            try:
                for row in reader:
                    if any(cells := [_clean(cell) for cell in row]):
                        yield line, cells
                    line = reader.line_num + 1
            except UnicodeError as error:
                raise BuildError(f"{self._path} is not text: save it as UTF-8 CSV") from error
            except csv.Error as error:
                if strict:
                    raise BuildError(
                        f"line {line} of {self._path} has a stray or unclosed quote: {error}"
                    ) from error


def _clean(cell: str) -> str:
    cell = cell.strip().strip("\ufeff\u200b\x1a")
    formula = _TEXT_FORMULA.fullmatch(cell)
    return formula[1] if formula else cell
