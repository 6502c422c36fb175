"""Python objects as sources: any dataset or iterable of images, pairs or dicts."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator, Mapping, Sized
from dataclasses import replace
from typing import Any

import numpy as np

from filmstrip._builder.items import File, Item, Missing, Source, whole_file
from filmstrip._builder.notes import Notes
from filmstrip._builder.options import Options
from filmstrip._builder.sources.rows import Roles, find_image_column, named_classes, to_item
from filmstrip._builder.sources.tables import feature_classes
from filmstrip._errors import ArgumentError


def open_dataset(dataset: Any, options: Options) -> Source:
    title = f"the {type(dataset).__name__}"
    length = len(dataset) if isinstance(dataset, Sized) else None
    # torch's IterableDataset inherits a __getitem__ that only raises.
    streams = any(kind.__name__ == "IterableDataset" for kind in type(dataset).__mro__)
    indexed = length is not None and hasattr(dataset, "__getitem__") and not streams
    if isinstance(dataset, bytes | Mapping) or not (indexed or isinstance(dataset, Iterable)):
        raise ArgumentError(
            f"source must be a path, or a dataset or iterable of images, not {dataset!r:.60}"
        )
    files = _file_names(dataset, length)

    def item_of(index: int, sample: object) -> Item:
        return _to_item(sample, files[index] if files else None, index, options)

    def item_at(index: int) -> Item:
        try:
            sample = dataset[index]
        except OSError as error:  # what image libraries raise for a damaged file
            return Item(files[index] if files else str(index), Missing(str(error)))
        return item_of(index, sample)

    def items(notes: Notes) -> Iterator[Item]:
        if indexed:
            return map(item_at, range(len(dataset)))
        return (item_of(index, sample) for index, sample in enumerate(dataset))

    classes, box_classes = _class_names(dataset, options)
    at = item_at if indexed else None
    return Source(
        title, items, classes, single_pass=True, length=length, item_at=at, box_classes=box_classes
    )


def _file_names(dataset: Any, length: int | None) -> list[str] | None:
    """Those of an ImageFolder, or of anything made like one."""
    try:
        names = [os.path.relpath(path, dataset.root) for path, _ in dataset.samples]
    except (AttributeError, TypeError, ValueError):
        return None
    return names if len(names) == length else None


def _class_names(
    dataset: Any, options: Options
) -> tuple[tuple[str, ...] | None, tuple[str, ...] | None]:
    """Those of the labels and of the boxes, where torchvision keeps them or else Hugging Face."""
    if (names := getattr(dataset, "classes", None)) is not None and len(names):
        return tuple(str(name[0] if isinstance(name, tuple) else name) for name in names), None
    features: Any = getattr(dataset, "features", None)
    if not isinstance(features, Mapping):
        return None, None
    examples = {key: 0 if hasattr(kind, "names") else None for key, kind in features.items()}
    label = Roles.choose(examples, options, "the dataset", takes_numbers=True).label
    names = feature_classes(features.to_dict()) if hasattr(features, "to_dict") else {}
    return named_classes(names, label, features)


def _to_item(sample: object, name: str | None, index: int, options: Options) -> Item:
    where = f"sample {index}"

    def find(path: object) -> tuple[str, File]:
        if not isinstance(path, str):
            raise ArgumentError(
                f"{where} is {path!r:.60}: an image is a PIL image, an array, a tensor, "
                "a file's bytes or its path"
            )
        return path, whole_file(os.path.join(options.root or "", path))

    if isinstance(sample, Mapping):
        # Only the first sample's lack of a column is taken for a wrong name.
        row = dict.fromkeys(options.further if index else ())
        row |= {str(key): value for key, value in sample.items()}
        held = (k for k, v in row.items() if not isinstance(v, str | os.PathLike | int | None))
        image = find_image_column(held, options)  # pixels come before the path that they were at
        roles = Roles.choose(row, options, where, takes_numbers=True)
        roles = replace(roles, image=image or roles.image)
        if "name" in row and "name" not in (roles.image, roles.label):
            name = str(row.pop("name"))
    else:
        values = sample if isinstance(sample, tuple | list) else [sample]
        if len(values) not in (1, 2):
            raise ArgumentError(
                f"{where} has {len(values)} values: give (image, label), or a dict for more columns"
            )
        row = dict(zip(("image", "label"), values, strict=False))
        roles = Roles("image", "label", options, takes_numbers=True)
    item = to_item(row, roles, find, where, name, default_name=str(index))
    return replace(item, columns={key: _storable(value) for key, value in item.columns.items()})


def _storable(value: Any) -> Any:
    """A vector of float32 stays an array, and so keeps its type."""
    plain = value.tolist() if hasattr(value, "tolist") else value
    is_narrow = getattr(value, "ndim", 0) == 1 and str(value.dtype).endswith("float32")
    return np.array(plain, np.float32) if is_narrow else plain
