"""What every kind of source is turned into: a stream of items, one for each image."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import pyarrow as pa

from filmstrip._archive.maps import PackedMasks
from filmstrip._builder.content import Content, Fetch
from filmstrip._errors import BuildError

MAX_NAME_BYTES = 4096
NO_LABEL = -1

Notes = Counter[str]
"""What the summary should mention, and how often it happened."""

Label = str | int | None
"""A class's name, a class's id, or no label."""

Colors = Mapping[int, int]
"""The id that each colour of a mask stands for. A colour is red + 256 green + 65,536 blue."""

Corners = tuple[float, float, float, float]


@dataclass(frozen=True)
class Outlines:
    """A segmentation of COCO's for each box, as JSON: polygons or run lengths."""

    texts: tuple[bytes, ...]


@dataclass(frozen=True)
class Boxes:
    """A sample's objects. What an object may lack is None for all of them."""

    corners: tuple[Corners, ...] = ()  # XYXY, in the source's pixels
    classes: tuple[int, ...] = ()
    image_size: tuple[int, int] | None = None  # what the annotations take the image's size to be
    relative: bool = False  # the corners are fractions of the image's sides instead
    areas: tuple[float, ...] | None = None
    keypoints: tuple[tuple[float, ...], ...] | None = None  # x, y and visibility, end to end
    masks: Outlines | PackedMasks | None = None
    crowds: int | None = None  # how many of the objects, at the end, are crowd regions

    @property
    def columns(self) -> list[str]:
        """Those that it fills."""
        optional = {
            "area": self.areas,
            "crowds": self.crowds,
            "keypoints": self.keypoints,
            "instance_masks": self.masks,
        }
        return [
            "boxes",
            "box_classes",
            *(name for name, each in optional.items() if each is not None),
        ]


@dataclass(frozen=True)
class Item:
    name: str
    content: Content | Fetch
    label: Label = None
    columns: Mapping[str, Any] = field(default_factory=dict)
    mask: Content | Fetch | None = None
    boxes: Boxes | None = None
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
    """Listing a source reads no pixels, and may be done twice, unless `length` or `once` say so."""

    title: str
    items: Callable[[Notes], Iterator[Item]]
    classes: tuple[str, ...] | None = None  # if the source fixes them; else the labels do
    column_types: Mapping[str, pa.DataType] = field(default_factory=dict)  # others are inferred
    once: bool = False  # listing is costly, or uses the source up
    length: int | None = None  # of a source that is listed once
    item_at: Callable[[int], Item] | None = None  # lets a part skip the others' items
    box_classes: tuple[str, ...] | None = None  # their names, by id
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
