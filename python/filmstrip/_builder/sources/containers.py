"""Lists and reads the members of tar and zip files, without unpacking them."""

from __future__ import annotations

import io
import lzma
import os
import posixpath
import stat
import tarfile
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any

from filmstrip._builder.items import Fetch, Missing, Span, UnreadableError
from filmstrip._errors import BuildError

_MAX_MEMBER_BYTES = 2 << 30  # a few kB can claim to unpack to terabytes
_DAMAGE = (
    *(tarfile.TarError, zipfile.BadZipFile, zlib.error, lzma.LZMAError),
    *(EOFError, OSError, RuntimeError, UnicodeError),
)
_ZIP_UTF8_FLAG = 0x800


@dataclass(frozen=True, slots=True)
class Member:
    name: str
    content: Span | Fetch | Missing

    def read(self) -> bytes:
        if isinstance(self.content, Missing):
            raise UnreadableError(self.content.reason)
        return self.content.read() if isinstance(self.content, Span) else self.content()


@dataclass(frozen=True)
class Container:
    members: list[Member]
    seekable: bool  # a compressed tar is quick to read only in the order it is stored in


@contextmanager
def open_container(bundle: Member) -> Iterator[Container]:
    span = bundle.content if isinstance(bundle.content, Span) else None
    try:
        with io.BufferedReader(_SpanFile(span)) if span else io.BytesIO(bundle.read()) as file:
            head = file.read(4)
            file.seek(0)
            if head in (b"PK\3\4", b"PK\5\6"):
                with zipfile.ZipFile(file) as zipped:
                    yield Container(list(_zip_members(zipped)), seekable=True)
            else:
                with tarfile.open(fileobj=file) as tar:
                    plain = tar.fileobj is file
                    yield Container(list(_tar_members(tar, span if plain else None)), plain)
    except (*_DAMAGE, UnreadableError) as error:
        cause = str(error).splitlines()[0].removesuffix(":") if str(error) else "it ends too early"
        raise BuildError(f"{bundle.name} is not a whole tar or zip file: {cause}") from error


def _clean(name: str) -> str:
    return posixpath.normpath(name).lstrip("/")


def _zip_members(zipped: zipfile.ZipFile) -> Iterator[Member]:
    for entry in zipped.infolist():
        name = entry.filename.replace("\\", "/")
        if name.endswith("/"):
            continue
        if not entry.flag_bits & _ZIP_UTF8_FLAG:
            name = _as_utf8(name)
        content = _too_large(entry.file_size) or partial(zipped.read, entry)
        if stat.S_ISLNK(entry.external_attr >> 16):
            content = Missing("it is a symbolic link")
        yield Member(_clean(name), content)


def _as_utf8(name: str) -> str:
    """Many tools write UTF-8 names without saying so, and Python then reads them as DOS's."""
    try:
        return name.encode("cp437").decode()
    except UnicodeError:
        return name


def _tar_members(tar: tarfile.TarFile, span: Span | None) -> Iterator[Member]:
    for entry in tar.getmembers():
        if entry.isdir():
            continue
        content: Span | Fetch | Missing
        if span is not None and entry.isreg() and not entry.issparse():
            content = span.part(entry.offset_data, entry.size)
        else:
            content = _too_large(entry.size) or partial(_read_tar_member, tar, entry)
        yield Member(_clean(entry.name), content)
    # tarfile takes a damaged header, or a file cut between two members, for the end.
    assert tar.fileobj is not None
    tar.fileobj.seek(tar.offset)
    if tar.fileobj.read(tarfile.BLOCKSIZE) != bytes(tarfile.BLOCKSIZE):
        raise tarfile.ReadError(f"it is cut off or damaged at byte {tar.offset:,}")


def _read_tar_member(tar: tarfile.TarFile, entry: tarfile.TarInfo) -> bytes:
    try:
        file = tar.extractfile(entry)
    except (KeyError, RecursionError):
        raise UnreadableError(f"it links to {entry.linkname}, which is not there") from None
    if file is None:
        raise UnreadableError("it is not a regular file")
    return file.read()


def _too_large(size: int) -> Missing | None:
    if size > _MAX_MEMBER_BYTES:
        return Missing(f"it has {size:,} bytes, and the limit is {_MAX_MEMBER_BYTES:,}")
    return None


class _SpanFile(io.RawIOBase):
    """A span as a file of its own."""

    def __init__(self, span: Span) -> None:
        self._span, self._position = span, 0
        self._file = open(span.path, "rb", buffering=0)  # noqa: SIM115

    def close(self) -> None:
        super().close()
        self._file.close()

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        position = offset + (0, self._position, self._span.length)[whence]
        if position < 0:
            raise OSError("it is too short")
        self._position = position
        return position

    def readinto(self, buffer: Any) -> int:
        view = memoryview(buffer)[: max(self._span.length - self._position, 0)]
        count = os.preadv(self._file.fileno(), [view], self._span.offset + self._position)
        self._position += count
        return count
