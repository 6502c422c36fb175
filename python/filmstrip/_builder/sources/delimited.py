"""Manifests of text: CSV, TSV and lists of paths, with a header or without."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from filmstrip._builder.items import Item, Missing, Source
from filmstrip._builder.notes import Note, Notes
from filmstrip._builder.sources.cells import TEXT, CellType, TypeGuess
from filmstrip._builder.sources.names import is_image_name
from filmstrip._builder.sources.records import Folder, SourceOptions, labelled_item
from filmstrip._builder.sources.tables import Table, find_header, headerless
from filmstrip._builder.sources.text import TextFile
from filmstrip._errors import BuildError

_MAX_WORDS_IN_A_LABEL = 4  # more may be a caption


def guess_columns(table: Table) -> tuple[dict[str, int], list[TypeGuess]]:
    """The place of each column, and what the cells in each place could be."""
    guesses = [TypeGuess(decimal_comma=table.delimiter == ";") for _ in table.header]
    for _, cells in table.rows():
        if not isinstance(cells, Missing):
            for guess, cell in zip(guesses, cells, strict=True):
                guess.see(cell)
    places: dict[str, int] = {}
    for at, (name, guess) in enumerate(zip(table.header, guesses, strict=True)):
        if name in places:
            raise BuildError(f"{table.text.title} has two columns named {name!r}")
        if (name and table.has_header) or not guess.is_blank:
            places[name or f"column_{at + 1}"] = at
    return places, guesses


def open_delimited(text: TextFile, folder: Folder, options: SourceOptions) -> Source:
    table, options = _find_table(text, folder, options)
    places, guesses = guess_columns(table)
    kinds = {
        name: TEXT if name in options.further else guesses[at].best for name, at in places.items()
    }
    examples = {name: kinds[name].parse(guesses[at].first_value) for name, at in places.items()}

    notes = Notes()
    if not table.has_header and options.label_column is None:
        label = _unnamed_label(examples, options.path_column, text.title)
        options = replace(options, label_column=label)
        notes[Note.NO_HEADER, label] = bool(label)
    columns = options.choose_columns(examples, text.title)
    if columns.label and (spoiler := guesses[places[columns.label]].spoiler):
        notes[Note.LABELS_AS_NAMES, spoiler] = 1
    others = columns.others(places)
    for name in others:
        notes[Note.KEPT_AS_TEXT, name] = int(guesses[places[name]].is_in_doubt)

    def items(_: Notes) -> Iterator[Item]:
        for where, cells in table.rows():
            if isinstance(cells, Missing):
                yield Item(where, cells)
                continue
            name, content = folder.find(cells[places[columns.image]], where)
            label = columns.label and parse_label(
                kinds[columns.label], cells[places[columns.label]]
            )
            values = {column: kinds[column].parse(cells[places[column]]) for column in others}
            item = labelled_item(name, content, label, values, where)
            yield options.take_further(item, folder.finder(where))

    types = {name: kinds[name].arrow for name in others if name not in options.further}
    return Source(text.title, items, None, types, lacks_labels=not columns.label, notes=notes)


def parse_label(kind: CellType, cell: str) -> object:
    return kind.parse(cell) if kind.arrow in ("int64", "double") else TEXT.parse(cell)


def _find_table(
    text: TextFile, folder: Folder, options: SourceOptions
) -> tuple[Table, SourceOptions]:
    """By the row that names the column of paths; or else by a first row that holds a path."""

    def is_header(cells: list[str]) -> bool:
        return bool(options.find_image_column(cells)) and not any(map(is_image_name, cells))

    if table := find_header(text, is_header):
        return table, options
    if not (tables := headerless(text)):
        raise BuildError(f"{text.title} is empty")
    tables.sort(key=lambda pair: len(pair[1]) == 1)  # a delimiter that splits nothing comes last
    for is_path in (folder.has, is_image_name):
        for table, cells in tables:
            for name, cell in zip(table.header, cells, strict=True):
                if is_path(cell):
                    return table, replace(options, path_column=options.path_column or name)
    raise options.no_image_column(tables[0][1], text.title)


def _unnamed_label(examples: dict[str, object], path: str | None, title: str) -> str | None:
    """The only other column; or a name between the path and numbers, such as those of a box."""
    others = {k: v for k, v in examples.items() if k != path and not is_image_name(str(v))}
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
            f"{title} has no header, and it is unclear whether a label is among {shown}: name one "
            "with --label-column (label_column=), or add a first row, such as path,caption"
        )
    return name
