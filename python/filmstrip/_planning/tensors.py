"""Runs steps, and mixes batches, in tensors that exist already and on their own device.

Given the tensors' `gpu`, the work is queued on its current stream, and nothing waits for it.

Note [Gradients]: the values are always the core's. To each step's result is added a term whose
value is zero, and whose gradient is the step's: a linear function of the input, less that
function's present value.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NoReturn

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import grid_sample

from filmstrip import _core, _cuda
from filmstrip._errors import ArgumentError
from filmstrip._native import cpu_kernel
from filmstrip._plan import WARP_DTYPES, Filter
from filmstrip._planning.form import LUMA
from filmstrip._planning.steps import Operation, Step

Box = tuple[int, int, int, int]
_SLACK = 64  # values before and after an input, which kernels may read and ignore


def _canvas(images: Tensor) -> tuple[int, int, int, bool, int]:
    return images.size(3), images.size(2), WARP_DTYPES.index(images.dtype), False, images.data_ptr()


def _empty(shape: Sequence[int], dtype: torch.dtype, like: Tensor) -> Tensor:
    if like.is_cpu:
        return torch.empty(shape, dtype=dtype, device="cpu")
    return _cuda.empty(shape, dtype, like.device.index)


def run_steps(
    images: Tensor,
    steps: Sequence[Step],
    size: Sequence[int],
    dtype: torch.dtype,
    gpu: _core.Device | None = None,
) -> Tensor:
    """Makes a new batch, of this (width, height) and type. Every sample must have a step.

    Floats of any type are worked on as float32.
    """
    if images.is_meta:
        return images.new_empty((len(images), 3, *size[::-1]), dtype=dtype)
    if gpu is None and not images.is_cpu:
        return run_steps(images.cpu(), steps, size, dtype).to(images.device)
    whole = not images.is_floating_point()
    chains = _core.Chains(np.tile(images.shape[:1:-1], (len(images), 1)), whole, steps)
    memory = _empty([images.numel() + 2 * _SLACK], torch.uint8 if whole else torch.float32, images)
    source = memory[_SLACK:-_SLACK].view(images.shape).copy_(images)
    written = dtype if dtype in WARP_DTYPES else torch.float32
    output = _empty((len(images), 3, *size[::-1]), written, images)
    if gpu is None:
        chains.run(source.data_ptr(), _canvas(output), cpu_kernel())
    else:
        launch = _core.ChainLaunch(chains, source.data_ptr(), _canvas(output))
        table = _empty([launch.table_bytes], torch.uint8, images)
        scratch = _empty([launch.scratch_bytes], torch.uint8, images)
        staged = _cuda.pinned_bytes(launch.table_bytes)
        launch.write_table(staged.data_ptr(), table.data_ptr(), scratch.data_ptr())
        table.copy_(staged, non_blocking=True)
        launch.launch(gpu, _cuda.current_stream(images.device.index))
    return output if written == dtype else output.to(dtype)


def mix(images: Tensor, box: Box, share: float, gpu: _core.Device | None = None) -> None:
    """Within the box, blends each sample in place with that share of the one before it."""
    x0, y0, x1, y1 = box
    if x0 == x1 or y0 == y1 or not len(images):
        return
    is_usual = images.dtype in (torch.uint8, torch.float32) and images.size(1) == 3
    is_usual = is_usual and images.is_contiguous() and not images.requires_grad
    if is_usual and gpu:
        stream = _cuda.current_stream(images.device.index)
        _core.Mix(_canvas(images), len(images), box, share).launch(gpu, stream)
    elif is_usual and images.is_cpu:
        _core.Mix(_canvas(images), len(images), box, share).run()
    else:
        patch = images[:, :, y0:y1, x0:x1]
        before = patch.roll(1, 0)
        patch.copy_(before if share == 1 else patch.clone().lerp_(before, share))


# Gradients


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


def run_with_gradients(
    images: Tensor, steps: Sequence[Step], dtype: torch.dtype, gpu: _core.Device | None
) -> Tensor:
    """As `run_steps`, for samples that all have the same steps. See Note [Gradients]."""
    images = images.float()
    for step in steps:
        operation, size = Operation(step.operations[0]), list(images.shape[:1:-1])
        if step.sizes is not None:
            size = step.sizes[0].tolist()
        written = torch.uint8 if step.bytes else torch.float32
        result = run_steps(images.detach(), [step], size, written, gpu)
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
