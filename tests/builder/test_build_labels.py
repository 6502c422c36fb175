"""Ids and names, several labels in a cell, and targets that are no class."""

import warnings

import numpy as np
import pytest
import torch
from PIL import Image

import filmstrip
from support.building import picture, pictures, write_folder

IMAGE = picture(0)


def pairs(labels):
    return [(IMAGE, label) for label in labels]


@pytest.mark.parametrize(
    ("classes", "labels", "labels_are", "ids"),
    [
        (["cat", "dog", "747"], [2, 0], None, [2, 0]),
        (["10", "20", "30"], [2, 0], None, [2, 0]),
        (["1", "2", "3"], [3, 1], None, [2, 0]),
        (["001", "002", "003"], [3, 1], None, [2, 0]),
        (["1", "2", "3"], ["2", "1"], None, [1, 0]),
        (["1", "2", "3"], [2, 1], "names", [1, 0]),
        (["1", "2", "3"], [2, 1], "ids", [2, 1]),
        (None, ["10", "2"], "ids", [10, 2]),
        (None, [10, 2], "names", [0, 1]),
    ],
)
def test_labels_and_boxes_read_numbers_by_one_rule(build, classes, labels, labels_are, ids):
    options = {"classes_from": classes, "labels_are": labels_are}
    assert build(pairs(labels), **options)["label"] == ids
    sample = {"image": IMAGE, "boxes": [[0, 0, 5, 5]] * 2, "box_classes": labels}
    assert build([sample], **options)["box_classes"] == [ids]


@pytest.mark.parametrize("labels", [[2, 1], [0, 1]])
def test_numbers_that_could_be_ids_or_names_are_refused(build, labels):
    with pytest.raises(filmstrip.BuildError, match=r"ids or names.*--labels-are"):
        build(pairs(labels), classes_from=["1", "2", "3"])


def test_a_validation_set_takes_the_training_sets_box_classes(build):
    def boxed(*names):
        return [{"image": IMAGE, "boxes": [[0, 0, 5, 5]], "labels": [name]} for name in names]

    train = build(boxed("owl", "ant", "cat"))
    assert build(boxed("owl"), classes_from=train.path)["box_classes"] == [[2]]
    with pytest.raises(filmstrip.BuildError, match="'eel', which is not among the 3 classes"):
        build(boxed("eel"), classes_from=train.path)


@pytest.mark.parametrize(
    ("targets", "stored", "kind"),
    [
        ([np.array([1]), torch.tensor([[0]])], [1, 0], "int64"),
        ([3.0, -1.0], [3, -1], "int64"),
        ([3, -1, 0.5], [3, -1, 0.5], "double"),
        ([torch.tensor(0.5), np.float32(2)], [0.5, 2], "float"),
        ([torch.tensor([0.0, 0.5])] * 2, [[0, 0.5]] * 2, "fixed_size_list<item: float>[2]"),
        ([[0, 1], (1, 1)], [[0, 1], [1, 1]], "fixed_size_list<item: int64>[2]"),
    ],
)
def test_a_pairs_target_comes_back_as_the_label(build, targets, stored, kind):
    built = build(pairs(targets))
    assert (built["label"], str(built.table["label"].type)) == (stored, kind)
    assert bool(built.classes) == (kind == "int64")


def test_a_pairs_target_may_be_a_mask(build, tmp_path):
    (mask := Image.new("L", IMAGE.size, 3)).save(tmp_path / "mask.png")
    for source, options in (
        (pairs([mask, np.asarray(mask), str(tmp_path / "mask.png")]), {}),
        ([{"image": IMAGE, "label": mask}], {"mask_columns": ["label"]}),
    ):
        built = build(source, **options)
        assert (np.unique(built.masks).tolist(), set(built["label"])) == ([3], {-1})


@pytest.mark.parametrize(
    ("cells", "separator", "classes"),
    [
        (["2 0", "", "1"], " ", ["0", "1", "2"]),
        (['"2,0"', "", "1"], ",", ["0", "1", "2"]),
        (["owl | 747", "", "ant"], "|", ["747", "ant", "owl"]),
        (["\"['owl', 'ant']\"", "[]", "['cat']"], ",", ["ant", "cat", "owl"]),
    ],
)
def test_several_labels_in_a_cell(build, tmp_path, cells, separator, classes):
    text = "path,labels\n" + "".join(f"a.png,{cell}\n" for cell in cells)
    table = write_folder(tmp_path, pictures(["a.png"]) | {"t.csv": text}) / "t.csv"
    built = build(table, multi_label=separator)
    assert (built.classes, built["label"]) == (classes, [[1, 0, 1], [0, 0, 0], [0, 1, 0]])
    assert [count for _, count in built.summary.class_counts] == [1, 1, 1]


def test_several_labels_are_never_one_class_in_silence(build):
    with pytest.raises(filmstrip.BuildError, match=r"'4 0'.*--multi-label"):
        build(pairs(["4 0", "2"]))
    with pytest.raises(filmstrip.BuildError, match="a vector already"):
        build(pairs([[0, 1, 1]]), multi_label=" ")
    with pytest.warns(filmstrip.FilmstripWarning, match=r"'rust scab'.*--multi-label"):
        build(pairs(["rust", "scab", "rust scab"]))


def test_classes_that_differ_only_in_letter_case_are_mentioned(build):
    with pytest.warns(filmstrip.FilmstripWarning, match=r"'cat'.*letter case"):
        assert build(pairs(["Cat", "cat", "dog"])).classes == ["Cat", "cat", "dog"]


def test_a_python_caller_is_warned_only_of_what_is_changed_or_left_out(build, folder):
    with warnings.catch_warnings(action="error"):
        build(write_folder(folder, {".DS_Store": ""}), size=10)
    write_folder(folder, {"loose.png": b"", "ant/9.png": b"?"})
    with pytest.warns(filmstrip.FilmstripWarning) as heard:
        build(folder, on_error="skip")
    outside, skipped = (str(each.message) for each in heard)
    assert ("1 image outside" in outside, "skipped 1, such as ant/9" in skipped) == (True, True)


def test_a_hugging_face_set_saved_to_disk(build, tmp_path):
    datasets = pytest.importorskip("datasets", minversion="4")
    objects = {"bbox": [[1, 2, 3, 4]], "category": [1]}
    rows = {"image": [IMAGE], "label": [1], "objects": [objects], "ids": [IMAGE.convert("L")]}
    data = datasets.Dataset.from_dict(rows).cast_column(
        "label", datasets.ClassLabel(names=["b", "a"])
    )
    category = datasets.List(datasets.ClassLabel(names=["x", "y"]))
    data = data.cast_column("objects", data.features["objects"] | {"category": category})
    masked = data.select_columns(["image", "ids"]).rename_column("ids", "label")
    data = data.remove_columns("ids")
    datasets.DatasetDict(train=data, test=masked).save_to_disk(tmp_path / "set")
    with pytest.raises(filmstrip.BuildError, match=r"\(test, train\).*--split"):
        build(tmp_path / "set")
    for built in (build(tmp_path / "set", split="train"), build(data)):
        assert (built.labels, built["boxes"], built["box_classes"]) == (
            ["a"],
            [[[1, 2, 4, 6]]],
            [[1]],
        )
        assert built.archive.header.settings["box_classes"] == ["x", "y"]
    assert np.array_equal(build(tmp_path / "set/test").masks[0], IMAGE.convert("L"))
