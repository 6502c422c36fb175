"""Archives that releases wrote. Every later release must open them; never rebuild them."""

import numpy as np
import pytest
from pyarrow.feather import read_table

import filmstrip
from filmstrip import transforms as T
from filmstrip._archive import FORMAT_VERSION, Archive
from filmstrip._archive.decode import decode_image
from filmstrip._archive.verify import find_damage
from released import FIRST, HERE, NEWEST, SECOND, archives
from support.archives import build, scene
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


def test_format_3_opens_to_the_same_pixels_and_columns():
    archive = Archive(path := NEWEST / "format-3.arrow")
    assert find_damage(archive) == []
    coding = [
        archive.array(name).tolist() for name in ("tiles.codec", "tiles.levels", "transposed")
    ]
    assert coding == [[0, 0, 1, 1], [2, 1, 2, 1], [False, True, False, False]]
    with np.load(path.with_suffix(".npz")) as pinned:
        for name, pixels in archives.observe(path).items():
            assert np.abs(pixels.astype(int) - pinned[name]).max() <= 1, name
    for number, (size, kind) in enumerate(archives.SOURCES):
        expected = archives.columns(number, size)
        image, *values = filmstrip.Dataset(path, columns=list(expected))[number]
        for (name, wanted), value in zip(expected.items(), values, strict=True):
            assert np.array_equal(value, wanted), name
        if kind == "PNG":
            assert np.array_equal(image, archives.picture(number, size))


def test_masks_of_black_and_white_are_not_padded_with_white():
    data = filmstrip.Dataset(SECOND / "binary-masks.arrow", T.Pad(1), columns=["mask"])
    assert [mask.unique().tolist() for _, mask in data] == [[-1, 0], [-1, 0, 255], [-1, 0, 255]]


def pixels_of(path):
    archive = Archive(path)
    return [decode_image(archive, row).tobytes() for row in range(len(archive))]


@pytest.mark.parametrize("path", [FIRST / "fast.arrow", *sorted(HERE.glob("*/format-?.arrow"))])
def test_an_edited_or_merged_copy_is_whole_and_of_the_newest_format(path, tmp_path):
    filmstrip.edit(path, edited := tmp_path / "edited.arrow", keep=[1, 0], progress=False)
    filmstrip.merge([path, edited], merged := tmp_path / "merged.arrow", progress=False)
    old, new = read_table(path), read_table(merged)
    rows = [*range(len(old)), 1, 0]
    assert new.select(old.column_names).to_pylist() == old.take(rows).to_pylist()
    assert pixels_of(merged) == [pixels_of(path)[row] for row in rows]
    assert Archive(merged).columns == Archive(path).columns
    assert new.schema.metadata[b"filmstrip.version"] == b"%d" % FORMAT_VERSION
    assert find_damage(Archive(merged)) == []


@pytest.fixture
def bare(tmp_path):
    """A released archive without its annotations, so that a plain one can join it."""

    def make(name):
        drop = ["mask", "boxes", "box_classes", "weight", "count", "kept", "note"]
        filmstrip.edit(FIRST / name, tmp_path / name, drop=drop, progress=False)
        return tmp_path / name

    return make


@pytest.mark.parametrize("coding", [{"qp": 30}, {"effort": "fast"}, {"lossless": True}])
@pytest.mark.parametrize("order", [1, -1], ids=["old first", "new first"])
def test_a_new_archive_merges_with_a_released_one(bare, tmp_path, coding, order, device):
    new = build([(scene(600, 520), "cat")], tmp_path / "new.arrow", tile_height=64, **coding)
    paths = [bare("normal.arrow"), new][::order]
    filmstrip.merge(paths, merged := tmp_path / "merged.arrow", progress=False)
    (samples,) = filmstrip.DataLoader(
        filmstrip.Dataset(merged), batch_size=5, collate_fn=list, device=device
    )
    apart = [image for path in paths for image, _ in filmstrip.Dataset(path)]
    for (image, _), expected in zip(samples, apart, strict=True):
        assert np.abs(image.permute(1, 2, 0).cpu().int().numpy() - expected).max() <= 1


@pytest.mark.parametrize(
    ("name", "advice"),
    [
        ("normal.arrow", r"new.arrow has tiles of 256x32.*--tile-width 512 --tile-height 64"),
        ("fast.arrow", r"fast.arrow has .*--effort fast\. Build it again"),
    ],
)
def test_archives_that_cannot_merge_get_the_options_to_use(bare, tmp_path, name, advice):
    new = build([(scene(60, 50), "cat")], tmp_path / "new.arrow")
    with pytest.raises(filmstrip.BuildError, match=advice):
        filmstrip.merge([bare(name), new], tmp_path / "merged.arrow")
