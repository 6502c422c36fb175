"""`filmstrip bench`: times a loader on the usual training work."""

import itertools
import json
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Annotated, Any

from typer import Option

import filmstrip
from filmstrip._cli.reading import Archives, StorageOptions
from filmstrip._errors import check_integer

_ADVICE = {
    "read": "put the archive on a faster disk, or build it with a higher --qp",
    "decode": "use NVDEC, more threads or cache=, or build with a smaller --size or a higher --qp",
    "warp": "use a GPU, more threads, or a smaller output",
    "python": "use larger batches",
}
_MIN_EPOCH_BATCHES = 64  # the threads run dry between epochs, which a small archive would overstate


def bench(
    archives: Archives,
    crop: Annotated[int, Option(help="The side of the random crops.")] = 224,
    batch_size: Annotated[int, Option(help="Images in a batch.")] = 256,
    threads: Annotated[
        int | None, Option(help="CPU threads that decode. Default: one for each core in reach.")
    ] = None,
    device: Annotated[
        str | None, Option(help="Such as cpu or cuda:0. Default: a GPU, if there is one.")
    ] = None,
    decoder: Annotated[str, Option(help="auto, nvdec or cpu.")] = "auto",
    cache: Annotated[str | None, Option(help="A budget for decoded pictures, like 8GB.")] = None,
    seconds: Annotated[float, Option(min=0, help="How long to measure.")] = 10,
    as_json: Annotated[bool, Option("--json", help="Print the figures as JSON.")] = False,
    storage_options: StorageOptions = None,
) -> None:
    """Measure how fast an archive loads on this machine, and which stage limits it."""
    from filmstrip._archive.locate import locate

    options = {"threads": threads, "device": device, "decoder": decoder, "cache": cache}
    figures = _measure(locate(archives, storage_options), crop, batch_size, seconds, **options)
    if as_json:
        print(json.dumps(figures))
        return
    print(f"{figures['images_per_second']:,.0f} images/s ({figures['backend']})")
    print(f"  {figures['cores']:.1f} cores busy, {figures['read_mb_per_second']:,.1f} MB/s read")
    for stage, cost in figures["microseconds_an_image"].items():
        print(f"  {stage:<7}{cost:>9,.1f} us an image")
    print(f"limited by {figures['limit']}: {figures['advice']}")


def _measure(
    archives: Sequence[Path], crop: int, batch_size: int, seconds: float, **options: Any
) -> dict[str, Any]:
    """Random resized crops, flipped and normalised to float32. `options` are the loader's."""
    from filmstrip import transforms as T

    steps = [T.RandomResizedCrop(crop), T.RandomHorizontalFlip(), T.ToTensor()]
    data = filmstrip.Dataset(archives, T.Compose([*steps, T.Normalize([0.5] * 3, [0.25] * 3)]))
    length = max(len(data), _MIN_EPOCH_BATCHES * check_integer("batch_size", batch_size, 1))
    # A new order each time, or a second run would find its images in the page cache.
    sampler = filmstrip.Sampler(data, seed=time.time_ns(), length=length)
    loader = filmstrip.DataLoader(data, batch_size=batch_size, sampler=sampler, **options)
    batches = itertools.chain.from_iterable(itertools.repeat(loader))
    _run(batches, min(seconds / 4, 2))

    def snapshot() -> dict[str, float]:
        clocks = {"wall": time.perf_counter(), "cpu": time.process_time()}
        return loader.stats() | clocks | {"python_seconds": time.thread_time()}

    before = snapshot()
    _run(batches, seconds)
    spent = {name: value - before[name] for name, value in snapshot().items()}

    stages = {stage: spent[f"{stage}_seconds"] for stage in _ADVICE}
    # The other stages share many threads; Python has one, and limits only when that one is full.
    full = stages["python"] > 0.8 * spent["wall"]
    limit = "python" if full else max(("read", "decode", "warp"), key=stages.__getitem__)
    return {
        "images_per_second": spent["images"] / spent["wall"],
        "backend": str(loader.backend),
        "cores": spent["cpu"] / spent["wall"],
        "read_mb_per_second": spent["bytes_read"] / spent["wall"] / 1e6,
        "microseconds_an_image": {name: 1e6 * t / spent["images"] for name, t in stages.items()},
        "limit": limit,
        "advice": _ADVICE[limit],
    }


def _run(batches: Iterator[Any], seconds: float) -> None:
    deadline = time.perf_counter() + seconds
    for images, _ in batches:
        if time.perf_counter() >= deadline:
            images[0, 0, 0, 0].item()  # waits for the device
            return
