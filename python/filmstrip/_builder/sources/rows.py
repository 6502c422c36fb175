"""The one way from a row to an item, whether a table, a tar or Python code gave the row."""

from __future__ import annotations

import io
import json
import math
import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from PIL import Image

from filmstrip._archive.kinds import is_per_box
from filmstrip._builder.items import (
    MAX_NAME_BYTES,
    Content,
    Fetch,
    File,
    Item,
    Label,
    Missing,
    Objects,
    Source,
    Span,
    UnreadableError,
    read_whole,
)
from filmstrip._builder.notes import Notes
from filmstrip._builder.options import Options
from filmstrip._builder.pixels.files import copy_pixels
from filmstrip._builder.sources.names import is_image_name, plain_name
from filmstrip._builder.sources.objects import (
    columns_of_one_box,
    has_geometry,
    object_columns,
    take_objects,
    to_class,
)
from filmstrip._builder.sources.trees import Folder
from filmstrip._builder.sources.voc import take_voc
from filmstrip._errors import BuildError

_IMAGE_COLUMNS = (
    *("path", "filepath", "imagepath", "imgpath", "filename", "file"),
    *("image", "img", "jpg", "png", "imagename", "imagefile"),
)
_LABEL_COLUMNS = ("label", "class", "classname", "category", "target", "cls", "finelabel")
_PLURAL = "labels"  # Transformers' name for one label, and others' for a list
_ID = re.compile(r"-1|0|[1-9][0-9]{0,17}")
_SEVERAL = re.compile(r"\[.*,.*\]|[0-9]+([ ,;|]+[0-9]+)+")

Row = tuple[str, dict[str, Any] | Missing]
"""Where it stands, for messages, and its cells."""

Find = Callable[[object], tuple[str, File]]
"""Gives the name and the file that a cell's path stands for."""


class NoImageColumnError(BuildError):
    """A table does not say which images it is about."""

    def __init__(self, title: str, wanted: str | None, names: Iterable[str]) -> None:
        super().__init__(
            f"{title} has no column {wanted or 'path'!r}: name the column of images with "
            f"--path-column (path_column=). It has {_some(names)}"
        )

    def __reduce__(self) -> tuple[Any, ...]:
        return BuildError, self.args


@dataclass(frozen=True)
class Roles:
    """Which of a row's columns hold its image and its label, and how its cells are to be read."""

    image: str
    label: str | None
    options: Options
    takes_numbers: bool = False  # a label may be a real number or a vector; in text it is a slip

    @classmethod
    def choose(
        cls, examples: Mapping[str, object], options: Options, title: str, takes_numbers: bool
    ) -> Roles:
        """From each column's name and a value of it, where the options do not say."""
        for name in options.further:
            if name not in examples:
                raise BuildError(f"{title} has no column {name!r}. It has {_some(examples)}")
        examples = {name: value for name, value in examples.items() if name not in options.further}
        if (image := find_image_column(examples, options)) is None:
            raise NoImageColumnError(title, options.path_column, examples)
        return cls(image, _find_label_column(examples, options, title), options, takes_numbers)


@dataclass(frozen=True)
class Table:
    """A CSV, JSON Lines or Parquet table, which can be read many times."""

    title: str
    examples: Mapping[str, object]  # a value of each column
    rows: Callable[[Roles, Notes], Iterator[Row]]
    types: Mapping[str, pa.DataType] = field(default_factory=dict)  # those that the table fixes
    class_names: Mapping[str, tuple[str, ...]] = field(default_factory=dict)  # by column
    path_column: str | None = None  # these two, if the reader has found them by the cells
    label_column: str | None = None
    is_text: bool = True

    def roles(self, options: Options) -> Roles:
        path, label = self.path_column or options.path_column, options.label_column
        chosen = replace(options, path_column=path, label_column=label or self.label_column)
        return Roles.choose(self.examples, chosen, self.title, takes_numbers=not self.is_text)

    def by_image(self, roles: Roles) -> Table:
        """The table with a row for each image, if it has one for each box."""
        further = roles.options.further
        sides = columns_of_one_box({k: v for k, v in self.examples.items() if k not in further})
        if not (sides and isinstance(self.examples[roles.image], str | int | float)):
            return self

        def rows(roles: Roles, notes: Notes) -> Iterator[Row]:
            return _joined(self.rows(roles, notes), roles, sides)

        of_boxes = {"box_classes[]": self.class_names.get(roles.label or "", ())}
        return replace(self, rows=rows, types={}, class_names={**self.class_names, **of_boxes})


