"""`finish_batch`, where every route ends."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor

from filmstrip._errors import ArgumentError
from filmstrip._loader.batches.assemble import Batch, run_users_code
from filmstrip._loader.batches.route import Route
from filmstrip._loader.concurrency.generators import Seeder
from filmstrip._loader.device.transfer import DeviceTransfer, map_leaves
from filmstrip._loader.order.orders import BATCH_CODE, Order


def finish_batch(route: Route, transfer: DeviceTransfer, batch: Batch) -> Batch:
    """Moves a batch to the device, and applies `batch_transform`, `dtype` and `memory_format`."""
    if not len(batch.order):
        return batch
    value, options = transfer.move(batch.value), route.options
    if options.batch_transform is not None:
        value = run_users_code(route, _transform, batch.order, value)
    if options.dtype or options.memory_format:
        value = _cast(route, value)
    return batch._replace(value=value)


def _transform(seed_with: Seeder, route: Route, order: Order, value: Any) -> Any:
    assert route.options.batch_transform is not None
    seed_with(order.seeds(BATCH_CODE)[0])
    return route.options.batch_transform(value, order.draws(BATCH_CODE)[:1], route.layout.keys)


def _cast(route: Route, value: Any) -> Any:
    cast, found = route.cast, _find_images(route, value)
    if not found and not route.casts_early:
        option = "dtype" if cast.dtype else "memory_format"
        raise ArgumentError(
            f"{option} applies to the batch's images, but it holds no tensor shaped like them: "
            f"leave {option} out, and convert them in your own code"
        )
    for images in found:
        if cast.memory_format == torch.channels_last and images.ndim < 3:
            raise ArgumentError(f"memory_format needs images, not a shape of {tuple(images.shape)}")
        if cast.quantises(images) and not route.finishes_ahead:
            # The user's code may have changed the range. Noise overshoots a little, and is clipped.
            low, high = map(float, images.aminmax())
            if low < -0.75 * cast.white or high > 2 * cast.white or 0 < high <= 1 < cast.white:
                raise ArgumentError(
                    f"dtype=torch.uint8 expects floats from 0 to {cast.white}, but these images "
                    f"run from {low:.3g} to {high:.3g}: convert them to uint8 in your own code"
                )
    changed = {id(each): result for each in found if (result := cast(each)) is not each}
    return map_leaves(value, lambda leaf: changed.get(id(leaf), leaf)) if changed else value


def _find_images(route: Route, value: Any) -> list[Tensor]:
    """Images are a batch's first entry, or are shaped (..., 1 or 3 or 4, H, W)."""
    keys, only_first = route.layout.keys, bool(route.entries)
    first = value[0] if isinstance(value, list | tuple) and value else value
    if isinstance(value, Mapping) and keys:
        first = value.get(keys[0], value)
    leading = set(map(id, first if isinstance(first, list) else [first]))
    found: list[Tensor] = []

    def note(leaf: Tensor) -> Tensor:
        shaped = leaf.ndim >= 3 and leaf.shape[-3] in (1, 3, 4)
        if (shaped or id(leaf) in leading) and (
            leaf.is_floating_point() or leaf.dtype == torch.uint8
        ):
            found.append(leaf)
        return leaf

    def form(each: Tensor) -> object:
        return each.ndim if only_first else (each.ndim, each.dtype, each.shape[-3:-2])

    if only_first:
        further = {column.name for column in route.layout.moving.images}
        entries = zip(route.entries, value.values() if keys else value, strict=True)
        value = [first, *(entry for name, entry in entries if name in further)]
    map_leaves(value, note)
    # Masks and other maps differ from the largest tensor in dimensions, type or channels.
    largest = form(max(found, key=Tensor.numel)) if found else None
    return [each for each in found if form(each) == largest]
