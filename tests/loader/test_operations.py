"""Benzina's way."""

import numpy as np
import pytest
import torch
from PIL import Image

import filmstrip
from filmstrip import operations as ops
from support.archives import build, labels_of


def matrices(operation, in_shape, out_shape, count=1):
    rng = np.random.RandomState(0)
    return np.reshape([operation(0, in_shape, out_shape, rng) for _ in range(count)], (-1, 3, 3))


def first(data, shape, **options):
    return next(iter(filmstrip.DataLoader(data, shape, **options)))[0][0].cpu()


def chw(image):
    return torch.tensor(np.asarray(image)).permute(2, 0, 1).float()


@pytest.fixture
def data(archive):
    return filmstrip.Dataset(archive)


def test_a_benzina_call_runs_unchanged(archive, data, device):
    warp = ops.SimilarityTransform(
        scale=(0.3, 1), ratio=(3 / 4, 4 / 3), flip_h=0.5, random_crop=True
    )
    loader = filmstrip.DataLoader(
        data, (30, 40), archive, 8, True, None, None, torch.utils.data.default_collate, False, 60,
        device, 2, 0, ops.ConstantBiasTransform(bias=(10, 20, 30)), 0.5, warp,
    )  # fmt: skip
    for images, labels in loader:
        assert (images.shape, images.dtype) == ((8, 3, 30, 40), torch.float32)
        restored = images.cpu() * 2 + torch.tensor([10, 20, 30])[:, None, None]
        assert labels_of(restored) == labels.tolist()


def test_shape_alone_crops_the_corner_and_says_so(data, device):
    with pytest.warns(filmstrip.FilmstripWarning, match="only crops.*not batch_size"):
        image = first(data, (70, 50), device=device, bias_transform=100, oob_transform=(1, 2, 3))
    assert (image[:, :64] + 100 - chw(data[0][0])[:, :, :50]).abs().max() <= 0.51
    assert image[:, 64:].flatten(1).unique(dim=1).tolist() == [[1], [2], [3]]


def test_collate_fn_sees_the_targets_alone(data):
    def collate(targets):
        return len(targets), targets[0]

    loader = filmstrip.DataLoader(
        data, 8, batch_size=7, collate_fn=collate, warp_transform=np.eye(3)
    )
    images, count, target = next(iter(loader))
    assert (images.shape, count, target) == ((7, 3, 8, 8), 7, (0,))


def test_center_resized_crop_gives_benzinas_matrix():
    (matrix,) = matrices(ops.CenterResizedCrop(224 / 256), (500, 375), (224, 224))
    expected = [[1.4648, 0, 86.1699], [0, 1.4648, 23.6699], [0, 0, 1]]
    np.testing.assert_allclose(matrix, expected, atol=1e-4)


@pytest.mark.parametrize("shape", [(20, 50), (150, 130)])
def test_resizing_matches_pil_up_to_every_edge(data, device, shape):
    image = first(data, shape, device=device, warp_transform=ops.SimilarityTransform(resize=True))
    theirs = chw(data[0][0].resize(shape[::-1], Image.Resampling.BILINEAR))
    assert (image - theirs).abs().max() < 1.6


def test_rotation_and_flips_match_pil(data):
    source = data[0][0]
    cases = {
        Image.Transpose.ROTATE_90: ((96, 64), {"degrees": (90, 90)}),
        Image.Transpose.FLIP_LEFT_RIGHT: ((64, 96), {"flip_h": 1}),
        Image.Transpose.FLIP_TOP_BOTTOM: ((64, 96), {"flip_v": 1}),
    }
    for how, (shape, arguments) in cases.items():
        image = first(data, shape, warp_transform=ops.SimilarityTransform(**arguments))
        assert (image - chw(source.transpose(how))).abs().max() <= 0.51
    (matrix,) = matrices(
        ops.SimilarityTransform(degrees=(45, 45), resize=True), (500, 250), (50, 50)
    )
    assert np.linalg.det(matrix) == pytest.approx(50)


