"""Gives labels and boxes their class ids, by the rule of _archive/classes.py."""

from __future__ import annotations

import os
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence, Set
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from filmstrip._archive import Archive, ipc
from filmstrip._archive.classes import NO_LABEL, ClassError, Classes, is_number
from filmstrip._archive.locate import locate
from filmstrip._archive.names import Url, parse_urls
from filmstrip._builder.items import (
    MAX_NAME_BYTES,
    Label,
    Objects,
    Span,
    printable,
    required_file,
    whole_file,
)
from filmstrip._builder.notes import Note, Notes, note_with_example
from filmstrip._builder.options import LabelsAre, Options
from filmstrip._builder.sources.text import TextFile
from filmstrip._errors import ArgumentError, BuildError

_MAX_NUMBERED_CLASSES = 1_000_000  # beyond this, integers are identifiers, and get no names
_MAX_LABEL = (1 << 63) - 1
_SEPARATORS = re.compile(r"[ ,;|]+")


class FixedClasses(NamedTuple):
    """The classes of `classes_from`. An archive has its own for each; a list is both at first."""

    labels: Classes | None = None
    boxes: Classes | None = None

    def divided(self, has_labels: bool, has_boxes: bool) -> FixedClasses:
        """A list is for the labels, or for the boxes of a set without labels."""
        if self.labels is not self.boxes:
            return self
        is_for_boxes = has_boxes and not has_labels
        return FixedClasses(None, self.boxes) if is_for_boxes else FixedClasses(self.labels, None)


def read_classes(options: Options) -> FixedClasses:
    given = parse_urls(options.classes_from, options.storage_options)
    if given is None:
        return FixedClasses()
    if isinstance(given, str | os.PathLike | Url):
        path = locate(given)[0]
        owner = str(given if isinstance(given, Url) else path)
        if not path.is_fifo() and _is_archive(path):
            header = Archive(path).header
            if not (header.classes or header.settings.get("box_classes")):
                raise BuildError(f"{owner} has no classes to take")
            of_boxes = Classes(header.settings.get("box_classes", ()), owner)
            return FixedClasses(Classes(header.classes, owner) or None, of_boxes or None)
        text = TextFile.read(owner, required_file(path), options.encoding)
        names: list[Any] = [line for _, line in text.entries()]
    elif isinstance(given, Iterable) and not isinstance(given, bytes | Mapping | Set):
        names, owner = list(given), "classes_from"
    else:
        raise ArgumentError(
            f"classes_from must be an archive, a text file or a list of names, not {given!r:.60}"
        )
    for name, count in Counter(map(repr, names)).items():
        if count > 1:
            raise BuildError(
                f"{owner} lists the class {name:.60} twice: give each a name of its own"
            )
    for name in names:
        if not isinstance(name, str) or len(name) > MAX_NAME_BYTES:
            raise ArgumentError(f"{owner} must list the names of classes, and has {name!r:.60}")
    if not names:
        raise BuildError(f"{owner} has no classes to take")
    classes = Classes(map(str, names), owner)
    return FixedClasses(classes, classes)


def _is_archive(path: Path) -> bool:
    """Whether to open it as an archive. So is what is no file: the reader says what is wrong."""
    span = whole_file(path)
    if not isinstance(span, Span) or path.suffix == ".arrow" or not os.access(path, os.R_OK):
        return True
    return span.part(0, min(span.length, len(ipc.MAGIC))).read() == ipc.MAGIC


