"""Every public transform, recipe and operation, and how its random draws are observed.

The parameters are private, so they are observed by their effect: the "homography" column shows the
geometry, and a grid of output pixels shows the rest. Never edit an entry: add another.
"""

import numpy as np
import torch
from PIL import Image

import filmstrip
from filmstrip import operations, recipes
from filmstrip import transforms as T
from released import ARCHIVE, FIRST, NEWEST, SECOND

SAMPLES = 12
_ROW = 1  # an image of 40x70
_TINTS = [T.RandomInvert(), T.RandomGamma((0.3, 3)), T.RandomRotation(40)]

# Those that draw nothing are here too, so that none can start to without a test failing.
TRANSFORMS = {
    "BucketCrop": T.BucketCrop([(24, 24), (16, 32)], random=True),
    "CenterCrop": T.CenterCrop(24),
    "ColorJitter": T.ColorJitter(0.5, 0.5, 0.5, 0.2),
    "ColorJitter/brightness": T.ColorJitter(brightness=0.5),
    "ColorJitter/no hue": T.ColorJitter(contrast=0.5, saturation=0.9),
    "Compose": T.Compose(_TINTS),
    "ConvertImageDtype": T.Compose([T.PILToTensor(), T.ConvertImageDtype()]),
    "GaussianBlur": T.GaussianBlur(9),
    "GaussianNoise": T.GaussianNoise(),
    "Grayscale": T.Grayscale(),
    "Identity": T.Identity(),
    "Lambda": T.Lambda(np.array),
    "MultiView": T.Compose([_TINTS[0], T.MultiView([T.RandomCrop(24)] * 2), _TINTS[1]]),
    "Normalize": T.Compose([T.ToTensor(), T.Normalize([0.5], [0.25])]),
    "PILToTensor": T.PILToTensor(),
    "Pad": T.Pad(3),
    "RGB": T.RGB(),
    "RandAugment": T.RandAugment(3, 20),
    "RandomAdjustSharpness": T.RandomAdjustSharpness(4),
    "RandomAffine": T.RandomAffine(30, (0.1, 0.2), (0.7, 1.3), (-9, 9, -5, 5)),
    "RandomApply": T.RandomApply(_TINTS),
    "RandomAutocontrast": T.RandomAutocontrast(),
    "RandomChoice": T.RandomChoice(_TINTS, [3, 2, 2]),
    "RandomCrop": T.RandomCrop(24),
    "RandomCrop/padded": T.RandomCrop(56, padding=2, pad_if_needed=True),
    "RandomEqualize": T.RandomEqualize(),
    "RandomErasing": T.Compose([T.PILToTensor(), T.RandomErasing(0.8)]),
    "RandomErasing/noise": T.Compose([T.ToTensor(), T.RandomErasing(0.8, value="random")]),
    "RandomGamma": T.RandomGamma((0.3, 3), per_channel=True, p=0.8),
    "RandomGrayscale": T.RandomGrayscale(0.5),
    "RandomHorizontalFlip": T.RandomHorizontalFlip(),
    "RandomInvert": T.RandomInvert(),
    "RandomOrder": T.RandomOrder(_TINTS),
    "RandomPerspective": T.RandomPerspective(p=0.8),
    "RandomPosterize": T.RandomPosterize(2),
    "RandomResize": T.RandomResize(16, 48),
    "RandomResizedCrop": T.RandomResizedCrop(24),
    "RandomRotation": T.RandomRotation(90),
    "RandomShortestSize": T.RandomShortestSize([16, 24, 32], 50),
    "RandomSolarize": T.RandomSolarize(100),
    "RandomVerticalFlip": T.RandomVerticalFlip(),
    "Resize": T.Resize(24),
    "SanitizeBoundingBoxes": T.SanitizeBoundingBoxes(),
    "ScaleJitter": T.ScaleJitter((32, 32), (0.5, 2)),
    "ToDtype": T.Compose([T.ToImage(), T.ToDtype(torch.float32, scale=True)]),
    "ToImage": T.ToImage(),
    "ToPureTensor": T.Compose([T.ToImage(), T.ToPureTensor()]),
    "ToTensor": T.ToTensor(),
    "TrivialAugmentWide": T.TrivialAugmentWide(),
    "dino": recipes.dino(24, 16, 2),
    "evaluation": recipes.evaluation(24, 28),
    "segmentation": recipes.segmentation(24, 28),
    "simclr": recipes.simclr(24),
    "timm": recipes.timm(24),
    "timm/jitter": recipes.timm(24, magnitude=None, color_jitter=0.4),
    "torchvision_v1": recipes.torchvision_v1(24),
    "torchvision_v2": recipes.torchvision_v2(24),
}
BATCH_TRANSFORMS = {
    "CutMix": T.CutMix(num_classes=2),
    "MixUp": T.MixUp(num_classes=2),
    "mixup_or_cutmix": recipes.mixup_or_cutmix(2),
}
OPERATIONS = {
    "operations.CenterResizedCrop": operations.CenterResizedCrop(0.8),
    "operations.RandomResizedCrop": operations.RandomResizedCrop(),
    "operations.SimilarityTransform": operations.SimilarityTransform(
        (0.3, 1), (0.5, 2), 30, 0.1, 0.5, 0.5, random_crop=True
    ),
    "operations.SimilarityTransform/unscaled": operations.SimilarityTransform(random_crop=True),
}
PINNED = TRANSFORMS | BATCH_TRANSFORMS | OPERATIONS


