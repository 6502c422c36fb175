"""Moves nested batches to a device, and hands them over to the training loop's stream."""

from __future__ import annotations

import copy
import dataclasses
import operator
from collections.abc import Callable, Mapping, MutableMapping
from contextlib import AbstractContextManager, nullcontext
from numbers import Integral
from typing import Any, NamedTuple

import torch
from torch import Tensor

from filmstrip import _cuda
from filmstrip._errors import ArgumentError, DeviceError

DeviceLike = torch.device | str | int | None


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


def rebuild(value: Any, change: Callable[[Any], Any]) -> Any:
    """A container of the same type with each item changed; if none changes, the same container."""
    if isinstance(value, Mapping):
        keys, items = list(value), list(value.values())
    elif isinstance(value, list | tuple):
        items = list(value)
    elif dataclasses.is_dataclass(value) and not isinstance(value, type):
        keys = [field.name for field in dataclasses.fields(value)]
        items = [getattr(value, key) for key in keys]
    else:
        return value
    changed = [change(item) for item in items]
    if all(map(operator.is_, changed, items)):
        return value
    if isinstance(value, list | tuple):
        return type(value)(*changed) if hasattr(value, "_fields") else type(value)(changed)
    if isinstance(value, Mapping) and not isinstance(value, MutableMapping):
        return dict(zip(keys, changed, strict=True))
    clone: Any = copy.copy(value)
    assign = operator.setitem if isinstance(value, Mapping) else object.__setattr__
    for key, item in zip(keys, changed, strict=True):
        assign(clone, key, item)
    return clone


def map_leaves(value: Any, change: Callable[[Any], Any], kind: type = Tensor) -> Any:
    """Changes each tensor, or each object of another kind, in a nest of containers."""
    if isinstance(value, kind):
        return change(value)
    if isinstance(value, str):  # the usual leaf, in long lists
        return value
    return rebuild(value, lambda item: map_leaves(item, change, kind))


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
        """Makes the batch safe to use on the current stream, without making the host wait."""
        if self.stream:
            self.stream.wait(pending_batch.event)
            for tensor in pending_batch.tensors:
                self.stream.lend(tensor)
        return pending_batch.batch

    def move(self, batch: Any) -> Any:
        return self.receive(self.send(batch))
