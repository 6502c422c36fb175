"""Finds out whether Python code moves pixels, by marking a spot and seeing where it comes out."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image
from torch import Tensor

from filmstrip import _nests
from filmstrip._errors import ArgumentError
from filmstrip._planning.samples import height_and_width

IMAGES: Any = (Image.Image, Tensor, np.ndarray)

_SPOT = 4  # the side of the mark, in pixels
# A mark counts as found if it keeps this share of the image's range, and as moved if its own place
# has under this share of it. Blurs and changes of the whole image's tones do neither.
_SHARE = 0.25


def copied(nest: Any) -> Any:
    """The same nest with copies of its images and tensors, for code that may change its inputs."""
    return _nests.map_leaves(
        nest, lambda each: each.clone() if isinstance(each, Tensor) else each.copy(), IMAGES
    )


def require_still(call: Callable[[Any], Any], image: Any, seed: int, problem: str) -> None:
    """Raises `problem` if the code resizes the image, or moves the spot that `seed` chooses.

    `call` must draw the same each time. One spot can miss a move, so a caller tries several.
    """
    if not isinstance(image, IMAGES) or np.ndim(image) < 2:
        return
    size = height_and_width(image)
    corner = np.random.default_rng(seed).integers(0, np.maximum(np.subtract(size, _SPOT), 0) + 1)
    spot = tuple(slice(start, start + _SPOT) for start in corner.tolist())
    outputs = [
        _nests.leaves(call(_marked(image, spot, bright)), IMAGES) for bright in (False, True)
    ]
    for dark, bright in zip(*outputs, strict=False):
        if np.ndim(dark) < 2:  # it is no image any more
            continue
        first, second = _planes(dark, size), _planes(bright, size)
        if first is None or second is None:
            raise ArgumentError(problem)
        change = np.abs(second - first).max(axis=0)
        is_found = change.max() > _SHARE * np.ptp([first, second])
        if is_found and change[spot].max() < _SHARE * change.max():
            raise ArgumentError(problem)


def _marked(image: Any, spot: tuple[slice, ...], bright: bool) -> Any:
    """A copy whose spot is white or black. In floats, it is as bright or dark as any pixel."""
    marked = copied(image)
    if isinstance(image, Image.Image):
        rows, columns = spot
        box = columns.start, rows.start, columns.stop, rows.stop
        marked.paste("white" if bright else "black", box)
        return marked
    extreme = image.max() if bright else image.min()
    is_bytes = image.dtype in (torch.uint8, np.uint8)
    marked[(..., *spot) if isinstance(image, Tensor) else spot] = (
        255 * bright if is_bytes else extreme
    )
    return marked


def _planes(image: Any, size: tuple[int, ...]) -> NDArray[Any] | None:
    """The pixels as (C, H, W) floats, with their channels first or last, if they have this size."""
    values = np.asarray(image.detach().double() if isinstance(image, Tensor) else image, np.float64)
    if values.shape[:2] == size and (values.shape[-2:] != size or not isinstance(image, Tensor)):
        return values.reshape(*size, -1).transpose(2, 0, 1)
    return values.reshape(-1, *size) if values.shape[-2:] == size else None
