"""Decodes an image file of any common kind. Its bytes decide the format, never its name."""

from __future__ import annotations

import io
import os
import re
from collections.abc import Callable
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from typing import Any, BinaryIO

import numpy as np
from PIL import ExifTags, Image, ImageFile, UnidentifiedImageError
from PIL.JpegImagePlugin import JpegImageFile

from filmstrip._builder.items import (
    BenzinaSample,
    Content,
    Missing,
    Raster,
    Span,
    UnreadableError,
    byte_count,
)
from filmstrip._builder.notes import Note, Notes
from filmstrip._builder.pixels.guards import (
    HEAD_BYTES,
    LARGE_FILE_BYTES,
    check_file_size,
    check_pixels,
    decoding,
)
from filmstrip._builder.pixels.mp4 import clean_aperture, halves_chroma
from filmstrip._builder.pixels.rasters import TIFF_STARTS, copy_array, read_tiff

# PIL knows more formats, and hands some of them to other programs.
_FORMATS = ("JPEG", "PNG", "WEBP", "TIFF", "BMP", "GIF", "PPM", "JPEG2000")
_LOSSY = "filmstrip.lossy"  # a key of a PIL image's `info`
_ANIMATED = ("PNG", "WEBP", "GIF", "AVIF", "HEIF")  # a JPEG's further pictures are previews
_PNG_DEPTH_OFFSET = 24
_JPEG_2000_START, _JPEG_2000_DEPTH_OFFSET = b"\xff\x4f\xff\x51", 42


@dataclass(frozen=True)
class Decoded:
    """An image as its file or its Python object holds it."""

    pixels: Image.Image | Raster
    lossy: bool = False  # its file has lost detail already
    orientation: int = 1  # EXIF's, unless the format's own rules have applied it
    # A JPEG that was decoded smaller: its true size, and the region of `pixels` that shows it.
    size: tuple[int, int] | None = None
    box: tuple[float, float, float, float] | None = None


def decode(content: Content, notes: Notes, min_side: int = 0) -> Decoded:
    """Call it under `decoding`. A JPEG may come smaller, with sides of at least `min_side`."""
    if isinstance(content, Missing):
        raise UnreadableError(content.reason)
    if isinstance(content, Raster):
        return Decoded(content)
    if isinstance(content, BenzinaSample):
        from filmstrip._builder.pixels.benzina import decode_sample  # it needs PyAV

        return Decoded(decode_sample(content.span.read()), lossy=True)
    if isinstance(content, Image.Image):
        return Decoded(_plain(content), content.info.get(_LOSSY, False), _orientation(content))
    with _as_file(content) as file:
        if not (head := file.read(HEAD_BYTES)):
            raise UnreadableError("it is empty")
        check_file_size(head, byte_count(content))
        if head.startswith(TIFF_STARTS):
            raster, pages = read_tiff(file)
            notes[Note.DROPPED_PAGES] += pages - 1
            if raster is not None:
                return Decoded(raster)
        return _load(_open(file, head), file, notes, min_side)


def copy_pixels(image: Any, *, as_ids: bool = False) -> Content:
    """A copy of a PIL image, an array or a tensor: a generator may fill the same buffer again."""
    try:
        with decoding():
            is_pil = isinstance(image, Image.Image)
            return _copy_image(image) if is_pil else copy_array(image, as_ids)
    except UnreadableError as error:
        return Missing(str(error))


def _copy_image(image: Image.Image) -> Image.Image:
    """A plain copy, or a pickle, would forget what kind of file it came from."""
    check_pixels(*image.size)
    with ExitStack() as stack:
        file = getattr(image, "fp", None)
        if (file is None or file.closed) and os.path.isfile(path := getattr(image, "filename", "")):
            file = stack.enter_context(open(path, "rb"))
        lossy = _is_lossy(image, None if file is None or file.closed else file)
    copy = image.copy()
    copy.info[_LOSSY] = lossy
    return copy


def _as_file(content: Span | bytes) -> BinaryIO:
    if isinstance(content, bytes):
        return io.BytesIO(content)
    return content.open() if content.length > LARGE_FILE_BYTES else io.BytesIO(content.read())


def _open(file: BinaryIO, head: bytes) -> ImageFile.ImageFile:
    try:
        return _open_heif(file) if head[4:8] == b"ftyp" else Image.open(file, formats=_FORMATS)
    except (SyntaxError, UnidentifiedImageError):
        raise UnreadableError(
            f"it is damaged, or none of {', '.join(_FORMATS)}, AVIF and HEIF: it starts with "
            f"{head[:8]!r}"
        ) from None


