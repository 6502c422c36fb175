"""Turns what a user calls an archive (a path, a list, a glob or a URL) into local files."""

from __future__ import annotations

import glob
import hashlib
import os
import re
import shutil
from collections.abc import Iterable
from pathlib import Path, PurePosixPath
from typing import Any

from filmstrip._errors import ArchiveError, ArchiveNotFoundError, ArgumentError, Error

Location = str | os.PathLike[str]

_URL = re.compile(r"[A-Za-z][\w+.:-]*://")
_WILDCARD = re.compile(r"[*?\[]")
# What file systems call a file's version. Others, such as the time of access, change freely.
_VERSION_KEYS = ("size", "ETag", "etag", "generation", "LastModified", "last_modified", "mtime")
_COPY_BYTES = 16 << 20


def locate(locations: Location | Iterable[Location]) -> list[Path]:
    """The local paths, in order. A plain path is passed on whether it exists or not."""
    if isinstance(locations, str | os.PathLike):
        return _locate_one(os.fsdecode(locations))
    if isinstance(locations, bytes) or not isinstance(locations, Iterable):
        raise ArgumentError(
            f"an archive is given as a path, a glob, a URL or a list of them, not {locations!r}"
        )
    paths = [path for location in locations for path in locate(location)]
    if not paths:
        raise ArgumentError("the list of archives is empty")
    return paths


def natural_order(name: str) -> tuple[list[str | int], str]:
    """A sort key that puts part-2 before part-10."""
    pieces = re.split(r"([0-9]+)", name)
    return [int(piece) if at % 2 else piece for at, piece in enumerate(pieces)], name


def expand(pattern: str) -> list[Path]:
    """A glob's matches in natural order; or the path itself, if it exists or is no glob."""
    pattern = os.path.expanduser(pattern)
    if os.path.lexists(pattern) or not _WILDCARD.search(pattern):
        return [Path(pattern)]
    return [Path(match) for match in sorted(glob.glob(pattern, recursive=True), key=natural_order)]


def _locate_one(location: str) -> list[Path]:
    paths = _fetch(location) if _URL.match(location) else expand(location)
    if not paths:
        raise ArchiveNotFoundError(f"no archive matches {location}")
    return paths


def _fetch(url: str) -> list[Path]:
    shown = re.sub(r"(?<=://)[^/]*@|(?<=.)\?.*=.*", "", url)  # passwords and signatures
    try:
        import fsspec

        system, path = fsspec.core.url_to_fs(url)
        if isinstance(system, fsspec.implementations.local.LocalFileSystem):
            return expand(path)
        system.invalidate_cache()
        names = [path]
        if "*" in path or (_WILDCARD.search(path) and not system.exists(path)):
            names = sorted(system.glob(path), key=natural_order)
        return [_cached_copy(system, name) for name in names]
    except Error:
        raise
    except ImportError as error:
        raise ArchiveError(
            f"cannot open {shown}: {error} (for S3: pip install 'filmstrip[s3]')"
        ) from error
    except FileNotFoundError as error:
        raise ArchiveNotFoundError(f"there is no archive at {shown}") from error
    except Exception as error:  # each file system has its own kinds
        raise ArchiveError(f"cannot copy {shown} to {_cache_folder()}: {error}") from error


def _cache_folder() -> Path:
    if chosen := os.environ.get("FILMSTRIP_CACHE"):
        return Path(chosen).expanduser()
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "filmstrip")


def _digest(value: object) -> str:
    return hashlib.sha256(repr(value).encode()).hexdigest()[:16]


def _cached_copy(system: Any, name: str) -> Path:
    """One process copies while the others wait. The copy gets its name only when it is whole."""
    from filelock import FileLock

    details = system.info(name)
    url = system.unstrip_protocol(name)
    if details["type"] == "directory":
        raise ArchiveError(f"{url} is a folder: name an archive, or several as {url}/*.arrow")
    address = url.partition("?")[0]
    version = _digest([str(details.get(key)) for key in _VERSION_KEYS])
    folder = _cache_folder() / _digest(url)
    copy = folder / version / PurePosixPath(address).name
    if copy.exists():
        return copy
    copy.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(folder / "lock"):
        if not copy.exists():
            _download(system, name, details.get("size"), folder / "copying", copy)
    return copy


def _download(system: Any, name: str, size: int | None, scratch: Path, copy: Path) -> None:
    try:
        with system.open(name, "rb") as remote, open(scratch, "wb") as local:
            shutil.copyfileobj(remote, local, _COPY_BYTES)
            if size not in (None, local.tell()):
                raise OSError(f"{local.tell()} of its {size} bytes arrived")
            local.flush()
            os.fsync(local.fileno())
        scratch.replace(copy)
    finally:
        scratch.unlink(missing_ok=True)
