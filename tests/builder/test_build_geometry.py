"""Boxes and keypoints in the spellings that people have, and Pascal VOC's XML."""

import json

import numpy as np
import pytest
import torch

import filmstrip
from support.building import picture, pictures, write_folder

IMAGE = picture(0)
BOXES = [[2, 4, 12, 24], [20, 0, 30, 10]]
XYWH = [[2, 4, 10, 20], [20, 0, 10, 10]]
MASKS = np.zeros((2, 30, 40), bool)
MASKS[0, 4:24, 2:12] = MASKS[1, 0:10, 20:30] = True


def sides(names, boxes):
    return dict(zip(names.split(), np.transpose(boxes), strict=True)) | {"class": [3, 1]}


@pytest.mark.parametrize(
    ("cells", "box_format"),
    [
        ({"boxes": torch.tensor(BOXES), "labels": torch.tensor([3, 1])}, None),
        ({"label": {"boxes": BOXES, "labels": [3, 1]}}, None),
        (
            {"label": [{"bbox": XYWH[0], "category_id": 3}, {"bbox": XYWH[1], "category_id": 1}]},
            None,
        ),
        ({"objects": {"bbox": XYWH, "category": [3, 1]}}, None),
        ({"objects": {"bbox": BOXES, "label": [3, 1]}}, "xyxy"),
        ({"BBoxes": json.dumps(XYWH), "Class": "3 1"}, "xywh"),
        ({"boxes": np.divide(BOXES, [40, 30, 40, 30]), "label": [3, 1]}, "relative-xyxy"),
        (sides("xmin ymin xmax ymax", BOXES), None),
        (sides("X1 Y1 X2 Y2", BOXES), None),
        (sides("x0 y0 x1 y1", BOXES), None),
        (sides("bbox_x bbox_y bbox_width bbox_height", XYWH), None),
        (sides("x_center y_center w h", [[7, 14, 10, 20], [25, 5, 10, 10]]), None),
        ({"masks": MASKS, "labels": [3, 1]}, None),
        ({"polygons": [[2, 4, 12, 4, 2, 24], [20, 0, 30, 0, 30, 10]], "labels": [3, 1]}, None),
    ],
)
def test_every_spelling_gives_the_same_boxes(build, cells, box_format):
    built = build([{"image": IMAGE, **cells}], box_format=box_format, size=15)
    assert np.allclose(built["boxes"], [np.divide(BOXES, 2)])
    assert (built["box_classes"], built["label"]) == ([[3, 1]], [-1])


@pytest.mark.parametrize("has_box", [False, True])
@pytest.mark.parametrize(
    "points",
    [
        [[[4, 6, 2], [8, 10, 2]]],
        [[[4, 6], [8, 10]]],
        [[4, 6], [8, 10]],
        [[4, 6, 2, 8, 10, 2]],
        [4, 6, 8, 10],
        "4 6 2 8 10 2",
    ],
    ids=repr,
)
def test_every_spelling_gives_the_same_keypoints(build, points, has_box):
    box = {"boxes": BOXES[:1]} if has_box else {}
    built = build([{"image": IMAGE, "keypoints": points, **box}], size=15)
    assert built["keypoints"] == [[[[2, 3, 2], [4, 5, 2]]]]
    assert built["boxes"] == [[[1, 2, 6, 12] if has_box else [0, 0, 20, 15]]]


def test_torchvisions_target_is_dropped_with_its_box(build):
    target = {"boxes": BOXES, "labels": [3, 1], "area": [7, 8], "iscrowd": [1, 0], "masks": MASKS}
    built = build(iter([(IMAGE, {"boxes": [], "labels": []}), (IMAGE, target | {"image_id": 9})]))
    columns = ("box_classes", "area", "iscrowd", "instance_masks")
    _, *lists, masks = filmstrip.Dataset(built.path, columns=columns)[1]
    assert [each.tolist() for each in lists] == [[1, 3], [8, 7], [0, 1]]
    assert np.array_equal(masks, MASKS[::-1])
    with pytest.raises(filmstrip.ArgumentError, match=r"no column 'crowds'.*iscrowd"):
        filmstrip.Dataset(built.path, columns=["crowds"])
    crop = filmstrip.transforms.CenterCrop((6, 40))
    _, *lists, _ = filmstrip.Dataset(built.path, crop, columns=columns)[1]
    assert ([each.tolist() for each in lists], built["image_id"]) == ([[3], [7], [1]], [None, 9])


