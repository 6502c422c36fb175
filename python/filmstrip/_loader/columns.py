"""Which columns an item has, and their stored values for some images."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np
import pyarrow as pa
import torch
from numpy.typing import NDArray
from pyarrow import types
from torch import Tensor

from filmstrip import _core
from filmstrip._archive import Archive
from filmstrip._archive.format import COMPUTED_COLUMNS
from filmstrip._archive.kinds import CROWDS, PER_BOX, TILES, Column, Motion, bookkeeping, is_per_box
from filmstrip._archive.remote.streaming import fetch_rows
from filmstrip._archive.rows import read_cells
from filmstrip._archive.values import IS_CROWD, Alignment
from filmstrip._background import in_parallel
from filmstrip._errors import ArgumentError, DamagedImageError

Integers = NDArray[np.int64]

Convert = Callable[[Archive, NDArray[Any]], NDArray[Any]]

Values = dict[str, Any]
"""A batch, or one sample, by column. The pixels are under "image"."""

TARGET = "<target>"
"""In `Values`, what a transform has made of the first column. It is delivered in its place."""

# Users count pixel centres as whole numbers, and a plan counts pixel edges so.
TO_CENTRES = np.array([[1, 0, -0.5], [0, 1, -0.5], [0, 0, 1]])
TO_EDGES = np.array([[1, 0, 0.5], [0, 1, 0.5], [0, 0, 1]])

_PYTHON_SCALARS = (torch.int64, torch.float64, torch.bool)
_WHOLE_SET = 2**12  # more images than a batch has


@dataclass(frozen=True)
class Columns:
    """The entries of a dataset's items. In the loader they are `Values`, until `arrange`.

    Attributes:
        entries: each entry's column, with "image" among them.
        keys: each entry's key, if items are dicts.
        moving: the columns that the transform must move. All others come as they are stored.
        alignment: gives the class ids of several archives one meaning.
        labels: by row, through all the dataset's archives, ids in place of the stored labels.
    """

    entries: tuple[str, ...] = ("image",)
    keys: tuple[Hashable, ...] = ()
    moving: tuple[Column, ...] = ()
    alignment: Any = field(default=None, compare=False)
    labels: Integers | None = field(default=None, compare=False)

    @classmethod
    def of(
        cls,
        given: Sequence[str] | Mapping[Any, str],
        archive: Archive,
        alignment: Alignment | None = None,
        labels: Integers | None = None,
    ) -> Columns:
        """Reads a dataset's `columns` argument."""
        if not isinstance(given, Mapping):
            if "image" in given:
                raise ArgumentError(
                    "'image' is always an item's first entry: leave it out of columns"
                )
            entries, keys = ("image", *given), ()
        elif list(given.values()).count("image") == 1:
            entries, keys = tuple(given.values()), tuple(given)
        else:
            raise ArgumentError(
                "a dict of columns needs exactly one key for 'image', as in "
                f"{{'pixel_values': 'image', 'labels': 'label'}}, not {given!r:.120}"
            )
        movable = _movable_columns(archive)
        wanted = [name for name in entries if name in movable]
        if any(movable[name].kind.per_box for name in wanted):
            wanted += ["boxes", "box_classes"]
        moving = tuple(movable[name] for name in dict.fromkeys(wanted))
        return cls(entries, keys, moving, alignment, labels)

    @cached_property
    def names(self) -> tuple[str, ...]:
        """The entries beside the image."""
        return tuple(name for name in self.entries if name != "image")

    @cached_property
    def further_images(self) -> list[Column]:
        """The moving columns that the core renders, as it does the image."""
        return [each for each in self.moving if each.kind.motion is Motion.PIXELS]

    @cached_property
    def annotations(self) -> list[str]:
        """The moving columns that are no images: maps, boxes and what goes with boxes."""
        return [each.name for each in self.moving if each not in self.further_images]

    @cached_property
    def per_view(self) -> set[str]:
        """The columns that depend on the transform. Under MultiView each is a list of views."""
        return {"image", "homography", *(each.name for each in self.moving)}

    @cached_property
    def ragged(self) -> set[str]:
        """The columns whose samples differ in length, so that a batch is a list of them."""
        return {each.name for each in self.moving if each.kind.per_box}

    @property
    def image_and_target_keys(self) -> list[Hashable]:
        """The keys of the image and of the first column, if items are dicts."""
        if not self.keys:
            return []
        return [self.keys[self.entries.index(name)] for name in ("image", *self.names[:1])]

    def check_stored(self, archive: Archive) -> None:
        """Raises ArgumentError if an archive lacks one of the columns."""
        hidden = bookkeeping(archive.columns)
        hidden |= {name for name, each in archive.columns.items() if each.kind is CROWDS}
        stored = (name for name in archive.schema.names if name not in hidden)
        known = dict.fromkeys([*stored, *_movable_columns(archive), *COMPUTED_COLUMNS])
        for name in self.names:
            if name not in known:
                raise ArgumentError(
                    f"{archive.path} has no column {name!r}, only: {', '.join(known)}"
                )

    def read(self, name: str, archive: Archive, row: int) -> Any:
        """One image's stored value of an annotation."""
        with_crowds = IS_CROWD in self.annotations and name in self.ragged
        return self.alignment.read(archive, name, row, with_crowds)

    def stored(self, name: str, images: Images) -> Tensor | list[Any]:
        """A column that does not move, for some images: a tensor if it is numeric, else a list."""
        if name == "label" and self.labels is not None:
            return torch.from_numpy(self.labels[images.indices])
        return images.column(name, self.alignment.labels if name == "label" else None)

    def delivered(self, values: Values) -> list[str]:
        """The name under which these values hold each entry."""
        entries = list(self.entries)
        if TARGET in values:
            entries[entries.index(self.names[0])] = TARGET
        return entries

    def arrange(self, values: Values, form: type = tuple) -> Any:
        """An item or a batch as the user gets it: a dict, or else a `form`."""
        entries = [values[name] for name in self.delivered(values)]
        return dict(zip(self.keys, entries, strict=True)) if self.keys else form(entries)


