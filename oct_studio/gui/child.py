"""A child process that calls functions for the window, one at a time, and ends when the window does."""

import multiprocessing
from collections.abc import Callable
from concurrent.futures import Future, ProcessPoolExecutor
from typing import Any

from oct_studio.pipeline.worker import follow_parent


class Child:
    """It starts on first use. If it dies, its futures fail and nothing else does."""

    def __init__(self) -> None:
        self._pool: ProcessPoolExecutor | None = None

    def submit(self, function: Callable[..., Any], *arguments: Any) -> Future:
        self._pool = self._pool or ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), follow_parent)
        try:
            return self._pool.submit(function, *arguments)
        except RuntimeError as error:  # The child died while it was idle.
            failed: Future = Future()
            failed.set_exception(error)
            return failed

    def close(self) -> None:
        if self._pool is not None:
            for process in self._pool._processes.values():  # Python 3.14 calls this `kill_workers`.
                process.kill()
            self._pool.shutdown(cancel_futures=True)
            self._pool = None
