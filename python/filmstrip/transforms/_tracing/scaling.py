"""Carries a view's plan and steps over to a further image of the sample, which has another size."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from filmstrip._plan import Filter, Plan
from filmstrip.transforms._steps.operations import Operation, Step
from filmstrip.transforms._tracing.matrices import Floats, Integers, upright


def scaled_sizes(sizes: Integers, scale: float) -> Integers:
    return np.asarray(np.rint(sizes * scale).clip(1), np.int64)


def _stretch(factors: Floats) -> Floats:
    return upright(np.zeros_like(factors), factors)


def scaled_plan(plan: Plan, stored: Floats, scale: float) -> Plan:
    """`stored` has each further image's sides over its first image's."""
    size, sides = scaled_sizes(plan.size, scale), np.tile(stored, 2)
    window = plan.window * sides
    window = np.hstack([np.floor(window[:, :2] + 1e-6), np.ceil(window[:, 2:] - 1e-6)])
    homography = _stretch(stored) @ plan.homography @ _stretch(plan.size / size)
    # A crop of the first image may start between two pixels of this one.
    between = (np.abs(homography - homography.round()) > 1e-6).any(axis=(1, 2))
    was_whole = (plan.homography == plan.homography.round()).all(axis=(1, 2))
    kind = np.maximum(plan.filter, (between & was_whole) * np.uint8(Filter.BILINEAR))
    visible = np.clip(plan.visible * sides, np.tile(window[:, :2], 2), np.tile(window[:, 2:], 2))
    return replace(
        plan,
        size=size,
        homography=homography,
        window=window.astype(np.int64),
        visible=visible,
        filter=kind,
    )


def scaled_steps(steps: Sequence[Step], sizes: Integers, scale: float) -> list[Step]:
    """`sizes` are those that the steps start from. Blurs keep their widths, as in torchvision."""
    result, sizes = [], sizes.copy()
    for step in steps:
        numbers, before = step.numbers.copy(), sizes[step.samples]
        after = before if step.sizes is None else step.sizes
        inward, outward = (scaled_sizes(each, scale) / each for each in (before, after))
        match Operation(step.operations[0]):
            case Operation.WARP:
                matrix = _stretch(inward) @ numbers[:, :9].reshape(-1, 3, 3) @ _stretch(1 / outward)
                numbers[:, :9] = matrix.reshape(-1, 9)
            case Operation.RESIZE_ACROSS | Operation.RESIZE_DOWN as operation:
                axis = int(operation == Operation.RESIZE_DOWN)
                numbers[:, :3] *= inward[:, [axis]]
                numbers[:, :2] = numbers[:, :2].round()
                numbers[:, 1] = np.maximum(numbers[:, 1], numbers[:, 0] + 1)  # a pixel at least
                numbers[:, 2] /= outward[:, axis]
            case Operation.ERASE | Operation.ERASE_WITH_NOISE:
                numbers[:, :4] = np.rint(numbers[:, :4] * np.tile(inward, 2))
        sizes[step.samples] = after
        own = None if step.sizes is None else scaled_sizes(step.sizes, scale)
        result.append(replace(step, numbers=numbers, sizes=own))
    return result
