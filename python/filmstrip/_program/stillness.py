"""Finds out whether Python code moves pixels, by marking an image and seeing where the marks go.

The image is cut into a grid of cells, and each cell gets a black patch. The code is called on that,
and again with a white mark in each patch. Where the two results differ, a mark has come out. The
patches keep the image's own detail away from the marks, which a median or JPEG would mix with them.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from itertools import pairwise, product
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image
from torch import Tensor

from filmstrip import _nests
from filmstrip._planning.form import height_and_width

IMAGES: Any = (Image.Image, Tensor, np.ndarray)

Area = tuple[slice, ...]  # rows and columns

_CELLS = 4  # along each side
_SIDES = (1, 4)  # of the marks. The larger is for code that smooths single pixels away
_VISIBLE = 1 / 8  # a mark has come out if it keeps this share of the result's range
_LEFT = 1 / 4  # and has moved if its own place has under this share of it
# Of a patch around its mark, for each trial. All trials must show a move, since a refusal by chance
# would end a training run. A median can carry a mark to the rim of a patch, but not at both widths.
_MARGINS = (4, 12, 4, 12)


class _Mark(NamedTuple):
    """A square in a cell of the grid."""

    cell: Area
    top: int
    left: int
    side: int

    def area(self, margin: int = 0) -> Area:
        starts = self.top, self.left
        return tuple(slice(max(s - margin, 0), max(s + self.side + margin, 0)) for s in starts)

    def has_moved(self, change: NDArray[Any]) -> bool:
        """Whether the change in its cell lies to one side of it, and not on it or around it."""
        cell = change[self.cell]
        y, x = np.unravel_index(cell.argmax(), cell.shape)
        top, left = 2 * self.top - self.cell[0].start - y, 2 * self.left - self.cell[1].start - x
        places = self, self._replace(top=int(top), left=int(left))  # the second faces the peak
        return all(change[each.area()].max(initial=0) < _LEFT * cell[y, x] for each in places)


def copied(nest: Any) -> Any:
    """The same nest with copies of its images and tensors, for code that may change its inputs."""
    return _nests.map_leaves(
        nest, lambda each: each.clone() if isinstance(each, Tensor) else each.copy(), IMAGES
    )


def is_still(call: Callable[[Any], Any], image: Any, seed: int) -> bool:
    """Whether the code leaves this image's pixels in place. `call` must draw the same each time."""
    if not isinstance(image, IMAGES) or getattr(image, "ndim", 2) < 2:
        return True
    rng = np.random.default_rng(seed)
    return not all(_shows_a_move(call, image, margin, rng) for margin in _MARGINS)


def _shows_a_move(
    call: Callable[[Any], Any], image: Any, margin: int, rng: np.random.Generator
) -> bool:
    """Whether a result has another size, or most of the marks that come out in it have moved."""
    size = height_and_width(image)
    black, white = _extremes(image)
    for side in _SIDES:
        marks, found = _marks(size, side, rng), False
        patched = _painted(image, [mark.area(margin) for mark in marks], black)
        marked = _painted(patched, [mark.area() for mark in marks], white)
        results = [_images_in(call(each)) for each in (patched, marked)]
        for pair in zip(*results, strict=False):
            first, second = (_planes(each, size) for each in pair)
            if first is None or second is None:
                return True
            change = np.abs(second - first).max(axis=0)
            least = _VISIBLE * (max(first.max(), second.max()) - min(first.min(), second.min()))
            moved = [mark.has_moved(change) for mark in marks if change[mark.cell].max() > least]
            if 2 * sum(moved) > len(moved):
                return True
            found |= bool(moved)
        if found:
            break
    return False


def _marks(size: Sequence[int], side: int, rng: np.random.Generator) -> list[_Mark]:
    """One at a random place in each cell."""
    counts = (min(max(length // (8 * side), 1), _CELLS) for length in size)
    edges = (np.arange(n + 1) * length // n for length, n in zip(size, counts, strict=True))
    marks = []
    for cell in product(*([slice(*span) for span in pairwise(each.tolist())] for each in edges)):
        top, left = (s.start + int(rng.random() * max(s.stop - s.start - side, 0)) for s in cell)
        marks.append(_Mark(cell, top, left, side))
    return marks


def _extremes(image: Any) -> tuple[Any, Any]:
    """Black and white. In floats, they are as dark and as bright as any pixel."""
    if isinstance(image, Image.Image):
        return "black", "white"
    return (0, 255) if image.dtype in (torch.uint8, np.uint8) else (image.min(), image.max())


def _painted(image: Any, areas: Sequence[Area], colour: Any) -> Any:
    painted = copied(image)
    for rows, columns in areas:
        if isinstance(image, Image.Image):
            painted.paste(colour, (columns.start, rows.start, columns.stop, rows.stop))
        else:
            painted[(..., rows, columns) if isinstance(image, Tensor) else (rows, columns)] = colour
    return painted


def _images_in(result: Any) -> list[Any]:
    return [each for each in _nests.leaves(result, IMAGES) if getattr(each, "ndim", 2) >= 2]


def _planes(image: Any, size: tuple[int, ...]) -> NDArray[Any] | None:
    """The pixels as (C, H, W) floats, with their channels first or last, if they have this size."""
    values = np.asarray(image.detach().float() if isinstance(image, Tensor) else image)
    if values.shape[:2] == size and (values.shape[-2:] != size or not isinstance(image, Tensor)):
        values = values.reshape(*size, -1).transpose(2, 0, 1)
    if values.shape[-2:] != size:
        return None
    return np.ascontiguousarray(values, np.float32).reshape(-1, *size)
