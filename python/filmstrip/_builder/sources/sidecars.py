"""Joins each image to the files that share its name: 1.jpg, 1.txt, 1.cls, 1.mask.png."""

from __future__ import annotations

import json
import posixpath
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from filmstrip._builder.items import File, Item, Missing, UnreadableError, fetched
from filmstrip._builder.notes import Note, Notes
from filmstrip._builder.options import Options
from filmstrip._builder.sources.names import (
    SIDECAR_SUFFIXES,
    image_stem,
    is_companion,
    is_image_name,
    is_mask_name,
    note_passed_over,
    sample_key,
)
from filmstrip._builder.sources.objects import has_geometry, object_columns
from filmstrip._builder.sources.rows import Roles, to_item
from filmstrip._builder.sources.text import MAX_SAMPLE_TEXT_BYTES, TextFile
from filmstrip._builder.sources.trees import Folder, PackedTree, Packing, Tree
from filmstrip._builder.sources.voc import with_voc
from filmstrip._errors import BuildError

_LABEL = ".label"  # no file's field can have this name
# Keys of labelling tools' JSON, and a line of YOLO's.
_ANNOTATIONS = re.compile(r'"(shapes|bbox|boxes|keypoints|polygons?)" *:|^\d+( [01]?\.\d+){4}')
_ENOUGH_TO_TELL = 4096
_WORD = re.compile(r"[A-Za-z_][\w-]*")
_FIELD = re.compile(rf"({_WORD.pattern}\.)?\w+")  # cat.5.txt is no field of cat
_MAIN_FIELDS = ("image", "img", "input", "rgb")


@dataclass(frozen=True)
class SampleFiles:
    """The names of one sample's files, within one folder."""

    image: str
    fields: dict[str, str]  # such as {"cls": "1.cls", "meta.json": "1.meta.json"}
    further: dict[str, str]  # such as {"depth": "1.depth.png"}


def _beginnings(name: str) -> Iterator[str]:
    """Of a.b.jpg, a.b and then a."""
    while name := name.rpartition(".")[0]:
        yield name


def group_samples(
    files: Sequence[str], notes: Notes, options: Options, one_image_each: bool
) -> Iterator[SampleFiles]:
    """The samples among a folder's files.

    With `one_image_each`, 1.depth.png belongs to the sample of 1.jpg, and is passed over, unless
    the options name `depth` or `depth.png` as a further image or a map.
    """
    further: dict[str, dict[str, str]] = defaultdict(dict)
    for column in options.further:
        for name in files:
            if is_image_name(name) or name.endswith(".npy"):
                for ending in (name, name.rpartition(".")[0]):
                    if ending.endswith(f".{column}"):
                        further[ending.removesuffix(f".{column}")][column] = name
    taken = {name for fields in further.values() for name in fields.values()}
    others = [name for name in files if name not in taken]
    for sample in _group(others, notes, options.path_column, one_image_each):
        key = next((start for start in _beginnings(sample.image) if start in further), "")
        yield replace(sample, further=further.pop(key)) if key else sample
    notes[Note.NO_FIRST_IMAGE] += len(further)


def _group(
    files: Sequence[str], notes: Notes, chosen_field: str | None, one_image_each: bool
) -> Iterator[SampleFiles]:
    companions = _companions(files)
    taken = {name for fields in companions.values() for name in fields.values()}
    owners, members = {}, defaultdict(list)
    for name in files:
        if name in taken:
            continue
        if is_image_name(name):
            owners[name] = next((start for start in _beginnings(name) if start in companions), "")
            members[owners[name]].append(name)
        else:
            note_passed_over(notes, name)
    mains = {key: _main_images(key, members[key], chosen_field) for key in companions}
    for name, key in owners.items():
        if key and name in mains[key]:
            yield SampleFiles(name, companions[key], {})
        elif key and (one_image_each or chosen_field):
            notes[Note.UNUSED_FIELD] += 1
        else:
            yield SampleFiles(name, {}, {})


def _companions(files: Sequence[str]) -> dict[str, dict[str, str]]:
    """The fields of each stem that has any."""
    if not (names := list(filter(is_companion, files))):
        return {}
    stems = {image_stem(name) for name in files if is_image_name(name) and not is_mask_name(name)}

    def owner(name: str, among: set[str]) -> str | None:
        start = next((start for start in _beginnings(name) if start in among), None)
        return start if start and _FIELD.fullmatch(name, len(start) + 1) else None

    # Dots are part of a stem, as in 2024.05.01.jpg, unless a file such as x.cls shows that
    # x.input.jpg is a field of x.
    possible = set(map(sample_key, stems))
    keys = {key for name in names if not owner(name, stems) and (key := owner(name, possible))}
    stems = keys | {s for s in stems if not (sample_key(s) in keys and owner(f"{s}.jpg", keys))}
    companions: dict[str, dict[str, str]] = defaultdict(dict)
    for name in names:
        if stem := owner(name, stems):
            field, dot, suffix = name[len(stem) + 1 :].rpartition(".")
            companions[stem]["mask" if is_mask_name(name) else field + dot + suffix.lower()] = name
    return dict(companions)


