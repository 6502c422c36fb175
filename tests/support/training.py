"""Loaders to compare, user code for workers to import, and a way to launch ranks."""

import os
import random
import socket
import subprocess
import sys
import zlib
from pathlib import Path

import numpy as np
import torch
from pyarrow.feather import read_table

import filmstrip
from filmstrip import transforms as T

TESTS = Path(__file__).parents[1]
EXAMPLES = TESTS.parent / "examples"


def crops(size=16):
    return T.Compose([T.RandomResizedCrop(size), T.RandomHorizontalFlip(), T.PILToTensor()])


def indexed(archive, count=None, transform=None, **options):
    """A dataset of (random crop, index)."""
    data = filmstrip.Dataset(archive, transform or crops(), **{"columns": ["index"], **options})
    return data if count is None else data.subset(range(count))


def damaged(archive, rows, folder):
    """A copy of an archive in which every tile of these images fails its checksum."""
    content, table = bytearray(archive.read_bytes()), read_table(archive)
    for row in rows:
        start = content.index(table["tiles"][row].as_py())
        for end in np.cumsum(table["tile_lengths"][row].as_py()).tolist():
            content[start + end - 1] ^= 0xFF
    (folder / "damaged.arrow").write_bytes(content)
    return folder / "damaged.arrow"


def loader_of(data, batch_size=4, **options):
    defaults = {"seed": 7, "threads": 1, "device": "cpu"}
    return filmstrip.DataLoader(data, batch_size=batch_size, **defaults | options)


def summary(batch):
    """Each sample's index and a checksum of its pixels."""
    checksums = [zlib.crc32(image.cpu().contiguous().numpy()) for image in batch[0]]
    return list(zip(batch[1].tolist(), checksums, strict=True))


def run(loader, epochs=1):
    return [summary(batch) for _ in range(epochs) for batch in loader]


def indices_in(summaries):
    return [index for batch in summaries for index, _ in batch]


def global_batches(ranks):
    """The batches that one rank would have had, from those of each of several."""
    return [
        [sample for samples in zip(*step, strict=True) for sample in samples]
        for step in zip(*ranks, strict=True)
    ]


def draw_thrice(index):
    """A target_transform that uses each of the global generators."""
    return torch.tensor([index, random.random(), np.random.rand(), torch.rand(()).item()])


def add_noise(image):
    """A transform that cannot be planned, and uses each of the global generators."""
    noise = random.randrange(20) + np.random.randint(20) + torch.randint(20, image.shape)
    return (image // 2 + noise).to(torch.uint8)


def torchrun(script, *arguments):
    """Runs a script on two ranks that meet on the loopback interface. Gives what they printed."""
    with socket.create_server(("127.0.0.1", 0)) as server:
        port = server.getsockname()[1]
    launcher = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2"]
    place = ["--master-addr=127.0.0.1", "--local-addr=127.0.0.1", f"--master-port={port}"]
    environment = {
        "PYTHONPATH": os.pathsep.join(filter(None, [str(TESTS), os.environ.get("PYTHONPATH")])),
        "GLOO_SOCKET_IFNAME": "lo",
        "CUDA_VISIBLE_DEVICES": "",
        "OMP_NUM_THREADS": "1",
    }
    command = [*launcher, *place, script, *map(str, arguments)]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    with subprocess.Popen(command, env=os.environ | environment, **pipes) as process:
        try:
            output = process.communicate(timeout=300)[0]
        finally:
            process.terminate()  # unlike a kill, this lets torchrun stop its ranks
    assert process.returncode == 0, output
    return output
