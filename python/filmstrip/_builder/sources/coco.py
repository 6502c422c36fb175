"""Reads boxes, instance masks, keypoints and captions from COCO annotation files."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from filmstrip._builder.items import MAX_ID, Item, Missing, Object, Objects, Source
from filmstrip._builder.notes import Note, Notes
from filmstrip._builder.sources.objects import gathered, to_object
from filmstrip._errors import BuildError

_PARTS = {"bbox": "boxes"} | {key: key for key in ("area", "iscrowd", "keypoints", "segmentation")}
_SIDE = re.compile(r"left|right|(?<![a-z])[lr](?![a-z])")
_OTHER_SIDE = {"left": "right", "right": "left", "l": "r", "r": "l"}
_MAX_CATEGORY_ID = 1_000_000  # names are kept in a list, indexed by id


@dataclass
class _Annotations:
    """What the files say of one image."""

    id: object
    size: tuple[int, int] | None
    objects: list[Object] = field(default_factory=list)
    captions: list[str] = field(default_factory=list)
    segments: dict[int, int] | None = None
    fault: str | None = None


class Coco:
    """The annotations of some files. Several may describe the same images, as COCO's own do."""

    def __init__(self, paths: Sequence[Path]) -> None:
        self._title = ", ".join(map(str, paths))
        self._images: dict[str, _Annotations] = {}
        self._categories: dict[int, str] = {}
        self._orders: set[tuple[int, ...] | None] = set()  # of the categories with keypoints
        self._notes = Notes()
        self._strays: list[Item] = []  # annotations of no image
        self._earlier: dict[object, int] = {}  # the places of earlier files' objects
        self._current: dict[object, int] = {}
        for path in paths:
            self._earlier, self._current = self._earlier | self._current, {}
            try:
                self._add(json.loads(_read(path), object_hook=_with_packed_outline), path)
            except OSError as error:
                raise BuildError(f"cannot read {path}: {error.strerror}") from error
            except KeyError as error:
                raise BuildError(f"{path} is not in COCO's format: {error} is missing") from error
            except (AttributeError, RecursionError, TypeError, ValueError) as error:
                raise BuildError(f"{path} is not in COCO's format: {error}") from error
        self._has_captions = any(image.captions for image in self._images.values())
        self._has_boxes = bool(self._categories) or not self._has_captions
        objects = [each for image in self._images.values() for each in image.objects]
        self._parts = {"area", "iscrowd"}
        if any(each.outline for each in objects):
            self._parts.add("segmentation")
        if any(each.keypoints for each in objects):
            self._parts.add("keypoints")
        # Brush tools mark every run-length mask as a crowd, which would leave no object at all.
        self._all_are_crowds = all(each.is_crowd for each in objects)
        self._notes[Note.ALL_CROWDS] = len(objects) if self._all_are_crowds else 0
        self._ids_are_numbers = all(
            type(image.id) is int and abs(image.id) < 2**63 for image in self._images.values()
        )

    def annotate(self, source: Source) -> Source:
        ids = range(max(self._categories, default=-1) + 1)
        names = tuple(self._categories.get(number, "") for number in ids)
        return replace(
            source,
            items=lambda notes: self._items(source, notes),
            length=None,
            item_at=None,
            keypoint_order=next(iter(self._orders)) if len(self._orders) == 1 else None,
            notes=source.notes + self._notes,
            box_classes=names if self._has_boxes else source.box_classes,
        )

    def _items(self, source: Source, notes: Notes) -> Iterator[Item]:
        endings = _unique_endings(list(self._images))
        matched: dict[str, str] = {}
        for item in source.items(notes):
            found = (name for name in _endings(item.name) if name in self._images)
            name = next(found, None) or endings.get(item.name)
            if name is None:
                notes[Note.UNLISTED, "the COCO file"] += 1
                continue
            if matched.setdefault(name, item.name) != item.name:
                raise BuildError(
                    f"{name} of {self._title} could be {matched[name]} or {item.name}: "
                    "give the folder that its file names start from as the source"
                )
            image = self._images[name]
            columns = {
                "image_id": image.id if self._ids_are_numbers else str(image.id),
                **item.columns,
            }
            captions = {"captions": image.captions} if self._has_captions else {}
            yield replace(
                item,
                content=item.content if image.fault is None else Missing(image.fault),
                objects=self._objects(image, item, notes) if self._has_boxes else item.objects,
                columns=columns | captions,
                segments=image.segments,
            )
        yield from self._strays
        for name in self._images:
            if name not in matched:
                yield Item(name, Missing(f"{self._title} lists it, but it is not in the source"))

    def _objects(self, image: _Annotations, item: Item, notes: Notes) -> Objects:
        each, parts = image.objects, self._parts
        if self._all_are_crowds:
            each = [one._replace(is_crowd=False) for one in each]
        if item.columns.keys() & {"area", "crowds"}:  # a table's own columns come first
            notes[Note.CROWD] += sum(one.is_crowd for one in each)
            each, parts = [one for one in each if not one.is_crowd], parts - {"area", "iscrowd"}
        if "segmentation" in parts:
            notes[Note.NO_OUTLINE] += sum(not one.outline for one in each)
        return replace(gathered(each, parts), image_size=image.size)

    def _add(self, document: dict[str, Any], path: Path) -> None:
        for category in document.get("categories", ()):
            number, name = int(category["id"]), str(category["name"])
            if not 0 <= number <= _MAX_CATEGORY_ID:
                raise ValueError(f"category id {number} is not from 0 to {_MAX_CATEGORY_ID:,}")
            if self._categories.setdefault(number, name) != name:
                raise ValueError(f"category {number} is {name!r} and {self._categories[number]!r}")
            if category.get("keypoints"):
                self._orders.add(_flipped_order(list(map(str, category["keypoints"]))))
        by_id: dict[object, _Annotations] = {}
        for image in document["images"]:
            name = image["file_name"].replace("\\", "/").removeprefix("./")
            known = image.get("width") and image.get("height")
            size = (int(image["width"]), int(image["height"])) if known else None
            if image["id"] in by_id:
                raise ValueError(f"two images have the id {image['id']!r}")
            by_id[image["id"]] = self._images.setdefault(name, _Annotations(image["id"], size))
        for at, annotation in enumerate(document.get("annotations", ())):
            image = None
            try:
                if (image := by_id.get(annotation["image_id"])) is None:
                    raise ValueError(f"no image has the id {annotation['image_id']!r:.60}")
                self._add_annotation(annotation, image)
            except (AttributeError, KeyError, OverflowError, TypeError, ValueError) as error:
                cause = f"{error} is missing" if isinstance(error, KeyError) else str(error)[:200]
                fault = f"annotation {at} of {path} is faulty: {cause}"
                if image is None:
                    self._strays.append(Item(f"annotation {at}", Missing(fault)))
                else:
                    image.fault = image.fault or fault

    def _add_annotation(self, annotation: dict[str, Any], image: _Annotations) -> None:
        if "segments_info" in annotation:
            image.segments = {0: 0}  # black is what no one labelled
            for segment in annotation["segments_info"]:
                self._add_annotation(segment, image)
                if 0 <= (category := int(segment["category_id"])) <= MAX_ID:
                    image.segments[int(segment["id"])] = category
        if "caption" in annotation:
            image.captions.append(str(annotation["caption"]))
        parts = {ours: annotation[key] for key, ours in _PARTS.items() if key in annotation}
        if flat := parts.get("keypoints"):  # always triples, whatever a tool writes for visibility
            is_flat = not isinstance(flat[0], list)
            parts["keypoints"] = np.reshape(flat, (-1, 3)).tolist() if is_flat else flat
        if "bbox" in annotation or annotation.get("segmentation") or annotation.get("keypoints"):
            if (category := int(annotation["category_id"])) not in self._categories:
                raise ValueError(f"no category has the id {category}")
            new = to_object(parts | {"box_classes": category}, "xywh")
            self._add_object(new, annotation.get("id"), image)
        elif annotation.keys().isdisjoint(("caption", "segments_info")):
            self._notes[Note.NO_GEOMETRY] += 1

    def _add_object(self, new: Object, number: object, image: _Annotations) -> None:
        """COCO's files of instances and of keypoints describe the same people, under one id."""
        key = (id(image), None if new.is_crowd else str(number), new.corners, new.label)
        if (place := self._earlier.get(key)) is not None:
            old = image.objects[place]
            image.objects[place] = old._replace(
                keypoints=old.keypoints or new.keypoints, outline=old.outline or new.outline
            )
            return
        if number is not None or new.is_crowd:
            self._current[key] = len(image.objects)
        image.objects.append(new)


