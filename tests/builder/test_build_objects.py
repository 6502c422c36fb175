"""Datasets and iterables from Python."""

import numpy as np
import pytest
import torch

import filmstrip
from support.building import encoded, picture


def test_every_form_of_image_gives_the_same_tiles(build, tmp_path):
    image = picture(0)
    array = np.array(image)
    tensor = torch.from_numpy(array).permute(2, 0, 1)
    image.save(tmp_path / "a.png")
    forms = [image, array, array / 255, tensor, tensor / 255, encoded(image), tmp_path / "a.png"]
    built = build(forms)
    assert len(set(built["tiles"])) == 1
    assert built.shows([0] * len(forms))


def test_a_generator_may_reuse_its_buffer(build):
    def samples():
        buffer = np.empty((30, 40, 3), np.uint8)
        for seed in range(5):
            buffer[:] = picture(seed)
            yield buffer, torch.tensor(seed % 2)

    built = build(samples())
    assert (built["label"], built.classes) == ([0, 1, 0, 1, 0], ["0", "1"])
    assert built.shows(range(5))


def test_an_image_folder_gives_the_archive_of_its_folder(build, folder):
    datasets = pytest.importorskip("torchvision.datasets")
    assert build(datasets.ImageFolder(folder)).bytes == build(folder).bytes


def test_an_iterable_dataset_is_iterated(build):
    class Stream(torch.utils.data.IterableDataset):
        def __len__(self):
            return 2

        def __iter__(self):
            return iter([(picture(0), "b"), (picture(1), "a")])

    assert build(Stream())["label"] == [1, 0]


def test_dicts_keep_their_other_keys_with_widened_types(build):
    extras = [{}, {"age": None}, {"age": 3}, {"age": np.int8(4)}, {"age": 4.5, "at": np.ones(2)}]
    built = build([{"image": picture(0), "name": f"n{n}", **e} for n, e in enumerate(extras)])
    assert (built["age"], built["at"]) == ([None, None, 3, 4, 4.5], [None] * 4 + [[1, 1]])
    assert built["name"][-1] == "n4"


@pytest.mark.parametrize(
    ("source", "message"),
    [
        (7, "source must be a path"),
        ([], "no images"),
        ([7], "sample 0 is 7"),
        ([(picture(0), 1, 2)], "3 values"),
        ([(picture(0), [1, 2])], r"label \[1, 2\]"),
        ([(picture(0), -5)], "label -5"),
        ([(picture(0), 1), (picture(0), "a")], "all names or all integers"),
        ([np.full((8, 8, 3), -2.0)], "from 0 to 1"),
        ([np.zeros((8, 8, 8), np.uint8)], r"shape is \(8, 8, 8\)"),
        ([{"image": picture(0), "x": x} for x in (1, 2, "three")], "column"),
    ],
)
def test_a_faulty_sample_names_the_cause(build, source, message):
    with pytest.raises(filmstrip.Error, match=message):
        build(source)
