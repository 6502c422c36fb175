"""One request to the core: samples that share a transform and a size, often a whole batch."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from numpy.typing import NDArray
from torch import Tensor

from filmstrip import _core
from filmstrip._archive import Archive
from filmstrip._draws import Draws
from filmstrip._errors import DamagedImageError, Error
from filmstrip._loader.concurrency.threads import one_thread
from filmstrip._loader.device.slots import Spec
from filmstrip._loader.render.benzina import BenzinaProgram
from filmstrip._loader.render.cast import Cast
from filmstrip._loader.render.columns import Values, kind_of, moving, sample_of
from filmstrip._loader.render.images import Images, Integers
from filmstrip.transforms._program import Program
from filmstrip.transforms._tracing.planned import Planned


def _read_all(read: Callable[[Archive, int], Any], images: Images) -> list[Any]:
    return [read(images.archive_of(sample), row) for sample, row in enumerate(images.rows.tolist())]


@dataclass(frozen=True, eq=False)
class Renderer:
    """How the samples of one dataset are made."""

    program: Program | BenzinaProgram
    columns: tuple[str, ...]
    target_transform: Callable[[Any], Any] | None = None

    def requests(
        self, images: Images, places: Integers, draws: Draws, cast: Cast
    ) -> Iterator[Request]:
        """Plans the samples at these places of a batch: together, or else each one alone."""
        if isinstance(self.program, BenzinaProgram):
            planned = self.program.plan(images.sizes(), draws[places], images.indices)
        else:
            readers = moving(self.columns).items()
            targets = {name: partial(_read_all, read, images) for name, read in readers}
            planned = self.program.plan(images.sizes(), draws[places], targets)
        if planned.uniform or len(images) == 1:
            yield Request(self, images, places, planned, cast)
        else:
            for at in range(len(images)):
                yield from self.requests(images[at : at + 1], places[at : at + 1], draws, cast)


class Request:
    """Call `push`, then `pull`, then `finish`, which sets `values`."""

    values: Values

    def __init__(
        self, renderer: Renderer, images: Images, places: Integers, planned: Planned, cast: Cast
    ) -> None:
        self.renderer, self.images, self.places, self.planned = renderer, images, places, planned
        with self._naming_the_sample("transform"):
            self._outputs = planned.outputs()
        fused = planned.final and all(cast.fuses_with(output.dtype) for output in self._outputs)
        self.specs = [
            Spec(
                len(images),
                output.height,
                output.width,
                dtype=(cast.dtype or output.dtype) if fused else output.dtype,
                channels_last=fused and cast.memory_format == torch.channels_last,
            )
            for output in self._outputs
        ]
        self._cast = None if fused else cast
        self._readers = moving(renderer.columns)
        self._moving: dict[str, list[NDArray[Any]]] = {}
        self._stored = {
            name: images.column(name) for name in renderer.columns if not kind_of(name).per_view
        }

    @property
    def has_work(self) -> bool:
        """Whether anything is left to compute once the core is done."""
        return self._cast is not None or bool(self._readers)

    def push(self, pipeline: _core.Pipeline, pixels: Sequence[Tensor]) -> None:
        """`pixels` has a tensor for each of `specs`."""
        views = [
            (output.plan, *spec.canvas(tensor), output.chains)
            for output, spec, tensor in zip(self._outputs, self.specs, pixels, strict=True)
        ]
        with self._naming_the_sample("warp"):
            self.ticket = pipeline.push(self.images.sources, self.images.rows, views, pixels)
        self._pixels = pixels

    def pull(self, timeout: float) -> dict[int, DamagedImageError]:
        """Waits for the core. Gives the damaged samples by place: if any, the pixels are void."""
        with self._naming_the_sample("read"):
            causes = self.ticket.pull(timeout)
        if causes is None:
            raise TimeoutError
        damage = {sample: self.images.damaged(sample, cause) for sample, cause in causes.items()}
        for name, read in self._readers.items():
            values = self._moving[name] = []
            for sample, row in enumerate(self.images.rows.tolist()):
                try:
                    values.append(read(self.images.archive_of(sample), row))
                except DamagedImageError as error:
                    damage.setdefault(sample, error)
        return {int(self.places[sample]): error for sample, error in damage.items()}

    def finish(self) -> None:
        """Gives the pixels their last form, and brings the other columns along."""
        with nullcontext() if self.planned.final else one_thread():
            values = self.planned.finish(self._pixels, self._moving)
        images = values["image"]
        multi_view = isinstance(images, list)
        if cast := self._cast:
            values["image"] = list(map(cast, images)) if multi_view else cast(images)
        if "homography" in self.renderer.columns:
            views = [self.images.to_source(view) for view in self.planned.homographies()]
            values["homography"] = views if multi_view else views[0]
        self.values = values | self._stored

    def item(self, sample: int, *, per_sample: bool) -> list[Any]:
        """One sample as [image, *columns]. `per_sample` runs the rest of the transform on it."""
        values, program = sample_of(self.values, sample), self.renderer.program
        if per_sample and isinstance(program, Program):
            values |= program.finish_sample({key: values[key] for key in ("image", *self._readers)})
        return self._entries(values, tuple)

    def batch(self) -> list[Any]:
        """All the samples as [images, *columns]. As in torch, tuples of views collate to lists."""
        return self._entries(self.values, list)

    def _entries(self, values: Values, tuples: type) -> list[Any]:
        program, names = self.renderer.program, ("image", *self.renderer.columns)
        if isinstance(program, BenzinaProgram):
            return [values[name] for name in names]
        return [
            program.arrange(values[name], tuples) if kind_of(name).per_view else values[name]
            for name in names
        ]

    @contextmanager
    def _naming_the_sample(self, verb: str) -> Iterator[None]:
        try:
            yield
        except Error as error:
            if (sample := getattr(error, "sample", None)) is None:
                raise
            raise type(error)(f"cannot {verb} {self.images.describe(sample)}: {error}") from None
