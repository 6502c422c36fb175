"""Class folders, as ImageFolder reads them, and flat folders without labels."""

from __future__ import annotations

import os
from collections.abc import Iterator
from pathlib import Path

from filmstrip._builder.items import Item, Notes, Source, whole_file
from filmstrip._builder.sources.names import is_clutter, is_image_name, note_passed_over
from filmstrip._errors import BuildError


def open_folder(root: Path) -> Source:
    classes = tuple(name for name in _list(root)[0] if not is_clutter(name))
    if not any(is_image_name(name) for top in classes for name in files_under(root, top, Notes())):
        classes = ()

    def items(notes: Notes) -> Iterator[Item]:
        folders, files = _list(root)
        for name in filter(is_clutter, folders):
            note_passed_over(notes, name)
        for name in files:
            if classes or is_clutter(name) or not is_image_name(name):
                note_passed_over(notes, name)
            else:
                yield Item(name, whole_file(root / name))
        for label in classes:
            empty = True
            for name in files_under(root, label, notes):
                if is_image_name(name):
                    empty = False
                    yield Item(name, whole_file(os.path.join(root, name)), label)
                else:
                    note_passed_over(notes, name)
            notes["class folders without images, which keep their ids"] += empty

    return Source(str(root), items, classes or None)


def files_under(root: Path, top: str, notes: Notes) -> Iterator[str]:
    """Names relative to `root`, without the clutter: folders in sorted order, then their files."""
    above = {_identity(root)} if top else set()
    for folder in sorted(_folders_under(root, top, above, notes)):
        for name in _list(root / folder)[1]:
            if is_clutter(name):
                note_passed_over(notes, name)
            else:
                yield os.path.join(folder, name)


def _folders_under(
    root: Path, folder: str, above: set[tuple[int, int]], notes: Notes
) -> Iterator[str]:
    if (identity := _identity(root / folder)) in above:
        notes["symbolic links that lead in a circle, passed over"] += 1
        return
    yield folder
    for name in _list(root / folder)[0]:
        if is_clutter(name):
            note_passed_over(notes, name)
        else:
            yield from _folders_under(root, os.path.join(folder, name), above | {identity}, notes)


def _identity(folder: Path) -> tuple[int, int]:
    status = folder.stat()
    return status.st_dev, status.st_ino


def _list(folder: Path) -> tuple[list[str], list[str]]:
    """The sorted names of the folders in it, and of everything else."""
    folders: list[str] = []
    files: list[str] = []
    try:
        with os.scandir(folder) as entries:
            for entry in entries:
                is_folder = os.path.isdir(entry) if entry.is_symlink() else entry.is_dir()
                (folders if is_folder else files).append(entry.name)
    except OSError as error:
        raise BuildError(f"cannot list {folder}: {error.strerror}") from error
    return sorted(folders), sorted(files)
