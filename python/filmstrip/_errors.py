"""The errors that filmstrip raises, its one way of warning, and what their messages share."""

import mmap
import os
import re
import sys
import warnings
import zlib
from collections.abc import Collection
from numbers import Integral
from types import FrameType

# What would move a terminal's cursor, break a line or turn the direction of writing.
_CONTROLS = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]")
_SIZE = re.compile(r"(\d+\.?\d*|\.\d+) *(?:([kmgt])(i?))?b?")


class Error(Exception):
    """The base of every error that filmstrip raises."""


class ArgumentError(Error, ValueError):
    """An argument, or a combination of arguments, cannot be used."""


class ArchiveError(Error):
    """An archive is missing, damaged or not an archive at all."""


class ArchiveNotFoundError(ArchiveError, FileNotFoundError):
    """There is no file at an archive's path."""


class DamagedImageError(ArchiveError):
    """One image's bytes are wrong. It is the only error that `on_error="skip"` passes over."""


class BuildError(Error):
    """A source could not be read, or an archive could not be written."""

    def __str__(self) -> str:
        return escaped(super().__str__())


class DeviceError(Error, RuntimeError):
    """A GPU, its driver or a decoder failed, or is out of memory.

    `call` is the driver's function or library that failed, and `code` names the cause, such as
    "CUDA_ERROR_OUT_OF_MEMORY". Either is empty where it does not apply.
    """

    def __init__(self, *args: object, call: str = "", code: str = "") -> None:
        super().__init__(*args)
        self.call, self.code = call, code


class FilmstripWarning(UserWarning):
    """The category of every warning that filmstrip gives."""


# Tracebacks and pickles then give the name that users can import.
for _public in (Error, *Error.__subclasses__(), ArchiveNotFoundError, FilmstripWarning):
    _public.__module__ = "filmstrip"


def warn(message: str) -> None:
    """Warns at the nearest line of the caller's own code."""
    package = os.path.dirname(__file__) + os.sep
    frame: FrameType | None = sys._getframe()
    level = 1
    while frame is not None and frame.f_code.co_filename.startswith(package):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, FilmstripWarning, stacklevel=level)


class WarnOnce:
    """A function like `warn` that gives each warning, or each topic's first one, only once.

    With `across_forks`, forked processes share its memory. It then has room for a few topics.
    """

    def __init__(self, *, across_forks: bool = False) -> None:
        self._given: set[str] = set()
        self._shared = mmap.mmap(-1, mmap.PAGESIZE) if across_forks else None

    def __call__(self, message: str, topic: str | None = None) -> None:
        topic = topic or message
        if topic in self._given:
            return
        self._given.add(topic)
        if self._shared is not None:
            flag = zlib.crc32(topic.encode()) % len(self._shared)
            if self._shared[flag]:
                return
            self._shared[flag] = 1
        warn(message)


def escaped(text: str) -> str:
    """Spells out control characters, as the names of files and classes may hold any."""
    return _CONTROLS.sub(lambda match: ascii(match[0])[1:-1], text)


def counted(count: int, noun: str) -> str:
    """Such as "1 image" or "1,000 classes"."""
    plural = f"{noun}es" if noun.endswith("s") else f"{noun}s"
    return f"{count:,} {noun if count == 1 else plural}"


def check_choice(name: str, value: object, allowed: Collection[object]) -> None:
    if value not in tuple(allowed):
        choices = ", ".join(map(repr, allowed))
        raise ArgumentError(f"{name} must be one of {choices}, not {value!r}")


def check_integer(name: str, value: object, minimum: int, maximum: int | None = None) -> int:
    if isinstance(value, Integral) and not isinstance(value, bool):
        number = int(value)
        if number >= minimum and (maximum is None or number <= maximum):
            return number
    span = f"of at least {minimum}" if maximum is None else f"from {minimum} to {maximum}"
    raise ArgumentError(f"{name} must be an integer {span}, not {value!r}")


def check_bytes(name: str, value: object) -> int:
    """A count of bytes, from a number or a text such as "8GB" or "512 MiB"."""
    if isinstance(value, Integral) and not isinstance(value, bool):
        count = check_integer(name, value, 0)
    elif isinstance(value, str) and (match := _SIZE.fullmatch(value.strip().lower())):
        number, prefix, binary = match.groups()
        count = int(float(number) * (1024 if binary else 1000) ** " kmgt".index(prefix or " "))
    else:
        raise ArgumentError(
            f"{name} must be a whole number of bytes, or such as '8GB', not {value!r}"
        )
    return min(count, sys.maxsize)
