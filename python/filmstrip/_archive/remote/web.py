"""fsspec's file system for HTTP, made strict.

The original encodes a signed URL anew, takes a whole file for the range that it asked for, calls
any failure a missing file, and passes over a folder that it failed to list.
"""

from __future__ import annotations

import asyncio
import re
from contextlib import suppress
from typing import Any

import aiohttp
from fsspec.asyn import sync
from fsspec.implementations.http import HTTPFileSystem
from fsspec.utils import glob_translate
from yarl import URL

from filmstrip._archive.names import WILDCARD
from filmstrip._archive.remote.retries import NoRangesError

_CONNECT_SECONDS, _SILENT_SECONDS = 5, 15  # as in s3fs
_ENCODED = re.compile(r"(?:[\w.~:/?#\[\]@!$&'()*+,;=-]|%[0-9a-fA-F]{2})+", re.ASCII)


class WebFileSystem(HTTPFileSystem):  # type: ignore[misc]
    def __init__(self, client_kwargs: dict[str, Any] | None = None, **options: Any) -> None:
        # aiohttp's own limit is on the whole transfer, which a large copy would exceed.
        timeout = aiohttp.ClientTimeout(sock_connect=_CONNECT_SECONDS, sock_read=_SILENT_SECONDS)
        defaults = {"timeout": timeout, "trust_env": True, "requote_redirect_url": False}
        super().__init__(client_kwargs=defaults | (client_kwargs or {}), **options)

    def encode_url(self, url: str) -> URL:
        return URL(url, encoded=self.encoded or bool(_ENCODED.fullmatch(url)))

    def info(self, url: str) -> dict[str, Any]:
        """Asks for one byte, since a signature for GET is not valid for HEAD."""
        return {"name": url, "type": "file", "size": sync(self.loop, self._get_range, url, 0, 1)[1]}

    def cat_file(self, url: str, start: int, end: int) -> Any:
        return sync(self.loop, self._get_range, url, start, end)[0]

    def glob(self, pattern: str, detail: bool) -> dict[str, Any]:
        found: dict[str, Any] = {}
        folders = [WILDCARD.split(pattern)[0].rpartition("/")[0] + "/"]
        for folder in folders:
            with suppress(FileNotFoundError):
                found |= (listed := {each["name"]: each for each in self.ls(folder, detail=True)})
                inner = {name for name in listed if name.endswith("/") and not name.endswith("/./")}
                if "**" in pattern or folder.count("/") < pattern.count("/"):
                    folders += sorted(inner - {*folders})
        matches = re.compile(glob_translate(pattern)).match
        return {name: info for name, info in found.items() if matches(name.rstrip("/"))}

    async def _get_range(self, url: str, start: int, end: int) -> tuple[bytes, int | None]:
        """The bytes, and the file's size if the server tells it. Any server can give the start."""
        wanted = {"Range": f"bytes={start}-{end - 1}", "Accept-Encoding": "identity"}
        options = self.kwargs | {"headers": {**self.kwargs.get("headers", {}), **wanted}}
        session = await self.set_session()
        async with session.get(self.encode_url(url), **options) as reply:
            if reply.status == 416 and not start:
                return b"", 0
            reply.raise_for_status()
            given, _, size = reply.headers.get("Content-Range", "").partition("/")
            if reply.status == 206 and given.startswith(f"bytes {start}-"):
                return await reply.read(), int(size) if size.isdigit() else None
            if start or reply.status == 206:
                raise NoRangesError
            try:
                data = await reply.content.readexactly(end)
            except asyncio.IncompleteReadError as error:
                data = error.partial
            return data, None if "Content-Encoding" in reply.headers else reply.content_length
