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
from filmstrip._builder.pixels.rasters import SWAPPING_SIDES, to_eight_bits, upright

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
        decoded = decode(content, notes, min_side=(options.size or 0) * _DRAFT_MARGIN)
        if isinstance(image := decoded.pixels, Raster):
            image = to_eight_bits(image, options.value_range, notes)
        is_grey = isinstance(content, Image.Image | Raster) and Image.getmodebase(image.mode) == "L"
        size = decoded.size or image.size
        image = _to_rgb(image, options.background, notes)
        if (stored_size := options.stored_size(*size)) != image.size:
            image = image.resize(stored_size, Image.Resampling.LANCZOS, decoded.box)
    codec = _choose_codec(options, decoded.lossy, area=size[0] * size[1])
    if options.exif == "ignore" or decoded.orientation not in range(2, 9):
        return Picture(image, codec, size, 1, is_grey)
    notes[Note.TURNED] += 1
    image = Image.fromarray(upright(np.asarray(image), decoded.orientation))
    size = (size[1], size[0]) if decoded.orientation in SWAPPING_SIDES else size
    return Picture(image, codec, size, decoded.orientation, is_grey)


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
    if alpha.min() < 255 and background is None:
        notes[Note.DROPPED_ALPHA] += 1
    if alpha.min() < alpha.max() and image.getcolors(maxcolors=1):
        notes[Note.BLANK] += 1
    return image