class ClassIds:
    """The classes that labels or boxes have named so far, and in the end their ids.

    With neither `own` nor `fixed`, names get ids in sorted order, as in ImageFolder.

    Args:
        own: The source's classes. Its integers are their ids.
        fixed: The classes whose ids the archive must have.
        grows: Whether other classes may follow the fixed ones.
    """

    def __init__(
        self,
        own: Classes | None,
        fixed: Classes | None,
        labels_are: LabelsAre | None,
        grows: bool = False,
    ) -> None:
        self.own, self.fixed, self._labels_are, self.grows = own, fixed, labels_are, grows
        self.seen: dict[str | int, tuple[int, str]] = {}  # each one's place, and its first image

    def add(self, image: str, label: str | int, may_mix: bool = False) -> int:
        """Returns its place among those seen, which stands in for its id until that is known."""
        if label not in self.seen:
            if isinstance(label, int) and not 0 <= label <= _MAX_LABEL:
                raise ClassError(f"{image} has the label {label}: ids start at 0, and -1 is none")
            first = next(iter(self.seen), label)
            if isinstance(first, str) != isinstance(label, str) and not may_mix:
                raise ClassError(
                    f"{image} has the label {label!r}, and an earlier image has {first!r}: "
                    "labels must be all names or all integers"
                )
            self.seen[label] = len(self.seen), image
        return self.seen[label][0]

    @property
    def has_names(self) -> bool:
        """Whether anything names the classes. Ids alone do not."""
        return bool(self.own or self.fixed) or any(isinstance(each, str) for each in self.seen)

    def placed(self, image: str, objects: Objects) -> Objects:
        """The objects, with places in place of their classes."""
        each = (
            one if one.label == NO_LABEL else one._replace(label=self.add(image, one.label))
            for one in objects.each
        )
        return replace(objects, each=tuple(each))

    def check_name(self, label: str) -> None:
        """Raises now if a name will get no id, and not after hours of encoding."""
        if self.fixed and not self.grows and self._labels_are != "ids":
            self._id(self.fixed, label, label)

    def resolve(self, notes: Notes) -> tuple[Classes, list[int]]:
        """The archive's classes, and the id of each label, in the order in which they were seen."""
        names: dict[str | int, str | int] = {label: label for label in self.seen}
        own = self.own
        if self._labels_are == "ids" and any(isinstance(label, str) for label in names):
            own = None  # they are the names of folders, which the user says are ids
        target = self.fixed or own
        if self._are_ids(target):
            if target is None or self._only_counts(target):
                ids = [self._number(label) for label in names]
                count = max(max(ids, default=NO_LABEL) + 1, len(target or ()))
                return Classes(
                    map(str, range(count if count <= _MAX_NUMBERED_CLASSES else 0)), ""
                ), ids
            if own is None or own.names == target.names:
                return target, [self._index(target, label) for label in names]
            names = {label: own.names[self._index(own, label)] for label in names}
        elif target is None:
            target = Classes(map(printable, sorted(set(map(str, names)))), "")
            _note_odd_names(target, notes)
        if own and names and target is not own:
            own.check_distinct()
        if self.grows:
            new = sorted(str(name) for name in names.values() if target.id_of(name) is None)
            note_with_example(notes, Note.NEW_CLASSES, new)
            target = target.followed_by(new)
        return target, [self._id(target, label, name) for label, name in names.items()]

    def _are_ids(self, target: Classes | None) -> bool:
        numbers = [label for label in self.seen if isinstance(label, int)]
        if self._labels_are is not None or len(numbers) < len(self.seen):
            return self._labels_are == "ids"
        if self.own or target is None or self._only_counts(target):
            return True
        return target.are_ids(numbers)

    def _only_counts(self, classes: Classes) -> bool:
        """Whether they are 0, 1, 2 and so on, and may go on counting."""
        return self.grows and classes.names == tuple(map(str, range(len(classes))))

    def _number(self, label: str | int) -> int:
        if isinstance(label, str) and not is_number(label):
            raise ClassError(f"{self.seen[label][1]} has the label {label!r}, which is no id")
        return int(label)

    def _index(self, classes: Classes, label: str | int) -> int:
        if (number := self._number(label)) >= len(classes):
            raise self._unknown(classes, label, label)
        return number

    def _id(self, classes: Classes, label: str | int, name: str | int) -> int:
        number = classes.id_of(printable(str(name)))
        if number is None and (
            not isinstance(name, int) or (number := classes.id_of(name)) is None
        ):
            raise self._unknown(classes, label, name)
        return number

    def _unknown(self, classes: Classes, label: str | int, name: str | int) -> ClassError:
        advice = ". classes_from (--classes-from) can name the classes" if self.grows else ""
        image = self.seen[label][1]
        return ClassError(f"{image} has the label {name!r}, which is not among {classes}{advice}")


