"""Every call into `torch.cuda`: the only Python that needs a real GPU to run.

The tests run it on a model of `torch.cuda` that is built on the stand-in driver.
"""

from __future__ import annotations

import weakref
from collections import defaultdict, deque
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from typing import Any

import torch
from torch import Tensor

from filmstrip import _core
from filmstrip._errors import DeviceError

# torch caches freed memory for the stream that it was allocated on. If each new loader took a new
# stream, each would strand its slots in that cache.
_idle_streams: defaultdict[int, deque[torch.cuda.Stream]] = defaultdict(deque)


def is_available() -> bool:
    return torch.cuda.is_available()


def device_count() -> int:
    return torch.cuda.device_count()


def current_device() -> int:
    return torch.cuda.current_device()


def current_stream(index: int) -> int:
    return torch.cuda.current_stream(torch.device("cuda", index)).cuda_stream


def empty(shape: Sequence[int], dtype: torch.dtype, index: int) -> Tensor:
    """Memory for the current stream."""
    return torch.empty(shape, dtype=dtype, device=torch.device("cuda", index))


def empty_cache() -> None:
    """Gives the driver back the memory that torch holds and does not use."""
    torch.cuda.empty_cache()


def pinned_bytes(count: int) -> Tensor:
    """torch does not reuse them until the copies that it has queued from them have run."""
    return torch.empty(count, dtype=torch.uint8, device="cpu", pin_memory=True)


def spare_graph_captures() -> None:
    """For a background thread, whose allocations would spoil a graph that another is capturing."""
    with suppress(DeviceError):  # torch's GPU need not be NVIDIA's
        _core.relax_capture_mode()


def dense_parts(tensor: Tensor) -> list[Tensor]:
    """The strided tensors that hold a tensor's memory."""
    match tensor.layout:
        case torch.sparse_coo:
            return [tensor._indices(), tensor._values()]
        case torch.sparse_csr | torch.sparse_bsr:
            return [tensor.crow_indices(), tensor.col_indices(), tensor.values()]
        case torch.sparse_csc | torch.sparse_bsc:
            return [tensor.ccol_indices(), tensor.row_indices(), tensor.values()]
        case torch.jagged:
            jagged: Any = tensor
            parts = jagged.values(), jagged.offsets(), jagged.lengths()
            return [part for part in parts if part is not None]
    return [tensor]


class SideStream:
    """A stream beside the training loop's. See Note [Stream order] in csrc/cuda/device.h."""

    def __init__(self, index: int) -> None:
        self._device = torch.device("cuda", index)
        try:
            self._stream = _idle_streams[index].pop()
        except IndexError:
            self._stream = torch.cuda.Stream(self._device, priority=-1)
        weakref.finalize(self, _idle_streams[index].append, self._stream).atexit = False
        self.handle: int = self._stream.cuda_stream

    def active(self) -> AbstractContextManager[None]:
        """Makes it this thread's current stream."""
        return self._select(self._stream)

    def callers(self) -> AbstractContextManager[None]:
        """Makes the stream that is current at this call current on the thread that enters it."""
        return self._select(torch.cuda.current_stream(self._device))

    def empty(self, shape: Sequence[int], dtype: torch.dtype) -> Tensor:
        """The stream must be active."""
        return torch.empty(shape, dtype=dtype, device=self._device)

    def upload(self, tensor: Tensor) -> Tensor:
        """The stream must be active. A tensor that is on the device already is returned."""
        if tensor.is_cpu and tensor.layout == torch.strided:
            if tensor.is_pinned():  # it is read in place, and its owner may be about to refill it
                return tensor.to(self._device, non_blocking=False)
            tensor = torch.empty_like(tensor, pin_memory=True).copy_(tensor)
        return tensor.to(self._device, non_blocking=True)

    def mark(self) -> Any:
        """An event that follows all that is queued now."""
        return self._stream.record_event()

    def mark_callers(self) -> Any:
        """An event that follows the current stream's work. The host sleeps as it waits for it."""
        return torch.cuda.current_stream(self._device).record_event(torch.cuda.Event(blocking=True))

    def wait(self, event: Any) -> None:
        """Holds the current stream's later work back until the event."""
        torch.cuda.current_stream(self._device).wait_event(event)

    def record_stream(self, tensor: Tensor) -> None:
        """Keeps a tensor's memory from being reused while the current stream may read it."""
        if tensor.device == self._device:
            for part in dense_parts(tensor):
                part.record_stream(torch.cuda.current_stream(self._device))

    @contextmanager
    def _select(self, stream: torch.cuda.Stream) -> Iterator[None]:
        # On its way out, `stream` selects the device that was current. On a new thread that is
        # GPU 0, where selecting it would make a context; `device` goes back without making one.
        with torch.cuda.device(self._device), torch.cuda.stream(stream):
            yield
