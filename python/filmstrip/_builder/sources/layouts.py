"""Says what the names in a folder, tar or zip file mean.

`_find_start` first goes down through wrapper folders and into the chosen split. There, the first
of these that fits applies:

1. A data.yaml makes it a YOLO set.
2. A manifest lists its images. If that has no labels, class folders give them.
3. It is a shard, whose folders mean nothing, if files beside the images give the labels, if there
   are such files and no class folders, or if img2dataset wrote it.
4. Its folders are the classes.
5. Its images have no labels.
"""

from __future__ import annotations

import posixpath
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from itertools import islice

from filmstrip._builder.items import Item, Missing, Source, Span
from filmstrip._builder.notes import Note, Notes
from filmstrip._builder.options import COLUMN_OPTIONS, Options
from filmstrip._builder.sources.names import (
    EXTRACTED_TABLE,
    are_splits,
    choose_split,
    image_stem,
    is_companion,
    is_image_name,
    note_passed_over,
)
from filmstrip._builder.sources.rows import NoImageColumnError
from filmstrip._builder.sources.sidecars import SampleReader, group_samples
from filmstrip._builder.sources.tables import open_extracted, open_manifest
from filmstrip._builder.sources.trees import Folder, PackedTree, Packing, Tree
from filmstrip._builder.sources.yolo import find_yolo, open_yolo
from filmstrip._errors import BuildError

# Our own, Hugging Face's, and Tiny ImageNet's.
_MANIFESTS = (EXTRACTED_TABLE, "metadata.csv", "metadata.jsonl", "val_annotations.txt")
_IMAGE_FOLDERS = ("images", "image", "imgs", "img", "jpegimages", "data")
_MASK_FOLDERS = ("masks", "mask", "labels", "label", "annotations", "segmentationclass", "gt")
_SHARD_RECORDS = ("_stats.json", ".parquet")  # what img2dataset writes beside each shard
_TABLE_SUFFIXES = (".csv", ".tsv", ".jsonl", ".ndjson", ".json", ".xml", ".mat", ".xlsx")
_TABLES_SHOWN = 3
_MOST_VIEWS = 5  # more folders than this are classes, whose files may well be numbered alike
_ROWS_TO_TRY = 100


class Wrappers(Enum):
    """Which of the folders that hold all of a tree's images are left out of names and labels."""

    EVIDENT = auto()  # only such as images/, since ImageFolder takes any for a class
    ALL = auto()  # as after `tar cf photos.tar data/photos`
    OUTER = auto()  # all but the last, since each of several bundles may hold one class's folder


@dataclass
class Start:
    """The folder where the images begin, and what was seen on the way down to it."""

    folder: str = ""
    inside: list[str] = field(default_factory=list)  # its folders that hold images
    split: str | None = None  # until a folder has been chosen by it
    other_splits: list[str] = field(default_factory=list)
    manifest: str | None = None
    yolo: str | None = None
    beside: list[str] = field(default_factory=list)  # the files outside it


def open_tree(
    tree: Tree, options: Options, wrappers: Wrappers, own_class: str | None = None
) -> Source:
    """A tree's images. `own_class` is the class of them all, unless their files give labels."""
    start = _find_start(tree, options, wrappers)
    given, options = options, replace(options, split=start.split)
    if start.yolo is not None:
        source = open_yolo(tree, start.yolo, options)
        return _as_stored(source, tree, posixpath.dirname(start.yolo))
    options.allow_only(tree.root, *COLUMN_OPTIONS, "encoding")
    notes = Notes()
    if start.manifest is not None:
        try:
            return _through_manifest(tree, start, start.manifest, options)
        except NoImageColumnError:
            if options.path_column or options.label_column:
                raise
            notes[Note.UNREAD_MANIFEST, start.manifest] = 1
            start = _find_start(tree, given, wrappers, heeds_manifests=False)
    source = _by_names(tree, start, options, wrappers, own_class)
    return replace(source, notes=notes + source.notes)


