"""Builds an archive and loads it, with the filmstrip that is installed in this environment."""

import subprocess
import sys
import tempfile
from pathlib import Path

import torch
from PIL import Image

import filmstrip
from filmstrip import _core
from filmstrip import transforms as T


def main(folder: Path) -> None:
    assert Path(filmstrip.__file__).is_relative_to(sys.prefix)
    if sys.platform == "linux":
        assert {"sm_90", "sm_120"} <= set(_core.kernel_architectures().split())
        assert _core.kernel_compiler() == "CUDA 12.9"
    photos, archive = folder / "photos", folder / "photos.arrow"
    for label, name in enumerate(["red.jpg", "lime.png", "blue.jpg"]):  # of both codecs
        (photos / str(label)).mkdir(parents=True)
        Image.new("RGB", (400, 300), Path(name).stem).save(photos / str(label) / name)
    subprocess.run([f"{sys.prefix}/bin/filmstrip", "build", photos, archive], check=True)
    data = filmstrip.Dataset(archive, T.Compose([T.RandomResizedCrop(224), T.ToTensor()]))
    [(images, labels)] = filmstrip.DataLoader(data, batch_size=3, shuffle=True)
    assert (images.mean(dim=(2, 3)).cpu() - torch.eye(3)[labels.cpu()]).abs().max() < 0.02


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
