"""albumentations' pipelines. Each parameter here is named like its attribute."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from filmstrip._errors import ArgumentError
from filmstrip.transforms._adapters.albumentations import boxes, colour, geometry
from filmstrip.transforms._adapters.albumentations.calling import Call, as_array
from filmstrip.transforms._adapters.attributes import (
    package_of,
    read,
    refuse_unknown,
    require,
    settings_of,
)
from filmstrip.transforms._adapters.detection import RandomChannelPermutation
from filmstrip.transforms._adapters.standing_in import OnArrays, Opened, ToArray, Whole, stand_for
from filmstrip.transforms._colour import RandomInvert
from filmstrip.transforms._containers import AnyTransform, PythonCode, RandomApply, RandomChoice
from filmstrip.transforms._conversions import Identity
from filmstrip.transforms._crops import RandomHorizontalFlip, RandomVerticalFlip

_CLASSES: dict[str, Callable[..., AnyTransform]] = {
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
    """Subclasses of the user's count, since they too must be called with named arguments."""
    return any(package_of(base) == "albumentations" for base in type(transform).__mro__)


def _name(step: Any) -> str:
    return type(step).__name__ if package_of(type(step)) == "albumentations" else ""


def _parts(container: Any) -> list[Any]:
    refuse_unknown(settings_of(container, _BOOKKEEPING).keys() - _OF_CONTAINERS)
    require("replay_mode", container.replay_mode, False)
    return list(container.transforms)


def _equal_of(step: Any, pipeline: Any, *, forced: bool = False) -> AnyTransform:
    """Within OneOf, a step's `p` is its weight, and the chosen step is forced."""
    name, call = _name(step), Call(step, pipeline)
    try:
        if name in ("Compose", "Sequential"):
            ours: AnyTransform = Whole([_equal_of(part, pipeline) for part in _parts(step)])
        elif name == "OneOf":
            parts = [_equal_of(part, pipeline, forced=True) for part in _parts(step)]
            ours = RandomChoice(parts, step.transforms_ps)
        elif name in _CLASSES:
            ours = read(_CLASSES[name], step, (*_BOOKKEEPING, *_COPIED.get(name, ())))
        else:
            return stand_for(PythonCode(call), call)
        ours = RandomApply([ours], 1 if forced else step.p)
        return stand_for(OnArrays([ours, *boxes.filters(pipeline)]), call)
    except ArgumentError as error:
        return stand_for(PythonCode(call, str(error)), call)


def convert(pipeline: Any) -> AnyTransform:
    try:
        is_list = (
            _name(pipeline) == "Compose"
            and pipeline.p >= 1
            and boxes.are_filtered_in_turn(pipeline)
        )
        steps = _parts(pipeline) if is_list else [pipeline]
    except ArgumentError:
        steps = [pipeline]
    ours = [_equal_of(step, pipeline) for step in steps]
    ours = [stand_for(ToArray(), as_array), *ours, *boxes.hand_over(pipeline)]
    return stand_for(Opened(ours), Call(pipeline, pipeline, whole=True))
