"""`Catalog`: sees through Subset, ConcatDataset and wrappers, to archives and their rows."""

from __future__ import annotations

import gc
import hashlib
from collections.abc import Callable, Iterator, Sized
from functools import cached_property, partial
from itertools import pairwise
from types import FunctionType, ModuleType
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from torch.utils.data import ConcatDataset, DataLoader, Subset
from torch.utils.data import Dataset as TorchDataset

from filmstrip._archive import Archive
from filmstrip._errors import ArgumentError
from filmstrip._loader.columns import Columns, Images, Integers
from filmstrip._loader.dataset import Dataset, checked_indices
from filmstrip._loader.streaming.windows import Placement

_Rows = range | Integers
"""Each sample's row, counted through the archives of all the catalog's datasets."""

_KNOWN = (Dataset, Subset, ConcatDataset)
_WRAPPER_DEPTH = 4
_FEW = 32  # a longer list is a table of samples, unless it starts with a dataset
_NOT_SEARCHED = (str, int, float, type, ModuleType, DataLoader)
_CHUNK = 2**18


class _Span(NamedTuple):
    """The rows of one archive of one dataset, among the catalog's rows."""

    start: int
    source: int  # the archive's place in `archives`
    dataset_start: int
    dataset: int  # its place in `datasets`


class Catalog:
    """Any dataset, flattened. Making one is cheap: a Subset's indices are read at first use.

    A wrapper is a dataset whose own `__getitem__` must run for each sample. Which image one of its
    indices stands for is a guess, which may only steer what is fetched early.

    Attributes:
        datasets: the filmstrip datasets in it, as far as a look at a wrapper's attributes finds.
        archives: theirs, each once. If `copy` is given, it is read in place of its original.
        direct: the fingerprints of those that no wrapper keeps deeper than in an attribute.
        wrapper: the name of the first wrapper's class, if there is one.
        foreign: the same, among the wrappers that are no subclass of `Dataset`.
    """

    def __init__(self, dataset: Any, copy: Archive | None = None) -> None:
        self.dataset, self._copy = dataset, copy
        self.datasets: list[Dataset] = []
        self.archives: list[Archive] = []
        self.direct: dict[str, None] = {}
        self.wrapper: str | None = None
        self.foreign: str | None = None
        self._sources: dict[str, int] = {}  # by fingerprint, an archive's place in `archives`
        self._numeric: dict[str, bool] = {}
        self._spans: list[_Span] = []
        self._end = 0
        self._find_rows = self._walk(dataset, _WRAPPER_DEPTH, direct=True)
        self._table = np.array(self._spans, np.int64).reshape(-1, 4).T.copy()

    def __len__(self) -> int:
        return len(self.dataset)

    @cached_property
    def columns(self) -> Columns:
        """The columns of the items. A wrapper is likely to keep those of its first dataset."""
        if not self.wrapper and not self._columns_agree:
            first = self.datasets[0]
            other = next(each for each in self.datasets if each._columns() != first._columns())
            raise ArgumentError(
                "the parts of a ConcatDataset need the same columns, not "
                f"{first.columns} and {other.columns}"
            )
        return self.datasets[0]._columns() if self.datasets else Columns()

    @property
    def can_locate(self) -> bool:
        """Whether `find` works. Only a wrapper can join parts that have different columns."""
        return self._find_rows is not None and self._columns_agree

    def read_indices(self) -> None:
        """Takes each Subset's indices as they are now, and raises if one is out of range."""
        len(self.rows)

    @cached_property
    def rows(self) -> _Rows:
        assert self._find_rows is not None
        return self._find_rows()

    @cached_property
    def digest(self) -> str:
        """A hash of which image each index stands for. Saved states hold it."""
        digest = hashlib.sha256()
        for start in range(0, len(self.rows), _CHUNK):
            images = self.images(np.arange(start, min(start + _CHUNK, len(self.rows))))
            digest.update((images.sources << 48 | images.rows).astype("<i8").tobytes())
        return digest.hexdigest()

    def find(self, indices: ArrayLike) -> tuple[Integers, Images]:
        """Each index's place in `datasets`, and the images."""
        rows = _take(self.rows, indices)
        spans = np.searchsorted(self._table[0], rows, side="right") - 1
        starts, sources, dataset_starts, datasets = self._table[:, spans]
        images = Images(self.archives, sources, rows - starts, rows - dataset_starts, self._numeric)
        return datasets, images

    def images(self, indices: ArrayLike) -> Images:
        return self.find(indices)[1]

    def placement(self) -> Placement:
        """Where the samples are stored. What cannot be located counts as one whole archive."""
        if not self.can_locate:
            return [len(self)]
        if not isinstance(self.rows, range):
            return self.images(np.arange(len(self.rows)))
        return [len(self.archives[span.source]) for span in self._spans if span.start in self.rows]

    @cached_property
    def _columns_agree(self) -> bool:
        return all(a == b for a, b in pairwise(each._columns() for each in self.datasets))

    def _walk(self, dataset: Any, depth: int, direct: bool) -> Callable[[], _Rows] | None:
        """Notes what a dataset holds. Gives a function for its rows, if they can be told."""
        kind = _acts_as(dataset)
        if kind is Subset:
            inner = self._walk(dataset.dataset, depth, direct)
            return partial(_subset_rows, inner, dataset) if inner else None
        if kind is ConcatDataset:
            parts = [self._walk(part, depth, direct) for part in dataset.datasets]
            return partial(_joined_rows, parts, dataset) if all(parts) else None
        if kind is None:
            self.wrapper = self.wrapper or type(dataset).__name__
        if isinstance(dataset, Dataset):
            return partial(_own_rows, self._add(dataset, direct), dataset._chosen)
        self.foreign = self.foreign or type(dataset).__name__
        guess = None
        for held, is_attribute in _held_by(dataset) if depth else ():
            rows = self._walk(held, depth - 1, direct and is_attribute)
            if not guess and is_attribute and _has_same_length(held, dataset):
                guess = rows
        return guess

    def _add(self, dataset: Dataset, direct: bool) -> range:
        """Gives the rows that the dataset's archives get."""
        first = self._end
        for archive in dataset._archives:
            source = self._sources.setdefault(archive.fingerprint, len(self.archives))
            if source == len(self.archives):
                copied = self._copy is not None and self._copy.fingerprint == archive.fingerprint
                self.archives.append(self._copy if self._copy and copied else archive)
            if direct:
                self.direct[archive.fingerprint] = None
            self._spans.append(_Span(self._end, source, first, len(self.datasets)))
            self._end += len(archive)
        self.datasets.append(dataset)
        return range(first, self._end)


