"""What a loader starts at its first batch and keeps from epoch to epoch."""

from __future__ import annotations

import itertools
import os
from collections.abc import Iterator
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from filmstrip._draws import hash_integers
from filmstrip._errors import ArgumentError
from filmstrip._loader import assembly, backend, options
from filmstrip._loader.catalog import Catalog, find_wrapper
from filmstrip._loader.epochs import Order, Schedule
from filmstrip._loader.feeds import Feed, NativeFeed, PythonFeed, Results
from filmstrip._loader.passes import Started, Warnings
from filmstrip._loader.piece import WARPED_COLUMNS, Piece
from filmstrip._loader.recipe import Recipe
from filmstrip._loader.sampler import process_group
from filmstrip._loader.seeding import borrowed_generators, seed_everything
from filmstrip._loader.transfer import Courier, choose_device
from filmstrip._loader.workers import Initializer, Made, Workers

if TYPE_CHECKING:
    from filmstrip._loader.loader import DataLoader


class Runtime:
    """It holds no reference to the loader, so its threads end when the loader is dropped."""

    def __init__(self, loader: DataLoader, warnings: Warnings) -> None:
        self.process = os.getpid()
        self._dataset = loader.dataset
        self._copy = loader._copy
        self._device = loader.device
        self._wishes = options.wishes(loader)
        self._warnings = warnings
        self._engines: dict[bool, backend.Engine] = {}
        self._idle_workers: dict[object, Workers] = {}

    @cached_property
    def catalog(self) -> Catalog | None:
        return None if find_wrapper(self._dataset) else Catalog(self._dataset, self._copy)

    @cached_property
    def courier(self) -> Courier:
        return Courier(choose_device(self._device))

    def describe(self, recipe: Recipe) -> backend.Backend:
        if recipe.catalog is None:
            return backend.Backend("cpu", "cpu", self._why_per_sample(recipe))
        return self._engine(recipe).backend

    def counters(self) -> Iterator[dict[str, float]]:
        return (engine.pipeline.stats() for engine in self._engines.values())

    def start_pass(self, loader: DataLoader, schedule: Schedule) -> Started:
        recipe = options.recipe(loader, self.catalog, exact=schedule.exact)
        per_sample = recipe.catalog is None or bool(recipe.unplanned)
        if per_sample:
            why = self._why_per_sample(recipe)
            if self._wishes.decoder == "nvdec":
                raise ArgumentError(f"decoder='nvdec' cannot be used, because {why}")
            advice = "" if loader.num_workers else ": num_workers would spread that over processes"
            self._warnings.give(why + advice)
        in_workers = per_sample and loader.num_workers > 0
        engine = None if recipe.catalog is None or in_workers else self._engine(recipe)
        courier = self.courier

        cursor, orders = schedule.start_pass(loader.seed)
        seed = (
            hash_integers(loader.seed, cursor.epoch, process_group()[0], schedule.ranks()[0]) >> 2
        )
        initialize = Initializer(
            loader.worker_init_fn, loader.worker_init_args, loader.worker_init_kwargs
        )
        if not loader.num_workers and loader.worker_init_fn is not None:
            with borrowed_generators():
                seed_everything(seed)
                initialize(-1)

        results: Results | None = None
        kept: dict[object, Workers] = {}
        target_code = recipe.has_target_code and recipe.columns[0] not in WARPED_COLUMNS
        if loader.num_workers and (per_sample or target_code):
            key = options.fingerprint_of_code(loader)
            workers = self._idle_workers.pop(key, None) or Workers(
                recipe, self._wishes, initialize, **options.for_workers(loader)
            )
            self._idle_workers.clear()
            kept = {key: workers} if loader.persistent_workers else {}
            orders, theirs = (orders, orders) if per_sample else itertools.tee(orders)
            results = workers.start(theirs, seed)

        feed: Feed
        if engine is None:
            feed = PythonFeed(
                recipe, courier, results if in_workers else _in_process(recipe, orders)
            )
        else:
            feed = NativeFeed(
                recipe,
                courier,
                engine,
                orders,
                targets=results,
                depth=loader.multibuffering,
                timeout=loader.timeout,
                inspect=self._warn_of_enlarging,
            )
        return Started(cursor, feed, lambda: self._idle_workers.update(kept))

    def _engine(self, recipe: Recipe) -> backend.Engine:
        """Python needs its pixels on the host, whatever the device."""
        assert recipe.catalog is not None
        on_host = bool(recipe.unplanned) and self.courier.stream is not None
        if on_host not in self._engines:
            archives, wishes = recipe.catalog.archives, self._wishes
            self._engines[on_host] = (
                backend.start_on_cpu(archives, wishes, self._why_per_sample(recipe))
                if on_host
                else backend.start(archives, wishes, self.courier)
            )
        return self._engines[on_host]

    def _why_per_sample(self, recipe: Recipe) -> str:
        if recipe.catalog is None:
            name = find_wrapper(self._dataset)
            return f"{name} has a __getitem__ of its own, so it runs per sample, in Python"
        return f"{recipe.unplanned} cannot be planned, so it and what follows run per sample, in Python"

    def _warn_of_enlarging(self, piece: Piece) -> None:
        archive = piece.images.archives[piece.images.sources[0]]
        stored = archive.header.settings.get("size")
        for plan, spec in zip(piece.planned.plans, piece.specs, strict=True):
            if not stored or min(spec.width, spec.height) <= stored:
                continue
            if abs(np.linalg.det(plan.homography[0, :2, :2])) < 1:  # not merely padded
                self._warnings.give(
                    f"the output, {spec.width}x{spec.height}, is larger than the images of "
                    f"{archive.path}, which was built with --size {stored}: a larger --size would "
                    "keep more detail",
                    topic="size",
                )


def _in_process(recipe: Recipe, orders: Iterator[Order]) -> Iterator[Any]:
    # Unlike a generator, `map` goes on after an exception.
    return map(lambda order: Made(*assembly.wrapper_batch(recipe, order)), orders)  # noqa: C417
