"""Whole copies of remote archives, which the processes of a machine share."""

from __future__ import annotations

import json
import os
from contextlib import suppress
from functools import partial
from pathlib import Path, PurePosixPath
from typing import Any

from filelock import FileLock
from fsspec.implementations.local import LocalFileSystem

from filmstrip._archive.names import expand
from filmstrip._archive.remote.cache import cache_folder
from filmstrip._archive.remote.failures import DELAYS, UnreachableError
from filmstrip._archive.remote.objects import Object, Server, digest, unsigned
from filmstrip._archive.remote.protocols import OTHER, NoRangesError
from filmstrip._background import in_parallel
from filmstrip._errors import ArchiveError, ArchiveNotFoundError, Error, warn

_PART_BYTES = 32 << 20
_PARTS_AT_ONCE = 6


def local_copies(url: str) -> list[Path]:
    """Of the files that a URL names. If its server is down, they are those that it last named."""
    server, record = Server(url), cache_folder() / digest(unsigned(url)) / "matches"
    earlier = _recorded(record)
    delays = DELAYS[:2] if earlier else ()
    try:
        system, path, _ = server.connect(delays)
        if isinstance(system, LocalFileSystem):
            if not (paths := expand(path)):
                raise ArchiveNotFoundError(f"no archive matches {url}")
            return paths
        objects = server.find(delays)
    except UnreachableError as error:
        if not earlier:
            raise
        warn(f"{error}. Using the copy in {cache_folder()}, which may be out of date")
        return earlier
    try:
        copies = list(map(_copy, objects))
    except OSError as error:
        if isinstance(error, Error):
            raise
        raise ArchiveError(f"cannot copy {objects[0]} to {cache_folder()}: {error}") from error
    if copies != earlier:
        with suppress(OSError):  # a cache that others filled may be read-only
            record.parent.mkdir(exist_ok=True)
            record.write_text(json.dumps([str(c.relative_to(cache_folder())) for c in copies]))
    return copies


def _recorded(record: Path) -> list[Path]:
    with suppress(OSError, ValueError):
        copies = [cache_folder() / name for name in json.loads(record.read_bytes())]
        if all(map(Path.exists, copies)):
            return copies
    return []


def _copy(remote: Object) -> Path:
    """One process copies while the others wait. The copy gets its name only when it is whole."""
    folder = cache_folder() / digest(unsigned(remote.url))
    copy = folder / remote.key / (PurePosixPath(remote.path.partition("?")[0]).name or "archive")
    if copy.exists():
        return copy
    copy.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(folder / "lock"):
        if not copy.exists():
            scratch = folder / "copying"
            try:
                _download(remote, scratch)
                scratch.replace(copy)
            finally:
                scratch.unlink(missing_ok=True)
    return copy


def _download(remote: Object, to: Path) -> None:
    """In parts where it can, so that a cut connection loses only one."""
    with open(to, "wb") as file:
        try:
            if remote.size is None or remote.server.protocol is OTHER:
                raise NoRangesError
            starts = range(0, remote.size, _PART_BYTES)
            parts = [range(at, min(at + _PART_BYTES, remote.size)) for at in starts]
            for some in (parts[:1], parts[1:]):  # the first shows whether the server has ranges
                in_parallel(partial(_download_part, remote, to), some, _PARTS_AT_ONCE)
        except NoRangesError:
            remote.server.ask(partial(_download_whole, remote, to), remote.url)
            remote.check_unchanged()
        os.fsync(file.fileno())


def _download_part(remote: Object, to: Path, part: range) -> None:
    with open(to, "r+b") as file:
        file.seek(part.start)
        file.write(remote.read(part))


def _download_whole(remote: Object, to: Path, system: Any) -> None:
    system.get_file(remote.path, str(to))
    if remote.size not in (None, size := to.stat().st_size):
        raise ConnectionError(f"{size:,} of its {remote.size:,} bytes arrived")
