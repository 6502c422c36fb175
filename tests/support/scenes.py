"""Synthetic scenes with masks and boxes, and ways to compare what transforms make of them."""

import json
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from PIL import Image, ImageDraw

import filmstrip
from filmstrip._draws import Draws
from filmstrip._program import compile_transform

SIZES = [(96, 72)] * 4 + [(61, 83), (120, 50)]
ALIKE = [0, 1, 2, 3]
"""The scenes of one size, which share a batch whatever the transform."""


def scene(size, seed):
    """Smooth colours under two boxes. Returns the image, its mask and the (x, y, w, h) boxes."""
    random = np.random.default_rng(seed)
    coarse = Image.fromarray(random.integers(30, 215, (6, 8, 3), np.uint8))
    image, mask = coarse.resize(size, Image.Resampling.BICUBIC), Image.new("L", size, 3)
    boxes = []
    for class_id, left in ((1, 0.1), (2, 0.55)):
        x, y = int(size[0] * left), int(size[1] * random.uniform(0.1, 0.5))
        w, h = int(size[0] * 0.3), int(size[1] * 0.35)
        colour = tuple(random.integers(40, 210, 3).tolist())
        for canvas, value in ((image, colour), (mask, class_id)):
            ImageDraw.Draw(canvas).rectangle((x, y, x + w - 1, y + h - 1), value)
        boxes.append((x, y, w, h))
    return image, mask, boxes


@dataclass
class Scenes:
    """An archive of the scenes. `images` are as it decodes them, so no codec error is compared."""

    path: Path
    images: list
    masks: list
    boxes: list

    @classmethod
    def build(cls, folder):
        coco = {"images": [], "annotations": []}
        coco["categories"] = [{"id": 1, "name": "left"}, {"id": 2, "name": "right"}]
        masks, boxes = [], []
        for number, size in enumerate(SIZES):
            image, mask, places = scene(size, number)
            name = f"class{number // 3}/{number}.png"
            for part, picture in (("images", image), ("masks", mask)):
                (folder / part / name).parent.mkdir(parents=True, exist_ok=True)
                picture.save(folder / part / name)
            entry = {"id": number, "file_name": name, "width": size[0], "height": size[1]}
            coco["images"].append(entry)
            for class_id, box in enumerate(places, start=1):
                entry = {"image_id": number, "category_id": class_id, "bbox": box}
                coco["annotations"].append({"id": 2 * number + class_id, **entry})
            masks.append(torch.from_numpy(np.array(mask)).long())
            boxes.append(torch.tensor([(x, y, x + w, y + h) for x, y, w, h in places]).float())
        (folder / "coco.json").write_text(json.dumps(coco))
        path = folder / "scenes.arrow"
        filmstrip.build(
            folder / "images", path, masks=folder / "masks", coco=folder / "coco.json", workers=1
        )
        data = filmstrip.Dataset(path)
        return cls(path, [data[i][0] for i in range(len(data))], masks, boxes)

    def loader(self, transform, rows=ALIKE, columns=("label",), **options):
        data = filmstrip.Dataset(self.path, transform, columns=columns)
        options = {"batch_size": len(rows), "seed": 0, "device": "cpu", "threads": 1, **options}
        return filmstrip.DataLoader(data, sampler=list(rows), **options)

    def batch(self, *arguments, **options):
        (batch,) = self.loader(*arguments, **options)
        return batch


def plan(transform, sizes, seed=0):
    """The groups into which images of these (width, height) are planned, without any pixels."""
    rows = np.arange(len(sizes))
    return compile_transform(transform).plan(np.array(sizes), Draws.at(seed, rows), rows, None)


def along_edges(homographies):
    """The "homography" column counts from the first pixel's centre, and PIL from its corner."""
    shift = np.array([[1, 0, 0.5], [0, 1, 0.5], [0, 0, 1]])
    return shift @ homographies.numpy() @ np.linalg.inv(shift)


def as_tensor(image):
    if isinstance(image, Image.Image):
        return torch.from_numpy(np.atleast_3d(np.array(image))).permute(2, 0, 1)
    return image.as_subclass(torch.Tensor)


def levels_apart(ours, theirs):
    """The absolute differences, where 255 is the distance from black to white."""
    ours, theirs = as_tensor(ours), as_tensor(theirs)
    assert (ours.shape, ours.dtype) == (theirs.shape, theirs.dtype)
    return (ours.double() - theirs.double()).abs() * (255 if ours.is_floating_point() else 1)


def assert_same_distribution(ours, theirs):
    """Kolmogorov and Smirnov's test on each column, at a significance of 1 in 10,000."""
    ours, theirs = (np.reshape(values, (len(values), -1)) for values in (ours, theirs))
    limit = 2.23 * np.sqrt(1 / len(ours) + 1 / len(theirs))
    for column, (first, second) in enumerate(zip(ours.T, theirs.T, strict=True)):
        points = np.concatenate([first, second])
        shares = [np.searchsorted(np.sort(x), points, "right") / len(x) for x in (first, second)]
        distance = np.abs(shares[0] - shares[1]).max()
        assert distance < limit, f"column {column} is {distance:.3f} apart, over {limit:.3f}"
