"""lightly's own steps. Its view transforms are plain wrappers around those and torchvision's."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from filmstrip._adapters.attributes import construct, settings_of
from filmstrip._draws import Draws
from filmstrip._planning import adjustments
from filmstrip._planning.form import UnplannableError
from filmstrip._planning.trace import Trace
from filmstrip.transforms import _arguments as check
from filmstrip.transforms._affine import RandomRotation
from filmstrip.transforms._arguments import Span
from filmstrip.transforms._base import Transform
from filmstrip.transforms._colour import RandomSolarize
from filmstrip.transforms._containers import RandomApply


@dataclass(eq=False)
class GaussianBlur(Transform):
    """PIL's blur, at a random sigma."""

    prob: float
    sigmas: Span

    def __post_init__(self) -> None:
        check.number("prob", self.prob)
        check.span("sigmas", self.sigmas, 0)

    def _trace(self, trace: Trace, draws: Draws) -> None:
        if trace.form.kind != "pil":
            raise UnplannableError("it comes after the image has become a tensor")
        trace.sometimes(self.prob, self._apply, draws)

    def _apply(self, trace: Trace, draws: Draws) -> None:
        low, high = check.span("sigmas", self.sigmas)
        adjustments.blur_like_pil(trace, draws.uniform(low, high), high)


_CLASSES: dict[str, Callable[..., Transform]] = {
    "GaussianBlur": GaussianBlur,
    "RandomRotate": lambda prob, angle: RandomApply([RandomRotation((angle, angle))], prob),
    "RandomSolarization": lambda prob, threshold: RandomSolarize(threshold, prob),
}


def convert(transform: Any) -> Transform | None:
    make = _CLASSES.get(type(transform).__name__)
    return construct(make, settings_of(transform)) if make else None
