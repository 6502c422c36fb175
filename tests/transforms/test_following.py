"""Under Python code, all that follows the image stays on it, or the loader refuses."""

import random

import numpy as np
import pytest
import torch
from PIL import Image, ImageChops, ImageFilter, ImageOps
from torchvision import transforms as v1
from torchvision import tv_tensors
from torchvision.transforms import functional as F
from torchvision.transforms import v2

import filmstrip
from filmstrip import ArgumentError
from filmstrip import transforms as T
from support.archives import build
from support.libraries import needs
from support.scenes import scene

pytestmark = pytest.mark.filterwarnings("ignore:.*cannot be planned")
A = pytest.importorskip("albumentations")

IMAGE = np.array(scene((48, 32), 0)[0])
RED = IMAGE[..., 0]
SAMPLE = {
    "image": IMAGE,
    "twin": IMAGE,
    "mask": RED,
    "depth": RED + 0.1,
    "ids": RED.astype(np.int64) + 2**24,
    "hashes": RED.astype(np.int64) - 2**62,
    "boxes": [[2, 2, 12, 12], [20, 8, 47, 30]],
    "box_classes": [1, 2],
    "keypoints": [[[5, 6, 2], [9, 3, 1]], [[24, 15, 2], [47.5, 20, 2]]],
}
MAPS = ("mask", "depth", "ids", "hashes")


@pytest.fixture(scope="module")
def load(tmp_path_factory):
    path = tmp_path_factory.mktemp("following") / "following.arrow"
    build([SAMPLE] * 16, path, lossless=True, image_columns=["twin"], mask_columns=MAPS[1:])

    def first_batch(transform, *columns):
        data = filmstrip.Dataset(path, transform, columns=columns)
        return next(iter(filmstrip.DataLoader(data, batch_size=16, seed=0, device="cpu")))

    return first_batch


class Mirror:
    def __init__(self, coin):
        self.coin = coin

    def __call__(self, image, *mask):
        if self.coin():
            image, mask = ImageOps.mirror(image), [each.flip(1) for each in mask]
        return (image, *mask) if mask else image


def tosses(generator):
    if isinstance(generator, torch.Generator):
        return lambda: torch.rand(1, generator=generator) < 0.5
    return lambda: generator.random() < 0.5


@pytest.mark.parametrize(
    "generator",
    [random.Random(0), np.random.default_rng(0), np.random.RandomState(0), torch.Generator()],
    ids=lambda each: type(each).__name__,
)
def test_a_generator_that_the_code_holds_draws_the_same_for_every_column(load, generator):
    images, twins, masks, depths = load(Mirror(tosses(generator)), "twin", "mask", "depth")
    assert len(images.unique(dim=0)) == 2
    assert twins.equal(images)
    assert masks.equal(images[:, 0].long())
    assert depths.equal(images[:, 0].double() + 0.1)


@pytest.mark.parametrize("columns", [["twin"], ["mask", "depth"]])
def test_draws_that_cannot_be_repeated_are_refused(load, columns):
    coins = iter([True, False] * 99)
    with pytest.raises(ArgumentError, match="two results for one image"):
        load(Mirror(lambda: next(coins)), *columns)


@pytest.mark.parametrize(
    "first", [T.Identity(), T.Lambda(Image.Image.copy)], ids=["planned", "not"]
)
@pytest.mark.parametrize("module", [T, v1])
def test_targets_follow_a_known_flip_in_a_lambda(load, module, first):
    flip = v1.RandomHorizontalFlip()
    images, masks = load(T.Compose([first, module.Lambda(lambda image: flip(image))]), "mask")
    assert len(images.unique(dim=0)) == 2
    assert masks.equal(images[:, 0].long())


MOVING = [
    ImageOps.mirror,
    lambda image: image.rotate(180) if random.random() < 0.5 else image,
    lambda image: image.rotate(0, translate=(1, 0)),
    lambda image: image.rotate(6, Image.Resampling.BILINEAR),
    lambda image: image.resize(image.size, box=(12, 8, 36, 24)),
    lambda image: ImageOps.mirror(image).filter(ImageFilter.GaussianBlur(2)),
    lambda image: F.to_tensor(image).roll(-1, 1),
    lambda image: image.crop((0, 0, 9, 9)),
    lambda image: F.to_tensor(image).flip(1),
]
STILL = [
    ImageOps.equalize,
    ImageOps.solarize,
    lambda image: image.filter(ImageFilter.GaussianBlur(3)),
    lambda image: image.filter(ImageFilter.MedianFilter(7)),
    lambda image: image.filter(ImageFilter.FIND_EDGES),
    lambda image: torch.from_numpy(np.array(image)),
    lambda image: v2.RandomErasing(1)(F.to_tensor(image) + torch.randn(3, 32, 48)),
    v2.JPEG((5, 30)),
    lambda image: image.filter(ImageFilter.EMBOSS),
    lambda image: image.reduce(4).resize(image.size, Image.Resampling.NEAREST),
    lambda image: np.abs(np.gradient(np.array(image, float), axis=1)),
    lambda image: image + np.random.default_rng().normal(0, 30, (32, 48, 3)),
]


