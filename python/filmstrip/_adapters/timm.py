"""What timm's `create_transform` returns. Each parameter here is named like timm's attribute."""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from types import FunctionType
from typing import Any

import numpy as np

from filmstrip._adapters.attributes import (
    construct,
    refuse_unknown,
    require,
    require_shipped,
    settings_of,
)
from filmstrip._adapters.bytecode import package_of
from filmstrip._draws import Draws
from filmstrip._errors import check_choice, check_integer
from filmstrip._plan import Filter
from filmstrip._planning import adjustments
from filmstrip._planning.form import Form, UnplannableError
from filmstrip._planning.matrices import Flags, Floats, Integers
from filmstrip._planning.steps import PADDING_MODES, Operation, noise_source
from filmstrip._planning.trace import Trace
from filmstrip.transforms import _arguments as check
from filmstrip.transforms._arguments import FillArgument, MaskFillArgument, Size, Span
from filmstrip.transforms._auto_augment import (
    NO_ENTRY,
    Entry,
    SubPolicies,
    apply_entries,
    operate,
    random_signs,
)
from filmstrip.transforms._base import Transform
from filmstrip.transforms._colour import random_boxes
from filmstrip.transforms._containers import RandomChoice
from filmstrip.transforms._conversions import PILToTensor, ToTensor
from filmstrip.transforms._geometry import Pad, RandomResizedCrop, central_origins, random_origins

# Crops, resizes and erasing


def _filters_of(interpolation: Any, *, warping: bool = False) -> tuple[Filter, ...]:
    """The filters to draw evenly from. timm takes one, or a list."""
    choices = interpolation if isinstance(interpolation, list | tuple) else [interpolation]
    return tuple(check.filter_of(each, warping=warping) for each in choices)


def _random_resized_crop(size: Size, scale: Any, ratio: Any, interpolation: Any) -> Transform:
    crops = [
        RandomResizedCrop(size, scale, ratio, each.name.lower())
        for each in _filters_of(interpolation)
    ]
    return RandomChoice(crops) if len(crops) > 1 else crops[0]


def _trim_border(border_size: int) -> Pad:
    return Pad(-check.integers("border_size", border_size, (1,), 0)[0])


@dataclass(eq=False)
class ResizeKeepRatio(Transform):
    size: Sequence[int]
    interpolation: Any
    longest: float
    random_scale_prob: float
    random_scale_range: Span
    random_scale_area: bool
    random_aspect_prob: float
    random_aspect_range: Span

    def __post_init__(self) -> None:
        _filters_of(self.interpolation)

    def _trace(self, trace: Trace, draws: Draws) -> None:
        sizes, kinds = trace.sizes, _filters_of(self.interpolation)
        ratios = sizes / np.array(self.size[::-1])
        ratio = ratios.max(axis=1) * self.longest + ratios.min(axis=1) * (1 - self.longest)
        scale = draws.uniform(*check.positive_span("scale", self.random_scale_range))
        scale = scale**-0.5 if self.random_scale_area else scale
        scale = np.where(draws.chance(self.random_scale_prob), scale, 1)
        aspect = draws.uniform(*np.log(check.positive_span("ratio", self.random_aspect_range)))
        stretch = np.where(draws.chance(self.random_aspect_prob), np.exp(aspect / 2), 1)
        factors = np.column_stack([scale * stretch, scale / stretch])
        size = np.rint(sizes * factors / ratio[:, None]).astype(np.int64).clip(1)

        def resize(number: int, members: Flags, _: Draws) -> None:
            trace.resize(size[members], kinds[number], True, None)

        trace.split(draws.integers(len(kinds)), len(kinds), resize, draws)


@dataclass(eq=False)
class CenterCropOrPad(Transform):
    size: Size
    fill: FillArgument
    padding_mode: str

    def __post_init__(self) -> None:
        check.fill_of(self.fill, None, Form())
        check_choice("padding_mode", self.padding_mode, PADDING_MODES)

    def _origins(self, slack: Integers, draws: Draws) -> Integers:
        return central_origins(slack)

    def _trace(self, trace: Trace, draws: Draws) -> None:
        size, fill = check.sizes(self.size, len(trace)), check.fill_of(self.fill, None, trace.form)
        origin = self._origins(trace.sizes - size, draws)
        trace.pad(origin, size, fill, self.padding_mode, always=True)


