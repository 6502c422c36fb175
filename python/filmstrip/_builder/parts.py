"""The parts of a job array: which images each gets, and whether a merge has the right ones."""

from __future__ import annotations

import hashlib
import os
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from filmstrip._errors import ArgumentError, BuildError, warn

PART_SETTINGS = ("part", "part_of")

_MISSING_SHOWN = 20


@dataclass(frozen=True)
class PartNumber:
    """Part I of N."""

    number: int  # counting from 1
    count: int

    @classmethod
    def parse(cls, part: object) -> PartNumber:
        match = re.fullmatch(r"([0-9]{1,18})/([0-9]{1,18})", str(part))
        if not match or not 1 <= int(match[1]) <= int(match[2]):
            raise ArgumentError(f"part must be I/N with I from 1 to N, such as '1/8', not {part!r}")
        return cls(int(match[1]), int(match[2]))

    def __str__(self) -> str:
        return f"{self.number}/{self.count}"

    def rows(self, images: int | None, title: str) -> range:
        if images is None:
            raise ArgumentError(f"part needs a source of known length, and {title} has none")
        if images < self.count:
            raise ArgumentError(f"{title} has {images} images, too few for {self.count} parts")
        return range(images * (self.number - 1) // self.count, images * self.number // self.count)

    def settings(self, title: str, listing: str, others: Mapping[str, Any]) -> dict[str, str]:
        """`part_of` has a hash of the source's name, and one of its list and the settings."""
        name = os.path.basename(os.path.abspath(title))
        hashes = (hashlib.sha256(ascii(each).encode()) for each in (name, (listing, others)))
        return {"part": str(self), "part_of": "-".join(each.hexdigest()[:12] for each in hashes)}


@dataclass(frozen=True)
class Part:
    """An archive that says which share of which build it is."""

    path: Path
    share: PartNumber
    source: str  # the two hashes of `part_of`
    listing: str

    @classmethod
    def of(cls, path: Path, settings: Mapping[str, Any]) -> Part:
        return cls(path, PartNumber.parse(settings["part"]), *settings["part_of"].split("-"))

    def __str__(self) -> str:
        return f"{self.path} (part {self.share})"


def check_parts(parts: Sequence[Part]) -> bool:
    """Refuses parts that may overlap, and warns of gaps. True if they are one whole build."""
    builds: dict[tuple[str, int], list[Part]] = defaultdict(list)
    seen: dict[tuple[str, PartNumber], Part] = {}
    for part in parts:
        if (one := seen.setdefault((part.listing, part.share), part)) is not part:
            raise BuildError(
                f"part {part.share} is given twice, as {one.path} and {part.path}: leave one out. "
                "If they are of two sources, merge each source's parts first"
            )
        builds[part.listing, part.share.count].append(part)
    _check_stale(builds.values())
    for build in builds.values():
        _warn_of_gaps(build)
    return len(builds) == 1 and len(parts) == parts[0].share.count


def _missing(build: list[Part]) -> int:
    return build[0].share.count - len(build)


def _check_stale(builds: Iterable[list[Part]]) -> None:
    """Two builds overlap if they list the same images, or if one source's are incomplete."""
    by_listing: dict[str, list[Part]] = {}
    by_source: dict[str, list[Part]] = {}
    for build in builds:
        other = by_listing.setdefault(build[0].listing, build)
        if other is build:
            other = by_source.setdefault(build[0].source, build)
            if other is build or not (_missing(build) or _missing(other)):
                continue
        raise BuildError(
            f"{other[0]} and {build[0]} are from different builds, so their images may overlap: "
            "the number of parts, the source or the options changed. Delete the stale part, or "
            "build it again"
        )


def _warn_of_gaps(build: list[Part]) -> None:
    count, numbers = build[0].share.count, [part.share.number for part in build]
    if missing := _missing(build):
        first = sorted(set(range(1, min(count, len(numbers) + _MISSING_SHOWN) + 1)) - set(numbers))
        more = ", ..." if missing > len(first) else ""
        warn(f"merging without the parts {', '.join(f'{n}/{count}' for n in first)}{more}")
    elif numbers != sorted(numbers):
        warn("the parts are out of order: a glob in quotes puts part-2 before part-10")
