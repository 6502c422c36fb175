"""The table of the kinds of column: how each is stored, read, and moved by a transform.

A column of no kind is plain: it is stored and delivered as it came.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from enum import Enum, IntEnum, auto
from fractions import Fraction
from typing import Any

import pyarrow as pa

from filmstrip._archive import maps


class Motion(Enum):
    """How values follow a transform."""

    PIXELS = auto()  # as the image does, colours and all
    GRID = auto()  # each pixel takes the nearest one's value
    BIT_PLANES = auto()  # likewise, with zeros outside the image
    CORNERS = auto()
    POINTS = auto()
    NONE = auto()


class Codec(IntEnum):
    """How an image's tiles are coded."""

    H265 = 0
    LOSSLESS = 1


@dataclass(frozen=True)
class Kind:
    """A kind of column.

    Attributes:
        type: Arrow's, of the column itself.
        index: for a blob, the columns that say where a row's bytes lie, and their checksums.
        decode: turns a blob's bytes into values, given the image's stored size.
        per_box: it has an entry for each box, which is dropped with the box.
    """

    name: str
    type: pa.DataType
    motion: Motion
    index: tuple[pa.Field, ...] = ()
    decode: Callable[[bytes, maps.Size], Any] | None = None
    per_box: bool = False

    @property
    def is_blob(self) -> bool:
        """Blobs are read by offset and checked row by row. They come first in the file."""
        return bool(self.index)

    def __reduce__(self) -> str:
        return self.name.upper()

    def __repr__(self) -> str:
        return self.name


_BLOB = pa.large_binary()
_TILES = (
    pa.field("tile_lengths", pa.list_(pa.uint32())),
    pa.field("tile_crcs", pa.list_(pa.uint32())),
    pa.field("width", pa.int32()),  # as stored, before any transposition
    pa.field("height", pa.int32()),
    pa.field("transposed", pa.bool_()),
    pa.field("codec", pa.uint8()),
    pa.field("levels", pa.uint8()),  # the full size, and each halving whose tiles follow it
)
_WHOLE = (pa.field("length", pa.uint32()), pa.field("crc", pa.uint32()))
_BOX = pa.list_(pa.float32(), 4)  # XYXY, in stored pixels
_POINTS = pa.list_(pa.list_(pa.float32(), 3))  # x and y in stored pixels, and visibility
_CROWD = pa.struct([("box", _BOX), ("class", pa.int64()), ("area", pa.float32())])

IMAGE = Kind("image", _BLOB, Motion.PIXELS, _TILES)
MASK = Kind("mask", _BLOB, Motion.GRID, _WHOLE, maps.decode_png)
MAP = Kind("map", _BLOB, Motion.GRID, _WHOLE, maps.decode_map)
BOXES = Kind("boxes", pa.list_(_BOX), Motion.CORNERS, per_box=True)
BOX_CLASSES = Kind("box_classes", pa.list_(pa.int64()), Motion.NONE, per_box=True)
AREA = Kind("area", pa.list_(pa.float32()), Motion.NONE, per_box=True)
CROWDS = Kind("crowds", pa.list_(_CROWD), Motion.NONE, per_box=True)
KEYPOINTS = Kind("keypoints", pa.list_(_POINTS), Motion.POINTS, per_box=True)
INSTANCE_MASKS = Kind(
    "instance_masks", _BLOB, Motion.BIT_PLANES, _WHOLE, maps.decode_masks, per_box=True
)

PER_BOX = Kind("per_box", pa.null(), Motion.NONE, per_box=True)
"""How the loader treats the lists that `is_per_box` names. They are stored as plain columns."""

KINDS = {
    kind.name: kind
    for kind in (IMAGE, MASK, MAP, BOXES, BOX_CLASSES, AREA, CROWDS, KEYPOINTS, INSTANCE_MASKS)
}

TILES = "tiles"
"""The column of the first image."""

# An index column is stored as "column.field", except for these.
_SHORT_NAMES: dict[str, str] = {
    **{f"{TILES}.{field.name}": field.name for field in _TILES[:5]},
    **{f"mask.{field.name}": f"mask_{field.name}" for field in _WHOLE},
}


@dataclass(frozen=True)
class Column:
    """A column of some kind."""

    name: str
    kind: Kind
    scale: Fraction = Fraction(1)  # of a further image's sides, over the first image's

    def part(self, name: str) -> str:
        """The stored name of one of its index columns."""
        return _SHORT_NAMES.get(f"{self.name}.{name}", f"{self.name}.{name}")

    @property
    def fields(self) -> tuple[pa.Field, ...]:
        """All that is stored for it: itself, and then its index."""
        index = (field.with_name(self.part(field.name)) for field in self.kind.index)
        return (pa.field(self.name, self.kind.type), *index)

    def __str__(self) -> str:
        return self.kind.name + (f", scale {self.scale}" if self.scale != 1 else "")


Columns = Mapping[str, Column]

STANDARD = {
    column.name: column
    for column in (Column(TILES, IMAGE), *(Column(k.name, k) for k in (MASK, BOXES, BOX_CLASSES)))
}
"""These names have these kinds in every archive."""


def is_per_box(name: str) -> bool:
    """Whether a plain column of lists has an entry for each box, and then for each crowd region."""
    return name == "difficult" or name.startswith("objects.")


def blob_names(columns: Columns) -> list[str]:
    return [name for name, column in columns.items() if column.kind.is_blob]


def further_images(columns: Columns) -> list[str]:
    return [name for name, column in columns.items() if column.kind is IMAGE and name != TILES]


def bookkeeping(columns: Columns) -> set[str]:
    """The stored columns that only readers have a use for."""
    index = {field.name for column in columns.values() for field in column.fields[1:]}
    return (index - {"width", "height"}) | {TILES}
