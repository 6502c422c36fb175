"""`filmstrip.build`: from a source to a finished archive."""

from __future__ import annotations

import inspect
import textwrap
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import fields
from functools import partial
from pathlib import Path
from typing import Any, Concatenate, ParamSpec

import numpy as np
from numpy.typing import NDArray

from filmstrip._archive import Archive, Header
from filmstrip._archive.classes import NO_LABEL
from filmstrip._archive.kinds import MAP, MASK, TILES, Codec, Column
from filmstrip._archive.values import label_values
from filmstrip._builder.columns import further_columns, recorded_mask_ids
from filmstrip._builder.items import Colors, Item
from filmstrip._builder.jobs import JobSettings, count_if_few, make_jobs
from filmstrip._builder.notes import Note, Notes, sentences, warn_of
from filmstrip._builder.options import Options, PathLike
from filmstrip._builder.parts import PartNumber
from filmstrip._builder.pixels.tiles import VERSION, Tiler
from filmstrip._builder.progress import metered
from filmstrip._builder.running import Collector, open_runner
from filmstrip._builder.sources.masks import read_colors
from filmstrip._builder.sources.opening import open_source
from filmstrip._builder.staging import Staging
from filmstrip._builder.summary import Summary
from filmstrip._builder.survey import Survey
from filmstrip._errors import ArgumentError, BuildError, escaped, warn

_Keywords = ParamSpec("_Keywords")


def _with_keywords_of(
    options: Callable[_Keywords, Options],
) -> Callable[[Any], Callable[Concatenate[Any, PathLike, _Keywords], Summary]]:
    """Spells a function's `**keywords` out, for `help` and for type checkers."""

    def decorate(function: Any) -> Any:
        signature = inspect.signature(function)
        *own, _ = signature.parameters.values()
        keywords = inspect.signature(options).parameters.values()
        function.__signature__ = signature.replace(parameters=[*own, *keywords])
        indents = {"initial_indent": "\n" + " " * 4, "subsequent_indent": " " * 8}
        function.__doc__ = inspect.cleandoc(function.__doc__ or "") + "".join(
            textwrap.fill(f"{each.name}: {each.metadata['help']}", 92, **indents)  # type: ignore[arg-type]
            for each in fields(Options)
        )
        return function

    return decorate


@_with_keywords_of(Options)
def build(source: Any, archive: PathLike, **keywords: Any) -> Summary:
    """Encodes a set of images as one archive, and returns a summary of the work.

    A build that was stopped carries on when it is called again. Each remark of the summary that
    means that data was changed or left out is also a `FilmstripWarning`.

    Args:
        source: A folder, a manifest, tar, zip or Parquet files, a YOLO data.yaml, a saved Hugging
            Face set, a Benzina archive, or any dataset or iterable of images,
            `(image, target)` pairs or dicts.
        archive: The file to write.
    """
    started, options, notes = time.monotonic(), Options(**keywords), Notes()
    part = None if options.part is None else PartNumber.parse(options.part)
    further = further_columns(options)
    staging = Staging(archive, options.force)
    colors = read_colors(options.mask_colors, options.encoding)

    with ExitStack() as claim, ExitStack() as open_files:
        images = open_source(source, options, open_files)
        survey = Survey(images, options)
        rows = None if part is None else part.rows(survey.count, images.title)
        claim.enter_context(staging.claimed())
        notes.update(images.notes)
        items = survey.items(rows, notes)
        further += images.further_columns
        settings = _job_settings(options, images.title, survey, further, colors)

        collector = Collector(staging, settings, images.title, options.skips, notes)
        _encode(items, survey.count if rows is None else len(rows), settings, options, collector)
        open_files.close()
        if not collector.images:
            raise _nothing_stored(images.title, collector)
        if images.lacks_labels and survey.column_types and not survey.columns:
            notes[Note.NO_LABEL_COLUMN] = 1

        header, box_ids = _header(options, part, images.title, survey, collector)
        labels = survey.labels
        with metered("Writing", None, options.progress):
            staging.finish(
                header, collector.schema(labels), partial(collector.rows, labels, box_ids)
            )
    warn_of(notes, task := f"building from {images.title}")
    if collector.skipped:
        first = escaped(": ".join(collector.skipped[0]))
        warn(f"{escaped(task)}: skipped {len(collector.skipped):,}, such as {first}")
    return _summarise(staging.archive, options, collector, started)


