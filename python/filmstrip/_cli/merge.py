"""`filmstrip merge`."""

from typing import Annotated

from typer import Argument, Option

import filmstrip
from filmstrip._errors import counted, escaped


def merge(
    sources: Annotated[list[str], Argument(help="Archives, a glob in quotes, or a URL.")],
    archive: Annotated[str, Argument(help="The file to write.")],
    classes_from: Annotated[
        str | None,
        Option(help="Keep the class ids of this archive, or list of names.", metavar="FILE"),
    ] = None,
    force: Annotated[bool, Option("--force", help="Replace an existing archive.")] = False,
) -> None:
    """Join archives into one, without encoding again."""
    images = filmstrip.merge(sources, archive, classes_from=classes_from, force=force)
    print(f"Wrote {escaped(archive)}: {counted(images, 'image')}")
