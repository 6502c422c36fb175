"""Aspect-ratio buckets: which one an image belongs to, and the crop to a bucket's size."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass

import numpy as np

from filmstrip._buckets import Bucket, checked_buckets, current_bucket, in_bucket, nearest_buckets
from filmstrip._draws import Draws
from filmstrip._errors import ArgumentError
from filmstrip.transforms import _arguments as check
from filmstrip.transforms._arguments import Interpolation
from filmstrip.transforms._base import Transform
from filmstrip.transforms._crops import central_origins, random_origins
from filmstrip.transforms._tracing.matrices import Integers, pairs
from filmstrip.transforms._tracing.trace import Trace

__all__ = ["Bucket", "BucketCrop", "checked_buckets", "in_bucket", "nearest_buckets"]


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
        bucket, own = current_bucket.get(), checked_buckets(self.sizes) if self.sizes else ()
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
