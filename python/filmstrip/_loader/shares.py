"""`Share`: one rank's part of any sampler's order, dealt out a batch at a time."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray
from torch.utils.data import DistributedSampler

from filmstrip._draws import hash_integers
from filmstrip._loader.concurrency.generators import Seeder, borrowing
from filmstrip._loader.sampler import EpochSampler, Indices, ShufflingSampler
from filmstrip._loader.windows import Integers, LazyOrder


class Share(EpochSampler, DistributedSampler[int]):
    """The ranks' batches of one step, side by side, are a stretch of the source's order.

    Args:
        source: a sampler of the whole dataset. The global generators are seeded alike for it.
        end: what becomes of a last step that is short. "pad" fills it from the start of the
            order, "drop" leaves it out, and with "keep" some ranks get less.
    """

    def __init__(
        self, source: Any, batch_size: int, rank: int, ranks: int, seed: int, end: str
    ) -> None:
        self.source, self.batch_size, self.end = source, batch_size, end
        self.rank, self.num_replicas, self.seed = rank, ranks, seed
        if isinstance(source, ShufflingSampler):
            source._shared_by = ranks

    def __len__(self) -> int:
        steps, left = divmod(len(self.source), self.batch_size * self.num_replicas)
        kept = min(max(left - self.rank * self.batch_size, 0), self.batch_size)
        last = {"pad": self.batch_size * (left > 0), "drop": 0, "keep": kept}
        return steps * self.batch_size + last[self.end]

    def _order(self, epoch: int) -> Indices:
        def listed(seed_with: Seeder) -> NDArray[np.integer]:
            seed_with(hash_integers(self.seed, epoch))
            getattr(self.source, "set_epoch", int)(epoch)
            return np.fromiter(self.source, np.int64)

        source = self.source
        order = source._order(epoch) if isinstance(source, EpochSampler) else borrowing(listed)
        if isinstance(order, LazyOrder):
            return LazyOrder(partial(self._in_turn, order), len(self))
        return order.take(self._positions(np.arange(len(self))), mode="wrap")

    def _positions(self, own: Integers) -> Integers:
        step, place = np.divmod(own, self.batch_size)
        return np.asarray((step * self.num_replicas + self.rank) * self.batch_size + place)

    def _in_turn(self, order: LazyOrder, own: Integers) -> Integers:
        """Whole steps of a windowed order are dealt a sample at a time, to keep lanes on ranks."""
        whole = own // self.batch_size < len(order) // (self.batch_size * self.num_replicas)
        positions = np.where(whole, own * self.num_replicas + self.rank, self._positions(own))
        return order.at(positions % len(order))
