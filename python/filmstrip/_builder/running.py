"""Runs jobs in this process, in a pool or on a Dask cluster, and gathers their chunks in order."""

from __future__ import annotations

import os
import signal
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import partial
from typing import Any

import loky
import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from filmstrip._archive.kinds import IMAGE, STANDARD, TILES, Column
from filmstrip._builder.columns import ListLengths, conform, label_array, unify, with_box_ids
from filmstrip._builder.encoding import encode_job
from filmstrip._builder.items import printable, unreadable
from filmstrip._builder.jobs import Chunk, Job, JobSettings
from filmstrip._builder.labels import Labels
from filmstrip._builder.notes import Notes
from filmstrip._builder.pixels.rasters import check_brightness
from filmstrip._builder.progress import Meter
from filmstrip._builder.staging import Staging
from filmstrip._builder.summary import SpotCheck, size_advice
from filmstrip._errors import BuildError

_IMAGES_WORTH_A_PROCESS = 8
_IMAGES_TO_JUDGE_SIZE = 3
_JOBS_IN_FLIGHT_PER_WORKER = 4

Result = Callable[[], bytes]
"""Waits for a job's chunk."""


@dataclass(frozen=True)
class Runner:
    """A place where jobs run."""

    submit: Callable[[Job], Result]
    capacity: Callable[[], int]  # how many jobs may wait while the oldest is collected


class Collector:
    """The chunks of a build so far. It keeps a key for each job, and nothing for each image."""

    def __init__(
        self, staging: Staging, settings: JobSettings, title: str, skips: bool, notes: Notes
    ) -> None:
        self._staging, self._title, self._skips = staging, title, skips
        self._columns = {column.name: column for column in settings.columns}
        self._keys: list[str] = []
        self._encoded: set[str] = set()  # in this run: repeated rows can make equal jobs
        self._schema, self._lengths = pa.schema([]), ListLengths()
        self._forms: dict[str, tuple[str, str]] = {}  # each column's, and its first image
        self._first_sizes: list[tuple[int, int]] | None = None if settings.options.size else []
        self.images = self.resumed = self.source_bytes = 0
        self.notes = notes
        self.skipped: list[tuple[str, str]] = []
        self.mask_ids: set[int] = set()
        self.spot_check = SpotCheck()

    def run(self, jobs: Iterable[Job], runner: Runner, meter: Meter) -> None:
        """Runs the jobs that an earlier build has not done."""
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
            if (fresh := Chunk.unpack(data)) is None:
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
            self.spot_check.offer(self.images, stored[0])
            self._keys.append(key)
            self._check_forms(chunk.report.forms)
            self._schema = unify([self._schema, chunk.rows.schema])
            self._lengths.see(chunk.rows)
        self._advise_on_size(chunk.rows, meter)
        self.images += len(stored)
        self.resumed += len(stored) if resumed else 0
        self.source_bytes += chunk.report.source_bytes
        self.mask_ids.update(chunk.report.mask_ids)
        self.notes.update(chunk.report.notes)
        meter.advance(len(job.items), chunk.rows.nbytes, resumed=resumed)
        check_brightness(self.notes, self.images, self._title, finished=False)

    def _advise_on_size(self, rows: pa.RecordBatch, meter: Meter) -> None:
        """Says once, after the first few images, what shrinking large photos would save."""
        if self._first_sizes is None:
            return
        self._first_sizes += zip(rows["width"].to_pylist(), rows["height"].to_pylist(), strict=True)
        if len(self._first_sizes) >= _IMAGES_TO_JUDGE_SIZE:
            if advice := size_advice(self._first_sizes):
                meter.say(advice)
            self._first_sizes = None

    def _check_forms(self, forms: Mapping[str, Mapping[str, str]]) -> None:
        for name, met in forms.items():
            for form, image in met.items():
                first, first_image = self._forms.setdefault(name, (form, image))
                if form != first:
                    unit = (
                        " times the first image's size" if self._columns[name].kind is IMAGE else ""
                    )
                    raise BuildError(
                        f"the {name} of {first_image} is {first}{unit}, and that of {image} is "
                        f"{form}{unit}: a column's samples must be alike"
                    )

    @property
    def declared_columns(self) -> tuple[Column, ...]:
        """The columns that the header lists. A further image's form is its scale."""
        others = (
            replace(column, scale=Fraction(self._forms[name][0]))
            if column.kind is IMAGE
            else column
            for name, column in self._columns.items()
        )
        return STANDARD[TILES], *others

    def schema(self, labels: Labels) -> pa.Schema:
        own = {field.name for column in self._columns.values() for field in column.fields}
        schema = self._lengths.fixed(self._schema, but_for=own)
        label = pa.field("label", label_array(labels.array([])).type)
        return schema.set(schema.get_field_index("label"), label)

    def rows(
        self, labels: Labels, box_ids: NDArray[np.int64], names: Sequence[str]
    ) -> Iterator[pa.RecordBatch]:
        """The named columns of all the chunks, with the ids of their labels and boxes."""
        schema = self.schema(labels)
        for chunk in map(self._staging.reload, self._keys):
            rows = with_box_ids(chunk.rows, box_ids).drop_columns("label")
            rows = rows.append_column("label", label_array(labels.array(chunk.report.labels)))
            yield conform(rows, schema, names)


