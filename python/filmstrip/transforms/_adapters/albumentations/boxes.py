"""What a pipeline's `bbox_params` ask for: which boxes are dropped, and their final format."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from filmstrip._draws import Draws
from filmstrip.transforms._adapters.attributes import read, require
from filmstrip.transforms._adapters.samples import height_and_width
from filmstrip.transforms._adapters.standing_in import BoxFormat, stand_for
from filmstrip.transforms._base import Transform
from filmstrip.transforms._containers import AnyTransform
from filmstrip.transforms._tracing.targets import BOX_FORMATS
from filmstrip.transforms._tracing.trace import Trace

_FORMATS = {
    "pascal_voc": "XYXY",
    "coco": "XYWH",
    "albumentations": "relative XYXY",
    "yolo": "relative CXCYWH",
}


def params_of(pipeline: Any) -> Any:
    processor = pipeline.processors.get("bboxes")
    return processor and processor.params


def are_filtered_in_turn(pipeline: Any) -> bool:
    """If so, the pipeline's steps can be run one by one."""
    return bool(getattr(params_of(pipeline), "check_each_transform", True))


@dataclass(eq=False)
class _Filter(Transform):
    min_area: float
    min_visibility: float
    min_width: float
    min_height: float
    check_each_transform: bool
    max_accept_ratio: float | None

    def __post_init__(self) -> None:
        require("check_each_transform", self.check_each_transform, True)
        require("max_accept_ratio", self.max_accept_ratio, None)

    def _trace(self, trace: Trace, draws: Draws) -> None:
        trace.sieve(
            sides=(self.min_width, self.min_height), area=self.min_area, share=self.min_visibility
        )


def filters(pipeline: Any) -> list[AnyTransform]:
    """An archive's boxes are valid and clipped already."""
    params, settled = (
        params_of(pipeline),
        ("format", "label_fields", "clip", "filter_invalid_bboxes"),
    )
    return [read(_Filter, params, settled)] if params else []


@dataclass
class Reformat:
    """`BoxFormat` for one sample."""

    name: str

    def __call__(self, image: Any, *target: Any) -> Any:
        if target and isinstance(target[0], dict):
            frame = np.tile(height_and_width(image)[::-1], 2)
            boxes = BOX_FORMATS[self.name](np.asarray(target[0]["boxes"]), frame)
            return image, target[0] | {"boxes": torch.from_numpy(boxes.astype(np.float32))}
        return (image, *target) if target else image


def format_of(pipeline: Any) -> str:
    return _FORMATS[getattr(params_of(pipeline), "format", "pascal_voc")]


def hand_over(pipeline: Any) -> list[AnyTransform]:
    name = format_of(pipeline)
    return [] if name == "XYXY" else [stand_for(BoxFormat(name), Reformat(name))]
