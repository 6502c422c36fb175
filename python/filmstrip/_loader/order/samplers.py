"""The samplers whose order is a function of their epoch: `Sampler`, `Shuffle` and `Share`."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sized
from functools import cache, partial
from typing import Any

import numpy as np
import torch.distributed
from numpy.typing import NDArray
from torch.utils.data import DistributedSampler, RandomSampler

from filmstrip._draws import hash_integers
from filmstrip._errors import ArgumentError, check_integer
from filmstrip._loader.catalog import Catalog
from filmstrip._loader.columns import Integers
from filmstrip._loader.streaming.windows import (
    Blocks,
    LazyOrder,
    WindowedPermutation,
    Windows,
    default_window,
)
from filmstrip._loader.threads import Seeder, with_seeder

Indices = NDArray[np.integer] | LazyOrder

SEED_RANGE = (-(2**63), 2**64 - 1)
_CHUNK = 4096


def process_group() -> tuple[int, int]:
    """This process's rank and the number of ranks, as they stand now."""
    if torch.distributed.is_available() and torch.distributed.is_initialized():
        return torch.distributed.get_rank(), torch.distributed.get_world_size()
    return 0, 1


def _permutation(count: int, seed: int | None, number: int) -> NDArray[np.integer]:
    """One run through the images, shuffled unless the seed is None."""
    order: NDArray[Any] = np.arange(count, dtype=np.int32 if count < 2**31 else np.int64)
    if seed is not None:
        # Unlike Generator's, RandomState's output is frozen, as saved loader states need.
        np.random.RandomState(divmod(hash_integers(seed, number), 2**32)).shuffle(order)
    return order


class EpochCounter:
    """An epoch that moves on by itself, with each pass."""

    epoch: int = 0
    _spent = False  # a pass has used `epoch`

    def set_epoch(self, epoch: int) -> None:
        """Chooses the epoch of the next pass."""
        self.epoch = check_integer("epoch", epoch, 0)
        self._spent = False

    def _upcoming_epoch(self) -> int:
        return self.epoch + self._spent

    def _start_epoch(self) -> int:
        self.epoch, self._spent = self._upcoming_epoch(), True
        return self.epoch


class EpochSampler(EpochCounter):
    """A sampler whose order is a function of its epoch."""

    def __iter__(self) -> Iterator[int]:
        # As a generator it starts at the first `next`: Lightning calls `set_epoch` after `iter`.
        order = self._order(self._start_epoch())
        for start in range(0, len(order), _CHUNK):
            yield from np.asarray(order[start : start + _CHUNK]).tolist()

    def _order(self, epoch: int) -> Indices:
        raise NotImplementedError


class ShufflingSampler(EpochSampler):
    """A sampler that shuffles within a window if it was given one, or its dataset is streamed."""

    dataset: Any
    shuffle = True
    window: int | None = None
    length: int | None = None
    _shared_by = 1  # the ranks that a `Share` deals its order out to
    _saved: Windows | None = None  # those of the state that it resumed from
    _saved_epoch: int | None = None  # the epoch that must end with them
    _skips_batches = False  # it resumes within an epoch, without a state
    _has_started = False

    def _windows(self, epoch: int) -> Windows | None:
        if self._saved_epoch is not None and (epoch == self._saved_epoch or self.length):
            return self._saved
        if not self.shuffle or not len(self.dataset):
            return None
        catalog, ranks = Catalog(self.dataset), getattr(self, "num_replicas", 1) * self._shared_by
        resuming = not self._has_started and (self._skips_batches or self._starts_midway(epoch))
        size = self.window or default_window(
            catalog.archives, catalog.placement, ranks, self._saved, resuming
        )
        self._has_started = True
        return Windows.of(min(size, len(self.dataset)), ranks) if size else None

    def _resume(self, epoch: int, has_begun: bool, windows: Windows | None) -> None:
        """Makes a run through the images end in the order that it began in, under any budget."""
        self._saved = windows
        self._saved_epoch = epoch if has_begun or self._starts_midway(epoch) else None

    def _starts_midway(self, epoch: int) -> bool:
        """Whether an epoch starts within a run through the images, as it may under `length`."""
        return bool(self.length and epoch * self.length % len(self.dataset))

    def _windowed(self, windows: Windows, seed: int) -> Callable[[int], WindowedPermutation]:
        """Gives each run through the images, by its number."""
        blocks = Blocks.of(Catalog(self.dataset).placement(), windows.block_rows)
        return cache(lambda run: WindowedPermutation(blocks, windows, hash_integers(seed, run)))


class Shuffle(ShufflingSampler, RandomSampler):
    """The sampler behind `shuffle=True`. Frameworks see a `RandomSampler`, and so they shard it."""

    def __init__(self, data_source: Sized, seed: int) -> None:
        RandomSampler.__init__(self, data_source)
        self.dataset, self.seed = data_source, seed

    def __setstate__(self, state: dict[str, Any]) -> None:
        """Fills in what the pickles of earlier releases lack."""
        vars(self).update(state, dataset=state["data_source"])

    def _order(self, epoch: int) -> Indices:
        seed = self.seed
        if self.generator is not None:  # Accelerate sets one, to make the ranks agree
            seed = int(torch.randint(2**63 - 1, (), generator=self.generator))
        if windows := self._windows(epoch):
            return LazyOrder(self._windowed(windows, seed)(epoch), len(self.data_source))
        return _permutation(len(self.data_source), seed, epoch)