def table_source(table: Table, roles: Roles, folder: Folder) -> Source:
    """The images that a table lists, or holds."""
    table = table.by_image(roles)

    def items(notes: Notes) -> Iterator[Item]:
        for where, row in table.rows(roles, notes):
            if isinstance(row, Missing):
                yield Item(where, row)
            else:
                yield to_item(row, roles, partial(folder.find, where=where), where)

    classes, box_classes = named_classes(table.class_names, roles.label, table.examples)
    lacks_labels = not roles.label and "label" not in roles.options.further
    return Source(
        table.title, items, classes, table.types, box_classes=box_classes, lacks_labels=lacks_labels
    )


def named_classes(
    names: Mapping[str, tuple[str, ...]], label: str | None, columns: Iterable[str]
) -> tuple[tuple[str, ...] | None, tuple[str, ...] | None]:
    """The classes of the labels and of the boxes, from those that `feature_classes` has found."""
    lists = {key.replace("[]", "").rpartition(".")[2]: key for key in names if "[]" in key}
    usual = object_columns(tuple(lists)).get("box_classes") if has_geometry(columns) else None
    of_labels = names.get(f"{label}") or names.get(f"{label}[]")
    return of_labels, (names[lists[usual[0]]] or None) if usual else None


def _joined(rows: Iterable[Row], roles: Roles, sides: list[str]) -> Iterator[Row]:
    """Joins the rows of each image. A column becomes lists if it differs among any image's rows."""
    groups: dict[object, list[tuple[str, dict[str, Any]]]] = {}
    for where, row in rows:
        if isinstance(row, Missing):
            yield where, row
        else:
            groups.setdefault(str(row.get(roles.image)), []).append((where, row))
    of_boxes = {*sides, roles.label, "area", "iscrowd", "difficult"}
    for (_, first), *others in groups.values():
        of_boxes |= {name for _, row in others for name in row if row[name] != first.get(name)}
    has_repeats = any(len(group) > 1 for group in groups.values())
    for group in groups.values():
        where, first = group[0]
        boxes = [row for _, row in group if any(row.get(side) is not None for side in sides)]
        joined = {name: value for name, value in first.items() if name not in of_boxes}
        for name in filter(of_boxes.__contains__, first):
            joined[_name_of_list(name, first, roles)] = [row.get(name) for row in boxes]
        if roles.label and not has_repeats:  # a lone box's class is its image's label too
            joined[roles.label] = first.get(roles.label)
        yield where, joined


def _name_of_list(column: str, row: Mapping[str, Any], roles: Roles) -> str:
    """What a column is called, once it lists an image's boxes."""
    if column == roles.label:
        return "box_classes"
    is_known = any(column in names for names in object_columns(tuple(row)).values())
    return column if is_known or is_per_box(column) else f"objects.{column}"


