"""The self-check finds wrong pixels, steps down, and falls back with the cause and the cure."""

import shutil

import pytest

from filmstrip import ArchiveError, DeviceError, FilmstripWarning
from filmstrip._archive import Archive
from standin.driver import NO_BINARY_FOR_GPU, Fault
from standin.loaders import assert_same, cpu_epoch, epoch, make_loader, plug_in_gpu
from support.archives import build, scene


@pytest.mark.parametrize(
    ("settings", "rows", "setback"),
    [
        ({}, 512, False),
        ({"max_rows": 256}, 256, False),
        ({"wrong_above_rows": 500}, 256, True),
        ({"stale_above_rows": 256}, 256, True),
        ({"wrong_above_rows": 192}, 144, True),
    ],
    ids=str,
)
def test_it_steps_down_to_strips_that_decode_exactly(driver, archive, settings, rows, setback):
    plug_in_gpu(driver, strip_rows=512, self_check=True)
    driver.set(**settings)
    loader = make_loader(archive, decoder="nvdec")
    assert_same(epoch(loader), cpu_epoch(archive))
    assert f"2 decoders, on strips of {rows} rows" in loader.backend.reason
    assert ("failed the self-check" in loader.backend.reason) == setback


@pytest.mark.parametrize("min_surfaces", [6, 20])
def test_it_finds_a_fault_that_shows_only_when_a_surface_is_reused(driver, archive, min_surfaces):
    plug_in_gpu(driver, strip_rows=144, self_check=True)
    driver.set(stale_surfaces=1, min_surfaces=min_surfaces)
    with pytest.raises(DeviceError, match="NVDEC failed the self-check"):
        next(iter(make_loader(archive, decoder="nvdec")))


def test_it_finds_a_fault_that_shows_only_when_decoders_run_together(driver, archive):
    plug_in_gpu(driver, self_check=True)
    driver.set(engines=4, wrong_above_decoders=2)
    loader = make_loader(archive, decoder="nvdec")
    assert_same(epoch(loader), cpu_epoch(archive))
    assert loader.backend.reason.startswith("2 decoders")
    assert "with 4 decoders, NVDEC failed the self-check" in loader.backend.reason


def test_it_runs_every_kernel(driver, archive):
    plug_in_gpu(driver, self_check=True)
    assert make_loader(archive, decoder="cpu").backend.warp == "cuda"
    assert len(driver.tallies("launched.")) == driver.tallies("calls.")["cuModuleGetFunction"]


def test_a_tile_alone_is_the_way_out_if_no_splice_decodes(driver, tmp_path):
    plug_in_gpu(driver, strip_rows=320, self_check=True)
    driver.set(wrong_above_rows=160)
    images = [scene(160, 160, seed) for seed in range(4)]
    tall = build(images, tmp_path / "tall.arrow", size=160, tile_height=160)
    assert_same(epoch(make_loader(tall, decoder="nvdec")), cpu_epoch(tall))


FAILURES = {
    "wrong strips": (
        lambda driver: driver.set(wrong_above_rows=0),
        "cuda",
        "NVDEC failed the self-check at 144 rows: .* values .* differ.*--tile-height 160",
    ),
    "no video library": (
        lambda driver: driver.hide_library("libnvcuvid.so.1"),
        "cuda",
        "cannot load libnvcuvid.so.1.*NVIDIA_DRIVER_CAPABILITIES=compute,utility,video",
    ),
    "an old video library": (
        lambda driver: driver.hide_symbol("cuvidMapVideoFrame64"),
        "cuda",
        "has no cuvidMapVideoFrame64.*Update NVIDIA's driver",
    ),
    "no engine": (
        lambda driver: driver.set(decodes_hevc=0),
        "cuda",
        "no engine for 8-bit 4:2:0 H.265.*decoder='cpu'",
    ),
    "a wrong warp": (
        lambda driver: driver.set(wrong_warp=1),
        "cpu",
        "the CUDA kernels failed the self-check.*filmstrip doctor",
    ),
    "a wrong copy of lossless tiles": (
        lambda driver: driver.set(wrong_copy=1),
        "cpu",
        "the CUDA kernels failed the self-check: .* after decoding",
    ),
    "wrong steps": (
        lambda driver: driver.set(wrong_steps=1),
        "cpu",
        "the CUDA kernels failed the self-check: .* after brightness",
    ),
    "wrong mixing": (
        lambda driver: driver.set(wrong_mix=1),
        "cpu",
        "the CUDA kernels failed the self-check: .* after mixing",
    ),
    "kernels that never run": (
        lambda driver: driver.inject("cuLaunchKernel", Fault.DROP),
        "cpu",
        "the CUDA kernels failed the self-check",
    ),
    "kernels for another GPU": (
        lambda driver: driver.inject("cuModuleLoadData", Fault.FAIL_ALWAYS, 1, NO_BINARY_FOR_GPU),
        "cpu",
        "NO_BINARY_FOR_GPU.*The kernels were built by CUDA .* for sm_.*Update NVIDIA's driver",
    ),
    "an old driver": (
        lambda driver: driver.hide_symbol("cuCtxPushCurrent_v2"),
        "cpu",
        "has no cuCtxPushCurrent_v2.*Update NVIDIA's driver",
    ),
}


