"""`filmstrip.edit`: a copy of an archive with other columns or rows, made without decoding."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from filmstrip._archive import Archive
from filmstrip._archive.format import IMAGE_FIELDS
from filmstrip._archive.kinds import blob_names, bookkeeping
from filmstrip._archive.locate import Location, locate
from filmstrip._archive.rows import read_blobs
from filmstrip._archive.verify import damaged_images
from filmstrip._archive.writer import rows_that_fill
from filmstrip._builder.columns import ListLengths, storable, stored_name
from filmstrip._builder.items import UnreadableError
from filmstrip._builder.joining import joined_columns, listed_rows
from filmstrip._builder.labels import Classes, Labels, read_classes
from filmstrip._builder.notes import Notes
from filmstrip._builder.options import as_path, check_encoding
from filmstrip._builder.parts import PART_SETTINGS
from filmstrip._builder.progress import Meter, metered
from filmstrip._builder.sources.rows import to_label
from filmstrip._builder.staging import Staging
from filmstrip._errors import ArgumentError, BuildError

Rows = NDArray[np.int64]

_DESCRIBES = {"box_classes": "boxes", "mask_ids": "mask"}
"""The header's settings that go with a column."""


def edit(
    source: Location,
    archive: Location,
    *,
    columns: Mapping[str, Any] | Location | None = None,
    drop: Sequence[str] = (),
    keep: Any = None,
    classes_from: Location | Sequence[str] | None = None,
    encoding: str | None = None,
    force: bool = False,
    progress: bool = True,
) -> int:
    """Writes a changed copy of an archive, and returns its number of images.

    Args:
        source: The archive to copy. It is never changed.
        archive: The file to write.
        columns: New or replacing columns, each with a value for every row of `source`. Or a CSV,
            JSON Lines or Parquet file of them, which is joined on `name`.
        drop: The columns to leave out.
        keep: The rows to keep: indices, in their new order, a boolean mask, or a file of names.
        classes_from: The class ids for the labels, as in `build`.
        encoding: That of the text files.
        force: Whether to replace an existing archive.
        progress: Whether to show progress on standard error.
    """
    check_encoding("encoding", encoding)
    staging, (path, *others) = Staging(archive, force), locate(source)
    if others:
        raise ArgumentError(f"edit takes one archive, and {source} names several: merge them first")
    old = Archive(path)
    if staging.archive.exists() and staging.archive.samefile(path):
        raise BuildError(f"{staging.archive} is both the source and the archive to write")
    if isinstance(columns, str | os.PathLike):
        columns = joined_columns(as_path("columns", columns), old.column("name"), encoding)
    if not isinstance(columns or {}, Mapping):
        raise ArgumentError(f"columns must be a dict or a file, not {columns!r:.60}")
    new = {name: _array(old, name, values) for name, values in (columns or {}).items()}
    dropped, rows = (
        _dropped(old, [drop] if isinstance(drop, str) else drop, new),
        _rows(old, keep, encoding),
    )

    classes = old.header.classes
    if "label" in new or classes_from is not None:
        fixed = read_classes(classes_from, encoding, Notes())
        classes, new["label"] = _labels(old, new.get("label"), fixed)
    declared = tuple(column for column in old.header.columns if column.name not in dropped)
    unwanted = (*PART_SETTINGS, *(key for key, column in _DESCRIBES.items() if column in dropped))
    settings = {name: value for name, value in old.header.settings.items() if name not in unwanted}
    header = replace(old.header, classes=classes, settings=settings, columns=declared)
    blobs = [name for name in blob_names(old.columns) if name not in dropped]
    small = _small_columns(old, dropped, new)
    schema = pa.schema([*map(old.schema.field, blobs), *small.schema])

    with staging.claimed(), metered("Copying", len(rows), progress) as meter:

        def batches(names: Sequence[str]) -> Iterator[pa.RecordBatch]:
            return _batches(old, small, rows, blobs if blobs[0] in names else [], meter)

        staging.finish(header, schema, batches)
    return len(rows)


def _array(old: Archive, name: object, values: Any) -> pa.Array:
    if not isinstance(name, str) or not name:
        raise ArgumentError(f"a column's name must be text, not {name!r}")
    own = name in old.columns or name in bookkeeping(old.columns) or stored_name(name) != name
    if own and name not in ("label", "name"):
        raise ArgumentError(f"edit cannot set {name!r}, which archives use themselves")
    if (
        isinstance(values, str | bytes | Mapping)
        or not hasattr(values, "__len__")
        or len(values) != len(old)
    ):
        raise ArgumentError(
            f"column {name!r} needs a value for each of the {len(old):,} images, not {values!r:.60}"
        )
    values = values.detach().cpu().numpy() if hasattr(values, "detach") else values
    try:
        if getattr(values, "ndim", 1) == 2:
            return pa.FixedSizeListArray.from_arrays(pa.array(np.ravel(values)), values.shape[1])
        if isinstance(values, list | tuple) and hasattr(values[0], "detach"):
            values = [each.tolist() for each in values]
        array = pa.array(values.tolist() if getattr(values, "ndim", 1) > 2 else values)
        array = pa.chunked_array(
            array if isinstance(array, pa.ChunkedArray) else [array]
        ).combine_chunks()
        return array.cast(pa.string() if name == "name" else storable(array.type))
    except (pa.ArrowException, OverflowError, TypeError, ValueError) as error:
        raise ArgumentError(f"column {name!r} cannot be stored as one type: {error}") from error


