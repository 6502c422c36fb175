"""Further images, lossless maps and vectors, from the sources to the batch."""

import io
import json
import tarfile

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import torch
from PIL import Image, ImageOps

import filmstrip
from filmstrip import ArchiveError, ArgumentError, BuildError, DataLoader, Dataset
from filmstrip import transforms as T
from filmstrip._archive import Archive
from filmstrip._archive.verify import find_damage
from filmstrip._cli.reading import _facts
from filmstrip._cli.sheet import save_sheet
from support.archives import build
from support.rich import FURTHER, rich_sample
from support.scenes import as_tensor, levels_apart

SAMPLES = [rich_sample(number) for number in range(4)]
COLUMNS = ("target", "twin", "depth", "parts")
per_sample = pytest.mark.filterwarnings("ignore:.*cannot be planned")


@pytest.fixture(scope="module")
def rich(tmp_path_factory):
    return build(SAMPLES, tmp_path_factory.mktemp("rich") / "rich.arrow", qp=10, **FURTHER)


def batch(path, transform=None, columns=COLUMNS, **options):
    options = {"batch_size": 4, "device": "cpu", "seed": 0} | options
    return next(iter(DataLoader(Dataset(path, transform, columns=columns), **options)))


def assert_holds_the_samples(path):
    _, target, twin, depth, parts = batch(path)
    assert (depth.dtype, parts.dtype) == (torch.float32, torch.int64)
    for number, sample in enumerate(SAMPLES):
        assert levels_apart(target[number], sample["target"]).mean() < 3
        assert levels_apart(twin[number], sample["twin"]).mean() < 3
        assert np.array_equal(depth[number], sample["depth"])
        assert np.array_equal(parts[number], sample["parts"])


def files_of(sample):
    def saved(write):
        write(file := io.BytesIO())
        return file.getvalue()

    pictures = {name: sample[name] for name in ("target", "image", "twin")} | {
        "parts": Image.fromarray(sample["parts"])
    }
    files = {
        f"{name}.png": saved(lambda f, each=each: each.save(f, "PNG"))
        for name, each in pictures.items()
    }
    return files | {"depth.npy": saved(lambda file: np.save(file, sample["depth"]))}


def write_source(kind, folder):
    files = {
        f"{n}.{field}": data for n, s in enumerate(SAMPLES) for field, data in files_of(s).items()
    }
    path = folder / f"source.{kind}"
    if kind.startswith("tar"):
        with tarfile.open(path, f"w:{kind[4:]}") as tar:
            for name, data in files.items():
                (entry := tarfile.TarInfo(name)).size = len(data)
                tar.addfile(entry, io.BytesIO(data))
        return path
    rows = [
        {field.split(".")[0]: f"{n}.{field}" for field in files_of(SAMPLES[0])} for n in range(4)
    ]
    if kind == "parquet":
        cells = [
            {k: {"bytes": files[name], "path": name} for k, name in row.items()} for row in rows
        ]
        pq.write_table(pa.Table.from_pylist(cells), path)
        return path
    for name, data in files.items():
        (folder / name).write_bytes(data)
    lines = (
        map(json.dumps, rows)
        if kind == "jsonl"
        else map(",".join, [rows[0], *(row.values() for row in rows)])
    )
    path.write_text("\n".join(lines))
    return path


def test_python_samples(rich):
    assert_holds_the_samples(rich)
    assert batch(rich, columns=["pose"])[1].equal(
        torch.tensor(np.array([s["pose"] for s in SAMPLES]))
    )


@pytest.mark.parametrize("kind", ["csv", "jsonl", "parquet", "tar", "tar.gz"])
def test_other_sources(tmp_path, kind):
    assert_holds_the_samples(
        build(write_source(kind, tmp_path), tmp_path / "a.arrow", qp=10, **FURTHER)
    )


