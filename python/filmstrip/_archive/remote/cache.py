"""Files on the local disk, within a budget that all the processes of a machine share.

An entry is a file: its bytes, and then their CRC-32C. Whoever holds the file's lock checks or
fills it, so ranks that want the same entry fetch it once. One that a killed process left unfinished
fails its checksum, and is made again. A ledger has each entry's size and time of last use; room is
made there before an entry is written.

Entries are deleted, but never changed or shortened, so it is safe to map them.
"""

from __future__ import annotations

import fcntl
import os
import sqlite3
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from io import FileIO
from pathlib import Path
from typing import Any

import pyarrow as pa

from filmstrip._core import crc32c
from filmstrip._errors import ArchiveError, Error

_CRC_BYTES = 4
_DISK_BLOCK = 4096
_JOURNAL_BYTES = 32 << 10  # SQLite's, during a change
_LEDGER = "ledger"
_TABLES = """
    PRAGMA synchronous = OFF;
    BEGIN;
    CREATE TABLE IF NOT EXISTS entries (name TEXT PRIMARY KEY, size, used) WITHOUT ROWID;
    CREATE INDEX IF NOT EXISTS by_use ON entries (used);
    CREATE TABLE IF NOT EXISTS total AS SELECT 0 AS size;
"""

# SQLite must not be in the middle of a call when the process forks.
_in_ledger = threading.Lock()
os.register_at_fork(
    before=_in_ledger.acquire, after_in_parent=_in_ledger.release, after_in_child=_in_ledger.release
)


class _MiscountedError(Exception):
    """The ledger's total is above its entries', as a crash of the machine can leave it."""


def cache_folder() -> Path:
    if chosen := os.environ.get("FILMSTRIP_CACHE"):
        return Path(chosen).expanduser().absolute()
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "filmstrip")


class Cache:
    def __init__(self, budget: int) -> None:
        self.folder, self.budget = cache_folder() / "stream", budget

    def get(self, name: str, make: Callable[[], Any]) -> pa.Buffer:
        """An entry's bytes. If it has none, `make` gives them, and they are kept if they fit."""
        try:
            while True:
                with self._locked(name) as file:
                    if not (size := os.fstat(file.fileno()).st_size):
                        return self._fill(file, name, make)
                    if _is_whole(file):
                        self._record(name, size)
                        return _mapped(file)[:-_CRC_BYTES]
                    self.drop(name)
        except Error:
            raise
        except (OSError, sqlite3.Error) as error:
            raise ArchiveError(
                f"cannot use the cache in {self.folder}: {error}. Lower stream=, or set "
                "FILMSTRIP_CACHE to a folder on another disk"
            ) from error

    def drop(self, name: str) -> None:
        (self.folder / name).unlink(missing_ok=True)

    def _fill(self, file: FileIO, name: str, make: Callable[[], Any]) -> pa.Buffer:
        try:
            data = pa.py_buffer(make())
            if self._record(name, len(data) + _CRC_BYTES):
                with open(file.fileno(), "wb", closefd=False) as writer:
                    writer.write(data)
                    writer.write(crc32c(data).to_bytes(_CRC_BYTES, "little"))
                return _mapped(file)[:-_CRC_BYTES]
        except BaseException:
            self.drop(name)
            raise
        self.drop(name)
        return data

    @contextmanager
    def _locked(self, name: str) -> Iterator[FileIO]:
        """The file of that name, which is made empty if there is none."""
        while True:
            self.folder.mkdir(parents=True, exist_ok=True)
            with open(self.folder / name, "a+b", buffering=0) as file:
                try:
                    fcntl.flock(file, fcntl.LOCK_EX)
                    if os.fstat(file.fileno()).st_nlink:  # else it was deleted during the wait
                        yield file
                        return
                finally:
                    fcntl.flock(file, fcntl.LOCK_UN)  # a forked worker may have the file open too

    def _record(self, name: str, size: int) -> bool:
        """Notes an entry's use, and deletes the oldest until it fits. Gives whether it does."""
        size += -size % _DISK_BLOCK
        with _in_ledger, self._locked("lock"):
            if not (self.folder / _LEDGER).exists():
                self._start_afresh(name)
            try:
                return self._update(name, size)
            except sqlite3.DatabaseError as error:
                if not error.sqlite_errorname.startswith(("SQLITE_CORRUPT", "SQLITE_NOTADB")):
                    raise
            except _MiscountedError:
                pass
            self._start_afresh(name)
            return self._update(name, size)

    def _start_afresh(self, kept: str) -> None:
        """Deletes the entries that no ledger counts. Empty files are being filled, or locks."""
        for path in self.folder.iterdir():
            with suppress(FileNotFoundError):
                if path.name != kept and path.stat().st_size:
                    path.unlink()

    def _update(self, name: str, size: int) -> bool:
        path = self.folder / _LEDGER
        with closing(sqlite3.connect(f"{path.as_uri()}?nolock=1", uri=True)) as ledger, ledger:
            ledger.executescript(_TABLES)
            room = self.budget - path.stat().st_size - _JOURNAL_BYTES - size
            if room < 0:
                return False
            (others,) = ledger.execute("SELECT size FROM total").fetchone()
            for (earlier,) in ledger.execute("SELECT size FROM entries WHERE name = ?", [name]):
                others -= earlier
            ledger.execute("REPLACE INTO entries VALUES (?, ?, ?)", [name, size, time.time()])
            while others > room:
                oldest = "SELECT name, size FROM entries WHERE name != ? ORDER BY used LIMIT 1"
                if not (entry := ledger.execute(oldest, [name]).fetchone()):
                    raise _MiscountedError
                victim, freed = entry
                self.drop(victim)
                ledger.execute("DELETE FROM entries WHERE name = ?", [victim])
                others -= freed
            ledger.execute("UPDATE total SET size = ?", [others + size])
        return True


def _mapped(file: FileIO) -> pa.Buffer:
    """It holds no descriptor, as one of Python's own would."""
    with pa.memory_map(f"/proc/self/fd/{file.fileno()}") as mapping:
        return mapping.read_buffer()


def _is_whole(file: FileIO) -> bool:
    data = _mapped(file)
    stored = int.from_bytes(data[-_CRC_BYTES:], "little")
    return len(data) > _CRC_BYTES and crc32c(data[:-_CRC_BYTES]) == stored
