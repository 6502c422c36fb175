"""Joining archives, and writing their images back as files."""

import json
import resource
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from PIL import Image

import filmstrip
from support.building import CLASS_FILES, Built, encoded, picture, pictures, run, write_folder


def merged(tmp_path, *parts):
    filmstrip.merge([part.path for part in parts], tmp_path / "merged.arrow", force=True)
    return Built(tmp_path / "merged.arrow")


def test_parts_merge_into_the_bytes_of_one_build(build, folder, tmp_path):
    parts = [build(folder, part=f"{number}/3") for number in (1, 2, 3)]
    assert [len(part.archive) for part in parts] == [1, 2, 2]
    assert merged(tmp_path, *parts).bytes == build(folder).bytes
    with pytest.warns(filmstrip.FilmstripWarning, match="without the parts 2/3"):
        merged(tmp_path, parts[0], parts[2])
    with pytest.warns(filmstrip.FilmstripWarning, match="out of order"):
        merged(tmp_path, *reversed(parts))
    for force in (False, True):  # the archive to write was forgotten
        with pytest.raises(filmstrip.BuildError, match="is part 3/3 of a build"):
            filmstrip.merge([parts[0].path, parts[1].path], parts[2].path, force=force)


def test_parts_of_a_python_dataset_merge_alike(build, tmp_path):
    data = [(picture(seed), label) for seed, label in enumerate("cdab")]
    parts = [build(data, part=f"{number}/2") for number in (1, 2)]
    assert merged(tmp_path, *parts).bytes == build(data).bytes


def test_classes_are_matched_by_name(build, tmp_path):
    first, second = build([(picture(0), "b"), picture(1)]), build([(picture(2), "a")], qp=20)
    with pytest.warns(filmstrip.FilmstripWarning, match=r"class ids.*'a' of .* from 0 to 1"):
        built = merged(tmp_path, first, second)
    assert (built.classes, built["label"]) == (["b", "a"], [0, -1, 1])
    assert "qp" not in built.archive.header.settings
    assert built.shows(range(3))


def coco_set(build, folder, categories, image_id=1):
    document = {
        "images": [{"id": image_id, "file_name": "4.png"}],
        "categories": [{"id": n, "name": name} for n, name in enumerate(categories, 1)],
        "annotations": [
            {"image_id": image_id, "category_id": n, "bbox": [1, 2, 3, 4], "iscrowd": n - 1}
            for n in (1, 2)
        ],
    }
    (path := folder.parent / "coco.json").write_text(json.dumps(document))
    return build(folder, coco=path)


@pytest.mark.parametrize(("image_id", "distinct"), [(1, [1, 2]), ("a", ["a", "a~2"])])
def test_exports_merge_by_their_box_classes_names(build, folder, tmp_path, image_id, distinct):
    sets = [coco_set(build, folder, each, image_id) for each in (["cat", "dog"], ["eel", "cat"])]
    with pytest.warns(filmstrip.FilmstripWarning) as heard:
        built = merged(tmp_path, *sets)
    assert ["class ids" in str(heard[0].message), "image_id" in str(heard[1].message)] == [1, 1]
    assert built.archive.header.settings["box_classes"] == ["", "cat", "dog", "eel"]
    assert (built["box_classes"], built["image_id"]) == ([[1], [3]], distinct)
    assert [crowd["class"] for (crowd,) in built["crowds"]] == [2, 1]


def test_parts_with_several_labels_and_named_boxes_merge_alike(build, tmp_path):
    boxes = [{"boxes": [[1, 2, 3, 4]], "box_classes": [name]} for name in "zyxx"]
    labels = ["c d", "d", "a", "b a"]
    data = [{"image": picture(0), "label": a, **b} for a, b in zip(labels, boxes, strict=True)]
    parts = [build(data, part=f"{number}/2", multi_label=" ") for number in (1, 2)]
    assert merged(tmp_path, *parts).bytes == build(data, multi_label=" ").bytes
    with pytest.raises(filmstrip.BuildError, match=r"labels of one are vectors.*other classes"):
        merged(tmp_path, parts[0], build(data[1:3]))


