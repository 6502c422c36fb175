"""The command line, and the recipes in datasets/."""

import inspect
import io
import json
import runpy
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from typer.testing import CliRunner

import filmstrip
from filmstrip._cli import app
from filmstrip._cli.writing import build as build_command
from support.building import Built, encoded, pictures, run, tar_bytes, write_folder, zip_bytes

RECIPES = Path(__file__).parents[2] / "datasets"


def invoke(*arguments):
    result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


def test_build_info_merge_and_extract(folder, tmp_path):
    archive, twice = tmp_path / "a.arrow", tmp_path / "twice.arrow"
    summary = invoke("build", folder, archive, "--size", 20, "--qp", 20, "--effort", "fast")
    assert all(part in summary for part in ("5 images, 3 classes", "of the source's", "PSNR"))
    facts = json.loads(invoke("info", archive, "--json"))
    assert (facts["images"], facts["bytes"]) == (5, archive.stat().st_size)
    assert (facts["classes"], facts["class_counts"]) == (["ant", "bee", "cat"], [3, 1, 1])
    assert (facts["height"]["max"], facts["settings"]["qp"]) == (20, 20)
    assert "3: ant, bee, cat" in invoke("info", archive)
    assert "10 images" in invoke("merge", archive, archive, twice)
    invoke("extract", twice, tmp_path / "out")
    assert len(list((tmp_path / "out").rglob("*.png"))) == 10


def test_the_command_has_the_functions_options_and_defaults():
    def defaults(function):
        return {name: p.default for name, p in inspect.signature(function).parameters.items()}

    python_only = {"progress": True, "storage_options": None}
    assert defaults(build_command) | python_only == defaults(filmstrip.build)


def test_an_error_is_one_line_without_a_traceback(tmp_path):
    result = run("info", tmp_path / "absent.arrow")
    assert (result.returncode, result.stdout) == (1, "")
    assert result.stderr == f"error: there is no archive at {tmp_path}/absent.arrow\n"


def test_flags_reach_the_build(tmp_path):
    slice_, ids = np.full((30, 40), -500, np.int32), np.full((30, 40, 3), 9, np.uint8)
    files = {
        "val/1_ct.tif": encoded(Image.fromarray(slice_), "TIFF"),
        "ids/1_gt.png": encoded(Image.fromarray(ids)),
        "colors.csv": "r,g,b,名前\n0,0,0,空\n9,9,9,肺\n".encode("cp932"),
    }
    write_folder(tmp_path, {f"set/{name}": data for name, data in files.items()})
    flags = ["--value-range", -1000, 1000, "--encoding", "cp932"]
    flags += ["--image-suffix", "_ct", "--mask-suffix", "_gt"]
    paths = ["--masks", tmp_path / "set/ids", "--mask-colors", tmp_path / "set/colors.csv"]
    invoke("build", tmp_path / "set/val", tmp_path / "a.arrow", *flags, *paths)
    built = Built(tmp_path / "a.arrow")
    assert (built.pixels().mean(), built.masks[0].mean()) == (pytest.approx(64, abs=1), 1)


def test_control_characters_are_printed_escaped(tmp_path):
    name, archive = "a\x1b[2J\x9b\u202e\rb", tmp_path / "a.arrow"
    source = write_folder(tmp_path / "set", pictures([f"{name}/1.png"]) | {f"{name}/2.png": b"?"})
    with pytest.raises(filmstrip.BuildError) as caught:
        filmstrip.build(source, archive)
    texts = [str(caught.value), invoke("build", source, archive, "--on-error", "skip")]
    for text in (*texts, invoke("info", archive)):
        assert r"a\x1b[2J\x9b\u202e\rb" in text
        assert text.replace("\n", "").isprintable()
    assert Built(archive).classes == [name]


def test_a_forgotten_archive_is_asked_for(folder):
    with pytest.raises(filmstrip.ArgumentError, match="a source and the archive to write"):
        invoke("build", folder)


@pytest.fixture
def run_recipe(tmp_path, monkeypatch):
    def run_on(name, downloads):
        folder = write_folder(tmp_path / "downloads", downloads)
        monkeypatch.setattr("sys.argv", [name, str(folder), str(tmp_path / "out"), "--qp", "20"])
        runpy.run_path(str(RECIPES / name), run_name="__main__")
        return {path.stem: Built(path) for path in (tmp_path / "out").iterdir()}

    return run_on


def test_the_imagenet_recipe(run_recipe):
    savemat = pytest.importorskip("scipy.io").savemat
    synsets = [(1, "n02119789"), (2, "n01440764"), (1001, "n00001740")]
    table = io.BytesIO()
    savemat(table, {"synsets": np.array(synsets, [("ILSVRC2012_ID", "O"), ("WNID", "O")])})
    devkit = {"meta.mat": table.getvalue(), "ILSVRC2012_validation_ground_truth.txt": b"1\n2\n1\n"}
    devkit = {f"ILSVRC2012_devkit_t12/data/{name}": data for name, data in devkit.items()}
    train = {f"{name}.tar": tar_bytes(pictures([f"{name}_1.JPEG"])) for _, name in synsets[:2]}
    validation = pictures(f"ILSVRC2012_val_0000000{number}.JPEG" for number in (3, 1, 2))
    downloads = {
        "ILSVRC2012_img_train.tar": tar_bytes(train),
        "ILSVRC2012_img_val.tar": tar_bytes(validation),
        "ILSVRC2012_devkit_t12.tar.gz": tar_bytes(devkit, "w:gz"),
    }
    built = run_recipe("imagenet.py", downloads)
    assert built["train"].classes == built["val"].classes == ["n01440764", "n02119789"]
    assert built["val"]["label"] == [0, 1, 1]
    assert built["val"].shows([2, 1, 0])


def test_the_coco_recipe(run_recipe):
    images = [{"id": 9, "file_name": "009.jpg", "width": 40, "height": 30}]
    instances = {
        "images": images,
        "categories": [{"id": 18, "name": "dog"}],
        "annotations": [{"image_id": 9, "category_id": 18, "bbox": [1, 2, 3, 4], "iscrowd": 0}],
    }
    captions = {"images": images, "annotations": [{"image_id": 9, "caption": "A dog."}]}
    annotations = {
        "annotations/instances_val2017.json": json.dumps(instances),
        "annotations/captions_val2017.json": json.dumps(captions),
    }
    downloads = {
        "val2017.zip": zip_bytes(pictures(["val2017/009.jpg"])),
        "annotations_trainval2017.zip": zip_bytes(annotations),
    }
    built = run_recipe("coco.py", downloads)["val2017"]
    assert (built["boxes"], built["box_classes"]) == ([[[1, 2, 4, 6]]], [[18]])
    assert (built["captions"], built["label"]) == ([["A dog."]], [-1])
