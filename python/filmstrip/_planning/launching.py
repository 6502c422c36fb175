"""Hands tensors to the core's steps: on the CPU, or on a GPU's current stream without waiting."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from filmstrip import _core, _cuda
from filmstrip._native import cpu_kernel
from filmstrip._plan import WARP_DTYPES
from filmstrip._planning.steps import Step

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
    """Runs the steps into a new batch. Floats of any type are worked on as float32."""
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


def can_mix(images: Tensor) -> bool:
    """Whether a batch is laid out as the loader makes them for a `batch_transform`."""
    usual = images.dtype in (torch.uint8, torch.float32) and images.size(1) == 3
    return usual and len(images) > 0 and images.is_contiguous() and not images.requires_grad


def mix(images: Tensor, box: Box, share: float, gpu: _core.Device | None = None) -> None:
    work = _core.Mix(_canvas(images), len(images), box, share)
    if gpu is None:
        work.run()
    else:
        work.launch(gpu, _cuda.current_stream(images.device.index))
