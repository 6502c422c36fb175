"""Moves nested batches to a device, and hands them over to the training loop's stream."""

from __future__ import annotations

from collections import deque
from contextlib import AbstractContextManager, nullcontext
from numbers import Integral
from typing import Any, NamedTuple

import torch
from torch import Tensor

from filmstrip import _cuda
from filmstrip._errors import ArgumentError, DeviceError
from filmstrip._nests import map_leaves

DeviceLike = torch.device | str | int | None

# torch reuses a batch's memory only once the GPU has done with it. So a loop that never waits for
# the GPU, as under CUDA graphs, is held back when it is this many batches ahead.
MAX_BATCHES_AHEAD = 6


def parse_device(device: DeviceLike) -> torch.device | None:
    """Checks a `device` argument without touching CUDA."""
    if device is None:
        return None
    try:
        is_index = isinstance(device, Integral)
        return torch.device("cuda", int(device)) if is_index else torch.device(device)  # type: ignore[arg-type]
    except (RuntimeError, TypeError):
        raise ArgumentError(
            f"device must be None or a torch device, such as 'cpu' or 'cuda:0', not {device!r}"
        ) from None


def choose_device(given: DeviceLike) -> torch.device:
    """None is the current CUDA device if there is one, else the CPU."""
    device = parse_device(given) or torch.device("cuda" if _cuda.is_available() else "cpu")
    if device.type != "cuda":
        return device
    if not _cuda.is_available():
        raise DeviceError(f"device is {given!r}, but torch finds no GPU: run `filmstrip doctor`")
    index = _cuda.current_device() if device.index is None else device.index
    if index >= _cuda.device_count():
        raise DeviceError(f"device is {given!r}, but torch finds {_cuda.device_count()} GPUs")
    return torch.device("cuda", index)


class PendingBatch(NamedTuple):
    """A batch whose tensors may still be in the making on the side stream."""

    batch: Any
    tensors: list[Tensor]
    event: Any


class DeviceTransfer:
    """Serves one device. `send` may run on any thread, and `receive` on the batch's user's."""

    def __init__(self, device: torch.device) -> None:
        self.device = device
        self.stream = _cuda.SideStream(device.index) if device.type == "cuda" else None
        self._handovers: deque[Any] = deque()  # events on the user's stream

    def working(self) -> AbstractContextManager[Any]:
        """Torch operations in this context go to the side stream."""
        return self.stream.active() if self.stream else nullcontext()

    def send(self, batch: Any) -> PendingBatch:
        """Starts to move the tensors in a batch. The rest is left alone."""
        tensors: list[Tensor] = []

        def upload(tensor: Tensor) -> Tensor:
            tensors.append(self.stream.upload(tensor) if self.stream else tensor.to(self.device))
            return tensors[-1]

        with self.working():
            batch = map_leaves(batch, upload)
        return PendingBatch(batch, tensors, self.stream.mark() if self.stream else None)

    def receive(self, pending_batch: PendingBatch) -> Any:
        """Makes the batch safe to use on the current stream. Only a host far ahead waits."""
        if self.stream:
            self._handovers.append(self.stream.mark_callers())
            if len(self._handovers) > MAX_BATCHES_AHEAD:
                self._handovers.popleft().synchronize()
            self.stream.wait(pending_batch.event)
            for tensor in pending_batch.tensors:
                self.stream.record_stream(tensor)
        return pending_batch.batch

    def move(self, batch: Any) -> Any:
        return self.receive(self.send(batch))