def _find_start(
    tree: Tree, options: Options, wrappers: Wrappers, heeds_manifests: bool = True
) -> Start:
    start, in_split = Start(split=options.split), False
    while True:
        folders, files = tree.contents(start.folder)
        start.inside = tree.folders_of_images(start.folder)
        start.yolo = find_yolo(tree, start.folder, files, options.encoding)
        manifest = next((name for name in _MANIFESTS if name in files), None)
        if manifest and heeds_manifests:
            start.manifest = posixpath.join(start.folder, manifest)
        if start.yolo or not start.inside or manifest == EXTRACTED_TABLE:
            return start
        is_lone = len(start.inside) == 1 and not any(map(is_image_name, files))
        is_divided = (
            len(start.inside) > 1
            or start.split
            or (is_lone and _is_lone_split(tree, start, folders, wrappers))
        )
        if is_lone and in_split and are_splits(start.inside):  # as in train/train/
            inner = start.inside[0]
        elif are_splits(start.inside) and is_divided:
            inner = choose_split(start.inside, start.split, tree.path(start.folder))
            start.other_splits = [
                posixpath.join(start.folder, n) for n in start.inside if n != inner
            ]
            start.split, in_split = None, True
            wrappers = Wrappers.EVIDENT if start.other_splits else wrappers
        elif is_lone and not start.manifest and _is_wrapper(tree, start, wrappers, options):
            inner = start.inside[0]
            others = (posixpath.join(start.folder, name) for name in folders if name != inner)
            start.beside += [name for other in others for name in tree.names(other)]
        else:
            return start
        start.beside += [posixpath.join(start.folder, name) for name in files]
        start.folder = posixpath.join(start.folder, inner)


def _is_lone_split(tree: Tree, start: Start, folders: list[str], wrappers: Wrappers) -> bool:
    """Whether a lone train/ is a split, and not a wrapper or the one class that has images."""
    inner = posixpath.join(start.folder, start.inside[0])
    is_nested = bool(tree.folders_of_images(inner))
    return wrappers is Wrappers.EVIDENT and not start.manifest and (len(folders) == 1 or is_nested)


def _is_wrapper(tree: Tree, start: Start, wrappers: Wrappers, options: Options) -> bool:
    name = start.inside[0]
    inner = posixpath.join(start.folder, name)
    nested, files = tree.folders_of_images(inner), tree.contents(inner)[1]
    if wrappers is Wrappers.ALL or not set(_MANIFESTS).isdisjoint(files):
        return True
    if wrappers is Wrappers.OUTER:
        return bool(nested)
    if name.lower() in _IMAGE_FOLDERS:
        return bool(nested) or sum(map(len, tree.contents(start.folder))) > 1
    is_doubled = name == posixpath.basename(tree.path(start.folder))  # as unpacking often leaves it
    is_divided = len(nested) > 1 and are_splits(nested)
    is_yolo = find_yolo(tree, inner, files, options.encoding) is not None
    return is_divided or (is_doubled and bool(nested)) or is_yolo


