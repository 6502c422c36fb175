"""Tells a request that may succeed later from one that will not, and retries the first kind."""

from __future__ import annotations

import errno
import random
import re
import time
from collections.abc import Callable, Sequence
from typing import TypeVar

from filmstrip import _shutdown
from filmstrip._errors import ArchiveError, ArchiveNotFoundError, Error

_Result = TypeVar("_Result")

DELAYS = (0.1, 0.25, 0.6, 1.5, 3, 5)  # seconds, before each retry

# Python's, aiohttp's and botocore's, by name because the last two may not be installed.
_PASSING = {
    *("ConnectionError", "TimeoutError", "gaierror"),
    *("ClientConnectionError", "ClientPayloadError"),
    *("HTTPClientError", "IncompleteReadError"),
}
# What network disks give while they recover, and a network that is down.
_PASSING_NUMBERS = {
    errno.ESTALE,
    errno.ENOTCONN,
    errno.EHOSTDOWN,
    errno.EHOSTUNREACH,
    errno.ENETUNREACH,
}
_SECRETS = re.compile(r"(?<=://)[^/\s]*@|\?[^\s'\"]*=[^\s'\"]*")
_jitter = random.SystemRandom()  # the global generator is the user's


class UnreachableError(ArchiveError):
    """The server did not answer, or answered that it cannot serve now."""


def without_secrets(text: str) -> str:
    """Takes the passwords and signatures out of any URLs in it."""
    return _SECRETS.sub("", text)


def retrying(request: Callable[[], _Result], url: str, delays: Sequence[float] = ()) -> _Result:
    """Raises only filmstrip's errors. `delays` shortens the usual ones."""
    waits = iter(delays or DELAYS)
    while True:
        try:
            return request()
        except Error:
            raise
        except Exception as error:  # each file system has its own kinds
            failure = _explained(error, without_secrets(url))
            delay = next(waits, None) if isinstance(failure, UnreachableError) else None
            if delay is None or _shutdown.exiting:
                raise failure from None
        time.sleep(delay * _jitter.uniform(0.75, 1.25))


def _explained(error: BaseException, url: str) -> ArchiveError:
    if isinstance(error, ImportError):
        extras = "for S3: pip install 'filmstrip[s3]'; for HTTP: pip install 'filmstrip[http]'"
        return ArchiveError(f"cannot open {url}: {error} ({extras})")
    # For HTTP, fsspec raises FileNotFoundError from whatever went wrong.
    if isinstance(error, FileNotFoundError) and error.__cause__ and _may_pass(error.__cause__):
        error = error.__cause__
    status = None if _may_pass(error) else _status(error) or _status(error.__cause__)
    if status in (404, 410) or (status is None and isinstance(error, FileNotFoundError)):
        return ArchiveNotFoundError(f"there is no archive at {url}")
    cause = (error.__cause__ or error) if status else error
    text = " ".join(without_secrets(str(cause)).split()) or type(cause).__name__
    if _may_pass(error) or status in (408, 429) or (status or 0) >= 500:
        return UnreachableError(f"cannot reach {url}: {text}")
    return ArchiveError(f"cannot read {url}: {text}")


def _status(error: BaseException | None) -> int | None:
    """HTTP's, from where aiohttp, gcsfs and botocore keep it."""
    if isinstance(reply := getattr(error, "response", None), dict):
        return int(reply.get("ResponseMetadata", {}).get("HTTPStatusCode", 0)) or None
    status = getattr(error, "status", None) or getattr(error, "code", None)
    return status if isinstance(status, int) else None


def _may_pass(error: BaseException) -> bool:
    number = getattr(error, "errno", None)
    if number in _PASSING_NUMBERS or (number == errno.EIO and not error.__cause__):
        return True  # with a cause, EIO is s3fs's word for any reply that it has no name for
    return any(kind.__name__ in _PASSING for kind in type(error).__mro__)
