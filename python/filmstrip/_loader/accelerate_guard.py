"""Warns that Accelerate's `prepare` builds a slow loader, or stops it if that would be wrong."""

from __future__ import annotations

import sys
from typing import Any

from filmstrip._errors import ArgumentError, warn

_LOST_OPTIONS = ("shape", "batch_transform", "dtype", "worker_init_args", "worker_init_kwargs")


class WatchedAttribute:
    """An ordinary attribute, but for the check that it makes when Accelerate reads it.

    `prepare` copies a few attributes into a loader of torch's, and calls nothing on the way, so
    there is no other place to object. The value stays in `vars`, where Lightning looks for it.
    """

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __get__(self, loader: Any, owner: type) -> Any:
        if loader is None:
            return self
        if sys._getframe(1).f_globals.get("__name__") == "accelerate.data_loader":
            _check(loader)
        return vars(loader)[self._name]

    def __set__(self, loader: Any, value: Any) -> None:
        vars(loader)[self._name] = value


def _check(loader: Any) -> None:
    lost = [name for name in _LOST_OPTIONS if getattr(loader, name) is not None]
    harms = [f"ignore {', '.join(lost)}"] if lost else []
    if loader._schedule.samplers.ranks()[1] > 1:
        harms.append("shard the sampler's share a second time")
    name = "skip_first_batches" if hasattr(loader, "_is_accelerate_prepared") else "prepare"
    cure = f"use filmstrip.integrations.accelerate.{name}"
    if harms:
        raise ArgumentError(
            f"Accelerate's {name} would replace this loader by one that would "
            f"{' and '.join(harms)}: {cure}, or leave it out of prepare and give it a "
            "filmstrip.Sampler"
        )
    warn(f"Accelerate's {name} replaces this loader by one that decodes an image at a time: {cure}")