def open_runner(
    workers: int | None, scheduler: str | None, images: int | None
) -> AbstractContextManager[Runner]:
    if scheduler is not None:
        return _dask(scheduler)
    count: int = workers or loky.cpu_count()
    if images is not None:
        count = min(count, images // _IMAGES_WORTH_A_PROCESS)
    return _pool(count) if count > 1 else _in_process()


@contextmanager
def _in_process() -> Iterator[Runner]:
    yield Runner(lambda job: partial(encode_job, job), lambda: 0)


@contextmanager
def _pool(workers: int) -> Iterator[Runner]:
    """Unlike multiprocessing, loky neither forks a threaded process nor runs its script again."""
    pool = loky.ProcessPoolExecutor(
        workers, initializer=_start_worker, initargs=(os.getpid(),), env={"OMP_NUM_THREADS": "1"}
    )
    try:
        yield Runner(
            lambda job: pool.submit(encode_job, job).result,
            lambda: workers * _JOBS_IN_FLIGHT_PER_WORKER,
        )
    except loky.BrokenProcessPool as error:
        raise BuildError(
            "a worker process died, perhaps out of memory. The same command carries on where this "
            "one stopped; fewer --workers need less memory"
        ) from error
    finally:
        pool.shutdown(kill_workers=True)


def _start_worker(parent: int) -> None:
    """Ctrl-C is the parent's to handle; and a killed parent must not leave workers behind."""

    def follow_parent() -> None:
        while os.getppid() == parent:
            time.sleep(0.5)
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=follow_parent, daemon=True).start()


@contextmanager
def _dask(address: str) -> Iterator[Runner]:
    """Dask itself runs a lost worker's jobs again elsewhere."""
    try:
        import distributed
    except ImportError as error:
        raise BuildError("--scheduler needs Dask: pip install 'filmstrip[dask]'") from error
    try:
        client: Any = distributed.Client(address, set_as_default=False)
    except (OSError, ValueError) as error:
        raise BuildError(f"cannot reach a Dask scheduler at {address}: {error}") from error
    with client:
        try:
            yield Runner(
                # As a partial, the job is opaque: Dask would search a dataclass for its own keys.
                lambda job: client.submit(partial(encode_job, job), pure=False).result,
                lambda: max(sum(client.nthreads().values()), 1) * _JOBS_IN_FLIGHT_PER_WORKER,
            )
        except (
            distributed.KilledWorker,
            distributed.CancelledError,
            distributed.comm.CommClosedError,
        ) as error:
            raise BuildError(
                f"the Dask cluster at {address} failed: {error}. The same command carries on "
                "where this one stopped"
            ) from error
