"""Masks and boxes go wherever the image goes."""

import pytest
import torch

from filmstrip import transforms as T
from support.libraries import needs
from support.scenes import ALIKE

v2 = pytest.importorskip("torchvision.transforms.v2")
tv_tensors = pytest.importorskip("torchvision.tv_tensors")

TARGETS = ("mask", "boxes", "box_classes")
EXACT = v2.InterpolationMode.NEAREST_EXACT
TURN = v2.RandomRotation((30, 30), fill={tv_tensors.Mask: 77, "others": 0})
BLUR = v2.GaussianBlur(3)


@pytest.mark.parametrize("first", [v2.Identity(), BLUR], ids=["fused", "per batch"])
@pytest.mark.parametrize(
    "steps",
    [
        [v2.RandomHorizontalFlip(1), v2.CenterCrop((50, 40)), v2.RandomVerticalFlip(1)],
        [v2.Resize((45, 131), EXACT)],
        [v2.CenterCrop(100)],
        [v2.CenterCrop(40), v2.Pad((1, 2, 3, 4), fill=9)],
        [v2.Pad(3, fill={tv_tensors.Mask: 300, "others": 0}), v2.Pad(3, fill=7)],
        [TURN],
        [v2.CenterCrop(50), TURN, TURN],
        [v2.RandomAffine((10, 10), scale=(0.7, 0.7), shear=(20, 20)), v2.CenterCrop(44)],
        pytest.param(
            [v2.CenterCrop((72, 32)), v2.SanitizeBoundingBoxes(min_size=8)],
            marks=needs("torchvision", "0.25"),
        ),
    ],
    ids=lambda steps: "-".join(type(step).__name__ for step in steps),
)
def test_targets_are_torchvisions(scenes, first, steps):
    transform = v2.Compose([first, *steps])
    _, masks, boxes, classes = scenes.batch(transform, columns=TARGETS)
    assert masks.dtype == torch.int64
    for row in ALIKE:
        target = {
            "mask": tv_tensors.Mask(scenes.masks[row]),
            "boxes": tv_tensors.BoundingBoxes(
                scenes.boxes[row], format="XYXY", canvas_size=(72, 96)
            ),
            "labels": torch.tensor([1, 2]),
        }
        _, target = transform(scenes.images[row], target)
        target |= v2.SanitizeBoundingBoxes()({name: target[name] for name in ("boxes", "labels")})
        if isinstance(steps[0], v2.Resize):  # older torchvision is exact for images alone
            target["mask"] = steps[0](scenes.masks[row][None])[0]
        assert (masks[row] != target["mask"]).float().mean() < 0.002
        torch.testing.assert_close(boxes[row], target["boxes"].data, atol=1e-3, rtol=0)
        assert classes[row].equal(target["labels"])


@pytest.mark.parametrize(
    ("first", "slack"),
    [(T.Identity(), 0.01), (T.GaussianBlur(1), 0.71)],
    ids=["fused", "per batch"],
)
def test_masks_and_boxes_stay_on_their_objects(scenes, first, slack):
    """Resampled twice, a mask's pixel can move by half of its diagonal."""
    steps = [
        first,
        T.RandomResizedCrop(80, (0.5, 1)),
        T.RandomHorizontalFlip(),
        T.RandomRotation(30),
    ]
    rows = [*range(6)] * 3
    batch = scenes.batch(T.Compose(steps), rows, TARGETS)
    for row, image, mask, boxes, classes in zip(rows, *batch, strict=True):
        assert set(mask.unique().tolist()) <= {1, 2, 3, 255}
        assert (mask == 255).equal((image == 0).all(dim=0))
        for box, class_id in zip(boxes, classes.tolist(), strict=True):
            places = (mask == class_id).nonzero().flip(1) + 0.5
            assert ((places > box[:2] - slack) & (places < box[2:] + slack)).all()
            if len(places) > 200:
                centre = scenes.boxes[row][class_id - 1].view(2, 2).mean(0).int().tolist()
                colour = torch.tensor(scenes.images[row].getpixel(centre))
                assert (image[:, mask == class_id].median(dim=1).values - colour).abs().max() < 6


def test_boxes_that_leave_the_frame_take_their_classes_along(scenes):
    _, boxes, classes = scenes.batch(T.Pad((-45, 0, 0, 0)), columns=TARGETS[1:])
    assert [sample.tolist() for sample in classes] == [[2]] * 4
    assert boxes[0].equal(scenes.boxes[0][1:] - torch.tensor([45, 0, 45, 0]))
    _, boxes, classes = scenes.batch(T.Pad((0, 0, -90, 0)), columns=TARGETS[1:])
    assert (boxes[0].shape, classes[0].shape) == ((0, 4), (0,))


@pytest.mark.parametrize(
    ("pad", "fill"),
    [
        (T.Pad(2), 255),
        (T.Pad(2, fill=9, mask_fill=-100), -100),
        (T.Pad(2, fill={tv_tensors.Mask: 5, "others": 0}), 5),
        (T.CenterCrop(100), 255),
        (v2.Pad(2), 0),
        (T.Pad(2, padding_mode="reflect"), 3),
    ],
)
def test_the_masks_fill(scenes, pad, fill):
    _, masks = scenes.batch(pad, columns=("mask",))
    assert (masks[:, 0] == fill).all()


def test_each_view_has_its_own_targets(scenes):
    views = T.MultiView([T.Identity(), T.RandomHorizontalFlip(1)])
    _, masks, boxes = scenes.batch(views, columns=TARGETS[:2])
    assert masks[0].equal(torch.stack(scenes.masks[:4]))
    assert masks[1].equal(masks[0].flip(2))
    assert boxes[1][0][:, 0].equal(96 - boxes[0][0][:, 2])
