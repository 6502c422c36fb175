"""How a sample's value becomes the stored fields of each kind of column.

_archive/kinds.py has the kinds themselves.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
from PIL import Image

from filmstrip._archive import kinds, maps
from filmstrip._archive.kinds import IMPLIED, KINDS, Column, Kind
from filmstrip._builder.annotations import instances
from filmstrip._builder.annotations.masks import read_map, read_mask
from filmstrip._builder.columns import stored_name
from filmstrip._builder.content import UnreadableError, fetched
from filmstrip._builder.items import Boxes, Item, Notes
from filmstrip._builder.jobs import Layout
from filmstrip._builder.pixels.pictures import Picture, load_picture
from filmstrip._builder.tiling import cut_tiles, should_transpose
from filmstrip._builder.x265 import TileEncoder
from filmstrip._core import crc32c
from filmstrip._errors import ArgumentError, BuildError

FORM = "form"
"""A part that only chunks have: what must be alike in all of a column's rows."""

_LARGEST_DENOMINATOR = 16


@dataclass(frozen=True)
class Sample:
    """An item on its way into a row."""

    item: Item
    picture: Picture  # the first image
    layout: Layout
    encoder: TileEncoder
    notes: Notes

    @property
    def boxes(self) -> Boxes:
        return self.item.boxes or Boxes()


def tile_fields(image: Image.Image, encoder: TileEncoder) -> list[Any]:
    tile_size = encoder.tile_format.width, encoder.tile_format.height
    transposed = should_transpose(image.size, tile_size)
    coded = image.transpose(Image.Transpose.TRANSPOSE) if transposed else image
    tiles = [encoder.encode(tile) for tile in cut_tiles(coded, *tile_size)]
    return [
        b"".join(tiles),
        list(map(len, tiles)),
        list(map(crc32c, tiles)),
        *image.size,
        transposed,
    ]


def _scale(size: tuple[int, int], first: tuple[int, int]) -> Fraction:
    """A smaller image's sides may have been rounded either way."""
    ratio = Fraction(sum(size), sum(first))
    for denominator in range(1, _LARGEST_DENOMINATOR + 1):
        larger = Fraction(round(max(ratio, 1 / ratio) * denominator), denominator)
        scale = larger if ratio >= 1 else 1 / larger
        if all(
            abs(own - scale * side) < max(scale, Fraction(1))
            for own, side in zip(size, first, strict=True)
        ):
            return scale
    raise UnreadableError(
        f"it has {size[0]}x{size[1]} pixels, and the first image {first[0]}x{first[1]}: their "
        "sides must differ by one factor"
    )


def _image(sample: Sample, name: str) -> list[Any]:
    first, content = sample.picture, fetched(sample.item.further[name])
    try:
        own = load_picture(content, replace(sample.layout.settings, size=0), sample.notes)
        scale = _scale(own.source_size, first.source_size)
    except UnreadableError as error:
        raise UnreadableError(f"its {name}: {error}") from error
    image = own.image
    if first.image.size != first.source_size:
        width, height = (max(round(scale * side), 1) for side in first.image.size)
        image = image.resize((width, height), Image.Resampling.LANCZOS)
    return [*tile_fields(image, sample.encoder), f"{scale} times the first image's size"]


def _whole(data: bytes) -> list[Any]:
    return [data, len(data), crc32c(data)]


def _mask(sample: Sample, name: str) -> list[Any]:
    item = sample.item
    assert item.mask is not None
    ids = read_mask(
        fetched(item.mask), sample.picture, sample.layout.mask_colors, item.segments, sample.notes
    )
    return _whole(maps.encode_png(ids))


def _map(sample: Sample, name: str) -> list[Any]:
    content = fetched(sample.item.further[name])
    values = read_map(name, content, sample.picture, sample.layout.mask_colors, sample.notes)
    return [*_whole(maps.encode_map(values)), "floats" if values.dtype.kind == "f" else "integers"]


def _instance_masks(sample: Sample, name: str) -> list[Any]:
    return _whole(maps.encode_masks(instances.masks(sample.boxes, sample.picture)))


def _of_objects(
    values: Callable[[Boxes, Picture], Iterable[Any]],
) -> Callable[[Sample, str], list[Any]]:
    """Crowd regions have a column of their own, since the first release took none for a box."""

    def encode(sample: Sample, name: str) -> list[Any]:
        boxes = sample.boxes
        return [list(values(boxes, sample.picture))[: len(boxes.corners) - (boxes.crowds or 0)]]

    return encode


# Each gives the values of its column's fields, in their order, and then perhaps its FORM.
ENCODERS: dict[Kind, Callable[[Sample, str], list[Any]]] = {
    kinds.IMAGE: _image,
    kinds.MASK: _mask,
    kinds.MAP: _map,
    kinds.BOXES: _of_objects(instances.corners),
    kinds.BOX_CLASSES: _of_objects(lambda boxes, _: boxes.classes),
    kinds.AREA: _of_objects(lambda boxes, _: boxes.areas or ()),
    kinds.KEYPOINTS: _of_objects(instances.keypoints),
    kinds.CROWDS: lambda sample, _: [instances.crowds(sample.boxes, sample.picture)],
    kinds.INSTANCE_MASKS: _instance_masks,
}


def further_columns(images: object, masks: object) -> list[Column]:
    """Reads `image_columns` and `mask_columns`."""
    columns = []
    for option, given, kind in (
        ("image_columns", images, kinds.IMAGE),
        ("mask_columns", masks, kinds.MAP),
    ):
        names = [given] if isinstance(given, str) else given or ()
        if not isinstance(names, Sequence) or not all(isinstance(n, str) and n for n in names):
            raise ArgumentError(f"{option} must be a list of names, not {given!r:.60}")
        for name in names:
            if (name, kind) == ("mask", kinds.MAP):
                columns.append(IMPLIED[name])
            elif stored_name(name) != name or (name in (*KINDS, "iscrowd") and name != "map"):
                raise ArgumentError(f"{option} cannot hold {name!r}, which archives use themselves")
            else:
                columns.append(Column(name, kind))
    if len({column.name for column in columns}) < len(columns):
        raise ArgumentError("image_columns and mask_columns name a column twice")
    return columns


class Forms:
    """Holds each column to the form of its first row."""

    def __init__(self, columns: Sequence[Column]) -> None:
        self._columns = columns
        self._first: dict[str, tuple[str, str]] = {}

    def see(self, rows: pa.RecordBatch) -> pa.Schema:
        """Gives the schema of the parts that are stored."""
        for column in self._columns:
            if (part := column.part(FORM)) in rows.schema.names:
                form, name = self._first.setdefault(
                    column.name, (rows[part][0].as_py(), rows["name"][0].as_py())
                )
                if (row := pc.index(pc.equal(rows[part], form), False).as_py()) >= 0:
                    raise BuildError(
                        f"the {column.name} of {name} is {form}, and that of {rows['name'][row]} "
                        f"is {rows[part][row]}: a column's samples must be alike"
                    )
                rows = rows.drop_columns(part)
        return rows.schema

    @property
    def declared(self) -> tuple[Column, ...]:
        """For the archive's header."""
        return tuple(
            replace(column, scale=Fraction(self._first[column.name][0].split()[0]))
            if column.kind is kinds.IMAGE
            else column
            for column in self._columns
            if column.name not in IMPLIED
        )
