"""Joins each image to the files that share its name: 1.jpg, 1.txt, 1.cls, 1.mask.png."""

from __future__ import annotations

import json
import posixpath
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import groupby
from typing import Any

from filmstrip._builder.annotations.samples import take_boxes, with_further
from filmstrip._builder.items import Item, Missing, Span, UnreadableError, byte_count, fetched
from filmstrip._builder.notes import Note, Notes
from filmstrip._builder.sources.names import (
    SIDECAR_SUFFIXES,
    image_stem,
    is_image_name,
    is_mask_name,
    note_passed_over,
)
from filmstrip._builder.sources.records import SourceOptions, to_label
from filmstrip._builder.sources.text import MAX_LINE, note_encoding
from filmstrip._builder.sources.trees import File, Member, PackedTree, Tree

MASK = "mask"
BOX_FIELDS = ("boxes.json", "box_classes.json")

_WORD = re.compile(r"[A-Za-z_][\w-]*")
_FIELD = re.compile(rf"({_WORD.pattern}\.)?\w+")  # cat.5.txt is no field of cat
_MAIN_FIELDS = ("image", "img", "input", "rgb")


@dataclass(frozen=True)
class Sample:
    """File names, within one folder."""

    image: str
    fields: dict[str, str]  # such as {"cls": "1.cls", "meta.json": "1.meta.json"}
    further: dict[str, str]  # such as {"depth": "1.depth.png"}


def is_companion(name: str) -> bool:
    return name.lower().endswith(SIDECAR_SUFFIXES) or is_mask_name(name)


def _key(name: str) -> str:
    """WebDataset's: a file's name up to its first dot."""
    dot = name.find(".", name.rfind("/") + 2)
    return name if dot < 0 else name[:dot]


def _beginnings(name: str) -> Iterator[str]:
    """Of a.b.jpg, a.b and then a."""
    while name := name.rpartition(".")[0]:
        yield name


def group_samples(
    files: Sequence[str], notes: Notes, options: SourceOptions, one_image_each: bool
) -> Iterator[Sample]:
    """With `one_image_each`, 1.depth.png belongs to the sample of 1.jpg, and is passed over.

    That is, unless the options name `depth` or `depth.png` as a further image or a map.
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
) -> Iterator[Sample]:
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
            notes[Note.SHARED_FILES] += len(mains[key]) > 1
            yield Sample(name, companions[key], {})
        elif key and (one_image_each or chosen_field):
            notes[Note.UNUSED_FIELD] += 1
        else:
            yield Sample(name, {}, {})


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
    possible = set(map(_key, stems))
    keys = {key for name in names if not owner(name, stems) and (key := owner(name, possible))}
    stems = keys | {s for s in stems if not (_key(s) in keys and owner(f"{s}.jpg", keys))}
    companions: dict[str, dict[str, str]] = defaultdict(dict)
    for name in names:
        if stem := owner(name, stems):
            field, dot, suffix = name[len(stem) + 1 :].rpartition(".")
            companions[stem][MASK if is_mask_name(name) else field + dot + suffix.lower()] = name
    return dict(companions)


def _main_images(key: str, images: list[str], chosen_field: str | None) -> set[str]:
    for field in (chosen_field,) if chosen_field else ("", *_MAIN_FIELDS):
        wanted = f"{key}.{field}" if field else key
        if found := {name for name in images if wanted in (name, image_stem(name))}:
            return found
    return set() if chosen_field else set(images)


def with_unique_keys(members: Iterable[Member], notes: Notes) -> Iterator[Member]:
    """Shards that were joined may repeat a key. A sample's files lie together, so none is lost."""
    seen: set[str] = set()
    repeats = Counter[str]()
    for key, run in _runs(members):
        names = [member.name for member in run]
        is_sample = len(run) > 1 and any(is_image_name(n) and not is_mask_name(n) for n in names)
        if is_sample and any(map(is_companion, names)) and not seen.isdisjoint(names):
            repeats[key] += 1
            notes[Note.REPEATED_KEY] += 1
            unique = f"{key}~{repeats[key] + 1}"
            run = [replace(member, name=unique + member.name[len(key) :]) for member in run]
        seen.update(names)
        yield from run


def _runs(members: Iterable[Member]) -> Iterator[tuple[str, list[Member]]]:
    """Neighbours of one key, up to a repeated name."""
    for key, group in groupby(members, lambda member: _key(member.name)):
        run: dict[str, Member] = {}
        for member in group:
            if member.name in run:
                yield key, list(run.values())
                run = {}
            run[member.name] = member
        yield key, list(run.values())