def crop_in_python(image, target):
    v2 = pytest.importorskip("torchvision.transforms.v2")
    crop = v2.Compose([v2.CenterCrop((6, 40)), v2.SanitizeBoundingBoxes()])
    return crop(image, target) if image.getpixel((0, 0)) else None


def crop_in_albumentations():
    A = pytest.importorskip("albumentations")
    steps = [A.Lambda(image=lambda image, **_: image), A.CenterCrop(6, 40)]
    return A.Compose(steps, A.BboxParams("pascal_voc"))


@pytest.mark.filterwarnings("ignore:.*cannot be planned", "ignore:Using lambda")
@pytest.mark.parametrize("way", ["planned", "python", "albumentations"])
def test_what_is_said_of_an_object_is_dropped_with_its_box(build, way):
    objects = {"bbox": [*XYWH, XYWH[0]], "iscrowd": [1, 0, 0], "id": [7, 8, 9], "text": list("abc")}
    built = build([{"image": IMAGE, "objects": objects}, {"image": IMAGE, "objects": []}])
    crop = filmstrip.transforms.CenterCrop((6, 40)) if way == "planned" else crop_in_python
    crop = crop_in_albumentations() if way == "albumentations" else crop
    data = filmstrip.Dataset(built.path, crop, columns=("objects.id", "objects.text"))
    assert [each.tolist() for each in data[0][1:]] == [[9], ["c"]]
    data = filmstrip.Dataset(built.path, crop, columns=("objects.id", "objects.text", "iscrowd"))
    loader = filmstrip.DataLoader(data, batch_size=2, device="cpu")
    _, ids, texts, _ = next(iter(loader))
    assert [each.tolist() for each in (*ids, *texts)] == [[9, 7], [], ["c", "a"], []]


def test_edit_keeps_an_objects_columns_in_step_with_the_boxes(build, tmp_path):
    old, new = build([{"image": IMAGE, "boxes": BOXES, "difficult": [0, 1]}]).path, tmp_path / "new"
    with pytest.raises(filmstrip.ArgumentError, match="new boxes need new difficult"):
        filmstrip.edit(old, new, columns={"boxes": [BOXES[:1]]})
    with pytest.raises(filmstrip.ArgumentError, match=r"1 entries in objects\.id"):
        filmstrip.edit(old, new, columns={"objects.id": [[5]]})
    filmstrip.edit(old, new, columns={"objects.id": [[5, 6]]})
    crop = filmstrip.transforms.CenterCrop((6, 40))
    _, *lists = filmstrip.Dataset(new, crop, columns=("objects.id", "difficult"))[0]
    assert [each.tolist() for each in lists] == [[5], [0]]


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        ({"bbox": XYWH}, "bbox could be xyxy or xywh.*--box-format"),
        ({"objects": {"bbox": BOXES}}, "outside .* may be misread.*--box-format"),
        ({"boxes": BOXES, "objects.id": [1]}, "2 objects and 1 entries in objects.id"),
        ({"boxes": [[0.1, 0.1, 0.5, 0.5]]}, "fractions.*relative-xyxy"),
        ({"keypoints": [[0.1, 0.9]]}, "fractions"),
        ({"boxes": [{"x": 1}]}, "not four numbers"),
        ({"boxes": BOXES, "bbox": BOXES}, "both boxes and bbox"),
        ({"boxes": BOXES, "keypoints": [[1, 2]]}, "2 objects and 1 entries in keypoints"),
        ({"boxes": BOXES, "iscrowd": [0, "maybe"]}, "iscrowd is 'maybe'"),
        ({"keypoints": [1, 2, 3, 4, 5]}, "keypoints are not pairs"),
        ({"keypoints": {"nose": [1, 2]}}, "keypoints is .* not a list"),
        ({"masks": MASKS[0]}, r"shaped \(30, 40\).*called mask"),
        ({"segmentation": MASKS[0] * 1}, "--mask-columns"),
    ],
)
def test_geometry_that_cannot_move_is_a_fault(build, cells, message):
    with pytest.raises(filmstrip.BuildError, match=message):
        build([{"image": IMAGE, **cells}])


def test_what_only_looks_like_geometry_stays_a_plain_column(build):
    cells = {"boxes": 3, "objects": ["cup"], "area": 2.5, "face_points": [[1, 2]]}
    with pytest.warns(filmstrip.FilmstripWarning) as heard:
        built = build([{"image": IMAGE, **cells}])
    assert [built[name][0] for name in ("user_boxes", *list(cells)[1:])] == list(cells.values())
    assert "'face_points' that looks like annotations" in str(heard[0].message)


