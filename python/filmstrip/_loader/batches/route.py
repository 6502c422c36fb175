"""`Route`: how one pass makes its batches. It is decided when the pass starts."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from enum import Enum
from typing import Any

import numpy as np
import torch

from filmstrip._errors import ArgumentError
from filmstrip._loader.catalog import Catalog, find_wrapper, leaves
from filmstrip._loader.layout import Layout
from filmstrip._loader.options import Options
from filmstrip._loader.order.orders import Order
from filmstrip._loader.order.sampler_chain import SamplerChain
from filmstrip._loader.render.benzina import SHAPE_REMINDER, BenzinaProgram
from filmstrip._loader.render.cast import Cast
from filmstrip._loader.render.images import Images, Integers
from filmstrip._loader.render.request import Renderer
from filmstrip.transforms._program import Program

_OLD_STATE = (
    ". The loader's state is from a release that planned fewer transforms, and keeps its draws: "
    "with start_iteration in place of load_state_dict, more may be planned"
)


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


@dataclass(frozen=True)
class Route:
    options: Options
    catalog: Catalog | None  # None for GETITEM
    renderers: dict[Renderer, list[int]]  # each with the parts of the catalog that it serves
    pixels: Pixels
    why_per_sample: str  # empty if BATCHED
    advice: str  # on how to get there
    workers: WorkerJob
    renders_here: bool  # the core runs in this process
    plans_ahead: bool  # on a background thread; the user's sampler or operations rule that out
    finishes_ahead: bool  # on a background thread; any code of the user's rules that out
    has_target_code: bool
    has_stored_target_code: bool  # it needs no pixels, so it can run in any process
    cast: Cast
    casts_early: bool  # no transform follows the plan, so the warp may do the cast
    drops_damaged: bool  # and does not replace them
    replaces_from_batch: bool  # since the sampler may hold some of the dataset's images out

    @property
    def layout(self) -> Layout:
        if self.catalog is not None:
            return self.catalog.layout
        # A subclass's own `__getitem__` is likely to keep the keys.
        return Layout(keys=getattr(next(leaves(self.options.dataset)), "_layout", Layout()).keys)

    @property
    def columns(self) -> tuple[str, ...]:
        return self.layout.columns

    @property
    def entries(self) -> list[str]:
        """The columns of a batch's entries, as far as the user's code leaves them known."""
        mixing = self.options.batch_transform
        if self.catalog is None or self.options.collate_fn or (mixing and mixing.calls_user):
            return []
        columns = ["", *self.columns[1:]] if self.has_target_code else self.columns
        names = self.layout.arrange(["image", *columns])
        return list(names.values() if self.layout.keys else names)

    def groups(self, order: Order) -> Iterator[tuple[Renderer, Integers, Images]]:
        """The order's samples by renderer: their places in the batch, and their images."""
        assert self.catalog is not None
        parts, images = self.catalog.find(order.indices)
        for renderer, members in self.renderers.items():
            if len(self.renderers) == 1:
                yield renderer, np.arange(len(order)), images
            elif len(places := np.flatnonzero(np.isin(parts, members))):
                yield renderer, places, images[places]

    def explain(self) -> Iterator[str]:
        if wrapper := find_wrapper(self.options.dataset):
            yield f"per sample, in Python: {wrapper}.__getitem__, with all that it calls"
        for number, renderer in enumerate(self.renderers):
            yield from [f"transform {number}"] * (len(self.renderers) > 1)
            yield renderer.program.explain()
        yield from ["per sample, in Python: target_transform"] * self.has_target_code
        yield from ["per batch: collate_fn"] * (self.options.collate_fn is not None)
        yield from ["per batch: batch_transform"] * (self.options.batch_transform is not None)
        ahead = ["planned ahead"] * self.plans_ahead + ["finished ahead"] * self.finishes_ahead
        yield f"route: {', '.join([self.pixels.value, self.workers.value, *ahead])}"


