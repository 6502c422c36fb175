"""The epoch: which one comes next, how far the present one has come, and the orders of a pass."""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterator, Sized
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from torch import Tensor

from filmstrip._draws import Draws, hash_integers
from filmstrip._errors import WarnOnce
from filmstrip._loader.batch import Order
from filmstrip._loader.order.buckets import BucketBatch
from filmstrip._loader.order.chain import SamplerChain
from filmstrip._loader.order.samplers import EpochCounter, process_group
from filmstrip._loader.streaming.windows import LazyOrder, Windows


@dataclass
class Cursor:
    """How far a pass has come. It is the same on every rank."""

    epoch: int
    batches: int = 0  # delivered
    finished: bool = False
    generator: str | None = None  # the state of the sampler's own, for the pass to resume with
    windows: Windows | None = None
    repeats: int = 0  # the passes just before this one that had the same epoch
    stuck: bool = False  # one of those was whole, so the script does not move the epoch


class Saved(NamedTuple):
    """What a state says of its run."""

    seed: int
    iteration: int
    cursor: Cursor
    knows_windows: bool  # if so, a cursor without windows means a shuffle without any


class Schedule:
    """Turns a loader's samplers into passes, and keeps count across them.

    The epoch is the sampler's, since scripts and frameworks set it there. For samplers that keep
    none, the schedule counts it. If the epoch has not moved since the last pass, the order is the
    same but the draws are new, as under torch's loader, unless `set_epoch` asked for that pass.
    """

    def __init__(self, samplers: SamplerChain, start_iteration: int) -> None:
        self.iteration = start_iteration
        self.samplers = samplers
        self._counter = EpochCounter()
        self._cursor: Cursor | None = None  # of the latest pass
        self._resuming = False  # the cursor is from a saved state, and no pass has used it
        self._jump = start_iteration
        self._warn = WarnOnce()

    def set_epoch(self, epoch: int) -> None:
        self.samplers.set_epoch(epoch)
        self._counter.set_epoch(epoch)
        if not self._resuming:
            self._cursor = None

    def position(self) -> Cursor:
        """Where a run that is resumed from now would take over."""
        self._take_jump()
        cursor, generator = self._cursor, self.samplers.generator_state()
        if cursor is None or not self._still_holds(cursor):
            epoch = self._upcoming_epoch()
            return Cursor(epoch, generator=generator, windows=self.samplers.windows(epoch))
        if cursor.finished:
            return replace(cursor, generator=generator)
        if self._resuming:  # perhaps by `start_iteration`, which knows no windows
            return replace(cursor, windows=self.samplers.windows(cursor.epoch))
        return cursor

    def load(self, saved: Saved) -> None:
        """Makes the next pass go on from a saved state, in its order."""
        cursor = saved.cursor
        self.samplers.reseed(saved.seed)
        if saved.knows_windows:
            has_begun = cursor.batches > 0 and not cursor.finished
            self.samplers.keep_windows(cursor.epoch + cursor.finished, has_begun, cursor.windows)
        self.resume(cursor, saved.iteration)

    def resume(self, cursor: Cursor, iteration: int) -> None:
        """Makes the next pass go on from a cursor."""
        stays = cursor.finished and cursor.stuck
        self.set_epoch(cursor.epoch + 1 if cursor.finished and not stays else cursor.epoch)
        self.samplers.set_generator_state(cursor.generator)
        self._cursor, self._resuming, self._jump, self.iteration = cursor, not stays, 0, iteration

    def skip(self, batches: int) -> None:
        """Makes the next pass start after so many batches of its epoch."""
        epoch, generator = self._upcoming_epoch(), self.samplers.generator_state()
        iteration = epoch * len(self.samplers) + batches
        self.samplers.skip_batches(batches)
        self.resume(Cursor(epoch, batches, generator=generator), iteration)

    def take_over(self, other: Schedule) -> None:
        """Goes on from where the schedule of other samplers stands."""
        self.iteration, self._jump = other.iteration, other._jump
        self.set_epoch(other._upcoming_epoch())
        if other._resuming and other._cursor:
            self.resume(replace(other._cursor), other.iteration)

    def start_pass(self, seed: int) -> Pass:
        self._take_jump()
        samplers, epoch, last = self.samplers, self._upcoming_epoch(), self._cursor
        cursor = Cursor(epoch, generator=samplers.generator_state())
        if last is not None and last.epoch == epoch:
            if self._resuming:
                cursor = replace(last, generator=cursor.generator)
            elif not isinstance(self._keeper, EpochCounter):  # ours moves unless it is told to stay
                cursor.repeats, cursor.stuck = last.repeats + 1, last.finished or last.stuck
                if last.finished and epoch == 0:
                    self._warn_of_repeat()
        cursor.windows = samplers.windows(epoch)
        self._cursor, self._resuming = cursor, False
        if cursor.finished:  # its epoch was chosen again after a resume, and has nothing left
            samplers.set_epoch(epoch + 1)
            self._counter.set_epoch(epoch + 1)
        else:
            self._counter._start_epoch()
        return Pass(cursor, samplers, seed)

    @property
    def _keeper(self) -> Any:
        """The one object whose epoch is the loader's."""
        keeper = self.samplers.epoch_keeper
        return self._counter if keeper is None else keeper

    def _upcoming_epoch(self) -> int:
        keeper = self._keeper
        return keeper._upcoming_epoch() if isinstance(keeper, EpochCounter) else int(keeper.epoch)

    def _still_holds(self, cursor: Cursor) -> bool:
        """Whether the cursor is where the loader stands, though the sampler's epoch may be set."""
        ahead = self._upcoming_epoch() - cursor.epoch
        if cursor.finished and ahead == 1:  # that epoch would have come next anyway
            return True
        if self._resuming:
            return ahead == 0
        if isinstance(self._keeper, EpochCounter) and not self._keeper._spent:
            return False
        return ahead in (0, 1)  # a sampler may count its epoch as it starts

    def _take_jump(self) -> None:
        """Applies `start_iteration`. That waits, as the length depends on the number of ranks."""
        if self._jump:
            chosen, length = self._upcoming_epoch(), self.samplers.length
            epoch, batches = divmod(self._jump, length) if length else (0, self._jump)
            self.samplers.skip_epochs(epoch)
            self.samplers.skip_batches(batches)
            self.resume(Cursor(epoch, batches, False, self.samplers.generator_state()), self._jump)
            if chosen:
                self.set_epoch(chosen)

    def _warn_of_repeat(self) -> None:
        keeper = self._keeper
        if getattr(keeper, "shuffle", False):
            self._warn(
                f"the {type(keeper).__name__} is still at epoch 0, so this pass repeats the last "
                "one's order: call set_epoch, or use filmstrip.Sampler"
            )


