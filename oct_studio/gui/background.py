"""Run a blocking call on a thread, and get its outcome back on the window's."""

import threading
from collections.abc import Callable
from typing import Any

from PySide6.QtCore import QObject, Qt, Signal


class Background(QObject):
    _posted = Signal(object)

    def __init__(self, parent: QObject) -> None:
        super().__init__(parent)
        self._threads: list[threading.Thread] = []
        self._posted.connect(self._call, Qt.ConnectionType.QueuedConnection)

    def _call(self, function: Callable[[], object]) -> None:
        function()

    def post(self, function: Callable[[], object]) -> None:
        """From any thread, have the window's thread call this."""
        self._posted.emit(function)

    def run(self, work: Callable[[], Any], done: Callable[[Any], object]) -> None:
        """`done` gets what `work` returned, or the exception that it raised."""

        def body() -> None:
            try:
                outcome = work()
            except Exception as error:
                outcome = error
            self.post(lambda: done(outcome))

        self._threads = [thread for thread in self._threads if thread.is_alive()]
        self._threads.append(threading.Thread(target=body, daemon=True))
        self._threads[-1].start()

    def join(self) -> None:
        for thread in self._threads:
            thread.join()
