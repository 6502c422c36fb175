"""`filmstrip preview`."""

import numpy as np
import pytest
from PIL import Image

import filmstrip
from filmstrip import recipes
from filmstrip._cli.reading import Recipe, preview
from filmstrip._cli.sheet import _GAP, _colour


def test_the_sheet_shows_the_image_under_its_mask_and_boxes(scenes, tmp_path):
    preview(scenes.path, tmp_path / "sheet.png")
    sheet = np.array(Image.open(tmp_path / "sheet.png"), float)[_GAP:, _GAP:]
    image = np.array(scenes.images[0], float)
    for class_id, (x0, y0, x1, y1) in enumerate(scenes.boxes[0].int().tolist(), start=1):
        assert tuple(sheet[y1, x0]) == _colour(class_id)
        inside = y1 - 4, x1 - 4
        expected = 0.55 * image[inside] + 0.45 * np.array(_colour(class_id))
        assert sheet[inside] == pytest.approx(expected, abs=2)
        assert y0 < inside[0]
    assert sheet[74:102, :96].min(axis=2).max() > 200, "no caption"


@pytest.mark.parametrize("recipe", Recipe)
def test_every_recipe_draws_repeatably(scenes, tmp_path, recipe):
    for name in ("a.png", "b.png"):
        preview(scenes.path, tmp_path / name, recipe, count=1)
    assert (tmp_path / "a.png").read_bytes() == (tmp_path / "b.png").read_bytes()
    assert np.array(Image.open(tmp_path / "a.png")).std() > 20


def test_every_pipeline_is_offered():
    others = {"IMAGENET_MEAN", "IMAGENET_STD", "mixup_or_cutmix"}
    assert set(Recipe) == set(recipes.__all__) - others


@pytest.mark.parametrize(("name", "message"), [("a.arrow", ".png"), ("no/a.png", "cannot write")])
def test_a_bad_output_is_refused(scenes, tmp_path, name, message):
    with pytest.raises(filmstrip.ArgumentError, match=message):
        preview(scenes.path, tmp_path / name)
