"""What a loader starts at its first batch and keeps from epoch to epoch."""

from __future__ import annotations

import os
from collections.abc import Iterator

from filmstrip._background import Background
from filmstrip._loader.batches.advice import Warnings
from filmstrip._loader.batches.route import Pixels, Route
from filmstrip._loader.batches.workers import Workers, signature
from filmstrip._loader.catalog import Catalog
from filmstrip._loader.device.engine import Engine, start, start_on_cpu
from filmstrip._loader.device.transfer import DeviceLike, DeviceTransfer, choose_device


class Resources:
    """It holds no reference to the loader, so its threads end when the loader is dropped."""

    def __init__(self, warnings: Warnings) -> None:
        self.process = os.getpid()
        self.warnings = warnings
        self.catalog: Catalog | None = None  # of the latest pass
        self.planning = Background(1, "filmstrip-plan")
        self._transfers: dict[DeviceLike, DeviceTransfer] = {}
        self._engines: dict[object, Engine] = {}
        self._idle_workers: Workers | None = None

    def transfer(self, device: DeviceLike) -> DeviceTransfer:
        if device not in self._transfers:
            self._transfers[device] = DeviceTransfer(choose_device(device))
        return self._transfers[device]

    def engine(self, route: Route) -> Engine:
        assert route.catalog is not None
        archives, options = route.catalog.archives, route.options.engine
        transfer = self.transfer(route.options.device)
        # Per-sample Python needs its pixels on the host, whatever the device.
        on_host = route.pixels is Pixels.PER_SAMPLE and transfer.stream is not None
        key = (on_host, transfer, options, *(archive.fingerprint for archive in archives))
        if key not in self._engines:
            self._engines[key] = (
                start_on_cpu(archives, options, route.why_per_sample)
                if on_host
                else start(archives, options, transfer)
            )
        return self._engines[key]

    def counters(self) -> Iterator[dict[str, float]]:
        return (engine.pipeline.stats() for engine in list(self._engines.values()))

    def workers(self, route: Route) -> Workers:
        idle, self._idle_workers = self._idle_workers, None
        if idle is not None and idle.signature == signature(route):
            return idle
        return Workers(route, route.options.num_workers)

    def release(self, workers: Workers) -> None:
        if workers.reusable:
            self._idle_workers = workers
        else:
            workers.stop()
