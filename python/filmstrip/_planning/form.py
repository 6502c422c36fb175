"""What torchvision would hold at some point of a pipeline, and the way to and from it.

Python code gets a sample as v2's transforms do. An image goes alone. With a mask the call is
`(image, mask)`. With boxes it is `(image, target)`, where `target` is a dict of "boxes", "labels"
and whichever of "mask", "masks", "keypoints", "area" and "iscrowd" there are. Keypoints have x and
y alone: their "visibility" is a key of its own.
"""

from __future__ import annotations

from collections.abc import Mapping
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from filmstrip._archive.kinds import Motion
from filmstrip._archive.maps import PackedMasks
from filmstrip._errors import ArgumentError

Kind = Literal["pil", "tensor", "tv_tensor", "array"]  # an array has its channels last
JUST_UNDER_256 = 255.999  # 1.0 times this truncates to 255, and every byte gets an equal share
LUMA = (0.299, 0.587, 0.114)
IGNORE = 255  # the class id that segmentation losses are usually told to leave out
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


# Whole samples

Sample = dict[str, Any]
# Each column's key in a target, and how it moves.
_TARGETS = {
    "mask": ("mask", Motion.GRID),
    "boxes": ("boxes", Motion.CORNERS),
    "box_classes": ("labels", Motion.NONE),
    "instance_masks": ("masks", Motion.BIT_PLANES),
    "keypoints": ("keypoints", Motion.POINTS),
    "area": ("area", Motion.NONE),
    "iscrowd": ("iscrowd", Motion.NONE),
}
TARGET_COLUMNS = tuple(_TARGETS)

mask_column: ContextVar[tuple[str, int]] = ContextVar("mask_column", default=("mask", IGNORE))
"""For its fill: the column that is being passed as the mask, and the dataset's ignore index."""


def height_and_width(image: Any) -> tuple[int, ...]:
    if isinstance(image, Image.Image):
        return image.size[::-1]
    return tuple(image.shape[-2:] if isinstance(image, Tensor) else image.shape[:2])


def to_arguments(sample: Sample, box_format: str = "XYXY") -> tuple[Any, ...]:
    image = sample["image"]
    target = {name: sample[key] for key, (name, _) in _TARGETS.items() if key in sample}
    if not target:
        return (image,)
    if "keypoints" in target:
        target["keypoints"], target["visibility"] = (
            target["keypoints"][..., :2],
            target["keypoints"][..., 2],
        )
    if types := tv_tensors():
        for name in target.keys() & {"mask", "masks"}:
            target[name] = types.Mask(target[name])
        if "keypoints" in target and hasattr(types, "KeyPoints"):
            target["keypoints"] = types.KeyPoints(
                target["keypoints"], canvas_size=height_and_width(image)
            )
        if "boxes" in target and hasattr(types.BoundingBoxFormat, box_format):
            size = height_and_width(image)
            target["boxes"] = types.BoundingBoxes(
                target["boxes"], format=box_format, canvas_size=size
            )
    return image, target if "boxes" in target else target["mask"]


def _as_numbers(values: Any) -> Any:
    """A mask that is a PIL image becomes an array, of int64 unless it holds floats."""
    if isinstance(values, Image.Image):
        return np.array(values, None if values.mode == "F" else np.int64)
    return values


def from_arguments(image: Any, target: Any = None) -> Sample:
    """The reverse of `to_arguments`. Where the keypoints' visibility was lost, it is NaN."""
    if target is None:
        return {"image": image}
    if not isinstance(target, Mapping):
        target = {"mask": target}
    sample = {"image": image}
    for key, (name, _) in _TARGETS.items():
        if name in target and (key in ("mask", "box_classes") or "boxes" in target):
            try:
                sample[key] = torch.as_tensor(_as_numbers(target[name])).as_subclass(Tensor)
            except (TypeError, ValueError, RuntimeError):
                kind = type(target[name]).__name__
                raise ArgumentError(f"a sample's {name} must be a tensor, not {kind}") from None
    if "keypoints" in sample:
        points, seen = sample.pop("keypoints"), target.get("visibility")
        if points.shape[-1] == 2:
            known = seen is not None and len(seen) == len(points)
            seen = seen if known else torch.full(points.shape[:-1], torch.nan)
            points = torch.cat([points, seen[..., None]], dim=-1)
        sample["keypoints"] = points
    return sample


def hide_outside(points: Tensor, image: Any, before: Tensor, image_before: Any) -> None:
    """Zeroes the visibility of the keypoints that Python code has moved out of the image.

    A flip takes a point late in the last pixel to just under 0. That does not hide it.
    """
    xy, xy_before = points[..., :2], before[..., :2]
    limits, last = (torch.tensor(height_and_width(each)[::-1]) for each in (image, image_before))
    unmoved_or_flipped = torch.cat([xy_before, last - 1 - xy_before], dim=-1)
    excused = torch.isclose(xy[..., None], unmoved_or_flipped[..., None, :], 0, 1e-4).any(dim=-1)
    points[..., 2] *= (((xy >= 0) | (excused & (xy >= -1))) & (xy < limits)).all(dim=-1)


def as_columns(sample: Sample) -> dict[str, tuple[Motion, list[Any]]]:
    """A sample's targets as a batch of one, for `move_columns`."""
    values = {name: sample[name].cpu().numpy() for name in _TARGETS if name in sample}
    if "mask" in values and values["mask"].dtype.kind == "b":
        values["mask"] = values["mask"].view(np.uint8)
    if "boxes" in values:
        count = len(values["boxes"])
        values.setdefault("box_classes", np.zeros(count, np.int64))
        if "instance_masks" in values:
            size = values["instance_masks"].shape[:0:-1]
            values["instance_masks"] = PackedMasks.of(values["instance_masks"], count, size)
    return {name: (_TARGETS[name][1], [each]) for name, each in values.items()}
