"""Masks, and COCO's boxes, segments and captions."""

import io
import json

import numpy as np
import pytest
from PIL import ExifTags, Image, ImageOps

import filmstrip
from support.building import CLASS_FILES, encoded, picture, write_folder

IDS = np.random.default_rng(0).integers(0, 5, (30, 40), np.uint8)


def test_masks_keep_their_ids(build, folder, tmp_path):
    palette = Image.fromarray(IDS)
    palette.putpalette(bytes(range(255, 0, -1)))
    deep, grey = IDS * np.uint16(300), np.dstack([IDS] * 3)
    images = [palette, *map(Image.fromarray, (IDS, deep, IDS > 2, grey))]
    masks = write_folder(
        tmp_path / "masks", dict(zip(CLASS_FILES, map(encoded, images), strict=True))
    )
    built = build(folder, masks=masks)
    for stored, expected in zip(built.masks, [IDS, IDS, deep, IDS > 2, IDS], strict=True):
        assert np.array_equal(stored, expected)
    assert built.archive.header.settings["size"] == 0
    assert built.archive.header.settings["mask_ids"] == [0, 1, 2, 3, 4, 300, 600, 900, 1200]


def test_masks_shrink_by_nearest(build, tmp_path):
    masks = write_folder(tmp_path / "masks", {"a.png": encoded(Image.fromarray(IDS))})
    built = build([{"image": picture(0), "name": "deep/a.jpg"}], masks=masks, size=10)
    expected = Image.fromarray(IDS).resize((13, 10), Image.Resampling.NEAREST)
    assert np.array_equal(built.masks[0], expected)


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"b.png": b""}, r"no mask, such as .*a\.png"),
        ({"a.png": b"text"}, r"its mask .*a\.png: it is damaged"),
        ({"a.png": encoded(picture(0))}, "colours, not ids.*--mask-colors"),
        ({"a.png": encoded(Image.fromarray(IDS.T))}, "30x40 pixels.* 40x30.*--exif"),
    ],
)
def test_a_faulty_mask_is_named(build, tmp_path, files, message):
    with pytest.raises(filmstrip.BuildError, match=message):
        build([{"image": picture(0), "name": "a.jpg"}], masks=write_folder(tmp_path / "m", files))


def test_masks_inside_the_source_are_not_taken_for_images(build, folder):
    with pytest.raises(filmstrip.BuildError, match="both image and mask"):
        build(folder, masks=folder / "bee", on_error="skip")


def test_suffixes_pair_images_and_masks_even_in_one_folder(build, tmp_path):
    files = {"1_sat.png": encoded(picture(0)), "1_ids.png": encoded(Image.fromarray(IDS))}
    both = write_folder(tmp_path / "both", files)
    built = build(both, masks=both, image_suffix="_sat", mask_suffix="_ids")
    assert built["name"] == ["1_sat.png"]
    assert np.array_equal(built.masks[0], IDS)
    with pytest.raises(filmstrip.BuildError, match=r"1_sat_ids\.png.*--image-suffix"):
        build(both, masks=both, mask_suffix="_ids")
    with pytest.raises(filmstrip.ArgumentError, match=r"mask_suffix.*--masks"):
        build(both, mask_suffix="_ids")


def test_a_mask_is_one_images_alone(build, tmp_path):
    masks = write_folder(tmp_path / "masks", {"a.png": encoded(Image.fromarray(IDS))})
    samples = [{"image": picture(0), "name": name} for name in ("x/a.jpg", "x/a.jpg", "y/a.jpg")]
    assert len(build(samples[:2], masks=masks).masks) == 2
    with pytest.raises(filmstrip.BuildError, match=r"a\.png .* both x/a\.jpg and y/a\.jpg"):
        build(samples, masks=masks, on_error="skip")


PALETTE = np.array([(0, 0, 0), (128, 64, 128), (0, 0, 142), (255, 255, 255), (142, 0, 0)], np.uint8)
COLOR_ROWS = [f"{r},{g},{b}" for r, g, b in PALETTE]


