"""Reads a little of ISO BMFF, the format of MP4 and AVIF files: where tracks' samples lie, and
how an image is cropped and coded.
"""

from __future__ import annotations

import io
import struct
from collections.abc import Iterator
from dataclasses import dataclass
from typing import BinaryIO

import numpy as np
from numpy.typing import NDArray

from filmstrip._builder.items import UnreadableError

INPUT_TRACK = "bzna_input"
"""The track that has the pictures, in Benzina's archives and in each of their samples."""

_HANDLER_NAME_OFFSET = 24
_SAMPLE_ENTRIES_OFFSET = 8
_VISUAL_ENTRY_BYTES = 78
_HEVC_ENTRIES = (b"hvc1", b"hev1")

_VERSION_AND_FLAGS = 4
_AV1_MONOCHROME, _AV1_SUBSAMPLED = 0x10, 0x08


class Mp4Error(ValueError):
    """The only error that malformed bytes can cause here."""


@dataclass(frozen=True)
class Track:
    """Every sample lies within the file."""

    offsets: NDArray[np.int64]
    lengths: NDArray[np.int64]
    size: tuple[int, int]  # of the picture to show
    configuration: bytes | None  # the hvcC box, of an H.265 track


@dataclass(frozen=True)
class Box:
    """The payload of a box, which lies within that of its parent."""

    file: BinaryIO
    kind: bytes
    start: int
    stop: int

    def read(self, offset: int = 0, length: int | None = None) -> bytes:
        room = self.stop - self.start - offset
        length = room if length is None else length
        if offset >= 0 and 0 <= length <= room:
            self.file.seek(self.start + offset)
            if len(data := self.file.read(length)) == length:
                return data
        raise Mp4Error(f"its {self.kind!r} box is cut off")

    def children(self, skip: int = 0) -> Iterator[Box]:
        at, room = skip, self.stop - self.start
        while room - at >= 8:  # some writers end a list of boxes with four zero bytes
            length, kind = struct.unpack(">I4s", self.read(at, 8))
            header = 8
            if length == 1:
                length, header = int.from_bytes(self.read(at + 8, 8)), 16
            elif length == 0:
                length = room - at
            if not header <= length <= room - at:
                raise Mp4Error(f"its {kind!r} box claims {length:,} bytes, of {room - at:,} left")
            yield Box(self.file, kind, self.start + at + header, self.start + at + length)
            at += length

    def find(self, *kinds: bytes, skip: int = 0) -> Box | None:
        return next((box for box in self.children(skip) if box.kind in kinds), None)

    def child(self, *kinds: bytes) -> Box:
        if (box := self.find(*kinds)) is None:
            raise Mp4Error(f"it has no {kinds[0]!r} box")
        return box

    def table(self, offset: int, width: int) -> NDArray[np.uint64]:
        """A count, and then that many numbers."""
        count = int.from_bytes(self.read(offset, 4))
        return np.frombuffer(self.read(offset + 4, count * width), f">u{width}").astype(np.uint64)


def read_tracks(file: BinaryIO, names: tuple[str, ...]) -> dict[str, Track]:
    """Those of the named tracks that the file has. Each must have one sample a chunk."""
    size = file.seek(0, io.SEEK_END)
    tracks = {}
    for box in Box(file, b"file", 0, size).child(b"moov").children():
        if box.kind == b"trak":
            handler = box.child(b"mdia").child(b"hdlr").read(_HANDLER_NAME_OFFSET)
            name = handler.removesuffix(b"\0").decode(errors="replace")
            if name in names:
                tracks[name] = _read_track(box, size)
    return tracks


def read_sample(file: BinaryIO, track: Track | None, row: int) -> bytes:
    if track is None or row >= len(track.offsets):
        return b""
    file.seek(track.offsets[row])
    return file.read(track.lengths[row])


def _read_track(track: Box, file_size: int) -> Track:
    tables = track.child(b"mdia").child(b"minf").child(b"stbl")
    chunks = tables.child(b"stco", b"co64")
    offsets = chunks.table(4, 4 if chunks.kind == b"stco" else 8)
    sizes = tables.child(b"stsz")
    common, count = struct.unpack(">II", sizes.read(4, 8))
    if count != len(offsets):
        raise Mp4Error(f"a track has {count:,} samples in {len(offsets):,} chunks, not one in each")
    lengths = np.full(count, common, np.uint64) if common else sizes.table(8, 4)
    if (offsets > file_size).any() or (offsets + lengths > file_size).any():
        raise Mp4Error("its samples reach beyond its end")

    header = track.child(b"tkhd")
    width, height = struct.unpack(">II", header.read(header.stop - header.start - 8))
    size = width >> 16, height >> 16
    return Track(offsets.astype(np.int64), lengths.astype(np.int64), size, _configuration(tables))


def _configuration(tables: Box) -> bytes | None:
    descriptions = tables.find(b"stsd")
    entry = descriptions and descriptions.find(*_HEVC_ENTRIES, skip=_SAMPLE_ENTRIES_OFFSET)
    box = entry and entry.find(b"hvcC", skip=_VISUAL_ENTRY_BYTES)
    return box.read() if box else None


def clean_aperture(file: BinaryIO, size: tuple[int, int]) -> tuple[int, int, int, int] | None:
    """The crop that an AVIF file asks for before any rotation, which PIL does not apply."""
    primary, groups = _in_meta(file, b"pitm"), _in_meta(file, b"iprp")
    if not primary or not groups:
        return None
    properties = dict(enumerate(groups.child(b"ipco").children(), 1))
    item = int.from_bytes(primary.read(_VERSION_AND_FLAGS))
    for number in _properties_of(item, groups.child(b"ipma")):
        if number in properties and properties[number].kind == b"clap":
            return _corners(properties[number].read(0, 32), size)
    return None


def halves_chroma(file: BinaryIO) -> bool:
    """Whether an AVIF file has a picture in colour whose chroma is subsampled."""
    groups = _in_meta(file, b"iprp")
    boxes = groups.child(b"ipco").children() if groups else ()
    flags = (box.read(2, 1)[0] for box in boxes if box.kind == b"av1C")
    return any(each & (_AV1_MONOCHROME | _AV1_SUBSAMPLED) == _AV1_SUBSAMPLED for each in flags)


def _in_meta(file: BinaryIO, kind: bytes) -> Box | None:
    meta = Box(file, b"file", 0, file.seek(0, io.SEEK_END)).find(b"meta")
    return meta and meta.find(kind, skip=_VERSION_AND_FLAGS)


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
