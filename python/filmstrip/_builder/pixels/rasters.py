"""Pixels that PIL cannot hold: from arrays and from TIFF files, and their way to 8 bits."""

from __future__ import annotations

from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from tifffile import COMPRESSION, EXTRASAMPLE, PHOTOMETRIC, TiffFile, TiffPage

from filmstrip._builder.items import Raster, UnreadableError
from filmstrip._builder.notes import VALUE_RANGE, Note, Notes
from filmstrip._builder.pixels.guards import MAX_PIXELS, check_pixels
from filmstrip._errors import BuildError

_CHANNELS = (1, 3, 4)

TIFF_STARTS = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")

_GREY_OR_RGB = (PHOTOMETRIC.MINISBLACK, PHOTOMETRIC.MINISWHITE, PHOTOMETRIC.RGB)
_ALPHA = (EXTRASAMPLE.ASSOCALPHA, EXTRASAMPLE.UNASSALPHA)

ValueRange = tuple[float, float]

SWAPPING_SIDES = (5, 6, 7, 8)  # of the EXIF orientations

_SAMPLES_AT_ONCE = 1 << 20
_HOT_PIXELS = 0.001  # this share of an image may be bright, and it still counts as dark
_ENOUGH_TO_JUDGE = 200


def copy_array(image: Any, as_ids: bool) -> Raster:
    array = _channels_last(image)
    check_pixels(*array.shape[1::-1])
    if array.dtype.kind == "b":
        return Raster(np.where(array, np.uint8(1 if as_ids else 255), np.uint8(0)))
    if array.dtype.kind not in "uif":
        raise UnreadableError(f"its values are {array.dtype}, not numbers")
    white = 1 if array.dtype.kind == "f" else 65_535 if array.dtype.name == "uint16" else 255
    return Raster(array.copy(), white)


def _channels_last(image: Any) -> NDArray[Any]:
    """Tensors have their channels first and arrays last, unless the shape allows only the other."""
    is_tensor = hasattr(image, "detach")
    array = np.asarray(image.detach().cpu() if is_tensor else image)
    shape = array.shape
    if array.ndim == 3 and shape[0] in _CHANNELS and (is_tensor or shape[2] not in _CHANNELS):
        array = array.transpose(1, 2, 0)
    if array.ndim != 2 and not (array.ndim == 3 and array.shape[2] in _CHANNELS):
        raise UnreadableError(f"its shape is {shape}, not that of an image of 1, 3 or 4 channels")
    return np.atleast_3d(array)


def read_tiff(file: BinaryIO) -> tuple[Raster | None, int]:
    """The first page, upright, and the number of pages.

    tifffile converts no colours. So for palettes, CMYK, YCbCr, faxes and old JPEG the page is None,
    and PIL reads it.
    """
    file.seek(0)
    with TiffFile(file) as tiff:
        if not tiff.pages:
            raise UnreadableError("it is a TIFF file that is cut off or damaged")
        page = tiff.pages.first
        check_pixels(page.imagewidth, page.imagelength)
        pages = len(tiff.pages) + page.imagedepth - 1
        if (
            page.photometric not in _GREY_OR_RGB
            or page.compression == COMPRESSION.OJPEG
            or not isinstance(page.bitspersample, int)
            or page.bitspersample < 8
        ):
            return None, pages
        return _raster(page, tiff.filehandle.size), pages


def _raster(page: TiffPage, file_size: int) -> Raster:
    _check_bands(page)
    if page.dtype is None or page.dtype.kind not in "uif":
        raise UnreadableError(f"its samples are {page.dtype or 'of no known type'}, not brightness")
    if max(page.size, np.prod(page.chunks, dtype=float)) > 4 * MAX_PIXELS:
        raise UnreadableError(f"its page or its tiles have over {4 * MAX_PIXELS:,} samples")
    # tifffile would fill in zeros. Writers often miscount the bytes of uncompressed strips.
    lengths = 1 if page.compression == COMPRESSION.NONE else page.databytecounts
    if not page.dataoffsets or np.add(page.dataoffsets, lengths).max() > file_size:
        raise UnreadableError("it is a TIFF file that is cut off or damaged")
    planes = page.asarray(squeeze=False, maxworkers=1)[:, 0]  # of the first depth
    values = planes[0] if len(planes) == 1 else np.moveaxis(planes[..., 0], 0, -1)
    return Raster(
        upright(values, page.tags.valueof("Orientation", 1)),
        white=1 if page.dtype.kind == "f" else 2 ** min(page.bitspersample, 16) - 1,
        inverted=page.tags.valueof("PhotometricInterpretation") == PHOTOMETRIC.MINISWHITE,
        premultiplied=EXTRASAMPLE.ASSOCALPHA in page.extrasamples,
    )


