"""Ultralytics' YOLO sets: a data.yaml, and for each image a text file of boxes."""

from __future__ import annotations

import math
import os
import posixpath
from collections.abc import Iterator
from typing import Any

import yaml

from filmstrip._builder.items import (
    Boxes,
    Corners,
    File,
    Item,
    Missing,
    Source,
    UnreadableError,
)
from filmstrip._builder.notes import Note, Notes
from filmstrip._builder.options import Options
from filmstrip._builder.sources.names import choose_split, image_stem, is_image_name, kind_of
from filmstrip._builder.sources.text import TextFile
from filmstrip._builder.sources.trees import Folder, Tree
from filmstrip._errors import BuildError

_SPLITS = ("train", "val", "valid", "validation", "test", "minival")
_MAX_YAML_BYTES = 1 << 20
_MAX_CLASSES = 1_000_000
_MAX_FRACTION = 1.5  # boxes may overhang a little; beyond this, the numbers are pixels


def find_yolo(tree: Tree, folder: str, files: list[str] | None = None) -> str | None:
    """The name of a folder's data.yaml, whatever it is called."""
    names = tree.contents(folder)[1] if files is None else files
    for name in sorted((n for n in names if kind_of(n) == "yolo"), key=lambda n: n != "data.yaml"):
        try:
            document = _document(tree, posixpath.join(folder, name), None, Notes())
        except BuildError:
            if name == "data.yaml":
                raise
        else:
            if document is not None:
                return posixpath.join(folder, name)
    return None


def open_yolo(tree: Tree, name: str, options: Options) -> Source:
    title, notes = tree.path(name), Notes()
    options.allow_only(title, "split", "root", "encoding")
    if (document := _document(tree, name, options.encoding, notes)) is None:
        raise BuildError(f"{title} is not a YOLO set's: it needs `names`, and `train` or `val`")
    classes = _class_names(document, title)
    split = choose_split([key for key in _SPLITS if document.get(key)], options.split, title)
    home = posixpath.dirname(name) if options.root is None else os.path.abspath(options.root)
    starts = [home]
    if options.root is None and isinstance(document.get("path"), str):
        starts.insert(0, posixpath.join(home, document["path"]))
    entries = document[split] if isinstance(document[split], list) else [document[split]]
    places = [_locate(tree, starts, entry, title) for entry in entries]
    reader = _BoxReader(tree, options.encoding, len(classes), "kpt_shape" in document)

    def images() -> Iterator[tuple[str, File]]:
        return (image for place in places for image in _images(tree, place, home, options.encoding))

    def items(notes: Notes) -> Iterator[Item]:
        for path, file in images():
            stored = posixpath.normpath(path).removeprefix(posixpath.join(home, ""))
            try:
                yield Item(stored, file, boxes=reader.read(path, notes))
            except (UnreadableError, BuildError) as error:
                yield Item(stored, Missing(str(error)))

    if split != "test" and not any(tree.has_file(_labels_of(path)) for path, _ in images()):
        first = next((path for path, _ in images()), "images/1.jpg")
        raise BuildError(f"no image of {title} has labels, such as {tree.path(_labels_of(first))}")
    return Source(title, items, box_classes=classes, notes=notes)


def _document(tree: Tree, name: str, encoding: str | None, notes: Notes) -> dict[str, Any] | None:
    """Every value is read as text, so that classes such as `no` and `007` keep their names."""
    text = TextFile.read(tree.path(name), tree.file(name), encoding, notes, _MAX_YAML_BYTES)
    try:
        document = yaml.load(text.text, yaml.BaseLoader)
    except (yaml.YAMLError, RecursionError) as error:
        raise BuildError(f"{text.title} is not YAML: {' '.join(str(error).split())}") from error
    if not isinstance(document, dict) or not document.keys() & {"names", "nc"}:
        return None
    document = {key: value for key, value in document.items() if value not in ("", "null", "~")}
    return document if document.keys() & set(_SPLITS) else None