def _dropped(old: Archive, names: Sequence[str], new: Mapping[str, object]) -> set[str]:
    """The stored fields of the named columns."""
    needed = {field.name for field in IMAGE_FIELDS} | bookkeeping(old.columns)
    droppable = [name for name in old.schema.names if name not in needed]
    for name in names:
        if name not in droppable or name in new:
            cause = (
                "it is also given new values" if name in new else f"it can drop only {droppable}"
            )
            raise ArgumentError(f"edit cannot drop {name!r} from {old.path}: {cause}")
    left = [
        name for name, column in old.columns.items() if column.kind.per_box and name not in names
    ]
    if left and (
        {"boxes", "box_classes"} & {*names} or ("crowds" in names and "instance_masks" in left)
    ):
        raise ArgumentError(
            f"{', '.join(left)} cannot stand without what is dropped: drop them too"
        )
    parts = (old.columns[name].fields for name in names if name in old.columns)
    return {*names, *(field.name for fields in parts for field in fields)}


def _rows(old: Archive, keep: Any, encoding: str | None) -> Rows:
    if isinstance(keep, str | os.PathLike):
        keep = listed_rows(as_path("keep", keep), old.column("name"), encoding)
    rows = (
        np.arange(len(old))
        if keep is None
        else np.asarray(keep.cpu() if hasattr(keep, "cpu") else keep)
    )
    if rows.dtype == np.bool_ and rows.shape == (len(old),):
        rows = np.flatnonzero(rows)
    if not rows.size:
        raise ArgumentError("keep leaves no image")
    if rows.ndim != 1 or rows.dtype.kind not in "iu":
        raise ArgumentError(
            f"keep must be indices, or a mask of {len(old):,} booleans, not {keep!r:.60}"
        )
    if len(outside := rows[(rows < -len(old)) | (rows >= len(old))]):
        raise ArgumentError(f"keep has the index {outside[0]}, outside {len(old):,} images")
    return np.asarray(rows.astype(np.int64) % len(old))


def _labels(
    old: Archive, given: pa.Array | None, fixed: Classes | None
) -> tuple[tuple[str, ...], pa.Array]:
    """The archive's classes stay, unless they are only numbers or the labels have other names."""
    own = old.header.classes
    values = pa.array(old.array("label")) if given is None else given
    try:
        encoded = values.dictionary_encode("encode")
        distinct = [
            to_label(each, "the column of labels") for each in encoded.dictionary.to_pylist()
        ]
    except (pa.ArrowException, UnreadableError) as error:
        raise ArgumentError(f"labels must be integers or class names: {error}") from None
    names = {label for label in distinct if isinstance(label, str)}
    numbered = own == tuple(map(str, range(len(own))))
    outgrown = numbered and any(isinstance(label, int) and label >= len(own) for label in distinct)
    keeps_own = given is None or (fixed is None and names <= set(own) and not outgrown)
    labels = Labels(str(old.path), own or None if keeps_own else None, fixed)
    first_rows = np.unique(encoded.indices.to_numpy(), return_index=True)[1]
    try:
        for row, label in zip(first_rows.tolist(), distinct, strict=True):
            labels.add(f"row {row}", label)
    except BuildError as error:
        raise ArgumentError(
            f"{error}. classes_from (--classes-from) can name the classes"
        ) from None
    classes, ids = labels.resolve()
    return classes, pa.array([ids[label] for label in distinct], pa.int64()).take(encoded.indices)


def _small_columns(old: Archive, dropped: set[str], new: dict[str, pa.Array]) -> pa.RecordBatch:
    """All but the blobs, whole, so that rows can be taken in any order."""
    names = [name for name in old.schema.names if name not in (*dropped, *blob_names(old.columns))]
    kept = pa.Table.from_batches(old.scan([name for name in names if name not in new]))
    lengths = ListLengths()
    lengths.see(added := pa.record_batch(new))
    types = lengths.fixed(added.schema)
    return pa.record_batch(
        {
            name: new[name].cast(types.field(name).type)
            if name in new
            else kept[name].combine_chunks()
            for name in (*names, *new)
        }
    )


def _batches(
    old: Archive, small: pa.RecordBatch, rows: Rows, blobs: Sequence[str], meter: Meter
) -> Iterator[pa.RecordBatch]:
    """They are cut as the writer cuts them, which spares it a copy. One is read ahead."""
    extents = {name: old.extents(name) for name in blobs}
    sizes = sum((lengths[rows] for _, lengths in extents.values()), np.zeros(len(rows), np.int64))

    def read(start: int) -> pa.RecordBatch:
        chosen = rows[start : start + rows_that_fill(sizes[start:])]
        batch = small.take(chosen)
        for name, (offsets, lengths) in extents.items():
            batch = batch.append_column(name, read_blobs(old, offsets[chosen], lengths[chosen]))
        # The copy gets a new seal, which must not vouch for old damage.
        if damage := next(damaged_images(old, batch, chosen), None):
            raise damage
        return batch

    with ThreadPoolExecutor(1) as reader:
        coming, done = reader.submit(read, 0), 0
        while done < len(rows):
            batch = coming.result()
            done += batch.num_rows
            coming = reader.submit(read, done) if done < len(rows) else coming
            meter.advance(batch.num_rows * bool(blobs))
            yield batch
