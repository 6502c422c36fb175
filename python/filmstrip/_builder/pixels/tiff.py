"""Reads TIFF's many layouts of grey and RGB, with tifffile."""

from __future__ import annotations

from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray
from tifffile import COMPRESSION, EXTRASAMPLE, PHOTOMETRIC, TiffFile, TiffPage

from filmstrip._builder.items import Raster, UnreadableError
from filmstrip._builder.pixels.limits import MAX_PIXELS, check_pixels

TIFF_STARTS = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")

_GREY_OR_RGB = (PHOTOMETRIC.MINISBLACK, PHOTOMETRIC.MINISWHITE, PHOTOMETRIC.RGB)
_ALPHA = (EXTRASAMPLE.ASSOCALPHA, EXTRASAMPLE.UNASSALPHA)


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
    if max(page.dataoffsets, default=file_size) >= file_size:  # tifffile would fill in zeros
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
            f"it has {bands} bands, and an archive holds grey or RGB, laid over white if there is "
            "alpha. Choose three bands in Python, and give build the arrays"
        )


def upright(values: NDArray[Any], orientation: int) -> NDArray[Any]:
    """Turns an array as an EXIF orientation says."""
    if orientation in (5, 6, 7, 8):
        values = values.swapaxes(0, 1)
    if orientation in (2, 3, 6, 7):
        values = values[:, ::-1]
    return values[::-1] if orientation in (3, 4, 7, 8) else values
