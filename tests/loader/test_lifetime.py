"""Kept batches, abandoned passes, timeouts, Ctrl-C and exits."""

import gc
import os
import signal
import threading

import pytest
import torch

import filmstrip
from filmstrip import transforms as T
from support.archives import labels_of
from support.resources import usage, wait_until

CROPS = T.Compose([T.RandomResizedCrop(48), T.ToTensor()])
WITH_BATCH_WORK = T.Compose([CROPS, T.RandomErasing()])
BOTH_PATHS = pytest.mark.parametrize("transform", [CROPS, WITH_BATCH_WORK], ids=["warp", "steps"])


def load(archive, transform=CROPS, **options):
    data = filmstrip.Dataset(archive, transform)
    return filmstrip.DataLoader(data, **{"batch_size": 2, "seed": 0, **options})


WAYS_TO_KEEP = {
    "whole": (lambda x: x, lambda kept: kept),
    "slice": (lambda x: x[1:, :, 3:], lambda kept: kept),
    "detached": (lambda x: x.detach(), lambda kept: kept),
    "numpy": (lambda x: x.cpu().numpy()[0], torch.from_numpy),
    "capsule": (torch.to_dlpack, torch.from_dlpack),
    "autograd": (
        lambda x: (x * torch.ones_like(x, requires_grad=True)).sum().grad_fn,
        lambda node: node.next_functions[0][0]._saved_self,
    ),
}


@BOTH_PATHS
@pytest.mark.parametrize("way", WAYS_TO_KEEP)
def test_nothing_that_is_kept_is_overwritten(archive, device, transform, way):
    keep, read = WAYS_TO_KEEP[way]
    kept = [keep(images) for images, _ in load(archive, transform, device=device)]
    cloned = [keep(images.clone()) for images, _ in load(archive, transform, device=device)]
    torch.testing.assert_close(list(map(read, kept)), list(map(read, cloned)), atol=0, rtol=0)


@BOTH_PATHS
def test_a_plain_loop_stays_within_its_slots(archive, transform, monkeypatch):
    from filmstrip._loader.device import slots

    made, allocate = [], slots._map
    monkeypatch.setattr(slots, "_map", lambda size: made.append(size) or allocate(size))
    loader = load(archive, transform, device="cpu", batch_size=5, multibuffering=2)
    gc.disable()
    try:
        for _ in range(20):
            for _images, _ in loader:
                pass
    finally:
        gc.enable()
    assert len(made) == 3


@BOTH_PATHS
@pytest.mark.slow
def test_abandoned_passes_leak_nothing(archive, device, transform):
    before = usage()
    loader = load(archive, transform, device=device, shuffle=True)
    for _ in range(20):
        next(iter(loader))
    warm = usage()
    for _ in range(500):
        next(iter(loader))
    after = usage()
    assert after.threads <= warm.threads
    assert after.files <= warm.files
    assert after.private_bytes - warm.private_bytes < 8e6
    del loader
    if transform is CROPS and device == "cpu":  # torch keeps threads and files of its own
        wait_until(lambda: usage().threads <= before.threads)  # an executor's is not joined
        assert usage().files <= before.files


@pytest.mark.parametrize(
    ("transform", "mix"),
    [(CROPS, T.MixUp(num_classes=4)), (T.Compose([T.CenterCrop(8), T.RandomSolarize(9, 1)]), None)],
    ids=["mixing", "steps"],
)
def test_work_in_place_runs_under_inference_mode(archive, device, transform, mix):
    options = {"device": device, "batch_transform": mix}
    with torch.inference_mode():
        batches = list(load(archive, transform, **options))
    torch.testing.assert_close(batches, list(load(archive, transform, **options)), atol=0, rtol=0)


def test_two_passes_of_one_loader_can_interleave(archive, device):
    loader, reference = (load(archive, device=device, shuffle=True) for _ in range(2))
    interleaved = list(zip(*zip(loader, loader, strict=True), strict=True))
    torch.testing.assert_close(interleaved, [tuple(reference), tuple(reference)], atol=0, rtol=0)


def test_a_batch_larger_than_the_store_is_cut_into_jobs(archive, device):
    data = filmstrip.Dataset(archive, T.Resize((16, 16)))

    class Uneven(list):
        batch_size = 1  # which the stores are sized by

    batches = Uneven([[0], list(range(24)) * 3])
    _, (images, labels) = filmstrip.DataLoader(data, batch_sampler=batches, device=device)
    assert labels_of(images) == labels.tolist() == data.targets * 3


@pytest.fixture
def slow(monkeypatch):
    """A transform whose batch takes one thread a good part of a second."""
    monkeypatch.setenv("FILMSTRIP_CPU_KERNEL", "reference")
    return T.Resize((250, 2000), interpolation="bicubic")


@pytest.mark.parametrize("steps", [[], [T.RandomInvert(p=0.5), T.RandomPosterize(8)]])
def test_a_timeout_loses_no_batch(archive, slow, steps):
    options = {"device": "cpu", "threads": 1, "multibuffering": 1, "timeout": 0.002}
    batches = iter(load(archive, T.Compose([slow, *steps]), sampler=[9, 20], **options))
    messages = []
    while True:
        try:
            _, labels = next(batches)
            break
        except TimeoutError as error:
            messages.append(str(error))
    assert "timeout=0.002" in messages[0]
    assert labels.tolist() == [1, 3]


def test_ctrl_c_interrupts_a_wait_that_lets_other_threads_run(archive, slow):
    loader = load(archive, slow, batch_size=600, sampler=[0] * 600, device="cpu", threads=1)
    batches, waited = iter(loader), threading.Event()

    def interrupt():
        while not waited.wait(0.01):
            if loader._running and loader.stats()["warp_seconds"]:
                return os.kill(os.getpid(), signal.SIGINT)
        return None

    helper = threading.Thread(target=interrupt)
    helper.start()
    try:
        with pytest.raises(KeyboardInterrupt):
            next(batches)
    finally:
        waited.set()
        helper.join()
    assert loader.stats()["bytes_read"] < 300 * archive.stat().st_size / 24


def test_ctrl_c_while_planning_loses_no_batch(archive):
    interrupts = [KeyboardInterrupt]

    def warp(index, in_shape, out_shape, rng):
        if index == 2 and interrupts:
            raise interrupts.pop()
        return 1, 0, 0, 0, 1, 0, 0, 0, 1

    data = filmstrip.Dataset(archive, columns=["index"]).subset(range(4))
    batches = iter(filmstrip.DataLoader(data, 8, warp_transform=warp))
    with pytest.raises(KeyboardInterrupt):
        next(batches)
    assert [index.item() for _, index in batches] == [0, 1, 2, 3]
