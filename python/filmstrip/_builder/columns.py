"""The user's own columns: their names, and the types that an archive can hold."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray
from pyarrow import types

from filmstrip._archive.classes import renumbered
from filmstrip._archive.format import COMPUTED_COLUMNS, IMAGE_FIELDS
from filmstrip._archive.kinds import IMAGE, KINDS, MAP, STANDARD, Column, is_per_box
from filmstrip._builder.notes import Note, Notes
from filmstrip._builder.options import Options
from filmstrip._errors import ArgumentError, BuildError

_MASK_IDS_RECORDED = 300
_ANNOTATIONS = re.compile("annot|box|contour|landmark|mask|point|polygon|seg", re.IGNORECASE)
_OWN_FIELDS = (*IMAGE_FIELDS, *(field for column in STANDARD.values() for field in column.fields))
_RESERVED = {"image", *COMPUTED_COLUMNS, *(field.name for field in _OWN_FIELDS)}


def stored_name(name: str) -> str:
    """Tables often have a `width` or an `index` of their own, and the archive's must stand."""
    return f"user_{name}" if name in _RESERVED else name


def note_columns(row: Mapping[str, Any], notes: Notes) -> None:
    """Names the plain columns that are renamed, and those that look like annotations."""
    for name, cell in row.items():
        if stored_name(name) != name:
            notes[Note.RENAMED_COLUMN, name, stored_name(name)] = 1
        is_file = isinstance(cell, str) and cell.lower().endswith((".png", ".json", ".xml", ".npy"))
        is_nested = isinstance(cell, list | dict | bytes)
        if ((is_file or is_nested) and _ANNOTATIONS.search(name)) or name.lower() == "x1":
            notes[Note.UNMOVED, name] = 1


def further_columns(options: Options) -> list[Column]:
    """The columns that `image_columns` and `mask_columns` ask for."""
    columns = []
    for option, kind in (("image_columns", IMAGE), ("mask_columns", MAP)):
        for name in getattr(options, option) or ():
            if kind is MAP and name in ("mask", "label"):  # Hugging Face calls masks labels
                columns.append(STANDARD["mask"])
            elif stored_name(name) != name or (name in (*KINDS, "iscrowd") and name != "map"):
                raise ArgumentError(f"{option} cannot hold {name!r}, which archives use themselves")
            else:
                columns.append(Column(name, kind))
    if len({column.name for column in columns}) < len(columns):
        raise ArgumentError("image_columns and mask_columns name a column twice")
    return columns


def recorded_mask_ids(ids: Iterable[int]) -> list[int]:
    """The lowest ids that masks use, and the highest. The loader pads with one that they do not."""
    ordered = sorted(set(ids))
    return [*ordered[:-1][:_MASK_IDS_RECORDED], ordered[-1]]


def box_ids(batch: pa.RecordBatch, name: str) -> NDArray[np.int64]:
    """All the class ids in the column "box_classes" or "crowds"."""
    values = batch[name].flatten()
    return np.asarray(values.field("class") if name == "crowds" else values)


def with_box_ids(batch: pa.RecordBatch, ids: NDArray[np.int64] | None) -> pa.RecordBatch:
    """The rows with each box's class, and each crowd region's, looked up in `ids`."""
    for name in () if ids is None else {"box_classes", "crowds"} & {*batch.schema.names}:
        lists, classes = batch[name], pa.array(renumbered(box_ids(batch, name), ids, 0))
        if name == "crowds":
            values = lists.flatten()
            parts = [classes if f.name == "class" else values.field(f.name) for f in values.type]
            classes = pa.StructArray.from_arrays(parts, fields=list(values.type))
        offsets = pc.subtract(lists.offsets, lists.offsets[0])
        place = batch.schema.get_field_index(name)
        batch = batch.set_column(place, name, pa.ListArray.from_arrays(offsets, classes))
    return batch