def test_parts_that_may_overlap_are_refused(build, folder, tmp_path):
    first, second = (build(folder, part=f"{number}/2") for number in (1, 2))
    with pytest.raises(filmstrip.BuildError, match="part 1/2 is given twice"):
        merged(tmp_path, first, build(folder, part="1/2"), second)
    stale = [[second, build(folder, part="3/3")], [second, build(folder, part="1/1")]]
    stale.append([build(folder, part="2/2", qp=30)])
    (folder / "ant/0.png").write_bytes(encoded(picture(9)))
    for others in [*stale, [build(folder, part="2/2")]]:
        with pytest.raises(filmstrip.BuildError, match="from different builds"):
            merged(tmp_path, first, *others)


def test_the_parts_of_two_sources_are_checked_apart(build, folder, tmp_path):
    other = write_folder(tmp_path / "more", pictures(["ant/8.png", "bee/9.png", "cat/7.png"]))
    parts = [build(source, part=f"{n}/2") for source in (folder, other) for n in (1, 2)]
    assert len(merged(tmp_path, *parts).archive) == 8
    for some in (parts[:3], [parts[0], build(other)]):
        with pytest.warns(filmstrip.FilmstripWarning, match="without the parts 2/2"):
            merged(tmp_path, *some)


def test_a_repeated_class_name_is_never_matched(build, tmp_path):
    class Named(list):
        classes = ("crane", "heron", "crane")

    birds = Named((picture(label), label) for label in range(3))
    train = build(birds)
    assert merged(tmp_path, train, train)["label"] == [0, 1, 2] * 2
    assert build(birds, classes_from=train.path)["label"] == [0, 1, 2]
    heron = [(picture(0), "heron")]
    for slip in (
        lambda: merged(tmp_path, train, build(heron)),
        lambda: build(heron, classes_from=train.path),
        lambda: build(birds, classes_from=["heron", "crane"]),
    ):
        with pytest.raises(filmstrip.BuildError, match="two classes named 'crane'"):
            slip()


def test_lists_of_different_lengths_merge(build, tmp_path):
    data = [{"image": picture(0), "at": [1, 2, 3][:length]} for length in (2, 2, 3, 3, 1, 2)]
    parts = [build(data, part=f"{number}/3") for number in (1, 2, 3)]
    assert merged(tmp_path, *parts).bytes == build(data).bytes
    pair = merged(tmp_path, build(data[:2]), build(data[2:4]))
    assert pair["at"] == [row["at"] for row in data[:4]]


def test_extracting_and_merging_import_no_large_library():
    code = "import sys, filmstrip; filmstrip.extract, filmstrip.merge; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert "filmstrip._builder.extracting" in modules
    assert not {"av", "imagecodecs", "torch"} & set(modules)


def test_unlike_archives_are_refused(build, tmp_path):
    plain = build([picture(0)])
    with pytest.raises(filmstrip.BuildError, match=r"160x64, not 256x32.*width 256.*height 32"):
        merged(tmp_path, plain, build([picture(0)], size=64))
    with pytest.raises(filmstrip.BuildError, match="only one of them has the columns age"):
        merged(tmp_path, plain, build([{"image": picture(0), "age": 3}]))
    with pytest.raises(filmstrip.BuildError, match="both a source and"):
        filmstrip.merge([plain.path], plain.path, force=True)


def test_merge_does_not_pass_damage_on(build, folder, tmp_path):
    built = build(folder)
    data = bytearray(built.bytes)
    data[data.index(built["tiles"][3]) + 20] ^= 1
    built.path.write_bytes(data)
    with pytest.raises(filmstrip.ArchiveError, match=r"bee/4\.png"):
        merged(tmp_path, built)
    assert not list(tmp_path.glob("merged*"))


def files_in(folder):
    return sorted(str(path.relative_to(folder)) for path in folder.rglob("*") if path.is_file())


def test_extract_gives_the_folder_back(build, folder, tmp_path):
    mask = encoded(Image.new("I;16", (40, 30), 300))
    built = build(folder, masks=write_folder(tmp_path / "masks", dict.fromkeys(CLASS_FILES, mask)))
    assert filmstrip.extract(built.path, tmp_path / "out", masks=tmp_path / "ids") == 5
    assert files_in(tmp_path / "out") == files_in(tmp_path / "ids") == CLASS_FILES
    for row, name in enumerate(CLASS_FILES):
        assert built.distance(row, Image.open(tmp_path / "out" / name)) == 0
        assert (np.asarray(Image.open(tmp_path / "ids" / name)) == 300).all()
    with pytest.raises(filmstrip.BuildError, match="not empty"):
        filmstrip.extract(built.path, tmp_path / "out")
    filmstrip.extract(built.path, tmp_path / "small", format="jpeg")
    assert Image.open(tmp_path / "small/bee/4.jpg").format == "JPEG"


