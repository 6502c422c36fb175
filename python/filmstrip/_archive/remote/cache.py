"""The user's private folder on the local disk, and streaming's entries in it, within their budgets.

Each streamed dataset has a folder of entries. An entry is written under another name and then
renamed, and is never changed or shortened, so it is safe to map. Its date is that of its last use.
A ledger has each folder's budget and bytes. Room is made there before an entry is written, and each
eviction counts the files anew, so the ledger need not survive a crash.

A budget covers its own dataset, and all others with the same budget or a smaller one. So the cache
stays within the largest, and a dataset with a small budget does not empty a larger one's folder.
"""

from __future__ import annotations

import errno
import hashlib
import json
import os
import re
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import filelock
import pyarrow as pa

from filmstrip._errors import ArchiveError, Error, warn

_QUIET_WAIT = 8  # seconds, for a lock
_POLL_SECONDS = 0.005
_DISK_BLOCK = 4096
_LEDGER_BYTES = 8192
_EVICTED_AT_ONCE = 1 / 32  # of a budget, so that the files are seldom counted
_ENTRY = re.compile(r"([0-9a-f]{32})/([0-9a-f]{32}\.entry)(\w+\.part)?$")  # nothing else is deleted


def digest(value: object) -> str:
    return hashlib.sha256(repr(value).encode()).hexdigest()[:32]


def cache_folder() -> Path:
    """This user's part of `$FILMSTRIP_CACHE`. Make folders in it with `make_private`."""
    usual = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache", "filmstrip")
    root = Path(os.environ.get("FILMSTRIP_CACHE") or usual).expanduser().absolute()
    return root / f"user-{os.getuid()}"


def make_private(folder: Path) -> None:
    """Makes a folder, and any that are missing above it, for this user alone."""
    if not folder.is_dir():
        make_private(folder.parent)
        folder.mkdir(0o700, exist_ok=True)


@contextmanager
def locked(path: Path, on_wait: Callable[[], None] | None = None) -> Iterator[None]:
    """Holds a lock file. Any wait for it calls `on_wait`; without that, a long one warns."""
    make_private(path.parent)
    lock = filelock.FileLock(path, mode=0o600)
    try:
        held = lock.acquire(0 if on_wait else _QUIET_WAIT, _POLL_SECONDS)
    except filelock.Timeout:
        if on_wait:
            on_wait()
        else:
            warn(
                f"waiting for another process, which is fetching into {path.parent}. "
                "If it is a suspended job, resume or end it"
            )
        held = lock.acquire()
    with held:
        yield


@cache
def _thread_lock(process: int) -> threading.Lock:
    """Spares a process's threads the polling of a lock file. A forked one gets its own."""
    return threading.Lock()


class _File(NamedTuple):
    used: int  # when
    path: str
    size: int
    owner: str  # its folder's name


