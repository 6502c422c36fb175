"""`filmstrip.build`: from a source to a finished archive."""

from __future__ import annotations

import os
import time
from collections.abc import Iterable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal

import numpy as np

from filmstrip._archive import Archive, Header
from filmstrip._archive.kinds import IMAGE, KINDS, Column
from filmstrip._archive.locate import Location
from filmstrip._builder.annotations.coco import Coco
from filmstrip._builder.annotations.colors import read_colors
from filmstrip._builder.annotations.pairing import MaskFolder
from filmstrip._builder.classes import read_classes
from filmstrip._builder.collecting import Collector
from filmstrip._builder.content import as_path
from filmstrip._builder.encoding import encoder_for
from filmstrip._builder.items import Notes
from filmstrip._builder.jobs import Layout, count_if_few, make_jobs
from filmstrip._builder.kinds import further_columns
from filmstrip._builder.labels import Labels
from filmstrip._builder.parts import Share
from filmstrip._builder.progress import metered
from filmstrip._builder.runners import open_runner
from filmstrip._builder.settings import Settings
from filmstrip._builder.sources.choosing import open_source
from filmstrip._builder.sources.records import SourceOptions
from filmstrip._builder.sources.text import check_encoding
from filmstrip._builder.staging import Staging
from filmstrip._builder.summary import Summary
from filmstrip._builder.survey import Survey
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
    value_range: tuple[float, float] | None = None,
    path_column: str | None = None,
    label_column: str | None = None,
    root: Location | None = None,
    split: str | None = None,
    encoding: str | None = None,
    classes_from: Location | Sequence[str] | None = None,
    masks: Location | None = None,
    image_suffix: str | None = None,
    mask_suffix: str | None = None,
    mask_colors: Mapping[tuple[int, int, int], int] | Location | None = None,
    coco: Location | Sequence[Location] | None = None,
    image_columns: Sequence[str] | None = None,
    mask_columns: Sequence[str] | None = None,
    on_error: Literal["raise", "skip"] = "raise",
    part: str | None = None,
    scheduler: str | None = None,
    force: bool = False,
    progress: bool = True,
) -> Summary:
    """Encodes a set of images as one archive. A stopped build carries on when called again.

    Args:
        source: A folder, a manifest, tar, zip or Parquet files, a YOLO data.yaml, a Benzina
            archive, or any dataset or iterable of images, `(image, label)` pairs or dicts.
        archive: The file to write.
        size: The short side that larger images are shrunk to; 0 keeps the full resolution. The
            default is 256, or 0 with masks, boxes or further images.
        qp: H.265's quantiser, from 10 to 51. Lower is larger and more faithful.
        workers: Processes to encode with. The default is one for each CPU.
        effort: `"fast"` builds quicker, for a larger archive.
        exif: Whether to turn images upright by their EXIF orientation.
        tile_height: Rows in a tile, a multiple of 32.
        value_range: The values that become black and white, in images of more than 8 bits.
        path_column: The column of a table, or key of a dict, that holds the image or its path.
        label_column: The column or key that holds the label.
        root: The folder that a manifest's paths start from, if not the manifest's own.
        split: The split to build, such as `"train"`, of a source that has several.
        encoding: That of a manifest and other text, such as `"cp932"`. The default is Unicode, or
            else Windows-1252.
        classes_from: An archive whose class ids to use, a text file with a class name on each
            line, or a list of names.
        masks: A folder of segmentation masks, named like the images.
        image_suffix: What to take off an image's stem before its mask is looked for.
        mask_suffix: What a mask's stem has at its end, and the image's has not.
        mask_colors: The id of each `(r, g, b)` in the masks; or a CSV file with those columns.
        coco: COCO annotation files, for boxes, instance masks, keypoints and captions.
        image_columns: The columns, keys or fields that hold further images of each sample.
        mask_columns: Those that hold further maps, such as depths, which are stored without loss.
        on_error: `"skip"` leaves out images that are unreadable or have a faulty annotation, and
            lists them in the summary.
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
    share = None if part is None else Share.parse(part)
    settings = Settings(
        _DEFAULT_SIZE if size is None else size, qp, effort, exif, tile_height, value_range
    )
    check_encoding(encoding)
    mask_folder = MaskFolder.of(masks, image_suffix, mask_suffix)
    further = further_columns(image_columns, mask_columns)
    staging = Staging(archive, force)

    notes, skips = Notes(), on_error == "skip"
    classes = None if classes_from is None else read_classes(classes_from, encoding, notes)
    colors = None if mask_colors is None else read_colors(mask_colors, encoding, notes)
    reads_text = bool(classes and classes.is_text) or isinstance(mask_colors, str | os.PathLike)
    folder = None if root is None else as_path("root", root)
    pictures = tuple(column.name for column in further if column.kind is IMAGE) or None
    maps = tuple(column.name for column in further if column.kind is not IMAGE) or None
    options = SourceOptions(
        path_column, label_column, folder, split, encoding, reads_text, pictures, maps
    )
    with ExitStack() as claim, ExitStack() as open_files:
        images = open_source(source, options, open_files)
        if coco:
            paths = [coco] if isinstance(coco, str | os.PathLike) else coco
            images = Coco([as_path("coco", path) for path in paths]).annotate(images)
        if mask_folder is not None:
            images = mask_folder.annotate(images)
        labels = Labels(images, classes)
        survey = Survey(images, labels, skips, progress)
        rows = None if share is None else share.rows(survey.count, images.title)

        claim.enter_context(staging.claimed())
        collector = Collector(staging, images.title, skips, notes + images.notes)
        items = survey.items(rows, collector.notes)
        columns = _columns(survey, further)
        if size is None and columns:
            settings = replace(settings, size=0)
        if colors is not None and not (survey.has_masks or maps):
            raise ArgumentError(
                f"mask_colors needs masks, and {images.title} has none: see --masks"
            )
        layout = Layout(
            settings, encoder_for(settings).tile_format, columns, images.column_types, colors
        )
        jobs, total = make_jobs(layout, items), survey.count if rows is None else len(rows)
        if total is None:
            jobs, total = count_if_few(jobs)
        with (
            open_runner(workers, scheduler, total) as runner,
            metered("Encoding", total, progress) as meter,
        ):
            collector.run(layout, jobs, runner, meter)
        open_files.close()
        if not collector.images:
            raise _nothing_stored(images.title, collector)
        if images.lacks_labels and images.column_types:
            collector.notes["table without a column of labels: see --label-column"] = 1

        recorded = settings.recorded()
        if images.box_classes is not None:
            recorded["box_classes"] = list(images.box_classes)
        if share is not None:
            recorded |= share.settings(images.title, survey.digest, recorded)
        names, ids = labels.resolve()
        header = Header(layout.tile_format, names, recorded, collector.forms.declared)
        with metered("Writing", None, progress):
            staging.finish(header, collector.schema, lambda columns: collector.rows(columns, ids))
    return _summarise(staging.archive, settings, collector, started)


def _columns(survey: Survey, further: Sequence[Column]) -> tuple[Column, ...]:
    names = [*survey.box_columns, *["mask"] * survey.has_masks]
    return tuple(dict.fromkeys([*(Column(name, KINDS[name]) for name in names), *further]))


def _nothing_stored(title: str, collector: Collector) -> BuildError:
    if collector.skipped:
        name, reason = collector.skipped[0]
        return BuildError(f"no image of {title} could be read. The first is {name}: {reason}")
    notes = "".join(f"; {count:,} {note}" for note, count in (+collector.notes).items())
    return BuildError(f"there are no images in {title}{notes}")


def _summarise(path: Path, settings: Settings, collector: Collector, started: float) -> Summary:
    archive = Archive(path)
    classes, labels = archive.header.classes, archive.array("label")
    counts = np.bincount(labels[(labels >= 0) & (labels < len(classes))], minlength=len(classes))
    return Summary(
        path=path,
        images=collector.images,
        classes=len(classes),
        size=settings.size,
        archive_bytes=archive.size,
        source_bytes=collector.source_bytes,
        psnr=collector.sample.psnr(archive, settings),
        seconds=time.monotonic() - started,
        resumed=collector.resumed,
        notes=dict(sorted((+collector.notes).items())),
        skipped=tuple(collector.skipped),
        class_counts=tuple(zip(classes, counts.tolist(), strict=True)),
    )
