"""Sets the image libraries' process-wide switches, and gives their errors one kind."""

from __future__ import annotations

import logging
import threading
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from PIL import Image, ImageFile, PngImagePlugin

from filmstrip._builder.items import UnreadableError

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
