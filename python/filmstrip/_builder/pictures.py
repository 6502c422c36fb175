"""Decodes an image file of any common kind to 8-bit RGB, upright and at the stored size."""

from __future__ import annotations

import io
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache

import numpy as np
from PIL import ExifTags, Image, ImageFile, UnidentifiedImageError
from PIL.JpegImagePlugin import JpegImageFile

from filmstrip._builder.items import BenzinaSample, Content, Missing, Notes, Span, UnreadableError
from filmstrip._builder.settings import Settings, check_pixels
from filmstrip._builder.sources.benzina import decode_sample

# PIL knows more formats, and hands some of them to other programs.
_FORMATS = ("JPEG", "PNG", "WEBP", "TIFF", "BMP", "GIF", "AVIF", "HEIF", "PPM", "JPEG2000")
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


def load_picture(content: Content, settings: Settings, notes: Notes) -> Picture:
    with decoding():
        image = open_image(content)
        size, box = image.size, None
        if settings.size and isinstance(image, JpegImageFile):
            draft = image.draft(None, (settings.size * _DRAFT_MARGIN,) * 2)
            box = draft[1] if draft else None
        image.load()
        if box is None:
            size = image.size  # PIL turns a TIFF upright as it loads
        turn = _upright_turn(image) if settings.exif == "apply" else None
        stored = _to_rgb(image, notes).resize(
            settings.stored_size(*size), Image.Resampling.LANCZOS, box
        )
    if turn is None:
        return Picture(stored, size)
    notes["turned upright by their EXIF orientation, which ImageFolder ignores"] += 1
    return Picture(stored.transpose(turn), size if turn in _KEEP_SIDES else (size[1], size[0]))


def open_image(content: Content) -> Image.Image:
    """Goes by the bytes, never by the name. Call it, and load the image, under `decoding`."""
    if isinstance(content, Missing):
        raise UnreadableError(content.reason)
    if isinstance(content, BenzinaSample):
        return decode_sample(content.span.read())
    if isinstance(content, Image.Image):
        image = content
    else:
        data = content.read() if isinstance(content, Span) else content
        if not data:
            raise UnreadableError("it is empty")
        try:
            image = Image.open(io.BytesIO(data), formats=_formats())
        except UnidentifiedImageError:
            raise UnreadableError(
                f"it is damaged, or none of {', '.join(_FORMATS)}: it starts with {data[:8]!r}"
            ) from None
    check_pixels(*image.size)
    return image


@cache
def _formats() -> tuple[str, ...]:
    from pillow_heif import register_heif_opener

    register_heif_opener()
    Image.init()
    return tuple(name for name in _FORMATS if name in Image.OPEN)


def _upright_turn(image: Image.Image) -> Image.Transpose | None:
    try:
        return _UPRIGHT.get(image.getexif().get(ExifTags.Base.Orientation, 1))
    except Exception:  # cameras write all sorts of broken EXIF beside good pixels
        return None


def _to_rgb(image: Image.Image, notes: Notes) -> Image.Image:
    if image.mode == "F" or image.mode.startswith("I"):
        image = _to_eight_bits(image)
    if image.has_transparency_data:
        layer = image.convert("RGBA")
        if layer.getchannel("A").getextrema() != (255, 255):
            notes["with transparency, laid over white"] += 1
        image = Image.new("RGB", image.size, "white")
        image.paste(layer, mask=layer)
    return image if image.mode == "RGB" else image.convert("RGB")


def _to_eight_bits(image: Image.Image) -> Image.Image:
    """PIL's own conversion clips, which turns nearly all of a 16-bit image white."""
    values = np.asarray(image)
    white = 1 if image.mode == "F" else 65_535
    if not 0 <= values.min() <= values.max() <= white:
        raise UnreadableError(
            f"its values run from {values.min()} to {values.max()}, and must lie from 0 to {white}"
        )
    return Image.fromarray((values * np.float32(255 / white) + np.float32(0.5)).astype(np.uint8))


class _PillowSwitches:
    """PIL's process-wide switches, set our way for as long as any thread is decoding.

    Its limit on pixels is below a phone's photo, and `check_pixels` stands in for it. Training
    scripts often let truncated files through, which must not depend on the process a job runs in.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._users = 0

    def __enter__(self) -> None:
        with self._lock:
            if not self._users:
                self._saved = Image.MAX_IMAGE_PIXELS, ImageFile.LOAD_TRUNCATED_IMAGES
                Image.MAX_IMAGE_PIXELS, ImageFile.LOAD_TRUNCATED_IMAGES = None, False
                self._quiet = warnings.catch_warnings()
                self._quiet.__enter__()
                warnings.filterwarnings("ignore", module=r"PIL\.")
            self._users += 1

    def __exit__(self, *exception: object) -> None:
        with self._lock:
            self._users -= 1
            if not self._users:
                Image.MAX_IMAGE_PIXELS, ImageFile.LOAD_TRUNCATED_IMAGES = self._saved
                self._quiet.__exit__(None, None, None)


_SWITCHES = _PillowSwitches()


@contextmanager
def decoding() -> Iterator[None]:
    """Turns the many errors that damaged files draw from image decoders into one."""
    with _SWITCHES:
        try:
            yield
        except (UnreadableError, ImportError, MemoryError):
            raise
        except Exception as error:
            raise UnreadableError(str(error).strip() or type(error).__name__) from error
