"""Brings a sample's objects to one form, however its source spells them.

`take_objects` does it for a row, and `to_object` for each object. A cell that is named as geometry
either moves with its image, or is a fault. A count or a word under such a name is no geometry.
"""

from __future__ import annotations

import json
import math
import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import lru_cache
from itertools import product
from typing import Any

import numpy as np

from filmstrip._archive.classes import NO_LABEL
from filmstrip._archive.kinds import is_per_box
from filmstrip._archive.maps import PackedMasks
from filmstrip._builder.geometry import outline_corners
from filmstrip._builder.items import (
    MAX_NAME_BYTES,
    Corners,
    Object,
    Objects,
    UnreadableError,
)
from filmstrip._builder.sources.names import plain_name

_SIZES = ("w h", "width height")

# The names that each part of an object goes by, as `plain_name` spells them. The first is ours.
_NAMES = {
    "boxes": ("boxes", "bbox", "bboxes"),
    "box_classes": (
        *("boxclasses", "labels", "categoryid", "category", "categories"),
        *("label", "classes", "class"),
    ),
    "area": ("area",),
    "iscrowd": ("iscrowd",),
    "keypoints": ("keypoints", "landmarks"),
    "instance_masks": ("instancemasks", "masks"),
    "segmentation": ("segmentation", "polygons"),
    "objects": ("objects", "annotations"),
}
# A box in four columns, whose names may also start with "bbox" or "box", and its format.
_SIDES = {
    "xmin ymin xmax ymax": "xyxy",
    "x1 y1 x2 y2": "xyxy",
    "x0 y0 x1 y1": "xyxy",
    "xtl ytl xbr ybr": "xyxy",
    "left top right bottom": "xyxy",
    **{f"{at} {size}": "xywh" for at in ("x y", "xmin ymin", "left top") for size in _SIZES},
    **{f"{at} {size}": "cxcywh" for at in ("cx cy", "xcenter ycenter") for size in _SIZES},
}
_GEOMETRY = ("boxes", "keypoints", "instance_masks", "segmentation")
_FLAGS = {"0": False, "0.0": False, "false": False, "": False, "1": True, "1.0": True, "true": True}
_VISIBLE = 2.0  # as COCO says it
_ONE_POLYGON = re.compile(rb"\[([^\[\]{]|\[[^,\]]+,[^,\]]+\],\[)")  # of numbers, or of pairs
_NUMBER = re.compile(r"[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]+)?")
_RENAME = "Give other data a column of another name"


@lru_cache(maxsize=64)
def object_columns(names: tuple[str, ...]) -> dict[str, list[str]]:
    """Those of a row's columns that may hold each part of its objects, the likeliest first."""
    plain = {plain_name(name): name for name in reversed(names)}
    found = {part: [plain[n] for n in usual if n in plain] for part, usual in _NAMES.items()}
    found["sides"] = _four_sides(names)[0]
    return {part: columns for part, columns in found.items() if columns}


@lru_cache(maxsize=64)
def _four_sides(names: tuple[str, ...]) -> tuple[list[str], str | None]:
    """The columns that make up a box, if there are such, and its format."""
    plain = {plain_name(name): name for name in reversed(names)}
    for prefix, (sides, box_format) in product(("bbox", "box", ""), _SIDES.items()):
        wanted = [prefix + side for side in sides.split()]
        is_outline = f"{prefix}x3" in plain and wanted[0][-1].isdigit()
        if plain.keys() >= {*wanted} and not is_outline:
            return [plain[side] for side in wanted], box_format
    return [], None


def has_geometry(names: Iterable[str]) -> bool:
    """Whether columns of these names may hold objects."""
    return not object_columns(tuple(names)).keys().isdisjoint((*_GEOMETRY, "objects", "sides"))


def columns_of_one_box(row: Mapping[str, Any]) -> list[str]:
    """The columns that hold a row's box, if it has just one where others have a list."""
    parts = object_columns(tuple(row))
    if "boxes" in parts and isinstance(box := _as_list(row[parts["boxes"][0]]), list):
        return parts["boxes"][:1] if box and np.isscalar(box[0]) else []
    sides = parts.get("sides", [])
    return sides if sides and _as_list(row[sides[0]]) is None else []


