"""torchvision's presets, AutoAugment and detection transforms, and lightly's views."""

import numpy as np
import pytest
import torch

from filmstrip import FilmstripWarning
from support.libraries import ROWS, assert_alike, assert_same_draws, assert_same_pixels, seed_all
from support.scenes import assert_same_distribution

torchvision = pytest.importorskip("torchvision")
v1, v2, models = (
    torchvision.transforms,
    pytest.importorskip("torchvision.transforms.v2"),
    torchvision.models,
)
BOXES = ("boxes", "box_classes")


@pytest.mark.parametrize(
    "weights",
    [
        models.ResNet50_Weights.DEFAULT,
        models.EfficientNet_B0_Weights.DEFAULT,
        models.detection.MaskRCNN_ResNet50_FPN_Weights.DEFAULT,
        models.segmentation.FCN_ResNet50_Weights.DEFAULT,
    ],
    ids=str,
)
def test_the_transforms_of_weights(scenes, weights):
    assert_same_pixels(scenes, weights.transforms())


@pytest.mark.parametrize("policy", v1.AutoAugmentPolicy)
@pytest.mark.parametrize("module", [v1, v2], ids=["v1", "v2"])
def test_auto_augment(scenes, module, policy):
    assert_same_draws(scenes, module.AutoAugment(policy, fill=99))


@pytest.mark.parametrize(
    "step", [v2.RandomPhotometricDistort(p=0.7), v2.RandomChannelPermutation()]
)
def test_colour(scenes, step):
    assert_same_draws(scenes, step)


def with_boxes(scenes, transform, row):
    image = scenes.images[row]
    boxes = torchvision.tv_tensors.BoundingBoxes(
        scenes.boxes[row].clone(), format="XYXY", canvas_size=image.size[::-1]
    )
    image, target = transform(image, {"boxes": boxes, "labels": torch.tensor([1, 2])})
    return image, target["boxes"], target["labels"]


@pytest.mark.parametrize(
    "steps",
    [
        [v2.RandomZoomOut((9, 99, 199), (1, 2), p=0.8)],
        [v2.RandomIoUCrop()],
        [v2.RandomZoomOut(), v2.RandomApply([v2.RandomIoUCrop(sampler_options=[0.3, 1])], 0.9)],
    ],
    ids=["zoom", "crop", "both"],
)
def test_detection_geometry(scenes, steps):
    # A smooth resize would blend the edge of the fill, which a fused one leaves hard.
    last = (
        v2.Resize((32, 32), v1.InterpolationMode.NEAREST_EXACT),
        v2.SanitizeBoundingBoxes(),
        v2.PILToTensor(),
    )
    transform = v2.Compose([*steps, *last])
    ours = scenes.batch(transform, ROWS, BOXES)
    seed_all()
    theirs = list(zip(*(with_boxes(scenes, transform, row) for row in ROWS), strict=True))
    assert_alike(ours[0], torch.stack(theirs[0]))
    summaries = [
        [
            [len(boxes), classes.sum(), *boxes.sum(0).round()]
            for boxes, classes in zip(*side[1:], strict=True)
        ]
        for side in (ours, theirs)
    ]
    assert_same_distribution(*np.array(summaries, float))


@pytest.mark.parametrize("name", ["XYXY", "XYWH", "CXCYWH"])
def test_box_formats(scenes, name):
    steps = [v2.ConvertBoundingBoxFormat(name), v2.RandomHorizontalFlip(1), v2.ClampBoundingBoxes()]
    _, boxes, _ = scenes.batch(v2.Compose(steps), [0], BOXES)
    torch.testing.assert_close(boxes[0], with_boxes(scenes, v2.Compose(steps), 0)[1].data)


def test_a_hook_or_an_unknown_attribute_sends_a_step_to_python(scenes):
    hooked, marked = v2.CenterCrop(16), v2.CenterCrop(16)
    hooked.register_forward_hook(lambda _, inputs, image: image.crop((0, 0, 8, 8)))
    marked.jitter = 3
    with pytest.warns(FilmstripWarning, match="hooks"):
        assert scenes.batch(hooked)[0].shape == (4, 3, 8, 8)
    with pytest.warns(FilmstripWarning, match="jitter"):
        scenes.batch(marked)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("SimCLRTransform", {"input_size": 32, "rr_prob": 0.5}),
        ("DINOTransform", {"global_crop_size": 32, "local_crop_size": 16, "n_local_views": 1}),
        ("MoCoV2Transform", {"input_size": 32, "rr_prob": 0.5, "rr_degrees": 30}),
        ("SwaVTransform", {"crop_sizes": (32, 16), "crop_counts": (1, 1)}),
        ("MAETransform", {"input_size": 32}),
    ],
)
def test_lightlys_views(scenes, name, options):
    assert_same_draws(scenes, getattr(pytest.importorskip("lightly.transforms"), name)(**options))


@pytest.mark.parametrize("sigma", [0.1, 0.7, 1.5, 4])
def test_lightlys_blur_is_pils(scenes, sigma):
    blur = pytest.importorskip("lightly.transforms").GaussianBlur(prob=1, sigmas=(sigma, sigma))
    assert_same_pixels(scenes, blur, within=0.6)  # PIL rounds after each of six passes
