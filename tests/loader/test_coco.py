"""Instance masks, keypoints, crowds and areas, against pycocotools and torchvision."""

import json
import runpy
from pathlib import Path

import numpy as np
import pytest
import torch
from pycocotools import mask as rle
from pycocotools.coco import COCO

import filmstrip
from filmstrip import ArchiveError, BuildError, DataLoader, Dataset
from filmstrip import transforms as T
from filmstrip._archive import Archive
from filmstrip._archive.verify import find_damage
from filmstrip._cli.sheet import save_sheet
from support.archives import build, scene
from support.libraries import needs
from support.rich import OBJECTS, write_coco

tv_tensors = pytest.importorskip("torchvision.tv_tensors")
v2 = pytest.importorskip("torchvision.transforms.v2")
pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore:.*cannot be planned")


@pytest.fixture(scope="module")
def coco(tmp_path_factory):
    images, annotations = write_coco(folder := tmp_path_factory.mktemp("coco"))
    return build(images, folder / "coco.arrow", coco=annotations), annotations


def batch(path, columns, transform=None):
    data = Dataset(path, transform, columns=columns)
    return next(iter(DataLoader(data, batch_size=6, device="cpu", seed=0)))[1:]


@pytest.mark.parametrize("with_crowds", [False, True])
def test_the_columns_are_the_files(coco, with_crowds):
    truth = COCO(coco[1])
    ids, *columns = batch(coco[0], ("image_id", *OBJECTS, "area", *["iscrowd"] * with_crowds))
    assert ids.tolist() == list(range(100, 106))
    assert Dataset(coco[0]).box_classes == ["", "c1", "", "", "", "c5"]
    for number, boxes, classes, masks, points, areas, *crowd in zip(
        ids.tolist(), *columns, strict=True
    ):
        objects = truth.loadAnns(truth.getAnnIds(number, iscrowd=None if with_crowds else False))
        assert (masks.shape, masks.dtype) == ((len(objects), 72, 96), torch.uint8)
        assert (points.shape, points.dtype) == ((len(objects), 3, 3), torch.float32)
        for at, each in enumerate(objects):
            x, y, w, h = each["bbox"]
            assert boxes[at].tolist() == [x, y, x + w, y + h]
            assert (classes[at], areas[at]) == (each["category_id"], each["area"])
            assert np.array_equal(masks[at], truth.annToMask(each))
            assert points[at].flatten().tolist() == each.get("keypoints", [0] * 9)
            assert [flags[at] for flags in crowd] == [each["iscrowd"]] * with_crowds


STEPS = {
    "crop": [v2.RandomHorizontalFlip(1), v2.CenterCrop((30, 24))],
    "pad": [v2.Pad((5, 2, 0, 9)), v2.RandomVerticalFlip(1)],
    "resize": [v2.Resize((144, 288)), v2.CenterCrop((100, 90))],
    "affine": [v2.RandomAffine((20, 20), scale=(1.4, 1.4), shear=(5, 5))],
    "after a step": [v2.GaussianBlur(3), v2.RandomHorizontalFlip(1), v2.CenterCrop((30, 24))],
}


@pytest.mark.parametrize(
    "first", [[], [T.Lambda(lambda image: image.copy())]], ids=["planned", "python"]
)
@pytest.mark.parametrize("name", STEPS)
@needs("torchvision", "0.23")
def test_geometry_is_torchvisions(coco, name, first):
    steps, dropped = [*STEPS[name], v2.SanitizeBoundingBoxes(2)], 0
    stored = zip(*batch(coco[0], (*OBJECTS, "area")), strict=True)
    moved = zip(*batch(coco[0], (*OBJECTS, "area"), v2.Compose([*first, *steps])), strict=True)
    for (boxes, classes, masks, points, areas), ours in list(zip(stored, moved, strict=True))[1:]:
        target = {
            "boxes": tv_tensors.BoundingBoxes(boxes, format="XYXY", canvas_size=(72, 96)),
            "labels": torch.arange(len(boxes)),
            "masks": tv_tensors.Mask(masks),
            "points": tv_tensors.KeyPoints(points[..., :2], canvas_size=(72, 96)),
        }
        image, target = v2.Compose(steps)(scene(96, 72), target)
        kept = target["labels"]
        dropped += len(boxes) - len(kept)
        xy = target["points"][kept]
        inside = ((xy >= 0) & (xy < torch.tensor(image.size))).all(-1)
        expected = target["boxes"].data, classes[kept], xy, points[kept, :, 2] * inside, areas[kept]
        found = *ours[:2], ours[3][..., :2], ours[3][..., 2], ours[4]
        torch.testing.assert_close(found, expected, atol=1e-3, rtol=0)
        assert (ours[2] != target["masks"]).sum() <= ours[2].numel() / 2000
    assert dropped or name != "crop"


