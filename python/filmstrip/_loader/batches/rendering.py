"""One batch's way through the core: plan, push, pull and finish."""

from __future__ import annotations

import itertools
import math
import time
from dataclasses import replace
from typing import Any

import numpy as np
import torch

from filmstrip._errors import DamagedImageError
from filmstrip._loader.batches.route import Route
from filmstrip._loader.device.engine import Engine
from filmstrip._loader.order.orders import PLANNING, REPLACING, Order
from filmstrip._loader.render.cast import Cast
from filmstrip._loader.render.request import Request
from filmstrip.transforms._buckets import in_bucket

_MAX_REPLACEMENTS = 32


def plan(route: Route, order: Order) -> list[Request]:
    draws, cast = order.draws(PLANNING), route.cast if route.casts_early else Cast()
    requests = (
        request
        for renderer, places, images in route.groups(order)
        for request in renderer.requests(images, places, draws, cast)
    )
    return in_bucket(order.bucket, list, requests)


def skip_damaged(
    route: Route, order: Order, damage: dict[int, DamagedImageError], attempt: int
) -> Order:
    """Applies `on_error`: gives the order without its damaged samples, or raises."""
    if not route.options.skip_damaged or attempt >= _MAX_REPLACEMENTS:
        raise damage[min(damage)]
    indices, damaged = np.array(order.indices), list(damage)
    undamaged = np.delete(indices, damaged)
    if route.drops_damaged:
        return replace(order, indices=undamaged, keys=np.delete(order.keys, damaged))
    bits = order.draws(REPLACING)[np.array(damaged)].bits(attempt + 1)[:, attempt]
    if (route.replaces_from_batch or order.bucket) and len(undamaged):
        indices[damaged] = undamaged[bits % len(undamaged)]
    else:
        indices[damaged] = bits % len(route.options.dataset)
    return replace(order, indices=indices)


class Rendering:
    """It is under way from the moment that it is made. `finish` takes damage out of `order`."""

    def __init__(self, engine: Engine, route: Route, order: Order, requests: list[Request]) -> None:
        self.order = order
        self.skipped: list[str] = []  # what was wrong with each damaged sample
        self._engine, self._route = engine, route
        self._attempt, self._cancelled = 0, False
        self.requests = self._push(requests)

    @property
    def pixels(self) -> list[Any]:
        return [each for request in self.requests for each in request.pixels]

    def finish(self, timeout: float = math.inf) -> None:
        """After a TimeoutError it can be called again."""
        deadline = time.monotonic() + timeout
        while damage := self._pull(deadline):
            self.order = skip_damaged(self._route, self.order, damage, self._attempt)
            self.skipped += map(str, damage.values())
            self._attempt += 1
            wanted = len(self.order) and not self._cancelled
            self.requests = self._push(plan(self._route, self.order)) if wanted else []
        with self._engine.transfer.working():
            for request in self.requests:
                request.finish()

    def cancel(self) -> None:
        self._cancelled = True
        for request in self.requests:
            request.cancel()

    def _push(self, requests: list[Request]) -> list[Request]:
        specs = [spec for request in requests for spec in request.specs]
        with torch.inference_mode(False):  # or the finishing thread could not write to them
            tensors = iter(self._engine.slots.take(specs))
        for request in requests:
            request.push(self._engine.pipeline, list(itertools.islice(tensors, len(request.specs))))
        return requests

    def _pull(self, deadline: float) -> dict[int, DamagedImageError]:
        damage: dict[int, DamagedImageError] = {}
        for request in self.requests:
            damage |= request.pull(deadline - time.monotonic())
        return damage
