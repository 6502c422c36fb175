"""Proves a GPU against the CPU before it is trusted: its steps, its warps and its NVDEC.

Each proof runs on the current stream, and raises a DeviceError that says what differed, or which
call failed. One that has passed is not run again in this process. One that has failed is, as its
cause may be gone.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from filmstrip import _core, _cuda
from filmstrip._archive.kinds import Codec
from filmstrip._errors import DeviceError, warn
from filmstrip._native import cpu_backend, cpu_kernel
from filmstrip._plan import WARP_DTYPES, Filter, Plan
from filmstrip._planning import tensors
from filmstrip._planning.steps import Border, Operation, Step

_passed: set[Hashable] = set()


def once(key: Hashable, proof: Callable[[], None]) -> None:
    if key not in _passed:
        proof()
        _passed.add(key)


def _compare(name: str, actual: Tensor, expected: Tensor, tolerance: float, code: str) -> None:
    """`name` starts with what failed, and has a place for the count of wrong values."""
    if torch.equal(actual, expected):
        return
    apart = (actual.float() - expected.float()).abs()
    if wrong := int((~(apart <= tolerance)).sum()):
        count, most = f"{wrong:,} of {apart.numel():,} values", float(apart.max())
        raise DeviceError(
            f"{name.format(count)} differ from the CPU's, by up to {most:.3g}", code=code
        )


def _compare_kernels(name: str, actual: Tensor, expected: Tensor, tolerance: float) -> None:
    name = f"the CUDA kernels failed the self-check: {{}} after {name}"
    _compare(name, actual, expected, tolerance, "WRONG_WARP")


# Steps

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
    """The steps and mixing, which are all that transforms of tensors need."""
    once((index, "steps"), lambda: _prove_steps(device, index))


@cache
def _proven_gpu(index: int) -> _core.Device | None:
    """The GPU, if it passes. It is kept for good: nothing here knows when its last launch ends."""
    try:
        device = _core.open_device(index)
        prove(device, index)
    except DeviceError as error:
        warn(f"transforms of tensors on GPU {index} go by way of the CPU: {error}")
        return None
    return device


def gpu_of(images: Tensor) -> _core.Device | None:
    """The GPU that holds the images, if it can be trusted with their steps."""
    return _proven_gpu(images.device.index) if images.is_cuda else None


def _prove_steps(device: _core.Device, index: int) -> None:
    """A last bit of a resize's weight may differ, and tip a byte to the next."""
    levels = np.random.default_rng(0).integers(20, 230, (len(Operation), 3, *SIZE[::-1]), np.uint8)
    for pixels, tolerance in ((levels, 1), (levels / np.float32(255), 1e-4)):
        images, whole = torch.from_numpy(pixels), pixels.dtype == np.uint8
        on_gpu = _cuda.empty(images.shape, images.dtype, index).copy_(images)
        work = every_operation(whole), SIZE, images.dtype
        actual = tensors.run_steps(on_gpu, *work, device).cpu()
        expected = tensors.run_steps(images, *work)
        for one in Operation:
            _compare_kernels(one.name.lower(), actual[one], expected[one], tolerance)
        for batch, gpu in ((on_gpu, device), (images.clone(), None)):
            tensors.mix(batch, (2, 3, 27, 20), 1 if whole else 0.3, gpu)
        _compare_kernels("mixing", on_gpu.cpu(), batch, tolerance)


# Warps and strips

_MAX_SIDE = 512  # of a larger image only the corner is compared
_WARP_SIZE = (37, 29)  # no multiple of the kernel's block


class _View(NamedTuple):
    name: str
    plan: Plan
    channels_last: bool = False
    tolerance: float = 0  # in levels of 255


