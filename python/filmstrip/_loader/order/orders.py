"""An `Order` is one batch before anything is read: its indices and the keys of its random draws."""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterator, Sized
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from filmstrip._draws import Draws, hash_integers
from filmstrip._loader.buckets import BucketBatch
from filmstrip._loader.windows import LazyOrder
from filmstrip.transforms._buckets import Bucket

# What draws are for. Saved states rely on these values, and on how keys are made below.
PLANNING, SAMPLE_CODE, TARGET_CODE, BATCH_CODE, REPLACING = (hash_integers(n) for n in range(5))


@dataclass(frozen=True)
class Order:
    number: int  # of the batch, in its epoch
    indices: Any  # as the sampler gave them
    keys: NDArray[np.uint64]
    bucket: Bucket | None = None

    def __len__(self) -> int:
        return len(self.keys)

    def draws(self, purpose: int) -> Draws:
        """The samples' random streams, which are independent for each purpose."""
        return Draws(self.keys ^ np.uint64(purpose))

    def seeds(self, purpose: int) -> list[int]:
        """A seed for each sample."""
        values: list[int] = self.draws(purpose).bits(1)[:, 0].tolist()
        return values


def make_orders(
    batches: Callable[[], Iterator[Any]], key: int, rank: int, ranks: int, first: int
) -> Iterator[Order]:
    """The orders of an epoch, from batch number `first` on."""
    end = 0
    for number, indices in enumerate(batches()):
        indices = indices if isinstance(indices, Sized) else list(indices)
        start, bucket = end, None
        if isinstance(indices, BucketBatch):
            start, bucket = indices.start, indices.bucket
        end = start + len(indices)
        if number >= first and end > start:
            keys = Draws.at(key, np.arange(start, end) * ranks + rank).keys
            if isinstance(indices, LazyOrder):
                indices = np.asarray(indices)
            # A batch sampler may refill the list or array that it has just given.
            own = indices.clone() if isinstance(indices, Tensor) else copy.copy(indices)
            yield Order(number, own, keys, bucket)


class OrderQueue:
    """The orders of one pass, by position from 0. Each is kept until its batch is delivered.

    Attributes:
        failure: what the sampler raised. It is read ahead, so the error waits for its turn.
        lost: whether Ctrl-C ended a sampler that cannot be run again.
    """

    def __init__(
        self, make: Callable[[int], Iterator[Order]], first: int, repeatable: bool
    ) -> None:
        self.failure: Exception | None = None
        self.lost = False
        self._make, self._first, self._repeatable = make, first, repeatable
        self._source = make(first)
        self._orders: dict[int, Order] = {}
        self._count = 0
        self._reading = self._ended = False

    def get(self, position: int) -> Order | None:
        """None after the last order."""
        while position >= self._count and not self._ended:
            self._read()
        return self._orders.get(position)

    def forget(self, position: int) -> None:
        self._orders.pop(position, None)

    def _read(self) -> None:
        if self._reading:  # the last read was interrupted, and that ends a generator
            if not self._repeatable:
                self.lost = self._ended = True
                return
            self._source = self._make(self._first)
        self._reading = True
        try:
            order = next(self._source, None)
        except Exception as error:
            order, self.failure = None, error
        if order is None:
            self._ended = True
        else:
            self._orders[self._count] = order
            self._count, self._first = self._count + 1, order.number + 1
        self._reading = False
