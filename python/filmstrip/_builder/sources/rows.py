"""The one way from a row to an item, whether a table, a tar or Python code gave the row."""

from __future__ import annotations

import math
import os
import re
import unicodedata
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import pyarrow as pa
from PIL import Image

from filmstrip._builder.items import (
    MAX_NAME_BYTES,
    Content,
    Fetch,
    File,
    Item,
    Label,
    Missing,
    Source,
    Span,
    UnreadableError,
)
from filmstrip._builder.notes import Notes
from filmstrip._builder.options import Options
from filmstrip._builder.pixels.files import copy_pixels
from filmstrip._builder.sources.names import is_image_name
from filmstrip._builder.sources.objects import take_boxes
from filmstrip._builder.sources.trees import Folder
from filmstrip._errors import BuildError

_IMAGE_COLUMNS = (
    *("path", "filepath", "imagepath", "imgpath", "filename", "file"),
    *("image", "img", "jpg", "png", "imagename", "imagefile"),
)
_LABEL_COLUMNS = ("label", "class", "classname", "category", "target", "cls", "finelabel")
_PLURAL = "labels"  # Transformers' name for one label, and others' for a list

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
    """Which of a row's columns hold its image, its label, and its further images and maps."""

    image: str
    label: str | None
    images: Sequence[str] = ()
    maps: Sequence[str] = ()

    @classmethod
    def of(cls, image: str, label: str | None, options: Options) -> Roles:
        return cls(image, label, options.image_columns or (), options.mask_columns or ())

    @classmethod
    def choose(cls, examples: Mapping[str, object], options: Options, title: str) -> Roles:
        """From each column's name and a value of it, where the options do not say."""
        for name in options.further:
            if name not in examples:
                raise BuildError(f"{title} has no column {name!r}. It has {_some(examples)}")
        examples = {name: value for name, value in examples.items() if name not in options.further}
        if (image := find_image_column(examples, options)) is None:
            raise NoImageColumnError(title, options.path_column, examples)
        return cls.of(image, find_label_column(examples, options.label_column, title), options)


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


def table_source(table: Table, roles: Roles, folder: Folder) -> Source:
    """The images that a table lists, or holds."""

    def items(notes: Notes) -> Iterator[Item]:
        for where, row in table.rows(roles, notes):
            if isinstance(row, Missing):
                yield Item(where, row)
            else:
                yield to_item(row, roles, partial(folder.find, where=where), where)

    classes = table.class_names.get(roles.label or "")
    return Source(table.title, items, classes, table.types, lacks_labels=not roles.label)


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
    columns = dict(row)
    image = columns.pop(roles.image, None)
    path, content = _content(image, find, as_ids=False) or find(image)
    name = name or path or default_name or where
    try:
        label = to_label(columns.pop(roles.label or "", None), where)
        if isinstance(content, Missing):
            return Item(name, content, label)
        further = {
            column: _further(column, columns.pop(column, None), find, column in roles.maps)
            for column in (*roles.images, *roles.maps)
        }
        mask = further.pop("mask", None) or _take_mask(columns, find)
        boxes = take_boxes(columns)
    except UnreadableError as error:
        return Item(name, Missing(str(error)))
    return Item(name, content, label, columns, mask, boxes, further=further)


def to_label(value: object, where: str) -> Label:
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, str) and len(value) <= MAX_NAME_BYTES:
        return unicodedata.normalize("NFC", value.strip()) or None
    if value is None or value == -1 or (isinstance(value, float) and math.isnan(value)):
        return None
    if isinstance(value, int) or (isinstance(value, float) and value.is_integer()):
        return int(value)
    raise UnreadableError(
        f"{where} has the label {value!r:.60}, and a label is an integer, or a class's name of up "
        f"to {MAX_NAME_BYTES:,} characters. Give other targets a column of another name"
    )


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


def _further(column: str, value: Any, find: Find, as_ids: bool) -> Content | Fetch:
    if value is None:
        raise UnreadableError(f"it has no {column}")
    _, content = _content(value, find, as_ids) or (None, Missing(f"{value!r:.60} is no image"))
    if isinstance(content, Missing):
        raise UnreadableError(f"its {column}: {content.reason}")
    return content


def _take_mask(columns: dict[str, Any], find: Find) -> Content | Fetch | None:
    """A `mask` that is no image, such as a flag, stays a plain column."""
    if (value := columns.get("mask")) is None:
        columns.pop("mask", None)
        return None
    if isinstance(value, str | os.PathLike) and not is_image_name(os.fsdecode(value)):
        return None
    if (found := _content(value, find, as_ids=True)) is None:
        return None
    del columns["mask"]
    return found[1]


def find_column(names: Iterable[str], given: str | None, usual: tuple[str, ...] = ()) -> str | None:
    """The given column, or else the first usual one. It takes "File Name" for "file_name"."""
    if given in (names := list(names)):
        return given
    plain = {_plain(name): name for name in reversed(names)}
    wanted = usual if given is None else (_plain(given),)
    return next((plain[name] for name in wanted if name in plain), None)


def find_image_column(names: Iterable[str], options: Options) -> str | None:
    others = (name for name in names if name not in options.further)
    return find_column(others, options.path_column, _IMAGE_COLUMNS)


def find_label_column(examples: Mapping[str, object], given: str | None, title: str) -> str | None:
    if label := find_column(examples, given, _LABEL_COLUMNS):
        return label
    if given is not None:
        raise BuildError(f"{title} has no column {given!r}. It has {_some(examples)}")
    plural = find_column(examples, _PLURAL)
    return plural if plural and _is_one_label(examples[plural]) else None


def _is_one_label(value: Any) -> bool:
    value = value.tolist() if hasattr(value, "tolist") else value
    if isinstance(value, str):
        return not re.match(r"[\[({]|[0-9]+[ ,;|]+[0-9]", value)
    return type(value) is int and value >= -1


def _plain(name: str) -> str:
    return re.sub(r"[\s_-]", "", unicodedata.normalize("NFC", name[:MAX_NAME_BYTES])).casefold()


def _some(names: Iterable[str]) -> str:
    return ", ".join(repr(name[:40]) for name in list(names)[:20])
