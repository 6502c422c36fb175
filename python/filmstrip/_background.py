"""Runs tasks on background threads.

`concurrent.futures` takes its locks in Python code, where Ctrl-C can leave one held and hang every
thread that shares it. The queue and the lock that are used here are taken in C.
"""

from __future__ import annotations

import math
import threading
import weakref
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from queue import SimpleQueue
from typing import Any, Generic, TypeVar

from filmstrip import _shutdown

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")


class Task(Generic[_Result]):
    """A call that a background thread makes, and its result."""

    def __init__(self, function: Callable[[], _Result]) -> None:
        self._function: Callable[[], _Result] | None = function
        self._outcome: tuple[Any, BaseException | None] | None = None
        self._running = threading.Lock()
        self._running.acquire()

    def result(self, timeout: float = math.inf) -> _Result:
        """Waits for the result, or raises what the function raised, or else TimeoutError."""
        self.wait(timeout)
        if self._outcome is None:
            raise TimeoutError
        result: _Result
        result, error = self._outcome
        if error is not None:
            raise error
        return result

    def wait(self, timeout: float) -> bool:
        """Waits for at most `timeout`, and gives whether the task is done."""
        if self._outcome is None:
            self._running.acquire(timeout=min(timeout, threading.TIMEOUT_MAX))
        return self.done

    @property
    def done(self) -> bool:
        return self._outcome is not None

    def cancel(self) -> None:
        """If the task has not started, it never will."""
        self._function = None

    def run(self) -> None:
        function, self._function = self._function, None
        if function is not None:
            try:
                self._outcome = function(), None
            except BaseException as error:
                self._outcome = None, error
            del function  # it may hold a slot, which the waiting thread is about to need
            self._running.release()


class Background:
    """A pool of threads. They start as tasks come, and end when it is dropped."""

    def __init__(self, threads: int, name: str, prepare: Callable[[], None] | None = None) -> None:
        self._tasks: SimpleQueue[Task[Any] | None] = SimpleQueue()
        self._serve = partial(_serve, self._tasks, prepare)
        self._stop = partial(self._tasks.put, None)
        self._name, self._wanted, self._started = name, threads, 0
        weakref.finalize(self, self._stop)

    def submit(self, function: Callable[[], _Result]) -> Task[_Result] | None:
        """Gives None if no thread can run it, as during exit. The caller must then do the work."""
        if self._started < self._wanted and not _shutdown.exiting:
            with suppress(RuntimeError):  # Python 3.12 starts none after the main thread has ended
                _shutdown.start_thread(self._serve, f"{self._name}_{self._started}", self._stop)
                self._started += 1
        if _shutdown.exiting or not self._started:
            return None
        task = Task(function)
        self._tasks.put(task)
        return task


def in_parallel(
    function: Callable[[_Item], _Result], items: Sequence[_Item], threads: int = 16
) -> list[_Result]:
    """`map`, for calls that wait on a network. After an error no further call starts."""
    if len(items) < 2:
        return list(map(function, items))
    pool = Background(threads, "filmstrip-fetch")
    tasks = [pool.submit(partial(function, item)) for item in items]
    try:
        return [t.result() if t else function(item) for t, item in zip(tasks, items, strict=True)]
    finally:
        for task in filter(None, tasks):
            task.cancel()


def _serve(tasks: SimpleQueue[Task[Any] | None], prepare: Callable[[], None] | None) -> None:
    if prepare is not None:
        prepare()
    while task := tasks.get():
        task.run()
        del task
    tasks.put(None)  # for the other threads
