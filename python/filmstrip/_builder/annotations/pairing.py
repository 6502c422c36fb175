"""Finds each image's mask in a folder of masks."""

from __future__ import annotations

import posixpath
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from filmstrip._builder.items import Item, Missing, Source, Span, whole_file
from filmstrip._builder.notes import Note, Notes
from filmstrip._builder.options import as_path
from filmstrip._builder.sources.names import image_stem
from filmstrip._errors import ArgumentError, BuildError

_FORMATS = (".png", ".PNG", ".tif", ".tiff", ".TIF", ".TIFF", ".bmp", ".BMP", ".gif", ".GIF")


@dataclass(frozen=True)
class MaskFolder:
    folder: Path
    image_suffix: str
    mask_suffix: str

    @classmethod
    def of(cls, masks: object, image_suffix: object, mask_suffix: object) -> MaskFolder | None:
        for name, suffix in {"image_suffix": image_suffix, "mask_suffix": mask_suffix}.items():
            if suffix is not None and (masks is None or not isinstance(suffix, str)):
                raise ArgumentError(f"{name} is text that pairs images with a folder of --masks")
        if masks is None:
            return None
        if not (folder := as_path("masks", masks)).is_dir():
            raise BuildError(f"there is no folder of masks at {folder}")
        return cls(folder, str(image_suffix or ""), str(mask_suffix or ""))

    def annotate(self, source: Source) -> Source:
        return replace(source, items=lambda notes: self._items(source, notes), item_at=None)

    def _items(self, source: Source, notes: Notes) -> Iterator[Item]:
        owners: dict[str, str] = {}
        for item in source.items(notes):
            if isinstance(item.content, Missing):
                yield item
            elif self.mask_suffix and self._is_mask(item):
                notes[Note.MASK_AMONG_IMAGES] += 1
            elif isinstance(mask := self._find(item.name), Missing):
                yield replace(item, content=mask)
            elif mask == item.content:
                raise BuildError(
                    f"{mask.path} is both image and mask: name the images' own folder, or tell "
                    "masks apart with --mask-suffix (mask_suffix=)"
                )
            elif owners.setdefault(mask.path, item.name) != item.name:
                raise BuildError(
                    f"{mask.path} would be the mask of both {owners[mask.path]} and {item.name}: "
                    "give each image its own, in folders named like those of the images"
                )
            else:
                yield replace(item, mask=mask)

    def _is_mask(self, item: Item) -> bool:
        return (
            image_stem(item.name).endswith(self.mask_suffix)
            and isinstance(item.content, Span)
            and Path(item.content.path).parent.resolve().is_relative_to(self.folder.resolve())
        )

    def _find(self, name: str) -> Span | Missing:
        """Tries the image's whole name, then the name less one leading folder after another."""
        stem = posixpath.splitext(name)[0].removesuffix(self.image_suffix) + self.mask_suffix
        parts = [part for part in stem.split("/") if part not in ("", "..")]
        for start in range(len(parts)):
            for suffix in _FORMATS:
                found = whole_file(f"{self.folder.joinpath(*parts[start:])}{suffix}")
                if isinstance(found, Span):
                    return found
        return Missing(
            f"it has no mask, such as {self.folder.joinpath(*parts)}.png (if their names end "
            "differently, see --image-suffix and --mask-suffix)"
        )
