"""A chunk is one job's result: its rows and a report, as an Arrow stream and then a CRC-32C."""

from __future__ import annotations

import json
from dataclasses import dataclass, field

import pyarrow as pa

from filmstrip._builder.items import Notes
from filmstrip._core import crc32c

_REPORT_KEY = b"report"
_CRC_BYTES = 4


@dataclass
class Report:
    source_bytes: int = 0
    notes: Notes = field(default_factory=Notes)
    failures: list[tuple[int, str]] = field(default_factory=list)  # position in the job, and why


@dataclass(frozen=True)
class Chunk:
    rows: pa.RecordBatch
    report: Report


def pack_chunk(rows: pa.RecordBatch, report: Report) -> bytes:
    rows = rows.replace_schema_metadata({_REPORT_KEY: json.dumps(vars(report))})
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, rows.schema) as writer:
        writer.write_batch(rows)
    stream: bytes = sink.getvalue().to_pybytes()
    return stream + crc32c(stream).to_bytes(_CRC_BYTES)


def unpack_chunk(data: bytes) -> Chunk | None:
    """None if the bytes are not a whole chunk."""
    stream = data[:-_CRC_BYTES]
    if not stream or crc32c(stream).to_bytes(_CRC_BYTES) != data[-_CRC_BYTES:]:
        return None
    rows = pa.ipc.open_stream(stream).read_next_batch()
    report = json.loads(rows.schema.metadata[_REPORT_KEY])
    failures = [(position, reason) for position, reason in report["failures"]]
    return Chunk(rows, Report(report["source_bytes"], Notes(report["notes"]), failures))
