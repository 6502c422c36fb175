"""Chains of operations give torchvision's result, whether or not they fold into the warp."""

import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch

import filmstrip
from filmstrip import recipes
from filmstrip import transforms as T
from filmstrip._loader.threads import one_thread
from filmstrip._program import compile_transform
from support.archives import build
from support.scenes import ALIKE, levels_apart, plan

v2 = pytest.importorskip("torchvision.transforms.v2")

TURN = v2.RandomRotation((30, 30), v2.InterpolationMode.BILINEAR, fill=200)
FLIP = v2.RandomHorizontalFlip(p=1)
BRIGHTEN = v2.ColorJitter(brightness=(1.8, 1.8))
CONTRAST = v2.ColorJitter(contrast=(0.3, 0.3))
SOLARIZE = v2.RandomSolarize(120, p=1)
FLOATS = v2.Compose([v2.ToImage(), v2.ToDtype(torch.float32, scale=True)])
NORMALIZE = v2.Compose([FLOATS, v2.Normalize([0.5, 0.4, 0.3], [1, 1, 1])])

# The steps, and whether they leave work to do per batch.
CHAINS = {
    "a turn after a crop shows fill": ([v2.CenterCrop(40), v2.RandomRotation((30, 30))], False),
    "padding after a crop shows fill": ([v2.CenterCrop(40), FLIP, v2.Pad(6)], False),
    "a resize reads only the crop": ([v2.CenterCrop(20), v2.Resize(80)], False),
    "a crop after a resize": ([v2.Resize(50), v2.CenterCrop(44), FLIP], False),
    "a resize of a turn": ([TURN, v2.Resize(60)], False),
    "a crop within a turn": ([TURN, v2.CenterCrop(60)], False),
    "a crop beyond a turn": ([TURN, v2.CenterCrop(110)], True),
    "a crop wholly in padding": ([v2.Pad((300, 0, 0, 0)), v2.CenterCrop(20), v2.Resize(9)], False),
    "two turns": ([TURN, TURN], True),
    "two fills": ([v2.Pad(4, fill=90), v2.Pad(4, fill=(0, 50, 250))], True),
    "shrinking and enlarging blurs": ([v2.Resize(9), v2.Resize(72)], True),
    "shrinking and enlarging makes blocks": (
        [v2.Resize(24), v2.Resize(72, v2.InterpolationMode.NEAREST)],
        True,
    ),
    "colour reaches an earlier fill": ([v2.Pad(8, fill=100), v2.RandomInvert(1), BRIGHTEN], False),
    "colour spares a later fill": ([BRIGHTEN, v2.Pad(8, fill=100)], False),
    "a clamp between colours": ([BRIGHTEN, v2.ColorJitter(brightness=(0.5, 0.5))], True),
    "colour after Normalize": ([NORMALIZE, BRIGHTEN], True),
    "Normalize reaches an earlier fill": ([v2.Pad(8, fill=100), NORMALIZE], False),
    "Normalize spares a later fill": ([NORMALIZE, v2.Pad(8, fill=0.25)], False),
    "Lanczos": ([v2.Resize(31, v2.InterpolationMode.LANCZOS), v2.CenterCrop(28)], False),
    "Lanczos as a step": ([SOLARIZE, v2.Resize(31, v2.InterpolationMode.LANCZOS)], True),
    "a box": ([v2.Resize(31, v2.InterpolationMode.BOX), FLIP], False),
    "a box after a resize": ([v2.Resize(60), v2.Resize(31, v2.InterpolationMode.BOX)], True),
    "contrast sees the whole image": ([CONTRAST, v2.CenterCrop(16), FLIP], True),
    "a crop overtakes solarize": ([SOLARIZE, v2.CenterCrop(30), FLIP], True),
    "a resize does not": ([SOLARIZE, v2.Resize(30)], True),
    "nor does padding": ([SOLARIZE, v2.Pad(8, fill=250), TURN], True),
    "grey all along": ([v2.Grayscale(), v2.Resize(40), CONTRAST, v2.Pad(3, fill=70)], True),
}


@pytest.mark.parametrize("name", CHAINS)
def test_chain(scenes, name):
    steps, per_batch = CHAINS[name]
    transform = v2.Compose(steps)
    (planned,) = plan(transform, [(96, 72)] * 2)
    assert (planned.outputs()[0].chains is not None) == per_batch
    images, _ = scenes.batch(transform)
    for row, image in zip(ALIKE, images, strict=True):
        assert levels_apart(image, transform(scenes.images[row])).mean() < 1.5


@pytest.mark.parametrize(
    ("steps", "tolerance"),
    [
        ([v2.ColorJitter(brightness=(0.5, 0.5))], 0.6),
        ([v2.ColorJitter(saturation=(1.8, 1.8))], 0.7),
        ([v2.CenterCrop(64), FLOATS], 0.3),
        ([v2.Resize(176), TURN], 2.5),
        ([v2.Resize(176), v2.RandomRotation((20, 20))], 4),
    ],
)
def test_folding_on_photos(photos_archive, steps, tolerance):
    """Fine detail shows that one resampling is not two."""
    transform, plain = v2.Compose(steps), filmstrip.Dataset(photos_archive)
    data = plain.with_transform(transform)
    errors = [levels_apart(data[i][0], transform(plain[i][0])).mean() for i in range(0, 160, 8)]
    assert np.mean(errors) < tolerance


