"""From rendered pixels to the user's batch. A `Route` chooses among these functions.

They call the user's code that sees a sample or a batch, with the global generators seeded.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor
from torch.utils.data._utils import collate

from filmstrip._buckets import in_bucket
from filmstrip._errors import ArgumentError, DamagedImageError
from filmstrip._loader.batch import BATCH_CODE, SAMPLE_CODE, TARGET_CODE, Batch, Cast, Group, Order
from filmstrip._loader.columns import TARGET, Columns, Images, Integers, Values, sample_of
from filmstrip._loader.threads import Seeder, one_thread, with_seeder
from filmstrip._nests import leaves, map_items, map_leaves
from filmstrip._program import BatchTransform

Collate = Callable[[list[Any]], Any]


# Assembling. The first two give `Values`, and the others whatever the user's code returns.


def by_column(batch: Batch) -> Values:
    """Assembles a batch whose samples need no code of the user's."""
    if len(batch.requests) == 1:
        return _with_targets(batch, batch.requests[0].all_samples())
    with one_thread():
        return _join(batch, _samples(lambda seed: None, batch))


@with_seeder
def by_sample(seed_with: Seeder, batch: Batch) -> Values | None:
    """Assembles a batch after the rest of the transform, or a `target_transform` that moves."""
    with one_thread():
        samples = _samples(seed_with, batch)
        return _join(batch, samples) if samples else None


@with_seeder
def by_collate_fn(seed_with: Seeder, collate_fn: Collate, batch: Batch) -> Any:
    """Gives the user's `collate_fn` the items."""
    with one_thread():
        if not (items := _samples(seed_with, batch)):
            return None
        columns = batch.requests[0].group.columns
        if batch.targets is not None:
            items = [each | {TARGET: one} for each, one in zip(items, batch.targets, strict=True)]
        seed_with(batch.order.seeds(BATCH_CODE)[0])
        return collate_fn([columns.arrange(item) for item in items])


def by_benzinas_collate_fn(collate_fn: Collate, batch: Batch) -> Any:
    """Benzina's `collate_fn` gets the targets alone, and returns the batch's further entries."""

    def collate_items(items: list[Any]) -> Any:
        rest = collate_fn([item[1:] for item in items])
        images = batch.pixels[0] if len(batch.requests) == 1 else stack([item[0] for item in items])
        several = isinstance(rest, Iterable) and not isinstance(rest, Mapping | str)
        return (images, *rest) if several else (images, rest)

    return by_collate_fn(collate_items, batch)


@with_seeder
def by_indexing(seed_with: Seeder, dataset: Any, collate_fn: Collate, batch: Batch) -> Any:
    """Indexes a dataset that has a `__getitem__` of its own."""
    with one_thread():
        while len(order := batch.order):
            items, damage, seeds = [], {}, order.seeds(SAMPLE_CODE)
            indices = order.indices.tolist() if hasattr(order.indices, "tolist") else order.indices
            for place, (index, seed) in enumerate(zip(indices, seeds, strict=True)):
                seed_with(seed)
                try:
                    items.append(in_bucket(order.bucket, _item, dataset, index))
                except DamagedImageError as error:
                    damage[place] = error
            if not damage:
                return collate_fn(items)
            batch.skip(damage)
    return None


def _item(dataset: Any, index: Any) -> Any:
    """Uses whichever of the two methods was overridden last, as the other may bypass it."""
    for base in type(dataset).__mro__:
        if "__getitem__" in vars(base):
            break
        if vars(base).get("__getitems__"):
            return dataset.__getitems__([index])[0]
    return dataset[index]


@with_seeder
def stored_targets(
    seed_with: Seeder,
    order: Order,
    groups: Iterable[tuple[Group, Integers, Images]],
    collate_fn: Collate,
) -> Any:
    """A stored first column through `target_transform`. It needs no pixels."""
    targets: list[Any] = [None] * len(order)
    seeds = order.seeds(TARGET_CODE)
    with one_thread():
        for group, places, images in groups:
            column = group.columns.stored(group.columns.names[0], images)
            for sample, place in enumerate(places):
                targets[place] = sample_of(column, sample)
                if group.target_transform is not None:
                    seed_with(seeds[place])
                    targets[place] = group.target_transform(targets[place])
        return collate_fn(targets)


