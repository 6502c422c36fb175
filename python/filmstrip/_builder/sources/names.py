"""What the name of a file or folder says about it: its kind, or the split that it holds."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Sequence

from filmstrip._builder.items import MAX_NAME_BYTES
from filmstrip._builder.notes import Note, Notes
from filmstrip._errors import ArgumentError, BuildError

STAGING_SUFFIX = ".partial-build"
EXTRACTED_TABLE = "filmstrip.parquet"
"""What `extract` writes, where folders cannot say all that an archive holds."""

IMAGE_SUFFIXES = (
    *(".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".webp", ".tif", ".tiff", ".bmp", ".gif"),
    *(".avif", ".heic", ".heif", ".hif", ".ppm", ".pgm", ".pbm", ".pnm", ".jp2"),
)
KINDS = {
    "bundle": (".tar", ".tar.gz", ".tgz", ".tar.bz2", ".tar.xz", ".zip"),
    "parquet": (".parquet", ".pq"),
    "benzina": (".bzna", ".mp4"),
    "text": (".csv", ".tsv", ".txt"),
    "json": (".jsonl", ".ndjson"),
    "yolo": (".yaml", ".yml"),
}
SIDECAR_SUFFIXES = (".cls", ".txt", ".json", ".caption", ".xml")
_CLUTTER = ("thumbs.db", "desktop.ini", ".ds_store")
_CLUTTER_FOLDERS = ("__MACOSX", "__pycache__", "@eaDir", "$RECYCLE.BIN", "lost+found")

_SPLITS = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("val", "valid", "validation", "dev"), "val"),
    **dict.fromkeys(("test", "testing", "eval", "evaluation"), "test"),
    "trainval": "trainval",
}
_SPLIT_WORD = re.compile(rf"(?<![a-z])({'|'.join(_SPLITS)})(?![a-z])")
_SPLIT_NAME = re.compile(rf"({'|'.join(_SPLITS)})[ _-]?([0-9]*|set|data|images|imgs)")


def is_image_name(name: str) -> bool:
    return name.lower().endswith(IMAGE_SUFFIXES)


def image_stem(name: str) -> str:
    return name.rpartition(".")[0] if is_image_name(name) else name


def is_mask_name(name: str) -> bool:
    """Such as 0001.mask.png."""
    return is_image_name(name) and image_stem(name).endswith(".mask")


def is_companion(name: str) -> bool:
    """Whether a file may belong to the image beside it."""
    return name.lower().endswith(SIDECAR_SUFFIXES) or is_mask_name(name)


def sample_key(name: str) -> str:
    """WebDataset's: a file's name up to its first dot."""
    dot = name.find(".", name.rfind("/") + 2)
    return name if dot < 0 else name[:dot]


def plain_name(column: str) -> str:
    """A column's name without what people vary: "File Name" and "file_name" are both "filename"."""
    return re.sub(r"[\s_-]", "", unicodedata.normalize("NFC", column[:MAX_NAME_BYTES])).casefold()


def kind_of(name: str) -> str | None:
    return next((kind for kind, ends in KINDS.items() if name.lower().endswith(ends)), None)


def is_source_name(name: str) -> bool:
    return is_image_name(name) or kind_of(name) is not None


def is_clutter(name: str) -> bool:
    """Whether a file or folder is one that systems and tools leave about."""
    return (
        name in _CLUTTER_FOLDERS
        or name.lower() in _CLUTTER
        or name.endswith(STAGING_SUFFIX)
        or name.startswith("._")
        or (name.startswith(".") and name != ".." and not is_image_name(name))
    )


def note_passed_over(notes: Notes, name: str) -> None:
    if is_image_name(name):
        notes[Note.OUTSIDE_CLASSES] += 1
    else:
        notes[Note.NOT_IMAGE] += 1


def _split_word(name: str) -> str | None:
    match = _SPLIT_WORD.search(name.lower())
    return match[1] if match else None


def _split(name: str) -> str | None:
    return _SPLITS.get(_split_word(name) or "")


def are_splits(names: Sequence[str]) -> bool:
    """Such as train2017, or seg_train with seg_test and seg_pred. Not bus, car and train."""
    if names and all(_SPLIT_NAME.fullmatch(name.lower()) for name in names):
        return True
    kinds = list(filter(None, map(_split, names)))
    return len(set(kinds)) > 1 and 2 * len(kinds) >= len(names)


def choose_split(names: Sequence[str], split: str | None, title: str) -> str:
    """`val` also finds `valid`, `Validation` or `val2017`, if there is only one such."""
    listed = ", ".join(names)
    if split is None:
        raise BuildError(
            f"{title} is divided into splits ({listed}): pick one with --split (split=)"
        )
    if split in names:
        return split
    found = [name for name in names if name.lower() == split.lower()]
    found = found or [name for name in names if _split(name) == _SPLITS.get(split.lower(), split)]
    if len(found) != 1:
        raise ArgumentError(f"split must be one of those of {title} ({listed}), not {split!r}")
    return found[0]


def choose_shards(
    names: Sequence[str], split: str | None, title: str
) -> tuple[Sequence[str], str | None]:
    """The split's files, and None; or all of them and the split, if their names tell of none."""
    words = [_split_word(name) for name in names]
    found = sorted(set(filter(None, words)))
    is_divided = len(found) > 1 and 2 * sum(map(bool, words)) >= len(words)
    if is_divided and split is None:
        raise BuildError(
            f"{title} holds several splits ({', '.join(found)}): pick one with --split (split=)"
        )
    may_hold_splits = len(names) == 1 and kind_of(names[0]) == "bundle"
    if split is None or may_hold_splits or not (is_divided or all(words)):
        return names, split
    chosen = choose_split(found, split, title)
    return [name for name, word in zip(names, words, strict=True) if word == chosen], None
