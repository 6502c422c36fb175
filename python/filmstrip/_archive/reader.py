"""Opens an archive and reads its columns, checking each against its checksum."""

from __future__ import annotations

import os
import re
import shlex
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from filmstrip import _core
from filmstrip._archive import ipc
from filmstrip._archive.checksums import ColumnChecksum
from filmstrip._archive.format import IMAGE_FIELDS, TileFormat, decode_metadata
from filmstrip._archive.kinds import TILES, blob_names, columns_among
from filmstrip._errors import ArchiveError, ArchiveNotFoundError, DamagedImageError, Error


class Archive:
    """An open archive. Columns are read at first use.

    The file stays open, so replacing or deleting it disturbs no reader. All reads name their
    offset, which makes them safe from any thread and after a fork.
    """

    def __init__(self, path: str | os.PathLike[str], fingerprint: str | None = None) -> None:
        self.path = Path(path).absolute()
        self._file = self._open()
        self.size: int = self._file.size()
        self._check_magic()
        with self.reading():
            self.schema = _retrying(pa.ipc.open_file, self._file).schema
            metadata, names = self.schema.metadata or {}, self.schema.names
        try:
            self.header, self.contents, self.fingerprint = decode_metadata(metadata)
        except ValueError as error:
            raise ArchiveError(f"{self.path} {error}") from None
        if fingerprint not in (None, self.fingerprint):
            raise ArchiveError(f"{self.path} was replaced by another archive after it was opened")

        self.columns = columns_among(self.contents.checksums, self.header.columns)
        blobs = self._blob_names = blob_names(self.columns)
        fields = (field for column in self.columns.values() for field in column.fields)
        missing = {field.name for field in (*IMAGE_FIELDS, *fields)} - set(names)
        if missing or names != [*blobs, *self.contents.checksums]:
            raise self.damaged("its columns are not the ones that it was built with")
        if not 0 < self.contents.images <= self.contents.tiles <= self.size:
            raise self.damaged("its header counts more images than the file can hold")
        with self.reading():
            self._blobs = _retrying(ipc.locate_blobs, self.fileno(), self.size, len(blobs))
        self._columns: dict[str, pa.ChunkedArray] = {}
        self._arrays: dict[str, NDArray[Any]] = {}
        self._extents: dict[str, tuple[NDArray[np.int64], NDArray[np.int64]]] = {}
        self._longest: dict[str, int] = {}
        self._tiles: dict[str, _core.TileSource] = {}

    def __len__(self) -> int:
        return self.contents.images

    def __reduce__(self) -> tuple[Any, ...]:
        return Archive, (self.path, self.fingerprint)

    def fileno(self) -> int:
        return int(self._file.fileno())

    def damaged(self, cause: str) -> ArchiveError:
        return ArchiveError(f"{self.path} is damaged: {cause}")

    def damaged_image(self, row: int, cause: str) -> DamagedImageError:
        return DamagedImageError(f"{self.describe(row)} is damaged: {cause}")

    def describe(self, row: int) -> str:
        """Names an image for a message, even if the column of names is damaged too."""
        try:
            return f"image {row} ({self.column('name')[row].as_py()}) of {self.path}"
        except ArchiveError:
            return f"image {row} of {self.path}"

    def scan(self, names: Sequence[str]) -> Iterator[pa.RecordBatch]:
        """The named columns, a record batch at a time.

        A wrong checksum is raised after the last batch: trust nothing before then. The blob
        columns are passed on unchecked, as their CRCs are columns of their own.
        """
        options = pa.ipc.IpcReadOptions(
            included_fields=sorted(map(self.schema.names.index, names)), use_threads=False
        )
        checked = [name for name in names if name not in self._blob_names]
        with self.reading():
            reader = _retrying(pa.ipc.open_file, self._file, options=options)
            checksums = {name: ColumnChecksum(self.schema.field(name).type) for name in checked}
        for number in range(len(self._blobs)):
            with self.reading():
                batch = _retrying(reader.get_batch, number)
                batch.validate(full=True)
                for name, checksum in checksums.items():
                    checksum.update(batch[name])
            yield batch
        if len(self._blobs) > 1:
            pa.default_memory_pool().release_unused()  # it would keep tens of megabytes
        for name, checksum in checksums.items():
            if checksum.hexdigest() != self.contents.checksums[name]:
                raise self.damaged(f"column {name!r} fails its checksum")

    def column(self, name: str) -> pa.ChunkedArray:
        if name not in self._columns:
            self._columns[name] = pa.chunked_array([batch[name] for batch in self.scan([name])])
        return self._columns[name]

    def cell(self, name: str, row: int) -> Any:
        return self.column(name)[row].as_py()

    def longest_inner_list(self, name: str) -> int:
        """Of a column of lists of lists."""
        if name not in self._longest:
            lengths = pc.list_value_length(pc.list_flatten(self.column(name)))
            self._longest[name] = pc.max(lengths).as_py() or 0
        return self._longest[name]

    def array(self, name: str) -> NDArray[Any]:
        """A column of numbers without nulls, as one read-only array."""
        if name not in self._arrays:
            values, filled = None, 0
            with self.reading():
                for batch in self.scan([name]):
                    part = batch[name].to_numpy(zero_copy_only=False)
                    values = np.empty(len(self), part.dtype) if values is None else values
                    values[filled : filled + len(part)] = part
                    filled += len(part)
            assert values is not None, "an empty column fails its checksum"
            values.flags.writeable = False
            self._arrays[name] = values
        return self._arrays[name]

    @property
    def sizes(self) -> NDArray[np.int32]:
        """The stored (width, height) of each image."""
        return self.tiles.sizes

    @property
    def tiles(self) -> _core.TileSource:
        return self.tiles_of(TILES)

    def tiles_of(self, name: str) -> _core.TileSource:
        """The index of an image column's tiles, in the form that the core reads by."""
        if name not in self._tiles:
            self._tiles.setdefault(name, self._index_tiles(name))
        return self._tiles[name]

    def _index_tiles(self, name: str) -> _core.TileSource:
        column, place = self.columns[name], self._blob_names.index(name)
        parts = {column.part(field.name): field.name for field in column.kind.index}
        images, tiles = len(self), self.contents.tiles
        if name != TILES:
            tiles = sum(len(b[0].flatten()) for b in self.scan([column.part("tile_lengths")]))
        offsets, sizes = np.empty(images, np.uint64), np.empty((images, 2), np.int32)
        lengths, crcs = np.empty(tiles, np.uint32), np.empty(tiles, np.uint32)
        transposed = np.empty(images, np.bool_)
        rows = cells = slice(0, 0)
        with self.reading():
            for number, batch in enumerate(self.scan(list(parts))):
                batch = batch.rename_columns(parts)
                bounds = batch["tile_lengths"].offsets.to_numpy()
                bounds = bounds - bounds[0]
                rows = slice(rows.stop, rows.stop + batch.num_rows)
                cells = slice(cells.stop, cells.stop + bounds[-1])
                lengths[cells] = batch["tile_lengths"].flatten().to_numpy()
                crcs[cells] = batch["tile_crcs"].flatten().to_numpy()
                totals = np.add.reduceat(lengths[cells], bounds[:-1])
                offsets[rows] = _starts(self._blobs[number][place], totals)
                sizes[rows, 0], sizes[rows, 1] = batch["width"], batch["height"]
                transposed[rows] = batch["transposed"].to_numpy(zero_copy_only=False)
            if (rows.stop, cells.stop) != (images, tiles):
                raise ValueError("its header miscounts its images or tiles")
            tile_format = _native_format(self.header.tile_format)
            return _core.TileSource(
                self._file, tile_format, offsets, sizes, transposed, lengths, crcs
            )

    def blob(self, name: str, row: int) -> bytes:
        """One image's bytes in a blob column that is checked whole, such as its mask's PNG."""
        offset, length = (int(each[row]) for each in self.extents(name))
        crc = int(self.array(self.columns[name].part("crc"))[row])
        with self.reading():
            data: bytes = _retrying(os.pread, self.fileno(), length, offset)
        if _core.crc32c(data) != crc:
            raise self.damaged_image(row, f"its {name} fails its checksum")
        return data

    def extents(self, name: str) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
        """Where in the file each row of a blob column starts, and its length."""
        if name not in self._extents:
            column, place = self.columns[name], self._blob_names.index(name)
            with self.reading():
                lengths = [_row_lengths(batch[0]) for batch in self.scan([column.fields[1].name])]
                starts = [_starts(b[place], n) for b, n in zip(self._blobs, lengths, strict=True)]
            self._extents[name] = (
                np.concatenate(starts).view(np.int64),
                np.concatenate(lengths, dtype=np.int64),
            )
        return self._extents[name]

    def read_blobs(self, offsets: NDArray[np.int64], lengths: NDArray[np.int64]) -> pa.Array:
        """These extents as a column, unchecked. Neighbours are read at once."""
        bounds = np.concatenate([[0], np.cumsum(lengths)])
        data = pa.allocate_buffer(int(bounds[-1]))
        runs = [0, *(np.flatnonzero(np.diff(offsets) != lengths[:-1]) + 1).tolist(), len(offsets)]
        with self.reading():
            for first, last in pairwise(runs):
                part, offset = memoryview(data)[bounds[first] : bounds[last]], int(offsets[first])
                while part:
                    if not (count := _retrying(os.preadv, self.fileno(), [part], offset)):
                        raise ValueError("it ends before its images do")
                    part, offset = part[count:], offset + count
        return pa.Array.from_buffers(
            pa.large_binary(), len(offsets), [None, pa.py_buffer(bounds), data]
        )

    def _open(self) -> pa.NativeFile:
        if self.path.is_dir():
            raise ArchiveError(f"{self.path} is a folder. {self._build_command()}")
        try:
            return pa.OSFile(os.fsencode(self.path))
        except FileNotFoundError:
            raise ArchiveNotFoundError(f"there is no archive at {self.path}") from None
        except OSError as error:
            raise ArchiveError(f"cannot open {self.path}: {error}") from None

    def _build_command(self) -> str:
        paths = shlex.join(map(str, (self.path, self.path.with_suffix(".arrow"))))
        return f"Make an archive of it with: filmstrip build {paths}"

    def _check_magic(self) -> None:
        if not self.size:
            raise ArchiveError(f"{self.path} is empty")
        with self.reading():
            head = _retrying(os.pread, self.fileno(), 8, 0)
            tail = _retrying(
                os.pread, self.fileno(), len(ipc.MAGIC), max(self.size - len(ipc.MAGIC), 0)
            )
        if head[4:] == b"ftyp":
            raise ArchiveError(
                f"{self.path} is an MP4 file, like Benzina's archives. {self._build_command()}"
            )
        if not ipc.MAGIC.startswith(head[: len(ipc.MAGIC)]):
            raise ArchiveError(f"{self.path} is not a filmstrip archive: it starts with {head!r}")
        if tail != ipc.MAGIC or self.size < 2 * len(ipc.MAGIC):
            raise ArchiveError(f"{self.path} is truncated: it ends before its footer does")

    @contextmanager
    def reading(self) -> Iterator[None]:
        """Turns whatever damaged bytes make Arrow or NumPy raise into one kind of error."""
        try:
            yield
        except Error:
            raise
        except ipc.CompressedError:
            raise ArchiveError(
                f"{self.path} was saved again with compression, which hides where its tiles lie: "
                "use the original, or save it with compression='uncompressed'"
            ) from None
        except (pa.ArrowException, AttributeError, LookupError, TypeError, ValueError) as error:
            raise self.damaged(str(error)) from error
        except OSError as error:
            if error.errno is None:  # Arrow reports malformed metadata this way
                raise self.damaged(str(error)) from error
            raise ArchiveError(f"cannot read {self.path}: {error}") from error


