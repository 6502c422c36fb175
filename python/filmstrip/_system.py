"""The system calls that Linux and macOS do not share. The core's are in csrc/io/system.h."""

from __future__ import annotations

import mmap
import os
import sys
from contextlib import suppress


def allow_huge_pages(memory: mmap.mmap) -> None:
    if sys.platform == "linux":
        with suppress(OSError):  # kernels without huge pages refuse
            memory.madvise(mmap.MADV_HUGEPAGE)


def release_page_cache(descriptor: int) -> None:
    """Starts writing a file back, and drops those of its pages that are already on the disk."""
    if sys.platform == "linux":
        os.posix_fadvise(descriptor, 0, 0, os.POSIX_FADV_DONTNEED)
