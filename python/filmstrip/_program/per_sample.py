"""Takes one view of one sample through the part of its transform that runs in Python.

That code is called with one image, and at most one mask and one set of boxes. For each further
image or map it is called again, with the global generators as they were, so that it draws the same.
"""

from __future__ import annotations

import random
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from PIL import Image

from filmstrip._adapters.nodes import Node
from filmstrip._archive.kinds import Column, Motion
from filmstrip._errors import ArgumentError
from filmstrip._planning.samples import (
    TARGET_COLUMNS,
    Sample,
    from_arguments,
    height_and_width,
    to_arguments,
)
from filmstrip._program.views import View
from filmstrip.transforms._containers import Views, call_in_turn


def finish_view(view: View, sample: Sample, columns: Sequence[Column]) -> Sample:
    """Gives the image and the `columns` that move with it. After MultiView, each is a list."""
    images = [each for each in columns if each.kind.motion is Motion.PIXELS]
    if not view.rest:
        names = ["image", *(each.name for each in images)]
        return sample | {name: view.form.wrap(sample[name]) for name in names}
    given = {name: sample[name] for name in ("image", *TARGET_COLUMNS) if name in sample}
    maps = [each.name for each in columns if each.name not in given and each not in images]
    objects = [name for name in given if name not in ("image", "mask", "boxes", "box_classes")]
    if not (maps or objects or images):
        return _gather(_run(view, given))
    states = random.getstate(), np.random.get_state(), torch.get_rng_state()

    def run_again(**changes: Any) -> Views:
        random.setstate(states[0])
        np.random.set_state(states[1])
        torch.set_rng_state(states[2])
        return _run(view, {name: each.clone() for name, each in given.items()} | changes)

    first = run_again()
    for name in maps:
        for result, again in zip(first.results, run_again(mask=sample[name]).results, strict=True):
            result[name] = again["mask"]
    for column in images:
        further = run_again(image=sample[column.name])
        for result, again in zip(first.results, further.results, strict=True):
            _check_scale(column, result["image"], again["image"])
            result[column.name] = again["image"]
    if objects:
        numbered = run_again(box_classes=torch.arange(len(given["boxes"])))
        for result, again in zip(first.results, numbered.results, strict=True):
            _drop_objects(result, given, objects, again["box_classes"])
    return _gather(first)


def _run(view: View, sample: Sample) -> Views:
    """Calls the view's Python code. Each result is a sample."""
    inputs = to_arguments(sample | {"image": view.form.wrap(sample["image"])}, view.form.box_format)
    outputs = call_in_turn([step.call for step in view.rest if isinstance(step, Node)], inputs)
    samples = [
        from_arguments(*each) if len(inputs) > 1 else {"image": each} for each in outputs.results
    ]
    return outputs._replace(results=samples)


def _gather(views: Views) -> Sample:
    return {
        name: views._replace(results=[each[name] for each in views.results]).arranged()
        for name in views.results[0]
    }


def _drop_objects(result: Sample, given: Sample, names: list[str], kept: torch.Tensor) -> None:
    """torchvision drops labels and masks with their boxes. This drops the other columns too."""
    for name in names:
        if len(result[name]) != len(kept):
            result[name] = result[name][kept]
    if "keypoints" in names:
        points, limits = result["keypoints"], torch.tensor(height_and_width(result["image"])[::-1])
        seen = torch.where(points[..., 2].isnan(), given["keypoints"][kept][..., 2], points[..., 2])
        points[..., 2] = seen * ((points[..., :2] >= 0) & (points[..., :2] < limits)).all(dim=-1)


def _check_scale(column: Column, first: Any, further: Any) -> None:
    name, scale = column.name, column.scale
    if scale != 1 and (isinstance(first, Image.Image) or hasattr(first, "shape")):
        sides = zip(height_and_width(first), height_and_width(further), strict=True)
        if any(abs(own - side * scale) > max(float(scale), 1) for side, own in sides):
            raise ArgumentError(
                f"{name} is {scale} times as large as the first image, but Python code has cropped "
                "or resized both by the same pixels: put crops and resizes before that code"
            )
