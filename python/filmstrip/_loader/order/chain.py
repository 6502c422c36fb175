"""`SamplerChain` drives a loader's samplers: filmstrip's, torch's or the user's."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
import torch
from torch.utils.data import (
    BatchSampler,
    DistributedSampler,
    RandomSampler,
    SequentialSampler,
    SubsetRandomSampler,
    WeightedRandomSampler,
)

from filmstrip._loader.order.buckets import BucketSampler
from filmstrip._loader.order.samplers import (
    EpochSampler,
    Sampler,
    Share,
    Shuffle,
    ShufflingSampler,
    process_group,
)
from filmstrip._loader.streaming.read_ahead import Sampling
from filmstrip._loader.streaming.windows import Windows
from filmstrip._loader.threads import Seeder, rng_states, with_seeder

_STOCK = (Sampler, Shuffle, DistributedSampler, RandomSampler, SequentialSampler)
_WITHOUT_GLOBAL_DRAWS = {*_STOCK, BatchSampler, list, range, tuple} - {RandomSampler}


class SamplerChain:
    """A loader's samplers, each wrapping the next, seen as one."""

    def __init__(self, sampler: Any, batch_sampler: Any) -> None:
        self._batched = batch_sampler is not None
        # A loader that is given a batch sampler has a dummy `sampler`.
        self._chain = [batch_sampler if self._batched else sampler]
        while (inner := getattr(self._chain[-1], "sampler", None)) is not None:
            if any(inner is each for each in self._chain):  # as in `self.sampler = self`
                break
            self._chain.append(inner)

    def __len__(self) -> int:
        return len(self._chain[0])

    def find(self, kind: type[Any]) -> Any:
        return next((each for each in self._chain if isinstance(each, kind)), None)

    @property
    def exact(self) -> bool:
        """Whether each image must come at most once."""
        sampler = self.find(Sampler)
        return sampler is not None and not sampler.pad

    @property
    def is_stock(self) -> bool:
        """Whether the samplers are known ones, which heed no feedback from training."""
        *outer, sampler = self._chain
        sampler = sampler.source if type(sampler) is Share else sampler
        return type(sampler) in _STOCK and {*map(type, outer)} <= {BatchSampler, BucketSampler}

    def may_give_any(self, count: int) -> bool:
        """Whether this rank may get any index of a dataset of this length, in some epoch."""
        if not self.is_stock:
            return False
        origin = self.origin
        source: Any = (
            origin.dataset if isinstance(origin, DistributedSampler) else origin.data_source
        )
        fixed_share = self.ranks()[1] > 1 and not self._shuffles
        return len(source) == count and not fixed_share

    def sampling(self, windows: Windows | None) -> Sampling:
        """What streaming needs to know of a pass that has these windows."""
        return Sampling(windows, self.ranks()[1], self._shuffles, self.is_stock)

    def windows(self, epoch: int) -> Windows | None:
        return self.origin._windows(epoch) if isinstance(self.origin, ShufflingSampler) else None

    def keep_windows(self, epoch: int, has_begun: bool, windows: Windows | None) -> None:
        """Passes on a saved state's windows, and the epoch that comes next."""
        if isinstance(self.origin, ShufflingSampler):
            self.origin._resume(epoch, has_begun, windows)

    def skip_batches(self, batches: int) -> None:
        """Tells of a resume that goes by a count of batches, and so knows no windows."""
        if isinstance(self.origin, ShufflingSampler):
            self.origin._skips_batches = batches > 0

    @property
    def length(self) -> int | None:
        """The batches in a pass, if that is known."""
        try:
            return len(self)
        except (TypeError, NotImplementedError):
            return None

    def ranks(self) -> tuple[int, int]:
        """The rank and number of ranks that a `DistributedSampler` deals samples out by."""
        sampler = self.find(DistributedSampler)
        return (0, 1) if sampler is None else (int(sampler.rank), int(sampler.num_replicas))

    @property
    def ranks_unrelated(self) -> bool:
        """Whether there are several ranks, and no `DistributedSampler` to say how they differ."""
        return process_group()[1] > 1 and self.find(DistributedSampler) is None

    @property
    def epoch_keeper(self) -> Any:
        """The outermost sampler that has an epoch to read and set, if any does."""
        keepers = (each for each in self._chain if hasattr(each, "set_epoch"))
        counting = (each for each in keepers if hasattr(getattr(each, "epoch", None), "__index__"))
        return next(counting, None)

    def set_epoch(self, epoch: int) -> None:
        for sampler in self._chain:
            if hasattr(sampler, "set_epoch"):
                sampler.set_epoch(epoch)

    def reseed(self, seed: int) -> None:
        """Passes the loader's seed on to the samplers that go by it."""
        for sampler in (self._chain[-1], self.origin):
            if isinstance(sampler, Shuffle | Share):
                sampler.seed = seed

    def generator_state(self) -> str | None:
        """The state of the sampler's own generator, if it has one."""
        generator = self._generator
        return None if generator is None else generator.get_state().numpy().tobytes().hex()

    def set_generator_state(self, state: str | None) -> None:
        if state is not None and self._generator is not None:
            self._generator.set_state(torch.tensor(list(bytes.fromhex(state)), device="cpu").byte())

    def skip_epochs(self, count: int) -> None:
        """A sampler's own generator can only reach an epoch by way of those before it."""
        for _ in range(0 if self._generator is None else count):
            for _ in self._chain[-1]:
                pass

    def start_epoch(self, seed: int) -> tuple[Callable[[], Iterator[Any]], bool]:
        """Gives a function for the indices of each batch, and whether it can be called again."""
        outer, sampler = self._chain[0], self._chain[-1]
        if self._batched and type(outer) is BucketSampler:
            return outer._start_epoch(), True
        # An order that is one array spares a Python loop over the samples.
        if self._batched and type(outer) is BatchSampler and len(self._chain) == 2:
            if type(sampler).__iter__ is EpochSampler.__iter__:
                order = partial(sampler._order, sampler._start_epoch())
                return partial(_slices, order, outer), self._generator is None
            if type(sampler) is SequentialSampler:
                return partial(_slices, partial(np.arange, len(sampler)), outer), True
        torchs_own = all(type(each).__module__.startswith("torch.") for each in self._chain)
        may_shard = self.ranks_unrelated and not torchs_own  # counting on one seed for all ranks
        if may_shard or all(type(each) in _WITHOUT_GLOBAL_DRAWS for each in self._chain):
            return self._iterate, False
        return partial(_with_own_generators, self._iterate(), seed), False

    @property
    def origin(self) -> Any:
        """The sampler that makes the order, which the others only batch or share out."""
        innermost = self._chain[-1]
        return innermost.source if isinstance(innermost, Share) else innermost

    @property
    def _shuffles(self) -> bool:
        """Whether the order is shuffled, as far as the kind of sampler tells."""
        kinds = RandomSampler | SubsetRandomSampler | WeightedRandomSampler
        return isinstance(self.origin, kinds) or getattr(self.origin, "shuffle", None) is True

    @property
    def _generator(self) -> torch.Generator | None:
        generator = getattr(self._chain[-1], "generator", None)
        return generator if isinstance(generator, torch.Generator) else None

    def _iterate(self) -> Iterator[Any]:
        outer = self._chain[0]
        # A generator, because Lightning's batch sampler starts again at each `iter`.
        batches = (each if self._batched else [each] for each in outer)
        if length := self.length:
            # Samplers draw, or count an epoch, as they run out. That must have happened by the
            # last batch, after which a loop may save its state without asking for another.
            yield from itertools.islice(batches, length - 1)
            yield from list(itertools.islice(batches, 2))
        yield from batches


def _with_own_generators(items: Iterator[Any], seed: Any) -> Iterator[Any]:
    """Runs an iterator as if it alone used the global generators, and they had this seed."""

    @with_seeder
    def step(seed_with: Seeder) -> list[Any]:
        nonlocal seed
        seed_with(seed)
        taken, seed = list(itertools.islice(items, 1)), rng_states()
        return taken

    while taken := step():
        yield taken[0]


def _slices(make_order: Callable[[], Any], batches: BatchSampler) -> Iterator[Any]:
    order, size = make_order(), batches.batch_size
    return (order[at : at + size] for at in range(0, len(batches) * size, size))
