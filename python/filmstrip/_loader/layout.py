"""`Layout`: which columns an item has, and whether it is a tuple or a dict."""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from filmstrip._archive import Archive
from filmstrip._errors import ArgumentError
from filmstrip._loader.render.columns import Moving

Columns = Sequence[str] | Mapping[Any, str]


@dataclass(frozen=True)
class Layout:
    """Inside the loader, an item or a batch is always a list of entries: [image, *columns].

    Attributes:
        keys: each entry's key in a dict. A tuple has none.
        order: the keys, in the order in which the user gave them.
    """

    columns: tuple[str, ...] = ()
    keys: tuple[Hashable, ...] = ()
    order: tuple[Hashable, ...] = ()
    moving: Moving = field(default_factory=Moving)

    @classmethod
    def of(cls, columns: Columns, archive: Archive) -> Layout:
        """Reads a dataset's `columns`."""
        if not isinstance(columns, Mapping):
            if "image" in columns:
                raise ArgumentError(
                    "'image' is always an item's first entry: leave it out of columns"
                )
            return cls(tuple(columns), moving=Moving.of(columns, archive))
        images = [key for key, name in columns.items() if name == "image"]
        if len(images) != 1:
            raise ArgumentError(
                "a dict of columns needs exactly one key for 'image', as in "
                f"{{'pixel_values': 'image', 'labels': 'label'}}, not {columns!r:.120}"
            )
        others = {key: name for key, name in columns.items() if name != "image"}
        names = tuple(others.values())
        return cls(names, (*images, *others), tuple(columns), Moving.of(names, archive))

    def arrange(self, entries: Sequence[Any], form: type = tuple) -> Any:
        """The entries as the user gets them: in a dict, or else in a `form`."""
        if not self.keys:
            return form(entries)
        by_key = dict(zip(self.keys, entries, strict=True))
        return {key: by_key[key] for key in self.order}
