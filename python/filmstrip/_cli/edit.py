"""`filmstrip edit`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import filmstrip
from filmstrip._errors import counted, escaped


def edit(
    source: Annotated[str, Argument(help="The archive to copy. It is never changed.")],
    archive: Annotated[str, Argument(help="The file to write.")],
    columns: Annotated[
        Path | None,
        Option(help="A table of new labels or columns, joined on name.", metavar="FILE"),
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
    encoding: Annotated[str | None, Option(help="That of the text files, such as cp932.")] = None,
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
        encoding=encoding,
        force=force,
    )
    print(f"Wrote {escaped(archive)}: {counted(images, 'image')}")
