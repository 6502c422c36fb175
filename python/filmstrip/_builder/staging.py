"""The folder beside an archive where work waits until the archive is whole."""

from __future__ import annotations

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import pyarrow as pa
from filelock import FileLock, Timeout

from filmstrip._archive import Header, write_archive
from filmstrip._archive.locate import Location
from filmstrip._archive.writer import Rows
from filmstrip._builder.jobs import Chunk
from filmstrip._builder.options import as_path
from filmstrip._builder.sources.names import STAGING_SUFFIX, is_source_name
from filmstrip._errors import ArgumentError, BuildError


class Staging:
    """An archive under way. Chunks are named by their jobs' keys, so stale ones are never used."""

    def __init__(self, location: Location, force: bool) -> None:
        archive = as_path("archive", location)
        self.archive, self._force = archive, force
        if archive.is_dir() or os.fspath(location).endswith(os.sep):
            raise ArgumentError(f"{location} is a folder: name the archive, such as train.arrow")
        if is_source_name(archive.name):  # what `build *.tar --force` would destroy
            raise ArgumentError(
                f"{archive} is named like a source: the last path is the archive to write, "
                "such as train.arrow"
            )
        self._check_free()
        self.folder = archive.with_name(archive.name + STAGING_SUFFIX)

    @contextmanager
    def claimed(self) -> Iterator[None]:
        """Holds the folder for one process, and removes it unless there is work to resume."""
        with self._writing():
            self.folder.mkdir(parents=True, exist_ok=True)
        lock = FileLock(self.folder / "lock", timeout=0)
        try:
            lock.acquire()
        except Timeout:
            raise BuildError(f"another process is writing {self.archive}") from None
        except (NotImplementedError, OSError):  # some cluster file systems have no locks
            pass
        finished = False
        try:
            yield
            finished = True
        finally:
            if finished or not any(self.folder.glob("*.chunk")):
                shutil.rmtree(self.folder, ignore_errors=True)
            lock.release()
            with suppress(OSError):  # NFS keeps a deleted file for as long as it is open
                self.folder.rmdir()

    def load(self, key: str) -> Chunk | None:
        try:
            return Chunk.unpack(self._path(key).read_bytes())
        except OSError:
            return None

    def reload(self, key: str) -> Chunk:
        if (chunk := self.load(key)) is None:
            raise BuildError(f"{self._path(key)} is gone or damaged: run the same command again")
        return chunk

    def save(self, key: str, data: bytes) -> None:
        """A chunk cut short fails its checksum, and is made again."""
        with self._writing():
            self._path(key).write_bytes(data)

    def finish(self, header: Header, schema: pa.Schema, rows: Rows) -> None:
        self._check_free()
        with self._writing():
            write_archive(self.archive, header, schema, rows, scratch=self.folder / "unfinished")

    def _path(self, key: str) -> Path:
        return self.folder / f"{key}.chunk"

    def _check_free(self) -> None:
        if os.path.lexists(self.archive) and not self._force:
            raise BuildError(f"{self.archive} exists: use --force (force=True) to replace it")

    @contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise BuildError(
                f"cannot write {self.archive}: {error.strerror or error}. Once that is put right, "
                "the same command carries on where this one stopped"
            ) from error
