"""Decides what kind of source the user has named, and opens it."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

from filmstrip._archive.names import expand, natural_order
from filmstrip._builder.annotations.coco import Coco
from filmstrip._builder.annotations.pairing import MaskFolder
from filmstrip._builder.items import Source, required_file
from filmstrip._builder.options import Options, as_path, as_paths
from filmstrip._builder.sources.benzina import open_benzina
from filmstrip._builder.sources.bundles import open_bundles
from filmstrip._builder.sources.layouts import open_tree
from filmstrip._builder.sources.manifests import open_manifest
from filmstrip._builder.sources.names import KINDS, is_image_name, kind_of
from filmstrip._builder.sources.objects import open_objects
from filmstrip._builder.sources.parquet import open_parquet
from filmstrip._builder.sources.records import Folder, SourceOptions
from filmstrip._builder.sources.splits import choose_shards
from filmstrip._builder.sources.tops import Wrappers
from filmstrip._builder.sources.trees import DiskTree
from filmstrip._builder.sources.yolo import open_yolo
from filmstrip._errors import ArgumentError, BuildError

_COLUMNS = ("path_column", "label_column", "image_columns", "mask_columns")
_OPTIONS = {
    "images": (),
    "benzina": ("split",),
    "yolo": ("split", "root", "encoding"),
    **dict.fromkeys(("folder", "bundle"), (*_COLUMNS, "split", "encoding")),
    **dict.fromkeys(("parquet", "objects"), (*_COLUMNS, "root")),
    **dict.fromkeys(("text", "json"), (*_COLUMNS, "root", "encoding")),
}
"""What each kind of source may have a use for."""

_SHARDED = ("bundle", "parquet")
_NUMBER_RANGE = re.compile(r"\{([0-9]+)\.\.([0-9]+)\}")


def open_source(source: object, given: Options, stack: ExitStack) -> Source:
    """Files that must stay open go on the stack, whose closing checks that they did not change."""
    masks = MaskFolder.of(given.masks, given.image_suffix, given.mask_suffix)
    images = _open_images(source, SourceOptions(**vars(given)), stack)
    if given.coco:
        images = Coco(as_paths("coco", given.coco)).annotate(images)
    return images if masks is None else masks.annotate(images)


def _open_images(source: object, options: SourceOptions, stack: ExitStack) -> Source:
    patterns = [source] if isinstance(source, str | os.PathLike) else source
    if not _are_paths(patterns):
        options.allow_only("a Python dataset", *_OPTIONS["objects"])
        return open_objects(source, options)
    assert isinstance(patterns, Sequence)
    title = str(patterns[0]) + (f" and {len(patterns) - 1} more" if len(patterns) > 1 else "")
    try:
        paths = [path for pattern in patterns for path in _expand(str(as_path("source", pattern)))]
        if len(paths) == 1 and paths[0].is_dir() and (shards := _shards_in(paths[0])):
            chosen, split = choose_shards(shards, options.split, title)
            paths, options = [paths[0] / name for name in chosen], replace(options, split=split)
        return _open_paths(title, paths, options, stack)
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


def _shards_in(folder: Path) -> list[str]:
    """The tar, zip or Parquet files of a folder that has no images of its own."""
    shards = set()
    for name in DiskTree(folder).names(""):
        if is_image_name(name):
            return []
        if kind_of(name) in _SHARDED:
            shards.add(name)
    # img2dataset lists each tar's downloads in a Parquet file beside it.
    shards -= {f"{name.removesuffix('.tar')}.parquet" for name in shards if name.endswith(".tar")}
    return sorted(shards, key=natural_order)


def _kind(path: Path) -> str:
    if path.is_dir():
        return "folder"
    if is_image_name(path.name):
        return "images"
    if (kind := kind_of(path.name)) is None:
        suffixes = " ".join(suffix for group in KINDS.values() for suffix in group)
        raise BuildError(f"{path} is not a source: give a folder, or a file ending in {suffixes}")
    return kind


def _open_paths(title: str, paths: list[Path], options: SourceOptions, stack: ExitStack) -> Source:
    kind, *others = dict.fromkeys(map(_kind, paths))
    if others or (len(paths) > 1 and kind not in (*_SHARDED, "images")):
        raise ArgumentError(
            f"{title}: several sources must be all images, all tar or zip files, or all Parquet "
            "files. Build others one by one, and merge the archives"
        )
    options.allow_only(title, *_OPTIONS[kind])
    path = paths[0]
    match kind:
        case "folder":
            return open_tree(DiskTree(path), options, Wrappers.EVIDENT)
        case "images":
            return replace(open_objects(paths, options), title=title, once=False)
        case "bundle":
            return open_bundles(title, paths, options, stack)
        case "parquet":
            return open_parquet(title, paths, options)
        case "yolo":
            return open_yolo(DiskTree(path.parent), path.name, options)
        case "benzina":
            return open_benzina(path, options.split)
    folder = Folder(DiskTree(options.root or path.parent))
    return open_manifest(str(path), required_file(path), folder, options)