def take_objects(row: dict[str, Any], box_format: str | None) -> Objects | None:
    """Removes a row's objects from it. They stand in columns, or nested as on Hugging Face."""
    if not has_geometry(row):
        return None
    objects = _take(row, box_format, None)
    for name in object_columns(tuple(row)).get("objects", ()):
        inner = _as_list(row[name])
        if row[name] is None or inner == []:
            del row[name]
            objects = objects or Objects(columns=())
            continue
        if isinstance(inner, list) and all(isinstance(each, Mapping) for each in inner):
            keys = dict.fromkeys(key for each in inner for key in each)
            inner = {key: [each.get(key) for each in inner] for key in keys}
        inner = {str(key): inner[key] for key in inner} if isinstance(inner, Mapping) else {}
        if has_geometry(inner):
            if objects and objects.each:
                raise UnreadableError(f"it has objects both in {name!r} and beside it. {_RENAME}")
            if nested := _take(inner, box_format, "xywh"):
                del row[name]
                row.update({f"objects.{key}": value for key, value in inner.items()})
                objects = nested
    for name in filter(is_per_box, row):
        if objects and isinstance(values := _as_list(row[name]), list):
            _check_count(name, values, len(objects.each))
            row[name] = [values[place] for place in objects.order]
    return objects


def _check_count(name: str, values: Sequence[Any], objects: int) -> None:
    if len(values) != objects:
        raise UnreadableError(
            f"it has {objects} objects and {len(values)} entries in {name}, and each box needs "
            f"one. {_RENAME}"
        )


def _take(row: dict[str, Any], box_format: str | None, bbox_format: str | None) -> Objects | None:
    """`bbox_format` is what a column `bbox` is known to mean here."""
    columns = object_columns(tuple(row))
    given: dict[str, tuple[str, Any]] = {}  # by part: its column, and its value as lists
    for part in (part for part in columns if part not in ("objects", "sides")):
        read = _as_masks if part == "instance_masks" else _as_list
        found = [(name, value) for name in columns[part] if (value := read(row[name])) is not None]
        if len(found) > 1 and part in _GEOMETRY:
            raise UnreadableError(f"it has both {found[0][0]} and {found[1][0]}. {_RENAME}")
        if found:
            given[part] = found[0]
    if "boxes" in given and hasattr(kind := getattr(row[given["boxes"][0]], "format", 0), "name"):
        box_format = kind.name.lower()  # torchvision's BoundingBoxes
    if "boxes" not in given and "sides" in columns:
        sides, bbox_format = _four_sides(tuple(row))
        given["boxes"] = ", ".join(sides), _from_sides([row.pop(side) for side in sides])

    has_objects = not given.keys().isdisjoint(_GEOMETRY)
    nulls = [name for names in columns.values() for name in names if row.get(name, 0) is None]
    if not has_objects and not has_geometry(nulls):
        return None
    for name in (*nulls, *(name for name, value in given.values() if has_objects or value == [])):
        row.pop(name, None)
    return _objects(given, box_format, bbox_format) if has_objects else Objects(columns=())


def _from_sides(sides: list[Any]) -> list[Any]:
    """The boxes of four cells, which have a number each, or a list of them."""
    lists = [_as_list(side) for side in sides]
    if all(isinstance(each, list) and len(each) == len(lists[0]) for each in lists):
        return [list(box) for box in zip(*lists, strict=True)]
    return [] if all(side is None for side in sides) else [sides]


