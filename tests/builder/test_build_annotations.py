"""Masks, and COCO's boxes and captions."""

import io
import json

import numpy as np
import pytest
from PIL import Image

import filmstrip
from support.building import CLASS_FILES, encoded, picture, write_folder

IDS = np.random.default_rng(0).integers(0, 5, (30, 40), np.uint8)


def masks_of(built):
    return [np.asarray(Image.open(io.BytesIO(png))) for png in built["mask"]]


def test_masks_keep_their_ids(build, folder, tmp_path):
    palette = Image.fromarray(IDS)
    palette.putpalette(bytes(range(255, 0, -1)))
    deep, grey = IDS * np.uint16(300), np.dstack([IDS] * 3)
    images = [palette, *map(Image.fromarray, (IDS, deep, IDS > 2, grey))]
    masks = write_folder(
        tmp_path / "masks", dict(zip(CLASS_FILES, map(encoded, images), strict=True))
    )
    built = build(folder, masks=masks)
    for stored, expected in zip(masks_of(built), [IDS, IDS, deep, IDS > 2, IDS], strict=True):
        assert np.array_equal(stored, expected)
    assert built.archive.header.settings["size"] == 0


def test_masks_shrink_by_nearest(build, tmp_path):
    masks = write_folder(tmp_path / "masks", {"a.png": encoded(Image.fromarray(IDS))})
    built = build([{"image": picture(0), "name": "deep/a.jpg"}], masks=masks, size=10)
    expected = Image.fromarray(IDS).resize((13, 10), Image.Resampling.NEAREST)
    assert np.array_equal(masks_of(built)[0], expected)


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"b.png": b""}, r"no mask, such as .*a\.png"),
        ({"a.png": b"text"}, r"its mask .*a\.png: it is damaged"),
        ({"a.png": encoded(picture(0))}, "colours, not ids"),
        ({"a.png": encoded(Image.fromarray(IDS.T))}, "30x40 pixels.* 40x30.*--exif"),
    ],
)
def test_a_faulty_mask_is_named(build, tmp_path, files, message):
    with pytest.raises(filmstrip.BuildError, match=message):
        build([{"image": picture(0), "name": "a.jpg"}], masks=write_folder(tmp_path / "m", files))


def test_masks_inside_the_source_are_not_taken_for_images(build, folder):
    with pytest.raises(filmstrip.BuildError, match="both image and mask"):
        build(folder, masks=folder / "bee", on_error="skip")


def test_real_masks(build, real_data):
    built = build(real_data / "camvid/images", masks=real_data / "camvid/masks")
    for name, mask in zip(built["name"], masks_of(built), strict=True):
        assert np.array_equal(mask, Image.open(real_data / "camvid/masks" / name))


def coco_document():
    return {
        "images": [
            {"id": 7, "file_name": "bee/4.png", "width": 40, "height": 30},
            {"id": 8, "file_name": "1.png"},
        ],
        "categories": [{"id": 3, "name": "wing"}, {"id": 1, "name": "leg"}],
        "annotations": [
            {"image_id": 7, "category_id": 3, "bbox": [2, 4, 10, 20], "segmentation": [[1, 2]]},
            {"image_id": 7, "category_id": 1, "bbox": [0, 0, 9, 9], "iscrowd": 1},
            {"image_id": 8, "caption": "An ant."},
        ],
    }


def test_coco_boxes_and_captions(build, folder, tmp_path):
    (coco := tmp_path / "coco.json").write_text(json.dumps(coco_document()))
    built = build(folder, coco=coco)
    assert built["name"] == ["ant/1.png", "bee/4.png"]
    assert (built["boxes"], built["box_classes"]) == ([[], [[2, 4, 12, 24]]], [[], [3]])
    assert built["captions"] == [["An ant."], []]
    assert built.archive.header.settings["box_classes"] == ["", "leg", "", "wing"]
    assert built.summary.notes["images that the COCO file does not list, passed over"] == 3
    assert build(folder, coco=coco, size=15)["boxes"][1] == [[1, 2, 6, 12]]


@pytest.mark.parametrize(
    ("section", "change", "message"),
    [
        ("images", {"width": 41}, r"bee/4\.png.*41x30"),
        ("images", {"file_name": "absent.png"}, r"absent\.png.*not in the source"),
        ("images", {"id": 8}, "two images have the id 8"),
        ("annotations", {"bbox": [1, 2, 3]}, r"bbox \[1, 2, 3\]"),
        ("annotations", {"category_id": 2}, "no category has the id 2"),
        ("annotations", {"image_id": 9}, "no image has the id 9"),
    ],
)
def test_faulty_coco_names_the_cause(build, folder, tmp_path, section, change, message):
    document = coco_document()
    document[section][0].update(change)
    (tmp_path / "coco.json").write_text(json.dumps(document))
    with pytest.raises(filmstrip.BuildError, match=message):
        build(folder, coco=tmp_path / "coco.json")
