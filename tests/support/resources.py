"""What this process holds, and a wait for what happens in the background."""

import ctypes
import gc
import os
import time
from pathlib import Path
from typing import NamedTuple


class Usage(NamedTuple):
    threads: int
    files: int
    private_bytes: int


def usage():
    gc.collect()
    status = dict(line.split(":", 1) for line in Path("/proc/self/status").read_text().splitlines())
    private = int(status["RssAnon"].split()[0]) * 1024
    # A sanitizer's own records are resident too, and grow, so there its allocator is asked.
    if allocated := getattr(ctypes.CDLL(None), "__sanitizer_get_current_allocated_bytes", None):
        allocated.restype = ctypes.c_size_t
        private = allocated()
    return Usage(int(status["Threads"]), len(os.listdir("/proc/self/fd")), private)


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.002)
