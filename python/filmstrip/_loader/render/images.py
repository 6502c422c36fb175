"""Some images of some archives, and the values of their stored columns."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import torch
from numpy.typing import NDArray
from pyarrow import types

from filmstrip._archive import Archive
from filmstrip._archive.kinds import TILES
from filmstrip._errors import DamagedImageError

Integers = NDArray[np.int64]
Selection = slice | Integers | NDArray[np.bool_] | list[int]


def _is_numeric(archive: Archive, name: str) -> bool:
    """Whether a column's values fit a tensor: numbers or fixed rows of them, none missing."""
    kind = archive.schema.field(name).type
    kind = kind.value_type if types.is_fixed_size_list(kind) else kind
    if not (types.is_integer(kind) or types.is_floating(kind) or types.is_boolean(kind)):
        return False
    return kind != pa.uint64() and (name == "label" or not archive.column(name).null_count)


def _numbers(archive: Archive, name: str, rows: Integers) -> NDArray[Any]:
    if types.is_fixed_size_list(kind := archive.schema.field(name).type):
        values = np.array(_objects(archive, name, rows), kind.value_type.to_pandas_dtype())
    else:
        values = archive.array(name)[rows]
    return values.astype(np.int64, copy=False) if values.dtype.kind in "iu" else values


def _objects(archive: Archive, name: str, rows: Integers) -> list[Any]:
    column = archive.column(name)  # its `take` would join all the chunks, on every call
    return [column[row].as_py() for row in rows.tolist()]


@dataclass(frozen=True)
class Images:
    archives: Sequence[Archive]
    sources: Integers  # each image's place in `archives`
    rows: Integers  # in its archive
    indices: Integers  # its row, counted through all the archives of its dataset

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, which: Selection) -> Images:
        return Images(self.archives, self.sources[which], self.rows[which], self.indices[which])

    def archive_of(self, sample: int) -> Archive:
        return self.archives[int(self.sources[sample])]

    def describe(self, sample: int) -> str:
        return self.archive_of(sample).describe(int(self.rows[sample]))

    def damaged(self, sample: int, cause: str) -> DamagedImageError:
        return self.archive_of(sample).damaged_image(int(self.rows[sample]), cause)

    def places(self) -> list[tuple[Archive, int]]:
        pairs = zip(self.sources.tolist(), self.rows.tolist(), strict=True)
        return [(self.archives[source], row) for source, row in pairs]

    def sizes(self, column: str = TILES) -> NDArray[np.int32]:
        return self._gather(lambda archive, rows: archive.tiles_of(column).sizes[rows])

    def numbers(self, name: str) -> NDArray[Any]:
        return self._gather(lambda archive, rows: _numbers(archive, name, rows))

    def objects(self, name: str) -> list[Any]:
        return [archive.cell(name, row) for archive, row in self.places()]

    def is_numeric(self, name: str) -> bool:
        return name == "index" or all(_is_numeric(archive, name) for archive in self.archives)

    def column(self, name: str) -> torch.Tensor | list[Any]:
        """A column that the warp does not touch: one tensor if it is numeric, else a list."""
        if name == "index":
            return torch.from_numpy(self.indices.copy())
        return torch.from_numpy(self.numbers(name)) if self.is_numeric(name) else self.objects(name)

    def to_source(self, homographies: NDArray[np.float64]) -> torch.Tensor:
        """Carries maps to the stored images on to their files, with pixel centres whole numbers."""
        source = np.column_stack([self.numbers("source_width"), self.numbers("source_height")])
        outward = np.tile([[1, 0, -0.5], [0, 1, -0.5], [0, 0, 1]], (len(self), 1, 1))
        outward[:, (0, 1), (0, 1)] = source / self.sizes()
        inward = np.array([[1, 0, 0.5], [0, 1, 0.5], [0, 0, 1]])
        return torch.from_numpy((outward @ homographies @ inward).astype(np.float32))

    def _gather(self, read: Callable[[Archive, Integers], NDArray[Any]]) -> NDArray[Any]:
        if len(self.archives) == 1:
            return read(self.archives[0], self.rows)
        places = {source: np.flatnonzero(self.sources == source) for source in set(self.sources)}
        values = [read(self.archives[source], self.rows[at]) for source, at in places.items()]
        return np.concatenate(values)[np.argsort(np.concatenate(list(places.values())))]
