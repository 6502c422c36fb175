"""Takes one sample through the part of its transform that runs in Python.

That code is called with one image, and at most one mask and one set of boxes. For each further
image or map it is called again, with the global generators as they were, so that it draws the same.
"""

from __future__ import annotations

import random
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import torch
from PIL import Image

from filmstrip._archive.kinds import Column, Motion
from filmstrip._errors import ArgumentError
from filmstrip.transforms._adapters.samples import TARGET_COLUMNS, height_and_width
from filmstrip.transforms._program import Program

Values = dict[str, Any]


@dataclass(frozen=True)
class Moving:
    columns: tuple[Column, ...]

    @property
    def images(self) -> list[Column]:
        return [each for each in self.columns if each.kind.motion is Motion.PIXELS]

    @property
    def targets(self) -> dict[str, Motion]:
        return {each.name: each.kind.motion for each in self.columns if each not in self.images}

    def ragged(self, name: str) -> bool:
        return any(each.name == name and each.kind.per_box for each in self.columns)


def get_states() -> tuple[Any, ...]:
    return random.getstate(), np.random.get_state(), torch.get_rng_state()


def set_states(states: tuple[Any, ...]) -> None:
    random.setstate(states[0])
    np.random.set_state(states[1])
    torch.set_rng_state(states[2])


def _each_view(work: Callable[..., Any], multi_view: bool, *values: Any) -> Any:
    return list(map(work, *values)) if multi_view else work(*values)


def finish_sample(program: Program, values: Values, moving: Moving) -> Values:
    """Gives the image, and the columns that moved with it."""
    given = {
        name: values[name]
        for name in ("image", *moving.targets)
        if name in ("image", *TARGET_COLUMNS)
    }
    maps = [name for name in moving.targets if name not in TARGET_COLUMNS]
    objects = [
        name for name in given if moving.ragged(name) and name not in ("boxes", "box_classes")
    ]
    if not program.unplanned:  # it only gives the images their type
        further = {
            each.name: program.finish_sample({"image": values[each.name]})["image"]
            for each in moving.images
        }
        return program.finish_sample(given) | further
    if not (maps or objects or moving.images):
        return program.finish_sample(given)
    states, several = get_states(), isinstance(given["image"], list)

    def run(**changes: Any) -> Values:
        set_states(states)
        copies = {name: _each_view(torch.clone, several, each) for name, each in given.items()}
        return program.finish_sample(copies | changes)

    result = run()
    views = isinstance(result.get("boxes", result["image"]), list)
    result |= {name: run(mask=values[name])["mask"] for name in maps}
    for column in moving.images:
        result[column.name] = run(image=values[column.name])["image"]
        check = partial(_check_scale, column.name, column.scale)
        _each_view(check, views, result["image"], result[column.name])
    if objects:
        rows = _each_view(lambda each: torch.arange(len(each)), several, given["boxes"])
        kept = run(box_classes=rows)["box_classes"]
        for name in objects:
            result[name] = _each_view(_sieved, views, result[name], kept)
        if "keypoints" in objects:
            before = (
                given["keypoints"] if several or not views else [given["keypoints"]] * len(kept)
            )
            _each_view(
                _restore_visibility, views, result["keypoints"], before, kept, result["image"]
            )
    return result


def _sieved(values: torch.Tensor, kept: torch.Tensor) -> torch.Tensor:
    """torchvision drops labels and masks with their boxes, and nothing else."""
    return values if len(values) == len(kept) else values[kept]


def _restore_visibility(
    points: torch.Tensor, before: torch.Tensor, kept: torch.Tensor, image: Any
) -> None:
    xy, limits = points[..., :2], torch.tensor(height_and_width(image)[::-1])
    seen = torch.where(points[..., 2].isnan(), before[kept][..., 2], points[..., 2])
    points[..., 2] = seen * ((xy >= 0) & (xy < limits)).all(dim=-1)


def _check_scale(name: str, scale: Any, first: Any, further: Any) -> None:
    if scale != 1 and (isinstance(first, Image.Image) or hasattr(first, "shape")):
        sides = zip(height_and_width(first), height_and_width(further), strict=True)
        if any(abs(own - side * scale) > max(scale, 1) for side, own in sides):
            raise ArgumentError(
                f"{name} is {scale} times as large as the first image, but Python code has cropped "
                "or resized both by the same pixels: put crops and resizes before that code"
            )
