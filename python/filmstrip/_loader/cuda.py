"""Every call into `torch.cuda`: the only Python that needs a real GPU to run.

It holds no logic, so that the tests can put the stand-in driver in its place.
"""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import AbstractContextManager
from typing import Any

import torch
from torch import Tensor


def is_available() -> bool:
    return torch.cuda.is_available()


def device_count() -> int:
    return torch.cuda.device_count()


def current_device() -> int:
    return torch.cuda.current_device()


class SideStream:
    """A stream beside the training loop's. See Note [Stream order] in csrc/cuda/device.h."""

    def __init__(self, index: int) -> None:
        self._device = torch.device("cuda", index)
        self._stream = torch.cuda.Stream(self._device, priority=-1)
        self.handle: int = self._stream.cuda_stream

    def active(self) -> AbstractContextManager[Any]:
        """Makes it this thread's current stream."""
        return torch.cuda.stream(self._stream)

    def empty(self, shape: Sequence[int], dtype: torch.dtype) -> Tensor:
        """The stream must be active."""
        return torch.empty(shape, dtype=dtype, device=self._device)

    def upload(self, tensor: Tensor) -> Tensor:
        """The stream must be active. A tensor that is on the device already is returned."""
        if tensor.is_cpu and tensor.layout == torch.strided and not tensor.is_pinned():
            tensor = torch.empty_like(tensor, pin_memory=True).copy_(tensor)
        return tensor.to(self._device, non_blocking=True)

    def mark(self) -> Any:
        """An event that follows all that is queued now."""
        return self._stream.record_event()

    def wait(self, event: Any) -> None:
        """Holds the current stream's later work back until the event."""
        torch.cuda.current_stream(self._device).wait_event(event)

    def lend(self, tensor: Tensor) -> None:
        """Keeps a tensor's memory from being reused while the current stream may read it."""
        if tensor.device == self._device and tensor.layout == torch.strided:
            tensor.record_stream(torch.cuda.current_stream(self._device))
