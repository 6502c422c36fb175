"""Turns an RGB image into 4:2:0 tiles."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray
from PIL import Image

# Full-range BT.601. PIL rounds when it applies a matrix, but truncates in convert("YCbCr").
_TO_YCBCR = (
    *(0.299, 0.587, 0.114, 0.0),
    *(-0.168736, -0.331264, 0.5, 128.0),
    *(0.5, -0.418688, -0.081312, 128.0),
)

# The loader enlarges chroma bilinearly, which blurs; a sharp filter here makes up for some of it.
CHROMA_FILTER = Image.Resampling.LANCZOS


def should_transpose(size: tuple[int, int], tile_size: tuple[int, int]) -> bool:
    def tile_count(width: int, height: int) -> int:
        return -(-width // tile_size[0]) * -(-height // tile_size[1])

    return tile_count(*size[::-1]) < tile_count(*size)


def cut_tiles(image: Image.Image, width: int, height: int) -> Iterator[NDArray[np.uint8]]:
    """The tiles row by row, each as its Y, Cb and Cr planes end to end."""
    luma, *chroma = map(np.asarray, image.convert("RGB", _TO_YCBCR).split())
    chroma = [_halve(plane) for plane in chroma]
    for top in range(0, image.height, height):
        for left in range(0, image.width, width):
            planes = [
                _window(luma, left, top, width, height),
                *(_window(c, left // 2, top // 2, width // 2, height // 2) for c in chroma),
            ]
            yield np.concatenate(planes, axis=None).reshape(-1, width)


def _halve(plane: NDArray[np.uint8]) -> NDArray[np.uint8]:
    """An odd side is padded first, so that each sample lies at the centre of its 2x2 pixels."""
    height, width = (-(-side // 2) for side in plane.shape)
    even = Image.fromarray(_window(plane, 0, 0, 2 * width, 2 * height))
    return np.asarray(even.resize((width, height), CHROMA_FILTER))


def _window(
    plane: NDArray[np.uint8], left: int, top: int, width: int, height: int
) -> NDArray[np.uint8]:
    """Repeats the plane's edge where the window reaches beyond it."""
    part = plane[top : top + height, left : left + width]
    if part.shape == (height, width):
        return part
    return np.pad(part, ((0, height - part.shape[0]), (0, width - part.shape[1])), "edge")
