"""Measures the rate of a stream of batches, and supplies the order that keeps one endless."""

import time
from collections.abc import Iterator
from typing import Any

import torch

from gpu_check.setting import Setting


class EndlessShuffle(torch.utils.data.Sampler[int]):
    """One long epoch. No batch holds an image twice, which a loader could decode only once."""

    _PASSES = 100_000

    def __init__(self, images: int) -> None:
        self._images = images

    def __len__(self) -> int:
        return self._images * self._PASSES

    def __iter__(self) -> Iterator[int]:
        for _ in range(self._PASSES):
            yield from torch.randperm(self._images).tolist()


def finish_queued_work(setting: Setting) -> None:
    """Waits for this thread's stream alone: other streams may be busy on purpose."""
    if not setting.rehearsal:
        torch.cuda.current_stream().synchronize()


def measure(setting: Setting, batches: Iterator[Any], burst: int = 4) -> dict[str, float]:
    """Times whole bursts, the number of batches that the source delivers at about one moment."""

    def take(count: int) -> None:
        for _ in range(count):
            next(batches)

    take(3 * burst)  # starts the source, and empties whatever it prefetched meanwhile
    finish_queued_work(setting)
    start, cpu_start, bursts = time.perf_counter(), time.process_time(), 0
    while bursts < 3 or time.perf_counter() < start + setting.seconds:
        take(burst)
        bursts += 1
    finish_queued_work(setting)
    seconds = time.perf_counter() - start
    return {
        "images_per_second": round(bursts * burst * setting.batch_size / seconds, 1),
        "cores_of_this_process": round((time.process_time() - cpu_start) / seconds, 2),
    }