@pytest.mark.parametrize("function", MOVING)
def test_code_that_moves_pixels_is_refused_where_nothing_could_follow(load, function):
    with pytest.raises(ArgumentError, match="in a Lambda it leaves the mask"):
        load(T.Lambda(function), "mask")
    with pytest.raises(ArgumentError, match="'homography' cannot include"):
        load(function, "homography")


@pytest.mark.parametrize("function", STILL)
def test_code_that_moves_no_pixels_is_not(load, function):
    _, masks, matrices = load(T.Compose([T.Lambda(function)]), "mask", "homography")
    assert (masks == torch.from_numpy(RED)).all()
    assert (matrices == torch.eye(3)).all()


def test_a_move_of_one_pixel_in_one_late_sample_is_refused(tmp_path):
    def nudge(image):
        return ImageChops.offset(image, 1, 0) if image.height == 33 else image

    samples = [
        {"image": np.zeros((h, 48, 3), "u1"), "mask": np.ones((h, 48), "u1")} for h in (32, 33)
    ]
    build(samples, tmp_path / "a.arrow")
    data = filmstrip.Dataset(tmp_path / "a.arrow", T.Lambda(nudge), columns=["mask"])
    for _ in range(40):
        data[0]
    with pytest.raises(ArgumentError, match="nudge moves pixels"):
        data[1]


def test_a_lambda_is_checked_inside_another_librarys_container(load):
    with pytest.raises(ArgumentError, match="mirror moves pixels"):
        load(v2.RandomApply([T.Lambda(ImageOps.mirror)], 1), "mask")


def test_the_homography_of_a_known_move_after_python_code_is_refused(load):
    with pytest.raises(ArgumentError, match=r"cannot include RandomRotation.*because of JPEG"):
        load(v2.Compose([v2.JPEG(90), v2.RandomRotation(0.1)]), "homography")


def halve(image, mask):
    return F.resize(image, [16, 24]), F.resize(mask, [16, 24], v1.InterpolationMode.NEAREST)


def halve_as_pil(image, mask):
    size = image.width // 2, image.height // 2
    return image.resize(size), mask.resize(size, Image.Resampling.NEAREST)


@pytest.mark.filterwarnings("ignore:non-inplace resize")
@pytest.mark.parametrize("steps", [[halve], [halve_as_pil], [T.ToTensor(), halve]])
def test_a_step_can_treat_its_mask_as_it_does_its_image(load, steps):
    _, masks, ids = load(v2.Compose([*steps, v2.RandomInvert(1), v2.Pad(1)]), "mask", "ids")
    assert (masks.shape, masks.dtype, ids.dtype) == ((16, 18, 26), torch.int64, torch.int64)
    expected = [torch.from_numpy(RED[start::2, start::2].copy()) for start in (0, 1)]
    assert any((masks[:, 1:-1, 1:-1] == each).all() for each in expected)
    assert (ids - masks)[:, 1:-1, 1:-1].sub(2**24).abs().max() <= 1  # torchvision casts to float32


def test_a_steps_own_error_is_raised_from_its_one_call(load):
    shapes = []

    def fails_once(image, mask):
        shapes.append(mask.shape)
        if len(shapes) == 1:
            raise OSError("busy")
        return image, mask

    with pytest.raises(OSError, match="busy"):
        load(fails_once, "mask")
    assert shapes == [(32, 48)]


def test_a_step_that_takes_neither_form_raises_its_first_error(load):
    with pytest.raises(AttributeError, match="'Mask' object has no attribute 'flop'"):
        load(lambda image, mask: (image, mask.flop()), "mask")