def test_random_crops_have_the_stated_distributions():
    drawn = matrices(ops.RandomResizedCrop(scale=(0.01, 0.25)), (400, 400), (10, 20), 1500)
    width, height = drawn[:, 0, 0] * 10, drawn[:, 1, 1] * 20
    quartiles = (0, 0.25, 0.5, 0.75, 1)
    left = drawn[:, 0, 2] + 0.5 - drawn[:, 0, 0] / 2
    for share in (
        np.log(width * height / 400**2 / 0.01) / np.log(25),
        np.log(width / height * 4 / 3) / np.log(16 / 9),
        left / (400 - width),
    ):
        np.testing.assert_allclose(np.quantile(share, quartiles), quartiles, atol=0.04)

    shifted = matrices(
        ops.SimilarityTransform(translate=(0.5, 0), degrees=0), (40, 40), (20, 20), 300
    )
    np.testing.assert_allclose(np.quantile(shifted[:, 0, 2], (0, 1)), (0, 20), atol=0.3)
    placed = matrices(ops.SimilarityTransform(random_crop=True), (12, 10), (10, 10), 60)
    assert (set(placed[:, 0, 2]), set(placed[:, 1, 2])) == ({0, 1, 2}, {0})
    assert ops.SimilarityTransform(scale=4).scale == (0.25, 4)


def test_crops_stay_random_after_one_that_does_not_fit():
    crop = ops.RandomResizedCrop(scale=(0.5, 1))
    np.testing.assert_allclose(matrices(crop, (4000, 30), (10, 10))[0].diagonal(), (4, 3, 1))
    assert len(set(matrices(crop, (100, 100), (10, 10), 20)[:, 0, 2])) == 20


def test_subclasses_are_called_for_each_sample_with_repeatable_draws(data):
    calls = []

    class Shift(ops.SimilarityTransform):
        def __call__(self, index, in_shape, out_shape, rng):
            calls.append((index, in_shape, out_shape, rng.randint(10**9)))
            return 1, 0, 5, 0, 1, 7, 0, 0, 1

    class Bias(ops.BiasTransform):
        def __call__(self, index, in_shape, out_shape, rng):
            return index, 0, 0

    part = data.subset([6, 6])
    for batch_size in (1, 2):
        options = {"warp_transform": Shift(), "bias_transform": Bias(), "seed": 0}
        *_, (images, _) = filmstrip.DataLoader(part, (4, 9), batch_size=batch_size, **options)
    assert calls[0][:3] == (6, data[6][0].size, (9, 4))
    assert calls[:2] == calls[2:]
    assert calls[0] != calls[1]
    expected = chw(data[6][0])[:, 7:11, 5:14] - torch.tensor([6, 0, 0])[:, None, None]
    assert (images[0].cpu() - expected).abs().max() <= 0.51


def test_colour_ids_follow_the_standards(tmp_path):
    data = filmstrip.Dataset(
        build([Image.new("RGB", (16, 16), (150, 110, 90))], tmp_path / "c.arrow", qp=10)
    )

    def colour(choice):
        loader = filmstrip.DataLoader(data, 1, warp_transform=np.eye(3))
        loader.color_transform = ops.ConstantColorTransform(choice)
        return next(iter(loader))[0].flatten().tolist()

    y, cb, cr = ycbcr = colour(9)
    np.testing.assert_allclose(
        ycbcr, Image.new("RGB", (1, 1), (150, 110, 90)).convert("YCbCr").getpixel((0, 0)), atol=1.1
    )
    published = {
        1: (1.596, 0.392, 0.813, 2.017),
        2: (1.793, 0.213, 0.533, 2.112),
        3: (1.679, 0.187, 0.650, 2.142),
    }
    luma, cb, cr = 1.1644 * (y - 16), cb - 128, cr - 128
    for choice, (a, b, c, d) in published.items():
        expected = (luma + a * cr, luma - b * cb - c * cr, luma + d * cb)
        np.testing.assert_allclose(colour(choice), expected, atol=0.05)
    np.testing.assert_allclose(colour(0), (150, 110, 90), atol=1.5)
    np.testing.assert_allclose(colour([[1, 0, 0, 5]] * 3), [y + 5] * 3)


def test_a_bad_homography_is_raised_at_its_batch_and_names_the_image(data, device):
    def warp(index, in_shape, out_shape, rng):
        return np.eye(3) * (np.nan if index == 5 else 1)

    batches = iter(filmstrip.DataLoader(data, 8, batch_size=2, warp_transform=warp, device=device))
    next(batches), next(batches)
    with pytest.raises(filmstrip.ArgumentError, match=r"image 5 \(class0/020.png\).*not finite"):
        next(batches)
    assert next(batches)[1].tolist() == [1, 1]


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: ops.SimilarityTransform(scale=0), "scale must be positive"),
        (lambda: ops.SimilarityTransform(flip_h=2), "flip_h must be from 0 to 1"),
        (lambda: ops.ConstantWarpTransform([1, 2]), "warp must be 9 numbers"),
        (lambda: ops.ConstantBiasTransform("red"), "bias must be 1 or 3 numbers"),
    ],
)
def test_bad_operations_are_named(make, message):
    with pytest.raises(filmstrip.ArgumentError, match=message):
        make()
