"""Class folders and flat folders, against torchvision's ImageFolder."""

import os

import pytest

import filmstrip
from support.building import CLASS_FILES, Built, encoded, picture, pictures, write_folder


def test_classes_and_order_are_image_folders(build, tmp_path):
    datasets = pytest.importorskip("torchvision.datasets")
    names = ["b/z.PNG", "b/a/x.png", "b/a-1/y.JpEg", "b/a/b/w.png", "B/10.png", "B/9.png"]
    root = write_folder(tmp_path / "root", pictures([*names, "猫/ねこ.png", "a b/.é.png"]))
    write_folder(tmp_path / "elsewhere", pictures(["linked.png"]))
    (root / "link").symlink_to(tmp_path / "elsewhere")
    (root / "b/inner").symlink_to(tmp_path / "elsewhere")
    expected, built = datasets.ImageFolder(root), build(root)
    assert built.classes == expected.classes
    assert built["label"] == expected.targets
    assert built["name"] == [os.path.relpath(path, root) for path, _ in expected.samples]
    assert all(built.distance(row, image) < 4 for row, (image, _) in enumerate(expected))


def test_clutter_is_passed_over_and_counted(build, folder):
    clean = build(folder)
    clutter = [".DS_Store", "ant/._1.png", "bee/Thumbs.db", ".ipynb_checkpoints/1.png"]
    write_folder(folder, pictures([*clutter, "cat/.ipynb_checkpoints/5.png", "loose.png"]))
    (folder / "cat/notes.txt").write_text("five")
    (folder / "ant/deep/up").symlink_to(folder / "ant")
    built = build(folder)
    assert built.bytes == clean.bytes
    assert built.summary.notes == {
        "files not named as images, passed over": 1,
        "images outside the class folders, passed over": 1,
        "symbolic links that lead in a circle, passed over": 1,
        "system files and hidden folders, passed over": 5,
    }


def test_a_flat_folder_has_no_labels(build, tmp_path):
    built = build(write_folder(tmp_path / "flat", pictures(["a.png", "b.png"])))
    assert (built.classes, built["label"], built["name"]) == ([], [-1, -1], ["a.png", "b.png"])


def test_an_empty_class_keeps_its_id(build, folder):
    (folder / "bat").mkdir()
    built = build(folder)
    assert (built.classes, built["label"]) == (["ant", "bat", "bee", "cat"], [0, 0, 0, 2, 3])


def test_names_that_are_not_utf8_are_spelled_out(build, tmp_path):
    built = build(write_folder(tmp_path / "old", pictures([os.fsdecode(b"caf\xe9/\xff.png")])))
    assert (built.classes, built["name"]) == (["caf\\xe9"], ["caf\\xe9/\\xff.png"])


def test_an_archive_inside_its_source_adds_no_class(folder):
    assert Built.build(folder, folder / "all.arrow").classes == ["ant", "bee", "cat"]


def test_classes_from_gives_the_same_ids(build, folder, tmp_path):
    train = build(folder)
    validation = write_folder(tmp_path / "val", pictures(["cat/1.png"]))
    built = build(validation, classes_from=train.path)
    assert (built.classes, built["label"]) == (train.classes, [2])
    write_folder(validation, pictures(["dog/1.png"]))
    with pytest.raises(filmstrip.BuildError, match=r"dog/1.png.*'dog'.*3 classes.*'ant'"):
        build(validation, classes_from=train.path)


def test_classes_from_a_text_file_or_a_list(build, tmp_path):
    names = ["zebra", "café", "ant"]
    source = write_folder(tmp_path / "val", pictures(["ant/1.png", "cafe\u0301/1.png"]))
    (tmp_path / "names").write_text("\r\n".join([*names, "", ""]), "utf-8-sig")
    for given in (names, tmp_path / "names"):
        built = build(source, classes_from=given)
        assert (built.classes, built["label"]) == (names, [2, 1])
    with pytest.raises(filmstrip.BuildError, match="'ant' twice"):
        build(source, classes_from=[*names, "ant"])


def test_the_summary_shows_the_first_classes(build):
    summary = build([(picture(0), name) for name in "aabcdefg"]).summary
    assert str(summary).splitlines()[1] == "  a (2), b (1), c (1), d (1), e (1), ..."
    assert summary.class_counts[-1] == ("g", 1)


@pytest.mark.parametrize(
    "data", [b"", b"<html>", encoded(picture(0, (99, 99)), "JPEG")[:-150]], ids=len
)
def test_an_unreadable_image_is_named_or_skipped(build, folder, tmp_path, data, monkeypatch):
    monkeypatch.setattr("PIL.ImageFile.LOAD_TRUNCATED_IMAGES", True)
    (folder / "ant/15.jpg").write_bytes(data)
    with pytest.raises(filmstrip.BuildError, match=r"ant/15\.jpg.*--on-error skip"):
        build(folder)
    assert not list(tmp_path.glob("*.arrow"))
    built = build(folder, on_error="skip")
    assert (built["name"], built["label"]) == (CLASS_FILES, [0, 0, 0, 1, 2])
    assert built.shows(range(5))
    assert "ant/15.jpg" in str(built.summary)


def test_pipes_and_broken_links_are_unreadable(build, folder):
    os.mkfifo(folder / "ant/pipe.png")
    (folder / "bee/gone.png").symlink_to("nowhere")
    skipped = build(folder, on_error="skip").summary.skipped
    assert [name for name, _ in skipped] == ["ant/pipe.png", "bee/gone.png"]


def test_missing_and_empty_sources_are_named(build, tmp_path):
    with pytest.raises(filmstrip.BuildError, match=r"no file or folder at .*absent"):
        build(tmp_path / "absent")
    with pytest.raises(filmstrip.BuildError, match=r"no images in .*docs; 1 file not named"):
        build(write_folder(tmp_path / "docs", {"a.pdf": b""}))
    assert [path.name for path in tmp_path.iterdir()] == ["docs"]


@pytest.mark.parametrize(
    ("option", "value"),
    [
        *[("qp", 9), ("qp", 52), ("size", -1), ("size", 2.5), ("tile_height", 48)],
        *[("effort", "best"), ("exif", True), ("workers", 0), ("on_error", "ignore")],
        *[("part", "0/4"), ("part", "5/4"), ("split", "val"), ("label_column", "kind")],
        *[("value_range", (5, 5)), ("value_range", 4095), ("classes_from", [1, 2])],
        *[("encoding", "hex"), ("encoding", "cp932"), ("classes_from", {"ant", "bee", "cat"})],
    ],
)
def test_bad_arguments_are_named(build, folder, option, value):
    with pytest.raises(filmstrip.ArgumentError, match=option):
        build(folder, **{option: value})
