"""The random transforms draw their parameters as torchvision's do."""

import numpy as np
import pytest
import torch

from filmstrip import transforms as T
from filmstrip._planning.tensors import run_steps
from support.libraries import needs
from support.scenes import assert_same_distribution, plan

v2 = pytest.importorskip("torchvision.transforms.v2")
tv_tensors = pytest.importorskip("torchvision.tv_tensors")

POINTS = np.array([[0, 0], [50, 10], [20, 40]], np.float32)


def finished(transform, image, count):
    """What a transform that does not fold makes of `count` copies of an image."""
    sizes = np.tile(image.shape[:0:-1], (count, 1))
    # A step that changes nothing, and that nothing can overtake.
    (planned,) = plan(T.Compose([T.PILToTensor(), T.GaussianBlur(1), transform]), sizes, seed=1)
    (view,) = planned.views
    images = image.repeat(count, 1, 1, 1)
    return run_steps(images, view.layers[0][1], view.geometry.sizes[0].tolist(), view.form.dtype)


@pytest.mark.parametrize(
    ("transform", "size"),
    [
        (v2.RandomResizedCrop(32), (90, 60)),
        (v2.RandomResizedCrop(32, scale=(0.3, 1), ratio=(0.5, 1)), (200, 50)),
        (v2.RandomCrop(56), (60, 57)),
        (v2.RandomCrop(64, padding=(1, 2, 3, 0), pad_if_needed=True), (70, 59)),
        (v2.RandomHorizontalFlip(0.3), (90, 60)),
        (v2.RandomVerticalFlip(), (90, 60)),
        (v2.RandomResize(20, 24), (90, 60)),
        (v2.RandomShortestSize([20, 30, 50], 70), (90, 60)),
        (v2.ScaleJitter((100, 80)), (90, 60)),
        (v2.RandomRotation((-10, 70)), (90, 60)),
        (v2.RandomAffine(0, translate=(0.04, 0.3)), (90, 60)),
        (v2.RandomAffine(20, scale=(0.5, 1.5), shear=(0, 30, -20, 5)), (90, 60)),
        (v2.RandomPerspective(0.5, p=0.8), (90, 60)),
        (v2.RandomApply([v2.Resize(30)], p=0.3), (90, 60)),
        (v2.RandomChoice([v2.Resize(10), v2.Resize(20), v2.Resize(30)], [1, 5, 2]), (90, 60)),
        (v2.RandomOrder([v2.Resize(30), v2.Pad(5), v2.RandomVerticalFlip(1)]), (90, 60)),
    ],
    ids=lambda value: type(value).__name__,
)
@needs("torchvision", "0.23")
def test_geometry_sends_points_to_the_same_places(transform, size):
    groups = plan(transform, [size] * 4000)
    forward = np.linalg.inv(np.concatenate([group.homographies()[0] for group in groups]))
    ours = np.column_stack([POINTS, np.ones(3)]) @ forward.transpose(0, 2, 1)
    dots = tv_tensors.BoundingBoxes(
        np.tile(POINTS, 2), format="XYXY", canvas_size=size[::-1], clamping_mode=None
    )
    theirs = np.array([transform(dots)[:, :2].numpy() for _ in range(500)], np.float64)
    # Rounding, at an odd offset, keeps float error from splitting a value that has weight.
    ours = ours[..., :2] / ours[..., 2:]
    assert_same_distribution((ours + 0.00123).round(2), (theirs + 0.00123).round(2))


@pytest.mark.parametrize(
    "transform",
    [
        v2.ColorJitter(brightness=0.6),
        v2.ColorJitter(contrast=(0.2, 1.1)),
        v2.ColorJitter(saturation=1.5),
        v2.ColorJitter(hue=0.3),
        v2.ColorJitter((2, 2), (0.3, 0.3), (2.5, 2.5), (0.2, 0.2)),  # only the order is random
        v2.ColorJitter(0.8, 0.8, 0.8, 0.2),
        v2.RandomGrayscale(0.3),
        v2.RandomInvert(0.3),
        v2.RandomSolarize(0.5, 0.7),
        v2.RandomPosterize(2, 0.3),
        v2.RandomAutocontrast(0.7),
        v2.RandomAdjustSharpness(0.3, 0.3),
        v2.GaussianBlur(5, (0.3, 2)),
        v2.GaussianNoise(0.1, 0.3),
    ],
    ids=lambda transform: type(transform).__name__,
)
def test_colour_gives_pixels_the_same_values(transform):
    image = torch.randint(20, 230, (3, 3, 3), dtype=torch.uint8)
    ours = finished(T.Compose([T.ToDtype(torch.float32, scale=True), transform]), image, 4000)
    theirs = torch.stack([transform(image / 255) for _ in range(500)])
    assert_same_distribution(*((x[:, :, 1] + 0.00123).numpy().round(2) for x in (ours, theirs)))


def test_erasing_takes_the_same_boxes():
    def boxes(images):
        gone = images[:, 0] == 0
        lines = [gone.any(dim=1).int(), gone.any(dim=2).int()]
        return torch.stack([f(line, 1) for line in lines for f in (torch.argmax, torch.sum)], 1)

    transform = v2.RandomErasing(0.8, scale=(0.05, 0.6), ratio=(0.2, 1.5))
    image = torch.ones(3, 20, 36, dtype=torch.uint8)
    theirs = torch.stack([transform(image) for _ in range(1500)])
    assert_same_distribution(boxes(finished(transform, image, 3000)).numpy(), boxes(theirs).numpy())


def test_erasing_writes_its_value_or_normal_noise():
    image = torch.full((3, 80, 80), 9.0)
    erased = T.RandomErasing(1, value=(1, 2, 3))(image)
    assert erased.flatten(1).unique(dim=1).T.tolist() == [[1, 2, 3], [9, 9, 9]]
    erased = T.RandomErasing(1, scale=(0.3, 0.3), value="random")(image)
    assert_same_distribution(erased[erased != 9].numpy(), torch.randn(20_000).numpy())


def test_noise_is_normal_and_independent():
    steps = T.Compose([T.ToDtype(torch.float32), T.GaussianNoise(0, 1, clip=False)])
    noise = finished(steps, torch.zeros(3, 128, 128, dtype=torch.uint8), 2)
    assert_same_distribution(noise.flatten().numpy(), torch.randn(100_000).numpy())
    for dim in range(4):
        for shift in (1, 2, 16, 64)[: 1 if dim < 2 else 4]:
            assert (noise * noise.roll(shift, dim)).mean().abs() < 0.02


@pytest.mark.parametrize("clip", [True, False])
@needs("torchvision", "0.24")
def test_noise_on_bytes(clip):
    image, transform = torch.full((3, 60, 60), 230, dtype=torch.uint8), v2.GaussianNoise(clip=clip)
    ours = finished(transform, image, 1)
    assert_same_distribution(ours.flatten().numpy(), transform(image).flatten().numpy())


@pytest.mark.parametrize("per_channel", [False, True])
def test_gamma_is_uniform_in_its_logarithm(per_channel):
    steps = T.Compose([T.ToDtype(torch.float32, True), T.RandomGamma((0.5, 3), 1, per_channel)])
    values = finished(steps, torch.full((3, 1, 1), 51, dtype=torch.uint8), 3000)[:, :, 0, 0]
    powers = (values.log() / np.log(0.2)).numpy()
    expected = np.exp(np.linspace([np.log(0.5)] * 3, np.log(3), 5000))
    assert_same_distribution(powers, expected)
    assert np.corrcoef(powers.T)[0, 1] == pytest.approx(0 if per_channel else 1, abs=0.06)
