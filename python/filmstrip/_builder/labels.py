"""Gives each label its id, once all of a source's labels are known."""

from __future__ import annotations

from pathlib import Path

from filmstrip._archive import Archive
from filmstrip._builder.items import Item, Label, Source, printable
from filmstrip._errors import BuildError

NO_LABEL = -1

_MAX_NUMBERED_CLASSES = 1_000_000  # beyond this, integers are identifiers, and get no names
_MAX_LABEL = (1 << 63) - 1


class Labels:
    """Names get ids in sorted order, as in ImageFolder. Integers are ids already."""

    def __init__(self, source: Source, classes_from: Path | None) -> None:
        self._own = source.classes
        self._fixed, self._owner = source.classes, source.title
        if classes_from is not None:
            self._fixed, self._owner = Archive(classes_from).header.classes, str(classes_from)
            if not self._fixed:
                raise BuildError(f"{classes_from} has no classes to take")
        self._ids = {printable(name): number for number, name in enumerate(self._fixed or ())}
        self._names_are_numbers = any(name.isdigit() for name in self._ids)
        self._seen: dict[str | int, int | None] = {}

    def add(self, item: Item) -> None:
        label = item.label
        if label is None or label in self._seen:
            return
        if isinstance(label, int) and not 0 <= label <= _MAX_LABEL:
            raise BuildError(f"{item.name} has the label {label}: ids start at 0, and -1 is none")
        first = next(iter(self._seen), label)
        if type(first) is not type(label):
            raise BuildError(
                f"{item.name} has the label {label!r}, and an earlier image has {first!r}: "
                "labels must be all names or all integers"
            )
        self._seen[label] = None if self._fixed is None else self._fixed_id(item.name, label)

    def _fixed_id(self, image: str, label: str | int) -> int:
        if isinstance(label, int) and self._own is None and not self._names_are_numbers:
            if label < len(self._ids):
                return label
        elif isinstance(label, int) and self._own is not None:
            if label < len(self._own) and self._own is self._fixed:
                return label
            if label < len(self._own):
                return self._fixed_id(image, self._own[label])
        elif (name := printable(str(label))) in self._ids:
            return self._ids[name]
        some = ", ".join(map(repr, list(self._ids)[:5])) + (", ..." if len(self._ids) > 5 else "")
        raise BuildError(
            f"{image} has the label {label!r}, which is not among the {len(self._ids)} classes "
            f"of {self._owner}: {some}"
        )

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
