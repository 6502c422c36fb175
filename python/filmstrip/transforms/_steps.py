"""Runs a kernel over some samples of a batch, on the batch's device, without waiting for it.

A kernel is a function of an NCHW tensor and of tensors with one row a sample. It may change its
input. Which samples it gets is known on the host, so nothing is ever read back from the device.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from filmstrip.transforms._matrices import Integers

Kernel = Callable[..., Tensor]
Rows = slice | Integers
"""Some samples of a batch, in rising order. The only slice is ALL."""
ALL = slice(None)

# Values that a kernel gets at a time: on the CPU few enough for its temporaries to stay in the
# cache, elsewhere few enough to bound their memory.
_CPU_CHUNK = 160_000
_DEVICE_CHUNK = 20_000_000


def upload(array: NDArray[Any], device: torch.device) -> Tensor:
    """A copy from pageable memory would make the host wait for the stream."""
    tensor = torch.from_numpy(array.astype(np.float32 if array.dtype.kind == "f" else array.dtype))
    if device.type == "cuda":
        tensor = tensor.pin_memory()
    return tensor.to(device, non_blocking=True)


@dataclass(frozen=True)
class Step:
    """Only a step over all the samples may change the batch's shape or type."""

    kernel: Kernel
    rows: Rows
    parameters: tuple[NDArray[Any], ...]

    def run(self, images: Tensor) -> Tensor:
        device = images.device
        parameters = [upload(values, device) for values in self.parameters]
        rows = self.rows
        index = (
            None if isinstance(rows, slice) or len(rows) == len(images) else upload(rows, device)
        )
        count = len(images if index is None else index)
        budget = _CPU_CHUNK if device.type == "cpu" else _DEVICE_CHUNK
        length = max(budget // images.shape[1:].numel(), 1)
        if index is None and count <= length:
            return self.kernel(images, *parameters)
        output = images
        for start in range(0, count, length):
            part = slice(start, start + length)
            given = images[part] if index is None else images.index_select(0, index[part])
            result = self.kernel(given, *(values[part] for values in parameters))
            if (result.shape[1:], result.dtype) != (output.shape[1:], output.dtype):
                output = result.new_empty((count, *result.shape[1:]))
            if index is None:
                output[part] = result
            else:
                output.index_copy_(0, index[part], result)
        return output
