"""`filmstrip.merge`: joins archives without encoding anything again."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from filmstrip._archive import Archive, Header
from filmstrip._archive.locate import Location, locate
from filmstrip._archive.verify import damaged_images
from filmstrip._builder.columns import conform, recorded_mask_ids, unify
from filmstrip._builder.items import NO_LABEL
from filmstrip._builder.labels import read_classes, repeated_name
from filmstrip._builder.notes import Notes
from filmstrip._builder.options import Options
from filmstrip._builder.parts import PART_SETTINGS, Part, Share, check_parts
from filmstrip._builder.pixels.tiles import Tiler
from filmstrip._builder.progress import Meter, metered
from filmstrip._builder.staging import Staging
from filmstrip._errors import BuildError, warn


def merge(
    sources: Location | Iterable[Location],
    archive: Location,
    *,
    classes_from: Location | Sequence[str] | None = None,
    force: bool = False,
    progress: bool = True,
) -> int:
    """Joins archives in the order given, matching classes by name. Returns the number of images.

    Args:
        sources: Paths, globs or URLs. All must have the same tile format and columns.
        archive: The file to write.
        classes_from: An archive, or a list of names as in `build`, whose class ids stay as they
            are. Other classes follow them, in sorted order.
        force: Whether to replace an existing archive.
        progress: Whether to show progress on standard error.
    """
    staging = Staging(archive, force)
    paths = locate(sources)
    if staging.archive.resolve() in map(Path.resolve, paths):
        raise BuildError(f"{staging.archive} is both a source and the archive to write")
    # Each is opened again when its turn comes: a job array can have more parts than a process
    # may have open files.
    first = Archive(paths[0])
    headers, fingerprints, schema, total = [], [], first.schema, 0
    for path in paths:
        other = Archive(path)
        _check_compatible(first, other)
        same = other.header == first.header
        headers.append(first.header if same else other.header)
        fingerprints.append(other.fingerprint)
        schema, total = unify([schema, other.schema]), total + len(other)
    header = replace(
        first.header,
        classes=_classes(headers, classes_from),
        settings=_settings(headers),
        mode="L" if all(each.mode == "L" for each in headers) else "RGB",
    )
    parts = [
        Part(path, fingerprint, Share.parse(each.settings["part"]), *origin.split("-"))
        for path, fingerprint, each in zip(paths, fingerprints, headers, strict=True)
        if (origin := each.settings.get("part_of"))
    ]
    is_one_build = check_parts(parts) and len(parts) == len(paths)
    _check_classes(paths, headers, header.classes, warns=not is_one_build and classes_from is None)

    with staging.claimed(), metered("Merging", total, progress) as meter:

        def rows(names: Sequence[str]) -> Iterator[pa.RecordBatch]:
            for source in map(Archive, paths, fingerprints):
                for batch in _relabelled(source, names, header.classes, meter):
                    yield conform(batch, schema, names)

        staging.finish(header, schema, rows)
    return total


def _check_compatible(first: Archive, other: Archive) -> None:
    def refuse(cause: str) -> BuildError:
        return BuildError(f"cannot merge {first.path} and {other.path}: {cause}")

    ours, theirs = first.header.settings, other.header.settings
    if first.native_format.meaning != other.native_format.meaning:
        raise refuse(
            f"{_unlike_tiles(first, other)}. Or open them together, as Dataset([first, second])"
        )
    if odd := set(first.schema.names) ^ set(other.schema.names):
        raise refuse(f"only one of them has the columns {', '.join(sorted(odd))}")
    for name in sorted({*first.columns, *other.columns}):
        one, another = (each.columns.get(name, "plain") for each in (first, other))
        if one != another:
            raise refuse(f"their columns {name!r} are of different kinds: {one}; and {another}")
    if ours.get("box_classes") != theirs.get("box_classes"):
        raise refuse("their boxes have different classes")
    for named, unnamed in ((first, other), (other, first)):
        unmatched = named.header.classes and not unnamed.header.classes
        if unmatched and (unnamed.array("label") != NO_LABEL).any():
            raise refuse(f"the labels of {unnamed.path} have no class names to match")


def _unlike_tiles(first: Archive, other: Archive) -> str:
    """Why two archives' parameter sets differ, and how to build one so that they match."""
    odd, kept = (first, other) if _has_retired_sets(first) else (other, first)
    theirs, wanted = odd.header.tile_format, kept.header.tile_format
    cause = f"tiles of {theirs.width}x{theirs.height}, not {wanted.width}x{wanted.height}"
    if _has_retired_sets(odd):
        cause = "the H.265 parameter sets of an earlier release's --effort fast"
    options = f"--tile-width {wanted.width} --tile-height {wanted.height}"
    return f"{odd.path} has {cause}. Build it again with {options}"


