"""Each driver call fails in turn. The loader names it or falls back, and gives no wrong pixel.

The server adds what holds for every test here: no crash, no hang, no misuse and no leak.
"""

import gc
import pickle
import re
import warnings

import pytest

from filmstrip import DeviceError, FilmstripWarning
from filmstrip import transforms as T
from filmstrip._errors import WarnOnce
from filmstrip._loader.device import engine
from filmstrip._loader.device.gpu import hint
from standin.build import imported_calls
from standin.driver import ILLEGAL_ADDRESS, OUT_OF_MEMORY, Fault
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

CALLS = imported_calls("driver.h") + imported_calls("cuvid.h")
ONLY_THE_DOCTORS = {"cuDriverGetVersion", "cuDeviceGetName"}
# Nothing depends on their results: they give something back, or name another call's error.
UNCHECKED = {
    "cuCtxPopCurrent_v2",
    "cuDevicePrimaryCtxRelease_v2",
    "cuEventDestroy_v2",
    "cuGetErrorName",
    "cuMemFree_v2",
    "cuMemFreeHost",
    "cuModuleUnload",
    "cuStreamDestroy_v2",
    "cuStreamSynchronize",
    "cuThreadExchangeStreamCaptureMode",
    "cuvidDestroyDecoder",
    "cuvidDestroyVideoParser",
}
CHECKED = [call for call in CALLS if call not in ONLY_THE_DOCTORS | UNCHECKED]
WHILE_LOADING = [
    "cuEventRecord",
    "cuEventSynchronize",
    "cuLaunchKernel",
    "cuMemcpyHtoDAsync_v2",
    "cuvidDecodePicture",
    "cuvidGetDecodeStatus",
    "cuvidMapVideoFrame64",
    "cuvidParseVideoData",
    "cuvidUnmapVideoFrame64",
]
SHORT = {"batch_size": 4, "shuffle": False, "sampler": range(8), "threads": 1}


def attempt(archive, expected, **options):
    """Loads an epoch, every batch of which must be right. Returns what the user was told."""
    engine._warn_once = WarnOnce()
    batches, told = [], []
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", FilmstripWarning)
        loader = make_loader(archive, **SHORT, **options)
        try:
            batches.extend(map(on_host, loader))
            told.append(loader.backend.reason)
            assert len(batches) == len(expected)
        except DeviceError as error:
            told.append(str(error))
    if batches:
        assert_same(batches, expected[: len(batches)])
    return " ".join(told + [str(warning.message) for warning in caught])


@pytest.mark.parametrize("call", CHECKED)
def test_a_call_that_always_fails_is_named_and_auto_falls_back(driver, archive, call):
    plug_in_gpu(driver, strip_rows=144, self_check=True)
    driver.inject(call, Fault.FAIL_ALWAYS)
    with pytest.raises(DeviceError, match=f"{call}.* failed with CUDA_ERROR_UNKNOWN"):
        next(iter(make_loader(archive, decoder="nvdec")))
    with pytest.warns(FilmstripWarning, match=call):
        assert_same(epoch(make_loader(archive, **SHORT)), cpu_epoch(archive, **SHORT))


