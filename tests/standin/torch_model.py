"""A model of `torch.cuda` on the stand-in's lazy streams, beneath the shipped `_cuda.py`.

A "CUDA" tensor is a CPU tensor whose memory the stand-in's kernels may write, and whose device
reads as `cpu:0` for `cuda:0`. An operation on one first runs the current stream, and nothing else,
so it sees what it would see on a GPU.
"""

import threading
import weakref
from collections import defaultdict
from contextlib import contextmanager
from dataclasses import dataclass, field
from types import SimpleNamespace

import numpy as np
import torch

from filmstrip import _cuda

POISON = 0xA5
GPU_BYTES = 80 << 30
_NO_KERNEL = {"__get__", "__len__", "data_ptr", "dim", "numel", "permute", "size"}


@dataclass(frozen=True)
class Stream:
    model: "TorchModel" = field(compare=False, repr=False)
    index: int
    cuda_stream: int

    def record_event(self, event=None):
        mark = self.model.driver.control("torch_mark", self.index, self.cuda_stream)
        if event is None:
            return mark
        event.synchronize = lambda: self.model.driver.control("torch_reach", mark)
        return event

    def wait_event(self, event):
        self.model.driver.control("torch_wait", self.index, self.cuda_stream, event)

    def synchronize(self):
        self.model.driver.control("torch_reach", self.record_event())


@dataclass(eq=False)
class Block:
    memory: np.ndarray
    stream: Stream
    readers: set = field(default_factory=set)
    events: list = field(default_factory=list)


class Allocator:
    """Like torch's: a freed block is at once reused on its own stream, unless other streams were
    recorded for it. Then it is held until they have run all that they had queued at the free."""

    def __init__(self, driver):
        self._driver = driver
        self._free = defaultdict(list)
        self.blocks = []

    def allocate(self, stream, size):
        if size > GPU_BYTES:
            raise torch.OutOfMemoryError("CUDA out of memory")
        free = self._free[stream, size]
        block = next(filter(self._is_idle, free), None)
        if block is None:
            block = Block(np.full(size, POISON, np.uint8), stream)
            self._driver.control("torch_adopt", stream.index, block.memory.ctypes.data, size)
            self.blocks.append(block)
        else:
            free.remove(block)
        lease = block.memory[:]
        weakref.finalize(lease, self._release, block).atexit = False
        return torch.from_numpy(lease)

    def record(self, address, stream):
        for block in self.blocks:
            if 0 <= address - block.memory.ctypes.data < block.memory.size:
                block.readers |= {stream} - {block.stream}

    def _is_idle(self, block):
        return all(self._driver.control("torch_reached", event) for event in block.events)

    def _release(self, block):
        block.events, block.readers = [stream.record_event() for stream in block.readers], set()
        self._free[block.stream, block.memory.size].append(block)


class DeviceTensor(torch.Tensor):
    model: "TorchModel"
    is_cpu, is_cuda = False, True

    @classmethod
    def __torch_function__(cls, function, types, args=(), kwargs=None):
        if function.__name__ in ("numpy", "__array__"):
            raise TypeError("can't convert a CUDA tensor to numpy")
        if function.__name__ not in _NO_KERNEL:
            cls.model.current_stream().synchronize()
        return super().__torch_function__(function, types, args, kwargs)

    @property
    def device(self):
        return torch.device("cpu", self.model.index)

    def cpu(self):
        return torch.Tensor.as_subclass(self.clone(), torch.Tensor)

    def as_subclass(self, kind):
        return self

    def record_stream(self, stream):
        self.model.allocator.record(self.data_ptr(), stream)


