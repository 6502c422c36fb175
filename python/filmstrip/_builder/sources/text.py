"""Turns the bytes of manifests, lists and captions into text."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass

from filmstrip._builder.items import File, Span, UnreadableError, byte_count, read_whole
from filmstrip._errors import BuildError

MAX_TEXT_BYTES = (2 << 30) - 1
MAX_SAMPLE_TEXT_BYTES = 1 << 24  # of a file that belongs to one image

_DOS_END_OF_FILE = b"\x1a"
_LINE = re.compile(r"[^\r\n]*(?:\r\n?|\n)|[^\r\n]+")


def decode_text(data: bytes, encoding: str | None) -> str:
    """Text in the given encoding, or else in UTF-8, -16 or -32. Raises UnicodeError.

    Nothing in a file tells one code page from another, so none is ever guessed.
    """
    return data.decode(encoding or json.detect_encoding(data))


@dataclass(frozen=True)
class TextFile:
    """A file's whole text, and what messages call it."""

    title: str
    text: str

    @classmethod
    def read(
        cls, title: str, file: File, encoding: str | None, limit: int = MAX_TEXT_BYTES
    ) -> TextFile:
        try:
            data = b"" if byte_count(file) > limit else read_whole(file)
            if max(byte_count(file), len(data)) > limit:
                raise UnreadableError(
                    f"it has over {limit:,} bytes, which is the limit for its text"
                )
            text = decode_text(data.removesuffix(_DOS_END_OF_FILE), encoding)
        except UnreadableError as error:
            raise BuildError(f"cannot read {title}: {error}") from error
        except UnicodeError as error:
            line = data.count(b"\n", 0, getattr(error, "start", 0)) + 1
            raise BuildError(
                f"line {line} of {title} is not {encoding or 'UTF-8'} text, or is cut off: save "
                "the file as UTF-8, or name its encoding with --encoding (encoding=). Excel writes "
                "cp1252 for Western languages, cp1251 for Russian and cp932 for Japanese"
            ) from error
        if isinstance(file, Span):
            file.check_unchanged()
        return cls(title, text.removeprefix("\ufeff"))

    def lines(self) -> Iterator[str]:
        """With their endings. Files that were joined may have a byte order mark on any line."""
        return (match[0].lstrip("\ufeff") for match in _LINE.finditer(self.text))

    def entries(self) -> Iterator[tuple[str, str]]:
        """Where each line that is not blank stands, and its text."""
        for number, line in enumerate(self.lines(), 1):
            if line := line.strip().strip("\u200b"):
                yield self.line(number), line

    def line(self, number: int) -> str:
        return f"line {number} of {self.title}"
