"""`Route`: how one pass makes its batches. It is decided when the pass starts."""

from __future__ import annotations

import copy
import math
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from enum import Enum
from functools import partial
from typing import Any

import numpy as np
import torch

from filmstrip._buckets import in_bucket
from filmstrip._errors import ArgumentError, Error, WarnOnce
from filmstrip._loader import assemble
from filmstrip._loader.batch import PLANNING, REPLACING, Batch, Cast, Damage, Group, Order, Request
from filmstrip._loader.benzina import SHAPE_REMINDER, BenzinaProgram, calls_user
from filmstrip._loader.catalog import Catalog
from filmstrip._loader.columns import Images, Integers
from filmstrip._loader.detail import check_detail, stored_size
from filmstrip._loader.options import Options
from filmstrip._loader.order.chain import SamplerChain

_MAX_REPLACEMENTS = 32
# In pixels. A stretch stays in the processor's cache until Python code reads it. Cutting a request
# up means planning its parts again, so those may be larger.
_STRETCH_AREA, _REQUEST_AREA = 2**20, 2**22


class Pixels(Enum):
    """How the images are made."""

    BATCHED = "batched"  # by the core and the per-batch steps alone
    PER_SAMPLE = "per sample"  # by the core, and then by the rest of the transform, in Python
    GETITEM = "__getitem__"  # by indexing the user's own dataset


class WorkerJob(Enum):
    """What worker processes make."""

    NOTHING = "no workers"
    TARGETS = "workers run target_transform"
    BATCHES = "workers make whole batches"


