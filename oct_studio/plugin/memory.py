"""Spare a network the cost of asking the system for the same memory over and over."""

import ctypes
import platform
from collections.abc import Iterator
from contextlib import contextmanager

#: glibc's M_TRIM_THRESHOLD, M_TOP_PAD and M_MMAP_THRESHOLD, in bytes: while memory is kept, and afterwards.
_MALLOC = {-1: (2**30, 2**26), -2: (2**26, 2**17), -3: (2**30, 2**25)}
_keeping = False


@contextmanager
def keeping_memory() -> Iterator[None]:
    """Keep freed memory for reuse until the end.

    glibc otherwise hands a network's large buffers back after each B-scan, and the system then clears them anew.
    On a wide scan that takes as long as the network does.
    """
    global _keeping
    if _keeping or platform.libc_ver()[0] != "glibc":
        yield
        return
    libc, _keeping = ctypes.CDLL(None), True
    for setting, (during, _) in _MALLOC.items():
        libc.mallopt(setting, during)
    try:
        yield
    finally:
        for setting, (_, after) in _MALLOC.items():
            libc.mallopt(setting, after)
        libc.malloc_trim(0)
        _keeping = False
