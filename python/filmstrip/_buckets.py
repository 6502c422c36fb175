"""Aspect-ratio buckets, which `BucketSampler` groups images by and `BucketCrop` crops them to."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from contextvars import ContextVar, copy_context
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from filmstrip._errors import ArgumentError, check_integer

Bucket = tuple[int, int]  # (height, width)
_Result = TypeVar("_Result")

_MAX_SIDE = 2**16
# Not an argument, since it must also reach a BucketCrop inside a `__getitem__` of the user's.
current_bucket: ContextVar[Bucket | None] = ContextVar("bucket", default=None)


def in_bucket(
    bucket: Bucket | None, work: Callable[..., _Result], *args: Any, **kwargs: Any
) -> _Result:
    """Calls `work`, during which every BucketCrop crops to `bucket`."""
    if bucket is None:
        return work(*args, **kwargs)
    context = copy_context()
    context.run(current_bucket.set, bucket)
    return context.run(work, *args, **kwargs)


def checked_buckets(sizes: object) -> tuple[Bucket, ...]:
    """The buckets in order of area, so that the order in which they were listed does not matter."""
    name, buckets = "each (height, width) of sizes", list[Bucket]()
    for size in sizes if isinstance(sizes, Iterable) else ():
        if np.shape(size) != (2,):
            raise ArgumentError(f"{name} takes 2 values, not {size!r}")
        height, width = (check_integer(name, side, 1) for side in np.array(size, object).tolist())
        if max(height, width) > _MAX_SIDE:
            raise ArgumentError(f"sizes has {size!r}, and a side can be at most {_MAX_SIDE}")
        if (height, width) in buckets:
            raise ArgumentError(f"sizes has {(height, width)} twice")
        buckets.append((height, width))
    if not buckets:
        raise ArgumentError(f"sizes must be a list of (height, width), not {sizes!r:.80}")
    return tuple(sorted(buckets, key=lambda bucket: (bucket[0] * bucket[1], bucket)))


def nearest_buckets(sizes: NDArray[np.integer], buckets: Sequence[Bucket]) -> NDArray[np.int64]:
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
