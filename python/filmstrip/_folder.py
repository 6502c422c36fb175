"""`ImageFolder`: a folder of classes, through an archive that it builds and keeps up to date.

Each folder has a place in the cache. An archive there is named by two hashes: one of the folder's
image files, and one of the files and options that it was built from. So datasets that choose
different files of one folder keep their archives side by side, until the folder changes.
"""

from __future__ import annotations

import hashlib
import os
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import fields
from functools import partial
from pathlib import Path
from typing import Any

from PIL import Image

from filmstrip import _core
from filmstrip._archive.remote.cache import cache_folder, digest, locked
from filmstrip._builder.building import build
from filmstrip._builder.items import Item, Source, printable, whole_file
from filmstrip._builder.notes import Notes
from filmstrip._builder.options import PIXELS, Options, as_path
from filmstrip._errors import (
    ArchiveNotFoundError,
    ArgumentError,
    BuildError,
    counted,
    escaped,
    warn,
)
from filmstrip._loader.dataset import Dataset

_EXTENSIONS = (".jpg", ".jpeg", ".png", ".ppm", ".bmp", ".pgm", ".tif", ".tiff", ".webp")
_BUILD_OPTIONS = {
    *(option.name for option in fields(Options) if option.metadata["group"] == PIXELS),
    *("on_error", "workers", "scheduler", "force", "progress"),
}


class ImageFolder(Dataset):
    """torchvision's `ImageFolder`, for `filmstrip.DataLoader`.

    It builds an archive of the folder at first use, under `$FILMSTRIP_CACHE`, and again whenever
    files were added, removed or changed. It never writes into the folder. Its classes, ids, order
    and paths are torchvision's.

    Args:
        root: A folder with a folder of images for each class.
        transform: As for `Dataset`.
        target_transform: As for `Dataset`.
        loader: Only torchvision's default, since filmstrip decodes the files itself.
        is_valid_file: Chooses files by their paths, in place of their suffixes.
        allow_empty: Whether a class may have no images.
        columns: As for `Dataset`.
        mode: As for `Dataset`.
        build_options: Those of `build` that decide pixels or how it runs, such as `size`,
            `lossless` and `on_error`. `exif` is "ignore" by default, as in torchvision.

    Attributes:
        root: The folder.
        filename: The archive's path.
    """

    __module__ = "filmstrip"
    extensions = _EXTENSIONS
    root: Any

    def __init__(
        self,
        root: str | os.PathLike[str],
        transform: Callable[..., Any] | None = None,
        target_transform: Callable[[Any], Any] | None = None,
        loader: Callable[[str], Any] | None = None,
        is_valid_file: Callable[[str], bool] | None = None,
        allow_empty: bool = False,
        *,
        columns: Sequence[str] | Mapping[Any, str] = ("label",),
        mode: str | None = None,
        **build_options: Any,
    ) -> None:
        self._refuse_unusable(loader, build_options)
        as_path("root", root)
        folder = os.path.expanduser(root)
        self.root = given = folder if isinstance(root, str) else root  # as torchvision keeps it
        classes, class_to_idx = self.find_classes(folder)
        listing = _Listing(folder, class_to_idx, is_valid_file)
        if not allow_empty and (empty := listing.empty_classes):
            raise ArchiveNotFoundError(
                f"{folder} has no image in the classes {escaped(', '.join(empty))}: remove those "
                f"folders, or pass allow_empty=True. Images end in {', '.join(_EXTENSIONS)}"
            )
        archive = _archive_of(listing, {"exif": "ignore"} | build_options)
        super().__init__(archive, transform, target_transform, columns, mode=mode)
        self.root, self.classes, self.class_to_idx = given, classes, class_to_idx
        self._undecodable = listing.undecodable_names()
        if skipped := len(listing) - len(self):
            warn(f"{counted(skipped, 'unreadable image')} of {folder} left out, as on_error asks")

    def find_classes(self, directory: str) -> tuple[list[str], dict[str, int]]:
        """The class folders' names, and each one's id. A subclass may override it."""
        if not (classes := _folders_in(directory)):
            raise ArchiveNotFoundError(f"there is no class folder in {directory}")
        return classes, {name: number for number, name in enumerate(classes)}

    @staticmethod
    def loader(path: str) -> Image.Image:
        """Reads one of the folder's own files, for code that wants it. Items never come from it."""
        with Image.open(path) as image:
            return image.convert("RGB")

    def __setattr__(self, name: str, value: Any) -> None:
        if name == "loader" and type(self).__getitem__ is Dataset.__getitem__:
            self._refuse_unusable(value, {})
        super().__setattr__(name, value)

    def _paths(self) -> list[str]:
        start = os.path.join(os.path.expanduser(self.root), "")
        return [start + self._undecodable.get(name, name) for name in self._names()]

    def _refuse_unusable(self, loader: object, build_options: Mapping[str, Any]) -> None:
        theirs = sys.modules.get("torchvision.datasets.folder")
        if loader not in (None, *((theirs.default_loader, theirs.pil_loader) if theirs else ())):
            raise ArgumentError(
                "loader cannot be honoured, because filmstrip decodes the files itself. For grey "
                "images, pass mode='L'. Otherwise give filmstrip.build the images that it loads"
            )
        if hasattr(self, "make_dataset"):
            raise ArgumentError(
                f"{type(self).__name__}.make_dataset cannot be honoured: choose files with "
                "is_valid_file or subset(), and classes with find_classes"
            )
        if unusable := sorted(build_options.keys() - _BUILD_OPTIONS):
            raise ArgumentError(
                f"ImageFolder takes no {unusable[0]}=. For other sources and options, use "
                "filmstrip.build and filmstrip.Dataset"
            )


