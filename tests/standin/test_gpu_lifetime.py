"""Stream order, and how long memory and driver objects live, under the stand-in."""

import contextlib
import gc
import os
import sys
import threading
import warnings

import pytest
import torch

import filmstrip
from filmstrip import transforms as T
from filmstrip._loader.device.transfer import MAX_BATCHES_AHEAD, DeviceTransfer
from standin.client import Client
from standin.driver import Fault
from standin.loaders import (
    RECIPES,
    assert_same,
    cpu_epoch,
    epoch,
    make_loader,
    on_host,
    plug_in_gpu,
)
from support.archives import build, scene


def count_slots(model, batch_size):
    return sum(block.memory.size == batch_size * 3 * 24 * 24 for block in model.allocator.blocks)


def test_the_users_stream_waits_for_a_slow_warp(driver, archive):
    plug_in_gpu(driver)
    loader = make_loader(archive)
    assert loader.backend.decoder == "nvdec"
    driver.set(warp_milliseconds=1000)
    assert_same(epoch(loader), cpu_epoch(archive))


def test_kept_batches_are_never_overwritten(driver, archive):
    plug_in_gpu(driver)
    kept = list(make_loader(archive, batch_size=2))
    assert_same(on_host(kept), cpu_epoch(archive, batch_size=2))


@pytest.mark.parametrize("own_stream", [False, True])
def test_queued_work_reads_its_batch_after_the_batch_is_dropped(driver, archive, own_stream):
    model = plug_in_gpu(driver)
    stream = model.new_stream() if own_stream else model.current_stream()
    with model.stream(stream):
        copies = [
            list(map(model.queue_copy, batch)) for batch in make_loader(archive, batch_size=2)
        ]
    stream.synchronize()
    assert_same(copies, cpu_epoch(archive, batch_size=2))


def test_a_loop_that_never_waits_for_the_gpu_gets_only_so_far_ahead(driver, archive):
    model = plug_in_gpu(driver)
    options = {"batch_size": 4, "shuffle": False, "sampler": list(range(24)) * 8}
    loader = make_loader(archive, **options)
    copies = [model.queue_copy(images) for images, *_ in loader]
    assert count_slots(model, 4) <= loader.multibuffering + 2 + MAX_BATCHES_AHEAD < len(loader) / 4
    model.current_stream().synchronize()
    assert_same([[copy] for copy in copies], [batch[:1] for batch in cpu_epoch(archive, **options)])


def test_a_batch_can_be_lent_on_to_another_stream(driver, archive):
    model = plug_in_gpu(driver)
    other, copies = model.new_stream(), []
    for batch in make_loader(archive, batch_size=2):
        other.wait_event(model.current_stream().record_event())
        for tensor in batch:
            tensor.record_stream(other)
        with model.stream(other):
            copies.append(list(map(model.queue_copy, batch)))
        model.current_stream().synchronize()
    other.synchronize()
    assert_same(copies, cpu_epoch(archive, batch_size=2))


def test_background_threads_spare_a_graph_that_is_being_captured(driver, archive):
    def wait_for_the_gpu(batch):
        threads.add(threading.current_thread().name)
        with Client() as client:
            client.finish()
        return batch

    threads = set()
    plug_in_gpu(driver)
    driver.set(graph_capture=1)
    send = DeviceTransfer.send
    DeviceTransfer.send = lambda transfer, batch: send(transfer, wait_for_the_gpu(batch))
    epoch(make_loader(archive, RECIPES["mixed"][0], **RECIPES["mixed"][1]))
    epoch(filmstrip.Prefetcher([torch.ones(1)], "cuda"))
    assert threads == {"filmstrip-finish_0", "filmstrip-prefetch"}
    assert driver.take_violations() == []


def test_so_does_a_loader_that_is_dropped(driver, archive):
    plug_in_gpu(driver)
    driver.set(graph_capture=1)
    epoch(make_loader(archive, threads=3))
    gc.collect()
    assert (driver.take_violations(), driver.tallies("live.")) == ([], {})


@pytest.fixture(scope="module")
def largest_last(tmp_path_factory):
    images = [scene(64, 64, seed) for seed in range(23)] + [scene(900, 600)]
    return build(images, tmp_path_factory.mktemp("growing") / "growing.arrow", size=0)


@pytest.mark.parametrize("decoder", ["nvdec", "cpu"])
def test_after_warm_up_nothing_is_made_and_the_device_is_never_waited_for(
    driver, largest_last, decoder
):
    def made():
        lasting = driver.tallies("created.")
        del lasting["mapping"]
        waits = [driver.tallies()[kind] for kind in ("context_synchronizations", "spinning_waits")]
        return lasting, count_slots(model, 4), waits

    model = plug_in_gpu(driver)
    loader = make_loader(largest_last, batch_size=4, shuffle=False, decoder=decoder)
    on_host(next(iter(loader)))
    warm = made()
    for _ in range(3):
        for batch in loader:
            on_host(batch)
    assert made() == warm