def _objects(
    given: dict[str, tuple[str, Any]], box_format: str | None, bbox_format: str | None
) -> Objects:
    values = {part: value for part, (_, value) in given.items()}
    for name, value in given.values():
        if not isinstance(value, list | np.ndarray):
            raise UnreadableError(
                f"its {name} is {value!r:.60}, not a list with an entry for each object. {_RENAME}"
            )
        if plain_name(name) == "segmentation" and value and not {"boxes", "box_classes"} & {*given}:
            raise UnreadableError(
                f"its {name} has no boxes or labels beside it. Outlines alone are called polygons, "
                f"and a map of the image belongs in --mask-columns (mask_columns=). {_RENAME}"
            )
    if (boxes := values.get("boxes")) and _as_list(boxes[0]) is None and boxes[0] is not None:
        values["boxes"] = [boxes]
    counts = [len(values[part]) for part in _GEOMETRY if part in values and part != "keypoints"]
    if "keypoints" in values:
        values["keypoints"] = _by_object(values["keypoints"], counts[0] if counts else None)
    count = counts[0] if counts else len(values["keypoints"])
    for part, value in values.items():
        _check_count(given[part][0], value, count)

    is_stated = box_format is not None
    is_assumed = bool(not is_stated and boxes and plain_name(given["boxes"][0]) != "boxes")
    if is_assumed:
        box_format = bbox_format
        if box_format is None:
            raise UnreadableError(
                f"its {given['boxes'][0]} could be xyxy or xywh: say which with --box-format "
                f"(box_format=). {_RENAME}"
            )
    masks = values.pop("instance_masks", None)
    if masks is not None and "boxes" not in values:
        values["boxes"], box_format, is_stated = list(map(_box_around, masks)), "xyxy", True
    each = []
    for number in range(count):
        try:
            parts = {part: value[number] for part, value in values.items()}
            each.append(to_object(parts, (box_format or "xyxy").removeprefix("relative-")))
        except (KeyError, OverflowError, TypeError, ValueError) as error:
            raise UnreadableError(f"its object {number}: {error!s:.200}. {_RENAME}") from error
    places = [n for one in each for n in one.corners or (*one.keypoints[::3], *one.keypoints[1::3])]
    if not is_stated and any(number % 1 for number in places) and max(places) <= 1:
        raise UnreadableError(
            "its objects look like fractions of the image's sides: say so with --box-format "
            "(box_format=), such as relative-xyxy"
        )
    objects = gathered(each, given, masks, relative=(box_format or "").startswith("relative"))
    return replace(objects, format_is_assumed=is_assumed)


def gathered(
    each: Sequence[Object],
    parts: Iterable[str],
    masks: np.typing.NDArray[Any] | None = None,
    relative: bool = False,
) -> Objects:
    """Puts the crowd regions last. `parts` are those that the source has, such as "area"."""
    stored = {"iscrowd": "crowds", "segmentation": "instance_masks"}
    has = {stored.get(part, part) for part in parts}
    columns = (name for name in ("area", "crowds", "keypoints", "instance_masks") if name in has)
    order = sorted(range(len(each)), key=lambda number: each[number].is_crowd)
    packed = None
    if masks is not None and order:
        packed = PackedMasks.of((masks[n] for n in order), len(order), masks.shape[:0:-1])
    ordered = tuple(each[number] for number in order)
    names = ("boxes", "box_classes", *columns)
    return Objects(ordered, names, packed, relative=relative, order=tuple(order))


def to_object(parts: Mapping[str, Any], box_format: str) -> Object:
    """One object, from its entry in each of the columns that `_NAMES` has. Raises ValueError."""
    outline, points = _outline(parts.get("segmentation")), _points(parts.get("keypoints") or [])
    corners: Corners | None
    if parts.get("boxes") not in (None, []):
        corners = _corners(parts["boxes"], box_format)
    elif (corners := outline_corners(outline)) is None and "keypoints" not in parts:
        raise ValueError("it has no bbox, and no segmentation to take one from")
    label, area = to_class(parts.get("box_classes")), parts.get("area")
    flag = "" if parts.get("iscrowd") is None else str(parts["iscrowd"]).strip().lower()
    if flag not in _FLAGS:
        raise ValueError(f"its iscrowd is {parts['iscrowd']!r:.40}, not 0 or 1")
    label = NO_LABEL if label is None else label
    return Object(
        corners, label, None if area is None else float(area), _FLAGS[flag], points, outline
    )


def to_class(value: object) -> str | int | None:
    """A class's name or id, or None for no class. Raises ValueError."""
    if isinstance(value, str) and len(value) <= MAX_NAME_BYTES:
        return unicodedata.normalize("NFC", value.strip()) or None
    if value is None or value == NO_LABEL or (isinstance(value, float) and math.isnan(value)):
        return None
    if isinstance(value, int) or (isinstance(value, float) and value.is_integer()):
        return int(value)
    raise ValueError(
        f"{value!r:.60} is neither an integer nor a name of up to {MAX_NAME_BYTES:,} characters"
    )


