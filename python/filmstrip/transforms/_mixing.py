"""MixUp and CutMix, which blend each sample of a batch with the one before it."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from filmstrip._draws import Draws, global_draws
from filmstrip._errors import ArgumentError, check_integer
from filmstrip._planning.selfcheck import gpu_of
from filmstrip._planning.tensors import mix
from filmstrip.transforms import _arguments as check

Batch = tuple[Tensor, Tensor]


@dataclass(eq=False, kw_only=True)
class Mix(ABC):
    """A transform of whole batches, with their labels."""

    alpha: float = 1.0
    num_classes: int | None = None

    def __post_init__(self) -> None:
        check.positive_span("alpha", check.number("alpha", self.alpha))
        if self.num_classes is not None:
            check_integer("num_classes", self.num_classes, 1)

    def __call__(self, images: Any, labels: Any = None) -> Batch:
        """Takes the images and their labels, or one batch that holds both."""
        if labels is None and isinstance(images, list | tuple) and len(images) == 2:
            images, labels = images
        return self._apply(images, labels, global_draws(), owned=False)

    @abstractmethod
    def _mix(self, images: Tensor, share: float, draws: Draws) -> float:
        """Mixes in place, and returns the share that each image really keeps of itself."""

    def _apply(self, images: Tensor, labels: Tensor, draws: Draws, *, owned: bool) -> Batch:
        if not isinstance(images, Tensor) or images.ndim != 4:
            given = tuple(images.shape) if isinstance(images, Tensor) else type(images).__name__
            raise ArgumentError(f"{type(self).__name__} needs (N, C, H, W) images, not {given}")
        soft = self._soft(labels, len(images))
        share = float(np.random.default_rng(draws.bits(1)[0]).beta(self.alpha, self.alpha))
        images = images if owned else images.clone()
        share = self._mix(images, share, draws)
        return images, soft.lerp(soft.roll(1, 0), 1 - share)

    def _soft(self, labels: Tensor, count: int) -> Tensor:
        name = type(self).__name__
        shape = tuple(labels.shape) if isinstance(labels, Tensor) else None
        if shape == (count,):
            if self.num_classes is None:
                raise ArgumentError(f"{name} needs num_classes to make soft labels of class ids")
            # Only on the CPU can the ids be read without waiting; a GPU asserts in `scatter_`.
            if labels.is_cpu and not 0 <= labels.min() <= labels.max() < self.num_classes:
                span = f"{labels.min().item()} to {labels.max().item()}"
                raise ArgumentError(
                    f"{name} has num_classes={self.num_classes}, but got ids {span}"
                )
            soft = labels.new_zeros((count, self.num_classes), dtype=torch.float32)
            return soft.scatter_(1, labels.long()[:, None], 1.0)
        if shape and shape == (count, self.num_classes or shape[-1]):
            return labels if labels.is_floating_point() else labels.float()
        raise ArgumentError(
            f"{name} needs labels shaped ({count},) or ({count}, {self.num_classes or 'classes'}), "
            f"not {shape or type(labels).__name__}"
        )


class MixUp(Mix):
    """Blends each image and label with the one before it. Give it as `batch_transform`.

    Args:
        alpha: the parameter of the Beta distribution that each batch's share is drawn from.
        num_classes: needed if the labels are class ids, to make soft labels of them.
    """

    def _mix(self, images: Tensor, share: float, draws: Draws) -> float:
        if not images.is_floating_point():
            raise ArgumentError(f"MixUp needs floating-point images, not {images.dtype}")
        mix(images, (0, 0, images.size(3), images.size(2)), 1 - share, gpu_of(images))
        return share


class CutMix(Mix):
    """Pastes in a box from the image before, and blends the labels by area.

    Give it to the loader as `batch_transform`.

    Args:
        alpha: the parameter of the Beta distribution that each batch's share is drawn from.
        num_classes: needed if the labels are class ids, to make soft labels of them.
    """

    def _mix(self, images: Tensor, share: float, draws: Draws) -> float:
        spans = []
        for length in images.shape[2:]:
            centre, reach = int(draws.integers(length)[0]), int(math.sqrt(1 - share) / 2 * length)
            spans.append((max(centre - reach, 0), min(centre + reach, length)))
        (y0, y1), (x0, x1) = spans
        mix(images, (x0, y0, x1, y1), 1, gpu_of(images))
        return 1 - (x1 - x0) * (y1 - y0) / images.shape[2:].numel()
