"""Compares the CUDA warp with the plain reference, on the stand-in or on a real GPU."""

import numpy as np
import torch

from filmstrip import _core, _cuda
from filmstrip._archive import Archive
from filmstrip._loader.device.gpu import Gpu
from filmstrip._native import open_pipeline
from filmstrip._plan import WARP_DTYPES, Filter
from support.archives import build, scene
from support.plans import SIZES, random_plan

KINDS = ["aligned", "rotated", "perspective"]


def assert_random_warps_match(folder, kind, rounds, lossless):
    """Each round also takes the next output type and layout, which must be casts of float32."""
    images = [scene(*size) for size in [*SIZES, (520, 530)]]
    archive = Archive(build(images, folder / "sizes.arrow", lossless=lossless))
    stream, rng = _cuda.SideStream(0), np.random.default_rng(0)
    on_gpu = open_pipeline([archive], Gpu(0, stream, [archive]).backend(None, 1))
    reference = open_pipeline([archive], _core.cpu_backend(0, "reference"))
    with stream.active():
        for number in range(rounds):
            plan = random_plan(archive, rng, kind)
            plan.filter[:] = rng.integers(len(Filter), size=len(plan))
            exact = _render(on_gpu, archive, plan, stream.empty)
            expected = _render(reference, archive, plan, lambda shape, dtype: torch.empty(shape))
            torch.testing.assert_close(exact, expected, atol=0.02, rtol=0)

            plan.dtype = WARP_DTYPES[number // 2 % len(WARP_DTYPES)]
            cast = exact.round().clamp(0, 255) if plan.dtype == torch.uint8 else exact
            assert torch.equal(
                _render(on_gpu, archive, plan, stream.empty, number % 2), cast.to(plan.dtype)
            )


def _render(pipeline, archive, plan, empty, channels_last=False):
    """Writes at an odd address, between guard values."""
    count, (width, height) = len(plan), plan.size[0].tolist()
    memory = empty([count * 3 * height * width + 2], plan.dtype).fill_(77)
    start = memory.data_ptr() + plan.dtype.itemsize
    view = (plan, width, height, WARP_DTYPES.index(plan.dtype), channels_last, start)
    assert pipeline.push([archive.tiles] * count, range(count), [view], memory).pull() == {}
    memory = memory.cpu()
    assert memory[0] == memory[-1] == 77
    if channels_last:
        return memory[1:-1].view(count, height, width, 3).permute(0, 3, 1, 2)
    return memory[1:-1].view(count, 3, height, width)
