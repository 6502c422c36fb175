"""Changes of the pixels at given parameters: as a colour matrix where they are linear."""

from __future__ import annotations

import numpy as np
from numpy.typing import ArrayLike

from filmstrip._planning.form import LUMA, UnplannableError
from filmstrip._planning.matrices import Floats
from filmstrip._planning.steps import Border, Operation
from filmstrip._planning.trace import Trace

BRIGHTNESS, SATURATION, CONTRAST = Operation.BRIGHTNESS, Operation.SATURATION, Operation.CONTRAST
_SAME = np.eye(3, 4)
_GREY = np.tile([*LUMA, 0], (3, 1))
_NEGATIVE = np.column_stack([-np.eye(3), np.ones(3)])


def blend(trace: Trace, factor: Floats, kind: Operation, *, clips: bool = True) -> None:
    """Adjusts brightness, saturation or contrast. Without `clips`, no factor is above 1."""
    grey = trace.next_grey()
    if kind == CONTRAST:
        trace.queue(kind, factor, 1 - factor, grey=grey)
    elif kind == BRIGHTNESS or trace.form.channels == 3:
        own = factor[:, None, None]
        matrix = own * _SAME + (1 - own) * (_GREY if kind == SATURATION else 0)
        trace.recolour(matrix, kind, factor, 1 - factor, clips=clips, grey=grey)


def grayscale(trace: Trace) -> None:
    if trace.form.channels == 3:
        matrix = np.tile(_GREY, (len(trace), 1, 1))
        trace.recolour(matrix, Operation.GREY, clips=False, grey=trace.next_grey())


def invert(trace: Trace) -> None:
    matrix = np.tile(_NEGATIVE, (len(trace), 1, 1))
    trace.recolour(matrix, Operation.INVERT, clips=False, rounds=False)


def multiply(trace: Trace, matrix: Floats, *, clips: bool = True) -> None:
    """Applies (N, 3, 4) matrices that take (R, G, B, white) to RGB."""
    if trace.normalised or trace.white == 255:
        raise UnplannableError("it comes after the image has left the range of 0 to 1")
    trace.recolour(matrix, Operation.MATRIX, matrix.reshape(-1, 12), clips=clips, rounds=clips)


def posterize(trace: Trace, bits: ArrayLike) -> None:
    trace.queue(Operation.POSTERIZE, np.exp2(bits))


def sharpen(trace: Trace, factor: ArrayLike) -> None:
    trace.queue(Operation.SHARPEN, np.subtract(1, factor))


def blur(trace: Trace, across: Floats, down: Floats, border: Border = Border.REFLECT) -> None:
    """Blurs along both axes, with weights from the centre outwards. Bytes are rounded once."""
    trace.queue(Operation.BLUR_DOWN, down, border=border, bytes=False)
    trace.queue(Operation.BLUR_ACROSS, across, border=border)


def blur_like_pil(trace: Trace, sigma: Floats, greatest: float) -> None:
    """PIL's GaussianBlur: three passes of a box whose outermost pixels count in part."""

    def radius(variance: ArrayLike) -> Floats:
        return np.asarray((np.sqrt(np.multiply(12, variance) + 1) - 1) // 2)

    variance = sigma[:, None] ** 2 / 3
    whole, reach = radius(variance), 3 * int(radius(greatest**2 / 3) + 1)
    part = (
        (2 * whole + 1) * (whole * (whole + 1) - 3 * variance) / (6 * (variance - (whole + 1) ** 2))
    )
    distance = np.abs(np.fft.ifftshift(np.arange(-reach, reach + 1)))
    box = np.where(distance == whole + 1, part, distance <= whole) / (2 * (whole + part) + 1)
    weights = np.fft.ifft(np.fft.fft(box) ** 3).real[:, : reach + 1].round(12)
    blur(trace, weights, weights, Border.EDGE)
