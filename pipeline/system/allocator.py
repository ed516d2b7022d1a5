"""Tuning Python's garbage collector, the C allocator and OpenMP for torch."""

import gc
import os
from functools import cache

M_TRIM_THRESHOLD, M_TOP_PAD, M_MMAP_THRESHOLD = -1, -2, -3  # from glibc's malloc.h


@cache
def keep_freed_memory() -> None:
    """glibc otherwise returns each large block to the kernel, and pays a page fault for every 4 KiB of the next one."""
    import ctypes  # here, since `msf --help` imports this module
    import platform

    if platform.libc_ver()[0] == "glibc":
        for setting, megabytes in ((M_MMAP_THRESHOLD, 32), (M_TRIM_THRESHOLD, 256), (M_TOP_PAD, 64)):
            ctypes.CDLL(None).mallopt(setting, megabytes << 20)


def collect_garbage_seldom() -> None:
    """At Python's threshold of 700 new objects, the collector searches all of torch many times during its import."""
    gc.set_threshold(200_000)


def spin_briefly() -> None:
    """OpenMP's idle threads otherwise spin for milliseconds, on cores that others need. Call it before torch loads."""
    os.environ.setdefault("GOMP_SPINCOUNT", "10000")