def test_merge_edit_and_extract_keep_them(rich, tmp_path):
    filmstrip.merge([rich, rich], tmp_path / "two.arrow", progress=False)
    filmstrip.edit(
        tmp_path / "two.arrow", tmp_path / "one.arrow", keep=[4, 1, 6, 3], progress=False
    )
    assert_holds_the_samples(tmp_path / "one.arrow")
    filmstrip.extract(rich, tmp_path / "files", progress=False)
    again = build(tmp_path / "files", tmp_path / "again.arrow", qp=10, **FURTHER)
    assert batch(again, columns=["depth"])[1].equal(batch(rich, columns=["depth"])[1])
    assert _facts(Archive(again))["kinds"] == {
        "target": "image, scale 2",
        "twin": "image",
        "depth": "map",
        "parts": "map",
    }
    assert save_sheet(rich, tmp_path / "sheet.png", "simclr", 2, 0) == 2


def mirror(image, *target):
    return (ImageOps.mirror(image), target[0].flip(1)) if target else ImageOps.mirror(image)


STEPS = {
    "crop": [T.RandomCrop(24, padding=3), T.RandomHorizontalFlip()],
    "resize": [T.RandomResizedCrop((20, 28), (0.5, 1))],
    "rotate": [T.RandomRotation(30, "bilinear"), T.CenterCrop(20)],
    "steps": [
        T.ColorJitter(0.4, 0.4),
        T.RandomResizedCrop(24, (0.5, 1)),
        T.RandomVerticalFlip(),
        T.RandomErasing(1),
    ],
    "python": [T.RandomCrop(24), T.RandomApply([mirror]), T.RandomInvert()],
}


@per_sample
@pytest.mark.parametrize("name", STEPS)
def test_all_images_get_the_same_draws_at_their_own_scale(rich, name, device):
    transform = T.Compose([*STEPS[name], T.ToTensor()])
    image, target, twin = batch(
        rich, transform, ("target", "twin"), device=device, dtype=torch.float16
    )
    assert twin.equal(image)
    assert (target.dtype, target.shape[2:]) == (
        image.dtype,
        tuple(2 * side for side in image.shape[2:]),
    )
    assert levels_apart(torch.nn.functional.avg_pool2d(target.float(), 2), image.float()).mean() < 3
    assert image.equal(batch(rich, transform, ["label"], device=device, dtype=torch.float16)[0])


def test_a_crop_of_a_larger_image_is_exact(rich):
    _, whole = batch(rich, None, ["target"])
    _, target, matrices = batch(rich, T.RandomCrop(16), ["target", "homography"])
    for crop, picture, matrix in zip(target, whole, matrices, strict=True):
        x, y = (2 * matrix[:2, 2]).int().tolist()
        assert crop.equal(picture[:, y : y + 32, x : x + 32])


@pytest.mark.filterwarnings("ignore:.*--size 50")
@pytest.mark.parametrize("size", [0, 50])
def test_a_smaller_further_image_stays_aligned(tmp_path, size):
    samples = [{"image": each["target"], "small": each["image"]} for each in SAMPLES]
    path = build(samples, tmp_path / "a.arrow", image_columns=["small"], size=size, qp=10)
    image, small = batch(path, T.Compose([T.RandomCrop(32), T.ToTensor()]), ["small"])
    assert levels_apart(torch.nn.functional.avg_pool2d(image, 2), small).mean() < 4


def test_a_crop_of_under_a_pixel_of_a_smaller_image_is_not_empty(tmp_path):
    grey = {
        "image": Image.new("RGB", (64, 64), "grey"),
        "small": Image.new("RGB", (16, 16), "grey"),
    }
    path = build([grey] * 16, tmp_path / "a.arrow", image_columns=["small"])
    transform = T.Compose([T.GaussianBlur(3), T.RandomResizedCrop(8, (0.001, 0.001), (1, 1))])
    _, small = batch(path, transform, ["small"], batch_size=16)
    assert (small.int() - 128).abs().max() <= 2