class RandomCropOrPad(CenterCropOrPad):
    def _origins(self, slack: Integers, draws: Draws) -> Integers:
        return np.asarray(np.sign(slack) * random_origins(np.abs(slack), draws))


@dataclass(eq=False)
class RandomErasing(Transform):
    """Erases one box or several, with zeros, a random colour or noise."""

    probability: float
    min_area: float
    max_area: float
    log_aspect_ratio: tuple[float, float]
    min_count: int
    max_count: int
    rand_color: bool
    per_pixel: bool
    mode: str  # the two above are made from it
    num_splits: int  # this and the next matter only when timm is given a whole batch
    device: Any

    def _trace(self, trace: Trace, draws: Draws) -> None:
        if not trace.form.dtype.is_floating_point:
            raise UnplannableError("it comes before the image has become floats")
        trace.sometimes(self.probability, self._apply, draws)

    def _apply(self, trace: Trace, draws: Draws) -> None:
        counts = self.min_count + draws.integers(self.max_count - self.min_count + 1)
        scale, ratio = (self.min_area, self.max_area), np.exp(self.log_aspect_ratio).tolist()
        channels = trace.form.channels
        for turn in range(self.max_count):
            box, found = random_boxes(trace.sizes, scale, ratio, draws, np.maximum(counts, 1))
            found &= turn < counts
            if self.per_pixel:
                source = noise_source(draws, channels)
                trace.queue(Operation.ERASE_WITH_NOISE, box, source, among=found)
            else:
                colour = np.column_stack(
                    [draws.normal() for _ in range(channels)] * (3 // channels)
                )
                trace.queue(Operation.ERASE, box, colour * self.rand_color, among=found)


# Policies

_BLENDS = ("Color", "Contrast", "Brightness", "Sharpness")
_WIDEST_BLUR = 2.0


def _threshold(lowest_inverted: Floats) -> Floats:
    return (lowest_inverted - 0.5) / 255


# By timm's name: the operation, and its amount from a level (1 at magnitude 10) and a random sign.
_AMOUNTS: dict[str, tuple[str, Callable[[Floats, Floats], Floats]]] = {
    **{name: (name, lambda x, sign: x) for name in ("AutoContrast", "Equalize", "Invert")},
    **{name: (name, lambda x, sign: 1.8 * x - 0.9) for name in _BLENDS},
    **{
        f"{name}Increasing": (name, lambda x, sign: np.maximum(0.9 * x * sign, -0.9))
        for name in _BLENDS
    },
    **{f"Shear{axis}": (f"Shear{axis}", lambda x, sign: 0.3 * x * sign) for axis in "XY"},
    **{
        f"Translate{axis}{unit}": (f"Translate{axis}", np.multiply)
        for axis in "XY"
        for unit in ("", "Rel")
    },
    "Rotate": ("Rotate", lambda x, sign: 30 * x * sign),
    "Posterize": ("Posterize", lambda x, sign: np.floor(4 * x).clip(0, 8)),
    "PosterizeIncreasing": ("Posterize", lambda x, sign: (4 - np.floor(4 * x)).clip(0, 8)),
    "PosterizeOriginal": ("Posterize", lambda x, sign: (4 + np.floor(4 * x)).clip(0, 8)),
    "Solarize": ("Solarize", lambda x, sign: _threshold(np.floor(256 * x))),
    "SolarizeIncreasing": ("Solarize", lambda x, sign: _threshold(256 - np.floor(256 * x))),
    "SolarizeAdd": ("SolarizeAdd", lambda x, sign: np.floor(110 * x).clip(0, 128) / 255),
    "Desaturate": ("Color", lambda x, sign: -0.5 - 0.5 * x.clip(0, 1)),
    "GaussianBlur": ("Blur", lambda x, sign: 0.1 + 1.9 * x.clip(0, 1)),
    "GaussianBlurRand": ("Blur", lambda x, sign: _WIDEST_BLUR * x.clip(0, 1)),
}
_LEVEL_RANGES = {
    "Desaturate": {"min_val": 0.5, "max_val": 1.0},
    "GaussianBlur": {"min_val": 0.1, "max_val": 2.0},
    "GaussianBlurRand": {},
}
_HYPERPARAMETERS = {
    *("translate_const", "translate_pct", "img_mean", "interpolation"),
    *("magnitude_std", "magnitude_max"),
}


@dataclass(frozen=True)
class TimmAction:
    """timm's `AugmentOp`, without its probability and its magnitude."""

    name: str
    deviation: float  # of the magnitude; if it is infinite, the magnitude is uniform from 0
    greatest: float
    shift: float  # at level 1: in pixels, or as a share of the side
    filters: tuple[Filter, ...]
    fill: FillArgument
    mask_fill: MaskFillArgument = None

    def __call__(self, trace: Trace, draws: Draws, magnitude: Floats) -> None:
        if self.deviation == math.inf:
            magnitude = draws.uniform(0, magnitude)
        elif self.deviation > 0:
            magnitude = magnitude + self.deviation * draws.normal()
        operation, amount_at = _AMOUNTS[self.name]
        amount = amount_at(magnitude.clip(0, self.greatest) / 10, random_signs(draws))
        if operation.startswith("Translate"):
            side = trace.sizes[:, int(operation.endswith("Y"))]
            amount = amount * self.shift * (side if self.name.endswith("Rel") else 1)

        def warp(trace: Trace, matrix: Floats) -> None:
            sizes, fill = trace.sizes, check.fill_of(self.fill, self.mask_fill, trace.form)

            def with_filter(number: int, members: Flags, _: Draws) -> None:
                trace.warp(matrix[members], sizes[members], self.filters[number], fill)

            trace.split(draws.integers(len(self.filters)), len(self.filters), with_filter, draws)

        if operation == "Blur":
            sigma = draws.uniform(0.1, amount) if self.name.endswith("Rand") else amount
            adjustments.blur_like_pil(trace, sigma, _WIDEST_BLUR)
        else:
            operate(trace, operation, amount, warp)


def _functions_of(name: str) -> list[str]:
    """The names of the functions that timm ships for an operation, and for its level."""
    words = re.sub(r"(?<!^)(?=[A-Z])", "_", name).lower()
    operation = words.removesuffix("_increasing").removesuffix("_original")
    if name in ("AutoContrast", "Equalize", "Invert"):
        return [operation]
    if name.startswith("Translate"):
        unit = "rel" if name.endswith("Rel") else "abs"
        return [f"{operation.removesuffix('_rel')}_{unit}", f"_translate_{unit}_level_to_arg"]
    if name in _LEVEL_RANGES:
        return [operation, "_minmax_level_to_arg"]
    if name.startswith(_BLENDS):
        words = words.replace(operation, "enhance")
    return [
        operation,
        "_shear_level_to_arg" if name.startswith("Shear") else f"_{words}_level_to_arg",
    ]


def _entry(
    name: str,
    aug_fn: Any,
    level_fn: Any,
    prob: float,
    magnitude: float,
    hparams: Mapping[str, Any],
    kwargs: Mapping[str, Any],
    magnitude_std: float,
    magnitude_max: float | None,
) -> Entry:
    refuse_unknown({name} - _AMOUNTS.keys())
    if name in _LEVEL_RANGES:  # its level's function may be a partial one
        require(f"{name}'s range", getattr(level_fn, "keywords", {}), _LEVEL_RANGES[name])
        level_fn = getattr(level_fn, "func", level_fn)
    functions = [each for each in (aug_fn, level_fn) if each is not None]
    if not all(isinstance(each, FunctionType) and package_of(each) == "timm" for each in functions):
        raise UnplannableError(f"its {name} has a function of its own")
    require(f"{name}'s code", [each.__name__ for each in functions], _functions_of(name))
    require("_LEVEL_DENOM", aug_fn.__globals__.get("_LEVEL_DENOM"), 10)
    for function in functions:
        require_shipped(function)
    refuse_unknown(hparams.keys() - _HYPERPARAMETERS | kwargs.keys() ^ {"fillcolor", "resample"})
    shift = (
        hparams.get("translate_pct", 0.45)
        if name.endswith("Rel")
        else hparams.get("translate_const", 0)
    )
    look = (
        _filters_of(kwargs["resample"], warping=True),
        check.numbers("fillcolor", kwargs["fillcolor"], (1, 3)),
    )
    return Entry(
        TimmAction(name, magnitude_std, magnitude_max or 10, shift, *look), prob, magnitude
    )


def _entry_of(operation: Any) -> Entry:
    kind = type(operation)
    if (package_of(kind), kind.__name__) != ("timm", "AugmentOp"):
        raise UnplannableError(f"it holds {kind.__name__}, which is Python code")
    require_shipped(operation)
    return construct(_entry, settings_of(operation))


def _auto_augment(policy: Sequence[Sequence[Any]]) -> SubPolicies:
    return SubPolicies([list(map(_entry_of, row)) for row in policy])


@dataclass(eq=False)
class RandAugment(Transform):
    """Applies random entries of a table. With weights, none is drawn twice."""

    ops: Sequence[Entry]
    num_layers: int
    choice_weights: Sequence[float] | None

    def __post_init__(self) -> None:
        if self.choice_weights is not None:
            self.choice_weights = check.numbers("weights", self.choice_weights, (len(self.ops),), 0)
            check_integer(
                "num_layers", self.num_layers, 0, int(np.count_nonzero(self.choice_weights))
            )

    def _trace(self, trace: Trace, draws: Draws) -> None:
        if self.choice_weights is None:
            turns = (draws.random(self.num_layers) * len(self.ops)).astype(np.int64)
        else:  # the order of exponential clocks is that of drawing without replacement
            waits = -np.log1p(-draws.random(len(self.ops)))
            turns = (waits / np.maximum(self.choice_weights, 1e-300)).argsort(axis=1)
        for chosen in turns.T[: self.num_layers]:
            apply_entries(trace, draws, self.ops, chosen)


@dataclass(eq=False)
class AugMix(Transform):
    """Blends the image with `width` chains of operations on it. See Note [Layers] in trace.py."""

    ops: Sequence[Entry]
    alpha: float
    width: int
    depth: int

    def __post_init__(self) -> None:
        check_integer("width", self.width, 1)

    def __call__(self, image: Any, target: Any = None) -> Any:
        raise UnplannableError("timm's AugMix cannot move masks or boxes")

    def _trace(self, trace: Trace, draws: Draws) -> None:
        if trace.targets or trace.weights is not None or trace.in_branch:
            raise UnplannableError("it can be planned only once, for every sample, without targets")
        seeds, shares = draws.bits(self.width + 1), np.empty((len(trace), self.width + 1))
        for share, seed in zip(shares, seeds[:, 0].tolist(), strict=True):
            generator = np.random.default_rng(seed)
            share[0] = generator.beta(self.alpha, self.alpha)
            share[1:] = (1 - share[0]) * generator.dirichlet([self.alpha] * self.width)
        trace.weights, draws = shares, Draws(seeds[:, trace.layer])
        depths = np.full(len(trace), self.depth) if self.depth > 0 else 1 + draws.integers(3)
        for turn in range(self.depth if self.depth > 0 else 3):
            changed = (turn < depths) & (trace.layer > 0)
            chosen = np.where(changed, draws.integers(len(self.ops)), NO_ENTRY)
            apply_entries(trace, draws, self.ops, chosen)


def _rand_augment(ops: Sequence[Any], num_layers: int, choice_weights: Any) -> RandAugment:
    return RandAugment(list(map(_entry_of, ops)), num_layers, choice_weights)


def _aug_mix(ops: Sequence[Any], alpha: float, width: int, depth: int, blended: bool) -> AugMix:
    """`blended` is only another way to the same blend."""
    return AugMix(list(map(_entry_of, ops)), alpha, width, depth)


_CLASSES: dict[str, Callable[..., Transform]] = {
    "AugMixAugment": _aug_mix,
    "AutoAugment": _auto_augment,
    "CenterCropOrPad": CenterCropOrPad,
    "MaybePILToTensor": PILToTensor,
    "MaybeToTensor": ToTensor,
    "RandAugment": _rand_augment,
    "RandomCropOrPad": RandomCropOrPad,
    "RandomErasing": RandomErasing,
    "RandomResizedCropAndInterpolation": _random_resized_crop,
    "ResizeKeepRatio": ResizeKeepRatio,
    "TrimBorder": _trim_border,
}


def convert(transform: Any) -> Transform | None:
    make = _CLASSES.get(type(transform).__name__)
    return construct(make, settings_of(transform)) if make else None
