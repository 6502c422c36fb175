"""Seeds the global generators for the user's own code, and puts them back afterwards.

All threads share `random`, NumPy's generator and torch's. They can only be borrowed while the
training thread is not drawing from them: on that thread itself, or while it waits for a batch.
"""

from __future__ import annotations

import os
import pickle
import random
import threading
from collections.abc import Callable
from typing import Any, TypeVar
from weakref import WeakSet

import numpy as np
import torch

from filmstrip._errors import warn

_Result = TypeVar("_Result")
Seeder = Callable[[int | tuple[Any, ...]], None]  # takes a seed, or what `get_states` gave

this_thread = threading.local()  # a Prefetcher's has `ask`, which waits for the training thread
makers: WeakSet[threading.Thread] = WeakSet()  # the threads that have made a dataset or a loader
os.register_at_fork(after_in_child=lambda: vars(this_thread).clear())


def may_borrow() -> bool:
    """The main thread is taken to train, unless it has left datasets and loaders to others."""
    if hasattr(this_thread, "ask"):
        return bool(this_thread.ask())
    thread, main = threading.current_thread(), threading.main_thread()
    return thread is main or (thread in makers and main not in makers)


def borrowing(work: Callable[..., _Result], *args: Any) -> _Result:
    """Calls `work(seeder, *args)`. The training loop's own draws then go on as if it had not."""
    allowed, states = may_borrow(), get_states()
    if not allowed:
        result = work(lambda seed: None, *args)
        if pickle.dumps(states) != pickle.dumps(get_states()):
            warn(
                "this loader is iterated on a background thread, so your own code is not seeded: "
                "any random draws in it move the training loop's generators and are not "
                "repeatable. Use num_workers, or prefetch with filmstrip.Prefetcher"
            )
        return result
    try:
        return work(_seed, *args)
    finally:
        try:
            _seed(states)
        except KeyboardInterrupt:
            _seed(states)
            raise


def get_states() -> tuple[Any, ...]:
    return random.getstate(), np.random.get_state(), torch.get_rng_state().numpy()


def set_states(states: tuple[Any, ...]) -> None:
    random.setstate(states[0])
    np.random.set_state(states[1])
    torch.set_rng_state(torch.from_numpy(states[2]))


def _seed(seed: int | tuple[Any, ...]) -> None:
    if isinstance(seed, tuple):
        set_states(seed)
    else:
        random.seed(seed)
        np.random.seed(divmod(seed, 2**32))
        torch.default_generator.manual_seed(seed)  # `torch.manual_seed` would reseed the GPUs too