class SampleReader:
    """Makes an item of a sample, with its text files as columns."""

    def __init__(self, tree: Tree, options: SourceOptions, has_own_labels: bool) -> None:
        self._tree, self._encoding = tree, options.encoding or "utf-8"
        self._further = options.further
        self.label_field = options.label_column or ("cls" if has_own_labels else None)

    def item(self, name: str, folder: str, sample: Sample, label: str | None, notes: Notes) -> Item:
        item = self._item(name, folder, sample, label, notes)
        if not self._further:
            return item
        names = {column: posixpath.join(folder, each) for column, each in sample.further.items()}
        files = self._in_one_go([posixpath.join(folder, sample.image), *names.values()])
        if not isinstance(item.content, Missing):
            item = replace(item, content=files[0])
        return with_further(
            item, dict.fromkeys(self._further) | dict(zip(names, files[1:], strict=True))
        )

    def _in_one_go(self, names: list[str]) -> list[File]:
        """Going back in a compressed tar starts it over, so the first read takes all in turn."""
        tree = self._tree
        if not (isinstance(tree, PackedTree) and tree.kind == "compressed tar"):
            return list(map(tree.file, names))
        waiting: dict[str, Any] = {}

        def read(name: str) -> Any:
            if name not in waiting:
                waiting.update((n, fetched(tree.file(n))) for n in sorted(names, key=tree.position))
            return waiting.pop(name)

        return [partial(read, name) for name in names]

    def _item(
        self, name: str, folder: str, sample: Sample, label: str | None, notes: Notes
    ) -> Item:
        item = Item(name, self._tree.file(posixpath.join(folder, sample.image)), label)
        if not sample.fields and not self.label_field:
            return item
        files = {f: self._tree.file(posixpath.join(folder, n)) for f, n in sample.fields.items()}
        mask = files.pop(MASK, None)
        try:
            columns = {f: self._text(sample.fields[f], file, notes) for f, file in files.items()}
            boxes = take_boxes(_box_record(columns))
            own = to_label(self._label(columns), name) if self.label_field else label
        except UnreadableError as error:
            return Item(name, Missing(str(error)))
        return Item(name, item.content, own, columns, mask, boxes)

    def _text(self, name: str, file: File, notes: Notes) -> str:
        data = fetched(file)
        if byte_count(data) > MAX_LINE:
            raise UnreadableError(f"{name} has over {MAX_LINE:,} bytes")
        if isinstance(data, Missing):
            raise UnreadableError(f"{name}: {data.reason}")
        try:
            raw = data.read() if isinstance(data, Span) else data
        except OSError as error:
            raise UnreadableError(f"{name}: {error.strerror}") from error
        if isinstance(data, Span):
            data.check_unchanged()
        assert isinstance(raw, bytes)
        text = raw.decode(self._encoding, "replace").removeprefix("\ufeff")
        note_encoding(notes, "text files beside images", self._encoding)
        notes[Note.REPLACED_BYTES] += "\ufffd" in text
        return text

    def _label(self, columns: dict[str, str]) -> object:
        """A whole file's text, or a key of a JSON file."""
        field = self.label_field or ""
        if field in columns or f".{field}" in SIDECAR_SUFFIXES:
            text = columns.pop(field, "").strip()
            return int(text) if re.fullmatch(r"-?[0-9]{1,18}", text) else text
        for name in columns:
            document = _parse(name, columns[name]) if name.endswith("json") else None
            if isinstance(document, dict) and field in document:
                return document[field]
        raise UnreadableError(f"it has no .json file with the key {field!r}")


def _parse(field: str, text: str) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        raise UnreadableError(f"its .{field} file is not JSON: {error}") from error


def _box_record(columns: dict[str, str]) -> dict[str, Any]:
    """From files of their own, or from a .json file that uses both of the archive's names."""
    if BOX_FIELDS[0] in columns:
        own = [field for field in BOX_FIELDS if field in columns]
        parsed = {field.removesuffix(".json"): _parse(field, columns.pop(field)) for field in own}
        return {"box_classes": None} | parsed
    if '"box_classes"' in columns.get("json", ""):
        document = _parse("json", columns["json"])
        return document if isinstance(document, dict) and "box_classes" in document else {}
    return {}
