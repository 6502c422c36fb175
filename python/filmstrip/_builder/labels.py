"""Gives each label its id, by the classes of the source or of `classes_from`."""

from __future__ import annotations

import os
import unicodedata
from collections import Counter
from collections.abc import Iterable, Mapping, Set
from dataclasses import dataclass
from pathlib import Path

from filmstrip._archive import Archive, ipc
from filmstrip._archive.locate import locate
from filmstrip._builder.items import (
    MAX_NAME_BYTES,
    NO_LABEL,
    Label,
    Span,
    printable,
    required_file,
    whole_file,
)
from filmstrip._builder.notes import Notes
from filmstrip._builder.sources.text import TextFile
from filmstrip._errors import ArgumentError, BuildError

_MAX_NUMBERED_CLASSES = 1_000_000  # beyond this, integers are identifiers, and get no names
_MAX_LABEL = (1 << 63) - 1


@dataclass(frozen=True)
class Classes:
    """Class names in the order of their ids, and whose they are, for messages."""

    names: tuple[str, ...]
    owner: str


def read_classes(given: object, encoding: str | None, notes: Notes) -> Classes | None:
    """Reads `classes_from`."""
    if given is None:
        return None
    if isinstance(given, str | os.PathLike):
        path = locate(given)[0]
        if not path.is_fifo() and _is_archive(path):
            classes = Classes(Archive(path).header.classes, str(path))
        else:
            text = TextFile.read(str(path), required_file(path), encoding, notes)
            classes = _listed([line for _, line in text.entries()], str(path))
    elif isinstance(given, Iterable) and not isinstance(given, bytes | Mapping | Set):
        classes = _listed(list(given), "classes_from")
    else:
        raise ArgumentError(
            f"classes_from must be an archive, a text file or a list of names, not {given!r:.60}"
        )
    if not classes.names:
        raise BuildError(f"{classes.owner} has no classes to take")
    return classes


def repeated_name(names: Iterable[str]) -> str | None:
    return next((name for name, count in Counter(names).items() if count > 1), None)


def _is_archive(path: Path) -> bool:
    """What is no file at all counts as one, whose reader says what is wrong."""
    span = whole_file(path)
    if not isinstance(span, Span) or path.suffix == ".arrow" or not os.access(path, os.R_OK):
        return True
    return span.part(0, min(span.length, len(ipc.MAGIC))).read() == ipc.MAGIC


def _listed(names: list[object], owner: str) -> Classes:
    for name in names:
        if not isinstance(name, str) or len(name) > MAX_NAME_BYTES:
            raise ArgumentError(f"{owner} must list the names of classes, and has {name!r:.60}")
    classes = Classes(tuple(map(str, names)), owner)
    if (name := repeated_name(classes.names)) is not None:
        raise BuildError(f"{owner} lists the class {name!r} twice: give each a name of its own")
    return classes


class Labels:
    """The labels seen so far. Names get ids in sorted order, as in ImageFolder."""

    def __init__(
        self, title: str, own: tuple[str, ...] | None, classes_from: Classes | None
    ) -> None:
        self._own, self._title = own, title
        self._fixed, self._owner = own, title
        if classes_from is not None:
            self._fixed, self._owner = classes_from.names, classes_from.owner
        names = list(map(printable, self._fixed or ()))
        self._ids = {name: number for number, name in enumerate(names)}
        # macOS spells an accent as two characters in a folder's name, and editors as one.
        self._composed_ids = {_composed(name): number for name, number in self._ids.items()}
        self._repeated, self._own_repeated = repeated_name(names), repeated_name(self._own or ())
        self._names_are_numbers = any(name.isdigit() for name in self._ids)
        self._seen: dict[str | int, int | None] = {}

    def add(self, image: str, label: Label) -> None:
        if label is None or label in self._seen:
            return
        if isinstance(label, int) and not 0 <= label <= _MAX_LABEL:
            raise BuildError(f"{image} has the label {label}: ids start at 0, and -1 is none")
        first = next(iter(self._seen), label)
        if type(first) is not type(label):
            raise BuildError(
                f"{image} has the label {label!r}, and an earlier image has {first!r}: "
                "labels must be all names or all integers"
            )
        self._seen[label] = None if self._fixed is None else self._fixed_id(image, label)

    def _fixed_id(self, image: str, label: str | int) -> int:
        count = len(self._fixed or ())
        if isinstance(label, int) and self._own is None and not self._names_are_numbers:
            if label < count:
                return label
        elif isinstance(label, int) and self._own is not None:
            if label < len(self._own) and self._own == self._fixed:
                return label
            if label < len(self._own):
                return self._fixed_id(image, self._own[label])
        elif (number := self._id_of_name(printable(str(label)))) is not None:
            return number
        some = ", ".join(map(repr, list(self._ids)[:5])) + (", ..." if len(self._ids) > 5 else "")
        raise BuildError(
            f"{image} has the label {label!r}, which is not among the {count} classes "
            f"of {self._owner}: {some}"
        )

    def _id_of_name(self, name: str) -> int | None:
        for twice, owner in ((self._repeated, self._owner), (self._own_repeated, self._title)):
            if twice is not None:
                raise BuildError(
                    f"{owner} has two classes named {twice!r}, so classes cannot be matched by "
                    "name: give each a name of its own, such as its WordNet id"
                )
        return self._ids.get(name, self._composed_ids.get(_composed(name)))

    def resolve(self) -> tuple[tuple[str, ...], dict[Label, int]]:
        """The classes' names, and the id of each label."""
        ids: dict[Label, int] = {None: NO_LABEL}
        if self._fixed is not None:
            ids |= {label: number for label, number in self._seen.items() if number is not None}
            return tuple(map(printable, self._fixed)), ids
        if numbers := [label for label in self._seen if isinstance(label, int)]:
            count = max(numbers) + 1 if max(numbers) < _MAX_NUMBERED_CLASSES else 0
            return tuple(map(str, range(count))), ids | {number: number for number in numbers}
        names = sorted(map(str, self._seen))
        return tuple(map(printable, names)), ids | {name: at for at, name in enumerate(names)}


def _composed(name: str) -> str:
    return unicodedata.normalize("NFC", name)
