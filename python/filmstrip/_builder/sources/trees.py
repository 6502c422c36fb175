"""A tree of folders and files, on disk or inside a tar or zip file."""

from __future__ import annotations

import heapq
import os
import posixpath
import unicodedata
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from enum import Enum, auto
from functools import lru_cache
from itertools import accumulate
from pathlib import Path

from filmstrip._builder.items import File, Missing, Span, whole_file
from filmstrip._builder.notes import Note, Notes
from filmstrip._builder.options import Options
from filmstrip._builder.sources.names import STAGING_SUFFIX, is_clutter, is_image_name
from filmstrip._errors import BuildError


class Tree(ABC):
    """Folders and files. Their names are paths from the root, which is the folder ""."""

    def __init__(self, root: str) -> None:
        self.root = root
        self._stems: dict[str, dict[str, list[str]]] = {}

    @abstractmethod
    def file(self, name: str) -> File: ...

    @abstractmethod
    def has_file(self, name: str) -> bool: ...

    @abstractmethod
    def has_folder(self, name: str) -> bool: ...

    @abstractmethod
    def _entries(self, folder: str, notes: Notes) -> tuple[Iterable[str], Iterable[str]]: ...

    def path(self, name: str) -> str:
        """For messages."""
        return str(Path(self.root, name))

    def contents(self, folder: str, notes: Notes | None = None) -> tuple[list[str], list[str]]:
        """The sorted names of the folders in it, and of its files, without the clutter."""
        notes = Notes() if notes is None else notes
        folders, files = self._entries(folder, notes)
        return _without_clutter(folders, notes), _without_clutter(files, notes)

    def walk(self, top: str, notes: Notes | None = None) -> Iterator[tuple[str, list[str]]]:
        """Each folder and its files, in ImageFolder's order: sorted by the whole path."""
        waiting = [top]
        while waiting:
            folder = heapq.heappop(waiting)
            folders, files = self.contents(folder, notes)
            yield folder, files
            for name in folders:
                heapq.heappush(waiting, posixpath.join(folder, name))

    def names(self, top: str) -> Iterator[str]:
        return (posixpath.join(at, name) for at, files in self.walk(top) for name in files)

    def folders_of_images(self, top: str) -> list[str]:
        """Those of its folders that have an image, at any depth."""
        return [
            name
            for name in self.contents(top)[0]
            if any(map(is_image_name, self.names(posixpath.join(top, name))))
        ]

    def images_of_stem(self, stem: str) -> list[str]:
        """The file names of the images that are called this, but for their suffix."""
        folder, name = posixpath.split(stem)
        if folder not in self._stems and self.has_folder(folder):
            self._stems[folder] = {}
            for file in filter(is_image_name, self.contents(folder)[1]):
                self._stems[folder].setdefault(file.rpartition(".")[0], []).append(file)
        return self._stems.get(folder, {}).get(name, [])


def _without_clutter(names: Iterable[str], notes: Notes) -> list[str]:
    kept = []
    for name in names:
        if not is_clutter(name):
            kept.append(name)
        elif not name.endswith(STAGING_SUFFIX):
            notes[Note.CLUTTER] += 1
    return sorted(kept)


class DiskTree(Tree):
    """A tree on disk. It lists a folder only when asked, so memory does not grow with the tree."""

    def __init__(self, root: str | os.PathLike[str]) -> None:
        super().__init__(os.fspath(root))
        self._identity = lru_cache(4096)(self._read_identity)

    def file(self, name: str) -> Span | Missing:
        return whole_file(os.path.join(self.root, name))

    def has_file(self, name: str) -> bool:
        return os.path.isfile(os.path.join(self.root, name))

    def has_folder(self, name: str) -> bool:
        return os.path.isdir(self.path(name))

    def _entries(self, folder: str, notes: Notes) -> tuple[list[str], list[str]]:
        folders: list[str] = []
        files: list[str] = []
        try:
            with os.scandir(self.path(folder)) as entries:
                for entry in entries:
                    is_folder = os.path.isdir(entry) if entry.is_symlink() else entry.is_dir()
                    (folders if is_folder else files).append(entry.name)
            above = set(map(self._identity, _ancestors(folder))) if folders else ()
            onward = [
                name
                for name in folders
                if self._identity(posixpath.join(folder, name)) not in above
            ]
        except OSError as error:
            raise BuildError(f"cannot list {self.path(folder)}: {error.strerror}") from error
        notes[Note.LINK_CIRCLE] += len(folders) - len(onward)
        return onward, files

    def _read_identity(self, folder: str) -> tuple[int, int]:
        status = os.stat(os.path.join(self.root, folder))
        return status.st_dev, status.st_ino