def test_scratch_for_larger_images_grows_without_waiting_for_the_device(driver, largest_last):
    plug_in_gpu(driver)
    blur_first = T.Compose([T.ToTensor(), T.GaussianBlur(3), T.Resize((24, 24))])
    batches = iter(make_loader(largest_last, blur_first, batch_size=2, shuffle=False))
    on_host(next(batches))
    made, waits = driver.tallies("created."), driver.tallies()["context_synchronizations"]
    on_host(list(batches))
    assert driver.tallies("created.")["memory"] > made["memory"]
    assert driver.tallies()["context_synchronizations"] == waits


def test_all_decoders_of_all_loaders_share_two_streams(driver, archive):
    plug_in_gpu(driver)
    driver.set(engines=7)
    loaders = [make_loader(archive, threads=10), make_loader(archive, decoder="nvdec")]
    for loader in loaders:
        assert_same(epoch(loader), cpu_epoch(archive))
    created = driver.tallies("created.")
    assert (created["decoder"], created["stream"]) == (14, 2)


def test_new_loaders_reuse_the_slots_of_dropped_ones(driver, archive):
    model = plug_in_gpu(driver)
    for _ in range(4):
        epoch(make_loader(archive))
        gc.collect()
    assert len({block.stream for block in model.allocator.blocks}) == 1


def test_breaking_out_again_and_again_leaks_nothing(driver, archive):
    def held():
        live = driver.tallies("live.")
        del live["mapping"]
        return live, len(os.listdir("/proc/self/task")), len(os.listdir("/proc/self/fd"))

    model = plug_in_gpu(driver)
    loader = make_loader(archive, batch_size=2)
    on_host(next(iter(loader)))
    first = held()
    for _ in range(30):
        on_host(next(iter(loader)))
    assert held() == first
    assert count_slots(model, 2) == 4
    loader.set_epoch(0)
    assert_same(epoch(loader), cpu_epoch(archive, batch_size=2))


@pytest.mark.parametrize("recipe", ["bytes", "per-batch steps"])
def test_a_loader_on_the_second_gpu_touches_no_other(driver, archive, recipe):
    transform = RECIPES[recipe][0]
    model = plug_in_gpu(driver, index=1, self_check=True)
    actual = epoch(make_loader(archive, transform, device="cuda:1", decoder="nvdec"))
    assert_same(actual, cpu_epoch(archive, transform))
    assert model.devices_with_contexts == {1}
    assert [kind for kind in driver.tallies("created.") if "context" in kind] == ["context1"]


def test_the_cpu_path_never_calls_the_driver(driver, archive):
    cpu_epoch(archive)
    assert not driver.tallies("calls.")


def test_a_dataset_used_on_the_gpu_works_in_forked_workers(driver, archive):
    warnings.filterwarnings("ignore", ".*the slow way")
    plug_in_gpu(driver)
    loader = make_loader(archive, T.Compose([T.CenterCrop(32), T.PILToTensor()]), shuffle=False)
    expected = epoch(loader)
    stock = torch.utils.data.DataLoader(
        loader.dataset, 8, num_workers=1, multiprocessing_context="fork"
    )
    assert_same(epoch(stock), expected)


def test_a_stalled_decoder_times_out_and_can_carry_on(driver, archive):
    plug_in_gpu(driver)
    loader = make_loader(archive, timeout=0.1)
    assert loader.backend.decoder == "nvdec"
    driver.inject("cuvidMapVideoFrame64", Fault.STALL)
    batches = iter(loader)
    with pytest.raises(TimeoutError):
        next(batches)
    driver.clear_faults()
    actual = []
    while len(actual) < 3:
        with contextlib.suppress(TimeoutError):
            actual.append(on_host(next(batches)))
    assert_same(actual, cpu_epoch(archive))


def test_dropping_a_loader_waits_for_its_decoders(driver, archive):
    plug_in_gpu(driver)
    loader = make_loader(archive, timeout=0.01)
    assert loader.backend.decoder == "nvdec"
    driver.inject("cuLaunchKernel", Fault.STALL)
    batches = iter(loader)
    with pytest.raises(TimeoutError):
        next(batches)
    driver.wait_until_struck("cuLaunchKernel")
    assert driver.tallies("live.")["mapping"]
    threading.Timer(0.05, driver.clear_faults).start()
    del loader, batches
    gc.collect()
    assert not driver.tallies("live.")


def test_exit_with_a_live_iterator_is_clean(driver, archive):
    plug_in_gpu(driver)
    sys.live_iterator = iter(make_loader(archive, batch_size=2))
    next(sys.live_iterator)
    assert driver.tallies("live.")["decoder"]
    sys.exit(0)
