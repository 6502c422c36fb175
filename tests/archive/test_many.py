"""Many archives, and text columns, cost a rank little."""

import os
import resource
import shutil

import pyarrow as pa
import pytest

import filmstrip
from filmstrip import transforms as T
from filmstrip._archive import Archive, writer
from support.archives import build, scene
from support.routes import assert_equal
from support.training import indexed, loader_of, run


@pytest.fixture
def few_files():
    """Gives a number of archives that could not all be open."""
    limits, in_use = resource.getrlimit(resource.RLIMIT_NOFILE), len(os.listdir("/proc/self/fd"))
    resource.setrlimit(resource.RLIMIT_NOFILE, (2 * in_use + 64, limits[1]))
    yield 2 * in_use + 100
    resource.setrlimit(resource.RLIMIT_NOFILE, limits)


def test_more_archives_than_open_files(tmp_path, few_files):
    first = build([{"image": scene(40, 40, n), "label": n} for n in range(2)], tmp_path / "first")
    paths = [tmp_path / f"{number}.arrow" for number in range(few_files)]
    for number, path in enumerate(paths):
        filmstrip.edit(first, path, columns={"shard": [number] * 2}, progress=False)
    data = indexed(tmp_path / "*.arrow", columns=["shard"])
    shards = [shard for batch in run(loader_of(data, 64, shuffle=True)) for shard, _ in batch]
    assert sorted(shards) == sorted([*range(few_files)] * 2)
    assert len({id(each.header.classes) for each in data._archives}) == 1

    shutil.copy(paths[0], paths[-1].with_suffix(".new")).replace(paths[-1])
    with pytest.raises(filmstrip.ArchiveError, match="changed or deleted after it was opened"):
        run(loader_of(data, sampler=[len(data) - 1], on_error="skip"))


def test_text_is_read_by_row_and_checked_each_time(tmp_path, monkeypatch):
    monkeypatch.setattr(writer, "_BATCH_ROWS", 2)
    texts = ["", None, "naïve\n" * 50_000, "z", "the last"]
    blobs = [b"\xff", b"", None, b"\0" * 9, b"end"]
    rows = (
        {"image": scene(32, 32), "text": t, "blob": b} for t, b in zip(texts, blobs, strict=True)
    )
    path = build(list(rows), tmp_path / "a.arrow")
    data, before = filmstrip.Dataset(path, columns=("text", "blob")), pa.total_allocated_bytes()
    items = next(iter(loader_of(data, 5, collate_fn=list)))
    assert [item[1:] for item in items] == list(zip(texts, blobs, strict=True))
    assert pa.total_allocated_bytes() - before < 100_000

    with open(path, "r+b") as file:
        file.seek(Archive(path).extent("text", 4)[0])
        file.write(b"T")
    with pytest.raises(filmstrip.ArchiveError, match="column 'text' fails its checksum"):
        data[4]


def test_a_picture_far_larger_than_the_usual_gets_a_store(tmp_path):
    images = [*(scene(32, 32, n) for n in range(40)), scene(900, 700), scene(32, 32)]
    data = filmstrip.Dataset(
        build(images, tmp_path / "a.arrow", size=0), T.PILToTensor(), columns=()
    )
    loaded = [item[0] for batch in loader_of(data, 2, collate_fn=list) for item in batch]
    assert_equal(loaded, [data[index][0] for index in range(42)])
