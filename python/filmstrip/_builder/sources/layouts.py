"""Says what the names in a folder, tar or zip file mean: a manifest, classes, or shards."""

from __future__ import annotations

import posixpath
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice

import pyarrow as pa

from filmstrip._builder.items import Item, Missing, Source
from filmstrip._builder.notes import Note, Notes
from filmstrip._builder.sources.manifests import is_manifest_name, open_manifest
from filmstrip._builder.sources.names import is_image_name, note_passed_over
from filmstrip._builder.sources.records import Folder, NoImageColumnError, SourceOptions
from filmstrip._builder.sources.sidecars import (
    BOX_FIELDS,
    MASK,
    SampleReader,
    group_samples,
    is_companion,
)
from filmstrip._builder.sources.tops import IMAGE_FOLDERS, Top, Wrappers, find_top
from filmstrip._builder.sources.trees import PackedTree, Tree
from filmstrip._builder.sources.yolo import open_yolo
from filmstrip._errors import BuildError

_MASK_FOLDERS = ("masks", "mask", "labels", "label", "annotations", "segmentationclass", "gt")
_SHARD_RECORDS = ("_stats.json", ".parquet")  # what img2dataset writes beside each shard
_FURTHER = ("image_columns", "mask_columns")
_TABLES_SHOWN = 3
_ROWS_TO_TRY = 100


def open_tree(
    tree: Tree, options: SourceOptions, wrappers: Wrappers, own_class: str | None = None
) -> Source:
    """`own_class` is a class that the whole tree stands for, unless its files give labels."""
    split = options.split
    top = find_top(tree, split, wrappers)
    options = replace(options, split=top.split)
    if top.yolo is not None:
        source = open_yolo(tree, top.yolo, options)
        return _as_stored(source, tree, posixpath.dirname(top.yolo))
    options.allow_only(tree.root, "path_column", "label_column", "encoding", *_FURTHER)
    notes = Notes()
    if top.manifest is not None:
        try:
            return _through_manifest(tree, top, top.manifest, options)
        except NoImageColumnError:
            if options.path_column or options.label_column:
                raise
            notes[Note.UNREAD_MANIFEST, top.manifest] = 1
            top = find_top(tree, split, wrappers, heeds_manifests=False)
    source = _by_names(tree, top, options, wrappers, own_class)
    return replace(source, notes=notes + source.notes)


def _through_manifest(tree: Tree, top: Top, manifest: str, options: SourceOptions) -> Source:
    home, name = posixpath.split(manifest)
    title, file, folder = tree.path(manifest), tree.file(manifest), home
    source = open_manifest(title, file, Folder(tree, home), options)
    if len(top.inside) == 1 and not _finds_images(source):  # its paths may start inside images/
        inner = posixpath.join(top.folder, *top.inside)
        if _finds_images(other := open_manifest(title, file, Folder(tree, inner), options)):
            source, folder = other, inner
    has_classes = len(top.inside) > 1 and not _named(top.inside, IMAGE_FOLDERS)
    by_folder = source.lacks_labels and has_classes and not _are_shards(tree, top)
    classes = tuple(tree.contents(top.folder)[0]) if by_folder else None
    elsewhere = tuple(f"{other}/" for other in top.other_splits)
    start = posixpath.join(top.folder, "")

    def items(notes: Notes) -> Iterator[Item]:
        unlisted = sum(map(is_image_name, tree.names(top.folder)))
        for item in source.items(notes):
            if not (path := posixpath.join(folder, item.name)).startswith(elsewhere):
                unlisted -= 1
                first = path.removeprefix(start).partition("/")[0]
                yield replace(item, label=first) if by_folder and first in top.inside else item
        notes[Note.UNLISTED, name] += max(unlisted, 0)

    lacks_labels = source.lacks_labels and not by_folder
    listed = replace(source, items=items, classes=classes, lacks_labels=lacks_labels)
    return _as_stored(listed, tree, folder)


def _finds_images(source: Source) -> bool:
    first = islice(source.items(Notes()), _ROWS_TO_TRY)
    return any(not isinstance(item.content, Missing) for item in first)


