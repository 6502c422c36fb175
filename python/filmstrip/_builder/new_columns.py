"""The new columns that `edit` is given, as an archive stores them: labels, objects and the rest."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pyarrow as pa

from filmstrip._archive import Archive
from filmstrip._archive.classes import Classes, renumbered
from filmstrip._archive.kinds import KINDS, Column, bookkeeping, is_per_box
from filmstrip._archive.values import label_values
from filmstrip._builder.columns import (
    ListLengths,
    box_ids,
    label_array,
    note_columns,
    storable,
    stored_name,
    to_arrays,
    with_box_ids,
)
from filmstrip._builder.geometry import object_fields
from filmstrip._builder.items import Label, Objects, UnreadableError
from filmstrip._builder.joining import is_table, joined_rows
from filmstrip._builder.labels import ClassIds, Labels, read_classes
from filmstrip._builder.notes import Notes
from filmstrip._builder.options import Options
from filmstrip._builder.sources.objects import has_geometry, object_columns
from filmstrip._builder.sources.rows import Roles, named_classes, take_targets
from filmstrip._errors import ArgumentError


@dataclass(frozen=True)
class _Cells:
    """The new cells that are read row by row, as `build` reads a table's."""

    rows: list[dict[str, Any]]
    roles: Roles
    types: Mapping[str, pa.DataType] = field(default_factory=dict)
    classes: Classes | None = None  # these two, where the table names what its ids stand for
    box_classes: Classes | None = None


