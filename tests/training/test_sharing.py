"""Handing batches to other libraries and processes."""

import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest
import torch
import torch.multiprocessing

from filmstrip import transforms as T
from support.training import EXAMPLES, add_noise, crops, indexed, loader_of, run, summary

EXPORTS = {
    "numpy": (np.from_dlpack, torch.from_numpy),
    "legacy capsule": (torch.to_dlpack, torch.from_dlpack),
    "capsule of a slice": (lambda images: torch.to_dlpack(images[:2]), torch.from_dlpack),
}


@pytest.mark.parametrize("memory_format", [torch.contiguous_format, torch.channels_last])
@pytest.mark.parametrize("name", EXPORTS)
def test_an_export_is_no_copy_and_keeps_its_slot(archive, name, memory_format):
    export, restore = EXPORTS[name]
    loader = loader_of(indexed(archive), 2, multibuffering=1, memory_format=memory_format)
    held = [(export(images), images.data_ptr(), images.clone()) for images, _ in loader]
    run(loader)
    for exported, address, expected in held:
        images = restore(exported)
        assert images.data_ptr() == address
        assert torch.equal(images, expected)


@pytest.mark.parametrize("name", EXPORTS)
def test_a_dropped_export_gives_its_slot_back(archive, name):
    addresses = set()
    for images, _ in loader_of(indexed(archive), 1, multibuffering=1):
        EXPORTS[name][0](images)
        addresses.add(images.data_ptr())
    assert len(addresses) <= 2


@pytest.fixture(params=["file_descriptor", "file_system"])
def sharing_strategy(request):
    before = torch.multiprocessing.get_sharing_strategy()
    torch.multiprocessing.set_sharing_strategy(request.param)
    yield
    torch.multiprocessing.set_sharing_strategy(before)


@pytest.mark.usefixtures("sharing_strategy")
def test_batches_can_be_sent_to_another_process(archive):
    expected = run(loader_of(indexed(archive)))
    with torch.multiprocessing.get_context("fork").Pool(1) as pool:
        sent = [pool.apply_async(summary, [batch]) for batch in loader_of(indexed(archive))]
        assert [result.get(60) for result in sent] == expected


@pytest.mark.usefixtures("sharing_strategy")
@pytest.mark.filterwarnings("ignore:.*cannot be planned")
def test_batches_come_from_workers_and_can_be_exported(archive):
    data = indexed(archive, 8, T.Compose([crops(), add_noise]))
    capsules = [list(map(torch.to_dlpack, batch)) for batch in loader_of(data, num_workers=1)]
    assert run(list(map(torch.from_dlpack, batch)) for batch in capsules) == run(loader_of(data))


@pytest.mark.skipif(not find_spec("jax"), reason="needs jax")
@pytest.mark.slow
def test_jax_takes_batches_without_a_copy_and_its_example_learns(archive):
    # JAX's threads make later forks unsafe, so it gets a process of its own.
    command = [sys.executable, Path(__file__).with_name("with_jax.py"), EXAMPLES, archive]
    result = subprocess.run(command, capture_output=True, text=True, timeout=300)
    assert result.returncode == 0, result.stderr
    losses = [float(line.split()[-1]) for line in result.stdout.splitlines()]
    assert len(losses) == 10
    assert losses[-1] < losses[0] / 4
