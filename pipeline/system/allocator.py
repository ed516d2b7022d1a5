"""Keeping freed tensors' memory in the process."""

import ctypes
import platform
from functools import cache

M_TRIM_THRESHOLD, M_TOP_PAD, M_MMAP_THRESHOLD = -1, -2, -3  # from glibc's malloc.h


@cache
def keep_freed_memory() -> None:
    """glibc otherwise returns each large block to the kernel, and pays a page fault for every 4 KiB of the next one."""
    if platform.libc_ver()[0] == "glibc":
        for setting, megabytes in ((M_MMAP_THRESHOLD, 32), (M_TRIM_THRESHOLD, 256), (M_TOP_PAD, 64)):
            ctypes.CDLL(None).mallopt(setting, megabytes << 20)
