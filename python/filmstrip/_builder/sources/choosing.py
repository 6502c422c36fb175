"""Decides what kind of source the user has named, and opens it."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from filmstrip._archive.locate import expand, natural_order
from filmstrip._builder.items import Notes, Source
from filmstrip._builder.settings import as_path
from filmstrip._builder.sources.benzina import open_benzina
from filmstrip._builder.sources.bundles import open_bundles
from filmstrip._builder.sources.delimited import open_delimited
from filmstrip._builder.sources.folders import files_under, open_folder
from filmstrip._builder.sources.jsonlines import open_json_lines
from filmstrip._builder.sources.names import KINDS, is_image_name, kind_of
from filmstrip._builder.sources.objects import open_objects
from filmstrip._builder.sources.parquet import open_parquet
from filmstrip._builder.sources.records import SourceOptions
from filmstrip._errors import ArgumentError, BuildError

_TABLE_OPTIONS = ("path_column", "label_column", "root")
_OPTIONS = {
    "folder": (),
    "images": (),
    "bundle": ("label_column",),
    "benzina": ("split",),
    **dict.fromkeys(("parquet", "text", "json", "objects"), _TABLE_OPTIONS),
}
_SHARDED = ("bundle", "parquet")
_SPLIT = re.compile(r"(?<![a-z])(train|val|valid|validation|test)(?![a-z])")
_NUMBER_RANGE = re.compile(r"\{([0-9]+)\.\.([0-9]+)\}")


def open_source(source: object, options: SourceOptions) -> Source:
    patterns = [source] if isinstance(source, str | os.PathLike) else source
    if not _are_paths(patterns):
        _check_options("objects", "a Python dataset", options)
        return open_objects(source, options)
    assert isinstance(patterns, Sequence)
    title = str(patterns[0]) + (f" and {len(patterns) - 1} more" if len(patterns) > 1 else "")
    try:
        paths = [path for pattern in patterns for path in _expand(str(as_path("source", pattern)))]
        if len(paths) == 1 and paths[0].is_dir():
            paths = _shards_in(paths[0]) or paths
        return _open_paths(title, paths, options)
    except OSError as error:
        raise BuildError(f"cannot read {error.filename or title}: {error.strerror}") from error


def _are_paths(source: object) -> bool:
    if not isinstance(source, list | tuple) or not source:
        return False
    return all(isinstance(entry, str | os.PathLike) for entry in source)


def _expand(pattern: str) -> list[Path]:
    """Globs, and WebDataset's shard-{000..099}.tar."""
    if not os.path.exists(pattern) and (match := _NUMBER_RANGE.search(pattern)):
        before, after = pattern[: match.start()], pattern[match.end() :]
        numbers = (f"{n:0{len(match[1])}}" for n in range(int(match[1]), int(match[2]) + 1))
        paths = [path for number in numbers for path in _expand(before + number + after)]
    else:
        paths = expand(pattern)
    if not paths or not (os.path.exists(paths[0]) or is_image_name(pattern)):
        raise BuildError(f"there is no file or folder at {pattern}")
    return paths


def _shards_in(folder: Path) -> list[Path]:
    """The tar, zip or Parquet files of a folder that has no images of its own."""
    shards = []
    for name in files_under(folder, "", Notes()):
        if is_image_name(name):
            return []
        if kind_of(name) in _SHARDED:
            shards.append(name)
    splits = {_SPLIT.search(name.lower()) for name in shards}
    if len(found := sorted({match[1] for match in splits if match})) > 1:
        raise BuildError(
            f"{folder} holds several splits ({', '.join(found)}): name the files of one, "
            f"such as '{folder}/**/*{found[0]}*'"
        )
    return [folder / name for name in sorted(shards, key=natural_order)]


def _kind(path: Path) -> str:
    if path.is_dir():
        return "folder"
    if is_image_name(path.name):
        return "images"
    if (kind := kind_of(path.name)) is None:
        suffixes = " ".join(suffix for group in KINDS.values() for suffix in group)
        raise BuildError(f"{path} is not a source: give a folder, or a file ending in {suffixes}")
    return kind


def _open_paths(title: str, paths: list[Path], options: SourceOptions) -> Source:
    kind, *others = dict.fromkeys(map(_kind, paths))
    if others or (len(paths) > 1 and kind not in (*_SHARDED, "images")):
        raise ArgumentError(
            f"{title}: several sources must be all images, all tar or zip files, or all Parquet "
            "files. Build others one by one, and merge the archives"
        )
    _check_options(kind, title, options)
    match kind:
        case "folder":
            return open_folder(paths[0])
        case "images":
            return replace(open_objects(paths, options), title=title, once=False)
        case "bundle":
            return open_bundles(title, paths, options.label_column)
        case "parquet":
            return open_parquet(title, paths, options)
        case "text":
            return open_delimited(paths[0], options)
        case "json":
            return open_json_lines(paths[0], options)
    return open_benzina(paths[0], options.split)


def _check_options(kind: str, title: str, options: SourceOptions) -> None:
    for name, value in vars(options).items():
        if value is not None and name not in _OPTIONS[kind]:
            flag = name.replace("_", "-")
            raise ArgumentError(f"--{flag} ({name}=) has no meaning for {title}")
