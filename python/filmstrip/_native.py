"""Starts the native pipeline. Nothing here imports torch."""

from __future__ import annotations

import math
import os
import threading
from collections.abc import Sequence

from filmstrip import _core
from filmstrip._archive import Archive
from filmstrip._archive.kinds import IMAGE, TILES, further_images

_FEW_ARCHIVES = 256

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
    """Only the indexes of a few local archives are read, to spare enlarging the stores later."""
    formats = list({archive.header.tile_format: archive for archive in archives}.values())
    total = sum(map(_picture_bytes, archives))
    usual = total * batch_size // sum(map(len, archives))
    near = [each for each in archives if each.file.source and len(archives) <= _FEW_ARCHIVES]
    sources = (a.tiles_of(name) for a in near for name in (TILES, *further_images(a.columns)))
    largest = max((source.largest_picture_bytes() for source in sources), default=0)
    natives = [archive.native_format for archive in formats]
    return _core.Pipeline(natives, backend, usual, largest, stores, min(cache_bytes, total))


def _picture_bytes(archive: Archive) -> int:
    tile = archive.header.tile_format
    scales = (column.scale for column in archive.columns.values() if column.kind is IMAGE)
    tiles = archive.contents.tiles * sum(math.ceil(scale) ** 2 for scale in scales)
    return tiles * tile.width * tile.height * 3 // 2


def threadless_pipeline(archive: Archive) -> _core.Pipeline:
    """The calling thread's own decoder for an archive's format, for single images."""
    pipelines, key = (
        vars(_local).setdefault("pipelines", {}),
        (archive.header.tile_format, cpu_kernel()),
    )
    pipeline: _core.Pipeline | None = pipelines.get(key)
    if pipeline is None or not pipeline.usable:
        pipeline = pipelines[key] = open_pipeline([archive], cpu_backend(0))
    return pipeline
