"""Goes through a source's items before any is encoded, and then holds the source to that list."""

from __future__ import annotations

import hashlib
import zlib
from array import array
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from itertools import chain, islice, zip_longest
from typing import Any

import pyarrow as pa

from filmstrip._archive.kinds import KINDS, Column
from filmstrip._builder.columns import stored_name, to_array, unify
from filmstrip._builder.items import (
    MAX_NAME_BYTES,
    Item,
    Missing,
    Source,
    changed,
    printable,
    unreadable,
)
from filmstrip._builder.labels import Classes, Labels
from filmstrip._builder.notes import Note, Notes
from filmstrip._builder.options import Options
from filmstrip._builder.progress import metered
from filmstrip._errors import BuildError

_ROWS_AT_ONCE = 1000
_NO_MASK = "it has no mask, and other images have"


class Survey:
    """A first look at a source, which finds what would otherwise stop the build hours later.

    It keeps four bytes for each image. A source that can be listed only once is judged by its
    first readable item instead.
    """

    def __init__(self, source: Source, classes_from: Classes | None, options: Options) -> None:
        self._source = source
        self.labels = Labels(source.title, source.classes, classes_from)
        self._marks = array("I")
        self._has_masks = False
        self._box_columns: dict[str, None] = {}
        self.column_types: dict[str, pa.DataType] = {}  # of the plain columns
        if not source.once:
            self._list(options.skips, options.progress)
        self.count = source.length if source.once else len(self._marks)

    @property
    def digest(self) -> str:
        """Of the number of images and, where they are known, their names and labels."""
        return hashlib.sha256(f"{self.count}".encode() + self._marks.tobytes()).hexdigest()

    @property
    def columns(self) -> list[Column]:
        """Those of the items' own masks and objects."""
        names = [*self._box_columns, "mask"] if self._has_masks else self._box_columns
        return [Column(name, KINDS[name]) for name in names]

    def items(self, rows: range | None, notes: Notes) -> Iterator[Item]:
        """The items of these rows, or of all. `columns` holds once this has returned."""
        items = self._checked(self._select(rows, notes), notes)
        if not self._source.once:
            marks = self._marks if rows is None else self._marks[rows.start : rows.stop]
            return map(self._completed, self._as_listed(items, marks))
        first = []
        for item in items:
            first.append(item)
            if not isinstance(item.content, Missing):
                self._see(item)
                break
        return map(self._completed, chain(first, items))

    def _list(self, skips: bool, progress: bool) -> None:
        maskless, rows = None, []
        with metered("Listing", None, progress) as meter:
            for item in self._checked(self._source.items(Notes()), Notes()):
                self._marks.append(_mark(item))
                rows.append(item.columns)
                if len(rows) == _ROWS_AT_ONCE:
                    self._widen_types(rows)
                    meter.advance(len(rows))
                    rows.clear()
                if not isinstance(item.content, Missing):
                    self._see(item)
                    maskless = maskless or (item if item.mask is None else None)
                elif not skips:
                    raise unreadable(item, self._source.title, item.content.reason)
        self._widen_types(rows)
        if self._has_masks and maskless and not skips:
            raise unreadable(maskless, self._source.title, _NO_MASK)

    def _widen_types(self, rows: list[Mapping[str, Any]]) -> None:
        """Finds the types of the plain columns, unless the source fixes them."""
        fixed, types = self._source.column_types, {}
        for name in dict.fromkeys(name for row in rows for name in row):
            types[name] = fixed[name] if name in fixed else to_array(name, rows).type
        schema = unify([pa.schema(self.column_types), pa.schema(types)])
        self.column_types = dict(zip(schema.names, schema.types, strict=True))

    def _see(self, item: Item) -> None:
        self._has_masks |= item.mask is not None
        self._box_columns |= dict.fromkeys(item.boxes.columns if item.boxes else ())

    def _select(self, rows: range | None, notes: Notes) -> Iterator[Item]:
        if rows is None:
            return self._source.items(notes)
        if self._source.item_at is not None:
            return map(self._source.item_at, rows)
        return islice(self._source.items(notes), rows.start, rows.stop)

    def _checked(self, items: Iterable[Item], notes: Notes) -> Iterator[Item]:
        for item in items:
            if (length := len(printable(item.name).encode())) > MAX_NAME_BYTES:
                reason = f"its name has {length:,} bytes, and the limit is {MAX_NAME_BYTES:,}"
                item = replace(item, name=f"{item.name[:60]}...", content=Missing(reason))
            self.labels.add(item.name, item.label)
            for name in item.columns:
                if stored_name(name) != name:
                    notes[Note.RENAMED_COLUMN, name, stored_name(name)] = 1
            yield item

    def _as_listed(self, items: Iterator[Item], marks: Iterable[int]) -> Iterator[Item]:
        for item, mark in zip_longest(items, marks):
            if item is None or _mark(item) != mark:
                raise changed(self._source.title)
            yield item

    def _completed(self, item: Item) -> Item:
        if isinstance(item.content, Missing):
            return item
        if self._has_masks and item.mask is None:
            return replace(item, content=Missing(_NO_MASK))
        keys = ["a mask"] if item.mask is not None and not self._has_masks else []
        if item.boxes and item.boxes.corners:
            keys += [name for name in item.boxes.columns if name not in self._box_columns]
        if keys:
            raise BuildError(
                f"{item.name} of {self._source.title} has {keys[0]}, "
                "and the first sample has no such key: give all samples the same keys"
            )
        return item


def _mark(item: Item) -> int:
    return zlib.crc32(ascii((item.name, item.label)).encode())
