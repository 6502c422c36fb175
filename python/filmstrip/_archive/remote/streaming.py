"""Archives that are read from their server as training goes, a block of rows at a time.

Pickled datasets name `Stream` and `StreamedArchive`.
"""

from __future__ import annotations

import hashlib
import os
import re
import time
import weakref
from bisect import bisect_right
from collections import deque
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from functools import lru_cache
from itertools import accumulate
from pathlib import Path
from typing import Any, ClassVar, NamedTuple, TypeVar

import numpy as np
import pyarrow as pa

from filmstrip import _core
from filmstrip._archive import ipc
from filmstrip._archive.files import Make
from filmstrip._archive.names import Locations, Url, listed
from filmstrip._archive.reader import Archive
from filmstrip._archive.remote.cache import Cache, digest, touch
from filmstrip._archive.remote.objects import Object, Server, for_each, unsigned
from filmstrip._archive.remote.retries import NoRangesError, UnreachableError
from filmstrip._archive.rows import Places
from filmstrip._background import in_parallel
from filmstrip._errors import ArchiveError

_Result = TypeVar("_Result")

MIN_BUDGET = 100_000

_ENTRY_VERSION = 2  # of what the cache's entries hold
_MAX_BLOCK_BYTES = 16 << 20  # on average
_FILES_IN_MEMORY, _MEMORY_SECONDS = 4096, 120
_CRC_BYTES = 4
_CLASSES = re.compile(rb'("classes":[^\0]*"settings")')


class Stream:
    """What the archives of one dataset share.

    Attributes:
        block_rows: a power of two. The loader lowers it to its sampler's, so that no block is
            wanted at two times. It never changes what is read.
    """

    def __init__(self, budget: int, block_rows: int = 2**30, name: str = digest(None)) -> None:
        self.cache, self.block_rows = Cache(name, budget), block_rows
        self.footer_bytes = 4096  # shards' footers are alike, so one request does for the next

    def __reduce__(self) -> tuple[Any, ...]:
        return Stream, (self.cache.budget, self.block_rows, self.cache.folder.name)


class _StreamedFile:
    """A `File` on a server. Its tables (indexes and columns) are mapped from the cache.

    A mapping keeps an evicted entry on the disk. So a file forgets all that it holds when one of
    its tables is evicted, and otherwise after two minutes.
    """

    _holding: ClassVar[deque[tuple[float, weakref.ref[_StreamedFile]]]] = deque()
    _evictions: ClassVar[int | None] = None

    def __init__(self, remote: Object, cache: Cache, footer: bytes) -> None:
        self.path: Any = str(remote)
        self.size, self.remote, self.cache = remote.size or 0, remote, cache
        self.source: _core.ByteSource | None = None
        self.memory: dict[Any, Any] = {}
        # Most of a footer is the names of classes, which shards hold, and pickle, only once.
        self.footer = list(map(_shared, _CLASSES.split(footer)))
        self._key = _ENTRY_VERSION, hashlib.sha256(footer).hexdigest()
        self._tables: set[Path] = set()
        self._is_holding = self._was_evicted = self._was_damaged = False

    def read(self, span: range) -> pa.Buffer:
        return pa.py_buffer(self.remote.read(span))

    def read_all(self, spans: Sequence[range]) -> Iterable[pa.Buffer]:
        return in_parallel(self.read, spans)

    def stored(self, label: str, make: Make) -> list[pa.Array]:
        path = self.entry(label)
        data = self.get(path, lambda: _packed(self.with_retry(make)), _is_whole)
        if is_kept := path.exists():
            self._tables.add(path)
        if self._was_evicted or not is_kept:  # the budget is too tight for its tables
            data = pa.py_buffer(data.to_pybytes())
        return [each.values for each in pa.ipc.open_stream(data).read_next_batch().columns]

    def check_unchanged(self) -> None:
        self.remote.check_size()
        footer = b"".join(self.footer)
        if self.remote.read(range(self.size - len(footer), self.size)) != footer:
            raise ArchiveError(f"{self.path} changed after it was opened: it has another header")

    def report_damage(self) -> None:
        if not self._was_damaged:  # only once, as the damage may be the server's
            self._was_damaged = True
            self._drop_tables()

    def entry(self, label: object) -> Path:
        return self.cache.path((self._key, label))

    def get(self, path: Path, make: Callable[[], Any], check: Callable[[pa.Buffer], bool]) -> Any:
        """An entry of the cache. The file's tables count as used too, and outlast its blocks."""
        for table in list(self._tables):
            touch(table)
        data = self.cache.get(path, make, check)
        self._release_others()
        if not self._is_holding:
            self._is_holding = True
            self._holding.append((time.monotonic(), weakref.ref(self)))
        return data

    def with_retry(self, read: Callable[[], _Result]) -> _Result:
        """After a failure, finds out if the file was replaced, or else starts from nothing."""
        try:
            return read()
        except (NoRangesError, UnreachableError):
            raise
        except Exception:  # damaged bytes raise many kinds
            self.check_unchanged()
            self._drop_tables()
        return read()

    def _drop_tables(self) -> None:
        for table in list(self._tables):
            table.unlink(missing_ok=True)
        self._forget()

    def _forget(self) -> None:
        self.memory, self._tables = {}, set()

    def _release_others(self) -> None:
        holding, oldest = self._holding, time.monotonic() - _MEMORY_SECONDS
        with suppress(IndexError):
            while len(holding) > _FILES_IN_MEMORY or holding[0][0] < oldest:
                if file := holding.popleft()[1]():
                    file._is_holding = file._was_evicted = False
                    file._forget()
        if _StreamedFile._evictions != self.cache.evictions:
            _StreamedFile._evictions = self.cache.evictions
            for file in (reference() for _, reference in holding.copy()):
                if file and not file._was_evicted and not all(map(Path.exists, [*file._tables])):
                    file._was_evicted = True
                    file._forget()


