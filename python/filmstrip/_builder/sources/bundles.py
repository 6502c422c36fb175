"""Tar and zip files as sources: class folders, WebDataset shards, and ImageNet's tar of tars."""

from __future__ import annotations

import json
import posixpath
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from filmstrip._builder.items import Item, Label, Missing, Notes, Source, whole_file
from filmstrip._builder.sources.containers import Container, Member, open_container
from filmstrip._builder.sources.names import (
    image_folder_order,
    is_clutter,
    is_image_name,
    kind_of,
    note_passed_over,
)
from filmstrip._builder.sources.records import to_label
from filmstrip._errors import BuildError

_SIDECARS = ("cls", "txt", "json")
_WORDNET_ID = re.compile(r"n[0-9]{8}")


def open_bundles(title: str, paths: Sequence[Path], label_column: str | None) -> Source:
    def items(notes: Notes) -> Iterator[Item]:
        for path in paths:
            content = whole_file(path)
            if isinstance(content, Missing):
                raise BuildError(f"cannot read {path}: {content.reason}")
            # Each of several bundles may well hold one class's folder and nothing else.
            reader = _Reader(notes, label_column, unwraps=len(paths) == 1)
            yield from reader.read(Member(str(path), content), nested=False)

    return Source(title, items)


class _Reader:
    def __init__(self, notes: Notes, label_column: str | None, unwraps: bool) -> None:
        self._notes, self._label_column, self._unwraps = notes, label_column, unwraps

    def read(self, bundle: Member, nested: bool) -> Iterator[Item]:
        stem = posixpath.basename(bundle.name).partition(".")[0]
        with open_container(bundle) as container:
            members = self._without_clutter(container.members)
            images = [member for member in members if is_image_name(member.name)]
            inner = [member for member in members if kind_of(member.name) == "bundle"]
            if inner and not images and not nested:
                self._note_unused(members, inner)
                for member in _ordered(inner, container):
                    yield from self.read(member, nested=True)
            elif _is_webdataset(members, images):
                yield from self._samples(members, images)
            else:
                self._note_unused(members, images)
                own_class = nested or _WORDNET_ID.fullmatch(stem)
                yield from self._files(images, container, stem if own_class else None)

    def _without_clutter(self, members: list[Member]) -> list[Member]:
        kept = []
        for member in members:
            if any(map(is_clutter, member.name.split("/"))):
                note_passed_over(self._notes, member.name)
            else:
                kept.append(member)
        return kept

    def _note_unused(self, members: list[Member], used: list[Member]) -> None:
        for name in {member.name for member in members} - {member.name for member in used}:
            note_passed_over(self._notes, name)

    def _files(
        self, images: list[Member], container: Container, label: str | None
    ) -> Iterator[Item]:
        """As the folder would be read that the bundle unpacks to."""
        wrapper = _wrapper(images, self._unwraps or label is not None)
        images = [Member(image.name.removeprefix(wrapper), image.content) for image in images]
        has_classes = any("/" in image.name for image in images)
        for image in _ordered(images, container):
            if label is not None:
                yield Item(f"{label}/{image.name}", image.content, label)
            elif not has_classes:
                yield Item(image.name, image.content)
            elif "/" in image.name:
                yield Item(image.name, image.content, image.name.partition("/")[0])
            else:
                note_passed_over(self._notes, image.name)

    def _samples(self, members: list[Member], images: list[Member]) -> Iterator[Item]:
        """WebDataset's: the files of a sample differ only in their suffix."""
        stems = {_stem(image.name) for image in images}
        texts: dict[str, dict[str, str]] = {}
        for member in members:  # in one sweep, as going back in a compressed tar starts it over
            stem, _, suffix = member.name.rpartition(".")
            if suffix in _SIDECARS and stem in stems:
                texts.setdefault(stem, {})[suffix] = member.read().decode(errors="replace")
            elif not is_image_name(member.name):
                note_passed_over(self._notes, member.name)
        for image in images:
            stem = _stem(image.name)
            if stem not in texts and _stem(stem) in texts:  # such as 0001.depth.png
                self._notes["further images of a WebDataset sample, passed over"] += 1
                continue
            columns = dict(texts.get(stem, {}))
            yield Item(image.name, image.content, self._label(image.name, columns), columns)

    def _label(self, name: str, columns: dict[str, str]) -> Label:
        key = self._label_column or "cls"
        if key in _SIDECARS:
            text = columns.pop(key, "").strip()
            return to_label(int(text) if re.fullmatch(r"-?[0-9]+", text) else text, name)
        try:
            return to_label(json.loads(columns["json"])[key], name)
        except (KeyError, TypeError, ValueError):
            raise BuildError(f"{name} has no .json file with the key {key!r}") from None


def _stem(name: str) -> str:
    return posixpath.splitext(name)[0]


def _is_webdataset(members: list[Member], images: list[Member]) -> bool:
    """Class folders with a caption beside each image are still class folders."""
    stems = {_stem(image.name) for image in images}
    sidecars = {
        suffix
        for stem, _, suffix in (member.name.rpartition(".") for member in members)
        if stem in stems and suffix in _SIDECARS
    }
    one_folder = len(set(map(posixpath.dirname, stems))) == 1
    return "cls" in sidecars or (bool(sidecars) and one_folder)


def _wrapper(images: list[Member], even_a_class: bool) -> str:
    """The folders that all images lie in, as after `tar cf photos.tar data/photos`."""
    folders = {posixpath.dirname(image.name) for image in images}
    shared = posixpath.commonpath(folders) if folders else ""
    if len(folders) == 1 and not even_a_class:
        shared = posixpath.dirname(shared)
    return f"{shared}/" if shared else ""


def _ordered(members: list[Member], container: Container) -> list[Member]:
    if not container.seekable:
        return members
    return sorted(members, key=lambda member: image_folder_order(member.name))
