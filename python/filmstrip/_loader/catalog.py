"""Sees through `Subset` and `ConcatDataset` to the archives and rows that indices stand for."""

from __future__ import annotations

import hashlib
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from torch.utils.data import ConcatDataset, Subset
from torch.utils.data import Dataset as TorchDataset

from filmstrip._archive import Archive
from filmstrip._errors import ArgumentError
from filmstrip._loader.dataset import Dataset, checked_indices
from filmstrip._loader.render.images import Images, Integers

Resolver = Callable[[Integers], Integers]
"""Gives four rows, with a column for each index: part, archive, row and "index" column."""

_CHUNK = 2**18


def _kind(dataset: object) -> type | None:
    """The known class that a dataset acts as; None if code of the user's would be bypassed."""
    for known in (Dataset, Subset, ConcatDataset):
        if isinstance(dataset, known):
            methods = ("__getitem__", "__getitems__")
            same = all(getattr(type(dataset), m, None) is getattr(known, m, None) for m in methods)
            return known if same else None
    return None


def leaves(dataset: Any) -> Iterator[Any]:
    """The datasets inside any nest of `Subset` and `ConcatDataset`."""
    if _kind(dataset) is Subset:
        yield from leaves(dataset.dataset)
    elif _kind(dataset) is ConcatDataset:
        for part in dataset.datasets:
            yield from leaves(part)
    else:
        yield dataset


def find_wrapper(dataset: Any) -> str | None:
    """The name of the first class whose own `__getitem__` must run for each sample."""
    return next((type(leaf).__name__ for leaf in leaves(dataset) if not _kind(leaf)), None)


def archives_within(dataset: Any, depth: int = 4, in_lists: bool = False) -> Iterator[Archive]:
    """A dataset's archives, as far as a look at a wrapper's attributes finds them.

    Saved states name those that are found without `in_lists`.
    """
    for leaf in leaves(dataset):
        if isinstance(leaf, Dataset):
            yield from leaf._archives
        elif depth:
            values = getattr(leaf, "__dict__", {}).values()
            for value in chain.from_iterable(map(_listed, values)) if in_lists else values:
                if hasattr(value, "__getitem__") and hasattr(value, "__dict__"):
                    yield from archives_within(value, depth - 1, in_lists)


def _listed(value: Any) -> Iterable[Any]:
    """What a list, tuple or dict of datasets holds. Its first entry shows if it is one."""
    if not isinstance(value, list | tuple | dict):
        return [value]
    entries = value.values() if isinstance(value, dict) else value
    return entries if isinstance(next(iter(entries), None), TorchDataset) else ()


def unwrapped(dataset: Any) -> Any:
    """A dataset without wrappers that probably has the same images at the same indices, or None.

    It is a guess, so it may only steer what is fetched early.
    """
    if not find_wrapper(dataset):
        return dataset
    if _kind(dataset) is Subset:
        inner = unwrapped(dataset.dataset)
        return inner and Subset(inner, dataset.indices)
    if _kind(dataset) is ConcatDataset:
        parts = list(map(unwrapped, dataset.datasets))
        return _if_alike(ConcatDataset(parts)) if all(parts) else None
    if isinstance(dataset, Dataset):
        held: list[Any] = [Dataset.__new__(Dataset)]
        vars(held[0]).update(vars(dataset))
    else:
        values = getattr(dataset, "__dict__", {}).values()
        held = [each for each in values if isinstance(each, Dataset | Subset | ConcatDataset)]
    found = (inner for inner in map(unwrapped, held) if inner and len(inner) == len(dataset))
    return _if_alike(next(found, None))


def _if_alike(dataset: Any) -> Any:
    """Only a wrapper can join parts that have different columns."""
    layouts = [leaf._layout for leaf in leaves(dataset)] if dataset else []
    return dataset if all(each == layouts[0] for each in layouts) else None


class Catalog:
    """A dataset without wrappers, flattened.

    Attributes:
        parts: the filmstrip datasets in it.
        archives: theirs, each once. If `copy` is given, it is read in place of its original.
    """

    def __init__(self, dataset: Any, copy: Archive | None = None) -> None:
        self.parts: list[Dataset] = []
        self.archives: list[Archive] = []
        self._dataset = dataset
        self._copy = copy
        self._sources: dict[str, int] = {}
        self._numeric: dict[str, bool] = {}
        self._length = len(dataset)
        self._resolve = self._resolver(dataset)
        self.layout = self.parts[0]._layout
        for part in self.parts:
            if part._layout != self.layout:
                raise ArgumentError(
                    "the parts of a ConcatDataset need the same columns, not "
                    f"{self.parts[0].columns} and {part.columns}"
                )

    def __len__(self) -> int:
        return self._length

    def __reduce__(self) -> tuple[Any, ...]:
        return Catalog, (self._dataset, self._copy)

    @cached_property
    def digest(self) -> str:
        """A hash of which image each index stands for. Saved states hold it."""
        digest = hashlib.sha256()
        for start in range(0, len(self), _CHUNK):
            _, sources, rows, _ = self._resolve(np.arange(start, min(start + _CHUNK, len(self))))
            digest.update((sources << 48 | rows).astype("<i8").tobytes())
        return digest.hexdigest()

    def find(self, indices: ArrayLike) -> tuple[Integers, Images]:
        """Each index's place in `parts`, and the images."""
        parts, sources, rows, stored = self._resolve(checked_indices(indices, len(self)))
        return parts, Images(self.archives, sources, rows, stored, self._numeric)

    def _source(self, archive: Archive) -> int:
        if archive.fingerprint not in self._sources:
            self._sources[archive.fingerprint] = len(self.archives)
            copied = self._copy and self._copy.fingerprint == archive.fingerprint
            self.archives.append(self._copy if self._copy and copied else archive)
        return self._sources[archive.fingerprint]

    def _resolver(self, dataset: Any) -> Resolver:
        if _kind(dataset) is Subset:
            inner = self._resolver(dataset.dataset)
            chosen = checked_indices(dataset.indices, len(dataset.dataset))
            return lambda indices: inner(chosen[indices])
        if _kind(dataset) is ConcatDataset:
            resolvers = [self._resolver(part) for part in dataset.datasets]
            return _concatenated(resolvers, np.array([0, *dataset.cumulative_sizes]))
        part = len(self.parts)
        self.parts.append(dataset)
        sources = np.array([self._source(archive) for archive in dataset._archives])

        def resolve(indices: Integers) -> Integers:
            images = dataset._images(indices)
            parts = np.full(len(indices), part)
            return np.array([parts, sources[images.sources], images.rows, images.indices])

        return resolve


def _concatenated(resolvers: list[Resolver], starts: Integers) -> Resolver:
    def resolve(indices: Integers) -> Integers:
        members = np.searchsorted(starts, indices, side="right") - 1
        found = np.empty((4, len(indices)), np.int64)
        for member in set(members.tolist()):
            at = members == member
            found[:, at] = resolvers[member](indices[at] - starts[member])
        return found

    return resolve
