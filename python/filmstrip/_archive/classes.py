"""The one rule for ids and names, which labels and box classes follow alike.

Classes are matched by name. Ids that exist never move unasked: new classes follow them. A number
is an id, or a name where classes are named by numbers; if it could be either, the user says which.
"""

from __future__ import annotations

import unicodedata
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from filmstrip._errors import ArgumentError, BuildError

NO_LABEL = -1

_SHOWN = 5


class ClassError(ArgumentError, BuildError):
    """Labels or classes cannot be matched, be it by the fault of a source or of an argument."""


class Classes:
    """Class names in the order of their ids. An id that no class has is named "".

    `owner` says whose they are, for messages.
    """

    def __init__(self, names: Iterable[str], owner: str) -> None:
        self.names, self.owner = tuple(names), owner

    def __len__(self) -> int:
        return len(self.names)

    def __str__(self) -> str:
        some = [repr(name[:40]) for name in self.names[:_SHOWN]]
        more = ", ..." if len(self) > _SHOWN else ""
        return f"the {len(self):,} classes of {self.owner}: {', '.join(some)}{more}"

    def check_distinct(self) -> None:
        if (name := self._repeated) is not None:
            raise ClassError(
                f"{self.owner} has two classes named {name!r}, so classes cannot be matched by "
                "name: give each a name of its own, such as its WordNet id"
            )

    @cached_property
    def _repeated(self) -> str | None:
        return next((name for name, n in Counter(self.names).items() if name and n > 1), None)

    @cached_property
    def _ids(self) -> dict[str | int, int]:
        """By name. A name also stands under its number, or with its accents composed."""
        self.check_distinct()
        ids: dict[str | int, int] = {}
        for number, name in enumerate(self.names):
            ids.setdefault(int(name) if is_number(name) else _composed(name), number)
        ids.update((name, number) for number, name in enumerate(self.names))
        return ids

    @cached_property
    def has_numbers(self) -> bool:
        """Whether any class is named by a number."""
        return any(map(is_number, self.names))

    def id_of(self, name: str | int) -> int | None:
        if isinstance(name, int):
            return self._ids.get(name) if self.has_numbers else None
        return self._ids.get(name, self._ids.get(_composed(name)))

    def are_ids(self, numbers: Collection[int]) -> bool:
        """Whether these numbers are ids, and not names. Raises if they could be either."""
        if not self.has_numbers:
            return True
        if any(number >= len(self) for number in numbers):
            return False
        if (odd := next((n for n in numbers if self.id_of(n) not in (None, n)), None)) is None:
            return True
        raise ClassError(
            f"the labels could be ids or names among {self}. As an id, {odd} is the class "
            f"{self.names[odd]!r}. Say which with --labels-are ids or --labels-are names "
            "(labels_are=)"
        )

    def followed_by(self, names: Iterable[str]) -> Classes:
        """These classes, and after them the names that they lack."""
        new = dict.fromkeys(name for name in names if name and self.id_of(name) is None)
        return Classes((*self.names, *new), self.owner) if new else self

    def new_ids(self, old: Classes) -> NDArray[np.int64] | None:
        """The id here of each of the old classes, which must all be here. None if no id moves."""
        if old.names == self.names[: len(old)]:
            return None
        old.check_distinct()
        return np.array([self.id_of(name) if name else NO_LABEL for name in old.names], np.int64)

    def changes(self, others: Iterable[Classes]) -> list[str]:
        """An example, from each of the others whose ids move."""
        examples = []
        for old in others:
            ids = self.new_ids(old)
            pairs = () if ids is None else enumerate(ids.tolist())
            if moved := next(((a, b) for a, b in pairs if b not in (a, NO_LABEL)), None):
                examples.append(
                    f"{old.names[moved[0]]!r} of {old.owner} from {moved[0]} to {moved[1]}"
                )
        return examples


def united(classes: Sequence[Classes]) -> Classes:
    """The first one's classes, followed by those that only the others have."""
    union = classes[0]
    for other in classes[1:]:
        if other.names[: len(union)] == union.names:
            union = other if len(other) > len(union) else union
        elif other.names != union.names[: len(other)]:
            union = union.followed_by(other.names)
    return union


def renumbered(values: NDArray[Any], ids: NDArray[np.int64] | None, count: int) -> NDArray[Any]:
    """Class ids under `Classes.new_ids`; or rows with a place for each class, now `count` long."""
    if values.ndim == 2 and count:
        rows = np.zeros((len(values), count), values.dtype)
        rows[:, slice(values.shape[1]) if ids is None else ids] = values
        return rows
    if ids is None:
        return values
    # An id out of range is damage, which its column's checksum reports.
    return np.append(ids, NO_LABEL).take(values, mode="wrap")


def is_number(name: str) -> bool:
    return name.isascii() and name.isdigit() and len(name) < 19


def _composed(name: str) -> str:
    """macOS spells an accent as two characters in a folder's name, and editors as one."""
    return unicodedata.normalize("NFC", name)