def to_item(
    row: Mapping[str, Any],
    roles: Roles,
    find: Find,
    where: str,
    name: str | None = None,
    default_name: str = "",
) -> Item:
    """Takes the image, the label and the annotations out of a row. The rest are plain columns.

    The item is called `name`, or else by its image's path, or else `default_name`.
    """
    columns, options = dict(row), roles.options
    image = columns.pop(roles.image, None)
    path, content = _content(image, find, as_ids=False) or find(image)
    name = name or path or default_name or where
    try:
        further = {
            column: _further(column, columns.pop(column, None), find, options)
            for column in (() if isinstance(content, Missing) else options.further)
        }
        mask = further.pop("mask", None) or further.pop("label", None)
        mask = mask or _take_mask(columns, "mask", find)
        mask = mask or _take_mask(columns, roles.label, find)
        for column in chain(*object_columns(tuple(columns)).values()):
            columns[column] = _loaded(columns[column], find)
        label, objects = take_targets(columns, roles, where)
    except UnreadableError as error:
        return Item(name, content if isinstance(content, Missing) else Missing(str(error)))
    if isinstance(content, Missing):
        return Item(name, content, label)
    return Item(name, content, label, columns, mask, objects, further=further)


def take_targets(columns: dict[str, Any], roles: Roles, where: str) -> tuple[Label, Objects | None]:
    """Removes a row's label and its objects. A label cell may hold objects, or their classes."""
    key, options = roles.label or "", roles.options
    cell = columns.get(key)
    if isinstance(cell, Mapping):  # torchvision's target
        columns.update({str(name): value for name, value in columns.pop(key).items()})
    label = columns.pop(key, None) if options.multi_label is not None else None
    if isinstance(cell := columns.get(key), list) and all(isinstance(one, Mapping) for one in cell):
        columns["objects"] = columns.pop(key)  # CocoDetection's
    objects = take_voc(columns) or take_objects(columns, options.box_format)
    try:
        return _to_label(columns.pop(key, label), roles), objects
    except ValueError as error:
        raise UnreadableError(f"{where} has the label {error}") from error


def _to_label(cell: Any, roles: Roles) -> Label:
    value = cell.tolist() if hasattr(cell, "tolist") else cell
    if roles.options.multi_label is not None:
        return _several(value, roles.options.multi_label)
    if roles.takes_numbers:
        if (numbers := _numbers(value, getattr(cell, "dtype", "64"))) is not None:
            return numbers
        if isinstance(value, list | tuple) and len(value) == 1:
            return _to_label(value[0], roles)
    is_text_of_several = isinstance(value, str) and roles.options.labels_are != "names"
    if isinstance(value, list | tuple) or (is_text_of_several and _SEVERAL.fullmatch(value)):
        raise ValueError(
            f"{value!r:.60}. If a cell has several labels, give their separator as --multi-label "
            "(multi_label=); if that is one class's name, give --labels-are names"
        )
    try:
        return to_class(value)
    except ValueError as error:
        raise ValueError(
            f"{value!r:.60}, and labels are integers or class names of up to {MAX_NAME_BYTES:,} "
            "characters. Give other targets a column of another name"
        ) from error


def _several(value: Any, separator: str) -> tuple[str | int, ...]:
    """From a list, or from text, which may have a list's brackets and quotes."""
    if isinstance(value, str):
        words = (word.strip().strip("'\"") for word in value.strip().strip("[]").split(separator))
        value = [int(word) if _ID.fullmatch(word) else word for word in words]
    classes = [to_class(each) for each in (value if isinstance(value, list | tuple) else [value])]
    if len(classes) > 2 and {*classes} <= {0, 1}:
        raise ValueError(f"{value!r:.60}, which is a vector already, and needs no multi_label")
    return tuple(each for each in classes if each is not None)


def _numbers(value: Any, dtype: object) -> NDArray[Any] | None:
    """A real number or a vector. `Labels` finds out whether -1 and whole numbers are ids."""
    is_list = isinstance(value, list | tuple)
    entries = value if is_list else [value]
    if not entries or not all(isinstance(each, int | float | np.number) for each in entries):
        return None
    numbers = np.array(value)
    if numbers.dtype.kind == "f" and (is_list or not math.isnan(value)):
        return numbers if "64" in str(dtype) else numbers.astype(np.float32)
    if len(entries) > 1 and numbers.dtype.kind in "biu":
        return numbers.astype(np.int64)
    return np.array(-1, np.float32) if value == -1 else None


