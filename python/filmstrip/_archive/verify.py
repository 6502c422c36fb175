"""Looks for damage in every byte of an archive."""

from __future__ import annotations

from collections.abc import Callable, Iterator

import numpy as np
import pyarrow as pa

from filmstrip._archive.format import BLOB_COLUMNS
from filmstrip._archive.reader import Archive
from filmstrip._archive.seal import seal_holds
from filmstrip._core import crc32c
from filmstrip._errors import ArchiveError

_BLOB_CHECKS = (*BLOB_COLUMNS, "tile_lengths", "tile_crcs", "mask_crc")


def damaged_images(
    archive: Archive, batch: pa.RecordBatch, first_row: int
) -> Iterator[ArchiveError]:
    """Checks the tiles and masks of a record batch that starts at `first_row`."""
    lengths, crcs = batch["tile_lengths"].to_pylist(), batch["tile_crcs"].to_pylist()
    masked = "mask" in batch.schema.names
    for row in range(batch.num_rows):
        tiles = memoryview(batch["tiles"][row].as_py() or b"")
        ends = np.cumsum(lengths[row] or [], dtype=np.int64).tolist()
        found = [crc32c(tiles[start:end]) for start, end in zip([0, *ends], ends, strict=False)]
        if found != crcs[row] or ends[-1:] != [len(tiles)]:
            yield archive.damaged_image(first_row + row, "a tile fails its checksum")
        elif masked and crc32c(batch["mask"][row].as_py() or b"") != batch["mask_crc"][row].as_py():
            yield archive.damaged_image(first_row + row, "its mask fails its checksum")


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
        _ = archive.tiles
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
    for batch in archive.scan([name for name in _BLOB_CHECKS if name in archive.schema.names]):
        yield from damaged_images(archive, batch, row)
        row += batch.num_rows
