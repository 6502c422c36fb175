"""`filmstrip.extract`: writes an archive back as files, from which it can be built again."""

from __future__ import annotations

import errno
import io
import json
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path, PurePosixPath
from typing import Any, Literal

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from PIL import Image

from filmstrip._archive import Archive
from filmstrip._archive.decode import decode_image
from filmstrip._archive.format import IMAGE_FIELDS
from filmstrip._archive.kinds import MAP, TILES, Motion, further_images
from filmstrip._archive.locate import locate
from filmstrip._archive.maps import PackedMasks, encode_png
from filmstrip._archive.names import Location, parse_urls
from filmstrip._archive.values import IS_CROWD, Alignment, label_values
from filmstrip._builder.columns import label_array, unify
from filmstrip._builder.notes import Notes
from filmstrip._builder.options import Options, as_path
from filmstrip._builder.progress import metered
from filmstrip._builder.sources.names import EXTRACTED_TABLE, image_stem
from filmstrip._errors import ArgumentError, BuildError, Error, check_choice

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
    storage_options: Mapping[str, Any] | None = None,
    progress: bool = True,
) -> int:
    """Writes each image under its stored name, inside its class's folder. Returns their number.

    Masks, maps, further images and objects go beside it, as in `1.boxes.json`. Where the folders
    cannot say all that the archive holds, a table does, so that building the folder gives the same
    labels, annotations and columns.

    Args:
        archive: A path, glob or URL.
        folder: A new or empty folder. Nothing is written outside it, whatever the names.
        format: `"png"` keeps the decoded pixels exactly; `"jpeg"` is smaller.
        masks: A new or empty folder for the masks, if they are not to lie beside the images.
        storage_options: Options for fsspec, if `archive` is a URL.
        progress: Whether to show progress on standard error.
    """
    archive = parse_urls(archive, storage_options)
    check_choice("format", format, _FORMATS)
    sources = [Archive(path) for path in locate(archive)]
    if masks is not None and any("mask" not in source.columns for source in sources):
        raise ArgumentError(f"{archive} has no masks to extract")
    writer = _Writer(sources, as_path("folder", folder), format)
    mask_folder = None if masks is None else as_path("masks", masks)
    total = sum(map(len, sources))
    try:
        _make_empty([writer.folder] if mask_folder is None else [writer.folder, mask_folder])
        with metered("Extracting", total, progress) as meter:
            for source in sources:
                for _ in writer.write_images(source, mask_folder):
                    meter.advance(1)
        writer.write_table()
    except OSError as error:
        where = error.filename or writer.folder
        raise BuildError(f"cannot write {where}: {error.strerror}") from error
    return total


