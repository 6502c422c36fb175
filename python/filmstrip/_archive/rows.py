"""Reads many rows at a time."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from filmstrip import _core
from filmstrip._archive.files import LocalFile
from filmstrip._archive.indexes import NULL_LENGTH
from filmstrip._archive.reader import Archive

Places = Sequence[tuple[Archive, int]]


def read_cells(places: Places, name: str) -> list[Any]:
    """The values of a plain column, in any archives."""
    extents = {}
    for at, (archive, row) in enumerate(places):
        if archive.reads_by_row(name) and archive.file.source:
            offset, length = archive.extent(name, row)
            if length != NULL_LENGTH:
                extents[at] = archive.file.source, offset, length
    pieces = dict(zip(extents, _core.read_pieces(list(extents.values())), strict=True))
    return [archive.cell(name, row, pieces.get(at)) for at, (archive, row) in enumerate(places)]


def read_blobs(archive: Archive, offsets: NDArray[Any], lengths: NDArray[Any]) -> pa.Array:
    """These extents of a local archive as a column, unchecked. Neighbours are read at once."""
    assert isinstance(archive.file, LocalFile)
    bounds = np.concatenate([[0], np.cumsum(lengths)])
    data = pa.allocate_buffer(int(bounds[-1]))
    runs = [0, *(np.flatnonzero(np.diff(offsets) != lengths[:-1]) + 1).tolist(), len(offsets)]
    with archive.reading():
        for first, last in pairwise(runs):
            part = memoryview(data)[bounds[first] : bounds[last]]
            archive.file.read_into(int(offsets[first]), part)
    return pa.Array.from_buffers(
        pa.large_binary(), len(offsets), [None, pa.py_buffer(bounds), data]
    )
