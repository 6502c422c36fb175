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

from filmstrip._archive import maps
from filmstrip._archive.kinds import Column
from filmstrip._archive.maps import PackedMasks, Size
from filmstrip._builder.items import (
    MAX_ID,
    Colors,
    Content,
    Corners,
    Item,
    Objects,
    Raster,
    Span,
    UnreadableError,
    fetched,
    printable,
)
from filmstrip._builder.jobs import JobSettings
from filmstrip._builder.notes import Note, Notes
from filmstrip._builder.options import MAX_SIDE
from filmstrip._builder.pixels.files import copy_pixels, decode
from filmstrip._builder.pixels.guards import decoding
from filmstrip._builder.pixels.pictures import Picture
from filmstrip._builder.pixels.rasters import SWAPPING_SIDES, upright
from filmstrip._core import crc32c
from filmstrip._errors import BuildError

_OPTION = "--mask-colors (mask_colors=)"
# pycocotools takes memory by a polygon's length, so points must lie within this many image sides.
_FARTHEST = 4
_OVERHANG = 1.1  # a box that ends beyond this many image sides was probably misread

Fields = dict[str, Any]
"""What is stored of one sample in one column and its index, by their stored names."""


@dataclass(frozen=True)
class AnnotationFitter:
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
            bands, is_lossy = self._bands("mask", content, as_colours=colors is not None)
            values, alpha = _split_alpha(bands)
            if alpha is not None and _is_drawn_in_alpha(values, alpha, has_colors=bool(colors)):
                self.notes[Note.ALPHA_MASK] += 1
                ids: NDArray[Any] = (alpha > (int(alpha.min()) + int(alpha.max())) // 2).view("u1")
            elif is_lossy and (colors or (values != values[0, 0]).any()):
                ids = _nearer_of_two(values, colors or {})
            elif colors is not None:
                ids = _look_up(values, colors, _OPTION)
            elif segments is not None and values.shape[2] == 3:
                ids = _look_up(values, segments, "its COCO entry")
            else:
                ids = _ids(values)
        return _resized(ids, self.picture.image.size)

    def map(self, name: str) -> NDArray[Any]:
        """Any integers or floats. The colours' ids apply only to a map that has three bands."""
        content, colors = fetched(self.item.further[name]), self.settings.mask_colors
        with _blaming(name, content):
            values, _ = _split_alpha(self._bands(name, content, as_colours=False)[0])
            if values.dtype == np.uint64 and values.max() >= 2**63:
                raise UnreadableError("it holds integers beyond int64")
            coloured = colors is not None and values.shape[2] == 3
            values = _look_up(values, colors or {}, _OPTION) if coloured else _one_band(values)
        return _resized(values, self.picture.image.size)

    def of_objects(self, column: Column) -> Fields:
        objects, size = self.item.objects or Objects(), self.picture.source_size
        if column.name == "boxes":
            self._check_fit(objects)
        return object_fields(column, objects, size, self.picture.image.size)

    def _bands(self, name: str, content: Content, as_colours: bool) -> tuple[NDArray[Any], bool]:
        """Its values, turned as its own EXIF tag says, and whether its file is a lossy one."""
        with decoding():
            decoded = decode(_unpacked(content), self.notes)
            values = _values(decoded.pixels, as_colours)
        has_own_tag = decoded.orientation != 1
        if has_own_tag and self.settings.options.exif != "ignore":
            values = upright(values, decoded.orientation)
        if (size := values.shape[1::-1]) != self.picture.source_size:
            raise UnreadableError(_size_mismatch(size, self.picture.source_size))
        if not has_own_tag and size == self._size_in_file:
            self._refuse_either_view(name)
        return values, decoded.lossy

    def _check_fit(self, objects: Objects) -> None:
        size, stated = self.picture.source_size, objects.image_size
        if stated not in (None, size):
            raise UnreadableError(f"its annotation: {_size_mismatch(stated or size, size)}")
        if not objects.each:
            return
        ends = _corners(objects, size)[:, 2:]
        self.notes[Note.BOX_OUTSIDE] += _count_outside(ends, size)
        if objects.masks is not None:
            stated = size
        fits_both = objects.relative or (ends <= np.add(self._size_in_file, 1)).all()
        if size == self._size_in_file or (stated is None and (fits_both or (ends > size).any())):
            self._refuse_either_view("boxes")

    @property
    def _size_in_file(self) -> Size:
        """The image's size before its EXIF tag turned it."""
        width, height = self.picture.source_size
        return (height, width) if self.picture.orientation in SWAPPING_SIDES else (width, height)

    def _refuse_either_view(self, name: str) -> None:
        """It stops the build even where faulty images are skipped: the images are not at fault."""
        if self.picture.orientation != 1 and self.settings.options.exif is None:
            raise BuildError(
                f"the EXIF tag of {printable(self.item.name)} turns or mirrors it, and its {name} "
                "could have been drawn on either view. Give --exif apply (exif='apply') if that "
                "was the upright one, as viewers show it; or --exif ignore if it was the pixels as "
                "they lie in the file, as PIL and ImageFolder read them"
            )


def blob_fields(column: Column, data: bytes) -> Fields:
    return {column.name: data, column.part("length"): len(data), column.part("crc"): crc32c(data)}


def object_fields(column: Column, objects: Objects, source: Size, stored: Size) -> Fields:
    """For an image of these sizes, in its source and in the archive."""
    if column.kind.is_blob:
        return blob_fields(column, maps.encode_masks(_instance_masks(objects, source, stored)))
    return {column.name: _object_list(column.name, objects, source, stored)}


def _object_list(name: str, objects: Objects, source: Size, stored: Size) -> list[Any]:
    """One image's value in a column that lists objects. Crowd regions stand only in `crowds`."""
    count = sum(not one.is_crowd for one in objects.each)
    if name == "box_classes":
        return [one.label for one in objects.each[:count]]
    if name == "keypoints":
        factors = (*np.divide(stored, (1, 1) if objects.relative else source), 1)
        points = (np.reshape(one.keypoints, (-1, 3)) * factors for one in objects.each[:count])
        return [each.tolist() for each in points]
    corners = _corners(objects, source)
    if objects.format_is_assumed and _count_outside(corners[:, 2:], source):
        raise UnreadableError(
            "a box ends well outside it, and may be misread: say how boxes are written with "
            "--box-format (box_format=). If these are no boxes, give their columns other names"
        )
    boxes = (corners * np.tile(np.divide(stored, source), 2)).tolist()
    whole = (corners[:, 2:] - corners[:, :2]).prod(axis=1).tolist()
    areas = [
        a if one.area is None else one.area for one, a in zip(objects.each, whole, strict=True)
    ]
    if name == "crowds":
        return list(zip(boxes, (one.label for one in objects.each), areas, strict=True))[count:]
    return list({"boxes": boxes, "area": areas}[name][:count])


def _instance_masks(objects: Objects, source: Size, stored: Size) -> PackedMasks:
    packed, count = objects.masks, len(objects.each)
    if not count:
        return PackedMasks.of([], 0, stored)
    if "instance_masks" not in objects.columns:
        raise UnreadableError("it has boxes without instance_masks, and other images have both")
    if packed is None:
        packed = PackedMasks.of(_drawn(objects, *source), count, source)
    elif (found := packed.planes.shape[:0:-1]) != source:
        raise UnreadableError(f"its instance_masks: {_size_mismatch(found, source)}")
    return PackedMasks(count, np.stack([_resized(plane, stored) for plane in packed.planes]))


def outline_corners(text: bytes) -> Corners | None:
    """The box around a segmentation, unless it is empty."""
    if isinstance(outline := json.loads(text or b"[]"), dict):
        from pycocotools import mask as coco

        x, y, width, height = coco.toBbox(_run_lengths(outline)).tolist()
        return (x, y, x + width, y + height) if width else None
    if not (polygons := _polygons(outline)):
        return None
    points = np.concatenate(polygons)
    (left, top), (right, bottom) = points.min(axis=0).tolist(), points.max(axis=0).tolist()
    return (left, top, right, bottom) if np.isfinite(points).all() else None


def _corners(objects: Objects, size: Size) -> NDArray[np.float64]:
    """In the source's pixels."""
    unit = np.tile(size, 2) if objects.relative else 1
    rows = [
        (0, 0, *size) if o.corners is None else np.multiply(o.corners, unit) for o in objects.each
    ]
    return np.array(rows, float).reshape(-1, 4)


def _count_outside(ends: NDArray[np.float64], size: Size) -> int:
    return int((ends > np.multiply(size, _OVERHANG)).any(axis=1).sum())


def _resized(values: NDArray[Any], size: Size) -> NDArray[Any]:
    if values.shape[::-1] == size:
        return values
    return values[np.ix_(_nearest(values.shape[0], size[1]), _nearest(values.shape[1], size[0]))]


@contextmanager
def _blaming(name: str, content: Content) -> Iterator[None]:
    try:
        yield
    except UnreadableError as error:
        where = f" {content.path}" if isinstance(content, Span) and not content.offset else ""
        raise UnreadableError(f"its {name}{where}: {error}") from error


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
    """One band or three, and perhaps alpha. A palette gives indices, unless colours are wanted."""
    if isinstance(pixels, Raster):
        values = pixels.values
    else:
        wants_rgb = as_colours and pixels.mode not in ("LA", "RGBA")
        values = np.atleast_3d(np.asarray(pixels.convert("RGB") if wants_rgb else pixels))
    return np.where(values, np.uint8(1), np.uint8(0)) if values.dtype == np.bool_ else values


def _split_alpha(values: NDArray[Any]) -> tuple[NDArray[Any], NDArray[Any] | None]:
    return (values[..., :-1], values[..., -1]) if values.shape[2] in (2, 4) else (values, None)


def _is_drawn_in_alpha(values: NDArray[Any], alpha: NDArray[Any], has_colors: bool) -> bool:
    """Whether it is one colour on a clear layer. Raises if it needs both alpha and its colours."""
    clear, painted = alpha == alpha.min(), alpha == alpha.max()
    if clear.all() or not (values[painted] == values[clear][0]).all(axis=1).any():
        return False
    if has_colors or (values != values[0, 0]).any():
        raise UnreadableError(
            "only its transparency (alpha) tells one of its colours from the background: lay it "
            "over a colour that no class has"
        )
    return True


def _nearer_of_two(values: NDArray[Any], colors: Colors) -> NDArray[Any]:
    """The ids of a lossy file. Its noise would blend two colours into a third, if there was one."""
    if len(colors) != 2:
        raise UnreadableError(
            "it is a JPEG or another lossy file, whose noise would become ids. If it has two "
            f"colours, list both with {_OPTION}, and each pixel takes the nearer one; or else save "
            "the masks as PNG"
        )
    first, second = (
        np.abs(values.astype(np.int32) - list(colour.to_bytes(3, "little"))).sum(axis=2)
        for colour in colors
    )
    return np.where(first <= second, *colors.values())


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


def _drawn(objects: Objects, width: int, height: int) -> Iterable[NDArray[Any]]:
    for number, one in enumerate(objects.each):
        try:
            yield _draw(json.loads(one.outline or b"[]"), width, height)
        except (KeyError, OverflowError, TypeError, ValueError) as error:
            cause = f"{error} is missing" if isinstance(error, KeyError) else str(error)[:200]
            raise UnreadableError(f"the segmentation of its object {number}: {cause}") from error


def _draw(outline: Any, width: int, height: int) -> NDArray[Any]:
    from pycocotools import mask as coco

    if isinstance(outline, dict):
        if (size := tuple(outline["size"][::-1])) != (width, height):
            raise ValueError(_size_mismatch(size, (width, height)))
        runs = _run_lengths(outline)
    elif not (polygons := _polygons(outline)):
        return np.zeros((height, width), np.uint8)
    elif all((np.abs(each) <= _FARTHEST * max(width, height)).all() for each in polygons):
        runs = coco.merge(coco.frPyObjects([p.ravel().tolist() for p in polygons], height, width))
    else:
        raise ValueError("a point lies far outside the image")
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):  # pycocotools' own
        mask: NDArray[Any] = coco.decode(runs)
    if np.count_nonzero(mask) != coco.area(runs) or mask.max() > 1:
        raise ValueError("its run lengths do not add up to the image")
    return mask


def _polygons(outline: Any) -> list[NDArray[np.float64]]:
    """Those of three points or more: pycocotools would take two points for a box."""
    polygons = (np.array(each, float).reshape(-1, 2) for each in outline or ())
    return [each for each in polygons if len(each) > 2]


def _run_lengths(outline: dict[str, Any]) -> Any:
    """In pycocotools' compressed form."""
    from pycocotools import mask as coco

    (height, width), counts = outline["size"], outline["counts"]
    if not (0 < height <= MAX_SIDE and 0 < width <= MAX_SIDE):
        raise ValueError(f"its run lengths are for {width}x{height} pixels")
    if isinstance(counts, str):
        return outline
    if sum(counts) != width * height or min(counts) < 0:
        raise ValueError("its run lengths do not add up to the image")
    return coco.frPyObjects(outline, height, width)
