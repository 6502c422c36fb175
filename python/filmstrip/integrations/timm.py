"""timm's `create_dataset` and `create_loader`, for archives."""

from __future__ import annotations

import copy
import inspect
import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np
import timm.data
import torch
from timm.data.distributed_sampler import OrderedDistributedSampler, RepeatAugSampler
from timm.data.loader import adapt_to_chs
from timm.data.random_erasing import RandomErasing
from timm.data.readers.class_map import load_class_map
from timm.utils import natural_key
from torch import Tensor

from filmstrip._errors import ArgumentError, warn
from filmstrip._loader.catalog import Catalog
from filmstrip._loader.dataset import Dataset, checked_indices
from filmstrip._loader.loader import DataLoader
from filmstrip._loader.order.samplers import Sampler
from filmstrip.integrations import _require
from filmstrip.transforms import Compose, MultiView

__all__ = ["ImageDataset", "create_dataset", "create_loader"]

_require(timm)

_SPLITS = (("train", "training"), ("val", "valid", "validation", "eval", "evaluation"))
_OF_DATASET = ("class_map", "transform", "target_transform", "stream", "storage_options")
# timm itself ignores these for a folder of images.
_OF_OTHER_READERS = {
    "is_training",
    "download",
    "batch_size",
    "seed",
    "repeats",
    "trust_remote_code",
    "num_samples",
    "search_split",
}
_OURS = ("threads", "decoder", "cache", "seed", "on_error", "memory_format", "multibuffering")
# Workers are always seeded, and batches always arrive on the device without a pause between epochs.
_ALWAYS_MET = {"pin_memory", "use_multi_epochs_loader", "worker_seeding"}
_OF_LOADER = {
    *("dataset", "batch_size", "re_split", "num_aug_repeats", "num_aug_splits", "num_workers"),
    *("distributed", "collate_fn", "fp16", "img_dtype", "device", "persistent_workers"),
}


class ImageDataset(Dataset):
    """An archive, as timm's `ImageDataset` would read the folder that it was built from.

    An image's class is its innermost folder. Classes and images are in natural order, in which
    case does not count and 2 comes before 10. Labels that came from a table, or from Python, keep
    their order and their ids.

    Args:
        root: the archive.
        class_map: a dict from class names to ids, or a file that timm reads as one. Images of
            other classes are left out.
        options: those of `filmstrip.Dataset`.
    """

    def __init__(self, root: Any, class_map: Any = None, **options: Any) -> None:
        super().__init__(root, **options)
        del self.filename  # the archive's path, which would hide timm's method
        stored = self._columns().stored("label", self._images(np.arange(len(self))))
        if not isinstance(stored, Tensor) or stored.ndim != 1 or stored.is_floating_point():
            if class_map:
                raise ArgumentError(f"class_map needs one class for each image of {self.root}")
            return
        paths = self._names()
        names, from_folders = _class_names(paths, stored.tolist(), self.classes)
        if class_map:
            self.class_to_idx = dict(load_class_map(class_map, os.path.dirname(self.root)))
        elif from_folders:
            in_order = sorted(sorted(set(names)), key=natural_key)
            self.class_to_idx = {name: number for number, name in enumerate(in_order)}
        else:
            return
        rows = [row for row, name in enumerate(names) if name in self.class_to_idx]
        if not rows:
            raise ArgumentError(f"class_map names no class of {self.root}, such as {names[0]!r}")
        if from_folders:
            rows.sort(key=lambda row: natural_key(paths[row]))
        self.classes = sorted(self.class_to_idx, key=self.class_to_idx.__getitem__)
        self._labels = np.array([self.class_to_idx.get(name, -1) for name in names], np.int64)
        self._chosen = None if rows == list(range(len(paths))) else np.array(rows)

    @property
    def reader(self) -> ImageDataset:
        """Itself, for scripts that look there for `class_to_idx` and `samples`."""
        return self

    def filename(  # type: ignore[override]
        self, index: int, basename: bool = False, absolute: bool = False
    ) -> str:
        """An image's name: under the archive's folder, alone, or after the archive's path."""
        image = self._images(checked_indices([index], len(self)))
        return self._spelled(image.column("name")[0], basename, absolute)

    def filenames(self, basename: bool = False, absolute: bool = False) -> list[str]:
        """The `filename` of every image."""
        return [self._spelled(name, basename, absolute) for name in self._names()]

    def _use_stored_order(self) -> None:
        self._chosen = self._labels = None
        self.classes = list(self._alignment.classes)
        self.class_to_idx = {name: number for number, name in enumerate(self.classes)}
        for listed in ("samples", "targets"):
            vars(self).pop(listed, None)
        warn(
            f"this run began with the order and class ids of {self.root}, not timm's, and keeps "
            "them. Give its other datasets class_map=dataset.class_to_idx"
        )

    def _spelled(self, name: Any, basename: bool, absolute: bool) -> str:
        if basename:
            return PurePosixPath(name).name
        return f"{self.root}{os.sep}{name}" if absolute else str(name)