def _flipped_order(names: list[str]) -> tuple[int, ...] | None:
    """The place of each keypoint's partner, such as right_eye's for left_eye. None if none has."""
    places = {name.lower(): place for place, name in enumerate(names)}
    partners = (_SIDE.sub(lambda side: _OTHER_SIDE[side[0]], name.lower()) for name in names)
    order = tuple(places.get(partner, place) for place, partner in enumerate(partners))
    return order if order != tuple(range(len(names))) and len(places) == len(names) else None


def _read(path: Path) -> bytes:
    """It may be a pipe; but one that nothing writes to reads as empty, and is not waited for."""
    with open(path, "rb", opener=lambda name, flags: os.open(name, flags | os.O_NONBLOCK)) as file:
        os.set_blocking(file.fileno(), True)
        if not file.peek(1).strip(b"\0"):
            raise BuildError(f"{path} is empty")
        return file.read()


def _with_packed_outline(entry: dict[str, Any]) -> dict[str, Any]:
    """Outlines are most of a COCO file, and would take gigabytes as Python lists."""
    if entry.get("segmentation"):
        entry["segmentation"] = json.dumps(entry["segmentation"], separators=(",", ":")).encode()
    return entry


def _endings(name: str) -> list[str]:
    """The name, then the name less one leading folder after another."""
    parts = name.split("/")
    return ["/".join(parts[start:]) for start in range(len(parts))]


def _unique_endings(names: list[str]) -> dict[str, str | None]:
    endings: dict[str, str | None] = {}
    for name in names:
        for ending in _endings(name)[1:]:
            endings[ending] = None if ending in endings else name
    return endings
