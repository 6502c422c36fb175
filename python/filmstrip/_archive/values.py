"""The values in columns of a kind, as arrays, and what makes those of several archives agree."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cached_property
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from filmstrip._archive import maps
from filmstrip._archive.classes import NO_LABEL, ClassError, Classes, renumbered, united
from filmstrip._archive.kinds import INSTANCE_MASKS, MASK, Motion
from filmstrip._archive.reader import Archive
from filmstrip._errors import ArchiveError, DamagedImageError

IS_CROWD = "iscrowd"
"""A column that is computed from `crowds`."""

_CROWD_FIELDS = {"boxes": "box", "box_classes": "class", "area": "area"}
_SAMPLED_MASKS = 32
_samples: WeakKeyDictionary[Archive, list[int]] = WeakKeyDictionary()


class Alignment:
    """What several archives have in common, when they are read as one set.

    Their classes are matched by name, as `merge` matches them: the first archive's ids stay.

    Attributes:
        classes: the names of the labels' ids.
        box_classes: the names of the boxes' ids, where the archives have them.
        keypoint_order: the keypoints' order after a flip, if the archives agree on one.
        changes: a few examples of ids that differ from the stored ones, to tell the user.
    """

    def __init__(self, archives: Sequence[Archive]) -> None:
        self._archives = archives
        self._ids: dict[tuple[str, str], NDArray[np.int64] | None] = {}
        self.changes: list[str] = []
        self.classes = self._unite("label", [each.header.classes for each in archives])
        settings = [each.header.settings for each in archives]
        names = [tuple(each.get("box_classes", ())) for each in settings]
        self.box_classes = self._unite("box_classes", names)
        orders = [each.get("keypoint_order") for each in settings]
        self.keypoint_order: list[int] | None = (
            orders[0] if orders == orders[:1] * len(orders) else None
        )

    def labels(self, archive: Archive, stored: NDArray[Any]) -> NDArray[Any]:
        """Some rows of an archive's column `label`, under the common classes."""
        return renumbered(stored, self._ids.get((archive.fingerprint, "label")), len(self.classes))

    def read(self, archive: Archive, name: str, row: int, with_crowds: bool = False) -> Any:
        """As `read_value`, with the common box classes and the common number of keypoints."""
        values = read_value(archive, name, row, with_crowds)
        if name == "box_classes":
            return renumbered(values, self._ids.get((archive.fingerprint, name)), 0)
        if name == "keypoints" and values.shape[1] < self._points:
            return np.pad(values, ((0, 0), (0, self._points - values.shape[1]), (0, 0)))
        return values

    @cached_property
    def _points(self) -> int:
        return max(_point_count(each) for each in self._archives if "keypoints" in each.columns)

    def _unite(self, column: str, names: list[tuple[str, ...]]) -> tuple[str, ...]:
        if all(each is names[0] or each == names[0] for each in names):
            return names[0]
        own = [Classes(each, str(a.path)) for a, each in zip(self._archives, names, strict=True)]
        try:
            union = united(own)
            for archive, classes in zip(self._archives, own, strict=True):
                check_named(archive, column, classes, union)
                self._ids[archive.fingerprint, column] = union.new_ids(classes)
            self.changes += union.changes(own)[:3]
        except ClassError as error:
            raise ArchiveError(str(error)) from None
        return union.names


def label_values(column: pa.Array | pa.ChunkedArray) -> NDArray[Any]:
    """The column `label` as an array, with a number or a vector for each row."""
    column = column.combine_chunks() if isinstance(column, pa.ChunkedArray) else column
    if pa.types.is_fixed_size_list(column.type):
        return np.asarray(column.flatten()).reshape(len(column), -1)
    return np.asarray(column)


def check_named(archive: Archive, column: str, own: Classes, union: Classes) -> None:
    """Refuses to match an archive's classes with others if its ids have no names."""
    if union.names and not own.names and column in archive.schema.names:
        cells = archive.column(column).combine_chunks()
        values = cells.flatten() if hasattr(cells, "flatten") else cells
        if (values.to_numpy(zero_copy_only=False) != NO_LABEL).any():
            raise ClassError(
                f"the column {column!r} of {archive.path} has no class names to match with {union}"
            )


