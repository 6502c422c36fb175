"""albumentations' pipelines. Each parameter here is named like its attribute in version 2.0.8.

Version 1.4.24 and AlbumentationsX are read alike, but for the steps that mean something else.
"""

from __future__ import annotations

import inspect
import re
import sys
from collections.abc import Callable, Collection
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from filmstrip import transforms as T
from filmstrip._adapters.albumentations import colour, geometry
from filmstrip._adapters.albumentations.calling import (
    Call,
    Reformat,
    as_array,
    format_of,
    natural_targets,
    params_of,
    steps_within,
)
from filmstrip._adapters.attributes import (
    as_base,
    construct,
    refuse_unknown,
    require,
    require_shipped,
    settings_of,
)
from filmstrip._adapters.bytecode import package_of
from filmstrip._adapters.nodes import Chain, Context, Node, Op
from filmstrip._draws import Draws
from filmstrip._errors import ArgumentError
from filmstrip._planning.form import UnplannableError
from filmstrip._planning.trace import Trace
from filmstrip.transforms._base import Transform
from filmstrip.transforms._colour import RandomChannelPermutation
from filmstrip.transforms._conversions import BoxFormat, ToArray

_CLASSES: dict[str, Callable[..., Transform]] = {
    "Affine": geometry.Affine,
    "Blur": colour.Blur,
    "CenterCrop": geometry.CenterCrop,
    "ChannelShuffle": RandomChannelPermutation,
    "CoarseDropout": colour.CoarseDropout,
    "ColorJitter": colour.ColorJitter,
    "D4": geometry.d4,
    "GaussNoise": colour.GaussNoise,
    "GaussianBlur": colour.GaussianBlur,
    "HorizontalFlip": lambda: T.RandomHorizontalFlip(1),
    "HueSaturationValue": colour.HueSaturationValue,
    "InvertImg": lambda: T.RandomInvert(1),
    "LongestMaxSize": geometry.LongestMaxSize,
    "NoOp": T.Identity,
    "Normalize": colour.Normalize,
    "PadIfNeeded": geometry.PadIfNeeded,
    "Perspective": geometry.Perspective,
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
    "SquareSymmetry": geometry.d4,
    "ToFloat": colour.ToFloat,
    "ToGray": lambda: T.Grayscale(3),
    "ToTensorV2": colour.ToTensorV2,
    "Transpose": geometry.transpose,
    "VerticalFlip": lambda: T.RandomVerticalFlip(1),
}
_BOOKKEEPING = (
    *("p", "params", "processors", "seed", "random_generator", "py_random", "invalid_args"),
    *("invocation_key", "strict", "telemetry"),
)
# Attributes that the library only copies into others, which are the ones that take effect.
_COPIED = {
    "ShiftScaleRotate": (
        *("shift_limit_x", "shift_limit_y", "scale_limit", "rotate_limit"),
        *("shift_range_x", "shift_range_y", "scale_range", "rotate_range"),
    ),
    "RGBShift": (
        *("r_shift_limit", "g_shift_limit", "b_shift_limit"),
        *("r_shift_range", "g_shift_range", "b_shift_range"),
        *("patch_count_range", "patch_height_range", "patch_width_range", "per_channel"),
    ),
    "Normalize": ("mean", "std", "max_pixel_value"),
    "ColorJitter": ("transforms",),
}
_OF_CONTAINERS = {
    *("transforms", "transforms_ps", "replay_mode", "mask_interpolation", "save_applied_params"),
    *("is_check_args", "is_check_shapes", "check_each_transform", "main_compose"),
}
# AlbumentationsX's names for the settings of some steps.
_RENAMED = {
    "Blur": {"blur_range": "blur_limit"},
    "ColorJitter": {f"{n}_range": n for n in ("brightness", "contrast", "saturation", "hue")},
    "GaussianBlur": {"blur_range": "blur_limit", "sigma_range": "sigma_limit"},
    "HueSaturationValue": {f"{n}_shift_range": f"{n}_shift_limit" for n in ("hue", "sat", "val")},
    "RandomBrightnessContrast": {
        "brightness_range": "brightness_limit",
        "contrast_range": "contrast_limit",
        "ensure_safe_output": "ensure_safe_range",
    },
    "RandomGamma": {"gamma_range": "gamma_limit"},
    "Rotate": {"angle_range": "limit"},
}
# Settings that only some versions have, each with the value at which it changes nothing.
_NEUTRAL = {
    **dict.fromkeys(
        ("var_limit", "channel_order", "clip_range", "group_element", "group_elements")
    ),
    **dict.fromkeys(("sigma_z_range", "blur_z_range", "semantic_mask_label_mappings")),
    **dict.fromkeys(("max_accept_ratio", "area_for_downscale")),
    "noise_scale_factor": 1,
    "volume_mode": "slice",
    "sampling_method": "standard",
    "bbox_type": "hbb",
    "clip_after_transform": True,
}
# Settings that are planned at only one value.
_REQUIRED: dict[str, dict[str, Any]] = {
    **{name: {"fit_output": False} for name in ("Affine", "Perspective", "ShiftScaleRotate")},
    "BboxParams": {"check_each_transform": True},
    "Normalize": {"normalization": "standard"},
    "RGBShift": {"noise_type": "uniform", "spatial_mode": "constant"},
    "RandomBrightnessContrast": {"brightness_by_max": True, "ensure_safe_range": False},
    "Rotate": {"crop_border": False},
    "ToGray": {"num_output_channels": 3, "method": "weighted_average"},
}
# On floats these have other arithmetic, and most of them clip what is normalised.
_ON_BYTES = (
    *("Blur", "GaussNoise", "GaussianBlur", "HueSaturationValue", "Posterize", "RGBShift"),
    *("RandomBrightnessContrast", "RandomGamma", "Solarize", "ToFloat"),
)
_RESIZES = ("LongestMaxSize", "RandomResizedCrop", "Resize", "SmallestMaxSize")


