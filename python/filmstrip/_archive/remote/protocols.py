"""How each kind of server is set up and asked for a range. Any other goes through `cat_file`.

S3 and HTTP have code of their own because their replies name the version that they are from. And
fsspec notices neither an HTTP server that answers a range with the whole file, nor a folder that
it failed to list.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any, NamedTuple

from fsspec import config
from fsspec.asyn import sync
from fsspec.utils import glob_translate

from filmstrip._archive.names import WILDCARD
from filmstrip._errors import ArchiveError

_CONNECTIONS = 64
_CONNECT_SECONDS, _SILENT_SECONDS = 5, 15  # as in s3fs

Reply = tuple[bytes, Mapping[str, Any]]
"""The bytes, and what the server said of the file, under the keys of fsspec's `info`."""


class NoRangesError(ArchiveError):
    """The server sends only whole files."""


class Protocol(NamedTuple):
    options: Callable[[], dict[str, Any]]
    read: Callable[[Any, str, range], Reply]
    glob: Callable[[Any, str], Mapping[str, Any]]  # gives each match's `info`


def _s3_options() -> dict[str, Any]:
    # botocore's retries would multiply ours. The user's own settings for fsspec come first.
    ours = {"max_pool_connections": _CONNECTIONS, "retries": {"total_max_attempts": 1}}
    return {"config_kwargs": ours | config.conf.get("s3", {}).get("config_kwargs", {})}


def _read_s3(system: Any, path: str, span: range) -> Reply:
    bucket, key, version = system.split_path(path)
    options = system.req_kw | ({"VersionId": version} if version else {})

    async def get() -> Reply:
        call = system._call_s3  # fsspec names coroutines so
        reply = await call("get_object", Bucket=bucket, Key=key, Range=_header(span), **options)
        async with reply["Body"]:
            data = bytes(await reply["Body"].read())
        return data, {"ETag": reply.get("ETag"), "size": _total(reply["ContentRange"])}

    result: Reply = sync(system.loop, get)
    return result


def _http_options() -> dict[str, Any]:
    import aiohttp

    # aiohttp's own limit is on the whole transfer, which a large copy would exceed.
    timeout = aiohttp.ClientTimeout(sock_connect=_CONNECT_SECONDS, sock_read=_SILENT_SECONDS)
    own = (config.conf.get(name, {}).get("client_kwargs", {}) for name in ("http", "https"))
    return {"client_kwargs": {"timeout": timeout, **{k: v for o in own for k, v in o.items()}}}


def _read_http(system: Any, url: str, span: range) -> Reply:
    wanted = {"Range": _header(span), "Accept-Encoding": "identity"}
    options = system.kwargs | {"headers": system.kwargs.get("headers", {}) | wanted}

    async def get() -> Reply:
        session = await system.set_session()
        async with session.get(system.encode_url(url), **options) as reply:
            reply.raise_for_status()
            given = reply.headers.get("Content-Range", "")
            if reply.status != 206 or not given.startswith(f"bytes {span.start}-"):
                raise NoRangesError
            details = {key: reply.headers.get(key) for key in ("ETag", "Last-Modified")}
            return await reply.read(), details | {"size": _total(given)}

    result: Reply = sync(system.loop, get)
    return result


def _glob_http(system: Any, pattern: str) -> Mapping[str, Any]:
    found: dict[str, Any] = {}
    folders = [WILDCARD.split(pattern)[0].rpartition("/")[0] + "/"]
    for folder in folders:
        with suppress(FileNotFoundError):
            found |= (listed := {each["name"]: each for each in system.ls(folder, detail=True)})
            inner = {name for name in listed if name.endswith("/") and not name.endswith("/./")}
            if "**" in pattern or folder.count("/") < pattern.count("/"):
                folders += sorted(inner - {*folders})
    matches = re.compile(glob_translate(pattern)).match
    return {name: info for name, info in found.items() if matches(name.rstrip("/"))}


def _glob_any(system: Any, pattern: str) -> Any:
    return system.glob(pattern, detail=True)


def _read_any(system: Any, path: str, span: range) -> Reply:
    data = system.cat_file(path, start=span.start, end=span.stop)
    system.invalidate_cache(path)
    return data, system.info(path)


def _header(span: range) -> str:
    return f"bytes={span.start}-{span.stop - 1}"


def _total(content_range: str) -> int | None:
    total = content_range.rpartition("/")[2]
    return int(total) if total.isdigit() else None


S3 = Protocol(_s3_options, _read_s3, _glob_any)
HTTP = Protocol(_http_options, _read_http, _glob_http)
OTHER = Protocol(dict, _read_any, _glob_any)

_PROTOCOLS = {"s3": S3, "s3a": S3, "http": HTTP, "https": HTTP}


def protocol_of(url: str) -> Protocol:
    return _PROTOCOLS.get(url.partition("://")[0], OTHER)
