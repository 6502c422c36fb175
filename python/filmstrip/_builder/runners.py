"""The places where jobs can run: this process, a pool of processes, or a Dask cluster."""

from __future__ import annotations

import os
import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any

import loky

from filmstrip._builder.encoding import encode_job
from filmstrip._builder.jobs import Job
from filmstrip._errors import BuildError

_IMAGES_WORTH_A_PROCESS = 8
_JOBS_IN_FLIGHT_PER_WORKER = 4

Result = Callable[[], bytes]
"""Waits for a job's chunk."""


@dataclass(frozen=True)
class Runner:
    submit: Callable[[Job], Result]
    capacity: Callable[[], int]  # how many jobs may wait while the oldest is collected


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
