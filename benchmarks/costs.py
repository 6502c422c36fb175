"""Measures what loading costs the host, on a small archive and on very large ones.

    python -m benchmarks.costs ARCHIVE [--scratch FOLDER]

ARCHIVE holds a few thousand photos, on a real disk. The large archives take about 4 GB of scratch
space. Exits with 1 if a target is missed.
"""

import argparse
import itertools
import multiprocessing
import os
import statistics
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pyarrow as pa
import torch
from PIL import Image

import filmstrip
from filmstrip import _core, recipes
from filmstrip import transforms as T
from filmstrip._archive import Archive, write_archive
from filmstrip._draws import Draws
from filmstrip._native import open_pipeline
from filmstrip._program import compile_transform

BATCH = 256
THREADS = 2
TRAIN = T.Compose(
    [
        T.RandomResizedCrop(224),
        T.RandomHorizontalFlip(),
        T.ToTensor(),
        T.Normalize(recipes.IMAGENET_MEAN, recipes.IMAGENET_STD),
    ]
)


def load(path, **options):
    data = filmstrip.Dataset(path, TRAIN)
    options = {"device": "cpu", "threads": THREADS, "drop_last": True, **options}
    return filmstrip.DataLoader(data, batch_size=BATCH, **options)


def training_thread(path):
    """Microseconds an image in `next`, when the training step is long enough for it to be ready."""
    loader = load(path, sampler=filmstrip.Sampler(filmstrip.Dataset(path), length=52 * BATCH))
    batches, costs = iter(loader), []
    for _ in range(len(loader) - loader.multibuffering):
        start = time.thread_time()
        _batch = next(batches)
        costs.append(time.thread_time() - start)
        time.sleep(0.5)
    return statistics.mean(costs[1:]) / BATCH * 1e6  # the first starts the threads


def nvdec_host_work(path):
    """CPU microseconds an image to schedule, read, check and splice, over all native threads."""
    archive, program, rng = Archive(path), compile_transform(TRAIN), np.random.default_rng(0)
    pipeline = open_pipeline(
        [archive], _core.splice_only_backend(1, 2048), batch_size=BATCH, stores=3
    )
    requests = []
    for seed in range(200):
        rows = rng.integers(len(archive), size=BATCH)
        (planned,) = program.plan(archive.sizes[rows], Draws.at(seed, range(BATCH)), rows, None)
        plan = planned.outputs()[0].plan
        requests.append(([archive.tiles] * BATCH, rows, [(plan, 224, 224, 0, False, 0)], None))

    def run():
        start = time.process_time()
        for ticket in [pipeline.push(*request) for request in requests[:8]]:
            assert ticket.pull() == {}
        requests[:] = requests[8:] + requests[:8]
        return (time.process_time() - start) / (8 * BATCH) * 1e6

    return statistics.median(run() for _ in range(100))


def cold_and_warm(path):
    """Images a second in a pass that starts with none of the file cached, and with all."""
    loader = load(path, shuffle=True)

    def rate(cold):
        if cold:
            with open(path) as file:
                os.fsync(file.fileno())
                os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
        else:
            Path(path).read_bytes()
        start = time.perf_counter()
        return sum(len(labels) for _, labels in loader) / (time.perf_counter() - start)

    rate(cold=False)
    return map(statistics.median, zip(*((rate(True), rate(False)) for _ in range(3)), strict=True))


def repeat_rows(seed, path, images):
    table = pa.ipc.open_file(seed).read_all()
    (block,) = table.take(np.arange(min(images, 10_000)) % len(table)).combine_chunks().to_batches()
    blocks = [block] * (images // len(block))
    write_archive(path, Archive(seed).header, table.schema, lambda names: blocks)
    return path


def memory_bytes(figure="RssAnon"):
    """One of the kernel's figures for this process: by default, what is private."""
    lines = Path("/proc/self/status").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith(figure)) * 1024


def open_large(small, large):
    """Runs in a new process. Memory is counted beyond that of a loader of the small archive."""

    def started(path):
        memory, start = memory_bytes(), time.perf_counter()
        batches = itertools.chain.from_iterable(itertools.repeat(load(path, shuffle=True)))
        next(batches)
        seconds = time.perf_counter() - start
        rate(batches)
        return batches, seconds, memory_bytes() - memory

    def rate(batches):
        start = time.perf_counter()
        images = sum(len(labels) for _, labels in itertools.islice(batches, 20))
        time_taken = time.perf_counter() - start
        time.sleep(0.3)  # the batches that are under way belong to neither's turn
        return images / time_taken

    started(small)  # loads the libraries
    few, _, base = started(small)
    many, seconds, memory = started(large)
    ratio = statistics.median(rate(many) / rate(few) for _ in range(3))
    return seconds, (memory - base) / len(Archive(large)), ratio


def large_archives(folder):
    """Flat images keep the file small; each still has six tiles, as a photo of size 256 does."""
    flat = [(Image.new("RGB", (341, 256), (shade,) * 3), shade) for shade in range(100)]
    filmstrip.build(flat, folder / "seed.arrow", size=256, qp=22, progress=False)
    small = repeat_rows(folder / "seed.arrow", folder / "small.arrow", 20_000)
    for images, limit in ((1_300_000, 1), (13_000_000, 10)):
        large = repeat_rows(folder / "seed.arrow", folder / "large.arrow", images)
        with multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1) as pool:
            runs = [pool.apply(open_large, (small, large)) for _ in range(3)]
        seconds, memory, ratio = map(statistics.median, zip(*runs, strict=True))
        name = f"{images / 1e6:g} million images"
        yield f"{name}: open to first batch", f"{seconds:.2f} s", f"under {limit}", seconds < limit
        yield f"{name}: private memory", f"{memory:.0f} bytes an image", "under 100", memory < 100
        yield f"{name}: rate against 20,000", f"{ratio:.2f}", "0.9 or more", ratio >= 0.9


def rows(archive, scratch):
    cost = training_thread(archive)
    yield "The training thread, in `next`", f"{cost:.1f} µs an image", "under 3", cost < 3
    cost = nvdec_host_work(archive)
    yield "Read, checksum and splice", f"{cost:.1f} µs an image", "under 15", cost < 15
    with tempfile.TemporaryDirectory(dir=scratch) as folder:
        cold, warm = cold_and_warm(repeat_rows(archive, Path(folder, "cold.arrow"), 20 * BATCH))
        yield "Cold page cache", f"{cold:,.0f} images/s, against {warm:,.0f} warm", "", True
        yield from large_archives(Path(folder))


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("archive", type=Path)
    parser.add_argument("--scratch", type=Path)
    options = parser.parse_args()
    torch.set_num_threads(THREADS)
    print("| Cost | Measured | Target |\n|---|---|---|")
    missed = False
    for *cells, met in rows(options.archive, options.scratch):
        print(f"| {' | '.join(cells)} |", flush=True)
        missed |= not met
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