@pytest.mark.parametrize("failure", FAILURES)
def test_nvdec_raises_and_auto_warns_once_and_falls_back(driver, archive, failure):
    plug_in_gpu(driver, self_check=True)
    spoil, warp, cause_and_cure = FAILURES[failure]
    spoil(driver)
    with pytest.raises(DeviceError, match=cause_and_cure):
        next(iter(make_loader(archive, decoder="nvdec")))

    loader = make_loader(archive)
    with pytest.warns(FilmstripWarning, match=cause_and_cure) as caught:
        assert_same(epoch(loader), cpu_epoch(archive))
    assert (loader.backend.decoder, loader.backend.warp) == ("cpu", warp)
    assert loader.backend.reason in str(caught[0].message)
    assert not next(iter(loader))[0].is_cpu
    assert make_loader(archive).backend == loader.backend  # a second warning would be an error


def test_it_runs_once_for_a_device_and_format(driver, archive):
    plug_in_gpu(driver, self_check=True)
    decoders = []
    for _ in range(2):
        assert make_loader(archive).backend.decoder == "nvdec"
        decoders.append(driver.tallies("created.")["decoder"])
    assert decoders == [6, 8]  # to count surfaces, one alone, both at once, and the loader's


def damage(archive, path, rows):
    shutil.copy(archive, path)
    tiles = [batch["tiles"] for batch in Archive(path).scan(["tiles"])]
    blobs = [blob.as_py() for column in tiles for blob in column]
    content = bytearray(path.read_bytes())
    for row in rows:
        start = content.index(blobs[row])
        for at in range(start, start + len(blobs[row])):
            content[at] ^= 0xFF
    path.write_bytes(content)
    return path


def test_damaged_images_are_not_blamed_on_the_gpu(driver, archive, tmp_path):
    plug_in_gpu(driver, self_check=True)
    damaged = damage(archive, tmp_path / "most.arrow", range(2, 24))
    loader = make_loader(damaged, decoder="nvdec", shuffle=False, batch_size=2)
    batches = iter(loader)
    assert next(batches)[2].tolist() == [0, 1]
    with pytest.raises(ArchiveError, match="image 2 "):
        next(batches)


def test_an_archive_with_no_sound_image_is_reported_as_damaged(driver, archive, tmp_path):
    plug_in_gpu(driver, self_check=True)
    loader = make_loader(damage(archive, tmp_path / "all.arrow", range(24)))
    assert loader.backend.decoder == "nvdec"
    with pytest.raises(ArchiveError, match="checksum"):
        next(iter(loader))


@pytest.mark.parametrize("decoder", ["nvdec", "cpu"])
def test_skipping_gives_the_cpus_replacements(driver, archive, tmp_path, decoder):
    plug_in_gpu(driver, self_check=True)
    damaged = damage(archive, tmp_path / "some.arrow", [3, 4, 17])
    with pytest.warns(FilmstripWarning, match="skipped"):
        assert_same(
            epoch(make_loader(damaged, decoder=decoder, on_error="skip")),
            cpu_epoch(damaged, on_error="skip"),
        )