class _Listing:
    """A folder's images, in torchvision's order.

    Attributes:
        stamp: A hash of their names, sizes and times.
    """

    def __init__(
        self,
        root: str,
        class_to_idx: Mapping[str, int],
        is_valid_file: Callable[[str], bool] | None = None,
    ) -> None:
        self.root, self.class_to_idx, self._is_filtered = root, class_to_idx, bool(is_valid_file)
        self._folders: list[tuple[str, str, list[str]]] = []  # class, path from the root, files
        stamp, start = hashlib.sha256(), len(os.path.join(root, ""))
        for name in sorted(class_to_idx):
            for folder, _, files in sorted(os.walk(os.path.join(root, name), followlinks=True)):
                if is_valid_file is None:
                    files = [file for file in files if file.lower().endswith(_EXTENSIONS)]
                else:
                    files = [file for file in files if is_valid_file(os.path.join(folder, file))]
                if files:
                    files.sort()
                    self._folders.append((name, folder[start:], files))
                    stamp.update(os.fsencode(f"\0{folder[start:]}\0") + _stamp(folder, files))
        self.stamp = stamp.hexdigest()[:32]

    def __len__(self) -> int:
        return sum(len(files) for _, _, files in self._folders)

    @property
    def empty_classes(self) -> list[str]:
        return sorted(self.class_to_idx.keys() - {name for name, _, _ in self._folders})

    def folder_stamp(self) -> tuple[str, str]:
        """The narrowest kind of files that takes these in, and the stamp of all such files."""
        every_class = dict.fromkeys(_folders_in(self.root), 0)
        files = (file for _, _, files in self._folders for file in files)
        if self._is_filtered and not all(file.lower().endswith(_EXTENSIONS) for file in files):
            return "files", _Listing(self.root, every_class, lambda path: True).stamp
        if self._is_filtered or self.class_to_idx.keys() != every_class.keys():
            return "images", _Listing(self.root, every_class).stamp
        return "images", self.stamp

    def undecodable_names(self) -> dict[str, str]:
        """The names that are not UTF-8, by how an archive spells them."""
        odd = (each for each in self._folders if not "".join([each[1], *each[2]]).isascii())
        names = (os.path.join(folder, file) for _, folder, files in odd for file in files)
        return {printable(name): name for name in names if printable(name) != name}

    def source(self) -> Source:
        """A subclass's `find_classes` may give several folders one id, and leave ids unused."""
        names = {number: name for name, number in reversed(list(self.class_to_idx.items()))}
        if not all(isinstance(number, int) and number >= 0 for number in names):
            raise ArgumentError("find_classes must give ids that are integers, from 0 up")
        classes = tuple(names.get(number, f"/{number}") for number in range(max(names) + 1))

        def items(notes: Notes) -> Iterator[Item]:
            for name, folder, files in self._folders:
                for path in map(partial(os.path.join, folder), files):
                    content = whole_file(os.path.join(self.root, path))
                    yield Item(path, content, classes[self.class_to_idx[name]])

        return Source(self.root, items, classes)


def _folders_in(root: str) -> list[str]:
    try:
        with os.scandir(root) as entries:
            return sorted(entry.name for entry in entries if entry.is_dir())
    except (FileNotFoundError, NotADirectoryError):
        raise ArchiveNotFoundError(
            f"there is no folder at {root}. An archive opens with filmstrip.Dataset"
        ) from None


def _stamp(folder: str, files: Sequence[str]) -> bytes:
    """Their names, sizes and times. Replacing a file changes this, even if it keeps its date."""
    names, descriptor = os.fsencode("\0".join(files)), os.open(folder, os.O_RDONLY)
    try:
        return names + _core.sizes_and_times(descriptor, names)
    finally:
        os.close(descriptor)


def _archive_of(listing: _Listing, keywords: Mapping[str, Any]) -> Path:
    """Finds the archive of these files, or else builds it, unless another process does so first."""
    options, root = Options(**keywords), Path(listing.root).resolve()
    kind, folder_stamp = listing.folder_stamp()
    home = cache_folder() / "folders" / digest((str(root), kind))
    if home.resolve().is_relative_to(root):
        raise ArgumentError(f"the cache, {home}, lies in {root}: set FILMSTRIP_CACHE to elsewhere")
    recipe = digest((options.recorded(), options.on_error, dict(listing.class_to_idx)))
    archive = home / f"{folder_stamp}-{digest((listing.stamp, recipe))}.arrow"
    if archive.exists() and not options.force:
        return archive

    def say(text: str) -> None:
        if options.progress:
            print(escaped(f"filmstrip: {text}"), file=sys.stderr, flush=True)

    waiting = partial(say, f"waiting for another process, which is building an archive of {root}")
    try:
        with locked(home / "lock", waiting):
            if options.force or not archive.exists():
                for older in home.glob("*-*.arrow"):
                    if not older.name.startswith(folder_stamp):
                        older.unlink()
                say(f"building an archive of {counted(len(listing), 'image')} of {root}: {archive}")
                # Under this name, a stopped build carries on even if some files change meanwhile.
                unfinished = home / f"{recipe}.arrow"
                build(listing.source(), unfinished, **{**keywords, "force": True})
                unfinished.replace(archive)
    except OSError as error:
        raise BuildError(
            f"cannot write in {home}: {error.strerror or error}. See FILMSTRIP_CACHE"
        ) from error
    return archive
