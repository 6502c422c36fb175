"""Jobs, the units of work that are sent to workers, and chunks, their results.

A chunk waits on disk under its job's key, so a build that is run again finds the work it has done.
"""

from __future__ import annotations

import hashlib
import json
import pickle
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from itertools import chain, islice
from types import SimpleNamespace
from typing import Any

import pyarrow as pa

from filmstrip._archive.kinds import Column
from filmstrip._builder.items import BenzinaSample, Colors, Item, Span, byte_count, fetched
from filmstrip._builder.notes import Note, Notes
from filmstrip._builder.options import Options
from filmstrip._core import crc32c
from filmstrip._errors import BuildError

# Jobs start small, so that a short build keeps every worker busy, and grow to these.
_FIRST_JOB_ITEMS, _MAX_JOB_ITEMS = 4, 64
_MAX_JOB_BYTES = 8 << 20
_FEW_JOBS = 8

_REPORT_KEY = b"report"
_CRC_BYTES = 4


@dataclass(frozen=True)
class JobSettings:
    """What all of a build's jobs have in common."""

    options: Options  # only those that decide pixels; the others have their defaults
    version: str  # of the code that makes tiles
    columns: tuple[Column, ...]  # those of a kind, beside the first image
    column_types: Mapping[str, pa.DataType]
    mask_colors: Colors | None


@dataclass(frozen=True)
class Job:
    """Some consecutive items, with all that a worker needs to encode them."""

    settings: JobSettings
    items: tuple[Item, ...]

    def key(self) -> str:
        """A hash of the whole job. Files count by their paths, sizes and times."""
        digest = hashlib.sha256()
        pickler = pickle.Pickler(SimpleNamespace(write=digest.update), protocol=4)
        pickler.fast = True  # equal values then give equal bytes, whether or not they are shared
        try:
            pickler.dump(self)
        except Exception as error:  # each way of not being picklable has its own kind
            raise BuildError(f"a column cannot be stored: {error}") from error
        return digest.hexdigest()[:32]

    def check_unchanged(self) -> None:
        """After the job has run: a worker cannot tell that it read another file's bytes."""
        contents = (each for item in self.items for each in item.contents)
        spans = (each.span if isinstance(each, BenzinaSample) else each for each in contents)
        for span in {(s.path, s.version): s for s in spans if isinstance(s, Span)}.values():
            span.check_unchanged()


@dataclass
class Report:
    """What a worker has to say about a job, beside its rows."""

    source_bytes: int = 0
    notes: Notes = field(default_factory=Notes)  # none of them has details
    failures: list[tuple[int, str]] = field(default_factory=list)  # position in the job, and why
    labels: list[Any] = field(default_factory=list)  # of the rows, whose ids are not yet known
    mask_ids: list[int] = field(default_factory=list)
    # What must be alike in all of a column's rows: each form that was met, and its first image.
    forms: dict[str, dict[str, str]] = field(default_factory=dict)


@dataclass(frozen=True)
class Chunk:
    """A job's result. It is packed as an Arrow stream, and then that stream's CRC-32C."""

    rows: pa.RecordBatch
    report: Report

    def pack(self) -> bytes:
        notes = {Note(note).name: count for note, count in self.report.notes.items()}
        report = json.dumps(vars(self.report) | {"notes": notes})
        rows = self.rows.replace_schema_metadata({_REPORT_KEY: report})
        sink = pa.BufferOutputStream()
        with pa.ipc.new_stream(sink, rows.schema) as writer:
            writer.write_batch(rows)
        stream: bytes = sink.getvalue().to_pybytes()
        return stream + crc32c(stream).to_bytes(_CRC_BYTES)

    @classmethod
    def unpack(cls, data: bytes) -> Chunk | None:
        """None if the bytes are not a whole chunk."""
        stream = data[:-_CRC_BYTES]
        if not stream or crc32c(stream).to_bytes(_CRC_BYTES) != data[-_CRC_BYTES:]:
            return None
        rows = pa.ipc.open_stream(stream).read_next_batch()
        report = json.loads(rows.schema.metadata[_REPORT_KEY])
        notes = Notes({Note[name]: count for name, count in report["notes"].items()})
        return cls(rows, Report(**report | {"notes": notes}))


def make_jobs(settings: JobSettings, items: Iterable[Item]) -> Iterator[Job]:
    """Where jobs are cut depends only on the items so far, so a resumed build cuts them alike."""
    group: list[Item] = []
    number = size = 0
    for item in items:
        group.append(item.with_contents(fetched))
        size += sum(map(byte_count, group[-1].contents))
        most = min(_FIRST_JOB_ITEMS + number // 2, _MAX_JOB_ITEMS)
        if len(group) >= most or size >= _MAX_JOB_BYTES:
            yield Job(settings, tuple(group))
            group, size, number = [], 0, number + 1
    if group:
        yield Job(settings, tuple(group))


def count_if_few(jobs: Iterator[Job]) -> tuple[Iterator[Job], int | None]:
    """Looks ahead in a stream of unknown length, as a short one is not worth a pool."""
    first = list(islice(jobs, _FEW_JOBS))
    count = sum(len(job.items) for job in first) if len(first) < _FEW_JOBS else None
    return chain(first, jobs), count
