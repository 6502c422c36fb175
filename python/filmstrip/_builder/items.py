"""What every kind of source is turned into: a stream of items, one for each image."""

from __future__ import annotations

import os
import stat
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import pyarrow as pa
from PIL import Image

MAX_NAME_BYTES = 4096

Notes = Counter[str]
"""What the summary should mention, and how often it happened."""

Label = str | int | None
"""A class's name, a class's id, or no label."""


class UnreadableError(Exception):
    """One image cannot be stored. The message completes the sentence "Cannot read it: ..."."""


@dataclass(frozen=True)
class Span:
    """A run of bytes in a file, which the worker reads for itself."""

    path: str
    offset: int
    length: int
    modified: int  # so that a resumed build notices a changed file

    def part(self, offset: int, length: int) -> Span:
        return Span(self.path, self.offset + offset, length, self.modified)

    def read(self) -> bytes:
        with open(self.path, "rb") as file:
            file.seek(self.offset)
            data = file.read(self.length)
        if len(data) < self.length:
            raise UnreadableError(f"{self.path} ends {self.length - len(data)} bytes too early")
        return data


@dataclass(frozen=True)
class BenzinaSample:
    """A whole MP4 file of one picture."""

    span: Span


@dataclass(frozen=True)
class Missing:
    """Stands for an image that the source already knows it cannot give."""

    reason: str


Fetch = Callable[[], bytes]
"""Bytes that only the listing process can reach. Good until the source gives its next item."""

Content = Span | BenzinaSample | bytes | Image.Image | Missing


@dataclass(frozen=True)
class Boxes:
    corners: tuple[tuple[float, float, float, float], ...]  # XYXY, in the source's pixels
    classes: tuple[int, ...]
    image_size: tuple[int, int] | None  # what the annotations take the image's size to be


@dataclass(frozen=True)
class Item:
    name: str
    content: Content | Fetch
    label: Label = None
    columns: Mapping[str, Any] = field(default_factory=dict)
    mask: Span | None = None
    boxes: Boxes | None = None


@dataclass(frozen=True)
class Source:
    """Listing a source reads no pixels, and may be done twice, unless `length` or `once` say so."""

    title: str
    items: Callable[[Notes], Iterator[Item]]
    classes: tuple[str, ...] | None = None  # if the source fixes them; else the labels do
    column_types: Mapping[str, pa.DataType] = field(default_factory=dict)  # others are inferred
    once: bool = False  # listing is costly, or uses the source up
    length: int | None = None  # of a source that is listed once
    item_at: Callable[[int], Item] | None = None  # lets a part skip the others' items


def whole_file(path: str | os.PathLike[str]) -> Span | Missing:
    try:
        status = os.stat(path)
    except (OSError, ValueError) as error:
        return Missing(f"{getattr(error, 'strerror', error)}: {printable(os.fspath(path))[:300]}")
    if not stat.S_ISREG(status.st_mode):  # opening a pipe would wait for ever
        return Missing("it is not a regular file")
    return Span(os.path.abspath(path), 0, status.st_size, status.st_mtime_ns)


def printable(name: str) -> str:
    """Spells out the bytes of a file name that are not UTF-8, which Arrow would refuse."""
    try:
        return name.encode(errors="surrogateescape").decode(errors="backslashreplace")
    except UnicodeEncodeError:
        return name.encode(errors="backslashreplace").decode()
