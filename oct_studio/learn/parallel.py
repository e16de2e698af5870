"""Make many training examples, on all cores but one."""

from collections.abc import Callable, Sequence
from typing import TypeVar

import joblib

Made = TypeVar("Made")
#: Fewer than this are not worth starting a process for.
_PER_PROCESS = 4


def make_all(make: Callable[[int], Made], seeds: Sequence[int]) -> list[Made]:
    processes = max(1, min(joblib.cpu_count() - 1, len(seeds) // _PER_PROCESS))
    return list(joblib.Parallel(processes)(map(joblib.delayed(make), seeds)))