def _movable_columns(archive: Archive) -> dict[str, Column]:
    """An archive's columns that follow the transform, under the names that a dataset asks by."""
    columns = {
        name: each
        for name, each in archive.columns.items()
        if name != TILES and each.kind is not CROWDS
    }
    if "crowds" in archive.columns and IS_CROWD not in archive.schema.names:
        columns[IS_CROWD] = Column(IS_CROWD, PER_BOX)
    if "boxes" in columns:
        for name in filter(is_per_box, archive.schema.names):
            if name not in columns and types.is_list(archive.schema.field(name).type):
                columns[name] = Column(name, PER_BOX)
    return columns


def sample_of(column: Tensor | Sequence[Any], sample: int) -> Any:
    """One sample's value. A number comes as Python's own, where that collates to the same type."""
    if isinstance(column, Tensor) and column.ndim == 1:
        return column[sample].item() if column.dtype in _PYTHON_SCALARS else column.numpy()[sample]
    return column[sample]


@dataclass
class Images:
    """Some images of some archives."""

    archives: Sequence[Archive]
    sources: Integers  # each image's place in `archives`
    rows: Integers  # in its archive
    indices: Integers  # its row, counted through all the archives of its dataset
    numeric: dict[str, bool] = field(default_factory=dict)  # what is known of `archives`' columns
    _known_groups: list[tuple[Archive, Integers | slice]] | None = None

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, which: slice | Integers | NDArray[np.bool_]) -> Images:
        chosen = self.sources[which], self.rows[which], self.indices[which]
        return Images(self.archives, *chosen, self.numeric)

    def archive_of(self, sample: int) -> Archive:
        return self.archives[int(self.sources[sample])]

    def describe(self, sample: int) -> str:
        return self.archive_of(sample).describe(int(self.rows[sample]))

    def damaged(self, sample: int, cause: str) -> DamagedImageError:
        return self.archive_of(sample).damaged_image(int(self.rows[sample]), cause)

    def places(self) -> list[tuple[Archive, int]]:
        """Each image's archive and row."""
        pairs = zip(self.sources.tolist(), self.rows.tolist(), strict=True)
        return [(self.archives[source], row) for source, row in pairs]

    def sizes(self, column: str = TILES) -> NDArray[np.int32]:
        """Each image's stored (width, height)."""
        return self._gather(lambda archive, rows: archive.tiles_of(column).sizes[rows])

    def source_sizes(self) -> NDArray[Any]:
        """The (width, height) of the files that they were built from."""
        return np.column_stack([self.numbers("source_width"), self.numbers("source_height")])

    def tiles(self, column: str) -> tuple[list[_core.TileSource], list[_core.Piece | None]]:
        """What the core reads each image by. It fetches those that are streamed."""
        if len(self._groups) == 1:
            sources = [self._groups[0][0].tiles_of(column)] * len(self)
        else:
            sources = [archive.tiles_of(column) for archive, _ in self.places()]
        return sources, fetch_rows(self.places(), column) if self._streamed else []

    def numbers(self, name: str, convert: Convert | None = None) -> NDArray[Any]:
        """A numeric column as one array, with each archive's part put through `convert`."""

        def read(archive: Archive, rows: Integers) -> NDArray[Any]:
            values = _numbers(archive, name, rows)
            return values if convert is None else convert(archive, values)

        return self._gather(read)

    def is_numeric(self, name: str) -> bool:
        """Whether a column fits one tensor, with no nulls in any of the archives."""
        if name not in self.numeric:
            shapes = {_shape_of_numbers(each, name) for each in self.archives}
            fits = len(shapes) == 1 and None not in shapes
            if fits and name != "label":  # which is never null. Older formats are slow to tell
                fits = not any(in_parallel(lambda each: each.has_nulls(name), self.archives))
            self.numeric[name] = fits
        return self.numeric[name]

    def column(self, name: str, convert: Convert | None = None) -> Tensor | list[Any]:
        """A column that the warp does not touch: one tensor if it is numeric, else a list."""
        if name == "index":
            return torch.from_numpy(self.indices.copy())
        if self.is_numeric(name):
            return torch.from_numpy(self.numbers(name, convert))
        return read_cells(self.places(), name)

    def to_source(self, homographies: NDArray[np.float64]) -> torch.Tensor:
        """Carries maps to the stored images on to their files, with pixel centres whole numbers."""
        outward = np.tile(TO_CENTRES, (len(self), 1, 1))
        outward[:, (0, 1), (0, 1)] = self.source_sizes() / self.sizes()
        return torch.from_numpy((outward @ homographies @ TO_EDGES).astype(np.float32))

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
        return any(archive.file.source is None for archive, _ in self._groups)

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


def _shape_of_numbers(archive: Archive, name: str) -> tuple[int, ...] | None:
    """The shape of one value, if a column's type fits a tensor: numbers, or fixed rows of them."""
    kind, shape = archive.schema.field(name).type, tuple[int, ...]()
    if types.is_fixed_size_list(kind):
        kind, shape = kind.value_type, (kind.list_size,)
    numeric = types.is_integer(kind) or types.is_floating(kind) or types.is_boolean(kind)
    return shape if numeric and kind != pa.uint64() else None


def _numbers(archive: Archive, name: str, rows: Integers) -> NDArray[Any]:
    if types.is_fixed_size_list(kind := archive.schema.field(name).type):
        cells = [archive.cell(name, row) for row in rows.tolist()]
        values = np.array(pa.array(cells, kind).flatten()).reshape(-1, kind.list_size)
    else:
        values = archive.array(name)[rows]
    return values.astype(np.int64, copy=False) if values.dtype.kind in "iu" else values
