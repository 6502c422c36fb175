"""Groups items into jobs: the unit of work that is sent to a worker, kept, and resumed."""

from __future__ import annotations

import hashlib
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from itertools import chain, islice
from typing import Any

import numpy as np
import pyarrow as pa
from PIL import Image

from filmstrip._archive import TileFormat
from filmstrip._archive.kinds import Column
from filmstrip._builder.content import BenzinaSample, Raster, Span, byte_count, fetched
from filmstrip._builder.items import Colors, Item
from filmstrip._builder.settings import Settings

# Jobs start small, so that a short build keeps every worker busy, and grow to these.
_MAX_JOB_ITEMS = 64
_MAX_JOB_BYTES = 8 << 20
_FEW_JOBS = 8


@dataclass(frozen=True)
class Layout:
    """What all of a build's jobs have in common."""

    settings: Settings
    tile_format: TileFormat
    columns: tuple[Column, ...]  # those of a kind, beside the first image
    column_types: Mapping[str, pa.DataType]
    mask_colors: Colors | None


@dataclass(frozen=True)
class Job:
    layout: Layout
    items: tuple[Item, ...]

    def key(self) -> str:
        """Changes with anything that the job's result depends on."""
        digest = hashlib.sha256(repr(self.layout).encode())
        for item in self.items:
            arrays = [
                *item.columns.values(),
                *getattr(item.boxes and item.boxes.masks, "planes", ()),
            ]
            hashes = [_brief(Raster(each)) for each in arrays if isinstance(each, np.ndarray)]
            digest.update(ascii((item.with_contents(_brief), hashes)).encode())
        return digest.hexdigest()[:32]

    def check_unchanged(self) -> None:
        """After the job has run: a worker cannot tell that it read another file's bytes."""
        contents = (each for item in self.items for each in item.contents)
        spans = (each.span if isinstance(each, BenzinaSample) else each for each in contents)
        for span in {span.path: span for span in spans if isinstance(span, Span)}.values():
            span.check_unchanged()


def _brief(content: Any) -> Any:
    """A hash in place of pixels or bytes."""
    if isinstance(content, Image.Image):
        details = content.mode, content.size, content.getpalette(), content.info
        content = ascii(details).encode() + content.tobytes()
    elif isinstance(content, Raster):
        content = (
            ascii((content.values.dtype, content.values.shape)).encode() + content.values.tobytes()
        )
    return hashlib.sha256(content).digest() if isinstance(content, bytes) else content


def make_jobs(layout: Layout, items: Iterable[Item]) -> Iterator[Job]:
    """Where jobs are cut depends only on the items so far, so a resumed build cuts them alike."""
    group: list[Item] = []
    number = size = 0
    for item in items:
        group.append(item.with_contents(fetched))
        size += sum(map(byte_count, group[-1].contents))
        if len(group) >= min(2 + number // 8, _MAX_JOB_ITEMS) or size >= _MAX_JOB_BYTES:
            yield Job(layout, tuple(group))
            group, size, number = [], 0, number + 1
    if group:
        yield Job(layout, tuple(group))


def count_if_few(jobs: Iterator[Job]) -> tuple[Iterator[Job], int | None]:
    """Looks ahead in a stream of unknown length, as a short one is not worth a pool."""
    first = list(islice(jobs, _FEW_JOBS))
    count = sum(len(job.items) for job in first) if len(first) < _FEW_JOBS else None
    return chain(first, jobs), count
