"""The loader's `dtype` and `memory_format`, as one operation on images."""

from __future__ import annotations

from dataclasses import dataclass

import torch
from torch import Tensor

from filmstrip._loader.concurrency.threads import one_thread


@dataclass(frozen=True)
class Cast:
    """Casting twice changes nothing, so images may be cast early wherever that is cheaper."""

    dtype: torch.dtype | None = None
    memory_format: torch.memory_format | None = None
    white: int = 1  # the value of white in floating-point images, which uint8 makes 255

    def fuses_with(self, dtype: torch.dtype) -> bool:
        """Whether the core can do the cast of this type, with the result of casting afterwards."""
        if self.dtype is None or self.dtype == dtype:
            return True
        return dtype == torch.float32 and self.dtype.is_floating_point

    def quantises(self, images: Tensor) -> bool:
        return self.dtype == torch.uint8 and images.is_floating_point()

    def __call__(self, images: Tensor) -> Tensor:
        last = self.memory_format == torch.channels_last
        in_memory_order = images.movedim(-3, -1) if last else images
        arranged = self.memory_format is None or in_memory_order.is_contiguous()
        if arranged and self.dtype in (None, images.dtype):
            return images
        with one_thread():
            if self.quantises(images):
                in_memory_order = (in_memory_order * (255 / self.white)).round_().clamp_(0, 255)
            result = in_memory_order.to(self.dtype or images.dtype)
            result = result if arranged else result.contiguous()
        return result.movedim(-1, -3) if last else result
