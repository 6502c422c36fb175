"""Takes one view of one sample through the part of its transform that runs in Python.

Note [Replays]: a step is called with one image, and at most one mask and one set of boxes. So the
steps are replayed for each further image or map, with a copy of the rest of the sample, and from
the same state of the random generators. Only albumentations takes all the columns in one call.
Replays that start from the same image must end with the same, or a step has drawn differently in
them, and is refused.

Note [Forms of a mask]: a step gets its mask as an (H, W) tensor, as under torchvision's v2. Steps
written for PIL or for v1's functions cannot take that, and nothing tells them apart but their
error. After such an error, and no other, that one call is made again with the mask in its image's
form. A step that has needed that _SETTLED times gets it at once, which spares the failing call.
"""

from __future__ import annotations

import random
from collections.abc import Callable, Sequence
from contextvars import copy_context
from functools import partial
from operator import itemgetter
from traceback import walk_tb
from typing import Any, NamedTuple

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from filmstrip import _nests
from filmstrip._adapters.albumentations.calling import Call
from filmstrip._adapters.bytecode import package_of, reachable
from filmstrip._adapters.nodes import Node, Op, Python, ViewStart, innermost, moves_pixels
from filmstrip._archive.kinds import Column, Motion
from filmstrip._errors import ArgumentError, Error
from filmstrip._planning.form import (
    TARGET_COLUMNS,
    Sample,
    from_arguments,
    height_and_width,
    hide_outside,
    mask_column,
    to_arguments,
    tv_tensors,
)
from filmstrip._program.stillness import IMAGES, copied, is_still
from filmstrip._program.views import View
from filmstrip.transforms._containers import (
    AnyTransform,
    call_in_turn,
    call_with,
    lambda_check,
    name_of,
)


class Replays(NamedTuple):
    """A sample on its way through the steps. See Note [Replays]."""

    start: Sample  # as it was when the replays were made
    arguments: dict[str, tuple[Any, ...]]  # for the next step, by the column that each replay moves


_ROWS = "/rows"  # a replay whose labels number the objects, to tell which of them a step drops
_CONTROL = "/control"  # a replay that repeats the first
_CONTROLLED = 32  # it is made for this many samples, and then for one in as many
_SETTLED = 8  # see Note [Forms of a mask]


