"""Reads torchvision's transforms into ours, by their names and attributes, without importing it.

Those that `filmstrip.transforms` lacks are defined here, with fields named like its attributes.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields
from types import FunctionType
from typing import Any, cast

import numpy as np

from filmstrip import transforms
from filmstrip._adapters.attributes import (
    construct,
    refuse_unknown,
    require,
    require_shipped,
    settings_of,
)
from filmstrip._adapters.bytecode import package_of
from filmstrip._draws import Draws
from filmstrip._planning.form import Form, UnplannableError
from filmstrip._planning.matrices import Flags, Floats, Integers, frames
from filmstrip._planning.trace import Trace
from filmstrip.transforms import _arguments as check
from filmstrip.transforms._arguments import FillArgument, Span, mask_fill_of
from filmstrip.transforms._auto_augment import (
    TORCHVISION_OPERATIONS,
    Entry,
    Limits,
    SubPolicies,
    TorchvisionAction,
    random_signs,
)
from filmstrip.transforms._base import Sometimes, Transform
from filmstrip.transforms._colour import ColorJitter, RandomChannelPermutation
from filmstrip.transforms._containers import Compose, RandomApply, RandomChoice
from filmstrip.transforms._conversions import BoxFormat

_DEFAULT_LABELS_GETTER = "_find_labels_default_heuristic"
_CONTAINERS = ("Compose", "RandomApply", "RandomChoice", "RandomOrder", "Sequential")
_FUNCTIONS: dict[str, Callable[..., Transform]] = {
    "center_crop": transforms.CenterCrop,
    "normalize": transforms.Normalize,
    "pil_to_tensor": transforms.PILToTensor,
    "resize": transforms.Resize,
    "to_image": transforms.ToImage,
    "to_tensor": transforms.ToTensor,
}
_ROUNDS = 100  # torchvision tries for ever; we then leave the image uncropped


def _photometric_distort(
    brightness: Span | None,
    contrast: Span | None,
    saturation: Span | None,
    hue: Span | None,
    p: float,
) -> Compose:
    def sometimes(**span: Span | None) -> RandomApply:
        return RandomApply([ColorJitter(**span)], p)

    spread = sometimes(contrast=contrast)
    colour = [sometimes(saturation=saturation), sometimes(hue=hue)]
    either_order = RandomChoice([Compose([spread, *colour]), Compose([*colour, spread])])
    return Compose(
        [
            sometimes(brightness=brightness),
            either_order,
            RandomApply([RandomChannelPermutation()], p),
        ]
    )


@dataclass(eq=False)
class RandomZoomOut(Sometimes):
    """Puts the image at a random place on a larger canvas."""

    fill: FillArgument
    side_range: Span
    p: float

    def __post_init__(self) -> None:
        super().__post_init__()
        check.fill_of(self.fill, 0, Form())

    def _apply(self, trace: Trace, draws: Draws) -> None:
        sizes, factor = trace.sizes, draws.uniform(*check.span("side_range", self.side_range, 1))
        size = (sizes * factor[:, None]).astype(np.int64)
        margin = ((size - sizes) * draws.random(2)).astype(np.int64)
        fill = check.fill_of(self.fill, check.mask_fill_of(self.fill), trace.form)
        trace.pad(-margin, size, fill, "constant", always=True)


@dataclass(eq=False)
class RandomIoUCrop(Transform):
    """Crops to a window that overlaps some box enough, and drops boxes whose centres it lacks."""

    min_scale: float
    max_scale: float
    min_aspect_ratio: float
    max_aspect_ratio: float
    options: Sequence[float]
    trials: int

    def __post_init__(self) -> None:
        check.span("min_scale and max_scale", (self.min_scale, self.max_scale), 0, 1)

    def _trace(self, trace: Trace, draws: Draws) -> None:
        own, sizes, draws = trace.boxes(), trace.sizes, draws.fork()
        boxes = np.zeros((len(own), max([1, *map(len, own)]), 4))  # no window holds the padding
        for padded, each in zip(boxes, own, strict=True):
            padded[: len(each)] = each
        windows, searching = frames(sizes), np.arange(len(sizes))
        for _ in range(_ROUNDS):
            least: Floats = np.take(self.options, draws.integers(len(self.options)))
            searching, draws, least = searching[least < 1], draws[least < 1], least[least < 1]
            if not len(searching):
                break
            trials, shaped = self._windows(sizes[searching], draws)
            good = shaped & (_best_overlaps(trials, boxes[searching]) >= least[:, None])
            found = np.asarray(good.any(axis=1))
            windows[searching[found]] = trials[found, good[found].argmax(axis=1)]
            searching, draws = searching[~found], draws[~found]
        trace.filter_boxes(window=windows)
        trace.crop(windows[:, :2], windows[:, 2:] - windows[:, :2])

    def _windows(self, sizes: Integers, draws: Draws) -> tuple[Integers, Flags]:
        """Each sample's trials, and which of them have an allowed shape."""
        scales, places = draws.random(4 * self.trials).reshape(-1, 2, self.trials, 2).swapaxes(0, 1)
        scales = self.min_scale + (self.max_scale - self.min_scale) * scales
        extent = (sizes[:, None] * scales).astype(np.int64)
        origin = ((sizes[:, None] - extent) * places).astype(np.int64)
        width, height = extent[..., 0], extent[..., 1]
        shaped = (self.min_aspect_ratio * height <= width) & (
            width <= self.max_aspect_ratio * height
        )
        return np.concatenate([origin, origin + extent], axis=2), shaped


