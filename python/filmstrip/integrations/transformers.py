"""Hugging Face's `Trainer`, with filmstrip's loaders."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping
from functools import partial
from typing import Any
from unittest import mock

import accelerate
import transformers
import transformers.trainer
from torch.utils.data import RandomSampler, SequentialSampler

from filmstrip._errors import ArgumentError
from filmstrip._loader.catalog import Catalog
from filmstrip._loader.loader import DataLoader
from filmstrip.integrations import _require
from filmstrip.integrations.accelerate import PreparedLoader, prepare, skip_first_batches

__all__ = ["Trainer"]

_require(transformers)

_ARGUMENTS = (
    "num_workers",
    "persistent_workers",
    "prefetch_factor",
    "multiprocessing_context",
    "drop_last",
)


class Trainer(transformers.Trainer):  # type: ignore[misc]
    """A `transformers.Trainer` that loads filmstrip's datasets with `filmstrip.DataLoader`.

    It takes that class's arguments, and leaves other datasets to it.

    Args:
        batch_transform: for the training loader, such as MixUp.
        loader_options: more arguments of every `filmstrip.DataLoader`, such as `threads`.
    """

    def __init__(
        self,
        *args: Any,
        batch_transform: Any = None,
        loader_options: Mapping[str, Any] | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(*args, **kwargs)
        self._batch_transform, self._loader_options = batch_transform, dict(loader_options or {})
        self._evaluation_loaders: dict[str, tuple[object, DataLoader]] = {}

    def train(self, *args: Any, **kwargs: Any) -> Any:
        """As `transformers.Trainer.train`. A resumed run gets the pixels of an unbroken one."""
        if hasattr(transformers.Trainer, "get_resumed_dataloader"):
            return super().train(*args, **kwargs)
        # Releases without that hook call this name, whose function would build torch's loader.
        with mock.patch("transformers.trainer.skip_first_batches", self.get_resumed_dataloader):
            return super().train(*args, **kwargs)

    def get_resumed_dataloader(self, dataloader: Any, num_batches: int) -> Any:
        """The loader, with its next pass starting after so many batches."""
        if isinstance(dataloader, PreparedLoader):
            return skip_first_batches(dataloader, num_batches)
        return accelerate.skip_first_batches(dataloader, num_batches)

    def _get_dataloader(
        self,
        dataset: Any,
        description: str,
        batch_size: int,
        sampler_fn: Callable[[Any], Any] | None = None,
        is_training: bool = False,
        dataloader_key: str | None = None,
    ) -> Any:
        if not Catalog(dataset).archives:
            if is_training and (self._batch_transform or self._loader_options):
                raise ArgumentError("batch_transform and loader_options need a filmstrip.Dataset")
            return super()._get_dataloader(
                dataset, description, batch_size, sampler_fn, is_training, dataloader_key
            )
        # A loader that is kept from one evaluation to the next keeps its decoders.
        size, kept = self._evaluation_loaders.get(dataloader_key or "", (None, None))
        if kept is not None and kept.dataset is dataset and size == batch_size:
            kept.set_epoch(0)
            return kept
        loader = self._new_loader(
            dataset, description, batch_size, sampler_fn and sampler_fn(dataset), is_training
        )
        if dataloader_key:
            self._evaluation_loaders[dataloader_key] = batch_size, loader
        return loader

    def _new_loader(
        self, dataset: Any, description: str, batch_size: int, sampler: Any, is_training: bool
    ) -> DataLoader:
        args, collator = self.args, self.data_collator
        options: dict[str, Any] = {
            name: getattr(args, f"dataloader_{name}", None) for name in _ARGUMENTS
        }
        options["seed"] = args.seed if args.data_seed is None else args.data_seed
        if (
            type(sampler) is RandomSampler
            and not sampler.replacement
            and len(sampler) == len(dataset)
        ):
            options["shuffle"] = True
        elif type(sampler) is not SequentialSampler:
            options["sampler"] = sampler
        stacks = (
            collator is transformers.default_data_collator
            or type(collator) is transformers.DefaultDataCollator
        )
        if not stacks:
            options["collate_fn"] = self._get_collator_with_removed_columns(collator, description)
        if is_training:
            options["batch_transform"] = self._batch_transform
        loader = prepare(
            self.accelerator,
            DataLoader(dataset, batch_size=batch_size, **options | self._loader_options),
        )
        assert isinstance(loader, PreparedLoader)
        if stacks:
            self._set_signature_columns_if_needed()
            loader._adapt = partial(
                _inputs, self._signature_columns if args.remove_unused_columns else None
            )
        return loader


def _inputs(wanted: Collection[str] | None, batch: Any) -> dict[str, Any]:
    """What the default collator would keep of a batch, under the names that it would give."""
    if not isinstance(batch, Mapping):
        raise ArgumentError(
            "Trainer needs batches that are dicts: give the dataset such columns as "
            "{'pixel_values': 'image', 'labels': 'label'}"
        )
    return {
        "labels" if key in ("label", "label_ids") else key: value
        for key, value in batch.items()
        if (wanted is None or key in wanted)
        and not (isinstance(value, list) and isinstance(value[0], str))
    }