def _as_list(cell: Any) -> Any:
    """A cell as Python's lists, where it has any. None if it is only a number or a word."""
    if isinstance(cell, str) and cell.startswith(("[", "{")):
        try:
            return json.loads(cell)
        except (ValueError, RecursionError):
            return cell
    if isinstance(cell, str) and len(words := cell.strip("()").replace(",", " ").split()) > 1:
        return list(map(float, words)) if all(map(_NUMBER.fullmatch, words)) else None
    if isinstance(cell, str | int | float | None) or getattr(cell, "ndim", 1) == 0:
        return None
    return _listed(cell)


def _listed(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return [_listed(each) for each in value]
    return value.tolist() if hasattr(value, "tolist") else value


def _as_masks(cell: Any) -> np.typing.NDArray[Any] | None:
    """As `_as_list`, but masks are too large for lists."""
    is_array = isinstance(cell, list | tuple) or getattr(cell, "ndim", 0) > 0
    if (cell := cell if is_array else _as_list(cell)) is None:
        return None
    try:
        masks = np.asarray(cell)
    except ValueError:
        masks = np.empty(())
    if masks.shape[:1] != (0,) and (masks.ndim != 3 or masks.dtype.kind not in "buif"):
        raise UnreadableError(
            f"its instance_masks are shaped {masks.shape}, and not (objects, height, width). One "
            f"map of class ids is called mask. {_RENAME}"
        )
    return masks


def _corners(box: Any, box_format: str) -> Corners:
    box = _as_list(box) if isinstance(box, str) else box
    numbers = [float(side) for side in box] if isinstance(box, list) and None not in box else []
    if len(numbers) != 4 or not all(map(math.isfinite, numbers)):
        raise ValueError(f"the bbox {box!r:.80} is not four numbers")
    left, top, right, bottom = numbers
    if box_format == "cxcywh":
        left, top = left - right / 2, top - bottom / 2
    if box_format != "xyxy":
        right, bottom = left + right, top + bottom
    if right < left or bottom < top:
        meaning = "left, top, right, bottom" if box_format == "xyxy" else "x, y, width, height"
        raise ValueError(f"the bbox {box} is not {meaning}: see --box-format (box_format=)")
    return left, top, right, bottom


def _box_around(mask: np.typing.NDArray[Any]) -> list[float]:
    across, down = np.flatnonzero(mask.any(axis=0)), np.flatnonzero(mask.any(axis=1))
    return [across[0], down[0], across[-1] + 1, down[-1] + 1] if len(across) else [0, 0, 0, 0]


def _outline(segmentation: Any) -> bytes:
    """COCO's polygons or run lengths, as JSON. A lone polygon may lack the list around it."""
    if isinstance(segmentation, Mapping) and isinstance(segmentation.get("counts"), bytes):
        segmentation = {**segmentation, "counts": segmentation["counts"].decode()}
    if not isinstance(segmentation, bytes):
        segmentation = (
            json.dumps(segmentation, separators=(",", ":")).encode() if segmentation else b""
        )
    return b"[%s]" % segmentation if _ONE_POLYGON.match(segmentation) else segmentation


def _by_object(points: list[Any], count: int | None) -> list[Any]:
    """A sample of one object may give its points without the list around them."""
    if not points or not isinstance(first := points[0], list | None):
        return [points] if points else [[]] * (count or 0)
    are_points = first is not None and len(first) in (2, 3) and not isinstance(first[0], list)
    return [points] if are_points and (count or 1) == 1 else points


def _points(given: list[Any]) -> tuple[float, ...]:
    """Nested or flat, with visibility or without, as x, y and visibility end to end."""
    points = np.array(given, float)
    if points.ndim == 1:
        flags = points[2::3]
        widths = [width for width in (2, 3) if len(points) % width == 0]
        has_flags = ((flags >= 0) & (flags <= _VISIBLE)).all()  # decides, where both widths fit
        points = points.reshape(-1, widths[-1 if has_flags else 0]) if widths else points
    if points.shape[1:] == (2,):
        points = np.column_stack([points, np.full(len(points), _VISIBLE)])
    if points.shape[1:] != (3,):
        raise ValueError("its keypoints are not pairs of x and y, or triples with their visibility")
    points[~np.isfinite(points).all(axis=1)] = 0
    return tuple(points.ravel().tolist())
