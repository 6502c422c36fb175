"""YOLO sets, as Ultralytics and Roboflow lay them out."""

import numpy as np
import pytest

import filmstrip
from support.building import pictures, write_folder

YAML = "path: /elsewhere/set\ntrain: images/train\nval: images/val\ntest:\nnames: {0: no, 2: 007}\n"
FILES = pictures(["images/train/a.b.jpg", "images/train/c.jpg", "images/val/d.jpg"]) | {
    "data.yaml": YAML,
    "labels/train/a.b.txt": "2 0.5 0.5 0.5 0.2\r\n\r\n0 0.1 0.5 0.25 0.1 0.5 0.9\r\n",
    "labels/val/d.txt": "0 0.5 0.5 1 1\n",
}


def test_boxes_and_outlines(build, pack):
    source = pack(FILES)
    with pytest.raises(filmstrip.BuildError, match=r"data\.yaml .*\(train, val\).*--split"):
        build(source)
    built = build(source, split="train")
    assert built.shows([0, 1])
    assert np.allclose(built["boxes"][0], [[10, 12, 30, 18], [4, 3, 20, 27]])
    assert (built["box_classes"], built.labels) == ([[2, 0], []], [None, None])
    assert built.archive.header.settings["box_classes"] == ["no", "", "007"]
    assert build(source, split="val", size=15)["boxes"] == [[[0, 0, 20, 15]]]


@pytest.mark.parametrize(
    "entry", ["../valid/images", "[valid/images]", "lists/val.txt", "images\npath: valid"]
)
def test_the_ways_to_name_a_splits_images(build, tmp_path, entry):
    files = pictures(["valid/images/a.jpg"]) | {
        "set.yml": f"nc: 2\nkpt_shape: [1, 3]\nval: {entry}\n",
        "lists/val.txt": "./valid/images/a.jpg\n",
        "valid/labels/a.txt": "1 0.5 0.5 1 1 0.2 0.2 2\n",
    }
    built = build(write_folder(tmp_path / "set", files) / "set.yml", split="valid")
    assert (built["name"], built["boxes"]) == (["valid/images/a.jpg"], [[[0, 0, 40, 30]]])


@pytest.mark.parametrize(
    ("width", "points", "stored"),
    [(3, "0.5 0.1 1 0 0 0", [20, 3, 1]), (2, "0.5 0.1 0 0", [20, 3, 2])],
)
def test_pose_keypoints_and_their_order_after_a_flip(build, tmp_path, width, points, stored):
    files = FILES | {
        "labels/val/d.txt": f"0 0.5 0.5 1 1 {points}",
        "val.txt": "data/images/val/d.jpg",
    }
    pose = f"val: val.txt\nnames: [cat]\nkpt_shape: [2, {width}]\nflip_idx: "
    source = write_folder(tmp_path / "set", files | {"data.yaml": f"{pose}[1, 0]"})
    built = build(source, split="val")
    assert built["keypoints"] == [[[stored, [0, 0, 0]]]]
    assert built.archive.header.settings["keypoint_order"] == [1, 0]
    with pytest.raises(filmstrip.BuildError, match=r"`flip_idx`.* each of its 2 keypoints once"):
        build(write_folder(source, {"data.yaml": f"{pose}[1, 1]"}), split="val")


def test_a_yaml_file_may_lie_apart_from_its_set(build, tmp_path):
    path = write_folder(tmp_path, {"coco8.yaml": YAML}) / "coco8.yaml"
    with pytest.raises(filmstrip.BuildError, match=r"images/val.*--root"):
        build(path, split="val")
    built = build(path, split="val", root=write_folder(tmp_path / "set", FILES))
    assert (built["name"], built["box_classes"]) == (["images/val/d.jpg"], [[0]])


@pytest.mark.parametrize(
    "line", ["0 20 15 10 10", "3 0.5 0.5 1 1", "0 0.5 0.5 1", "car 0.5 0.5 1 1", "0 nan 0 1 1"]
)
def test_a_faulty_line_is_named_or_skipped(build, tmp_path, line):
    source = write_folder(tmp_path / "set", FILES | {"labels/train/c.txt": f"\n{line}"})
    with pytest.raises(filmstrip.BuildError, match=r"line 2 of .*c\.txt"):
        build(source, split="train")
    assert build(source, split="train", on_error="skip").shows([0])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("train: [", "not YAML"),
        ("epochs: 3", "not a YOLO set"),
        ("train: images/train\nnames: car", "`names`"),
        ("train: stray\nnames: [car]", r"no image .* has labels, such as .*stray/e\.txt"),
    ],
)
def test_a_faulty_yaml_file_names_the_cause(build, tmp_path, text, message):
    write_folder(tmp_path, FILES | pictures(["stray/e.jpg"]) | {"data.yaml": text})
    with pytest.raises(filmstrip.BuildError, match=message):
        build(tmp_path / "data.yaml", split="train")
