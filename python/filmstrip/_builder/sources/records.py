"""What tables and Python's dicts share: which column is the image, and which the label."""

from __future__ import annotations

import math
import os
import posixpath
import re
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from filmstrip._builder.items import Label, Missing, Span, whole_file
from filmstrip._errors import BuildError

_IMAGE_COLUMNS = (
    *("path", "filepath", "imagepath", "imgpath", "filename", "file"),
    *("image", "img", "jpg", "png", "imagename", "imagefile"),
)
_LABEL_COLUMNS = ("label", "class", "classname", "category", "target", "cls", "finelabel")


@dataclass(frozen=True)
class SourceOptions:
    path_column: str | None = None
    label_column: str | None = None
    root: Path | None = None
    split: str | None = None

    def find_image_column(self, names: Iterable[str]) -> str | None:
        return _find(list(names), self.path_column, _IMAGE_COLUMNS)

    def choose_columns(self, names: Iterable[str], title: str) -> tuple[str, str | None]:
        """The column of images or their paths, and that of the labels."""
        names = list(names)
        image, label = (
            self.find_image_column(names),
            _find(names, self.label_column, _LABEL_COLUMNS),
        )
        listed = ", ".join(repr(name[:40]) for name in names[:20])
        if image is None:
            raise BuildError(
                f"{title} has no column {self.path_column or 'path'!r}: name the column of images "
                f"with --path-column (path_column=). It has {listed}"
            )
        if label is None and self.label_column is not None:
            raise BuildError(f"{title} has no column {self.label_column!r}. It has {listed}")
        return image, label


def _find(names: list[str], given: str | None, usual: tuple[str, ...]) -> str | None:
    """Takes "File Name" for "file_name"."""
    if given in names:
        return given
    plain = {_plain(name): name for name in reversed(names)}
    wanted = usual if given is None else (_plain(given),)
    return next((plain[name] for name in wanted if name in plain), None)


def _plain(name: str) -> str:
    return re.sub(r"[\s_-]", "", unicodedata.normalize("NFC", name)).casefold()


def to_label(value: object, where: str) -> Label:
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, str):
        return unicodedata.normalize("NFC", value.strip()) or None
    if value is None or value == -1 or (isinstance(value, float) and math.isnan(value)):
        return None
    if isinstance(value, int) or (isinstance(value, float) and value.is_integer()):
        return int(value)
    raise BuildError(
        f"{where} has the label {value!r:.60}, and a label is a class's name or an integer. "
        "Give other targets a column of another name"
    )


def listed_file(written: object, folder: Path, where: str) -> tuple[str, Span | Missing]:
    """The name and content of a path in a manifest, which may have been typed on another system."""
    if not isinstance(written, str) or not written.strip():
        return where, Missing(f"its path is {'empty' if not written else repr(written)}")
    name = posixpath.normpath(written.strip().replace("\\", "/"))
    spellings = (written, name, *(unicodedata.normalize(form, name) for form in ("NFC", "NFD")))
    for spelling in spellings:
        if isinstance(content := whole_file(os.path.join(folder, spelling)), Span):
            return posixpath.normpath(spelling), content
    return name, Missing(
        f"{where} lists it, but {os.path.join(folder, name)[:300]} is not a file "
        "(paths start from the manifest's folder, or from --root)"
    )
