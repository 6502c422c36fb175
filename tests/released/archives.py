"""The samples of the pinned archive of format 3, and how its pixels are observed. Never edit it."""

import numpy as np
from PIL import Image

import filmstrip
from filmstrip import transforms as T

SOURCES = [((530, 514), "JPEG"), ((130, 250), "JPEG"), ((513, 520), "PNG"), ((37, 21), "JPEG")]
FURTHER = {"image_columns": ["twin"], "mask_columns": ["depth"]}


def picture(number, size):
    """Blocks of colour, which take few bytes under either codec."""
    rows, columns = np.indices(size[::-1])
    blocks = rows // 57 * 31 + columns // 90 * 17 + number
    return Image.fromarray((blocks[..., None] * (3, 5, 7) % 256).astype(np.uint8))


def columns(number, size):
    rows, across = np.indices(size[::-1])
    return {
        "label": number % 2,
        "weight": number / 4 if number else None,
        "caption": f"é {number}",
        "twin": picture(number + 9, size),
        "mask": rows // 16 * 10,
        "depth": (rows // 8 / 4).astype(np.float32),
        "boxes": [[1, 2, 10, 12 + number], [3, 4, 20, 20]],
        "box_classes": [number, 5],
        "instance_masks": np.stack([across < 10, rows < 20]),
        "keypoints": [[[1.5, 3, 2]], [[4, 5 + number, 1]]],
    }


def observe(path):
    """Some of each image's pixels, and the image shrunk so far that a reduced level is read."""
    data = filmstrip.Dataset(path)
    shrunk = data.with_transform(T.Resize((24, 24)))
    whole = {f"whole {n}": np.asarray(image)[::7, ::7] for n, (image, _) in enumerate(data)}
    return whole | {"shrunk": np.stack([image for image, _ in shrunk])}
