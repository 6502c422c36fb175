"""Datasets and iterables from Python."""

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import torch
from PIL import Image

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


def test_pixels_come_before_the_path_that_they_were_read_from(build, tmp_path):
    picture(1).save(path := str(tmp_path / "original.png"))
    built = build([{"path": path, "image": picture(0)}])
    assert (built.shows([0]), built["path"]) == (True, [path])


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


def test_lists_of_one_length_are_a_tensor(build):
    rows = [{"one": [n, 0.5], "ragged": [1] * (1 + n // 4), "holes": [n or None]} for n in range(5)]
    built = build([{"image": picture(0), **row} for row in rows])
    data = filmstrip.Dataset(built.path, columns=("one", "ragged", "holes"))
    _, one, ragged, holes = next(iter(filmstrip.DataLoader(data, batch_size=5, device="cpu")))
    assert one.tolist() == [row["one"] for row in rows]
    assert (ragged, holes) == ([row["ragged"] for row in rows], [row["holes"] for row in rows])


IDS = np.arange(30 * 40).reshape(30, 40) % 300
BOXES = {"boxes": [[1, 2, 11, 22]], "box_classes": [4]}


def test_every_form_of_mask_keeps_its_ids(build, tmp_path):
    image = Image.fromarray(IDS.astype(np.uint16))
    image.save(tmp_path / "mask.png")
    np.save(tmp_path / "mask.npy", IDS)
    forms = [
        IDS,
        torch.tensor(IDS)[None],
        IDS.tolist(),
        image,
        encoded(image),
        tmp_path / "mask.png",
        tmp_path / "mask.npy",
    ]
    built = build(iter([{"image": picture(0), "mask": mask} for mask in (*forms, IDS > 9)]))
    assert [mask.tolist() for mask in built.masks] == [IDS.tolist()] * 7 + [(IDS > 9).tolist()]
    assert built.archive.header.settings["size"] == 0
    assert build([{"image": picture(0), "mask": True}])["user_mask"] == [True]


def test_boxes_of_samples(build):
    tv_tensors = pytest.importorskip("torchvision.tv_tensors")
    centred = tv_tensors.BoundingBoxes([[6, 12, 10, 20]], format="CXCYWH", canvas_size=(30, 40))
    extras = [BOXES, {"boxes": centred}, {"boxes": [], "box_classes": []}, {}]
    built = build([{"image": picture(0), **extra} for extra in extras], size=15)
    assert built["boxes"] == [[[0.5, 1, 5.5, 11]]] * 2 + [[], []]
    assert built["box_classes"] == [[4], [-1], [], []]


def test_masks_and_boxes_of_parquet_rows(build, tmp_path):
    mask = {"bytes": encoded(Image.fromarray(IDS.astype(np.uint16))), "path": None}
    rows = [{"photo": encoded(picture(0)), "mask": each, **BOXES} for each in (None, mask)]
    pq.write_table(pa.Table.from_pylist(rows), path := tmp_path / "a.parquet")
    with pytest.raises(filmstrip.BuildError, match=r"a/0 .* has no mask"):
        build(path)
    built = build(path, on_error="skip")
    assert np.array_equal(built.masks, [IDS])
    assert (built["boxes"], built["box_classes"]) == ([BOXES["boxes"]], [[4]])
    assert not [name for name in built.table.column_names if name.startswith("user_")]


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ([picture(0), {"image": picture(0), "mask": IDS}], "the same keys"),
        ([{"image": picture(0), "mask": IDS}, picture(0)], "has no mask"),
        ([{"image": picture(0), "boxes": [[9, 9, 2, 2]]}], "not left, top, right, bottom"),
        ([{"image": picture(0), **BOXES, "box_classes": [1, 2]}], "each box needs"),
        (7, "source must be a path"),
        ([], "no images"),
        ([7], "sample 0 is 7"),
        ([(picture(0), 1, 2)], "3 values"),
        ([(picture(0), [1, 2]), (picture(0), [3])], "2 numbers.*multi_label"),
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