def is_transform(transform: object) -> bool:
    """Whether it must be called with named arguments, as the user's subclasses must too."""
    return any(package_of(base) == "albumentations" for base in type(transform).__mro__)


def _library_object(step: Any) -> Any:
    """The step as an object of the library's nearest class, or None if that would not do."""
    bases = [base for base in type(step).__mro__ if package_of(base) == "albumentations"]
    return as_base(step, bases[0]) if bases and not inspect.isabstract(bases[0]) else None


def _settings(known: Any, ignored: Collection[str] = ()) -> dict[str, Any]:
    """The settings that take effect, under their names in version 2.0.8."""
    name = type(known).__name__
    settings = settings_of(known, (*_BOOKKEEPING, *_COPIED.get(name, ()), *ignored))
    for key in settings.keys() & _NEUTRAL.keys():
        require(key, settings.pop(key), _NEUTRAL[key])
    settings = {_RENAMED.get(name, {}).get(key, key): value for key, value in settings.items()}
    for key, value in _REQUIRED.get(name, {}).items():
        require(key, settings.pop(key, None), value)
    return settings


def _require_same_meaning(name: str, settings: dict[str, Any], context: Context) -> None:
    """Refuses what this version of the library does otherwise than 2.0.8."""
    text = sys.modules["albumentations"].__version__
    version, differs = tuple(map(int, re.findall(r"\d+", text)[:3])), False
    if version < (2, 0, 5):
        differs = name in ("GaussianBlur", "HueSaturationValue")
        if name == "CoarseDropout":  # sizes are pixels if they are ints, and not if they are large
            low, high = settings.get("hole_height_range", (0, 0))
            differs = isinstance(low, int) != (high >= 1)
    elif version > (2, 0, 8):
        has_keypoints = any(column.name == "keypoints" for column in context.columns)
        differs = has_keypoints and name in _RESIZES  # it scales them from the first pixel's centre
        if name == "GaussianBlur":  # without a size, it blurs as PIL does
            differs = 0 in settings.get("blur_limit", ())
    if differs:
        raise UnplannableError(f"version {text} does it otherwise than 2.0.8")


def _parts(container: Any) -> list[Any]:
    refuse_unknown(_settings(container).keys() - _OF_CONTAINERS)
    require("replay_mode", container.replay_mode, False)
    require_shipped(container)
    return list(container.transforms)


@dataclass(eq=False)
class _NeedsArray(Transform):
    of_bytes: bool

    def _trace(self, trace: Trace, draws: Draws) -> None:
        if trace.form.kind != "array":
            raise UnplannableError("it needs a NumPy array")
        if self.of_bytes and trace.form.dtype.is_floating_point:
            raise UnplannableError("it comes after the image has become floats")


@dataclass(eq=False)
class _BoxFilter(Transform):
    """Drops the boxes that a pipeline's `bbox_params` would, after a step."""

    min_area: float
    min_visibility: float
    min_width: float
    min_height: float

    def _trace(self, trace: Trace, draws: Draws) -> None:
        trace.filter_boxes(
            sides=(self.min_width, self.min_height), area=self.min_area, share=self.min_visibility
        )


