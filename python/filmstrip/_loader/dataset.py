"""`Dataset`: archives, a transform and a choice of columns."""

from __future__ import annotations

import copy
import inspect
import os
import threading
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cached_property
from types import FunctionType
from typing import Any, NoReturn, Self, SupportsIndex, cast

import numpy as np
import torch
import torch.utils.data
from numpy.typing import ArrayLike

from filmstrip._archive import Archive
from filmstrip._archive.locate import Location, locate
from filmstrip._archive.values import Alignment, mask_ids
from filmstrip._background import in_parallel
from filmstrip._draws import global_draws
from filmstrip._errors import ArchiveError, ArgumentError, WarnOnce, check_choice, warn
from filmstrip._loader import threads
from filmstrip._loader.batch import Group, render_one
from filmstrip._loader.columns import TARGET, Columns, Images, Integers
from filmstrip._loader.detail import check_detail
from filmstrip._loader.streaming.windows import open_for_streaming
from filmstrip._loader.threads import entry_point
from filmstrip._program import Program, compile_transform

_LISTS = ("targets", "samples")  # an entry for each image, made at first use

_warn_once = WarnOnce(across_forks=True)  # torch's workers are new in every epoch
in_own_worker = threading.Event()  # set in the worker processes of filmstrip.DataLoader