@pytest.mark.parametrize(
    ("failures", "expected"),
    [(1, "MI" + "M" * 15), (99, "MI" * 8 + "I" * 8)],
    ids=["once", "always"],
)
def test_only_a_step_that_keeps_needing_a_pil_mask_gets_one_at_once(load, failures, expected):
    forms = []

    def step(image, mask):
        forms.append(type(mask).__name__[0])
        if len(forms) <= failures:
            mask.getpixel((0, 0))
        return image, mask

    load(step, "mask")
    assert "".join(forms) == expected


@needs("torchvision", "0.24")
def test_objects_that_python_code_leaves_without_their_keypoints_are_refused(load):
    with pytest.raises(ArgumentError, match="2 boxes, but the keypoints of 1"):
        load(v2.Compose([v2.CenterCrop((32, 46)), v2.SanitizeKeyPoints()]), "boxes", "keypoints")


def test_a_torchvision_that_would_leave_keypoints_behind_is_refused(load, monkeypatch):
    monkeypatch.delattr(tv_tensors, "KeyPoints", raising=False)
    with pytest.raises(ArgumentError, match=r"ElasticTransform.*only from 0\.23"):
        load(v2.ElasticTransform(), "boxes", "keypoints")


def test_a_direct_call_moves_keypoints_in_the_callers_own_form():
    target = {"boxes": torch.tensor([[0.0, 0, 4, 4]]), "keypoints": torch.tensor([[[1.0, 2]]])}
    _, moved = T.RandomHorizontalFlip(1)(torch.zeros(3, 8, 8), target)
    assert (moved.keys(), moved["keypoints"].tolist()) == (target.keys(), [[[6, 2]]])


class Unknown(A.ImageOnlyTransform):
    calls = 0

    def apply(self, image, **_):
        Unknown.calls += 1
        return image


def test_albumentations_gets_every_column_in_one_call_and_keeps_maps_exact(load):
    steps = [Unknown(p=1), A.RandomRotate90(p=1), A.RandomCrop(20, 20), A.ToTensorV2()]
    Unknown.calls = 0
    images, twins, *maps, _ = load(A.Compose(steps), "twin", *MAPS, "keypoints")
    assert Unknown.calls == 2 * 16  # for the image and its twin, and not again for each map
    assert twins.equal(images)
    red = images[:, 0].long()
    expected = red, red.double() + 0.1, red + 2**24, red - 2**62
    assert all(map(torch.equal, maps, expected))


both_ways = pytest.mark.parametrize("first", [[], [Unknown(p=1)]], ids=["planned", "per sample"])


@both_ways
def test_albumentations_fills_maps_with_any_number(load, first):
    turn = A.Rotate((45, 45), fill_mask=-2.5, p=1)
    _, masks, depths = load(A.Compose([*first, turn]), "mask", "depth")
    assert (masks[0, 0, 0], depths[0, 0, 0]) == (-2, -2.5)


def test_additional_targets_are_honoured(load):
    steps = [A.InvertImg(p=1), A.HorizontalFlip(p=1), A.ToTensorV2(transpose_mask=True)]
    images, twins = load(A.Compose(steps, additional_targets={"twin": "mask"}), "twin")
    assert twins.equal(255 - images)


@both_ways
@pytest.mark.parametrize(
    "step",
    [
        A.Rotate((20, 20), p=1),
        A.Affine((0.8, 0.8), translate_px=(3, 3), shear=(5, 5), p=1),
        A.Transpose(p=1),
        A.HorizontalFlip(p=1),
        A.Resize(64, 60),
        A.PadIfNeeded(50, 50),
    ],
    ids=lambda step: type(step).__name__,
)
def test_keypoints_are_where_albumentations_puts_them(load, step, first):
    params = A.KeypointParams("xy", remove_invisible=False)
    _, points = load(A.Compose([*first, step], keypoint_params=params), "keypoints")
    given = np.reshape(SAMPLE["keypoints"], (-1, 3))
    expected = A.Compose([step], keypoint_params=params)(image=IMAGE, keypoints=given[:, :2])
    np.testing.assert_allclose(points[0].view(-1, 3)[:, :2], expected["keypoints"], atol=1e-3)
    assert points[0].view(-1, 3)[:, 2].tolist() == given[:, 2].tolist()


def test_mirrored_keypoints_are_refused_by_the_steps_name(load):
    with pytest.raises(ArgumentError, match=r"Rotate has.*border_mode"):
        load(A.Compose([A.Rotate((30, 30), border_mode=4, p=1)]), "keypoints")