def _box_filters(pipeline: Any) -> list[Transform]:
    # An archive's boxes are valid and clipped already.
    settled = (
        *("format", "coord_format", "label_fields"),
        *("clip", "clip_bboxes_on_input", "filter_invalid_bboxes"),
    )
    params = params_of(pipeline)
    return [construct(_BoxFilter, _settings(params, settled))] if params else []


class _PythonStepError(Exception):
    """A step, at any depth, has no equal. It holds that step, and the reason if there is one."""


def _equal_of(step: Any, pipeline: Any, context: Context, *, forced: bool = False) -> Transform:
    """Our equal of a step. Within OneOf, `p` is a step's weight, and the chosen one is forced."""
    known = _library_object(step)
    name = type(known).__name__
    try:
        context.require_fixed(step)
        if name in ("Compose", "Sequential"):
            ours: Transform = T.Compose(
                [_equal_of(part, pipeline, context) for part in _parts(known)]
            )
        elif name == "OneOf":
            parts = [_equal_of(part, pipeline, context, forced=True) for part in _parts(known)]
            ours = T.RandomChoice(parts, step.transforms_ps)
        elif name in _CLASSES:
            settings = _settings(known)
            require("mask_interpolation", settings.pop("mask_interpolation", 0), 0, 6)  # nearest
            _require_same_meaning(name, settings, context)
            require_shipped(known)
            ours = construct(_CLASSES[name], settings)
        else:
            raise _PythonStepError(step, "")
        ours = T.RandomApply([ours], 1 if forced else step.p)
        return T.Compose([_NeedsArray(name in _ON_BYTES), ours, *_box_filters(pipeline)])
    except ArgumentError as error:
        raise _PythonStepError(step, str(error)) from None


def _call(step: Any, pipeline: Any, context: Context, *, whole: bool = False) -> Call:
    unused = ("params", "processors", "random_generator", "py_random")  # a call itself sets these
    settings = [settings_of(each, unused) for each in steps_within(step)]
    return Call(step, pipeline, context.columns, whole, settings)


def _node(step: Any, pipeline: Any, context: Context) -> Node:
    call = _call(step, pipeline, context)
    try:
        return Op(type(step).__name__, call, _equal_of(step, pipeline, context), takes_arrays=True)
    except _PythonStepError as error:
        context.python.append(step)
        python_step, reason = error.args
        return context.python_code(call, python_step, reason)


def _steps(pipeline: Any, context: Context) -> list[Any]:
    """The steps that can be run one by one in the pipeline's place."""
    known = _library_object(pipeline)
    filters_in_turn = getattr(params_of(pipeline), "check_each_transform", True)
    if type(known).__name__ == "Compose" and pipeline.p >= 1 and filters_in_turn:
        with suppress(ArgumentError):
            context.require_fixed(pipeline)
            return _parts(known)
    return [pipeline]


def _refuse_relabelling(pipeline: Any, context: Context) -> None:
    """AlbumentationsX can swap labels on a flip, by fields that a sample does not have here."""
    mappings = {
        "keypoints": getattr(params_of(pipeline, "keypoints"), "label_mapping", None),
        "mask": getattr(pipeline, "semantic_mask_label_mappings", None),
    }
    for column in context.columns:
        if mappings.get(column.name):
            raise ArgumentError(
                f"filmstrip cannot apply the pipeline's mapping of labels to {column.name!r}. For "
                "keypoints, put filmstrip.transforms.RandomHorizontalFlip(keypoint_order=...) first"
            )


def translate(pipeline: Any, context: Context) -> Node:
    """The node of a pipeline, or of a single step."""
    _refuse_relabelling(pipeline, context)
    whole = _call(pipeline, pipeline, context, whole=True)
    for name, natural in natural_targets(context.columns).items():
        if (declared := pipeline._additional_targets.get(name, natural)) != natural:
            reason = f"its additional_targets take {name!r} for {declared!r}"
            return context.python_code(whole, pipeline, reason)
    nodes: list[Node] = [Op("as_array", as_array, ToArray(), takes_arrays=True)]
    nodes += [_node(step, pipeline, context) for step in _steps(pipeline, context)]
    if (name := format_of(pipeline)) != "XYXY":
        nodes.append(Op("BboxParams", Reformat(name), BoxFormat(name), takes_arrays=True))
    return Chain(type(pipeline).__name__, whole, nodes)
