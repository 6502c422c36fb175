"""Steps as data, which the core turns into a chain for each sample. See csrc/steps/step.h."""

from __future__ import annotations

from dataclasses import dataclass
from enum import IntEnum, auto

import numpy as np
from numpy.typing import NDArray

from filmstrip._draws import Draws
from filmstrip._plan import Filter
from filmstrip._planning.matrices import Floats, Integers


class Operation(IntEnum):
    """In the core's order, each with its numbers."""

    BRIGHTNESS = 0  # the weights of the pixel and of black
    SATURATION = auto()  # the weights of the pixel and of its grey
    HUE = auto()  # a share of a full turn
    SHIFT_HSV = auto()  # what is added to saturation and to value, both from 0 to 1
    GREY = auto()
    MATRIX = auto()  # three rows that take (R, G, B, white) to RGB
    RESCALE = auto()  # three gains and three offsets
    INVERT = auto()
    SOLARIZE = auto()  # the lowest value that is inverted
    LIFT_SHADOWS = auto()  # the share of white that is added to the lower half of the range
    POSTERIZE = auto()  # how many levels remain
    GAMMA = auto()  # three exponents and a gain
    NOISE = auto()  # mean and sigma as shares of white, whether to clip, and a `noise_source`
    ERASE = auto()  # a box and a colour
    ERASE_WITH_NOISE = auto()  # a box and a `noise_source`
    CONTRAST = auto()  # the weights of the pixel and of the image's mean grey
    AUTOCONTRAST = auto()
    EQUALIZE = auto()
    SHARPEN = auto()  # the weight of the smoothed image, which is negative to sharpen
    BLUR_DOWN = auto()  # any number of weights, from the centre outwards
    BLUR_ACROSS = auto()
    RESIZE_DOWN = auto()  # the input's start and end, the step, and how much the filter widens
    RESIZE_ACROSS = auto()
    WARP = auto()  # a homography and a fill

    @property
    def is_pointwise(self) -> bool:
        """Whether a pixel's result depends on its colour alone, so that a crop can go first."""
        return self < Operation.NOISE


class Grey(IntEnum):
    """How a pixel's grey becomes a byte."""

    EXACT = 0  # it does not
    ROUNDED = 1  # as in PIL
    TRUNCATED = 2  # as torchvision does for tensors


class Border(IntEnum):
    """What lies beyond an image, by the names of torchvision's padding modes."""

    CONSTANT = 0
    EDGE = 1
    REFLECT = 2
    SYMMETRIC = 3


PADDING_MODES = tuple(border.name.lower() for border in Border)


@dataclass(frozen=True)
class Step:
    """One step of some samples of a batch. Each array has a row for each of them."""

    samples: Integers
    operations: NDArray[np.uint8]
    numbers: Floats
    bytes: bool  # whether its results are bytes, and not floats
    sizes: Integers | None = None  # of the results of a resize or a warp
    grey: Grey = Grey.EXACT
    filter: Filter = Filter.NEAREST
    border: Border = Border.CONSTANT


def noise_source(draws: Draws, channels: int) -> Floats:
    """A key of 64 bits, in quarters that a float32 holds exactly, and how many channels differ."""
    quarters = draws.bits(1).view(np.uint16)
    return np.column_stack([quarters, np.full(len(quarters), float(channels))])