def label_array(values: NDArray[Any]) -> pa.Array:
    """The column of labels: a number for each row, or a vector."""
    flat = pa.array(values.ravel())
    return flat if values.ndim == 1 else pa.FixedSizeListArray.from_arrays(flat, values.shape[1])


def storable(kind: pa.DataType) -> pa.DataType:
    """The plain type that holds the same values."""
    if isinstance(kind, pa.BaseExtensionType):
        return storable(kind.storage_type)
    if types.is_dictionary(kind):
        return storable(kind.value_type)
    if types.is_map(kind):
        return pa.list_(storable(pa.struct([kind.key_field, kind.item_field])))
    if types.is_struct(kind):
        return pa.struct([(child.name, storable(child.type)) for child in kind])
    if types.is_fixed_size_list(kind):
        return pa.list_(storable(kind.value_type), kind.list_size)
    if hasattr(kind, "value_type"):
        return pa.list_(storable(kind.value_type))
    return {pa.string_view(): pa.string(), pa.binary_view(): pa.binary()}.get(kind, kind)


def to_array(
    name: str, rows: Sequence[Mapping[str, Any]], kind: pa.DataType | None = None
) -> pa.Array:
    try:
        return pa.array([row.get(name) for row in rows], kind)
    except (pa.ArrowException, OverflowError, TypeError, ValueError) as error:
        raise BuildError(f"column {name!r} cannot be stored as one type: {error}") from error


def to_arrays(
    rows: Sequence[Mapping[str, Any]], known: Mapping[str, pa.DataType]
) -> dict[str, pa.Array]:
    """A column for each key of any row. Those whose types are not known have them inferred."""
    names = dict.fromkeys([*known, *(name for row in rows for name in row)])
    return {name: to_array(name, rows, known.get(name)) for name in names}


def unify(schemas: Iterable[pa.Schema]) -> pa.Schema:
    """Widens types where they differ: null to anything, integers to floats."""
    try:
        return pa.unify_schemas(list(schemas), promote_options="permissive").remove_metadata()
    except pa.ArrowException as error:
        raise BuildError(f"a column has values of different types: {error}") from error


class ListLengths:
    """Finds the user's lists of numbers that all have one length: a batch has them as a tensor."""

    def __init__(self) -> None:
        self._lengths: dict[str, int] | None = None

    def see(self, batch: pa.RecordBatch) -> None:
        found = {name: _one_length(batch[name]) for name in set(batch.schema.names) - _RESERVED}
        before = found if self._lengths is None else self._lengths
        self._lengths = {name: n for name, n in before.items() if n and found.get(name) == n}

    def fixed(self, schema: pa.Schema, but_for: Collection[str] = ()) -> pa.Schema:
        for name, length in (self._lengths or {}).items():
            if name not in but_for and not is_per_box(name):
                kind = pa.list_(schema.field(name).type.value_type, length)
                schema = schema.set(schema.get_field_index(name), pa.field(name, kind))
        return schema


def _one_length(array: pa.Array) -> int:
    """0 unless every row is a list of as many numbers, with none missing."""
    if not (types.is_list(array.type) or types.is_fixed_size_list(array.type)) or array.null_count:
        return 0
    kind = array.type.value_type
    if not (types.is_integer(kind) or types.is_floating(kind) or types.is_boolean(kind)):
        return 0
    lengths = pc.unique(pc.list_value_length(array))
    return lengths[0].as_py() if len(lengths) == 1 and not array.flatten().null_count else 0


def conform(batch: pa.RecordBatch, schema: pa.Schema, names: Sequence[str]) -> pa.RecordBatch:
    """The named columns as `schema` types them, with nulls for those that the batch lacks."""
    arrays = {}
    for name in names:
        array = batch[name] if name in batch.schema.names else pa.nulls(batch.num_rows)
        try:
            arrays[name] = array.cast(schema.field(name).type)
        except pa.ArrowException as error:
            raise BuildError(f"column {name!r} cannot be stored as one type: {error}") from error
    return pa.record_batch(arrays)