def _best_overlaps(windows: Integers, boxes: Floats) -> Floats:
    """For each window, the greatest IoU of the boxes whose centres it holds, or else -1."""
    low, high = windows[:, :, None, :2], windows[:, :, None, 2:]
    start, end = boxes[:, None, :, :2], boxes[:, None, :, 2:]
    held = ((2 * low < start + end) & (start + end < 2 * high)).all(axis=3)
    common = (np.minimum(high, end) - np.maximum(low, start)).clip(0).prod(axis=3)
    union = (high - low).prod(axis=3) + (end - start).prod(axis=3) - common
    return np.asarray(np.where(held, common / np.maximum(union, 1e-12), -1).max(axis=2))


def version_of(transform: object) -> int | None:
    """Which of torchvision's two interfaces defines this object's very class, if either."""
    module = type(transform).__module__
    if not module.startswith("torchvision.transforms."):
        return None
    return 2 if module.startswith("torchvision.transforms.v2.") else 1


def has_labels_getter(transform: object) -> bool:
    """Whether it is one of torchvision's that was told where in its inputs the labels are."""
    getter = getattr(transform, "_labels_getter", None) if version_of(transform) else None
    return getter is not None and getattr(getter, "__name__", "") != _DEFAULT_LABELS_GETTER


def is_mixing(transform: object) -> bool:
    return version_of(transform) == 2 and type(transform).__name__ in ("MixUp", "CutMix")


def _fill_of(transform: Any) -> Any:
    """v2 keeps `fill` only to show it, and reads a copy."""
    return getattr(transform, "_fill", transform.fill)


def _with_same_name(transform: Any, ours: Any) -> Transform:
    """Converts a transform to the class that has its name in `filmstrip.transforms`."""
    name, wanted = ours.__name__, {field.name for field in fields(ours)}
    refuse_unknown(settings_of(transform).keys() - wanted - {"labels_getter"})
    if has_labels_getter(transform):
        raise UnplannableError("its labels_getter is Python code")
    if name in ("RandAugment", "TrivialAugmentWide"):
        _require_table(transform, TORCHVISION_OPERATIONS)
    arguments = {key: getattr(transform, key) for key in wanted if hasattr(transform, key)}
    if "fill" in wanted:
        arguments["fill"] = _fill_of(transform)
    if "mask_fill" in wanted:
        arguments["mask_fill"] = mask_fill_of(arguments.get("fill"))
    if version_of(transform) == 2:
        if name == "RandomCrop" and transform.padding:
            left, right, top, bottom = transform.padding
            arguments["padding"] = (left, top, right, bottom)
        if name == "RandomErasing" and transform.value is None:
            arguments["value"] = "random"
    return cast(Transform, ours(**arguments))


def is_container(transform: object) -> bool:
    """Whether it holds parts of the user's, as torch's Sequential does too."""
    return type(transform).__name__ in _CONTAINERS