class Dataset(torch.utils.data.Dataset[Any]):
    """The images of one archive or several. It stands in for torchvision's `ImageFolder`.

    An item is `(image, *columns)`. Indexing decodes one image on the CPU; `filmstrip.DataLoader`
    does not index, but plans and decodes whole batches.

    Args:
        path: an archive's path or fsspec URL, a glob, or a list of them.
        transform: filmstrip's or torchvision's transforms, or any function of a PIL image.
        target_transform: a function that replaces each item's first column.
        columns: the names of stored columns, or "index" or "homography". With a dict from keys to
            names, in which "image" names the image, items and batches are dicts.
        stream: a budget on the local disk, such as "200GB". Archives are then read from their
            server as they are needed. Without it, each is first copied whole.
        storage_options: fsspec's options for the URLs, such as credentials. Pickles hold them.
        mode: "RGB" or "L", as in PIL: the images that the transform gets. By default the archive's,
            which is "L" only if it was built from Python samples that were all grey.

    Attributes:
        classes, class_to_idx: the names of the labels, as in `ImageFolder`. Those of several
            archives are matched by name, and the first one's ids stay.
        root, filename: the first archive's path.
    """

    __module__ = "filmstrip"

    @entry_point
    def __init__(
        self,
        path: Location | Iterable[Location],
        transform: Callable[..., Any] | None = None,
        target_transform: Callable[[Any], Any] | None = None,
        columns: Sequence[str] | Mapping[Any, str] = ("label",),
        stream: int | str | None = None,
        storage_options: Mapping[str, Any] | None = None,
        mode: str | None = None,
    ) -> None:
        if stream is None:
            self._archives = [Archive(each) for each in locate(path, storage_options)]
        else:
            self._archives = open_for_streaming(path, stream, storage_options)
        self._storage_options = storage_options
        self._starts = np.cumsum([0, *map(len, self._archives)])
        self._chosen: Integers | None = None
        self._labels: Integers | None = None  # by row, if they are not the stored ones
        self._numeric: dict[str, bool] = {}  # what `Images` has found out about the columns
        self._compiled: Program | None = None
        self._alignment = Alignment(self._archives)
        grey = all(archive.header.mode == "L" for archive in self._archives)
        self.mode = ("L" if grey else "RGB") if mode is None else mode
        self.transform = transform
        self.target_transform = target_transform
        columns = (columns,) if isinstance(columns, str) else columns
        self.columns = dict(columns) if isinstance(columns, Mapping) else tuple(columns)
        names = self.columns.values() if isinstance(self.columns, dict) else self.columns
        if not all(isinstance(name, str) for name in names):
            raise ArgumentError(
                f"columns holds names, and cannot be nested: {columns!r:.120}. "
                "For another form of batch, give the loader a collate_fn"
            )
        wanted = self._columns()

        first = self._archives[0]
        self.filename = self.root = str(first.path)
        self.classes = list(self._alignment.classes)
        self.class_to_idx = {name: number for number, name in enumerate(self.classes)}
        for archive in self._archives:
            wanted.check_stored(archive)
            if Columns.of(self.columns, archive) != wanted:
                raise ArchiveError(
                    f"{archive.path} and {first.path} differ in the kinds or scales of "
                    f"{wanted.names}"
                )
        if target_transform is not None and not (callable(target_transform) and wanted.names):
            raise ArgumentError(
                f"target_transform must be a function of the first column, not "
                f"{target_transform!r} with columns={self.columns}"
            )
        self._group()
        if changes := self._alignment.changes:
            warn(
                "the archives' classes are matched by name, which changes class ids, such as "
                + ", ".join(changes[:3])
            )
        threads.creators.add(threading.current_thread())

    def __len__(self) -> int:
        return int(self._starts[-1]) if self._chosen is None else len(self._chosen)

    @entry_point
    def __getitem__(self, index: SupportsIndex) -> Any:
        if isinstance(index, slice):
            raise ArgumentError(f"a dataset takes one index, not {index}: use subset(range(...))")
        _warn_in_stock_worker()
        image = self._images(checked_indices([_on_host(index)], len(self)))
        group = self._group()
        check_detail(group, image, _warn_once)
        values = render_one(group, image, global_draws())
        if self.target_transform is not None:
            values[TARGET] = self.target_transform(values[group.columns.names[0]])
        return group.columns.arrange(values)

    @cached_property
    def targets(self) -> list[Any]:
        """Each image's label, or -1 where it has none."""
        labels = self._columns().stored("label", self._images(np.arange(len(self))))
        return self._guarded("targets", labels if isinstance(labels, list) else labels.tolist())

    @cached_property
    def samples(self) -> list[tuple[str, Any]]:
        """Each image's name, under `root`, and its label."""
        return self._guarded("samples", list(zip(self._paths(), self.targets, strict=True)))

    @property
    def imgs(self) -> list[tuple[str, Any]]:
        """`ImageFolder`'s other name for `samples`."""
        return self.samples

    @property
    def keypoint_order(self) -> list[int] | None:
        """The keypoints' order after a flip, for `RandomHorizontalFlip(keypoint_order=...)`."""
        order = self._alignment.keypoint_order
        return None if order is None else list(order)

    @property
    def box_classes(self) -> list[str]:
        """The names of the boxes' classes, by id. An id without a name has an empty one."""
        return [name or "" for name in self._alignment.box_classes]

    def subset(self, indices: ArrayLike) -> Self:
        """An independent dataset of the images at these indices, or where a mask is true."""
        indices = np.asarray(_on_host(indices))
        if indices.dtype == np.bool_ and indices.shape == (len(self),):
            indices = np.flatnonzero(indices)
        view, indices = copy.copy(self), checked_indices(indices, len(self))
        view._chosen = self._images(indices).indices
        for name in vars(view).keys() & _LISTS:
            setattr(view, name, [getattr(self, name)[index] for index in indices])
        return view

    def with_transform(self, transform: Callable[..., Any] | None) -> Self:
        """An independent dataset of the same images, with another transform."""
        view = copy.copy(self)
        view.transform = transform
        view._group()
        return view

    def __setattr__(self, name: str, value: Any) -> None:
        if name in (*_LISTS, "imgs") and not _subclass_reads(type(self), name):
            _refuse_edit(name)
        super().__setattr__(name, value)

    def __getstate__(self) -> dict[str, Any]:
        """Leaves out the lists, which are large, unless a subclass may have changed them."""
        dropped = [name for name in _LISTS if not _subclass_reads(type(self), name)]
        state = {name: value for name, value in vars(self).items() if name not in dropped}
        return state | {"_compiled": None, "_alignment": None, "_numeric": {}}

    def __setstate__(self, state: dict[str, Any]) -> None:
        """Also fills in what the pickles of earlier releases lack."""
        later = {"_labels": None, "_storage_options": None, "mode": "RGB"}
        vars(self).update(later | state)
        self._alignment, self._numeric = Alignment(self._archives), {}

    def __copy__(self) -> Self:
        view = object.__new__(type(self))
        vars(view).update(self.__getstate__(), _alignment=self._alignment)
        return view

    def __repr__(self) -> str:
        where = self.root if len(self._archives) == 1 else f"{len(self._archives)} archives"
        return f"{type(self).__name__}({where}: {len(self)} images, {len(self.classes)} classes)"

    def _columns(self) -> Columns:
        return Columns.of(self.columns, self._archives[0], self._alignment, self._labels)

    def _names(self) -> list[str]:
        """Each image's name in its archive."""
        columns = in_parallel(lambda archive: archive.column("name").to_pylist(), self._archives)
        names = [name for column in columns for name in column]
        return [names[row] for row in self._images(np.arange(len(self))).indices.tolist()]

    def _paths(self) -> list[str]:
        return [f"{self.root}{os.sep}{name}" for name in self._names()]

    def _guarded(self, name: str, entries: list[Any]) -> list[Any]:
        return entries if _subclass_reads(type(self), name) else _ReadOnlyList(name, entries)

    def _images(self, indices: Integers) -> Images:
        if self._chosen is not None:
            indices = self._chosen[indices]
        sources = np.searchsorted(self._starts, indices, side="right") - 1
        rows = indices - self._starts[sources]
        return Images(self._archives, sources, rows, indices, self._numeric)

    def _group_key(self) -> object:
        """Datasets with equal keys can share a group, and so be rendered in one request."""
        renumbered = id(self._alignment) if self._alignment.changes else None
        return (
            id(self.transform),
            id(self.target_transform),
            self.mode,
            renumbered,
            id(self._labels),
        )

    def _group(self, archives: Sequence[Archive] = ()) -> Group:
        """How the samples are made, among these archives or else its own.

        The transform is compiled again if it has changed.
        """
        check_choice("mode", self.mode, ("RGB", "L"))
        columns = self._columns()
        self._compiled = compile_transform(
            self.transform,
            columns.moving,
            mode=self.mode,
            mask_ids=mask_ids(archives or self._archives) if "mask" in columns.names else None,
            homography="homography" in columns.names,
            previous=self._compiled,
        )
        return Group(self._compiled, columns, self.target_transform)


