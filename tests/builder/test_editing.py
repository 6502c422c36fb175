"""`edit`, and `merge` as a way to append."""

import errno
import json
import signal
import subprocess
import sys
import warnings

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import torch
from pyarrow.feather import read_table
from typer.testing import CliRunner

import filmstrip
from filmstrip import ArgumentError, BuildError, Dataset
from filmstrip._archive import Archive, writer
from filmstrip._archive.verify import find_damage
from filmstrip._cli import app
from support.archives import build, scene, write_annotations

NAMES = ["a.png", "b.png", "007", "é.png"]


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    labels = ["dog", "cat", "eel", "cat"]
    samples = [
        {"image": scene(40, 30, n), "name": NAMES[n], "label": labels[n], "note": f"n{n}"}
        for n in range(4)
    ]
    return build(samples, tmp_path_factory.mktemp("edit") / "source.arrow")


@pytest.fixture
def edit(source, tmp_path):
    def run(original=source, **options):
        before, path = original.read_bytes(), tmp_path / "edited.arrow"
        count = filmstrip.edit(original, path, force=True, progress=False, **options)
        assert (find_damage(Archive(path)), original.read_bytes()) == ([], before)
        assert count == len(Dataset(path))
        return path

    return run


def test_no_change_gives_the_same_bytes_however_the_batches_are_cut(edit, source, monkeypatch):
    assert edit().read_bytes() == source.read_bytes()
    monkeypatch.setattr(writer, "_BATCH_ROWS", 3)
    assert read_table(edit()).equals(read_table(source))


@pytest.mark.parametrize(
    ("keep", "rows"),
    [([3, 0, 0, -2], [3, 0, 0, 2]), (torch.tensor([True, False, False, True]), [0, 3])],
)
def test_columns_come_first_and_then_keep(edit, source, keep, rows):
    columns = {
        "weight": np.arange(4) / 2,
        "vector": torch.eye(4),
        "pairs": [[1, 2]] * 4,
        "name": list("wxyz"),
    }
    path = edit(columns=columns, drop=["note"], keep=keep)
    table = read_table(path)
    assert table["tiles"].equals(read_table(source)["tiles"].take(rows))
    assert "note" not in table.column_names
    data = Dataset(path, columns=list(columns))
    _, weights, vectors, pairs, names = next(
        iter(filmstrip.DataLoader(data, batch_size=4, device="cpu"))
    )
    assert (weights * 2).tolist() == rows
    assert vectors.equal(torch.eye(4)[rows])
    assert (pairs.shape, names) == ((len(rows), 2), ["wxyz"[row] for row in rows])


@pytest.mark.parametrize(
    ("options", "classes", "targets"),
    [
        ({"columns": {"label": [2, 2, -1, 0]}}, ["cat", "dog", "eel"], [2, 2, -1, 0]),
        ({"columns": {"label": ["eel", None, "dog", "eel"]}}, ["cat", "dog", "eel"], [2, -1, 1, 2]),
        (
            {"columns": {"label": np.array(["pet", "pet", "fish", "pet"])}},
            ["fish", "pet"],
            [1, 1, 0, 1],
        ),
        (
            {"columns": {"label": [4, 0, 0, 1]}, "classes_from": list("vwxyz")},
            list("vwxyz"),
            [4, 0, 0, 1],
        ),
        (
            {"classes_from": ["eel", "ant", "dog", "cat"]},
            ["eel", "ant", "dog", "cat"],
            [2, 3, 0, 3],
        ),
    ],
)
def test_labels(edit, options, classes, targets):
    data = Dataset(edit(**options))
    assert (data.classes, data.targets) == (classes, targets)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"columns": {"weight": [1]}}, "each of the 4 images"),
        ({"columns": {"label": [0, 1, 2, 3]}}, "row 3 has the label 3.*classes_from"),
        ({"columns": {"label": [0.5] * 4}}, "integers or class names"),
        ({"columns": {"width": [1] * 4}}, "archives use themselves"),
        ({"columns": {"mixed": [1, "a", 2, 3]}}, "one type"),
        ({"drop": ["label"]}, "can drop only"),
        ({"drop": ["note"], "columns": {"note": [1] * 4}}, "also given new values"),
        ({"keep": [4]}, "index 4"),
        ({"keep": [True]}, "mask of 4"),
        ({"keep": []}, "leaves no image"),
    ],
)
def test_what_cannot_be_done_is_refused(edit, tmp_path, options, cause):
    with pytest.raises(ArgumentError, match=cause):
        edit(**options)
    assert not any(tmp_path.iterdir())


