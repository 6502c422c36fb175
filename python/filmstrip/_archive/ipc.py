"""Finds where an Arrow IPC file's columns lie, and makes arrays of their bytes.

pyarrow gives values, not file offsets, unless the file is mapped; and a mapped file that shrinks
kills the process. The offsets are a few fields of two FlatBuffers tables, so they are read here.
"""

from __future__ import annotations

import struct
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

MAGIC = b"ARROW1"
_TRAILER = 4 + len(MAGIC)  # the footer's length comes first
_CONTINUATION = b"\xff\xff\xff\xff"

# Field numbers, from Arrow's File.fbs and Message.fbs.
_FOOTER_RECORD_BATCHES = 3
_MESSAGE_HEADER = 2
_BATCH_NODES = 1
_BATCH_BUFFERS = 2
_BATCH_COMPRESSION = 3

Read = Callable[[range], Any]
"""Gives those bytes of a file."""


class CompressedError(ValueError):
    """The file's buffers are compressed, so nothing in it can be read by offset."""


@dataclass(frozen=True)
class _Table:
    data: bytes
    at: int

    def _read(self, layout: str, at: int) -> int:
        if not 0 <= at <= len(self.data) - struct.calcsize(layout):
            raise ValueError("an offset in its Arrow metadata points outside it")
        return int(struct.unpack_from(layout, self.data, at)[0])

    def follow(self) -> _Table:
        return _Table(self.data, self.at + self._read("<I", self.at))

    def has(self, number: int) -> bool:
        return self._slot(number) != 0

    def _slot(self, number: int) -> int:
        directory = self.at - self._read("<i", self.at)
        entry = 4 + 2 * number
        return self._read("<H", directory + entry) if entry < self._read("<H", directory) else 0

    def table(self, number: int) -> _Table:
        if not self.has(number):
            raise ValueError("a field of its Arrow metadata is missing")
        return _Table(self.data, self.at + self._slot(number)).follow()

    def structs(self, number: int, layout: str) -> list[tuple[int, ...]]:
        start = self.table(number).at + 4
        end = start + self._read("<I", start - 4) * struct.calcsize(layout)
        if end > len(self.data):
            raise ValueError("a list in its Arrow metadata runs past the end")
        return list(struct.iter_unpack(layout, self.data[start:end]))


class Layout(NamedTuple):
    """One record batch. Each column has a node for itself and one for each type nested in it."""

    nodes: NDArray[np.int64]  # each one's length and nulls
    buffers: NDArray[np.int64]  # each one's start and stop in the file

    def span(self, buffers: range) -> range:
        """The part of the file that holds these buffers."""
        bounds = self.buffers[buffers.start : buffers.stop]
        return range(bounds.min(), bounds.max()) if len(bounds) else range(0)


class Place(NamedTuple):
    """A column's nodes and buffers, by their numbers in a layout."""

    nodes: range
    buffers: range


def read_footer(read: Read, size: int, guess: int = _TRAILER) -> bytes | None:
    """The file's end from its footer on, or None if it has none. A good `guess` saves a read."""
    tail = bytes(read(range(max(size - guess, 0), size)))
    if not tail.endswith(MAGIC) or size < 2 * len(MAGIC):
        return None
    length = int.from_bytes(tail[-_TRAILER : -len(MAGIC)], "little") + _TRAILER
    if length > size:
        raise ValueError("its footer is longer than the file")
    if length > len(tail):
        return bytes(read(range(size - length, size - len(tail)))) + tail
    return tail[-length:]


def read_schema(footer: bytes) -> pa.Schema:
    return pa.ipc.open_file(pa.py_buffer(MAGIC + bytes(2) + footer)).schema


def find_messages(footer: bytes, size: int) -> list[tuple[range, int]]:
    """Where each record batch's metadata lies, and the length of the body that follows it."""
    blocks = _Table(footer, 0).follow().structs(_FOOTER_RECORD_BATCHES, "<QI4xQ")
    if any(offset + head + body > size for offset, head, body in blocks):
        raise ValueError("a record batch lies past the end of the file")
    return [(range(offset, offset + head), body) for offset, head, body in blocks]


def read_layout(message: bytes, body: range) -> Layout:
    batch = _Table(message.removeprefix(_CONTINUATION)[4:], 0).follow().table(_MESSAGE_HEADER)
    if batch.has(_BATCH_COMPRESSION):
        raise CompressedError
    nodes, buffers = batch.structs(_BATCH_NODES, "<qq"), batch.structs(_BATCH_BUFFERS, "<QQ")
    if any(start + length > len(body) for start, length in buffers):
        raise ValueError("a column lies outside its record batch")
    if not all(0 <= nulls <= length for length, nulls in nodes):
        raise ValueError("a column has an impossible length")
    bounds = np.array(buffers, np.int64).reshape(-1, 2).cumsum(axis=1) + body.start
    return Layout(np.array(nodes, np.int64).reshape(-1, 2), bounds)


def place_columns(schema: pa.Schema) -> dict[str, Place]:
    places, nodes, buffers = {}, range(0), range(0)
    for field in schema:
        counts = [_buffer_count(each) for each in _nested(field.type)]
        nodes = range(nodes.stop, nodes.stop + len(counts))
        buffers = range(buffers.stop, buffers.stop + sum(counts))
        places[field.name] = Place(nodes, buffers)
    return places


def make_array(
    data_type: pa.DataType, place: Place, layout: Layout, data: pa.Buffer, origin: int
) -> pa.Array:
    """A column of one record batch, not yet validated. `data` is the file from `origin` on."""
    nodes = iter(layout.nodes[place.nodes].tolist())
    bounds = (layout.buffers[place.buffers] - origin).tolist()
    return _assemble(data_type, nodes, (data[start:stop] for start, stop in bounds))


def _assemble(kind: pa.DataType, nodes: Iterator[Any], buffers: Iterator[pa.Buffer]) -> pa.Array:
    (length, nulls), own = next(nodes), list(islice(buffers, _buffer_count(kind)))
    validity = own[0] if own and nulls else None
    children = [_assemble(kind.field(n).type, nodes, buffers) for n in range(kind.num_fields)]
    return pa.Array.from_buffers(kind, length, [validity, *own[1:]], nulls, children=children)


def _nested(data_type: pa.DataType) -> Iterator[pa.DataType]:
    yield data_type
    for number in range(data_type.num_fields):
        yield from _nested(data_type.field(number).type)


def _buffer_count(data_type: pa.DataType) -> int:
    return 0 if pa.types.is_null(data_type) else int(data_type.num_buffers)
