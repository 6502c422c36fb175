"""How one sample is passed to Python code, in the manner of torchvision's v2 transforms.

An image goes alone. With a mask the call is `(image, mask)`. With boxes it is `(image, target)`,
where `target` is a dict of "boxes", "labels" and whichever of "mask", "masks", "keypoints", "area"
and "iscrowd" there are. Keypoints have x and y alone: their "visibility" is a key of its own.
"""

from __future__ import annotations

from collections.abc import Mapping
from contextvars import ContextVar
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from filmstrip._archive.kinds import Motion
from filmstrip._archive.maps import PackedMasks
from filmstrip._errors import ArgumentError
from filmstrip._planning.form import tv_tensors
from filmstrip._planning.targets import IGNORE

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
