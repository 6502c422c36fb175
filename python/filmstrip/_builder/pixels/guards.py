"""What surrounds all decoding: the limits, the libraries' switches, and one kind of error."""

from __future__ import annotations

import logging
import re
import threading
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from PIL import Image, ImageFile, PngImagePlugin

from filmstrip._builder.items import UnreadableError
from filmstrip._builder.options import MAX_SIDE

MAX_PIXELS = 1 << 28  # a 200-megapixel phone photo has three quarters of this

HEAD_BYTES = 32
LARGE_FILE_BYTES = 32 << 20  # a larger file is not read whole before its head has been seen

_MAX_FILE_BYTES = 512 << 20
# These hold many pages, or pixels with little compression, and are decoded piece by piece.
_MAY_BE_HUGE = re.compile(rb"II[*+]\0|MM\0[*+]|\x89PNG|BM|P[1-6f]\s")

_MAX_PNG_METADATA_BYTES = 128 << 20
_SWITCHES = (
    (Image, "MAX_IMAGE_PIXELS", None),  # it is below a phone's photo; `check_pixels` stands in
    # Training scripts often set this, and a result must not depend on the process a job runs in.
    (ImageFile, "LOAD_TRUNCATED_IMAGES", False),
    (PngImagePlugin, "MAX_TEXT_CHUNK", _MAX_PNG_METADATA_BYTES),
    (PngImagePlugin, "MAX_TEXT_MEMORY", _MAX_PNG_METADATA_BYTES),
    (logging.getLogger("tifffile"), "disabled", True),
    (logging.getLogger("imagecodecs"), "disabled", True),
)


def check_pixels(width: int, height: int) -> None:
    if not (0 < width <= MAX_SIDE and 0 < height <= MAX_SIDE and width * height <= MAX_PIXELS):
        raise UnreadableError(
            f"it is {width}x{height}, and the limits are 1 to {MAX_SIDE:,} pixels a side and "
            f"{MAX_PIXELS:,} in all"
        )


def check_file_size(head: bytes, size: int) -> None:
    if size > _MAX_FILE_BYTES and not _MAY_BE_HUGE.match(head):
        raise UnreadableError(
            f"it has {size:,} bytes and starts with {head[:8]!r}, and only TIFF, PNG, BMP and PPM "
            f"files may have more than {_MAX_FILE_BYTES:,}"
        )


class _Switches:
    """Holds them for as long as any thread is decoding."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._users = 0
        self._undo = ExitStack()

    def __enter__(self) -> None:
        with self._lock:
            if not self._users:
                for owner, name, value in _SWITCHES:
                    self._undo.callback(setattr, owner, name, getattr(owner, name))
                    setattr(owner, name, value)
                self._undo.enter_context(warnings.catch_warnings())
                warnings.filterwarnings("ignore", module=r"PIL\.")
            self._users += 1

    def __exit__(self, *exception: object) -> None:
        with self._lock:
            self._users -= 1
            if not self._users:
                self._undo.close()


_switches = _Switches()


@contextmanager
def decoding() -> Iterator[None]:
    """Turns the many errors that damaged files draw from image decoders into one."""
    with _switches:
        try:
            yield
        except (UnreadableError, ImportError, MemoryError):
            raise
        except Exception as error:
            raise UnreadableError(str(error).strip() or type(error).__name__) from error
