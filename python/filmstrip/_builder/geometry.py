"""Brings an item's masks, maps, boxes and keypoints to the pixels of its stored image."""

from __future__ import annotations

import io
import json
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.lib.format import MAGIC_PREFIX
from numpy.typing import NDArray
from PIL import Image

from filmstrip._archive.maps import PackedMasks
from filmstrip._builder.items import (
    MAX_ID,
    Boxes,
    Colors,
    Content,
    Item,
    Outlines,
    Raster,
    Span,
    UnreadableError,
    fetched,
)
from filmstrip._builder.jobs import JobSettings
from filmstrip._builder.notes import Notes
from filmstrip._builder.pixels.files import copy_pixels, decode
from filmstrip._builder.pixels.guards import decoding
from filmstrip._builder.pixels.pictures import Picture

_OPTION = "--mask-colors (mask_colors=)"
# pycocotools takes memory by a polygon's length, so points must lie within this many image sides.
_FARTHEST = 4


@dataclass(frozen=True)
class Geometry:
    """An item's annotations, and the picture that they must fit."""

    item: Item
    picture: Picture
    settings: JobSettings
    notes: Notes

    def mask(self) -> NDArray[Any]:
        """The ids of the mask, at the stored size."""
        assert self.item.mask is not None
        colors = self.settings.mask_colors
        content, segments = fetched(self.item.mask), self.item.segments
        with _blaming("mask", content):
            values = _bands(content, self.picture, self.notes, as_colours=colors is not None)
            if colors is not None:
                ids = _look_up(values, colors, _OPTION)
            elif segments is not None and values.shape[2] == 3:
                ids = _look_up(values, segments, "its COCO entry")
            else:
                ids = _ids(values)
        return _to_stored_size(ids, self.picture)

    def map(self, name: str) -> NDArray[Any]:
        """Any integers or floats. `colors` applies only to a map that has three bands."""
        content, colors = fetched(self.item.further[name]), self.settings.mask_colors
        with _blaming(name, content):
            values = _bands(content, self.picture, self.notes, as_colours=False)
            if values.dtype == np.uint64 and values.max() >= 2**63:
                raise UnreadableError("it holds integers beyond int64")
            coloured = colors is not None and values.shape[2] == 3
            values = _look_up(values, colors or {}, _OPTION) if coloured else _one_band(values)
        return _to_stored_size(values, self.picture)

    def of_objects(self, name: str) -> list[Any]:
        """A column that lists the objects. Crowd regions stand only in the column `crowds`."""
        boxes = self.item.boxes or Boxes()
        factors, count = _factors(boxes, self.picture), len(boxes.corners) - (boxes.crowds or 0)
        corners = (np.reshape(boxes.corners, (-1, 4)) * np.tile(factors, 2)).tolist()
        if name == "crowds":
            return list(zip(corners, boxes.classes, boxes.areas or (), strict=False))[count:]
        if name == "keypoints":
            points = (boxes.keypoints or [()] * count)[:count]
            return [(np.reshape(each, (-1, 3)) * (*factors, 1)).tolist() for each in points]
        values = {"boxes": corners, "box_classes": boxes.classes, "area": boxes.areas or ()}
        return list(values[name][:count])

    def instance_masks(self) -> PackedMasks:
        boxes = self.item.boxes or Boxes()
        packed, count, size = boxes.masks, len(boxes.corners), self.picture.source_size
        if not count:
            return PackedMasks.of([], 0, self.picture.image.size)
        if packed is None:
            raise UnreadableError("it has boxes without instance_masks, and other images have both")
        if isinstance(packed, Outlines):
            packed = PackedMasks.of(_drawn(packed, *size), count, size)
        elif (found := packed.planes.shape[:0:-1]) != size:
            raise UnreadableError(f"its instance_masks: {_size_mismatch(found, size)}")
        return PackedMasks(
            count, np.stack([_to_stored_size(plane, self.picture) for plane in packed.planes])
        )


def _to_stored_size(values: NDArray[Any], picture: Picture) -> NDArray[Any]:
    if values.shape[::-1] == picture.image.size:
        return values
    width, height = picture.image.size
    return values[np.ix_(_nearest(values.shape[0], height), _nearest(values.shape[1], width))]


@contextmanager
def _blaming(name: str, content: Content) -> Iterator[None]:
    try:
        yield
    except UnreadableError as error:
        where = f" {content.path}" if isinstance(content, Span) and not content.offset else ""
        raise UnreadableError(f"its {name}{where}: {error}") from error


def _bands(content: Content, picture: Picture, notes: Notes, as_colours: bool) -> NDArray[Any]:
    with decoding():
        values = _values(decode(_unpacked(content), notes).pixels, as_colours)
    if (size := values.shape[1::-1]) != picture.source_size:
        raise UnreadableError(_size_mismatch(size, picture.source_size))
    return values


