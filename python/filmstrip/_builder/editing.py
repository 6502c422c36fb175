"""`filmstrip.edit`: a copy of an archive with other columns or rows, made without decoding."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from filmstrip._archive import Archive
from filmstrip._archive.format import IMAGE_FIELDS
from filmstrip._archive.kinds import blob_names, bookkeeping
from filmstrip._archive.locate import locate
from filmstrip._archive.names import Location, parse_urls
from filmstrip._archive.rows import read_blobs
from filmstrip._archive.verify import damaged_images
from filmstrip._archive.writer import rows_that_fill
from filmstrip._background import Background
from filmstrip._builder.joining import listed_rows
from filmstrip._builder.new_columns import NewColumns
from filmstrip._builder.notes import Notes, warn_of
from filmstrip._builder.options import BoxFormat, LabelsAre, Options, as_path
from filmstrip._builder.parts import PART_SETTINGS
from filmstrip._builder.progress import Meter, metered
from filmstrip._builder.staging import Staging
from filmstrip._errors import ArgumentError, BuildError

Rows = NDArray[np.int64]

_DESCRIBES = {
    "box_classes": "boxes",
    "mask_ids": "mask",
    "keypoints": "keypoints",
    "keypoint_order": "keypoints",
}
"""The header's settings that go with a column."""


def edit(
    source: Location,
    archive: Location,
    *,
    columns: Any = None,
    drop: Sequence[str] = (),
    keep: Any = None,
    classes_from: Location | Sequence[str] | None = None,
    label_column: str | None = None,
    labels_are: LabelsAre | None = None,
    multi_label: str | None = None,
    box_format: BoxFormat | None = None,
    encoding: str | None = None,
    storage_options: Mapping[str, Any] | None = None,
    force: bool = False,
    progress: bool = True,
) -> int:
    """Writes a changed copy of an archive, and returns its number of images.

    Class ids stay as they are, and new classes follow them. Labels that share no class with the
    archive replace its classes.

    Args:
        source: The archive to copy, as a path or a URL. It is never changed.
        archive: The file to write.
        columns: New or replacing columns: a dict with a value for every row of `source`; or a
            DataFrame or a CSV, JSON Lines or Parquet file, which is joined on `name`. Boxes and
            keypoints are in the pixels of the files that the archive was built from.
        drop: The columns to leave out.
        keep: The rows to keep: indices, in their new order, a boolean mask, or a file of names.
        classes_from: The classes whose ids to use, as in `build`.
        label_column: The column of `columns` that holds the labels.
        labels_are: Whether labels that are numbers are "ids" or "names", where both would fit.
        multi_label: The separator of several labels in a cell.
        box_format: How the new boxes are written, as in `build`.
        encoding: The encoding of the text files.
        storage_options: Options for fsspec, for the arguments that are URLs.
        force: Whether to replace an existing archive.
        progress: Whether to show progress on standard error.
    """
    source, classes_from = (parse_urls(each, storage_options) for each in (source, classes_from))
    options = Options(
        classes_from=classes_from,
        label_column=label_column,
        labels_are=labels_are,
        multi_label=multi_label,
        box_format=box_format,
        encoding=encoding,
    )
    staging, (path, *others) = Staging(archive, force), locate(source)
    if others:
        raise ArgumentError(f"edit takes one archive, and {source} names several: merge them first")
    old, notes = Archive(path), Notes()
    if staging.archive.exists() and staging.archive.samefile(path):
        raise BuildError(f"{staging.archive} is both the source and the archive to write")
    drop = [drop] if isinstance(drop, str) else drop
    new = NewColumns(old, columns, drop, options, notes)
    dropped, rows = _dropped(old, drop, new.arrays), _rows(old, keep, encoding)

    header = new.header
    unwanted = (*PART_SETTINGS, *(key for key, column in _DESCRIBES.items() if column in dropped))
    header = replace(
        header,
        settings={name: value for name, value in header.settings.items() if name not in unwanted},
        columns=tuple(column for column in header.columns if column.name not in dropped),
    )
    blobs = [name for name in blob_names(old.columns) if name not in {*dropped, *new.arrays}]
    held = _held_columns(old, dropped, new.arrays)
    schema = pa.schema([*map(old.schema.field, blobs), *held.schema])

    with staging.claimed(), metered("Copying", len(rows), progress) as meter:

        def batches(names: Sequence[str]) -> Iterator[pa.RecordBatch]:
            return _batches(old, held, rows, blobs if blobs[0] in names else [], meter)

        staging.finish(header, schema, batches)
    warn_of(notes, f"editing {source}")
    return len(rows)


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
    left = [n for n, column in old.columns.items() if column.kind.per_box and n not in names]
    has_crowds_masks = "crowds" in names and "instance_masks" in {*left} - {*new}
    if left and ({"boxes", "box_classes"} & {*names} or has_crowds_masks):
        raise ArgumentError(
            f"{', '.join(left)} cannot stand without what is dropped: drop them too"
        )
    parts = (old.columns[name].fields for name in names if name in old.columns)
    return {*names, *(field.name for fields in parts for field in fields)}


def _rows(old: Archive, keep: Any, encoding: str | None) -> Rows:
    if isinstance(keep, str | os.PathLike):
        keep = listed_rows(as_path("keep", keep), old.column("name"), encoding)
    if keep is None:
        return np.arange(len(old))
    rows = np.asarray(keep.cpu() if hasattr(keep, "cpu") else keep)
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


def _held_columns(old: Archive, dropped: set[str], new: dict[str, pa.Array]) -> pa.RecordBatch:
    """All but the old blobs, whole, so that rows can be taken in any order."""
    names = [n for n in old.schema.names if n not in dropped and n not in blob_names(old.columns)]
    kept = pa.Table.from_batches(old.scan([name for name in names if name not in new]))
    return pa.record_batch(
        {name: new[name] if name in new else kept[name].combine_chunks() for name in (*names, *new)}
    )


def _batches(
    old: Archive, held: pa.RecordBatch, rows: Rows, blobs: Sequence[str], meter: Meter
) -> Iterator[pa.RecordBatch]:
    """The new rows, cut as the writer cuts them, which spares it a copy. One is read ahead."""
    extents = {name: old.extents(name) for name in blobs}
    sizes = sum((lengths[rows] for _, lengths in extents.values()), np.zeros(len(rows), np.int64))

    def read(start: int) -> pa.RecordBatch:
        chosen = rows[start : start + rows_that_fill(sizes[start:])]
        batch = held.take(chosen)
        for name, (offsets, lengths) in extents.items():
            batch = batch.append_column(name, read_blobs(old, offsets[chosen], lengths[chosen]))
        # The copy gets a new seal, which must not vouch for old damage.
        if damage := next(damaged_images(old, batch, chosen), None):
            raise damage
        return batch

    reader, coming, done = Background(1, "filmstrip-edit"), None, 0
    while done < len(rows):
        batch = coming.result() if coming else read(done)
        done += batch.num_rows
        coming = reader.submit(partial(read, done)) if done < len(rows) else None
        meter.advance(batch.num_rows if blobs else 0)
        yield batch