def _samples(seed_with: Seeder, batch: Batch) -> list[Values]:
    """The batch's samples in order, each through the user's code that needs its pixels."""
    samples, order = {}, None
    for request in batch.rendered():
        if order is not batch.order:
            order = batch.order
            image_seeds, target_seeds = order.seeds(SAMPLE_CODE), order.seeds(TARGET_CODE)
        group = request.group
        unplanned = bool(group.program.unplanned)
        for number, place in enumerate(request.places.tolist()):
            if unplanned:
                seed_with(image_seeds[place])
            values = in_bucket(order.bucket, request.sample, number, finished=unplanned)
            if group.target_transform is not None and batch.targets is None:
                seed_with(target_seeds[place])
                values[TARGET] = group.target_transform(values[group.columns.names[0]])
            samples[place] = values
    return [samples[place] for place in range(len(batch.order))]


def _join(batch: Batch, samples: list[Values]) -> Values:
    """Each column in the form that it has when no sample is handled alone."""
    first = batch.requests[0]
    columns, joined = first.group.columns, {}
    for name in columns.delivered(next((each for each in samples if TARGET in each), {})):
        if name == TARGET:  # a part of a ConcatDataset may have no `target_transform`
            targets = [each.get(name, each[columns.names[0]]) for each in samples]
            joined[name] = _stack_targets(targets, columns)
            continue
        column = [each[name] for each in samples]
        if name in columns.ragged:
            several_views = isinstance(column[0], list)
            joined[name] = list(map(list, zip(*column, strict=True))) if several_views else column
        elif name in columns.per_view or isinstance(first.values[name], Tensor):
            joined[name] = stack(column)
        else:
            joined[name] = column
    return _with_targets(batch, joined)


def _stack_targets(targets: list[Any], columns: Columns) -> Any:
    try:
        return stack(targets)
    except ArgumentError:
        raise ArgumentError(
            f"target_transform's results for {columns.names[0]!r} differ in shape, so they cannot "
            "be stacked: give them one shape, or give the loader a collate_fn that lists them"
        ) from None


def _with_targets(batch: Batch, values: Values) -> Values:
    if batch.targets is None:
        return values
    values = values | {TARGET: batch.targets}
    return {name: values[name] for name in batch.requests[0].group.columns.delivered(values)}


def stack(samples: Sequence[Any]) -> Any:
    """As torch's `default_collate`, for PIL images too, with an error that says what to do."""
    by_type: dict[Any, Any] = {Tensor: _stack_images, Image.Image: _stack_images, str: _list_texts}
    return collate.collate(samples, collate_fn_map=collate.default_collate_fn_map | by_type)


def _list_texts(texts: Sequence[str], **options: Any) -> list[str]:
    return list(texts)


def _stack_images(images: Sequence[Any], **options: Any) -> Any:
    tensors = [_as_tensor(each) if isinstance(each, Image.Image) else each for each in images]
    if len(shapes := {each.shape for each in tensors}) > 1:
        one, another, *_ = sorted(map(tuple, shapes))
        raise ArgumentError(
            f"samples of shapes {one} and {another} cannot share a batch: crop or resize them to "
            "one size, or use batch_size=1 or a collate_fn"
        )
    return torch.utils.data.default_collate(tensors)


def _as_tensor(image: Image.Image) -> Tensor:
    return torch.tensor(np.atleast_3d(np.asarray(image))).permute(2, 0, 1)


# Finishing, on the device. Each step takes the order and the batch's value, and gives a new value.


def arrange(columns: Columns, form: type, order: Order, values: Values) -> Any:
    """Gives a batch the user's form early, for their `batch_transform`."""
    return columns.arrange(values, form)


def mix(transform: BatchTransform, columns: Columns, order: Order, values: Values) -> Values:
    """Applies a `batch_transform` that is all filmstrip's own."""
    pair = [values["image"], values[TARGET if TARGET in values else columns.names[0]]]
    with one_thread():
        images, targets = transform(pair, order.draws(BATCH_CODE)[:1])
    return values | {"image": images, TARGET: targets}


@with_seeder
def transform_batch(
    seed_with: Seeder, transform: BatchTransform, columns: Columns, order: Order, value: Any
) -> Any:
    """Applies any `batch_transform` to a batch in the user's form."""
    seed_with(order.seeds(BATCH_CODE)[0])
    with one_thread():
        return transform(value, order.draws(BATCH_CODE)[:1], columns.image_and_target_keys)


