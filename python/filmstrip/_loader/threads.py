"""What threads share: Ctrl-C, the global random generators and torch's thread pools.

Note [Seeding]: all threads share `random`, NumPy's generator and torch's. They can only be seeded
for the user's code while the training thread is not drawing from them: on that thread itself, or
while it waits for a batch.
"""

from __future__ import annotations

import ctypes
import os
import pickle
import random
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import wraps
from typing import Any, Concatenate, ParamSpec, TypeVar
from weakref import WeakSet

import numpy as np
import torch

from filmstrip import _shutdown
from filmstrip._errors import warn

_Arguments = ParamSpec("_Arguments")
_Result = TypeVar("_Result")

Seeder = Callable[[int | tuple[Any, ...]], None]
"""Sets the global generators to a seed, or to what `rng_states` gave."""

this_thread = threading.local()  # a Prefetcher's has `may_seed`, which asks the training thread
creators: WeakSet[threading.Thread] = WeakSet()  # the threads that have made a dataset or a loader
os.register_at_fork(after_in_child=lambda: vars(this_thread).clear())

# Symbols are found through torch's own dependencies, and the calls are too brief to free the GIL.
_TORCH = ctypes.PyDLL(torch._C.__file__)
_set_openmp_threads = getattr(_TORCH, "omp_set_num_threads", lambda count: 0)
_swap_mkl_threads = getattr(_TORCH, "MKL_Set_Num_Threads_Local", lambda count: 0)


def entry_point(function: Callable[_Arguments, _Result]) -> Callable[_Arguments, _Result]:
    """Wraps a call that a training loop makes into the loader.

    It keeps `torch.compile` out of the function, and makes it safe from Ctrl-C and from exit.
    """

    @wraps(function)
    def guarded(*args: _Arguments.args, **kwargs: _Arguments.kwargs) -> _Result:
        # As a decorator, `disable` would import the compiler, which takes seconds.
        call = torch.compiler.disable(_call) if torch.compiler.is_compiling() else _call
        result: _Result = call(function, args, kwargs)
        return result

    return guarded


def _call(function: Callable[..., Any], args: Any, kwargs: Any) -> Any:
    if threading.current_thread() is not threading.main_thread():
        _shutdown.count_call(1)
        try:
            return function(*args, **kwargs)
        finally:
            _shutdown.count_call(-1)

    # Python only prints an exception that is raised in a finaliser, and one may be running when
    # Ctrl-C comes. The hook that collects them is a C function, so it cannot be interrupted.
    hook, unraised = sys.unraisablehook, list[Any]()
    try:
        sys.unraisablehook = unraised.append
        return function(*args, **kwargs)
    finally:
        sys.unraisablehook = hook
        for report in unraised:
            if isinstance(report.exc_value, KeyboardInterrupt | SystemExit):
                raise report.exc_value
            hook(report)


def may_seed() -> bool:
    """Whether this thread may seed the global generators now. See Note [Seeding].

    The main thread is taken to train, unless it has left datasets and loaders to others.
    """
    if hasattr(this_thread, "may_seed"):
        return bool(this_thread.may_seed())
    thread, main = threading.current_thread(), threading.main_thread()
    return thread is main or (thread in creators and main not in creators)


def with_seeder(
    function: Callable[Concatenate[Seeder, _Arguments], _Result],
) -> Callable[_Arguments, _Result]:
    """Wraps a function that runs the user's code, and gives it a `Seeder` as its first argument.

    Afterwards the training loop's own draws go on as if the function had not run.
    """

    @wraps(function)
    def seeded(*args: _Arguments.args, **kwargs: _Arguments.kwargs) -> _Result:
        allowed, states = may_seed(), rng_states()
        if not allowed:
            result = function(lambda seed: None, *args, **kwargs)
            if pickle.dumps(states) != pickle.dumps(rng_states()):
                warn(
                    "this loader is iterated on a background thread, so your own code is not "
                    "seeded: any random draws in it move the training loop's generators and are "
                    "not repeatable. Use num_workers, or prefetch with filmstrip.Prefetcher"
                )
            return result
        try:
            return function(_seed, *args, **kwargs)
        finally:
            try:
                _seed(states)
            except KeyboardInterrupt:
                _seed(states)
                raise

    return seeded


def rng_states() -> tuple[Any, ...]:
    """The states of the global generators."""
    return random.getstate(), np.random.get_state(), torch.get_rng_state().numpy()


def _seed(seed: int | tuple[Any, ...]) -> None:
    if isinstance(seed, tuple):
        random.setstate(seed[0])
        np.random.set_state(seed[1])
        torch.set_rng_state(torch.from_numpy(seed[2]))
    else:
        random.seed(seed)
        np.random.seed(divmod(seed, 2**32))
        torch.default_generator.manual_seed(seed)  # `torch.manual_seed` would reseed the GPUs too


@contextmanager
def one_thread() -> Iterator[None]:
    """Keeps torch's CPU operations on the calling thread.

    torch splits even a small operation over all cores, and its threads then spin until the last
    one is done. While decoders hold those cores, that wait costs many times the work.
    `torch.set_num_threads` would reach the user's threads too; the setters of OpenMP and MKL bind
    only the thread that calls.
    """
    # Asking also makes torch set this thread up now, and not over our setting later.
    threads, mkl_threads = torch.get_num_threads(), 0
    try:  # Ctrl-C can come after any call, and must not leave the training thread with one core
        _set_openmp_threads(1)
        mkl_threads = _swap_mkl_threads(1)
        yield
    finally:
        try:
            _set_openmp_threads(threads)
        finally:
            _swap_mkl_threads(mkl_threads)
