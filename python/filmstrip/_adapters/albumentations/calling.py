"""Calls albumentations' own code on one sample, which comes and goes in torchvision's manner."""

from __future__ import annotations

import inspect
import math
import random
import sys
import warnings
from collections.abc import Iterator, Sequence
from copy import copy, deepcopy
from dataclasses import dataclass, field
from functools import cached_property
from numbers import Real
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from filmstrip._archive.kinds import IMAGE, Column, Motion
from filmstrip._errors import ArgumentError
from filmstrip._planning.form import (
    Sample,
    from_arguments,
    height_and_width,
    hide_outside,
    to_arguments,
)
from filmstrip._planning.targets import BOX_FORMATS

_FORMATS = {
    "pascal_voc": "XYXY",
    "coco": "XYWH",
    "albumentations": "relative XYXY",
    "yolo": "relative CXCYWH",
    "cxcywh": "CXCYWH",
}
_WIDEST_EXACT = 2**52  # a double holds all integers up to twice this


def params_of(pipeline: Any, key: str = "bboxes") -> Any:
    processor = getattr(pipeline, "processors", {}).get(key)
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
    params = params_of(pipeline)
    return _FORMATS[
        getattr(params, "format", None) or getattr(params, "coord_format", "pascal_voc")
    ]


def as_array(image: Any, *target: Any) -> Any:
    array = (
        image.permute(1, 2, 0).contiguous().numpy() if torch.is_tensor(image) else np.asarray(image)
    )
    return (array, *target) if target else array


def steps_within(step: Any) -> Iterator[Any]:
    """A step, and all those that it holds."""
    yield step
    if is_container(step):
        for part in step.transforms:
            yield from steps_within(part)


def is_container(step: Any) -> bool:
    return any(base.__name__ == "BaseCompose" for base in type(step).__mro__)


class _Map:
    """A map as an array that OpenCV can warp, which int64 is not, and the way back without loss."""

    def __init__(self, values: torch.Tensor, fills: Sequence[Any]) -> None:
        self._dtype, self._wide = values.dtype, np.empty(0, np.int64)
        self.array: NDArray[Any] = values.numpy()
        if values.is_floating_point():
            return
        low, high = min([self.array.min(), *fills]), max([self.array.max(), *fills])
        if max(-int(low), int(high)) > 2**24:  # those too wide even for a double are numbered
            is_wide = (self.array >= _WIDEST_EXACT) | (self.array <= -_WIDEST_EXACT)
            self._wide, numbers = np.unique(self.array[is_wide], return_inverse=True)
            self.array = self.array.astype(np.float64)
            self.array[is_wide] = _WIDEST_EXACT + numbers
        else:
            self.array = self.array.astype(np.uint8 if 0 <= low <= high <= 255 else np.float32)

    def restored(self, moved: Any) -> torch.Tensor:
        values = torch.as_tensor(moved).to(self._dtype)
        if len(self._wide):
            is_wide = values >= _WIDEST_EXACT
            values[is_wide] = torch.from_numpy(self._wide)[values[is_wide] - _WIDEST_EXACT]
        return values


def _positive_strides(values: Any) -> Any:
    return np.ascontiguousarray(values) if isinstance(values, np.ndarray) else values


