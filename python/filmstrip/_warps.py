"""The arrays that the native warp reads. Nothing here imports torch.

Coordinates run along pixel edges: pixel i covers [i, i + 1) and its centre is i + 0.5. Points are
(x, y), sizes are (width, height) and boxes are (x0, y0, x1, y1).
"""

from __future__ import annotations

from dataclasses import dataclass
from enum import IntEnum
from typing import Self

import numpy as np
from numpy.typing import NDArray

ELEMENTS = ("uint8", "float16", "bfloat16", "float32")
"""What the warp can write, in the order of the core's `Element`."""


class Filter(IntEnum):
    NEAREST = 0
    BILINEAR = 1
    BICUBIC = 2
    LANCZOS = 3  # a warp that is not upright takes BICUBIC for it
    BOX = 4  # PIL's: a pixel counts whole if its centre is covered. If not upright, BILINEAR
    AREA = 5  # OpenCV's: a pixel counts as far as it is covered. If not upright, BILINEAR


def ycbcr_to_rgb(red: float, blue: float, *, full_range: bool) -> NDArray[np.float64]:
    """The 3x4 matrix from (Y, Cb, Cr, 1) to RGB, given the shares of red and blue in luma."""
    green = 1 - red - blue
    linear = np.array(
        [
            [1, 0, 2 * (1 - red)],
            [1, -2 * blue * (1 - blue) / green, -2 * red * (1 - red) / green],
            [1, 2 * (1 - blue), 0],
        ]
    )
    if not full_range:
        linear *= (255 / 219, 255 / 224, 255 / 224)
    return np.column_stack([linear, -linear @ (0 if full_range else 16, 128, 128)])


ARCHIVE_COLOUR = ycbcr_to_rgb(0.299, 0.114, full_range=True)


@dataclass
class Warps:
    """One view of N samples.

    An output pixel's centre goes through `homography`. If it lands outside `visible`, the pixel is
    `fill`. If not, `colour` takes its (Y, Cb, Cr, 1) to RGB, and `tint` that (R, G, B, 1) to
    another. Each result is clamped to 0..255, and the pixel is `(RGB - bias) * scale`.
    """

    size: NDArray[np.int64]  # (N, 2), of the output
    homography: NDArray[np.float64]  # (N, 3, 3), output to stored image
    window: NDArray[np.int64]  # (N, 4): the filter reads nothing outside it, as after a crop
    visible: NDArray[np.float64]  # (N, 4), within the window; may be empty
    filter: NDArray[np.uint8]  # (N,), of Filter
    antialias: NDArray[np.bool_]  # (N,): widen the filter where the warp shrinks
    colour: NDArray[np.float64]  # (N, 3, 4)
    tint: NDArray[np.float64]  # (N, 3, 4)
    bias: NDArray[np.float64]  # (N, 3)
    scale: NDArray[np.float64]  # (N, 3)
    fill: NDArray[np.float64]  # (N, 3), written without bias or scale

    @classmethod
    def identity(cls, sizes: NDArray[np.integer]) -> Self:
        """Gives images of these stored sizes unchanged, as RGB from 0 to 255."""
        count = len(sizes)
        window = np.zeros((count, 4), np.int64)
        window[:, 2:] = sizes
        return cls(
            size=sizes.astype(np.int64),
            homography=np.eye(3)[None].repeat(count, axis=0),
            window=window,
            visible=window.astype(np.float64),
            filter=np.full(count, Filter.BILINEAR, np.uint8),
            antialias=np.ones(count, np.bool_),
            colour=ARCHIVE_COLOUR[None].repeat(count, axis=0),
            tint=np.eye(3, 4)[None].repeat(count, axis=0),
            bias=np.zeros((count, 3)),
            scale=np.ones((count, 3)),
            fill=np.zeros((count, 3)),
        )

    def __len__(self) -> int:
        return len(self.size)
