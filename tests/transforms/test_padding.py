"""What masks and maps hold beyond the image, and where keypoints go."""

import math

import numpy as np
import pytest
import torch
from torchvision import tv_tensors
from torchvision.transforms import v2

import filmstrip
from filmstrip import transforms as T
from filmstrip._planning.targets import ignore_index_for
from support.archives import build

pytestmark = pytest.mark.filterwarnings("ignore:.*cannot be planned")

SHAPE = (12, 16)
MAPS = {
    "mask": np.tile(np.uint8([0, 255]), (12, 8)),
    "depth": np.full(SHAPE, 2.5, np.float32),
    "exact": np.full(SHAPE, 0.1),
    "millimetres": np.full(SHAPE, 300, np.uint16),
    "elevation": np.full(SHAPE, -7),
}
POINTS = [[[2, 3, 2], [9, 4, 1], [15.5, 5, 2]]]
FIRST_STEPS = {
    "fused": T.Identity(),
    "per batch": T.GaussianBlur(3),
    "per sample": lambda image, target: (image.copy(), target),
}
everywhere = pytest.mark.parametrize("first", FIRST_STEPS.values(), ids=FIRST_STEPS)


@pytest.fixture(scope="module")
def load(tmp_path_factory):
    sample = {
        "image": np.zeros((*SHAPE, 3), np.uint8),
        "boxes": [[1, 1, 9, 9]],
        "keypoints": POINTS,
    }
    path = tmp_path_factory.mktemp("maps") / "maps.arrow"
    build([sample | MAPS] * 8, path, mask_columns=list(MAPS)[1:])

    def first_batch(steps, columns):
        data = filmstrip.Dataset(path, T.Compose(steps), columns=columns)
        return next(iter(filmstrip.DataLoader(data, batch_size=8, seed=0, device="cpu")))[1:]

    return first_batch


def corners(maps):
    return pytest.approx([each[0, 0, 0].item() for each in maps], nan_ok=True, rel=0, abs=0)


@everywhere
def test_the_default_is_no_value_of_the_map(load, first):
    assert corners(load([first, T.Pad(2)], MAPS.keys())) == [-1, math.nan, math.nan, -1, -(2**31)]


@everywhere
def test_each_column_can_have_a_fill_of_its_own(load, first):
    turn = T.RandomRotation((45, 45), mask_fill={"depth": -0.5, "exact": 0.3, "elevation": 2**40})
    assert corners(load([first, turn], MAPS.keys())) == [-1, -0.5, 0.3, -1, 2**40]


def test_torchvisions_fill_may_be_a_fraction(load):
    pad = v2.Pad(2, fill={tv_tensors.Mask: 1.5, "others": 0})
    assert corners(load([pad], ["depth", "mask"])) == [1.5, 1]


@pytest.mark.parametrize(
    ("fill", "message"),
    [(0.5, "mask holds integers"), (math.nan, "with nan"), ({"dpeth": 0}, "'dpeth'.*mask, depth")],
)
def test_a_fill_that_cannot_be_honoured_is_refused(load, fill, message):
    with pytest.raises(filmstrip.ArgumentError, match=message):
        load([T.Pad(2, mask_fill=fill)], ["mask", "depth"])


@pytest.mark.parametrize(
    ("ids", "void"),
    [
        (range(151), 255),
        ([*range(21), 255], 255),
        ([*range(182), 255], 255),
        ([0, 255], -1),
        ([0, 128, 255], -1),
        (range(256), -1),
        ([0, 1000], -1),
    ],
)
def test_255_pads_a_mask_only_where_it_is_no_class(ids, void):
    assert ignore_index_for(list(ids)) == void


@everywhere
def test_a_flip_swaps_left_and_right_in_the_samples_that_it_flips(load, first):
    (points,) = load([first, T.RandomHorizontalFlip(0.5, keypoint_order=[1, 0, 2])], ["keypoints"])
    flipped = [[[6, 4, 1], [13, 3, 2], [-0.5, 5, 2]]]
    assert torch.stack(points).unique(dim=0).tolist() == [POINTS, flipped]


def test_an_order_of_another_length_is_refused(load):
    with pytest.raises(filmstrip.ArgumentError, match="2 entries, but objects have 3"):
        load([T.RandomHorizontalFlip(1, [1, 0])], ["keypoints"])
