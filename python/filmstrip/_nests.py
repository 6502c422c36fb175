"""Walks nests of lists, tuples, dicts and dataclasses, such as batches."""

from __future__ import annotations

import copy
import dataclasses
import operator
from collections.abc import Callable, Mapping, MutableMapping
from typing import Any

from torch import Tensor


def map_items(value: Any, change: Callable[[Any], Any]) -> Any:
    """A container of the same type with each item changed; if none changes, the same container."""
    if isinstance(value, Mapping):
        keys, items = list(value), list(value.values())
    elif isinstance(value, list | tuple):
        items = list(value)
    elif dataclasses.is_dataclass(value) and not isinstance(value, type):
        keys = [field.name for field in dataclasses.fields(value)]
        items = [getattr(value, key) for key in keys]
    else:
        return value
    changed = [change(item) for item in items]
    if all(map(operator.is_, changed, items)):
        return value
    if isinstance(value, list | tuple):
        return type(value)(*changed) if hasattr(value, "_fields") else type(value)(changed)
    if isinstance(value, Mapping) and not isinstance(value, MutableMapping):
        return dict(zip(keys, changed, strict=True))
    clone: Any = copy.copy(value)
    assign = operator.setitem if isinstance(value, Mapping) else object.__setattr__
    for key, item in zip(keys, changed, strict=True):
        assign(clone, key, item)
    return clone


def map_leaves(value: Any, change: Callable[[Any], Any], kind: type = Tensor) -> Any:
    """The nest with each tensor, or each object of another kind, changed."""
    if isinstance(value, kind):
        return change(value)
    if isinstance(value, str):  # the usual leaf, in long lists
        return value
    return map_items(value, lambda item: map_leaves(item, change, kind))


def leaves(value: Any, kind: type = Tensor) -> list[Any]:
    """The tensors in a nest, or its objects of another kind."""
    found = []

    def note(leaf: Any) -> Any:
        found.append(leaf)
        return leaf

    map_leaves(value, note, kind)
    return found
