"""Opens an archive and reads its columns, checking each against its checksum."""

from __future__ import annotations

import itertools
import os
import shlex
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache, wraps
from pathlib import Path
from typing import Any, NoReturn, TypeVar, cast

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from filmstrip import _core
from filmstrip._archive import indexes, ipc
from filmstrip._archive.checksums import ColumnChecksum
from filmstrip._archive.files import File, LocalFile
from filmstrip._archive.format import IMAGE_FIELDS, assumed_columns, decode_metadata
from filmstrip._archive.kinds import IMAGE, TILES, blob_names
from filmstrip._errors import ArchiveError, DamagedImageError, Error

_Value = TypeVar("_Value")

# The types that are read from a local file row by row, and whether each is a string.
_TEXT = {pa.string(): True, pa.large_string(): True, pa.binary(): False, pa.large_binary(): False}

_WORTH_RELEASING = 16 << 20  # bytes of an archive

_numbers = itertools.count()


def _kept(method: Callable[[Archive, str], _Value]) -> Callable[[Archive, str], _Value]:
    """Keeps what a method makes of a column, for as long as the file's memory does."""

    @wraps(method)
    def recall(archive: Archive, name: str) -> _Value:
        memory, key = archive.file.memory, (method, name)
        value: _Value | None = memory.get(key)
        if value is None:
            with archive.reading():
                value = memory[key] = method(archive, name)
        return value

    return recall


