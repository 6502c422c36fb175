"""Plain wrappers are planned. All other code is called, once for each sample."""

import random
from functools import partial

import pytest
import torch
from PIL import ImageOps
from torch import nn

from filmstrip import FilmstripWarning
from filmstrip import transforms as T
from support.libraries import assert_same_pixels

CROP, FLIP, TENSOR = T.CenterCrop(24), T.RandomHorizontalFlip(1), T.PILToTensor()
RANDOM = T.RandomResizedCrop(16)
CALLS = []
count = 0


class Preset:
    def __init__(self, *steps):
        self.transforms = T.Compose(steps)

    def __call__(self, *inputs):
        return self.transforms(*inputs)


class InTurn(nn.Module):
    def __init__(self):
        super().__init__()
        self.steps, self.last = [CROP, FLIP], {"tensor": TENSOR}

    def finish(self, image):
        return self.last["tensor"](image)

    def forward(self, image):
        for step in self.steps:
            image = step(image)
        return self.finish(image)


@pytest.mark.parametrize(
    "wrapper",
    [
        Preset(CROP, Preset(FLIP), TENSOR),
        InTurn(),
        InTurn().finish,
        lambda image, last=TENSOR: last(CROP(image.convert("RGB"))),
        lambda image: T.Compose([T.Resize((9, 20), T.InterpolationMode.BICUBIC), TENSOR])(image),
        T.Compose([T.Grayscale(), T.Lambda(lambda image: image.convert("RGB")), TENSOR]),
    ],
)
def test_a_plain_wrapper_is_planned(scenes, wrapper):
    assert_same_pixels(scenes, wrapper)


def test_a_wrapper_may_take_targets_too(scenes):
    columns, steps = ("mask", "boxes"), (RANDOM, FLIP, TENSOR)
    expected = scenes.batch(T.Compose(steps), columns=columns)
    torch.testing.assert_close(scenes.batch(Preset(*steps), columns=columns), expected)


def nested(image):
    shared = TENSOR(RANDOM(image))
    locals_ = [TENSOR(RANDOM(image)) for _ in range(2)]
    return {"pair": (shared, FLIP(shared)), "again": shared, "local": locals_}


@pytest.mark.parametrize(
    "options",
    [{}, {"collate_fn": torch.utils.data.dataloader.default_collate}, {"dtype": torch.float16}],
)
def test_outputs_keep_their_arrangement_and_share_only_what_the_code_shares(scenes, options):
    views, _ = scenes.batch(nested, **options)
    assert list(views) == ["pair", "again", "local"]
    assert views["pair"][0].equal(views["again"])
    assert views["pair"][1].equal(views["again"].flip(3))
    assert len(torch.stack([views["again"], *views["local"]]).unique(dim=0)) == 3
    assert type(scenes.loader(nested).dataset[0][0]["pair"]) is tuple


def noted(image):
    CALLS.append(image.size)
    return image


def counts(image):
    global count
    count += 1
    CALLS.append(count)
    return CROP(image)


class Reads:
    @property
    def crop(self):
        CALLS.append("read")
        return CROP

    def __call__(self, image):
        return self.crop(image)


class Dynamic:
    def __getattr__(self, name):
        if name != "crop":
            raise AttributeError(name)
        CALLS.append(name)
        return CROP

    __call__ = Reads.__call__


def shares_python(image):
    shared = noted(RANDOM(image))
    return [FLIP(shared), TENSOR(shared)]


@pytest.mark.parametrize(
    "code",
    [
        counts,
        Reads(),
        Dynamic(),
        shares_python,
        lambda image: (CALLS.append(0), CROP(image))[1],
        lambda image: (noted(image), CROP(image))[1],
        lambda image: noted(random.choice([CROP])(image)),
        lambda image: CROP(noted(image) if image.width else image),
        lambda image: [noted(CROP(image)), RANDOM(image)],
        partial(lambda step, image: step(noted(image)), CROP),
        Preset(CROP, noted),
    ],
)
def test_other_code_is_called_once_for_each_sample(scenes, code):
    CALLS.clear()
    with pytest.warns(FilmstripWarning, match="cannot be planned"):
        scenes.batch(code)
    assert len(CALLS) == 4


def test_what_follows_a_list_is_given_the_list(scenes):
    transform = T.Compose([lambda image: [TENSOR(CROP(image))] * 2, torch.stack])
    with pytest.warns(FilmstripWarning):
        assert scenes.batch(transform)[0].shape == (4, 2, 3, 24, 24)


def test_a_wrapper_that_calls_itself_is_left_alone(scenes):
    def endless(image):
        return endless(CROP(image))

    with pytest.warns(FilmstripWarning), pytest.raises(RecursionError):
        scenes.batch(endless)


def my_blur(image):
    return ImageOps.mirror(image)


def test_the_warning_names_the_one_step(scenes):
    with pytest.warns(FilmstripWarning, match="^my_blur cannot be planned.*as late as you can"):
        scenes.batch(Preset(CROP, T.RandomApply([FLIP, my_blur]), TENSOR))


def test_a_changed_attribute_is_followed(scenes):
    crop = T.CenterCrop(24)
    loader = scenes.loader(Preset(crop, TENSOR))
    for side in (24, 10):
        crop.size = side
        assert next(iter(loader))[0].shape[-1] == loader.dataset[0][0].shape[-1] == side
