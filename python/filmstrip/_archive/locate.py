"""Turns what a user calls an archive (a path, a glob, a URL or a list of them) into local files."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from filmstrip._archive.names import (
    Location,
    Locations,
    Url,
    expand,
    listed,
    natural_order,
    parse_urls,
)
from filmstrip._archive.reader import Archive
from filmstrip._errors import ArchiveNotFoundError

__all__ = ["Location", "Locations", "Url", "expand", "locate", "natural_order", "parse_urls"]


def locate(locations: Locations, storage_options: Mapping[str, Any] | None = None) -> list[Path]:
    """The local paths, in order. A plain path is passed on whether it exists or not."""
    paths = []
    for location in listed(locations, storage_options):
        if isinstance(location, Url):
            from filmstrip._archive.remote.copies import local_copies  # fsspec is slow to import

            found = local_copies(location)
        else:
            found = expand(location)
        if not found:
            raise ArchiveNotFoundError(f"no archive matches {location}")
        paths += found
    return paths


def open_for_columns(
    locations: Locations, storage_options: Mapping[str, Any] | None = None
) -> Iterator[Archive]:
    """The archives, for a look at a few columns. Remote ones are copied only if they must be."""
    for location in listed(locations, storage_options):
        if isinstance(location, Url):
            from filmstrip._archive.remote import retries, streaming

            with suppress(retries.NoRangesError, retries.UnreachableError):
                # In a dataset's own folder, so small a budget would evict all of its blocks.
                yield from streaming.open_streamed(location, streaming.MIN_BUDGET, owner="columns")
                continue
        yield from map(Archive, locate(location))
