"""The server, the rows and their targets."""

import argparse
import multiprocessing
import os
import shutil
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from functools import cached_property, partial
from importlib.util import find_spec
from pathlib import Path

import fsspec
import numpy as np
from benchmarks import streaming
from benchmarks.streaming import runs, sets
from tests.support.servers import Proxy, s3_client, s3_environment, s3_server

import filmstrip

SHARDS, ROWS = 40, 1300


class Bench:
    def __init__(self, options, folder, port, network):
        self.photos, self.turns = options.photos, range(options.turns)
        self.folder, self.network, self.client = folder, network, s3_client(port)
        self.client.makedirs("sets", exist_ok=True)

    @cached_property
    def seed(self):
        filmstrip.build(self.photos, path := self.folder / "seed.arrow", force=True, progress=False)
        return path

    def upload(self, name, make, keep=False):
        """The URL of a set, which `make` writes into a folder unless an earlier run has."""
        folder, done = self.folder / name, self.folder / f"{name}.done"
        if not done.exists():
            shutil.rmtree(folder, ignore_errors=True)
            make(folder)
            self.client.put(f"{folder}/", f"sets/{name}/", recursive=True, batch_size=8)
            if not keep:
                shutil.rmtree(folder)
            os.sync()
            done.touch()
        return f"s3://sets/{name}"

    def run(self, function, *arguments, **options):
        shutil.rmtree(os.environ["FILMSTRIP_CACHE"], ignore_errors=True)
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            return pool.submit(function, *arguments, **options).result()

    def shards(self, name="photos", make=None):
        """A set's glob on the server and on the disk, where it is in memory; and its bytes."""
        url = self.upload(
            name, make or (lambda to: sets.archives(self.seed, to, SHARDS, ROWS)), True
        )
        size = sum(len(path.read_bytes()) for path in (self.folder / name).iterdir())
        return f"{url}/*.arrow", f"{self.folder / name}/*.arrow", size


def rate(bench):
    url, local, _ = bench.shards()
    places = (url, "200GB"), (local, None)
    turns = [[bench.run(runs.first_epoch, runs.loader_of, *p) for p in places] for _ in bench.turns]
    (ours, from_disk), (cpu, cpu_from_disk) = np.median(turns, axis=0).T
    figure = f"{ours / from_disk:.2f}: {ours:,.0f} images/s against {from_disk:,.0f}"
    yield "The first epoch, against local disk", figure, "0.85", ours >= 0.85 * from_disk
    figure = f"{cpu * 1e3:.2f} ms against {cpu_from_disk * 1e3:.2f}"
    yield "An image's CPU time in it, without the server's", figure, "", True


def fetched(bench):
    url, _, size = bench.shards()
    bench.network.sent = 0
    for rank in range(2):
        options = {"num_replicas": 2, "rank": rank, "window": SHARDS * ROWS // 16}
        bench.run(runs.first_epoch, runs.loader_of, url, size // 4, runs.SMALL, **options)
    share = bench.network.sent / size
    name = "Bytes fetched by 2 machines, each with room for a quarter"
    yield name, f"{share:.3f} of the set", "1.15", share <= 1.15


def peers(bench):
    """They read the photos' own files. A quarter of the set keeps their runs short."""
    url, shards = bench.shards()[0].replace("*", "{0..9}"), 10
    ours = bench.run(runs.first_epoch, runs.loader_of, url, "200GB")[0]
    jpegs, others = sets.jpegs(bench.photos, shards * ROWS), {}
    if find_spec("webdataset"):
        url, signer = (
            bench.upload("tars", partial(sets.tars, jpegs, shards)),
            fsspec.filesystem("s3"),
        )
        others["WebDataset"] = (
            runs.webdataset,
            [signer.url(f"{url}/{n}.tar") for n in range(shards)],
        )
    if find_spec("litdata"):
        others["LitData"] = (
            runs.litdata,
            bench.upload("chunks", partial(sets.litdata_chunks, jpegs)),
        )
    for name, peer in others.items():
        theirs = bench.run(runs.first_epoch, *peer)[0]
        figure = f"{ours / theirs:.2f}: {ours:,.0f} images/s against {theirs:,.0f}"
        yield f"The first epoch, against {name}", figure, "2", ours >= 2 * theirs


def start(bench):
    url = bench.upload("many", lambda to: sets.archives(bench.seed, to, 1000, 200)) + "/*.arrow"
    for size in (1, 256, 1024):
        seconds = np.median([bench.run(runs.first_batch, url, size) for _ in bench.turns])
        yield (
            f"First batch of {size:,}, from 1,000 shards",
            f"{seconds:.1f} s",
            "under 5",
            seconds < 5,
        )


def large(bench):
    url, local, size = bench.shards("large", partial(sets.large_archives, bench.photos))
    bench.network.sent = 0
    ours, from_disk = (bench.run(runs.epochs, *each) for each in ((url, "200GB"), (local, None)))
    for name, streamed, read in zip(("first", "later"), ours, from_disk, strict=True):
        figure = f"{streamed / read:.2f}: {streamed:,.0f} images/s against {read:,.0f}"
        yield f"12-megapixel photos, {name} epoch, against local disk", figure, "", True
    share = bench.network.sent / size
    yield "Their bytes fetched", f"{share:.3f} of the set", "1.15", share <= 1.15


def memory(bench):
    """Both sets have more shards than there are fetching threads, whose memory is then flat."""
    url = bench.upload("flat", sets.flat_archives)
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


PARTS = {part.__name__: part for part in (rate, fetched, peers, start, large, memory, mixing)}


def main():
    parser = argparse.ArgumentParser(description=streaming.__doc__.splitlines()[0])
    parser.add_argument("photos", type=Path, help="class folders of JPEG files")
    parser.add_argument("--scratch", type=Path)
    parser.add_argument("--only", nargs="+", choices=PARTS, default=list(PARTS))
    parser.add_argument("--turns", type=int, default=3, help="of which the median counts")
    options, missed = parser.parse_args(), False
    if not shutil.which("minio"):
        parser.error("minio is not on the path: conda-forge has it as minio-server")
    with tempfile.TemporaryDirectory() as scratch:
        (folder := Path(options.scratch or scratch).absolute()).mkdir(exist_ok=True)
        with s3_server(folder) as port, Proxy(port) as network:
            network.delay = 0.03
            os.environ.update(s3_environment(network.server_port, folder))
            os.environ["FILMSTRIP_CACHE"] = str(folder / "cache")
            bench = Bench(options, folder, port, network)
            print("| | Measured | Target |\n|---|---|---|")
            for name in options.only:
                for *cells, met in PARTS[name](bench):
                    print(f"| {' | '.join(cells)} |", flush=True)
                    missed |= not met
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
