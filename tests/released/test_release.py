"""A failure here breaks a user's archive, checkpoint or pickle. Never write a fixture again."""

import json
import pickle

import numpy as np
import pytest

import filmstrip
from filmstrip import operations, recipes, transforms
from filmstrip._archive import Archive
from filmstrip._archive.verify import find_damage
from released import FIXTURES, LATER, draws, libraries, runs
from support.rich import OBJECTS, objects, rich_sample

pytestmark = pytest.mark.filterwarnings("ignore:(.*per sample|skipped):filmstrip.FilmstripWarning")


@pytest.fixture(scope="module")
def pinned_draws():
    return draws.pins()


def read_json(name):
    return json.loads((FIXTURES / name).read_text())


def read_pickle(name):
    return pickle.loads((FIXTURES / name).read_bytes())


def close_to(numbers):
    return pytest.approx(numbers, abs=1e-3)


@pytest.mark.parametrize("effort", ["normal", "fast"])
def test_an_archive_opens_to_the_same_pixels_and_columns(effort, device):
    path = FIXTURES / f"{effort}.arrow"
    assert find_damage(Archive(path)) == []
    columns = ("mask", "label", "weight", "count", "kept", "note", "boxes", "box_classes")
    data = filmstrip.Dataset(path, columns=columns)
    assert data.classes == ["cat", "dog"]
    (samples,) = filmstrip.DataLoader(data, batch_size=4, collate_fn=list, device=device)
    assert [[v.tolist() if hasattr(v, "tolist") else v for v in s[2:]] for s in samples] == [
        [0, 0.0, 270, True, "é 0", [[0, 16.5, 135, 49.5]], [4]],
        [0, 0.25, 40, True, "é 1", [[0, 17.5, 20, 52.5]], [4]],
        [1, 0.5, 33, False, "é 2", [[0, 4.25, 16.5, 12.75]], [4]],
        [1, 0.75, 1, False, "é 3", [[0, 0.25, 0.5, 0.75]], [4]],
    ]
    with np.load(path.with_suffix(".npz")) as pixels:
        for (image, mask, *_), expected in zip(samples, pixels.values(), strict=True):
            y, x = np.indices(expected.shape[:2])
            assert np.array_equal(mask.cpu(), y // 8 + x // 8 * 300)
            difference = np.abs(image.permute(1, 2, 0).cpu().int().numpy() - expected)
            assert difference.max() <= 1  # kernels may round an exact half either way
            assert difference.mean() < 1e-3


def test_format_2_opens_to_the_same_images_maps_and_objects():
    path, names = LATER / "format-2.arrow", ("depth", "parts", "pose", *OBJECTS)
    assert find_damage(Archive(path)) == []
    with np.load(path.with_suffix(".npz")) as targets:
        items = zip(
            filmstrip.Dataset(path, columns=("target", *names)), targets.values(), strict=True
        )
        for number, ((_, target, *values), pixels) in enumerate(items):
            assert np.abs(np.asarray(target, int) - pixels).max() <= 1
            expected = rich_sample(number, (20, 12)) | objects(number)
            for name, value in zip(names, values, strict=True):
                assert np.array_equal(value, expected[name]), name


def test_every_public_transform_recipe_and_warp_has_a_pin(pinned_draws):
    public = {name for name in transforms.__all__ if name != "InterpolationMode"}
    public |= {name for name in recipes.__all__ if callable(getattr(recipes, name))}
    fixed = ("Bias", "Color", "Constant", "Norm", "OOB", "Warp")  # the bases and constant forms
    public |= {f"operations.{name}" for name in operations.__all__ if not name.startswith(fixed)}
    pinned = {key.partition(":")[0] for key in pinned_draws} & draws.PINNED.keys()
    assert not public - pinned, "add them to released/draws.py, and run released/make.py"


@pytest.mark.parametrize("name", libraries.PIPELINES)
def test_another_librarys_pipeline_draws_as_pinned(name):
    with np.load(LATER / "libraries" / f"{name.replace(' ', '-')}.npz") as pins:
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


def test_pickled_transforms_draw_the_same(pinned_draws):
    for path in (FIXTURES / "transforms.pickle", *LATER.glob("draws/*.pickle")):
        for name, subject in pickle.loads(path.read_bytes()).items():
            assert_draws_as_pinned(name, subject, pinned_draws)


def test_pickled_datasets_and_samplers_give_the_same_samples(monkeypatch):
    monkeypatch.chdir(FIXTURES)
    (datasets, sampler), expected = read_pickle("datasets.pickle"), read_json("datasets.json")
    assert list(sampler) == expected.pop("sampler")
    for name, numbers in expected.items():
        assert runs.one_pass(datasets[name]) == close_to(numbers), name
    assert datasets["subset"].targets == [1, 0, 1]
    assert datasets["subset"][0][0].shape == (3, 16, 16)


@pytest.mark.parametrize("name", runs.LOADERS)
def test_a_saved_state_resumes_to_the_same_order_and_draws(name, tmp_path):
    pins = runs.pins()[name]
    (inside, rest), (at_the_end, following) = pins["inside"], pins["at the end"]
    loader = runs.make_loader(name, tmp_path)
    loader.load_state_dict(inside)
    assert runs.numbers_in(list(loader)) == close_to(rest)
    assert loader.state_dict() == at_the_end

    loader = runs.make_loader(name, tmp_path)
    loader.load_state_dict(at_the_end)
    assert runs.numbers_in(next(iter(loader))) == close_to(following)
