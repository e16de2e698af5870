"""When glibc hands freed memory back to the system. Elsewhere these do nothing."""

import ctypes
import platform
import sys
from collections.abc import Iterator
from contextlib import contextmanager

#: glibc's M_TRIM_THRESHOLD, M_TOP_PAD and M_MMAP_THRESHOLD, in bytes: while memory is kept, and afterwards.
_MALLOC = {-1: (2**30, 2**26), -2: (2**26, 2**17), -3: (2**30, 2**25)}
_IS_GLIBC = sys.platform == "linux" and platform.libc_ver()[0] == "glibc"
_keeping = False


def hand_back_memory() -> None:
    """Each thread's heap otherwise keeps what was freed in the middle of it."""
    if _IS_GLIBC:
        ctypes.CDLL(None).malloc_trim(0)


@contextmanager
def keeping_memory() -> Iterator[None]:
    """Keep freed memory for reuse until the end.

    glibc otherwise hands a network's large buffers back after each B-scan, and the system then clears them anew.
    On a wide scan that takes as long as the network does.
    """
    global _keeping
    if _keeping or not _IS_GLIBC:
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
        hand_back_memory()
        _keeping = False