def _check_bands(page: TiffPage) -> None:
    """Three bands are RGB even if they are called grey, as GDAL calls those of 16 bits."""
    bands, extras = page.samplesperpixel, page.extrasamples
    has_alpha = extras[-1] in _ALPHA if extras else page.photometric == PHOTOMETRIC.RGB
    if bands not in (1, 3) and not (bands in (2, 4) and has_alpha):
        raise UnreadableError(
            f"it has {bands} bands, and an archive holds grey or RGB. Choose three bands in "
            "Python, and give build the arrays"
        )


def upright(values: NDArray[Any], orientation: int) -> NDArray[Any]:
    """Turns an array as an EXIF orientation says."""
    if orientation in SWAPPING_SIDES:
        values = values.swapaxes(0, 1)
    if orientation in (2, 3, 6, 7):
        values = values[:, ::-1]
    return values[::-1] if orientation in (3, 4, 7, 8) else values


def to_eight_bits(raster: Raster, value_range: ValueRange | None, notes: Notes) -> Image.Image:
    values = raster.values
    colours = np.s_[..., : 3 if values.shape[2] >= 3 else 1]
    if values.dtype == np.uint8:
        levels = values.copy()
    else:
        notes[Note.DEEP] += 1
        low, high = value_range or (0, raster.white)
        least, most = values[colours].min(), values[colours].max()
        if not low <= least <= most <= high:  # also if any is NaN
            if value_range is None:
                raise UnreadableError(
                    f"its {values.dtype.name} values run from {least} to {most}, and must lie from "
                    f"0 to {high}, unless {VALUE_RANGE} gives those of black and white"
                )
            notes[Note.CLIPPED] += 1
        levels = _scaled(values, low, high)
        if values.shape[2] in (2, 4):
            levels[..., -1] = _scaled(values[..., -1], 0, raster.white)
        if value_range is None and raster.white != 255 and most > 0:
            _note_darkness(levels[colours], notes)
    if raster.inverted:
        levels[colours] = 255 - levels[colours]
    modes = ("L", "La", "RGB", "RGBa") if raster.premultiplied else ("L", "LA", "RGB", "RGBA")
    mode = modes[values.shape[2] - 1]
    return Image.frombytes(mode, levels.shape[1::-1], levels.tobytes()).convert(mode.upper())


def _scaled(values: NDArray[Any], low: float, high: float) -> NDArray[np.uint8]:
    levels = np.empty(values.shape, np.uint8)
    step = max(_SAMPLES_AT_ONCE // values[0].size, 1)
    for top in range(0, len(values), step):
        rows = values[top : top + step].astype(np.float64).clip(low, high)
        levels[top : top + step] = np.nan_to_num((rows - low) * (255 / (high - low))) + 0.5
    return levels


def _note_darkness(levels: NDArray[np.uint8], notes: Notes) -> None:
    for note, top in ((Note.BLACK, 16), (Note.DIM, 64)):
        if np.count_nonzero(levels > top) <= _HOT_PIXELS * levels.size:
            notes[note] += 1
            return


def check_brightness(notes: Notes, images: int, title: str, *, finished: bool) -> None:
    """Dark frames among bright ones are the set's own, and a few odd files do not stop a build."""
    black = notes[Note.BLACK]
    if black < (1 if finished else _ENOUGH_TO_JUDGE):
        return
    if black >= 0.9 * notes[Note.DEEP] and black >= 0.1 * images:
        raise BuildError(
            f"{black:,} of {images:,} images of {title} would come out nearly black: they have "
            f"more than 8 bits, and use a sixteenth of that range or less. Give the values of "
            f"black and white with {VALUE_RANGE}, such as 0 4095 for 12 bits"
        )