class _Writer:
    """The files of some archives, and the table of what it has written."""

    def __init__(self, sources: Sequence[Archive], folder: Path, format: str) -> None:
        self.folder, self._format, self._alignment = folder, format, Alignment(sources)
        self._class_folders = _class_folders(self._alignment.classes)
        self._tables: list[pa.Table] = []
        self._count, self._columns = 0, sources[0].columns

    def write_images(self, archive: Archive, mask_folder: Path | None) -> Iterator[None]:
        """Yields after each image."""
        labels = self._alignment.labels(archive, label_values(archive.column("label")))
        has_classes = labels.ndim == 1 and bool(self._class_folders)
        suffix, paths = _FORMATS[self._format][0], []
        for row, name in enumerate(archive.column("name")):
            home = self._class_folders[labels[row]] if has_classes and labels[row] >= 0 else None
            stem = _stem(name.as_py() or "", home, row)
            stem = _write(
                self.folder, stem, suffix, self._count, self._picture(archive, row, TILES)
            )
            files = {"image": f"{stem}{suffix}"}
            for column, ending, data in self._further_files(archive, row):
                if column == "mask" and mask_folder is not None:
                    _write(mask_folder, stem, ".png", self._count, data)
                else:
                    files[column] = (
                        f"{_write(self.folder, stem, ending, self._count, data)}{ending}"
                    )
            paths.append(files)
            self._count += 1
            yield
        table = pa.Table.from_pylist(paths).append_column("label", label_array(labels))
        own = (
            *IMAGE_FIELDS,
            *(field for each in archive.columns.values() for field in each.fields),
        )
        taken = {*table.column_names, *(field.name for field in own)}
        for name in (name for name in archive.schema.names if name not in taken):
            table = table.append_column(name, archive.column(name))
        self._tables.append(table)

    def write_table(self) -> None:
        """Unless the class folders alone would be read as the same archive."""
        unify(table.schema for table in self._tables)  # it names a column whose types clash
        table, alignment = (
            pa.concat_tables(self._tables, promote_options="permissive"),
            self._alignment,
        )
        labels = label_values(table["label"])
        if table.num_columns == 2 and labels.dtype == np.int64 and self._folders_suffice(table):
            return
        are_several = labels.ndim == 2 and bool(alignment.classes) and np.isin(labels, (0, 1)).all()
        if are_several:
            lists = pa.array([np.flatnonzero(row) for row in labels], pa.list_(pa.int64()))
            table = table.set_column(table.column_names.index("label"), "label", lists)
        # Class names are written as Hugging Face writes them.
        features = {
            "label": {"_type": "ClassLabel", "names": alignment.classes},
            "box_classes": [{"_type": "ClassLabel", "names": alignment.box_classes}],
        }
        details = {
            "multi_label": " " if are_several else None,
            "keypoint_order": alignment.keypoint_order,
            "image_columns": further_images(self._columns),
            "mask_columns": [name for name, each in self._columns.items() if each.kind is MAP],
        }
        metadata = {"huggingface": {"info": {"features": features}}, "filmstrip": details}
        table = table.replace_schema_metadata({k: json.dumps(v) for k, v in metadata.items()})
        pq.write_table(table, file := io.BytesIO())
        _create(self.folder / EXTRACTED_TABLE, file.getvalue())

    def _folders_suffice(self, table: pa.Table) -> bool:
        from filmstrip._builder.sources.opening import open_source  # it brings the decoders

        classes = (*self._alignment.classes, None)
        labels = (classes[min(label, len(classes) - 1)] for label in table["label"].to_pylist())
        wanted = dict(zip(table["image"].to_pylist(), labels, strict=True))
        try:
            with ExitStack() as stack:
                source = open_source(self.folder, Options(), stack)
                found = {item.name: item.label for item in source.items(Notes())}
        except Error:  # as where classes are named like splits
            return False
        has_nameless = not self._alignment.classes and label_values(table["label"]).max() >= 0
        return found == wanted and (source.classes or ()) == classes[:-1] and not has_nameless

    def _picture(self, archive: Archive, row: int, column: str) -> bytes:
        image, file = Image.fromarray(decode_image(archive, row, column)), io.BytesIO()
        image.save(file, self._format, **_FORMATS[self._format][1])
        return file.getvalue()

    def _further_files(self, archive: Archive, row: int) -> Iterator[tuple[str, str, bytes]]:
        """Each one's column, the ending of its name, and its bytes. Objects include crowds."""
        has_crowds = "crowds" in archive.columns
        for stored, column in archive.columns.items():
            name = IS_CROWD if stored == "crowds" else stored
            start, kind = f".{_safe(name)}", column.kind
            if kind.motion is Motion.PIXELS:
                if name != TILES:
                    yield name, start + _FORMATS[self._format][0], self._picture(archive, row, name)
                continue
            values = self._alignment.read(archive, name, row, has_crowds and kind.per_box)
            values = values.unpack() if isinstance(values, PackedMasks) else values
            if kind.motion is Motion.GRID and values.dtype.kind in "ub":
                yield name, f"{start}.png", encode_png(values)
            elif kind.is_blob:
                np.save(file := io.BytesIO(), values)
                yield name, f"{start}.npy", file.getvalue()
            else:
                yield name, f"{start}.json", json.dumps(values.tolist()).encode()


def _make_empty(folders: list[Path]) -> None:
    """In an empty folder there is no file to lose, and no symbolic link that leads outside."""
    for folder in folders:
        if folder.exists() and any(folder.iterdir()):
            raise BuildError(f"{folder} is not empty: extract into a new or empty folder")
    for folder in folders:
        folder.mkdir(parents=True, exist_ok=True)


def _class_folders(classes: Sequence[str]) -> list[str]:
    """A folder for each class. Where names would clash, even by letter case, an id is added."""
    folders: dict[str, str] = {}
    for number, name in enumerate(classes):
        folder = _safe(name)
        while folder.casefold() in folders or folder == EXTRACTED_TABLE:
            folder += f"~{number}"
        folders[folder.casefold()] = folder
    return list(folders.values())


def _stem(name: str, home: str | None, row: int) -> PurePosixPath:
    """A path inside `home`, without a suffix, that cannot climb out of a folder."""
    parts = [_safe(part) for part in re.split(r"[/\\]", image_stem(name)) if part.strip(".")]
    parts = parts or [str(row)]
    if home is not None:
        parts = parts[parts.index(home) :] if home in parts[:-1] else [home, *parts]
    return PurePosixPath(*parts)


def _safe(part: str) -> str:
    part = re.sub(r"[\x00-\x1f/\\]", "_", part).encode()[:_MAX_PART_BYTES].decode(errors="ignore")
    return part if part.strip(".") else f"_{part}"


def _write(
    folder: Path, stem: PurePosixPath, suffix: str, number: int, data: bytes
) -> PurePosixPath:
    """Never replaces a file: where names clash, the image's number tells them apart."""
    numbered = f"{stem.name}~{number}"
    home = stem.parts[0] if len(stem.parts) > 1 else ""
    for choice in (
        stem,
        stem.with_name(numbered),
        PurePosixPath(home, numbered),
        PurePosixPath(numbered),
    ):
        path = folder / f"{choice}{suffix}"
        try:
            os.makedirs(path.parent, exist_ok=True)
            _create(path, data)
            return choice
        except OSError as error:
            if error.errno not in _NAME_TAKEN:
                raise
    raise BuildError(f"cannot write {folder / stem}{suffix}: other images have taken its names")


def _create(path: Path, data: bytes) -> None:
    """Writes a new file whole, or leaves none."""
    with open(path, "xb", buffering=0) as file:
        try:
            rest = memoryview(data)
            while rest:
                rest = rest[file.write(rest) :]
        except BaseException:
            path.unlink()
            raise
