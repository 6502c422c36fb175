"""Decides what kind of source the user has named, and opens it.

Tar and zip files, here called bundles, come alone, several together, or several inside one.
"""

from __future__ import annotations

import os
import posixpath
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Literal

from filmstrip._archive.names import Url, expand, natural_order
from filmstrip._builder.items import File, Item, Source, Span, required_file
from filmstrip._builder.notes import Notes
from filmstrip._builder.options import COLUMN_OPTIONS, Options, as_path, as_paths
from filmstrip._builder.sources.benzina import open_benzina
from filmstrip._builder.sources.coco import Coco
from filmstrip._builder.sources.containers import open_container
from filmstrip._builder.sources.layouts import Wrappers, open_tree
from filmstrip._builder.sources.masks import with_mask_folder, with_voc_folder
from filmstrip._builder.sources.names import (
    EXTRACTED_TABLE,
    KINDS,
    are_splits,
    choose_shards,
    choose_split,
    is_image_name,
    kind_of,
    note_passed_over,
)
from filmstrip._builder.sources.python import open_dataset
from filmstrip._builder.sources.tables import open_manifest, open_parquet, open_saved_dataset
from filmstrip._builder.sources.trees import DiskTree, Folder, PackedTree, Packing
from filmstrip._builder.sources.yolo import open_yolo
from filmstrip._errors import ArgumentError, BuildError

_OPTIONS = {
    "images": (),
    "benzina": ("split",),
    "yolo": ("split", "root", "encoding"),
    **dict.fromkeys(("folder", "bundle"), (*COLUMN_OPTIONS, "split", "encoding")),
    **dict.fromkeys(("parquet", "python"), (*COLUMN_OPTIONS, "root")),
    **dict.fromkeys(("text", "json"), (*COLUMN_OPTIONS, "root", "encoding")),
}
"""What each kind of source may have a use for."""

_SHARDED = ("bundle", "parquet")
_WORDNET_ID = re.compile(r"n[0-9]{8}")

_Role = Literal["whole", "shard", "class"]
"""What a bundle holds: a whole set, a part of one, or the class that it is named after."""


def open_source(source: object, options: Options, stack: ExitStack) -> Source:
    """The images, with the annotations that the options name.

    Files that must stay open go on the stack, whose closing checks that they did not change.
    """
    images = _open_images(source, options, stack)
    if options.voc is not None:
        images = with_voc_folder(images, options)
    if options.coco:
        images = Coco(as_paths("coco", options.coco)).annotate(images)
    return images if options.masks is None else with_mask_folder(images, options)


def _open_images(source: object, options: Options, stack: ExitStack) -> Source:
    if isinstance(source, Source):  # ImageFolder lists its folder as torchvision does
        return source
    patterns = [source] if isinstance(source, str | os.PathLike | Url) else source
    if not _are_paths(patterns):
        options.allow_only("a Python dataset", *_OPTIONS["python"])
        return open_dataset(source, options)
    assert isinstance(patterns, Sequence)
    title = str(patterns[0]) + (f" and {len(patterns) - 1} more" if len(patterns) > 1 else "")
    try:
        paths = [path for pattern in patterns for path in _expand(str(as_path("source", pattern)))]
        if len(paths) == 1 and (saved := _saved_dataset(paths[0], options)):
            return saved
        if len(paths) == 1 and paths[0].is_dir() and (shards := _shards_in(paths[0])):
            chosen, split = choose_shards(shards, options.split, title)
            paths, options = [paths[0] / name for name in chosen], replace(options, split=split)
        return _open_paths(title, paths, options, stack)
    except OSError as error:
        raise BuildError(f"cannot read {error.filename or title}: {error.strerror}") from error


def _are_paths(source: object) -> bool:
    if not isinstance(source, list | tuple) or not source:
        return False
    return all(isinstance(entry, str | os.PathLike | Url) for entry in source)


def _expand(pattern: str) -> list[Path]:
    """Globs, and WebDataset's shard-{000..099}.tar."""
    paths = expand(pattern)
    if len(paths) == 1 and is_image_name(pattern):  # a missing image is a fault that may be skipped
        return paths
    if missing := next((p for p in paths if not os.path.exists(p)), None if paths else pattern):
        raise BuildError(f"there is no file or folder at {missing}")
    return paths


