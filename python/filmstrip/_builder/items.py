"""What every kind of source is turned into: a stream of items, one for each image.

An item holds no decoded file. Its content says where the bytes or pixels are, until a worker
reads them.
"""

from __future__ import annotations

import io
import os
import stat
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import pyarrow as pa
from numpy.typing import NDArray
from PIL import Image

from filmstrip._archive.classes import NO_LABEL
from filmstrip._archive.kinds import Column
from filmstrip._archive.maps import PackedMasks
from filmstrip._builder.notes import Notes
from filmstrip._errors import BuildError

MAX_NAME_BYTES = 4096
MAX_ID = 65_535  # in a mask


class UnreadableError(Exception):
    """One image cannot be stored. The message completes the sentence "Cannot read it: ..."."""


@dataclass(frozen=True, slots=True)
class Span:
    """A run of bytes in a file, which the worker reads for itself."""

    path: str
    offset: int
    length: int
    version: tuple[int, int]  # the file's time and size when it was listed

    def part(self, offset: int, length: int) -> Span:
        return Span(self.path, self.offset + offset, length, self.version)

    def open(self) -> BinaryIO:
        return io.BufferedReader(_SpanFile(io.FileIO(self.path), self))

    def read(self) -> bytes:
        with open(self.path, "rb") as file:
            file.seek(self.offset)
            data = file.read(self.length)
        if len(data) < self.length:
            raise UnreadableError(f"{self.path} ends {self.length - len(data)} bytes too early")
        return data

    def check_unchanged(self) -> None:
        """For the process that listed it: a worker's machine may have a copy with other times."""
        with suppress(OSError):  # reading a file that has gone fails by itself
            if _version(os.stat(self.path)) != self.version:
                raise changed(self.path)


@dataclass(frozen=True)
class BenzinaSample:
    """A whole MP4 file of one picture."""

    span: Span


@dataclass(frozen=True)
class Raster:
    """Pixels of a type or depth that PIL cannot hold."""

    values: NDArray[Any]  # (height, width, bands): grey or RGB, and perhaps alpha
    white: float = 255  # the top of the type's range
    inverted: bool = False  # zero is white
    premultiplied: bool = False


@dataclass(frozen=True)
class Missing:
    """Stands for an image that the source already knows it cannot give."""

    reason: str


Fetch = Callable[[], bytes]
"""Bytes that only the listing process can reach. Good until the source gives its next item."""

File = Span | Fetch | Missing

Content = Span | BenzinaSample | bytes | Image.Image | Raster | Missing


Label = str | int | tuple[str | int, ...] | NDArray[Any] | None
"""A class's name or id; several such; a real number or a vector, as an array; or no label."""

Colors = Mapping[int, int]
"""The id that each colour of a mask stands for. A colour is red + 256 green + 65,536 blue."""

Corners = tuple[float, float, float, float]


class Object(NamedTuple):
    """One object in an image, in the source's pixels."""

    corners: Corners | None  # XYXY. Keypoints that came without a box have the whole image
    label: str | int = NO_LABEL
    area: float | None = None  # by default, that of its box
    is_crowd: bool = False
    keypoints: tuple[float, ...] = ()  # x, y and visibility, end to end
    outline: bytes = b""  # a segmentation of COCO's, as JSON: polygons or run lengths


@dataclass(frozen=True)
class Objects:
    """A sample's objects, with the crowd regions last."""

    each: tuple[Object, ...] = ()
    columns: tuple[str, ...] = ("boxes", "box_classes")  # those of the archive that they fill
    masks: PackedMasks | None = None  # where the source gives arrays, and not outlines
    image_size: tuple[int, int] | None = None  # what the annotations take the image's size to be
    relative: bool = False  # corners and keypoints are fractions of the image's sides
    format_is_assumed: bool = False  # only the names of their columns say how boxes are written
    order: tuple[int, ...] = ()  # each one's place in its source


