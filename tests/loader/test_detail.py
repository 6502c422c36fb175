"""An archive built with `--size` warns of each transform that would need its files."""

import warnings

import pytest
from torch.utils.data import Subset
from torchvision import transforms as V

import filmstrip
from support.archives import build, scene
from support.training import loader_of

NEEDS_THE_FILES = {
    "a resize before a small crop": ([V.Resize(128), V.CenterCrop(32)], "enlarges"),
    "a large random crop": ([V.RandomResizedCrop(128)], "enlarges"),
    "a patch": ([V.CenterCrop(32)], "counts in pixels"),
    "a crop that only the file has room for": ([V.CenterCrop(100)], "counts in pixels"),
    "Python code": ([lambda image: image.resize((32, 32))], "Python code gets"),
}
NEEDS_NO_MORE = {
    "nothing": [],
    "evaluation": [V.Resize(64), V.CenterCrop(56)],
    "training": [V.RandomResizedCrop(32), V.RandomHorizontalFlip(), V.RandomRotation(20)],
    "Python code after a resize": [V.Resize((32, 32)), lambda image: image.resize((64, 64))],
}


class Wrapper(Subset):
    def __getitem__(self, index):
        return self.dataset[index]

    __getitems__ = None


@pytest.fixture(scope="module")
def archives(tmp_path_factory):
    """By `size`: two images of 192x128."""
    folder, images = tmp_path_factory.mktemp("detail"), [scene(192, 128, n) for n in range(2)]
    return {size: build(images, folder / f"{size}.arrow", size=size) for size in (0, 64, 128)}


def told(data, **options):
    with warnings.catch_warnings(record=True) as seen:
        warnings.simplefilter("always")
        loader = loader_of(data, 1, **options)
        list(loader), list(loader)
    return [str(each.message) for each in seen if "--size" in str(each.message)]


@pytest.mark.parametrize("name", NEEDS_THE_FILES)
def test_only_shrunk_images_get_the_warning_and_only_once(archives, name):
    steps, cause = NEEDS_THE_FILES[name]
    (message,) = told(filmstrip.Dataset(archives[64], V.Compose(steps)))
    assert "--size 64" in message
    assert cause in message
    for size in (0, 128):
        assert told(filmstrip.Dataset(archives[size], V.Compose(steps))) == []


@pytest.mark.parametrize("name", NEEDS_NO_MORE)
def test_a_transform_that_the_stored_size_serves_gets_none(archives, name):
    assert told(filmstrip.Dataset(archives[64], V.Compose(NEEDS_NO_MORE[name]))) == []


@pytest.mark.forks
def test_code_in_a_wrapper_or_a_worker_is_warned_of_in_the_training_process(archives):
    assert "Python code" in told(Wrapper(filmstrip.Dataset(archives[64]), range(2)))[0]
    data = filmstrip.Dataset(archives[64], lambda image: image.resize((8, 8)))
    assert "Python code" in told(data, num_workers=1)[0]


def test_indexing_warns_too(archives):
    with pytest.warns(filmstrip.FilmstripWarning, match="--size 64.*enlarges"):
        filmstrip.Dataset(archives[64], V.Resize(128))[0]


def test_an_operation_of_the_users_is_called_for_its_samples_alone(archives):
    def warp(index, in_shape, out_shape, rng):
        calls.append((index, in_shape))
        return 1, 0, 0, 0, 1, 0, 0, 0, 1

    calls = []
    assert "Python code" in told(filmstrip.Dataset(archives[64]), shape=8, warp_transform=warp)[0]
    assert calls == [(0, (96, 64)), (1, (96, 64))] * 2
