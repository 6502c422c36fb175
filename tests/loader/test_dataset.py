import operator
import os
import pickle
import subprocess
import sys
import textwrap

import numpy as np
import pytest
import torch
import torchvision
from PIL import Image

import filmstrip
from filmstrip import transforms as T
from support.archives import build, labels_of, scene


def test_it_stands_in_for_image_folder(class_folder, archive):
    ours, theirs = filmstrip.Dataset(archive), torchvision.datasets.ImageFolder(class_folder)
    for name in ("classes", "class_to_idx", "targets"):
        assert getattr(ours, name) == getattr(theirs, name)
    assert ours.root == ours.filename == str(archive)
    relative = [[(os.path.relpath(p, d.root), y) for p, y in d.samples] for d in (ours, theirs)]
    assert relative[0] == relative[1]
    for (image, label), (source, source_label) in zip(ours, theirs, strict=True):
        assert isinstance(image, Image.Image)
        assert (type(label), label, image.size) == (int, source_label, source.size)
        assert np.abs(np.asarray(image, float) - source).mean() < 3
    assert ours[-1][1] == 3
    with pytest.raises(IndexError, match="24"):
        ours[24]


def test_items_follow_torchs_global_generator(archive):
    data = filmstrip.Dataset(
        archive, T.Compose([T.RandomResizedCrop(32), T.ToTensor()]), lambda y: -y
    )
    torch.manual_seed(0)
    (first, label), (second, _) = data[7], data[7]
    torch.manual_seed(0)
    assert torch.equal(data[7][0], first)
    assert not torch.equal(first, second)
    assert label == -1


def test_views_are_independent(archive):
    data = filmstrip.Dataset(archive, columns=("label", "index"))
    assert len(data.targets) == 24
    part = data.subset([20, 3, 9]).subset([2, 0]).with_transform(T.CenterCrop(8))
    assert (part.targets, [item[2] for item in part]) == ([1, 3], [9, 20])
    assert part.samples == [data.samples[9], data.samples[20]]
    assert (part[0][0].size, data.transform, len(data)) == ((8, 8), None, 24)
    assert data.subset(np.array(data.targets) == 2).targets == [2] * 6
    assert pickle.loads(pickle.dumps(part))[1][1:] == (3, 20)
    with pytest.raises(IndexError):
        data.subset([24])


def test_a_subset_does_not_follow_the_callers_array(archive):
    indices = np.arange(24)
    part = filmstrip.Dataset(archive, columns=["index"]).subset(indices[:3])
    indices[:] = 7
    assert [index for _, index in part] == [0, 1, 2]


def test_edited_lists_are_refused_or_kept_but_never_ignored(archive):
    class Relabelled(filmstrip.Dataset):
        def __getitem__(self, index):
            return super().__getitem__(index)[0], self.targets[index]

    data = Relabelled(archive)
    data.targets = list(range(100, 124))
    assert data.with_transform(None).subset([9, 2])[1][1] == 102
    with pytest.raises(filmstrip.ArgumentError, match=r"samples .* subset"):
        filmstrip.Dataset(archive).samples = []


def test_several_archives_read_as_one_even_in_different_formats(
    class_folder, archive, tmp_path, device
):
    other = build(class_folder, tmp_path / "other.arrow", tile_height=32, qp=30, effort="normal")
    data = filmstrip.Dataset([archive, other], T.CenterCrop(60), columns=("label", "index", "name"))
    loader = filmstrip.DataLoader(data, batch_size=48, shuffle=True, device=device)
    ((images, labels, indices, names),) = loader
    assert sorted(indices.tolist()) == list(range(48))
    assert labels_of(images) == labels.tolist() == [int(name[5]) for name in names]
    for image, index in zip(images.cpu(), indices, strict=True):
        assert np.abs(image.permute(1, 2, 0).int().numpy() - data[index][0]).max() <= 1


def test_the_classes_of_several_archives_are_matched_by_name(tmp_path):
    paths = []
    for number, names in enumerate([("cat", "dog"), ("ant", "dog")]):
        for name in names:
            (tmp_path / str(number) / name).mkdir(parents=True)
            scene(8, 8).save(tmp_path / str(number) / name / "a.png")
        paths.append(build(tmp_path / str(number), tmp_path / f"{number}.arrow"))
    with pytest.warns(filmstrip.FilmstripWarning, match="matched by name"):
        data = filmstrip.Dataset(paths, T.ToTensor())
    assert (data.classes, data.targets) == (["cat", "dog", "ant"], [0, 1, 2, 1])
    assert pickle.loads(pickle.dumps(data))[2][1] == 2
    # Another part with the same transform keeps its own ids.
    joined = data + filmstrip.Dataset(paths[1], data.transform)
    ((_, labels),) = filmstrip.DataLoader(joined, batch_size=6, device="cpu")
    assert labels.tolist() == [0, 1, 2, 1, 0, 1]


