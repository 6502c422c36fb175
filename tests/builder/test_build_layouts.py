"""The layouts that public sets come in, each as a folder, a tar and a zip file."""

import re
import tempfile
from contextlib import ExitStack
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import filmstrip
from filmstrip._builder.items import Span, fetched
from filmstrip._builder.notes import Notes
from filmstrip._builder.options import Options
from filmstrip._builder.sources.opening import open_source
from support.building import pictures, tar_bytes, write_folder, zip_bytes


@pytest.mark.parametrize(
    ("train", "other", "listed"),
    [
        ("train", "valid", "train, valid"),
        ("images/train2017", "images/val2017", "train2017, val2017"),
        ("seg_train/seg_train", "seg_val/seg_val", "seg_train, seg_val"),
        ("pets/Training/Training", "pets/Validation", "Training, Validation"),
    ],
)
def test_splits_are_not_classes(build, pack, train, other, listed):
    source = pack(pictures([f"{train}/cat/1.png", f"{train}/dog/1.png", f"{other}/dog/1.png"]))
    with pytest.raises(filmstrip.BuildError, match=rf"\({listed}\).*--split"):
        build(source)
    with pytest.raises(filmstrip.ArgumentError, match=rf"\({listed}\), not 'test'"):
        build(source, split="test")
    built = build(source, split="train")
    assert (built["name"], built.labels) == (["cat/1.png", "dog/1.png"], ["cat", "dog"])
    assert built.shows([0, 1])
    assert build(source, split="val").labels == ["dog"]


def test_a_split_that_lacks_a_class_is_mentioned(build, pack):
    source = pack(pictures(["train/cat/1.png", "train/dog/1.png", "val/dog/1.png"]))
    assert "--classes-from" in str(build(source, split="val").summary)
    assert "--classes-from" not in str(build(source, split="train").summary)


@pytest.mark.parametrize("names", ["bus car train", "invalid valid", "bullet_train steam_train"])
def test_classes_may_be_named_like_splits(build, pack, names):
    assert build(pack(pictures(f"{name}/1.png" for name in names.split()))).labels == names.split()


@pytest.mark.parametrize(
    "table",
    [
        {"metadata.csv": "file_name,label\nimages/b.png,owl\nimages/a.png,cat\n"},
        {"metadata.csv": "filename,class\nb.png,owl\na.png,cat\n"},
        {
            "metadata.jsonl": '{"file_name": "images/b.png", "label": "owl"}\n'
            '{"file_name": "images/a.png", "label": "cat"}'
        },
        {"val_annotations.txt": "b.png\towl\t0\t3\t9\t9\na.png\tcat\t5\t0\t8\t8\n"},
    ],
    ids=["csv", "paths inside images", "jsonl", "tiny imagenet"],
)
def test_a_folder_is_read_through_its_manifest(build, pack, table):
    built = build(pack(pictures(["images/b.png", "images/a.png", "images/c.png"]) | table))
    assert built.labels == ["owl", "cat"]
    assert built.shows([0, 1])
    assert f"1 image that {next(iter(table))} does not list" in str(built.summary)


def test_a_manifest_without_labels_leaves_them_to_the_folders(build, pack):
    files = pictures(["train/cat/1.png", "train/dog/1.png", "test/cat/1.png"])
    rows = "".join(f"{name},{len(name)}\n" for name in files)
    built = build(pack(files | {"metadata.csv": f"file_name,age\n{rows}"}), split="train")
    assert (built.labels, built["age"]) == (["cat", "dog"], [15, 15])


def test_tables_that_are_not_read_are_mentioned(build, pack):
    source = pack(
        pictures(["images/7.png"]) | {"metadata.csv": "isic_id,target\n7,1\n", "t.csv": ""}
    )
    text = str(build(source).summary)
    assert "no classes" in text
    assert "metadata.csv not read" in text
    assert "may hold labels" in text
    assert "t.csv)" in text
    assert build(source, path_column="isic_id")["label"] == [1]


def test_files_beside_an_image_are_its_columns(build, pack):
    names = ["cat/2024.05.01.png", "cat/2024.05.02.png", "dog/a.png", "dog/a.flipped.png"]
    built = build(pack(pictures(names) | {"cat/2024.05.02.txt": "mew", "dog/a.TXT": "woof"}))
    found = dict(zip(built["name"], zip(built.labels, built["txt"], strict=True), strict=True))
    expected = [("cat", None), ("cat", "mew"), ("dog", "woof"), ("dog", None)]
    assert found == dict(zip(names, expected, strict=True))


def test_img2datasets_folders_are_not_classes(build, pack):
    files = pictures(["00000/1.jpg", "00001/2.jpg"]) | {"00000/1.txt": "a", "00001/2.txt": "b"}
    assert build(pack(files)).labels == ["00000", "00001"]
    built = build(pack(files | {"00000_stats.json": "{}"}))
    assert (built.labels, built["txt"]) == ([None, None], ["a", "b"])


