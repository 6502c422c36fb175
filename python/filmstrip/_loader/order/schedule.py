"""Which epoch comes next, and how far the present one has come."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

from filmstrip._draws import hash_integers
from filmstrip._errors import warn
from filmstrip._loader.order.orders import OrderQueue, make_orders
from filmstrip._loader.order.sampler_chain import SamplerChain
from filmstrip._loader.sampler import EpochCounter, process_group
from filmstrip._loader.windows import Windows


@dataclass
class Cursor:
    """How far a pass has come. It is the same on every rank."""

    epoch: int
    batches: int = 0  # delivered
    finished: bool = False
    generator: str | None = None  # the state of the sampler's own, for the pass to resume with
    windows: Windows | None = None


class Pass(NamedTuple):
    cursor: Cursor
    orders: OrderQueue
    length: int | None  # the batches in a whole epoch, if that is known
    worker_seed: int
    samplers: SamplerChain


class Schedule:
    """Turns a loader's samplers into passes, and keeps count across them."""

    def __init__(self, samplers: SamplerChain, start_iteration: int) -> None:
        self.iteration = start_iteration
        self.samplers = samplers
        self._cursor: Cursor | None = None
        self._resuming = False  # the cursor is from a saved state, and no pass has used it
        self._jump = start_iteration
        self._warned = False

    def set_epoch(self, epoch: int) -> None:
        self.samplers.set_epoch(epoch)
        if not self._resuming:
            self._cursor = None

    def position(self) -> Cursor:
        """Where a run that is resumed from now would take over."""
        self._take_jump()
        cursor, generator = self._cursor, self.samplers.generator_state()
        if cursor is None or self._has_left(cursor):
            return Cursor(self.samplers.upcoming_epoch(), generator=generator)
        if cursor.finished:
            return replace(cursor, generator=generator)
        if self._resuming:  # perhaps by `start_iteration`, which knows no windows
            return replace(cursor, windows=self.samplers.windows(cursor.epoch))
        return cursor

    def resume(self, cursor: Cursor, iteration: int) -> None:
        self.set_epoch(cursor.epoch + cursor.finished)
        self.samplers.set_generator_state(cursor.generator)
        self._cursor, self._resuming, self._jump, self.iteration = cursor, True, 0, iteration

    def take_over(self, other: Schedule) -> None:
        """Goes on from where the schedule of other samplers stands."""
        self.iteration, self._jump = other.iteration, other._jump
        self.set_epoch(other.samplers.upcoming_epoch())
        if other._resuming and other._cursor:
            self.resume(replace(other._cursor), other.iteration)

    def start_pass(self, seed: int) -> Pass:
        self._take_jump()
        samplers, epoch, last = self.samplers, self.samplers.upcoming_epoch(), self._cursor
        cursor = Cursor(epoch, generator=samplers.generator_state())
        if last is not None and last.epoch == epoch:
            if self._resuming:
                cursor = replace(last, generator=cursor.generator)
            elif last.finished and epoch == 0:
                self._warn_of_repeat()
        cursor.windows = samplers.windows(epoch)
        (rank, ranks), process_rank = samplers.ranks(), process_group()[0]
        self._cursor, self._resuming = cursor, False
        if cursor.finished:
            samplers.set_epoch(epoch + 1)
            orders = OrderQueue(lambda first: iter(()), 0, repeatable=True)
        else:
            key = hash_integers(seed, epoch, process_rank if samplers.ranks_unrelated else 0)
            batches, repeatable = samplers.start_epoch(key)
            make = partial(make_orders, batches, key, rank, ranks)
            orders = OrderQueue(make, cursor.batches, repeatable)
        worker_seed = hash_integers(seed, epoch, process_rank, rank)
        return Pass(cursor, orders, samplers.length, worker_seed, samplers)

    def _has_left(self, cursor: Cursor) -> bool:
        """Whether a call of the sampler's `set_epoch` has put an end to the cursor's pass."""
        keeper, ahead = self.samplers.epoch_keeper, self.samplers.upcoming_epoch() - cursor.epoch
        if self._resuming:
            return ahead not in (0, cursor.finished)
        if isinstance(keeper, EpochCounter) and not keeper._spent:
            return not (cursor.finished and ahead == 1)
        return ahead not in (0, 1)

    def _take_jump(self) -> None:
        """This waits until it is needed, as the length depends on the number of ranks."""
        if self._jump:
            chosen, length = self.samplers.upcoming_epoch(), self.samplers.length
            epoch, batches = divmod(self._jump, length) if length else (0, self._jump)
            self.samplers.skip_epochs(epoch)
            self.resume(Cursor(epoch, batches, False, self.samplers.generator_state()), self._jump)
            if chosen:
                self.set_epoch(chosen)

    def _warn_of_repeat(self) -> None:
        keeper = self.samplers.epoch_keeper
        forgotten = not isinstance(keeper, EpochCounter) and getattr(keeper, "shuffle", False)
        if forgotten and not self._warned:
            self._warned = True
            warn(
                f"the {type(keeper).__name__} is still at epoch 0, so this pass repeats the last "
                "one, augmentations included: call set_epoch, or use filmstrip.Sampler"
            )
