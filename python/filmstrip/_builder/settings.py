"""The choices that decide an archive's pixels, and the limits on them."""

from __future__ import annotations

import os
from dataclasses import dataclass
from pathlib import Path

from filmstrip._builder.items import UnreadableError
from filmstrip._builder.x265 import BLOCK, EFFORTS
from filmstrip._errors import ArgumentError, check_choice, check_integer

MAX_SIDE = 65_535
MAX_PIXELS = 1 << 28  # a 200-megapixel phone photo has three quarters of this

_MIN_QP = 10  # below this, noise exceeds H.265's limit on the bits in a block
_MAX_QP = 51
_MIN_TILE_WIDTH = 160  # NVDEC takes no narrower picture
_MAX_TILE_SIDE = 512


@dataclass(frozen=True)
class Settings:
    """Stored in the archive's header as they stand here."""

    size: int
    qp: int
    effort: str
    exif: str
    tile_height: int

    def __post_init__(self) -> None:
        ranges = {
            "size": (0, MAX_SIDE),
            "qp": (_MIN_QP, _MAX_QP),
            "tile_height": (BLOCK, _MAX_TILE_SIDE),
        }
        for name, bounds in ranges.items():
            object.__setattr__(self, name, check_integer(name, getattr(self, name), *bounds))
        if self.tile_height % BLOCK:
            raise ArgumentError(
                f"tile_height must be a multiple of {BLOCK}, not {self.tile_height}"
            )
        check_choice("effort", self.effort, EFFORTS)
        check_choice("exif", self.exif, ("apply", "ignore"))

    @property
    def tile_width(self) -> int:
        width = -(-self.size // BLOCK) * BLOCK or _MAX_TILE_SIDE
        return min(max(width, _MIN_TILE_WIDTH), _MAX_TILE_SIDE)

    def stored_size(self, width: int, height: int) -> tuple[int, int]:
        """Shrinks the short side to `size`, and rounds the long one as torchvision does."""
        if not 0 < self.size < min(width, height):
            return width, height
        if width <= height:
            return self.size, int(self.size * height / width)
        return int(self.size * width / height), self.size


def check_pixels(width: int, height: int) -> None:
    if not (0 < width <= MAX_SIDE and 0 < height <= MAX_SIDE and width * height <= MAX_PIXELS):
        raise UnreadableError(
            f"it is {width}x{height}, and the limits are 1 to {MAX_SIDE:,} pixels a side and "
            f"{MAX_PIXELS:,} in all"
        )


def as_path(name: str, value: object) -> Path:
    if not isinstance(value, str | os.PathLike) or not os.fspath(value) or "://" in str(value):
        raise ArgumentError(f"{name} must be a local path, not {value!r}")
    return Path(value).expanduser()
