"""Run a blocking call on a thread, and get its outcome back on the window's."""

import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any, TypeVar

from PySide6.QtCore import QEventLoop, QMetaObject, QObject, Qt, QTimer, Signal
from PySide6.QtGui import QGuiApplication

_T = TypeVar("_T")
_RETRY_MS = 20
_waiting = False


def wait_for(work: Callable[[], _T]) -> _T:
    """Call something slow that reads the open exam, such as writing it, while the window goes on painting.

    Clicks, keys and the outcomes of other threads are held back until it ends, so nothing can change the exam.
    """
    global _waiting
    loop = QEventLoop()
    QGuiApplication.setOverrideCursor(Qt.CursorShape.BusyCursor)
    was_waiting, _waiting = _waiting, True
    try:
        with ThreadPoolExecutor(1) as pool:
            future = pool.submit(work)
            future.add_done_callback(
                lambda _: QMetaObject.invokeMethod(loop, "quit", Qt.ConnectionType.QueuedConnection)
            )
            loop.exec(QEventLoop.ProcessEventsFlag.ExcludeUserInputEvents)
    finally:
        _waiting = was_waiting
        QGuiApplication.restoreOverrideCursor()
    return future.result()


class Background(QObject):
    _posted = Signal(object)

    def __init__(self, parent: QObject) -> None:
        super().__init__(parent)
        self._threads: list[threading.Thread] = []
        self._posted.connect(self._call, Qt.ConnectionType.QueuedConnection)

    def _call(self, function: Callable[[], object]) -> None:
        self.later(function) if _waiting else function()

    def later(self, function: Callable[[], object]) -> None:
        """Call this again in a moment."""
        QTimer.singleShot(_RETRY_MS, self, lambda: self._call(function))

    def run(self, work: Callable[[], Any], done: Callable[[Any], object]) -> None:
        """`done` gets what `work` returned, or the exception that it raised."""

        def body() -> None:
            try:
                outcome = work()
            except Exception as error:
                outcome = error
            self._posted.emit(lambda: done(outcome))

        self._threads = [thread for thread in self._threads if thread.is_alive()]
        self._threads.append(threading.Thread(target=body, daemon=True))
        self._threads[-1].start()

    def join(self) -> None:
        for thread in self._threads:
            thread.join()


class Latest(Background):
    """Work whose outcome matters only until more is asked for. One piece runs at a time, and then only the last."""

    def __init__(self, parent: QObject) -> None:
        super().__init__(parent)
        self.busy = False
        self._wanted: tuple[Callable[[], Any], Callable[[Any], object]] | None = None

    def ask(self, work: Callable[[], Any], done: Callable[[Any], object]) -> None:
        self._wanted = work, done
        if not self.busy:
            self.busy = True
            self.run(work, partial(self._finish, work))

    def drop(self) -> None:
        self._wanted = None

    def _finish(self, finished: Callable[[], Any], outcome: Any) -> None:
        self.busy, wanted, self._wanted = False, self._wanted, None
        if wanted:
            wanted[1](outcome) if wanted[0] is finished else self.ask(*wanted)

    def join(self) -> None:
        self.drop()
        super().join()
