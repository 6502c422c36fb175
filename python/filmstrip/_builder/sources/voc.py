"""Pascal VOC's boxes: from an image's XML file, or from the dict that torchvision makes of it."""

from __future__ import annotations

import os
from collections.abc import Mapping
from dataclasses import replace
from typing import Any
from xml.etree import ElementTree

from filmstrip._builder.items import Item, Object, Objects, Span, UnreadableError
from filmstrip._builder.notes import Note, Notes
from filmstrip._builder.sources.objects import gathered, to_object
from filmstrip._builder.sources.text import TextFile

_CORNERS = ("xmin", "ymin", "xmax", "ymax")


def take_voc(row: dict[str, Any]) -> Objects | None:
    """Removes the target of torchvision's VOCDetection from a row, and leaves `difficult` there."""
    annotation = row.get("annotation")
    if not (isinstance(annotation, Mapping) and isinstance(annotation.get("object"), list)):
        return None
    entries = row.pop("annotation")["object"]
    try:
        objects = gathered(list(map(_object, entries)), ())
        sides = annotation.get("size") or {}
        width, height = (round(_number(sides.get(side)) or 0) for side in ("width", "height"))
    except (AttributeError, OverflowError, ValueError) as error:
        raise UnreadableError(f"its Pascal VOC annotation is faulty: {error!s:.200}") from error
    row["difficult"] = [str(each.get("difficult")).lower() in ("1", "true") for each in entries]
    return replace(objects, image_size=(width, height) if width and height else None)


def with_voc(item: Item, text: TextFile, notes: Notes) -> Item | None:
    """The item with the file's objects. None if it is XML of another kind."""
    try:
        root = ElementTree.fromstring(text.text.strip())
    except (ElementTree.ParseError, ValueError) as error:
        raise UnreadableError(f"{text.title} is not XML: {error}") from error
    for element in root.iter():
        element.tag = element.tag.rpartition("}")[2].lower()
    if root.tag != "annotation":
        return None
    notes[Note.UNREAD_PARTS] += len(root.findall(".//object/part"))
    entries = [
        _texts(each) | {"bndbox": _texts(each.find("bndbox"))} for each in root.iter("object")
    ]
    row: dict[str, Any] = {"annotation": {"size": _texts(root.find("size")), "object": entries}}
    objects = take_voc(row)
    return replace(item, objects=objects, columns={**item.columns, **row})


def note_unread_voc(item: Item, notes: Notes) -> None:
    """A table or a list of images says nothing of the files beside them."""
    if isinstance(item.content, Span) and item.objects is None and "xml" not in item.columns:
        path = os.path.splitext(item.content.path)[0] + ".xml"
        if os.path.isfile(path):
            notes[Note.UNREAD_TABLES, path] = 1


def _texts(parent: ElementTree.Element | None) -> dict[str, Any]:
    return {} if parent is None else {each.tag: (each.text or "").strip() for each in parent}


def _object(entry: Mapping[str, Any]) -> Object:
    name = " ".join(entry.get("name", "").split())
    box = [_number(entry.get("bndbox", {}).get(side)) for side in _CORNERS]
    if not name or None in box:
        raise ValueError(f"the object {name!r} needs a name, and a bndbox of {', '.join(_CORNERS)}")
    return to_object({"boxes": box, "box_classes": name}, "xyxy")


def _number(value: object) -> float | None:
    """Tools on machines that write a decimal comma write it here too."""
    return None if value in (None, "") else float(str(value).replace(",", "."))