def _saved_dataset(folder: Path, options: Options) -> Source | None:
    """A set that Hugging Face's `save_to_disk` wrote, if the folder is one or has its splits."""
    if (folder / "dataset_dict.json").is_file():
        splits = sorted(path.parent.name for path in folder.glob("*/state.json"))
        folder /= choose_split(
            splits, options.split or (splits[0] if len(splits) == 1 else None), str(folder)
        )
        options = replace(options, split=None)
    if not all((folder / name).is_file() for name in ("state.json", "dataset_info.json")):
        return None
    options.allow_only(str(folder), *_OPTIONS["parquet"])
    return open_saved_dataset(folder, options)


def _shards_in(folder: Path) -> list[str]:
    """The tar, zip or Parquet files of a folder that has no images of its own."""
    shards = set()
    for name in DiskTree(folder).names(""):
        if is_image_name(name) or name == EXTRACTED_TABLE:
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


def _open_paths(title: str, paths: list[Path], options: Options, stack: ExitStack) -> Source:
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
            return replace(open_dataset(paths, options), title=title, single_pass=False)
        case "bundle":
            return _open_bundles(title, paths, options, stack)
        case "parquet":
            return open_parquet(title, paths, options)
        case "yolo":
            return open_yolo(DiskTree(path.parent), path.name, options)
        case "benzina":
            return open_benzina(path, options.split)
    return open_manifest(str(path), required_file(path), Folder.of(path, options), options)


def _open_bundles(title: str, paths: Sequence[Path], options: Options, stack: ExitStack) -> Source:
    """The images of some tar or zip files. A lone one stays open, and several take turns."""
    if len(paths) == 1:
        return _open_bundle(str(paths[0]), required_file(paths[0]), options, "whole", True, stack)
    bundles = [(str(path), required_file(path)) for path in paths]
    return _in_turn(title, bundles, options, "shard", unpacks=True)


def _open_bundle(
    title: str, file: File, options: Options, role: _Role, unpacks: bool, stack: ExitStack
) -> Source:
    notes = Notes()
    if isinstance(file, Span):
        stack.push(lambda kind, *_: _check_unchanged(file, kind))
    tree = stack.enter_context(open_container(title, file, options.encoding, notes))
    stem = posixpath.basename(title).partition(".")[0]
    inner = _inner_bundles(tree, notes) if unpacks else []
    if inner:
        names, split = choose_shards(inner, options.split, title)
        bundles = [(tree.path(name), tree.file(name)) for name in names]
        role = "whole" if len(names) == 1 else "class" if split == options.split else "shard"
        source = _in_turn(title, bundles, replace(options, split=split), role, unpacks=False)
    elif _WORDNET_ID.fullmatch(stem) or role == "class":
        source = open_tree(tree, options, Wrappers.ALL, own_class=stem)
    else:
        source = open_tree(tree, options, Wrappers.ALL if role == "whole" else Wrappers.OUTER)
    return replace(source, notes=notes + source.notes)


def _check_unchanged(file: Span, error: type[BaseException] | None) -> None:
    """Raises if the file has changed, which is also the likelier cause of any other error."""
    if error is None or issubclass(error, BuildError):
        file.check_unchanged()


def _inner_bundles(tree: PackedTree, notes: Notes) -> list[str]:
    """The tar and zip files inside a bundle that has no images of its own."""
    if any(map(is_image_name, tree.names(""))):
        return []
    inner = [name for name in tree.names("") if kind_of(name) == "bundle"]
    for name in tree.names("") if inner else ():
        if kind_of(name) != "bundle":
            note_passed_over(notes, name)
    return sorted(inner, key=tree.position) if tree.kind is Packing.COMPRESSED_TAR else inner


def _in_turn(
    title: str,
    bundles: Iterable[tuple[str, File]],
    options: Options,
    role: _Role,
    unpacks: bool,
) -> Source:
    def items(notes: Notes) -> Iterator[Item]:
        folders: set[str] = set()
        for name, file in bundles:
            with ExitStack() as stack:
                source = _open_bundle(name, file, options, role, unpacks, stack)
                if source.box_classes is not None or source.further_columns:
                    raise BuildError(
                        f"{name} is a set that describes itself: make it the only source"
                    )
                notes.update(source.notes)
                folders.update(source.classes or ())
                yield from source.items(notes)
        if len(folders) > 1 and are_splits(sorted(folders)):
            raise BuildError(
                f"the folders in {title} are splits ({', '.join(sorted(folders))}), not classes: "
                "give the files of one split"
            )

    return Source(title, items)
