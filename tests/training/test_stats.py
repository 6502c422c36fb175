"""`loader.stats()`, and what lasts from epoch to epoch."""

import os
import time

import pytest
from pyarrow.feather import read_table

from filmstrip import transforms as T
from support.training import add_noise, indexed, loader_of, run

WHOLE = T.Compose([T.Resize((8, 8)), T.PILToTensor()])


@pytest.mark.filterwarnings("ignore:.*cannot be planned")
@pytest.mark.parametrize("transform", [WHOLE, T.Compose([WHOLE, add_noise])])
def test_it_counts_images_batches_and_bytes(archive, transform):
    loader = loader_of(indexed(archive, None, transform), 10, num_workers=1)
    before = loader.stats()
    assert set(before.values()) == {0}
    run(loader, 2)
    stats = loader.stats()
    stored = sum(map(len, read_table(archive)["tiles"].to_pylist()))
    assert stats.keys() == before.keys()
    assert (stats["images"], stats["batches"], stats["bytes_read"]) == (48, 6, 2 * stored)


def test_it_tells_waiting_for_the_loader_from_the_loops_own_time(archive):
    loader = loader_of(indexed(archive, 4, target_transform=lambda n: time.sleep(0.02) or n), 2)
    started = time.perf_counter()
    for _ in loader:
        time.sleep(0.05)
    elapsed, stats = time.perf_counter() - started, loader.stats()
    assert stats["wait_seconds"] >= 4 * 0.02
    assert stats["wait_seconds"] + 2 * 0.05 <= stats["total_seconds"] <= elapsed


def test_the_next_epoch_reuses_the_threads_and_slots(archive):
    def epoch():
        slots = {images.data_ptr() for images, _ in loader}
        return slots, set(os.listdir("/proc/self/task"))

    loader = loader_of(indexed(archive), 2, shuffle=True, threads=2)
    slots, threads = epoch()
    for _ in range(3):
        later_slots, later_threads = epoch()
        assert later_slots <= slots
        assert later_threads <= threads
