"""albumentations' pipelines, against the library itself."""

import random

import numpy as np
import pytest
import torch

from filmstrip import FilmstripWarning
from support.libraries import assert_same_draws, assert_same_pixels

A = pytest.importorskip("albumentations")
pytestmark = pytest.mark.filterwarnings("ignore:ShiftScaleRotate is a special")
per_sample = pytest.mark.filterwarnings("ignore:.*cannot be planned")
TARGETS = ("mask", "boxes", "box_classes")


def pipeline(*steps, **options):
    return A.Compose([*steps, A.ToTensorV2()], **options)


def caller(transform):
    transform.set_random_state(np.random.default_rng(0), random.Random(0))
    return lambda image: torch.as_tensor(transform(image=np.array(image))["image"])


def twice(value):
    return value, value


GEOMETRY = {
    "centre": A.CenterCrop(41, 33),
    "padded centre": A.CenterCrop(65, 101, pad_if_needed=True, fill=(9, 99, 199), fill_mask=7),
    "resize": A.Resize(50, 70),
    "longest": A.LongestMaxSize(77),
    "smallest": A.SmallestMaxSize(max_size_hw=(40, None), interpolation=2, mask_interpolation=6),
    "pad": A.PadIfNeeded(101, 99, position="bottom_left", fill=50, fill_mask=9),
    "pad to multiple": A.PadIfNeeded(None, None, 32, 20, border_mode=1),
    "flips": A.Sequential([A.HorizontalFlip(p=1), A.VerticalFlip(p=1)], p=1),
    "transpose": A.Transpose(p=1),
    "rotate": A.Rotate(twice(25), border_mode=1, p=1),
    "affine": A.Affine(
        {"x": 1.5, "y": 1.3}, 0.1, rotate=twice(-8), shear={"x": 5.0, "y": -3.0}, p=1
    ),
    "no perspective": A.Perspective((0, 0), p=1),
    "shift": A.ShiftScaleRotate(twice(0.07), twice(0.4), twice(10), p=1),
}
FIXED = GEOMETRY | {
    "area": A.Resize(31, 40, interpolation=3),
    "reflect": A.Rotate(twice(-40), border_mode=4, p=1),
    "symmetric": A.PadIfNeeded(100, 130, border_mode=2),
    "brightness": A.RandomBrightnessContrast(twice(0.1), twice(0.3), p=1),
    "rgb": A.RGBShift(twice(20.5), twice(-9.5), twice(3.5), p=1),
    "saturation": A.ColorJitter(twice(1), twice(1), twice(1.4), twice(0), p=1),
    "hue": A.ColorJitter(twice(1), twice(1), twice(1), twice(0.21), p=1),
    "hsv": A.HueSaturationValue(twice(-13.4), twice(25), twice(-15), p=1),
    "gamma": A.RandomGamma(twice(130), p=1),
    "grey": A.ToGray(p=1),
    "invert": A.InvertImg(p=1),
    "solarize": A.Solarize(twice(0.4), p=1),
    "posterize": A.Posterize(3, p=1),
    "box blur": A.Blur(twice(5), p=1),
    "blur": A.GaussianBlur(sigma_limit=twice(1.7), p=1),
    "cut blur": A.GaussianBlur(twice(5), twice(3), p=1),
    "normalize": A.Normalize(0.5, (0.2, 0.25, 0.3)),
    "float": A.ToFloat(),
}
RANDOM = {
    "resized crop": A.RandomResizedCrop((32, 40), (0.3, 1)),
    "crop": A.RandomCrop(90, 40, pad_if_needed=True, pad_position="random"),
    "quarters": A.Compose([A.CenterCrop(48, 48), A.RandomRotate90(p=0.8)]),
    "affine": A.Affine(
        (0.5, 1.2), translate_px=(-9, 20), rotate=(-9, 40), balanced_scale=True, border_mode=1
    ),
    "d4": A.Compose([A.CenterCrop(48, 48), A.D4()]),
    "perspective": A.Perspective((0.05, 0.3), p=0.9),
    "one of": A.OneOf([A.ToGray(p=0.1), A.InvertImg(p=0.3), A.ChannelShuffle()], p=0.8),
    "jitter": A.ColorJitter(0.4, 0.4, 0.4, 0.1),
    "blurs": A.Sequential([A.Blur(), A.GaussianBlur((3, 9))], p=0.9),
    "noise": A.GaussNoise((0.02, 0.2), per_channel=False),
    "dropout": A.CoarseDropout((1, 6), fill=255, p=0.9),
    "dropout in pixels": A.CoarseDropout((2, 3), (8, 30), (4, 50)),
}


