"""What a reader needs of an archive's file, and such a file on a mounted disk."""

from __future__ import annotations

import errno
import os
import resource
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from multiprocessing.context import get_spawning_popen
from multiprocessing.reduction import DupFd
from pathlib import Path
from typing import Any, ClassVar, Protocol
from weakref import WeakSet

import pyarrow as pa

from filmstrip import _core
from filmstrip._errors import ArchiveError, ArchiveNotFoundError

Make = Callable[[], list[pa.Array]]


class File(Protocol):
    """Its methods are safe from any thread, and after a fork.

    Attributes:
        path: how messages name it.
        source: what the core reads it through, if it can.
        memory: where its reader keeps indexes and columns. It may drop them.
    """

    path: Any
    size: int
    source: _core.ByteSource | None
    memory: dict[Any, Any]

    def read(self, span: range) -> pa.Buffer: ...

    def read_all(self, spans: Sequence[range]) -> Iterable[pa.Buffer]: ...

    def stored(self, label: str, make: Make) -> list[pa.Array]:
        """What `make` gives, or gave under this label before."""

    def check_unchanged(self) -> None:
        """Raises an ArchiveError if reads no longer reach the file that was opened."""

    def report_damage(self) -> None:
        """Has whatever was cached of a remote file fetched again."""


class LocalFile:
    """It stays open, so replacing or deleting it disturbs no reader.

    Past a quarter of the process's limit on open files, it is opened anew for each read.
    """

    _held: ClassVar[WeakSet[LocalFile]] = WeakSet()

    def __init__(self, path: Path, handle: Any = None) -> None:
        self.path: Any = path
        self.memory: dict[Any, Any] = {}
        try:
            descriptor = handle.detach() if handle else os.open(path, os.O_RDONLY)
        except FileNotFoundError:
            raise ArchiveNotFoundError(f"there is no archive at {path}") from None
        except OSError as error:
            raise ArchiveError(f"cannot open {path}: {error}") from None
        self.source: Any = _core.FileSource(descriptor)
        self._descriptor, self._identity = descriptor, _identity(descriptor)
        self.size = self._identity[0]
        if len(self._held) < resource.getrlimit(resource.RLIMIT_NOFILE)[0] // 4:
            self._held.add(self)
        else:
            self.source = _core.PathSource(os.fsencode(path), self._identity)

    def handle_for_child(self) -> Any:
        """The open file, if a process is being spawned that would not find it at its path."""
        needed = get_spawning_popen() and self in self._held and not self._is_at_path()
        return DupFd(self._descriptor) if needed else None

    def read(self, span: range) -> pa.Buffer:
        buffer = pa.allocate_buffer(len(span))
        self.read_into(span.start, buffer)
        return buffer

    def read_into(self, offset: int, buffer: Any) -> None:
        try:
            if not self.source.read_into(offset, buffer):
                raise ValueError("it has become shorter since it was opened")
        except OSError as error:
            if error.errno in (errno.ESTALE, errno.ENOENT):
                self.check_unchanged()
            raise

    def read_all(self, spans: Sequence[range]) -> Iterable[pa.Buffer]:
        return map(self.read, spans)

    def stored(self, label: str, make: Make) -> list[pa.Array]:
        return make()

    def check_unchanged(self) -> None:
        if self not in self._held and not self._is_at_path():
            raise ArchiveError(f"{self.path} was changed or deleted after it was opened")

    def report_damage(self) -> None:
        with suppress(OSError):
            checked_marker(self.path).unlink()

    def _is_at_path(self) -> bool:
        return bool(self.path.exists()) and _identity(self.path) == self._identity


def checked_marker(copy: Path) -> Path:
    """An empty file beside a copy of a remote archive. Without it, the archive is copied again."""
    return copy.with_name(f".{copy.name}.filmstrip-checked")


def _identity(file: Path | int) -> tuple[int, int]:
    facts = os.stat(file)
    return facts.st_size, facts.st_mtime_ns