@lru_cache(maxsize=64)
def _shared(piece: bytes) -> bytes:
    return piece


def _packed(arrays: list[pa.Array]) -> pa.Buffer:
    """The arrays as the lists of one row, since their lengths differ; and then a checksum."""
    lists = {str(n): pa.LargeListArray.from_arrays([0, len(a)], a) for n, a in enumerate(arrays)}
    batch, sink = pa.record_batch(lists), pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, batch.schema) as writer:
        writer.write_batch(batch)
    data = sink.getvalue()
    return pa.py_buffer(b"".join([data, _core.crc32c(data).to_bytes(_CRC_BYTES, "little")]))


def _is_whole(table: pa.Buffer) -> bool:
    if len(table) <= _CRC_BYTES:
        return False
    return _core.crc32c(table[:-_CRC_BYTES]) == int.from_bytes(table[-_CRC_BYTES:], "little")


class Block(NamedTuple):
    """Neighbouring rows of a blob column, in one record batch: one request, and one entry."""

    archive: StreamedArchive
    column: str
    rows: range


class StreamedArchive(Archive):
    """An archive on a server. Opening it reads only the footer, which pickles bring along."""

    file: _StreamedFile

    def __init__(
        self,
        remote: Object,
        stream: Stream,
        fingerprint: str | None = None,
        footer: Sequence[bytes] = (),
    ) -> None:
        self.stream = stream
        try:
            self._open_remote(remote, fingerprint, b"".join(footer))
        except (NoRangesError, UnreachableError):
            raise
        except ArchiveError:  # the footer may have been damaged on the way
            self._open_remote(remote.refreshed(), fingerprint, b"")
        self._max_rows = 1 << max(_MAX_BLOCK_BYTES * len(self) // self.size, 1).bit_length() - 1

    def __reduce__(self) -> tuple[Any, ...]:
        return StreamedArchive, (self.file.remote, self.stream, self.fingerprint, self.file.footer)

    @property
    def block_rows(self) -> int:
        return min(self.stream.block_rows, self._max_rows)

    def layouts(self) -> list[ipc.Layout]:
        return self.file.with_retry(super().layouts)  # they have no checksum to be cached by

    def block(self, column: str, row: int) -> Block:
        starts, count = self.file.memory.get("starts") or self._batch_starts(), self.block_rows
        batch, first = bisect_right(starts, row), row - row % count
        return Block(
            self, column, range(max(first, starts[batch - 1]), min(first + count, starts[batch]))
        )

    def prefetch(self, column: str, rows: range) -> None:
        """Caches these rows. Those of a block that are not all of it get an entry of their own."""
        while rows := range(rows.start, min(rows.stop, len(self))):
            block = self.block(column, rows.start)
            is_cached = self.file.entry(block[1:]).exists()
            self.fetch(block, None if is_cached else rows[: block.rows.stop - rows.start])
            rows = range(block.rows.stop, rows.stop)

    def fetch(self, block: Block, part: range | None = None) -> tuple[pa.Buffer, int]:
        """The bytes of a block's rows, and their offset. They are then cached, if they fit."""
        rows = part or block.rows
        lengths, crcs = self.checksums(block.column, rows)
        starts = np.cumsum(lengths, dtype=np.int64) - lengths
        origin = self.extent(block.column, rows.start)[0]
        span = range(origin, origin + int(lengths.sum()))

        def is_intact(data: pa.Buffer) -> bool:
            if len(data) != len(span):
                return False
            return np.array_equal(_core.crc32c_of_pieces(data, starts, lengths), crcs)

        def read() -> pa.Buffer:
            """What comes damaged twice is the server's. The loader then names the image."""
            if is_intact(data := self.file.read(span)):
                return data
            self.file.check_unchanged()
            return self.file.read(span)

        data = self.file.get(path := self.file.entry((block.column, rows)), read, is_intact)
        self.file.memory[block[1:]] = _core.PathSource(os.fsencode(path)), origin
        return data, origin

    def cached(self, block: Block) -> tuple[_core.ByteSource, int] | None:
        """A block's entry and offset, if it was checked lately. It may be evicted at any time."""
        return self.file.memory.get(block[1:])

    def _open_remote(self, remote: Object, fingerprint: str | None, footer: bytes) -> None:
        if remote.size is None:
            raise NoRangesError(
                f"cannot stream {remote}, because its server does not tell its size: "
                "without stream=, it is copied"
            )
        try:
            guess = self.stream.footer_bytes
            footer = footer or ipc.read_footer(remote.read, remote.size, guess) or b""
        except ValueError as error:
            raise ArchiveError(f"{remote} is damaged: {error}") from None
        self._open(_StreamedFile(remote, self.stream.cache, footer), fingerprint)
        self.stream.footer_bytes = len(footer) + 256

    def _batch_starts(self) -> list[int]:
        with self.reading():
            starts = [0, *accumulate(int(layout.nodes[0, 0]) for layout in self.layouts())]
        if starts[-1] != len(self):
            raise self.damaged("its header miscounts its images")
        self.file.memory["starts"] = starts
        return starts

    def _read_row(self, name: str, row: int) -> bytes:
        return bytes(fetch_rows([(self, row)], name)[0] or b"")

    def _read_footer(self) -> bytes:
        return b"".join(self.file.footer) or self._refuse()


def open_streamed(
    locations: Locations,
    budget: int,
    storage_options: Mapping[str, Any] | None = None,
    owner: str | None = None,
) -> list[StreamedArchive]:
    """Reads only the footers. Paths are streamed too, which suits a slow network disk.

    The budget applies to the cache's folder for these URLs, or else to `owner`'s.
    """
    urls = [
        each if isinstance(each, Url) else Url(f"file://{Path(each).expanduser().absolute()}")
        for each in listed(locations, storage_options)
    ]
    stream = Stream(budget, name=digest(owner or sorted(unsigned(url.secret_text) for url in urls)))
    servers = [Server(url.secret_text, url.options) for url in urls]
    for server in servers:
        server.forget_listings()  # here, because fsspec may make a file system for each thread
    objects = [each for found in for_each(Server.find, servers) for each in found]
    return for_each(lambda remote: StreamedArchive(remote, stream), objects)


def fetch_rows(places: Places, column: str) -> list[_core.Piece | None]:
    """The bytes of a blob column at these places. None where the archive is local."""
    blocks = {
        at: archive.block(column, row)
        for at, (archive, row) in enumerate(places)
        if isinstance(archive, StreamedArchive)
    }
    extents = {}
    for at, block in blocks.items():
        if cached := block.archive.cached(block):
            offset, length = block.archive.extent(column, places[at][1])
            if offset >= cached[1]:  # the entry may hold only a part of the block
                extents[at] = cached[0], offset - cached[1], length
    pieces = dict(zip(extents, _core.read_pieces(list(extents.values())), strict=True))

    missing: dict[Block, list[int]] = {}
    for at, block in blocks.items():
        if pieces.get(at) is None:
            missing.setdefault(block, []).append(at)

    def take_from(block: Block) -> None:
        data, origin = block.archive.fetch(block)
        for at in missing[block]:
            offset, length = block.archive.extent(column, places[at][1])
            pieces[at] = _core.Piece(data.slice(offset - origin, length))

    in_parallel(take_from, list(missing))
    return [pieces.get(at) for at in range(len(places))]
