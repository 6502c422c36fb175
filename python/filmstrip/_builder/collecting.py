"""Runs jobs, or finds them already done, and gathers their chunks in order."""

from __future__ import annotations

import json
from collections import deque
from collections.abc import Iterable, Iterator, Mapping, Sequence

import pyarrow as pa

from filmstrip._builder.chunks import Chunk, unpack_chunk
from filmstrip._builder.columns import ListLengths, conform, unify
from filmstrip._builder.items import Label, Notes, printable, unreadable
from filmstrip._builder.jobs import Job, Layout
from filmstrip._builder.kinds import Forms
from filmstrip._builder.pixels.depth import check_brightness
from filmstrip._builder.progress import Meter
from filmstrip._builder.runners import Result, Runner
from filmstrip._builder.staging import Staging
from filmstrip._builder.summary import Sample
from filmstrip._errors import BuildError


class Collector:
    """Remembers a key for each job, and nothing for each image that was stored."""

    def __init__(self, staging: Staging, title: str, skips: bool, notes: Notes) -> None:
        self._staging, self._title, self._skips = staging, title, skips
        self._keys: list[str] = []
        self._encoded: set[str] = set()  # in this run: repeated rows can make equal jobs
        self._schema, self._lengths = pa.schema([]), ListLengths()
        self.images = self.resumed = self.source_bytes = 0
        self.notes = notes
        self.skipped: list[tuple[str, str]] = []
        self.sample = Sample()

    def run(self, layout: Layout, jobs: Iterable[Job], runner: Runner, meter: Meter) -> None:
        self.forms = Forms(layout.columns)
        waiting: deque[tuple[Job, str, Chunk | Result]] = deque()
        for job in jobs:
            key = job.key()
            chunk = self._staging.load(key)
            # A failure may have passed since, as when a disk was away or a permission wrong.
            done = chunk if chunk and not chunk.report.failures else runner.submit(job)
            waiting.append((job, key, done))
            while len(waiting) > runner.capacity():
                self._collect(*waiting.popleft(), meter)
        while waiting:
            self._collect(*waiting.popleft(), meter)
        check_brightness(self.notes, self.images, self._title, finished=True)

    def _collect(self, job: Job, key: str, outcome: Chunk | Result, meter: Meter) -> None:
        resumed = isinstance(outcome, Chunk) and key not in self._encoded
        if isinstance(outcome, Chunk):
            chunk = outcome
        else:
            data = outcome()
            job.check_unchanged()
            if (fresh := unpack_chunk(data)) is None:
                raise BuildError("a worker's result was damaged on its way here")
            chunk = fresh
            if chunk.report.failures and not self._skips:
                position, reason = chunk.report.failures[0]
                raise unreadable(job.items[position], self._title, reason)
            self._staging.save(key, data)
            self._encoded.add(key)

        failures = dict(chunk.report.failures)
        self.skipped += [(printable(job.items[at].name), why) for at, why in failures.items()]
        if stored := [item for at, item in enumerate(job.items) if at not in failures]:
            self.sample.offer(self.images, stored[0])
            self._keys.append(key)
            self._schema = unify([self._schema, self.forms.see(chunk.rows)])
            self._lengths.see(chunk.rows)
        self.images += len(stored)
        self.resumed += len(stored) * resumed
        self.source_bytes += chunk.report.source_bytes
        self.notes.update(chunk.report.notes)
        meter.advance(len(job.items), chunk.rows.nbytes, resumed=resumed)
        check_brightness(self.notes, self.images, self._title, finished=False)

    @property
    def schema(self) -> pa.Schema:
        label = self._schema.get_field_index("label")
        own = {field.name for column in self.forms.declared for field in column.fields}
        return self._lengths.fixed(self._schema, own).set(label, pa.field("label", pa.int64()))

    def rows(self, names: Sequence[str], ids: Mapping[Label, int]) -> Iterator[pa.RecordBatch]:
        schema = self.schema
        for key in self._keys:
            rows = self._staging.reload(key).rows
            labels = [ids[json.loads(label)] for label in rows["label"].to_pylist()]
            rows = rows.drop_columns("label").append_column("label", pa.array(labels, pa.int64()))
            yield conform(rows, schema, names)
