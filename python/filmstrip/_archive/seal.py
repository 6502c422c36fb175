"""The seal: a CRC-32C of the whole file, which also covers the bytes that no reader looks at.

It stands in the schema's metadata, and so twice in the file: at the start and in the footer. It is
computed with both copies' digits at zero.
"""

from __future__ import annotations

import os
from collections.abc import Callable

from filmstrip._archive.ipc import Read, read_footer
from filmstrip._core import crc32c

_PREFIX = b"crc32c\t"  # JSON escapes tabs, so the header cannot contain this
_ZEROS = b"0" * 8
_CHUNK = 1 << 22

BLANK_SEAL = _PREFIX + _ZEROS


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