def _retrying(read: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    """Retries a read whose error may pass, as the core does for tiles."""
    retries = 0
    while True:
        try:
            return read(*args, **kwargs)
        except OSError as error:
            # Where Arrow wraps one of its errors in another, only the message keeps the errno.
            wrapped = re.search(r"Detail: \[errno (\d+)\]", str(error))
            code = error.errno or (int(wrapped[1]) if wrapped else 0)
            if not code:
                raise
            if (delay := _core.retry_delay(code, retries)) is None:
                raise OSError(code, os.strerror(code)) from error
            time.sleep(delay)
            retries += 1


@cache
def _native_format(tile_format: TileFormat) -> _core.TileFormat:
    """Archives of equal formats get one object, so they can share strips and decoders."""
    return _core.TileFormat(tile_format.parameter_sets, tile_format.filler)


def _row_lengths(lengths: pa.Array) -> NDArray[Any]:
    """Of a column that has a length for each row, or for each of its tiles."""
    if not pa.types.is_list(lengths.type):
        return np.asarray(lengths)
    bounds = lengths.offsets.to_numpy()
    return np.asarray(
        np.add.reduceat(lengths.flatten().to_numpy(), bounds[:-1] - bounds[0], dtype=np.uint32)
    )


def _starts(blob: range, lengths: NDArray[np.unsignedinteger]) -> NDArray[np.uint64]:
    """The file offsets of pieces that lie end to end in a blob."""
    starts = np.full(len(lengths) + 1, blob.start, np.uint64)
    starts[1:] += np.cumsum(lengths, dtype=np.uint64)
    if starts[-1] > blob.stop:
        raise ValueError("its lengths add up to more than their column holds")
    return starts[:-1]
