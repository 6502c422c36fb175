"""Ultralytics' YOLO sets: a data.yaml, and for each image a text file of boxes."""

from __future__ import annotations

import math
import os
import posixpath
from collections.abc import Iterator
from typing import Any

import yaml

from filmstrip._builder.items import (
    File,
    Item,
    Missing,
    Object,
    Objects,
    Source,
    UnreadableError,
)
from filmstrip._builder.notes import Note, Notes
from filmstrip._builder.options import Options
from filmstrip._builder.sources.names import choose_split, image_stem, is_image_name, kind_of
from filmstrip._builder.sources.objects import gathered, to_object
from filmstrip._builder.sources.text import MAX_SAMPLE_TEXT_BYTES, TextFile
from filmstrip._builder.sources.trees import Folder, Tree
from filmstrip._errors import BuildError

_SPLITS = ("train", "val", "valid", "validation", "test", "minival")
_MAX_YAML_BYTES = 1 << 20
_MAX_CLASSES = 1_000_000
_MAX_FRACTION = 1.5  # boxes may overhang a little; beyond this, the numbers are pixels


def find_yolo(tree: Tree, folder: str, files: list[str], encoding: str | None) -> str | None:
    """The name of a folder's data.yaml, whatever it is called."""
    for name in sorted((n for n in files if kind_of(n) == "yolo"), key=lambda n: n != "data.yaml"):
        try:
            document = _document(tree, posixpath.join(folder, name), encoding)
        except BuildError:
            if name == "data.yaml":
                raise
        else:
            if document is not None:
                return posixpath.join(folder, name)
    return None


def open_yolo(tree: Tree, name: str, options: Options) -> Source:
    title = tree.path(name)
    options.allow_only(title, "split", "root", "encoding")
    if (document := _document(tree, name, options.encoding)) is None:
        raise BuildError(f"{title} is not a YOLO set's: it needs `names`, and `train` or `val`")
    classes = _class_names(document, title)
    split = choose_split([key for key in _SPLITS if document.get(key)], options.split, title)
    home = posixpath.dirname(name) if options.root is None else os.path.abspath(options.root)
    starts = [home]
    if options.root is None and isinstance(document.get("path"), str):
        starts.insert(0, posixpath.join(home, document["path"]))
    entries = document[split] if isinstance(document[split], list) else [document[split]]
    places = [_locate(tree, starts, entry, title) for entry in entries]
    pose, order = _pose(document, title)

    def images() -> Iterator[tuple[str, File]]:
        return (image for place in places for image in _images(tree, place, home, options.encoding))

    def objects(name: str, notes: Notes) -> Objects:
        each = []
        if tree.has_file(name):
            path, file = tree.path(name), tree.file(name)
            text = TextFile.read(path, file, options.encoding, MAX_SAMPLE_TEXT_BYTES)
            each = [_object(*entry, len(classes), pose, notes) for entry in text.entries()]
        else:
            notes[Note.NO_BOX_FILE] += 1
        return gathered(each, ["keypoints"] if pose[0] else [], relative=True)

    def items(notes: Notes) -> Iterator[Item]:
        for path, file in images():
            stored = posixpath.normpath(path).removeprefix(posixpath.join(home, ""))
            try:
                yield Item(stored, file, objects=objects(_labels_of(path), notes))
            except (UnreadableError, BuildError) as error:
                yield Item(stored, Missing(str(error)))

    if split != "test" and not any(tree.has_file(_labels_of(path)) for path, _ in images()):
        first = next((path for path, _ in images()), "images/1.jpg")
        raise BuildError(f"no image of {title} has labels, such as {tree.path(_labels_of(first))}")
    return Source(title, items, box_classes=classes, keypoint_order=order)


def _document(tree: Tree, name: str, encoding: str | None) -> dict[str, Any] | None:
    """Every value is read as text, so that classes such as `no` and `007` keep their names."""
    text = TextFile.read(tree.path(name), tree.file(name), encoding, _MAX_YAML_BYTES)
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
    text = TextFile.read(tree.path(place), tree.file(place), encoding)
    beside = Folder(tree, posixpath.dirname(place))
    for where, line in text.entries():
        # Labelling tools start each path with a folder of their own, such as data/.
        shorter = line.replace("\\", "/").partition("/")[2]
        ways = [
            (folder, path) for path in (line, shorter) for folder in (beside, Folder(tree, home))
        ]
        folder, path = next((way for way in ways if way[0].has(way[1])), ways[1])
        name, file = folder.find(path, where)
        yield posixpath.join(folder.name, name), file


def _labels_of(image: str) -> str:
    before, found, after = f"/{image_stem(image)}.txt".rpartition("/images/")
    return f"{before}/labels/{after}"[1:] if found else after[1:]


def _pose(document: dict[str, Any], title: str) -> tuple[tuple[int, int], tuple[int, ...] | None]:
    """The number of keypoints and of each one's values, and their order after a flip."""
    try:
        points, values = map(int, document.get("kpt_shape", (0, 2)))
        order = tuple(map(int, document.get("flip_idx", ()))) or None
        if points < 0 or values not in (2, 3):
            raise ValueError
    except (TypeError, ValueError):
        raise BuildError(
            f"`kpt_shape` in {title} must be such as [17, 3], and `flip_idx` ids"
        ) from None
    if order and (len(order) != points or sorted(order) != list(range(points))):
        raise BuildError(f"`flip_idx` in {title} must list each of its {points} keypoints once")
    return (points, values), order


def _object(where: str, line: str, classes: int, pose: tuple[int, int], notes: Notes) -> Object:
    """A box's centre and sides, perhaps with keypoints; or an outline, whose box is taken."""
    try:
        number, *values = map(float, line.split())
    except ValueError:
        number, values = math.nan, []
    (count, width), points = pose, []
    if count:
        values, rest = values[:4], values[4:]
        if len(rest) not in (0, count * width):
            raise UnreadableError(
                f"{where} has {len(rest)} numbers for {count} keypoints of {width}"
            )
        points = [rest[at : at + width] for at in range(0, len(rest), width)]
        # Without visibilities, a point that was not labelled is at the origin or below it.
        points = [p if width == 3 or max(p) > 0 <= min(p) else [math.nan] * 2 for p in points]
    is_box = len(values) == 4 and min(values[2:]) >= 0
    is_outline = len(values) >= 6 and len(values) % 2 == 0
    if not (is_box or is_outline) or not all(abs(value) <= _MAX_FRACTION for value in values):
        raise UnreadableError(
            f"{where} is {line[:60]!r}, not a class and x, y, width and height from 0 to 1"
        )
    if not (number.is_integer() and 0 <= number < classes):
        raise UnreadableError(f"{where} has the class {number:g}, of 0 to {classes - 1}")
    if is_outline:
        notes[Note.OUTLINE_AS_BOX] += 1
        values = [min(values[::2]), min(values[1::2]), max(values[::2]), max(values[1::2])]
    parts = {"boxes": values, "box_classes": number, "keypoints": points}
    return to_object(parts, "cxcywh" if is_box else "xyxy")