def test_extract_stays_inside_its_folder_and_loses_nothing(build, tmp_path):
    names = ["../up.jpg", f"{tmp_path}/absolute.jpg", "a/../../b.jpg", "..\\c.jpg", "..", "nul\0"]
    names += ["same.jpg", "same.png", "same.png/under.jpg", "é" * 999, "/".join(["d" * 4] * 819)]
    samples = [{"image": picture(0), "name": name} for name in names]
    built = build([*samples, {"image": picture(0), "label": ".."}, (picture(0), "../x")])
    before = files_in(tmp_path)
    filmstrip.extract(built.path, tmp_path / "deep/er/out")
    written = set(files_in(tmp_path)) - set(before)
    assert sum(name.endswith(".png") for name in written) == len(built.archive)
    assert all(name.startswith("deep/er/out/") for name in written)


def test_a_full_disk_leaves_no_cut_file(build, tmp_path):
    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (500, 500))

    result = run("extract", build([picture(0)]).path, tmp_path / "out", preexec_fn=limit)
    assert result.stderr.startswith("error: cannot write")
    assert files_in(tmp_path / "out") == []


NAMES = st.sampled_from(["a", "A", "I/O", "I_O", "train", "val", "masks", ".x", "2", "10", "1 2"])
OBJECT = st.fixed_dictionaries(
    {
        "bbox": st.lists(st.sampled_from([0, 0.25, 3]), min_size=4, max_size=4),
        "category": NAMES,
        "id": st.integers(0, 9),
        "iscrowd": st.booleans(),
        "keypoints": st.lists(st.just([1, 2.5, 1]), min_size=2, max_size=2),
        "segmentation": st.sampled_from([[], [[0, 0, 5, 0, 5, 5]]]),
    }
)
LABELS = st.sampled_from(
    [
        (st.none() | NAMES, {"labels_are": "names"}),
        (st.sampled_from("ab"), {}),
        (st.integers(-1, 11), {}),
        (st.sampled_from([0.5, -2.5]), {}),
        (st.sampled_from([[0.0, 0.5], [1.0, 1.0]]), {}),
        (st.lists(NAMES, min_size=1), {"multi_label": "|"}),
    ]
)
EXTRAS = {
    "objects": st.lists(OBJECT, max_size=2),
    "mask": st.integers(0, 300).map(lambda top: np.eye(6, 8, dtype=int) * top),
    "depth": st.just(np.eye(6, 8, dtype="f4")),
    "large": st.just(np.ones((12, 16, 3), "u1")),
    "path": st.none() | st.dates(),
}


@settings(max_examples=40, deadline=None, derandomize=True, database=None, phases=[Phase.generate])
@given(st.data(), LABELS, st.sets(st.sampled_from(list(EXTRAS))))
def test_extracting_and_building_again_gives_the_same_labels_and_annotations(data, kind, extras):
    name = st.sampled_from(["1.jpg", "1.png", "a/1.jpg", "1.mask.png", "._1.jpg"])
    cells = {"name": name, "label": kind[0], **{key: EXTRAS[key] for key in sorted(extras)}}
    rows = data.draw(st.lists(st.fixed_dictionaries(cells), min_size=1, max_size=4))
    samples = [{"image": np.full((6, 8, 3), n, "u1"), **row} for n, row in enumerate(rows)]
    has_boxes = any(row.get("objects") for row in rows)
    options = {"path_column": "image", "box_format": "xywh" if has_boxes else None, **kind[1]}
    options |= {"image_columns": [*extras & {"large"}], "mask_columns": [*extras & {"depth"}]}
    with tempfile.TemporaryDirectory() as scratch:
        first = Built.build(samples, Path(scratch, "first.arrow"), **options)
        filmstrip.extract(first.path, Path(scratch, "out"))
        again = Built.build(Path(scratch, "out"), Path(scratch, "again.arrow"))
        order = np.argsort([again.pixels(row)[0, 0, 0] for row in range(len(rows))])
    assert again.table.drop_columns("name").take(order).equals(first.table.drop_columns("name"))
    assert again.archive.header == first.archive.header
