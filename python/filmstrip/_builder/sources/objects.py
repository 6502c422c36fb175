"""A sample's objects, from the columns of its row: boxes, classes, keypoints and masks."""

from __future__ import annotations

from typing import Any

import numpy as np

from filmstrip._archive.maps import PackedMasks
from filmstrip._builder.items import NO_LABEL, Boxes, UnreadableError

OBJECT_COLUMNS = ("boxes", "box_classes", "instance_masks", "keypoints")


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