def _note_odd_names(classes: Classes, notes: Notes) -> None:
    """Notes the names that may be slips: "Rust" or "rust scab", beside "rust" and "scab"."""
    spellings = Counter(unicodedata.normalize("NFKC", name).casefold() for name in classes.names)
    alike = [name for name, count in spellings.items() if count > 1]
    note_with_example(notes, Note.ALIKE_NAMES, alike)
    known = set(classes.names)
    joined = [n for n in classes.names if len(p := _SEPARATORS.split(n)) > 1 and known >= set(p)]
    note_with_example(notes, Note.JOINED_NAMES, joined)


class Labels:
    """A set's labels. All are a class, several classes, a real number, or vectors of one length."""

    def __init__(self, classes: ClassIds) -> None:
        self.classes = classes
        self._first: tuple[str, tuple[int, ...]] | None = None  # an image, and its label's shape
        self._dtype: np.dtype[Any] | None = None  # of those that came as arrays
        self._are_several = self._are_real = False
        self._ids: dict[Any, int] = {}
        self.names: tuple[str, ...] = ()  # of the classes, once they are resolved

    def add(self, image: str, label: Label) -> Any:
        """Returns the label in JSON's types, as `array` takes it."""
        if isinstance(label, tuple):
            self._are_several = True
            for each in label:
                self.classes.add(image, each, may_mix=True)
            return label
        self._check_shape(image, np.shape(label) if isinstance(label, np.ndarray) else ())
        if isinstance(label, np.ndarray):
            self._dtype = np.result_type(label.dtype, self._dtype or label.dtype)
            value = label.tolist()
            self._are_real |= label.ndim == 1 or not value.is_integer() or not -1 <= value < 2**53
            if not self._are_real and value != NO_LABEL:
                self.classes.add(image, int(value))
            return value
        if label is not None:
            is_new = label not in self.classes.seen
            self.classes.add(image, label)
            if is_new and isinstance(label, str):
                self.classes.check_name(label)
        return label

    def resolve(self, notes: Notes) -> None:
        """Settles the ids, once all the labels have been added."""
        if not self._are_real:
            classes, ids = self.classes.resolve(notes)
            self.names = classes.names
            self._ids = dict(zip(self.classes.seen, ids, strict=True))
            self._ids |= {None: NO_LABEL, NO_LABEL: NO_LABEL}
            if self._are_several and not self.names:
                raise ClassError("multi_label needs classes, and no image has a label")
            return
        for label, (_, image) in self.classes.seen.items():
            if isinstance(label, str):
                raise ClassError(f"{image} has the label {label!r}, and other images have numbers")
        given = self.classes.fixed or self.classes.own
        fits = given is not None and self._shape == (len(given),)
        if self.classes.fixed and not fits and not self.classes.grows:
            raise ClassError(f"the labels are numbers, and not one for each of {given}")
        self.names = given.names if given and fits else ()

    def array(self, labels: Sequence[Any]) -> NDArray[Any]:
        """Some rows of the archive's column."""
        if self._are_real:
            values = [np.nan if label is None else label for label in labels]
            return np.array(values, self._dtype).reshape(len(labels), *self._shape)
        if not self._are_several:
            return np.array([self._ids[label] for label in labels], np.int64)
        rows = np.zeros((len(labels), len(self.names)), np.float32)
        for row, several in zip(rows, labels, strict=True):
            row[[self._ids[label] for label in several or ()]] = 1
        return rows

    @property
    def _shape(self) -> tuple[int, ...]:
        return self._first[1] if self._first else ()

    def _check_shape(self, image: str, shape: tuple[int, ...]) -> None:
        first, usual = self._first = self._first or (image, shape)
        if shape != usual:
            one, other = (f"{s[0]} numbers" if s else "no vector" for s in (shape, usual))
            raise ClassError(
                f"the label of {image} is {one}, and that of {first} {other}. If they are lists of "
                "classes, give multi_label (--multi-label)"
            )
