"""Proves a GPU's steps and mixing against the CPU's, before they are trusted."""

from __future__ import annotations

import numpy as np
import torch
from torch import Tensor

from filmstrip import _core, _cuda
from filmstrip._errors import DeviceError
from filmstrip._plan import Filter
from filmstrip._planning import launching
from filmstrip._planning.steps import Border, Operation, Step

SIZE = (29, 23)  # more pixels than a block has threads, and no multiple of a vector
_NOISE = (1, 2, 3, 4, 3)
_NUMBERS: dict[Operation, tuple[float, ...]] = {
    Operation.BRIGHTNESS: (1.3, -0.3),
    Operation.SATURATION: (0.4, 0.6),
    Operation.HUE: (0.2,),
    Operation.SHIFT_HSV: (0.1, -0.1),
    Operation.MATRIX: (0, 1, 0, 0.1, 0.5, 0, 0.5, 0, 1.2, 0, 0, -0.1),
    Operation.RESCALE: (0.5, 0.6, 0.7, 3, 2, 1),
    Operation.SOLARIZE: (0.5,),
    Operation.LIFT_SHADOWS: (0.2,),
    Operation.POSTERIZE: (8,),
    Operation.GAMMA: (0.7, 1, 1.4, 1.1),
    Operation.NOISE: (0, 0.1, 1, *_NOISE),
    Operation.ERASE: (3, 4, 20, 15, 1, 2, 3),
    Operation.ERASE_WITH_NOISE: (3, 4, 20, 15, *_NOISE),
    Operation.CONTRAST: (1.5, -0.5),
    Operation.SHARPEN: (-0.8,),
    Operation.BLUR_DOWN: (0.4, 0.2, 0.1),
    Operation.BLUR_ACROSS: (0.4, 0.2, 0.1),
    Operation.RESIZE_DOWN: (2, 13.5, 0.5, 1),
    Operation.RESIZE_ACROSS: (2, 16.5, 0.5, 1),
    Operation.WARP: (0.9, 0.2, -1, -0.2, 0.9, 3, 0.001, 0, 1, 1, 2, 3),
}
_passed: set[int] = set()


def every_operation(whole: bool) -> list[Step]:
    """Sample `i` takes operation `i`, between two passes that change next to nothing."""

    def step(samples: list[int], operation: Operation, numbers: tuple[float, ...]) -> Step:
        count = len(samples)
        operations, sizes = np.full(count, operation, np.uint8), np.tile(SIZE, (count, 1))
        rows = np.array(samples), operations, np.tile(np.array(numbers, float), (count, 1))
        return Step(*rows, whole, sizes, filter=Filter.BICUBIC, border=Border.REFLECT)

    nothing = step(list(Operation), Operation.BLUR_ACROSS, (1,))
    each = [step([one], one, _NUMBERS.get(one, ())) for one in Operation]
    return [nothing, *each, nothing]


def prove(device: _core.Device, index: int) -> None:
    """Runs on the current stream, once in a process. Raises a DeviceError that says what failed."""
    if index in _passed:
        return
    levels = np.random.default_rng(0).integers(20, 230, (len(Operation), 3, *SIZE[::-1]), np.uint8)
    for pixels in (levels, levels / np.float32(255)):
        images, whole = torch.from_numpy(pixels), pixels.dtype == np.uint8
        on_gpu = _cuda.empty(images.shape, images.dtype, index).copy_(images)
        work = every_operation(whole), SIZE, images.dtype
        actual = launching.run_steps(on_gpu, *work, device).cpu()
        expected = launching.run_steps(images, *work)
        for operation in Operation:
            _compare(operation.name.lower(), actual[operation], expected[operation])
        for batch, gpu in ((on_gpu, device), (images.clone(), None)):
            launching.mix(batch, (2, 3, 27, 20), 1 if whole else 0.3, gpu)
        _compare("mixing", on_gpu.cpu(), batch)
    _passed.add(index)


def _compare(name: str, actual: Tensor, expected: Tensor) -> None:
    """A last bit of a resize's weight may differ, and tip a byte to the next."""
    apart = (actual.float() - expected.float()).abs()
    if wrong := int((~(apart <= (1e-4 if expected.is_floating_point() else 1))).sum()):
        raise DeviceError(
            f"the CUDA kernels failed the self-check: {wrong:,} of {apart.numel():,} values after "
            f"{name} differ from the CPU's, by up to {float(apart.max()):.3g}",
            code="WRONG_WARP",
        )
