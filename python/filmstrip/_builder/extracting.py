"""`filmstrip.extract`: writes an archive's images back as files."""

from __future__ import annotations

import errno
import io
import json
import os
import re
from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from typing import Literal

import numpy as np
from PIL import Image

from filmstrip._archive import Archive
from filmstrip._archive.decode import decode_image
from filmstrip._archive.kinds import TILES, Motion
from filmstrip._archive.locate import Location, locate
from filmstrip._archive.maps import PackedMasks, encode_png
from filmstrip._archive.values import read_value
from filmstrip._builder.options import as_path
from filmstrip._builder.progress import metered
from filmstrip._builder.sources.names import image_stem
from filmstrip._errors import ArgumentError, BuildError, check_choice

_FORMATS: dict[str, tuple[str, dict[str, int]]] = {
    "png": (".png", {"compress_level": 1}),
    "jpeg": (".jpg", {"quality": 95}),
}
_MAX_PART_BYTES = 230  # leaves room for a row number and a suffix in a file name's 255
_NAME_TAKEN = (errno.EEXIST, errno.ENOTDIR, errno.ENAMETOOLONG)


def extract(
    archive: Location,
    folder: Location,
    *,
    format: Literal["png", "jpeg"] = "png",
    masks: Location | None = None,
    progress: bool = True,
) -> int:
    """Writes each image under its stored name, inside its class's folder. Returns their number.

    Further images, maps, instance masks and keypoints go beside it, as in `1.depth.png`.

    Args:
        archive: A path, glob or URL.
        folder: A new or empty folder. Nothing is written outside it, whatever the names.
        format: `"png"` keeps the decoded pixels exactly; `"jpeg"` is smaller.
        masks: A new or empty folder for the masks, if they are wanted.
        progress: Whether to show progress on standard error.
    """
    check_choice("format", format, _FORMATS)
    sources = [Archive(path) for path in locate(archive)]
    if masks is not None and any("mask" not in source.schema.names for source in sources):
        raise ArgumentError(f"{archive} has no masks to extract")
    target = as_path("folder", folder)
    mask_target = None if masks is None else as_path("masks", masks)
    total = sum(map(len, sources))
    try:
        _make_empty([target] if mask_target is None else [target, mask_target])
        with metered("Extracting", total, progress) as meter:
            images = ((source, *image) for source in sources for image in _stems(source))
            for number, (source, row, stem) in enumerate(images):
                stem = _write(
                    target, stem, _FORMATS[format][0], number, _picture(source, row, TILES, format)
                )
                if mask_target is not None:
                    _write(mask_target, stem, ".png", number, source.blob("mask", row))
                for ending, data in _further_files(source, row, format):
                    _write(target, stem, ending, number, data)
                meter.advance(1)
    except OSError as error:
        raise BuildError(f"cannot write {error.filename or target}: {error.strerror}") from error
    return total


def _picture(archive: Archive, row: int, column: str, format: str) -> bytes:
    file = io.BytesIO()
    Image.fromarray(decode_image(archive, row, column)).save(file, format, **_FORMATS[format][1])
    return file.getvalue()


def _further_files(archive: Archive, row: int, format: str) -> Iterator[tuple[str, bytes]]:
    """Each with the ending of its name."""
    for name in (name for name in archive.columns if name not in (TILES, "mask", "crowds")):
        motion, start = archive.columns[name].kind.motion, f".{_safe(name)}"
        if motion is Motion.PIXELS:
            yield start + _FORMATS[format][0], _picture(archive, row, name, format)
            continue
        values = read_value(archive, name, row)
        values = values.unpack() if isinstance(values, PackedMasks) else values
        if motion is Motion.GRID and values.dtype.kind == "u":
            yield f"{start}.png", encode_png(values)
        elif archive.columns[name].kind.is_blob:
            np.save(file := io.BytesIO(), values)
            yield f"{start}.npy", file.getvalue()
        else:
            yield f"{start}.json", json.dumps(values.tolist()).encode()


def _make_empty(folders: list[Path]) -> None:
    """In an empty folder there is no file to lose, and no symbolic link that leads outside."""
    for folder in folders:
        if folder.exists() and any(folder.iterdir()):
            raise BuildError(f"{folder} is not empty: extract into a new or empty folder")
    for folder in folders:
        folder.mkdir(parents=True, exist_ok=True)


def _stems(archive: Archive) -> Iterator[tuple[int, PurePosixPath]]:
    """Each row, and a relative path without a suffix that cannot climb out of a folder."""
    classes, labels, names = archive.header.classes, archive.array("label"), archive.column("name")
    for row in range(len(archive)):
        name = image_stem(names[row].as_py() or "")
        parts = [_safe(part) for part in re.split(r"[/\\]", name) if part.strip(".")] or [str(row)]
        if 0 <= labels[row] < len(classes):
            home = _safe(classes[labels[row]])
            parts = parts[parts.index(home) :] if home in parts[:-1] else [home, *parts]
        yield row, PurePosixPath(*parts)


def _safe(part: str) -> str:
    part = re.sub(r"[\x00-\x1f/\\]", "_", part).encode()[:_MAX_PART_BYTES].decode(errors="ignore")
    return part if part.strip(".") else f"_{part}"


def _write(
    folder: Path, stem: PurePosixPath, suffix: str, number: int, data: bytes
) -> PurePosixPath:
    """Never replaces a file: where names clash, the image's number tells them apart."""
    numbered = f"{stem.name}~{number}"
    for choice in (stem, stem.with_name(numbered), PurePosixPath(numbered)):
        path = folder / f"{choice}{suffix}"
        try:
            os.makedirs(path.parent, exist_ok=True)
            with open(path, "xb") as file:
                file.write(data)
            return choice
        except OSError as error:
            if error.errno not in _NAME_TAKEN:
                raise
    raise BuildError(f"cannot write {folder / stem}{suffix}: other images have taken its names")
