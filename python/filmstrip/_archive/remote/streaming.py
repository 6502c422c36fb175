"""Archives that are read from their server as training goes, a block of rows at a time."""

from __future__ import annotations

import os
import time
from bisect import bisect_right
from collections import deque
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import partial
from itertools import accumulate
from typing import Any, NamedTuple

import pyarrow as pa

from filmstrip import _core
from filmstrip._archive import ipc
from filmstrip._archive.files import Make
from filmstrip._archive.kinds import blob_names
from filmstrip._archive.locate import URL, Location, listed
from filmstrip._archive.reader import Archive
from filmstrip._archive.remote.cache import Cache
from filmstrip._archive.remote.objects import Object, Server, digest
from filmstrip._archive.remote.protocols import NoRangesError
from filmstrip._archive.rows import Places
from filmstrip._background import in_parallel
from filmstrip._errors import ArchiveError, DamagedImageError

_ENTRY_VERSION = 1  # of what the cache's entries hold
_MAX_BLOCK_BYTES = 16 << 20  # on average
_OPENED_AT_ONCE = 48
_MEMORY_ENTRIES, _MEMORY_SECONDS = 2**14, 120


class _Memory(dict[Any, Any]):
    """It forgets entries as they age. A mapped one takes up the disk even after it is evicted."""

    def __init__(self) -> None:
        self._ages: deque[tuple[float, Any]] = deque()

    def __setitem__(self, key: Any, value: Any) -> None:
        now, ages = time.monotonic(), self._ages
        with suppress(IndexError):
            while len(ages) >= _MEMORY_ENTRIES or ages[0][0] < now - _MEMORY_SECONDS:
                self.pop(ages.popleft()[1], None)
        ages.append((now, key))
        super().__setitem__(key, value)


class Stream:
    """What the archives of one dataset share.

    Attributes:
        block_rows: a power of two. The loader lowers it to its sampler's, so that no block is
            wanted at two times. It never changes what is read.
    """

    def __init__(self, budget: int, block_rows: int = 2**30) -> None:
        self.cache, self.block_rows = Cache(budget), block_rows
        self.memory = _Memory()
        self.footer_bytes = 4096  # shards' footers are alike, so one request does for the next
        self._doubted: set[str] = set()

    def __reduce__(self) -> tuple[Any, ...]:
        return Stream, (self.cache.budget, self.block_rows)

    def doubt(self, entry: str) -> None:
        """Has an entry fetched again, but only once: the damage may be the server's."""
        if entry not in self._doubted:
            self._doubted.add(entry)
            self.cache.drop(entry)


class _StreamedFile:
    """See `File`."""

    def __init__(self, remote: Object, stream: Stream) -> None:
        self.path: Any = str(remote)
        if remote.size is None:
            raise self._without_ranges()
        self.size, self.remote, self.stream = remote.size, remote, stream
        self.source: _core.ByteSource | None = None
        self.memory: dict[Any, Any] = stream.memory

    def read(self, span: range) -> pa.Buffer:
        try:
            return pa.py_buffer(self.remote.read(span))
        except NoRangesError:
            raise self._without_ranges() from None

    def read_all(self, spans: Sequence[range]) -> Iterable[pa.Buffer]:
        return in_parallel(self.read, spans)

    def stored(self, label: str, make: Make) -> list[pa.Array]:
        data = self.stream.cache.get(self.entry(label), lambda: _packed(make()))
        return [each.values for each in pa.ipc.open_stream(data).read_next_batch().columns]

    def check_unchanged(self) -> None:
        self.remote.check_unchanged()

    def report_damage(self) -> None:
        pass

    def entry(self, label: object) -> str:
        return digest((_ENTRY_VERSION, self.remote.key, label))

    def _without_ranges(self) -> ArchiveError:
        return ArchiveError(
            f"cannot stream {self.path}, because its server sends only whole files: "
            "without stream=, it is copied"
        )


def _packed(arrays: list[pa.Array]) -> pa.Buffer:
    """As the lists of one row, since their lengths differ."""
    lists = {str(n): pa.LargeListArray.from_arrays([0, len(a)], a) for n, a in enumerate(arrays)}
    batch, sink = pa.record_batch(lists), pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, batch.schema) as writer:
        writer.write_batch(batch)
    return sink.getvalue()


class Block(NamedTuple):
    """Neighbouring rows of a blob column, in one record batch: one request, and one entry."""

    archive: StreamedArchive
    column: str
    rows: range


class _Cached(NamedTuple):
    entry: str
    source: _core.ByteSource
    origin: int  # the block's offset in the archive


