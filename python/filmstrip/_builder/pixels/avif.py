"""Finds the crop that an AVIF file asks for, which PIL does not apply."""

from __future__ import annotations

import io
import struct
from typing import BinaryIO

from filmstrip._builder.items import UnreadableError
from filmstrip._builder.pixels.mp4 import Box

_VERSION_AND_FLAGS = 4


def clean_aperture(file: BinaryIO, size: tuple[int, int]) -> tuple[int, int, int, int] | None:
    """Left, top, right and bottom. The crop comes before any rotation."""
    meta = Box(file, b"file", 0, file.seek(0, io.SEEK_END)).find(b"meta")
    primary = meta and meta.find(b"pitm", skip=_VERSION_AND_FLAGS)
    groups = meta and meta.find(b"iprp", skip=_VERSION_AND_FLAGS)
    if not primary or not groups:
        return None
    properties = dict(enumerate(groups.child(b"ipco").children(), 1))
    item = int.from_bytes(primary.read(_VERSION_AND_FLAGS))
    for number in _properties_of(item, groups.child(b"ipma")):
        if number in properties and properties[number].kind == b"clap":
            return _corners(properties[number].read(0, 32), size)
    return None


def _properties_of(item: int, associations: Box) -> list[int]:
    data = io.BytesIO(associations.read())
    version, flags, count = struct.unpack(">B2xBI", data.read(8))
    width = 2 if flags & 1 else 1
    for _ in range(min(count, associations.stop - associations.start)):
        owner = int.from_bytes(data.read(4 if version else 2))
        numbers = [int.from_bytes(data.read(width)) for _ in range(int.from_bytes(data.read(1)))]
        if owner == item:
            return [number % (128 << 8 * (width - 1)) for number in numbers]  # less "essential"
    return []


def _corners(aperture: bytes, size: tuple[int, int]) -> tuple[int, int, int, int]:
    """The box holds four fractions: the crop's sides, and its centre's offset from the image's."""
    width, height, right, down = (a / (b or 1) for a, b in struct.iter_unpack(">iI", aperture))
    left, top = int((size[0] - width) / 2 + right), int((size[1] - height) / 2 + down)
    if (
        not (0 <= left <= size[0] - width and 0 <= top <= size[1] - height)
        or min(width, height) < 1
    ):
        raise UnreadableError(f"its crop, of {width:g}x{height:g}, does not lie within it")
    return left, top, left + int(width), top + int(height)
