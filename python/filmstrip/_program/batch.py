"""`BatchTransform`: what a loader makes of its `batch_transform` argument."""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any, cast

from torch import Tensor

from filmstrip import transforms
from filmstrip._adapters import equal_of, torchvision
from filmstrip._adapters.bytecode import package_of
from filmstrip._adapters.torchvision import has_labels_getter
from filmstrip._draws import Draws
from filmstrip._errors import ArgumentError
from filmstrip.transforms import Lambda
from filmstrip.transforms._base import Transform
from filmstrip.transforms._containers import AnyTransform, MultiView, is_container, parts_of
from filmstrip.transforms._conversions import Identity
from filmstrip.transforms._mixing import CutMix, Mix, MixUp


class BatchTransform:
    """A transform of whole batches, with their labels.

    It mixes in place: a second batch-sized tensor would cost more than the mixing.

    Attributes:
        calls_user: whether it holds the user's code or draws from the global generators. If not,
            it can run on any thread.
    """

    def __init__(self, transform: Any) -> None:
        if isinstance(transform, type) or not callable(transform):
            raise ArgumentError(
                "batch_transform must be MixUp, CutMix or a function of (images, labels), "
                f"not {transform!r}"
            )
        self._transform = _in_our_classes(transform)
        parts = parts_of(self._transform)
        self.calls_user = not all(type(part) in (MixUp, CutMix, Identity) for part in parts)

    def __call__(self, batch: Any, draws: Draws, keys: Sequence[Hashable] = ()) -> Any:
        """`draws` are those of one sample. In a dict, `keys` start with the images' and labels'."""
        for step in _steps(self._transform, draws):
            if has_labels_getter(step):
                batch = step(batch)
            elif isinstance(batch, Mapping):
                batch = _apply_to_dict(step, batch, draws, keys[:2])
            else:
                batch = _apply(step, batch, draws)
        return batch


def _in_our_classes(transform: AnyTransform) -> AnyTransform:
    """The same transform, with our classes in the place of torchvision's of the same name."""
    if torchvision.version_of(transform) == 1 and type(transform).__name__ == "Lambda":
        return Lambda(transform)
    with suppress(ArgumentError):  # settings that only its own class has
        known, ours = equal_of(transform)
        if ours is not None and _has_our_name(type(known)):
            if is_container(ours):
                ours = replace(ours, transforms=list(map(_in_our_classes, ours.transforms)))
            return cast(AnyTransform, ours)
    return transform


def _has_our_name(kind: type) -> bool:
    """The classes that timm and lightly call so take no batches, and stay as they are."""
    is_named_so = kind.__name__ in (*transforms.__all__, "Sequential")
    return is_named_so and package_of(kind) in ("filmstrip", "torch", "torchvision")


def _steps(transform: AnyTransform, draws: Draws) -> Iterator[AnyTransform]:
    if isinstance(transform, MultiView):
        raise ArgumentError("MultiView goes in the dataset's transform, not in batch_transform")
    if is_container(transform):
        for part in transform._drawn(draws):
            yield from _steps(part, draws)
    elif type(transform) is not Identity:
        yield transform


def _apply_to_dict(
    step: AnyTransform, batch: Mapping[Any, Any], draws: Draws, keys: Sequence[Hashable]
) -> dict[Any, Any]:
    if len(keys) < 2 or not batch.keys() >= set(keys):
        raise ArgumentError(
            "batch_transform finds a dict's images and labels by the dataset's columns, such as "
            f"{{'x': 'image', 'y': 'label'}}, but cannot among the keys {list(batch)!r:.80}"
        )
    result = _apply(step, [batch[key] for key in keys], draws)
    if isinstance(result, Mapping):
        return {key: value for key, value in batch.items() if key not in keys} | dict(result)
    if not isinstance(result, list | tuple) or len(result) != 2:
        raise ArgumentError(
            "batches are dicts, so batch_transform must return the images, (images, labels) or a "
            f"dict, not {result!r:.80}"
        )
    return dict(batch) | dict(zip(keys, result, strict=True))


def _apply(step: AnyTransform, batch: Any, draws: Draws) -> Any:
    if not isinstance(batch, list | tuple) or len(batch) < 2:
        raise ArgumentError(
            f"batch_transform needs batches of (images, labels, ...), not {batch!r:.80}"
        )
    images, labels, *others = batch
    result: Any
    is_ours = package_of(type(step)) == "filmstrip"  # and not a subclass of the user's
    if is_ours and isinstance(step, Mix):
        result = step._apply(images, labels, draws, owned=True)
    elif is_ours and isinstance(step, Transform):
        result = step(images)
    else:
        result = step(images, labels)

    if isinstance(result, Tensor) or _are_views(result, images):
        result = result, labels
    elif not isinstance(result, list | tuple) or len(result) < 2:
        if result is None or others or isinstance(result, list | tuple):
            raise ArgumentError(
                "batch_transform must return the images, (images, labels, ...) or, if the batch "
                f"has no further entries, any object to deliver in its place; not {result!r:.80}"
            )
        return result
    entries = [*result, *others]
    for form in (result, batch):
        if len(getattr(form, "_fields", ())) == len(entries):
            return type(form)(*entries)
    return entries if isinstance(batch, list) else tuple(entries)


def _are_views(result: Any, images: Any) -> bool:
    """Whether a list is MultiView's views, and not (images, labels)."""
    return (
        isinstance(images, list)
        and isinstance(result, list)
        and all(isinstance(view, Tensor) and view.ndim == 4 for view in result)
    )