def pins():
    """What the entries drew when they were added, by "name: aspect". A later pin replaces it."""
    found = {}
    for path in (FIRST / "draws.npz", *SECOND.glob("draws/*.npz"), *NEWEST.glob("draws/*.npz")):
        with np.load(path) as arrays:
            found.update(arrays)
    return found


def observe(name, subject):
    """What the entry of this name draws, or an unpickled copy of it, as named arrays."""
    if name in BATCH_TRANSFORMS:
        return _mixing(subject)
    return _operation(subject) if name in OPERATIONS else _transform(subject)


def _transform(transform):
    # The first step changes and draws nothing. It keeps the others out of the warp, whose
    # rounding may change.
    unfused = T.Compose([T.RandomAdjustSharpness(1, p=1), transform])
    image = filmstrip.Dataset(ARCHIVE)[_ROW][0]
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        called = [transform(image) for _ in range(3)]
    return {
        "geometry": np.array([homography for _, homography in _samples(transform)]),
        "pixels": np.array([_grid(_as_pinned(image)) for image, _ in _samples(unfused)]),
        "called pixels": np.array([_grid(image) for image in called]),
    }


def _mixing(mixing):
    data = filmstrip.Dataset(ARCHIVE, T.Compose([T.CenterCrop(16), T.ToTensor()]))
    batches = list(_loader(data, batch_size=2, sampler=[0, 2] * 6, batch_transform=mixing))
    return {
        "pixels": np.array([_grid(list(images)) for images, _ in batches]),
        "labels": np.array([labels.numpy() for _, labels in batches]),
    }


def _operation(operation):
    data = filmstrip.Dataset(ARCHIVE, columns=["homography"])
    ((_, homographies),) = _loader(data, shape=16, warp_transform=operation)
    called = operation(0, (40, 70), (16, 16), np.random.RandomState(0))
    return {"geometry": homographies.numpy(), "called geometry": np.array(called)}


def _samples(transform):
    (samples,) = _loader(
        filmstrip.Dataset(ARCHIVE, transform, columns=["homography"]), collate_fn=list
    )
    return samples


def _as_pinned(image):
    """The release made a tensor of any array in a batch, and its pixels were picked from that."""
    return torch.from_numpy(image) if isinstance(image, np.ndarray) else image


def _loader(data, **options):
    defaults = {"batch_size": SAMPLES, "sampler": [_ROW] * SAMPLES, "device": "cpu", "threads": 1}
    return filmstrip.DataLoader(data, seed=5, **defaults | options)


def _grid(image):
    """Six by six pixels of each view. One unit is about one level of 255, even after Normalize."""
    if isinstance(image, list):
        return np.concatenate([_grid(view) for view in image])
    if isinstance(image, Image.Image | np.ndarray):
        image = torch.tensor(np.atleast_3d(image)).permute(2, 0, 1)
    rows, columns = (np.linspace(2, side - 3, 6).astype(int) for side in image.shape[1:])
    pixels = image.numpy()[:, rows][:, :, columns]
    return (pixels * 64.0 if image.is_floating_point() else pixels).astype(np.float16)
