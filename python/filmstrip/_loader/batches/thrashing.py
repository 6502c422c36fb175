"""Tells which blocks the cache may have lost, and warns of an order that makes it lose many."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from filmstrip._archive.remote.streaming import StreamedArchive
from filmstrip._loader.batches.advice import Warnings
from filmstrip._loader.device.engine import local_ranks
from filmstrip._loader.order.schedule import Pass

_ADVICE = "Use filmstrip.Sampler with its default window, or raise stream="
_REFETCHES, _SHARE_REFETCHED = 4, 0.2  # above both, the order thrashes


class ThrashWatch:
    """The cache evicts what was asked for longest ago, so age is counted in bytes asked for."""

    def __init__(
        self, archives: Sequence[StreamedArchive], current: Pass, warnings: Warnings
    ) -> None:
        self._warnings, windows = warnings, current.cursor.windows
        self._budget = min(each.stream.cache.budget for each in archives)
        size, images = sum(each.size for each in archives), sum(map(len, archives))
        self._all_fits = size <= self._budget
        ranks = current.samplers.ranks()[1]
        self._room = self._budget // (min(local_ranks(), ranks) if windows else 1)
        self._asked_at: dict[int, int] = {}
        self._clock = self._refetches = 0
        if windows and windows.size / ranks * size / images > self._room:
            self._warn(f"a window of {windows.size:,} images does not fit")
        elif not windows and current.samplers.shuffles:
            self._warn("the sampler shuffles the whole dataset, which does not fit")

    def is_due(self, block: int, archive: Any) -> bool:
        """Whether to ask the cache for a block that a batch wants: at first, and as it ages."""
        earlier = self._asked_at.get(block)
        if earlier is not None and (self._all_fits or self._clock - earlier < self._room // 2):
            return False
        self._refetches += earlier is not None and self._clock - earlier > self._room
        if self._refetches > max(_REFETCHES, _SHARE_REFETCHED * len(self._asked_at)):
            self._warn("the sampler comes back to blocks of images that no longer fit")
        self._clock += archive.size * min(archive.block_rows, len(archive)) // len(archive)
        self._asked_at[block] = self._clock
        return True

    def _warn(self, cause: str) -> None:
        if not self._all_fits:
            budget = f"in stream's budget of {self._budget / 1e6:,g} MB"
            effect = "so the cache will thrash, and fetch the same bytes many times"
            self._warnings.give(f"{cause} {budget}, {effect}. {_ADVICE}", topic="thrash")
