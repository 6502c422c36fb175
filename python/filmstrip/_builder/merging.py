"""`filmstrip.merge`: joins archives without encoding anything again."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from filmstrip._archive import Archive, Header
from filmstrip._archive.locate import Location, locate
from filmstrip._archive.verify import damaged_images
from filmstrip._builder.columns import conform, unify
from filmstrip._builder.labels import NO_LABEL
from filmstrip._builder.progress import Meter, metered
from filmstrip._builder.staging import Staging
from filmstrip._errors import BuildError, warn


def merge(
    sources: Location | Iterable[Location],
    archive: Location,
    *,
    force: bool = False,
    progress: bool = True,
) -> int:
    """Joins archives in the order given, matching classes by name. Returns the number of images.

    Args:
        sources: Paths, globs or URLs. All must have the same tile format and columns.
        archive: The file to write.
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
    header = Header(first.header.tile_format, _classes(headers), _settings(headers))
    _check_parts(headers)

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
    if first.header.tile_format.parameter_sets != other.header.tile_format.parameter_sets:
        differences = [
            f"{name} {ours.get(name)} and {theirs.get(name)}"
            for name in ("size", "tile_height", "effort", "qp")
            if ours.get(name) != theirs.get(name)
        ]
        raise refuse(
            f"their H.265 parameter sets differ ({'; '.join(differences) or 'another x265'}). "
            "Build them alike, or open them together as Dataset([first, second])"
        )
    if odd := set(first.schema.names) ^ set(other.schema.names):
        raise refuse(f"only one of them has the columns {', '.join(sorted(odd))}")
    if ours.get("box_classes") != theirs.get("box_classes"):
        raise refuse("their boxes have different classes")
    for named, unnamed in ((first, other), (other, first)):
        unmatched = named.header.classes and not unnamed.header.classes
        if unmatched and (unnamed.array("label") != NO_LABEL).any():
            raise refuse(f"the labels of {unnamed.path} have no class names to match")


def _classes(headers: Sequence[Header]) -> tuple[str, ...]:
    """One archive's classes if they hold all the others'; else all names, sorted."""
    names = {name for header in headers for name in header.classes}
    whole = (header.classes for header in headers if len(set(header.classes)) == len(names))
    return next(whole, tuple(sorted(names)))


def _settings(headers: Sequence[Header]) -> dict[str, Any]:
    """Those that hold for every image; and the smallest size, which the loader warns by."""
    sizes = [header.settings.get("size", 0) for header in headers]
    return {"size": min(filter(None, sizes), default=0)} | {
        name: value
        for name, value in headers[0].settings.items()
        if name != "part" and all(header.settings.get(name) == value for header in headers)
    }


def _check_parts(headers: Sequence[Header]) -> None:
    parts = [header.settings.get("part") for header in headers]
    if None in parts:
        return
    count = int(str(parts[0]).partition("/")[2])
    expected = [f"{number}/{count}" for number in range(1, count + 1)]
    if missing := [part for part in expected if part not in parts]:
        warn(f"merging without the parts {', '.join(missing)}")
    elif len(parts) == count and parts != expected:
        warn("the parts are out of order: a glob in quotes puts part-2 before part-10")


def _relabelled(
    source: Archive, names: Sequence[str], classes: tuple[str, ...], meter: Meter
) -> Iterator[pa.RecordBatch]:
    ids = {name: number for number, name in enumerate(classes)}
    table = np.array([*(ids[name] for name in source.header.classes), NO_LABEL], np.int64)
    row = 0
    for batch in source.scan(names):
        if "tiles" in names:
            # The merged archive gets a new seal, which must not vouch for old damage.
            if damage := next(damaged_images(source, batch, row), None):
                raise damage
            meter.advance(batch.num_rows)
        if source.header.classes not in (classes, ()):
            # A label out of range is damage, which the scan reports after its last batch.
            labels = table.take(batch["label"].to_numpy(), mode="wrap")
            batch = batch.drop_columns("label").append_column("label", pa.array(labels))
        row += batch.num_rows
        yield batch
