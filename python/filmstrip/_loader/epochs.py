"""Which samples come next and with which random draws: epochs, positions and resuming."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Iterator, Sized
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch.utils.data import BatchSampler, DistributedSampler, SequentialSampler

from filmstrip._draws import Draws, hash_integers
from filmstrip._errors import warn
from filmstrip._loader.sampler import EpochSampler, Sampler, process_group


@dataclass(frozen=True)
class Order:
    """One batch, before anything is read."""

    number: int  # in its epoch
    indices: Any  # as the sampler gave them
    keys: NDArray[np.uint64]

    def __len__(self) -> int:
        return len(self.keys)

    def draws(self, purpose: int) -> Draws:
        """The samples' random streams, which are independent for each purpose."""
        return Draws(self.keys ^ np.uint64(purpose))


PLANNING, SAMPLE_CODE, TARGET_CODE, BATCH_CODE, REPLACING = (hash_integers(n) for n in range(5))


@dataclass
class Cursor:
    """How far a pass has come. It is the same on every rank."""

    epoch: int
    batches: int = 0  # delivered
    finished: bool = False
    generator: str | None = None  # the state of the sampler's own generator when the pass began


class Schedule:
    """Turns a loader's samplers into passes, and keeps count across them."""

    def __init__(self, sampler: Any, batch_sampler: Any, start_iteration: int) -> None:
        self._batch_sampler = batch_sampler
        # The samplers from the outside in. One that is given a batch sampler has a dummy `sampler`.
        self._chain = [sampler] if batch_sampler is None else [batch_sampler]
        while (inner := getattr(self._chain[-1], "sampler", None)) is not None:
            self._chain.append(inner)
        self._epoch = 0  # of the next pass, where no sampler keeps one
        self._cursor: Cursor | None = None
        self._resuming = False
        self._jump = self.iteration = start_iteration
        self._warned = False

    def find(self, kind: type[Any]) -> Any:
        return next((each for each in self._chain if isinstance(each, kind)), None)

    @property
    def exact(self) -> bool:
        """Whether each image must come at most once."""
        sampler = self.find(Sampler)
        return sampler is not None and not sampler.pad

    def ranks(self) -> tuple[int, int]:
        """The rank and number of ranks that the sampler shards by."""
        sampler = self.find(DistributedSampler)
        return (0, 1) if sampler is None else (sampler.rank, sampler.num_replicas)

    def set_epoch(self, epoch: int) -> None:
        self._epoch = epoch
        for sampler in self._chain:
            if hasattr(sampler, "set_epoch"):
                sampler.set_epoch(epoch)
        if not self._resuming:
            self._cursor = None

    def position(self) -> Cursor:
        """Where a run that is resumed from now would take over."""
        self._take_jump()
        cursor, upcoming = self._cursor, self._upcoming_epoch()
        if cursor is None or upcoming - cursor.epoch not in (0, 1):
            return Cursor(upcoming, generator=self._generator_state())
        if cursor.finished and not self._resuming:
            return replace(cursor, generator=self._generator_state())
        return cursor

    def resume(self, cursor: Cursor, iteration: int) -> None:
        self.set_epoch(cursor.epoch + cursor.finished)
        self._cursor, self._resuming, self._jump, self.iteration = cursor, True, 0, iteration
        if cursor.generator is not None and (generator := self._generator()) is not None:
            generator.set_state(torch.tensor(list(bytes.fromhex(cursor.generator))).byte())

    def start_pass(self, seed: int) -> tuple[Cursor, Iterator[Order]]:
        self._take_jump()
        epoch, last = self._upcoming_epoch(), self._cursor
        cursor = Cursor(epoch, generator=self._generator_state())
        if last is not None and last.epoch == epoch:
            if self._resuming:
                cursor = replace(last, generator=cursor.generator)
            elif last.finished and epoch == 0:
                self._warn_of_repeat()
        self._cursor, self._resuming, self._epoch = cursor, False, epoch + 1
        if cursor.finished:
            self.set_epoch(epoch + 1)
            self._cursor = cursor
            return cursor, iter(())

        rank, ranks = self.ranks()
        other_rank = process_group()[0] if self.find(DistributedSampler) is None else 0
        key = hash_integers(seed, epoch, other_rank)
        return cursor, _orders(self._batches(key), cursor.batches, key, rank, ranks)

    def delivered(self, cursor: Cursor, order: Order) -> None:
        """Lightning stops at `len()`, so the last batch must end the pass."""
        cursor.batches = order.number + 1
        cursor.finished = isinstance(self._chain[0], Sized) and cursor.batches >= self._length()
        self.iteration += 1

    def _length(self) -> float:
        try:
            return len(self._chain[0])
        except (TypeError, NotImplementedError):  # a batch sampler around an endless one
            return float("inf")

    def _take_jump(self) -> None:
        """This waits until it is needed, as the length depends on the number of ranks."""
        if self._jump:
            chosen = self._upcoming_epoch()
            epoch, batches = divmod(self._jump, self._length() or 1)
            self.resume(Cursor(int(epoch), int(batches)), self._jump)
            if chosen:
                self.set_epoch(chosen)

    def _upcoming_epoch(self) -> int:
        for sampler in self._chain:
            if isinstance(sampler, EpochSampler):
                return sampler._upcoming_epoch()
            if isinstance(epoch := getattr(sampler, "epoch", None), int):
                return epoch
        return self._epoch

    def _generator(self) -> torch.Generator | None:
        generator = getattr(self._chain[-1], "generator", None)
        return generator if isinstance(generator, torch.Generator) else None

    def _generator_state(self) -> str | None:
        generator = self._generator()
        return None if generator is None else generator.get_state().numpy().tobytes().hex()

    def _batches(self, key: int) -> Iterable[Any]:
        sampler, outer = self._chain[-1], self._batch_sampler
        if type(outer) is BatchSampler and outer.sampler is sampler:
            whole: Any = None  # the order as one array, which spares a Python loop over samples
            if type(sampler).__iter__ is EpochSampler.__iter__:
                whole = sampler._start_pass()
            elif type(sampler) is SequentialSampler:
                whole = np.arange(len(sampler))
            if whole is not None:
                size = outer.batch_size
                return (whole[at : at + size] for at in range(0, len(outer) * size, size))

        # torch's random samplers draw from the global generator unless they have one. Lending them
        # one for their first draw makes their order follow the seed and epoch, so it can resume.
        lend = not isinstance(sampler, EpochSampler) and getattr(sampler, "generator", 0) is None
        if lend:
            sampler.generator = torch.Generator().manual_seed(key)
        try:
            batches = iter(outer) if outer is not None else ([index] for index in self._chain[0])
            return itertools.chain(list(itertools.islice(batches, 1)), batches)
        finally:
            if lend:
                sampler.generator = None

    def _warn_of_repeat(self) -> None:
        sampler = self.find(DistributedSampler)
        if sampler and sampler.shuffle and not isinstance(sampler, Sampler) and not self._warned:
            self._warned = True
            warn(
                "the DistributedSampler is still at epoch 0, so this pass repeats the last one, "
                "augmentations included: call set_epoch, or use filmstrip.Sampler"
            )


def _orders(batches: Iterable[Any], skip: int, key: int, rank: int, ranks: int) -> Iterator[Order]:
    end = 0
    for number, indices in enumerate(batches):
        indices = indices if isinstance(indices, Sized) else list(indices)
        start, end = end, end + len(indices)
        if number >= skip and end > start:
            yield Order(number, indices, Draws.at(key, np.arange(start, end) * ranks + rank).keys)
