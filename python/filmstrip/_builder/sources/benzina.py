"""Benzina's archives: an MP4 file whose samples are MP4 files of one H.265 picture each."""

from __future__ import annotations

from collections.abc import Iterator
from importlib.util import find_spec
from pathlib import Path

from filmstrip._builder.items import BenzinaSample, Item, Source, required_file
from filmstrip._builder.notes import Notes
from filmstrip._builder.pixels.mp4 import INPUT_TRACK, Mp4Error, read_sample, read_tracks
from filmstrip._errors import ArgumentError, BuildError, check_choice

_TARGET, _NAME = "bzna_target", "bzna_fname"
_SPLITS = ("train", "val", "test")
# The file does not record its splits. Its ImageNet's two editions are known by their lengths.
_IMAGENET_EDITIONS = ((1_281_167, 50_000, 100_000), (1_281_094, 49_999, 99_993))


def open_benzina(path: Path, split: str | None) -> Source:
    span = required_file(path)
    if not find_spec("av"):
        raise BuildError(
            f"reading {path}, a Benzina archive, needs PyAV: pip install 'filmstrip[benzina]'"
        )
    try:
        with open(path, "rb") as file:
            tracks = read_tracks(file, (INPUT_TRACK, _TARGET, _NAME))
        if INPUT_TRACK not in tracks:
            raise Mp4Error(f"it has no track named {INPUT_TRACK}")
        if _TARGET in tracks and (tracks[_TARGET].lengths != 8).any():
            raise Mp4Error("its targets are not 64-bit integers")
    except Mp4Error as error:
        raise BuildError(f"{path} is not a whole Benzina archive: {error}") from error
    images = tracks[INPUT_TRACK]
    rows = _rows(path, len(images.offsets), split)

    def items(notes: Notes) -> Iterator[Item]:
        with open(path, "rb") as file:
            for row in rows:
                name = read_sample(file, tracks.get(_NAME), row).removesuffix(b"\0")
                target = read_sample(file, tracks.get(_TARGET), row)
                label = int.from_bytes(target, "little", signed=True) if target else -1
                yield Item(
                    name.decode(errors="backslashreplace") or str(row),
                    BenzinaSample(span.part(int(images.offsets[row]), int(images.lengths[row]))),
                    None if label == -1 else label,
                )

    return Source(str(path), items)


def _rows(path: Path, count: int, split: str | None) -> range:
    if split is None:
        return range(count)
    check_choice("split", split, _SPLITS)
    for lengths in _IMAGENET_EDITIONS:
        if sum(lengths) == count:
            start = sum(lengths[: _SPLITS.index(split)])
            return range(start, start + lengths[_SPLITS.index(split)])
    known = " or ".join(f"{sum(lengths):,}" for lengths in _IMAGENET_EDITIONS)
    raise ArgumentError(f"split is for Benzina's ImageNet, of {known} images; {path} has {count:,}")