class Cache:
    """One dataset's entries.

    Attributes:
        evictions: how often any process had deleted entries, when this one last wrote.
    """

    def __init__(self, name: str, budget: int) -> None:
        self.folder, self.budget = cache_folder() / "streams" / name, budget
        self.evictions: int | None = None

    def path(self, key: object) -> Path:
        return self.folder / f"{digest(key)}.entry"

    def get(self, path: Path, make: Callable[[], Any], check: Callable[[pa.Buffer], bool]) -> Any:
        """An entry's bytes. If they are missing or fail `check`, one process makes them."""
        try:
            try:
                return self._get(path, make, check)
            except OSError as error:
                if error.errno not in (errno.ENOSPC, errno.EDQUOT):
                    raise
            with locked(self.folder.with_name("lock")):  # larger budgets may have filled the disk
                _trim(self._files(), self.budget)
            return self._get(path, make, check)
        except Error:
            raise
        except OSError as error:
            raise ArchiveError(
                f"cannot use the cache in {self.folder}: {error}. Lower stream=, or set "
                "FILMSTRIP_CACHE to a folder on another disk"
            ) from error

    def _get(self, path: Path, make: Callable[[], Any], check: Callable[[pa.Buffer], bool]) -> Any:
        if self.evictions is None:  # the budget may be lower than in the last run
            with self._room_for(0):
                pass
        if (data := _mapped(path)) is not None and check(data):
            return data
        with locked(lock := path.with_suffix(".lock")):
            try:
                if (data := _mapped(path)) is not None and check(data):
                    return data
                data = pa.py_buffer(make())
                if _on_disk(len(data)) <= self.budget - _LEDGER_BYTES:
                    self._write(path, data)
                    return _mapped(path) or data
                return data
            finally:
                lock.unlink(missing_ok=True)  # at worst, two processes then fetch the same bytes

    def _write(self, path: Path, data: pa.Buffer) -> None:
        with ExitStack() as stack:
            with self._room_for(_on_disk(len(data))):
                make_private(self.folder)
                descriptor, part = tempfile.mkstemp(".part", path.name, self.folder)
                stack.callback(Path(part).unlink, missing_ok=True)
                file = stack.enter_context(open(descriptor, "wb"))
                os.ftruncate(descriptor, len(data))  # so that an eviction counts all of it
            file.write(data)
            file.flush()
            with suppress(FileNotFoundError):  # it may be evicted already
                os.replace(part, path)

    @contextmanager
    def _room_for(self, size: int) -> Iterator[None]:
        """Counts these bytes in the ledger, and holds it while their file is made."""
        path, name = self.folder.with_name("ledger"), self.folder.name
        with (
            _thread_lock(os.getpid()),
            locked(self.folder.with_name("lock")),
            open(os.open(path, os.O_RDWR | os.O_CREAT, 0o600), "r+b") as file,
        ):
            try:
                evictions, budgets, sizes = json.load(file)
            except (TypeError, ValueError):
                evictions, budgets, sizes = time.time_ns(), {}, None
            budgets[name] = self.budget
            limits = sorted({each for each in budgets.values() if each >= self.budget})
            if sizes is None or any(
                sum(n for owner, n in sizes.items() if budgets[owner] <= limit) + size
                > limit - _LEDGER_BYTES
                for limit in limits
            ):
                evictions, sizes = evictions + 1, self._evict(budgets, limits, size)
            sizes[name] = sizes.get(name, 0) + size
            budgets = {owner: budgets.get(owner, self.budget) for owner in sizes}
            file.seek(0)
            file.write(json.dumps([evictions, budgets, sizes]).encode())
            file.truncate()
            self.evictions = evictions
            yield

    def _evict(self, budgets: dict[str, int], limits: list[int], size: int) -> dict[str, int]:
        """Makes room under each of these budgets. Gives the bytes that are left in each folder."""
        files, kept = self._files(), list[_File]()
        for limit in limits:
            covered = [each for each in files if budgets.get(each.owner, 0) <= limit]
            files = [each for each in files if budgets.get(each.owner, 0) > limit]
            kept = _trim(kept + covered, limit - size)
        sizes = dict.fromkeys((each.owner for each in kept), 0)
        for each in kept:
            sizes[each.owner] += each.size
        for owner in budgets.keys() - sizes.keys() - {self.folder.name}:
            with suppress(OSError):
                self.folder.with_name(owner).rmdir()
        return sizes

    def _files(self) -> list[_File]:
        """The entries of all datasets. Arrow lists them in one call, without the GIL."""
        from pyarrow import fs

        disk, files = fs.LocalFileSystem(), []
        for each in disk.get_file_info(fs.FileSelector(str(self.folder.parent), True, True)):
            if match := _ENTRY.search(each.path):
                if not each.is_file:  # it was renamed meanwhile
                    each = disk.get_file_info(each.path[: match.end(2)])
                if each.is_file:
                    files.append(_File(each.mtime_ns, each.path, _on_disk(each.size), match[1]))
        return files


def touch(path: Path) -> None:
    """Notes an entry's use. The kernel's own dates are too coarse to give an order."""
    with suppress(FileNotFoundError):
        os.utime(path, ns=(time.time_ns(),) * 2)


def _mapped(path: Path) -> pa.Buffer | None:
    """An entry's bytes, if it exists. Unlike Python's own, the mapping holds no descriptor."""
    with suppress(FileNotFoundError), pa.memory_map(str(path)) as mapping:
        touch(path)
        return mapping.read_buffer()
    return None


def _trim(files: list[_File], budget: int) -> list[_File]:
    """Deletes those used longest ago, until the rest fit. Gives the rest."""
    files = sorted(files, reverse=True)
    excess = sum(each.size for each in files) + _LEDGER_BYTES - budget * (1 - _EVICTED_AT_ONCE)
    while files and excess > 0:
        excess -= files[-1].size
        Path(files.pop().path).unlink(missing_ok=True)
    return files


def _on_disk(size: int) -> int:
    return size + -size % _DISK_BLOCK
