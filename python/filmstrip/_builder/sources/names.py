"""What a file's name says about it."""

from __future__ import annotations

from filmstrip._builder.notes import Note, Notes

STAGING_SUFFIX = ".partial-build"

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
SIDECAR_SUFFIXES = (".cls", ".txt", ".json", ".caption")
_CLUTTER = ("thumbs.db", "desktop.ini", ".ds_store")
_CLUTTER_FOLDERS = ("__MACOSX", "__pycache__", "@eaDir", "$RECYCLE.BIN", "lost+found")


def is_image_name(name: str) -> bool:
    return name.lower().endswith(IMAGE_SUFFIXES)


def image_stem(name: str) -> str:
    return name.rpartition(".")[0] if is_image_name(name) else name


def is_mask_name(name: str) -> bool:
    """Such as 0001.mask.png."""
    return is_image_name(name) and image_stem(name).endswith(".mask")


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
