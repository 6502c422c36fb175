"""Reads a segmentation mask's ids, or another map's values, without loss."""

from __future__ import annotations

import io
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from numpy.lib.format import MAGIC_PREFIX
from numpy.typing import NDArray
from PIL import Image

from filmstrip._builder.content import Content, Raster, Span, UnreadableError
from filmstrip._builder.items import Colors, Notes
from filmstrip._builder.pixels.arrays import copy_pixels
from filmstrip._builder.pixels.formats import decode
from filmstrip._builder.pixels.libraries import decoding
from filmstrip._builder.pixels.pictures import Picture

MAX_ID = 65_535
_OPTION = "--mask-colors (mask_colors=)"


def read_mask(
    mask: Content, picture: Picture, colors: Colors | None, segments: Colors | None, notes: Notes
) -> NDArray[Any]:
    """The mask's ids, at the stored size."""
    with _blaming("mask", mask):
        values = _bands(mask, picture, notes, as_colours=colors is not None)
        if colors is not None:
            ids = _look_up(values, colors, _OPTION)
        elif segments is not None and values.shape[2] == 3:
            ids = _look_up(values, segments, "its COCO entry")
        else:
            ids = _ids(values)
    return to_stored_size(ids, picture)


def read_map(
    name: str, content: Content, picture: Picture, colors: Colors | None, notes: Notes
) -> NDArray[Any]:
    """Any integers or floats. `colors` applies only to a map that has three bands."""
    with _blaming(name, content):
        values = _bands(content, picture, notes, as_colours=False)
        if values.dtype == np.uint64 and values.max() >= 2**63:
            raise UnreadableError("it holds integers beyond int64")
        coloured = colors is not None and values.shape[2] == 3
        values = _look_up(values, colors or {}, _OPTION) if coloured else _one_band(values)
    return to_stored_size(values, picture)


def to_stored_size(values: NDArray[Any], picture: Picture) -> NDArray[Any]:
    if values.shape[::-1] == picture.image.size:
        return values
    width, height = picture.image.size
    return values[np.ix_(_nearest(values.shape[0], height), _nearest(values.shape[1], width))]


@contextmanager
def _blaming(name: str, content: Content) -> Iterator[None]:
    try:
        yield
    except UnreadableError as error:
        where = f" {content.path}" if isinstance(content, Span) and not content.offset else ""
        raise UnreadableError(f"its {name}{where}: {error}") from error


def _bands(content: Content, picture: Picture, notes: Notes, as_colours: bool) -> NDArray[Any]:
    with decoding():
        values = _values(decode(_unpacked(content), notes).pixels, as_colours)
    if (size := values.shape[1::-1]) != picture.source_size:
        raise UnreadableError(size_mismatch(size, picture.source_size))
    return values


def _unpacked(content: Content) -> Content:
    """The array of a .npy file, in which depths often come. Other content stays as it is."""
    if not isinstance(content, Span | bytes):
        return content
    with content.open() if isinstance(content, Span) else io.BytesIO(content) as file:
        if file.read(len(MAGIC_PREFIX)) != MAGIC_PREFIX:
            return content
        file.seek(0)
        return copy_pixels(np.load(file, allow_pickle=False), as_ids=True)


def size_mismatch(found: tuple[int, ...], image: tuple[int, int]) -> str:
    hint = " (if EXIF turned the image, see --exif)" if found == image[::-1] else ""
    return f"it is for {found[0]}x{found[1]} pixels, and the image has {image[0]}x{image[1]}{hint}"


def _nearest(old: int, new: int) -> NDArray[np.int64]:
    """The old pixel under the centre of each new one."""
    return (2 * np.arange(new) + 1) * old // (2 * new)


def _values(pixels: Image.Image | Raster, as_colours: bool) -> NDArray[Any]:
    """One band or three. A palette image gives its indices, unless its colours are wanted."""
    if isinstance(pixels, Raster):
        values = pixels.values
    else:
        values = np.atleast_3d(np.asarray(pixels.convert("RGB") if as_colours else pixels))
    if values.dtype == np.bool_:
        values = np.where(values, np.uint8(1), np.uint8(0))
    return values[..., : 3 if values.shape[2] >= 3 else 1]


def _ids(values: NDArray[Any]) -> NDArray[Any]:
    ids = values[..., 0]
    if ids.dtype.kind == "f" or not 0 <= ids.min() <= ids.max() <= MAX_ID:
        raise UnreadableError(
            f"it holds {ids.dtype} values from {ids.min()} to {ids.max()}, and ids are integers "
            f"from 0 to {MAX_ID:,}"
        )
    return _one_band(values)


def _one_band(values: NDArray[Any]) -> NDArray[Any]:
    if values.shape[2] > 1 and (values != values[..., :1]).any():
        raise UnreadableError(f"it holds colours, not ids: give each colour's id with {_OPTION}")
    return values[..., 0]


def _look_up(values: NDArray[Any], colors: Colors, owner: str) -> NDArray[Any]:
    if values.dtype.kind == "f" or not 0 <= values.min() <= values.max() <= 255:
        raise UnreadableError(f"it holds {values.dtype} values, and {owner} has colours of 8 bits")
    values = np.broadcast_to(values, (*values.shape[:2], 3))
    found = values.astype(np.int32) @ np.array([1, 1 << 8, 1 << 16], np.int32)
    known, ids = np.array(sorted(colors.items())).T
    places = np.searchsorted(known, found).clip(max=len(known) - 1)
    if len(unknown := np.argwhere(known[places] != found)):
        y, x = unknown[0]
        raise UnreadableError(
            f"{owner} does not list the colour {tuple(values[y, x].tolist())}, at x={x}, y={y}"
        )
    result: NDArray[Any] = ids[places]
    return result
