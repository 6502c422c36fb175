"""Brings values of any depth to 8 bits, and notices a set that this would turn black."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from filmstrip._builder.items import Raster, UnreadableError
from filmstrip._builder.notes import Note, Notes
from filmstrip._errors import BuildError

ValueRange = tuple[float, float]

_OPTION = "--value-range (value_range=)"

_SAMPLES_AT_ONCE = 1 << 20
_HOT_PIXELS = 0.001  # this share of an image may be bright, and it still counts as dark
_ENOUGH_TO_JUDGE = 200


def to_eight_bits(raster: Raster, value_range: ValueRange | None, notes: Notes) -> Image.Image:
    values = raster.values
    colours = np.s_[..., : 3 if values.shape[2] >= 3 else 1]
    if values.dtype == np.uint8:
        notes[Note.SHALLOW] += value_range is not None
        levels = values.copy()
    else:
        notes[Note.DEEP] += 1
        low, high = value_range or (0, raster.white)
        least, most = values[colours].min(), values[colours].max()
        if not low <= least <= most <= high:  # also if any is NaN
            if value_range is None:
                raise UnreadableError(
                    f"its {values.dtype.name} values run from {least} to {most}, and must lie from "
                    f"0 to {high}, unless {_OPTION} gives those of black and white"
                )
            notes[Note.CLIPPED] += 1
        levels = _scaled(values, low, high)
        if values.shape[2] in (2, 4):
            levels[..., -1] = _scaled(values[..., -1], 0, raster.white)
        if value_range is None and raster.white != 255 and most > 0:
            _note_darkness(levels[colours], notes)
    if raster.inverted:
        levels[colours] = 255 - levels[colours]
    modes = ("L", "La", "RGB", "RGBa") if raster.premultiplied else ("L", "LA", "RGB", "RGBA")
    mode = modes[values.shape[2] - 1]
    return Image.frombytes(mode, levels.shape[1::-1], levels.tobytes()).convert(mode.upper())


def _scaled(values: NDArray[Any], low: float, high: float) -> NDArray[np.uint8]:
    levels = np.empty(values.shape, np.uint8)
    step = max(_SAMPLES_AT_ONCE // values[0].size, 1)
    for top in range(0, len(values), step):
        rows = values[top : top + step].astype(np.float64).clip(low, high)
        levels[top : top + step] = np.nan_to_num((rows - low) * (255 / (high - low))) + 0.5
    return levels


def _note_darkness(levels: NDArray[np.uint8], notes: Notes) -> None:
    for note, top in ((Note.BLACK, 16), (Note.DIM, 64)):
        if np.count_nonzero(levels > top) <= _HOT_PIXELS * levels.size:
            notes[note] += 1
            return


def check_brightness(notes: Notes, images: int, title: str, *, finished: bool) -> None:
    """Dark frames among bright ones are the set's own, and a few odd files do not stop a build."""
    black = notes[Note.BLACK]
    if black < (1 if finished else _ENOUGH_TO_JUDGE):
        return
    if black >= 0.9 * notes[Note.DEEP] and black >= 0.1 * images:
        raise BuildError(
            f"{black:,} of {images:,} images of {title} would come out nearly black: they have "
            f"more than 8 bits, and use a sixteenth of that range or less. Give the values of "
            f"black and white with {_OPTION}, such as 0 4095 for 12 bits"
        )
