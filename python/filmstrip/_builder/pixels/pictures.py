"""Brings a decoded image to 8-bit RGB, upright and at the stored size."""

from __future__ import annotations

from dataclasses import dataclass

from PIL import Image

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


@dataclass(frozen=True)
class Picture:
    image: Image.Image
    source_size: tuple[int, int]
    orientation: int = 1  # the EXIF orientation that it was turned by


def load_picture(content: Content, options: Options, notes: Notes) -> Picture:
    with decoding():
        decoded = decode(content, notes, enough=(options.size or 0) * _DRAFT_MARGIN)
        if isinstance(image := decoded.pixels, Raster):
            image = to_eight_bits(image, options.value_range, notes)
        else:
            notes[Note.SHALLOW] += options.value_range is not None
        size = decoded.size or image.size
        stored = _to_rgb(image, notes).resize(
            options.stored_size(*size), Image.Resampling.LANCZOS, decoded.box
        )
    turn = _UPRIGHT.get(decoded.orientation) if options.exif != "ignore" else None
    if turn is None:
        return Picture(stored, size)
    notes[Note.TURNED] += 1
    size = size if turn in _KEEP_SIDES else (size[1], size[0])
    return Picture(stored.transpose(turn), size, decoded.orientation)


def _to_rgb(image: Image.Image, notes: Notes) -> Image.Image:
    if image.has_transparency_data:
        layer = image.convert("RGBA")
        if layer.getchannel("A").getextrema() != (255, 255):
            notes[Note.TRANSPARENT] += 1
        image = Image.new("RGB", image.size, "white")
        image.paste(layer, mask=layer)
    return image if image.mode == "RGB" else image.convert("RGB")