@dataclass(frozen=True)
class Samples:
    """Images to prove a GPU on. `fetch` gives the bytes of rows, if the source has no file."""

    format: _core.TileFormat
    tile_size: tuple[int, int]
    source: _core.TileSource
    rows: NDArray[np.int64]
    fetch: Callable[[list[int]], Sequence[_core.Piece | None]] = lambda rows: ()

    @classmethod
    def made_up(cls, tile_size: tuple[int, int], codecs: Sequence[Codec]) -> Samples:
        """An image of each of these codecs, with a reduced level. Every other one is a portrait."""
        rng, encoder = np.random.default_rng(0), _core.Encoder(*tile_size, 27, "fast", cpu_kernel())
        sizes = [(171, 133) if number % 2 else (133, 171) for number in range(len(codecs))]
        transposed = [
            codec == Codec.H265 and number % 2 == 0 for number, codec in enumerate(codecs)
        ]
        images = []
        for (width, height), codec, turned in zip(sizes, codecs, transposed, strict=True):
            full = _core.halve(rng.integers(0, 256, (2 * height, 2 * width, 3), np.uint8))
            levels = [full, _core.halve(full)]
            if codec == Codec.H265:
                images.append(encoder.encode(levels, [turned] * len(levels)))
            else:
                images.append([_core.encode_lossless(level, *tile_size) for level in levels])
        data, lengths, crcs = zip(*(level for image in images for level in image), strict=True)
        tile_format = _core.TileFormat(encoder.parameter_sets, encoder.filler)
        source = _core.TileSource(
            _core.Piece(b"".join(data)),
            number=0,
            format=tile_format,
            offsets=np.cumsum([0, *map(len, data)], dtype=np.uint64)[:-1:2],
            sizes=np.array(sizes, np.int32),
            transposed=np.array(transposed),
            bounds=np.cumsum([0, *map(len, lengths)], dtype=np.uint32)[::2],
            lengths=np.concatenate(lengths),
            crcs=np.concatenate(crcs),
            codecs=np.array(codecs, np.uint8),
            levels=np.full(len(images), 2, np.uint8),
        )
        return cls(tile_format, tile_size, source, np.arange(len(images)))

    def only(self, rows: NDArray[np.int64]) -> Samples:
        """Those of these rows that are H.265; or made-up images, if there are none."""
        if len(rows := rows[self.source.codecs[rows] == Codec.H265]):
            return replace(self, rows=rows)
        return Samples.made_up(self.tile_size, [Codec.H265] * 8)

    def corners(self, rows: NDArray[np.int64]) -> NDArray[np.int32]:
        return np.minimum(self.source.sizes[rows], _MAX_SIDE)

    def rows_with(self, tiles: int) -> NDArray[np.int64]:
        """Images that have at least this many tiles together, whichever way they are stored."""
        # If there are too few, each lap has an order of its own, so that no strip repeats another.
        laps = np.tile(self.rows, (-(-tiles // len(self.rows)), 1))
        rows = np.random.default_rng(0).permuted(laps, axis=1).ravel()
        shapes = self.tile_size, self.tile_size[::-1]
        counts = np.min([np.ceil(self.corners(rows) / shape).prod(1) for shape in shapes], axis=0)
        return rows[: np.searchsorted(counts.cumsum(), tiles) + 1]

    def render(
        self,
        backend: _core.Backend,
        rows: NDArray[np.int64],
        views: Sequence[_View],
        index: int | None,
    ) -> tuple[list[Tensor], dict[int, str]]:
        """The views, made on that GPU or else on the CPU, and any damage."""
        outputs, requests = [], []
        for _, plan, channels_last, _ in views:
            width, height = plan.size.max(axis=0).tolist()  # smaller images are padded with fill
            shape = [len(rows) * 3 * height * width]
            if index is None:
                outputs.append(torch.zeros(shape, dtype=plan.dtype, device="cpu"))
            else:
                outputs.append(_cuda.empty(shape, plan.dtype, index).zero_())
            element, address = WARP_DTYPES.index(plan.dtype), outputs[-1].data_ptr()
            requests.append((plan, width, height, element, channels_last, address))
        # An ample store keeps the batch in one job, whose strips are then full.
        store_bytes = 4 * int((self.corners(rows) + 32).prod(axis=1).sum())
        pipeline = _core.Pipeline([self.format], backend, store_bytes, 0, 1, 0)
        sources, fetched = [self.source] * len(rows), self.fetch(rows.tolist())
        damage = pipeline.push(sources, rows, requests, outputs, fetched).pull()
        return [output.cpu() for output in outputs], damage or {}


def prove_warps(index: int, backend: _core.Backend) -> None:
    """Every kernel, on tiles of each codec and on both levels. The backend decodes on the CPU."""
    samples = Samples.made_up((64, 64), [Codec.H265] * 2 + [Codec.LOSSLESS])
    views = _every_kind_of_warp(samples.source.sizes)
    expected, _ = samples.render(_core.cpu_backend(0, "reference"), samples.rows, views, None)
    actual, _ = samples.render(backend, samples.rows, views, index)
    for view, ours, theirs in zip(views, actual, expected, strict=True):
        _compare_kernels(view.name, ours, theirs, view.tolerance)


def prove_strips(
    index: int, backend: _core.Backend, samples: Samples, strip_rows: int, strips: int
) -> None:
    """NVDEC, on that many different strips.

    H.265 decoding is bit-exact by its standard, so NVDEC must give the CPU's pixels to the last
    bit. A decoder that takes tall pictures badly need not report an error: it may show stale rows,
    or the picture before.
    """
    while True:
        rows = samples.rows_with(strips * -(-strip_rows // samples.tile_size[1]))
        views = [_decoded(samples.corners(rows))]
        (expected,), damage = samples.render(cpu_backend(0), rows, views, None)
        if not damage:
            break
        # Damage is for the loader to report, at its own batch.
        samples = samples.only(np.setdiff1d(samples.rows, rows[list(damage)]))
    (actual,), _ = samples.render(backend, rows, views, index)
    name = f"NVDEC failed the self-check at {strip_rows} rows: {{}} of the decoded pixels"
    _compare(name, actual, expected, 0, "WRONG_STRIP")


def _decoded(sizes: NDArray[np.int32]) -> _View:
    """Y, Cb and Cr as they were decoded. Chroma's weights are sixteenths, so no sum is rounded.

    float16 keeps eighths of a level, and a wrong sample moves some value by over half a level.
    """
    plan = Plan.identity(sizes)
    plan.filter[:], plan.colour[:], plan.dtype = Filter.NEAREST, np.eye(3, 4), torch.float16
    return _View("decoding", plan)


def _every_kind_of_warp(sizes: NDArray[np.int32]) -> list[_View]:
    def warp(dtype: torch.dtype, kind: Filter, lean: float, tolerance: float) -> _View:
        plan = Plan.identity(sizes)
        plan.size[:], plan.filter[:], plan.fill[:], plan.dtype = _WARP_SIZE, kind, (1, 2, 3), dtype
        plan.homography[:, :2] = np.array([[1, lean, 0], [-lean, 1, 0]])
        plan.homography[:, :2] *= (sizes / min(_WARP_SIZE))[:, :, None]
        plan.tint[::2] = plan.tint[::2, ::-1]  # swaps red and blue
        plan.homography[:, 2, 0] = lean / _WARP_SIZE[0]
        return _View(f"a {kind.name.lower()} warp to {dtype}", plan, lean > 0, tolerance)

    decoded = _decoded(sizes)
    decoded.plan.colour[-1] = Plan.identity(sizes).colour[-1]  # the lossless image is exact as RGB
    # Sums may be fused differently on a GPU, which can tip a value to the next of its type.
    return [
        decoded,
        warp(torch.float32, Filter.BILINEAR, 0, 0.05),
        warp(torch.bfloat16, Filter.BICUBIC, 0, 1),
        *(warp(torch.float32, kind, 0, 0.05) for kind in (Filter.LANCZOS, Filter.BOX, Filter.AREA)),
        warp(torch.float32, Filter.NEAREST, 0.2, 0.05),
        warp(torch.uint8, Filter.BILINEAR, 0.2, 1),
        warp(torch.float16, Filter.BICUBIC, 0.2, 0.125),
    ]
