"""`filmstrip merge`."""

from typing import Annotated

from typer import Argument, Option

import filmstrip


def merge(
    sources: Annotated[list[str], Argument(help="Archives, or a glob in quotes.")],
    archive: Annotated[str, Argument(help="The file to write.")],
    force: Annotated[bool, Option("--force", help="Replace an existing archive.")] = False,
) -> None:
    """Join archives into one, without encoding again."""
    images = filmstrip.merge(sources, archive, force=force)
    print(f"Wrote {archive}: {images:,} images")