def _open_heif(file: BinaryIO) -> ImageFile.ImageFile:
    """Or AVIF. `Image.open` would refuse brands that the decoders read, such as mif2 and miaf."""
    from PIL.AvifImagePlugin import AvifImageFile

    with suppress(SyntaxError):
        file.seek(0)
        return AvifImageFile(file)
    from pillow_heif import HeifImageFile

    file.seek(0)
    return HeifImageFile(file)


def _is_lossy(image: Image.Image, file: BinaryIO | None) -> bool:
    """HEIF and AVIF do not say. They count as lossy where they keep less colour than luma."""
    match image.format:
        case "WEBP" if file:
            first_picture = re.search(rb"VP8[ L]", _bytes_at(file, 0))
            return first_picture is not None and first_picture[0] != b"VP8L"
        case "AVIF" if file:
            return halves_chroma(file)
        case "HEIF":
            return image.info.get("chroma") in (420, 422)
    return image.format in ("JPEG", "MPO", "WEBP", "AVIF")


def _load(image: ImageFile.ImageFile, file: BinaryIO, notes: Notes, min_side: int) -> Decoded:
    size = image.size
    check_pixels(*size)
    if (
        min_side
        and isinstance(image, JpegImageFile)
        and (draft := image.draft(None, (min_side,) * 2))
    ):
        image.load()
        return Decoded(image, True, _orientation(image), size, draft[1])
    lossy = _is_lossy(image, file)
    read_deep = _DEEP_READERS.get(image.format or "")
    pixels = (read_deep and read_deep(image, file)) or _plain(image)
    if image.format == "AVIF" and (crop := clean_aperture(file, size)):
        pixels = image.crop(crop)
    orientation = _orientation(image)
    if image.format in _ANIMATED and (frames := _frame_count(image)) > 1:
        notes[Note.DROPPED_PAGES] += frames - 1
    return Decoded(pixels, lossy, orientation)


def _plain(image: Image.Image) -> Image.Image | Raster:
    """PIL's own conversion to 8 bits clips, which turns nearly all of a 16-bit image white."""
    image.load()
    if image.mode == "F" or image.mode.startswith("I"):
        return Raster(np.atleast_3d(np.asarray(image)), 1 if image.mode == "F" else 65_535)
    # Counting a GIF's frames moves through them, and back to a first that is no longer loaded.
    return image.copy() if image.format == "GIF" else image


def _orientation(image: Image.Image) -> int:
    try:
        return int(image.getexif().get(ExifTags.Base.Orientation, 1))
    except Exception:  # cameras write all sorts of broken EXIF beside good pixels
        return 1


def _frame_count(image: Image.Image) -> int:
    try:
        return int(getattr(image, "n_frames", 1))
    except Exception:  # damage after the first frame is no reason to lose it
        return 1


def _bytes_at(file: BinaryIO, offset: int, length: int = -1) -> bytes:
    file.seek(offset)
    return file.read(length)


def _deep_png(image: ImageFile.ImageFile, file: BinaryIO) -> Raster | None:
    if image.mode.startswith("I") or _bytes_at(file, _PNG_DEPTH_OFFSET, 1) != b"\x10":
        return None
    import imagecodecs  # large, and few sets need it

    return Raster(imagecodecs.png_decode(_bytes_at(file, 0)), 65_535)


def _deep_ppm(image: ImageFile.ImageFile, file: BinaryIO) -> Raster | None:
    codec, _, offset, arguments = image.tile[0]
    if codec != "ppm" or not isinstance(arguments, tuple) or arguments[-1] < 256:
        return None
    shape = image.height, image.width, len(image.getbands())
    data = _bytes_at(file, offset, 2 * shape[0] * shape[1] * shape[2])
    return Raster(np.frombuffer(data, ">u2").reshape(shape), arguments[-1])


def _deep_jpeg_2000(image: ImageFile.ImageFile, file: BinaryIO) -> Raster | None:
    data = _bytes_at(file, 0)
    bits = (data[data.index(_JPEG_2000_START) + _JPEG_2000_DEPTH_OFFSET] & 0x7F) + 1
    if bits <= 8 or image.mode == "CMYK":
        return None
    import imagecodecs

    return Raster(np.atleast_3d(imagecodecs.jpeg2k_decode(data)), 2**bits - 1)


# PIL keeps only the top 8 bits of these formats' deep colours, or scales their greys.
_DEEP_READERS: dict[str, Callable[[ImageFile.ImageFile, BinaryIO], Raster | None]] = {
    "PNG": _deep_png,
    "PPM": _deep_ppm,
    "JPEG2000": _deep_jpeg_2000,
}
