"""What this process holds."""

import gc
import os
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
    return Usage(int(status["Threads"]), len(os.listdir("/proc/self/fd")), private)
