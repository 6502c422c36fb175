"""Turns the bytes of manifests and other lists into lines of text."""

from __future__ import annotations

import codecs
import io
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import BinaryIO

import chardet

from filmstrip._builder.items import Fetch, Missing, Span, fetched
from filmstrip._builder.notes import Note, Notes
from filmstrip._errors import BuildError

MAX_LINE = 1 << 24  # characters

_UNICODE = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32")
_BLOCK_BYTES = 1 << 16
_UP_TO_A_LINE_BEYOND_ASCII = re.compile(rb"[\0-\x7f]*[^\n]*\n?")
_UNDECODED = re.compile("[\udc80-\udcff]")


def detect_encoding(sample: bytes, legacy: str) -> str:
    """One of Unicode's, or else `legacy`. Among more code pages, a guess would often be wrong."""
    found = chardet.detect(sample, include_encodings=(*_UNICODE, legacy), no_match_encoding=legacy)
    return found["encoding"] or "utf-8"  # None is its answer to control characters


def note_encoding(notes: Notes, subject: str, encoding: str) -> None:
    if not (name := codecs.lookup(encoding).name).startswith("utf-8"):
        notes[Note.OTHER_ENCODING, subject, name] += 1


@dataclass(frozen=True)
class TextFile:
    title: str
    content: Span | bytes
    encoding: str

    @classmethod
    def open(
        cls, title: str, file: Span | Fetch | Missing, encoding: str | None, notes: Notes
    ) -> TextFile:
        if isinstance(content := fetched(file), Missing):
            raise BuildError(f"cannot read {title}: {content.reason}")
        assert isinstance(content, Span | bytes)
        try:
            encoding = encoding or detect_encoding(_sample(content), "cp1252")
        except OSError as error:
            raise BuildError(f"cannot read {title}: {error.strerror}") from error
        note_encoding(notes, "text file", encoding)
        return cls(title, content, encoding)

    def lines(self) -> Iterator[str]:
        """With their endings."""
        self._check_unchanged()
        try:
            with io.TextIOWrapper(
                _open(self.content), self.encoding, "surrogateescape", ""
            ) as file:
                for number, line in enumerate(iter(partial(file.readline, MAX_LINE + 1), ""), 1):
                    if len(line) > MAX_LINE:
                        raise BuildError(f"{self.line(number)} has over {MAX_LINE:,} characters")
                    if not line.isascii() and _UNDECODED.search(line):
                        raise self._undecodable(self.line(number))
                    yield line.lstrip("\ufeff")
        except UnicodeError as error:
            raise self._undecodable(self.title) from error
        except OSError as error:
            raise BuildError(f"cannot read {self.title}: {error.strerror}") from error
        self._check_unchanged()

    def entries(self) -> Iterator[tuple[str, str]]:
        """Where each line that is not blank stands, and its text."""
        for number, line in enumerate(self.lines(), 1):
            if line := line.strip().strip("\u200b\x1a"):
                yield self.line(number), line

    def line(self, number: int) -> str:
        return f"line {number} of {self.title}"

    def _check_unchanged(self) -> None:
        if isinstance(self.content, Span):
            self.content.check_unchanged()

    def _undecodable(self, where: str) -> BuildError:
        return BuildError(
            f"{where} is not {codecs.lookup(self.encoding).name} text: save the file as UTF-8, or "
            "name its encoding with --encoding (encoding=)"
        )


def _open(content: Span | bytes) -> BinaryIO:
    return content.open() if isinstance(content, Span) else io.BytesIO(content)


def _sample(content: Span | bytes) -> bytes:
    """Ends with the first line that is not ASCII. A later one in another encoding is an error."""
    with _open(content) as file:
        first = block = file.read(_BLOCK_BYTES)
        while block and block.isascii() and b"\0" not in block:
            block = file.read(_BLOCK_BYTES)
        data = (block or first) + file.read(_BLOCK_BYTES)
    match = _UP_TO_A_LINE_BEYOND_ASCII.match(data)
    assert match is not None
    return data[: -(-match.end() // 4) * 4]  # whole units of UTF-16 and UTF-32
