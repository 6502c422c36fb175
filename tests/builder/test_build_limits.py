"""Sources that are too large, never end, or change while they are read."""

import csv
import gzip
import os
import tarfile
import tracemalloc

import numpy as np
import pytest
import tifffile

import filmstrip
from filmstrip._builder.staging import Staging
from support.building import (
    CLASS_FILES,
    encoded,
    picture,
    pictures,
    tar_bytes,
    write_folder,
    zip_bytes,
)


@pytest.fixture
def peak_megabytes():
    tracemalloc.start()
    yield lambda: tracemalloc.get_traced_memory()[1] >> 20
    tracemalloc.stop()


def sparse(path, head, size):
    path.write_bytes(head)
    os.truncate(path, size)
    return path


def test_huge_files_are_not_read_whole(build, folder, peak_megabytes):
    sparse(folder / "ant/a.jpg", b"", 400 << 20)
    sparse(folder / "ant/b.webp", encoded(picture(0), "WEBP"), 3 << 30)
    sparse(folder / "bee/4.txt", b"", 3 << 30)
    tifffile.imwrite(stack := folder / "cat/6.tif", np.asarray(picture(5)))
    sparse(stack, stack.read_bytes(), 3 << 30)
    built = build(folder, on_error="skip")
    assert [name for name, _ in built.summary.skipped] == ["ant/a.jpg", "ant/b.webp", "bee/4.png"]
    assert built.shows([0, 1, 2, 4, 5])
    with pytest.raises(filmstrip.BuildError, match=r"list\.csv: it has over 2,147,483,647 bytes"):
        build(sparse(folder / "list.csv", b"", 3 << 30))
    assert peak_megabytes() < 100


def test_a_huge_zip_member_is_refused_by_its_head(build, tmp_path):
    data = bytearray(zip_bytes(pictures(["a.png"]) | {"b.jpg": bytes(10_000)}))
    at = data.rindex(b"PK\1\2") + 24  # its size, unpacked
    data[at : at + 4] = (1 << 30).to_bytes(4, "little")
    built = build(write_folder(tmp_path, {"a.zip": data}) / "a.zip", on_error="skip")
    assert "b.jpg: it has 1,073,741,824 bytes" in str(built.summary)


@pytest.mark.parametrize(
    "name", ["a.csv", "a.jsonl", "a.parquet", "a.yaml", "a.tar", "metadata.csv"]
)
def test_a_pipe_as_the_source_is_refused(build, folder, name):
    os.mkfifo(folder / name)
    with pytest.raises(filmstrip.BuildError, match=f"{name}: it is not a regular file"):
        build(folder if name == "metadata.csv" else folder / name)


@pytest.mark.parametrize("option", ["coco", "classes_from", "mask_colors"])
def test_a_pipe_as_an_option_is_not_waited_for(build, folder, tmp_path, option):
    os.mkfifo(tmp_path / "pipe")
    with pytest.raises(filmstrip.BuildError, match=r"pipe(: it is not a regular file| is empty)"):
        build(folder, **{option: tmp_path / "pipe"})


def test_long_cells(build, folder):
    cell, limit = "17 4 " * 100_000 + "x", csv.field_size_limit()
    (folder / "list.csv").write_text(f"path,runs\nbee/4.png,{cell}\n")
    assert build(folder / "list.csv")["runs"] == [cell]
    assert csv.field_size_limit() == limit
    for options in ({"label_column": "runs"}, {"path_column": "runs"}):
        with pytest.raises(filmstrip.BuildError, match="4,096") as caught:
            build(folder / "list.csv", **options)
        assert len(str(caught.value)) < 600


def test_a_compressed_tar_is_never_searched_for_a_link_or_a_mask(build, tmp_path, monkeypatch):
    image, mask, count = encoded(picture(0)), encoded(picture(0).convert("L")), 60
    files = {f"{n}.mask.png": mask for n in range(count)} | {"0.cls": "1"}
    files |= {f"{n}.png": image for n in reversed(range(count))}
    links = [(f"{n}.cls", tarfile.LNKTYPE, "0.cls") for n in range(1, count)]
    write_folder(tmp_path, {"a.tgz": tar_bytes(files, "w:gz", links)})
    rewinds, rewind = [], gzip._GzipReader._rewind
    monkeypatch.setattr(gzip._GzipReader, "_rewind", lambda self: rewinds.append(rewind(self)))
    monkeypatch.delattr(tarfile.TarFile, "_find_link_target")
    assert build(tmp_path / "a.tgz", effort="fast")["label"] == [1] * count
    assert 1 <= len(rewinds) <= 3


FILES = pictures(CLASS_FILES)
SWAPPED = dict(zip(FILES, reversed(FILES.values()), strict=True))
ROWS = "path,label\nset/ant/1.png,{}\nset/bee/4.png,{}\n"
CHANGES = {
    "a.tar": {"a.tar": tar_bytes(SWAPPED)},
    "a.zip": {"a.zip": zip_bytes(SWAPPED)},
    "a.csv": {"a.csv": ROWS.format("bee", "ant")},
    "set": {"set/bee/0.png": FILES["ant/1.png"]},
}


@pytest.mark.parametrize("on_error", ["raise", "skip"])
@pytest.mark.parametrize("name", CHANGES)
def test_a_source_that_changes_stops_the_build(build, tmp_path, monkeypatch, name, on_error):
    write_folder(tmp_path / "set", FILES)
    first = {
        "a.tar": tar_bytes(FILES),
        "a.zip": zip_bytes(FILES),
        "a.csv": ROWS.format("ant", "bee"),
    }
    os.utime(write_folder(tmp_path, first) / name, (0, 0))
    claimed = Staging.claimed

    def change_and_claim(staging):
        write_folder(tmp_path, CHANGES[name])
        return claimed(staging)

    monkeypatch.setattr(Staging, "claimed", change_and_claim)
    with pytest.raises(filmstrip.BuildError, match=f"{name} changed during the build"):
        build(tmp_path / name, on_error=on_error)
    assert not list(tmp_path.glob("*.arrow"))


def test_a_generator_that_reuses_its_file_is_stopped(build, tmp_path):
    def frames():
        for seed in range(4):
            picture(seed).save(path := tmp_path / "frame.png")
            os.utime(path, (seed, seed))
            yield path

    with pytest.raises(filmstrip.BuildError, match=r"frame\.png changed during the build"):
        build(frames())
