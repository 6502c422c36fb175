"""What tables and Python's dicts share: which column is the image, and which the label."""

from __future__ import annotations

import math
import posixpath
import re
import unicodedata
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from filmstrip._builder.annotations.samples import take_further
from filmstrip._builder.items import (
    MAX_NAME_BYTES,
    Content,
    Fetch,
    Item,
    Label,
    Missing,
    UnreadableError,
)
from filmstrip._builder.options import Options
from filmstrip._builder.sources.names import is_image_name
from filmstrip._builder.sources.trees import File, Tree
from filmstrip._errors import BuildError

_IMAGE_COLUMNS = (
    *("path", "filepath", "imagepath", "imgpath", "filename", "file"),
    *("image", "img", "jpg", "png", "imagename", "imagefile"),
)
_LABEL_COLUMNS = ("label", "class", "classname", "category", "target", "cls", "finelabel")
_PLURAL = "labels"  # Transformers' name for one label, and others' for a list


class NoImageColumnError(BuildError):
    """A table does not say which images it is about."""


@dataclass(frozen=True)
class Columns:
    image: str
    label: str | None
    keeps_label: bool = False  # as a column of its own too

    def others(self, names: Iterable[str]) -> list[str]:
        taken = (self.image, None if self.keeps_label else self.label)
        return [name for name in names if name not in taken]

    def rest(self, record: Mapping[str, Any]) -> dict[str, Any]:
        return {name: record[name] for name in self.others(record)}


@dataclass(frozen=True)
class SourceOptions(Options):
    def take_further(self, item: Item, find: Callable[[str], Content | Fetch]) -> Item:
        return take_further(item, self.image_columns or (), self.mask_columns or (), find)

    def find_image_column(self, names: Iterable[str]) -> str | None:
        others = (name for name in names if name not in self.further)
        return find_column(others, self.path_column, _IMAGE_COLUMNS)

    def no_image_column(self, names: Iterable[str], title: str) -> NoImageColumnError:
        return NoImageColumnError(
            f"{title} has no column {self.path_column or 'path'!r}: name the column of images "
            f"with --path-column (path_column=). It has {_some(names)}"
        )

    def choose_columns(self, examples: Mapping[str, object], title: str) -> Columns:
        """From each column's name, and a value of it."""
        for name in self.further:
            if name not in examples:
                raise BuildError(f"{title} has no column {name!r}. It has {_some(examples)}")
        examples = {name: value for name, value in examples.items() if name not in self.further}
        if (image := self.find_image_column(examples)) is None:
            raise self.no_image_column(examples, title)
        if label := find_column(examples, self.label_column, _LABEL_COLUMNS):
            return Columns(image, label)
        if self.label_column is not None:
            raise BuildError(
                f"{title} has no column {self.label_column!r}. It has {_some(examples)}"
            )
        plural = find_column(examples, _PLURAL, ())
        if plural and _is_one_label(examples[plural]):
            return Columns(image, plural, keeps_label=True)
        return Columns(image, None)


def _some(names: Iterable[str]) -> str:
    return ", ".join(repr(name[:40]) for name in list(names)[:20])


def _is_one_label(value: Any) -> bool:
    value = value.tolist() if hasattr(value, "tolist") else value
    if isinstance(value, str):
        return not re.match(r"[\[({]|[0-9]+[ ,;|]+[0-9]", value)
    return type(value) is int and value >= -1


def find_column(names: Iterable[str], given: str | None, usual: tuple[str, ...]) -> str | None:
    """Takes "File Name" for "file_name"."""
    if given in (names := list(names)):
        return given
    plain = {_plain(name): name for name in reversed(names)}
    wanted = usual if given is None else (_plain(given),)
    return next((plain[name] for name in wanted if name in plain), None)


def _plain(name: str) -> str:
    return re.sub(r"[\s_-]", "", unicodedata.normalize("NFC", name[:MAX_NAME_BYTES])).casefold()


def labelled_item(
    name: str, content: Content | Fetch, label: object, columns: Mapping[str, Any], where: str
) -> Item:
    try:
        return Item(name, content, to_label(label, where), columns)
    except UnreadableError as error:
        return Item(name, Missing(str(error)))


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


@dataclass(frozen=True)
class Folder:
    """Where a manifest's paths start from."""

    tree: Tree
    name: str = ""

    def has(self, written: str) -> bool:
        return not isinstance(self.find(written, "")[1], Missing)

    def finder(self, where: str) -> Callable[[str], File]:
        return lambda written: self.find(written, where)[1]

    def find(self, written: object, where: str) -> tuple[str, File]:
        """The name and content of a path, which may lack its suffix or come from another system."""
        written = str(written) if type(written) is int else written
        if not isinstance(written, str) or not written.strip():
            return where, Missing(f"its path is {'empty' if not written else repr(written)[:60]}")
        name = posixpath.normpath(written.strip().replace("\\", "/"))
        spellings = (written, name, *(unicodedata.normalize(form, name) for form in ("NFC", "NFD")))
        for spelling in spellings:
            if not isinstance(file := self.tree.file(posixpath.join(self.name, spelling)), Missing):
                return posixpath.normpath(spelling), file
        for spelling in () if is_image_name(name) else spellings[1:]:
            match self.tree.images_of_stem(posixpath.join(self.name, spelling)):
                case [only]:
                    found = posixpath.join(posixpath.dirname(spelling), only)
                    return found, self.tree.file(posixpath.join(self.name, found))
                case [one, another, *_]:
                    return name, Missing(f"{where} could mean {one} or {another}: add its suffix")
        return name, Missing(
            f"{where} lists it, but {self.tree.path(posixpath.join(self.name, name))[:300]} is not "
            "a file (paths start from the manifest's folder; or give it as the source, with --root)"
        )
