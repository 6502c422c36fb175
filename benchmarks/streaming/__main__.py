"""The server, the rows and their targets."""

import argparse
import multiprocessing
import os
import shutil
import statistics
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from importlib.util import find_spec
from pathlib import Path

import fsspec
import numpy as np
from benchmarks import streaming
from benchmarks.streaming import runs, sets
from PIL import Image
from tests.support.servers import Proxy, s3_client, s3_environment, s3_server

import filmstrip

SHARDS, ROWS = 40, 1300


class Bench:
    def __init__(self, photos, folder, port, network):
        self.photos, self.folder, self.network = photos, folder, network
        self.client, self.seed = s3_client(port), folder / "photos.arrow"
        self.client.mkdir("sets")
        filmstrip.build(photos, self.seed, progress=False)

    def upload(self, folder, keep=False):
        self.client.put(str(folder), f"sets/{folder.name}", recursive=True, batch_size=8)
        if not keep:
            shutil.rmtree(folder)
        os.sync()
        return f"s3://sets/{folder.name}"

    def run(self, function, *arguments, **options):
        shutil.rmtree(os.environ["FILMSTRIP_CACHE"], ignore_errors=True)
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            return pool.submit(function, *arguments, **options).result()


def rates(bench):
    local = sets.archives(bench.seed, bench.folder / "photos", SHARDS, ROWS)
    url, size = bench.upload(local, keep=True), sum(p.stat().st_size for p in local.iterdir())
    places = (f"{url}/*.arrow", "200GB"), (f"{local}/*.arrow", None)
    turns = [[bench.run(runs.first_epoch, runs.loader_of, *p) for p in places] for _ in range(3)]
    ours, from_disk = map(statistics.median, zip(*turns, strict=True))
    figure = f"{ours / from_disk:.2f}: {ours:,.0f} images/s against {from_disk:,.0f}"
    yield "The first epoch, against local disk", figure, "0.9", ours >= 0.9 * from_disk

    bench.network.sent = 0
    for rank in range(2):
        options = {"num_replicas": 2, "rank": rank}
        bench.run(runs.first_epoch, runs.loader_of, places[0][0], size // 4, **options)
    fetched = bench.network.sent / size
    name = "Bytes fetched by 2 machines, each with room for a quarter"
    yield name, f"{fetched:.3f} of the set", "1.15", fetched <= 1.15

    jpegs, peers = sets.small_jpegs(bench.photos, SHARDS * ROWS), {}
    if find_spec("webdataset"):
        url, signer = (
            bench.upload(sets.tars(jpegs, bench.folder / "tars", SHARDS)),
            fsspec.filesystem("s3"),
        )
        peers["WebDataset"] = runs.webdataset, [signer.url(f"{url}/{n}.tar") for n in range(SHARDS)]
    if find_spec("litdata"):
        peers["LitData"] = (
            runs.litdata,
            bench.upload(sets.litdata_chunks(jpegs, bench.folder / "chunks")),
        )
    for name, peer in peers.items():
        theirs = bench.run(runs.first_epoch, *peer)
        figure = f"{ours / theirs:.2f}: it loads {theirs:,.0f} images/s"
        yield f"The first epoch, against {name}", figure, "2", ours >= 2 * theirs


def start(bench):
    url = bench.upload(sets.archives(bench.seed, bench.folder / "many", 1000, 200))
    seconds = statistics.median(bench.run(runs.first_batch, f"{url}/*.arrow") for _ in range(3))
    yield "First batch from 1,000 shards", f"{seconds:.1f} s", "under 10", seconds < 10


def memory(bench):
    """Flat images keep the files small; each still has six tiles, as a photo does.

    Both sets have more shards than there are fetching threads, whose memory does not grow further.
    """
    flat = [(Image.new("RGB", (341, 256), (shade,) * 3), shade) for shade in range(100)]
    filmstrip.build(flat, seed := bench.folder / "flat.arrow", progress=False)
    url = bench.upload(sets.archives(seed, bench.folder / "flat", 500, 20_000))
    urls = [f"{url}/{number}.arrow" for number in range(500)]
    one, ten = (np.array(bench.run(runs.peak_memory, urls[:n], 400_000)) / 1e9 for n in (50, 500))
    hundred = ten + 10 * np.maximum(ten - one, 0)
    figure = f"{hundred[0]:.2f} GB, from {one[0]:.2f} and {ten[0]:.2f}"
    yield "Private memory for 100 million images", figure, "under 2", hundred[0] < 2
    figure = f"{one[1]:.2f} and {ten[1]:.2f} GB"
    yield "Resident for 1 and 10 million, with mapped files", figure, "", True


def mixing(bench):
    """ImageNet's counts, sorted by class. A batch is over all ranks."""

    def classes(**options):
        order = np.array(list(filmstrip.Sampler(range(1000 * 1280), **options)))
        return np.mean([len(set(batch)) for batch in (order // 1280).reshape(-1, 256).tolist()])

    full = classes()
    for window in (2**13, 2**15, 2**17, 2**20):
        figure = f"{classes(window=window):.0f}, against {full:.0f} under a full shuffle"
        yield f"Classes in a batch of 256, with a window of {window:,}", figure, "", True


PARTS = {part.__name__: part for part in (rates, start, memory, mixing)}


def main():
    parser = argparse.ArgumentParser(description=streaming.__doc__.splitlines()[0])
    parser.add_argument("photos", type=Path, help="class folders of JPEG files")
    parser.add_argument("--scratch", type=Path)
    parser.add_argument("--only", nargs="+", choices=PARTS, default=list(PARTS))
    options, missed = parser.parse_args(), False
    if not shutil.which("minio"):
        parser.error("minio is not on the path: conda-forge has it as minio-server")
    with tempfile.TemporaryDirectory(dir=options.scratch) as scratch:
        folder = Path(scratch)
        with s3_server(folder) as port, Proxy(port) as network:
            network.delay = 0.03
            os.environ.update(s3_environment(network.server_port, folder))
            os.environ["FILMSTRIP_CACHE"] = str(folder / "cache")
            bench = Bench(options.photos, folder, port, network)
            print("| | Measured | Target |\n|---|---|---|")
            for name in options.only:
                for *cells, met in PARTS[name](bench):
                    print(f"| {' | '.join(cells)} |", flush=True)
                    missed |= not met
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
