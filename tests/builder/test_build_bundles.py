"""Tar and zip files, WebDataset shards and ImageNet's tar of tars."""

import pytest

import filmstrip
from support.building import CLASS_FILES, pictures, tar_bytes, write_folder, zip_bytes

FILES = pictures(CLASS_FILES)
WRAPPED = {f"./data/photos/{name}": FILES[name] for name in reversed(FILES)}
BUNDLES = {
    "plain.tar": tar_bytes(FILES),
    "wrapped.tar": tar_bytes(WRAPPED),
    "packed.tar.gz": tar_bytes(FILES, "w:gz"),
    "mac.ZIP": zip_bytes(WRAPPED | {"__MACOSX/data/._1.png": b"fork", "data/.DS_Store": b""}),
}


@pytest.mark.parametrize("name", BUNDLES)
def test_a_bundle_gives_the_archive_of_its_folder(build, folder, tmp_path, name):
    assert build(write_folder(tmp_path, BUNDLES) / name).bytes == build(folder).bytes


def test_a_tar_of_tars_gives_the_archive_of_its_folders(build, tmp_path):
    files = pictures(["n01440764/a.JPEG", "n01440764/b.JPEG", "n01443537/c.JPEG"])
    inner = {
        f"{label}.tar": tar_bytes({n[10:]: files[n] for n in reversed(files) if label in n})
        for label in ("n01443537", "n01440764")
    }
    expected = build(write_folder(tmp_path / "unpacked", files)).bytes
    assert (
        build(write_folder(tmp_path, {"all.tar": tar_bytes(inner)}) / "all.tar").bytes == expected
    )
    assert build(write_folder(tmp_path / "tars", inner)).bytes == expected


def test_webdataset_shards(build, tmp_path):
    images = list(pictures("abcd").values())
    for shard, keys in {9: ("z", "y"), 10: ("x", "w")}.items():
        files = {}
        for key in keys:
            files[f"{key}.cls"] = b"%d\n" % len(images)
            files[f"{key}.jpg"] = files[f"{key}.depth.png"] = images.pop(0)
            files[f"{key}.txt"], files[f"{key}.json"] = key.encode(), b'{"kind": "%c"}' % ord(key)
        write_folder(tmp_path / "shards", {f"s-{shard}.tar": tar_bytes(files)})
    built = build(tmp_path / "shards/s-{9..10}.tar")
    assert (built["label"], built["txt"]) == ([4, 3, 2, 1], list("zyxw"))
    assert built.shows(range(4))
    assert build(tmp_path / "shards").bytes == build(tmp_path / "shards/*.tar").bytes == built.bytes
    assert build(tmp_path / "shards", label_column="kind").classes == list("wxyz")


@pytest.mark.parametrize(
    ("name", "length"),
    [("plain.tar", 0), ("plain.tar", 700), ("packed.tar.gz", 2000), ("mac.ZIP", 2000)],
)
def test_a_cut_off_bundle_is_refused(build, tmp_path, name, length):
    with pytest.raises(filmstrip.BuildError, match=f"{name} is not a whole tar or zip"):
        build(write_folder(tmp_path, {name: BUNDLES[name][:length]}) / name, on_error="skip")


def test_a_tar_cut_between_members_is_refused(build, tmp_path):
    whole = BUNDLES["plain.tar"]
    write_folder(tmp_path, {"cut.tar": whole[: whole.index(b"bee/4.png")]})
    with pytest.raises(filmstrip.BuildError, match="cut off"):
        build(tmp_path / "cut.tar")


def test_a_damaged_zip_member_is_skipped_by_name(build, tmp_path):
    data = bytearray(zip_bytes(FILES))
    data[data.index(b"bee/4.png") + 200] ^= 0xFF
    built = build(write_folder(tmp_path, {"a.zip": data}) / "a.zip", on_error="skip")
    assert [name for name, _ in built.summary.skipped] == ["bee/4.png"]
    assert (built["label"], built.classes) == ([0, 0, 0, 2], ["ant", "bee", "cat"])
