"""Runs steps, and mixes batches, in tensors that exist already and on their own device.

Note [Gradients]: the values are always the core's. To each step's result is added a term whose
value is zero, and whose gradient is the step's: a linear function of the input, less that
function's present value.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache
from typing import NoReturn

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import grid_sample

from filmstrip import _core
from filmstrip._errors import ArgumentError, DeviceError, warn
from filmstrip._plan import Filter
from filmstrip._planning import launching, selfcheck
from filmstrip._planning.form import LUMA
from filmstrip._planning.launching import Box
from filmstrip._planning.steps import Operation, Step


@cache
def _proven_gpu(index: int) -> _core.Device | None:
    """The GPU, if it passes. It is kept for good: nothing here knows when its last launch ends."""
    try:
        device = _core.open_device(index)
        selfcheck.prove(device, index)
    except DeviceError as error:
        warn(f"transforms of tensors on GPU {index} go by way of the CPU: {error}")
        return None
    return device


def _gpu_of(images: Tensor) -> _core.Device | None:
    return _proven_gpu(images.device.index) if images.is_cuda else None


def run_steps(
    images: Tensor, steps: Sequence[Step], size: Sequence[int], dtype: torch.dtype
) -> Tensor:
    """Makes a new batch, of this (width, height) and type. Every sample must have a step."""
    if images.is_meta:
        return images.new_empty((len(images), 3, *size[::-1]), dtype=dtype)
    if gpu := _gpu_of(images):
        return launching.run_steps(images, steps, size, dtype, gpu)
    return launching.run_steps(images.cpu(), steps, size, dtype).to(images.device)


def mix(images: Tensor, box: Box, share: float) -> None:
    """Within the box, blends each sample in place with that share of the one before it."""
    x0, y0, x1, y1 = box
    if x0 == x1 or y0 == y1:
        return
    if launching.can_mix(images) and ((gpu := _gpu_of(images)) or images.is_cpu):
        launching.mix(images, box, share, gpu)
    else:
        patch = images[:, :, y0:y1, x0:x1]
        before = patch.roll(1, 0)
        patch.copy_(before if share == 1 else patch.clone().lerp_(before, share))


def _channels(values: Sequence[float], like: Tensor) -> Tensor:
    return like.new_tensor(values).view(3, 1, 1)


def _gamma(step: Step, images: Tensor, result: Tensor) -> Tensor:
    *exponents, gain = step.numbers[0]
    slope = _channels(exponents, images) * result / images.detach()
    return images * slope.nan_to_num(0, 0, 0) * ((result < 1) | bool(gain == 1))


def _erase(step: Step, images: Tensor, result: Tensor) -> Tensor:
    x0, y0, x1, y1 = map(int, step.numbers[0, :4])
    kept = images.clone()
    kept[..., y0:y1, x0:x1] = 0
    return kept


def _noise(step: Step, images: Tensor, result: Tensor) -> Tensor:
    return images * ((result > 0) & (result < 1)) if step.numbers[0, 2] else images


def _filter(step: Step, images: Tensor, result: Tensor) -> Tensor:
    """A blur or resize along one axis is a matrix: what it makes of the identity."""
    down = step.operations[0] in (Operation.BLUR_DOWN, Operation.RESIZE_DOWN)
    before, after = (each.size(2 if down else 3) for each in (images, result))
    size = (before, after) if down else (after, before)
    first = {name: getattr(step, name)[:1] for name in ("samples", "operations", "numbers")}
    identity = torch.eye(before, dtype=torch.float32, device="cpu").expand(1, 3, -1, -1)
    alone = replace(step, **first, sizes=np.array([size]))
    matrix = run_steps(identity, [alone], size, images.dtype)[0, 0].to(images.device)
    return matrix @ images if down else images @ matrix


def _warp(step: Step, images: Tensor, result: Tensor) -> Tensor:
    homography, (height, width) = step.numbers[0, :9].reshape(3, 3), images.shape[2:]
    nearest = np.empty(result.shape[2:], np.int64)
    places = np.arange(height * width).reshape(height, width)
    _core.move_map(places, nearest, homography, (0, 0, width, height), step.border, -1)
    index = torch.from_numpy(nearest).to(images.device)
    if step.filter == Filter.NEAREST:
        return images.flatten(2)[:, :, index] * (index >= 0)
    y, x = np.indices(nearest.shape) + 0.5
    points = np.stack([x, y, np.ones_like(x)], axis=-1) @ homography.T
    grid = images.new_tensor(2 * points[..., :2] / points[..., 2:] / (width, height) - 1)
    grid, kind = grid.expand(len(images), -1, -1, -1), step.filter.name.lower()
    return grid_sample(images, grid, kind, "border", align_corners=False) * (index >= 0)


# Each takes a step, its input and its result.
_LINEAR_PARTS: dict[Operation, Callable[[Step, Tensor, Tensor], Tensor]] = {
    Operation.GREY: lambda step, x, _: (x * _channels(LUMA, x)).sum(1, keepdim=True),
    Operation.RESCALE: lambda step, x, _: x * _channels(step.numbers[0, :3].tolist(), x),
    Operation.INVERT: lambda step, x, _: -x,
    Operation.SOLARIZE: lambda step, x, _: torch.where(x >= step.numbers[0, 0], -x, x),
    Operation.POSTERIZE: lambda step, x, _: x * 0,
    Operation.GAMMA: _gamma,
    Operation.NOISE: _noise,
    Operation.ERASE: _erase,
    Operation.ERASE_WITH_NOISE: _erase,
    Operation.BLUR_DOWN: _filter,
    Operation.BLUR_ACROSS: _filter,
    Operation.RESIZE_DOWN: _filter,
    Operation.RESIZE_ACROSS: _filter,
    Operation.WARP: _warp,
}


def run_with_gradients(images: Tensor, steps: Sequence[Step], dtype: torch.dtype) -> Tensor:
    """As `run_steps`, for samples that all have the same steps. See Note [Gradients]."""
    images = images.float()
    for step in steps:
        operation, size = Operation(step.operations[0]), list(images.shape[:1:-1])
        if step.sizes is not None:
            size = step.sizes[0].tolist()
        result = run_steps(
            images.detach(), [step], size, torch.uint8 if step.bytes else torch.float32
        )
        if images.requires_grad and not step.bytes:
            with torch.autocast("cuda" if images.is_cuda else "cpu", enabled=False):
                linear = _LINEAR_PARTS.get(operation, _no_gradient)(step, images, result)
            result = result + (linear - linear.detach())
        images = result
    return images.to(dtype)


def _no_gradient(step: Step, images: Tensor, result: Tensor) -> Tensor:
    def refuse(_: Tensor) -> NoReturn:
        name = Operation(step.operations[0]).name.lower()
        raise ArgumentError(f"filmstrip has no gradient for {name}: use torchvision's transform")

    stand_in = images.clone()
    stand_in.register_hook(refuse)
    return stand_in
