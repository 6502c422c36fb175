"""The remarks that a build makes on its way. They become sentences only when they are shown."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Container, Sequence
from enum import Enum, unique
from typing import Any

from filmstrip._errors import escaped, warn

VALUE_RANGE = "--value-range (value_range=)"


@unique
class Note(Enum):
    """A kind of remark.

    Its text follows a count, and has a `{}` for each of its details. Words in brackets depend on
    the count, as in "file[s]" and "[is|are]".
    """

    # Files
    CLUTTER = "system file[s] [or|and] hidden folder[s], passed over"
    LINK_CIRCLE = "symbolic link[s] that lead[s|] in a circle, passed over"
    NOT_IMAGE = "file[s] not named as [an image|images], passed over"
    OUTSIDE_CLASSES = "image[s] outside the class folders, passed over"
    REPLACED_FILE = "file[s] replaced by a later one of the same name, as when unpacking"
    REPEATED_KEY = "sample[s] with a repeated key, which got a number, as in 0007~2.jpg"
    UNUSED_FIELD = "further image[s] of a WebDataset sample, passed over"
    NO_FIRST_IMAGE = "further image[s] or map[s] without a first image, passed over"
    UNLISTED = "image[s] that {} does not list, passed over"

    # Labels
    NO_LABEL = "image[s] without a label"
    EMPTY_CLASS = "class folder[s] without images, whose id[s] [is|are] kept"
    WRAPPER = "folder around all the images, {}, not taken for a class"
    MISSING_CLASSES = "class[es] of {} missing here, so ids may differ: see --classes-from"
    UNREAD_MANIFEST = "{} not read, as it has no column of paths: see --path-column"
    UNREAD_TABLES = (
        "file[s] that may hold labels ({}): make a manifest or data.yaml the source, or see --coco "
        "and --voc"
    )
    SAME_NAMES = "folders with the same names in them ({}), taken for classes and not for pairs"
    JOINED_NAMES = "class[es] named like several others, such as {!r:.60}: see --multi-label"
    ALIKE_NAMES = "name[s], such as {!r:.60}, that letter case splits into several classes"
    NEW_CLASSES = "new class[es], such as {!r:.60}, whose class ids follow the others"

    # Tables
    NO_LABEL_COLUMN = "table without a column of labels: see --label-column and --multi-label"
    LABELS_AS_NAMES = "column of labels read as names, not ids, since {!r:.40} is no integer"
    KEPT_AS_TEXT = "column {!r} kept as text, as written"
    RENAMED_COLUMN = "column {!r} stored as {!r}"

    # Annotations
    MASK_AMONG_IMAGES = "mask[s] among the images, and not stored as such"
    CROWD = "crowd region[s], left out of the boxes"
    NO_OUTLINE = "object[s] without a segmentation, and so with an empty mask"
    NO_BOX_FILE = "image[s] without a file of labels, and so without boxes"
    ALL_CROWDS = "object[s], all marked iscrowd, taken for ordinary"
    NO_GEOMETRY = "COCO annotation[s] without a bbox, a segmentation or keypoints, passed over"
    WHOLE_IMAGE = "object[s] with keypoints and no box, whose box is the whole image"
    BOX_OUTSIDE = "box[es] ending well outside the image: see --box-format (box_format=)"
    OUTLINE_AS_BOX = "YOLO outline[s], of which only the box is kept"
    UNREAD_PARTS = "part[s] of Pascal VOC objects, such as hands, left out"
    UNREAD_SIDECAR = ".{} file[s] that look[s|] like annotations, kept as text that does not move"
    UNMOVED = "column {!r} that looks like annotations, kept as it is: it does not move"
    ALPHA_MASK = "mask[s] drawn in alpha alone, stored as 1 where opaque and 0 elsewhere"

    # Pixels
    SHRUNK = "image[s] shrunk"
    TURNED = "image[s] turned upright by the EXIF orientation, which ImageFolder ignores"
    GREY = "grey image[s], loaded with one channel: see Dataset's mode="
    DROPPED_ALPHA = "image[s] with transparency, which is dropped: see --background"
    BLANK = "image[s] left blank, as only transparency held a picture: see --background"
    DROPPED_PAGES = "further page[s] or frame[s] of a file, left out"
    DEEP = "image[s] of more than 8 bits, scaled to 8"
    BLACK = f"nearly black image[s], using a sixteenth of the range or less: see {VALUE_RANGE}"
    DIM = f"dim image[s], using a quarter of the range or less: see {VALUE_RANGE}"
    CLIPPED = "image[s] with values outside the value range, which became black or white"

    def text(self, details: Sequence[Any], is_plural: bool) -> str:
        words = re.sub(r"\[(?:([\w ]*)\|)?([\w ]*)]", r"\2" if is_plural else r"\1", self.value)
        return words.format(*details)


# These say that data was changed or left out, or may have been misread.
_WARNINGS = {
    *(Note.NOT_IMAGE, Note.OUTSIDE_CLASSES, Note.REPLACED_FILE, Note.UNUSED_FIELD, Note.UNLISTED),
    *(Note.NO_FIRST_IMAGE, Note.MISSING_CLASSES, Note.UNREAD_MANIFEST),
    *(Note.UNREAD_TABLES, Note.SAME_NAMES, Note.JOINED_NAMES, Note.NEW_CLASSES, Note.KEPT_AS_TEXT),
    *(Note.LABELS_AS_NAMES, Note.CROWD, Note.ALL_CROWDS, Note.NO_OUTLINE),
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


def counts(notes: Notes) -> dict[str, int]:
    """The text of each remark, in sorted order, and its count."""
    return dict(sorted((n.text(details, True), count) for n, details, count in _entries(notes)))


def sentences(notes: Notes, kinds: Container[Note] = frozenset(Note)) -> list[str]:
    return [
        f"{count:,} {note.text(details, count != 1)}"
        for note, details, count in _entries(notes)
        if note in kinds
    ]


def warn_of(notes: Notes, task: str) -> None:
    """Gives a warning for each remark that matters to a Python caller, who sees no summary."""
    for sentence in sentences(notes, _WARNINGS):
        warn(escaped(f"{task}: {sentence}"))
