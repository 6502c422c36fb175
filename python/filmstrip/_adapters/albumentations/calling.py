"""Calls albumentations' own code on one sample, which comes and goes in torchvision's manner."""

from __future__ import annotations

import random
import sys
import warnings
from copy import copy, deepcopy
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import torch

from filmstrip._errors import ArgumentError
from filmstrip._planning.samples import (
    Sample,
    from_arguments,
    height_and_width,
    to_arguments,
)
from filmstrip._planning.targets import BOX_FORMATS

_FORMATS = {
    "pascal_voc": "XYXY",
    "coco": "XYWH",
    "albumentations": "relative XYXY",
    "yolo": "relative CXCYWH",
}


def params_of(pipeline: Any) -> Any:
    processor = pipeline.processors.get("bboxes")
    return processor and processor.params


@dataclass
class Reformat:
    """Gives one sample's boxes their final format, as `BoxFormat` does for a batch."""

    name: str

    def __call__(self, image: Any, *target: Any) -> Any:
        if target and isinstance(target[0], dict):
            frame = np.tile(height_and_width(image)[::-1], 2)
            boxes = BOX_FORMATS[self.name](np.asarray(target[0]["boxes"]), frame)
            return image, target[0] | {"boxes": torch.from_numpy(boxes.astype(np.float32))}
        return (image, *target) if target else image


def format_of(pipeline: Any) -> str:
    return _FORMATS[getattr(params_of(pipeline), "format", "pascal_voc")]


def as_array(image: Any, *target: Any) -> Any:
    array = (
        image.permute(1, 2, 0).contiguous().numpy()
        if torch.is_tensor(image)
        else np.array(image, copy=None)
    )
    return (array, *target) if target else array


def _for_opencv(mask: torch.Tensor) -> Any:
    """A mask in a type that OpenCV can warp, which int64 is not."""
    fits = not mask.is_floating_point() and 0 <= mask.min() <= mask.max() <= 255
    return mask.numpy().astype(np.uint8 if fits else np.float32)


def _objects(sample: Sample, result: dict[str, Any], rows: torch.Tensor) -> Sample:
    """What goes with the boxes that came from these rows."""
    objects = {name: sample[name] for name in sample.keys() - {"image", "mask", "boxes"}}
    if "instance_masks" in objects:
        none = np.zeros((0, *height_and_width(result["image"])), np.uint8)
        objects["instance_masks"] = torch.as_tensor(result.get("masks", none))
    if "keypoints" in objects:
        points = objects["keypoints"] = objects["keypoints"].clone()
        moved = torch.as_tensor(np.array(result["keypoints"], np.float32).reshape(-1, 2))
        if len(moved) != points.numel() // 3:
            raise ArgumentError("an albumentations step has dropped or mirrored some keypoints")
        points[..., :2] = moved.view(points[..., :2].shape)
    return {name: values[rows] for name, values in objects.items()}


@dataclass
class Call:
    """One step of a pipeline, with boxes as XYXY on both sides; or the `whole` of it."""

    step: Any
    pipeline: Any
    whole: bool = False

    @property
    def __name__(self) -> str:
        return type(self.step).__name__

    def __call__(self, image: Any, target: Any = None) -> Any:
        sample = from_arguments(image, target)
        data = {"image": as_array(image)}
        if "mask" in sample:
            data["mask"] = _for_opencv(sample["mask"])
        if "boxes" in sample:  # each takes its row along, by which its class is found again
            data["bboxes"] = np.column_stack([sample["boxes"], np.arange(len(sample["boxes"]))])
        if len(sample.get("instance_masks", ())):
            data["masks"] = sample["instance_masks"].numpy()
        if "boxes" in sample:
            data["keypoints"] = (
                sample.get("keypoints", torch.empty(0, 3))[..., :2].reshape(-1, 2).numpy()
            )
        step = self._with_boxes if "boxes" in sample else self._without_boxes
        # Its own generators would be alike in all workers. The loader has seeded the global one.
        seed = random.getrandbits(64)
        step.set_random_state(np.random.default_rng(seed), random.Random(seed))
        result = step(**data)

        sample["image"] = result["image"]
        if "mask" in sample:
            sample["mask"] = torch.as_tensor(result["mask"]).to(sample["mask"].dtype)
        if "boxes" in sample:
            moved = torch.from_numpy(np.array(result["bboxes"], np.float32).reshape(-1, 5))
            sample |= _objects(sample, result, moved[:, 4].long()) | {"boxes": moved[:, :4]}
        outputs = to_arguments(sample)
        if self.whole:
            return Reformat(format_of(self.pipeline))(*outputs)
        return outputs if target is not None else outputs[0]

    @cached_property
    def _without_boxes(self) -> Any:
        step = copy(self.step)
        step.processors = {}  # they would ask for boxes and labels
        return step if self.step.processors and hasattr(step, "transforms") else self.step

    @cached_property
    def _with_boxes(self) -> Any:
        """A pipeline of a copy of the step, since a pipeline changes what it is made of."""
        library = sys.modules["albumentations"]
        params = copy(params_of(self.pipeline) or library.BboxParams("pascal_voc"))
        params.format, params.label_fields, params.clip = "pascal_voc", None, True
        with warnings.catch_warnings(action="ignore"):  # that the step has no use for boxes
            return library.Compose(
                [deepcopy(self.step)], params, library.KeypointParams("xy", remove_invisible=False)
            )