def test_one_faulty_file_beside_an_image_can_be_skipped(build, pack):
    source = pack(pictures(["1.jpg", "2.jpg"]) | {"1.json": '{"kind": ', "2.json": '{"kind": 4}'})
    with pytest.raises(filmstrip.BuildError, match=r"1\.jpg.*not JSON"):
        build(source, label_column="kind")
    assert build(source, label_column="kind", on_error="skip")["label"] == [4]


def test_images_and_masks_are_not_classes(build, pack):
    with pytest.raises(filmstrip.BuildError, match=r"images as the source, and .*masks as --masks"):
        build(pack(pictures(["images/1.png", "masks/1.png"])))
    files = pictures(["images/pie/1.png", "images/soup/1.png"]) | {"meta/classes.txt": ""}
    assert build(pack(files)).labels == ["pie", "soup"]


def test_folders_with_the_same_names_are_not_classes_in_silence(build, pack):
    pairs = pictures(f"{folder}/{name}.png" for folder in "AB" for name in "xy")
    with pytest.warns(filmstrip.FilmstripWarning, match=r"same names in them \(A, B\)"):
        build(pack(pairs))
    source = pack(pairs | pictures(["label/x.png", "label/y.png"]))
    with pytest.raises(filmstrip.BuildError, match=r"label as --masks.*--classes-from"):
        build(source)
    assert build(source, classes_from=["A", "B", "label"])["label"] == [0, 0, 1, 1, 2, 2]


@pytest.mark.parametrize(
    ("name", "text", "remark"),
    [
        ("boxes.json", "{}", r"may hold labels \(boxes\.json\)"),
        ("Annotations/1.xml", "", r"Annotations/1\.xml.*--voc"),
        ("cat/1.json", '{"shapes": []}', r"\.json file that looks like annotations"),
        ("cat/1.txt", "0 0.5 0.5 0.1 0.1", r"\.txt file that looks like annotations"),
    ],
)
def test_what_looks_like_annotations_is_named(build, tmp_path, name, text, remark):
    source = write_folder(tmp_path / "set", pictures(["cat/1.png", "dog/2.png"]) | {name: text})
    with pytest.warns(filmstrip.FilmstripWarning) as heard:
        build(source)
    assert any(re.search(remark, str(each.message)) for each in heard)


def test_a_folder_that_may_be_a_class_is_mentioned(build, tmp_path):
    files = pictures(["good/1.png"])
    tar = write_folder(tmp_path, {"a.tar": tar_bytes(files)}) / "a.tar"
    assert "good, not taken for a class" in str(build(tar).summary)
    assert build(write_folder(tmp_path / "a", files)).labels == ["good"]


FOLDERS = st.lists(
    st.sampled_from(["a", "a-1", "B", "é", "train", "val", "images", "0", ".git"]), max_size=3
)
FILES = st.sampled_from(
    [
        *("1.jpg", "1.PNG", "1.txt", "1.cls", "1.mask.png", "1.depth.png", "1.meta.json"),
        *("2.jpg", "2.5.jpg", "2.txt", "._1.jpg", "0_stats.json", "metadata.csv", "notes.pdf"),
        "",  # an empty folder
    ]
)
NAMES = st.lists(
    st.builds(lambda a, b: "/".join([*a, b]), FOLDERS, FILES), unique=True, max_size=12
)
ANCHORS = [["9.jpg"], ["a/9.jpg", "B/9.jpg"], ["train/a/9.jpg", "val/9.jpg"]]


def listing(path, split):
    """All that a build takes from a source, or the kind of its error."""

    def read(content):
        content = fetched(content)
        return (
            content.read() if isinstance(content, Span) else isinstance(content, bytes) and content
        )

    try:
        with ExitStack() as stack:
            source = open_source(path, Options(split=split), stack)
            items = {
                item.name: (read(item.content), item.label, item.columns, read(item.mask))
                for item in source.items(Notes())
            }
    except filmstrip.Error as error:
        return type(error)
    return source.classes, items


@settings(max_examples=120, deadline=None, derandomize=True, database=None)
@given(
    NAMES,
    st.sampled_from(ANCHORS),
    st.sampled_from(["train", None]),
    st.sampled_from(["", "./", "x/y/"]),
)
def test_a_folder_its_tar_and_its_zip_are_read_alike(names, anchors, split, wrapper):
    # Images in two places keep any folder from wrapping them all, which a bundle leaves out.
    names = [*filter(None, names), *anchors]
    split = split if "val/9.jpg" in anchors else None
    files = {n: "file,label\n1.jpg,x\n2,y" if n.endswith(".csv") else n for n in names}
    folders = {name: "" for name in names if name.endswith("/")}
    packed = {wrapper + name: data for name, data in (files | folders).items()}
    with tempfile.TemporaryDirectory() as scratch:
        root = write_folder(Path(scratch, "set"), {n: files[n] for n in files.keys() - folders})
        for name in folders:
            (root / name).mkdir(parents=True, exist_ok=True)
        bundles = {
            "a.tar": tar_bytes(packed),
            "a.tgz": tar_bytes(packed, "w:gz"),
            "a.zip": zip_bytes(packed),
        }
        write_folder(Path(scratch), bundles)
        for name in bundles:
            assert listing(Path(scratch, name), split) == listing(root, split)
