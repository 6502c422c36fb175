"""The options of a build, each written once.

`filmstrip.build`'s keywords, its docstring and the command's flags are all made from `Options`.
The command imports this file before it parses its arguments, so it imports nothing slow.
"""

# ruff: noqa: RUF009  (`_option` gives a field, not a shared default)

import io
import math
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, fields
from functools import partial
from numbers import Real
from pathlib import Path
from typing import Any, Literal, get_args, get_origin

from filmstrip._errors import ArgumentError, check_choice, check_integer

PathLike = str | os.PathLike[str]

MAX_SIDE = 65_535
DEFAULT_QP = 20

_BLOCK = 32  # the side of a coding tree block
_SHRUNK_TILE_HEIGHT = 64
_TILE_ASPECT = 8  # at full size
_MIN_QP, _MAX_QP = 10, 51  # below 10, the forward transform would overflow 16 bits
_MIN_TILE_WIDTH = 160  # NVDEC takes no narrower picture
_MAX_TILE_SIDE = 512

PIXELS = "Pixels"
"""The group that workers see, that a header records, and that a resumed build must repeat."""

_SOURCE, _ANNOTATIONS, _RUNNING = "Source", "Annotations", "Running"
COLUMN_OPTIONS = (
    *("path_column", "label_column", "image_columns", "mask_columns"),
    *("multi_label", "box_format"),
)
"""Those that only a source of rows has a use for."""

_FOR_SOME_SOURCES = (*COLUMN_OPTIONS, "root", "split", "encoding")

LabelsAre = Literal["ids", "names"]
BoxFormat = Literal["xyxy", "xywh", "cxcywh", "relative-xyxy", "relative-xywh", "relative-cxcywh"]


def as_path(name: str, value: object) -> Path:
    if not isinstance(value, str | os.PathLike) or not os.fspath(value) or "://" in str(value):
        from filmstrip._archive.names import parse_urls  # a URL prints without its secrets

        raise ArgumentError(f"{name} must be a local path, not {parse_urls(value)!r}")
    return Path(value).expanduser()


def as_paths(name: str, value: Any) -> tuple[Path, ...]:
    are_several = isinstance(value, Iterable) and not isinstance(value, str)
    return tuple(as_path(name, each) for each in (value if are_several else [value]))


def check_encoding(name: str, value: Any) -> Any:
    try:
        io.TextIOWrapper(io.BytesIO(), "utf-8" if value is None else value)
    except (LookupError, TypeError, ValueError):
        raise ArgumentError(f"{name} must name one, such as 'cp932', not {value!r}") from None
    return value


def _integer(minimum: int, maximum: int | None = None) -> Callable[[str, object], int]:
    return partial(check_integer, minimum=minimum, maximum=maximum)


def _size(name: str, value: object) -> int:
    return 0 if value is None else check_integer(name, value, 0, MAX_SIDE)


def _tile_side(minimum: int) -> Callable[[str, object], int]:
    def check(name: str, value: object) -> int:
        if (side := check_integer(name, value, minimum, _MAX_TILE_SIDE)) % _BLOCK:
            raise ArgumentError(f"{name} must be a multiple of {_BLOCK}, not {side}")
        return side

    return check


def _flag(name: str, value: object) -> bool:
    check_choice(name, value, (True, False))
    return bool(value)


def _colour(name: str, value: Any) -> tuple[int, ...]:
    from PIL import ImageColor

    try:
        parts: Any = ImageColor.getrgb(value) if isinstance(value, str) else value
        red, green, blue = parts
    except (TypeError, ValueError):
        raise ArgumentError(
            f"{name} must be a colour, such as 'white', '#808080' or (0, 0, 0), not {value!r:.60}"
        ) from None
    return tuple(check_integer(f"each part of {name}", part, 0, 255) for part in (red, green, blue))


def _text(name: str, value: object) -> str:
    if not isinstance(value, str):
        raise ArgumentError(f"{name} must be text, not {value!r:.60}")
    return value


def _separator(name: str, value: object) -> str:
    if not isinstance(value, str) or not value:
        raise ArgumentError(
            f"{name} must be the text between labels, such as ' ', not {value!r:.60}"
        )
    return value


def _names(name: str, value: object) -> tuple[str, ...] | None:
    names = [value] if isinstance(value, str) else value
    if not isinstance(names, Sequence) or not all(isinstance(n, str) and n for n in names):
        raise ArgumentError(f"{name} must be a list of names, not {value!r:.60}")
    return tuple(names) or None


def _black_and_white(name: str, value: object) -> tuple[float, float]:
    values = list(value) if isinstance(value, Iterable) else []
    if len(values) == 2 and all(isinstance(v, Real) and math.isfinite(v) for v in values):
        low, high = map(float, values)
        if low < high:
            return low, high
    raise ArgumentError(
        f"{name} must be the value of black and a higher one of white, not {value!r:.60}"
    )


