"""One request to the core: samples that share a transform and a size, often a whole batch."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from functools import partial
from itertools import islice
from typing import Any

import torch
from torch import Tensor

from filmstrip import _core
from filmstrip._archive.kinds import TILES, Motion
from filmstrip._draws import Draws
from filmstrip._errors import ArchiveError, DamagedImageError, Error
from filmstrip._loader.concurrency.threads import one_thread
from filmstrip._loader.device.slots import Spec
from filmstrip._loader.render.benzina import BenzinaProgram
from filmstrip._loader.render.cast import Cast
from filmstrip._loader.render.columns import Moving, Values, sample_of
from filmstrip._loader.render.images import Images, Integers
from filmstrip._loader.render.python_rest import finish_sample
from filmstrip.transforms._program import Program
from filmstrip.transforms._tracing.planned import Planned


@dataclass(frozen=True, eq=False)
class Renderer:
    """How the samples of one dataset are made."""

    program: Program | BenzinaProgram
    columns: tuple[str, ...]
    moving: Moving
    target_transform: Callable[[Any], Any] | None = None

    def requests(
        self, images: Images, places: Integers, draws: Draws, cast: Cast
    ) -> Iterator[Request]:
        """Plans the samples at these places of a batch: together, or else each one alone."""
        if isinstance(self.program, BenzinaProgram):
            planned = self.program.plan(images.sizes(), draws[places], images.indices)
        else:
            targets = {name: partial(self._read_all, name, images) for name in self.moving.targets}
            planned = self.program.plan(images.sizes(), draws[places], targets)
        if planned.uniform or len(images) == 1:
            yield Request(self, images, places, planned, cast)
        else:
            for at in range(len(images)):
                yield from self.requests(images[at : at + 1], places[at : at + 1], draws, cast)

    def _read_all(self, name: str, images: Images) -> list[Any]:
        return [self.moving.read(name, *place) for place in images.places()]


class Request:
    """Call `push`, then `pull`, then `finish`, which sets `values`."""

    values: Values

    def __init__(
        self, renderer: Renderer, images: Images, places: Integers, planned: Planned, cast: Cast
    ) -> None:
        self.renderer, self.images, self.places, self.planned = renderer, images, places, planned
        moving = self._moving = renderer.moving
        with self._naming_the_sample("transform"):
            self._outputs = {"image": planned.outputs()}
            for column in moving.images:
                stored = images.sizes(column.name) / images.sizes()
                self._outputs[column.name] = planned.outputs(stored, float(column.scale))
        outputs = [output for each in self._outputs.values() for output in each]
        fused = planned.final and all(cast.fuses_with(output.dtype) for output in outputs)
        self.specs = [
            Spec(
                len(images),
                output.height,
                output.width,
                dtype=(cast.dtype or output.dtype) if fused else output.dtype,
                channels_last=fused and cast.memory_format == torch.channels_last,
            )
            for output in outputs
        ]
        self._cast = None if fused else cast
        self._tiles = {
            name: images.tiles(TILES if name == "image" else name) for name in self._outputs
        }
        self._tickets: dict[str, _core.Ticket] = {}
        self._pixels: dict[str, list[Tensor]] = {}
        self._targets: dict[str, tuple[Motion, list[Any]]] = {}
        self._stored = {
            name: images.column(name) for name in renderer.columns if not moving.per_view(name)
        }

    @property
    def has_work(self) -> bool:
        """Whether anything is left to compute once the core is done."""
        return self._cast is not None or bool(self._moving.targets)

    @property
    def pixels(self) -> list[Any]:
        """Once it is finished: the images, and then the further ones."""
        return [self.values[name] for name in self._outputs]

    def push(self, pipeline: _core.Pipeline, pixels: Sequence[Tensor]) -> None:
        """`pixels` has a tensor for each of `specs`."""
        remaining = zip(self.specs, pixels, strict=True)
        for name, outputs in self._outputs.items():
            own = list(islice(remaining, len(outputs)))
            views = [
                (output.plan, *spec.canvas(tensor), output.chains)
                for output, (spec, tensor) in zip(outputs, own, strict=True)
            ]
            self._pixels[name] = [tensor for _, tensor in own]
            sources, fetched = self._tiles[name]
            with self._naming_the_sample("warp"):
                self._tickets[name] = pipeline.push(
                    sources, self.images.rows, views, self._pixels[name], fetched
                )

    def cancel(self) -> None:
        for ticket in list(self._tickets.values()):
            ticket.cancel()

    def pull(self, timeout: float) -> dict[int, DamagedImageError]:
        """Waits for the core. Gives the damaged samples by place: if any, the pixels are void."""
        damage: dict[int, DamagedImageError] = {}
        for name, ticket in self._tickets.items():
            with self._naming_the_sample("read"):
                causes = ticket.pull(timeout)
            if causes is None:
                raise TimeoutError
            for sample, cause in causes.items():
                cause += "" if name == "image" else f", in its {name}"
                damage.setdefault(sample, self.images.damaged(sample, cause))
        for name, motion in self._moving.targets.items():
            self._targets[name] = motion, (values := [])
            for sample, place in enumerate(self.images.places()):
                try:
                    values.append(self._moving.read(name, *place))
                except DamagedImageError as error:
                    damage.setdefault(sample, error)
        return {int(self.places[sample]): error for sample, error in damage.items()}

    def finish(self) -> None:
        """Gives the pixels their last form, and brings the other columns along."""
        with nullcontext() if self.planned.final else one_thread():
            values = {name: self.planned.finish(each) for name, each in self._pixels.items()}
        multi_view = isinstance(values["image"], list)
        if cast := self._cast:
            values = {
                name: list(map(cast, each)) if multi_view else cast(each)
                for name, each in values.items()
            }
        if "homography" in self.renderer.columns:
            views = [self.images.to_source(view) for view in self.planned.homographies()]
            values["homography"] = views if multi_view else views[0]
        self.values = values | self.planned.move(self._targets) | self._stored

    def item(self, sample: int, *, per_sample: bool) -> list[Any]:
        """One sample as [image, *columns]. `per_sample` runs the rest of the transform on it."""
        values, program = sample_of(self.values, sample, self._moving), self.renderer.program
        if per_sample and isinstance(program, Program):
            values |= finish_sample(program, values, self._moving)
        return self._entries(values, tuple)

    def batch(self) -> list[Any]:
        """All the samples as [images, *columns]. As in torch, tuples of views collate to lists."""
        return self._entries(self.values, list)

    def _entries(self, values: Values, tuples: type) -> list[Any]:
        program, names = self.renderer.program, ("image", *self.renderer.columns)
        if isinstance(program, BenzinaProgram):
            return [values[name] for name in names]
        return [
            program.arrange(values[name], tuples) if self._moving.per_view(name) else values[name]
            for name in names
        ]

    @contextmanager
    def _naming_the_sample(self, verb: str) -> Iterator[None]:
        try:
            yield
        except Error as error:
            if (sample := getattr(error, "sample", None)) is None:
                raise
            if isinstance(error, ArchiveError):
                self.images.archive_of(sample).file.check_unchanged()
            raise type(error)(f"cannot {verb} {self.images.describe(sample)}: {error}") from None