@pytest.mark.parametrize(
    "step", [v2.ColorJitter((0.5, 0.5)), v2.ColorJitter(saturation=(0.2, 0.2)), v2.Grayscale(3)]
)
def test_fused_colour_starts_from_clamped_colours(tmp_path, step, device):
    """H.265's chroma spills over a saturated edge, which takes pixels far beyond RGB's range."""
    colours = np.random.default_rng(0).integers(0, 2, (16, 16, 3), np.uint8) * 255
    image = colours.repeat(3, axis=0).repeat(3, axis=1)
    plain = filmstrip.Dataset(build([image], tmp_path / "edges.arrow"), v2.PILToTensor())
    data = plain.with_transform(v2.Compose([v2.PILToTensor(), step]))
    ((ours, _),) = filmstrip.DataLoader(data, device=device)
    assert (ours[0].cpu() - 255 * step(plain[0][0] / 255)).abs().max() <= 1.1  # two roundings


EVERYTHING = [
    T.RandomResizedCrop(32),
    T.RandomChoice([T.RandomRotation(40), T.RandomPerspective(), T.RandomInvert()], [3, 2, 1]),
    T.RandomOrder([T.RandomGamma(per_channel=True), T.GaussianBlur(5), T.RandomGrayscale(0.3)]),
    T.RandomApply([T.ColorJitter(0.4, 0.4, 0.4, 0.1), T.RandomVerticalFlip()]),
    T.RandAugment(3, interpolation="bilinear"),
    T.RandomCrop(30, padding=2, padding_mode="reflect"),
    T.RandomResizedCrop(24, interpolation="bicubic"),
    T.ToTensor(),
    T.GaussianNoise(),
    T.RandomErasing(value="random"),
    T.RandomErasing(),
]
TWO_RESIZES = [T.Resize((48, 48)), T.RandomResizedCrop(36, (0.2, 1)), T.Pad(2), T.ToTensor()]
PIPELINES = {
    "everything": T.Compose(EVERYTHING),
    "sizes differ midway": T.Compose([T.ColorJitter(0.4, 0.4), T.RandomResizedCrop(24)]),
    "some need padding": T.Compose([T.RandomRotation(20), T.RandomCrop(64, pad_if_needed=True)]),
    "some lose detail": T.Compose(TWO_RESIZES),
    "some lose detail, sometimes": T.Compose(
        [T.Resize((48, 48)), T.RandomApply(TWO_RESIZES[1:2]), T.CenterCrop(40), T.RandomInvert()]
    ),
    "timm": recipes.timm(32),
}


@pytest.mark.parametrize("name", PIPELINES)
def test_a_sample_does_not_depend_on_its_batch(scenes, name):
    rows = [*range(6)] * 3
    together = scenes.batch(PIPELINES[name], rows, ("mask",))
    apart = list(
        scenes.loader(pickle.loads(pickle.dumps(PIPELINES[name])), rows, ("mask",), batch_size=2)
    )
    images, masks = (torch.cat(parts) for parts in zip(*apart, strict=True))
    torch.testing.assert_close(images, together[0], atol=1e-5, rtol=0)
    assert masks.equal(together[1])
    assert not images[0].equal(images[6])


def test_colour_before_the_crop_is_planned_for_the_whole_batch():
    transform = T.Compose([T.ColorJitter(0.4, 0.4, 0.4, 0.1), T.RandomResizedCrop(24)])
    assert len(plan(transform, [(96, 72), (61, 83), (120, 50)])) == 1


def test_samples_that_disagree_on_what_folds_still_make_one_request():
    (planned,) = plan(T.Compose(TWO_RESIZES), [(96, 72)] * 64)
    ((_, steps, whole),) = planned.views[0].layers
    assert 0 < len(steps[0].samples) < 64
    assert np.flatnonzero(whole).tolist() == steps[0].samples.tolist()


def test_samples_are_grouped_by_the_sizes_of_their_outputs():
    groups = plan(T.Resize(20), [(40, 20), (20, 40), (80, 40), (30, 30), (10, 20)])
    assert [group.samples.tolist() for group in groups] == [[0, 2], [1, 4], [3]]


def test_keeping_torch_to_one_thread_leaves_other_threads_their_share_of_the_cores():
    torch.set_num_threads(3)
    with one_thread(), ThreadPoolExecutor(1) as other:
        assert (torch.get_num_threads(), other.submit(torch.get_num_threads).result()) == (1, 3)
    assert torch.get_num_threads() == 3


def test_explain_says_where_each_step_runs():
    steps = [v2.Resize(40), v2.TrivialAugmentWide(), v2.ToImage(), v2.JPEG(50), FLIP]
    assert compile_transform(v2.Compose(steps)).explain().splitlines() == [
        "fused into the warp: Resize, TrivialAugmentWide (in part)",
        "per batch: TrivialAugmentWide (in part), ToImage",
        "per sample, in Python: JPEG, RandomHorizontalFlip",
    ]
    assert (
        "views 2 to 9\n  fused into the warp: RandomResizedCrop"
        in compile_transform(recipes.dino()).explain()
    )
