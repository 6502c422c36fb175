"""Pascal VOC's XML files of boxes: one for each image, beside it or in a folder of their own."""

from __future__ import annotations

import os
from collections.abc import Iterator
from dataclasses import replace
from xml.etree import ElementTree

from filmstrip._builder.items import Item, Missing, Objects, Source, Span, UnreadableError
from filmstrip._builder.notes import Note, Notes
from filmstrip._builder.options import Options, as_path
from filmstrip._builder.sources.masks import paired_file
from filmstrip._builder.sources.objects import CORNERS, gathered, to_object
from filmstrip._builder.sources.text import MAX_SAMPLE_TEXT_BYTES, TextFile
from filmstrip._errors import BuildError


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
    try:
        elements = list(root.iter("object"))
        each = [to_object(_parts(element), "xyxy") for element in elements]
        width, height = (round(_number(root, f"size/{side}") or 0) for side in ("width", "height"))
    except (OverflowError, ValueError) as error:
        raise UnreadableError(f"{text.title} is faulty: {error!s:.200}") from error
    notes[Note.UNREAD_PARTS] += len(root.findall(".//object/part"))
    objects = replace(gathered(each, ()), image_size=(width, height) if width and height else None)
    flags = [(one.findtext("difficult") or "").strip().lower() in ("1", "true") for one in elements]
    return replace(item, objects=objects, columns={**item.columns, "difficult": flags})


def note_unread_voc(item: Item, notes: Notes) -> None:
    """A table or a list of images says nothing of the files beside them."""
    if isinstance(item.content, Span) and item.objects is None and "xml" not in item.columns:
        path = os.path.splitext(item.content.path)[0] + ".xml"
        notes[Note.UNREAD_TABLES, path] = int(os.path.isfile(path))


def _parts(element: ElementTree.Element) -> dict[str, object]:
    name = " ".join((element.findtext("name") or "").split())
    box = [_number(element, f"bndbox/{side}") for side in CORNERS]
    if not name or None in box:
        raise ValueError(f"the object {name!r} needs a name, and a bndbox of {', '.join(CORNERS)}")
    return {"boxes": box, "box_classes": name}


def _number(parent: ElementTree.Element, path: str) -> float | None:
    """Tools on machines that write a decimal comma write it here too."""
    text = (parent.findtext(path) or "").strip()
    return float(text.replace(",", ".")) if text else None


class VocFolder:
    """A folder in which each image that has objects has an XML file of the same name."""

    def __init__(self, options: Options) -> None:
        self._folder, self._encoding = as_path("voc", options.voc), options.encoding
        if not self._folder.is_dir():
            raise BuildError(f"there is no folder of XML files at {self._folder}")

    def annotate(self, source: Source) -> Source:
        return replace(source, items=lambda notes: self._items(source, notes), item_at=None)

    def _items(self, source: Source, notes: Notes) -> Iterator[Item]:
        owners: dict[str, str] = {}
        for item in source.items(notes):
            if (file := paired_file(self._folder, item.name, (".xml", ".XML"), owners)) is None:
                notes[Note.NO_BOX_FILE] += 1
                yield replace(item, objects=Objects())
                continue
            try:
                text = TextFile.read(file.path, file, self._encoding, MAX_SAMPLE_TEXT_BYTES)
                if (annotated := with_voc(item, text, notes)) is None:
                    raise UnreadableError(
                        f"{file.path} is not Pascal VOC's: it has no <annotation>"
                    )
            except (BuildError, UnreadableError) as error:
                annotated = replace(item, content=Missing(str(error)))
            yield annotated
        if not owners:
            raise BuildError(f"no image of {source.title} has an XML file in {self._folder}")