@dataclass(frozen=True)
class Item:
    """One image of a source, with its label, its annotations and its plain columns."""

    name: str
    content: Content | Fetch
    label: Label = None
    columns: Mapping[str, Any] = field(default_factory=dict)
    mask: Content | Fetch | None = None
    objects: Objects | None = None
    segments: Colors | None = None  # of a panoptic mask
    further: Mapping[str, Content | Fetch] = field(default_factory=dict)  # images and maps

    def with_contents(self, change: Callable[[Any], Any]) -> Item:
        mask = None if self.mask is None else change(self.mask)
        further = {name: change(content) for name, content in self.further.items()}
        return replace(self, content=change(self.content), mask=mask, further=further)

    @property
    def contents(self) -> list[Content | Fetch | None]:
        return [self.content, self.mask, *self.further.values()]


@dataclass(frozen=True)
class Source:
    """A set of images. Listing it reads no pixels and may be done twice, unless `single_pass`."""

    title: str
    items: Callable[[Notes], Iterator[Item]]
    classes: tuple[str, ...] | None = None  # if the source fixes them; else the labels do
    column_types: Mapping[str, pa.DataType] = field(default_factory=dict)  # others are inferred
    single_pass: bool = False  # listing is costly, or uses the source up
    length: int | None = None  # of a source that is listed once
    item_at: Callable[[int], Item] | None = None  # lets a part skip the others' items
    box_classes: tuple[str, ...] | None = None  # their names, by id
    keypoint_order: tuple[int, ...] | None = None  # after a horizontal flip
    further_columns: tuple[Column, ...] = ()  # those that it names itself
    lacks_labels: bool = False  # a table without a column of them
    notes: Notes = field(default_factory=Notes)  # on the source as a whole


def unreadable(item: Item, title: str, reason: str) -> BuildError:
    return BuildError(
        f"cannot read {printable(item.name)} of {title}: {reason}. "
        "Use --on-error skip (on_error='skip') to leave such images out"
    )


def printable(name: str) -> str:
    """Spells out the bytes of a file name that are not UTF-8, which Arrow would refuse."""
    try:
        return name.encode(errors="surrogateescape").decode(errors="backslashreplace")
    except UnicodeEncodeError:
        return name.encode(errors="backslashreplace").decode()


def fetched(content: Content | Fetch) -> Content:
    if not callable(content):
        return content
    try:
        return content()
    except MemoryError:
        raise
    except Exception as error:  # each decompressor has its own kinds
        return Missing(str(error) or type(error).__name__)


def read_whole(file: File) -> bytes:
    """Raises UnreadableError."""
    data = fetched(file.read if isinstance(file, Span) else file)
    if isinstance(data, Missing):
        raise UnreadableError(data.reason)
    assert isinstance(data, bytes)
    return data


def byte_count(content: Content | Fetch | None) -> int:
    match content:
        case Span(length=length) | BenzinaSample(span=Span(length=length)):
            return length
        case bytes():
            return len(content)
        case Image.Image():
            return content.width * content.height * len(content.getbands())
        case Raster(values=values):
            return values.nbytes
    return 0


def whole_file(path: str | os.PathLike[str]) -> Span | Missing:
    try:
        status = os.stat(path)
    except (OSError, ValueError) as error:
        return Missing(f"{getattr(error, 'strerror', error)}: {os.fspath(path)[:300]}")
    if not stat.S_ISREG(status.st_mode):  # opening a pipe would wait for ever
        return Missing("it is not a regular file")
    return Span(os.path.abspath(path), 0, status.st_size, _version(status))


def required_file(path: Path) -> Span:
    if isinstance(span := whole_file(path), Missing):
        raise BuildError(f"cannot read {path}: {span.reason.removesuffix(f': {path}')}")
    return span


def changed(title: str) -> BuildError:
    return BuildError(f"{title} changed during the build: run the same command again")


def _version(status: os.stat_result) -> tuple[int, int]:
    return status.st_mtime_ns, status.st_size


class _SpanFile(io.RawIOBase):
    """A span as a file of its own."""

    def __init__(self, file: io.FileIO, span: Span) -> None:
        self._file, self._span, self._position = file, span, 0

    def close(self) -> None:
        super().close()
        self._file.close()

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        position = offset + (0, self._position, self._span.length)[whence]
        if position < 0:
            raise OSError("it is too short")
        self._position = position
        return position

    def readinto(self, buffer: Any) -> int:
        view = memoryview(buffer).cast("B")[: max(self._span.length - self._position, 0)]
        count = os.preadv(self._file.fileno(), [view], self._span.offset + self._position)
        self._position += count
        return count