@pytest.mark.parametrize(
    ("table", "scale"),
    [
        ({tuple(colour): 100 * number for number, colour in enumerate(PALETTE)}, 100),
        ("name, R, G, B\n" + "".join(f"x,{row}\n" for row in COLOR_ROWS), 1),
        ("r,g,b,id\n" + "".join(f"{row},{2 * n}\n" for n, row in enumerate(COLOR_ROWS)), 2),
    ],
    ids=["dict", "rows", "ids"],
)
def test_colours_become_ids(build, tmp_path, table, scale):
    if isinstance(table, str):
        table = write_folder(tmp_path, {"colors.csv": table}) / "colors.csv"
    shuffled = Image.fromarray(4 - IDS)
    shuffled.putpalette(PALETTE[::-1].tobytes())
    samples = [{"image": picture(0), "mask": mask} for mask in (PALETTE[IDS], encoded(shuffled))]
    for mask in build(samples, mask_colors=table).masks:
        assert np.array_equal(mask, IDS.astype(int) * scale)


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ({(0, 0, 0): 0}, r"does not list the colour \(0, 0, 142\), at x=0, y=0"),
        ({(0, 0, 256): 0}, "three integers from 0 to 255"),
        ({(0, 0, 142): -1}, "an id is from 0"),
        ("r,g,b\n0,0,142\n0,0,142\n", "line 3 .* a second id"),
        ("red,name\n1,x\n", "columns r, g and b"),
    ],
)
def test_faulty_colours_are_named(build, tmp_path, table, message):
    if isinstance(table, str):
        table = write_folder(tmp_path, {"colors.csv": table}) / "colors.csv"
    with pytest.raises(filmstrip.Error, match=message):
        build([{"image": picture(0), "mask": PALETTE[IDS * 0 + 2]}], mask_colors=table)


def test_colours_without_masks_are_refused(build):
    with pytest.raises(filmstrip.ArgumentError, match="mask_colors needs masks"):
        build([picture(0)], mask_colors={(0, 0, 0): 0})


def test_real_masks(build, real_data):
    built = build(real_data / "camvid/images", masks=real_data / "camvid/masks")
    for name, mask in zip(built["name"], built.masks, strict=True):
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


@pytest.mark.parametrize(
    "change", [{"bbox": [1, 2, 3]}, {"bbox": None}, {"category_id": "wing"}, {"image_id": 9}]
)
def test_one_faulty_annotation_can_be_skipped(build, folder, tmp_path, change):
    document = coco_document()
    document["annotations"][0].update(change)
    (coco := tmp_path / "coco.json").write_text(json.dumps(document))
    built = build(folder, coco=coco, on_error="skip")
    assert built["name"] == ["ant/1.png", "bee/4.png"][: 1 + ("image_id" in change)]
    ((_, reason),) = built.summary.skipped
    assert "annotation 0 of" in reason


@pytest.mark.parametrize(
    "annotation",
    [
        {"segmentation": [[10, 0, 30, 0, 30, 30, 10, 30]]},
        {"segmentation": [10, 0, 30, 0, 30, 30, 10, 30], "bbox": [], "iscrowd": "0"},
        {"segmentation": [[10, 0], [30, 0], [30, 30], [10, 30]], "iscrowd": "False"},
        {"segmentation": {"size": [30, 40], "counts": [300, 600, 300]}, "iscrowd": 1},
    ],
    ids=["no bbox", "flat", "pairs", "only crowds"],
)
def test_coco_as_converters_write_it(build, folder, tmp_path, annotation):
    document = coco_document() | {"annotations": [{"image_id": 7, "category_id": 3, **annotation}]}
    (coco := tmp_path / "coco.json").write_text(json.dumps(document))
    data = filmstrip.Dataset(build(folder, coco=coco).path, columns=("boxes", "instance_masks"))
    _, boxes, masks = data[1]
    assert (boxes.tolist(), masks[0, :, 10:30].sum(), masks.sum()) == ([[10, 0, 30, 30]], 600, 600)