class PythonRest:
    """Finishes the samples of one view.

    Args:
        columns: those that move with the image.
        ignore_index: what pads the column "mask" by default.
        homography: whether that column is asked for. It holds only if no step moves pixels.
    """

    def __init__(
        self, view: View, columns: Sequence[Column], ignore_index: int, homography: bool
    ) -> None:
        nodes = [step for step in view.rest if not isinstance(step, ViewStart)]
        self._calls = [node.call for node in nodes]
        self._form, self._ignore_index, self._homography = view.form, ignore_index, homography
        self._images = [each for each in columns if each.kind.motion is Motion.PIXELS]
        self._maps = [each.name for each in columns if each.kind.motion is Motion.GRID]
        self._maps.sort(key=lambda name: name != "mask")  # the first goes with the image
        carried = ("boxes", "box_classes")
        self._objects = [c.name for c in columns if c.kind.per_box and c.name not in carried]
        self._generators = _Generators(self._calls)
        self._known = [op.call for node in nodes for op in innermost(node) if isinstance(op, Op)]
        self._retried: list[AnyTransform] = []  # a step, each time that it needed the image's form
        self._count = 0
        for node in nodes:
            if homography and moves_pixels(node):
                raise ArgumentError(
                    f"the column 'homography' cannot include {node.name}, which runs per sample "
                    f"because of {view.python_step}. Put the steps that move pixels before that one"
                )
            if "keypoints" in self._objects and _leaves_keypoints(node):
                raise ArgumentError(
                    f"{node.name} runs per sample because of {view.python_step}, and torchvision "
                    "moves keypoints only from 0.23 on. Upgrade it, or use filmstrip's transforms"
                )

    def __call__(self, sample: Sample) -> Sample:
        """Gives the image and the columns that move with it. After MultiView, each is a list."""
        names = ["image", *(each.name for each in self._images)]
        sample = sample | {name: self._form.wrap(sample[name]) for name in names}
        if not self._calls:
            return sample
        self._count += 1
        views = call_in_turn(self._calls, self._replays(sample, self._form.box_format), self._call)
        results = views.map(self._sample)
        return {name: results.map(itemgetter(name)).arranged() for name in sample}

    def _replays(self, sample: Sample, box_format: str = "XYXY") -> Replays:
        first = {name: sample[name] for name in ("image", *TARGET_COLUMNS) if name in sample}
        if self._maps:
            first["mask"] = sample[self._maps[0]]
        changes = {name: {"mask": sample[name]} for name in self._maps[1:]}
        if self._objects:
            changes[_ROWS] = {"box_classes": torch.arange(len(sample["boxes"]))}
        is_due = self._count <= _CONTROLLED or self._count % _CONTROLLED == 0
        if self._images and not changes and is_due:
            changes[_CONTROL] = {}
        changes |= {each.name: {"image": sample[each.name]} for each in self._images}
        further = {name: copied(first) | change for name, change in changes.items()}
        replays = {"image": first} | further
        return Replays(
            sample, {name: to_arguments(each, box_format) for name, each in replays.items()}
        )

    def _sample(self, replays: Replays) -> Sample:
        """The reverse of `_replays`."""
        outputs = {name: from_arguments(*each) for name, each in replays.arguments.items()}
        first = outputs["image"]
        for name in outputs.keys() & {*self._maps, _ROWS, _CONTROL}:
            if not _are_equal(first["image"], outputs[name]["image"]):
                raise ArgumentError(
                    "the transform's Python code gave two results for one image, so further "
                    "images, maps and objects would not align with it. Its draws must come from "
                    "random, numpy.random, torch or a generator that it holds, and not from a map"
                )
        sample = {name: _returned(outputs.get(name, first), "mask") for name in self._maps}
        for column in self._images:
            sample[column.name] = outputs[column.name]["image"]
            _check_scale(column, first["image"], sample[column.name])
        passed = replays.start.keys() & {"image", *TARGET_COLUMNS}
        sample |= {name: _returned(first, name) for name in passed - sample.keys()}
        if self._objects:
            self._drop_objects(sample, replays.start, _returned(outputs[_ROWS], "box_classes"))
        return sample

    def _drop_objects(self, sample: Sample, start: Sample, rows: Tensor) -> None:
        """torchvision drops labels and masks with their boxes. This drops the other columns too."""
        for name in self._objects:
            if name not in TARGET_COLUMNS:  # the steps have not seen it
                sample[name] = start[name][rows.numpy()]
            count = len(sample[name])
            if count < len(rows) or count not in (len(rows), len(start[name])):
                raise ArgumentError(
                    f"Python code has kept {len(rows)} boxes, but the {name} of {count} objects. "
                    "It must drop an object's box and label along with the rest"
                )
            if count != len(rows):
                sample[name] = sample[name][rows]
        if "keypoints" in sample:
            points, before = sample["keypoints"], start["keypoints"][rows]
            points[..., 2] = torch.where(points[..., 2].isnan(), before[..., 2], points[..., 2])
            hide_outside(points, sample["image"], before, start["image"])

    def _call(self, step: AnyTransform, replays: Replays) -> Replays:
        """Takes every replay through one step."""
        may_move = not any(step is each for each in self._known)
        if may_move and self._homography:
            self._check_homography(step, *replays.arguments["image"])
        if isinstance(step, Call):
            return self._replays(step.apply(self._sample(replays)))
        outputs: dict[str, tuple[Any, ...]] = {}
        rewind = self._generators.rewinder() if len(replays.arguments) > 1 else None
        for name, inputs in replays.arguments.items():
            context = copy_context()
            if may_move and name == "image" and not self._homography:
                context.run(lambda_check.set, self._check_lambda)
            if self._maps:
                column = name if name in self._maps else self._maps[0]
                context.run(mask_column.set, (column, self._ignore_index))
            if rewind and outputs:
                rewind()
            outputs[name] = context.run(self._call_with_mask, step, inputs)
        return Replays(replays.start, outputs)

    def _call_with_mask(self, step: AnyTransform, inputs: tuple[Any, ...]) -> tuple[Any, ...]:
        """See Note [Forms of a mask]."""
        if not self._maps or package_of(type(step)) in ("filmstrip", "torchvision"):
            return call_with(step, inputs)
        if sum(step is each for each in self._retried) >= _SETTLED:
            return _call_with_image_mask(step, inputs)
        rewind = self._generators.rewinder()
        try:
            return _with_mask(call_with(step, copied(inputs)), _from_pil)
        except Exception as error:
            if not _is_about_form(error):
                raise
            first = error
        rewind()
        try:
            outputs = _call_with_image_mask(step, inputs)
        except Exception as error:
            if not _is_about_form(error):
                raise
            first.add_note(f"With the mask in its image's form, the step raised {error!r}")
            raise first from first.__cause__
        self._retried.append(step)
        return outputs

    def _check_lambda(self, function: AnyTransform, image: Any) -> None:
        if not self._is_still(function, image):
            raise ArgumentError(
                f"{name_of(function)} moves pixels, but in a Lambda it leaves the mask and the "
                "boxes where they were. Take it out of the Lambda, and let it take (image, target) "
                "and return both"
            )

    def _check_homography(self, step: AnyTransform, image: Any, *target: Any) -> None:
        def call(marked: Any) -> Any:
            return self._call_with_mask(step, (marked, *copied(target)))[0]

        if not self._is_still(call, image):
            raise ArgumentError(
                f"the column 'homography' cannot include {name_of(step)}, which moves pixels in "
                "Python. Use transforms that can be planned for that, and put them first"
            )

    def _is_still(self, function: AnyTransform, image: Any) -> bool:
        """Tries the function with the very draws that its next call will have."""
        rewind = self._generators.rewinder()

        def call(marked: Any) -> Any:
            result = function(marked)
            rewind()
            return result

        return is_still(call, image, self._count)


