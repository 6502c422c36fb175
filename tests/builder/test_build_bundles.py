"""Tar and zip files, WebDataset shards and ImageNet's tar of tars."""

import tarfile

import numpy as np
import pytest
from PIL import Image

import filmstrip
from support.building import CLASS_FILES, encoded, pictures, tar_bytes, write_folder, zip_bytes

FILES = pictures(CLASS_FILES)
WRAPPED = {f"./data/photos/{name}": FILES[name] for name in reversed(FILES)}
BUNDLES = {
    "plain.tar": tar_bytes(FILES),
    "wrapped.tar": tar_bytes(WRAPPED),
    "packed.tar.gz": tar_bytes(FILES, "w:gz"),
    "twice.zip": zip_bytes({"photos.tar": tar_bytes(FILES)}),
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


def shard(tmp_path, files, **options):
    return write_folder(tmp_path, {"shard.tar": tar_bytes(files, **options)}) / "shard.tar"


@pytest.mark.parametrize("keys", ["787", "777"])
def test_a_repeated_key_keeps_its_own_label(build, tmp_path, keys):
    images, files = list(FILES.values()), []
    for number, key in enumerate(keys):
        files += [(f"{key}.cls", str(number)), (f"{key}.jpg", images[number])]
    built = build(shard(tmp_path, files))
    assert (built["label"], len(set(built["name"]))) == ([0, 1, 2], 3)
    assert built.shows(range(3))


def test_a_file_that_was_added_again_replaces_the_first(build, tmp_path):
    image = FILES["ant/1.png"]
    files = [("a.jpg", image), ("a.cls", "1"), ("b.jpg", image), ("b.cls", "2"), ("a.cls", "3")]
    built = build(shard(tmp_path, files))
    assert built["label"] == [3, 2]
    assert "1 file replaced" in str(built.summary)


def test_fields_with_dots(build, pack):
    ids = np.eye(30, 40, dtype=np.uint8)
    files = pictures(["x.input.jpg", "x.depth.png"]) | {
        "x.mask.png": encoded(Image.fromarray(ids)),
        "x.meta.json": '{"site": "quay"}',
        "x.boxes.json": "[[1, 2, 3, 4]]",
        "x.box_classes.json": "[5]",
        "x.cls": "3",
    }
    built = build(source := pack(files))
    assert (built["label"], built["meta.json"]) == ([3], [files["x.meta.json"]])
    assert (built["boxes"], built["box_classes"]) == ([[[1, 2, 3, 4]]], [[5]])
    assert np.array_equal(built.masks, [ids])
    assert built.shows([0])
    other = build(source, path_column="depth", label_column="site")
    assert other.labels == ["quay"]
    assert other.shows([1])


@pytest.mark.parametrize("mode", ["w", "w:gz"])
def test_links_inside_a_tar_are_followed(build, tmp_path, mode):
    links = [
        ("cat/hard.png", tarfile.LNKTYPE, "bee/4.png"),
        ("cat/soft.png", tarfile.SYMTYPE, "../ant/2.png"),
        ("cat/twice.png", tarfile.SYMTYPE, "soft.png"),
        ("cat/loop.png", tarfile.SYMTYPE, "loop.png"),
        ("cat/outside.png", tarfile.SYMTYPE, "../../a.png"),
    ]
    built = build(shard(tmp_path, FILES, mode=mode, links=links), on_error="skip")
    tiles = dict(zip(built["name"], built["tiles"], strict=True))
    assert tiles["cat/hard.png"] == tiles["bee/4.png"]
    assert tiles["cat/soft.png"] == tiles["cat/twice.png"] == tiles["ant/2.png"]
    assert [name for name, _ in built.summary.skipped] == ["cat/loop.png", "cat/outside.png"]


@pytest.mark.parametrize(
    ("encoding", "label"), [("utf-8", "猫"), ("cp437", "Bär"), ("cp932", "表")]
)
def test_zip_names_that_do_not_say_their_encoding(build, tmp_path, encoding, label):
    blank = "#" * len(label.encode(encoding)) + "/pic"
    data = zip_bytes(pictures([f"{blank}.png", "ant/1.png"]))
    (tmp_path / "a.zip").write_bytes(data.replace(blank.encode(), f"{label}/pic".encode(encoding)))
    given = None if encoding == "utf-8" else encoding
    assert build(tmp_path / "a.zip", encoding=given).classes == sorted([label, "ant"])
    if given:
        with pytest.raises(filmstrip.BuildError, match=r"pic\.png.* not UTF-8 .*--encoding"):
            build(tmp_path / "a.zip")


def test_bundles_named_as_splits(build, tmp_path):
    bundles = {"train.zip": zip_bytes(FILES), "test1.zip": zip_bytes(pictures(["test1/1.png"]))}
    outer = write_folder(tmp_path, {"all.zip": zip_bytes(bundles)}) / "all.zip"
    for source in (outer, write_folder(tmp_path / "all", bundles)):
        with pytest.raises(filmstrip.BuildError, match=r"splits \(test, train\).*--split"):
            build(source)
        assert build(source, split="train")["name"] == CLASS_FILES
        assert build(source, split="test").labels == [None]
    halves = {
        f"{n}.zip": zip_bytes(pictures([f"{s}/1.png"])) for n, s in enumerate(["train", "val"])
    }
    with pytest.raises(filmstrip.BuildError, match=r"splits \(train, val\), not classes"):
        build(write_folder(tmp_path / "halves", halves))


def test_img2datasets_tars_have_parquet_files_beside_them(build, tmp_path):
    files = {f"{n}.tar": tar_bytes(pictures([f"{n}.jpg"]) | {f"{n}.txt": "sea"}) for n in "01"}
    source = write_folder(tmp_path / "web", files | {"0.parquet": b"", "1.parquet": b""})
    assert build(source)["txt"] == ["sea", "sea"]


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
