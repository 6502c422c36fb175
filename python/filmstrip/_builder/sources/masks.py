"""Finds each image's mask or Pascal VOC file in a folder, and reads the table of masks' colours."""

from __future__ import annotations

import posixpath
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from numbers import Integral
from pathlib import Path

from filmstrip._builder.items import (
    MAX_ID,
    Colors,
    Item,
    Missing,
    Objects,
    Source,
    Span,
    UnreadableError,
    required_file,
    whole_file,
)
from filmstrip._builder.notes import Note, Notes
from filmstrip._builder.options import Options, as_path
from filmstrip._builder.sources.delimited import find_header, read_cells
from filmstrip._builder.sources.names import image_stem
from filmstrip._builder.sources.rows import Roles, find_column
from filmstrip._builder.sources.text import MAX_SAMPLE_TEXT_BYTES, TextFile
from filmstrip._builder.sources.voc import with_voc
from filmstrip._errors import ArgumentError, BuildError

_SUFFIXES = (".png", ".tif", ".tiff", ".bmp", ".gif", ".npy", ".webp", ".jpg", ".jpeg")
_FORMATS = [spelling for suffix in _SUFFIXES for spelling in (suffix, suffix.upper())]
_BANDS = (("r", "red"), ("g", "green"), ("b", "blue"))

_Entry = tuple[str, object, object]
"""Where it stands, a colour and its id."""


def with_mask_folder(source: Source, options: Options) -> Source:
    """Gives each image the mask that has its name."""
    folder = _existing(as_path("masks", options.masks), "masks")
    image_suffix, mask_suffix = options.image_suffix or "", options.mask_suffix or ""

    def items(notes: Notes) -> Iterator[Item]:
        owners: dict[str, str] = {}
        for item in source.items(notes):
            stem = posixpath.splitext(item.name)[0].removesuffix(image_suffix) + mask_suffix
            if isinstance(item.content, Missing):
                yield item
            elif mask_suffix and _is_mask(item, folder, mask_suffix):
                notes[Note.MASK_AMONG_IMAGES] += 1
            else:
                yield _with_mask(item, folder, stem, owners)

    return replace(source, items=items, item_at=None)


def _is_mask(item: Item, folder: Path, suffix: str) -> bool:
    return (
        image_stem(item.name).endswith(suffix)
        and isinstance(item.content, Span)
        and Path(item.content.path).parent.resolve().is_relative_to(folder.resolve())
    )


def _with_mask(item: Item, folder: Path, stem: str, owners: dict[str, str]) -> Item:
    if (mask := _paired_file(folder, item.name, _FORMATS, owners, stem)) is None:
        reason = (
            f"it has no mask, such as {folder}/{stem.lstrip('/')}.png (if their names end "
            "differently, see --image-suffix and --mask-suffix)"
        )
        return replace(item, content=Missing(reason))
    if mask == item.content:
        raise BuildError(
            f"{mask.path} is both image and mask: name the images' own folder, or tell "
            "masks apart with --mask-suffix (mask_suffix=)"
        )
    return replace(item, mask=mask)


def with_voc_folder(source: Source, options: Options) -> Source:
    """Gives each image the objects of the XML file that has its name, if there is one."""
    folder = _existing(as_path("voc", options.voc), "XML files")

    def items(notes: Notes) -> Iterator[Item]:
        owners: dict[str, str] = {}
        for item in source.items(notes):
            if (file := _paired_file(folder, item.name, (".xml", ".XML"), owners)) is None:
                notes[Note.NO_BOX_FILE] += 1
                yield replace(item, objects=Objects())
                continue
            other = Missing(f"{file.path} is not Pascal VOC's: it has no <annotation>")
            try:
                text = TextFile.read(file.path, file, options.encoding, MAX_SAMPLE_TEXT_BYTES)
                yield with_voc(item, text, notes) or replace(item, content=other)
            except (BuildError, UnreadableError) as error:
                yield replace(item, content=Missing(str(error)))
        if not owners:
            raise BuildError(f"no image of {source.title} has an XML file in {folder}")

    return replace(source, items=items, item_at=None)


def _existing(folder: Path, content: str) -> Path:
    if not folder.is_dir():
        raise BuildError(f"there is no folder of {content} at {folder}")
    return folder


def _paired_file(
    folder: Path, image: str, suffixes: Sequence[str], owners: dict[str, str], stem: str = ""
) -> Span | None:
    """An image's file in another folder: by its whole name, or less one folder after another.

    `owners` remembers the image of each file that was found, as no two may share one.
    """
    parts = [p for p in (stem or posixpath.splitext(image)[0]).split("/") if p not in ("", "..")]
    paths = (f"{folder.joinpath(*parts[at:])}{end}" for at in range(len(parts)) for end in suffixes)
    found = next((file for file in map(whole_file, paths) if isinstance(file, Span)), None)
    if found is not None and owners.setdefault(found.path, image) != image:
        raise BuildError(
            f"{found.path} would belong to both {owners[found.path]} and {image}: give each image "
            "its own, in folders named like those of the images"
        )
    return found


def read_colors(given: object, encoding: str | None) -> Colors | None:
    if given is None:
        return None
    entries: Iterable[_Entry]
    if isinstance(given, Mapping):
        entries = (("mask_colors", colour, number) for colour, number in given.items())
    else:
        entries = _entries(as_path("mask_colors", given), encoding)
    colors: dict[int, int] = {}
    for where, colour, number in entries:
        bands = colour if isinstance(colour, tuple) else ()
        if len(bands) != 3 or not all(map(_is_within, (*bands, number), (255, 255, 255, MAX_ID))):
            raise ArgumentError(
                f"{where} gives {colour!r:.60} the id {number!r:.60}: a colour is three integers "
                f"from 0 to 255, and an id is from 0 to {MAX_ID:,}"
            )
        assert isinstance(number, Integral)
        packed = int.from_bytes(bytes(map(int, bands)), "little")
        if colors.setdefault(packed, int(number)) != number:
            raise ArgumentError(f"{where} gives {colour} a second id: it has {colors[packed]}")
    if not colors:
        raise ArgumentError("mask_colors lists no colours")
    return colors


def _is_within(value: object, top: int) -> bool:
    return isinstance(value, Integral) and 0 <= int(value) <= top


def _entries(path: Path, encoding: str | None) -> Iterator[_Entry]:
    """Rows count from 0, unless a column gives their ids."""
    text = TextFile.read(str(path), required_file(path), encoding)
    dialect = find_header(text, lambda cells: all(find_column(cells, None, b) for b in _BANDS))
    if dialect is None:
        raise BuildError(f"{path} has no header with the columns r, g and b")
    usual = (*_BANDS, ("id", "classid", "labelid"))
    names = [name for each in usual if (name := find_column(dialect.header, None, each))]
    as_written = Roles("", None, Options(image_columns=names))
    for number, (where, row) in enumerate(read_cells(text, dialect).rows(as_written, Notes())):
        if isinstance(row, Missing):
            raise BuildError(row.reason)
        red, green, blue, *own = (_number(row[name] or "") for name in names)
        yield where, (red, green, blue), own[0] if own else number


def _number(cell: str) -> int | str:
    """A whole number, which a spreadsheet may have written as 12.0; or else the cell."""
    with suppress(ValueError):
        if float(cell).is_integer():
            return int(float(cell))
    return cell
