"""Looks for damage in every byte of an archive."""

from __future__ import annotations

from collections.abc import Callable, Iterator

import numpy as np
import pyarrow as pa

from filmstrip._archive.kinds import IMAGE, TILES, Column, blob_names, further_images
from filmstrip._archive.reader import Archive
from filmstrip._archive.seal import seal_holds
from filmstrip._core import crc32c
from filmstrip._errors import ArchiveError


def damaged_images(
    archive: Archive, batch: pa.RecordBatch, first_row: int
) -> Iterator[ArchiveError]:
    """Checks the blobs that a record batch has, with their indexes. It starts at `first_row`."""
    causes: dict[int, str] = {}
    for name in blob_names(archive.columns):
        if name in batch.schema.names:
            causes = dict(_damaged_rows(archive.columns[name], batch)) | causes
    return (archive.damaged_image(first_row + row, causes[row]) for row in sorted(causes))


def _damaged_rows(column: Column, batch: pa.RecordBatch) -> Iterator[tuple[int, str]]:
    if column.kind is IMAGE:
        lengths, crcs = (batch[column.part(p)].to_pylist() for p in ("tile_lengths", "tile_crcs"))
        piece = "a tile" if column.name == TILES else f"a tile of its {column.name}"
    else:
        lengths, crcs = ([[n] for n in batch[column.part(p)].tolist()] for p in ("length", "crc"))
        piece = f"its {column.name}"
    for row, blob in enumerate(batch[column.name]):
        data = memoryview(blob.as_py() or b"")
        ends = np.cumsum(lengths[row] or [], dtype=np.int64).tolist()
        found = [crc32c(data[start:end]) for start, end in zip([0, *ends], ends, strict=False)]
        if found != crcs[row] or ends[-1:] != [len(data)]:
            yield row, f"{piece} fails its checksum"


def find_damage(
    archive: Archive, advance: Callable[[int], None] = lambda size: None
) -> list[ArchiveError]:
    """All that is wrong with an archive. `advance` is told of the bytes read.

    An intact file is read once, for its seal. A damaged one is read again, to name the images.
    """
    found = []
    for name in archive.contents.checksums:
        try:
            for _ in archive.scan([name]):
                pass
        except ArchiveError as error:
            found.append(error)
    with archive.reading():
        sealed = seal_holds(archive.fileno(), advance)
    if found:  # the tiles' checksums are columns too, so they could blame the wrong images
        return found
    try:
        for name in (TILES, *further_images(archive.columns)):
            archive.tiles_of(name)
        if not sealed:
            found += _all_damaged_images(archive)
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


def _all_damaged_images(archive: Archive) -> Iterator[ArchiveError]:
    row = 0
    blobs = (archive.columns[name] for name in blob_names(archive.columns))
    for batch in archive.scan([field.name for column in blobs for field in column.fields]):
        yield from damaged_images(archive, batch, row)
        row += batch.num_rows