def test_cocos_names_give_the_keypoints_order_after_a_flip(build, folder, tmp_path):
    document = coco_document()
    document["categories"][0]["keypoints"] = ["nose", "left_eye", "L ear", "right_eye", "R ear"]
    document["annotations"][0]["keypoints"] = [1, 1, 2] * 5
    (coco := tmp_path / "coco.json").write_text(json.dumps(document))
    assert build(folder, coco=coco).archive.header.settings["keypoint_order"] == [0, 3, 4, 1, 2]


def tagged(image, orientation):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    return encoded(image, exif=exif)


@pytest.mark.parametrize("orientation", range(2, 9))
def test_a_mask_turns_by_its_own_exif_tag(build, orientation):
    mask = tagged(Image.fromarray(IDS), orientation)
    sample = {"image": tagged(picture(0), orientation), "mask": mask}
    upright = ImageOps.exif_transpose(Image.open(io.BytesIO(mask)))
    assert np.array_equal(build([sample]).masks[0], upright)
    assert np.array_equal(build([sample], exif="ignore").masks[0], IDS)


@pytest.mark.parametrize(
    ("orientation", "annotation", "is_clear"),
    [
        (3, {"mask": IDS}, False),
        (6, {"mask": IDS.T}, True),
        (2, {"boxes": [[1, 1, 9, 9]]}, False),
        (6, {"boxes": [[1, 1, 9, 9]]}, False),
        (6, {"boxes": [[1, 1, 9, 39]]}, True),
        (3, {"boxes": []}, True),
    ],
)
def test_what_fits_either_view_of_a_turned_photo_needs_exif(
    build, orientation, annotation, is_clear
):
    samples = [{"image": tagged(picture(0), orientation), **annotation}]
    applied = build(samples, exif="apply")
    if is_clear:
        assert build(samples).bytes == applied.bytes
    else:
        with pytest.raises(filmstrip.BuildError, match=r"either view.*--exif apply"):
            build(samples, on_error="skip")


def test_a_mask_drawn_in_alpha(build):
    layer = np.zeros((30, 40, 4), np.uint8)
    layer[..., 3] = (IDS > 2) * 255
    sample = {"image": picture(0), "mask": layer}
    assert np.array_equal(build([sample]).masks[0], IDS > 2)
    layer[IDS == 4, :3] = 7
    with pytest.raises(filmstrip.BuildError, match="only its transparency"):
        build([sample])
    layer[..., :3] = IDS[..., None] * (IDS[..., None] > 2)
    assert np.array_equal(build([sample]).masks[0], IDS * (IDS > 2))


def test_a_jpeg_mask_needs_its_two_colours(build, tmp_path):
    disc = np.hypot(*(np.indices((30, 40)) - 14)) < 9
    files = {"a.jpg": encoded(Image.fromarray(disc * np.uint8(255)), "JPEG")}
    samples, masks = [{"image": picture(0), "name": "a.png"}], write_folder(tmp_path / "m", files)
    with pytest.raises(filmstrip.BuildError, match=r"a\.jpg: it is a JPEG.*--mask-colors"):
        build(samples, masks=masks)
    built = build(samples, masks=masks, mask_colors={(255, 255, 255): 1, (0, 0, 0): 0})
    assert np.array_equal(built.masks[0], disc)


def test_panoptic_segments_give_boxes_and_class_masks(build, folder, tmp_path):
    segments = [
        {"id": 5 + 2 * 256, "category_id": 3, "bbox": [0, 0, 20, 30]},
        {"id": 7 << 16, "category_id": 1, "bbox": [20, 0, 10, 30], "iscrowd": 1},
    ]
    document = coco_document() | {"annotations": [{"image_id": 7, "segments_info": segments}]}
    del document["images"][1]
    colours = np.zeros((30, 40, 3), np.uint8)
    colours[:, :20], colours[:, 20:30] = (5, 2, 0), (0, 0, 7)
    files = {"coco.json": json.dumps(document), "masks/4.png": encoded(Image.fromarray(colours))}
    write_folder(tmp_path, files)
    built = build(folder, coco=tmp_path / "coco.json", masks=tmp_path / "masks")
    assert (built["boxes"], built["box_classes"]) == ([[[0, 0, 20, 30]]], [[3]])
    assert built.masks[0].tolist() == [[3] * 20 + [1] * 10 + [0] * 10] * 30