def choose_route(options: Options, catalog: Catalog | None, samplers: SamplerChain) -> Route:
    renderers = compile_renderers(options)
    programs = [renderer.program for renderer in renderers]
    has_target_code = any(renderer.target_transform is not None for renderer in renderers)
    layout = Layout() if catalog is None else catalog.layout
    stored = has_target_code and not layout.moving.per_view(layout.columns[0])

    pixels, why, workers = Pixels.BATCHED, "", WorkerJob.TARGETS if stored else WorkerJob.NOTHING
    advice = ""
    if catalog is None:
        pixels, workers = Pixels.GETITEM, WorkerJob.BATCHES
        name = find_wrapper(options.dataset)
        why = f"{name} has a __getitem__ of its own, so it runs per sample, in Python"
        advice = "To reshape items or compute targets, use a dict of columns and target_transform"
    elif stopped := next((each for each in programs if each.unplanned), None):
        assert isinstance(stopped, Program)
        name, advice = stopped.unplanned, stopped.advice
        if options.namesakes_only:
            advice += _OLD_STATE
        pixels, workers = Pixels.PER_SAMPLE, WorkerJob.BATCHES
        why = f"{name} cannot be planned, so it and what follows run per sample, in Python"
    if not options.num_workers:
        workers = WorkerJob.NOTHING

    batched, mixing = pixels is Pixels.BATCHED, options.batch_transform
    renders_here = catalog is not None and workers is not WorkerJob.BATCHES
    own_operations = any(isinstance(each, BenzinaProgram) and each.own for each in programs)
    own_code = has_target_code or options.collate_fn is not None or (mixing and mixing.calls_user)
    whites = set().union(*(program.whites for program in programs))
    if options.dtype == torch.uint8 and len(whites) > 1:
        raise ArgumentError(
            "dtype=torch.uint8 needs floats of one range, but some images run to 1 and some to 255"
        )
    return Route(
        options=options,
        catalog=catalog,
        renderers=renderers,
        pixels=pixels,
        why_per_sample=why,
        advice=advice,
        workers=workers,
        renders_here=renders_here,
        plans_ahead=renders_here and samplers.is_stock and not own_operations,
        finishes_ahead=batched and not own_code,
        has_target_code=has_target_code,
        has_stored_target_code=stored,
        cast=Cast(options.dtype, options.memory_format, max(whites, default=1)),
        casts_early=batched and mixing is None,
        drops_damaged=samplers.exact,
        replaces_from_batch=not samplers.is_stock,
    )


def compile_renderers(options: Options) -> dict[Renderer, list[int]]:
    """Parts of a dataset that have the same transform objects share one renderer."""
    parts = [] if find_wrapper(options.dataset) else list(leaves(options.dataset))
    benzina = _benzina_program(options, parts)
    alike: dict[tuple[int, int], list[int]] = {}
    for number, part in enumerate(parts):
        alike.setdefault((id(part.transform), id(part.target_transform)), []).append(number)
    renderers = {}
    for members in alike.values():
        part = parts[members[0]]
        layout = part._layout
        program = benzina or Program(
            part.transform, list(layout.moving.targets), options.namesakes_only
        )
        if options.dtype == torch.uint8 and program.normalises:
            raise ArgumentError(
                "dtype=torch.uint8 cannot hold the result of Normalize, or of a bias or norm"
            )
        renderers[Renderer(program, layout.columns, layout.moving, part.target_transform)] = members
    return renderers


def _benzina_program(options: Options, parts: Sequence[Any]) -> BenzinaProgram | None:
    if options.shape is None:
        for name in options.operations:
            raise ArgumentError(f"{name} needs shape, the output's size; {SHAPE_REMINDER}")
        return None
    if wrapper := find_wrapper(options.dataset):
        raise ArgumentError(f"shape would bypass {wrapper}.__getitem__; {SHAPE_REMINDER}")
    if any(part.transform is not None for part in parts):
        raise ArgumentError(
            f"shape={options.shape!r} cannot be used with a dataset that has a transform; "
            f"{SHAPE_REMINDER}"
        )
    layout = parts[0]._layout
    if layout.keys and options.collate_fn is not None:
        raise ArgumentError(
            "with shape, a collate_fn gets tuples of targets: give columns as a tuple, not a dict"
        )
    dtype = None if options.batch_transform else options.dtype  # which comes after that
    return BenzinaProgram(options.shape, dtype, list(layout.moving.targets), options.operations)
