"""Takes pixels from Python objects: PIL images, arrays and tensors."""

from __future__ import annotations

from typing import Any

import numpy as np
from PIL import Image

from filmstrip._builder.items import Content, Missing, Raster, UnreadableError
from filmstrip._builder.pixels.libraries import decoding
from filmstrip._builder.pixels.limits import check_pixels

_CHANNELS = (1, 3, 4)


def copy_pixels(image: Any, *, as_ids: bool = False) -> Content:
    """A copy, since a generator may fill the same buffer again."""
    try:
        with decoding():
            if isinstance(image, Image.Image):
                check_pixels(*image.size)
                return image.copy()
            array = _channels_last(image)
            check_pixels(*array.shape[1::-1])
            if array.dtype.kind == "b":
                return Raster(np.where(array, np.uint8(1 if as_ids else 255), np.uint8(0)))
            if array.dtype.kind not in "uif":
                raise UnreadableError(f"its values are {array.dtype}, not numbers")
            white = (
                1 if array.dtype.kind == "f" else 65_535 if array.dtype.name == "uint16" else 255
            )
            return Raster(array.copy(), white)
    except UnreadableError as error:
        return Missing(str(error))


def _channels_last(image: Any) -> np.typing.NDArray[Any]:
    """Tensors have their channels first and arrays last, unless the shape allows only the other."""
    is_tensor = hasattr(image, "detach")
    array = np.asarray(image.detach().cpu() if is_tensor else image)
    shape = array.shape
    if array.ndim == 3 and shape[0] in _CHANNELS and (is_tensor or shape[2] not in _CHANNELS):
        array = array.transpose(1, 2, 0)
    if array.ndim != 2 and not (array.ndim == 3 and array.shape[2] in _CHANNELS):
        raise UnreadableError(f"its shape is {shape}, not that of an image of 1, 3 or 4 channels")
    return np.atleast_3d(array)
