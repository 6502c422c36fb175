"""What other people's scripts do around a loader."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
import torch

import filmstrip
from support.routes import assert_equal, every_route, loader_on, slow_routes_may_warn
from support.training import TESTS

pytestmark = slow_routes_may_warn
EXITS = os.environ.get("FILMSTRIP_EXITS", "5")


@pytest.mark.forks
@pytest.mark.slow
def test_an_exit_with_loaders_at_work_is_clean_and_silent(archive):
    command = [sys.executable, Path(__file__).with_name("exits.py"), archive, EXITS]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join([str(TESTS), *sys.path])}
    result = subprocess.run(
        command, env=environment, capture_output=True, text=True, timeout=60 * int(EXITS)
    )
    assert (result.returncode, result.stdout + result.stderr) == (0, "")


def train(loader):
    total = torch.zeros(())
    for images, labels in loader:
        total = total + images.mean() + labels.sum()
    return total


@every_route
def test_the_loop_may_be_compiled(archive, route):
    compiled = torch.compile(train, backend="eager")
    assert_equal(compiled(loader_on(route, archive)), train(loader_on(route, archive)))


def test_so_may_all_else_that_a_loop_asks_of_filmstrip(archive):
    def everything():
        loader = loader_on("steps", archive)
        loader.set_epoch(2)
        loader.load_state_dict(loader.state_dict())
        total = train(filmstrip.Prefetcher(loader, "cpu"))
        for _, mini_batches in loader.iterations(2):
            total = total + train(mini_batches)
        return total + loader.dataset[3][1] + loader.stats()["batches"]

    assert_equal(torch.compile(everything, backend="eager")(), everything())


@every_route
def test_our_class_may_take_the_place_of_torchs(archive, route, monkeypatch):
    expected = list(loader_on(route, archive))
    monkeypatch.setattr(torch.utils.data, "DataLoader", filmstrip.DataLoader)
    assert_equal(list(filmstrip.Prefetcher(loader_on(route, archive), "cpu")), expected)
