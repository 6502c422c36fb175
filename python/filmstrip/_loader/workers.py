"""Runs the user's own code in torch's worker processes."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import torch
import torch.utils.data

from filmstrip._archive import Archive
from filmstrip._errors import Error
from filmstrip._loader import assembly
from filmstrip._loader.backend import Engine, Wishes, start_on_cpu
from filmstrip._loader.dataset import in_own_worker
from filmstrip._loader.epochs import Order
from filmstrip._loader.recipe import Recipe
from filmstrip._loader.rendering import Rendering


class Made(NamedTuple):
    """What a worker makes of an order."""

    order: Order  # as mended
    value: Any
    skipped: list[str]
    bytes_read: int = 0


@dataclass(frozen=True)
class Initializer:
    """`worker_init_fn` with its arguments, of which there is an entry for each worker."""

    function: Callable[..., None] | None
    args: Sequence[Sequence[Any]] | None
    kwargs: Sequence[Mapping[str, Any]] | None

    def __call__(self, worker_id: int) -> None:
        if self.function is not None:
            entry = max(worker_id, 0)
            args = self.args[entry] if self.args else ()
            self.function(worker_id, *args, **(self.kwargs[entry] if self.kwargs else {}))


class _Work(torch.utils.data.Dataset[Made | Error]):
    """A dataset whose indices are orders."""

    def __init__(self, recipe: Recipe, wishes: Wishes, initialize: Initializer) -> None:
        self._recipe = recipe
        self._wishes = replace(wishes, threads=0, cache_bytes=0)
        self._initialize = initialize
        self._engine: Engine | None = None

    def __getitem__(self, order: Order) -> Made | Error:
        try:
            return self._make(order)
        except Error as error:  # torch would bury the message in a traceback
            return error

    def _make(self, order: Order) -> Made:
        recipe = self._recipe
        if recipe.catalog is None:
            return Made(*assembly.wrapper_batch(recipe, order))
        if not recipe.unplanned:
            return Made(order, assembly.stored_targets(recipe, order), [])
        engine = self._start(recipe.catalog.archives)
        before = engine.pipeline.stats()["bytes_read"]
        rendered = Rendering(engine, recipe, order).finish()
        batch = assembly.coded_batch(recipe, rendered) if rendered.pieces else None
        read = int(engine.pipeline.stats()["bytes_read"] - before)
        return Made(rendered.order, batch, rendered.skipped, read)

    def _start(self, archives: Sequence[Archive]) -> Engine:
        self._engine = self._engine or start_on_cpu(archives, self._wishes, "in a worker")
        return self._engine


def _start_worker(worker_id: int) -> None:
    in_own_worker.set()
    info: Any = torch.utils.data.get_worker_info()
    work = info.dataset
    object.__setattr__(info, "dataset", work._recipe.dataset)  # as the user's code expects
    work._initialize(worker_id)


def _unchanged(value: Any) -> Any:
    return value


class _Orders:
    """The inner loader's sampler. Each pass sets `source`."""

    source: Iterator[Order] = iter(())

    def __iter__(self) -> Iterator[Order]:
        return self.source


class Workers:
    """`options` go to torch's DataLoader. With `persistent_workers`, it serves pass after pass."""

    def __init__(
        self, recipe: Recipe, wishes: Wishes, initialize: Initializer, **options: Any
    ) -> None:
        self._orders = _Orders()
        self._generator = torch.Generator()
        self._loader = torch.utils.data.DataLoader(
            _Work(replace(recipe, batch_transform=None), wishes, initialize),
            batch_size=None,
            sampler=self._orders,
            collate_fn=_unchanged,
            worker_init_fn=_start_worker,
            generator=self._generator,
            **options,
        )

    def start(self, orders: Iterator[Order], seed: int) -> Iterator[Made | Error]:
        """torch seeds `random`, NumPy and itself in each new worker from `seed` and its id."""
        self._orders.source = orders
        self._generator.manual_seed(seed)
        return iter(self._loader)


def take(results: Iterator[Made | Error]) -> Made:
    try:
        made = next(results)
    except RuntimeError as error:
        if str(error).startswith("DataLoader timed out"):
            raise TimeoutError(str(error)) from None
        raise
    if isinstance(made, Error):
        raise made
    return made