def _unpacked(content: Content) -> Content:
    """The array of a .npy file, in which depths often come. Other content stays as it is."""
    if not isinstance(content, Span | bytes):
        return content
    with content.open() if isinstance(content, Span) else io.BytesIO(content) as file:
        if file.read(len(MAGIC_PREFIX)) != MAGIC_PREFIX:
            return content
        file.seek(0)
        return copy_pixels(np.load(file, allow_pickle=False), as_ids=True)


def _size_mismatch(found: tuple[int, ...], image: tuple[int, int]) -> str:
    hint = " (if EXIF turned the image, see --exif)" if found == image[::-1] else ""
    return f"it is for {found[0]}x{found[1]} pixels, and the image has {image[0]}x{image[1]}{hint}"


def _nearest(old: int, new: int) -> NDArray[np.int64]:
    """The old pixel under the centre of each new one."""
    return (2 * np.arange(new) + 1) * old // (2 * new)


def _values(pixels: Image.Image | Raster, as_colours: bool) -> NDArray[Any]:
    """One band or three. A palette image gives its indices, unless its colours are wanted."""
    if isinstance(pixels, Raster):
        values = pixels.values
    else:
        values = np.atleast_3d(np.asarray(pixels.convert("RGB") if as_colours else pixels))
    if values.dtype == np.bool_:
        values = np.where(values, np.uint8(1), np.uint8(0))
    return values[..., : 3 if values.shape[2] >= 3 else 1]


def _ids(values: NDArray[Any]) -> NDArray[Any]:
    ids = values[..., 0]
    if ids.dtype.kind == "f" or not 0 <= ids.min() <= ids.max() <= MAX_ID:
        raise UnreadableError(
            f"it holds {ids.dtype} values from {ids.min()} to {ids.max()}, and ids are integers "
            f"from 0 to {MAX_ID:,}"
        )
    return _one_band(values)


def _one_band(values: NDArray[Any]) -> NDArray[Any]:
    if values.shape[2] > 1 and (values != values[..., :1]).any():
        raise UnreadableError(f"it holds colours, not ids: give each colour's id with {_OPTION}")
    return values[..., 0]


def _look_up(values: NDArray[Any], colors: Colors, owner: str) -> NDArray[Any]:
    if values.dtype.kind == "f" or not 0 <= values.min() <= values.max() <= 255:
        raise UnreadableError(f"it holds {values.dtype} values, and {owner} has colours of 8 bits")
    values = np.broadcast_to(values, (*values.shape[:2], 3))
    found = values.astype(np.int32) @ np.array([1, 1 << 8, 1 << 16], np.int32)
    known, ids = np.array(sorted(colors.items())).T
    places = np.searchsorted(known, found).clip(max=len(known) - 1)
    if len(unknown := np.argwhere(known[places] != found)):
        y, x = unknown[0]
        raise UnreadableError(
            f"{owner} does not list the colour {tuple(values[y, x].tolist())}, at x={x}, y={y}"
        )
    result: NDArray[Any] = ids[places]
    return result


def _factors(boxes: Boxes, picture: Picture) -> NDArray[np.float64]:
    if boxes.image_size is not None and boxes.image_size != picture.source_size:
        raise UnreadableError(
            f"its COCO entry: {_size_mismatch(boxes.image_size, picture.source_size)}"
        )
    return np.divide(picture.image.size, (1, 1) if boxes.relative else picture.source_size)


def _drawn(outlines: Outlines, width: int, height: int) -> Iterable[NDArray[Any]]:
    for number, text in enumerate(outlines.texts):
        try:
            yield _draw(json.loads(text), width, height)
        except (KeyError, OverflowError, TypeError, ValueError) as error:
            cause = f"{error} is missing" if isinstance(error, KeyError) else str(error)[:200]
            raise UnreadableError(f"the segmentation of its object {number}: {cause}") from error


def _draw(outline: Any, width: int, height: int) -> NDArray[Any]:
    from pycocotools import mask as coco

    if isinstance(outline, dict):
        if (size := tuple(outline["size"][::-1])) != (width, height):
            raise ValueError(_size_mismatch(size, (width, height)))
        if not isinstance(counts := outline["counts"], str):
            if sum(counts) != width * height or min(counts) < 0:
                raise ValueError("its run lengths do not add up to the image")
            outline = coco.frPyObjects(outline, height, width)
    else:
        polygons = [np.array(each, float).reshape(-1, 2) for each in outline or ()]
        if not all((np.abs(each) <= _FARTHEST * max(width, height)).all() for each in polygons):
            raise ValueError("a point lies far outside the image")
        # pycocotools would take two points for a box.
        if not (polygons := [each.ravel().tolist() for each in polygons if len(each) > 2]):
            return np.zeros((height, width), np.uint8)
        outline = coco.merge(coco.frPyObjects(polygons, height, width))
    with warnings.catch_warnings(
        action="ignore", category=DeprecationWarning
    ):  # of its NumPy calls
        mask: NDArray[Any] = coco.decode(outline)
    if np.count_nonzero(mask) != coco.area(outline) or mask.max() > 1:
        raise ValueError("its run lengths do not add up to the image")
    return mask