class TorchModel:
    """Making one puts it in torch's place for the rest of the process. Tensors live on `index`."""

    def __init__(self, driver, index=0):
        driver.set(devices=index + 1)
        self.driver, self.index = driver, index
        self.allocator = Allocator(driver)
        self.devices_with_contexts = set()
        self._thread = threading.local()
        self._host_buffers = []  # which queued copies may still read or write
        self._pinned = weakref.WeakValueDictionary()  # by address
        DeviceTensor.model = self
        torch.Tensor.is_pinned = lambda tensor: tensor.data_ptr() in self._pinned
        torch.Tensor.to = self._intercept_uploads(torch.Tensor.to)
        _cuda.torch = SimpleNamespace(
            device=lambda _, index: torch.device("cpu", index),
            **{name: one for name, one in vars(torch).items() if isinstance(one, torch.layout)},
            uint8=torch.uint8,
            empty=self._empty,
            empty_like=lambda tensor, pin_memory: self.pin(torch.empty_like(tensor)),
            cuda=SimpleNamespace(
                is_available=lambda: True,
                device_count=lambda: index + 1,
                current_device=self._current_device,
                current_stream=lambda device: self.current_stream(device.index),
                Stream=lambda device, priority: self.new_stream(device.index),
                device=lambda device: self._device(device.index),
                stream=self.stream,
                Event=lambda blocking: SimpleNamespace(),
                empty_cache=lambda: self.empty_cache(),
            ),
        )

    def empty_cache(self):
        """A test may replace it, to give the driver memory."""

    def new_stream(self, index=0):
        return Stream(self, index, self.driver.control("torch_stream", index))

    def current_stream(self, index=None):
        index = self.index if index is None else index
        return vars(self._thread).get(f"stream{index}") or Stream(self, index, 0)

    @contextmanager
    def stream(self, stream):
        before = self.current_stream(stream.index), self.current_stream(self._current_device())
        self._set_stream(stream)
        try:
            yield
        finally:
            for previous in before:
                self._set_stream(previous)

    def pin(self, tensor):
        self._pinned[tensor.data_ptr()] = tensor
        return tensor

    def queue_copy(self, tensor):
        """Slow work on the current stream: the copy holds poison until that stream is run."""
        copy = torch.full((tensor.nbytes,), POISON, dtype=torch.uint8)
        self._enqueue_copy(copy, tensor, keep=copy)
        return copy.view(tensor.dtype).view(tensor.shape)

    def _enqueue_copy(self, to, source, keep):
        self._host_buffers.append(keep)
        stream = self.current_stream()
        ends = to.data_ptr(), source.data_ptr()
        self.driver.control("torch_copy", stream.index, stream.cuda_stream, *ends, source.nbytes)

    def _intercept_uploads(self, real_to):
        def to(tensor, *arguments, **options):
            target = arguments[0] if arguments else None
            if not isinstance(target, torch.device) or target.index is None:
                return real_to(tensor, *arguments, **options)
            if isinstance(tensor, DeviceTensor):
                return tensor
            # Pageable memory is read at once, and pinned memory when the stream comes to it.
            staged = tensor if tensor.is_pinned() else tensor.clone()
            uploaded = self._empty(staged.shape, staged.dtype, target, staged.stride())
            self._enqueue_copy(uploaded, staged, keep=staged)
            if options.get("non_blocking") is False:
                self.current_stream().synchronize()
            return uploaded

        return to

    def _current_device(self):
        return getattr(self._thread, "device", 0)

    def _set_stream(self, stream):
        """As in torch, this selects the stream's device, and so makes a context on it."""
        self._thread.device = stream.index
        setattr(self._thread, f"stream{stream.index}", stream)
        self.devices_with_contexts.add(stream.index)

    @contextmanager
    def _device(self, index):
        before, self._thread.device = self._current_device(), index
        try:
            yield
        finally:
            self._thread.device = before

    def _empty(self, shape, dtype, device, strides=None, pin_memory=False):
        if pin_memory:
            return self.pin(torch.empty(shape, dtype=dtype))
        count = torch.empty(shape, dtype=dtype, device="meta").numel()  # torch's own checks
        size = max(count, 1) * dtype.itemsize
        flat = self.allocator.allocate(self.current_stream(device.index), size).view(dtype)[:count]
        shaped = flat.view(shape) if strides is None else flat.as_strided(shape, strides)
        return shaped.as_subclass(DeviceTensor)
