"""`filmstrip.build`: from a source to a finished archive."""

from __future__ import annotations

import os
import re
import time
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict, replace
from itertools import islice
from pathlib import Path
from typing import Any, Literal

from filmstrip._archive import Archive, Header
from filmstrip._archive.format import BOX_FIELDS, IMAGE_FIELDS, MASK_FIELDS
from filmstrip._archive.locate import Location, locate
from filmstrip._builder.coco import Coco
from filmstrip._builder.collecting import Collector, unreadable
from filmstrip._builder.columns import stored_name
from filmstrip._builder.encoding import encoder_for
from filmstrip._builder.items import MAX_NAME_BYTES, Item, Missing, Notes, Source, printable
from filmstrip._builder.jobs import Layout, count_if_few, make_jobs
from filmstrip._builder.labels import Labels
from filmstrip._builder.masks import with_masks
from filmstrip._builder.progress import metered
from filmstrip._builder.runners import open_runner
from filmstrip._builder.settings import Settings, as_path
from filmstrip._builder.sources.choosing import open_source
from filmstrip._builder.sources.records import SourceOptions
from filmstrip._builder.staging import Staging
from filmstrip._builder.summary import Summary
from filmstrip._errors import ArgumentError, BuildError, check_choice, check_integer

_DEFAULT_SIZE = 256


def build(
    source: Location | Iterable[Any] | Any,
    archive: Location,
    *,
    size: int | None = None,
    qp: int = 22,
    workers: int | None = None,
    effort: Literal["normal", "fast"] = "normal",
    exif: Literal["apply", "ignore"] = "apply",
    tile_height: int = 64,
    path_column: str | None = None,
    label_column: str | None = None,
    root: Location | None = None,
    split: str | None = None,
    classes_from: Location | None = None,
    masks: Location | None = None,
    coco: Location | Sequence[Location] | None = None,
    on_error: Literal["raise", "skip"] = "raise",
    part: str | None = None,
    scheduler: str | None = None,
    force: bool = False,
    progress: bool = True,
) -> Summary:
    """Encodes a set of images as one archive. A stopped build carries on when called again.

    Args:
        source: A folder, a manifest, tar, zip or Parquet files, a Benzina archive, or any dataset
            or iterable of images, `(image, label)` pairs or dicts.
        archive: The file to write.
        size: The short side that larger images are shrunk to; 0 keeps the full resolution. The
            default is 256, or 0 with masks or boxes.
        qp: H.265's quantiser, from 10 to 51. Lower is larger and more faithful.
        workers: Processes to encode with. The default is one for each CPU.
        effort: `"fast"` builds quicker, for a larger archive.
        exif: Whether to turn images upright by their EXIF orientation.
        tile_height: Rows in a tile, a multiple of 32.
        path_column: The column of a table, or key of a dict, that holds the image or its path.
        label_column: The column or key that holds the label.
        root: The folder that a manifest's paths start from, if not the manifest's own.
        split: `"train"`, `"val"` or `"test"`, of Benzina's ImageNet.
        classes_from: An archive whose class ids to use.
        masks: A folder of segmentation masks, named like the images.
        coco: COCO annotation files, for boxes, their classes and captions.
        on_error: `"skip"` leaves unreadable images out, and lists them in the summary.
        part: `"I/N"` builds only the I-th of N equal parts, counting from 1.
        scheduler: The address of a Dask scheduler to run the jobs on.
        force: Whether to replace an existing archive.
        progress: Whether to show progress on standard error.
    """
    started = time.monotonic()
    check_choice("on_error", on_error, ("raise", "skip"))
    workers = None if workers is None else check_integer("workers", workers, 1)
    if workers is not None and scheduler is not None:
        raise ArgumentError("workers and scheduler exclude each other: the cluster has its workers")
    share = None if part is None else _parse_part(part)
    staging = Staging(archive, force)

    coco = [coco] if isinstance(coco, str | os.PathLike) else coco
    annotations = Coco([as_path("coco", path) for path in coco]) if coco else None
    has_boxes = annotations is not None and annotations.has_boxes
    if size is None:
        size = 0 if has_boxes or masks is not None else _DEFAULT_SIZE
    settings = Settings(size, qp, effort, exif, tile_height)
    recorded: dict[str, Any] = asdict(settings)

    folder = None if root is None else as_path("root", root)
    images = open_source(source, SourceOptions(path_column, label_column, folder, split))
    fields: tuple[Any, ...] = IMAGE_FIELDS
    if annotations is not None:
        images = annotations.annotate(images)
    if annotations is not None and has_boxes:
        fields, recorded["box_classes"] = (*fields, *BOX_FIELDS), annotations.class_names
    if masks is not None:
        images, fields = with_masks(images, as_path("masks", masks)), (*fields, *MASK_FIELDS)
    if share is not None:
        recorded["part"] = "{}/{}".format(*share)
    layout = Layout(settings, encoder_for(settings).tile_format, fields, images.column_types)

    labels = Labels(images, None if classes_from is None else locate(classes_from)[0])
    skips = on_error == "skip"
    count = images.length if images.once else _survey(images, labels, skips, progress)
    rows = _rows_of_part(share, count, images.title)
    total = count if rows is None else len(rows)
    collector = Collector(staging, images.title, skips)
    with staging.claimed():
        items = _checked(_select(images, rows, collector.notes), labels, collector.notes)
        jobs = make_jobs(layout, items)
        if total is None:
            jobs, total = count_if_few(jobs)
        with (
            open_runner(workers, scheduler, total) as runner,
            metered("Encoding", total, progress) as meter,
        ):
            collector.run(jobs, runner, meter)
        if not collector.images:
            raise _nothing_stored(images.title, collector)
        classes, ids = labels.resolve()
        header = Header(layout.tile_format, classes, recorded)
        with metered("Writing", None, progress):
            staging.finish(header, collector.schema, lambda names: collector.rows(names, ids))
    return _summarise(staging.archive, settings, collector, started)


