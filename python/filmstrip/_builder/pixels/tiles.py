"""Codes an image as tiles, at its full size and at each reduced level."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from filmstrip import __version__, _core
from filmstrip._archive import TileFormat
from filmstrip._archive.kinds import Codec
from filmstrip._builder.options import DEFAULT_QP, Options
from filmstrip._native import cpu_kernel

Pixels = NDArray[np.uint8]

VERSION = f"filmstrip {__version__} with encoder {_core.Encoder.VERSION}"
"""All that the tiles' bytes depend on, beside the pixels and the options."""

_SHORTEST_LEVEL = 256  # of its short side
_PIXELS_AT_ONCE = 4 << 20  # enough tiles that the encoder's lanes are seldom empty

_encoder = lru_cache(maxsize=4)(_core.Encoder)  # making one takes as long as coding an image


@dataclass
class _Tiles:
    """The tiles of all of an image's levels, end to end."""

    data: bytearray = field(default_factory=bytearray)
    lengths: list[int] = field(default_factory=list)
    crcs: list[int] = field(default_factory=list)

    def extend(self, data: bytes, lengths: NDArray[Any], crcs: NDArray[Any]) -> None:
        self.data += data
        self.lengths += lengths.tolist()
        self.crcs += crcs.tolist()


class Tiler:
    """Codes a job's images. H.265 works on many tiles at once, so those images wait for others."""

    def __init__(self, options: Options) -> None:
        width, height = self._tile_size = options.tile_size
        qp = options.qp or DEFAULT_QP
        self._encoder = _encoder(width, height, qp, options.effort, cpu_kernel())
        self._waiting: list[tuple[Pixels, bool, _Tiles]] = []

    @property
    def tile_format(self) -> TileFormat:
        return TileFormat(*self._tile_size, self._encoder.parameter_sets, self._encoder.filler)

    def add(self, image: Image.Image, codec: Codec) -> list[Any]:
        """The values of an image column's fields. They are complete after `flush`."""
        tiles, levels = _Tiles(), list(_levels(np.asarray(image)))
        transposed = codec is Codec.H265 and self._count(*image.size[::-1]) < self._count(
            *image.size
        )
        for pixels in levels:
            if codec is Codec.LOSSLESS:
                tiles.extend(*_core.encode_lossless(pixels, *self._tile_size))
            else:
                self._waiting.append((pixels, transposed, tiles))
        if sum(pixels[..., 0].size for pixels, _, _ in self._waiting) >= _PIXELS_AT_ONCE:
            self.flush()
        return [tiles.data, tiles.lengths, tiles.crcs, *image.size, transposed, codec, len(levels)]

    def flush(self) -> None:
        if self._waiting:
            images, transposed, owners = zip(*self._waiting, strict=True)
            self._waiting.clear()
            coded = self._encoder.encode(list(images), list(transposed))
            for owner, level in zip(owners, coded, strict=True):
                owner.extend(*level)

    def _count(self, width: int, height: int) -> int:
        return -(-width // self._tile_size[0]) * -(-height // self._tile_size[1])


def _levels(pixels: Pixels) -> Iterator[Pixels]:
    yield pixels
    while (min(pixels.shape[:2]) + 1) // 2 >= _SHORTEST_LEVEL:
        yield (pixels := _core.halve(pixels))