def _job_settings(
    options: Options, title: str, survey: Survey, further: list[Column], colors: Colors | None
) -> JobSettings:
    columns = [*survey.columns, *further]
    if colors is not None and not any(column.kind in (MASK, MAP) for column in columns):
        raise ArgumentError(f"mask_colors needs masks, and {title} has none: see --masks")
    if options.box_format and not any(column.kind.per_box for column in columns):
        raise ArgumentError(f"box_format needs boxes or keypoints, and {title} has none")
    for_pixels, distinct = Options(**options.recorded()), tuple(dict.fromkeys(columns))
    return JobSettings(for_pixels, VERSION, distinct, survey.column_types, colors)


def _encode(
    items: Iterator[Item],
    total: int | None,
    settings: JobSettings,
    options: Options,
    collector: Collector,
) -> None:
    jobs = make_jobs(settings, items)
    if total is None:
        jobs, total = count_if_few(jobs)
    with (
        open_runner(options.workers, options.scheduler, total) as runner,
        metered("Encoding", total, options.progress) as meter,
    ):
        collector.run(jobs, runner, meter)


def _header(
    options: Options, part: PartNumber | None, title: str, survey: Survey, collector: Collector
) -> tuple[Header, NDArray[np.int64]]:
    """The archive's header, now that all its rows are known, and the ids of its boxes' classes."""
    notes = collector.notes
    recorded = {"exif": "apply"} | options.recorded()
    if part is not None:
        recorded |= part.settings(title, survey.digest, recorded)
    if collector.mask_ids:
        recorded["mask_ids"] = recorded_mask_ids(collector.mask_ids)
    of_objects, box_ids = survey.resolve(notes)
    if notes[Note.GREY] < collector.images:
        del notes[Note.GREY]
    tile_format, mode = Tiler(options).tile_format, "L" if notes[Note.GREY] else "RGB"
    names, columns = survey.labels.names, collector.declared_columns
    return Header(tile_format, names, recorded | of_objects, columns, mode), box_ids


def _nothing_stored(title: str, collector: Collector) -> BuildError:
    if collector.skipped:
        name, reason = collector.skipped[0]
        return BuildError(f"no image of {title} could be read. The first is {name}: {reason}")
    notes = "".join(f"; {sentence}" for sentence in sentences(collector.notes))
    return BuildError(f"there are no images in {title}{notes}")


def _summarise(path: Path, options: Options, collector: Collector, started: float) -> Summary:
    archive = Archive(path)
    classes, labels = archive.header.classes, label_values(archive.column("label"))
    counts = np.zeros(0, np.int64)
    annotations = tuple(name for name in archive.columns if name not in (TILES, "crowds"))
    if labels.ndim == 1 and (classes or not annotations):
        unlabelled = np.isnan(labels) if labels.dtype.kind == "f" else labels == NO_LABEL
        collector.notes[Note.NO_LABEL] = int(unlabelled.sum())
    if classes and labels.ndim == 2:
        counts = np.count_nonzero(labels, axis=0)
    elif classes:
        counts = np.bincount(labels[labels >= 0], minlength=len(classes))
    box_lists = archive.column("box_classes").chunks if "boxes" in annotations else []
    return Summary(
        path=path,
        images=collector.images,
        classes=len(classes),
        boxes=sum(len(each.flatten()) for each in box_lists),
        box_classes=sum(map(bool, archive.header.settings.get("box_classes", ()))),
        annotations=annotations,
        size=options.size or 0,
        encoding=options.encoding,
        lossless=int((archive.array("tiles.codec") == Codec.LOSSLESS).sum()),
        archive_bytes=archive.size,
        source_bytes=collector.source_bytes,
        psnr=collector.spot_check.psnr(archive, options),
        seconds=time.monotonic() - started,
        resumed=collector.resumed,
        remarks=+collector.notes,
        skipped=tuple(collector.skipped),
        class_counts=tuple(zip(classes, counts.tolist(), strict=True)),
    )
