"""Finds the files that a URL names, and reads them.

Pickled datasets name `Server` and `Object`.
"""

from __future__ import annotations

import gc
import os
import re
import threading
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext, suppress
from dataclasses import dataclass
from functools import cache
from typing import Any, TypeVar

import fsspec
from fsspec.implementations.local import LocalFileSystem

from filmstrip._archive.names import WILDCARD, Url, expand_braces, natural_order
from filmstrip._archive.remote.retries import DELAYS, NoRangesError, UnreachableError, retry
from filmstrip._background import in_parallel
from filmstrip._errors import ArchiveError, ArchiveNotFoundError

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")

_REQUESTS_AT_ONCE = 32

# The parameters of a signed URL, for S3, Google Cloud, CloudFront and Azure.
_SIGNED = re.compile(r"(^|&)((x-amz-|x-goog-)?signature|sig)=", re.IGNORECASE)
_SIGNING = re.compile(
    r"(x-amz-.*|x-goog-.*|signature|expires|policy|key-pair-id|(awsaccesskey|googleaccess)id"
    r"|sig|s[eiprstv]|spr|srt|sip|sk(oid|tid|[estv]))=",
    re.IGNORECASE,
)


def unsigned(url: str) -> str:
    """What stays the same when a URL is signed anew."""
    address, _, query = url.partition("?")
    if not _SIGNED.search(query):
        return url
    kept = "&".join(each for each in query.split("&") if not _SIGNING.match(each))
    return f"{address}?{kept}" if kept else address


def for_each(request: Callable[[_Item], _Result], items: Sequence[_Item]) -> list[_Result]:
    """`map`, many at a time. The first goes alone, as the others may use what it has listed."""
    collects = gc.isenabled()
    gc.disable()  # a thousand requests set off full collections, each through all of torch
    try:
        return [*map(request, items[:1]), *in_parallel(request, items[1:], _REQUESTS_AT_ONCE)]
    finally:
        if collects:
            gc.enable()


class Server:
    """The file system behind a URL, which may be a glob. Each process makes its own."""

    def __init__(self, url: str, options: Mapping[str, Any] | None = None) -> None:
        self.url, self.retries = Url(url, options or {}), len(DELAYS)
        self.protocol = url.partition("://")[0]
        self._systems: dict[int, tuple[Any, str]] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return Server, (self.url.secret_text, self.url.options)

    def connect(self) -> tuple[Any, str]:
        """The file system, and the URL's path in it."""
        if os.getpid() not in self._systems:
            self._systems[os.getpid()] = retry(self._open, self.url, self.retries)
        return self._systems[os.getpid()]

    def ask(self, request: Callable[[Any], _Result], url: Url) -> _Result:
        """Calls `request` with the file system. Errors are filmstrip's, and name `url`."""
        system = self.connect()[0]

        def once() -> _Result:
            with _connection_lock(system, os.getpid()):
                return request(system)

        return retry(once, url, self.retries)

    def forget_listings(self) -> None:
        self.connect()[0].invalidate_cache()

    def find(self) -> list[Object]:
        """The files that the URL names, in the order of its braces and then in natural order."""
        path = self.connect()[1]
        pattern = path.partition("?")[0] if self.protocol in ("http", "https") else path
        query = path.removeprefix(pattern)

        def match(name: str) -> list[Object]:
            if not WILDCARD.search(name):
                return [self.look_up(name + query)]
            if "*" not in name:
                with suppress(ArchiveNotFoundError):  # a file's own name may have brackets
                    return [self.look_up(name + query)]
            found = self.ask(lambda system: system.glob(name, detail=True), self.url)
            if not found:
                raise ArchiveNotFoundError(f"no archive matches {self._url_of(name)}")
            names = sorted(found, key=natural_order)
            return for_each(lambda each: self.look_up(each + query, found[each]), names)

        try:
            return [each for found in for_each(match, expand_braces(pattern)) for each in found]
        except ArchiveNotFoundError:
            if "{" in pattern:
                with suppress(ArchiveNotFoundError):  # a file's own name may have braces
                    return match(pattern)
            raise

    def look_up(self, path: str, listed: Mapping[str, Any] | None = None) -> Object:
        url = self._url_of(path)
        if listed is None or listed.get("size") is None or listed["type"] != "file":
            listed = self.ask(lambda system: system.info(path), url)
        if listed["type"] == "directory":
            raise ArchiveError(f"{url} is a folder: name an archive, or several as {url}/*.arrow")
        return Object(self, path, url.secret_text, listed.get("size"))

    def _url_of(self, path: str) -> Url:
        system, pattern = self.connect()
        before, found, after = self.url.secret_text.partition(pattern)
        return Url(before + path + after if found else system.unstrip_protocol(path))

    def _open(self) -> tuple[Any, str]:
        url, options = self.url.secret_text, dict(self.url.options)
        if self.protocol in ("http", "https"):
            from filmstrip._archive.remote.web import WebFileSystem  # aiohttp is optional

            return WebFileSystem(**options.pop(self.protocol, {}), **options), url
        if self.protocol not in ("s3", "s3a"):
            return fsspec.core.url_to_fs(url, **options)  # type: ignore[no-any-return]
        # The retries of botocore and s3fs would multiply ours. The user's settings come first.
        ours = {"max_pool_connections": 64, "retries": {"total_max_attempts": 1}}
        theirs = (fsspec.config.conf.get("s3", {}) | options).get("config_kwargs") or {}
        system, path = fsspec.core.url_to_fs(url, **options | {"config_kwargs": ours | theirs})
        system.retries = 1
        return system, path


@cache
def _connection_lock(system: Any, process: int) -> AbstractContextManager[Any]:
    """A file system that is not asynchronous may have one connection, which its URLs share."""
    is_free = system.async_impl or system.protocol in ("hf", LocalFileSystem.protocol)
    return nullcontext() if is_free else threading.RLock()


@dataclass(frozen=True, repr=False)
class Object:
    """A remote file. It prints as its URL, without the secrets."""

    server: Server
    path: str
    url: str
    size: int | None

    def __repr__(self) -> str:
        return str(Url(self.url))

    def read(self, span: range) -> bytes:
        def request(system: Any) -> bytes:
            # The hub's files would read 5 MB ahead.
            options = {"cache_type": "none"} if self.server.protocol == "hf" else {}
            data: bytes = system.cat_file(self.path, start=span.start, end=span.stop, **options)
            if len(data) != len(span) and self.size is not None:
                self.check_size()
                raise ConnectionError(f"{len(data):,} of {len(span):,} bytes arrived")
            return data

        try:
            return self.server.ask(request, Url(self.url)) if span else b""
        except (NoRangesError, UnreachableError):
            raise
        except ArchiveError:  # such as for a range past the end of a shorter file
            self.check_size()
            raise

    def download(self, to: os.PathLike[str]) -> None:
        def request(system: Any) -> None:
            system.get_file(self.path, os.fspath(to))
            if self.size not in (None, size := os.path.getsize(to)):
                self.check_size()
                raise ConnectionError(f"{size:,} of its {self.size:,} bytes arrived")

        self.server.ask(request, Url(self.url))

    def refreshed(self) -> Object:
        """The file that is at its URL now."""
        self.server.forget_listings()
        return self.server.look_up(self.path)

    def check_size(self) -> None:
        try:
            size = self.refreshed().size
        except ArchiveNotFoundError:
            raise ArchiveError(f"{self} was deleted after it was opened") from None
        if size not in (None, self.size):
            raise ArchiveError(
                f"{self} changed after it was opened: it had {self.size:,} bytes, and has {size:,}"
            )
