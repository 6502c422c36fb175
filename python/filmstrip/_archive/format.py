"""What an archive holds: its columns, and the header in its schema's metadata."""

from __future__ import annotations

import base64
import hashlib
import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from fractions import Fraction
from functools import cache, lru_cache
from typing import Any

import pyarrow as pa

from filmstrip import _core
from filmstrip._archive.kinds import IMAGE, KINDS, STANDARD, TILES, Codec, Column

FORMAT_VERSION = 3
"""Every archive is written in this one, and earlier ones are read as if they had been."""

VERSION_KEY = b"filmstrip.version"
HEADER_KEY = b"filmstrip.header"
FINGERPRINT_KEY = b"filmstrip.sha256"
SEAL_KEY = b"filmstrip.seal"

IMAGE_FIELDS = (
    *STANDARD[TILES].fields,
    pa.field("source_width", pa.int32()),
    pa.field("source_height", pa.int32()),
    pa.field("name", pa.string()),
    pa.field("label", pa.int64()),  # -1 for none; real numbers and vectors have their own types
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

    @cache  # noqa: B019  (there are few formats)
    def native(self) -> _core.TileFormat:
        """Archives of equal formats get one object, so they can share strips and decoders."""
        return _core.TileFormat(self.parameter_sets, self.filler)


@dataclass(frozen=True)
class Header:
    """What the builder says about a whole archive."""

    tile_format: TileFormat
    classes: tuple[str, ...] = ()  # the names of labels 0, 1, ...
    settings: Mapping[str, Any] = field(default_factory=dict)  # JSON values
    columns: tuple[Column, ...] = (STANDARD[TILES],)  # those of a kind; blobs in the file's order
    mode: str = "RGB"  # or "L", if the source gave its images as grey ones


@dataclass(frozen=True)
class Contents:
    """What the writer found in the rows."""

    images: int
    tiles: int
    checksums: Mapping[str, str]  # by column, in file order, blobs left out
    gaps: tuple[str, ...] | None  # the columns that have nulls. Formats 1 and 2 do not say
    version: int = FORMAT_VERSION


def encode_metadata(header: Header, contents: Contents) -> dict[bytes, bytes]:
    tile = header.tile_format
    document = {
        "version": FORMAT_VERSION,
        "images": contents.images,
        "tiles": contents.tiles,
        "tile_width": tile.width,
        "tile_height": tile.height,
        "parameter_sets": base64.b64encode(tile.parameter_sets).decode(),
        "filler": base64.b64encode(tile.filler).decode(),
        "classes": list(header.classes),
        "settings": dict(sorted(header.settings.items())),
        "checksums": dict(contents.checksums),
        "gaps": contents.gaps,
        "columns": list(map(_entry, header.columns)),
        "mode": header.mode,
    }
    text = json.dumps(document, separators=(",", ":")).encode()
    return {
        VERSION_KEY: b"%d" % FORMAT_VERSION,
        HEADER_KEY: text,
        FINGERPRINT_KEY: hashlib.sha256(text).hexdigest().encode(),
    }


def _entry(column: Column) -> dict[str, str]:
    return {"name": column.name, "kind": column.kind.name, "scale": str(column.scale)}


def _upgraded(document: dict[str, Any]) -> dict[str, Any]:
    """A header of format 1 or 2, as format 3 would have it. Those left the standard columns out."""
    declared, stored = document.get("columns", []), document["checksums"]
    standard = [_entry(c) for c in STANDARD.values() if any(f.name in stored for f in c.fields)]
    version = 1 if {entry["kind"] for entry in declared} <= {"area", "crowds"} else 2
    return document | {"version": version, "columns": standard + declared, "mode": "RGB"}


def assumed_columns(header: Header, contents: Contents) -> dict[str, pa.Scalar]:
    """The index columns that formats 1 and 2 do not store, and their value in every row."""
    values = {"codec": Codec.H265, "levels": 1} if contents.version < 3 else {}
    return {
        column.part(name): pa.scalar(value, pa.uint8())
        for column in header.columns
        for name, value in values.items()
        if column.kind is IMAGE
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
        if "version" not in document:
            document = _upgraded(document)
        tile_format = TileFormat(
            int(document["tile_width"]),
            int(document["tile_height"]),
            base64.b64decode(document["parameter_sets"]),
            base64.b64decode(document["filler"]),
        )
        columns = tuple(
            Column(str(entry["name"]), KINDS[entry["kind"]], Fraction(entry["scale"]))
            for entry in document["columns"]
        )
        classes, settings = _shared(tuple(document["classes"])), dict(document["settings"])
        header = Header(tile_format, classes, settings, columns, document["mode"])
        counts = int(document["images"]), int(document["tiles"])
        gaps = tuple(document["gaps"]) if "gaps" in document else None
        contents = Contents(*counts, dict(document["checksums"]), gaps, int(document["version"]))
    except (ArithmeticError, KeyError, TypeError, ValueError) as error:
        raise ValueError(f"has a malformed header: {error!r}") from error
    if version != b"%d" % contents.version:
        raise ValueError("is damaged: its format version is not that of its header")
    return header, contents, fingerprint