@pytest.fixture(scope="module")
def numbered(tmp_path_factory):
    """Its classes are 1, 10 and 2, in the order of their folders."""
    samples = [{"image": scene(8, 8), "name": n, "label": n} for n in ("1", "2", "10")]
    return build(samples, tmp_path_factory.mktemp("edit") / "numbered.arrow")


def class_names(path):
    data = Dataset(path)
    return [data.classes[label] for label in data.targets]


def test_numbers_are_names_where_classes_are_numbers(edit, numbered, tmp_path):
    (table := tmp_path / "new.csv").write_text("name,class\n1,10\n2,2\n10,1\n")
    assert class_names(edit(numbered, columns=table)) == ["10", "2", "1"]
    either = {"label": [1, 1, 2]}
    with pytest.raises(ArgumentError, match=r"ids or names.*1 is the class '10'.*--labels-are"):
        edit(numbered, columns=either)
    assert class_names(edit(numbered, columns=either, labels_are="names")) == ["1", "1", "2"]
    assert class_names(edit(numbered, columns=either, labels_are="ids")) == ["10", "10", "2"]


def test_new_classes_follow_the_old_ones(edit):
    with pytest.warns(filmstrip.FilmstripWarning, match="1 new class, such as 'ant'"):
        data = Dataset(edit(columns={"label": ["dog", "ant", "eel", "cat"]}))
    assert (data.classes, data.targets) == (["cat", "dog", "eel", "ant"], [1, 3, 2, 0])


def test_several_labels_keep_their_places(edit, tmp_path):
    several = edit(columns={"label": ["eel|cat", "", "dog", "cat"]}, multi_label="|")
    assert read_table(several)["label"].to_pylist()[:2] == [[1, 0, 1], [0, 0, 0]]
    moved = edit(several.rename(tmp_path / "a.arrow"), classes_from=["dog", "eel", "ant", "cat"])
    assert read_table(moved)["label"].to_pylist()[0] == [0, 1, 0, 1]


@pytest.mark.parametrize("name", ["new.csv", "new.jsonl"])
def test_a_table_is_read_as_build_reads_it(edit, tmp_path, name):
    cells = {"width": 9, "taken": "2024-01-02T00:30:00+02:00", "cost": "1,200.75", "class": "cat"}
    rows = [{"name": each, **cells} for each in NAMES]
    lines = [json.dumps(row, ensure_ascii=False) for row in rows]
    if name == "new.csv":
        lines = [
            ",".join(f'"{cell}"' for cell in row) for row in (rows[0], *map(dict.values, rows))
        ]
    (tmp_path / name).write_text("\n".join(lines), "utf-16")
    with warnings.catch_warnings(record=True, action="always") as heard:
        row = read_table(edit(columns=tmp_path / name)).to_pylist()[0]
    assert [row[key] for key in ("user_width", "taken", "cost")] == list(cells.values())[:3]
    told = " ".join(str(each.message) for each in heard)
    assert (row["label"], "'cost' kept" in told) == (0, "csv" in name)


