"""No damaged archive may crash, hang, or give a wrong image or label without a word."""

import os
import shutil
import warnings

import numpy as np
import pyarrow as pa
import pytest
import torch
from PIL import Image
from pyarrow.feather import read_table
from typer.testing import CliRunner

import filmstrip
from filmstrip import transforms as T
from filmstrip._archive import Archive, write_archive
from filmstrip._archive.verify import find_damage
from filmstrip._cli import app
from support.archives import build, labels_of, write_annotations, write_class_folder
from support.building import picture
from support.decoders import tiles_of

CROP = T.CenterCrop(64)


@pytest.fixture(scope="module")
def small(tmp_path_factory):
    """So small that much of it is offsets, labels, metadata and footer. It has both codecs."""
    folder = tmp_path_factory.mktemp("small")
    images = write_class_folder(folder / "images", 4)
    for path in sorted(images.glob("*/*"))[:2]:
        picture(0, Image.open(path).size).quantize(4).save(path)
    annotations = write_annotations(images, folder)
    for name, rows, coding in (("a", [0, 1], {"lossless": True}), ("b", [2, 3], {"qp": 36})):
        whole = build(images, folder / f"whole-{name}.arrow", **coding, **annotations)
        filmstrip.edit(whole, folder / f"{name}.arrow", keep=rows)
    filmstrip.merge([folder / "a.arrow", folder / "b.arrow"], folder / "small.arrow")
    return folder / "small.arrow"


def everything(path):
    columns = ("label", "name", "mask", "boxes", "box_classes", "homography")
    data = filmstrip.Dataset(path, columns=columns)
    loader = filmstrip.DataLoader(data, batch_size=4, collate_fn=list, threads=1, device="cpu")
    samples = [[np.asarray(value).tobytes() for value in item] for item in next(iter(loader))]
    return samples, data.classes


def verdict(path):
    try:
        return find_damage(Archive(path))
    except filmstrip.ArchiveError as error:
        return [error]


def outcome(path):
    try:
        return everything(path)
    except filmstrip.Error as error:
        return str(error)


@pytest.mark.parametrize("flips", [200, pytest.param(2000, marks=pytest.mark.slow)])
def test_any_flipped_byte_is_harmless_or_named_and_verify_finds_it(small, tmp_path, flips):
    good, path, rng = small.read_bytes(), tmp_path / "flipped.arrow", np.random.default_rng(0)
    expected, archive = everything(small), Archive(small)
    assert verdict(small) == []
    owners = {}
    for row, name in enumerate(archive.column("name").to_pylist()):
        for blob in (b"".join(tiles_of(archive, row)), archive.blob("mask", row)):
            owners |= dict.fromkeys(range(good.index(blob), good.index(blob) + len(blob)), name)

    harmless = 0
    for at in rng.choice(len(good), flips, replace=False):
        damaged = bytearray(good)
        damaged[at] ^= rng.choice([1 << rng.integers(8), rng.integers(1, 256)])
        path.write_bytes(damaged)
        result, found = outcome(path), verdict(path)
        assert found, f"verify missed byte {at}"
        harmless += result == expected
        if result != expected or at in owners:
            for message in (result, str(found[0])):
                assert str(path) in message, f"byte {at}"
                assert owners.get(at, "") in message, f"byte {at}"
    assert 0 < harmless < flips / 2


@pytest.mark.parametrize("coding", [{"qp": 22}, {"lossless": True}], ids=["H.265", "lossless"])
@pytest.mark.parametrize(("tile", "harmed", "spared"), [(0, 1024, 64), (-1, 64, 1024)])
def test_damage_to_one_level_is_found_and_spares_the_others(tmp_path, coding, tile, harmed, spared):
    path = build([picture(0, (1024, 1024))], tmp_path / "levels.arrow", **coding)
    data, archive = bytearray(path.read_bytes()), Archive(path)
    offset, length = archive.extent("tiles", 0)
    data[offset + tile % length] ^= 1
    path.write_bytes(data)
    assert "image 0" in str(*verdict(path))
    assert filmstrip.Dataset(path, T.Resize(spared))[0][0].size == (spared, spared)
    with pytest.raises(filmstrip.ArchiveError, match=r"image 0.*checksum"):
        filmstrip.Dataset(path, T.Resize(harmed))[0]


@pytest.mark.parametrize(("column", "value"), [("codec", 2), ("levels", 0), ("levels", 2)])
def test_an_impossible_codec_or_count_of_levels_is_refused(archive, tmp_path, column, value):
    table, name = read_table(archive), f"tiles.{column}"
    wrong = pa.repeat(pa.scalar(value, pa.uint8()), len(table))
    table = table.set_column(table.schema.get_field_index(name), name, wrong)
    path = tmp_path / "wrong.arrow"
    write_archive(path, Archive(archive).header, table.schema, lambda _: table.to_batches())
    assert verdict(path)
    with pytest.raises(filmstrip.ArchiveError, match="is damaged"):
        filmstrip.Dataset(path)[0]


def test_any_truncation_is_named(small, tmp_path):
    good, path = small.read_bytes(), tmp_path / "short.arrow"
    lengths = np.random.default_rng(0).choice(len(good), 185, replace=False)
    for length in (*lengths, *range(1, 10), *range(len(good) - 6, len(good))):
        path.write_bytes(good[:length])
        assert f"{path} is truncated" in outcome(path)
        assert verdict(path)


