"""Aspect-ratio buckets: which one an image belongs to, and the crop to a bucket's size."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from contextvars import ContextVar, copy_context
from dataclasses import KW_ONLY, dataclass
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from filmstrip._draws import Draws
from filmstrip._errors import ArgumentError
from filmstrip.transforms import _arguments as check
from filmstrip.transforms._arguments import Interpolation
from filmstrip.transforms._base import Transform
from filmstrip.transforms._crops import central_origins, random_origins
from filmstrip.transforms._tracing.matrices import Integers, pairs
from filmstrip.transforms._tracing.trace import Trace

Bucket = tuple[int, int]  # (height, width)
_Result = TypeVar("_Result")

_MAX_SIDE = 2**16
# Not an argument, since it must also reach a BucketCrop inside a `__getitem__` of the user's.
_bucket: ContextVar[Bucket | None] = ContextVar("bucket", default=None)


def in_bucket(
    bucket: Bucket | None, work: Callable[..., _Result], *args: Any, **kwargs: Any
) -> _Result:
    """Calls `work`, during which every BucketCrop crops to `bucket`."""
    if bucket is None:
        return work(*args, **kwargs)
    context = copy_context()
    context.run(_bucket.set, bucket)
    return context.run(work, *args, **kwargs)


def checked_buckets(sizes: object) -> tuple[Bucket, ...]:
    """In order of area, so that the order in which they were listed does not matter."""
    buckets: list[Bucket] = []
    for size in sizes if isinstance(sizes, Iterable) else ():
        height, width = check.integers("each (height, width) of sizes", size, (2,), 1)
        if max(height, width) > _MAX_SIDE:
            raise ArgumentError(f"sizes has {size!r}, and a side can be at most {_MAX_SIDE}")
        if (height, width) in buckets:
            raise ArgumentError(f"sizes has {(height, width)} twice")
        buckets.append((height, width))
    if not buckets:
        raise ArgumentError(f"sizes must be a list of (height, width), not {sizes!r:.80}")
    return tuple(sorted(buckets, key=lambda bucket: (bucket[0] * bucket[1], bucket)))


def nearest_buckets(sizes: NDArray[np.integer], buckets: Sequence[Bucket]) -> Integers:
    """For each (width, height), the place in `checked_buckets` of the nearest aspect ratio.

    Of equally near ones it takes the largest that needs no enlarging, or else the smallest.
    """
    packed = sizes[:, 0].astype(np.int64) << 32 | sizes[:, 1]
    distinct, places = np.unique(packed, return_inverse=True)
    widths, heights = distinct >> 32, distinct & 0xFFFFFFFF
    nearest, least = np.zeros(len(distinct), np.int64), np.full(len(distinct), np.inf)
    for number, (height, width) in enumerate(buckets):
        # Division is exactly rounded and logarithms are not, so all machines agree on ties.
        across, down = widths * height, heights * width
        distance = np.maximum(across, down) / np.minimum(across, down)
        covered = (widths >= width) & (heights >= height)
        nearest[(distance < least) | ((distance == least) & covered)] = number
        least = np.minimum(least, distance)
    return nearest[places]


@dataclass(eq=False)
class BucketCrop(Transform):
    """Resizes an image until it just covers its batch's bucket, and crops off what is left over.

    Args:
        sizes: the sampler's, for an image that does not come through `filmstrip.DataLoader`
            with a `BucketSampler`. Such an image goes to the nearest of them.
        random: crop at a random place, and not in the middle.
    """

    sizes: Sequence[Sequence[int]] | None = None
    _: KW_ONLY
    random: bool = False
    interpolation: Interpolation = "bilinear"
    antialias: bool | None = True

    def __post_init__(self) -> None:
        self.sizes = None if self.sizes is None else checked_buckets(self.sizes)
        check.filter_of(self.interpolation)

    def _trace(self, trace: Trace, draws: Draws) -> None:
        sizes = trace.sizes
        size = self._output_sizes(sizes) if len(sizes) else sizes
        covering = np.rint(sizes * (size / sizes).max(axis=1, keepdims=True)).astype(np.int64)
        trace.resize(covering, check.filter_of(self.interpolation), bool(self.antialias), None)
        slack = covering - size
        trace.crop(random_origins(slack, draws) if self.random else central_origins(slack), size)

    def _output_sizes(self, sizes: Integers) -> Integers:
        bucket, own = _bucket.get(), checked_buckets(self.sizes) if self.sizes else ()
        if bucket is not None:
            if own and bucket not in own:
                raise ArgumentError(f"the sampler's bucket {bucket} is not in BucketCrop's sizes")
            return pairs(bucket[1], bucket[0], len(sizes))
        if not own:
            raise ArgumentError(
                "BucketCrop() takes its size from the batch: use filmstrip.DataLoader with "
                "batch_sampler=filmstrip.BucketSampler(...), or give BucketCrop the same sizes"
            )
        return np.array(own, np.int64)[nearest_buckets(sizes, own)][:, ::-1]