def test_a_data_frame_is_joined_on_its_names_or_else_taken_in_order(edit):
    frame = pytest.importorskip("pandas").DataFrame({"name": NAMES, "weight": [0.5, 1, 2, 3]})
    for each in (frame[::-1], frame.set_index("name")[::-1], frame[["weight"]]):
        assert read_table(edit(columns=each))["weight"].to_pylist() == [0.5, 1, 2, 3]
    with pytest.raises(ArgumentError, match="column 'name' to join on"):
        edit(columns=frame[["weight"]][::-1])


def test_new_objects_fit_the_stored_image(edit, tmp_path):
    path = build([{"image": scene(40, 30), "name": "a"}], tmp_path / "half.arrow", size=15)
    (table := tmp_path / "boxes.csv").write_text(
        "name,class,xmin,ymin,xmax,ymax\na,owl,2,4,6,8\na,cat,0,0,40,30\n"
    )
    boxed = edit(path, columns=table).rename(tmp_path / "boxed.arrow")
    row = read_table(edit(boxed, columns={"keypoints": [[[10, 20], [4, 2]]]})).to_pylist()[0]
    assert (row["boxes"], row["box_classes"]) == ([[1, 2, 3, 4], [0, 0, 20, 15]], [1, 0])
    assert row["keypoints"] == [[[5, 10, 2]], [[2, 1, 2]]]
    for options, ids in (
        ({"columns": {"box_classes": [["cat", "cat"]]}}, [0, 0]),
        ({"classes_from": ["owl", "ant", "cat"]}, [0, 2]),
    ):
        assert read_table(edit(boxed, **options))["box_classes"].to_pylist() == [ids]
    masked = edit(boxed, columns={"boxes": [[[0, 0, 9, 9]]], "masks": [np.ones((1, 30, 40))]})
    assert Dataset(masked, columns=["instance_masks"])[0][1].sum() == 20 * 15
    with pytest.raises(ArgumentError, match="new boxes need new instance_masks"):
        edit(masked.rename(path), columns={"boxes": [[]]})
    with pytest.raises(ArgumentError, match="2 objects and 1 entries in box_classes"):
        edit(boxed, columns={"box_classes": [[1]]})


def test_the_source_is_never_the_target(source):
    with pytest.raises(BuildError, match="both the source"):
        filmstrip.edit(source, source, force=True)


def test_boxes_go_with_all_that_belongs_to_them(class_folder, edit, tmp_path):
    path = build(
        class_folder, tmp_path / "boxes.arrow", **write_annotations(class_folder, tmp_path)
    )
    with pytest.raises(ArgumentError, match="box_classes, area, crowds cannot stand"):
        edit(path, drop=["boxes"])
    edited = edit(path, drop=["boxes", "box_classes", "area", "crowds"], keep=[5])
    assert Dataset(edited, columns=["mask"])[0][1].equal(Dataset(path, columns=["mask"])[5][1])


def test_crowd_regions_keep_their_classes_names(edit, tmp_path):
    cells = {"boxes": [[0, 0, 5, 5]] * 2, "labels": ["ant", "bee"], "iscrowd": [0, 1]}
    path = build([{"image": scene(8, 8), **cells}], tmp_path / "crowd.arrow")
    with pytest.warns(filmstrip.FilmstripWarning, match="new class"):
        data = Dataset(edit(path, columns={"box_classes": [["owl"]]}), columns=["iscrowd"])
    assert Archive(data.root).header.settings["box_classes"] == ["ant", "bee", "owl"]
    moved = edit(path, columns={"box_classes": [["owl"]]}, classes_from=["bee", "owl"])
    assert Dataset(moved, columns=["box_classes", "iscrowd"])[0][1].tolist() == [1, 0]


