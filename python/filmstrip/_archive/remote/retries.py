"""Tells a request that may succeed later from one that will not, and retries the first kind."""

from __future__ import annotations

import errno
import random
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from email.utils import parsedate_to_datetime
from typing import TypeVar

from filmstrip import _shutdown
from filmstrip._archive.names import Url
from filmstrip._errors import ArchiveError, ArchiveNotFoundError, Error, warn

_Result = TypeVar("_Result")

DELAYS = (0.1, 0.25, 0.6, 1.5, 3, 5)  # seconds, before each retry
_RETRIES_FOR_RANGES = 3  # a cache in front of a server may send whole files until it has them
_QUIET_WAIT, _LONGEST_WAIT = 30, 600  # seconds that a server may ask for

# Python's, aiohttp's, botocore's and httpx's, by name because they may not be installed.
_PASSING = {
    *("ConnectionError", "TimeoutError", "gaierror"),
    *("ClientConnectionError", "ClientPayloadError"),
    *("HTTPClientError", "IncompleteReadError", "TransportError"),
}
# What network disks give while they recover, and a network that is down.
_PASSING_NUMBERS = {
    errno.ESTALE,
    errno.ENOTCONN,
    errno.EHOSTDOWN,
    errno.EHOSTUNREACH,
    errno.ENETUNREACH,
}
_jitter = random.SystemRandom()  # the global generator is the user's


class UnreachableError(ArchiveError):
    """The server did not answer, or answered that it cannot serve now."""


class NoRangesError(ArchiveError):
    """The server sends only whole files."""


def retry(request: Callable[[], _Result], url: Url, retries: int) -> _Result:
    """Calls `request` until it succeeds. It raises only filmstrip's errors, which name `url`."""
    attempt = 0
    while True:
        try:
            return request()
        except NoRangesError:
            if attempt >= min(retries, _RETRIES_FOR_RANGES):
                raise NoRangesError(
                    f"cannot stream {url}, because its server sends only whole files: "
                    "without stream=, it is copied"
                ) from None
            asked = 0.0
        except Error:
            raise
        except Exception as error:  # each file system has its own kinds
            failure, asked = _explain(error, url), _retry_after(error)
            may_pass = isinstance(failure, UnreachableError) and asked <= _LONGEST_WAIT
            if not may_pass or attempt >= retries or _shutdown.exiting:
                raise failure from None
            if asked > _QUIET_WAIT:
                warn(f"the server of {url} is busy, and has asked for a wait of {asked:.0f} s")
        time.sleep(max(asked, 0) + DELAYS[attempt] * _jitter.uniform(0.75, 1.25))
        attempt += 1


def _explain(error: Exception, url: Url) -> ArchiveError:
    if isinstance(error, ImportError):
        extras = "for S3: pip install 'filmstrip[s3]'; for HTTP: pip install 'filmstrip[http]'"
        return ArchiveError(f"cannot open {url}: {error} ({extras})")
    status, cause = _reply(error)[0], error.__cause__
    if _may_pass(error) or (isinstance(error, FileNotFoundError) and cause and _may_pass(cause)):
        status = 503
    if status in (404, 410) or (status is None and isinstance(error, FileNotFoundError)):
        return ArchiveNotFoundError(f"there is no archive at {url}")
    # A library's message may name the URL, or the one that it was redirected to.
    words = str(cause if cause and status else error).replace(url.secret_text, str(url)).split()
    text = " ".join(str(Url(word)) for word in words) or type(error).__name__
    if status in (408, 429) or (status or 0) >= 500:
        return UnreachableError(f"cannot reach {url}: {text}")
    if str(url).startswith("s3") and (status == 403 or "Credentials" in type(error).__name__):
        text += ". If the bucket is public, pass storage_options={'anon': True}"
    return ArchiveError(f"cannot read {url}: {text}")


def _reply(error: Exception) -> tuple[int | None, Mapping[str, str]]:
    """HTTP's status and headers, from where botocore, aiohttp, httpx and gcsfs keep them."""
    for each in (error, error.__cause__):
        reply = getattr(each, "response", each)
        if isinstance(reply, dict):
            facts = reply.get("ResponseMetadata", {})
            return facts.get("HTTPStatusCode"), facts.get("HTTPHeaders", {})
        for name in ("status", "status_code", "code"):
            if isinstance(status := getattr(reply, name, None), int):
                return status, getattr(reply, "headers", None) or {}
    return None, {}


def _retry_after(error: Exception) -> float:
    """The seconds that the server asks to be left alone for."""
    value = _reply(error)[1].get("retry-after", "0")
    with suppress(ValueError):
        return int(value)
    with suppress(ValueError):
        return parsedate_to_datetime(value).timestamp() - time.time()
    return 0


def _may_pass(error: BaseException) -> bool:
    number = getattr(error, "errno", None)
    if number in _PASSING_NUMBERS or (number == errno.EIO and not error.__cause__):
        return True  # with a cause, EIO is s3fs's word for any reply that it has no name for
    return any(kind.__name__ in _PASSING for kind in type(error).__mro__)
