"""Archives that releases wrote. Every later release must open them; never rebuild them."""

import numpy as np
import pytest

import filmstrip
from filmstrip._archive import Archive
from filmstrip._archive.verify import find_damage
from released import FIRST, SECOND
from support.rich import OBJECTS, objects, rich_sample


def test_format_1_opens_to_the_same_pixels_and_columns(device):
    path = FIRST / "format-1.arrow"
    assert find_damage(Archive(path)) == []
    columns = ("mask", "name", "label", "captions", "boxes", "box_classes", "source_width")
    data = filmstrip.Dataset(path, columns=columns)
    assert data.classes == ["cat", "dog"]
    (samples,) = filmstrip.DataLoader(data, batch_size=4, collate_fn=list, device=device)
    assert [[v.tolist() if hasattr(v, "tolist") else v for v in s[2:]] for s in samples] == [
        ["cat/tall.png", 0, ["scene 1"], [[0, 0, 16.5, 131]], [2], 33],
        ["cat/wide.png", 0, ["scene 0"], [[0, 0, 100, 40]], [1], 200],
        ["dog/dot.png", 1, ["scene 2"], [[0, 0, 0.5, 1]], [1], 1],
        ["dog/grid.png", 1, ["scene 3"], [[0, 0, 80, 160]], [2], 170],
    ]
    assert samples[1][1].cpu().tolist() == [[x // 16 * 100 for x in range(200)]] * 40
    with np.load(FIRST / "format-1.npz") as pixels:
        for (image, *_), expected in zip(samples, pixels.values(), strict=True):
            difference = np.abs(image.permute(1, 2, 0).cpu().int().numpy() - expected)
            assert difference.max() <= 1  # kernels may round an exact half either way
            assert difference.mean() < 1e-3


@pytest.mark.parametrize("effort", ["normal", "fast"])
def test_an_archive_opens_to_the_same_pixels_and_columns(effort, device):
    path = FIRST / f"{effort}.arrow"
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
    path, names = SECOND / "format-2.arrow", ("depth", "parts", "pose", *OBJECTS)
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
