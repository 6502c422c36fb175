"""Benzina's way: plans batches from `filmstrip.operations`."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from numbers import Integral
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from filmstrip import operations
from filmstrip._draws import Draws
from filmstrip._errors import ArgumentError, check_integer
from filmstrip._loader.render.images import Integers
from filmstrip._plan import Plan
from filmstrip.transforms._tracing.planned import Planned
from filmstrip.transforms._tracing.trace import Trace

SHAPE_REMINDER = "the second argument of filmstrip.DataLoader is shape, not batch_size"
CONSTANT_FORMS: dict[str, type[operations._Constant]] = {
    "warp_transform": operations.ConstantWarpTransform,
    "color_transform": operations.ConstantColorTransform,
    "bias_transform": operations.ConstantBiasTransform,
    "norm_transform": operations.ConstantNormTransform,
    "oob_transform": operations.ConstantOOBTransform,
}

# Benzina puts pixel centres at whole numbers, and a plan puts pixel edges there.
_TO_CENTRES = np.array([[1, 0, -0.5], [0, 1, -0.5], [0, 0, 1]])
_TO_EDGES = np.array([[1, 0, 0.5], [0, 1, 0.5], [0, 0, 1]])


class BenzinaProgram:
    unplanned = fingerprint = None
    whites = frozenset([255])

    def __init__(
        self,
        shape: Any,
        dtype: torch.dtype | None,
        moved: Sequence[str],
        given: Mapping[str, Any],
    ) -> None:
        sides = (shape, shape) if isinstance(shape, Integral) else shape
        if not isinstance(sides, Sequence) or len(sides) != 2:
            raise ArgumentError(f"shape must be an int or (height, width), not {shape!r}")
        height, width = (check_integer("each side of shape", side, 1) for side in sides)
        if moved:
            raise ArgumentError(f"the column {moved[0]!r} needs the dataset's transform, not shape")
        self._size = (width, height)
        self._dtype = dtype or torch.float32
        self._operations = {name: _operation(name, given.get(name)) for name in CONSTANT_FORMS}
        self._given = list(given)
        self.own = [n for n in self._given if not operations._is_built_in(self._operations[n])]
        self.normalises = "bias_transform" in self._given or "norm_transform" in self._given

    def plan(self, sizes: NDArray[np.integer], draws: Draws, indices: Integers) -> Planned:
        trace, plan = Trace(sizes.astype(np.int64)), Plan.identity(sizes)
        plan.size[:], plan.dtype = self._size, self._dtype
        warp, plan.colour, plan.bias, plan.scale, plan.fill = (
            self._evaluate(name, sizes, draws.fork(), indices) for name in CONSTANT_FORMS
        )
        with np.errstate(all="ignore"):  # the core refuses what is not finite, and names the image
            plan.homography = _TO_EDGES @ warp @ _TO_CENTRES
        trace.adopt(plan)
        return Planned([trace], multi_view=False)

    def explain(self) -> str:
        fused, called = (", ".join(names) or "nothing" for names in (self._given, self.own))
        return f"fused into the warp: {fused}\ncalled per sample, in Python: {called}"

    def _evaluate(
        self, name: str, sizes: NDArray[np.integer], draws: Draws, indices: Integers
    ) -> NDArray[np.float64]:
        operation = self._operations[name]
        if name not in self.own:
            values: NDArray[np.float64] = operation._for_batch(sizes, self._size, draws)
            return values
        rng, results = np.random.RandomState(0), []
        for index, size, seed in zip(
            indices.tolist(), sizes.tolist(), draws.keys.tolist(), strict=True
        ):
            rng.seed(divmod(seed, 2**32))
            result = operation(index, tuple(size), self._size, rng)
            results.append(CONSTANT_FORMS[name]._parse(f"the result of {name}", result))
        return np.array(results)


def _operation(name: str, given: Any) -> Any:
    if isinstance(given, type):
        raise ArgumentError(f"{name} must be an instance, not the class {given.__name__}")
    if callable(given):
        return given
    form: Any = CONSTANT_FORMS[name]
    return form() if given is None else form(given)