@per_sample
@pytest.mark.parametrize(
    "first", [[], [T.Lambda(lambda image: image.copy())]], ids=["planned", "python"]
)
def test_maps_move_as_torchvisions_masks_do(rich, first):
    v2 = pytest.importorskip("torchvision.transforms.v2")
    steps = [v2.RandomHorizontalFlip(1), v2.Pad(3, 7), v2.CenterCrop((46, 30))]
    _, depth, parts = batch(rich, v2.Compose([*first, *steps]), ("depth", "parts"))
    for ours, name in ((depth, "depth"), (parts, "parts")):
        stored = torch.tensor(SAMPLES[1][name].astype(ours.numpy().dtype))
        assert ours[1].equal(v2.Compose(steps)(stored[None])[0])


def test_views_items_and_mixing(rich):
    views = T.MultiView([T.RandomCrop(8), T.RandomCrop(12)])
    images, targets, twins, depths, _ = batch(rich, views)
    assert [each.shape[-1] for each in (*targets, *depths)] == [16, 24, 8, 12]
    assert twins[1].equal(images[1])
    image, twin = Dataset(rich, T.RandomCrop(8), columns=["twin"])[2]
    assert as_tensor(twin).equal(as_tensor(image))
    late = batch(
        rich, None, ("label", "twin"), batch_transform=lambda x, y: (x, y), dtype=torch.float32
    )
    assert late[2].equal(late[0])


@pytest.mark.parametrize("dtype", ["i1", "i4", "i8", "f2", "f8"])
def test_maps_of_any_numbers_are_lossless(tmp_path, dtype):
    values = np.random.default_rng(0).normal(0, 40, (44, 60)).astype(dtype)
    path = build(
        [{"image": SAMPLES[0]["image"], "map": values}], tmp_path / "a.arrow", mask_columns=["map"]
    )
    assert np.array_equal(batch(path, T.RandomHorizontalFlip(1), ["map"])[1][0], values[:, ::-1])


@per_sample
def test_python_code_cannot_crop_images_of_two_scales(rich):
    with pytest.raises(ArgumentError, match="target is 2 times as large"):
        batch(rich, lambda image: image.crop((0, 0, 8, 8)), ["target"])


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"target": None}, "1.png.*it has no target"),
        ({"target": Image.new("RGB", (120, 60))}, "sides must differ by one factor"),
        ({"target": Image.new("RGB", (180, 132))}, "0.png is 2 times.*1.png is 3 times"),
        ({"depth": np.zeros((44, 60), int)}, "floats, and that of 1.png is integers"),
        ({"depth": np.zeros((4, 6))}, "its depth: it is for 6x4 pixels"),
        ({"twin": b"text"}, "its twin: it is damaged"),
    ],
)
def test_a_faulty_sample_is_named(tmp_path, change, cause):
    with pytest.raises(BuildError, match=cause):
        build([SAMPLES[0], SAMPLES[1] | change], tmp_path / "a.arrow", **FURTHER)


def test_a_wrong_name_is_refused(tmp_path):
    with pytest.raises(BuildError, match="no column 'taget'"):
        build(SAMPLES, tmp_path / "a.arrow", image_columns=["taget"])
    with pytest.raises(ArgumentError, match="archives use themselves"):
        build(SAMPLES, tmp_path / "a.arrow", mask_columns=["width"])


@pytest.mark.parametrize("name", COLUMNS)
def test_damage_is_named_skipped_and_never_copied(rich, tmp_path, name):
    content, path = bytearray(rich.read_bytes()), tmp_path / "damaged.arrow"
    content[Archive(rich).extents(name)[0][2] + 20] ^= 1
    path.write_bytes(content)
    (found,) = find_damage(Archive(path))
    for work in (
        lambda: batch(path),
        lambda: filmstrip.edit(path, tmp_path / "b.arrow", progress=False),
        lambda: filmstrip.merge([path], tmp_path / "b.arrow", progress=False),
    ):
        with pytest.raises(ArchiveError, match=rf"image 2 \(2.png\).*its {name}"):
            work()
    assert f"its {name}" in str(found)
    with pytest.warns(filmstrip.FilmstripWarning, match="skipped"):
        assert 2 not in batch(path, None, ("index", name), on_error="skip")[1]
