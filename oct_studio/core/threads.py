"""Share work on B-scans among a few threads."""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor

_MOST_THREADS, _LEAST_EACH = 4, 8


def for_each(work: Callable[[int], object], bscans: Sequence[int]) -> None:
    """Call `work` for each B-scan, in no fixed order."""
    cores = max(min(os.cpu_count() or 1, len(bscans) // _LEAST_EACH, _MOST_THREADS), 1)
    if cores == 1:
        for bscan in bscans:
            work(bscan)
        return
    with ThreadPoolExecutor(cores) as pool:
        list(pool.map(lambda first: [work(bscan) for bscan in bscans[first::cores]], range(cores)))