def test_the_command_joins_on_names(source, tmp_path):
    table = "Name;Label;weight\r\né.png;ant;0,5\r\n007;;1\r\nb.png;bee;2\r\na.png;ant;3\r\n"
    (tmp_path / "new.csv").write_text(table, "utf-8-sig")
    (tmp_path / "keep.txt").write_text("é.png\n007\nb.png\n")
    options = ["--columns", tmp_path / "new.csv", "--keep", tmp_path / "keep.txt", "--drop", "note"]
    result = CliRunner().invoke(app, ["edit", *map(str, [source, tmp_path / "b.arrow", *options])])
    assert "3 images" in result.output
    data = Dataset(tmp_path / "b.arrow", columns=("label", "weight"))
    assert (data.classes, [data[row][1:] for row in range(3)]) == (
        ["ant", "bee"],
        [(1, 2), (-1, 1), (0, 0.5)],
    )


@pytest.mark.parametrize(
    ("names", "cause"),
    [
        (NAMES[1:], "lacks names of the archive: 'a.png'"),
        ([*NAMES, "007"], "more than once: '007'"),
        ([*NAMES[:3], "x.png"], "the archive has not: 'x.png'; and it lacks: 'é.png'"),
    ],
)
def test_a_join_names_the_keys_that_are_wrong(edit, tmp_path, names, cause):
    pq.write_table(pa.table({"name": names, "weight": range(len(names))}), tmp_path / "new.parquet")
    with pytest.raises(BuildError, match=cause):
        edit(columns=tmp_path / "new.parquet")


def test_a_manifest_is_joined_on_its_paths(build, folder, tmp_path):
    built = build(folder)
    rows = [f"{name};bee".replace("/", "\\") for name in reversed(built["name"])]
    (tmp_path / "new.csv").write_text("\n".join(["File Name;Label", *rows]))
    filmstrip.edit(built.path, tmp_path / "new.arrow", columns=tmp_path / "new.csv")
    assert Dataset(tmp_path / "new.arrow").targets == [1] * 5


def test_a_column_in_another_letter_case_is_refused(edit):
    with pytest.raises(filmstrip.ArgumentError, match="'note', and 'Note' would stand beside"):
        edit(columns={"Note": list("abcd")})


def test_an_accent_may_be_spelled_as_macos_does(edit, tmp_path):
    names = [*NAMES[:3], "e\u0301.png"]
    pq.write_table(pa.table({"name": names, "weight": range(4)}), tmp_path / "new.parquet")
    (tmp_path / "keep.txt").write_text(names[3])
    edit(columns=tmp_path / "new.parquet", keep=tmp_path / "keep.txt")
    kept = read_table(tmp_path / "edited.arrow", ["name", "weight"]).to_pylist()
    assert kept == [{"name": "é.png", "weight": 3}]


def test_a_full_disk_leaves_nothing(edit, tmp_path, monkeypatch):
    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(writer.os, "fsync", full)
    with pytest.raises(BuildError, match="No space left"):
        edit()
    assert not any(tmp_path.iterdir())


@pytest.mark.forks
def test_a_kill_leaves_nothing_that_opens_and_the_next_run_works(edit, source, tmp_path):
    at_the_seal = "os.pwrite = lambda *_: os.kill(os.getpid(), 9)"
    code = f"import os, sys, filmstrip; {at_the_seal}; filmstrip.edit(*sys.argv[1:])"
    assert (
        subprocess.run([sys.executable, "-c", code, source, tmp_path / "edited.arrow"]).returncode
        == -signal.SIGKILL
    )
    assert not (tmp_path / "edited.arrow").exists()
    assert [path.name for path in edit().parent.iterdir()] == ["edited.arrow"]


def test_merge_appends_and_keeps_the_first_archives_ids(source, tmp_path):
    more = build(
        [{"image": scene(40, 30), "label": name, "note": ""} for name in ("fox", "ant", "dog")],
        tmp_path / "more.arrow",
    )
    filmstrip.merge([source, more], tmp_path / "all.arrow", classes_from=source, progress=False)
    data = Dataset(tmp_path / "all.arrow")
    assert data.classes == ["cat", "dog", "eel", "ant", "fox"]
    assert data.targets == [*Dataset(source).targets, 4, 3, 1]