def images_by_name(columns: Columns, values: Values) -> list[Tensor]:
    """The tensors in the columns of images, without any maps that a transform put beside them."""
    further = [values[each.name] for each in columns.further_images if each.name in values]
    return _likely_images([values["image"], further], values["image"], lambda each: each.ndim)


def images_by_shape(columns: Columns, value: Any) -> list[Tensor]:
    """The tensors that look like the images of a batch that the user's code has formed."""
    first = value[0] if isinstance(value, list | tuple) and value else value
    if isinstance(value, Mapping) and columns.keys:
        first = value.get(columns.image_and_target_keys[0], value)
    return _likely_images(value, first, lambda each: (each.ndim, each.dtype, each.shape[-3:-2]))


def _likely_images(nest: Any, first: Any, form: Callable[[Tensor], object]) -> list[Tensor]:
    """Images are a batch's first entry, or are shaped (..., 1 or 3 or 4, H, W)."""
    leading = set(map(id, first if isinstance(first, list) else [first]))
    found = [
        each
        for each in leaves(nest)
        if id(each) in leading or (each.ndim >= 3 and each.shape[-3] in (1, 3, 4))
        if each.is_floating_point() or each.dtype == torch.uint8
    ]
    # Masks and other maps differ from the largest tensor in dimensions, type or channels.
    largest = form(max(found, key=Tensor.numel)) if found else None
    return [each for each in found if form(each) == largest]


def cast_images(
    cast: Cast,
    find: Callable[[Any], list[Tensor]],
    cast_early: bool,
    check_range: bool,
    order: Order,
    value: Any,
) -> Any:
    """Applies `dtype` and `memory_format`. With `cast_early`, the samples have had them."""
    found = find(value)
    if not found and not cast_early:
        option = "dtype" if cast.dtype else "memory_format"
        raise ArgumentError(
            f"{option} applies to the batch's images, but it holds no tensor shaped like them: "
            f"leave {option} out, and convert them in your own code"
        )
    for images in found:
        if cast.memory_format == torch.channels_last and images.ndim < 3:
            raise ArgumentError(f"memory_format needs images, not a shape of {tuple(images.shape)}")
        if cast.quantises(images) and check_range:
            # The user's code may have changed the range. Noise overshoots a little, and is clipped.
            low, high = map(float, images.aminmax())
            if low < -0.75 * cast.white or high > 2 * cast.white or 0 < high <= 1 < cast.white:
                raise ArgumentError(
                    f"dtype=torch.uint8 expects floats from 0 to {cast.white}, but these images "
                    f"run from {low:.3g} to {high:.3g}: convert them to uint8 in your own code"
                )
    changed = {id(each): result for each in found if (result := cast(each)) is not each}
    return map_leaves(value, lambda leaf: changed.get(id(leaf), leaf)) if changed else value


# Splitting, for gradient accumulation. Each takes some rows of a batch of `count` samples.


def rows_by_name(columns: Columns, values: Values, rows: slice, count: int) -> Values:
    """Some samples of a batch whose columns are known."""

    def of_column(name: str, column: Any) -> Any:
        if name in columns.ragged and isinstance(column, list) and isinstance(column[0], list):
            return [view[rows] for view in column]
        if name == TARGET or name in columns.per_view - columns.ragged:
            return rows_by_shape(column, rows, count)
        return map_items(column, lambda view: view[rows]) if type(column) is dict else column[rows]

    return {name: of_column(name, column) for name, column in values.items()}


def rows_by_shape(value: Any, rows: slice, count: int) -> Any:
    """Some samples of what the user's code has made."""
    if isinstance(value, Tensor | np.ndarray):
        return value[rows] if _is_batch(value, count) else value
    is_list = type(value) in (list, tuple) and len(value) == count
    if is_list and not all(_is_batch(each, count) for each in value):
        return value[rows]
    return map_items(value, lambda each: rows_by_shape(each, rows, count))


def _is_batch(value: Any, count: int) -> bool:
    """Whether a value looks like one field of `count` samples, or a nest of such fields."""
    if isinstance(value, Tensor | np.ndarray):
        return value.ndim > 0 and len(value) == count
    if isinstance(value, Mapping):
        return all(_is_batch(each, count) for each in value.values())
    if not isinstance(value, list | tuple):
        return False
    alike = len(value) == count and len(set(map(type, value))) == 1
    return alike or all(_is_batch(each, count) for each in value)