def _has_retired_sets(archive: Archive) -> bool:
    """Whether no build gives its parameter sets, whatever the options."""
    tile = archive.header.tile_format
    today = Tiler(Options(tile_width=tile.width, tile_height=tile.height)).tile_format
    return archive.native_format.meaning != today.native().meaning


def _classes(headers: Sequence[Header], classes_from: object) -> tuple[str, ...]:
    """By default, one archive's classes if they hold all the others'; else all names, sorted."""
    names = {name for header in headers for name in header.classes}
    if first := read_classes(classes_from, None, Notes()):
        return (*first.names, *sorted(names - set(first.names)))
    whole = (header.classes for header in headers if len(set(header.classes)) == len(names))
    return next(whole, tuple(sorted(names)))


def _settings(headers: Sequence[Header]) -> dict[str, Any]:
    """Those that hold for every image; and the smallest size, which the loader warns by."""
    sizes = [header.settings.get("size", 0) for header in headers]
    settings: dict[str, Any] = {"size": min(filter(None, sizes), default=0)}
    if all("mask_ids" in header.settings for header in headers):
        ids = (number for header in headers for number in header.settings["mask_ids"])
        settings["mask_ids"] = recorded_mask_ids(ids)
    return settings | {
        name: value
        for name, value in headers[0].settings.items()
        if name not in PART_SETTINGS and all(h.settings.get(name) == value for h in headers)
    }


def _check_classes(
    paths: Sequence[Path], headers: Sequence[Header], classes: tuple[str, ...], warns: bool
) -> None:
    """The parts of one build get the ids that the whole build would, which is no news."""
    moved = [(p, h) for p, h in zip(paths, headers, strict=True) if h.classes not in (classes, ())]
    for path, header in zip(paths, headers, strict=True) if moved else ():
        if (name := repeated_name(header.classes)) is not None:
            raise BuildError(
                f"{path} has two classes named {name!r}, so classes cannot be matched by name: "
                "build all the archives with the same list of classes"
            )
    ids = {name: number for number, name in enumerate(classes)}
    changes = [
        f"{name!r} of {path} from {old} to {ids[name]}"
        for path, header in moved
        for old, name in islice(((n, c) for n, c in enumerate(header.classes) if ids[c] != n), 1)
    ]
    if changes and warns:
        warn(
            f"merging changes class ids, such as {', '.join(changes[:3])}. A model trained on the "
            "old ids does not fit the new; --classes-from keeps ids alike across builds"
        )


def _relabelled(
    source: Archive, names: Sequence[str], classes: tuple[str, ...], meter: Meter
) -> Iterator[pa.RecordBatch]:
    ids = {name: number for number, name in enumerate(classes)}
    table = np.array([*(ids[name] for name in source.header.classes), NO_LABEL], np.int64)
    row = 0
    for batch in source.scan(names):
        if "tiles" in names:
            # The merged archive gets a new seal, which must not vouch for old damage.
            if damage := next(damaged_images(source, batch, range(row, len(source))), None):
                raise damage
            meter.advance(batch.num_rows)
        if source.header.classes not in (classes, ()):
            # A label out of range is damage, which the scan reports after its last batch.
            labels = table.take(batch["label"].to_numpy(), mode="wrap")
            batch = batch.drop_columns("label").append_column("label", pa.array(labels))
        row += batch.num_rows
        yield batch
