"""Finds the files that a URL names, and reads each at the version that it was found at."""

from __future__ import annotations

import hashlib
import os
import re
import threading
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext, suppress
from dataclasses import dataclass
from functools import cache, partial
from typing import Any, TypeVar

import fsspec
from fsspec.implementations.local import LocalFileSystem

from filmstrip._archive.names import WILDCARD, natural_order
from filmstrip._archive.remote.failures import UnreachableError, retrying, without_secrets
from filmstrip._archive.remote.protocols import HTTP, S3, NoRangesError, protocol_of
from filmstrip._background import in_parallel
from filmstrip._errors import ArchiveError, ArchiveNotFoundError

_Result = TypeVar("_Result")

# What file systems call a file's version, the surest first.
_TAGS = ("generation", "ETag", "etag")
_VERSIONS = (*_TAGS, "Last-Modified", "LastModified", "last_modified", "mtime", "created")
# The parameters of a signed URL, for S3, Google Cloud, CloudFront and Azure.
_SIGNED = re.compile(r"(^|&)((x-amz-|x-goog-)?signature|sig)=", re.IGNORECASE)
_SIGNING = re.compile(
    r"(x-amz-.*|x-goog-.*|signature|expires|policy|key-pair-id|(awsaccesskey|googleaccess)id"
    r"|sig|s[eiprstv]|spr|srt|sip|sk(oid|tid|[estv]))=",
    re.IGNORECASE,
)


def digest(value: object) -> str:
    return hashlib.sha256(repr(value).encode()).hexdigest()[:32]


def unsigned(url: str) -> str:
    """What stays the same when a URL is signed anew."""
    address, _, query = url.partition("?")
    if not _SIGNED.search(query):
        return url
    kept = "&".join(each for each in query.split("&") if not _SIGNING.match(each))
    return f"{address}?{kept}" if kept else address


class Server:
    """The file system behind a URL, which may be a glob. Each process makes its own."""

    def __init__(self, url: str) -> None:
        self.url, self.protocol = url, protocol_of(url)
        self._systems: dict[int, tuple[Any, str, Any]] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return Server, (self.url,)

    def connect(self, delays: Sequence[float] = ()) -> tuple[Any, str, Any]:
        """The file system, the URL's path in it, and a context to hold during a request."""
        if os.getpid() not in self._systems:
            system, path = retrying(
                lambda: fsspec.core.url_to_fs(self.url, **self.protocol.options()), self.url, delays
            )
            if self.protocol is S3:
                system.retries = 1
            self._systems[os.getpid()] = system, path, _turn(system, os.getpid())
        return self._systems[os.getpid()]

    def ask(
        self, request: Callable[[Any], _Result], url: str, delays: Sequence[float] = ()
    ) -> _Result:
        system, _, turn = self.connect()

        def once() -> _Result:
            with turn:
                return request(system)

        return retrying(once, url, delays)

    def find(self, delays: Sequence[float] = ()) -> list[Object]:
        """The URL's file, or its glob's matches in natural order."""
        path = self.connect()[1]
        pattern = path.partition("?")[0] if self.protocol is HTTP else path
        if not WILDCARD.search(pattern):
            return [self.look_up(path, delays)]
        if "*" not in pattern:
            with suppress(ArchiveNotFoundError):
                return [self.look_up(path, delays)]

        def glob(system: Any) -> Mapping[str, Any]:
            system.invalidate_cache()
            return self.protocol.glob(system, path)

        if not (matches := self.ask(glob, self.url, delays)):
            raise ArchiveNotFoundError(f"no archive matches {without_secrets(self.url)}")
        return in_parallel(
            lambda name: self.look_up(name, delays, matches[name]),
            sorted(matches, key=natural_order),
        )

    def look_up(
        self, path: str, delays: Sequence[float] = (), listed: Mapping[str, Any] | None = None
    ) -> Object:
        url = self.connect()[0].unstrip_protocol(path) if "::" not in self.url else self.url
        if not listed or not any(map(listed.get, _TAGS)):  # a listing may round times otherwise
            listed = self.ask(partial(_info, path), url, delays)
        if listed["type"] == "directory":
            url = without_secrets(url)
            raise ArchiveError(f"{url} is a folder: name an archive, or several as {url}/*.arrow")
        return Object(self, path, url, listed.get("size"), _version(listed))


@dataclass(frozen=True)
class Object:
    """One version of a remote file."""

    server: Server
    path: str
    url: str
    size: int | None
    version: str | None

    @property
    def key(self) -> str:
        return digest((unsigned(self.url), unsigned(self.path), self.size, self.version))

    def __str__(self) -> str:
        return without_secrets(self.url)

    def read(self, span: range) -> bytes:
        def request(system: Any) -> bytes:
            data, details = self.server.protocol.read(system, self.path, span)
            self._compare(details.get("size"), _version(details))
            if len(data) != len(span):
                raise ConnectionError(f"{len(data):,} of {len(span):,} bytes arrived")
            return data

        try:
            return self.server.ask(request, self.url) if span else b""
        except (NoRangesError, UnreachableError):
            raise
        except ArchiveError:  # such as for a range past the end of a shorter file
            self.check_unchanged()
            raise

    def check_unchanged(self) -> None:
        try:
            now = self.server.look_up(self.path)
        except ArchiveNotFoundError:
            raise ArchiveError(f"{self} was deleted after it was opened") from None
        self._compare(now.size, now.version)

    def _compare(self, size: int | None, version: str | None) -> None:
        for name, then, now in (("version", self.version, version), ("size", self.size, size)):
            if None not in (then, now) and then != now:
                raise ArchiveError(
                    f"{self} changed after it was opened: its {name} was {then}, and is {now}"
                )


def _info(path: str, system: Any) -> Any:
    system.invalidate_cache(path)
    return system.info(path)


@cache
def _turn(system: Any, process: int) -> AbstractContextManager[Any]:
    """A file system that is not asynchronous may have one connection, which its URLs share."""
    is_free = system.async_impl or isinstance(system, LocalFileSystem)
    return nullcontext() if is_free else threading.Lock()


def _version(details: Mapping[str, Any]) -> str | None:
    """A server that compresses some replies marks their ETags as weak."""
    found = (str(details[key]) for key in _VERSIONS if details.get(key))
    return next((each.removeprefix("W/").strip('"') for each in found), None)
