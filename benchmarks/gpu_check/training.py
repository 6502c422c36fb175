"""How much the loader slows a ResNet-50's training, and how much training slows the loader."""

import itertools
import statistics
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from typing import Any

import torch
from torchvision.models import resnet50

from gpu_check.rates import both_kinds, make_loader, what_ran
from gpu_check.setting import Setting
from gpu_check.timing import finish_queued_work, measure

_ROUNDS = 3


def training(setting: Setting) -> Iterator[dict[str, Any]]:
    step = _training_step(setting)
    loader = make_loader(setting, archive="default", memory_format=torch.channels_last)
    batches = iter(loader)
    sources: dict[str, Iterator[Any]] = {
        "synthetic": itertools.repeat([one.clone() for one in next(batches)]),
        "loader": batches,
    }

    def seconds_per_step(source: Iterator[Any]) -> float:
        finish_queued_work(setting)
        start = time.perf_counter()
        for images, labels in itertools.islice(source, setting.training_steps):
            step(images, labels)
        finish_queued_work(setting)
        return (time.perf_counter() - start) / setting.training_steps

    seconds_per_step(batches)
    # The two take turns, so that a drifting clock speed falls on both.
    rounds = [[seconds_per_step(source) for source in sources.values()] for _ in range(_ROUNDS)]
    synthetic, loaded = map(statistics.median, zip(*rounds, strict=True))
    ran = what_ran(loader)
    yield ran | {
        "milliseconds_per_step": {"synthetic": 1000 * synthetic, "loader": 1000 * loaded},
        "ratio": loaded / synthetic,
    }

    yield {"loader": "alone"} | ran | measure(setting, batches)
    others = {"the CPU alone": {"decoder": "cpu"}, "both": both_kinds()}
    stop = threading.Event()

    def train_until_stopped() -> None:
        while not stop.is_set():
            seconds_per_step(sources["synthetic"])

    # On the training's own stream, the batches would be measured waiting behind it.
    own_stream = nullcontext() if setting.rehearsal else torch.cuda.stream(torch.cuda.Stream())
    with ThreadPoolExecutor(1) as pool, own_stream:
        trainer = pool.submit(train_until_stopped)
        try:
            yield {"loader": "beside training"} | ran | measure(setting, batches)
            for mode, options in others.items():
                other = make_loader(setting, archive="default", **options)
                row = what_ran(other) | measure(setting, iter(other))
                yield {"loader": f"beside training, {mode}"} | row
        finally:
            stop.set()
        trainer.result()


def _training_step(setting: Setting) -> Callable[[torch.Tensor, torch.Tensor], None]:
    model = resnet50().to(setting.torch_device, memory_format=torch.channels_last)
    optimizer = torch.optim.SGD(model.parameters(), lr=1e-4, momentum=0.9)

    def step(images: torch.Tensor, labels: torch.Tensor) -> None:
        with torch.autocast(setting.torch_device, torch.bfloat16, enabled=not setting.rehearsal):
            loss = torch.nn.functional.cross_entropy(
                model(images.float() if setting.rehearsal else images), labels
            )
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()

    return step
