"""Finds where in an Arrow IPC file the blob columns' bytes lie.

pyarrow gives values, not file offsets, unless the file is mapped; and a mapped file that shrinks
kills the process. The offsets are a few fields of two FlatBuffers tables, so they are read here.
"""

from __future__ import annotations

import os
import struct
from dataclasses import dataclass

MAGIC = b"ARROW1"
_CONTINUATION = b"\xff\xff\xff\xff"

# Field numbers, from Arrow's File.fbs and Message.fbs.
_FOOTER_RECORD_BATCHES = 3
_MESSAGE_HEADER = 2
_BATCH_BUFFERS = 2
_BATCH_COMPRESSION = 3

_BUFFERS_PER_BLOB = 3  # validity, offsets, bytes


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


def read_footer(descriptor: int, size: int) -> tuple[int, bytes]:
    """The footer's offset and bytes."""
    trailer = size - len(MAGIC) - 4
    length = int.from_bytes(os.pread(descriptor, 4, trailer), "little")
    if length > trailer:
        raise ValueError("its footer is longer than the file")
    return trailer - length, os.pread(descriptor, length, trailer - length)


def locate_blobs(descriptor: int, size: int, count: int) -> list[list[range]]:
    """For each record batch, the bytes of each of its first `count` columns, which are binary."""
    footer = _Table(read_footer(descriptor, size)[1], 0).follow()
    batches = []
    for offset, head, body in footer.structs(_FOOTER_RECORD_BATCHES, "<QI4xQ"):
        if offset + head + body > size:
            raise ValueError("a record batch lies past the end of the file")
        message = os.pread(descriptor, head, offset).removeprefix(_CONTINUATION)[4:]
        batch = _Table(message, 0).follow().table(_MESSAGE_HEADER)
        if batch.has(_BATCH_COMPRESSION):
            raise CompressedError
        buffers = batch.structs(_BATCH_BUFFERS, "<QQ")
        blobs = buffers[_BUFFERS_PER_BLOB - 1 :: _BUFFERS_PER_BLOB][:count]
        if len(blobs) < count or any(start + length > body for start, length in blobs):
            raise ValueError("a column lies outside its record batch")
        base = offset + head
        batches.append([range(base + start, base + start + length) for start, length in blobs])
    return batches
