"""Makes the tables that say where in the file each row's bytes lie, from the checked columns."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from filmstrip import _core
from filmstrip._archive.kinds import TILES

if TYPE_CHECKING:
    from filmstrip._archive.reader import Archive

Table = list[NDArray[Any]]

NULL_LENGTH = 2**32 - 1


def index_tiles(archive: Archive, name: str) -> Table:
    """The arrays of a `_core.TileSource`, flat."""
    column = archive.columns[name]
    parts = {column.part(field.name): field.name for field in column.kind.index}
    images, tiles = len(archive), archive.contents.tiles
    if name != TILES:
        tiles = sum(len(b[0].flatten()) for b in archive.scan([column.part("tile_lengths")]))
    offsets, sizes = np.empty(images, np.uint64), np.empty((images, 2), np.int32)
    transposed, bounds = np.empty(images, np.uint8), np.full(images + 1, tiles, np.uint32)
    lengths, crcs = np.empty(tiles, np.uint32), np.empty(tiles, np.uint32)
    codecs, levels = np.empty((2, images), np.uint8)
    rows = cells = slice(0, 0)
    for batch, blob in zip(archive.scan(list(parts)), archive.data_spans(name), strict=True):
        batch = batch.rename_columns(parts)
        firsts = batch["tile_lengths"].offsets.to_numpy()
        firsts = firsts - firsts[0]
        rows = slice(rows.stop, rows.stop + batch.num_rows)
        cells = slice(cells.stop, cells.stop + int(firsts[-1]))
        bounds[rows] = firsts[:-1] + cells.start
        lengths[cells] = batch["tile_lengths"].flatten().to_numpy()
        crcs[cells] = batch["tile_crcs"].flatten().to_numpy()
        offsets[rows] = _starts(blob, _row_lengths(batch["tile_lengths"]))
        sizes[rows, 0], sizes[rows, 1] = batch["width"], batch["height"]
        transposed[rows] = batch["transposed"].to_numpy(zero_copy_only=False)
        codecs[rows], levels[rows] = batch["codec"], batch["levels"]
    if (rows.stop, cells.stop) != (images, tiles):
        raise ValueError("its header miscounts its images or tiles")
    return [offsets, sizes.ravel(), transposed, bounds, lengths, crcs, codecs, levels]


def index_blobs(archive: Archive, name: str) -> Table:
    """Each row's offset and length."""
    lengths = [_row_lengths(b[0]) for b in archive.scan([archive.columns[name].fields[1].name])]
    starts = [_starts(*each) for each in zip(archive.data_spans(name), lengths, strict=True)]
    return [np.concatenate(starts).view(np.int64), np.concatenate(lengths, dtype=np.int64)]


def index_text(archive: Archive, name: str) -> Table:
    """Each row's offset, length and CRC-32C. The column is checked once, and then row by row."""
    offsets, lengths = np.empty(len(archive), np.int64), np.empty(len(archive), np.uint32)
    crcs, rows = np.empty(len(archive), np.uint32), slice(0, 0)
    for batch, span in zip(archive.scan([name]), archive.data_spans(name), strict=True):
        if batch.num_rows:
            text, rows = batch[0].cast(pa.large_binary()), slice(rows.stop, rows.stop + len(batch))
            bounds = np.frombuffer(text.buffers()[1], np.int64, len(text) + 1)
            offsets[rows] = span.start + bounds[:-1]
            lengths[rows] = np.where(text.is_null(), NULL_LENGTH, np.diff(bounds))
            crcs[rows] = _core.crc32c_of_pieces(text.buffers()[2], bounds[:-1], np.diff(bounds))
    return [offsets, lengths, crcs]


def _row_lengths(lengths: pa.Array) -> NDArray[Any]:
    """Of a column that has a length for each row, or for each of its tiles."""
    if not hasattr(lengths, "offsets"):
        return np.asarray(lengths)
    bounds = lengths.offsets.to_numpy()
    return np.asarray(
        np.add.reduceat(lengths.flatten().to_numpy(), bounds[:-1] - bounds[0], dtype=np.uint32)
    )


def _starts(blob: range, lengths: NDArray[np.unsignedinteger]) -> NDArray[np.uint64]:
    """The file offsets of pieces that lie end to end in a blob."""
    starts = np.full(len(lengths) + 1, blob.start, np.uint64)
    starts[1:] += np.cumsum(lengths, dtype=np.uint64)
    if starts[-1] > blob.stop:
        raise ValueError("its lengths add up to more than their column holds")
    return starts[:-1]
