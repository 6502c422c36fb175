"""`filmstrip.merge`: joins archives without encoding anything again."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from filmstrip._archive import Archive, Header
from filmstrip._archive.classes import Classes, renumbered, united
from filmstrip._archive.locate import locate
from filmstrip._archive.names import Location, parse_urls
from filmstrip._archive.values import check_named, label_values
from filmstrip._archive.verify import damaged_images
from filmstrip._builder.columns import conform, label_array, recorded_mask_ids, unify, with_box_ids
from filmstrip._builder.labels import read_classes
from filmstrip._builder.options import Options, as_path
from filmstrip._builder.parts import PART_SETTINGS, Part, check_parts
from filmstrip._builder.pixels.tiles import Tiler
from filmstrip._builder.progress import Meter, metered
from filmstrip._builder.staging import Staging
from filmstrip._errors import ArchiveError, BuildError, warn


@dataclass
class _Input:
    """An archive to merge, and what changes in it.

    It is not kept open: a job array can have more parts than a process may have open files.
    """

    path: Path
    fingerprint: str
    header: Header
    label_ids: NDArray[np.int64] | None = None
    box_ids: NDArray[np.int64] | None = None
    image_id_shift: int | str | None = None  # added to each of COCO's image ids

    def open(self) -> Archive:
        return Archive(self.path, self.fingerprint)


def merge(
    sources: Location | Iterable[Location],
    archive: Location,
    *,
    classes_from: Location | Sequence[str] | None = None,
    storage_options: Mapping[str, Any] | None = None,
    force: bool = False,
    progress: bool = True,
) -> int:
    """Joins archives in the order given, and returns their number of images.

    The classes of labels and of boxes are matched by name. The first archive's ids stay, and the
    classes that it lacks follow them.

    Args:
        sources: Paths, globs or URLs. All must have the same tile format and columns.
        archive: The file to write.
        classes_from: An archive, or a list of names as in `build`, whose class ids come first.
        storage_options: Options for fsspec, for those that are URLs.
        force: Whether to replace an existing archive.
        progress: Whether to show progress on standard error.
    """
    sources, classes_from = (parse_urls(each, storage_options) for each in (sources, classes_from))
    _check_is_no_part(as_path("archive", archive))
    staging, paths = Staging(archive, force), locate(sources, storage_options)
    if staging.archive.resolve() in map(Path.resolve, paths):
        raise BuildError(f"{staging.archive} is both a source and the archive to write")
    first = Archive(paths[0])
    inputs, schema, total = [], first.schema, 0
    for path in paths:
        other = Archive(path)
        _check_compatible(first, other)
        header = first.header if other.header == first.header else other.header
        inputs.append(_Input(path, other.fingerprint, header))
        schema, total = unify([schema, other.schema]), total + len(other)
    parts = [Part.of(e.path, e.header.settings) for e in inputs if "part_of" in e.header.settings]
    is_one_build = check_parts(parts) and len(parts) == len(paths)

    headers, label_type = [each.header for each in inputs], first.schema.field("label").type
    fixed, fixed_for_boxes = read_classes(Options(classes_from=classes_from)).divided(
        has_labels=any(each.classes for each in headers), has_boxes="boxes" in first.columns
    )
    classes: tuple[str, ...] = ()
    if not pa.types.is_floating(schema.field("label").type):
        classes = _match(inputs, "label", fixed, is_one_build)
    if pa.types.is_fixed_size_list(label_type) and classes:
        label = pa.field("label", pa.list_(label_type.value_type, len(classes)))
        schema = schema.set(schema.get_field_index("label"), label)
    settings = _settings(headers)
    if "boxes" in first.columns and (
        names := _match(inputs, "box_classes", fixed_for_boxes, is_one_build)
    ):
        settings["box_classes"] = list(names)
    if "image_id" in schema.names and {"crowds", "captions"} & {*schema.names} and not is_one_build:
        _separate_image_ids(inputs)
    mode = "L" if all(each.mode == "L" for each in headers) else "RGB"
    header = replace(first.header, classes=classes, settings=settings, mode=mode)

    with staging.claimed(), metered("Merging", total, progress) as meter:

        def rows(names: Sequence[str]) -> Iterator[pa.RecordBatch]:
            for each in inputs:
                for batch in _rows(each, names, len(classes), meter):
                    yield conform(batch, schema, names)

        staging.finish(header, schema, rows)
    return total


def _check_is_no_part(output: Path) -> None:
    """A shell's glob ends in a part, which would be replaced if the output was forgotten."""
    with suppress(ArchiveError):
        if output.is_file() and (part := Archive(output).header.settings.get("part")):
            raise BuildError(
                f"{output} is part {part} of a build: the last path is the archive to write, such "
                "as train.arrow"
            )


