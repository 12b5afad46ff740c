"""What is asked of this computer without torch."""

import ctypes
import os
import platform

# From glibc's malloc.h.
_TRIM_THRESHOLD, _TOP_PAD, _MMAP_THRESHOLD = -1, -2, -3


def cores() -> int:
    """How many this process may use."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def reuse_freed_memory() -> None:
    """glibc gives each tile's arrays back to the kernel, and getting them again can double the time."""
    if platform.libc_ver()[0] == "glibc":
        for option, megabytes in ((_TRIM_THRESHOLD, 256), (_TOP_PAD, 64), (_MMAP_THRESHOLD, 32)):
            ctypes.CDLL(None).mallopt(option, megabytes << 20)