def _class_names(paths: list[str], labels: list[int], classes: list[str]) -> tuple[list[Any], bool]:
    """Each image's class, and whether folders gave them. Ids without names stand for themselves."""
    folders = [path.split("/")[:-1] for path in paths]
    if max(labels) < 0:  # images without classes, as for inference
        return [own[-1] if own else "" for own in folders], True
    names = [classes[label] if classes and label >= 0 else label for label in labels]
    in_folder = [name in own for name, own in zip(names, folders, strict=True)]
    if not any(in_folder):
        return names, False
    # A label that was corrected after the build is no longer its image's folder.
    found = zip(names, folders, in_folder, strict=True)
    return [own[-1] if inside else "" if name == -1 else name for name, own, inside in found], True


def create_dataset(
    name: str = "", root: Any = None, split: str = "validation", **options: Any
) -> ImageDataset:
    """In place of timm's. It opens `root` if that is an archive, or else `root/SPLIT.arrow`.

    It takes timm's `class_map`, `input_img_mode` ("RGB" or "L"), `transform` and
    `target_transform`, and `filmstrip.Dataset`'s `stream` and `storage_options`.
    """
    mode = options.pop("input_img_mode", "RGB")
    passed = {key: options.pop(key) for key in _OF_DATASET if key in options}
    unmet = [key for key, value in options.items() if key not in _OF_OTHER_READERS and value]
    if name not in ("", "filmstrip"):
        unmet.append("name")
    if unmet:
        raise ArgumentError(f"an archive is opened by root and split, without {', '.join(unmet)}")
    if isinstance(root, str | os.PathLike) and os.path.isdir(root):
        synonyms = next((group for group in _SPLITS if split in group), ())
        paths = [Path(root, f"{each}.arrow") for each in (split, *synonyms)]
        root = next(filter(Path.exists, paths), paths[0])
    return ImageDataset(root, mode=mode, **passed)


@dataclass
class _BatchSteps:
    """What timm's collation and prefetcher do to a whole batch, in their order."""

    mixup: Any
    erasing: Any

    def __call__(self, images: Any, labels: Tensor) -> tuple[Tensor, Tensor]:
        if isinstance(images, list):  # the augmentation splits, one after the other
            images, labels = torch.cat(images), torch.cat([labels] * len(images))
        if self.mixup:
            images, labels = timm.data.Mixup.__call__(self.mixup, images, labels)
        return self.erasing(images) if self.erasing else images, labels


class _Loader(DataLoader):
    """A loader through which timm's training script can turn MixUp off."""

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        """A run that began with the archive's own order and ids, as under 0.1, keeps them."""
        data = self.dataset
        if isinstance(data, ImageDataset) and data._chosen is not None:
            stored = copy.copy(data)
            stored._chosen = stored._labels = None
            if (
                isinstance(state_dict, Mapping)
                and state_dict.get("selection") == Catalog(stored).digest
            ):
                data._use_stored_order()
        super().load_state_dict(state_dict)

    @property
    def mixup_enabled(self) -> bool:
        return bool(getattr(self._mixup, "mixup_enabled", False))

    @mixup_enabled.setter
    def mixup_enabled(self, enabled: bool) -> None:
        if self._mixup:
            self._mixup.mixup_enabled = enabled

    @property
    def _mixup(self) -> Any:
        return getattr(self.batch_transform, "mixup", None)


