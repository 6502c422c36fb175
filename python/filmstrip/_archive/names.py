"""How users name files: paths, globs, braces, and URLs, which print without their secrets."""

from __future__ import annotations

import glob
import os
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import bracex

from filmstrip._errors import ArgumentError

WILDCARD = re.compile(r"[*?\[]")

_URL = re.compile(r"[A-Za-z][\w+.:-]*://")
# A password may hold a slash or an at sign.
_LOGIN = re.compile(r"(?<=://)(?:[^/]*|[^/:]*:(?!\d+/|[/:])[^@]*(?:@[^/]*)?)@")
_QUERY = re.compile(r"(https?://[^?]*)\?.*|\?[^/=]*=.*", re.DOTALL | re.IGNORECASE)
_MAX_NAMES = 10**6


@dataclass(frozen=True, repr=False)
class Url:
    """An fsspec URL, with the options of its file system. It prints without its secrets."""

    secret_text: str
    options: Mapping[str, Any] = field(default_factory=dict, hash=False)

    def __str__(self) -> str:
        return _QUERY.sub(r"\1", _LOGIN.sub("", self.secret_text))

    def __repr__(self) -> str:
        return repr(str(self))


Location = str | os.PathLike[str]
Locations = Location | Url | Iterable[Location | Url]


def parse_urls(given: Any, storage_options: Mapping[str, Any] | None = None) -> Any:
    """An argument with each URL in it as a `Url`. A public function calls this before all else."""
    if not isinstance(storage_options, Mapping | None):
        kind = type(storage_options).__name__  # the value may be a secret
        raise ArgumentError(f"storage_options must be a dict of fsspec's options, not a {kind}")
    if isinstance(given, str) and _URL.match(given):
        return Url(given, dict(storage_options or {}))
    if isinstance(given, list | tuple) and any(isinstance(e, str) and "://" in e for e in given):
        return [parse_urls(each, storage_options) for each in given]
    return given


def listed(
    locations: Locations, storage_options: Mapping[str, Any] | None = None
) -> list[str | Url]:
    """The paths and URLs in any nest of lists."""
    if isinstance(locations, os.PathLike):
        locations = os.fsdecode(locations)
    if isinstance(locations, str | Url):
        return [parse_urls(locations, storage_options)]
    if isinstance(locations, bytes) or not isinstance(locations, Iterable):
        kind = type(locations).__name__
        raise ArgumentError(
            f"an archive is given as a path, a glob, a URL or a list of them, not as {kind}"
        )
    if not (found := [each for inner in locations for each in listed(inner, storage_options)]):
        raise ArgumentError("the list of archives is empty")
    return found


def expand(pattern: str) -> list[Path]:
    """What a glob or braces name; or the path itself, if it exists or has neither."""
    pattern = os.path.expanduser(pattern)
    if os.path.lexists(pattern):
        return [Path(pattern)]
    if matches := glob.glob(pattern, recursive=True):
        return [Path(match) for match in sorted(matches, key=natural_order)]
    if (names := expand_braces(pattern)) != [pattern]:
        return [path for name in names for path in expand(name) or [Path(name)]]
    return [] if WILDCARD.search(pattern) else [Path(pattern)]


def expand_braces(pattern: str) -> list[str]:
    """As a shell does: shard-{000..099}, or {train,val}."""
    try:
        return bracex.expand(pattern, keep_escapes=True, limit=_MAX_NAMES)
    except bracex.ExpansionLimitException:
        raise ArgumentError(
            f"the braces of {Url(pattern)} name more than {_MAX_NAMES:,} files"
        ) from None


def natural_order(name: str) -> tuple[list[str | int], str]:
    """A sort key that puts part-2 before part-10."""
    pieces = re.split(r"([0-9]+)", name)
    return [int(piece) if at % 2 else piece for at, piece in enumerate(pieces)], name
