"""Archives that releases wrote. Every later release must open them; never rebuild them."""

from pathlib import Path

import numpy as np

import filmstrip
from filmstrip._archive import Archive
from filmstrip._archive.verify import find_damage

RELEASED = Path(__file__).with_name("released")


def test_format_1_opens_to_the_same_pixels_and_columns(device):
    path = RELEASED / "format-1.arrow"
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
    with np.load(RELEASED / "format-1.npz") as pixels:
        for (image, *_), expected in zip(samples, pixels.values(), strict=True):
            difference = np.abs(image.permute(1, 2, 0).cpu().int().numpy() - expected)
            assert difference.max() <= 1  # kernels may round an exact half either way
            assert difference.mean() < 1e-3
