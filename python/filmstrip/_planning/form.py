"""What torchvision would hold at some point of a pipeline, and the way to and from it."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from filmstrip._errors import ArgumentError

Kind = Literal["pil", "tensor", "tv_tensor", "array"]  # an array has its channels last
JUST_UNDER_256 = 255.999  # 1.0 times this truncates to 255, and every byte gets an equal share
LUMA = (0.299, 0.587, 0.114)
MASK_TYPE = "torchvision.Mask"
_TYPES = {
    "pil": "PIL.Image",
    "tensor": "torch.Tensor",
    "tv_tensor": "torchvision.Image",
    "array": "numpy.ndarray",
}


class UnplannableError(ArgumentError):
    """A transform, as it is set up or where it stands, can only run in Python."""


class MaskFill(NamedTuple):
    """What masks and maps hold where a transform reaches beyond the image."""

    value: float | None = None  # None leaves it to each column's default
    by_column: tuple[tuple[str, float], ...] = ()
    truncates: bool = False  # a fraction, for a map of integers, as other libraries do


class Fill(NamedTuple):
    """What shows where a transform reaches beyond the image, in the image's present range."""

    colour: tuple[float, ...]
    mask: MaskFill = MaskFill()


def type_name(kind: object) -> str:
    """Names a class by its package, so that torchvision's are known without importing it."""
    if isinstance(kind, type):
        return f"{kind.__module__.partition('.')[0]}.{kind.__name__}"
    return str(kind)


def peak(dtype: torch.dtype) -> float:
    """The value of white."""
    return 1.0 if dtype.is_floating_point else 255.0


@dataclass(frozen=True)
class Form:
    """The type of an image. A grey one has three equal channels until it is handed over."""

    kind: Kind = "pil"
    dtype: torch.dtype = torch.uint8
    channels: int = 3
    box_format: str = "XYXY"  # one of targets.BOX_FORMATS

    @property
    def type_name(self) -> str:
        return _TYPES[self.kind]

    def wrap(self, pixels: Tensor) -> Any:
        """Turns one sample's pixels into the object that torchvision would hold."""
        if self.kind == "array":
            return pixels.numpy()
        if self.kind == "pil":
            bands = list(map(Image.fromarray, pixels.numpy()))  # torch interleaves far slower
            return Image.merge("RGB", bands) if len(bands) == 3 else bands[0].copy()
        if self.kind == "tv_tensor":
            return tv_tensors().Image(pixels) if tv_tensors() else pixels
        return pixels


def unwrap(image: object) -> tuple[Tensor, Form]:
    """The pixels of a PIL image or tensor, channels before rows, and its form."""
    if isinstance(image, Image.Image) and image.mode in ("RGB", "L"):
        pixels = torch.from_numpy(np.atleast_3d(np.array(image))).permute(2, 0, 1)
        return pixels, Form("pil", torch.uint8, len(pixels))
    if isinstance(image, Tensor) and image.ndim >= 3 and image.shape[-3] in (1, 3):
        if image.dtype != torch.uint8 and not image.is_floating_point():
            raise ArgumentError(f"an image must be uint8 or floating point, not {image.dtype}")
        kind: Kind = "tv_tensor" if type_name(type(image)) == _TYPES["tv_tensor"] else "tensor"
        return image.as_subclass(Tensor), Form(kind, image.dtype, image.shape[-3])
    detail = getattr(image, "shape", None) or getattr(image, "mode", "")
    raise ArgumentError(
        "a transform takes a PIL image in mode RGB or L, or a tensor shaped (..., 1 or 3, H, W), "
        f"not {type(image).__name__} {detail}".rstrip()
    )


def tv_tensors() -> Any:
    """torchvision's module of that name, or None where torchvision is not installed."""
    try:
        from torchvision import tv_tensors as module
    except ImportError:
        return None
    return module
