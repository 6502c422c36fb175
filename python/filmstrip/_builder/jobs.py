"""Groups items into jobs: the unit of work that is sent to a worker, kept, and resumed."""

from __future__ import annotations

import hashlib
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import chain, islice

import pyarrow as pa
from PIL import Image

from filmstrip._archive import TileFormat
from filmstrip._builder.items import BenzinaSample, Content, Item, Missing, Span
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
    fields: tuple[pa.Field, ...]  # the archive's own columns
    column_types: Mapping[str, pa.DataType]


@dataclass(frozen=True)
class Job:
    layout: Layout
    items: tuple[Item, ...]

    def key(self) -> str:
        """Changes with anything that the job's result depends on."""
        digest = hashlib.sha256(repr(self.layout).encode())
        for item in self.items:
            content = item.content
            if isinstance(content, Image.Image):
                details = content.mode, content.size, content.getpalette(), content.info
                content = ascii(details).encode() + content.tobytes()
            if isinstance(content, bytes):
                content = hashlib.sha256(content).digest()
            digest.update(ascii(replace(item, content=content)).encode())
        return digest.hexdigest()[:32]


def make_jobs(layout: Layout, items: Iterable[Item]) -> Iterator[Job]:
    """Where jobs are cut depends only on the items so far, so a resumed build cuts them alike."""
    group: list[Item] = []
    number = size = 0
    for item in items:
        content = content_of(item)
        group.append(replace(item, content=content))
        size += content_bytes(content)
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


def content_of(item: Item) -> Content:
    if not callable(item.content):
        return item.content
    try:
        return item.content()
    except MemoryError:
        raise
    except Exception as error:  # each decompressor has its own kinds
        return Missing(str(error) or type(error).__name__)


def content_bytes(content: Content) -> int:
    match content:
        case Span(length=length) | BenzinaSample(span=Span(length=length)):
            return length
        case bytes():
            return len(content)
        case Image.Image():
            return content.width * content.height * len(content.getbands())
    return 0