class NewColumns:
    """The new and replacing columns of an archive.

    Attributes:
        arrays: by their stored names, with a value for each of the archive's rows.
        header: the archive's, with the classes and the kinds of column that these need.
    """

    def __init__(
        self, old: Archive, given: Any, drop: Sequence[str], options: Options, notes: Notes
    ) -> None:
        self._old, self._drop, self._options, self._notes = old, drop, options, notes
        self.header, self.arrays = old.header, dict[str, pa.Array]()
        cells = self._read_table(given) if is_table(given) else self._read_dict(given)
        stand_ins = self._add_old_boxes(cells.rows)
        labels, objects = self._take_targets(cells)
        self._add_plain(cells)
        for name in ("label_column", "multi_label", "labels_are", "box_format"):
            if getattr(options, name) is not None and not (labels or objects):
                raise ArgumentError(f"{name} is for new labels or boxes, and columns has none")

        fixed, fixed_for_boxes = read_classes(options).divided(
            has_labels=bool(labels or old.header.classes),
            has_boxes=bool(objects) or "boxes" in old.columns,
        )
        if labels:
            self._set_labels(labels, cells.classes, fixed)
        elif fixed:
            self._renumber_labels(fixed)
        if objects:
            self._set_objects(objects, stand_ins, cells.box_classes, fixed_for_boxes)
        if fixed_for_boxes:
            self._renumber_boxes(fixed_for_boxes)

    def _read_table(self, given: Any) -> _Cells:
        rows, roles, table = joined_rows(
            given, self._old.column("name"), self._options, self._notes
        )
        named = named_classes(table.class_names, roles.label, table.examples)
        classes = (Classes(names or (), table.title) or None for names in named)
        return _Cells(rows, replace(roles, takes_numbers=self._has_numbers), table.types, *classes)

    def _read_dict(self, given: Any) -> _Cells:
        """Columns other than labels and objects become arrays at once, and keep their types."""
        if not isinstance(given, Mapping | None):
            raise ArgumentError(f"columns must be a dict, a DataFrame or a file, not {given!r:.60}")
        given, label = dict(given or {}), self._options.label_column or "label"
        if self._options.label_column and label not in given:
            raise ArgumentError(f"columns has no column {label!r}")
        for name, values in given.items():
            self._check_column(name, values)
        by_row = {label}
        if self._may_be_objects(given):
            by_row.update(filter(is_per_box, given), *object_columns(tuple(given)).values())
        plain = {self._own(n): _array(n, values) for n, values in given.items() if n not in by_row}
        self.arrays |= _fixed(plain)
        cells = {name: _cells(values) for name, values in given.items() if name in by_row}
        rows = [dict(zip(cells, row, strict=True)) for row in zip(*cells.values(), strict=True)]
        takes_numbers = self._has_numbers or getattr(given.get(label), "ndim", 1) == 2
        return _Cells(
            rows, Roles("", label if label in given else None, self._options, takes_numbers)
        )

    @property
    def _has_numbers(self) -> bool:
        return not pa.types.is_integer(self._old.schema.field("label").type)

    def _may_be_objects(self, names: Mapping[str, object]) -> bool:
        has_parts = any(n in ("box_classes", "area", "iscrowd") or is_per_box(n) for n in names)
        return has_geometry(names) or (has_parts and "boxes" in self._old.columns)

    def _check_column(self, name: object, values: Any) -> None:
        if not isinstance(name, str) or not name:
            raise ArgumentError(f"a column's name must be text, not {name!r}")
        is_sized = hasattr(values, "__len__") and getattr(values, "ndim", 1) > 0
        if (
            isinstance(values, str | bytes | Mapping)
            or not is_sized
            or len(values) != len(self._old)
        ):
            raise ArgumentError(
                f"column {name!r} needs a value for each of the {len(self._old):,} images, not "
                f"{values!r:.60}"
            )

    def _own(self, name: str) -> str:
        """The name, if the user's own column may have it."""
        columns = self._old.columns
        if name != "name" and (
            name in {*columns, *bookkeeping(columns)} or stored_name(name) != name
        ):
            raise ArgumentError(f"edit cannot set {name!r}, which archives use themselves")
        for old in {*self._old.schema.names} - {*self._drop, "width", "height"}:
            if old.lower() == name.lower() and name not in self._old.schema.names:
                raise ArgumentError(
                    f"the archive has a column {old!r}, and {name!r} would stand beside it: spell "
                    "it alike to replace that, or give it another name"
                )
        return name

    def _add_old_boxes(self, rows: list[dict[str, Any]]) -> set[str]:
        """New classes, areas or keypoints alone belong to the archive's boxes, if it has any."""
        names = dict.fromkeys(name for row in rows for name in row)
        parts = object_columns(tuple(names)).keys()
        is_whole = not parts.isdisjoint(("boxes", "objects", "sides"))
        if is_whole or "boxes" not in self._old.columns or not self._may_be_objects(names):
            return set()
        if odd := parts & {"iscrowd", "instance_masks", "segmentation"}:
            raise ArgumentError(f"edit can set {min(odd)} only together with the boxes")
        for row, boxes in zip(rows, self._old.column("boxes").to_pylist(), strict=True):
            row["boxes"] = [[0, 0, 0, 0]] * len(boxes)  # they only give the count
        has_classes = any(
            isinstance(rows[0].get(name), Iterable) for name in ("box_classes", "labels")
        )
        return {"boxes"} if has_classes else {"boxes", "box_classes"}

    def _take_targets(self, cells: _Cells) -> tuple[list[Label], list[Objects]]:
        """Each row's label, and its objects. Either list is empty if the rows have none."""
        labels, objects = [], []
        for number, row in enumerate(cells.rows):
            try:
                label, found = take_targets(row, cells.roles, "it")
            except UnreadableError as error:
                raise self._faulty(number, error) from None
            labels.append(label)
            objects.append(found or Objects(columns=()))
        has_objects = any(each.columns for each in objects)
        has_labels = cells.roles.label and not (
            has_objects and all(each is None for each in labels)
        )
        return labels if has_labels else [], objects if has_objects else []

    def _faulty(self, row: int, error: UnreadableError) -> ArgumentError:
        return ArgumentError(f"the new row of {self._old.describe(row)} is faulty: {error}")

    def _add_plain(self, cells: _Cells) -> None:
        rows, types = cells.rows, cells.types
        names = dict.fromkeys(name for row in rows for name in row)
        for row in rows:
            note_columns(row, self._notes)
        arrays = to_arrays(rows, {name: types[name] for name in names if name in types})
        self.arrays |= _fixed({self._own(stored_name(name)): each for name, each in arrays.items()})

    def _class_ids(
        self, given: set[Any], old: Sequence[str], own: Classes | None, fixed: Classes | None
    ) -> ClassIds:
        """The archive's classes stay and may grow, unless the new names share none with them."""
        classes = Classes(old, str(self._old.path))
        are_names = (
            any(isinstance(each, str) for each in given) and self._options.labels_are != "ids"
        )
        names = own.names if own else given if are_names else ()
        if fixed or not classes or (names and all(classes.id_of(str(n)) is None for n in names)):
            return ClassIds(own, fixed, self._options.labels_are)
        return ClassIds(own, classes, self._options.labels_are, grows=True)

    def _set_labels(self, given: list[Label], own: Classes | None, fixed: Classes | None) -> None:
        classes = (each if isinstance(each, tuple) else [each] for each in given)
        distinct = {one for each in classes for one in each if isinstance(one, str | int)}
        ids = self._class_ids(distinct, self.header.classes, own, fixed)
        labels = Labels(ids)
        values = [labels.add(f"row {row}", label) for row, label in enumerate(given)]
        labels.resolve(self._notes)
        self.arrays["label"] = label_array(labels.array(values))
        self.header = replace(self.header, classes=labels.names)

    def _renumber_labels(self, fixed: Classes) -> None:
        values = label_values(self._old.column("label"))
        if values.ndim == 1 and values.dtype.kind == "f":
            raise ArgumentError(f"the labels of {self._old.path} are real numbers, not classes")
        used = np.flatnonzero(values.any(axis=0)) if values.ndim == 2 else np.unique(values)
        ids = self._new_ids(used, self.header.classes, fixed)
        if values.ndim == 2:
            values, ids = values[:, used], ids[used]
        self.arrays["label"] = label_array(renumbered(values, ids, len(fixed)))
        self.header = replace(self.header, classes=fixed.names)

    def _renumber_boxes(self, fixed: Classes) -> None:
        """Those of the archive's own boxes and crowd regions that stay."""
        names = list({"box_classes", "crowds"} & {*self._old.columns} - {*self.arrays, *self._drop})
        if not names:
            return
        batch = pa.record_batch({name: self._old.column(name).combine_chunks() for name in names})
        used = np.unique(np.concatenate([box_ids(batch, name) for name in names]))
        ids = self._new_ids(used, self._old.header.settings.get("box_classes", ()), fixed)
        self.arrays |= dict(zip(names, with_box_ids(batch, ids).columns, strict=True))
        self._record(box_classes=list(fixed.names))

    def _new_ids(
        self, used: Any, names: Sequence[str], fixed: Classes
    ) -> np.typing.NDArray[np.int64]:
        """A table from the stored ids to those of `fixed`, which may lack unused classes."""
        ids = ClassIds(Classes(names, str(self._old.path)) or None, fixed, None)
        for number in used[used >= 0].tolist():
            ids.add("an image", number)
        new = ids.resolve(self._notes)[1]
        table = np.full(max(map(int, ids.seen), default=0) + 1, -1)
        table[list(map(int, ids.seen))] = new
        return table

    def _set_objects(
        self,
        given: list[Objects],
        stand_ins: set[str],
        own: Classes | None,
        fixed: Classes | None,
    ) -> None:
        """`stand_ins` are the columns that the objects fill, but for which the archive's stay."""
        old, filled = self._old, {name for each in given for name in each.columns} - stand_ins
        per_box = [name for name, kind in KINDS.items() if kind.per_box]
        lists = (f.name for f in old.schema if is_per_box(f.name) and pa.types.is_list(f.type))
        of_old_boxes = [*(name for name in per_box if name in old.columns), *lists]
        stale = [name for name in of_old_boxes if name not in {*filled, *self.arrays, *self._drop}]
        if stale and not stand_ins:
            raise ArgumentError(f"new boxes need new {', '.join(stale)} too: give or drop them")
        distinct = {one.label for each in given for one in each.each} - {-1}
        names = self.header.settings.get("box_classes", ())
        if "crowds" in stale:  # their classes must stay
            distinct |= {*names}
        ids = self._class_ids(distinct, names, own, fixed)
        given = [ids.placed(f"row {row}", each) for row, each in enumerate(given)]
        columns = [Column(name, KINDS[name]) for name in per_box if name in filled]
        sources = zip(old.array("source_width"), old.array("source_height"), strict=True)
        rows, sizes = [], old.sizes.tolist()
        for number, (objects, source, stored) in enumerate(zip(given, sources, sizes, strict=True)):
            try:
                parts = [object_fields(each, objects, source, tuple(stored)) for each in columns]
            except UnreadableError as error:
                raise self._faulty(number, error) from None
            rows.append({name: value for part in parts for name, value in part.items()})
        fields = {each.name: each.type for column in columns for each in column.fields}
        batch = pa.record_batch(to_arrays(rows, fields))
        if "box_classes" in filled:
            classes, new = ids.resolve(self._notes)
            batch = with_box_ids(batch, np.array(new, np.int64))
            if ids.has_names:
                self._record(box_classes=list(classes.names))
        if "keypoints" in filled:
            points = max(
                (len(one.keypoints) // 3 for each in given for one in each.each), default=0
            )
            if points != self.header.settings.get("keypoints"):
                self._record(keypoints=points, keypoint_order=None)
        self.arrays |= dict(zip(batch.schema.names, batch.columns, strict=True))
        self.header = replace(
            self.header, columns=tuple(dict.fromkeys([*self.header.columns, *columns]))
        )

    def _record(self, **settings: object) -> None:
        merged = {**self.header.settings, **settings}
        self.header = replace(
            self.header, settings={k: v for k, v in merged.items() if v is not None}
        )


def _cells(values: Any) -> Sequence[Any]:
    """A column's values one by one. Those of a flat array are Python's own, which is quicker."""
    if hasattr(values, "to_pylist"):
        return list(values.to_pylist())
    is_flat = hasattr(values, "tolist") and getattr(values, "ndim", 1) == 1
    return list(values.tolist() if is_flat and "float32" not in str(values.dtype) else values)


def _array(name: str, values: Any) -> pa.Array:
    values = values.detach().cpu().numpy() if hasattr(values, "detach") else values
    try:
        if getattr(values, "ndim", 1) == 2:
            return pa.FixedSizeListArray.from_arrays(pa.array(np.ravel(values)), values.shape[1])
        if isinstance(values, list | tuple) and hasattr(values[0], "detach"):
            values = [each.tolist() for each in values]
        array = pa.array(values.tolist() if getattr(values, "ndim", 1) > 2 else values)
        array = array.combine_chunks() if isinstance(array, pa.ChunkedArray) else array
        return array.cast(pa.string() if name == "name" else storable(array.type))
    except (pa.ArrowException, OverflowError, TypeError, ValueError) as error:
        raise ArgumentError(f"column {name!r} cannot be stored as one type: {error}") from error


def _fixed(arrays: dict[str, pa.Array]) -> dict[str, pa.Array]:
    """Lists of numbers that all have one length get that length in their type."""
    lengths, batch = ListLengths(), pa.record_batch(arrays)
    lengths.see(batch)
    schema = lengths.fixed(batch.schema)
    return {name: array.cast(schema.field(name).type) for name, array in arrays.items()}