def _acts_as(dataset: object) -> type | None:
    """The known class that a dataset acts as; None if code of the user's would be bypassed."""
    for known in _KNOWN:
        if isinstance(dataset, known):
            methods = ("__getitem__", "__getitems__")
            same = all(getattr(type(dataset), m, None) is getattr(known, m, None) for m in methods)
            return known if same else None
    return None


def _held_by(holder: object) -> Iterator[tuple[Any, bool]]:
    """What an object holds that may hold a dataset, and whether that is an indexable attribute."""
    if isinstance(holder, list | tuple | dict):
        entries = holder.values() if isinstance(holder, dict) else holder
        if len(entries) <= _FEW or isinstance(next(iter(entries)), TorchDataset):
            yield from ((each, False) for each in entries if not isinstance(each, _NOT_SEARCHED))
    for value in getattr(holder, "__dict__", {}).values():
        if not isinstance(value, _NOT_SEARCHED):
            yield value, hasattr(value, "__getitem__") and hasattr(value, "__dict__")
    if isinstance(holder, FunctionType):
        yield from ((each, False) for each in gc.get_referents(*holder.__closure__ or ()))
    elif getattr(type(holder), "__slots__", None):
        held = gc.get_referents(holder)
        yield from ((each, False) for each in held if not isinstance(each, _NOT_SEARCHED))


def _has_same_length(held: Any, wrapper: object) -> bool:
    known = isinstance(held, _KNOWN) and isinstance(held, Sized)
    return known and isinstance(wrapper, Sized) and len(held) == len(wrapper)


def _take(rows: _Rows, indices: ArrayLike) -> Integers:
    checked = checked_indices(indices, len(rows))
    return checked + rows.start if isinstance(rows, range) else rows[checked]


def _own_rows(rows: range, chosen: Integers | None) -> _Rows:
    return rows if chosen is None else chosen + rows.start


def _subset_rows(inner: Callable[[], _Rows], subset: Any) -> _Rows:
    return _take(inner(), subset.indices)


def _joined_rows(parts: list[Any], joined: Any) -> _Rows:
    lengths = np.diff([0, *joined.cumulative_sizes])
    rows = [part()[:length] for part, length in zip(parts, lengths, strict=True)]
    ranges = [each for each in rows if isinstance(each, range)]
    if len(ranges) == len(rows) and all(a.stop == b.start for a, b in pairwise(ranges)):
        return range(ranges[0].start, ranges[-1].stop)
    return np.concatenate([np.arange(r.start, r.stop) if isinstance(r, range) else r for r in rows])
