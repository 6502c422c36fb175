"""Proves a GPU against the CPU, on images of the archive, before a loader trusts it.

H.265 decoding is bit-exact by its standard, so NVDEC must give the CPU's pixels to the last bit.
A decoder that takes tall pictures badly need not report an error: it may show stale rows, or the
picture before. Nor does one that is read out of turn, which shows the last strip that its surface
held. So different strips of the full height are compared, until surfaces have been used again.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from filmstrip import _core, _cuda
from filmstrip._archive import Archive
from filmstrip._archive.kinds import TILES
from filmstrip._archive.remote.streaming import StreamedArchive, fetch_rows
from filmstrip._errors import DeviceError
from filmstrip._native import open_pipeline
from filmstrip._plan import WARP_DTYPES, Filter, Plan

_CANDIDATES = 256
_MAX_SIDE = 512  # of a larger image only the corner is compared
_REUSED_SURFACES = 2
_WARP_TILES = 12
_WARP_SIZE = (45, 37)  # no multiple of the kernel's block


@dataclass(frozen=True)
class _View:
    name: str
    plan: Plan
    channels_last: bool = False
    tolerance: float = 0  # in levels of 255

    @property
    def size(self) -> tuple[int, int]:
        """Smaller images are padded with fill."""
        width, height = self.plan.size.max(axis=0).tolist()
        return width, height

    def host_output(self) -> Tensor:
        return torch.empty(
            len(self.plan) * 3 * math.prod(self.size), dtype=self.plan.dtype, device="cpu"
        )


class SelfCheck:
    """Each check raises a DeviceError that says what differed, or which call failed."""

    def __init__(self, stream: _cuda.SideStream, archive: Archive) -> None:
        self._stream, self._archive = stream, archive
        count = min(len(archive), _CANDIDATES)
        within = count if isinstance(archive, StreamedArchive) else len(archive)  # few blocks
        self._candidates = np.random.default_rng(0).choice(within, count, replace=False)

    def warp(self, backend: _core.Backend) -> None:
        """The CUDA kernels, given a backend that decodes on the CPU."""
        if fault := self._compare(backend, _WARP_TILES, _every_kind_of_warp):
            raise DeviceError(f"the CUDA kernels failed the self-check: {fault}", code="WRONG_WARP")

    def strips(
        self, device: _core.Device, backend: _core.Backend, rows: int, decoders: int = 1
    ) -> None:
        """NVDEC, given a backend with that many decoders for strips of `rows`."""
        strips = decoders * (device.nvdec_surfaces(self._archive.tiles, rows) + _REUSED_SURFACES)
        tiles = strips * -(-rows // self._archive.header.tile_format.height)
        if fault := self._compare(backend, tiles, lambda sizes: [_decoded(sizes)]):
            message = f"NVDEC failed the self-check at {rows} rows: {fault}"
            raise DeviceError(message, code="WRONG_STRIP")

    def _compare(
        self,
        backend: _core.Backend,
        tiles: int,
        make_views: Callable[[NDArray[np.int32]], Sequence[_View]],
    ) -> str | None:
        """Says what differs, if anything does."""
        reference = _core.cpu_backend(0, "reference")
        while True:
            rows = self._rows_with(tiles)
            views = make_views(self._corners(rows))
            expected = [view.host_output() for view in views]
            if not (damage := self._render(reference, rows, views, expected)):
                break
            self._pass_over(rows, damage)

        with self._stream.active():
            outputs = [self._stream.empty(one.shape, one.dtype).zero_() for one in expected]
            self._render(backend, rows, views, outputs)
            actual = [output.cpu() for output in outputs]
        for view, ours, theirs in zip(views, actual, expected, strict=True):
            if torch.equal(ours, theirs):
                continue
            apart = (ours.float() - theirs.float()).abs()
            if wrong := int((~(apart <= view.tolerance)).sum()):
                return (
                    f"{wrong:,} of {apart.numel():,} values of the {view.name} "
                    f"differ from the CPU's, by up to {float(apart.max()):.3g}"
                )
        return None

    def _corners(self, rows: NDArray[np.int64]) -> NDArray[np.int32]:
        return np.minimum(self._archive.sizes[rows], _MAX_SIDE)

    def _rows_with(self, tiles: int) -> NDArray[np.int64]:
        """Images that have at least this many tiles together, whichever way they are stored."""
        # If there are too few, each lap has an order of its own, so that no strip repeats another.
        laps = np.tile(self._candidates, (-(-tiles // len(self._candidates)), 1))
        rows = np.random.default_rng(0).permuted(laps, axis=1).ravel()
        tile = self._archive.header.tile_format
        shapes = (tile.width, tile.height), (tile.height, tile.width)
        counts = np.min([np.ceil(self._corners(rows) / shape).prod(1) for shape in shapes], axis=0)
        return rows[: np.searchsorted(counts.cumsum(), tiles) + 1]

    def _pass_over(self, rows: NDArray[np.int64], damage: dict[int, str]) -> None:
        """Damage is for the loader to report, at its own batch, unless there is nothing else."""
        self._candidates = self._candidates[~np.isin(self._candidates, rows[list(damage)])]
        if not len(self._candidates):
            sample, cause = damage.popitem()
            raise self._archive.damaged_image(int(rows[sample]), cause)

    def _render(
        self,
        backend: _core.Backend,
        rows: NDArray[np.int64],
        views: Sequence[_View],
        outputs: Sequence[Tensor],
    ) -> dict[int, str] | None:
        requests = [
            (
                view.plan,
                *view.size,
                WARP_DTYPES.index(view.plan.dtype),
                view.channels_last,
                output.data_ptr(),
            )
            for view, output in zip(views, outputs, strict=True)
        ]
        # An ample store keeps the batch in one job, whose strips are then full.
        pipeline = open_pipeline([self._archive], backend, batch_size=4 * len(rows))
        fetched = fetch_rows([(self._archive, row) for row in rows.tolist()], TILES)
        return pipeline.push(
            [self._archive.tiles] * len(rows), rows, requests, outputs, fetched
        ).pull()


def _decoded(sizes: NDArray[np.int32]) -> _View:
    """Y, Cb and Cr as they were decoded. Chroma's weights are sixteenths, so no sum is rounded.

    float16 keeps eighths of a level, and a wrong sample moves some value by over half a level.
    """
    plan = Plan.identity(sizes)
    plan.filter[:], plan.colour[:], plan.dtype = Filter.NEAREST, np.eye(3, 4), torch.float16
    return _View("decoded pixels", plan)


def _every_kind_of_warp(sizes: NDArray[np.int32]) -> list[_View]:
    def warp(dtype: torch.dtype, kind: Filter, lean: float, tolerance: float) -> _View:
        plan = Plan.identity(sizes)
        plan.size[:], plan.filter[:], plan.fill[:], plan.dtype = _WARP_SIZE, kind, (1, 2, 3), dtype
        plan.homography[:, :2] = np.array([[1, lean, 0], [-lean, 1, 0]])
        plan.homography[:, :2] *= (sizes / _WARP_SIZE)[:, :, None]
        plan.homography[:, 2, 0] = lean / _WARP_SIZE[0]
        return _View(f"{kind.name.lower()} warp to {dtype}", plan, lean > 0, tolerance)

    # Sums may be fused differently on a GPU, which can tip a value to the next of its type.
    return [
        _decoded(sizes),
        warp(torch.float32, Filter.BILINEAR, 0, 0.05),
        warp(torch.float16, Filter.BICUBIC, 0.2, 0.125),
        warp(torch.bfloat16, Filter.BICUBIC, 0, 1),
        warp(torch.uint8, Filter.BILINEAR, 0.2, 1),
        warp(torch.float32, Filter.NEAREST, 0.2, 0.05),
    ]