def mask_ids(archives: Sequence[Archive]) -> list[int]:
    """The ids that the masks use. Formats 1 and 2 do not record them, so a sample stands in."""
    masked = [each for each in archives if "mask" in each.columns]
    recorded = [each.header.settings.get("mask_ids") for each in masked]
    sampled = _sampled_ids(masked[recorded.index(None)]) if None in recorded else []
    return sorted(set(sampled).union(*filter(None, recorded)))


def _sampled_ids(archive: Archive) -> list[int]:
    if (ids := _samples.get(archive)) is None:
        found = set[int]()
        for row in range(0, len(archive), -(-len(archive) // _SAMPLED_MASKS)):
            with suppress(DamagedImageError):  # its batch reports it
                found.update(np.unique(read_value(archive, "mask", row)).tolist())
        ids = _samples[archive] = sorted(found)
    return ids


def _point_count(archive: Archive) -> int:
    """The most keypoints that any object has. The header spares a streamed shard the reading."""
    count: int = archive.header.settings.get("keypoints") or archive.longest_inner_list("keypoints")
    return count


def read_value(archive: Archive, name: str, row: int, with_crowds: bool = False) -> Any:
    """One row's value. `with_crowds` adds the crowd regions after the other objects."""
    crowds = archive.cell("crowds", row) if with_crowds else []
    if name == IS_CROWD:
        return np.repeat([0, 1], [len(archive.cell("box_classes", row)), len(crowds)])
    if name not in archive.columns:  # see `is_per_box`
        count = len(archive.cell("box_classes", row)) + len(crowds)
        entries = [*(archive.cell(name, row) or ()), *[None] * count][:count]
        array = pa.array(entries, archive.schema.field(name).type.value_type)
        return array.to_numpy(zero_copy_only=False, writable=True)
    kind = archive.columns[name].kind
    if kind.decode is not None:
        data = archive.blob(name, row)
        check_claims(archive, name, row, data)
        with _decoding(archive, name, row):
            values = kind.decode(data, tuple(archive.sizes[row].tolist()))
        if not isinstance(values, maps.PackedMasks):
            return values
        count = len(archive.cell("box_classes", row)) + len(crowds)
        return maps.PackedMasks(count, values.planes[: -(-count // 8)])
    cell = archive.cell(name, row)
    if kind.motion is Motion.POINTS:
        longest = archive.longest_inner_list(name)
        points = np.zeros((len(cell) + len(crowds), longest, 3), np.float32)
        for padded, own in zip(points, cell, strict=False):
            padded[: len(own)] = np.reshape(own, (-1, 3))
        return points
    cell += [crowd[_CROWD_FIELDS[name]] for crowd in crowds]
    values = np.array(cell, np.int64 if kind.type.value_type == pa.int64() else np.float32)
    return values.reshape(-1, 4) if kind.motion is Motion.CORNERS else values


def check_claims(archive: Archive, name: str, row: int, data: bytes) -> None:
    """Holds the sizes that a blob claims to those of its row, before memory is taken for them."""
    kind = archive.columns[name].kind
    with _decoding(archive, name, row):
        if kind is MASK:
            size, claimed = tuple(archive.sizes[row].tolist()), maps.png_size(data)
            if claimed != size:
                raise ValueError("it has {}x{} pixels, and the image {}x{}".format(*claimed, *size))
        elif kind is INSTANCE_MASKS:
            columns = (each for each in ("box_classes", "crowds") if each in archive.columns)
            objects = sum(len(archive.cell(each, row)) for each in columns)
            if (masks := maps.mask_count(data)) != objects:
                raise ValueError(f"there are {masks:,} of them, and {objects:,} boxes")


@contextmanager
def _decoding(archive: Archive, name: str, row: int) -> Iterator[None]:
    try:
        yield
    except (OSError, SyntaxError, ValueError, pa.ArrowException) as error:
        raise archive.damaged_image(row, f"its {name} cannot be decoded: {error}") from error
