"""Whole copies of remote archives, which a user's processes on a machine share.

A file's copy lies in `copies/<hash of its URL>/<hash of its header>/`. See Note [Identity].
"""

from __future__ import annotations

import hashlib
import json
import os
import re
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path, PurePosixPath
from typing import Any

from filmstrip._archive.checksums import seal_holds
from filmstrip._archive.files import LocalFile, checked_marker
from filmstrip._archive.ipc import MAGIC
from filmstrip._archive.names import Url, expand
from filmstrip._archive.reader import Archive
from filmstrip._archive.remote.cache import cache_folder, digest, locked, make_private
from filmstrip._archive.remote.objects import Object, Server, for_each, unsigned
from filmstrip._archive.remote.retries import DELAYS, NoRangesError, UnreachableError
from filmstrip._background import in_parallel
from filmstrip._errors import ArchiveError, Error, warn

_PART_BYTES = 32 << 20
_PARTS_AT_ONCE = 6
_DOWNLOADS = 3
_HEAD_BYTES = 4096


def local_copies(url: Url) -> list[Path]:
    """Copies of the files that a URL names. If its server is down, of those that it last named."""
    server, record = Server(url.secret_text, url.options), _folder(url.secret_text) / "matches"
    earlier = _recorded(record)
    server.retries = 2 if earlier else len(DELAYS)
    try:
        if server.protocol in ("file", "local"):
            return expand(server.connect()[1])
        server.forget_listings()
        objects = server.find()
        wanted = for_each(lambda each: _place(each, each.read, each.size), objects)
    except UnreachableError as error:
        if not earlier:
            raise
        warn(f"{error}. Using the copy in {cache_folder()}, which may be out of date")
        return earlier
    server.retries = len(DELAYS)
    try:
        copies = list(map(_copy, objects, wanted))
    except Error:
        raise
    except OSError as error:
        raise ArchiveError(f"cannot copy {url} to {cache_folder()}: {error}") from error
    if copies != earlier:
        with suppress(OSError):  # the cache may be read-only
            make_private(record.parent)
            record.touch(0o600)
            record.write_text(json.dumps([str(c.relative_to(cache_folder())) for c in copies]))
    return copies


def _folder(url: str) -> Path:
    return cache_folder() / "copies" / digest(unsigned(url))


def _recorded(record: Path) -> list[Path]:
    with suppress(OSError, ValueError):
        copies = [cache_folder() / name for name in json.loads(record.read_bytes())]
        if all(map(Path.exists, copies)):
            return copies
    return []


def _place(remote: Object, read: Callable[[range], Any], size: int | None) -> Path:
    """Where a file's copy belongs. Its header is read from its start, which needs no ranges."""
    head = bytes(read(range(_HEAD_BYTES if size is None else min(_HEAD_BYTES, size))))
    stop = 16 + int.from_bytes(head[12:16], "little")  # of the schema, which holds the header
    if head.startswith(MAGIC) and _HEAD_BYTES < stop <= (size or stop):
        head = bytes(read(range(stop)))
    name = PurePosixPath(remote.path.partition("?")[0]).name or "archive"
    return _folder(remote.url) / digest(head) / name


def _copy(remote: Object, copy: Path) -> Path:
    """One process copies while the others wait. The copy gets its name only when it is checked."""
    if _is_usable(copy, remote.size):
        return copy
    folder = copy.parent.parent
    with locked(folder / "lock"):
        if _is_usable(copy, remote.size):
            return copy
        try:
            _download_checked(remote, scratch := folder / "copying")
            file = LocalFile(scratch)
            copy = _place(remote, file.read, file.size)  # the file may have been replaced meanwhile
            make_private(copy.parent)
            scratch.replace(copy)
            checked_marker(copy).touch(0o600)
        finally:
            scratch.unlink(missing_ok=True)
        for older in folder.iterdir():
            if re.fullmatch(r"[0-9a-f]{32}", older.name) and older != copy.parent:
                checked_marker(older / copy.name).unlink(missing_ok=True)
                with suppress(OSError):
                    (older / copy.name).unlink()
                    older.rmdir()
    return copy


def _is_usable(copy: Path, size: int | None) -> bool:
    """Other files than archives, such as lists of classes, are always fetched again."""
    try:
        return size in (None, Archive(copy).size) and checked_marker(copy).exists()
    except ArchiveError:
        return False


def _download_checked(remote: Object, to: Path) -> None:
    """Until the seal holds, or the same bytes have come twice: then they are the server's."""
    arrived = set()
    for _ in range(_DOWNLOADS):
        _download(remote, to)
        file = LocalFile(to)
        with suppress(ValueError):
            if seal_holds(file.read, file.size, lambda size: None):
                return
        with open(to, "rb") as content:
            checksum = hashlib.file_digest(content, "sha256").digest()
        if checksum in arrived:
            return
        arrived.add(checksum)
    raise ArchiveError(f"cannot copy {remote}: it arrived damaged, {_DOWNLOADS} times")


def _download(remote: Object, to: Path) -> None:
    """In parts where it can, so that a cut connection loses only one."""
    to.touch(0o600)
    with open(to, "wb") as file:
        try:
            if remote.size is None or not remote.server.connect()[0].async_impl:
                raise NoRangesError
            starts = range(0, remote.size, _PART_BYTES)
            parts = [range(at, min(at + _PART_BYTES, remote.size)) for at in starts]
            for some in (parts[-1:], parts[:-1]):  # the last shows whether the server has ranges
                in_parallel(partial(_download_part, remote, to), some, _PARTS_AT_ONCE)
        except NoRangesError:
            remote.download(to)
        os.fsync(file.fileno())


def _download_part(remote: Object, to: Path, part: range) -> None:
    with open(to, "r+b") as file:
        file.seek(part.start)
        file.write(remote.read(part))