class Pass:
    """The orders of one pass, by position from 0. Each is kept until its batch is delivered.

    Making one starts the samplers' epoch. Saved states rely on how the keys are made here.

    Attributes:
        length: the batches in a whole epoch, if that is known.
        failure: what the sampler raised. It is read ahead, so the error waits for its turn.
        lost: whether Ctrl-C ended a sampler that cannot be run again.
    """

    def __init__(self, cursor: Cursor, samplers: SamplerChain, seed: int) -> None:
        self.cursor, self.length = cursor, samplers.length
        self.sampling = samplers.sampling(cursor.windows)
        (rank, ranks), process = samplers.ranks(), process_group()[0]
        repeats = [cursor.repeats] if cursor.repeats else []
        self.worker_seed = hash_integers(seed, cursor.epoch, process, rank, *repeats)
        key = hash_integers(
            seed, cursor.epoch, process if samplers.ranks_unrelated else 0, *repeats
        )
        batches, self._repeatable = (list, True) if cursor.finished else samplers.start_epoch(key)
        self.failure: Exception | None = None
        self.lost = False
        self._orders_from = partial(_make_orders, batches, key, rank, ranks)
        self._next_number, self._source = cursor.batches, self._orders_from(cursor.batches)
        self._orders: dict[int, Order] = {}
        self._count = 0
        self._reading = self._ended = False

    def order_at(self, position: int) -> Order | None:
        """The order at a position, or None after the last."""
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
            self._source = self._orders_from(self._next_number)
        self._reading = True
        try:
            order = next(self._source, None)
        except Exception as error:
            order, self.failure = None, error
        if order is None:
            self._ended = True
        else:
            self._orders[self._count] = order
            self._count, self._next_number = self._count + 1, order.number + 1
        self._reading = False


def _make_orders(
    batches: Callable[[], Any], key: int, rank: int, ranks: int, first: int
) -> Iterator[Order]:
    """The orders of an epoch, from batch number `first` on."""
    end, earlier = 0, ()
    for number, indices in enumerate(batches()):
        indices = indices if isinstance(indices, Sized) else list(indices)
        start, bucket = end, None
        if isinstance(indices, BucketBatch):
            start, bucket = indices.start, indices.bucket
        end = start + len(indices)
        if number >= first - 1 and end > start:
            if isinstance(indices, LazyOrder):
                indices = np.asarray(indices)
            # A batch sampler may refill the list or array that it has just given.
            own: Any = indices.clone() if isinstance(indices, Tensor) else copy.copy(indices)
            if number >= first:
                keys = Draws.at(key, np.arange(start, end) * ranks + rank).keys
                yield Order(number, own, keys, bucket, earlier)
            earlier = own
