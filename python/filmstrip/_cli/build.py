"""`filmstrip build`."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

import filmstrip


class Effort(StrEnum):
    normal = "normal"
    fast = "fast"


class Exif(StrEnum):
    apply = "apply"
    ignore = "ignore"


class OnError(StrEnum):
    stop = "raise"
    skip = "skip"


def _option(panel: str, text: str, metavar: str | None = None) -> Any:
    return Option(help=text, rich_help_panel=panel, metavar=metavar)


def _names(given: list[str] | None) -> list[str]:
    return [name.strip() for text in given or () for name in text.split(",")]


def build(
    source: Annotated[
        list[str],
        Argument(
            help="A folder; a CSV, TSV, text or JSON Lines manifest; image, tar, zip or Parquet "
            "files; a YOLO data.yaml; or a Benzina archive.",
            default_factory=list,  # a lone path goes to `archive`, and Typer would blame this one
            show_default=False,
        ),
    ],
    archive: Annotated[str, Argument(help="The file to write, such as train.arrow.")],
    size: Annotated[
        int | None,
        _option(
            "Pixels",
            "Shrink the short side to this; 0 keeps the full resolution. "
            "Default: 256, or 0 with masks, boxes or further images.",
        ),
    ] = None,
    qp: Annotated[int, _option("Pixels", "10 to 51; lower is larger and more faithful.")] = 22,
    effort: Annotated[
        Effort, _option("Pixels", "fast builds quicker, for a larger archive.")
    ] = Effort.normal,
    exif: Annotated[
        Exif, _option("Pixels", "Whether to turn images upright by their EXIF orientation.")
    ] = Exif.apply,
    tile_height: Annotated[int, _option("Pixels", "Rows in a tile, a multiple of 32.")] = 64,
    value_range: Annotated[
        tuple[float, float] | None,
        _option("Pixels", "The values of black and white, beyond 8 bits.", "LOW HIGH"),
    ] = None,
    path_column: Annotated[
        str | None, _option("Source", "The column that holds each image or its path.")
    ] = None,
    label_column: Annotated[str | None, _option("Source", "The column of labels.")] = None,
    root: Annotated[
        Path | None, _option("Source", "Where a manifest's paths start, if not beside it.")
    ] = None,
    split: Annotated[
        str | None, _option("Source", "The split to build, such as train, if there are several.")
    ] = None,
    encoding: Annotated[
        str | None, _option("Source", "That of a manifest and other text, such as cp932.")
    ] = None,
    classes_from: Annotated[
        str | None,
        _option("Source", "Use the class ids of this archive, or list of names.", "FILE"),
    ] = None,
    masks: Annotated[
        Path | None, _option("Annotations", "Segmentation masks, named like the images.", "FOLDER")
    ] = None,
    image_suffix: Annotated[
        str | None, _option("Annotations", "What ends an image's stem, and not its mask's.")
    ] = None,
    mask_suffix: Annotated[
        str | None, _option("Annotations", "What ends a mask's stem, and not its image's.")
    ] = None,
    mask_colors: Annotated[
        Path | None, _option("Annotations", "A CSV file of r, g and b, a row for each id.", "FILE")
    ] = None,
    coco: Annotated[
        list[Path] | None,
        _option("Annotations", "COCO boxes, segments or captions; may be repeated.", "FILE"),
    ] = None,
    image_columns: Annotated[
        list[str] | None,
        _option("Annotations", "Columns of further images; repeat it, or use commas.", "NAME"),
    ] = None,
    mask_columns: Annotated[
        list[str] | None,
        _option("Annotations", "Columns of further lossless maps, such as depths.", "NAME"),
    ] = None,
    on_error: Annotated[
        OnError, _option("Source", "skip leaves out, and lists, faulty images and annotations.")
    ] = OnError.stop,
    workers: Annotated[
        int | None, _option("Running", "Processes to encode with. Default: one for each CPU.")
    ] = None,
    scheduler: Annotated[
        str | None, _option("Running", "Encode on the Dask cluster at this address.", "ADDRESS")
    ] = None,
    part: Annotated[
        str | None, _option("Running", "Build only part I of N, counting from 1.", "I/N")
    ] = None,
    force: Annotated[bool, Option("--force", help="Replace an existing archive.")] = False,
) -> None:
    """Encode a set of images as an archive. A stopped build carries on when run again."""
    if not source:
        raise filmstrip.ArgumentError(f"give a source and the archive to write, not just {archive}")
    summary = filmstrip.build(
        source,
        archive,
        size=size,
        qp=qp,
        workers=workers,
        effort=effort.value,
        exif=exif.value,
        tile_height=tile_height,
        value_range=value_range,
        path_column=path_column,
        label_column=label_column,
        root=root,
        split=split,
        encoding=encoding,
        classes_from=classes_from,
        masks=masks,
        image_suffix=image_suffix,
        mask_suffix=mask_suffix,
        mask_colors=mask_colors,
        coco=coco,
        image_columns=_names(image_columns),
        mask_columns=_names(mask_columns),
        on_error=on_error.value,
        part=part,
        scheduler=scheduler,
        force=force,
    )
    print(summary)
