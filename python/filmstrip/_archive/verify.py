"""Looks for damage in every byte of an archive."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import pyarrow as pa

from filmstrip._archive.checksums import seal_holds
from filmstrip._archive.kinds import (
    IMAGE,
    INSTANCE_MASKS,
    MASK,
    TILES,
    Column,
    blob_names,
    further_images,
)
from filmstrip._archive.reader import Archive
from filmstrip._archive.values import check_claims
from filmstrip._core import crc32c_of_pieces
from filmstrip._errors import ArchiveError, DamagedImageError


def damaged_images(archive: Archive, batch: pa.RecordBatch, rows: Any) -> Iterator[ArchiveError]:
    """Checks the blobs that a record batch has, with their indexes. `rows` numbers its rows."""
    causes: dict[int, str] = {}
    for name in blob_names(archive.columns):
        if name in batch.schema.names:
            column = archive.columns[name]
            piece = f"a tile of its {name}" if column.kind is IMAGE else f"its {name}"
            cause = f"{'a tile' if name == TILES else piece} fails its checksum"
            causes = dict.fromkeys(_damaged_rows(column, batch), cause) | causes
    return (archive.damaged_image(int(rows[row]), causes[row]) for row in sorted(causes))


def _damaged_rows(column: Column, batch: pa.RecordBatch) -> list[int]:
    blob, lengths, crcs = (batch[field.name] for field in column.fields[:3])
    counts = np.ones(len(blob), np.int64)
    if column.kind is IMAGE:
        counts, lengths, crcs = np.diff(lengths.offsets), lengths.flatten(), crcs.flatten()
    if len(lengths) != len(crcs) or lengths.null_count or crcs.null_count:
        return list(range(len(blob)))
    bounds = np.frombuffer(blob.buffers()[1], np.int64, len(blob) + 1, blob.offset * 8)
    owners, totals = (
        np.repeat(np.arange(len(blob)), counts),
        np.concatenate([[0], np.cumsum(lengths, dtype=np.int64)]),
    )
    first = np.concatenate([[0], np.cumsum(counts)])
    starts = totals[:-1] + (bounds - totals[first])[owners]
    damaged = (np.diff(totals[first]) != np.diff(bounds)) | (counts == 0)
    whole = ~damaged[owners]
    found = crc32c_of_pieces(blob.buffers()[2], starts[whole], np.diff(totals)[whole])
    damaged[owners[whole][found != crcs.to_numpy()[whole]]] = True
    return list(np.flatnonzero(damaged).tolist())


def find_damage(
    archive: Archive, advance: Callable[[int], None] = lambda size: None
) -> list[ArchiveError]:
    """All that is wrong with an archive. `advance` is told of the bytes read.

    An intact file is read for its seal, and for its masks' sizes.
    A damaged one is read again, to name the images.
    """
    found = []
    for name in archive.contents.checksums:
        try:
            for _ in archive.scan([name]):
                pass
        except ArchiveError as error:
            found.append(error)
    with archive.reading():
        sealed = seal_holds(archive.file.read, archive.size, advance)
    if found:  # the tiles' checksums are columns too, so they could blame the wrong images
        return found
    try:
        for name in (TILES, *further_images(archive.columns)):
            archive.tiles_of(name)
        if not sealed:
            found += _all_damaged_images(archive)
        if not found:
            found += _false_claims(archive)
    except ArchiveError as error:
        found.append(error)
    if found or sealed:
        return found
    return [
        ArchiveError(
            f"{archive.path} is not the file that was built, though its images and columns are "
            "intact: another tool saved it again, or bytes that no reader needs are damaged"
        )
    ]


def _false_claims(archive: Archive) -> Iterator[ArchiveError]:
    """Checksums hold for a file that was made wrongly, or changed and sealed again."""
    for name in (
        n for n, column in archive.columns.items() if column.kind in (MASK, INSTANCE_MASKS)
    ):
        cells = (cell for batch in archive.scan([name]) for cell in batch[0])
        for row, cell in enumerate(cells):
            try:
                check_claims(archive, name, row, cell.as_py() or b"")
            except DamagedImageError as error:
                yield error


def _all_damaged_images(archive: Archive) -> Iterator[ArchiveError]:
    row = 0
    blobs = (archive.columns[name] for name in blob_names(archive.columns))
    for batch in archive.scan([field.name for column in blobs for field in column.fields]):
        yield from damaged_images(archive, batch, range(row, len(archive)))
        row += batch.num_rows
