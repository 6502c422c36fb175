"""The remarks that a build makes on its way. They become sentences only when they are shown."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from enum import Enum, unique
from typing import Any

from filmstrip._errors import escaped, warn

VALUE_RANGE = "--value-range (value_range=)"


@unique
class Note(Enum):
    """A kind of remark. Its text follows a count, and has a `{}` for each of its details."""

    # Files
    CLUTTER = "system files and hidden folders, passed over"
    LINK_CIRCLE = "symbolic links that lead in a circle, passed over"
    NOT_IMAGE = "files not named as images, passed over"
    OUTSIDE_CLASSES = "images outside the class folders, passed over"
    REPLACED_FILE = "files replaced by a later one of the same name, as when unpacking"
    REPEATED_KEY = "samples with a repeated key, which got a number, as in 0007~2.jpg"
    UNUSED_FIELD = "further images of a WebDataset sample, passed over"
    NO_FIRST_IMAGE = "further images or maps without a first image, passed over"
    UNLISTED = "images that {} does not list, passed over"

    # Labels
    NO_LABEL = "without a label"
    EMPTY_CLASS = "class folders without images, which keep their ids"
    WRAPPER = "folder around all the images, {}, not taken for a class"
    MISSING_CLASSES = "classes of {} missing here, so ids may differ: see --classes-from"
    UNREAD_MANIFEST = "{} not read, as it has no column of paths: see --path-column"
    UNREAD_TABLES = (
        "files that may hold labels ({}): make a manifest or data.yaml the source, or see --coco "
        "and --voc"
    )
    SAME_NAMES = "folders with the same names in them ({}), taken for classes and not for pairs"
    JOINED_NAMES = "classes named like several others, such as {!r:.60}: see --multi-label"
    ALIKE_NAMES = "names, such as {!r:.60}, that stand for several classes by their letter case"
    NEW_CLASSES = "new classes, such as {!r:.60}, whose class ids follow the others"

    # Tables
    NO_LABEL_COLUMN = "table without a column of labels: see --label-column and --multi-label"
    LABELS_AS_NAMES = "column of labels read as names, not ids, since {!r:.40} is no integer"
    KEPT_AS_TEXT = "column {!r} kept as text, as written"
    RENAMED_COLUMN = "column {!r} stored as {!r}"

    # Annotations
    MASK_AMONG_IMAGES = "masks among the images, not stored as images"
    CROWD = "crowd regions, left out of the boxes"
    NO_OUTLINE = "objects without a segmentation, whose masks are empty"
    NO_BOX_FILE = "without a file of labels, and so without boxes"
    ALL_CROWDS = "objects, all marked iscrowd, taken for ordinary ones"
    NO_GEOMETRY = "COCO annotations without a bbox, a segmentation or keypoints, passed over"
    WHOLE_IMAGE = "objects with keypoints and no box, whose box is the whole image"
    BOX_OUTSIDE = "boxes that end well outside their image: see --box-format (box_format=)"
    OUTLINE_AS_BOX = "YOLO outlines, of which only the box is kept"
    UNREAD_PARTS = "parts of Pascal VOC objects, such as hands, left out"
    UNREAD_SIDECAR = ".{} files that look like annotations, kept as text that does not move"
    UNMOVED = "column {!r} that looks like annotations, kept as it is: it does not move"
    ALPHA_MASK = "masks drawn in alpha alone, stored as 1 where they are opaque and 0 elsewhere"

    # Pixels
    SHRUNK = "shrunk"
    TURNED = "turned upright by their EXIF orientation, which ImageFolder ignores"
    GREY = "grey, which load with one channel: see Dataset's mode="
    DROPPED_ALPHA = "with transparency, which is dropped as by ImageFolder: see --background"
    BLANK = "left blank, as only their transparency held a picture: see --background (background=)"
    DROPPED_PAGES = "further pages or frames of a file, left out"
    DEEP = "of more than 8 bits, scaled to 8"
    BLACK = f"nearly black, as they use a sixteenth of their range or less: see {VALUE_RANGE}"
    DIM = f"dim, as they use a quarter of their range or less: see {VALUE_RANGE}"
    CLIPPED = "with values outside the value range, which became black or white"


# These say that data was changed or left out, or may have been misread.
_WARNINGS = {
    *(Note.NOT_IMAGE, Note.OUTSIDE_CLASSES, Note.REPLACED_FILE, Note.UNUSED_FIELD, Note.UNLISTED),
    *(Note.NO_FIRST_IMAGE, Note.MISSING_CLASSES, Note.UNREAD_MANIFEST),
    *(Note.UNREAD_TABLES, Note.SAME_NAMES, Note.JOINED_NAMES, Note.NEW_CLASSES, Note.KEPT_AS_TEXT),
    *(Note.LABELS_AS_NAMES, Note.RENAMED_COLUMN, Note.CROWD, Note.ALL_CROWDS, Note.NO_OUTLINE),
    *(Note.NO_GEOMETRY, Note.BOX_OUTSIDE, Note.OUTLINE_AS_BOX, Note.UNREAD_PARTS, Note.UNMOVED),
    *(Note.UNREAD_SIDECAR, Note.ALPHA_MASK, Note.TURNED, Note.BLANK, Note.DROPPED_PAGES),
    *(Note.ALIKE_NAMES, Note.DEEP, Note.BLACK, Note.DIM, Note.CLIPPED),
}

Notes = Counter[Note | tuple[Any, ...]]
"""How often each was made: `notes[Note.SHRUNK]`, or with details, `notes[Note.WRAPPER, name]`."""


def note_with_example(notes: Notes, note: Note, cases: Sequence[str]) -> None:
    if cases:
        notes[note, cases[0]] = len(cases)


def _entries(notes: Notes) -> list[tuple[Note, tuple[Any, ...], int]]:
    """Each remark that was made, its details and its count."""
    return [
        (key[0], key[1:], count) if isinstance(key, tuple) else (key, (), count)
        for key, count in notes.items()
        if count > 0
    ]


def sentences(notes: Notes) -> dict[str, int]:
    """The text of each remark, in sorted order, and its count."""
    return dict(sorted((n.value.format(*details), count) for n, details, count in _entries(notes)))


def warn_of(notes: Notes, task: str) -> None:
    """Gives a warning for each remark that matters to a Python caller, who sees no summary."""
    for note, details, count in _entries(notes):
        if note in _WARNINGS:
            warn(escaped(f"{task}: {count:,} {note.value.format(*details)}"))
