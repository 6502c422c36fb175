"""Generated images, and archives of them."""

import json

import numpy as np
from PIL import Image

import filmstrip

CLASS_COLOURS = np.array([(200, 60, 60), (60, 200, 60), (60, 60, 200), (200, 200, 60)])
SIZES = [(96, 64), (64, 96), (200, 70), (70, 200), (81, 65), (128, 128)]


def scene(width, height, seed=0):
    """A photo-like image: detail at several scales, more in brightness than in colour."""
    rng = np.random.default_rng(seed)

    def layer(cell, channels):
        noise = rng.integers(0, 256, (height // cell + 2, width // cell + 2, channels), np.uint8)
        image = Image.fromarray(noise.squeeze(axis=2) if channels == 1 else noise)
        return np.atleast_3d(image.resize((width, height), Image.Resampling.BICUBIC)) - 128.0

    pixels = 128 + 0.4 * layer(32, 3) + 0.3 * layer(8, 1) + 0.15 * layer(2, 1)
    return Image.fromarray(pixels.clip(0, 255).astype(np.uint8))


def labelled_scene(number, label):
    """A scene tinted by its class, so that `labels_of` can tell the class from any large crop."""
    pixels = np.asarray(scene(*SIZES[number % len(SIZES)], seed=number))
    return Image.fromarray((0.3 * pixels + 0.7 * CLASS_COLOURS[label]).astype(np.uint8))


def labels_of(images):
    """The classes of a batch of labelled scenes, with values from 0 to 255."""
    colours = images.float().mean(dim=(2, 3)).cpu().numpy()
    return (
        np.square(colours[:, None] - (0.7 * CLASS_COLOURS + 38)).sum(axis=2).argmin(axis=1).tolist()
    )


def write_class_folder(folder, count):
    """Labelled scenes, in four class folders."""
    for number in range(count):
        label = number % len(CLASS_COLOURS)
        (folder / f"class{label}").mkdir(parents=True, exist_ok=True)
        labelled_scene(number, label).save(folder / f"class{label}" / f"{number:03}.png")
    return folder


def write_annotations(photos, folder):
    """A mask and a box for each image of a class folder, as the arguments of `build`."""
    coco = {"images": [], "annotations": [], "categories": [{"id": 1, "name": "patch"}]}
    for number, path in enumerate(sorted(photos.glob("*/*.png"))):
        name, mask = path.relative_to(photos), Image.new("L", Image.open(path).size)
        mask.paste(1, (10, 20, 40, 50))
        (folder / "masks" / name).parent.mkdir(parents=True, exist_ok=True)
        mask.save(folder / "masks" / name)
        size = {"width": mask.width, "height": mask.height}
        coco["images"].append({"id": number, "file_name": str(name), **size})
        box = {"bbox": [10, 20, 30, 30], "category_id": 1}
        coco["annotations"].append({"id": number, "image_id": number, **box})
    (folder / "coco.json").write_text(json.dumps(coco))
    return {"masks": folder / "masks", "coco": folder / "coco.json"}


def build(source, path, **options):
    """A quiet build, in H.265 unless it is given `lossless=True` or `qp=None`."""
    coding = {} if options.get("lossless") else {"qp": 22}
    filmstrip.build(source, path, **{"workers": 1, "progress": False, **coding, **options})
    return path