def _check_compatible(first: Archive, other: Archive) -> None:
    def refuse(cause: str) -> BuildError:
        return BuildError(f"cannot merge {first.path} and {other.path}: {cause}")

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
    ours, theirs = first.header.settings, other.header.settings
    # A part takes its real numbers for ids if they are all whole.
    are_parts = "part_of" in ours and ours["part_of"] == theirs.get("part_of")
    if (one := _kind_of_labels(first)) != (another := _kind_of_labels(other)) and not are_parts:
        raise refuse(f"the labels of one are {one}, and those of the other {another}")
    orders = [each.get("keypoint_order") for each in (ours, theirs)]
    if all(orders) and orders[0] != orders[1]:
        raise refuse(f"their keypoints are in different orders, which flip as {orders}")


def _kind_of_labels(archive: Archive) -> str:
    kind = archive.schema.field("label").type
    if pa.types.is_fixed_size_list(kind):
        return "vectors over classes" if archive.header.classes else f"{kind.list_size} numbers"
    return "classes" if pa.types.is_integer(kind) else "real numbers"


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


def _match(
    inputs: Sequence[_Input], column: str, fixed: Classes | None, is_one_build: bool
) -> tuple[str, ...]:
    """Unites the classes of "label" or "box_classes", and gives each input its new ids."""
    is_label = column == "label"
    own = [
        Classes(
            each.header.classes if is_label else each.header.settings.get(column, ()),
            str(each.path),
        )
        for each in inputs
    ]
    union = united([fixed, *own] if fixed else own)
    if is_one_build and not fixed and len(union) > len(whole := max(own, key=len)):
        union = Classes(sorted(union.names), union.owner)  # as the whole build would number them
    elif is_one_build and not fixed:
        union = whole
    for each, classes in zip(inputs, own, strict=True):
        if union and not classes:
            check_named(each.open(), column, classes, union)
        setattr(each, "label_ids" if is_label else "box_ids", union.new_ids(classes))
    if not (fixed or is_one_build) and (changes := union.changes(own)):
        warn(
            f"merging changes class ids, such as {', '.join(changes[:3])}. A model trained on the "
            "old ids does not fit the new; --classes-from keeps ids alike across builds"
        )
    return union.names


def _separate_image_ids(inputs: Sequence[_Input]) -> None:
    """Each COCO export counts its images from 1, and COCOeval takes equal ids for one image."""
    taken: set[Any] = set()
    for number, each in enumerate(inputs, 1):
        ids = set(each.open().column("image_id").drop_null().to_pylist())
        if not taken.isdisjoint(ids):
            shift = f"~{number}" if isinstance(min(ids), str) else max(taken) + 1 - min(ids)
            each.image_id_shift, ids = shift, {one + shift for one in ids}
            warn(f"merging adds {shift!r} to each image_id of {each.path}, to keep them distinct")
        taken |= ids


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


def _rows(
    source: _Input, names: Sequence[str], classes: int, meter: Meter
) -> Iterator[pa.RecordBatch]:
    """The named columns of one input, with its new ids."""
    archive, row, shift = source.open(), 0, source.image_id_shift
    for batch in archive.scan(names):
        if "tiles" in names:
            # The merged archive gets a new seal, which must not vouch for old damage.
            if damage := next(damaged_images(archive, batch, range(row, len(archive))), None):
                raise damage
            meter.advance(batch.num_rows)
        labels = renumbered(label_values(batch["label"]), source.label_ids, classes)
        new = {"label": label_array(labels)}
        if isinstance(shift, str):
            ids = batch["image_id"].cast("string")
            new["image_id"] = pc.binary_join_element_wise(ids, shift, "")
        elif shift is not None:
            new["image_id"] = pc.add(batch["image_id"], shift)
        for name, values in new.items():
            batch = batch.set_column(batch.schema.get_field_index(name), name, values)
        row += batch.num_rows
        yield with_box_ids(batch, source.box_ids)