def _subclass_reads(kind: type[Dataset], name: str) -> bool:
    """Whether an edit of this list can change an item: only if a subclass's own methods use it."""
    methods = (
        inspect.unwrap(getattr(method, "fget", None) or cast(FunctionType, method))
        for base in kind.__mro__
        if base not in Dataset.__mro__
        for key, method in vars(base).items()
        if key != "__init__" and isinstance(method, FunctionType | property)
    )
    names = {name, "imgs"} if name == "samples" else {name}
    functions = (each for each in methods if isinstance(each, FunctionType))
    used = any(names & set(each.__code__.co_names) for each in functions)
    return used and kind.__getitem__ is not Dataset.__getitem__


def _refuse_edit(name: str) -> NoReturn:
    raise ArgumentError(
        f"editing {name} would change no item: use subset() to choose images, or "
        "target_transform to change labels"
    )


class _ReadOnlyList(list[Any]):
    """A list that refuses edits. Its copies and pickles are plain lists."""

    def __init__(self, name: str, entries: list[Any]) -> None:
        super().__init__(entries)
        self._name = name

    def __reduce_ex__(self, protocol: SupportsIndex) -> tuple[Any, ...]:
        return list, (list(self),)

    def _refuse(self, *args: Any, **kwargs: Any) -> NoReturn:
        _refuse_edit(self._name)

    __setitem__ = __delitem__ = __iadd__ = __imul__ = _refuse
    append = clear = extend = insert = pop = remove = reverse = sort = _refuse


def _on_host(indices: Any) -> Any:
    """A batch's "index" column is on the loader's device, where NumPy cannot read it."""
    return indices.cpu() if isinstance(indices, torch.Tensor) else indices


def checked_indices(indices: Any, length: int) -> Integers:
    """Indices into a sequence, with negative ones counted from its end."""
    array = np.asarray(_on_host(indices))
    if array.ndim != 1 or (array.size and array.dtype.kind not in "iu"):
        raise ArgumentError(f"images are chosen by integers, not by {indices!r:.80}")
    array = array.astype(np.int64)  # a copy: the caller may shuffle its own
    low, high = (array.min(), array.max()) if array.size else (0, -1)
    if low < -length or high >= length:
        raise IndexError(f"index {high if high >= length else low} is outside {length} images")
    return array % length if low < 0 else array


def _warn_in_stock_worker() -> None:
    worker = torch.utils.data.get_worker_info()
    if worker and worker.id == 0 and not in_own_worker.is_set():
        _warn_once(
            "torch's DataLoader decodes this dataset an image at a time, which is the slow way: "
            "filmstrip.DataLoader takes the same keyword arguments"
        )
