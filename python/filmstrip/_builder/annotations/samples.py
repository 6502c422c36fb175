"""Takes the further images, maps and boxes that a sample or a table's row brings along."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from PIL import Image

from filmstrip._archive.maps import PackedMasks
from filmstrip._builder.items import NO_LABEL, Boxes, Content, Fetch, Item, Missing, UnreadableError
from filmstrip._builder.pixels.rasters import copy_pixels
from filmstrip._builder.sources.names import is_image_name

OWN_COLUMNS = ("mask", "boxes", "box_classes")
BESIDE_BOXES = ("instance_masks", "keypoints")

_NO_IMAGE = "is no image"

_Find = Callable[[str], Content | Fetch]
"""Gives the file at a path."""


def with_own_annotations(item: Item, find: _Find) -> Item:
    """Moves its mask and boxes out of the item's columns."""
    columns = dict(item.columns)
    try:
        mask, boxes = item.mask or _take_mask(columns, find), take_boxes(columns)
    except UnreadableError as error:
        return Item(item.name, Missing(str(error)))
    return replace(item, columns=columns, mask=mask, boxes=boxes)


def with_further(item: Item, found: Mapping[str, Content | Fetch | None]) -> Item:
    """Gives an item the contents of its `image_columns` and `mask_columns`."""
    further = {}
    for name, content in found.items():
        if content is None or isinstance(content, Missing):
            cause = f"its {name}: {content.reason}" if content else f"it has no {name}"
            return item if isinstance(item.content, Missing) else Item(item.name, Missing(cause))
        further[name] = content
    mask = further.pop("mask", item.mask)
    return replace(item, mask=mask, further=further)


def take_further(item: Item, images: Sequence[str], maps: Sequence[str], find: _Find) -> Item:
    """Moves them out of the item's columns."""
    if not (images or maps):
        return item
    columns = dict(item.columns)
    found = {
        name: _content(columns.pop(name, None), find, name in maps) for name in (*images, *maps)
    }
    return with_further(replace(item, columns=columns), found)


def _content(value: Any, find: _Find, as_ids: bool) -> Content | Fetch | None:
    if isinstance(value, Mapping) and "bytes" in value:  # Hugging Face's, undecoded
        value = value["bytes"] or value.get("path")
    if isinstance(value, str | os.PathLike):
        return find(os.fsdecode(value))
    if isinstance(value, bytes | bytearray | memoryview):
        return bytes(value)
    if isinstance(value, Image.Image) or getattr(value, "ndim", 0) >= 2 or _is_grid(value):
        return copy_pixels(value, as_ids=as_ids)
    return None if value is None else Missing(f"{value!r:.60} {_NO_IMAGE}")


def _take_mask(record: dict[str, Any], find: _Find) -> Content | Fetch | None:
    """Removes it from the record. A `mask` that is no image, such as a flag, stays a column."""
    value = record.get("mask")
    if isinstance(value, str | os.PathLike) and not is_image_name(os.fsdecode(value)):
        return None
    mask = _content(value, find, as_ids=True)
    if mask is None or (isinstance(mask, Missing) and mask.reason.endswith(_NO_IMAGE)):
        return None
    del record["mask"]
    return mask


def _is_grid(value: object) -> bool:
    return isinstance(value, list) and bool(value) and isinstance(value[0], list)


def take_boxes(record: dict[str, Any]) -> Boxes | None:
    """Removes them and their classes from the record. Boxes without classes get -1."""
    if "boxes" not in record:
        return None
    rows = _plain(record["boxes"])
    is_table = isinstance(rows, list | tuple) and all(hasattr(row, "__len__") for row in rows)
    if "box_classes" not in record and (not is_table or any(isinstance(r, dict) for r in rows)):
        return None  # a count, or records of the user's own form
    given, classes = record.pop("boxes"), record.pop("box_classes", None)
    form = getattr(getattr(given, "format", None), "name", "XYXY")  # torchvision's BoundingBoxes
    try:
        corners = np.array(rows, float)
        ids = np.array([NO_LABEL] * len(corners) if classes is None else _plain(classes), float)
    except (TypeError, ValueError):
        corners = ids = np.array(np.nan)
    if corners.shape == (0,):
        corners = corners.reshape(0, 4)
    if corners.shape[1:] != (4,) or ids.shape != (len(corners),) or not _are_ids(ids):
        raise UnreadableError(
            f"its boxes are {given!r:.80} and its box_classes {classes!r:.40}, and each box needs "
            "four numbers and one integer. Give other data a column of another name"
        )
    if form == "CXCYWH":
        corners[:, :2] -= corners[:, 2:] / 2
    if form != "XYXY":
        corners[:, 2:] += corners[:, :2]
    if not np.isfinite(corners).all() or (corners[:, 2:] < corners[:, :2]).any():
        raise UnreadableError(
            f"its boxes {corners.tolist()!r:.80} are not left, top, right, bottom"
        )
    points, masks = _take_keypoints(record, len(ids)), _take_instance_masks(record, len(ids))
    return Boxes(
        tuple(map(tuple, corners.tolist())), tuple(map(int, ids)), keypoints=points, masks=masks
    )


def _take_keypoints(record: dict[str, Any], count: int) -> tuple[tuple[float, ...], ...] | None:
    """Unless they are shaped (boxes, points, 3), they stay a column of the user's own."""
    try:
        points = np.array(_plain(record["keypoints"]), float)
    except (KeyError, TypeError, ValueError):
        return None
    if points.shape[::2] != (count, 3) and (count or points.shape != (0,)):
        return None
    del record["keypoints"]
    return tuple(tuple(each.ravel().tolist()) for each in points)


def _take_instance_masks(record: dict[str, Any], count: int) -> PackedMasks | None:
    if "instance_masks" not in record:
        return None
    given = record.pop("instance_masks")
    try:
        masks = np.asarray([] if given is None else given)
    except ValueError:
        masks = np.empty(())
    if masks.shape[:1] != (count,) or (count and masks.ndim != 3):
        raise UnreadableError(
            f"its instance_masks are shaped {masks.shape}, and not ({count}, height, width)"
        )
    return PackedMasks.of(masks, count, (masks.shape[2], masks.shape[1]) if count else (0, 0))


def _plain(value: Any) -> Any:
    return [] if value is None else value.tolist() if hasattr(value, "tolist") else value


def _are_ids(numbers: np.typing.NDArray[np.float64]) -> bool:
    return bool(((numbers == numbers.round()) & (numbers >= NO_LABEL) & (numbers < 2**53)).all())