def test_a_table_with_a_row_for_each_box(build, tmp_path):
    text = """filename,site,class,xmin,ymin,xmax,ymax,score
    a.png,quay,owl,2,4,12,24,0.5
    b.png,park,,,,,,
    a.png,quay,cat,20,0,30,10,1
    """
    built = build(write_folder(tmp_path, pictures(["a.png", "b.png"]) | {"t.csv": text}) / "t.csv")
    assert (built["name"], built.labels) == (["a.png", "b.png"], [None, None])
    assert (built["boxes"], built["box_classes"]) == ([BOXES, []], [[1, 0], []])
    assert (built["site"], built["objects.score"]) == (["quay", "park"], [[0.5, 1], []])
    assert built.archive.header.settings["box_classes"] == ["cat", "owl"]


def test_a_table_with_each_box_in_one_cell(build, tmp_path):
    text = "image,bbox,class\n" + "".join(f'a.png,"{box}",ear\n' for box in XYWH)
    write_folder(tmp_path, pictures(["a.png"]) | {"t.csv": text})
    built = build(tmp_path / "t.csv", box_format="xywh")
    assert (built["boxes"], built["box_classes"]) == ([BOXES], [[0, 0]])
    assert "1 image, 2 boxes of 1 class, in" in str(built.summary)
    assert built.summary.notes == {}


VOC = """<?xml version="1.0" encoding="utf-8"?>
<annotation><size><width>40</width><height>30</height></size>
  <object><name>owl</name><difficult>1</difficult>
    <part><name>wing</name><bndbox><xmin>9</xmin></bndbox></part>
    <bndbox><xmax>12</xmax><xmin>2.0</xmin><ymin>4</ymin><ymax>24</ymax></bndbox></object>
  <object><name> Bär </name>
    <bndbox><xmin>20</xmin><ymin>0</ymin><xmax>30</xmax><ymax>10</ymax></bndbox></object>
</annotation>"""


def test_voc_files_beside_their_images_or_in_a_folder(build, pack, tmp_path):
    images = pictures(["a.jpg", "b.jpg"])
    folder = write_folder(tmp_path / "Annotations", {"a.xml": VOC.encode("utf-16")})
    for built in (build(pack(images | {"a.xml": VOC})), build(pack(images), voc=folder)):
        assert (built["boxes"], built["box_classes"]) == ([BOXES, []], [[1, 0], []])
        assert built.archive.header.settings["box_classes"] == ["Bär", "owl"]
        assert built["difficult"][0] == [True, False]
        assert "1 part of Pascal VOC objects" in str(built.summary)
    with pytest.warns(filmstrip.FilmstripWarning, match=r"a\.xml.*--voc"):
        build(write_folder(folder, images) / "*.jpg")


def test_torchvisions_voc_detection_gives_the_boxes_of_its_files(build, tmp_path):
    datasets = pytest.importorskip("torchvision.datasets")
    files = pictures(["JPEGImages/a.jpg", "JPEGImages/b.jpg"]) | {
        "ImageSets/Main/train.txt": "a\nb"
    }
    files |= {"Annotations/a.xml": VOC, "Annotations/b.xml": "<annotation><x>1</x></annotation>"}
    write_folder(tmp_path / "VOCdevkit/VOC2012", files)
    built = build(datasets.VOCDetection(tmp_path))
    assert (built["boxes"], built["box_classes"]) == ([BOXES, []], [[1, 0], []])
    assert built["difficult"] == [[True, False], []]


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.xml", VOC[:-9], r"a\.xml is not XML.*line 8"),
        ("a.xml", VOC.replace("<ymax>10</ymax>", ""), "'Bär' needs a name, and a bndbox"),
        ("a.xml", VOC.replace(">40<", ">400<"), "it is for 400x30 pixels"),
        ("a.xml", "<annotations/>", "not Pascal VOC's"),
        ("b.xml", VOC, "no image .* has an XML file"),
    ],
    ids=["cut", "corner", "size", "other", "none"],
)
def test_a_faulty_voc_file_is_named(build, tmp_path, name, text, message):
    with pytest.raises(filmstrip.BuildError, match=message):
        build([{"image": IMAGE, "name": "a.jpg"}], voc=write_folder(tmp_path / "voc", {name: text}))
