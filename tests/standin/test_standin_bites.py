"""Each of these mistakes in the shipped code would fail a test.

A fault makes the driver see what it would see if the mistake had been made. The Python ones are
made for real.
"""

import pytest

from filmstrip import DeviceError, _cuda
from standin.driver import Fault
from standin.loaders import assert_same, cpu_epoch, epoch, make_loader, plug_in_gpu


def started_loader(archive, **options):
    loader = make_loader(archive, **options)
    assert loader.backend.warp == "cuda"
    return loader


def assert_wrong(actual, expected):
    with pytest.raises(AssertionError, match=r"not (close|equal)"):
        assert_same(actual, expected)


def test_without_the_users_stream_waiting(driver, archive):
    plug_in_gpu(driver)
    loader = started_loader(archive)
    driver.set(warp_milliseconds=200)
    _cuda.SideStream.wait = lambda stream, event: None
    assert_wrong(epoch(loader), cpu_epoch(archive))


def test_without_recording_the_users_stream(driver, archive):
    model = plug_in_gpu(driver)
    _cuda.SideStream.record_stream = lambda stream, tensor: None
    copies = [list(map(model.queue_copy, batch)) for batch in make_loader(archive, batch_size=2)]
    model.current_stream().synchronize()
    assert_wrong(copies, cpu_epoch(archive, batch_size=2))


def test_without_waiting_for_an_upload(driver, archive):
    plug_in_gpu(driver)
    loader = started_loader(archive, decoder="cpu", threads=1)
    driver.inject("cuEventSynchronize", Fault.DROP)
    assert_wrong(epoch(loader), cpu_epoch(archive))
    driver.take_violations()  # the overwritten lists of tiles may add some


def test_ignoring_the_pitch(driver, archive):
    plug_in_gpu(driver)
    loader = started_loader(archive)
    driver.set(hide_pitch=1)
    assert_wrong(epoch(loader), cpu_epoch(archive))


def test_unmapping_before_the_kernel_has_run(driver, archive):
    plug_in_gpu(driver)
    loader = started_loader(archive, shuffle=False, sampler=[0])
    driver.inject("cuEventSynchronize", Fault.DROP)
    assert_wrong(epoch(loader), cpu_epoch(archive, shuffle=False, sampler=[0]))
    assert "place_tiles reads a picture that was unmapped before it ran" in driver.take_violations()


def test_decoding_over_a_surface_that_is_not_read(driver, archive):
    plug_in_gpu(driver)
    driver.set(engines=1)
    loader = started_loader(archive)
    driver.set(one_surface=1)
    with pytest.raises(DeviceError):
        epoch(loader)
    assert driver.take_violations() == [
        "cuvidDecodePicture overwrites a surface that has not been read"
    ]
