"""Starts the native pipeline. Nothing here imports torch."""

from __future__ import annotations

import math
import os
import threading
from collections.abc import Callable, Sequence

from filmstrip import _core
from filmstrip._archive import Archive
from filmstrip._archive.kinds import IMAGE, TILES, Codec, further_images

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
    free_memory: Callable[[], object] | None = None,
) -> _core.Pipeline:
    """Its stores are sized for a batch of these archives, to spare enlarging them later."""
    formats = {archive.header.tile_format: archive.native_format for archive in archives}
    if sources := _indexes(archives):
        sizes = [source.picture_bytes() for source in sources]
    else:
        sizes = [size for archive in archives for size in _estimate(archive)]
    largest, usual, total = zip(*sizes, strict=True)
    batch_bytes = sum(usual) * batch_size // sum(map(len, archives))
    cache_bytes = min(cache_bytes, sum(total))
    return _core.Pipeline(
        list(formats.values()), backend, batch_bytes, max(largest), stores, cache_bytes, free_memory
    )


def possible_codecs(archives: Sequence[Archive]) -> set[Codec]:
    """Those that the archives' images have, or all if that would take long to find out."""
    sources = _indexes(archives)
    return {
        codec
        for codec in Codec
        if not sources or any((source.codecs == codec).any() for source in sources)
    }


def _indexes(archives: Sequence[Archive]) -> list[_core.TileSource]:
    """Of every column of images, if the archives are few and local. Else none is read."""
    if len(archives) > _FEW_ARCHIVES or not all(archive.file.source for archive in archives):
        return []
    return [a.tiles_of(name) for a in archives for name in (TILES, *further_images(a.columns))]


def _estimate(archive: Archive) -> list[tuple[int, int, int]]:
    """`picture_bytes` from the header alone. The total is a bound: any of the tiles may be RGB."""
    tile = archive.header.tile_format
    scales = (column.scale for column in archive.columns.values() if column.kind is IMAGE)
    pixels = archive.contents.tiles * (tile.width + 1) * tile.height  # with each picture's slack
    totals = (3 * pixels * math.ceil(scale) ** 2 for scale in scales)
    return [(0, total // 2, total) for total in totals]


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