def _class_names(document: dict[str, Any], title: str) -> tuple[str, ...]:
    names = document.get("names")
    try:
        if names is None:
            names = {str(n): str(n) for n in range(min(int(document["nc"]), _MAX_CLASSES))}
        by_id = dict(enumerate(names)) if isinstance(names, list) else names
        by_id = {int(number): name.strip() for number, name in by_id.items()}
        if not 0 <= min(by_id) <= max(by_id) < _MAX_CLASSES:
            raise ValueError
    except (AttributeError, KeyError, TypeError, ValueError):
        raise BuildError(f"`names` in {title} must list the classes, or give each id's") from None
    return tuple(by_id.get(number, "") for number in range(max(by_id) + 1))


def _locate(tree: Tree, starts: list[str], entry: object, title: str) -> str:
    """`path` is often that of another machine, and Roboflow writes ../train for ./train."""
    if not isinstance(entry, str):
        raise BuildError(f"a split in {title} must be a folder, a list of images, or several such")
    entry = entry.replace("\\", "/")
    for start in starts:
        for spelling in (entry, entry.removeprefix("../")):
            place = posixpath.normpath(posixpath.join(start, spelling))
            if tree.has_folder(place) or tree.has_file(place):
                return place
    raise BuildError(
        f"{title} names {entry}, but there is no {tree.path(posixpath.join(starts[-1], entry))}: "
        "give the folder that its paths start from as --root (root=)"
    )


def _images(tree: Tree, place: str, home: str, encoding: str | None) -> Iterator[tuple[str, File]]:
    if tree.has_folder(place):
        yield from ((name, tree.file(name)) for name in filter(is_image_name, tree.names(place)))
        return
    text = TextFile.read(tree.path(place), tree.file(place), encoding, Notes())
    beside = Folder(tree, posixpath.dirname(place))
    for where, line in text.entries():
        folder = beside if beside.has(line) else Folder(tree, home)
        name, file = folder.find(line, where)
        yield posixpath.join(folder.name, name), file


def _labels_of(image: str) -> str:
    before, found, after = f"/{image_stem(image)}.txt".rpartition("/images/")
    return f"{before}/labels/{after}"[1:] if found else after[1:]


class _BoxReader:
    def __init__(self, tree: Tree, encoding: str | None, classes: int, has_points: bool) -> None:
        self._tree, self._encoding = tree, encoding
        self._classes, self._has_points = classes, has_points

    def read(self, image: str, notes: Notes) -> Boxes:
        if not self._tree.has_file(name := _labels_of(image)):
            notes[Note.NO_BOX_FILE] += 1
            return Boxes()
        text = TextFile.read(self._tree.path(name), self._tree.file(name), self._encoding, Notes())
        boxes = [self._box(where, line) for where, line in text.entries()]
        return Boxes(tuple(box for box, _ in boxes), tuple(n for _, n in boxes), relative=True)

    def _box(self, where: str, line: str) -> tuple[Corners, int]:
        """A box's centre and sides, perhaps with keypoints; or an outline, whose box is taken."""
        try:
            number, *values = map(float, line.split())
        except ValueError:
            number, values = math.nan, []
        values = values[:4] if self._has_points else values
        is_box = len(values) == 4 and min(values[2:]) >= 0
        is_outline = len(values) >= 6 and len(values) % 2 == 0
        if not (is_box or is_outline) or not all(abs(value) <= _MAX_FRACTION for value in values):
            raise UnreadableError(
                f"{where} is {line[:60]!r}, not a class and x, y, width and height from 0 to 1"
            )
        if not (number.is_integer() and 0 <= number < self._classes):
            raise UnreadableError(f"{where} has the class {number:g}, of 0 to {self._classes - 1}")
        if is_box:
            x, y, width, height = values
            values = [x - width / 2, y - height / 2, x + width / 2, y + height / 2]
        across, down = values[::2], values[1::2]
        return (min(across), min(down), max(across), max(down)), int(number)
