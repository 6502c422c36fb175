"""Threads and forked children that use a loader, and the random generators that threads share."""

import os
import random
import signal
import sys
import threading
import time
import traceback
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch

import filmstrip
from support.routes import (
    assert_equal,
    draw,
    every_route,
    generator_states,
    loader_on,
    slow_routes_may_warn,
)

pytestmark = slow_routes_may_warn
UNSEEDED = ("collate_fn", "targets", "per sample", "getitem")  # their code draws in this process


def seed_all():
    random.seed(1), np.random.seed(1), torch.manual_seed(1)


def contents(batches):
    return sorted([tensor.numpy().tobytes() for tensor in batch] for batch in batches)


@pytest.fixture
def restless():
    """Makes threads take turns as often as they can."""
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    yield
    sys.setswitchinterval(interval)


@every_route
def test_threads_that_share_an_iterator_get_each_batch_once(archive, route, restless):
    def batches():
        return iter(loader_on(route, archive, ("label", "index"), batch_size=1))

    expected, shared = list(batches()), batches()
    with warnings.catch_warnings(record=True) as caught, ThreadPoolExecutor(4) as pool:
        warnings.filterwarnings("always", ".*background thread")
        seen = [next(shared)] + [batch for share in pool.map(list, [shared] * 4) for batch in share]
    if route in UNSEEDED:
        assert "your own code is not seeded" in str(caught[-1].message)
        seen, expected = ([batch[2:] for batch in each] for each in (seen, expected))
    assert contents(seen) == contents(expected)


@pytest.mark.forks
@pytest.mark.filterwarnings("ignore:.*fork")
@every_route
def test_a_forked_child_is_refused_its_parents_iterator_and_can_start_its_own(archive, route):
    expected = list(loader_on(route, archive))
    loader = loader_on(route, archive, persistent_workers="workers" in route)
    batches = iter(loader)
    next(batches)
    if not (child := os.fork()):
        status = 1
        try:
            signal.alarm(60)
            torch.set_num_threads(1)  # OpenMP's threads do not survive a fork
            with pytest.raises(filmstrip.Error, match="after a fork"):
                next(batches)
            del batches
            loader.set_epoch(0)
            assert_equal(list(loader), expected)
            del loader
            status = 0
        except BaseException:
            traceback.print_exc()
        finally:
            os._exit(status)
    assert os.waitpid(child, 0)[1] == 0
    assert_equal(list(batches), expected[1:])


@every_route
def test_loading_leaves_the_loops_generators_alone(archive, route):
    before = generator_states()
    list(loader_on(route, archive, batch_transform=lambda x, y: x * draw()))
    assert generator_states() == before


@every_route
def test_so_does_loading_under_a_prefetchers_thread(archive, route):
    def slow(images, labels):
        time.sleep(0.003)
        return images * draw()

    expected, seen, drawn = list(loader_on(route, archive, batch_transform=slow)), [], []
    loader = loader_on(route, archive, batch_transform=slow)
    seed_all()
    for batch in filmstrip.Prefetcher((batch for batch in loader), "cpu"):
        seen.append(batch)
        for _ in range(5):
            drawn.append(draw())
            time.sleep(0.001)
    seed_all()
    assert drawn == [draw() for _ in drawn]
    assert_equal(seen, expected)


def test_a_thread_of_the_users_never_rewinds_the_loops_generators(archive):
    started, drawn = threading.Event(), threading.Event()

    def wait(images, labels):
        started.set()
        assert drawn.wait(60)
        return images

    def load():
        with pytest.warns(filmstrip.FilmstripWarning, match="not seeded"):
            next(iter(loader_on("fused", archive, batch_transform=wait)))

    filmstrip.Dataset(archive)  # as a training thread would
    seed_all()
    with ThreadPoolExecutor(1) as pool:
        loading = pool.submit(load)
        assert started.wait(60)
        first = draw()
        drawn.set()
        loading.result()
    second = draw()
    seed_all()
    assert (first, second) == (draw(), draw())


def test_a_thread_that_trains_in_the_main_ones_place_is_seeded(archive, monkeypatch):
    expected = list(loader_on("per sample", archive))
    monkeypatch.setattr("filmstrip._loader.threads.creators", set())
    with ThreadPoolExecutor(1) as pool:
        assert_equal(pool.submit(lambda: list(loader_on("per sample", archive))).result(), expected)
