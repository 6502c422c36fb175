"""Shows how far a long task is: a bar on a terminal, a line now and then in a log."""

from __future__ import annotations

import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta

from rich.console import Console
from rich.filesize import decimal
from rich.progress import BarColumn, Progress, TextColumn

_LOG_SECONDS = 30


class Meter:
    def __init__(self, verb: str, total: int | None, bar: Progress, logs: bool) -> None:
        self._verb, self._total, self._bar, self._logs = verb, total, bar, logs
        self._task = bar.add_task(verb, total=total, figures="")
        self._done = self._fresh = self._bytes = 0
        self._started = self._logged = time.monotonic()

    def advance(self, images: int, size: int = 0, *, resumed: bool = False) -> None:
        """Resumed images took no time, and stay out of the rate."""
        self._done += images
        self._fresh += 0 if resumed else images
        self._bytes += size
        now = time.monotonic()
        if not self._fresh:
            self._started = now
        figures = self._figures(now - self._started)
        self._bar.update(self._task, completed=self._done, figures=figures)
        if self._logs and now - self._logged >= _LOG_SECONDS:
            self._logged = now
            self._bar.console.out(f"{self._verb} {figures}", highlight=False)

    def _figures(self, seconds: float) -> str:
        figures = [f"{self._done:,}" + (f"/{self._total:,}" if self._total else "")]
        if self._fresh and seconds:
            rate = self._fresh / seconds
            figures.append(f"{rate:,.1f} images/s")
            if self._total:
                left = timedelta(seconds=round((self._total - self._done) / rate))
                figures.append(f"{left} left")
        if self._bytes and self._total:
            figures.append(f"about {decimal(self._bytes * self._total // self._done)}")
        return ", ".join(figures)


@contextmanager
def metered(verb: str, total: int | None, shown: bool) -> Iterator[Meter]:
    console = Console(stderr=True)
    live = shown and console.is_terminal
    columns = TextColumn("{task.description}"), BarColumn(20), TextColumn("{task.fields[figures]}")
    bar = Progress(*columns, console=console, transient=True, redirect_stdout=False)
    meter = Meter(verb, total, bar, logs=shown and not live)
    if live:
        with bar:
            yield meter
    else:
        yield meter
