"""The commands that write: build, edit, merge and extract."""

import inspect
import warnings
from dataclasses import Field, fields
from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Argument, Option

import filmstrip
from filmstrip._builder.options import BoxFormat, LabelsAre, Options
from filmstrip._cli.reading import StorageOptions
from filmstrip._errors import counted, escaped

_FLAGS = [option for option in fields(Options) if option.metadata["flag"] is not False]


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
    storage_options: StorageOptions = None,
    **flags: Any,
) -> None:
    """Encode a set of images as an archive. A stopped build carries on when run again."""
    if not source:
        raise filmstrip.ArgumentError(f"give a source and the archive to write, not just {archive}")
    for option in _FLAGS:
        if option.metadata["flag"] == list[str]:  # it may be repeated, or have commas
            texts = flags[option.name] or ()
            flags[option.name] = [name.strip() for text in texts for name in text.split(",")]
    with warnings.catch_warnings():
        # The summary has them all.
        warnings.filterwarnings("ignore", "building ", filmstrip.FilmstripWarning)
        print(filmstrip.build(source, archive, storage_options=storage_options, **flags))


def _parameter(option: Field[Any]) -> inspect.Parameter:
    """The flag of one of `build`'s options."""
    details = option.metadata
    flag = Option(
        f"--{option.name.replace('_', '-')}",
        help=details["help"],
        rich_help_panel=details["group"],
        metavar=details["metavar"],
    )
    return inspect.Parameter(
        option.name,
        inspect.Parameter.KEYWORD_ONLY,
        default=option.default,
        annotation=Annotated[details["flag"] or option.type, flag],
    )


*_paths, _ = inspect.signature(build).parameters.values()
build.__signature__ = inspect.Signature([*_paths, *map(_parameter, _FLAGS)])  # type: ignore[attr-defined]


def edit(
    source: Annotated[str, Argument(help="The archive to copy. It is never changed.")],
    archive: Annotated[str, Argument(help="The file to write.")],
    columns: Annotated[
        Path | None,
        Option(
            help="A table of new labels or columns, joined on its names or paths.", metavar="FILE"
        ),
    ] = None,
    drop: Annotated[
        list[str] | None, Option(help="A column to leave out; may be repeated.", metavar="COLUMN")
    ] = None,
    keep: Annotated[
        Path | None,
        Option(help="The names of the images to keep, one on each line.", metavar="FILE"),
    ] = None,
    classes_from: Annotated[
        str | None,
        Option(help="Use the class ids of this archive, or list of names.", metavar="FILE"),
    ] = None,
    label_column: Annotated[str | None, Option(help="The table's column of labels.")] = None,
    labels_are: Annotated[
        LabelsAre | None, Option(help="Whether labels that are numbers are ids or names.")
    ] = None,
    multi_label: Annotated[
        str | None,
        Option(help="What stands between several labels in a cell.", metavar="SEPARATOR"),
    ] = None,
    box_format: Annotated[
        BoxFormat | None,
        Option(help="How the table's boxes are written, as in build.", metavar="FORMAT"),
    ] = None,
    encoding: Annotated[str | None, Option(help="That of the text files, such as cp1252.")] = None,
    storage_options: StorageOptions = None,
    force: Annotated[bool, Option("--force", help="Replace an existing archive.")] = False,
) -> None:
    """Copy an archive with other labels, columns or rows, without encoding again."""
    images = filmstrip.edit(
        source,
        archive,
        columns=columns,
        drop=drop or (),
        keep=keep,
        classes_from=classes_from,
        label_column=label_column,
        labels_are=labels_are,
        multi_label=multi_label,
        box_format=box_format,
        encoding=encoding,
        storage_options=storage_options,
        force=force,
    )
    print(f"Wrote {escaped(archive)}: {counted(images, 'image')}")


def merge(
    sources: Annotated[list[str], Argument(help="Archives, a glob in quotes, or a URL.")],
    archive: Annotated[str, Argument(help="The file to write.")],
    classes_from: Annotated[
        str | None,
        Option(help="Keep the class ids of this archive, or list of names.", metavar="FILE"),
    ] = None,
    storage_options: StorageOptions = None,
    force: Annotated[bool, Option("--force", help="Replace an existing archive.")] = False,
) -> None:
    """Join archives into one, without encoding again."""
    images = filmstrip.merge(
        sources, archive, classes_from=classes_from, storage_options=storage_options, force=force
    )
    print(f"Wrote {escaped(archive)}: {counted(images, 'image')}")


def extract(
    archive: Annotated[str, Argument(help="An archive, a glob in quotes, or a URL.")],
    folder: Annotated[Path, Argument(help="A new or empty folder.")],
    format: Annotated[
        Literal["png", "jpeg"], Option(help="png is exact; jpeg is smaller.")
    ] = "png",
    masks: Annotated[
        Path | None,
        Option(help="Put the masks in this folder, not beside the images.", metavar="FOLDER"),
    ] = None,
    storage_options: StorageOptions = None,
) -> None:
    """Write an archive's images back as files, in class folders."""
    images = filmstrip.extract(
        archive, folder, format=format, masks=masks, storage_options=storage_options
    )
    print(f"Wrote {counted(images, 'image')} to {escaped(str(folder))}")