def _loaded(cell: Any, find: Find) -> Any:
    """What the .json or .npy file holds that a cell of objects names; or else the cell."""
    if not isinstance(cell, str) or not cell.endswith((".json", ".npy")):
        return cell
    name, file = find(cell)
    try:
        data = read_whole(file)
        return json.loads(data) if cell.endswith(".json") else np.load(io.BytesIO(data))
    except (EOFError, RecursionError, UnreadableError, ValueError) as error:
        raise UnreadableError(f"its {name} cannot be read: {error}") from error


def _content(value: Any, find: Find, as_ids: bool) -> tuple[str | None, Content | Fetch] | None:
    """A cell's path, if it has one, and its image. None if the cell is no kind of image."""
    path = None
    if isinstance(value, Mapping) and "bytes" in value:  # Hugging Face's, undecoded
        path, value = value.get("path"), value["bytes"] or value.get("path")
    if isinstance(value, Span | Missing) or callable(value):
        return path, value
    if isinstance(value, str | os.PathLike):
        return find(os.fsdecode(value))
    if isinstance(value, bytes | bytearray | memoryview):
        return path, bytes(value)
    is_array = hasattr(value, "__array__") and getattr(value, "ndim", 2) >= 2
    is_grid = isinstance(value, list) and bool(value) and isinstance(value[0], list)
    if isinstance(value, Image.Image) or is_array or is_grid:
        return path, copy_pixels(value, as_ids=as_ids)
    return None


def _further(column: str, value: Any, find: Find, options: Options) -> Content | Fetch:
    as_ids = column in (options.mask_columns or ())
    if value is None:
        raise UnreadableError(f"it has no {column}")
    _, content = _content(value, find, as_ids) or (None, Missing(f"{value!r:.60} is no image"))
    if isinstance(content, Missing):
        raise UnreadableError(f"its {column}: {content.reason}")
    return content


def _take_mask(columns: dict[str, Any], key: str | None, find: Find) -> Content | Fetch | None:
    """A cell that is no image, such as a flag or a class, stays where it is."""
    if key not in columns:
        return None
    if (value := columns[key]) is None:
        del columns[key]
        return None
    path = os.fsdecode(value) if isinstance(value, str | os.PathLike) else None
    if path is not None and not (is_image_name(path) or path.endswith(".npy")):
        return None
    is_one_number = math.prod(getattr(value, "shape", [0])) == 1
    if is_one_number or (found := _content(value, find, as_ids=True)) is None:
        return None
    del columns[key]
    return found[1]


def find_column(names: Iterable[str], given: str | None, usual: tuple[str, ...] = ()) -> str | None:
    """The given column, or else the first usual one. It takes "File Name" for "file_name"."""
    if given in (names := list(names)):
        return given
    plain = {plain_name(name): name for name in reversed(names)}
    wanted = usual if given is None else (plain_name(given),)
    return next((plain[name] for name in wanted if name in plain), None)


def find_image_column(names: Iterable[str], options: Options) -> str | None:
    others = (name for name in names if name not in options.further)
    return find_column(others, options.path_column, _IMAGE_COLUMNS)


def _find_label_column(examples: Mapping[str, object], options: Options, title: str) -> str | None:
    if label := find_column(examples, options.label_column, _LABEL_COLUMNS):
        return label
    plural = find_column(examples, _PLURAL)
    wanted = options.label_column or (_PLURAL if options.multi_label and not plural else None)
    if wanted is not None:
        raise BuildError(f"{title} has no column {wanted!r}. It has {_some(examples)}")
    return plural if plural and (options.multi_label or _is_one_label(examples[plural])) else None


def _is_one_label(value: Any) -> bool:
    value = value.tolist() if hasattr(value, "tolist") else value
    if isinstance(value, str):
        return not (value.startswith(("[", "(", "{")) or _SEVERAL.match(value))
    return type(value) is int and value >= -1


def _some(names: Iterable[str]) -> str:
    return ", ".join(repr(name[:40]) for name in list(names)[:20])
