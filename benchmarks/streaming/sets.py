"""The same photos as shards for each loader."""

import io
import tarfile

import numpy as np
from benchmarks.costs import repeat_rows
from benchmarks.peers.inputs import encoded, shrunk

import filmstrip


def archives(seed, folder, shards, rows):
    """Each has labels of its own: equal archives would be read as one."""
    folder.mkdir()
    part = repeat_rows(seed, folder / "part", rows)
    for number in range(shards):
        labels = {"label": np.random.default_rng(number).integers(1000, size=rows)}
        options = {"classes_from": [f"n{each:08}" for each in range(1000)], "progress": False}
        filmstrip.edit(part, folder / f"{number}.arrow", columns=labels, **options)
    part.unlink()
    return folder


def small_jpegs(photos, count):
    files = [encoded(shrunk(path), "JPEG", quality=90) for path in sorted(photos.glob("*/*"))]
    return [files[number % len(files)] for number in range(count)]


def tars(jpegs, folder, shards):
    folder.mkdir()
    for shard, numbers in enumerate(np.array_split(np.arange(len(jpegs)), shards)):
        with tarfile.open(folder / f"{shard}.tar", "w", format=tarfile.USTAR_FORMAT) as tar:
            for number in numbers:
                for suffix, data in (("jpg", jpegs[number]), ("cls", b"%d" % (number % 1000))):
                    member = tarfile.TarInfo(f"{number}.{suffix}")
                    member.size = len(data)
                    tar.addfile(member, io.BytesIO(data))
    return folder


def litdata_chunks(jpegs, folder):
    from litdata.streaming import Cache

    folder.mkdir()
    writer = Cache(str(folder), chunk_bytes="64MB")
    for number, data in enumerate(jpegs):
        writer[number] = {"image": data, "label": number % 1000}
    writer.done()
    writer.merge()
    return folder