class StreamedArchive(Archive):
    file: _StreamedFile
    _batch_starts: Sequence[int] = ()

    def __init__(self, remote: Object, stream: Stream, fingerprint: str | None = None) -> None:
        self.stream = stream
        self._open(_StreamedFile(remote, stream), fingerprint)
        self._max_rows = 1 << max(_MAX_BLOCK_BYTES * len(self) // self.size, 1).bit_length() - 1

    def __reduce__(self) -> tuple[Any, ...]:
        return StreamedArchive, (self.file.remote, self.stream, self.fingerprint)

    @property
    def block_rows(self) -> int:
        return min(self.stream.block_rows, self._max_rows)

    def block(self, column: str, row: int) -> Block:
        starts, count = self._batch_starts or self._find_batch_starts(), self.block_rows
        batch, first = bisect_right(starts, row), row - row % count
        return Block(
            self, column, range(max(first, starts[batch - 1]), min(first + count, starts[batch]))
        )

    def fetch(self, block: Block) -> tuple[pa.Buffer, int]:
        """A block's bytes and their offset. They are then in the cache, if they fit."""
        origin = self.extent(block.column, block.rows[0])[0]
        span = range(origin, sum(self.extent(block.column, block.rows[-1])))
        name = self.file.entry(span)
        data = self.stream.cache.get(name, partial(self.file.read, span))
        path = os.fsencode(self.stream.cache.folder / name)
        self.stream.memory[self._number, *block[1:]] = _Cached(name, _core.PathSource(path), origin)
        return data, origin

    def cached(self, block: Block) -> _Cached | None:
        """Where a block is, if this process has lately checked it. It may be evicted any time."""
        return self.stream.memory.get((self._number, *block[1:]))

    def damaged_image(self, row: int, cause: str) -> DamagedImageError:
        """Drops the row's blocks from the cache too, as they may have been damaged on the way."""
        for column in blob_names(self.columns):
            if cached := self.cached(self.block(column, row)):
                self.stream.doubt(cached.entry)
        return super().damaged_image(row, cause)

    def _find_batch_starts(self) -> list[int]:
        # As a cached_property, in Python 3.11, it would keep all other archives waiting.
        with self.reading():
            starts = [0, *accumulate(int(layout.nodes[0, 0]) for layout in self.layouts())]
        if starts[-1] != len(self):
            raise self.damaged("its header miscounts its images")
        self._batch_starts = starts
        return starts

    def _read_row(self, name: str, row: int) -> bytes:
        return bytes(fetch_rows([(self, row)], name)[0] or b"")

    def _read_footer(self) -> bytes:
        def read() -> list[pa.Array]:
            footer = ipc.read_footer(self.file.read, self.size, self.stream.footer_bytes)
            return [pa.array([footer or self._refuse()])]

        footer: bytes = self.file.stored("footer", read)[0][0].as_py()
        self.stream.footer_bytes = len(footer) + 256
        return footer


def open_streamed(locations: Location | Iterable[Location], budget: int) -> list[StreamedArchive]:
    """Reads only the footers. Paths are streamed too, which suits a slow network disk."""
    urls = (
        each if URL.match(each) else f"file://{os.path.abspath(os.path.expanduser(each))}"
        for each in listed(locations)
    )
    servers, stream = list(map(Server, urls)), Stream(budget)
    for server in servers:
        server.connect()  # here, because fsspec may make a file system for each thread
    first, *others = (
        o for found in in_parallel(Server.find, servers, _OPENED_AT_ONCE) for o in found
    )
    open_one = partial(StreamedArchive, stream=stream)
    return [open_one(first), *in_parallel(open_one, others, _OPENED_AT_ONCE)]


def fetch_around(archive: StreamedArchive, column: str, row: int) -> None:
    """Caches the aligned `block_rows` rows around this one, which may be in several blocks."""
    row -= row % archive.block_rows
    stop = min(row + archive.block_rows, len(archive))
    while row < stop:
        archive.fetch(block := archive.block(column, row))
        row = block.rows.stop


def fetch_rows(places: Places, column: str) -> list[_core.Piece | None]:
    """The bytes of a blob column at these places, unchecked. None where the archive is local."""
    blocks = {
        at: archive.block(column, row)
        for at, (archive, row) in enumerate(places)
        if isinstance(archive, StreamedArchive)
    }
    extents = {}
    for at, block in blocks.items():
        if cached := block.archive.cached(block):
            offset, length = block.archive.extent(column, places[at][1])
            extents[at] = cached.source, offset - cached.origin, length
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
