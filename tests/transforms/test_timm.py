"""timm's transforms, against timm itself."""

import random

import pytest

from filmstrip import FilmstripWarning
from filmstrip import transforms as T
from support.libraries import assert_same_draws, assert_same_pixels, needs

timm = pytest.importorskip("timm.data")
policies = timm.auto_augment


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"crop_mode": "squash", "interpolation": "bicubic"},
        {"crop_mode": "border", "crop_pct": 1.0},
        {"crop_border_pixels": 3, "normalize": False},
        pytest.param({"use_prefetcher": True}, marks=needs("timm", "1.0.16")),
        {"input_size": (3, 32, 48), "crop_pct": 0.9},
        {"is_training": True, "no_aug": True},
    ],
    ids=str,
)
def test_evaluation(scenes, options):
    assert_same_pixels(scenes, timm.create_transform(**{"input_size": 40} | options))


@pytest.mark.parametrize(
    "options",
    [
        {"interpolation": "random", "vflip": 0.5, "grayscale_prob": 0.3, "color_jitter_prob": 0.5},
        {"train_crop_mode": "rkrc", "gaussian_blur_prob": 0.5},
        {"train_crop_mode": "rkrr", "scale": (1.0, 3.0), "interpolation": "random"},
        {"re_prob": 0.8, "re_mode": "rand", "re_count": 3},
        {"re_prob": 0.8, "re_mode": "pixel", "color_jitter": None},
        {"re_prob": 0.8},
        {"auto_augment": "rand-m9-mstd0.5-inc1", "interpolation": "random"},
        {"auto_augment": "rand-m15-mmax20-n3-p0.9-mstd101"},
        {"auto_augment": "rand-m7-p1.0-t3aw"},
        {"auto_augment": "v0"},
        {"auto_augment": "originalr-mstd2"},
        {"auto_augment": "3a"},
        {"auto_augment": "augmix-m8-w2", "re_prob": 0.5},
        pytest.param(
            {"auto_augment": "augmix-m8-d2-b1", "use_prefetcher": True},
            marks=needs("timm", "1.0.16"),
        ),
    ],
    ids=str,
)
def test_training(scenes, options):
    assert_same_draws(scenes, timm.create_transform(32, is_training=True, **options))


@pytest.mark.parametrize("name", sorted(policies.NAME_TO_OP.keys() - {"GaussianBlurRand"}))
def test_each_operation_at_a_fixed_magnitude(scenes, name, monkeypatch):
    settings = {"interpolation": 2, "translate_const": 20, "img_mean": (9, 99, 199)}
    policy = policies.AutoAugment([[policies.AugmentOp(name, 1, 7, settings)]])
    outcomes = []
    for toss in (0.0, 0.9):  # one of the two signs is the one that was drawn
        monkeypatch.setattr(random, "random", lambda toss=toss: toss)
        try:
            assert_same_pixels(scenes, policy, rows=[4])
            outcomes.append(toss)
        except AssertionError:
            pass
    assert outcomes


def test_what_is_not_known_is_left_to_timm(scenes):
    def changed(change):
        transform = timm.create_transform(32, is_training=True, auto_augment="rand")
        change(*transform.transforms[::2][:2])
        return transform

    for cause, change in {
        "does not know its mode": lambda crop, _: setattr(crop, "mode", "new"),
        "function of its own": lambda _, policy: setattr(policy.ops[0], "aug_fn", lambda x, **_: x),
        "hamming": lambda crop, _: setattr(
            crop, "interpolation", timm.str_to_interp_mode("hamming")
        ),
    }.items():
        with pytest.warns(FilmstripWarning, match=cause):
            assert scenes.batch(changed(change))[0].shape == (4, 3, 32, 32)


def test_only_what_commutes_with_augmix_is_planned_after_it(scenes):
    steps = [
        T.CenterCrop(32),
        policies.augment_and_mix_transform("augmix", {}),
        T.RandomSolarize(99, 1),
    ]
    with pytest.warns(FilmstripWarning, match="RandomSolarize cannot.*after AugMix"):
        assert scenes.batch(T.Compose(steps))[0].max() <= 255 - 99
