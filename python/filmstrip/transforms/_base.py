"""The base of every transform: it plans whole batches, and can be called on one image."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any

import numpy as np
import torch

from filmstrip._draws import Draws, global_draws
from filmstrip._errors import ArgumentError
from filmstrip._planning.form import as_columns, from_arguments, mask_column, to_arguments, unwrap
from filmstrip._planning.planned import finish_pixels
from filmstrip._planning.selfcheck import gpu_of
from filmstrip._planning.targets import move_columns
from filmstrip._planning.tensors import run_steps, run_with_gradients
from filmstrip._planning.trace import Trace
from filmstrip.transforms._arguments import number


def _run(trace: Trace, images: torch.Tensor) -> torch.Tensor:
    if not trace.steps:
        return images.clone(memory_format=torch.contiguous_format)
    if images.requires_grad and torch.is_grad_enabled():
        return run_with_gradients(images, trace.steps, trace.form.dtype, gpu_of(images))
    return run_steps(images, trace.steps, trace.sizes[0].tolist(), trace.form.dtype, gpu_of(images))


class Transform(ABC):
    """A transform that can be planned."""

    @abstractmethod
    def _trace(self, trace: Trace, draws: Draws) -> None:
        """Draws each sample's parameters, and tells `trace` what to do with them."""

    def __call__(self, image: Any, target: Any = None) -> Any:
        """Transforms a PIL image or a tensor, and with it a mask or a dict that holds boxes."""
        pixels, form = unwrap(image)
        *leading, _, height, width = pixels.shape
        batch = pixels.reshape(-1, *pixels.shape[-3:]).expand(-1, 3, -1, -1)
        sample = from_arguments(image, target)
        columns = as_columns(sample)
        if columns and leading:
            raise ArgumentError(f"a mask or boxes go with one image, not with {pixels.shape}")
        if "mask" in sample and (shape := tuple(sample["mask"].shape)) != (height, width):
            raise ArgumentError(f"a mask must be shaped {(height, width)}, not {shape}")

        targets = {name: values.copy for name, (_, values) in columns.items()}
        trace = Trace(np.tile([width, height], (len(batch), 1)), form, targets=targets)
        self._trace(trace, global_draws(len(batch)))
        images = finish_pixels(trace.form, _run(trace, batch))
        name, ignore_index = mask_column.get()
        names = {key: name if key == "mask" else key for key in columns}
        moved = move_columns(
            trace.geometry(), {names[key]: columns[key] for key in columns}, ignore_index
        )
        result = {key: moved[names[key]][0] for key in sample if key != "image"}
        result["image"] = trace.form.wrap(images.reshape(*leading, *images.shape[1:]))
        if target is None:
            return result["image"]
        image, *rest = to_arguments(result, trace.form.box_format)
        if isinstance(target, Mapping):
            changes = rest[0] if "boxes" in result else dict(zip(["mask"], rest, strict=False))
            if "keypoints" in changes and "visibility" not in target:  # they keep the caller's form
                points = result["keypoints"][..., : torch.as_tensor(target["keypoints"]).size(-1)]
                changes["keypoints"] = changes["keypoints"] if points.size(-1) == 2 else points
                del changes["visibility"]
            return image, {**target, **changes}
        return image, rest[0]


class Sometimes(Transform):
    """A transform that each sample gets with probability `p`."""

    p: float

    def __post_init__(self) -> None:
        number("p", self.p, 0, 1)

    @abstractmethod
    def _apply(self, trace: Trace, draws: Draws) -> None:
        """Like `_trace`, for the samples that get it."""

    def _trace(self, trace: Trace, draws: Draws) -> None:
        trace.sometimes(self.p, self._apply, draws)