@pytest.mark.parametrize("call", [call for call in CHECKED if call != "cuCtxPushCurrent_v2"])
def test_a_call_that_fails_once_at_any_point_spoils_nothing(driver, archive, call):
    """A push is left out: it fails only if the context is gone, and then frees nothing."""
    plug_in_gpu(driver, strip_rows=144)
    expected = cpu_epoch(archive, **SHORT)
    attempt(archive, expected)
    count = driver.tallies("calls.")[call]
    told = []
    for nth in sorted({*range(1, min(count, 5) + 1), count // 2 + 1, count}):
        driver.inject(call, nth=nth)
        told.append(attempt(archive, expected))
        gc.collect()
        assert (driver.take_violations(), driver.tallies("live.")) == ([], {}), f"at call {nth}"
    assert any(call in message for message in told)


def test_failures_to_give_things_back_are_harmless(driver, archive):
    plug_in_gpu(driver)
    for call in UNCHECKED:
        driver.inject(call, Fault.FAIL_ALWAYS)
    assert_same(epoch(make_loader(archive, decoder="nvdec")), cpu_epoch(archive))
    assert set(driver.tallies("struck.")) == UNCHECKED - {"cuGetErrorName"}
    driver.inject("cuInit")
    assert "cuInit failed with an unknown error (999)" in attempt(archive, [], decoder="nvdec")


@pytest.mark.parametrize("call", WHILE_LOADING)
def test_losing_the_device_while_loading_raises_from_next(driver, archive, call):
    plug_in_gpu(driver, strip_rows=144)
    loader = make_loader(archive, batch_size=2)
    batches = iter(loader)
    next(batches)
    driver.inject(call, Fault.LOSE_DEVICE, result=ILLEGAL_ADDRESS)
    for again in (batches, loader):
        with pytest.raises(DeviceError, match=r"^cu\w+ failed with CUDA_ERROR_ILLEGAL_ADDRESS"):
            list(again)


@pytest.mark.parametrize(
    ("setting", "complaint"),
    [
        ({"decode_status": 8}, "cuvidGetDecodeStatus reports errors"),
        ({"decode_status": 9}, "cuvidGetDecodeStatus reports errors"),
        ({"deaf_parser": 1}, "cuvidParseVideoData found 0 pictures"),
    ],
    ids=str,
)
def test_a_strip_that_fails_in_silence_is_noticed(driver, archive, setting, complaint):
    plug_in_gpu(driver)
    loader = make_loader(archive)
    assert loader.backend.decoder == "nvdec"
    driver.set(**setting)
    with pytest.raises(DeviceError, match=complaint):
        next(iter(loader))


def test_a_failure_that_the_parser_swallows_is_still_raised(driver, archive):
    plug_in_gpu(driver)
    loader = make_loader(archive)
    assert loader.backend.decoder == "nvdec"
    driver.set(hostile_parser=1)
    driver.inject("cuvidDecodePicture", nth=2)
    with pytest.raises(DeviceError, match="cuvidDecodePicture failed"):
        list(loader)


def test_an_error_keeps_its_call_and_code_and_only_they_choose_the_hint(driver, archive):
    plug_in_gpu(driver)
    driver.inject("cuvidCreateDecoder", Fault.FAIL_ALWAYS, result=OUT_OF_MEMORY)
    with pytest.raises(DeviceError, match="Free some GPU memory") as caught:
        next(iter(make_loader(archive, decoder="nvdec")))
    error = pickle.loads(pickle.dumps(caught.value))
    del caught  # its traceback holds the loader
    assert (error.call, error.code) == ("cuvidCreateDecoder", "CUDA_ERROR_OUT_OF_MEMORY")
    assert "nvidia-smi" in hint(DeviceError(str(error)))


@pytest.mark.parametrize("side", [60_000, 10**6, 10**10])
def test_an_output_too_large_for_the_gpu_is_refused(driver, archive, side):
    plug_in_gpu(driver)
    with pytest.raises(DeviceError, match=f"images of {side}x{side} take .* GB"):
        next(iter(make_loader(archive, T.Resize((side, side)), batch_size=24)))


@pytest.mark.parametrize("call", ["cuMemAlloc_v2", "cuvidCreateDecoder"])
@pytest.mark.parametrize("self_check", [False, True])
def test_a_loader_starts_on_nvdec_when_torchs_cache_holds_the_memory(
    driver, archive, call, self_check
):
    plug_in_gpu(driver, self_check=self_check).empty_cache = driver.clear_faults
    driver.inject(call, Fault.FAIL_ALWAYS, result=OUT_OF_MEMORY)
    assert make_loader(archive).backend.reason.startswith("2 decoders, on strips of 256 rows")


def test_the_steps_scratch_comes_out_of_torchs_cache_or_else_can_be_tried_again(driver, archive):
    model, transform = plug_in_gpu(driver), RECIPES["per-batch steps"][0]
    loader = make_loader(archive, transform)
    assert loader.backend.decoder == "nvdec"
    driver.inject("cuMemAlloc_v2", Fault.FAIL_ALWAYS, result=OUT_OF_MEMORY)
    with pytest.raises(DeviceError, match=r"cuMemAlloc_v2 .*OUT_OF_MEMORY"):
        epoch(loader)
    model.empty_cache = driver.clear_faults
    loader.set_epoch(0)
    assert_same(epoch(loader), cpu_epoch(archive, transform))


def test_a_store_for_a_large_level_comes_out_of_torchs_cache(driver, tmp_path):
    path, whole = build([scene(700, 600)], tmp_path / "large.arrow"), T.PILToTensor()
    plug_in_gpu(driver).empty_cache = driver.clear_faults
    loader = make_loader(path, whole, batch_size=1)
    assert loader.backend.decoder == "nvdec"
    driver.inject("cuMemAlloc_v2", Fault.FAIL_ALWAYS, result=OUT_OF_MEMORY)
    assert_same(epoch(loader), cpu_epoch(path, whole, batch_size=1))
    assert driver.tallies("struck.")["cuMemAlloc_v2"]


@pytest.mark.parametrize("self_check", [False, True])
def test_fewer_decoders_are_tried_before_any_fallback(driver, archive, self_check):
    plug_in_gpu(driver, self_check=self_check)
    driver.set(engines=7, max_decoders=4)
    loader = make_loader(archive)
    assert_same(epoch(loader), cpu_epoch(archive))
    assert re.match(r"3 decoders, .* \(with 7 decoders, .*OUT_OF_MEMORY", loader.backend.reason)


def test_a_cache_that_does_not_fit_is_an_error_and_no_fallback(driver, archive):
    plug_in_gpu(driver)
    driver.inject("cuMemAlloc_v2", Fault.FAIL_ALWAYS, nth=4, result=OUT_OF_MEMORY)
    with pytest.raises(DeviceError, match=r"cuMemAlloc_v2 of \d+ bytes.*lower cache"):
        next(iter(make_loader(archive, cache="1GB")))
