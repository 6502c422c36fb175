"""Tells when a transform needs more of the images than an archive built with `--size` has kept.

A few samples are planned twice, at their stored sizes and at their files' sizes. That shows what
the transform would have done under `ImageFolder`, whichever library it comes from.
"""

from __future__ import annotations

from typing import Any
from weakref import WeakSet

import numpy as np
from numpy.typing import NDArray

from filmstrip._archive import Archive
from filmstrip._draws import Draws
from filmstrip._errors import ArgumentError, WarnOnce
from filmstrip._loader.batch import Group
from filmstrip._loader.benzina import calls_user
from filmstrip._loader.columns import Images
from filmstrip._program import Program

_PROBES, _PROBED_IMAGES = 64, 4
_MOST = 0.75  # of the samples: a random crop now and then enlarges even a full-size image
_ENLARGED, _SHIFTED = 1.01, 0.02
_CORNERS = np.array([[0, 0], [1, 0], [0, 1]])
_PYTHON = "Python code gets them at that size, and not at their files'"

# The programs that have been tried on shrunk images: alone, and inside a wrapper.
_tried: dict[bool, WeakSet[Program]] = {False: WeakSet(), True: WeakSet()}


def stored_size(archive: Archive) -> int:
    """The `--size` that an archive was built with, or 0 if its images keep their sizes."""
    return int(archive.header.settings.get("size") or 0)


def check_detail(group: Group, images: Images, warn: WarnOnce, in_wrapper: bool = False) -> None:
    """Warns if a group's transform suffers from `--size`. Each is tried once, on shrunk images."""
    limits = [stored_size(archive) for archive, _ in images.places()]
    if not any(limits) or group.program in _tried[in_wrapper]:
        return
    candidates = np.flatnonzero(np.greater(limits, 0) & (images.sizes().min(axis=1) >= limits))
    if not len(candidates):
        return
    images = images[images.sources == images.sources[candidates[0]]]  # for few columns to fetch
    shrunk = np.flatnonzero((images.source_sizes() > images.sizes()).any(axis=1))
    if not len(shrunk):
        return
    _tried[in_wrapper].add(group.program)
    probes = images[np.resize(shrunk[:_PROBED_IMAGES], _PROBES)]
    if harm := _harm(group, probes, in_wrapper or bool(group.program.unplanned)):
        archive = probes.archive_of(0)
        warn(
            f"{archive.path} was built with --size {stored_size(archive)}, which shrank its "
            f"images, and {harm}: build it without --size, or with a larger one",
            topic=f"size {archive.fingerprint}",
        )


def _harm(group: Group, images: Images, python_follows: bool) -> str | None:
    if calls_user(group.program):  # code that may count or keep state cannot be tried out
        return _PYTHON
    stored, source = images.sizes(), images.source_sizes()
    try:
        ours, theirs = _views(group, images, stored), _views(group, images, source)
    except ArgumentError:  # such as a crop that does not fit, which its batch will report
        return None
    for (size, corners), (source_size, source_corners) in zip(ours, theirs, strict=True):
        spans = np.linalg.norm(corners[:, 1:] - corners[:, :1], axis=2)
        shifts = np.abs(corners / stored[:, None] - source_corners / source[:, None])
        rounding = 1.5 / np.minimum(size, stored).min(axis=1)
        if np.mean((size > _ENLARGED * spans).any(axis=1)) >= _MOST:
            return "the transform enlarges them again, without the detail that their files have"
        if np.mean(shifts.max(axis=(1, 2)) > np.maximum(_SHIFTED, rounding)) >= _MOST:
            return "the transform counts in pixels, so it takes another part than of their files"
        if python_follows and np.mean((np.abs(size - source_size) > 1).any(axis=1)) >= _MOST:
            return _PYTHON
    return None


def _views(group: Group, images: Images, sizes: NDArray[Any]) -> list[tuple[Any, Any]]:
    """For each view: the output's sizes, and where three of its corners lie in such images."""
    growth = np.tile(sizes / images.sizes(), 2)

    def read(name: str) -> list[Any]:
        values = [group.columns.read(name, *place) for place in images.places()]
        return list(map(np.multiply, values, growth)) if name == "boxes" else values

    views: dict[int, tuple[Any, Any]] = {}
    count = len(images)
    for planned in group.program.plan(sizes, Draws.at(0, np.arange(count)), images.indices, read):
        for number, matrices in enumerate(planned.homographies()):
            size = planned.views[number].geometry.sizes
            points = np.dstack([_CORNERS * size[:, None], np.ones((len(size), 3))])
            points = points @ matrices.transpose(0, 2, 1)
            whole = views.setdefault(number, (np.zeros((count, 2)), np.zeros((count, 3, 2))))
            whole[0][planned.samples] = size
            whole[1][planned.samples] = points[..., :2] / points[..., 2:]
    return list(views.values())
