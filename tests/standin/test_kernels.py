"""The CUDA kernels: their pixels, and the GPUs and drivers that they load on."""

import pytest

from filmstrip import DeviceError, _core
from standin.driver import NO_BINARY_FOR_GPU
from standin.loaders import plug_in_gpu
from standin.warps import KINDS, assert_random_warps_match

default_compiler = pytest.mark.skipif(
    _core.kernel_compiler() != "CUDA 12.9", reason="the kernels were built by another compiler"
)


@pytest.mark.parametrize("lossless", [False, True])
@pytest.mark.parametrize("kind", KINDS)
def test_random_warps_match_the_reference(driver, tmp_path, kind, lossless):
    plug_in_gpu(driver)
    assert_random_warps_match(tmp_path, kind, rounds=8, lossless=lossless)


@default_compiler
@pytest.mark.parametrize(
    ("gpu", "driver_version", "code"),
    [
        (61, 12000, "sm_60"),
        (70, 12020, "sm_70"),
        (75, 12020, "sm_75"),
        (80, 12000, "sm_80"),
        (89, 12040, "sm_86"),
        (90, 12020, "sm_90"),
        (90, 13000, "sm_90"),
        (100, 12080, "sm_100"),
        (103, 13000, "sm_100"),
        (120, 12080, "sm_120"),
        (130, 14000, "ptx"),
    ],
)
def test_each_gpu_gets_code_that_its_driver_loads(driver, gpu, driver_version, code):
    driver.set(compute_capability=gpu, driver_version=driver_version)
    _core.open_device(0)
    assert driver.tallies("loaded.") == {code: 1}


def test_ptx_is_tried_if_a_gpu_refuses_its_familys_machine_code(driver):
    driver.inject("cuModuleLoadData", result=NO_BINARY_FOR_GPU)
    _core.open_device(0)
    assert driver.tallies("loaded.") == {"ptx": 1}


@pytest.mark.parametrize(
    ("settings", "code"),
    [
        ({"compute_capability": 52}, "NO_BINARY_FOR_GPU"),
        ({"driver_version": 11080}, "INVALID_IMAGE"),
    ],
    ids=str,
)
def test_a_gpu_or_driver_that_is_too_old_is_refused(driver, settings, code):
    driver.set(**settings)
    with pytest.raises(DeviceError, match=f"cuModuleLoadData failed with CUDA_ERROR_{code}"):
        _core.open_device(0)
