"""Builds an archive from class folders."""

from __future__ import annotations

import os
from dataclasses import asdict
from pathlib import Path

import pyarrow as pa
from PIL import Image

from filmstrip._archive import Header, write_archive
from filmstrip._archive.format import IMAGE_FIELDS
from filmstrip._builder.settings import Settings
from filmstrip._builder.tiling import cut_tiles, should_transpose
from filmstrip._builder.x265 import TileEncoder
from filmstrip._core import crc32c


def build(
    source: str | os.PathLike[str],
    archive: str | os.PathLike[str],
    *,
    size: int = 256,
    qp: int = 22,
    workers: int | None = None,
    effort: str = "normal",
    tile_height: int = 64,
) -> None:
    """Encodes the images in the class folders under `source`."""
    settings = Settings(size, qp, effort, "ignore", tile_height)
    tile_size = settings.tile_width, tile_height
    encoder = TileEncoder(*tile_size, qp, effort)
    classes = sorted(path.name for path in Path(source).iterdir() if path.is_dir())
    rows = []
    for label, name in enumerate(classes):
        for path in sorted(Path(source, name).iterdir()):
            original = Image.open(path).convert("RGB")
            stored = settings.stored_size(*original.size)
            image = original.resize(stored, Image.Resampling.LANCZOS)
            if transposed := should_transpose(stored, tile_size):
                image = image.transpose(Image.Transpose.TRANSPOSE)
            tiles = [encoder.encode(tile) for tile in cut_tiles(image, *tile_size)]
            coded = b"".join(tiles), list(map(len, tiles)), list(map(crc32c, tiles))
            values = (*coded, *stored, transposed, *original.size, f"{name}/{path.name}", label)
            rows.append({f.name: v for f, v in zip(IMAGE_FIELDS, values, strict=True)})
    batch = pa.RecordBatch.from_pylist(rows, pa.schema(IMAGE_FIELDS))
    header = Header(encoder.tile_format, tuple(classes), asdict(settings))
    write_archive(Path(archive), header, batch.schema, lambda names: [batch])
