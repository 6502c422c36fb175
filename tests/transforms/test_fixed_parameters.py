"""Each operation, with nothing left to chance, against torchvision's on the same pixels."""

import pytest
import torch

from filmstrip import transforms as T
from support.scenes import ALIKE, along_edges, levels_apart

v1 = pytest.importorskip("torchvision.transforms")
v2 = pytest.importorskip("torchvision.transforms.v2")
NEAREST, BILINEAR, BICUBIC = (v1.InterpolationMode(x) for x in ("nearest", "bilinear", "bicubic"))
AFFINE = {"degrees": (20, 20), "scale": (1.2, 1.2), "shear": (10, 10, -15, -15)}

# The name, its arguments, and the greatest mean error in levels of 255.
OPERATIONS = [
    ("Resize", {"size": 40}, 0.5),
    ("Resize", {"size": (150, 33), "interpolation": BICUBIC}, 0.5),
    ("Resize", {"size": 60, "max_size": 70}, 0.5),
    ("Resize", {"size": (45, 131), "interpolation": v1.InterpolationMode.NEAREST_EXACT}, 0.5),
    ("RandomResize", {"min_size": 50, "max_size": 51}, 0.5),
    ("RandomShortestSize", {"min_size": 60, "max_size": 64}, 0.5),
    ("ScaleJitter", {"target_size": (48, 90), "scale_range": (1.5, 1.5)}, 0.5),
    ("RandomResizedCrop", {"size": 48, "scale": (4, 4), "ratio": (0.5, 0.8)}, 0.5),
    ("CenterCrop", {"size": (41, 51)}, 0.01),
    ("CenterCrop", {"size": (77, 55)}, 0.01),
    ("RandomCrop", {"size": (78, 100), "padding": (1, 2, 3, 4), "fill": 1}, 0.01),
    ("Pad", {"padding": (3, 5)}, 0.01),
    ("Pad", {"padding": (3, -5, 7, 2), "fill": 1}, 0.01),
    ("Pad", {"padding": 9, "padding_mode": "edge"}, 0.01),
    ("Pad", {"padding": 9, "padding_mode": "reflect"}, 0.01),
    ("Pad", {"padding": 9, "padding_mode": "symmetric"}, 0.01),
    ("RandomHorizontalFlip", {"p": 1}, 0.01),
    ("RandomVerticalFlip", {"p": 1}, 0.01),
    ("RandomRotation", {"degrees": (25, 25)}, 0.05),
    ("RandomRotation", {"degrees": (90, 90), "expand": True}, 0.05),
    ("RandomRotation", {"degrees": (-33, -33), "expand": True, "fill": 1}, 0.05),
    ("RandomRotation", {"degrees": (25, 25), "center": (10, 30), "interpolation": BILINEAR}, 1),
    ("RandomAffine", AFFINE, 0.05),
    ("RandomAffine", {**AFFINE, "center": (70, 20), "interpolation": BILINEAR, "fill": 1}, 1),
    ("RandomPerspective", {"distortion_scale": 0, "p": 1}, 0.6),
    ("ColorJitter", {"brightness": (0.6, 0.6)}, 0.6),
    ("ColorJitter", {"brightness": (1.7, 1.7)}, 0.6),
    ("ColorJitter", {"contrast": (0.4, 0.4)}, 0.6),
    ("ColorJitter", {"contrast": (1.8, 1.8)}, 0.6),
    ("ColorJitter", {"saturation": (0.3, 0.3)}, 0.6),
    ("ColorJitter", {"saturation": (1.9, 1.9)}, 0.6),
    ("ColorJitter", {"hue": (0.1, 0.1)}, 1),
    ("ColorJitter", {"hue": (-0.4, -0.4)}, 1),
    ("Grayscale", {}, 0.05),
    ("Grayscale", {"num_output_channels": 3}, 0.05),
    ("RandomGrayscale", {"p": 1}, 0.05),
    ("RandomInvert", {"p": 1}, 0.01),
    ("RandomPosterize", {"bits": 3, "p": 1}, 0.01),
    ("RandomAutocontrast", {"p": 1}, 0.05),
    ("RandomEqualize", {"p": 1}, 0.01),
    ("RandomAdjustSharpness", {"sharpness_factor": 0.2, "p": 1}, 0.01),
    ("RandomAdjustSharpness", {"sharpness_factor": 3, "p": 1}, 0.01),
    ("GaussianBlur", {"kernel_size": 23, "sigma": (1.5, 1.5)}, 0.01),
    ("GaussianBlur", {"kernel_size": (3, 9), "sigma": (2, 2)}, 0.01),
]
each_operation = pytest.mark.parametrize(
    ("name", "arguments", "tolerance"),
    [pytest.param(*row, id=f"{row[0]}-{number}") for number, row in enumerate(OPERATIONS)],
)


def floats(module):
    return [module.PILToTensor(), module.ConvertImageDtype(torch.float32)]


def assert_loads_like(scenes, transform, reference, tolerance):
    images, _ = scenes.batch(transform)
    for row, image in zip(ALIKE, images, strict=True):
        assert levels_apart(image, reference(scenes.images[row])).mean() <= tolerance


@each_operation
def test_on_pil_images(scenes, name, arguments, tolerance):
    for module in (T, v1, v2):
        if hasattr(module, name):
            reference = getattr(v2 if module is T else module, name)(**arguments)
            assert_loads_like(scenes, getattr(module, name)(**arguments), reference, tolerance)


