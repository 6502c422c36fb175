"""Brings a decoded image to 8-bit RGB, upright and at the stored size."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from PIL import Image

from filmstrip._archive.kinds import Codec
from filmstrip._builder.items import Content, Raster
from filmstrip._builder.notes import Note, Notes
from filmstrip._builder.options import Options
from filmstrip._builder.pixels.files import decode
from filmstrip._builder.pixels.guards import decoding
from filmstrip._builder.pixels.rasters import to_eight_bits

_UPRIGHT = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}
_KEEP_SIDES = (_UPRIGHT[2], _UPRIGHT[3], _UPRIGHT[4])
# A JPEG can be decoded at a fraction of its size. With this much to spare, it does not show.
_DRAFT_MARGIN = 3
# A smaller image has its detail in single pixels, whose colours H.265 would blur.
_LARGEST_SMALL_AREA = 128 * 128


@dataclass(frozen=True)
class Picture:
    """An image as it will be stored, and what is known of its source."""

    image: Image.Image
    codec: Codec
    source_size: tuple[int, int]
    orientation: int  # the EXIF orientation that it was turned by
    given_as_grey: bool  # by Python code: a grey file is RGB, as to ImageFolder


def load_picture(content: Content, options: Options, notes: Notes) -> Picture:
    with decoding():
        decoded = decode(content, notes, enough=(options.size or 0) * _DRAFT_MARGIN)
        if isinstance(image := decoded.pixels, Raster):
            image = to_eight_bits(image, options.value_range, notes)
        else:
            notes[Note.SHALLOW] += options.value_range is not None
        is_grey = isinstance(content, Image.Image | Raster) and Image.getmodebase(image.mode) == "L"
        size = decoded.size or image.size
        image = _to_rgb(image, options.background, notes)
        if (stored_size := options.stored_size(*size)) != image.size:
            image = image.resize(stored_size, Image.Resampling.LANCZOS, decoded.box)
    codec = _choose_codec(options, decoded.lossy, area=size[0] * size[1])
    turn = _UPRIGHT.get(decoded.orientation) if options.exif != "ignore" else None
    if turn is None:
        return Picture(image, codec, size, 1, is_grey)
    notes[Note.TURNED] += 1
    size = size if turn in _KEEP_SIDES else (size[1], size[0])
    return Picture(image.transpose(turn), codec, size, decoded.orientation, is_grey)


def _choose_codec(options: Options, lossy_source: bool, area: int) -> Codec:
    by_source = lossy_source and area > _LARGEST_SMALL_AREA and not options.lossless
    return Codec.H265 if by_source or options.qp is not None else Codec.LOSSLESS


def _to_rgb(image: Image.Image, background: Any, notes: Notes) -> Image.Image:
    if not image.has_transparency_data:
        return image if image.mode == "RGB" else image.convert("RGB")
    layer = image.convert("RGBA")
    if background is None:
        image = layer.convert("RGB")
    else:
        image = Image.new("RGB", image.size, background)
        image.paste(layer, mask=layer)
    alpha = np.asarray(layer.getchannel("A"))
    notes[Note.DROPPED_ALPHA if background is None else Note.LAID_OVER] += int(alpha.min() < 255)
    notes[Note.BLANK] += int(alpha.min() < alpha.max() and image.getcolors(1) is not None)
    return image
