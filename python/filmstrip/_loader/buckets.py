"""The earlier home of `BucketSampler`, until its importers have moved."""

from filmstrip._loader.order.buckets import BucketSampler

__all__ = ["BucketSampler"]
