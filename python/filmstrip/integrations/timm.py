"""timm's `create_dataset` and `create_loader`, for archives."""

from __future__ import annotations

import inspect
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import timm.data
import torch
from timm.data.distributed_sampler import OrderedDistributedSampler, RepeatAugSampler
from timm.data.random_erasing import RandomErasing
from torch import Tensor

from filmstrip._errors import ArgumentError, warn
from filmstrip._loader.catalog import Catalog
from filmstrip._loader.dataset import Dataset
from filmstrip._loader.loader import DataLoader
from filmstrip._loader.order.samplers import Sampler
from filmstrip.transforms import Compose, MultiView

__all__ = ["create_dataset", "create_loader"]

_SPLITS = (("train", "training"), ("val", "valid", "validation", "eval", "evaluation"))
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


def create_dataset(
    name: str = "", root: Any = None, split: str = "validation", **options: Any
) -> Dataset:
    """Opens `root` if it is an archive, or else the archive `root/SPLIT.arrow`."""
    transforms = {key: options.pop(key, None) for key in ("transform", "target_transform")}
    unmet = [
        key
        for key, value in options.items()
        if key not in _OF_OTHER_READERS and value and (key, value) != ("input_img_mode", "RGB")
    ]
    if unmet := ["name"] * (name not in ("", "filmstrip")) + unmet:
        raise ArgumentError(
            f"an archive is opened by root and split alone, without {', '.join(unmet)}"
        )
    if Path(root).is_dir():
        synonyms = next((group for group in _SPLITS if split in group), ())
        paths = [Path(root, f"{each}.arrow") for each in (split, *synonyms)]
        root = next(filter(Path.exists, paths), paths[0])
    return Dataset(root, **transforms)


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
    """timm's training script turns MixUp off through its loader."""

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


def _obstacle(given: dict[str, Any], signature: inspect.Signature) -> str | None:
    """The argument, if any, that only timm's own loader can honour."""
    if Catalog(_unwrapped(given)).foreign:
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
    size, collate = given["input_size"], given["collate_fn"]
    mixes = type(collate) is timm.data.FastCollateMixup and collate.mode != "half"
    obstacles = {
        "an input_size without 3 channels": isinstance(size, tuple | list)
        and size[:-2]
        and size[0] != 3,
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
