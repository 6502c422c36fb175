"""Turns what a user calls an archive (a path, a list, a glob or a URL) into local files."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable
from pathlib import Path

from filmstrip._archive.names import expand
from filmstrip._errors import ArchiveNotFoundError, ArgumentError

Location = str | os.PathLike[str]

URL = re.compile(r"[A-Za-z][\w+.:-]*://")


def locate(locations: Location | Iterable[Location]) -> list[Path]:
    """The local paths, in order. A plain path is passed on whether it exists or not."""
    return [path for location in listed(locations) for path in _locate_one(location)]


def listed(locations: Location | Iterable[Location]) -> list[str]:
    if isinstance(locations, str | os.PathLike):
        return [os.fsdecode(locations)]
    if isinstance(locations, bytes) or not isinstance(locations, Iterable):
        raise ArgumentError(
            f"an archive is given as a path, a glob, a URL or a list of them, not {locations!r}"
        )
    if not (found := [each for location in locations for each in listed(location)]):
        raise ArgumentError("the list of archives is empty")
    return found


def _locate_one(location: str) -> list[Path]:
    if URL.match(location):
        from filmstrip._archive.remote.copies import local_copies  # fsspec is slow to import

        return local_copies(location)
    if not (paths := expand(location)):
        raise ArchiveNotFoundError(f"no archive matches {location}")
    return paths
