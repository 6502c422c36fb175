"""Loaders that Accelerate knows as its own, and that keep the fast path."""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterator
from typing import Any

import accelerate
from accelerate.data_loader import BatchSamplerShard
from accelerate.state import GradientState
from accelerate.utils import broadcast_object_list
from torch.utils.data import BatchSampler, DistributedSampler

from filmstrip._errors import ArgumentError, check_integer
from filmstrip._loader.iterator import Stats
from filmstrip._loader.loader import DataLoader
from filmstrip._loader.order.chain import SamplerChain
from filmstrip._loader.order.samplers import Sampler, Share, Shuffle
from filmstrip._loader.order.schedule import Schedule
from filmstrip.integrations import _require

__all__ = ["prepare", "skip_first_batches"]

_require(accelerate)


class PreparedLoader(DataLoader):
    """A loader that tells Accelerate's `GradientState` when its last batch has come."""

    _is_accelerate_prepared = True
    use_stateful_dataloader = True  # so that `save_state` and `load_state` include it
    end_of_dataloader = False
    remainder = -1  # the real samples in the last step of all ranks, if it is padded
    total_batch_size: int | None = None
    _skip = 0
    _adapt: Callable[[Any], Any] | None = None  # changes each batch, for a framework on top

    def __iter__(self) -> Iterator[Any]:  # type: ignore[override]
        schedule, state = self._schedule, GradientState()
        if self._skip:
            schedule.skip(self._skip)
        self.end_of_dataloader, self._skip = False, 0
        state._add_dataloader(self)
        try:
            for batch in super().__iter__():
                self.end_of_dataloader = schedule.position().finished
                yield self._adapt(batch) if self._adapt else batch
        finally:
            if self in state.dataloader_references:
                state._remove_dataloader(self)


def prepare(accelerator: Any, loader: DataLoader) -> DataLoader:
    """In place of `accelerator.prepare(loader)`. It returns a new loader.

    Like Accelerate's own, that one gives this rank's share of the batches, on its device. All ranks
    must call it, and they then share the first one's seed.
    """
    if not isinstance(loader, DataLoader):
        raise ArgumentError(f"prepare takes a filmstrip.DataLoader, not {loader!r:.80}")
    if isinstance(loader, PreparedLoader):
        return loader
    layout = getattr(accelerator, "parallelism_config", None)
    if accelerator.dispatch_batches or getattr(layout, "non_data_parallel_size", 1) > 1:
        raise ArgumentError(
            "each process loads batches of its own, so prepare takes neither dispatch_batches nor "
            "tensor or context parallelism: give the loader a filmstrip.Sampler with the rank and "
            "num_replicas of the data-parallel group, and leave it unprepared"
        )
    prepared = object.__new__(_prepared_class(type(loader)))
    vars(prepared).update(loader.__getstate__(), _stats=Stats())
    if loader.device is None and accelerator.device_placement:
        prepared.device = accelerator.device
    prepared.total_batch_size = loader.batch_size
    if accelerator.num_processes > 1:
        (prepared.seed,) = broadcast_object_list([loader.seed])
        _share_out(prepared, accelerator)
    prepared._schedule = Schedule(SamplerChain(prepared.sampler, prepared.batch_sampler), 0)
    prepared._schedule.take_over(loader._schedule)
    accelerator.prepare_data_loader(prepared)  # which only notes it
    return prepared


def _prepared_class(kind: type) -> type[PreparedLoader]:
    """The class of a prepared loader, which keeps the methods of the user's subclass."""
    if kind is DataLoader:
        return PreparedLoader
    return type(f"Prepared{kind.__name__}", (PreparedLoader, kind), {})


def _share_out(loader: PreparedLoader, accelerator: Any) -> None:
    """Gives the loader samplers for this rank's share, unless its own make one."""
    rank, ranks = accelerator.process_index, accelerator.num_processes
    source: Any = copy.copy(loader.sampler)
    size = loader.batch_size
    if size and type(source) in (Sampler, DistributedSampler) and not source.drop_last:
        source = _undivided(source)
    elif loader._schedule.samplers.find(DistributedSampler) is not None:
        return
    if size is None:  # the user's own batches, dealt out whole
        if loader.batch_sampler is None:
            raise ArgumentError("prepare needs a loader with a batch_size or a batch_sampler")
        settings = accelerator.split_batches, accelerator.even_batches
        vars(loader)["batch_sampler"] = BatchSamplerShard(
            loader.batch_sampler, ranks, rank, *settings
        )
        return
    if accelerator.split_batches:
        size, odd = divmod(size, ranks)
        if odd:
            raise ArgumentError(f"split_batches needs a batch_size that is a multiple of {ranks}")
    if isinstance(source, Shuffle):
        source.seed = loader.seed
    end = "drop" if loader.drop_last else "pad" if accelerator.even_batches else "keep"
    share = Share(source, size, rank, ranks, loader.seed, end)
    vars(loader).update(
        sampler=share, batch_size=size, batch_sampler=BatchSampler(share, size, False)
    )
    loader.total_batch_size = size * ranks
    loader.remainder = len(share.source) % (size * ranks) if end == "pad" else -1


def _undivided(sampler: Any) -> Any:
    """The same order in one piece, which `Share` pads as `gather_for_metrics` expects."""
    if type(sampler) is DistributedSampler:
        return DistributedSampler(sampler.dataset, 1, 0, sampler.shuffle, sampler.seed)
    sampler._num_replicas, sampler._rank = 1, 0
    return sampler


def skip_first_batches(loader: DataLoader, num_batches: int = 0) -> DataLoader:
    """Makes a prepared loader's next pass start at that batch, without reading those before it."""
    if not isinstance(loader, PreparedLoader):
        raise ArgumentError("skip_first_batches takes a loader that `prepare` has returned")
    loader._skip = check_integer("num_batches", num_batches, 0, len(loader))
    return loader