def _ancestors(folder: str) -> Iterator[str]:
    """The root, and each folder on the way down to this one."""
    return accumulate(filter(None, folder.split("/")), posixpath.join, initial="")


class Packing(Enum):
    ZIP = auto()
    TAR = auto()
    COMPRESSED_TAR = auto()


@dataclass(frozen=True, slots=True)
class Member:
    """A file in a tar or zip file."""

    name: str
    content: File
    position: int  # in the order of storage


class PackedTree(Tree):
    """The folder that a tar or zip file unpacks to: of two files of one name, the later stays."""

    def __init__(
        self,
        root: str,
        members: Iterable[Member],
        folders: Iterable[str],
        kind: Packing,
        notes: Notes,
    ) -> None:
        super().__init__(root)
        self.kind = kind
        self._members: dict[str, Member] = {}
        self._folders: dict[str, set[str]] = {"": set()}
        self._files: dict[str, list[str]] = defaultdict(list)
        for member in members:
            if member.name in self._members:
                notes[Note.REPLACED_FILE] += 1
            else:
                folder, _, name = member.name.rpartition("/")
                self._files[folder].append(name)
            self._members[member.name] = member
        for folder in (*folders, *self._files):
            self._add_folder(folder)

    def _add_folder(self, folder: str) -> None:
        self._folders.setdefault(folder, set())
        while folder:
            folder, _, name = folder.rpartition("/")
            if name in (inside := self._folders.setdefault(folder, set())):
                break
            inside.add(name)

    def position(self, name: str) -> int:
        member = self._members.get(_normal(name))
        return -1 if member is None else member.position

    def file(self, name: str) -> File:
        member = self._members.get(_normal(name))
        return Missing("there is no such file") if member is None else member.content

    def has_file(self, name: str) -> bool:
        return _normal(name) in self._members

    def has_folder(self, name: str) -> bool:
        return _normal(name) in self._folders

    def _entries(self, folder: str, notes: Notes) -> tuple[Iterable[str], Iterable[str]]:
        folder = _normal(folder)
        return self._folders[folder], self._files.get(folder, ())


def _normal(name: str) -> str:
    name = posixpath.normpath(name)
    return "" if name == "." else name


@dataclass(frozen=True)
class Folder:
    """Where a manifest's paths start from."""

    tree: Tree
    name: str = ""

    @classmethod
    def of(cls, manifest: Path, options: Options) -> Folder:
        return cls(DiskTree(options.root or manifest.parent))

    def has(self, written: str) -> bool:
        return not isinstance(self.find(written, "")[1], Missing)

    def find(self, written: object, where: str) -> tuple[str, File]:
        """The name and content of a path, which may lack its suffix or come from another system."""
        written = str(written) if type(written) is int else written
        if not isinstance(written, str) or not written.strip():
            return where, Missing(f"its path is {'empty' if not written else repr(written)[:60]}")
        name = posixpath.normpath(written.strip().replace("\\", "/"))
        spellings = (written, name, *(unicodedata.normalize(form, name) for form in ("NFC", "NFD")))
        for spelling in spellings:
            if not isinstance(file := self.tree.file(posixpath.join(self.name, spelling)), Missing):
                return posixpath.normpath(spelling), file
        for spelling in () if is_image_name(name) else spellings[1:]:
            match self.tree.images_of_stem(posixpath.join(self.name, spelling)):
                case [only]:
                    found = posixpath.join(posixpath.dirname(spelling), only)
                    return found, self.tree.file(posixpath.join(self.name, found))
                case [one, another, *_]:
                    return name, Missing(f"{where} could mean {one} or {another}: add its suffix")
        return name, Missing(
            f"{where} lists it, but {self.tree.path(posixpath.join(self.name, name))[:300]} is not "
            "a file (paths start from the manifest's folder; or give it as the source, with --root)"
        )