def _parse_part(part: object) -> tuple[int, int]:
    match = re.fullmatch(r"([0-9]+)/([0-9]+)", str(part))
    if not match or not 1 <= int(match[1]) <= int(match[2]):
        raise ArgumentError(f"part must be I/N with I from 1 to N, such as '1/8', not {part!r}")
    return int(match[1]), int(match[2])


def _survey(source: Source, labels: Labels, skips: bool, progress: bool) -> int:
    """Counts the images, and finds what would otherwise stop the build hours later."""
    count = 0
    with metered("Listing", None, progress) as meter:
        for count, item in enumerate(_checked(source.items(Notes()), labels, Notes()), 1):
            if isinstance(item.content, Missing) and not skips:
                raise unreadable(item, source.title, item.content.reason)
            if count % 1000 == 0:
                meter.advance(1000)
    return count


def _rows_of_part(share: tuple[int, int] | None, count: int | None, title: str) -> range | None:
    if share is None:
        return None
    number, parts = share
    if count is None:
        raise ArgumentError(f"part needs a source of known length, and {title} has none")
    if count < parts:
        raise ArgumentError(f"{title} has {count} images, too few for {parts} parts")
    return range(count * (number - 1) // parts, count * number // parts)


def _select(source: Source, rows: range | None, notes: Notes) -> Iterator[Item]:
    if rows is None:
        return source.items(notes)
    if source.item_at is not None:
        return map(source.item_at, rows)
    return islice(source.items(notes), rows.start, rows.stop)


def _checked(items: Iterable[Item], labels: Labels, notes: Notes) -> Iterator[Item]:
    for item in items:
        if (length := len(printable(item.name).encode())) > MAX_NAME_BYTES:
            reason = f"its name has {length:,} bytes, and the limit is {MAX_NAME_BYTES:,}"
            item = replace(item, name=f"{item.name[:60]}...", content=Missing(reason))
        labels.add(item)
        for name in item.columns:
            if stored_name(name) != name:
                notes[f"column {name!r} stored as {stored_name(name)!r}"] = 1
        yield item


def _nothing_stored(title: str, collector: Collector) -> BuildError:
    if collector.skipped:
        name, reason = collector.skipped[0]
        return BuildError(f"no image of {title} could be read. The first is {name}: {reason}")
    notes = "".join(f"; {count:,} {note}" for note, count in (+collector.notes).items())
    return BuildError(f"there are no images in {title}{notes}")


def _summarise(path: Path, settings: Settings, collector: Collector, started: float) -> Summary:
    archive = Archive(path)
    return Summary(
        path=path,
        images=collector.images,
        classes=len(archive.header.classes),
        size=settings.size,
        archive_bytes=archive.size,
        source_bytes=collector.source_bytes,
        psnr=collector.sample.psnr(archive, settings),
        seconds=time.monotonic() - started,
        resumed=collector.resumed,
        notes=dict(sorted((+collector.notes).items())),
        skipped=tuple(collector.skipped),
    )
