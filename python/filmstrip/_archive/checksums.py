"""The checksums of columns, and the seal of the whole file.

A column's checksum does not depend on how its rows are cut into record batches.

The seal is a CRC-32C of the file, so it also covers the bytes that no reader looks at. It stands in
the schema's metadata, and so twice in the file: at the start and in the footer. It is computed with
both copies' digits at zero.
"""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import pyarrow as pa
from pyarrow import types

from filmstrip._archive.ipc import Read, read_footer
from filmstrip._core import crc32c

_PREFIX = b"crc32c\t"  # JSON escapes tabs, so the header cannot contain this
_ZEROS = b"0" * 8
_CHUNK = 1 << 22

BLANK_SEAL = _PREFIX + _ZEROS


class ColumnChecksum:
    """Keeps one running CRC-32C for each of a column's streams: see `_streams`."""

    def __init__(self, data_type: pa.DataType) -> None:
        self._type = crc32c(_type_name(data_type).encode())
        self._crcs: dict[int, int] = {}

    def update(self, array: pa.Array) -> None:
        for number, stream in enumerate(_streams(array)):
            self._crcs[number] = crc32c(stream, self._crcs.get(number, 0))

    def hexdigest(self) -> str:
        return f"{crc32c(np.array([self._type, *self._crcs.values()], '<u4')):08x}"


def _is_list(data_type: pa.DataType) -> bool:
    kinds = (types.is_list, types.is_large_list, types.is_fixed_size_list)
    return any(is_kind(data_type) for is_kind in kinds)


def _type_name(data_type: pa.DataType) -> str:
    """Leaves out the names of list items, which other tools change freely."""
    if _is_list(data_type):
        return f"list<{_type_name(data_type.value_type)}>"
    if types.is_struct(data_type):
        return f"struct<{','.join(f'{f.name}:{_type_name(f.type)}' for f in data_type)}>"
    return str(data_type).removeprefix("large_")


def _streams(array: pa.Array) -> Iterator[Any]:
    """A byte for each row, 1 where it is null; then the contents of the rows that are not."""
    if array.null_count:
        yield array.is_null().to_numpy(zero_copy_only=False)
        array = array.drop_null()
    else:
        yield bytes(len(array))

    kind = array.type
    if types.is_null(kind):
        return
    if types.is_boolean(kind):
        yield array.to_numpy(zero_copy_only=False)
    elif types.is_struct(kind):
        for child in array.flatten():
            yield from _streams(child)
    elif _is_list(kind):
        if types.is_fixed_size_list(kind):
            yield np.full(len(array), kind.list_size, np.int64)
            first, count = array.offset * kind.list_size, len(array) * kind.list_size
        else:
            offsets = array.offsets.to_numpy() if len(array) else np.zeros(1, np.int64)
            yield np.diff(offsets).astype(np.int64)
            first, count = offsets[0], offsets[-1] - offsets[0]
        yield from _streams(array.values.slice(first, count))
    elif kind in (pa.string(), pa.binary(), pa.large_string(), pa.large_binary()):
        array = array.cast(pa.large_binary())
        offsets = _values(array, 8, len(array) + 1).view(np.int64)
        yield np.diff(offsets)
        yield array.buffers()[2][offsets[0] : offsets[-1]] if len(array) else b""
    elif types.is_primitive(kind) or types.is_fixed_size_binary(kind) or types.is_decimal(kind):
        yield _values(array, kind.bit_width // 8, len(array))
    else:
        raise TypeError(f"an archive cannot hold values of type {kind}")


def _values(array: pa.Array, width: int, count: int) -> np.ndarray[Any, Any]:
    if not len(array):
        return np.zeros(0, np.uint8)
    return np.frombuffer(array.buffers()[1], np.uint8, count * width, array.offset * width)


def _digit_offsets(read: Read, size: int) -> list[int]:
    footer = read_footer(read, size) or b""
    head = bytes(read(range(min(len(footer) + 1024, size))))
    found = ((0, head.find(_PREFIX)), (size - len(footer), footer.find(_PREFIX)))
    return [base + at + len(_PREFIX) for base, at in found if at >= 0]


def apply_seal(descriptor: int, crc: int) -> None:
    """Fills in the blank seal of a finished file whose bytes gave `crc`."""
    size = os.fstat(descriptor).st_size
    for offset in _digit_offsets(lambda span: os.pread(descriptor, len(span), span.start), size):
        os.pwrite(descriptor, b"%08x" % crc, offset)


def seal_holds(read: Read, size: int, advance: Callable[[int], None]) -> bool:
    """Reads the whole file, telling `advance` the size of each piece."""
    offsets = _digit_offsets(read, size)
    crc = position = 0
    for stop in (*offsets, size):
        while position < stop:
            piece = read(range(position, min(position + _CHUNK, stop)))
            crc, position = crc32c(piece, crc), position + len(piece)
            advance(len(piece))
        if stop in offsets:
            crc, position = crc32c(_ZEROS, crc), position + len(_ZEROS)
    return [bytes(read(range(at, at + len(_ZEROS)))) for at in offsets] == [b"%08x" % crc] * 2
