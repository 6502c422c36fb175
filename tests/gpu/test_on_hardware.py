"""What the stand-in can only model: real pixels, real streams and torch's real allocator."""

import subprocess
import sys

import pytest
import torch

from filmstrip import Prefetcher
from filmstrip import transforms as T
from filmstrip._loader.device.transfer import MAX_BATCHES_AHEAD
from standin.loaders import RECIPES, assert_same, cpu_epoch, epoch, make_loader, on_host
from standin.warps import KINDS, assert_random_warps_match
from support.archives import build, scene

pytestmark = pytest.mark.gpu

SECOND = 1_500_000_000  # about, in the clock cycles that `torch.cuda._sleep` counts


@pytest.fixture(scope="module")
def photo_sized(tmp_path_factory):
    """Enough tiles, in the default format, to keep every decoder busy at once."""
    sizes = [(384, 256), (256, 341), (333, 501), (32, 32), (1, 1), (16, 4000)]
    images = [scene(*sizes[seed % len(sizes)], seed) for seed in range(36)]
    return build(images, tmp_path_factory.mktemp("sized") / "sized.arrow", effort="normal")


@pytest.mark.parametrize("decoder", ["nvdec", "cpu"])
@pytest.mark.parametrize("recipe", RECIPES)
def test_the_gpu_gives_the_cpus_batches(archive, recipe, decoder):
    transform, options, tolerance = RECIPES[recipe]
    loader = make_loader(archive, transform, decoder=decoder, **options)
    assert (loader.backend.decoder, loader.backend.warp) == (decoder, "cuda")
    # A per-batch step rounds a second time, in torch's own kernels.
    assert_same(epoch(loader), cpu_epoch(archive, transform, **options), 2 * tolerance)


@pytest.mark.parametrize("lossless", [False, True])
@pytest.mark.parametrize("kind", KINDS)
def test_random_warps_match_the_reference(tmp_path, kind, lossless):
    assert_random_warps_match(tmp_path, kind, rounds=20, lossless=lossless)


@pytest.mark.parametrize("extra", [{}, {"cache": "1GB"}, {"threads": 12}], ids=str)
def test_every_decoder_at_once_keeps_images_and_indices_paired(photo_sized, extra):
    whole = T.Compose([T.Resize((96, 96)), T.PILToTensor()])
    ((expected, *_),) = cpu_epoch(photo_sized, whole, shuffle=False, batch_size=36)
    expected = expected.cuda().short()
    order = torch.randint(36, (50 * 256,), generator=torch.Generator().manual_seed(0)).tolist()
    options = {"batch_size": 256, "shuffle": False, "sampler": order, **extra}
    worst = [
        (images.short() - expected[indices]).abs().max()
        for images, _, indices in make_loader(photo_sized, whole, decoder="nvdec", **options)
    ]
    assert len(worst) == 50
    assert torch.stack(worst).max().item() <= 1


@pytest.mark.parametrize("own_stream", [False, True])
def test_slow_queued_work_reads_its_batch_after_the_batch_is_dropped(archive, own_stream):
    copies = []
    with torch.cuda.stream(torch.cuda.Stream() if own_stream else None):
        for batch in make_loader(archive, batch_size=2):
            torch.cuda._sleep(SECOND // 20)
            copies.append([tensor.clone() for tensor in batch])
    torch.cuda.synchronize()
    assert_same(on_host(copies), cpu_epoch(archive, batch_size=2))


def test_a_batch_can_be_lent_on_to_another_stream(archive):
    other, copies = torch.cuda.Stream(), []
    for batch in make_loader(archive, batch_size=2):
        other.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(other):
            torch.cuda._sleep(SECOND // 20)
            copies.append([tensor.clone() for tensor in batch])
        for tensor in batch:
            tensor.record_stream(other)
    torch.cuda.synchronize()
    assert_same(on_host(copies), cpu_epoch(archive, batch_size=2))


def test_loading_does_not_wait_for_the_users_stream(archive):
    loader = make_loader(archive, decoder="nvdec")
    assert 2 * len(loader) <= MAX_BATCHES_AHEAD
    list(loader)  # loads the kernels and fills torch's caches, which may synchronise
    torch.cuda.synchronize()
    torch.cuda._sleep(3 * SECOND)
    training = torch.cuda.current_stream().record_event()
    assert len(list(loader)) == 3
    assert not training.query()
    torch.cuda.synchronize()


def test_a_loop_that_never_waits_for_the_gpu_holds_few_batches(archive):
    loader = make_loader(archive, batch_size=4, shuffle=False, sampler=list(range(24)) * 10)
    slots = set()
    for images, *_ in loader:
        torch.cuda._sleep(SECOND // 50)
        slots.add(images.data_ptr())
    assert len(slots) <= 2 * (loader.multibuffering + MAX_BATCHES_AHEAD) < len(loader) / 2


def test_memory_is_flat_after_warm_up(photo_sized):
    def held():
        for batch in loader:
            on_host(batch)
        return torch.cuda.memory_reserved(), torch.cuda.mem_get_info()[0]

    loader = make_loader(photo_sized, batch_size=4, decoder="nvdec")
    _, warm, *later = (held() for _ in range(6))
    assert later == [warm] * 4


@pytest.mark.parametrize("recipe", ["bytes", "per-batch steps"])
def test_a_cuda_graph_can_be_captured_while_batches_are_under_way(photo_sized, recipe):
    options = {"batch_size": 256, "shuffle": False, "sampler": list(range(36)) * 64}
    batches = iter(make_loader(photo_sized, RECIPES[recipe][0], decoder="nvdec", **options))
    graph, counter = torch.cuda.CUDAGraph(), torch.zeros(1, device="cuda").add_(0)
    with torch.cuda.stream(torch.cuda.Stream()):
        next(batches)
        graph.capture_begin()  # unlike `torch.cuda.graph`, it does not first wait for the device
        for _ in range(2000):
            counter.add_(1)
        graph.capture_end()
    torch.cuda.synchronize()
    graph.replay()
    assert counter.item() == 2000
    assert len(list(batches)) == 8


_ON_THE_LAST_GPU = """
import sys, torch, filmstrip
from filmstrip import transforms as T

last = torch.cuda.device_count() - 1
steps = T.Compose([T.CenterCrop(32), T.GaussianBlur(3), T.ToTensor()])
batches = iter(filmstrip.DataLoader(filmstrip.Dataset(sys.argv[1], steps), device=last))
assert next(batches)[0].device.index == last
assert not any(map(torch._C._cuda_hasPrimaryContext, range(last)))
"""


def test_one_gpu_alone_is_touched_and_exit_with_a_live_iterator_is_clean(archive):
    command = [sys.executable, "-c", _ON_THE_LAST_GPU, archive]
    result = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert result.returncode == 0, result.stderr


def test_the_prefetcher_lets_a_source_refill_a_pinned_buffer():
    buffer = torch.zeros(1 << 24, pin_memory=True)
    batches = list(Prefetcher((buffer.fill_(number) for number in range(8)), "cuda"))
    assert [batch.unique().tolist() for batch in batches] == [[number] for number in range(8)]


def test_the_prefetchers_source_reads_what_the_users_stream_has_yet_to_write():
    table = torch.zeros(4, device="cuda")
    torch.cuda._sleep(SECOND // 4)
    table.add_(1)
    assert [row.item() for row in Prefetcher(row.clone() for row in table)] == [1] * 4
