"""Several views of one decode."""

import pytest
from PIL import ImageOps

import filmstrip
from filmstrip import transforms as T
from support.scenes import as_tensor

per_sample = pytest.mark.filterwarnings("ignore::filmstrip.FilmstripWarning")
SAME = T.Identity()
CROP = T.RandomResizedCrop(24)


@per_sample
@pytest.mark.parametrize("first", [SAME, lambda image: image.copy()], ids=["planned", "in Python"])
def test_steps_before_are_shared_and_steps_after_are_drawn_for_each(scenes, first):
    shared = [first, CROP, T.ColorJitter(0.5, 0.5), T.GaussianNoise()]
    views = T.MultiView([SAME, T.RandomHorizontalFlip(1), SAME])
    images, _ = scenes.batch(T.Compose([*shared, views, T.ToTensor()]))
    assert isinstance(images, list)
    assert images[0].equal(images[2])
    assert images[0].equal(images[1].flip(3))
    images, _ = scenes.batch(T.Compose([*shared, views, CROP, T.ToTensor()]))
    assert not images[0].equal(images[2])


def test_one_transform_given_twice_draws_twice(scenes):
    (first, second), _ = scenes.batch(T.MultiView([CROP, CROP]))
    assert not any(a.equal(b) for a, b in zip(first, second, strict=True))


def test_nested_views_make_one_list(scenes):
    inner = T.Compose([T.Resize((8, 8)), T.MultiView([SAME, T.Pad(1)])])
    transform = T.MultiView([CROP, inner])
    images, _ = scenes.batch(transform)
    assert [view.shape[-1] for view in images] == [24, 8, 10]
    assert [view.width for view in transform(scenes.images[0])] == [24, 8, 10]


@per_sample
def test_python_code_in_one_view_leaves_the_others_planned(scenes):
    views = T.MultiView([SAME, T.Compose([T.CenterCrop(30), ImageOps.invert])])
    (whole, negative), _ = scenes.batch(T.Compose([views, T.PILToTensor()]))
    assert whole[0].equal(as_tensor(scenes.images[0]))
    assert negative.equal(255 - whole[:, :, 21:51, 33:63])


def test_an_item_is_a_list_of_pil_images(scenes):
    views, _ = filmstrip.Dataset(scenes.path, T.MultiView([CROP, T.Grayscale()]))[0]
    assert [(view.mode, view.size) for view in views] == [("RGB", (24, 24)), ("L", (96, 72))]