class Sampler(ShufflingSampler, DistributedSampler[int]):
    """A `DistributedSampler` that also works in one process, and advances its own epoch.

    An epoch is one global order, the same for any number of ranks, dealt out to them in turn.

    Args:
        dataset: anything that has a length.
        shuffle: whether to shuffle, anew for each run through the dataset.
        seed: of the order. It must be the same on every rank.
        drop_last: make the ranks equal by leaving out the last few samples.
        pad: make the ranks equal by repeating the first few. With neither, each image comes
            exactly once, as evaluation needs, and some ranks may have one sample more.
        length: the samples in an epoch, over all ranks. Epochs then take consecutive stretches
            of an endless stream of runs through the dataset.
        num_replicas, rank: by default those of `torch.distributed`, looked up when needed.
        window: shuffle blocks of neighbouring images, and then mix within this many, counted
            over all ranks. A streamed dataset has one by default, which fits its budget. The
            order is then the same for 1, 2, 3, 4, 6 or 12 ranks, but not for every number.
    """

    __module__ = "filmstrip"

    def __init__(
        self,
        dataset: Any,
        shuffle: bool = True,
        seed: int = 0,
        drop_last: bool = False,
        pad: bool = True,
        length: int | None = None,
        num_replicas: int | None = None,
        rank: int | None = None,
        window: int | None = None,
    ) -> None:
        if not isinstance(dataset, Sized):
            raise ArgumentError(f"Sampler needs a dataset that has a length, not {dataset!r}")
        self.dataset = dataset
        self.shuffle = shuffle
        self.seed = check_integer("seed", seed, *SEED_RANGE)
        self.drop_last = drop_last
        self.pad = pad
        self.length = None if length is None else check_integer("length", length, 1)
        if length and not len(dataset):
            raise ArgumentError(f"cannot draw length={length} samples from an empty dataset")
        if num_replicas is not None:
            num_replicas = check_integer("num_replicas", num_replicas, 1)
        if rank is not None:
            rank = check_integer("rank", rank, 0, num_replicas and num_replicas - 1)
        self._num_replicas, self._rank = num_replicas, rank
        self.window = None if window is None else check_integer("window", window, 1)
        if self.window and not shuffle:
            raise ArgumentError(f"window={window} is a way to shuffle, so it needs shuffle=True")

    @property
    def num_replicas(self) -> int:  # type: ignore[override]
        """The number of ranks."""
        return self._num_replicas or process_group()[1]

    @property
    def rank(self) -> int:  # type: ignore[override]
        """The rank whose samples this sampler gives."""
        rank, ranks = process_group()
        if self._rank is None and self.num_replicas > ranks:
            raise ArgumentError(
                f"num_replicas is {self.num_replicas}, but torch.distributed has {ranks} "
                "running: give rank as well, or call init_process_group first"
            )
        rank = rank if self._rank is None else self._rank
        if self._num_replicas == 1:
            return 0
        return check_integer("rank", rank, 0, self.num_replicas - 1)

    @property
    def total_size(self) -> int:  # type: ignore[override]
        """The samples in an epoch, over all ranks."""
        size = self.length or len(self.dataset)
        if self.drop_last:
            return size - size % self.num_replicas
        return size + -size % self.num_replicas if self.pad else size

    @property
    def num_samples(self) -> int:  # type: ignore[override]
        """This rank's samples in an epoch."""
        return len(range(self.rank, self.total_size, self.num_replicas))

    def __len__(self) -> int:
        return self.num_samples

    def _order(self, epoch: int) -> Indices:
        return self._dealt(epoch, range(self.rank, self.total_size, self.num_replicas))

    def _dealt(self, epoch: int, positions: range) -> Indices:
        """These positions of the global order, which starts again after its end."""
        count = len(self.dataset)
        if not count:
            return _permutation(0, None, 0)
        size = self.length or count
        first, offset = divmod(epoch * size, count)
        if windows := self._windows(epoch):
            run = self._windowed(windows, self.seed)

            def at(own: Integers) -> Integers:
                numbers, found = np.divmod(
                    offset + (positions.start + own * positions.step) % size, count
                )
                for number in np.unique(numbers).tolist():
                    found[numbers == number] = run(first + number)(found[numbers == number])
                return found

            return LazyOrder(at, len(positions))
        seed = self.seed if self.shuffle else None
        runs = [_permutation(count, seed, first + n) for n in range(-(-(offset + size) // count))]
        order = np.resize(np.concatenate(runs)[offset : offset + size], positions.stop)
        return order[positions.start :: positions.step]


class Share(EpochSampler, DistributedSampler[int]):
    """One rank's part of any sampler's order, dealt out a batch at a time, as Accelerate does.

    The ranks' batches of one step, side by side, are a stretch of the source's order.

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
        source = self.source
        if isinstance(source, EpochSampler):
            order = source._order(epoch)
        else:
            order = _listed(source, self.seed, epoch)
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


@with_seeder
def _listed(seed_with: Seeder, sampler: Any, seed: int, epoch: int) -> Integers:
    """Any sampler's order in an epoch, the same on every rank."""
    seed_with(hash_integers(seed, epoch))
    if hasattr(sampler, "set_epoch"):
        sampler.set_epoch(epoch)
    return np.fromiter(sampler, np.int64)