@dataclass
class Call:
    """One step of a pipeline, with boxes as XYXY on both sides; or the `whole` of it.

    Attributes:
        columns: the dataset's that move with the image.
        settings: those of the step as they are now. A change of them makes another call of it.
    """

    step: Any
    pipeline: Any
    columns: tuple[Column, ...]
    whole: bool = False
    settings: list[Any] = field(default_factory=list)

    @property
    def __name__(self) -> str:
        return type(self.step).__name__

    def __call__(self, image: Any, target: Any = None) -> Any:
        outputs = to_arguments(self.apply(from_arguments(image, target)))
        return outputs if target is not None else outputs[0]

    def apply(self, sample: Sample) -> Sample:
        """Gives the library all of a sample's columns in one call."""
        grids = {"mask", *(each.name for each in self.columns if each.kind.motion is Motion.GRID)}
        maps = {name: _Map(sample[name], self._fills) for name in sample if name in grids}
        images = [each for each in self.columns if each.kind is IMAGE and each.name in sample]
        data = {name: each.array for name, each in maps.items()}
        data["image"] = as_array(sample["image"])
        data |= {each.name: as_array(sample[each.name]) for each in images if each.scale == 1}
        # Its own generators would be alike in all workers. The loader has seeded the global one.
        seed = random.getrandbits(64)
        result = self._run(data | _objects_for_library(sample), seed)

        moved = {name: _positive_strides(result[name]) for name in data}
        for name in maps:
            if self._declared.get(name, "mask") == "mask":
                moved[name] = maps[name].restored(moved[name])
        for column in images:
            if column.scale != 1:  # the library would move it by the first image's pixels
                alone = dict.fromkeys(["image", column.name], as_array(sample[column.name]))
                moved[column.name] = _positive_strides(self._run(alone, seed)[column.name])
        if "boxes" in sample:
            objects = {name: sample[name] for name in sample.keys() - moved.keys()}
            moved |= self._objects_from_library(objects, data["image"], result)
        return moved

    def _run(self, data: dict[str, Any], seed: int) -> dict[str, Any]:
        if "mask" not in data:  # AlbumentationsX takes further masks only beside that one
            masks = [data[name] for name in data if self._declared.get(name) == "mask"]
            data = data | {"mask": masks[0]} if masks else data
        if "bboxes" in data:
            step = self._with_boxes
        else:
            asks_for_boxes = is_container(self.step) and self.step.processors
            is_enough = data.keys() <= {"image", "mask"} and not asks_for_boxes
            step = self.step if is_enough else self._without_boxes
        step.set_random_state(np.random.default_rng(seed), random.Random(seed))
        return dict(step(**data))

    def _objects_from_library(self, objects: Sample, image: Any, result: dict[str, Any]) -> Sample:
        """The boxes that are left, and what goes with each."""
        moved = np.array(result["bboxes"], np.float64).reshape(-1, 5)
        size = height_and_width(result["image"])
        if "instance_masks" in objects:
            masks = result.get("masks", np.zeros((0, *size), np.uint8))
            objects["instance_masks"] = torch.as_tensor(_positive_strides(masks))
        if "keypoints" in objects:
            before = objects["keypoints"]
            points = objects["keypoints"] = before.clone()
            if len(result["keypoints"]) != points.numel() // 3:
                raise ArgumentError(
                    f"{self.__name__} has dropped keypoints or mirrored them at the border, so "
                    "they no longer fit their objects: use border_mode=cv2.BORDER_CONSTANT"
                )
            xy = torch.from_numpy(np.array(result["keypoints"], np.float32))
            points[..., :2] = xy.view(points[..., :2].shape)
            hide_outside(points, result["image"], before, image)
        rows = moved[:, 4].astype(np.int64)
        write = BOX_FORMATS[format_of(self.pipeline) if self.whole else "XYXY"]
        boxes = write(moved[:, :4], np.tile(size[::-1], 2)).astype(np.float32)
        return {name: each[rows] for name, each in objects.items()} | {
            "boxes": torch.from_numpy(boxes)
        }

    @cached_property
    def _fills(self) -> list[Any]:
        fills = (getattr(each, "fill_mask", None) for each in steps_within(self.step))
        return [each for each in fills if isinstance(each, Real) and math.isfinite(each)]

    @cached_property
    def _declared(self) -> dict[str, str]:
        """What the library is to take each further column for."""
        return natural_targets(self.columns) | dict(self.pipeline._additional_targets)

    @cached_property
    def _without_boxes(self) -> Any:
        return self._own_pipeline()

    @cached_property
    def _with_boxes(self) -> Any:
        library = sys.modules["albumentations"]
        params = copy(params_of(self.pipeline) or library.BboxParams("pascal_voc"))
        plain = {"format": "pascal_voc", "coord_format": "pascal_voc", "label_fields": None}
        for name, value in (plain | {"clip": True, "clip_bboxes_on_input": True}).items():
            if name in vars(params):
                setattr(params, name, value)
        return self._own_pipeline(params, library.KeypointParams("xy", remove_invisible=False))

    def _own_pipeline(self, *params: Any) -> Any:
        """A pipeline of a copy of the step, since a pipeline changes what it is made of."""
        make = sys.modules["albumentations"].Compose
        quiet = {"telemetry": False} if "telemetry" in inspect.signature(make).parameters else {}
        with warnings.catch_warnings(action="ignore"):  # that the step has no use for boxes
            return make([deepcopy(self.step)], *params, additional_targets=self._declared, **quiet)


def natural_targets(columns: Sequence[Column]) -> dict[str, str]:
    """The `additional_targets` by which further images and maps move as they do in a plan."""
    kinds = {Motion.PIXELS: "image", Motion.GRID: "mask"}
    further = (each for each in columns if each.kind.motion in kinds and each.name != "mask")
    return {each.name: kinds[each.kind.motion] for each in further}


def _objects_for_library(sample: Sample) -> dict[str, Any]:
    if "boxes" not in sample:
        return {}
    points = sample.get("keypoints", torch.empty(0, 3))
    data = {
        # Each takes its row along, by which the rest of its object is found again.
        "bboxes": np.column_stack([sample["boxes"], np.arange(len(sample["boxes"]))]),
        "keypoints": points[..., :2].reshape(-1, 2).numpy(),
    }
    if len(sample.get("instance_masks", ())):
        data["masks"] = sample["instance_masks"].numpy()
    return data
