"""Python objects as sources: any dataset or iterable of images, pairs or dicts."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator, Mapping, Sized
from dataclasses import replace
from typing import Any

import numpy as np
from PIL import Image

from filmstrip._builder.annotations.samples import with_own_annotations
from filmstrip._builder.items import Content, Item, Missing, Source, whole_file
from filmstrip._builder.notes import Notes
from filmstrip._builder.pixels.rasters import copy_pixels
from filmstrip._builder.sources.records import SourceOptions, labelled_item
from filmstrip._errors import ArgumentError


def open_objects(dataset: Any, options: SourceOptions) -> Source:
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

    def to_item(index: int, sample: object) -> Item:
        return _to_item(sample, files[index] if files else None, index, options)

    def item_at(index: int) -> Item:
        try:
            sample = dataset[index]
        except OSError as error:  # what image libraries raise for a damaged file
            return Item(files[index] if files else str(index), Missing(str(error)))
        return to_item(index, sample)

    def items(notes: Notes) -> Iterator[Item]:
        if indexed:
            return map(item_at, range(len(dataset)))
        return (to_item(index, sample) for index, sample in enumerate(dataset))

    classes = _class_names(dataset, options)
    at = item_at if indexed else None
    return Source(title, items, classes, once=True, length=length, item_at=at)


def _file_names(dataset: Any, length: int | None) -> list[str] | None:
    """Those of an ImageFolder, or of anything made like one."""
    try:
        names = [os.path.relpath(path, dataset.root) for path, _ in dataset.samples]
    except (AttributeError, TypeError, ValueError):
        return None
    return names if len(names) == length else None


def _class_names(dataset: Any, options: SourceOptions) -> tuple[str, ...] | None:
    """Where torchvision keeps them, or else Hugging Face."""
    names = getattr(dataset, "classes", None)
    if names is None and isinstance(features := getattr(dataset, "features", None), Mapping):
        examples = {key: 0 if hasattr(kind, "names") else None for key, kind in features.items()}
        label = options.choose_columns(examples, "the dataset").label
        names = getattr(features.get(label), "names", None)
    if names is None or not len(names):
        return None
    return tuple(str(name[0] if isinstance(name, tuple) else name) for name in names)


def _to_item(sample: object, name: str | None, index: int, options: SourceOptions) -> Item:
    where, label, columns = f"sample {index}", None, {}
    if isinstance(sample, Mapping):
        record = {str(key): value for key, value in sample.items()}
        # Only the first sample's lack of a column is taken for a wrong name.
        record = dict.fromkeys(options.further if index else ()) | record
        keys = options.choose_columns(record, where)
        image, label = record[keys.image], keys.label and record[keys.label]
        columns = keys.rest(record)
        name = str(columns.pop("name")) if "name" in columns else name
    elif isinstance(sample, tuple | list):
        if len(sample) not in (1, 2):
            raise ArgumentError(
                f"{where} has {len(sample)} values: give (image, label), or a dict for more columns"
            )
        image, label = (*sample, None)[:2]
    else:
        image = sample
    if isinstance(image, Mapping) and "bytes" in image:  # Hugging Face's, undecoded
        name, image = name or image.get("path"), image["bytes"] or image.get("path")

    def find(path: str) -> Content:
        return whole_file(os.path.join(options.root or "", path))

    if isinstance(image, str | os.PathLike):
        name, content = name or os.fsdecode(image), find(os.fsdecode(image))
    else:
        content = _to_content(image, where)
    item = labelled_item(name or str(index), content, label, columns, where)
    item = with_own_annotations(options.take_further(item, find), find)
    return replace(item, columns={key: _storable(value) for key, value in item.columns.items()})


def _storable(value: Any) -> Any:
    """A vector of float32 stays an array, and so keeps its type."""
    plain = value.tolist() if hasattr(value, "tolist") else value
    is_narrow = getattr(value, "ndim", 0) == 1 and str(value.dtype).endswith("float32")
    return np.array(plain, np.float32) if is_narrow else plain


def _to_content(image: Any, where: str) -> Content:
    if isinstance(image, bytes | bytearray | memoryview):
        return bytes(image)
    if not isinstance(image, Image.Image) and not hasattr(image, "__array__"):
        raise ArgumentError(
            f"{where} is {image!r:.60}: an image is a PIL image, an array, a tensor, "
            "a file's bytes or its path"
        )
    return copy_pixels(image)
