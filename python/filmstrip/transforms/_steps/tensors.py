"""Runs steps, and mixes batches, in tensors that exist already and on their own device."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache

import torch
from torch import Tensor

from filmstrip import _core
from filmstrip._errors import DeviceError, warn
from filmstrip.transforms._steps import launching, selfcheck
from filmstrip.transforms._steps.launching import Box
from filmstrip.transforms._steps.operations import Step


@cache
def _proven_gpu(index: int) -> _core.Device | None:
    """It is kept for good, as nothing here knows when the last launch has run."""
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
