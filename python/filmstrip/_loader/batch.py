"""`Batch`: one batch's way through the core, from its `Order` to its pixels and columns."""

from __future__ import annotations

import math
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import dataclass, field
from functools import partial
from itertools import islice, product
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from filmstrip import _core
from filmstrip._archive.kinds import TILES
from filmstrip._background import Task
from filmstrip._buckets import Bucket
from filmstrip._draws import Draws, hash_integers
from filmstrip._errors import ArchiveError, DamagedImageError, Error
from filmstrip._loader.columns import Columns, Images, Integers, Values, sample_of
from filmstrip._loader.device.slots import Spec
from filmstrip._loader.threads import one_thread
from filmstrip._native import threadless_pipeline
from filmstrip._program import Output, Planned, Program

# What draws are for. Saved states rely on these values.
PLANNING, SAMPLE_CODE, TARGET_CODE, BATCH_CODE, REPLACING = (hash_integers(n) for n in range(5))

Damage = dict[int, DamagedImageError]
"""What is wrong with some samples, by their places in a batch."""

Allocator = Callable[[Sequence[Spec]], list[Tensor]]


class BatchTimeoutError(TimeoutError):
    """A batch is late, but not lost: `next` may be tried again."""

    def __str__(self) -> str:
        return f"no batch came within timeout={self.args[0]:g} seconds"


@dataclass(frozen=True)
class Order:
    """A batch before anything is read: its indices, and the keys of its random draws."""

    number: int  # of the batch, in its epoch
    indices: Any  # as the sampler gave them
    keys: NDArray[np.uint64]
    bucket: Bucket | None = None
    earlier: Any = ()  # the indices of the batch before, which may replace damaged images

    def __len__(self) -> int:
        return len(self.keys)

    def draws(self, purpose: int) -> Draws:
        """The samples' random streams, which are independent for each purpose."""
        return Draws(self.keys ^ np.uint64(purpose))

    def seeds(self, purpose: int) -> list[int]:
        """A seed for each sample."""
        values: list[int] = self.draws(purpose).bits(1)[:, 0].tolist()
        return values


@dataclass(frozen=True)
class Cast:
    """The loader's `dtype` and `memory_format`, as one operation on images.

    Casting twice changes nothing, so images may be cast early wherever that is cheaper.
    """

    dtype: torch.dtype | None = None
    memory_format: torch.memory_format | None = None
    white: int = 1  # the value of white in floating-point images, which uint8 makes 255

    def fuses_with(self, dtype: torch.dtype) -> bool:
        """Whether the core can do the cast of this type, with the result of casting afterwards."""
        if self.dtype is None or self.dtype == dtype:
            return True
        return dtype == torch.float32 and self.dtype.is_floating_point

    def quantises(self, images: Tensor) -> bool:
        return self.dtype == torch.uint8 and images.is_floating_point()

    def __call__(self, images: Tensor) -> Tensor:
        last = self.memory_format == torch.channels_last
        in_memory_order = images.movedim(-3, -1) if last else images
        arranged = self.memory_format is None or in_memory_order.is_contiguous()
        if arranged and self.dtype in (None, images.dtype):
            return images
        with one_thread():
            if self.quantises(images):
                in_memory_order = (in_memory_order * (255 / self.white)).round_().clamp_(0, 255)
            result = in_memory_order.to(self.dtype or images.dtype)
            result = result if arranged else result.contiguous()
        return result.movedim(-1, -3) if last else result


@dataclass(frozen=True, eq=False)
class Group:
    """How the samples of one dataset are made. A ConcatDataset may have several groups."""

    program: Program
    columns: Columns
    target_transform: Callable[[Any], Any] | None

    def plan(self, images: Images, places: Integers, draws: Draws, cast: Cast) -> list[Request]:
        """Plans the samples at these places of a batch, in one request for each size of output."""
        read = partial(_Annotation, self.columns, images)
        plans = self.program.plan(images.sizes(), draws[places], images.indices, read)
        if len(plans) == 1:
            return [Request(self, images, places, plans[0], cast)]
        return [Request(self, images[p.samples], places[p.samples], p, cast) for p in plans]


class _Annotation(Sequence[Any]):
    """Some images' stored values of a column. Each is read when asked for, as maps can be huge.

    Attributes:
        damage: what was wrong with the samples that could not be read.
    """

    def __init__(self, columns: Columns, images: Images, name: str) -> None:
        self._read, self._places = partial(columns.read, name), images.places()
        self.damage: dict[int, DamagedImageError] = {}

    def __len__(self) -> int:
        return len(self._places)

    def __getitem__(self, sample: Any) -> Any:
        try:
            return self._read(*self._places[sample])
        except DamagedImageError as error:
            self.damage[sample] = error
            raise


@dataclass
class _Picture:
    """What the core makes of one column of images: a tensor for each view."""

    outputs: list[Output]
    sources: list[_core.TileSource]
    fetched: list[_core.Piece | None]
    specs: list[Spec] = field(default_factory=list)
    tensors: list[Tensor] = field(default_factory=list)
    ticket: _core.Ticket | None = None