@pytest.fixture
def spoilt(archive, tmp_path):
    """Images 5 and 17 each have a bad byte in their first tile."""
    data = bytearray(archive.read_bytes())
    for row in (5, 17):
        data[data.index(tiles_of(Archive(archive), row)[0]) + 20] ^= 1
    (tmp_path / "spoilt.arrow").write_bytes(data)
    return tmp_path / "spoilt.arrow"


def test_verify_lists_each_damaged_image_and_fails(archive, spoilt):
    intact = CliRunner().invoke(app, ["verify", str(archive)])
    assert (intact.exit_code, intact.stdout) == (0, f"{archive} is intact: 24 images\n")
    result = CliRunner().invoke(app, ["verify", str(spoilt), str(archive)])
    assert result.exit_code == 1
    first, second, third = result.stdout.splitlines()
    assert first.startswith(f"image 5 (class0/020.png) of {spoilt} is damaged")
    assert second.startswith("image 17 ")
    assert "intact" in third


def test_damage_is_raised_at_its_own_batch_and_the_pass_can_go_on(spoilt, device):
    data = filmstrip.Dataset(spoilt, T.Resize((32, 32)), columns=["index"])
    batches, seen = iter(filmstrip.DataLoader(data, batch_size=4, device=device, cache="1MB")), []
    for _ in range(6):
        try:
            seen.append(next(batches)[1][0].item())
        except filmstrip.ArchiveError as error:
            seen.append(str(error).split(" (")[0])
    assert seen == [0, "image 5", 8, 12, "image 17", 20]
    with pytest.raises(filmstrip.ArchiveError, match="image 5"):
        data[5]


def skipping_pass(data, **options):
    loader = filmstrip.DataLoader(data, batch_size=4, on_error="skip", seed=1, **options)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        images, labels, indices = map(torch.cat, zip(*loader, strict=True))
    assert labels_of(images) == labels.tolist()
    skips = {str(each.message) for each in caught if "skipped" in str(each.message)}
    assert {text.split(" (")[0] for text in skips} == {"skipped: image 5", "skipped: image 17"}
    assert loader.stats()["skipped"] >= 2
    return indices.tolist()


def unplanned(image):
    return image


@pytest.mark.parametrize(
    "extra", [[], [T.RandomErasing(p=0)], [unplanned]], ids=["warp", "steps", "python"]
)
def test_skipping_replaces_repeatably_and_visibly(spoilt, device, extra):
    transform = T.Compose([T.Resize((32, 32)), T.PILToTensor(), *extra])
    data = filmstrip.Dataset(spoilt, transform, columns=["label", "index"])
    indices = skipping_pass(data, device=device, threads=1)
    assert [at for at, index in enumerate(indices) if at != index] == [5, 17]
    assert not {5, 17} & set(indices)
    assert skipping_pass(data, device=device, threads=2, cache="1GB") == indices


def test_skipping_drops_under_an_exact_sampler(spoilt, device):
    data = filmstrip.Dataset(spoilt, T.Resize((32, 32)), columns=["label", "index"])
    sampler = filmstrip.Sampler(data, shuffle=False, pad=False)
    assert skipping_pass(data, sampler=sampler, device=device) == sorted(set(range(24)) - {5, 17})
    alone = data.subset([5, 6])
    loader = filmstrip.DataLoader(
        alone, sampler=filmstrip.Sampler(alone, pad=False), on_error="skip"
    )
    with pytest.warns(filmstrip.FilmstripWarning, match="image 5"):
        assert [index.item() for _, _, index in loader] == [6]


def test_skipping_brings_in_no_image_that_the_sampler_holds_out(spoilt):
    data = filmstrip.Dataset(spoilt, T.Resize((32, 32)), columns=["label", "index"])
    assert set(skipping_pass(data, sampler=[4, 5, 6, 17] * 5)) == {4, 6}


def test_skipping_gives_up_when_nothing_is_left(spoilt):
    data = filmstrip.Dataset(spoilt, CROP).subset([5, 17])
    with pytest.raises(filmstrip.ArchiveError, match="is damaged"):
        list(filmstrip.DataLoader(data, on_error="skip"))


@pytest.mark.parametrize("change", ["delete", "replace", "truncate", "overwrite"])
def test_an_archive_that_changes_while_it_is_read(archive, small, tmp_path, change):
    path = shutil.copy(archive, tmp_path / "changing.arrow")
    data = filmstrip.Dataset(path, CROP)
    batches = iter(filmstrip.DataLoader(data, batch_size=2, multibuffering=1))
    next(batches)
    if change == "delete":
        os.unlink(path)
    elif change == "replace":
        os.replace(shutil.copy(small, tmp_path / "other"), path)
    elif change == "truncate":
        os.truncate(path, 100)
    else:
        path.write_bytes(archive.read_bytes()[::-1])

    if change in ("delete", "replace"):
        images, labels = map(torch.cat, zip(*batches, strict=True))
        assert labels_of(images) == labels.tolist() == data.targets[2:]
        assert data.samples[0][0].endswith("000.png")  # a column that was not yet read
    else:
        with pytest.raises(filmstrip.ArchiveError, match=f"image 2 of {path} is damaged"):
            next(batches)