def test_our_own_transforms_and_albumentations_move_them_per_sample_too(coco):
    A = pytest.importorskip("albumentations")
    expected = batch(coco[0], OBJECTS, T.Compose([T.RandomHorizontalFlip(1), T.CenterCrop(40)]))
    for transform in (
        T.Compose(
            [T.Lambda(lambda image: image.copy()), T.RandomHorizontalFlip(1), T.CenterCrop(40)]
        ),
        A.Compose([A.CLAHE(), A.HorizontalFlip(p=1), A.CenterCrop(40, 40)]),
    ):
        torch.testing.assert_close(batch(coco[0], OBJECTS, transform), expected, atol=1e-3, rtol=0)


def test_targets_of_boxes_that_cannot_be_stacked_are_named(coco):
    data = Dataset(coco[0], None, lambda classes: classes + 1, ["box_classes"])
    with pytest.raises(filmstrip.ArgumentError, match=r"results for 'box_classes'.*collate_fn"):
        next(iter(DataLoader(data, batch_size=3)))


def test_a_python_sample_may_bring_them(coco, tmp_path):
    data = Dataset(coco[0], columns={name: name for name in ("image", *OBJECTS)})
    path = build((data[row] for row in range(6)), tmp_path / "a.arrow")
    torch.testing.assert_close(batch(path, OBJECTS), batch(coco[0], OBJECTS))


def rebuilt(coco, folder, change, *more_files, **options):
    document = json.loads(coco[1].read_text())
    change(document["annotations"])
    (folder / "changed.json").write_text(json.dumps(document))
    files = [folder / "changed.json", *more_files]
    return build(coco[1].with_name("images"), folder / "a.arrow", coco=files, **options)


def test_compressed_runs_and_a_second_file_about_the_same_objects(coco, tmp_path):
    def compress(annotations):
        for each in annotations:
            runs = rle.encode(COCO(coco[1]).annToMask(each))
            each.update(segmentation=runs | {"counts": runs["counts"].decode()}, keypoints=[])

    path = rebuilt(coco, tmp_path, compress, coco[1])
    columns = (*OBJECTS, "iscrowd")
    torch.testing.assert_close(batch(path, columns), batch(coco[0], columns))


def test_a_smaller_size_shrinks_them(coco, tmp_path):
    path = rebuilt(coco, tmp_path, len, size=24)
    torch.testing.assert_close(batch(path, OBJECTS), batch(coco[0], OBJECTS, T.Resize(24)))


def test_crowds_are_kept_where_there_are_only_boxes(coco, tmp_path):
    path = rebuilt(
        coco,
        tmp_path,
        lambda objects: [each.update(segmentation=[], keypoints=[]) for each in objects],
    )
    assert batch(path, ["iscrowd"])[0][1].tolist() == [0, 1]


@pytest.mark.parametrize(
    ("outline", "cause"),
    [
        ([[0, 0, 9, 1e9, 9, 9]], "far outside"),
        ([[0, 0, 9]], "reshape"),
        ({"size": [9, 9], "counts": [81]}, "it is for 9x9"),
        ({"size": [72, 96], "counts": [5, 5]}, "do not add up"),
        ({"size": [72, 96], "counts": "5"}, "RLE|do not add up"),
        ({"size": [72, 96], "counts": "oooooo1oooo1"}, "RLE|do not add up"),
    ],
)
def test_a_faulty_segmentation_is_named(coco, tmp_path, outline, cause):
    with pytest.raises(BuildError, match=f"1.png.*segmentation of its object 0.*({cause})"):
        rebuilt(coco, tmp_path, lambda annotations: annotations[0].update(segmentation=outline))


def test_damage_and_the_commands(coco, tmp_path):
    content, path = bytearray(coco[0].read_bytes()), tmp_path / "damaged.arrow"
    content[Archive(coco[0]).extents("instance_masks")[0][2]] ^= 1
    path.write_bytes(content)
    assert "its instance_masks" in str(find_damage(Archive(path))[0])
    with pytest.raises(ArchiveError, match=r"image 2.*its instance_masks"):
        batch(path, OBJECTS)

    filmstrip.extract(coco[0], tmp_path / "files", progress=False)
    _, _, masks, points, _ = batch(coco[0], (*OBJECTS, "iscrowd"))
    assert np.array_equal(np.load(tmp_path / "files/3.instance_masks.npy"), masks[3])
    assert json.loads((tmp_path / "files/3.keypoints.json").read_text()) == points[3].tolist()
    assert save_sheet(coco[0], tmp_path / "sheet.png", "torchvision_v1", 6, 0) == 6


@pytest.mark.slow
def test_the_example_trains_and_scores_the_ground_truth(coco):
    main = runpy.run_path(Path(__file__).parents[2] / "examples/train_mask_rcnn.py")["main"]
    arguments = [*map(str, coco), "--size", "192", "--backbone", "resnet18"]
    assert min(main([*arguments, "--ground-truth"]).values()) > 0.99
    assert max(main([*arguments, "--steps", "1", "--proposals", "8"]).values()) < 0.5
