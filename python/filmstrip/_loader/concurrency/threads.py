"""Keeps torch's CPU operations on the calling thread.

torch splits even a small operation over all cores, and its threads then spin until the last one is
done. While decoders hold those cores, that wait costs many times the work. `torch.set_num_threads`
would reach the user's threads too; the setters of OpenMP and MKL bind only the thread that calls.
"""

from __future__ import annotations

import ctypes
from collections.abc import Iterator
from contextlib import contextmanager

import torch

# Symbols are found through torch's own dependencies, and the calls are too brief to free the GIL.
_TORCH = ctypes.PyDLL(torch._C.__file__)
_set_openmp_threads = getattr(_TORCH, "omp_set_num_threads", lambda count: 0)
_swap_mkl_threads = getattr(_TORCH, "MKL_Set_Num_Threads_Local", lambda count: 0)


@contextmanager
def one_thread() -> Iterator[None]:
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