def _by_names(
    tree: Tree, top: Top, options: SourceOptions, wrappers: Wrappers, own_class: str | None
) -> Source:
    fields = _fields(tree, top.folder, options)
    if not (fields or options.further) and (
        top.inside or any(map(is_image_name, tree.contents(top.folder)[1]))
    ):
        is_zip = isinstance(tree, PackedTree) and tree.kind == "zip"
        options.allow_only(tree.root, *["encoding"] * is_zip)
    reader = SampleReader(tree, options, has_own_labels="cls" in fields)
    # Class folders with a caption beside each image are still class folders.
    is_one_folder = len(top.inside) <= (wrappers is Wrappers.OUTER)
    is_shard = bool(reader.label_field or (fields and is_one_folder)) or _are_shards(tree, top)
    own_class = None if is_shard else own_class
    has_classes = bool(top.inside) and not is_shard and own_class is None
    if has_classes:
        _refuse_masks_as_a_class(tree, top)
    start = len(posixpath.join(top.folder, ""))

    def items(notes: Notes) -> Iterator[Item]:
        folders, files = tree.contents(top.folder, notes)
        if has_classes:
            for name in files:
                note_passed_over(notes, name)
            notes[Note.EMPTY_CLASS] += len(folders)
            notes[Note.EMPTY_CLASS] -= len(top.inside)
        else:
            yield from samples(top.folder, files, own_class, notes)
        for name in folders:
            for folder, files in tree.walk(posixpath.join(top.folder, name), notes):
                yield from samples(folder, files, name if has_classes else own_class, notes)

    def samples(folder: str, files: list[str], label: str | None, notes: Notes) -> Iterator[Item]:
        for sample in group_samples(files, notes, options, is_shard):
            name = posixpath.join(folder, sample.image)[start:]
            yield reader.item(name, folder, sample, label, notes)

    classes = tuple(tree.contents(top.folder)[0]) if has_classes else None
    types = {name: pa.string() for name in fields - {MASK, *BOX_FIELDS, reader.label_field}}
    notes = _remarks(tree, top, is_labelled=bool(has_classes or own_class or reader.label_field))
    source = Source(tree.root, items, classes, dict(sorted(types.items())), notes=notes)
    source = _as_stored(source, tree, top.folder, is_shard and bool(fields))
    return source if own_class is None else _inside_folder(source, own_class)


def _fields(tree: Tree, top: str, options: SourceOptions) -> set[str]:
    """The kinds of file that stand beside its images."""
    found: set[str] = set()
    for _, files in tree.walk(top):
        if any(map(is_companion, files)):
            samples = group_samples(files, Notes(), replace(options, path_column=None), True)
            found.update(*(sample.fields for sample in samples))
    return found


def _are_shards(tree: Tree, top: Top) -> bool:
    numbered = [posixpath.join(top.folder, name) for name in top.inside if name.isdecimal()]
    has_records = any(tree.has_file(name + end) for name in numbered for end in _SHARD_RECORDS)
    return has_records and len(numbered) == len(top.inside)


def _named(folders: list[str], usual: tuple[str, ...]) -> str | None:
    return next((name for name in folders if name.lower() in usual), None)


def _refuse_masks_as_a_class(tree: Tree, top: Top) -> None:
    images, masks = _named(top.inside, IMAGE_FOLDERS), _named(top.inside, _MASK_FOLDERS)
    if images and masks:
        images, masks = (tree.path(posixpath.join(top.folder, name)) for name in (images, masks))
        unpack = "unpack it, " if isinstance(tree, PackedTree) else ""
        raise BuildError(
            f"the folders of {tree.path(top.folder)} are images and masks, not classes: {unpack}"
            f"give {images} as the source, and {masks} as --masks (masks=)"
        )


def _remarks(tree: Tree, top: Top, is_labelled: bool) -> Notes:
    """What the user should hear of, in case the layout means something else than it seems to."""
    notes = Notes()
    for name in top.beside:
        note_passed_over(notes, name)
    if is_labelled:
        if len(top.inside) == 1 and tree.folders_of_images(posixpath.join(top.folder, *top.inside)):
            notes[Note.LONE_CLASS, top.inside[0]] = 1
        own = set(tree.contents(top.folder)[0])
        for other in top.other_splits if top.inside else ():
            if len(theirs := tree.folders_of_images(other)) > 1 and (lacking := set(theirs) - own):
                notes[Note.MISSING_CLASSES, other] = len(lacking)
        return notes
    if top.folder:
        notes[Note.WRAPPER, top.folder] = 1
    files = tree.contents(top.folder)[1]
    used = {
        name
        for s in group_samples(files, Notes(), SourceOptions(), True)
        for name in s.fields.values()
    }
    unused = [*top.beside, *(name for name in files if name not in used)]
    tables = [name for name in unused if is_manifest_name(name) or name.endswith(".json")]
    if tables:
        shown = ", ".join(tables[:_TABLES_SHOWN] + ["..."] * (len(tables) > _TABLES_SHOWN))
        notes[Note.UNREAD_TABLES, shown] = len(tables)
    return notes


def _as_stored(source: Source, tree: Tree, folder: str, is_shard: bool = False) -> Source:
    """A compressed tar is quick to read only in its own order, and a shard was shuffled for us."""
    if (
        not isinstance(tree, PackedTree)
        or tree.kind == "zip"
        or (tree.kind == "tar" and not is_shard)
    ):
        return source

    def position(item: Item) -> int:
        return tree.position(posixpath.join(folder, item.name))

    return replace(source, items=lambda notes: iter(sorted(source.items(notes), key=position)))


def _inside_folder(source: Source, folder: str) -> Source:
    def items(notes: Notes) -> Iterator[Item]:
        return (replace(item, name=f"{folder}/{item.name}") for item in source.items(notes))

    return replace(source, items=items)
