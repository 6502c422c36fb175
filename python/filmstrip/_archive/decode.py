"""Decodes single images as they are stored, without torch."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from filmstrip._archive.kinds import TILES
from filmstrip._archive.reader import Archive
from filmstrip._native import threadless_pipeline
from filmstrip._warps import ELEMENTS, Filter, Warps


def decode_image(archive: Archive, row: int, column: str = TILES) -> NDArray[np.uint8]:
    """An image as (height, width, 3) RGB bytes."""
    tiles = archive.tiles_of(column)
    sizes = tiles.sizes[[row]]
    width, height = sizes[0].tolist()
    plan = Warps.identity(sizes)
    plan.filter[:] = Filter.NEAREST
    pixels = np.empty((height, width, 3), np.uint8)
    view = (plan, width, height, ELEMENTS.index("uint8"), True, pixels.ctypes.data)
    if damage := threadless_pipeline(archive).push([tiles], [row], [view], pixels).pull():
        raise archive.damaged_image(row, damage[0])
    return pixels