def _through_manifest(tree: Tree, start: Start, manifest: str, options: Options) -> Source:
    home, name = posixpath.split(manifest)
    title, file, folder = tree.path(manifest), tree.file(manifest), home
    read = open_extracted if name == EXTRACTED_TABLE else open_manifest
    source = read(title, file, Folder(tree, home), options)
    if len(start.inside) == 1 and not _finds_images(source):  # its paths may start inside images/
        inner = posixpath.join(start.folder, *start.inside)
        if _finds_images(other := read(title, file, Folder(tree, inner), options)):
            source, folder = other, inner
    has_classes = len(start.inside) > 1 and not _named(start.inside, _IMAGE_FOLDERS)
    by_folder = source.lacks_labels and has_classes and not _are_shards(tree, start)
    classes = tuple(tree.contents(start.folder)[0]) if by_folder else source.classes
    elsewhere = tuple(f"{other}/" for other in start.other_splits)
    prefix = posixpath.join(start.folder, "")

    def items(notes: Notes) -> Iterator[Item]:
        unlisted = sum(map(is_image_name, tree.names(start.folder)))
        for item in source.items(notes):
            if not (path := posixpath.join(folder, item.name)).startswith(elsewhere):
                unlisted -= sum(map(_is_image_file, item.contents))
                first = path.removeprefix(prefix).partition("/")[0]
                yield replace(item, label=first) if by_folder and first in start.inside else item
        notes[Note.UNLISTED, name] += max(unlisted, 0)

    lacks_labels = source.lacks_labels and not by_folder
    listed = replace(source, items=items, classes=classes, lacks_labels=lacks_labels)
    return _as_stored(listed, tree, folder)


def _is_image_file(content: object) -> bool:
    is_array = isinstance(content, Span) and content.path.endswith(".npy")
    return content is not None and not is_array


def _finds_images(source: Source) -> bool:
    first = islice(source.items(Notes()), _ROWS_TO_TRY)
    return any(not isinstance(item.content, Missing) for item in first)


def _by_names(
    tree: Tree, start: Start, options: Options, wrappers: Wrappers, own_class: str | None
) -> Source:
    fields = _fields(tree, start.folder, options)
    if not (fields or options.further) and (
        start.inside or any(map(is_image_name, tree.contents(start.folder)[1]))
    ):
        is_zip = isinstance(tree, PackedTree) and tree.kind is Packing.ZIP
        options.allow_only(tree.root, *(["encoding"] if is_zip else []))
    reader = SampleReader(tree, options, has_own_labels="cls" in fields)
    # Class folders with a caption beside each image are still class folders.
    is_one_folder = len(start.inside) <= (1 if wrappers is Wrappers.OUTER else 0)
    is_shard = bool(reader.label_field or (fields and is_one_folder)) or _are_shards(tree, start)
    own_class = None if is_shard else own_class
    has_classes = bool(start.inside) and not is_shard and own_class is None
    notes = _remarks(tree, start, options, bool(has_classes or own_class or reader.label_field))
    if has_classes and options.classes_from is None:
        _check_are_classes(tree, start, notes)
    skipped = len(posixpath.join(start.folder, ""))

    def items(notes: Notes) -> Iterator[Item]:
        folders, files = tree.contents(start.folder, notes)
        if has_classes:
            for name in files:
                note_passed_over(notes, name)
            notes[Note.EMPTY_CLASS] += len(folders) - len(start.inside)
        else:
            yield from samples(start.folder, files, own_class, notes)
        for name in folders:
            for folder, files in tree.walk(posixpath.join(start.folder, name), notes):
                yield from samples(folder, files, name if has_classes else own_class, notes)

    def samples(folder: str, files: list[str], label: str | None, notes: Notes) -> Iterator[Item]:
        for sample in group_samples(files, notes, options, is_shard):
            name = posixpath.join(folder, sample.image)[skipped:]
            yield reader.item(name, folder, sample, label, notes)

    classes = tuple(tree.contents(start.folder)[0]) if has_classes else None
    source = Source(tree.root, items, classes, notes=notes)
    source = _as_stored(source, tree, start.folder, is_shard and bool(fields))
    return source if own_class is None else _inside_folder(source, own_class)


def _fields(tree: Tree, start: str, options: Options) -> set[str]:
    """The kinds of file that stand beside its images."""
    found: set[str] = set()
    for _, files in tree.walk(start):
        if any(map(is_companion, files)):
            samples = group_samples(files, Notes(), replace(options, path_column=None), True)
            found.update(*(sample.fields for sample in samples))
    return found