@each_operation
def test_on_float_tensors(scenes, name, arguments, tolerance):
    transform = v2.Compose([*floats(v2), getattr(v2, name)(**arguments)])
    assert_loads_like(scenes, transform, transform, tolerance)


@each_operation
def test_called_directly(scenes, name, arguments, tolerance):
    """This runs the per-batch kernel even of an operation that usually folds."""
    ours, theirs = getattr(T, name)(**arguments), getattr(v2, name)(**arguments)
    image = scenes.images[4]
    if name == "RandomCrop":
        image = scenes.images[0]
    for given in (image, image.convert("L"), v2.Compose(floats(v2))(image)):
        result, expected = ours(given), theirs(given)
        assert isinstance(result, torch.Tensor) == isinstance(expected, torch.Tensor)
        assert levels_apart(result, expected).mean() <= tolerance


def test_hue_is_exact_on_floats():
    pixels = torch.rand(3, 50, 50)
    pixels[:, :3] = torch.randint(2, (3, 3, 50)).float()  # greys, primaries and ties
    for turn in (-0.5, -0.21, 0.03, 1 / 3):
        expected = v2.functional.adjust_hue(pixels, turn)
        assert levels_apart(T.ColorJitter(hue=(turn, turn))(pixels), expected).max() < 0.01


@pytest.mark.parametrize("threshold", [0, 100, 127.5, 255, 256])
def test_solarize_is_exact(scenes, threshold):
    transform = v2.RandomSolarize(threshold, p=1)
    assert_loads_like(scenes, transform, transform, 0)


def test_solarize_on_floats(scenes):
    transform = v2.Compose([*floats(v2), v2.RandomSolarize(0.5, p=1)])
    assert_loads_like(scenes, transform, transform, 0.3)


def test_flat_channels_survive_stretching():
    flat = torch.full((3, 20, 20), 77, dtype=torch.uint8)
    assert T.RandomAutocontrast(p=1)(flat).equal(flat)
    assert T.RandomEqualize(p=1)(flat).equal(flat)


@pytest.mark.parametrize(("gamma", "gain"), [(0.5, 1), (2.2, 1), (1.5, 1.3)])
def test_gamma(scenes, gamma, gain):
    def reference(image):
        return v2.functional.adjust_gamma(v2.functional.pil_to_tensor(image), gamma, gain)

    assert_loads_like(scenes, T.RandomGamma(gamma, gain), reference, 0.01)


@pytest.mark.parametrize("antialias", [True, False])
def test_tensors_are_antialiased_only_on_request(scenes, antialias):
    transform = v2.Compose([*floats(v2), v2.Resize(17, antialias=antialias)])
    assert_loads_like(scenes, transform, transform, 0.3)


@pytest.mark.parametrize("queued", [[], [v2.RandomPosterize(8, p=1)]], ids=["fused", "per batch"])
@pytest.mark.parametrize(
    "steps",
    [
        [v1.ToTensor()],
        [v1.ToTensor(), v1.Normalize((0.4, 0.5, 0.6), (1, 2, 0.8))],
        [v1.ToTensor(), v1.Normalize(torch.tensor([0.5]), torch.tensor([2.0]))],
        [v1.ToTensor(), v2.Normalize([0.1] * 3, [2] * 3), v2.Normalize([0.3] * 3, [0.5] * 3)],
        [v1.ToTensor(), v2.ConvertImageDtype(torch.uint8)],
        [v2.ToImage(), v2.ToDtype(torch.float32), v2.Normalize([100] * 3, [255] * 3)],
        [v2.ToImage(), v2.ToDtype(torch.float16, scale=True), v2.ToPureTensor()],
        [v2.ToImage(), v2.ToDtype(torch.float64, scale=True)],
        [v2.ToDtype(torch.float32, scale=True), v2.PILToTensor()],
        [v2.Grayscale(), v1.ToTensor(), v1.Normalize([0.5], [1]), v2.RGB()],
    ],
    ids=lambda steps: "-".join(type(step).__name__ for step in steps),
)
def test_conversions(scenes, queued, steps):
    transform = v2.Compose([*queued, *steps])
    assert_loads_like(scenes, transform, transform, 0.3)


def test_random_crops_are_torchvisions_at_the_place_they_report(scenes):
    transform = v2.RandomResizedCrop((40, 56), interpolation=BICUBIC)
    images, matrices = scenes.batch(transform, range(6), ("homography",))
    for source, image, matrix in zip(scenes.images, images, along_edges(matrices), strict=True):
        (step_x, _, left), (_, step_y, top), _ = matrix
        box = map(round, (top, left, 40 * step_y, 56 * step_x))
        expected = v2.functional.resized_crop(source, *box, (40, 56), BICUBIC)
        assert levels_apart(image, expected).mean() < 0.5


def test_perspective_is_torchvisions_at_the_homography_it_reports(scenes):
    transform = v2.RandomPerspective(0.6, p=1, fill=(9, 200, 90))
    images, matrices = scenes.batch(transform, columns=("homography",))
    for row, image, matrix in zip(ALIKE, images, along_edges(matrices), strict=True):
        coefficients = (matrix / matrix[2, 2]).flatten()[:8].tolist()
        expected = v2.functional.perspective(
            scenes.images[row], None, None, fill=(9, 200, 90), coefficients=coefficients
        )
        assert levels_apart(image, expected).mean() < 0.6