def _require_table(transform: Any, names: Sequence[str]) -> None:
    """v2 keeps a policy's operations in a table, where v1 has a method."""
    if (table := getattr(transform, "_AUGMENTATION_SPACE", None)) is None:
        return
    require("table of operations", list(table), list(names))
    written = [magnitudes.__code__ for magnitudes, _ in table.values()]
    lines = [code.co_firstlineno for code in written]
    in_place = all(code.co_qualname.startswith(type(transform).__name__) for code in written)
    signed = [name for name, (_, is_signed) in table.items() if is_signed]
    if not in_place or lines != sorted(set(lines)) or signed != list(TORCHVISION_OPERATIONS[1:10]):
        raise UnplannableError("its table of operations has been changed")


def function_equal(function: Any, *arguments: Any, **named: Any) -> Transform | None:
    """Our equal of a function of torchvision's, with the arguments that follow the image."""
    if not isinstance(function, FunctionType) or package_of(function) != "torchvision":
        return None
    if (make := _FUNCTIONS.get(function.__name__)) is None:
        return None
    require_shipped(function)
    return make(*arguments, **named)


def _preset(
    resize_size: Any, mean: Any, std: Any, interpolation: Any, antialias: Any, crop_size: Any = None
) -> Compose:
    """What `weights.transforms()` gives for classification, and with no crop for segmentation."""
    steps: list[Transform] = []
    if resize_size is not None:
        steps.append(transforms.Resize(resize_size, interpolation, antialias=antialias))
    if crop_size is not None:
        steps.append(transforms.CenterCrop(crop_size))
    steps += [transforms.PILToTensor(), transforms.ConvertImageDtype()]
    return Compose([*steps, transforms.Normalize(mean, std)])


def _box_format(format: Any) -> BoxFormat:
    name = str(getattr(format, "name", format)).upper()
    require("format", name, "XYXY", "XYWH", "CXCYWH")
    return BoxFormat(name)


def _clamp_boxes(clamping_mode: str = "auto") -> transforms.Identity:
    require("clamping_mode", clamping_mode, "auto", "soft", "hard")
    return transforms.Identity()  # ours are clamped after every step


class _AutoAction(TorchvisionAction):
    """AutoAugment's magnitudes run from 0 to 9, and it draws a sign for each."""

    def __call__(self, trace: Trace, draws: Draws, magnitude: Floats) -> None:
        super().__call__(trace, draws, magnitude / 9 * random_signs(draws))


def _auto_augment(transform: Any) -> SubPolicies:
    refuse_unknown(settings_of(transform).keys() - {"policy", "policies", "interpolation", "fill"})
    rows, fill = getattr(transform, "policies", None) or transform._policies, _fill_of(transform)
    known = {"Invert", *TORCHVISION_OPERATIONS}
    _require_table(transform, [*TORCHVISION_OPERATIONS[1:], "Invert"])
    refuse_unknown({name for row in rows for name, _, _ in row} - known)
    style = transforms.RandAugment(interpolation=transform.interpolation, fill=fill)
    return SubPolicies(
        [
            [Entry(_AutoAction(name, Limits(), style), p, bins or 0) for name, p, bins in row]
            for row in rows
        ]
    )


_OTHERS: dict[str, Callable[..., Transform]] = {
    "ClampBoundingBoxes": _clamp_boxes,
    "ConvertBoundingBoxFormat": _box_format,
    "ImageClassification": _preset,
    "ObjectDetection": lambda: Compose([transforms.PILToTensor(), transforms.ConvertImageDtype()]),
    "RandomChannelPermutation": RandomChannelPermutation,
    "RandomIoUCrop": RandomIoUCrop,
    "RandomPhotometricDistort": _photometric_distort,
    "RandomZoomOut": RandomZoomOut,
    "SemanticSegmentation": _preset,
}


def convert(transform: Any) -> Transform | None:
    name = type(transform).__name__
    if not version_of(transform):
        return None
    if name == "AutoAugment":
        return _auto_augment(transform)
    if name in _OTHERS:
        return construct(_OTHERS[name], settings_of(transform))
    if name in transforms.__all__ and name != "Lambda":
        return _with_same_name(transform, getattr(transforms, name))
    return None
