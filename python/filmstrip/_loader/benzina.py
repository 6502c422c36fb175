"""Benzina's way: plans batches from `filmstrip.operations`."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from numbers import Integral
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from filmstrip import operations
from filmstrip._draws import Draws
from filmstrip._errors import ArgumentError, check_integer
from filmstrip._loader.columns import TO_CENTRES, TO_EDGES, Integers, Values
from filmstrip._plan import Plan
from filmstrip._program import Planned

SHAPE_REMINDER = "the second argument of filmstrip.DataLoader is shape, not batch_size"
CONSTANT_FORMS: dict[str, type[operations._Constant]] = {
    "warp_transform": operations.ConstantWarpTransform,
    "color_transform": operations.ConstantColorTransform,
    "bias_transform": operations.ConstantBiasTransform,
    "norm_transform": operations.ConstantNormTransform,
    "oob_transform": operations.ConstantOOBTransform,
}
_LUMA = 0.299, 0.587, 0.114  # as PIL converts


class BenzinaProgram:
    """The `Program` of a loader that has a `shape`.

    Attributes:
        own: the arguments whose operations are the user's code, which is called for each sample.
    """

    unplanned, advice = None, ""
    whites = frozenset([255])

    def __init__(
        self, shape: Any, dtype: torch.dtype | None, given: Mapping[str, Any], mode: str
    ) -> None:
        sides = (shape, shape) if isinstance(shape, Integral) else shape
        if not isinstance(sides, Sequence) or len(sides) != 2:
            raise ArgumentError(f"shape must be an int or (height, width), not {shape!r}")
        height, width = (check_integer("each side of shape", side, 1) for side in sides)
        self._size, self._grey = (width, height), mode == "L"
        self._dtype = dtype or torch.float32
        self._operations = {name: _operation(name, given.get(name)) for name in CONSTANT_FORMS}
        self._given = list(given)
        self.own = [n for n in self._given if not operations._is_built_in(self._operations[n])]
        self.normalises = "bias_transform" in self._given or "norm_transform" in self._given

    def plan(
        self, sizes: NDArray[np.integer], draws: Draws, indices: Integers, read: Callable[..., Any]
    ) -> list[Planned]:
        plan = Plan.identity(sizes)
        plan.size[:], plan.dtype = self._size, self._dtype
        warp, plan.colour, plan.bias, plan.scale, plan.fill = (
            self._evaluate(name, sizes, draws.fork(), indices) for name in CONSTANT_FORMS
        )
        with np.errstate(all="ignore"):  # the core refuses what is not finite, and names the image
            plan.homography = TO_EDGES @ warp @ TO_CENTRES
        if self._grey:  # the bias, norm and fill of the one channel are those of red
            plan.tint[:, :, :3] = _LUMA
        return [Planned.of(plan, channels=1 if self._grey else 3)]

    def finish_sample(self, values: Values) -> Values:
        return values

    def arrange(self, views: Any, tuples: type = tuple) -> Any:
        return views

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


def calls_user(program: object) -> bool:
    """Whether planning with a program runs the user's code, as only Benzina's operations can."""
    return isinstance(program, BenzinaProgram) and bool(program.own)


def _operation(name: str, given: Any) -> Any:
    if isinstance(given, type):
        raise ArgumentError(f"{name} must be an instance, not the class {given.__name__}")
    if callable(given):
        return given
    form: Any = CONSTANT_FORMS[name]
    return form() if given is None else form(given)
