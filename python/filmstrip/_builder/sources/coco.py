"""Reads boxes, instance masks, keypoints and captions from COCO annotation files."""

from __future__ import annotations

import json
import math
import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

from filmstrip._builder.items import MAX_ID, Boxes, Corners, Item, Missing, Outlines, Source
from filmstrip._builder.notes import Note, Notes
from filmstrip._errors import BuildError

_MAX_CATEGORY_ID = 1_000_000  # names are kept in a list, indexed by id


class _Object(NamedTuple):
    corners: Corners
    category: int
    area: float
    keypoints: tuple[float, ...]
    outline: bytes  # empty if it has none


@dataclass
class _Annotations:
    id: object
    size: tuple[int, int] | None
    objects: list[_Object] = field(default_factory=list)
    crowds: list[_Object] = field(default_factory=list)
    captions: list[str] = field(default_factory=list)
    segments: dict[int, int] | None = None
    fault: str | None = None


class Coco:
    """The annotations of some files. Several may describe the same images, as COCO's own do."""

    def __init__(self, paths: Sequence[Path]) -> None:
        self._title = ", ".join(map(str, paths))
        self._images: dict[str, _Annotations] = {}
        self._categories: dict[int, str] = {}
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
        objects = [
            each for image in self._images.values() for each in (*image.objects, *image.crowds)
        ]
        self._has_outlines = any(each.outline for each in objects)
        self._has_keypoints = any(each.keypoints for each in objects)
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
            notes[Note.CROWD] += len(image.crowds)
            boxes = self._boxes(image, item, notes)
            columns = {
                "image_id": image.id if self._ids_are_numbers else str(image.id),
                **item.columns,
            }
            captions = {"captions": image.captions} if self._has_captions else {}
            yield replace(
                item,
                content=item.content if image.fault is None else Missing(image.fault),
                boxes=boxes if self._has_boxes else item.boxes,
                columns=columns | captions,
                segments=image.segments,
            )
        yield from self._strays
        for name in self._images:
            if name not in matched:
                yield Item(name, Missing(f"{self._title} lists it, but it is not in the source"))

    def _boxes(self, image: _Annotations, item: Item, notes: Notes) -> Boxes:
        objects = [*image.objects, *image.crowds]
        corners, classes, areas, keypoints, outlines = (
            zip(*objects, strict=True) if objects else [()] * 5
        )
        boxes = Boxes(corners, classes, image.size, areas=areas, crowds=len(image.crowds))
        if item.columns.keys() & {"area", "crowds"}:  # a table's own columns come first
            count = len(image.objects)
            boxes, outlines = Boxes(corners[:count], classes[:count], image.size), outlines[:count]
        if self._has_outlines:
            notes[Note.NO_OUTLINE] += outlines.count(b"")
            boxes = replace(boxes, masks=Outlines(tuple(each or b"[]" for each in outlines)))
        return replace(boxes, keypoints=keypoints) if self._has_keypoints else boxes

    def _add(self, document: dict[str, Any], path: Path) -> None:
        for category in document.get("categories", ()):
            number, name = int(category["id"]), str(category["name"])
            if not 0 <= number <= _MAX_CATEGORY_ID:
                raise ValueError(f"category id {number} is not from 0 to {_MAX_CATEGORY_ID:,}")
            if self._categories.setdefault(number, name) != name:
                raise ValueError(f"category {number} is {name!r} and {self._categories[number]!r}")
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
        if "bbox" in annotation and annotation.get("iscrowd"):
            with suppress(KeyError, TypeError, ValueError):  # it may lack what a box needs
                crowd = self._object(annotation)
                if crowd[:2] not in [each[:2] for each in image.crowds]:
                    image.crowds.append(crowd)
        elif "bbox" in annotation:
            new = self._object(annotation)
            # COCO's files of instances and of keypoints describe the same people.
            if (twin := self._twin(image, new, annotation.get("id"))) is None:
                image.objects.append(new)
            else:
                old = image.objects[twin]
                image.objects[twin] = old._replace(
                    keypoints=old.keypoints or new.keypoints, outline=old.outline or new.outline
                )

    def _twin(self, image: _Annotations, new: _Object, number: object) -> int | None:
        """The place of the same object, if an earlier file has given it under the same id."""
        key = (id(image), str(number), new.corners, new.category)
        if (place := self._earlier.get(key)) is None and number is not None:
            self._current[key] = len(image.objects)
        return place

    def _object(self, annotation: dict[str, Any]) -> _Object:
        box = [float(value) for value in annotation["bbox"]]
        if len(box) != 4 or not all(map(math.isfinite, box)) or min(box[2:]) < 0:
            raise ValueError(f"the bbox {annotation['bbox']} is not [x, y, width, height]")
        if (category := int(annotation["category_id"])) not in self._categories:
            raise ValueError(f"no category has the id {category}")
        points = tuple(map(float, annotation.get("keypoints") or ()))
        if len(points) % 3 or not all(map(math.isfinite, points)):
            raise ValueError("its keypoints are not triples of x, y and visibility")
        x, y, width, height = box
        area = float(width * height if annotation.get("area") is None else annotation["area"])
        return _Object(
            (x, y, x + width, y + height),
            category,
            area,
            points,
            annotation.get("segmentation") or b"",
        )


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
