"""Reading and writing archives. Nothing here imports torch. See docs/internals/format.md."""

from filmstrip._archive.format import FORMAT_VERSION, Header, TileFormat
from filmstrip._archive.reader import Archive
from filmstrip._archive.writer import write_archive

__all__ = ["FORMAT_VERSION", "Archive", "Header", "TileFormat", "write_archive"]