class Route:
    """The way of a pass's batches: `make`, the core, `assemble`, the device, `finish`, `deliver`.

    All choices are made here, once. Until the user's code takes a whole batch, its value is a dict
    by column, and so nothing about it needs to be guessed.

    Attributes:
        groups: each with the datasets of the catalog that it serves.
        why_per_sample: empty if the pixels are BATCHED.
        renders_here: whether the core runs in this process.
        plans_ahead: on a background thread. The user's sampler or operations rule that out.
        finishes_ahead: on a background thread. Any code of the user's rules that out.
        steps: what `finish` does.
        deliver: gives a finished value the user's form.
    """

    def __init__(self, options: Options, catalog: Catalog, samplers: SamplerChain) -> None:
        self.options, self.catalog, self._columns = options, catalog, catalog.columns
        self.groups = compile_groups(options, catalog)
        programs = [group.program for group in self.groups]
        self.pixels, self.why_per_sample, self._advice = self._choose_pixels()
        if self.pixels is not Pixels.GETITEM:
            catalog.read_indices()

        self.has_target_code = any(group.target_transform is not None for group in self.groups)
        columns, batched = self._columns, self.pixels is Pixels.BATCHED
        self._stored_targets = (  # made for the whole batch, and without its pixels
            batched and self.has_target_code and columns.names[0] not in columns.per_view
        )
        self.workers = WorkerJob.NOTHING
        if options.num_workers and not batched:
            self.workers = WorkerJob.BATCHES
        elif options.num_workers and self._stored_targets:
            self.workers = WorkerJob.TARGETS

        self.renders_here = not catalog.wrapper and self.workers is not WorkerJob.BATCHES
        own_operations = any(map(calls_user, programs))
        self.plans_ahead = self.renders_here and samplers.is_stock and not own_operations
        mixing = options.batch_transform
        forms_batches = options.collate_fn is not None or bool(mixing and mixing.calls_user)
        self.finishes_ahead = batched and not self.has_target_code and not forms_batches

        whites = set().union(*(program.whites for program in programs))
        if options.dtype == torch.uint8 and len(whites) > 1:
            raise ArgumentError(
                "dtype=torch.uint8 needs floats of one range, but some images run to 1 and some "
                "to 255"
            )
        cast = Cast(options.dtype, options.memory_format, max(whites, default=1))
        # Where no transform follows the plan, the warp may do the cast.
        self._early_cast = cast if batched and mixing is None else None
        self._drops_damaged = samplers.exact  # and does not replace them
        self._any_may_replace = samplers.may_give_any(len(catalog))
        self._assemble = self._choose_assembly()
        self._choose_steps(cast)

    def make(self, order: Order) -> Batch:
        """Plans a batch. It may run on any thread, if the route `plans_ahead`."""
        return Batch(order, self._plan, self._without_damage)

    def targets(self, order: Order) -> Any:
        """A stored column through `target_transform`, collated unless `collate_fn` is to see it."""
        collate_fn = assemble.stack if self.options.collate_fn is None else list
        return assemble.stored_targets(order, self._by_group(order), collate_fn)

    def assemble(self, batch: Batch) -> None:
        """Sets the value of a batch that has been pulled, or that has no requests."""
        if len(batch.order):
            if self._stored_targets and batch.targets is None:
                batch.targets = self.targets(batch.order)
            batch.value = self._assemble(batch)

    def finish(self, order: Order, value: Any) -> Any:
        """Applies `batch_transform`, `dtype` and `memory_format` to a value on the device."""
        for step in self.steps if len(order) else ():
            value = step(order, value)
        return value

    def split(self, value: Any, count: int, parts: int) -> list[Any]:
        """A finished value of `count` samples as at most `parts`, as equal as they can be."""
        parts = min(parts, count)
        if parts == 1:
            return [value]
        bounds = [-(-count * part // parts) for part in range(parts + 1)]
        return [self._take_rows(value, rows, count) for rows in map(slice, bounds, bounds[1:])]

    def for_workers(self) -> Route:
        """The route up to `assemble`. `batch_transform` stays here, and need not be picklable."""
        route = copy.copy(self)
        route.options, route.steps = replace(self.options, batch_transform=None), []
        return route

    def explain(self) -> Iterator[str]:
        """The lines that `DataLoader.explain` prints."""
        if wrapper := self.catalog.wrapper:
            yield f"per sample, in Python: {wrapper}.__getitem__, with all that it calls"
        for number, group in enumerate(self.groups):
            if len(self.groups) > 1:
                yield f"transform {number}"
            yield group.program.explain()
        if self.has_target_code:
            yield "per sample, in Python: target_transform"
        for name in ("collate_fn", "batch_transform"):
            if getattr(self.options, name) is not None:
                yield f"on the whole batch: {name}"
        summary = f"route: {self.pixels.value}, {self.workers.value}"
        summary += ", planned ahead" if self.plans_ahead else ""
        yield summary + (", finished ahead" if self.finishes_ahead else "")

    def advise(self, warn: WarnOnce, has_copy: bool) -> None:
        """Warns of what makes the route slow or an argument useless, and refuses `decoder`."""
        if self.pixels is Pixels.BATCHED:
            return
        why, options = self.why_per_sample, self.options
        if options.engine.decoder == "nvdec":
            raise ArgumentError(f"decoder='nvdec' cannot be used, because {why}")
        in_workers, indexed = self.workers is WorkerJob.BATCHES, self.pixels is Pixels.GETITEM
        spread = "" if in_workers else ": num_workers would spread that over processes"
        warn(f"{why}{spread}. {self._advice}")
        if options.engine.cache_bytes and not self.renders_here:
            because = why if indexed else "the images are decoded in worker processes"
            warn(f"cache has no effect, because {because}")
        if indexed and has_copy:
            warn(f"path has no effect, because {why}")
        if indexed and not in_workers and options.timeout < math.inf:
            warn(f"timeout has no effect without num_workers, because {why}")

    def check_detail(self, order: Order, warn: WarnOnce) -> None:
        """Warns if a transform suffers from `--size`, as far as this order's images can tell."""
        if not any(map(stored_size, self.catalog.archives)):
            return
        with suppress(Error, IndexError):  # the batch raises it in its turn
            if not self.catalog.wrapper:
                for group, _, images in self._by_group(order):
                    in_bucket(order.bucket, check_detail, group, images, warn)
                return
            # A wrapper's indices may mean anything, so some images of its dataset stand in.
            inner = next(d for d in self.catalog.datasets if any(map(stored_size, d._archives)))
            images = inner._images(np.arange(min(len(inner), len(order))))
            in_bucket(order.bucket, check_detail, inner._group(), images, warn, in_wrapper=True)

    def _choose_pixels(self) -> tuple[Pixels, str, str]:
        """How the images are made, why they are not batched, and what to do about that."""
        if name := self.catalog.wrapper:
            why = f"{name} has a __getitem__ of its own, so it runs per sample, in Python"
            cure = "To reshape items or compute targets, use a dict of columns and target_transform"
            if not self.catalog.datasets:
                cure = "Only filmstrip.ImageFolder and filmstrip.Dataset load quickly"
            return Pixels.GETITEM, why, cure
        for group in self.groups:
            if name := group.program.unplanned:
                why = f"{name} cannot be planned, so it and what follows run per sample, in Python"
                return Pixels.PER_SAMPLE, why, group.program.advice
        return Pixels.BATCHED, "", ""

    def _choose_assembly(self) -> Callable[[Batch], Any]:
        collate_fn = self.options.collate_fn
        if self.pixels is Pixels.GETITEM:
            collate_fn = assemble.stack if collate_fn is None else collate_fn
            return partial(assemble.by_indexing, self.catalog.dataset, collate_fn)
        if collate_fn is not None and self.options.shape is not None:
            return partial(assemble.by_benzinas_collate_fn, collate_fn)
        if collate_fn is not None:
            return partial(assemble.by_collate_fn, collate_fn)
        if self.pixels is Pixels.PER_SAMPLE or (self.has_target_code and not self._stored_targets):
            return assemble.by_sample
        return assemble.by_column

    def _choose_steps(self, cast: Cast) -> None:
        options, columns, mixing = self.options, self._columns, self.options.batch_transform
        form = list if options.shape is None else tuple
        named = self.pixels is not Pixels.GETITEM and options.collate_fn is None
        self.steps: list[Callable[[Order, Any], Any]] = []
        if mixing and named and columns.names and not mixing.calls_user:
            self.steps.append(partial(assemble.mix, mixing, columns))
        elif mixing:
            if named:
                self.steps.append(partial(assemble.arrange, columns, form))
            self.steps.append(partial(assemble.transform_batch, mixing, columns))
            named = False
        if cast.dtype or cast.memory_format:
            find = partial(assemble.images_by_name if named else assemble.images_by_shape, columns)
            cast_early, check_range = self._early_cast is not None, not self.finishes_ahead
            self.steps.append(partial(assemble.cast_images, cast, find, cast_early, check_range))
        self.deliver: Callable[[Any], Any] = unchanged
        self._take_rows: Callable[[Any, slice, int], Any] = assemble.rows_by_shape
        if named:
            self.deliver = partial(columns.arrange, form=form)
            self._take_rows = partial(assemble.rows_by_name, columns)

    def _by_group(self, order: Order) -> Iterator[tuple[Group, Integers, Images]]:
        """The order's samples by group: their places in the batch, and their images."""
        datasets, images = self.catalog.find(order.indices)
        for group, members in self.groups.items():
            if len(self.groups) == 1:
                yield group, np.arange(len(order)), images
            elif len(places := np.flatnonzero(np.isin(datasets, members))):
                yield group, places, images[places]

    def _plan(self, order: Order) -> list[list[Request]]:
        if self.pixels is Pixels.GETITEM:
            return [[]]
        draws, cast = order.draws(PLANNING), self._early_cast or Cast()

        def plan(group: Group, places: Integers, images: Images) -> list[Request]:
            return in_bucket(order.bucket, group.plan, images, places, draws, cast)

        requests = [request for part in self._by_group(order) for request in plan(*part)]
        return [requests] if self.pixels is Pixels.BATCHED else _in_stretches(requests, plan)

    def _without_damage(self, order: Order, damage: Damage, attempt: int) -> Order:
        """Applies `on_error`: gives the order without its damaged samples, or raises.

        A replacement is an image that the sampler could have given. If none is known, or each
        image must come only once, the batch gets shorter.
        """
        if not self.options.skip_damaged or attempt >= _MAX_REPLACEMENTS:
            raise damage[min(damage)]
        indices, damaged = np.array(order.indices), list(damage)
        undamaged, earlier = np.delete(indices, damaged), np.array(order.earlier, indices.dtype)
        earlier = earlier[~np.isin(earlier, indices[damaged])]
        spares = undamaged if len(undamaged) else earlier
        from_dataset = self._any_may_replace and not (order.bucket and len(undamaged))
        if self._drops_damaged or not (from_dataset or len(spares)):
            return replace(order, indices=undamaged, keys=np.delete(order.keys, damaged))
        bits = order.draws(REPLACING)[np.array(damaged)].bits(attempt + 1)[:, attempt]
        indices[damaged] = bits % len(self.catalog) if from_dataset else spares[bits % len(spares)]
        return replace(order, indices=indices, earlier=earlier)


def _in_stretches(
    requests: list[Request], plan: Callable[[Group, Integers, Images], list[Request]]
) -> list[list[Request]]:
    """Cuts a batch up for Python code, which may shrink images that are too large to hold all."""
    stretches: list[list[Request]] = []
    room = 0
    for whole in requests:
        count = max(len(whole.places) * _REQUEST_AREA // max(whole.area, 1), 1)
        parts = [whole]
        if count < len(whole.places):
            cuts = (slice(at, at + count) for at in range(0, len(whole.places), count))
            parts = [
                p for cut in cuts for p in plan(whole.group, whole.places[cut], whole.images[cut])
            ]
        for part in parts:
            if part.area > room or not stretches:
                stretches.append([])
                room = _STRETCH_AREA
            stretches[-1].append(part)
            room -= part.area
    return stretches


def unchanged(value: Any) -> Any:
    return value


def compile_groups(options: Options, catalog: Catalog) -> dict[Group, list[int]]:
    """The groups of a catalog's datasets. Those that are read alike share one."""
    _check_benzinas_way(options, catalog)
    alike: dict[object, list[int]] = {}
    for number, dataset in enumerate(() if catalog.wrapper else catalog.datasets):
        alike.setdefault(dataset._group_key(), []).append(number)
    groups = {}
    for members in alike.values():
        dataset = catalog.datasets[members[0]]
        group = dataset._group(catalog.archives)
        if options.shape is not None:
            dtype = None if options.batch_transform else options.dtype  # which comes after that
            program = BenzinaProgram(options.shape, dtype, options.operations, dataset.mode)
            group = replace(group, program=program)
        if options.dtype == torch.uint8 and group.program.normalises:
            raise ArgumentError(
                "dtype=torch.uint8 cannot hold the result of Normalize, or of a bias or norm"
            )
        groups[group] = members
    return groups


def _check_benzinas_way(options: Options, catalog: Catalog) -> None:
    """Refuses what `shape` and the operations cannot be combined with."""
    if options.shape is None:
        if name := next(iter(options.operations), None):
            raise ArgumentError(f"{name} needs shape, the output's size; {SHAPE_REMINDER}")
        return
    if catalog.wrapper:
        raise ArgumentError(f"shape would bypass {catalog.wrapper}.__getitem__; {SHAPE_REMINDER}")
    if any(dataset.transform is not None for dataset in catalog.datasets):
        raise ArgumentError(
            f"shape={options.shape!r} cannot be used with a dataset that has a transform; "
            f"{SHAPE_REMINDER}"
        )
    if catalog.columns.keys and options.collate_fn is not None:
        raise ArgumentError(
            "with shape, a collate_fn gets tuples of targets: give columns as a tuple, not a dict"
        )
    if moved := catalog.columns.annotations:
        raise ArgumentError(f"the column {moved[0]!r} needs the dataset's transform, not shape")
