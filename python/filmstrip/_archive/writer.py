"""Writes rows that are already encoded as one archive."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from filmstrip._archive.checksums import BLANK_SEAL, ColumnChecksum, apply_seal
from filmstrip._archive.format import SEAL_KEY, Contents, Header, encode_metadata
from filmstrip._archive.kinds import blob_names
from filmstrip._core import crc32c
from filmstrip._errors import BuildError
from filmstrip._system import release_page_cache

# Opening costs a few reads for each record batch, and writing holds one in memory.
_BATCH_BYTES = 64 << 20
_BATCH_ROWS = 1 << 16

Rows = Callable[[Sequence[str]], Iterable[pa.RecordBatch]]
"""Gives all the rows, in order, with at least the named columns."""


def write_archive(
    path: Path, header: Header, schema: pa.Schema, rows: Rows, *, scratch: Path | None = None
) -> None:
    """Writes an archive, whose bytes do not depend on how `rows` cuts its record batches.

    `rows` is called twice, because the checksums stand at the start of the file: first without
    the blob columns. The file is written at `scratch`, on the same file system, and takes the
    place of `path` only when it is whole.
    """
    blobs = blob_names({column.name: column for column in header.columns})
    small = [field for field in schema if field.name not in blobs]
    contents = _survey(small, rows)
    if not contents.images:
        raise BuildError(f"there are no images to write to {path}")
    metadata = encode_metadata(header, contents) | {SEAL_KEY: BLANK_SEAL}
    schema = pa.schema([*map(schema.field, blobs), *small], metadata)

    scratch = scratch or path.with_name(f".{path.name}.{os.getpid()}.writing")
    try:
        with open(scratch, "w+b") as file:
            sink = _ChecksumSink(file)
            with pa.ipc.new_file(sink, schema) as writer:
                for batch in _regroup(rows(schema.names), schema, blobs):
                    writer.write_batch(batch)
            file.flush()
            apply_seal(file.fileno(), sink.crc)
            os.fsync(file.fileno())
        scratch.replace(path)
    finally:
        scratch.unlink(missing_ok=True)


def _survey(fields: Sequence[pa.Field], rows: Rows) -> Contents:
    checksums = {field.name: ColumnChecksum(field.type) for field in fields}
    images, tiles, gaps = 0, 0, set[str]()
    for batch in rows(list(checksums)):
        images += batch.num_rows
        tiles += len(batch["tile_lengths"].flatten())
        gaps.update(name for name in checksums if batch[name].null_count)
        for field in fields:
            try:
                checksums[field.name].update(batch[field.name].cast(field.type))
            except TypeError as error:
                raise BuildError(f"column {field.name!r}: {error}") from error
    digests = {name: total.hexdigest() for name, total in checksums.items()}
    return Contents(images, tiles, digests, tuple(sorted(gaps)))


def rows_that_fill(sizes: NDArray[Any], size: int = 0, count: int = 0) -> int:
    """How many rows with blobs of these sizes go into a record batch that holds so much already."""
    totals = size + np.cumsum(sizes[: _BATCH_ROWS - count])
    return min(int(np.searchsorted(totals, _BATCH_BYTES)) + 1, len(totals))


def _joined(arrays: list[pa.Array]) -> pa.Array:
    """A copy has no stray bytes in its buffers. Nor has a blob column that fills its own."""
    first = arrays[0]
    if (
        len(arrays) == 1
        and first.type == pa.large_binary()
        and not (first.offset or first.null_count)
    ):
        _, bounds, data = first.buffers()
        if bounds.size == 8 * (len(first) + 1) and data.size == _row_bytes(first).sum():
            return first
    return pa.concat_arrays(arrays)


def _regroup(
    batches: Iterable[pa.RecordBatch], schema: pa.Schema, blobs: Sequence[str]
) -> Iterator[pa.RecordBatch]:
    """Closes a record batch after the row that fills it."""

    def join(pieces: list[pa.RecordBatch]) -> pa.RecordBatch:
        columns = [_joined([p[f.name].cast(f.type) for p in pieces]) for f in schema]
        return pa.record_batch(columns, schema=schema)

    pieces: list[pa.RecordBatch] = []
    size = count = 0
    for batch in batches:
        while batch.num_rows:
            sizes = np.sum([_row_bytes(batch[name]) for name in blobs], axis=0)
            taken = rows_that_fill(sizes, size, count)
            pieces.append(batch.slice(0, taken))
            size, count, batch = size + int(sizes[:taken].sum()), count + taken, batch.slice(taken)
            if size >= _BATCH_BYTES or count == _BATCH_ROWS:
                yield join(pieces)
                pieces, size, count = [], 0, 0
    if pieces:
        yield join(pieces)


def _row_bytes(blob: pa.Array) -> NDArray[Any]:
    blob = blob.cast(pa.large_binary())
    return np.diff(np.frombuffer(blob.buffers()[1], np.int64, len(blob) + 1, blob.offset * 8))


class _ChecksumSink:
    """The little of a file that Arrow's writer uses."""

    closed = False

    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self.crc = 0

    def write(self, data: bytes) -> int:
        self.crc = crc32c(data, self.crc)
        written = self._file.write(data)
        if written > _BATCH_BYTES // 2:  # it starts the disk's work now, and not at the final sync
            release_page_cache(self._file.fileno())
        return written
