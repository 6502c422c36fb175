"""Brings a sample's objects to the stored image's pixels: boxes, keypoints and masks."""

from __future__ import annotations

import json
import warnings
from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from filmstrip._archive.maps import PackedMasks
from filmstrip._builder.annotations.masks import size_mismatch, to_stored_size
from filmstrip._builder.content import UnreadableError
from filmstrip._builder.items import Boxes, Outlines
from filmstrip._builder.pixels.pictures import Picture

# pycocotools takes memory by a polygon's length, so points must lie within this many image sides.
_FARTHEST = 4


def _factors(boxes: Boxes, picture: Picture) -> NDArray[np.float64]:
    if boxes.image_size is not None and boxes.image_size != picture.source_size:
        raise UnreadableError(
            f"its COCO entry: {size_mismatch(boxes.image_size, picture.source_size)}"
        )
    return np.divide(picture.image.size, (1, 1) if boxes.relative else picture.source_size)


def corners(boxes: Boxes, picture: Picture) -> list[Any]:
    return list(
        (np.reshape(boxes.corners, (-1, 4)) * np.tile(_factors(boxes, picture), 2)).tolist()
    )


def keypoints(boxes: Boxes, picture: Picture) -> list[Any]:
    factors, points = (*_factors(boxes, picture), 1), boxes.keypoints or [()] * len(boxes.corners)
    return [(np.reshape(each, (-1, 3)) * factors).tolist() for each in points]


def crowds(boxes: Boxes, picture: Picture) -> list[Any]:
    objects = zip(corners(boxes, picture), boxes.classes, boxes.areas or (), strict=False)
    return list(objects)[len(boxes.corners) - (boxes.crowds or 0) :]


def masks(boxes: Boxes, picture: Picture) -> PackedMasks:
    packed, count, size = boxes.masks, len(boxes.corners), picture.source_size
    if not count:
        return PackedMasks.of([], 0, picture.image.size)
    if packed is None:
        raise UnreadableError("it has boxes without instance_masks, and other images have both")
    if isinstance(packed, Outlines):
        packed = PackedMasks.of(_drawn(packed, *size), count, size)
    elif (found := packed.planes.shape[:0:-1]) != size:
        raise UnreadableError(f"its instance_masks: {size_mismatch(found, size)}")
    return PackedMasks(count, np.stack([to_stored_size(plane, picture) for plane in packed.planes]))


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
            raise ValueError(size_mismatch(size, (width, height)))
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
