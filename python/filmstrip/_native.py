"""Starts the native pipeline. Nothing here imports torch."""

from __future__ import annotations

import os
import threading
from collections.abc import Sequence
from weakref import WeakKeyDictionary

from filmstrip import _core
from filmstrip._archive import Archive
from filmstrip._archive.kinds import TILES, further_images

_local = threading.local()


def cpu_kernel() -> str:
    """The form of the CPU's decoder, warp and steps: the fastest, or FILMSTRIP_CPU_KERNEL."""
    return os.environ.get("FILMSTRIP_CPU_KERNEL") or _core.cpu_kernels()[0]


def cpu_backend(threads: int) -> _core.Backend:
    """With no threads, `pull` does the work."""
    return _core.cpu_backend(threads, cpu_kernel())


def open_pipeline(
    archives: Sequence[Archive],
    backend: _core.Backend,
    *,
    batch_size: int = 1,
    stores: int = 1,
    cache_bytes: int = 0,
) -> _core.Pipeline:
    sources = [archives[number].tiles_of(name) for number, name in _sources(archives)]
    return _core.Pipeline(sources, backend, batch_size, stores, cache_bytes)


def _sources(archives: Sequence[Archive]) -> list[tuple[int, str]]:
    """A pipeline's sources: each archive's first images, and then all the further ones."""
    firsts = [(number, TILES) for number in range(len(archives))]
    return firsts + [
        (n, name) for n, a in enumerate(archives) for name in further_images(a.columns)
    ]


def source_numbers(archives: Sequence[Archive], column: str) -> list[int]:
    """The number that a pipeline of these archives knows each one's image column by."""
    return [number for number, (_, name) in enumerate(_sources(archives)) if name == column]


def threadless_pipeline(archive: Archive) -> _core.Pipeline:
    """The calling thread's own decoder for an archive, for single images."""
    pipelines = vars(_local).setdefault("pipelines", WeakKeyDictionary())
    pipeline: _core.Pipeline | None = pipelines.get(archive)
    if pipeline is None or not pipeline.usable:
        pipeline = pipelines[archive] = open_pipeline([archive], cpu_backend(0))
    return pipeline