class Request:
    """The planned samples of a batch that share a group and a size: nearly always all of them.

    Attributes:
        places: the samples' places in the batch.
        pictures: by column, the image and any further images.
        cast: what is left to cast after the warp, if the warp cannot do it.
        values: the stored columns and, once the batch is pulled, all the others.
    """

    def __init__(
        self, group: Group, images: Images, places: Integers, planned: Planned, cast: Cast
    ) -> None:
        self.group, self.images, self.places, self.planned = group, images, places, planned
        columns = group.columns
        with _naming_the_sample("transform", images):
            self.pictures = {"image": _Picture(planned.outputs(), *images.tiles(TILES))}
            for column in columns.further_images:
                stored = images.sizes(column.name) / images.sizes()
                outputs = planned.outputs(stored, float(column.scale))
                self.pictures[column.name] = _Picture(outputs, *images.tiles(column.name))
        dtypes = {output.dtype for each in self.pictures.values() for output in each.outputs}
        fused = planned.final and all(map(cast.fuses_with, dtypes))
        self.cast = None if fused else cast
        early = cast if fused else Cast()
        channels_last = early.memory_format == torch.channels_last
        for picture in self.pictures.values():
            picture.specs = [
                Spec(len(images), each.height, each.width, early.dtype or each.dtype, channels_last)
                for each in picture.outputs
            ]
        stored_names = (name for name in columns.names if name not in columns.per_view)
        self.values: Values = {name: columns.stored(name, images) for name in stored_names}

    @property
    def area(self) -> int:
        """The pixels that the core makes of it."""
        specs = (spec for picture in self.pictures.values() for spec in picture.specs)
        return sum(spec.samples * spec.height * spec.width for spec in specs)

    def all_samples(self) -> Values:
        """The entries of all the samples. As in torch, tuples of views collate to lists."""
        return self._arranged(self.values, list)

    def sample(self, number: int, *, finished: bool) -> Values:
        """One sample's entries. With `finished`, it goes through the rest of the transform."""
        several_views = isinstance(self.values["image"], list)
        values = {
            name: [view[number] for view in column]
            if several_views and name in self.group.columns.per_view
            else sample_of(column, number)
            for name, column in self.values.items()
        }
        if finished:
            values = self.group.program.finish_sample(values)
        return self._arranged(values, tuple)

    def _arranged(self, values: Values, tuples: type) -> Values:
        columns, arrange = self.group.columns, self.group.program.arrange
        return {
            name: arrange(values[name], tuples) if name in columns.per_view else values[name]
            for name in columns.entries
        }


def _no_requests(order: Order) -> list[list[Request]]:
    return [[]]


def _raise_damage(order: Order, damage: Damage, attempt: int) -> Order:
    raise damage[min(damage)]


