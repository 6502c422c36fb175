"""What is refused before an image is decoded."""

from __future__ import annotations

import re

from filmstrip._builder.items import UnreadableError
from filmstrip._builder.options import MAX_SIDE

MAX_PIXELS = 1 << 28  # a 200-megapixel phone photo has three quarters of this

HEAD_BYTES = 32
LARGE_FILE_BYTES = 32 << 20  # a larger file is not read whole before its head has been seen

_MAX_FILE_BYTES = 512 << 20
# These hold many pages, or pixels with little compression, and are decoded piece by piece.
_MAY_BE_HUGE = re.compile(rb"II[*+]\0|MM\0[*+]|\x89PNG|BM|P[1-6f]\s")


def check_pixels(width: int, height: int) -> None:
    if not (0 < width <= MAX_SIDE and 0 < height <= MAX_SIDE and width * height <= MAX_PIXELS):
        raise UnreadableError(
            f"it is {width}x{height}, and the limits are 1 to {MAX_SIDE:,} pixels a side and "
            f"{MAX_PIXELS:,} in all"
        )


def check_file_size(head: bytes, size: int) -> None:
    if size > _MAX_FILE_BYTES and not _MAY_BE_HUGE.match(head):
        raise UnreadableError(
            f"it has {size:,} bytes and starts with {head[:8]!r}, and only TIFF, PNG, BMP and PPM "
            f"files may have more than {_MAX_FILE_BYTES:,}"
        )
