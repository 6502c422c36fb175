"""Warns of what makes a loader slow, or makes one of its arguments useless."""

from __future__ import annotations

import math

import numpy as np

from filmstrip._errors import ArgumentError, warn
from filmstrip._loader.batches.route import Pixels, Route, WorkerJob
from filmstrip._loader.render.request import Request


class Warnings:
    """Gives each of a loader's warnings once."""

    def __init__(self) -> None:
        self._given: set[str] = set()

    def give(self, message: str, topic: str | None = None) -> None:
        if (topic or message) not in self._given:
            self._given.add(topic or message)
            warn(message)

    def of_route(self, route: Route, has_copy: bool) -> None:
        if route.pixels is Pixels.BATCHED:
            return
        why, options = route.why_per_sample, route.options
        if options.engine.decoder == "nvdec":
            raise ArgumentError(f"decoder='nvdec' cannot be used, because {why}")
        in_workers, indexed = route.workers is WorkerJob.BATCHES, route.pixels is Pixels.GETITEM
        spread = "" if in_workers else ": num_workers would spread that over processes"
        self.give(f"{why}{spread}. {route.advice}")
        if options.engine.cache_bytes and not route.renders_here:
            because = why if indexed else "the images are decoded in worker processes"
            self.give(f"cache has no effect, because {because}")
        if indexed and has_copy:
            self.give(f"path has no effect, because {why}")
        if indexed and not in_workers and options.timeout < math.inf:
            self.give(f"timeout has no effect without num_workers, because {why}")

    def of_enlarging(self, requests: list[Request]) -> None:
        for request in requests:
            archive = request.images.archive_of(0)
            stored = archive.header.settings.get("size") or math.inf
            for plan, spec in zip(request.planned.plans, request.specs, strict=False):
                larger = min(spec.width, spec.height) > stored
                if larger and abs(np.linalg.det(plan.homography[0, :2, :2])) < 1:  # not just padded
                    self.give(
                        f"the output, {spec.width}x{spec.height}, is larger than the images of "
                        f"{archive.path}, which was built with --size {stored}: a larger --size "
                        "would keep more detail",
                        topic="size",
                    )
