"""`Feed` takes each order of a pass along the route, and keeps the next few under way."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import partial
from typing import Any

from filmstrip._background import Task
from filmstrip._loader.batches.assemble import Batch, indexed_batch, rendered_batch, run_users_code
from filmstrip._loader.batches.finish import finish_batch
from filmstrip._loader.batches.read_ahead import ReadAhead, start_reading_ahead
from filmstrip._loader.batches.rendering import Rendering, plan
from filmstrip._loader.batches.resources import Resources
from filmstrip._loader.batches.route import Route, WorkerJob
from filmstrip._loader.batches.workers import BatchTimeoutError, Workers, targets_from_new_worker
from filmstrip._loader.concurrency.generators import borrowing
from filmstrip._loader.device.transfer import PendingBatch
from filmstrip._loader.order.orders import Order
from filmstrip._loader.order.schedule import Pass
from filmstrip._loader.render.request import Request

# After a training step the caches are cold, and the first plan costs four times the next ones.
_PLANS_AT_A_TIME = 8


@dataclass
class _Job:
    """A batch that the core has been given."""

    rendering: Rendering
    task: Task[PendingBatch] | None  # the work that follows the warp, if there is any
    targets: Any = None  # once a worker has sent them

    def cancel(self) -> None:
        if self.task is not None:
            self.task.cancel()
        self.rendering.cancel()


class Feed:
    """Making one starts the engine, so that a missing device is found before the epoch is used up.

    Any position can be asked for again, for the same batch. See Note [Interrupts] in iterator.py.
    """

    def __init__(self, route: Route, resources: Resources) -> None:
        self.route, self._resources = route, resources
        self._transfer = resources.transfer(route.options.device)
        self._workers: Workers | None = None
        self._ahead: ReadAhead | None = None
        self._plans: dict[int, Task[list[Request]]] = {}  # by position in the pass
        self._jobs: dict[int, _Job | Exception] = {}
        if route.renders_here:
            self._engine = resources.engine(route)
            # If a GPU has failed its self-check, the engine is the CPU's and cannot finish batches.
            self._finishes_ahead = route.finishes_ahead and (
                self._engine.transfer.device == self._transfer.device
            )

    def start(self, current: Pass) -> None:
        self._pass, route, init = current, self.route, self.route.options.worker_init
        self._ahead = start_reading_ahead(route, current, self._resources.warnings)
        runs_code_here = not route.options.num_workers or route.has_target_code
        if init and route.workers is WorkerJob.NOTHING and runs_code_here:
            borrowing(lambda seed_with: (seed_with(current.worker_seed), init(-1)))

    def batch(self, position: int) -> Batch | None:
        """None after the last batch."""
        if not (order := self._pass.orders.get(position)):
            return None
        if self._ahead is not None:
            self._await_blocks(self._ahead, position)
        if self.route.renders_here:
            return self._render(position)
        if self.route.workers is WorkerJob.BATCHES:
            batch = self._workers_at(position).take()
        else:
            batch = run_users_code(self.route, indexed_batch, order)
        return finish_batch(self.route, self._transfer, batch)

    def close(self) -> None:
        work, self._plans, self._jobs = [*self._plans.values(), *self._jobs.values()], {}, {}
        for each in work:
            if isinstance(each, Task | _Job):
                each.cancel()
        if self._ahead is not None:
            self._ahead.close()
        self._release_workers()

    def _await_blocks(self, ahead: ReadAhead, position: int) -> None:
        if self.route.workers is not WorkerJob.NOTHING and self._workers is None:
            self._workers_at(position)  # they are forked before any thread is in a request
        try:
            ahead.wait(position, self.route.options.timeout)
        except TimeoutError:
            raise BatchTimeoutError(self.route.options.timeout) from None

    def _render(self, position: int) -> Batch:
        self._top_up(position)
        route, job, timeout = self.route, self._jobs.pop(position), self.route.options.timeout
        if isinstance(job, Exception):
            raise job
        try:
            if route.workers is WorkerJob.TARGETS and job.targets is None:
                job.targets = self._workers_at(position).take_targets()
            value = self._wait(job, timeout)
        except BatchTimeoutError:
            self._jobs[position] = job
            raise
        except BaseException:
            job.cancel()
            raise
        rendering, targets = job.rendering, job.targets
        if job.task and self._finishes_ahead:
            return Batch(rendering.order, value, rendering.skipped)
        if targets is not None and rendering.skipped and rendering.requests:
            targets = targets_from_new_worker(route, rendering.order, self._pass.worker_seed)
        return finish_batch(route, self._transfer, rendered_batch(route, rendering, targets))

    def _wait(self, job: _Job, timeout: float) -> Any:
        """Makes the pixels safe to use here. Gives what `_work_ahead` sent, if that ran."""
        try:
            if job.task is not None:
                return self._engine.transfer.receive(job.task.result(timeout))
            job.rendering.finish(timeout)
        except TimeoutError:
            raise BatchTimeoutError(timeout) from None
        if not self._finishes_ahead or len(job.rendering.requests) > 1:  # else `finish_batch` will
            self._engine.transfer.move(job.rendering.pixels)
        return None

    def _work_ahead(self, rendering: Rendering) -> PendingBatch:
        """Runs on one of the engine's threads. Sends the finished batch, or else its pixels."""
        rendering.finish()
        if not self._finishes_ahead:
            return self._engine.transfer.send(rendering.pixels)
        with self._transfer.working():
            batch = finish_batch(self.route, self._transfer, rendered_batch(self.route, rendering))
        return self._transfer.send(batch.value)

    def _top_up(self, first: int) -> None:
        for position in range(first, first + self.route.options.engine.multibuffering):
            if position > first and self._ahead and not self._ahead.has_come(position):
                return
            if position not in self._jobs and (order := self._pass.orders.get(position)):
                if self._ahead and self._plan_times_out(position, order):
                    if position > first:
                        return
                    raise BatchTimeoutError(self.route.options.timeout)
                try:
                    self._jobs[position] = self._push(order, self._plans.pop(position, None))
                except Exception as error:  # it is raised when its batch's turn comes
                    self._jobs[position] = error
                if self.route.plans_ahead and position + _PLANS_AT_A_TIME not in self._plans:
                    self._plan_ahead(position + 1)

    def _plan_times_out(self, position: int, order: Order) -> bool:
        """A plan waits for the network where reading ahead has failed, or its block is evicted."""
        if not self.route.plans_ahead or (timeout := self.route.options.timeout) == math.inf:
            return False
        submit = self._resources.planning.submit
        if task := self._plans.get(position) or submit(partial(plan, self.route, order)):
            self._plans[position] = task
        return task is not None and not task.wait(timeout)

    def _push(self, order: Order, planned: Task[list[Request]] | None) -> _Job:
        requests = planned.result() if planned else plan(self.route, order)
        rendering = Rendering(self._engine, self.route, order, requests)
        self._resources.warnings.of_enlarging(requests)
        joins_or_mixes = len(requests) > 1 or self.route.options.batch_transform is not None
        if (joins_or_mixes and self._finishes_ahead) or any(each.has_work for each in requests):
            return _Job(
                rendering, self._engine.finisher.submit(partial(self._work_ahead, rendering))
            )
        return _Job(rendering, None)

    def _plan_ahead(self, first: int) -> None:
        for position in range(first, first + 2 * _PLANS_AT_A_TIME - 1):
            if position not in self._plans and position not in self._jobs:
                order, submit = self._pass.orders.get(position), self._resources.planning.submit
                if not (task := order and submit(partial(plan, self.route, order))):
                    return
                self._plans[position] = task

    def _workers_at(self, position: int) -> Workers:
        """Workers whose next result is this position's. After Ctrl-C, those are new ones."""
        if self._workers is None or self._workers.position != position:
            self._release_workers()
            self._workers = self._resources.workers(self.route)
            self._workers.start(self._pass.orders.get, position, self._pass.worker_seed)
        return self._workers

    def _release_workers(self) -> None:
        workers, self._workers = self._workers, None
        if workers is not None:
            self._resources.release(workers)
