"""Finds which of a dataset's samples are neighbours in an archive."""

from __future__ import annotations

from typing import Any

import numpy as np
from torch.utils.data import ConcatDataset

from filmstrip._loader.catalog import Catalog, archives_within, find_wrapper, unwrapped
from filmstrip._loader.dataset import Dataset
from filmstrip._loader.windows import Blocks, Windows, fitting_window


def default_window(dataset: Any, ranks: int) -> int | None:
    """None unless it is streamed. A sparse subset fetches rows that it does not use."""
    rows = fitting_window(archives_within(dataset, in_lists=True), ranks)
    if rows is None or not len(dataset):
        return None
    if _archive_lengths(unwrapped(dataset) or dataset) is not None:
        return rows
    block_rows = Windows.of(rows, ranks).block_rows
    fetched = len(find_blocks(dataset, block_rows).archives) * block_rows
    return max(rows * len(dataset) // fetched, 1)


def find_blocks(dataset: Any, rows: int) -> Blocks:
    """A block is what a dataset has of `rows` rows of an archive, from a multiple of that."""
    dataset = unwrapped(dataset) or dataset
    if (lengths := _archive_lengths(dataset)) is not None:
        counts, ends = -(-np.array(lengths) // rows), np.cumsum(lengths)
        archives = np.repeat(np.arange(len(lengths)), counts)
        within = np.arange(len(archives)) - (counts.cumsum() - counts)[archives]
        return Blocks(np.append((ends - lengths)[archives] + within * rows, ends[-1]), archives)
    _, images = Catalog(dataset).find(np.arange(len(dataset)))
    stored = images.sources << 40 | images.rows
    indices = np.argsort(stored, kind="stable")
    starts = np.flatnonzero(np.diff(stored[indices] // rows, prepend=-1))
    return Blocks(np.append(starts, len(indices)), images.sources[indices[starts]], indices)


def _archive_lengths(dataset: Any) -> list[int] | None:
    """If the dataset is whole archives, one after the other. What is opaque counts as one."""
    if find_wrapper(dataset):
        return [len(dataset)]
    if isinstance(dataset, ConcatDataset):
        parts = list(map(_archive_lengths, dataset.datasets))
        return None if None in parts else [length for part in parts for length in part or ()]
    whole = isinstance(dataset, Dataset) and dataset._chosen is None
    return list(map(len, dataset._archives)) if whole else None
