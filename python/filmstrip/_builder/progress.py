"""Shows how far a long task is: a bar on a terminal, a line now and then in a log."""

from __future__ import annotations

import time
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from datetime import timedelta

from rich.console import Console
from rich.filesize import decimal
from rich.progress import BarColumn, Progress

_LOG_SECONDS = 30


class Meter:
    """The count of images done, with their rate, the time left and the bytes to expect."""

    def __init__(self, bar: Progress, logs: bool) -> None:
        self._bar, self._task, self._logs = bar, bar.tasks[0], logs
        self._bytes, self._logged = 0, time.monotonic()
        bar.advance(self._task.id, 0)  # the rate is measured from here

    def say(self, text: str) -> None:
        if self._logs or self._bar.live.is_started:
            self._bar.console.out(text, highlight=False)

    def advance(self, images: int, size: int = 0, *, resumed: bool = False) -> None:
        task, self._bytes = self._task, self._bytes + size
        if resumed:  # these took no time, and stay out of the rate
            task.completed += images
        self._bar.advance(task.id, 0 if resumed else images)
        figures = [f"{task.completed:,.0f}" + (f"/{task.total:,}" if task.total else "")]
        if task.speed:
            figures.append(f"{task.speed:,.1f} images/s")
        if task.time_remaining:
            figures.append(f"{timedelta(seconds=task.time_remaining)} left")
        if self._bytes and task.total:
            figures.append(f"about {decimal(int(self._bytes * task.total / task.completed))}")
        self._bar.update(task.id, figures=", ".join(figures))
        if self._logs and time.monotonic() - self._logged >= _LOG_SECONDS:
            self._logged = time.monotonic()
            self._bar.console.out(task.description, task.fields["figures"], highlight=False)


@contextmanager
def metered(verb: str, total: int | None, shown: bool) -> Iterator[Meter]:
    console = Console(stderr=True)
    columns = "{task.description}", BarColumn(20), "{task.fields[figures]}"
    bar = Progress(*columns, console=console, transient=True, redirect_stdout=False)
    bar.add_task(verb, total=total, figures="")
    with bar if shown and console.is_terminal else nullcontext():
        yield Meter(bar, logs=shown and not console.is_terminal)