class Archive:
    """An open archive. Columns are read at first use, from any thread and after a fork."""

    file: File

    def __init__(
        self, path: str | os.PathLike[str], fingerprint: str | None = None, handle: Any = None
    ) -> None:
        if Path(path).is_dir():
            raise ArchiveError(f"{Path(path).absolute()} is a folder. {_build_command(path)}")
        self._open(LocalFile(Path(path).absolute(), handle), fingerprint)
        self.layouts()

    def _open(self, file: File, fingerprint: str | None) -> None:
        self.file, self.path, self.size = file, file.path, file.size
        with self.reading():
            footer = self._read_footer()
            schema, self._messages = ipc.read_schema(footer), ipc.find_messages(footer, self.size)
            metadata, names = schema.metadata or {}, schema.names
            self.schema, self._places = _shared(schema.remove_metadata().serialize().to_pybytes())
        try:
            self.header, self.contents, self.fingerprint = decode_metadata(metadata)
        except ValueError as error:
            raise ArchiveError(f"{self.path} {error}") from None
        if fingerprint not in (None, self.fingerprint):
            raise ArchiveError(f"{self.path} was replaced by another archive after it was opened")

        self.columns = {column.name: column for column in self.header.columns}
        self._assumed = assumed_columns(self.header, self.contents)
        for name, value in self._assumed.items():
            self.schema = self.schema.append(pa.field(name, value.type))
        fields = (field for column in self.columns.values() for field in column.fields)
        missing = {field.name for field in (*IMAGE_FIELDS, *fields)} - set(self.schema.names)
        if missing or names != [*blob_names(self.columns), *self.contents.checksums]:
            raise self.damaged("its columns are not the ones that it was built with")
        if not 0 < self.contents.images <= self.contents.tiles <= self.size:
            raise self.damaged("its header counts more images than the file can hold")
        self._sources = {n: next(_numbers) for n, c in self.columns.items() if c.kind is IMAGE}
        plain = (field for field in self.schema if field.name not in self.columns)
        self._text = {f.name: _TEXT[f.type] for f in plain if file.source and f.type in _TEXT}

    def __len__(self) -> int:
        return self.contents.images

    def __reduce__(self) -> tuple[Any, ...]:
        handle = cast(LocalFile, self.file).handle_for_child()
        return Archive, (self.path, self.fingerprint, handle)

    def damaged(self, cause: str) -> ArchiveError:
        self.file.report_damage()
        return ArchiveError(f"{self.path} is damaged: {cause}")

    def damaged_image(self, row: int, cause: str) -> DamagedImageError:
        self.file.report_damage()
        return DamagedImageError(f"{self.describe(row)} is damaged: {cause}")

    def describe(self, row: int) -> str:
        """Names an image for a message, even if the column of names is damaged too."""
        try:
            return f"image {row} ({self.column('name')[row].as_py()}) of {self.path}"
        except ArchiveError:
            return f"image {row} of {self.path}"

    def layouts(self) -> list[ipc.Layout]:
        """Of the record batches."""
        memory = self.file.memory
        layouts: list[ipc.Layout] | None = memory.get("layouts")
        if layouts is None:
            spans = [span for span, _ in self._messages]
            with self.reading():
                (messages,) = self.file.stored(
                    "layouts", lambda: [pa.array(map(bytes, self.file.read_all(spans)))]
                )
                layouts = memory["layouts"] = [
                    ipc.read_layout(message.as_py(), range(span.stop, span.stop + body))
                    for message, (span, body) in zip(messages, self._messages, strict=True)
                ]
        return layouts

    def data_spans(self, name: str) -> list[range]:
        """Where each record batch has the bytes of a column of blobs or text."""
        return [layout.span(self._places[name].buffers[-1:]) for layout in self.layouts()]

    def scan(self, names: Sequence[str]) -> Iterator[pa.RecordBatch]:
        """The named columns in the file's order, a record batch at a time.

        A wrong checksum is raised after the last batch: trust nothing before then. The blob
        columns are passed on unchecked, as their CRCs are columns of their own.
        """
        runs = [list(run) for on, run in itertools.groupby(self._places, names.__contains__) if on]
        checked = (name for name in names if name in self.contents.checksums)
        assumed = {name: value for name, value in self._assumed.items() if name in names}
        with self.reading():
            schema = pa.schema(map(self.schema.field, itertools.chain(*runs, assumed)))
            checksums = {name: ColumnChecksum(schema.field(name).type) for name in checked}
            spans = [self._span(layout, run) for layout in self.layouts() for run in runs]
            pieces = zip(spans, self.file.read_all(spans), strict=True)
        for layout in self.layouts():
            with self.reading():
                arrays = [
                    ipc.make_array(
                        schema.field(name).type, self._places[name], layout, data, at.start
                    )
                    for run, (at, data) in zip(runs, pieces, strict=False)
                    for name in run
                ]
                rows = min(int(layout.nodes[0, 0]), len(self))
                arrays += [pa.repeat(value, rows) for value in assumed.values()]
                batch = pa.record_batch(arrays, schema=schema)
                batch.validate(full=True)
                for name, checksum in checksums.items():
                    checksum.update(batch[name])
            yield batch
        for name, checksum in checksums.items():
            if checksum.hexdigest() != self.contents.checksums[name]:
                raise self.damaged(f"column {name!r} fails its checksum")

    @_kept
    def column(self, name: str) -> pa.ChunkedArray:
        chunks = self.file.stored(f"column {name}", lambda: [b[0] for b in self.scan([name])])
        return pa.chunked_array(chunks)

    @_kept
    def array(self, name: str) -> NDArray[Any]:
        """A column of numbers without nulls, as one read-only array."""

        def join() -> indexes.Table:
            values, filled = None, 0
            for batch in self.scan([name]):
                part = batch[0].to_numpy(zero_copy_only=False)
                values = np.empty(len(self), part.dtype) if values is None else values
                values[filled : filled + len(part)] = part
                filled += len(part)
            assert values is not None, "an empty column fails its checksum"
            return [values]

        return self._table(f"array {name}", join)[0]

    @_kept
    def has_nulls(self, name: str) -> bool:
        if self.contents.gaps is not None:
            return name in self.contents.gaps
        return any(layout.nodes[self._places[name].nodes.start, 1] for layout in self.layouts())

    @_kept
    def longest_inner_list(self, name: str) -> int:
        """Of a column of lists of lists."""
        return pc.max(pc.list_value_length(pc.list_flatten(self.column(name)))).as_py() or 0

    @property
    def sizes(self) -> NDArray[np.int32]:
        """The stored (width, height) of each image."""
        return self.tiles.sizes

    @property
    def tiles(self) -> _core.TileSource:
        return self.tiles_of(TILES)

    @property
    def native_format(self) -> _core.TileFormat:
        with self.reading():
            return self.header.tile_format.native()

    @_kept
    def tiles_of(self, name: str) -> _core.TileSource:
        """The index of an image column's tiles, in the form that the core reads by."""
        return self._tile_source(name, self._tile_index(name))

    @_kept
    def _tile_index(self, name: str) -> indexes.Table:
        def checked() -> indexes.Table:
            self._tile_source(name, table := indexes.index_tiles(self, name)).check()
            return table

        return self._table(f"tiles {name}", checked)

    def _tile_source(self, name: str, table: indexes.Table) -> _core.TileSource:
        offsets, sizes, transposed, *tiles = table
        images = offsets, sizes.reshape(-1, 2), transposed.view(np.bool_)
        number = self._sources[name]
        return _core.TileSource(self.file.source, number, self.native_format, *images, *tiles)

    @_kept
    def extents(self, name: str) -> indexes.Table:
        """Where each row of blobs or text starts in the file, and its length; text has CRCs too."""
        index = indexes.index_blobs if name in self.columns else indexes.index_text
        return self._table(f"extents {name}", lambda: index(self, name))

    def extent(self, name: str, row: int) -> tuple[int, int]:
        """One row's offset and length."""
        if name in self._sources:
            return self.tiles_of(name).extent(row)
        offsets, lengths, *_ = self.extents(name)
        return offsets.item(row), lengths.item(row)

    def checksums(self, name: str, rows: range) -> tuple[NDArray[Any], NDArray[Any]]:
        """The lengths and CRCs of what these rows of a blob column hold: tiles, or whole blobs."""
        if name in self._sources:
            bounds, lengths, crcs = self._tile_index(name)[3:6]
            rows = range(bounds[rows.start], bounds[rows.stop])
        else:
            lengths, crcs = self.extents(name)[1], self.array(self.columns[name].part("crc"))
        return lengths[rows.start : rows.stop], crcs[rows.start : rows.stop]

    def blob(self, name: str, row: int) -> bytes:
        """One image's bytes in a blob column that is checked whole, such as its mask's PNG."""
        data = self._read_row(name, row)
        if _core.crc32c(data) != self.array(self.columns[name].part("crc"))[row]:
            raise self.damaged_image(row, f"its {name} fails its checksum")
        return data

    def reads_by_row(self, name: str) -> bool:
        """Whether `cell` reads a column from the file, and does not hold it."""
        return name in self._text

    def cell(self, name: str, row: int, piece: _core.Piece | None = None) -> Any:
        """A value of a plain column. `piece` is its `extent`, if that has been read."""
        if not self.reads_by_row(name):
            return self.column(name)[row].as_py()
        _, lengths, crcs = self.extents(name)
        if lengths[row] == indexes.NULL_LENGTH:
            return None
        data = self._read_row(name, row) if piece is None else bytes(piece)
        if _core.crc32c(data) != crcs[row]:
            raise self.damaged(f"column {name!r} fails its checksum")
        return data.decode() if self._text[name] else data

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

    def _table(self, label: str, make: Callable[[], indexes.Table]) -> indexes.Table:
        arrays = self.file.stored(label, lambda: [pa.array(each) for each in make()])
        if self.size > _WORTH_RELEASING:
            pa.default_memory_pool().release_unused()  # it would keep a record batch's columns
        return [each.to_numpy(zero_copy_only=False) for each in arrays]

    def _span(self, layout: ipc.Layout, run: Sequence[str]) -> range:
        """Neighbouring columns are read at once."""
        first, last = self._places[run[0]].buffers, self._places[run[-1]].buffers
        return layout.span(range(first.start, last.stop))

    def _read_row(self, name: str, row: int) -> bytes:
        offset, length = self.extent(name, row)
        with self.reading():
            return bytes(self.file.read(range(offset, offset + length)))

    def _read_footer(self) -> bytes:
        return ipc.read_footer(self.file.read, self.size) or self._refuse()

    def _refuse(self) -> NoReturn:
        """Says what a file without a footer is."""
        head = bytes(self.file.read(range(min(self.size, 8))))
        if not head:
            raise ArchiveError(f"{self.path} is empty")
        if head[4:] == b"ftyp":
            command = _build_command(self.path)
            raise ArchiveError(f"{self.path} is an MP4 file, like Benzina's archives. {command}")
        if not ipc.MAGIC.startswith(head[: len(ipc.MAGIC)]):
            raise ArchiveError(f"{self.path} is not a filmstrip archive: it starts with {head!r}")
        raise ArchiveError(f"{self.path} is truncated: it ends before its footer does")


def _build_command(source: str | os.PathLike[str]) -> str:
    path = Path(source).absolute()
    paths = shlex.join(map(str, (path, path.with_suffix(".arrow"))))
    return f"Make an archive of it with: filmstrip build {paths}"


@lru_cache(maxsize=8)
def _shared(serialized: bytes) -> tuple[pa.Schema, dict[str, ipc.Place]]:
    """The shards of a set hold one schema."""
    schema = pa.ipc.read_schema(pa.py_buffer(serialized))
    return schema, ipc.place_columns(schema)
