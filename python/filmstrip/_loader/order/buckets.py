"""`BucketSampler`: batches of images of like aspect ratio."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch.utils.data

from filmstrip._buckets import Bucket, checked_buckets, nearest_buckets
from filmstrip._draws import Draws, hash_integers
from filmstrip._errors import ArgumentError, WarnOnce, check_integer, counted
from filmstrip._loader.catalog import Catalog
from filmstrip._loader.columns import Integers
from filmstrip._loader.order.samplers import Sampler

_CHUNK = 2**20


class BucketBatch(list[int]):
    """One rank's indices of one step.

    Attributes:
        start: the position in the rank's epoch that its draws are counted from. Short batches
            count as whole ones, so that their padding cannot shift the draws of later steps.
    """

    bucket: Bucket
    start: int


class _Steps(NamedTuple):
    """An epoch's batches over all ranks, as stretches of the images sorted by bucket."""

    buckets: Integers
    starts: Integers
    lengths: Integers


class BucketSampler(torch.utils.data.Sampler[list[int]]):
    """A batch sampler whose batches each hold images of like aspect ratio.

    `transforms.BucketCrop` gives them their bucket's size. In each step all ranks have the same
    bucket: a step is `batch_size` times the ranks of its images, dealt out to them in turn.

    Args:
        dataset: a filmstrip.Dataset, or a Subset or ConcatDataset of them.
        batch_size: on each rank.
        sizes: the (height, width) of each bucket.
        drop_last: leave out the images that do not fill a bucket's last step.
        pad: make the ranks equal in a bucket's last step, by repeating some of its images. With
            neither, each image comes exactly once, and some ranks may have fewer batches.
        shuffle, seed, num_replicas, rank: as in `Sampler`.
    """

    __module__ = "filmstrip"

    def __init__(
        self,
        dataset: Any,
        batch_size: int,
        sizes: Sequence[Sequence[int]],
        shuffle: bool = True,
        seed: int = 0,
        drop_last: bool = False,
        pad: bool = True,
        num_replicas: int | None = None,
        rank: int | None = None,
    ) -> None:
        self.batch_size = check_integer("batch_size", batch_size, 1)
        self.sizes = checked_buckets(sizes)
        self.drop_last = drop_last
        # The sampler keeps the epoch and the rank, where the loader and frameworks look for them.
        self.sampler = Sampler(
            dataset, shuffle, seed, pad=pad or drop_last, num_replicas=num_replicas, rank=rank
        )
        self._buckets = _assign(dataset, self.sizes)
        self._warn = WarnOnce()

    def __setstate__(self, state: dict[str, Any]) -> None:
        """Fills in what the pickles of earlier releases lack."""
        vars(self).update({"_warn": WarnOnce()} | state)

    def set_epoch(self, epoch: int) -> None:
        """Chooses the epoch of the next pass."""
        self.sampler.set_epoch(epoch)

    @property
    def counts(self) -> dict[Bucket, int]:
        """How many images each bucket has."""
        counts = np.bincount(self._buckets, minlength=len(self.sizes))
        return dict(zip(self.sizes, counts.tolist(), strict=True))

    def __len__(self) -> int:
        lengths = self._steps().lengths
        return len(lengths) if self.sampler.pad else int((lengths > self.sampler.rank).sum())

    def __iter__(self) -> Iterator[list[int]]:
        # As a generator it starts at the first `next`: Lightning calls `set_epoch` after `iter`.
        yield from self._start_epoch()()

    def _start_epoch(self) -> Callable[[], Iterator[BucketBatch]]:
        """Gives a function for the epoch's batches, which can be called again."""
        self._buckets = _assign(self.sampler.dataset, self.sizes)  # a Subset may have changed
        if self.drop_last:
            self._warn_of_small_buckets()
        return partial(self._batches, self._buckets, self._steps(), self.sampler._start_epoch())

    def _steps(self) -> _Steps:
        counts = np.array(list(self.counts.values()))
        whole = self.batch_size * self.sampler.num_replicas
        steps = counts // whole if self.drop_last else -(-counts // whole)
        buckets = np.repeat(np.arange(len(counts)), steps)
        before = (np.arange(len(buckets)) - (steps.cumsum() - steps)[buckets]) * whole
        starts = (counts.cumsum() - counts)[buckets] + before
        return _Steps(buckets, starts, np.minimum(counts[buckets] - before, whole))

    def _batches(self, buckets: Integers, steps: _Steps, epoch: int) -> Iterator[BucketBatch]:
        sampler, rank, ranks = self.sampler, self.sampler.rank, self.sampler.num_replicas
        order = np.asarray(sampler._dealt(epoch, range(len(buckets))))
        positions = np.argsort(buckets[order], kind="stable")
        # A step comes when one of its images would. Always the first would put rare buckets early.
        draws = Draws.at(hash_integers(sampler.seed, epoch), np.arange(len(steps.starts)))
        turns = positions[steps.starts + (draws.integers(steps.lengths) if sampler.shuffle else 0)]
        # Without padding the shortest steps come last, so a rank that they miss just ends early.
        sequence = np.argsort(turns) if sampler.pad else np.lexsort((turns, -steps.lengths))
        for number, step in enumerate(sequence):
            start, length = steps.starts[step], steps.lengths[step]
            places = np.arange(rank, length + -length % ranks if sampler.pad else length, ranks)
            if batch := BucketBatch(order[positions[start + places % length]].tolist()):
                batch.bucket = self.sizes[steps.buckets[step]]
                batch.start = number * self.batch_size
                yield batch

    def _warn_of_small_buckets(self) -> None:
        whole = self.batch_size * self.sampler.num_replicas
        if small := {size: count for size, count in self.counts.items() if 0 < count < whole}:
            self._warn(
                f"drop_last leaves {counted(sum(small.values()), 'image')} out of every epoch, as "
                f"these buckets cannot fill a step of {whole}: {', '.join(map(str, small))}. "
                "Take them out of sizes, and their images go to the next nearest"
            )


def _assign(dataset: Any, sizes: Sequence[Bucket]) -> Integers:
    """Each image's place in `sizes`, in as few bytes as hold it."""
    catalog = Catalog(dataset)
    if catalog.foreign:
        raise ArgumentError(
            f"BucketSampler cannot tell the sizes of a {catalog.foreign}'s images: give it the "
            "filmstrip.Dataset that has the same images at the same indices"
        )
    buckets = np.empty(len(catalog), np.min_scalar_type(len(sizes)))
    for start in range(0, len(buckets), _CHUNK):
        images = catalog.images(np.arange(start, min(start + _CHUNK, len(buckets))))
        buckets[start : start + _CHUNK] = nearest_buckets(images.sizes(), sizes)
    return buckets