def _main_images(key: str, images: list[str], chosen_field: str | None) -> set[str]:
    for field in (chosen_field,) if chosen_field else ("", *_MAIN_FIELDS):
        wanted = f"{key}.{field}" if field else key
        if found := {name for name in images if wanted in (name, image_stem(name))}:
            return found
    return set() if chosen_field else set(images)


class SampleReader:
    """Makes a row of a sample's files, with its text files as columns, and an item of the row."""

    def __init__(self, tree: Tree, options: Options, has_own_labels: bool) -> None:
        self._tree, self._encoding = tree, options.encoding
        self._roles = Roles("image", _LABEL, options)
        self.label_field = options.label_column or ("cls" if has_own_labels else None)

    def item(
        self, name: str, folder: str, sample: SampleFiles, label: str | None, notes: Notes
    ) -> Item:
        if not (sample.fields or self._roles.options.further or self.label_field):
            return Item(name, self._tree.file(posixpath.join(folder, sample.image)), label)
        images = {"image": sample.image, **sample.further}
        files = self._in_one_go([posixpath.join(folder, each) for each in images.values()])
        row: dict[str, Any] = dict(zip(images, files, strict=True))
        texts = {}
        try:
            for field, each in sample.fields.items():
                file = self._tree.file(posixpath.join(folder, each))
                if field == "mask":
                    row.setdefault("mask", file)
                else:
                    texts[field] = TextFile.read(each, file, self._encoding, MAX_SAMPLE_TEXT_BYTES)
            cells = {field: text.text for field, text in texts.items()}
            row |= _take_objects(cells, notes)
            row[_LABEL] = self._take_label(cells) if self.label_field else None
            find = partial(Folder(self._tree, folder).find, where=name)
            item = to_item(row | cells, self._roles, find, name, name)
            if "xml" in item.columns:
                others = {key: value for key, value in item.columns.items() if key != "xml"}
                item = with_voc(replace(item, columns=others), texts["xml"], notes) or item
        except (BuildError, UnreadableError) as error:
            return Item(name, Missing(str(error)))
        return item if label is None else replace(item, label=label)  # a folder's name, unchanged

    def _in_one_go(self, names: list[str]) -> list[File]:
        """A sample's images. In a compressed tar, the first read takes them all in their order."""
        tree = self._tree
        if len(names) == 1 or not (
            isinstance(tree, PackedTree) and tree.kind is Packing.COMPRESSED_TAR
        ):
            return list(map(tree.file, names))
        waiting: dict[str, Any] = {}

        def read(name: str) -> Any:
            if name not in waiting:
                waiting.update((n, fetched(tree.file(n))) for n in sorted(names, key=tree.position))
            return waiting.pop(name)

        return [partial(read, name) for name in names]

    def _take_label(self, texts: dict[str, str]) -> object:
        """A whole file's text, or a key of a JSON file."""
        field = self.label_field or ""
        if field in texts or f".{field}" in SIDECAR_SUFFIXES:
            text = texts.pop(field, "").strip()
            return int(text) if re.fullmatch(r"-?[0-9]{1,18}", text) else text
        for name in texts:
            document = _parse(name, texts[name]) if name.endswith("json") else None
            if isinstance(document, dict) and field in document:
                return document[field]
        raise UnreadableError(f"it has no .json file with the key {field!r}")


def _parse(field: str, text: str) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        raise UnreadableError(f"its .{field} file is not JSON: {error}") from error


def _take_objects(texts: dict[str, str], notes: Notes) -> dict[str, Any]:
    """The cells of objects: from files of their own, or a .json file with boxes and classes."""
    own = {name.removesuffix(".json"): name for name in texts if name.endswith(".json")}
    if has_geometry(own):
        names = (name for each in object_columns(tuple(own)).values() for name in each)
        return {name: _parse(own[name], texts.pop(own[name])) for name in names}
    cells = _parse("json", texts["json"]) if '"boxes"' in texts.get("json", "") else None
    if isinstance(cells, dict):
        parts = {part: names[0] for part, names in object_columns(tuple(cells)).items()}
        lists = {part: name for part, name in parts.items() if isinstance(cells[name], list)}
        if "boxes" in parts and "box_classes" in lists:
            return {name: cells[name] for name in lists.values()}
    for field, text in texts.items():
        if _ANNOTATIONS.search(text, 0, _ENOUGH_TO_TELL):
            notes[Note.UNREAD_SIDECAR, field] += 1
    return {}