def create_loader(*args: Any, **kwargs: Any) -> Any:
    """Takes the arguments of `timm.data.create_loader`, and gives the same kind of batches.

    It also takes `threads`, `decoder`, `cache`, `seed`, `on_error`, `memory_format` and
    `multibuffering`, for the `filmstrip.DataLoader` that it returns.
    """
    ours = {name: kwargs.pop(name) for name in _OURS if name in kwargs}
    bound = inspect.signature(timm.data.create_loader).bind(*args, **kwargs)
    bound.apply_defaults()
    given = bound.arguments
    if obstacle := _obstacle(given, bound.signature):
        if ours:
            raise ArgumentError(
                f"{obstacle} needs timm's own loader, which has no {', '.join(ours)}"
            )
        warn(f"{obstacle} needs timm's own loader, which decodes an image at a time")
        return timm.data.create_loader(*args, **kwargs)

    dataset, training, prefetches = _unwrapped(given), given["is_training"], given["use_prefetcher"]
    transform, steps = _transforms(given)
    for part in Catalog(dataset).datasets:
        part.transform = transform
    sampler = _sampler(dataset, given)
    if prefetches:
        ours["dtype"] = torch.float16 if given["fp16"] else given["img_dtype"]
    # timm's default names a GPU even where there is none.
    explicit = given["device"] is not bound.signature.parameters["device"].default
    return _Loader(
        dataset,
        batch_size=given["batch_size"],
        shuffle=training and sampler is None,
        sampler=sampler,
        drop_last=training,
        collate_fn=None if prefetches else given["collate_fn"],
        batch_transform=steps,
        device=given["device"] if explicit else None,
        num_workers=given["num_workers"],
        persistent_workers=given["persistent_workers"] and given["num_workers"] > 0,
        **ours,
    )


def _unwrapped(given: dict[str, Any]) -> Any:
    dataset = given["dataset"]
    return dataset.dataset if type(dataset) is timm.data.AugMixDataset else dataset


def _channels(given: dict[str, Any]) -> int:
    size = given["input_size"]
    return int(size[0]) if isinstance(size, tuple | list) and len(size) == 3 else 3


def _obstacle(given: dict[str, Any], signature: inspect.Signature) -> str | None:
    """The argument, if any, that only timm's own loader can honour."""
    if (catalog := Catalog(_unwrapped(given))).foreign:
        return "a dataset that is not filmstrip's"
    known = (
        _OF_LOADER | _ALWAYS_MET | inspect.signature(timm.data.create_transform).parameters.keys()
    )
    for name, parameter in signature.parameters.items():
        # The options of the schedule of sizes mean nothing without `input_size_choices`.
        scheduled = name.startswith(("batch_", "num_batches"))
        if (
            (name not in known or name == "tf_preprocessing")
            and not scheduled
            and given[name] != parameter.default
        ):
            return name
    collate, channels = given["collate_fn"], {len(each.mode) for each in catalog.datasets}
    mixes = type(collate) is timm.data.FastCollateMixup and collate.mode != "half"
    obstacles = {
        "an input_size with other channels than the images": {_channels(given)} != channels,
        "this collate_fn": given["use_prefetcher"] and collate is not None and not mixes,
        "a worker_seeding function": callable(given["worker_seeding"]),
        "num_aug_splits without the prefetcher": given["num_aug_splits"]
        and not given["use_prefetcher"],
    }
    return next((name for name, applies in obstacles.items() if applies), None)


def _transforms(given: dict[str, Any]) -> tuple[Any, _BatchSteps | None]:
    """Erasing is part of each image's transform, unless timm would do it to a whole batch."""
    names = inspect.signature(timm.data.create_transform).parameters.keys() & given.keys()
    settings = {name: given[name] for name in names} | {"use_prefetcher": False}
    if given["use_prefetcher"]:  # which takes a colour model's statistics for grey images too
        settings |= {name: adapt_to_chs(given[name], _channels(given)) for name in ("mean", "std")}
    splits, mixup, erasing = given["num_aug_splits"], given["collate_fn"], None
    if not (given["use_prefetcher"] and (splits or mixup or given["re_split"])):
        return timm.data.create_transform(**settings), None
    if given["re_prob"] and given["is_training"] and not given["no_aug"]:
        parts = (splits or 2) if given["re_split"] else 0
        erasing = _Erasing(
            given["re_prob"], mode=given["re_mode"], max_count=given["re_count"], num_splits=parts
        )
    transform = timm.data.create_transform(**settings | {"re_prob": 0, "separate": splits > 0})
    if splits:
        crop, augment, normalise = transform
        transform = Compose(
            [crop, MultiView([normalise, *[Compose([augment, normalise])] * (splits - 1)])]
        )
    return transform, _BatchSteps(mixup, erasing)


class _Erasing(RandomErasing):  # type: ignore[misc]
    """timm's erasing, on whichever device the batch is."""

    def __call__(self, images: Tensor) -> Any:
        self.device = images.device
        return super().__call__(images)


def _sampler(dataset: Any, given: dict[str, Any]) -> Any:
    repeats = given["num_aug_repeats"]
    if not given["distributed"]:
        if repeats:
            raise ArgumentError("num_aug_repeats needs distributed=True, as in timm")
        return None
    if not given["is_training"]:
        return OrderedDistributedSampler(dataset)
    return RepeatAugSampler(dataset, num_repeats=repeats) if repeats else Sampler(dataset)