def test_vectors_of_different_lengths_come_as_lists(tmp_path):
    paths = [
        build([{"image": scene(8, 8), "tags": [7] * n}], tmp_path / f"{n}.arrow") for n in (2, 3)
    ]
    data = filmstrip.Dataset(paths, T.ToTensor(), columns=["tags"])
    assert next(iter(filmstrip.DataLoader(data, batch_size=2)))[1] == [[7, 7], [7, 7, 7]]


def test_the_mode_is_the_archives_unless_it_is_given(class_folder, archive, tmp_path):
    grey = build([scene(8, 8).convert("L")], tmp_path / "grey.arrow")
    assert filmstrip.Dataset(grey)[0][0].mode == "L"
    assert filmstrip.Dataset(grey, mode="RGB")[0][0].mode == "RGB"
    ours = np.asarray(filmstrip.Dataset(archive, mode="L")[0][0], int)
    assert np.abs(ours - np.asarray(filmstrip.Dataset(archive)[0][0].convert("L"))).max() <= 1
    with pytest.raises(filmstrip.ArgumentError, match="mode must be one of 'RGB', 'L'"):
        filmstrip.Dataset(archive, mode="RGBA")


def test_the_users_columns_keep_their_types(tmp_path, device):
    rows = [
        {"image": scene(8, 8), "weight": n / 2, "flag": n == 1, "tags": ["a"] * n, "age": n or None}
        for n in range(3)
    ]
    path = build(rows, tmp_path / "columns.arrow")
    data = filmstrip.Dataset(path, columns=("weight", "flag", "tags", "age", "source_width"))
    assert data[1][1:] == (0.5, True, ["a"], 1, 8)
    ((_, weights, flags, tags, ages, widths),) = filmstrip.DataLoader(
        data, batch_size=3, device=device
    )
    assert (weights.tolist(), flags.dtype, widths.dtype) == ([0, 0.5, 1], torch.bool, torch.int64)
    assert (tags, ages, weights.device.type) == ([[], ["a"], ["a", "a"]], [None, 1, 2], device)
    with pytest.raises(filmstrip.ArgumentError, match=r"no column 'wieght'.*weight"):
        filmstrip.Dataset(path, columns=["wieght"])


@pytest.mark.filterwarnings("ignore:.*--size 40")
def test_the_homography_column_points_into_the_original_file(tmp_path, device):
    rulers = [
        Image.fromarray(ramp.astype(np.uint8)) for ramp in np.meshgrid(range(255), range(200))
    ]
    # Grey is x in one and y in the other. A shrink by 5 keeps the greys whole numbers.
    path = build(rulers, tmp_path / "rulers.arrow", size=40, qp=10)
    transform = T.Compose([T.RandomResizedCrop(32, scale=(0.1, 0.6)), T.RandomHorizontalFlip()])
    data = filmstrip.Dataset(path, transform, columns=["homography"])
    for axis in (0, 1):
        loader = filmstrip.DataLoader(
            data, batch_size=16, sampler=[axis] * 16, device=device, seed=0
        )
        ((images, homographies),) = loader
        source = homographies.cpu() @ torch.tensor([11.5, 19.5, 1])
        error = source[:, axis] - images[:, :, 16:24, 8:16].float().mean(dim=(1, 2, 3)).cpu()
        assert error.mean().abs() < 0.25
        assert error.abs().max() < 1


@pytest.mark.forks
@pytest.mark.slow
def test_a_stock_loader_gives_right_batches_by_fork_and_by_spawn(archive, tmp_path):
    script = tmp_path / "stock.py"
    script.write_text(
        textwrap.dedent(f"""
        import torch, filmstrip
        from torch.utils.data import DataLoader
        from filmstrip import transforms as T

        if __name__ == "__main__":
            data = filmstrip.Dataset({str(archive)!r}, T.Compose([T.CenterCrop(48), T.ToTensor()]))
            ours = filmstrip.DataLoader(data, batch_size=6, device="cpu")
            expected, live = list(ours), iter(ours)
            next(live), data[0]
            for how in ("fork", "fork", "spawn"):
                stock = DataLoader(data, 6, num_workers=2, multiprocessing_context=how)
                torch.testing.assert_close(list(stock), expected, atol=0, rtol=0)
            torch.testing.assert_close(list(live), expected[1:], atol=0, rtol=0)
        """)
    )
    result = subprocess.run([sys.executable, script], capture_output=True, text=True, timeout=200)
    assert result.returncode == 0, result.stderr
    assert result.stderr.count("is the slow way") == 2  # forked workers remember; spawned cannot


def test_a_subclass_may_have_a_property_that_is_no_function(archive):
    named = type("Named", (filmstrip.Dataset,), {"name": property(operator.attrgetter("root"))})
    assert named(archive).subset([0]).name == str(archive)