@pytest.mark.parametrize("name", FIXED)
def test_fixed_settings_give_the_same_pixels(scenes, name):
    transform = pipeline(FIXED[name])
    assert_same_pixels(scenes, transform, caller(transform))


@pytest.mark.parametrize("name", RANDOM)
def test_random_settings_give_the_same_distributions(scenes, name):
    transform = pipeline(RANDOM[name])
    assert_same_draws(scenes, transform, caller(transform))


def test_without_to_tensor_the_channels_stay_last(scenes):
    transform = A.Compose([A.CenterCrop(40, 30), A.Normalize()])
    assert_same_pixels(scenes, transform, caller(transform))
    assert isinstance(scenes.loader(transform).dataset[0][0], np.ndarray)


class Unknown(A.ImageOnlyTransform):
    def apply(self, image, **_):
        return image // 2


def assert_same_targets(scenes, steps, params, to_format=lambda boxes: boxes):
    images, masks, boxes, classes = scenes.batch(pipeline(*steps, bbox_params=params), [0], TARGETS)
    expected = pipeline(*steps, bbox_params=params or A.BboxParams("pascal_voc", ["names"]))(
        image=np.array(scenes.images[0]),
        mask=scenes.masks[0].numpy().astype(np.uint8),
        bboxes=to_format(scenes.boxes[0].numpy()),
        names=[1, 2],
    )
    assert (images[0].float() - expected["image"]).abs().mean() < 1
    assert masks.dtype == torch.int64
    assert (masks[0] != expected["mask"]).float().mean() < 0.03
    assert classes[0].tolist() == list(expected["names"])
    np.testing.assert_allclose(boxes[0], np.reshape(expected["bboxes"], (-1, 4)), atol=2e-3)


@pytest.mark.parametrize("name", GEOMETRY)
def test_masks_and_boxes_follow(scenes, name):
    assert_same_targets(scenes, [GEOMETRY[name]], None)


@per_sample
@pytest.mark.parametrize("first", [[], [Unknown(p=1)]], ids=["planned", "per sample"])
@pytest.mark.parametrize(
    ("form", "limits"),
    [
        ("pascal_voc", {"min_visibility": 0.9}),
        ("coco", {"min_width": 25}),
        ("yolo", {}),
        ("coco", {"min_area": 600, "check_each_transform": False}),
    ],
)
def test_bbox_params_are_honoured(scenes, first, form, limits):
    def to_format(boxes):
        sides = boxes[:, 2:] - boxes[:, :2]
        yolo = np.hstack([boxes[:, :2] + sides / 2, sides]) / (96, 72, 96, 72)
        return {"pascal_voc": boxes, "coco": np.hstack([boxes[:, :2], sides]), "yolo": yolo}[form]

    steps = [*first, A.CenterCrop(72, 64), A.HorizontalFlip(p=1)]
    assert_same_targets(scenes, steps, A.BboxParams(form, ["names"], **limits), to_format)


@pytest.mark.parametrize(
    ("step", "cause"),
    [
        (Unknown(p=1), "Unknown cannot"),
        (A.CLAHE(twice(2), p=1), "CLAHE cannot.*as late as you can"),
        (A.OneOf([A.MedianBlur(twice(3))], p=1), "MedianBlur cannot"),
        (A.Resize(30, 30, interpolation=4), "its interpolation is 4"),
        (A.Rotate(twice(30), border_mode=4, p=1), "mirror boxes"),
    ],
)
def test_other_steps_run_in_the_library_with_their_targets(scenes, step, cause):
    with pytest.warns(FilmstripWarning, match=cause):
        assert_same_targets(scenes, [A.VerticalFlip(p=1), step, A.HorizontalFlip(p=1)], None)


@per_sample
def test_bbox_params_do_no_harm_without_boxes(scenes):
    steps = [A.OneOf([Unknown()], p=1), A.CenterCrop(20, 20)]
    transform = pipeline(*steps, bbox_params=A.BboxParams("coco", ["names"]), p=0.999999)
    assert_same_pixels(scenes, transform, caller(pipeline(*steps)))


@per_sample
def test_the_librarys_own_draws_follow_the_loaders_seed(scenes):
    def images(**options):
        transform = pipeline(Unknown(p=1), A.RandomResizedCrop((16, 16)), seed=7)
        return torch.cat([x for x, _ in scenes.loader(transform, [0] * 8, batch_size=2, **options)])

    assert len(images().unique(dim=0)) == 8
    assert images().equal(images(num_workers=2))
    assert not images().equal(images(seed=1))


def test_the_usual_wrapper_is_seen_through(scenes):
    transform = pipeline(A.CenterCrop(20, 30), A.Normalize())
    assert_same_pixels(scenes, lambda image: transform(image=np.array(image))["image"])
