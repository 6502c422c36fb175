"""albumentations' pipelines. Each parameter here is named like its attribute."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from filmstrip._adapters.advice import python_code
from filmstrip._adapters.albumentations import colour, geometry
from filmstrip._adapters.albumentations.calling import (
    Call,
    Reformat,
    as_array,
    format_of,
    params_of,
)
from filmstrip._adapters.attributes import package_of, read, refuse_unknown, require, settings_of
from filmstrip._adapters.nodes import BoxFormat, Chain, Node, Op, RandomChannelPermutation, ToArray
from filmstrip._draws import Draws
from filmstrip._errors import ArgumentError
from filmstrip._planning.form import UnplannableError
from filmstrip._planning.trace import Trace
from filmstrip.transforms import (
    Compose,
    Identity,
    RandomApply,
    RandomChoice,
    RandomHorizontalFlip,
    RandomInvert,
    RandomVerticalFlip,
)
from filmstrip.transforms._base import Transform

_CLASSES: dict[str, Callable[..., Transform]] = {
    "Affine": geometry.Affine,
    "Blur": colour.Blur,
    "CenterCrop": geometry.CenterCrop,
    "ChannelShuffle": RandomChannelPermutation,
    "CoarseDropout": colour.CoarseDropout,
    "ColorJitter": colour.color_jitter,
    "GaussNoise": colour.GaussNoise,
    "GaussianBlur": colour.GaussianBlur,
    "HorizontalFlip": lambda: RandomHorizontalFlip(1),
    "HueSaturationValue": colour.HueSaturationValue,
    "InvertImg": lambda: RandomInvert(1),
    "LongestMaxSize": geometry.LongestMaxSize,
    "NoOp": Identity,
    "Normalize": colour.Normalize,
    "PadIfNeeded": geometry.PadIfNeeded,
    "Posterize": colour.Posterize,
    "RGBShift": colour.RGBShift,
    "RandomBrightnessContrast": colour.RandomBrightnessContrast,
    "RandomCrop": geometry.RandomCrop,
    "RandomGamma": colour.RandomGamma,
    "RandomResizedCrop": geometry.random_resized_crop,
    "RandomRotate90": geometry.random_rotate_90,
    "Resize": geometry.resize,
    "Rotate": geometry.rotate,
    "ShiftScaleRotate": geometry.Affine,
    "SmallestMaxSize": geometry.SmallestMaxSize,
    "Solarize": colour.Solarize,
    "ToFloat": colour.ToFloat,
    "ToGray": colour.to_gray,
    "ToTensorV2": colour.ToTensorV2,
    "Transpose": geometry.transpose,
    "VerticalFlip": lambda: RandomVerticalFlip(1),
}
_BOOKKEEPING = (
    "p",
    "params",
    "processors",
    "seed",
    "random_generator",
    "py_random",
    "invalid_args",
)
# Attributes that the library only copies into others, which are the ones that take effect.
_COPIED = {
    "ShiftScaleRotate": ("shift_limit_x", "shift_limit_y", "scale_limit", "rotate_limit"),
    "RGBShift": ("r_shift_limit", "g_shift_limit", "b_shift_limit"),
    "Normalize": ("mean", "std", "max_pixel_value"),
    "ColorJitter": ("transforms",),
}
_OF_CONTAINERS = {
    *("transforms", "transforms_ps", "replay_mode", "mask_interpolation", "save_applied_params"),
    *("is_check_args", "is_check_shapes", "check_each_transform", "main_compose"),
}


def is_transform(transform: object) -> bool:
    """Whether it must be called with named arguments, as the user's subclasses must too."""
    return any(package_of(base) == "albumentations" for base in type(transform).__mro__)


def _name(step: Any) -> str:
    return type(step).__name__ if package_of(type(step)) == "albumentations" else ""


def _parts(container: Any) -> list[Any]:
    refuse_unknown(settings_of(container, _BOOKKEEPING).keys() - _OF_CONTAINERS)
    require("replay_mode", container.replay_mode, False)
    return list(container.transforms)


@dataclass(eq=False)
class _NeedsArray(Transform):
    def _trace(self, trace: Trace, draws: Draws) -> None:
        if trace.form.kind != "array":
            raise UnplannableError("it needs a NumPy array")


@dataclass(eq=False)
class _BoxFilter(Transform):
    """Drops the boxes that a pipeline's `bbox_params` would, after a step."""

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
        trace.filter_boxes(
            sides=(self.min_width, self.min_height), area=self.min_area, share=self.min_visibility
        )


def _box_filters(pipeline: Any) -> list[Transform]:
    # An archive's boxes are valid and clipped already.
    settled = ("format", "label_fields", "clip", "filter_invalid_bboxes")
    params = params_of(pipeline)
    return [read(_BoxFilter, params, settled)] if params else []


class _PythonStepError(Exception):
    """A step, at any depth, has no equal. It holds that step, and the reason if there is one."""


def _equal_of(step: Any, pipeline: Any, *, forced: bool = False) -> Transform:
    """Our equal of a step. Within OneOf, `p` is a step's weight, and the chosen one is forced."""
    name = _name(step)
    try:
        if name in ("Compose", "Sequential"):
            ours: Transform = Compose([_equal_of(part, pipeline) for part in _parts(step)])
        elif name == "OneOf":
            parts = [_equal_of(part, pipeline, forced=True) for part in _parts(step)]
            ours = RandomChoice(parts, step.transforms_ps)
        elif name in _CLASSES:
            ours = read(_CLASSES[name], step, (*_BOOKKEEPING, *_COPIED.get(name, ())))
        else:
            raise _PythonStepError(step, "")
        ours = RandomApply([ours], 1 if forced else step.p)
        return Compose([_NeedsArray(), ours, *_box_filters(pipeline)])
    except ArgumentError as error:
        raise _PythonStepError(step, str(error)) from None


def _node(step: Any, pipeline: Any) -> Node:
    call = Call(step, pipeline)
    try:
        return Op(type(step).__name__, call, _equal_of(step, pipeline), takes_arrays=True)
    except _PythonStepError as error:
        return python_code(call, *error.args)


def _steps(pipeline: Any) -> list[Any]:
    """The steps that can be run one by one in the pipeline's place."""
    filters_in_turn = getattr(params_of(pipeline), "check_each_transform", True)
    if _name(pipeline) == "Compose" and pipeline.p >= 1 and filters_in_turn:
        with suppress(ArgumentError):
            return _parts(pipeline)
    return [pipeline]


def translate(pipeline: Any) -> Chain:
    """The node of a pipeline, or of a single step."""
    nodes: list[Node] = [Op("as_array", as_array, ToArray(), takes_arrays=True)]
    nodes += [_node(step, pipeline) for step in _steps(pipeline)]
    if (name := format_of(pipeline)) != "XYXY":
        nodes.append(Op("BboxParams", Reformat(name), BoxFormat(name), takes_arrays=True))
    return Chain(type(pipeline).__name__, Call(pipeline, pipeline, whole=True), nodes)
