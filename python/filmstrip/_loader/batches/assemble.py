"""Makes a batch of its samples. All of the user's per-sample code is called from here."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextvars import copy_context
from typing import Any, NamedTuple, TypeVar

from torch import Tensor

from filmstrip._errors import DamagedImageError
from filmstrip._loader.batches.collate import join, stack
from filmstrip._loader.batches.rendering import Rendering, skip_damaged
from filmstrip._loader.batches.route import Pixels, Route
from filmstrip._loader.concurrency.generators import Seeder, borrowing
from filmstrip._loader.concurrency.threads import one_thread
from filmstrip._loader.dataset import namesakes_only
from filmstrip._loader.order.orders import BATCH_CODE, SAMPLE_CODE, TARGET_CODE, Order
from filmstrip._loader.render.columns import entry
from filmstrip.transforms._buckets import in_bucket

_Result = TypeVar("_Result")


class Batch(NamedTuple):
    order: Order  # without its damaged samples; if it is empty, there is no value
    value: Any
    skipped: Sequence[str] = ()  # what was wrong with each damaged sample
    bytes_read: int = 0  # by a worker process


def run_users_code(route: Route, work: Callable[..., _Result], *args: Any) -> _Result:
    """Calls `work(seeder, route, *args)`. A route that finishes ahead has no such code to seed."""
    with one_thread():
        if route.finishes_ahead:
            return work(lambda seed: None, route, *args)
        return borrowing(work, route, *args)


def stored_targets(seed_with: Seeder, route: Route, order: Order) -> Any:
    """The first column through `target_transform`, collated unless a `collate_fn` is to see it."""
    targets: list[Any] = [None] * len(order)
    seeds = order.seeds(TARGET_CODE)
    for renderer, places, images in route.groups(order):
        column = images.column(route.columns[0])
        for sample, place in enumerate(places):
            targets[place] = entry(column, sample)
            if renderer.target_transform is not None:
                seed_with(seeds[place])
                targets[place] = renderer.target_transform(targets[place])
    return stack(targets) if route.options.collate_fn is None else targets


def rendered_batch(route: Route, rendering: Rendering, targets: Any = None) -> Batch:
    """`targets` are the batch's `stored_targets`, if a worker has made them."""
    order, requests = rendering.order, rendering.requests
    if not requests:
        return Batch(order, None, rendering.skipped)
    if route.has_stored_target_code and targets is None:
        targets = run_users_code(route, stored_targets, order)
    if route.options.collate_fn is not None:
        value = run_users_code(route, _call_collate_fn, rendering, targets)
        return Batch(order, value, rendering.skipped)

    values, names = requests[0].values, ("image", *route.columns)
    moving_target = route.has_target_code and not route.has_stored_target_code
    if len(requests) == 1 and route.pixels is Pixels.BATCHED and not moving_target:
        entries = requests[0].batch()
    else:
        columns = zip(*run_users_code(route, _items, rendering), strict=True)
        with one_thread():
            entries = [
                stack(samples)
                if moving_target and at == 1
                else join(
                    names[at],
                    samples,
                    route.layout.moving,
                    numeric=isinstance(values[names[at]], Tensor),
                )
                for at, samples in enumerate(columns)
            ]
    if route.has_stored_target_code:
        entries[1] = targets
    form = list if route.options.shape is None else tuple
    return Batch(order, route.layout.arrange(entries, form), rendering.skipped)


def _items(seed_with: Seeder, route: Route, rendering: Rendering) -> list[list[Any]]:
    """Each sample as [image, *columns]."""
    order = rendering.order
    items: list[list[Any]] = [[]] * len(order)
    image_seeds, target_seeds = order.seeds(SAMPLE_CODE), order.seeds(TARGET_CODE)
    for request in rendering.requests:
        per_sample = bool(request.renderer.program.unplanned)
        target_transform = request.renderer.target_transform
        for sample, place in enumerate(request.places):
            if per_sample:
                seed_with(image_seeds[place])
            item = in_bucket(order.bucket, request.item, sample, per_sample=per_sample)
            items[place] = item
            if target_transform is not None and not route.has_stored_target_code:
                seed_with(target_seeds[place])
                item[1] = target_transform(item[1])
    return items


def _call_collate_fn(seed_with: Seeder, route: Route, rendering: Rendering, targets: Any) -> Any:
    collate_fn, items = route.options.collate_fn, _items(seed_with, route, rendering)
    assert collate_fn is not None
    for item, target in zip(items, targets or (), strict=False):
        item[1] = target
    seed_with(rendering.order.seeds(BATCH_CODE)[0])
    if route.options.shape is None:
        return collate_fn([route.layout.arrange(item) for item in items])
    # Benzina's gets the targets alone, and returns the batch's further entries.
    requests, rest = rendering.requests, collate_fn([tuple(item[1:]) for item in items])
    images = requests[0].pixels[0] if len(requests) == 1 else stack([item[0] for item in items])
    several = isinstance(rest, Iterable) and not isinstance(rest, Mapping | str)
    return (images, *rest) if several else (images, rest)


def indexed_batch(seed_with: Seeder, route: Route, order: Order) -> Batch:
    """Indexes a dataset that has a `__getitem__` of its own."""
    skipped: list[str] = []
    context = copy_context()
    context.run(namesakes_only.set, route.options.namesakes_only)
    for attempt in itertools.count():
        items, damage = [], {}
        indices = order.indices.tolist() if hasattr(order.indices, "tolist") else order.indices
        for place, (index, seed) in enumerate(zip(indices, order.seeds(SAMPLE_CODE), strict=True)):
            seed_with(seed)
            try:
                items.append(
                    context.run(in_bucket, order.bucket, _fetch, route.options.dataset, index)
                )
            except DamagedImageError as error:
                damage[place] = error
        if not damage:
            break
        order = skip_damaged(route, order, damage, attempt)
        skipped += map(str, damage.values())
    collate_fn = route.options.collate_fn or stack
    return Batch(order, collate_fn(items) if items else None, skipped)


def _fetch(dataset: Any, index: Any) -> Any:
    """Uses whichever of the two methods was overridden last, as the other may bypass it."""
    for base in type(dataset).__mro__:
        if "__getitem__" in vars(base):
            break
        if vars(base).get("__getitems__"):
            return dataset.__getitems__([index])[0]
    return dataset[index]
