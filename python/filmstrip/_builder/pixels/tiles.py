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
class Tiles:
    """An image's fields in an archive. `value` is the tiles of all its levels, end to end."""

    width: int
    height: int
    transposed: bool
    codec: Codec
    levels: int
    value: bytearray = field(default_factory=bytearray)
    tile_lengths: list[int] = field(default_factory=list)
    tile_crcs: list[int] = field(default_factory=list)

    def extend(self, data: bytes, lengths: NDArray[Any], crcs: NDArray[Any]) -> None:
        self.value += data
        self.tile_lengths += lengths.tolist()
        self.tile_crcs += crcs.tolist()


class Tiler:
    """Codes a job's images. H.265 works on many tiles at once, so those images wait for others."""

    def __init__(self, options: Options) -> None:
        width, height = self._tile_size = options.tile_size
        qp = options.qp or DEFAULT_QP
        self._encoder = _encoder(width, height, qp, options.effort, cpu_kernel())
        self._waiting: list[tuple[Pixels, Tiles]] = []

    @property
    def tile_format(self) -> TileFormat:
        return TileFormat(*self._tile_size, self._encoder.parameter_sets, self._encoder.filler)

    def add(self, image: Image.Image, codec: Codec) -> Tiles:
        """The image's tiles, which are all there once `flush` has been called."""
        levels, (width, height) = list(_levels(np.asarray(image))), image.size
        transposed = codec is Codec.H265 and self._count(height, width) < self._count(width, height)
        tiles = Tiles(width, height, transposed, codec, len(levels))
        for pixels in levels:
            if codec is Codec.LOSSLESS:
                tiles.extend(*_core.encode_lossless(pixels, *self._tile_size))
            else:
                self._waiting.append((pixels, tiles))
        if sum(pixels[..., 0].size for pixels, _ in self._waiting) >= _PIXELS_AT_ONCE:
            self.flush()
        return tiles

    def flush(self) -> None:
        """Codes the levels that wait."""
        waiting, self._waiting = self._waiting, []
        images, transposed = [each for each, _ in waiting], [each.transposed for _, each in waiting]
        coded = self._encoder.encode(images, transposed) if waiting else []
        for (_, tiles), level in zip(waiting, coded, strict=True):
            tiles.extend(*level)

    def _count(self, width: int, height: int) -> int:
        return -(-width // self._tile_size[0]) * -(-height // self._tile_size[1])


def _levels(pixels: Pixels) -> Iterator[Pixels]:
    yield pixels
    while (min(pixels.shape[:2]) + 1) // 2 >= _SHORTEST_LEVEL:
        yield (pixels := _core.halve(pixels))
