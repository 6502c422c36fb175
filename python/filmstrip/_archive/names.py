"""Globs, and the order of their matches."""

from __future__ import annotations

import glob
import os
import re
from pathlib import Path

WILDCARD = re.compile(r"[*?\[]")


def natural_order(name: str) -> tuple[list[str | int], str]:
    """A sort key that puts part-2 before part-10."""
    pieces = re.split(r"([0-9]+)", name)
    return [int(piece) if at % 2 else piece for at, piece in enumerate(pieces)], name


def expand(pattern: str) -> list[Path]:
    """A glob's matches in natural order; or the path itself, if it exists or is no glob."""
    pattern = os.path.expanduser(pattern)
    if os.path.lexists(pattern) or not WILDCARD.search(pattern):
        return [Path(pattern)]
    return [Path(match) for match in sorted(glob.glob(pattern, recursive=True), key=natural_order)]
