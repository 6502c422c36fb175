"""A failure here breaks a user's pickle, or changes their draws. Never write a fixture again."""

import json
import pickle
import shutil

import numpy as np
import pytest

from filmstrip import operations, recipes, transforms
from released import FIRST, HERE, NEWEST, SECOND, draws, libraries, runs
from support.libraries import needs

pytestmark = pytest.mark.filterwarnings("ignore:(.*per sample|skipped):filmstrip.FilmstripWarning")


@pytest.fixture(scope="module")
def pinned_draws():
    return draws.pins()


def pickled_datasets(release):
    """What was pickled, and what it gave next."""
    expected = json.loads((release / "datasets.json").read_text())
    return pickle.loads((release / "datasets.pickle").read_bytes()), expected


def close_to(numbers):
    return pytest.approx(numbers, abs=1e-3)


def test_every_public_transform_recipe_and_warp_has_a_pin(pinned_draws):
    public = {name for name in transforms.__all__ if name != "InterpolationMode"}
    public |= {name for name in recipes.__all__ if callable(getattr(recipes, name))}
    fixed = ("Bias", "Color", "Constant", "Norm", "OOB", "Warp")  # the bases and constant forms
    public |= {f"operations.{name}" for name in operations.__all__ if not name.startswith(fixed)}
    pinned = {key.partition(":")[0] for key in pinned_draws} & draws.PINNED.keys()
    assert not public - pinned, "add them to released/draws.py, and run released/make.py"


@pytest.mark.parametrize("name", libraries.PIPELINES)
def test_another_librarys_pipeline_draws_as_pinned(name):
    with np.load(libraries.pin_of(name)) as pins:
        assert_alike(libraries.observe(name), pins, "")


def assert_draws_as_pinned(name, subject, pinned_draws):
    assert_alike(draws.observe(name, subject), pinned_draws, f"{name}: ")


def assert_alike(observed, pins, prefix):
    for aspect, found in observed.items():
        expected, where = pins[prefix + aspect], prefix + aspect
        if "pixels" in aspect:
            # A level's difference in one decoded pixel can cross the threshold of a step.
            apart = np.abs(found.astype(np.float32) - expected).reshape(len(expected), -1)
            assert (apart > 1).sum(axis=1).max() <= 1, where
        else:
            np.testing.assert_allclose(found, expected, atol=1e-4, err_msg=where)


@pytest.mark.parametrize("name", draws.PINNED)
def test_the_draws_are_the_released_ones(name, pinned_draws):
    assert_draws_as_pinned(name, draws.PINNED[name], pinned_draws)


@pytest.mark.parametrize(
    "path", sorted(HERE.glob("*/transforms.pickle")), ids=lambda p: p.parts[-2]
)
def test_pickled_transforms_draw_the_same(path, pinned_draws):
    for name, subject in pickle.loads(path.read_bytes()).items():
        assert_draws_as_pinned(name, subject, pinned_draws)


@needs("numpy", "1.26.1")
def test_the_first_releases_datasets_and_sampler_give_the_same_samples(monkeypatch):
    monkeypatch.chdir(FIRST)
    (datasets, sampler), expected = pickled_datasets(FIRST)
    assert list(sampler) == expected.pop("sampler")
    for name, numbers in expected.items():
        assert runs.one_pass(datasets[name]) == close_to(numbers), name
    assert datasets["subset"].targets == [1, 0, 1]
    assert datasets["subset"][0][0].shape == (3, 16, 16)


@needs("numpy", "1.26.1")
@pytest.mark.parametrize("release", [SECOND, NEWEST], ids=lambda path: path.name)
def test_later_datasets_and_samplers_give_the_same_samples(release, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for archive in (FIRST / "normal.arrow", SECOND / "format-2.arrow"):
        shutil.copy(archive, tmp_path)
    (datasets, samplers), expected = pickled_datasets(release)
    for name, sampler in samplers.items():
        assert list(sampler) == expected[name], name
    for name, data in datasets.items():
        assert runs.one_pass(data) == close_to(expected[name]), name
