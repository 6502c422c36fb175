"""Records what the transforms do to one view of a batch: folded where it can be, else queued.

Note [Histograms]: a folded change of colour or type skips torchvision's rounding to bytes. That is
under a level, but equalize and autocontrast magnify it many times. A dry run finds the changes
that one of those can follow. They are queued instead, and round their greys as torchvision does.
A change is known by its serial number, which is the same in every trace of a view.

Note [Groups]: whether a second resize or a late crop can fold depends on a sample's sizes. Where
the samples of a batch disagree, the trace stops with `DisagreementError`. The two groups are then
traced apart, and their plans are joined again, so the core still gets one request.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import torch
from numpy.typing import ArrayLike

from filmstrip._draws import Draws
from filmstrip._plan import WARP_DTYPES, Filter
from filmstrip._planning.folding import FusedWarp, Queued
from filmstrip._planning.form import Fill, Form, MaskFill, UnplannableError
from filmstrip._planning.matrices import ALL, Flags, Floats, Integers, Rows, upright
from filmstrip._planning.steps import Border, Grey, Operation, Step
from filmstrip._planning.targets import BoxFilter, Geometry, Move, move_boxes

Branch = Callable[["Trace", Draws], None]
Targets = Mapping[str, Callable[[], Sequence[Any]]]
_NO_FILL = Fill((0, 0, 0), MaskFill(0))


def no_draws() -> Draws:
    """The draws of a dry run, which traces no samples."""
    return Draws(np.zeros(0, np.uint64))


class DisagreementError(Exception):
    """The samples differ in what can fold. `group` marks those of one mind. See Note [Groups]."""

    def __init__(self, group: Flags) -> None:
        super().__init__()
        self.group = group


class Trace:
    """What the transforms have done so far to one view of a batch.

    Every method acts on the samples of the branch in progress, and takes one row for each.
    Given a `form`, the pixels exist already and nothing folds. `targets` names the columns that
    move with the image, each with a function that reads it for the whole batch.

    Note [Layers]: a transform that blends several changed copies of the image traces the copy
    numbered `layer`, and sets `weights`. The view is then traced again for each further copy, and
    the outputs are blended. So only steps that commute with a blend may follow.
    """

    def __init__(
        self,
        sizes: Integers,
        form: Form | None = None,
        must_round: frozenset[int] = frozenset(),
        targets: Targets | None = None,
        layer: int = 0,
    ) -> None:
        self.targets = targets or {}
        self.layer = layer
        self.weights: Floats | None = None  # (samples, layers)
        self.must_round = must_round  # changes of the values that may not fold, counted from 1
        self._changes, self._casts = 0, set[int]()
        self.fused = FusedWarp(sizes)
        self.form = form or Form()
        self.start_sizes = sizes
        self.steps: list[Step] = []
        self.path: list[Move | BoxFilter] = []
        self.normalised = False
        self.white: int | None = None  # once the pixels are floats: 1, or 255 if not scaled
        # How many operations were folded and queued, even those that no sample drew.
        self.folded_count = self.queued_count = 0
        self._sizes = sizes.astype(np.int64)
        self._rows: Rows = ALL
        if form:
            self._queue_behind(Queued.SPATIAL)

    @classmethod
    def dry(cls, targets: Iterable[str], must_round: frozenset[int] = frozenset()) -> Trace:
        """A trace of no samples. It shows the types, and what folds, at no risk from sizes."""
        return cls(np.zeros((0, 2), np.int64), None, must_round, dict.fromkeys(targets, list))

    def __len__(self) -> int:
        return len(self._sizes if isinstance(self._rows, slice) else self._rows)

    @property
    def sizes(self) -> Integers:
        return self._sizes[self._rows].copy()

    @property
    def in_branch(self) -> bool:
        return not isinstance(self._rows, slice)

    def geometry(self) -> Geometry:
        """What the targets are to follow."""
        return Geometry(
            self.start_sizes, self._sizes, self.path, self.fused.plan, self.form.box_format
        )

    def branch(self, chosen: Integers, branches: Sequence[Branch | None], draws: Draws) -> None:
        """Sends each sample down the branch that it chose. Even an empty branch is followed."""
        rows, form, before = self._rows, self.form, self.fused.history
        after, draws = before, draws.fork()
        for number, branch in enumerate(branches):
            if branch is not None:
                members = np.flatnonzero(chosen == number)
                self._rows = members if isinstance(rows, slice) else rows[members]
                self.fused.history = before
                branch(self, draws[members])
                if self.form != form:
                    raise UnplannableError("only some samples would change type or channels")
                after = after.join(self.fused.history)
        self._rows, self.fused.history = rows, after

    def split(
        self, chosen: Integers, count: int, work: Callable[[int, Flags, Draws], None], draws: Draws
    ) -> None:
        """As `branch`, with one function that is given each branch's number and samples."""

        def follow(number: int, _: Trace, draws: Draws) -> None:
            work(number, chosen == number, draws)

        self.branch(chosen, [partial(follow, number) for number in range(count)], draws)

    def sometimes(self, probability: float, branch: Branch, draws: Draws) -> None:
        if probability >= 1:
            branch(self, draws)
        elif probability > 0:
            self.branch(draws.chance(probability).astype(np.int64), (None, branch), draws)

    def flip(self, axis: int, flipped: Flags, keypoint_order: Sequence[int] | None = None) -> None:
        sizes = self.sizes
        matrix = upright(np.zeros(sizes.shape))
        matrix[:, axis, axis] -= 2 * flipped
        matrix[:, axis, 2] = sizes[:, axis] * flipped
        self._rearrange(matrix, sizes)
        self.amend_move(by_centres=True, hides=False, keypoint_order=keypoint_order)

    def amend_move(self, **changes: Any) -> None:
        """Says how keypoints follow the last move. See `Move`."""
        self.path[-1] = replace(self.path[-1], **changes)

    def crop(self, origin: Integers, size: Integers) -> None:
        self._rearrange(upright(origin), size)

    def pad(self, origin: Integers, size: Integers, fill: Fill, mode: str, *, always: bool) -> None:
        """A crop that reaches beyond the frame: `always`, or only where an image is too small."""
        if mode == "constant" and self.fused.can_fill(fill):
            self.fused.set_fill(self._rows, fill)
            self._fold(upright(origin), size, fill.mask)
        elif (
            always
            or self.fused.history.queued == Queued.SPATIAL
            or self._all_or_none(np.minimum(origin, self.sizes - origin - size).min(axis=1) < 0)
        ):
            self._queue_warp(upright(origin), size, border=Border[mode.upper()], fill=fill)
        else:
            self.crop(origin, size)

    def resize(
        self, size: Integers, kind: Filter, antialias: bool, box: tuple[Integers, Integers] | None
    ) -> None:
        """Resizes the whole frame, or the part of it at an origin and of an extent."""
        origin, extent = box or (np.zeros_like(size), self.sizes)
        step, fused = extent / size, self.fused
        matrix = upright(origin, step)
        antialias = antialias or self.form.kind == "pil" or kind == Filter.AREA
        if fused.can_resize(kind) and not (
            fused.history.resized and self._all_or_none(fused.loses_detail(self._rows, step))
        ):
            self._fold(matrix, size)
            fused.resize(self._rows, kind, antialias)
            if kind != Filter.NEAREST:  # floats that torchvision has resized are not whole either
                unrounded = fused.history.unrounded - self._casts
                fused.history = fused.history._replace(unrounded=unrounded)
        elif kind == Filter.NEAREST:
            self._queue_warp(matrix, size)
        else:
            widening = step if antialias else np.ones_like(step)
            across, down = np.stack([origin, origin + extent, step, widening]).transpose(2, 1, 0)
            # Across comes first, as in PIL: the order decides which way exact halves are rounded.
            halfway = np.column_stack([size[:, 0], self.sizes[:, 1]])
            self.queue(Operation.RESIZE_ACROSS, across, sizes=halfway, filter=kind, bytes=False)
            self.queue(Operation.RESIZE_DOWN, down, sizes=size, filter=kind)
            self._record(Move(self._rows, matrix, size, Border.EDGE))

    def warp(
        self,
        matrix: Floats,
        size: Integers,
        kind: Filter,
        fill: Fill,
        border: Border = Border.CONSTANT,
    ) -> None:
        """Moves the pixels by any homography, from the output to the present frame."""
        if (
            border == Border.CONSTANT
            and self.fused.can_fill(fill)
            and not self.fused.history.blocky
        ):
            self.fused.set_fill(self._rows, fill)
            self._fold(matrix, size, fill.mask)
            self.fused.set_oblique(self._rows, kind)
        else:
            self._queue_warp(matrix, size, kind, border, fill)

    def recolour(
        self,
        matrix: Floats,
        operation: Operation,
        *numbers: Floats,
        clips: bool,
        rounds: bool = True,
        **settings: Any,
    ) -> None:
        """Folds a colour matrix, or queues the operation that does the same."""
        if self._may_skip_rounding(self.fused.can_recolour(), rounds):
            self.fused.recolour(self._rows, matrix, clips=clips)
            self.folded_count += 1
        else:
            self.queue(operation, *numbers, **settings)

    def rescale(self, gain: Floats, offset: Floats, dtype: torch.dtype) -> None:
        """Multiplies by `gain` and adds `offset`, three values each, and casts."""
        fits = not self.fused.history.queued and dtype.is_floating_point and dtype in WARP_DTYPES
        folds, self.form = self._may_skip_rounding(fits), replace(self.form, dtype=dtype)
        if folds:
            self._casts.add(self._changes)
            self.fused.rescale(self._rows, gain, offset, dtype)
            self.folded_count += 1
        else:
            self.queue(Operation.RESCALE, np.tile([*gain, *offset], (len(self), 1)))

    def next_grey(self) -> Grey:
        """Counts a change, and says how it rounds greys: as torchvision does, before a stretch."""
        if self._may_skip_rounding(True):
            return Grey.EXACT
        like_pil = self.form.kind == "pil" or self.form.channels == 1
        return Grey.ROUNDED if like_pil else Grey.TRUNCATED

    def stretch(self, operation: Operation) -> None:
        """Queues an operation that stretches the histogram. See Note [Histograms]."""
        self.must_round |= self.fused.history.unrounded
        self.queue(operation)

    def queue(self, operation: Operation, *numbers: ArrayLike, **settings: Any) -> None:
        """Leaves a step for after the warp. Each of `numbers` is shared, or has a row a sample."""
        count = len(self)
        columns = [np.full(count, each) if np.isscalar(each) else each for each in numbers]
        table = np.column_stack([np.empty((count, 0)), *columns])
        self.queue_one_of([operation], np.zeros(count, np.int64), table, **settings)

    def queue_one_of(
        self,
        operations: Sequence[Operation],
        chosen: Integers,
        numbers: Floats,
        among: Flags | slice = ALL,
        **settings: Any,
    ) -> None:
        """Each sample `among` the branch's takes the operation that it chose. See `Step`."""
        pointwise = all(operation.is_pointwise for operation in operations)
        self._queue_behind(Queued.POINTWISE if pointwise else Queued.SPATIAL)
        self.queued_count += 1
        samples = np.arange(len(self._sizes))[self._rows][among]
        if len(samples):
            settings.setdefault("bytes", self.form.dtype == torch.uint8)
            taken = np.array(operations, np.uint8)[chosen[among]]
            self.steps.append(Step(samples, taken, numbers[among], **settings))

    def filter_boxes(self, **limits: Any) -> None:
        """Drops the boxes that fall short of these limits. See `BoxFilter`."""
        self.path.append(BoxFilter(self._rows, **limits))

    def boxes(self) -> list[Floats]:
        """The boxes that are in sight at this point."""
        if "boxes" not in self.targets:
            raise UnplannableError("it needs the dataset's 'boxes' column")
        samples = np.arange(len(self._sizes))[self._rows]
        if not len(samples):
            return []
        boxes, kept = move_boxes(self.targets["boxes"](), self.path, self.start_sizes)
        return [boxes[sample][kept[sample]] for sample in samples]

    def _may_skip_rounding(self, foldable: bool, rounds: bool = True) -> bool:
        """Whether a change of the values may skip torchvision's rounding, as a folded one does."""
        self._changes += 1
        if not foldable or self._changes in self.must_round:
            return False
        if rounds and self.form.dtype == torch.uint8:
            history = self.fused.history
            self.fused.history = history._replace(unrounded=history.unrounded | {self._changes})
        return True

    def _queue_behind(self, queued: Queued) -> None:
        history = self.fused.history
        self.fused.history = history._replace(queued=max(history.queued, queued))

    def _all_or_none(self, needs: Flags) -> bool:
        """Lets the samples decide what folds. Those outside the branch need nothing."""
        group = np.zeros(len(self._sizes), np.bool_)
        group[self._rows] = needs
        if group.any() and not group.all():
            raise DisagreementError(group)
        return bool(group.any())

    def _rearrange(self, matrix: Floats, size: Integers) -> None:
        if self.fused.history.queued < Queued.SPATIAL:
            self._fold(matrix, size)
        else:
            self._queue_warp(matrix, size)

    def _fold(self, matrix: Floats, size: Integers, mask_fill: MaskFill | None = None) -> None:
        self.fused.move(self._rows, matrix, size)
        self.folded_count += 1
        self._record(Move(self._rows, matrix, size, mask_fill=mask_fill))

    def _queue_warp(
        self,
        matrix: Floats,
        size: Integers,
        kind: Filter = Filter.NEAREST,
        border: Border = Border.EDGE,
        fill: Fill = _NO_FILL,
    ) -> None:
        flat = matrix.reshape(-1, 9)
        self.queue(Operation.WARP, flat, *fill.colour, sizes=size, filter=kind, border=border)
        self._record(Move(self._rows, matrix, size, border, fill.mask))

    def _record(self, move: Move) -> None:
        self._sizes[self._rows] = move.size
        self.path.append(move)
