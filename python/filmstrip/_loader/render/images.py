"""Some images of some archives, and the values of their stored columns."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any

import numpy as np
import pyarrow as pa
import torch
from numpy.typing import NDArray
from pyarrow import types

from filmstrip import _core
from filmstrip._archive import Archive
from filmstrip._archive.kinds import TILES
from filmstrip._archive.remote.streaming import StreamedArchive, fetch_rows
from filmstrip._archive.rows import read_cells
from filmstrip._background import in_parallel
from filmstrip._errors import DamagedImageError

Integers = NDArray[np.int64]
Selection = slice | Integers | NDArray[np.bool_] | list[int]


_WHOLE_SET = 2**12  # more images than a batch has


def _is_numeric(archive: Archive, name: str) -> bool:
    """Whether a column's type fits a tensor: numbers, or fixed rows of them."""
    kind = archive.schema.field(name).type
    kind = kind.value_type if types.is_fixed_size_list(kind) else kind
    numeric = types.is_integer(kind) or types.is_floating(kind) or types.is_boolean(kind)
    return bool(numeric and kind != pa.uint64())


def _numbers(archive: Archive, name: str, rows: Integers) -> NDArray[Any]:
    if name != "label" and types.is_fixed_size_list(kind := archive.schema.field(name).type):
        cells = [archive.cell(name, row) for row in rows.tolist()]
        values = np.array(cells, kind.value_type.to_pandas_dtype())
    else:
        values = archive.array(name)[rows]
    return values.astype(np.int64, copy=False) if values.dtype.kind in "iu" else values


@dataclass
class Images:
    archives: Sequence[Archive]
    sources: Integers  # each image's place in `archives`
    rows: Integers  # in its archive
    indices: Integers  # its row, counted through all the archives of its dataset
    numeric: dict[str, bool] = field(default_factory=dict)  # what is known of `archives`' columns
    _known_groups: list[tuple[Archive, Integers | slice]] | None = None

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, which: Selection) -> Images:
        chosen = self.sources[which], self.rows[which], self.indices[which]
        return Images(self.archives, *chosen, self.numeric)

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

    def tiles(self, column: str) -> tuple[list[_core.TileSource], list[_core.Piece | None]]:
        """What the core reads each image by. It fetches those that are streamed."""
        if len(self._groups) == 1:
            sources = [self._groups[0][0].tiles_of(column)] * len(self)
        else:
            sources = [archive.tiles_of(column) for archive, _ in self.places()]
        return sources, fetch_rows(self.places(), column) if self._streamed else []

    def numbers(self, name: str) -> NDArray[Any]:
        return self._gather(lambda archive, rows: _numbers(archive, name, rows))

    def objects(self, name: str) -> list[Any]:
        return read_cells(self.places(), name)

    def is_numeric(self, name: str) -> bool:
        """Whether it fits a tensor, with no nulls. Streamed archives count only as they come."""
        if name in ("index", "label"):
            return True
        if name not in self.numeric:
            self.numeric[name] = all(
                _is_numeric(each, name)
                and (isinstance(each, StreamedArchive) or not each.has_nulls(name))
                for each in self.archives
            )
        return self.numeric[name] and not any(each.has_nulls(name) for each, _ in self._groups)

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

    @property
    def _groups(self) -> list[tuple[Archive, Integers | slice]]:
        """Each archive that has some of the images, and their places here."""
        if len(self.archives) == 1 or not len(self):
            return [(self.archives[0], slice(None))]
        if self._known_groups:
            return self._known_groups
        order = np.argsort(self.sources, kind="stable")
        sources, starts = np.unique(self.sources[order], return_index=True)
        spans = zip(sources.tolist(), pairwise([*starts.tolist(), len(order)]), strict=True)
        self._known_groups = [(self.archives[source], order[a:b]) for source, (a, b) in spans]
        return self._known_groups

    @property
    def _streamed(self) -> bool:
        return any(isinstance(archive, StreamedArchive) for archive, _ in self._groups)

    def _gather(self, read: Callable[[Archive, Integers], NDArray[Any]]) -> NDArray[Any]:
        def read_group(group: tuple[Archive, Integers | slice]) -> NDArray[Any]:
            return read(group[0], self.rows[group[1]])

        if len(self._groups) == 1:
            return read_group(self._groups[0])
        waits = len(self) > _WHOLE_SET and self._streamed  # a batch's archives were read ahead
        parts = in_parallel(read_group, self._groups) if waits else map(read_group, self._groups)
        values = np.concatenate(list(parts))
        values[np.argsort(self.sources, kind="stable")] = values.copy()
        return values
