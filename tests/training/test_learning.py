"""Models learn from archives: a small one against the source files, and the ResNet example."""

import runpy
import sys

import numpy as np
import pytest
import torch
from PIL import Image
from torch import nn

import filmstrip
from support.archives import build, scene
from support.training import EXAMPLES, torchrun

torchvision = pytest.importorskip("torchvision")


def write_stripes(folder, count, seed):
    """Faint stripes over scenes. Their direction and period are the class, so colour is no help."""
    rng = np.random.default_rng(seed)
    for number in range(count):
        label = number % 4
        width, height = rng.integers(48, 80, 2).tolist()
        along = np.indices((height, width))[label % 2]
        stripes = 30 * np.sin(2 * np.pi * (along / (5, 10)[label // 2] + rng.random()))
        pixels = np.asarray(scene(width, height, rng.integers(2**32))) + stripes[..., None]
        (folder / f"{label}").mkdir(parents=True, exist_ok=True)
        image = Image.fromarray(pixels.clip(0, 255).astype(np.uint8))
        image.save(folder / f"{label}" / f"{number}.png")
    return folder


def accuracy_after_training(loader, images, labels):
    torch.manual_seed(0)
    layers = [nn.Conv2d(3, 16, 7, 3), nn.BatchNorm2d(16), nn.ReLU(), nn.AdaptiveAvgPool2d(1)]
    model = nn.Sequential(*layers, nn.Flatten(), nn.Linear(16, 4))
    optimizer = torch.optim.Adam(model.parameters(), 0.02)
    for _ in range(15):
        for batch, targets in loader:
            optimizer.zero_grad()
            nn.functional.cross_entropy(model(batch), targets).backward()
            optimizer.step()
    with torch.no_grad():
        return (model(images).argmax(1) == labels).float().mean().item()


@pytest.fixture
def one_torch_thread():
    """Tiny operations gain nothing from more, and lose much on a busy machine."""
    before = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(before)


@pytest.mark.usefixtures("one_torch_thread")
def test_a_small_model_learns_as_well_from_an_archive_as_from_its_source(tmp_path):
    T, ImageFolder = torchvision.transforms, torchvision.datasets.ImageFolder
    train = write_stripes(tmp_path / "train", 96, seed=0)
    last = [T.ToTensor(), T.Normalize([0.5] * 3, [0.25] * 3)]
    augment = T.Compose([T.RandomCrop(40), T.RandomHorizontalFlip(), *last])
    held_out = ImageFolder(
        write_stripes(tmp_path / "val", 100, seed=1), T.Compose([T.CenterCrop(40), *last])
    )
    validation = torch.utils.data.default_collate(list(held_out))

    files = torch.utils.data.DataLoader(ImageFolder(train, augment), 16, shuffle=True)
    data = filmstrip.Dataset(build(train, tmp_path / "train.arrow"), augment)
    archive = filmstrip.DataLoader(data, batch_size=16, shuffle=True, seed=0, device="cpu")
    from_files = accuracy_after_training(files, *validation)
    assert from_files >= 0.9
    assert accuracy_after_training(archive, *validation) >= from_files - 0.03


@pytest.mark.usefixtures("one_torch_thread")
@pytest.mark.slow
def test_the_example_trains_on_two_ranks_and_resumes_on_one(archive, tmp_path, monkeypatch, capsys):
    script, checkpoint = str(EXAMPLES / "train_imagenet.py"), tmp_path / "checkpoint.pt"
    val = build([(scene(64, 64, n), n % 4) for n in range(13)], tmp_path / "val.arrow")
    options = ["--model=resnet18", "--size=32", "--epochs=2", "--batch-size=12", "--lr=0.01"]
    arguments = [str(archive), str(val), f"--checkpoint={checkpoint}", *options]

    output = torchrun(script, *arguments, "--stop-at=3")
    assert output.count("epoch 0, step 2: top-1") == output.count("of 13 images") == 1
    stopped = torch.load(checkpoint)
    assert (stopped["loader"]["epoch"], stopped["loader"]["batches"]) == (1, 1)

    monkeypatch.setattr(sys, "argv", [script, *arguments])
    runpy.run_path(script, run_name="__main__")
    [line] = capsys.readouterr().out.splitlines()
    assert line.startswith("epoch 1, step 4: top-1")
    assert "of 13 images" in line
    finished = torch.load(checkpoint)
    assert finished["loader"]["iteration"] == finished["model"]["bn1.num_batches_tracked"] == 4
    assert finished["model"]["fc.weight"].isfinite().all()
    assert not torch.equal(finished["model"]["fc.weight"], stopped["model"]["fc.weight"])
