"""A child process that works for the window, which then neither freezes nor dies with it.

The window has one for plugins, one for training and batches, one for the worklist and one for the 3D view.
"""

import multiprocessing
import os
import pickle
import queue
import signal
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from multiprocessing.process import BaseProcess
from typing import Any, NamedTuple

import numpy as np

from oct_studio.core.errors import Cancelled, UserError
from oct_studio.core.progress import Progress, quiet
from oct_studio.formats.store import error_log
from oct_studio.plugin.host import Job
from oct_studio.plugin.memory import keeping_memory
from oct_studio.plugin.registry import Plugin

KILL_AFTER_S = 2.0
#: Each report repaints the window, on a core that the job needs.
_TELL_EVERY_S = 0.1
_PIECE = 2**18


class _Report(NamedTuple):
    fraction: float
    message: str


class Worker:
    """It starts on first use, and again after it died. `run` and `call` block: use them from one thread at a time."""

    def __init__(self) -> None:
        self._process: BaseProcess | None = None
        self._pipe: Any = None
        self._starting = threading.Lock()
        self._closed = False

    def warm(self, plugin: Plugin | None = None) -> tuple[BaseProcess, Any]:
        """Start the child, unless it is running, and have it import this plugin."""
        with self._starting:
            if self._closed:
                raise Cancelled
            if self._process is None or not self._process.is_alive():
                context = multiprocessing.get_context("spawn")
                self._pipe, theirs = context.Pipe()
                self._process = context.Process(target=_serve, args=(theirs, plugin), daemon=True)
                self._process.start()
                theirs.close()
            return self._process, self._pipe

    def run(self, title: str, job: Job, progress: Progress, cancel: threading.Event) -> Any:
        """Raises `Cancelled` once `cancel` is set, killing a child that does not stop by itself."""
        if cancel.is_set():
            raise Cancelled
        process, pipe = self.warm()
        killer = threading.Timer(KILL_AFTER_S, process.kill)
        killer.daemon = True
        try:
            _send(pipe, (title, job))
            while True:
                if cancel.is_set() and killer.ident is None:
                    killer.start()
                    _send(pipe, None)
                if pipe.poll(0.05):
                    message = _receive(pipe)
                    if not isinstance(message, _Report):
                        break
                    progress(*message)
        except (EOFError, OSError):
            process.kill()
            process.join()
            message = UserError(f"{title} stopped unexpectedly, perhaps for lack of memory. Try it again.")
        finally:
            killer.cancel()
        if cancel.is_set():
            raise Cancelled
        if isinstance(message, Exception):
            raise message
        return message

    def call(self, title: str, function: Callable[..., Any], *arguments: Any) -> Any:
        """Run a function that reports no progress and cannot be cancelled."""
        return self.run(title, partial(_without_progress, function, arguments), quiet, threading.Event())

    def close(self) -> None:
        """Kill the child for good. Like `stop`, this may be called from any thread."""
        self._closed = True
        self.stop()

    def stop(self) -> None:
        """Kill the child, to free its memory. The next job starts another."""
        with self._starting:
            if self._process is not None:
                self._process.kill()
                self._process.join()
                self._process = None


def _without_progress(function: Callable[..., Any], arguments: tuple, progress: Progress) -> Any:
    return function(*arguments)


def _send(pipe: Any, message: Any) -> None:
    """Arrays go out from where they lie. Copying a scan into a pickle would hold up the window's thread."""
    arrays: list[pickle.PickleBuffer] = []
    rest = pickle.dumps(message, 5, buffer_callback=arrays.append)
    pipe.send((rest, [array.raw().nbytes for array in arrays]))
    for array in arrays:
        for start in range(0, array.raw().nbytes, _PIECE):
            pipe.send_bytes(array.raw()[start : start + _PIECE])


def _receive(pipe: Any) -> Any:
    rest, sizes = pipe.recv()
    arrays = [np.empty(size, np.uint8) for size in sizes]
    for array in arrays:
        for start in range(0, len(array), _PIECE):
            pipe.recv_bytes_into(array, start)
    return pickle.loads(rest, buffers=arrays)


def _follow_parent() -> None:
    """Run first in a child, so that it ends when its parent does, however that ends."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)

    def wait() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(0)

    threading.Thread(target=wait, daemon=True).start()


def _serve(pipe: Any, first: Plugin | None) -> None:
    _follow_parent()
    jobs: queue.Queue[tuple[str, Job]] = queue.Queue()
    cancelled, told = threading.Event(), 0.0

    def listen() -> None:
        with suppress(EOFError, OSError):
            while True:
                if (job := _receive(pipe)) is None:
                    cancelled.set()
                else:
                    cancelled.clear()
                    jobs.put(job)
                    del job

    def progress(fraction: float, message: str) -> None:
        nonlocal told
        if cancelled.is_set():
            raise Cancelled
        if fraction in (0, 1) or time.monotonic() > told + _TELL_EVERY_S:
            told = time.monotonic()
            _send(pipe, _Report(fraction, message))

    threading.Thread(target=listen, daemon=True).start()
    with suppress(Exception):  # The first job meets the same failure, and reports it.
        if first:
            first.load(first.function)
    while True:
        _answer(pipe, *jobs.get(), progress)


def _answer(pipe: Any, title: str, job: Job, progress: Progress) -> None:
    with keeping_memory():  # It is handed back once the window has its result.
        try:
            _send(pipe, job(progress))
        except (UserError, Cancelled) as error:
            _send(pipe, error)
        except Exception as error:
            _send(pipe, UserError(f"{title} failed: {error_log.note(error)}"))
