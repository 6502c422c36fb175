"""The slots that batches are written to.

They are allocated at the first batch and then reused, so a plain loop never asks the system for
memory. A slot is reused only when nothing refers to it; if the user keeps batches, more are made.
"""

from __future__ import annotations

import mmap
import os
import threading
import weakref
from collections import deque
from collections.abc import Callable, Sequence
from typing import NamedTuple, Protocol

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from filmstrip import _cuda, _system
from filmstrip._errors import DeviceError
from filmstrip._plan import WARP_DTYPES

_ALIGNMENT = 64  # JAX copies what is aligned any less
_NUMPY_TYPES = {torch.uint8: "u1", torch.float16: "f2", torch.bfloat16: "i2", torch.float32: "f4"}


class Spec(NamedTuple):
    """The tensor that one view is written to."""

    samples: int
    height: int
    width: int
    dtype: torch.dtype
    channels_last: bool

    @property
    def stored_shape(self) -> tuple[int, ...]:
        if self.channels_last:
            return self.samples, self.height, self.width, 3
        return self.samples, 3, self.height, self.width

    @property
    def nbytes(self) -> int:
        return self.samples * 3 * self.height * self.width * self.dtype.itemsize

    def as_nchw(self, stored: Tensor) -> Tensor:
        return stored.permute(0, 3, 1, 2) if self.channels_last else stored

    def canvas(self, output: Tensor) -> tuple[int, int, int, bool, int]:
        """The tensor as `Pipeline.push` takes it."""
        element = WARP_DTYPES.index(self.dtype)
        return self.width, self.height, element, self.channels_last, output.data_ptr()


class Slots(Protocol):
    def take(self, specs: Sequence[Spec]) -> list[Tensor]:
        """One batch's tensors, each shaped (N, 3, H, W)."""


def _too_large(specs: Sequence[Spec], slots: int, room: str) -> DeviceError:
    spec = max(specs, key=lambda each: each.nbytes)
    size = sum(each.nbytes for each in specs) * slots / 1e9
    return DeviceError(
        f"{slots} batches of {spec.samples} images of {spec.width}x{spec.height} take "
        f"{size:,.1f} GB, more than {room}: lower batch_size, multibuffering or the size"
    )


class HostSlots:
    def __init__(self, slots: int) -> None:
        self._slots = slots
        self._size = 0
        # The latest slots, each with a weak reference to its lease. A finaliser that freed the slot
        # would run in the user's loop, and could swallow a Ctrl-C there.
        self._watched: deque[tuple[mmap.mmap, Callable[[], object]]] = deque(maxlen=2 * slots)
        self._lock = threading.Lock()

    def take(self, specs: Sequence[Spec]) -> list[Tensor]:
        starts = [0]
        for spec in specs:
            starts.append(starts[-1] + -(-spec.nbytes // _ALIGNMENT) * _ALIGNMENT)
        with self._lock:
            try:
                slot = self._free_slot(starts[-1])
            except (OSError, OverflowError, MemoryError):
                raise _too_large(specs, self._slots, "this machine's memory") from None
            # Every slice, export and autograd record of the tensors keeps this array alive. A weak
            # reference to a tensor itself would miss them.
            lease = np.frombuffer(slot, np.uint8)
            self._watched.append((slot, weakref.ref(lease)))
        return [_tensor(spec, lease, at) for spec, at in zip(specs, starts, strict=False)]

    def _free_slot(self, size: int) -> mmap.mmap:
        if size > self._size:
            # The kernel would grant it, and kill the process once the pages were written.
            if size * self._slots > os.sysconf("SC_PHYS_PAGES") * mmap.PAGESIZE:
                raise MemoryError
            fresh = [(_map(size), lambda: None) for _ in range(self._slots)]
            self._watched, self._size = deque(fresh, 2 * self._slots), size
        free = [at for at, (_, lease) in enumerate(self._watched) if lease() is None]
        if not free:
            return _map(self._size)
        slot = self._watched[free[-1]][0]  # the last to be used is the likeliest to be in memory
        for at in reversed([*free[: -self._slots], free[-1]]):
            del self._watched[at]
        return slot


def _tensor(spec: Spec, lease: NDArray[np.uint8], start: int) -> Tensor:
    """NumPy gives the shape, since each call into torch costs several of NumPy's."""
    tensor = torch.from_numpy(np.ndarray(spec.stored_shape, _NUMPY_TYPES[spec.dtype], lease, start))
    return spec.as_nchw(tensor if tensor.dtype == spec.dtype else tensor.view(spec.dtype))


def _map(size: int) -> mmap.mmap:
    slot = mmap.mmap(-1, size, mmap.MAP_PRIVATE)
    _system.allow_huge_pages(slot)
    return slot


class CudaSlots:
    """The slots are blocks of torch's caching allocator, as only it honours `record_stream`."""

    def __init__(self, slots: int, stream: _cuda.SideStream) -> None:
        self._slots = slots
        self._stream = stream
        self._primed = False

    def take(self, specs: Sequence[Spec]) -> list[Tensor]:
        # torch counts bytes in an int64. Past that its error is not about memory.
        if any(spec.nbytes > torch.iinfo(torch.int64).max for spec in specs):
            raise _too_large(specs, self._slots, "any GPU has")
        copies = 1 if self._primed else self._slots
        try:
            with self._stream.active():
                slots = [
                    [self._stream.empty(spec.stored_shape, spec.dtype) for spec in specs]
                    for _ in range(copies)
                ]
        except torch.OutOfMemoryError:
            raise _too_large(specs, self._slots, "is free on the GPU") from None
        self._primed = True
        return [spec.as_nchw(stored) for spec, stored in zip(specs, slots[0], strict=True)]
