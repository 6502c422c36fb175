"""What an archive holds: its columns, and the header in its schema's metadata."""

from __future__ import annotations

import base64
import hashlib
import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from fractions import Fraction
from functools import lru_cache
from typing import Any

import pyarrow as pa

from filmstrip._archive.kinds import IMPLIED, KINDS, TILES, Column

FORMAT_VERSION = 2
"""The latest. An archive is written in the earliest that holds its columns."""

VERSION_KEY = b"filmstrip.version"
HEADER_KEY = b"filmstrip.header"
FINGERPRINT_KEY = b"filmstrip.sha256"
SEAL_KEY = b"filmstrip.seal"

IMAGE_FIELDS = (
    *IMPLIED[TILES].fields,
    pa.field("source_width", pa.int32()),
    pa.field("source_height", pa.int32()),
    pa.field("name", pa.string()),
    pa.field("label", pa.int64()),  # -1 for none
)
"""Every archive has these. kinds.py has the table of the others."""

COMPUTED_COLUMNS = ("index", "homography")
"""The loader makes these, so no stored column may take their names."""


@dataclass(frozen=True)
class TileFormat:
    """What a decoder needs to know. Tiles can share a strip only if their formats are equal."""

    width: int
    height: int
    parameter_sets: bytes  # the VPS, SPS and PPS of a tile alone, in Annex B
    filler: bytes  # a flat tile, which fills a strip up


@dataclass(frozen=True)
class Header:
    """What the builder says about a whole archive."""

    tile_format: TileFormat
    classes: tuple[str, ...] = ()  # the names of labels 0, 1, ...
    settings: Mapping[str, Any] = field(default_factory=dict)  # JSON values
    columns: tuple[Column, ...] = ()  # those whose kinds their names do not imply

    @property
    def version(self) -> int:
        return max((column.kind.version for column in self.columns), default=1)


@dataclass(frozen=True)
class Contents:
    """What the writer found in the rows."""

    images: int
    tiles: int
    checksums: Mapping[str, str]  # by column, in file order, blobs left out


def encode_metadata(header: Header, contents: Contents) -> dict[bytes, bytes]:
    tile = header.tile_format
    document = {
        "images": contents.images,
        "tiles": contents.tiles,
        "tile_width": tile.width,
        "tile_height": tile.height,
        "parameter_sets": base64.b64encode(tile.parameter_sets).decode(),
        "filler": base64.b64encode(tile.filler).decode(),
        "classes": list(header.classes),
        "settings": dict(sorted(header.settings.items())),
        "checksums": dict(contents.checksums),
    }
    if header.columns:
        document["columns"] = [
            {"name": column.name, "kind": column.kind.name, "scale": str(column.scale)}
            for column in header.columns
        ]
    text = json.dumps(document, separators=(",", ":")).encode()
    return {
        VERSION_KEY: b"%d" % header.version,
        HEADER_KEY: text,
        FINGERPRINT_KEY: hashlib.sha256(text).hexdigest().encode(),
    }


@lru_cache(maxsize=8)
def _shared(classes: tuple[str, ...]) -> tuple[str, ...]:
    """The shards of a set hold one copy of its class names."""
    return classes


def decode_metadata(metadata: Mapping[bytes, bytes]) -> tuple[Header, Contents, str]:
    """The header, contents and fingerprint. A ValueError completes the sentence "It ..."."""
    if not metadata.keys() & {VERSION_KEY, HEADER_KEY}:
        raise ValueError("is an Arrow file, but not a filmstrip archive")
    version = metadata.get(VERSION_KEY, b"")
    if version.isdigit() and int(version) > FORMAT_VERSION:
        raise ValueError(
            f"has format version {int(version)}, and this filmstrip reads up to version "
            f"{FORMAT_VERSION}: upgrade filmstrip"
        )
    text = metadata.get(HEADER_KEY, b"")
    fingerprint = hashlib.sha256(text).hexdigest()
    if metadata.get(FINGERPRINT_KEY) != fingerprint.encode():
        raise ValueError("is damaged: its metadata fails its checksum")
    try:
        document = json.loads(text)
        tile_format = TileFormat(
            int(document["tile_width"]),
            int(document["tile_height"]),
            base64.b64decode(document["parameter_sets"]),
            base64.b64decode(document["filler"]),
        )
        columns = tuple(
            Column(str(entry["name"]), KINDS[entry["kind"]], Fraction(entry["scale"]))
            for entry in document.get("columns", ())
        )
        classes, settings = _shared(tuple(document["classes"])), dict(document["settings"])
        header = Header(tile_format, classes, settings, columns)
        contents = Contents(
            int(document["images"]), int(document["tiles"]), dict(document["checksums"])
        )
    except (ArithmeticError, KeyError, TypeError, ValueError) as error:
        raise ValueError(f"has a malformed header: {error!r}") from error
    if version != b"%d" % header.version:
        raise ValueError("is damaged: its format version is not that of its columns")
    return header, contents, fingerprint
