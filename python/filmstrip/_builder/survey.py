"""Goes through a source's items before any is encoded, and then holds the source to that list."""

from __future__ import annotations

import hashlib
import zlib
from array import array
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from itertools import chain, islice, zip_longest
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from filmstrip._archive.classes import Classes
from filmstrip._archive.kinds import KINDS, Column
from filmstrip._builder.columns import note_columns, to_array, unify
from filmstrip._builder.items import (
    MAX_NAME_BYTES,
    Item,
    Missing,
    Objects,
    Source,
    changed,
    printable,
    unreadable,
)
from filmstrip._builder.labels import ClassIds, Labels, read_classes
from filmstrip._builder.notes import Note, Notes
from filmstrip._builder.options import Options
from filmstrip._builder.progress import metered
from filmstrip._builder.sources.voc import note_unread_voc
from filmstrip._errors import BuildError

_LOOK_AHEAD = 64
_ROWS_AT_ONCE = 1000
_OBJECT_COLUMNS = [name for name, kind in KINDS.items() if kind.per_box]
_NO_MASK = "it has no mask, and other images have"


class Survey:
    """A first look at a source, which finds what would otherwise stop the build hours later.

    It keeps four bytes for each image. A source that can be listed only once is judged by its
    first readable item instead.
    """

    def __init__(self, source: Source, options: Options) -> None:
        self._source = source
        fixed, fixed_for_boxes = self._fixed = read_classes(options)
        own, own_for_boxes = (
            Classes(map(printable, names or ()), source.title) or None
            for names in (source.classes, source.box_classes)
        )
        self.labels = Labels(ClassIds(own, fixed, options.labels_are))
        labels_are = None if own_for_boxes else options.labels_are
        self._box_classes = ClassIds(own_for_boxes, fixed_for_boxes, labels_are)
        self._checksums = array("I")
        self._has_masks = False
        self._box_columns: dict[str, None] = {}
        self._points = 0  # the most that any object has
        self.column_types: dict[str, pa.DataType] = {}  # of the plain columns
        if not source.single_pass:
            self._list(options.skips, options.progress)
            self.resolve(Notes())
        self.count = source.length if source.single_pass else len(self._checksums)

    def resolve(self, notes: Notes) -> tuple[dict[str, Any], NDArray[np.int64]]:
        """Settles all ids. Gives the header's settings on objects, and `with_box_ids`' table."""
        labels, boxes = self.labels.classes, self._box_classes
        labels.fixed, boxes.fixed = self._fixed.divided(bool(labels.seen), bool(self._box_columns))
        self.labels.resolve(notes)
        classes, ids = boxes.resolve(notes)
        settings: dict[str, Any] = {}
        if self._box_columns and boxes.has_names:
            settings["box_classes"] = list(classes.names)
        if self._points:
            settings["keypoints"] = self._points
            if len(order := self._source.keypoint_order or ()) == self._points:
                settings["keypoint_order"] = list(order)
        return settings, np.array(ids, np.int64)

    @property
    def digest(self) -> str:
        """A hash of the number of images and, where they are known, their names and labels."""
        return hashlib.sha256(f"{self.count}".encode() + self._checksums.tobytes()).hexdigest()

    @property
    def columns(self) -> list[Column]:
        """The columns of the items' own masks and objects."""
        names = [name for name in _OBJECT_COLUMNS if name in self._box_columns]
        names += ["mask"] if self._has_masks else []
        return [Column(name, KINDS[name]) for name in names]

    def items(self, rows: range | None, notes: Notes) -> Iterator[Item]:
        """The items of these rows, or of all. `columns` holds once this has returned."""
        items = self._checked(self._select(rows, notes), notes)
        if not self._source.single_pass:
            listed = self._checksums if rows is None else self._checksums[rows.start : rows.stop]
            return map(self._completed, self._as_listed(items, listed))
        first: list[Item] = []
        for item in items:
            first.append(item)
            if not isinstance(item.content, Missing):
                self._see(item)
                # An image without objects may not show which of their columns the others have.
                if item.objects is None or item.objects.each or len(first) >= _LOOK_AHEAD:
                    break
        return map(self._completed, chain(first, items))

    def _list(self, skips: bool, progress: bool) -> None:
        maskless, rows = None, []
        with metered("Listing", None, progress) as meter:
            for item in self._checked(self._source.items(Notes()), Notes()):
                self._checksums.append(_checksum(item))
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
        self._box_columns |= dict.fromkeys(item.objects.columns if item.objects else ())

    def _select(self, rows: range | None, notes: Notes) -> Iterator[Item]:
        if rows is None:
            return self._source.items(notes)
        if self._source.item_at is not None:
            return map(self._source.item_at, rows)
        return islice(self._source.items(notes), rows.start, rows.stop)

    def _checked(self, items: Iterable[Item], notes: Notes) -> Iterator[Item]:
        for number, item in enumerate(items):
            if number == 0:
                note_unread_voc(item, notes)
            if (length := len(printable(item.name).encode())) > MAX_NAME_BYTES:
                reason = f"its name has {length:,} bytes, and the limit is {MAX_NAME_BYTES:,}"
                item = replace(item, name=f"{item.name[:60]}...", content=Missing(reason))
            if item.label is not None or not isinstance(item.content, Missing):
                label = self.labels.add(item.name, item.label)
                item = item if label is item.label else replace(item, label=label)
            if item.objects is not None:
                item = replace(item, objects=self._numbered(item.name, item.objects, notes))
            note_columns(item.columns, notes)
            yield item

    def _numbered(self, image: str, objects: Objects, notes: Notes) -> Objects:
        notes[Note.CROWD] += sum(one.is_crowd for one in objects.each)
        notes[Note.WHOLE_IMAGE] += sum(one.corners is None for one in objects.each)
        self._points = max([self._points, *(len(one.keypoints) // 3 for one in objects.each)])
        return self._box_classes.placed(image, objects)

    def _as_listed(self, items: Iterator[Item], checksums: Iterable[int]) -> Iterator[Item]:
        for item, checksum in zip_longest(items, checksums):
            if item is None or _checksum(item) != checksum:
                raise changed(self._source.title)
            yield item

    def _completed(self, item: Item) -> Item:
        if isinstance(item.content, Missing):
            return item
        if self._has_masks and item.mask is None:
            return replace(item, content=Missing(_NO_MASK))
        keys = ["a mask"] if item.mask is not None and not self._has_masks else []
        if item.objects and item.objects.each:
            keys += [name for name in item.objects.columns if name not in self._box_columns]
        if keys:
            raise BuildError(
                f"{item.name} of {self._source.title} has {keys[0]}, "
                "and the first sample has no such key: give all samples the same keys"
            )
        return item


def _checksum(item: Item) -> int:
    return zlib.crc32(ascii((item.name, item.label)).encode())
