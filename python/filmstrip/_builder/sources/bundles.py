"""Tar and zip files as sources: one, several, or several inside one, as in ImageNet's."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Literal

from filmstrip._builder.items import Item, Source, Span, required_file
from filmstrip._builder.notes import Notes
from filmstrip._builder.sources.containers import open_container
from filmstrip._builder.sources.layouts import open_tree
from filmstrip._builder.sources.names import is_image_name, kind_of, note_passed_over
from filmstrip._builder.sources.records import SourceOptions
from filmstrip._builder.sources.splits import are_splits, choose_shards
from filmstrip._builder.sources.tops import Wrappers
from filmstrip._builder.sources.trees import File, PackedTree
from filmstrip._errors import BuildError

_WORDNET_ID = re.compile(r"n[0-9]{8}")

_Role = Literal["whole", "shard", "class"]
"""What a bundle holds: a whole set, a part of one, or the class that it is named after."""


def open_bundles(
    title: str, paths: Sequence[Path], options: SourceOptions, stack: ExitStack
) -> Source:
    """A single file is listed once, and stays open on the stack. Several take turns."""
    if len(paths) == 1:
        return _open(str(paths[0]), required_file(paths[0]), options, "whole", True, stack)
    bundles = [(str(path), required_file(path)) for path in paths]
    return _in_turn(title, bundles, options, "shard", unpacks=True)


def _open(
    title: str, file: File, options: SourceOptions, role: _Role, unpacks: bool, stack: ExitStack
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
    """A change is also the likelier cause of whatever else went wrong."""
    if error is None or issubclass(error, BuildError):
        file.check_unchanged()


def _inner_bundles(tree: PackedTree, notes: Notes) -> list[str]:
    """Those of a bundle that has no images of its own."""
    if any(map(is_image_name, tree.names(""))):
        return []
    inner = [name for name in tree.names("") if kind_of(name) == "bundle"]
    for name in tree.names("") if inner else ():
        if kind_of(name) != "bundle":
            note_passed_over(notes, name)
    return sorted(inner, key=tree.position) if tree.kind == "compressed tar" else inner


def _in_turn(
    title: str,
    bundles: Iterable[tuple[str, File]],
    options: SourceOptions,
    role: _Role,
    unpacks: bool,
) -> Source:
    def items(notes: Notes) -> Iterator[Item]:
        folders: set[str] = set()
        for name, file in bundles:
            with ExitStack() as stack:
                source = _open(name, file, options, role, unpacks, stack)
                if source.box_classes is not None:
                    raise BuildError(f"{name} is a YOLO set of its own: make it the only source")
                notes.update(source.notes)
                folders.update(source.classes or ())
                yield from source.items(notes)
        if len(folders) > 1 and are_splits(sorted(folders)):
            raise BuildError(
                f"the folders in {title} are splits ({', '.join(sorted(folders))}), not classes: "
                "give the files of one split"
            )

    return Source(title, items)