class Batch:
    """A batch under way. It is planned as it is made, then pushed to the core, and then pulled.

    Args:
        plan: gives an order's requests, in stretches that are rendered one after the other. There
            are several only where Python code takes the samples one by one.
        on_damage: gives the order without its damaged samples, or raises.

    Attributes:
        order: its samples, without those that were found damaged.
        requests: those of the present stretch. A wrapper's batch has none.
        skipped: what was wrong with each of those.
        task: the work that follows the warp, if another thread does it.
        targets: what `target_transform` made of a stored column.
        value: the assembled batch. It stays None if no sample is left.
        bytes_read: by the worker process that made it.
    """

    def __init__(
        self,
        order: Order,
        plan: Callable[[Order], list[list[Request]]] = _no_requests,
        on_damage: Callable[[Order, Damage, int], Order] = _raise_damage,
    ) -> None:
        self.order, self._plan, self._on_damage = order, plan, on_damage
        self._later = deque(plan(order))
        self.requests = self._later.popleft()
        self.skipped: list[str] = []
        self.task: Task[Any] | None = None
        self.targets: Any = None
        self.value: Any = None
        self.bytes_read = 0
        self._attempt, self._cancelled = 0, False

    @property
    def has_work(self) -> bool:
        """Whether anything is left to compute once the core is done."""
        return any(each.cast or each.group.columns.annotations for each in self.requests)

    @property
    def pixels(self) -> list[Any]:
        """Once it is pulled: all its images."""
        return [request.values[name] for request in self.requests for name in request.pictures]

    def push(self, pipeline: _core.Pipeline, take: Allocator) -> None:
        """Has the core decode and warp the images, into tensors from `take`."""
        self._pipeline, self._take = pipeline, take
        with torch.inference_mode(False):  # or the finishing thread could not write to them
            tensors = iter(take([spec for _, _, each in self._pictures() for spec in each.specs]))
        for request, _, picture in self._pictures():
            picture.tensors = list(islice(tensors, len(picture.specs)))
            parts = zip(picture.outputs, picture.specs, picture.tensors, strict=True)
            views = [(out.plan, *spec.canvas(tensor), out.chains) for out, spec, tensor in parts]
            with _naming_the_sample("warp", request.images):
                picture.ticket = pipeline.push(
                    picture.sources, request.images.rows, views, picture.tensors, picture.fetched
                )

    def pull(self, timeout: float = math.inf) -> None:
        """Waits for the core, and fills in the requests' values.

        Damage makes it start again with another order. After a TimeoutError, call it again.
        """
        deadline = time.monotonic() + timeout
        while damage := self._wait(deadline):
            self.skip(damage)
            self.requests, self._later = [], deque()
            if len(self.order) and not self._cancelled:
                self._later = deque(self._plan(self.order))
                self._push_next()
        for request in self.requests:
            _finish_pixels(request)

    def rendered(self) -> Iterator[Request]:
        """Each request of a pulled batch, while the core works on the next stretch.

        If that has damage, the requests start again from the first, for the new `order`.
        """
        while self._later:
            ready = self.requests
            self._push_next()
            yield from ready
            del ready
            self.pull()
        yield from self.requests

    def skip(self, damage: Damage) -> None:
        """Takes damaged samples out of the order, or raises, as `on_error` says."""
        self.order = self._on_damage(self.order, damage, self._attempt)
        self.skipped += map(str, damage.values())
        self._attempt += 1

    def cancel(self) -> None:
        self._cancelled = True
        if self.task is not None:
            self.task.cancel()
        for _, _, picture in self._pictures():
            if picture.ticket is not None:
                picture.ticket.cancel()

    def outcome(self) -> Batch:
        """The assembled batch alone, which can be sent to another process."""
        bare = Batch(self.order)
        bare.value, bare.skipped, bare.bytes_read = self.value, self.skipped, self.bytes_read
        return bare

    def _push_next(self) -> None:
        self.requests = self._later.popleft()
        self.push(self._pipeline, self._take)

    def _pictures(self) -> Iterator[tuple[Request, str, _Picture]]:
        return ((each, *entry) for each in self.requests for entry in each.pictures.items())

    def _wait(self, deadline: float) -> Damage:
        """Waits for the pixels and moves the annotations, unless it finds damage."""
        damage: Damage = {}
        for request, name, picture in self._pictures():
            assert picture.ticket is not None
            with _naming_the_sample("read", request.images):
                causes = picture.ticket.pull(deadline - time.monotonic())
            if causes is None:
                raise TimeoutError
            for sample, cause in causes.items():
                cause += "" if name == "image" else f", in its {name}"
                error = request.images.damaged(sample, cause)
                damage.setdefault(int(request.places[sample]), error)
        for request in self.requests:
            if request.group.columns.annotations:
                damage = _move_annotations(request, only_check=bool(damage)) | damage
        return damage


def render_one(group: Group, image: Images, draws: Draws) -> Values:
    """One finished sample, as a batch of one that is rendered on this thread, without an engine."""

    def allocate(specs: Sequence[Spec]) -> list[Tensor]:
        return [torch.empty(spec.stored_shape, dtype=spec.dtype, device="cpu") for spec in specs]

    requests = group.plan(image, np.zeros(1, np.int64), draws, Cast())
    batch = Batch(Order(0, image.indices, draws.keys), lambda order: [requests])
    batch.push(threadless_pipeline(image.archive_of(0)), allocate)
    batch.pull()
    return requests[0].sample(0, finished=True)


def _move_annotations(request: Request, only_check: bool) -> Damage:
    """Makes the maps and objects follow the images, or else gives all the damage to them."""
    columns = request.group.columns
    stored = {name: _Annotation(columns, request.images, name) for name in columns.annotations}
    if not only_check:
        try:
            request.values |= request.planned.move(stored)
            return {}
        except DamagedImageError:
            if not any(each.damage for each in stored.values()):
                raise
    for values, sample in product(stored.values(), range(len(request.places))):
        with suppress(DamagedImageError):
            values[sample]
    found = (entry for values in stored.values() for entry in values.damage.items())
    return {int(request.places[sample]): error for sample, error in found}


def _finish_pixels(request: Request) -> None:
    """Gives the core's tensors their last form, and says where in the files they come from."""
    planned, cast = request.planned, request.cast
    for name, picture in request.pictures.items():
        with nullcontext() if planned.final else one_thread():
            images = planned.finish(picture.tensors)
        if cast is not None:
            images = list(map(cast, images)) if isinstance(images, list) else cast(images)
        request.values[name] = images
    if "homography" in request.group.columns.names:
        views = [request.images.to_source(view) for view in planned.homographies()]
        request.values["homography"] = views if isinstance(images, list) else views[0]


@contextmanager
def _naming_the_sample(verb: str, images: Images) -> Iterator[None]:
    """Puts the image's name into an error that has the number of a sample."""
    try:
        yield
    except Error as error:
        if (sample := getattr(error, "sample", None)) is None:
            raise
        if isinstance(error, ArchiveError):
            images.archive_of(sample).file.check_unchanged()
        raise type(error)(f"cannot {verb} {images.describe(sample)}: {error}") from None
