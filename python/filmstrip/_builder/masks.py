"""Finds each image's segmentation mask, and stores it without loss."""

from __future__ import annotations

import io
import posixpath
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
from PIL import Image

from filmstrip._builder.items import Item, Missing, Notes, Source, Span, UnreadableError, whole_file
from filmstrip._builder.pictures import Picture, decoding, open_image
from filmstrip._errors import BuildError

_SUFFIXES = (".png", ".PNG", ".tif", ".tiff", ".TIF", ".TIFF", ".bmp", ".BMP", ".gif", ".GIF")
_MAX_ID = 65_535


def with_masks(source: Source, folder: Path) -> Source:
    if not folder.is_dir():
        raise BuildError(f"there is no folder of masks at {folder}")

    def items(notes: Notes) -> Iterator[Item]:
        for item in source.items(notes):
            mask = _find(folder, item.name)
            if isinstance(mask, Span) and mask == item.content:
                raise BuildError(f"{mask.path} is both image and mask: name the images' own folder")
            if isinstance(mask, Missing):
                yield replace(item, content=mask)
            else:
                yield replace(item, mask=mask)

    return replace(source, items=items, item_at=None)


def _find(folder: Path, name: str) -> Span | Missing:
    """Tries the image's whole name, then the name less one leading folder after another."""
    parts = [part for part in posixpath.splitext(name)[0].split("/") if part not in ("", "..")]
    for start in range(len(parts)):
        for suffix in _SUFFIXES:
            found = whole_file(f"{folder.joinpath(*parts[start:])}{suffix}")
            if isinstance(found, Span):
                return found
    return Missing(f"it has no mask, such as {folder.joinpath(*parts)}.png")


def encode_mask(mask: Span, picture: Picture) -> bytes:
    """A grey PNG of the stored size, whose values are the mask's ids."""
    try:
        with decoding():
            ids = _ids(open_image(mask), picture.source_size)
    except UnreadableError as error:
        raise UnreadableError(f"its mask {mask.path}: {error}") from error
    width, height = picture.image.size
    ids = ids[np.ix_(_nearest(ids.shape[0], height), _nearest(ids.shape[1], width))]
    png = io.BytesIO()
    Image.fromarray(ids.astype(np.uint8 if ids.max() < 256 else np.uint16)).save(png, "PNG")
    return png.getvalue()


def _nearest(old: int, new: int) -> np.typing.NDArray[np.int64]:
    """The old pixel under the centre of each new one."""
    return (2 * np.arange(new) + 1) * old // (2 * new)


def _ids(mask: Image.Image, size: tuple[int, int]) -> np.typing.NDArray[np.integer]:
    if mask.size != size:
        raise UnreadableError(size_mismatch(mask.size, size))
    ids = np.asarray(mask)  # of a palette image, the indices
    if ids.ndim == 3:
        colours = ids[..., : 1 if mask.mode in ("LA", "PA") else 3]
        if (colours != colours[..., :1]).any():
            raise UnreadableError("it holds colours, not ids: save it as a grey or palette PNG")
        ids = ids[..., 0]
    if ids.dtype == np.bool_:
        return np.where(ids, np.uint8(1), np.uint8(0))
    if ids.dtype.kind == "f" or not 0 <= ids.min() <= ids.max() <= _MAX_ID:
        raise UnreadableError(
            f"it holds {ids.dtype} values from {ids.min()} to {ids.max()}, and ids are integers "
            f"from 0 to {_MAX_ID:,}"
        )
    return ids


def size_mismatch(found: tuple[int, int], image: tuple[int, int]) -> str:
    hint = " (if EXIF turned the image, see --exif)" if found == image[::-1] else ""
    return f"it is for {found[0]}x{found[1]} pixels, and the image has {image[0]}x{image[1]}{hint}"
