"""The same photos as shards for each loader."""

import io
import tarfile

import numpy as np
from benchmarks.costs import repeat_rows
from benchmarks.peers.inputs import collage
from PIL import Image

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


def flat_archives(folder):
    """Flat images keep the files small; each still has the tiles of a photo at size 256."""
    flat = [(Image.new("RGB", (341, 256), (shade,) * 3), shade) for shade in range(100)]
    seed = folder.with_suffix(".arrow")
    filmstrip.build(flat, seed, size=256, qp=22, force=True, progress=False)
    archives(seed, folder, 500, 20_000)


def large_archives(photos, folder):
    files = sorted(photos.glob("*/*"))
    large = [(collage(files[at : at + 16]), at) for at in range(4)]
    filmstrip.build(large, seed := folder.with_suffix(".arrow"), qp=20, force=True, progress=False)
    archives(seed, folder, 4, 128)


def jpegs(photos, count):
    files = [path.read_bytes() for path in sorted(photos.glob("*/*"))]
    return [files[number % len(files)] for number in range(count)]


def tars(jpegs, shards, folder):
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
