"""Python objects as sources: any dataset or iterable of images, pairs or dicts."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator, Mapping, Sized
from typing import Any

import numpy as np
from PIL import Image

from filmstrip._builder.items import (
    Content,
    Item,
    Missing,
    Notes,
    Source,
    UnreadableError,
    whole_file,
)
from filmstrip._builder.pictures import decoding, open_image
from filmstrip._builder.sources.records import SourceOptions, to_label
from filmstrip._errors import ArgumentError

_CHANNELS = (1, 3, 4)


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
        label = options.choose_columns(features, "the dataset")[1]
        names = getattr(features.get(label), "names", None)
    if names is None or not len(names):
        return None
    return tuple(str(name[0] if isinstance(name, tuple) else name) for name in names)


def _to_item(sample: object, name: str | None, index: int, options: SourceOptions) -> Item:
    where, label, columns = f"sample {index}", None, {}
    if isinstance(sample, Mapping):
        columns = {str(key): value for key, value in sample.items()}
        image_key, label_key = options.choose_columns(columns, where)
        image = columns.pop(image_key)
        label = columns.pop(label_key, None) if label_key else None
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
    if isinstance(image, str | os.PathLike):
        name = name or os.fsdecode(image)
        content: Content = whole_file(os.path.join(options.root or "", image))
    else:
        content = _to_content(image, where)
    values = {key: v.tolist() if hasattr(v, "tolist") else v for key, v in columns.items()}
    return Item(name or str(index), content, to_label(label, where), values)


def _to_content(image: Any, where: str) -> Content:
    """Pixels are copied, since a generator may fill the same buffer again."""
    if isinstance(image, bytes | bytearray | memoryview):
        return bytes(image)
    if not isinstance(image, Image.Image) and not hasattr(image, "__array__"):
        raise ArgumentError(
            f"{where} is {image!r:.60}: an image is a PIL image, an array, a tensor, "
            "a file's bytes or its path"
        )
    try:
        with decoding():
            return open_image(
                image if isinstance(image, Image.Image) else _from_array(image)
            ).copy()
    except UnreadableError as error:
        return Missing(str(error))


def _from_array(image: Any) -> Image.Image:
    """Tensors have their channels first and arrays last, unless the shape allows only the other."""
    is_tensor = hasattr(image, "detach")
    array = np.asarray(image.detach().cpu() if is_tensor else image)
    shape = array.shape
    if array.ndim == 3 and shape[0] in _CHANNELS and (is_tensor or shape[2] not in _CHANNELS):
        array = array.transpose(1, 2, 0)
    if array.ndim == 3 and array.shape[2] == 1:
        array = array[..., 0]
    if array.ndim != 2 and not (array.ndim == 3 and array.shape[2] in _CHANNELS):
        raise UnreadableError(f"its shape is {shape}, not that of an image of 1, 3 or 4 channels")
    if array.dtype != np.uint8:
        white = {"f": 1, "b": 1}.get(array.dtype.kind, 65_535 if array.dtype == np.uint16 else 255)
        if not 0 <= array.min() <= array.max() <= white:
            raise UnreadableError(
                f"its {array.dtype} values run from {array.min()} to {array.max()}, and must lie "
                f"from 0 to {white}"
            )
        array = np.rint(array * np.float32(255 / white)).astype(np.uint8)
    return Image.fromarray(array)
