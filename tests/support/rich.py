"""Samples with further images and maps, and a COCO set with masks, keypoints and crowds."""

import json

import numpy as np
from PIL import Image, ImageDraw

from support.archives import scene

OBJECTS = ("boxes", "box_classes", "instance_masks", "keypoints")


def rich_sample(number, size=(60, 44)):
    sharp, random = scene(2 * size[0], 2 * size[1], number), np.random.default_rng(number)
    return {
        "name": f"{number}.png",
        "image": sharp.resize(size, Image.Resampling.BOX),
        "label": number % 2,
        "target": sharp,
        "twin": sharp.resize(size, Image.Resampling.BOX),
        "depth": random.normal(5, 2, size[::-1]).astype(np.float32),
        "parts": random.integers(0, 60_000, size[::-1]).astype(np.uint16),
        "pose": np.arange(3, dtype=np.float32) + number,
    }


def objects(number, size=(20, 12)):
    """Nine, which is more than one plane of masks holds."""
    return {
        "boxes": [[n, 1, n + 4, 9] for n in range(9)],
        "box_classes": np.arange(9) + number,
        "instance_masks": np.indices(size[::-1])[1] == np.arange(9)[:, None, None],
        "keypoints": [[[n + 0.5, 3, 2], [n + 1, 4, 1]] for n in range(9)],
    }


FURTHER = {"image_columns": ("target", "twin"), "mask_columns": ("depth", "parts")}


def write_coco(folder, count=6, size=(96, 72)):
    """Image n has n + 8 * (n == 3) triangles; the odd ones also have a crowd region."""
    (folder / "images").mkdir()
    coco = {
        "images": [],
        "annotations": [],
        "categories": [{"id": c, "name": f"c{c}"} for c in (1, 5)],
    }
    random, (width, height) = np.random.default_rng(0), size
    for number in range(count):
        image = scene(*size, number)
        entry = {"id": 100 + number, "file_name": f"{number}.png", "width": width, "height": height}
        for each in range(number + 8 * (number == 3)):
            (x, y), (w, h) = random.integers(2, 40, 2).tolist(), random.integers(16, 30, 2).tolist()
            outline = [x, y, x + w, y, x, y + h]
            ImageDraw.Draw(image).polygon(outline, "white" if each % 2 else "black")
            points = [x + 3, y + 3, 2, x + w - 1, y + 1, 1, 0, 0, 0]
            shape = {
                "bbox": [x, y, w, h],
                "segmentation": [outline],
                "keypoints": points,
                "area": w * h / 2,
            }
            coco["annotations"].append(
                {"image_id": entry["id"], "category_id": 1 + each % 2 * 4, "iscrowd": 0, **shape}
            )
        if number % 2:
            runs = {"size": [height, width], "counts": [(width - 9) * height, 9 * height]}
            shape = {"bbox": [width - 9, 0, 9, height], "segmentation": runs, "area": 9 * height}
            coco["annotations"].append(
                {"image_id": entry["id"], "category_id": 1, "iscrowd": 1, **shape}
            )
        image.save(folder / "images" / entry["file_name"])
        coco["images"].append(entry)
    for number, annotation in enumerate(coco["annotations"], 1):
        annotation["id"] = number
    (folder / "coco.json").write_text(json.dumps(coco))
    return folder / "images", folder / "coco.json"