def _are_shards(tree: Tree, start: Start) -> bool:
    numbered = [posixpath.join(start.folder, name) for name in start.inside if name.isdecimal()]
    has_records = any(tree.has_file(name + end) for name in numbered for end in _SHARD_RECORDS)
    return has_records and len(numbered) == len(start.inside)


def _named(folders: list[str], usual: tuple[str, ...]) -> str | None:
    return next((name for name in folders if name.lower() in usual), None)


def _check_are_classes(tree: Tree, start: Start, notes: Notes) -> None:
    """Refuses folders of images and their masks, and notes what may be views of the same scenes."""
    paths = {name: posixpath.join(start.folder, name) for name in start.inside}

    def stems(name: str) -> set[str]:
        return {image_stem(file) for file in tree.contents(paths[name])[1] if is_image_name(file)}

    first, *others = start.inside
    names = stems(first) if 0 < len(others) < _MOST_VIEWS else set()
    are_alike = len(names) > 1 and all(stems(other) == names for other in others)
    images, masks = _named(start.inside, _IMAGE_FOLDERS), _named(start.inside, _MASK_FOLDERS)
    if masks and (images or are_alike):
        images = images or next(name for name in start.inside if name != masks)
        unpack = "unpack it, " if isinstance(tree, PackedTree) else ""
        raise BuildError(
            f"the folders of {tree.path(start.folder)} are images and masks, not classes: {unpack}"
            f"give {tree.path(paths[images])} as the source, and {tree.path(paths[masks])} as "
            "--masks (masks=); for pairs of images, list them in a manifest. If they are classes, "
            "name them with --classes-from"
        )
    if are_alike:
        notes[Note.SAME_NAMES, ", ".join(start.inside)] = len(start.inside)


def _remarks(tree: Tree, start: Start, options: Options, is_labelled: bool) -> Notes:
    """What the user should hear of, in case the layout means something else than it seems to."""
    notes = Notes()
    for name in start.beside:
        note_passed_over(notes, name)
    folders, files = tree.contents(start.folder)
    if is_labelled:
        for other in start.other_splits:
            if start.inside and len(theirs := tree.folders_of_images(other)) > 1:
                notes[Note.MISSING_CLASSES, other] = len(set(theirs) - set(folders))
    elif start.folder:
        notes[Note.WRAPPER, start.folder] = 1
    if options.coco or options.voc:
        return notes

    samples = group_samples(files, Notes(), Options(), True)
    used = {name for sample in samples for name in sample.fields.values()}
    imageless = (posixpath.join(start.folder, name) for name in set(folders) - set(start.inside))
    unused = [*start.beside, *(name for name in files if name not in used)]
    unused += sorted(name for folder in imageless for name in tree.names(folder))
    suffixes = _TABLE_SUFFIXES if is_labelled else (*_TABLE_SUFFIXES, ".txt")
    tables = [n for n in unused if n.lower().endswith(suffixes) and not n.endswith(_SHARD_RECORDS)]
    shown = ", ".join(tables[:_TABLES_SHOWN]) + (", ..." if len(tables) > _TABLES_SHOWN else "")
    notes[Note.UNREAD_TABLES, shown] = len(tables)
    return notes


def _as_stored(source: Source, tree: Tree, folder: str, is_shard: bool = False) -> Source:
    """Keeps the order of a compressed tar, which is slow in any other, and that of a shard."""
    if (
        not isinstance(tree, PackedTree)
        or tree.kind is Packing.ZIP
        or (tree.kind is Packing.TAR and not is_shard)
    ):
        return source

    def position(item: Item) -> int:
        return tree.position(posixpath.join(folder, item.name))

    return replace(source, items=lambda notes: iter(sorted(source.items(notes), key=position)))


def _inside_folder(source: Source, folder: str) -> Source:
    def items(notes: Notes) -> Iterator[Item]:
        return (replace(item, name=f"{folder}/{item.name}") for item in source.items(notes))

    return replace(source, items=items)