class _Generators:
    """The global random generators, and those that some code holds."""

    def __init__(self, calls: Sequence[AnyTransform]) -> None:
        kinds = random.Random, np.random.RandomState, np.random.Generator, torch.Generator
        held = (each for call in calls if not isinstance(call, Call) for each in reachable(call))
        self._own = [each for each in held if type(each) in kinds]

    def rewinder(self) -> Callable[[], None]:
        """A function that puts them all back as they are now."""
        generators: list[Any] = [random, np.random, torch.default_generator, *self._own]
        rewinds = []
        for each in generators:
            if isinstance(each, np.random.Generator):
                rewinds.append(
                    partial(setattr, each.bit_generator, "state", each.bit_generator.state)
                )
            elif hasattr(each, "getstate"):
                rewinds.append(partial(each.setstate, each.getstate()))
            else:
                rewinds.append(partial(each.set_state, each.get_state()))

        def rewind() -> None:
            for each in rewinds:
                each()

        return rewind


def _returned(sample: Sample, name: str) -> Any:
    if name not in sample:
        raise ArgumentError(f"the transform's Python code has left {name} out of the target")
    return sample[name]


def _leaves_keypoints(node: Node) -> bool:
    """Whether it is a step of a torchvision without keypoints, and may move the image."""
    is_old = package_of(type(node.call)) == "torchvision" and not hasattr(tv_tensors(), "KeyPoints")
    return is_old and (isinstance(node, Python) or moves_pixels(node))


def _are_equal(first: Any, second: Any) -> bool:
    """Whether two outputs of a step hold the same pixels."""
    ours, theirs = (_nests.leaves(each, IMAGES) for each in (first, second))
    return len(ours) == len(theirs) and all(map(_have_equal_pixels, ours, theirs))


def _have_equal_pixels(first: Any, second: Any) -> bool:
    if isinstance(first, Tensor):
        return first.shape == second.shape and torch.allclose(first, second, 0, 0, equal_nan=True)
    return np.array_equal(first, second, equal_nan=not isinstance(first, Image.Image))


def _check_scale(column: Column, first: Any, further: Any) -> None:
    name, scale = column.name, column.scale
    if scale != 1 and isinstance(first, IMAGES):
        sides = zip(height_and_width(first), height_and_width(further), strict=True)
        if any(abs(own - side * scale) > max(float(scale), 1) for side, own in sides):
            raise ArgumentError(
                f"{name} is {scale} times as large as the first image, but Python code has cropped "
                "or resized both by the same pixels: put crops and resizes before that code"
            )


# Masks in the form of their image


def _is_about_form(error: Exception) -> bool:
    """Whether it is what code raises that takes an (H, W) tensor for a PIL image or for planes."""
    if isinstance(error, Error):
        return False
    return isinstance(error, TypeError | AttributeError) or any(
        frame.f_globals.get("__name__") == "torchvision.transforms.functional"
        or frame.f_code is Tensor.resize.__code__
        for frame, _ in walk_tb(error.__traceback__)
    )


def _with_mask(arguments: tuple[Any, ...], change: Callable[[Any], Any]) -> tuple[Any, ...]:
    image, target = arguments[:2]
    if not isinstance(target, dict):
        return image, change(target)
    return image, target | {"mask": change(target["mask"])} if "mask" in target else target


def _call_with_image_mask(step: AnyTransform, inputs: tuple[Any, ...]) -> tuple[Any, ...]:
    outputs = call_with(step, _with_mask(inputs, partial(_like_image, inputs[0])))
    return _with_mask(outputs, partial(_as_before, from_arguments(*inputs)["mask"].dtype))


def _like_image(image: Any, mask: Any) -> Any:
    """Beside a PIL image the mask is one too, if PIL can hold it. Otherwise it is (1, H, W)."""
    values = np.asarray(mask)
    if isinstance(image, Image.Image):
        for narrow in (np.float32,) if values.dtype.kind == "f" else (np.uint8, np.int32):
            if np.array_equal(values.astype(narrow), values, equal_nan=True):
                return Image.fromarray(values.astype(narrow))
    return _as_mask(torch.as_tensor(values)[None])


def _as_before(dtype: torch.dtype, mask: Any) -> Any:
    values = from_arguments(None, mask)["mask"]
    return _as_mask((values.squeeze(0) if values.ndim == 3 else values).to(dtype))


def _from_pil(mask: Any) -> Any:
    """Later steps would take a PIL mask for a second image."""
    return _as_mask(from_arguments(None, mask)["mask"]) if isinstance(mask, Image.Image) else mask


def _as_mask(values: Tensor) -> Any:
    return tv_tensors().Mask(values) if tv_tensors() else values