def _option(
    default: object,
    group: str,
    help: str,
    check: Callable[[str, Any], object] | None = None,
    flag: object = None,
    metavar: str | None = None,
) -> Any:
    """One option.

    Args:
        check: Gives the value in its one form, or raises. A `Literal` needs none.
        flag: The flag's type, if it differs from the keyword's; False if there is no flag.
    """
    details = {"group": group, "help": help, "check": check, "flag": flag, "metavar": metavar}
    return field(default=default, metadata=details)


@dataclass(frozen=True, kw_only=True, repr=False)  # a repr could show secrets
class Options:
    """What a build was asked for, checked."""

    size: int | None = _option(
        0,
        PIXELS,
        "The short side that larger images are shrunk to. With 0, images keep their size.",
        _size,
    )
    qp: int | None = _option(
        None,
        PIXELS,
        "Store every image as H.265 with this quantiser, from 10 to 51. Lower is larger and more "
        f"faithful. By default, large images from lossy files get {DEFAULT_QP}, and the others are "
        "stored exactly.",
        _integer(_MIN_QP, _MAX_QP),
    )
    lossless: bool = _option(False, PIXELS, "Store every image exactly, as 8-bit RGB.", _flag)
    effort: Literal["normal", "fast"] = _option(
        "normal", PIXELS, "'fast' encodes H.265 quicker, for a larger archive."
    )
    background: str | tuple[int, int, int] | None = _option(
        None,
        PIXELS,
        "A colour to lay transparent images over, such as 'white' or '#808080'. By default, "
        "transparency is dropped, as ImageFolder drops it.",
        _colour,
        str,
        "COLOUR",
    )
    exif: Literal["apply", "ignore"] | None = _option(
        None,
        PIXELS,
        "Whether to turn images upright by their EXIF orientation. By default they are turned, "
        "but a mask or boxes that could belong to either view are an error.",
    )
    tile_width: int | None = _option(
        None,
        PIXELS,
        "Columns in a tile, a multiple of 32. The default follows from the size, or else is eight "
        "times the rows, up to 512.",
        _tile_side(_MIN_TILE_WIDTH),
    )
    tile_height: int | None = _option(
        None,
        PIXELS,
        "Rows in a tile, a multiple of 32. The default is 32, or 64 if a size is given.",
        _tile_side(_BLOCK),
    )
    value_range: tuple[float, float] | None = _option(
        None,
        PIXELS,
        "The values that become black and white, in images of more than 8 bits.",
        _black_and_white,
        metavar="LOW HIGH",
    )

    path_column: str | None = _option(
        None, _SOURCE, "The column, or key of a dict, that holds the image or its path.", _text
    )
    label_column: str | None = _option(
        None, _SOURCE, "The column or key that holds the label.", _text
    )
    root: PathLike | None = _option(
        None,
        _SOURCE,
        "The folder that a manifest's paths start from, if not the manifest's own.",
        as_path,
        Path,
        "FOLDER",
    )
    split: str | None = _option(
        None, _SOURCE, "The split to build, such as 'train', of a source that has several.", _text
    )
    encoding: str | None = _option(
        None,
        _SOURCE,
        "The encoding of manifests and other text, such as 'cp1252'. The default is UTF-8, -16 or "
        "-32.",
        check_encoding,
    )
    classes_from: PathLike | Sequence[str] | None = _option(
        None,
        _SOURCE,
        "An archive whose class ids to use, or a text file with a class name on each line. "
        "Python also takes a list of names.",
        flag=str,
        metavar="FILE",
    )
    multi_label: str | None = _option(
        None,
        _SOURCE,
        "The separator of several labels in a cell, such as ' '. The label is then a vector of "
        "zeros and ones over the classes.",
        _separator,
        metavar="SEPARATOR",
    )
    labels_are: LabelsAre | None = _option(
        None, _SOURCE, "Whether labels that are numbers are the ids of classes, or their names."
    )
    storage_options: Mapping[str, Any] | None = _option(
        None, _SOURCE, "Options for fsspec, if `classes_from` is a URL.", flag=False
    )
    on_error: Literal["raise", "skip"] = _option(
        "raise",
        _SOURCE,
        "'skip' leaves out images that are unreadable or have a faulty annotation, and lists "
        "them in the summary.",
    )

    masks: PathLike | None = _option(
        None,
        _ANNOTATIONS,
        "A folder of segmentation masks, named like the images.",
        as_path,
        Path,
        "FOLDER",
    )
    image_suffix: str | None = _option(
        None, _ANNOTATIONS, "What ends an image's stem, and not its mask's.", _text
    )
    mask_suffix: str | None = _option(
        None, _ANNOTATIONS, "What ends a mask's stem, and not its image's.", _text
    )
    mask_colors: Mapping[tuple[int, int, int], int] | PathLike | None = _option(
        None,
        _ANNOTATIONS,
        "A CSV file of the masks' colours, with the columns r, g and b and a row for each id. "
        "Python also takes a dict from (r, g, b) to id.",
        flag=Path,
        metavar="FILE",
    )
    coco: PathLike | Sequence[PathLike] | None = _option(
        None,
        _ANNOTATIONS,
        "One or more COCO files, for boxes, instance masks, keypoints and captions.",
        as_paths,
        list[Path],
        "FILE",
    )
    voc: PathLike | None = _option(
        None,
        _ANNOTATIONS,
        "A folder of Pascal VOC XML files, named like the images. Those beside their images need "
        "no option.",
        as_path,
        Path,
        "FOLDER",
    )
    box_format: BoxFormat | None = _option(
        None,
        _ANNOTATIONS,
        "How samples' own boxes are written: xyxy, xywh or cxcywh, after relative- if they are "
        "fractions of the image's sides. The default is xyxy, or xywh for Hugging Face's objects.",
        metavar="FORMAT",
    )
    image_columns: Sequence[str] | None = _option(
        None,
        _ANNOTATIONS,
        "The columns, keys or fields that hold further images of each sample.",
        _names,
        list[str],
        "NAME,...",
    )
    mask_columns: Sequence[str] | None = _option(
        None,
        _ANNOTATIONS,
        "Those that hold further maps, such as depths, which are stored without loss.",
        _names,
        list[str],
        "NAME,...",
    )

    workers: int | None = _option(
        None, _RUNNING, "Processes to encode with. The default is one for each CPU.", _integer(1)
    )
    scheduler: str | None = _option(
        None, _RUNNING, "The address of a Dask scheduler to encode on.", metavar="ADDRESS"
    )
    part: str | None = _option(
        None, _RUNNING, "Build only part I of N equal parts, counting from 1.", metavar="I/N"
    )
    force: bool = _option(False, _RUNNING, "Replace an existing archive.")
    progress: bool = _option(True, _RUNNING, "Show progress on standard error.", flag=False)

    def __post_init__(self) -> None:
        for option in fields(self):
            name, value = option.name, getattr(self, option.name)
            if value is None and option.default is None:
                continue
            if choices := _choices(option.type):
                check_choice(name, value, choices)
            elif check := option.metadata["check"]:
                object.__setattr__(self, name, check(name, value))
        if self.lossless and self.qp is not None:
            raise ArgumentError("lossless and qp exclude each other: qp asks for H.265")
        if self.workers is not None and self.scheduler is not None:
            raise ArgumentError(
                "workers and scheduler exclude each other: the cluster has its workers"
            )
        if self.coco and self.voc:
            raise ArgumentError("coco and voc exclude each other: each gives an image's boxes")
        for name in ("image_suffix", "mask_suffix"):
            if getattr(self, name) is not None and self.masks is None:
                raise ArgumentError(f"{name} is text that pairs images with a folder of --masks")

    @property
    def skips(self) -> bool:
        return self.on_error == "skip"

    @property
    def further(self) -> tuple[str, ...]:
        """The names of the further images and maps."""
        return (*(self.image_columns or ()), *(self.mask_columns or ()))

    def allow_only(self, title: str, *names: str) -> None:
        """Refuses the options that a kind of source has no use for."""
        files = (self.classes_from, self.mask_colors, self.voc)
        if any(isinstance(f, str | os.PathLike) and Path(f).suffix != ".arrow" for f in files):
            names = (*names, "encoding")
        for name in _FOR_SOME_SOURCES:
            if getattr(self, name) is not None and name not in names:
                flag = name.replace("_", "-")
                raise ArgumentError(f"--{flag} ({name}=) has no meaning for {title}")

    def recorded(self) -> dict[str, Any]:
        """The options that decide an archive's pixels, for its header."""
        names = (option.name for option in fields(self) if option.metadata["group"] == PIXELS)
        given = {name: value for name in names if (value := getattr(self, name)) is not None}
        return given | dict(zip(("tile_width", "tile_height"), self.tile_size, strict=True))

    @property
    def tile_size(self) -> tuple[int, int]:
        """Shrunk images share a short side, which a tile's width then fits without waste."""
        height = self.tile_height or (_SHRUNK_TILE_HEIGHT if self.size else _BLOCK)
        width = -(-self.size // _BLOCK) * _BLOCK if self.size else _TILE_ASPECT * height
        return self.tile_width or min(max(width, _MIN_TILE_WIDTH), _MAX_TILE_SIDE), height

    def stored_size(self, width: int, height: int) -> tuple[int, int]:
        """Shrinks the short side to `size`, and rounds the long one as torchvision does."""
        if not self.size or self.size >= min(width, height):
            return width, height
        if width <= height:
            return self.size, int(self.size * height / width)
        return int(self.size * width / height), self.size


def _choices(kind: object) -> tuple[object, ...]:
    """The values of a `Literal`, which may be optional."""
    literals = (each for each in (kind, *get_args(kind)) if get_origin(each) is Literal)
    return next(map(get_args, literals), ())
