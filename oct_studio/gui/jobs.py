"""Run one plugin at a time in the worker process, and store its result on the exam that it was run on."""

import threading
from functools import partial
from typing import Any

from PySide6.QtCore import QObject, QTimer, Signal

from oct_studio.core.errors import Cancelled, plain
from oct_studio.formats.document import Document
from oct_studio.gui.background import Background
from oct_studio.gui.session import Session
from oct_studio.plugin.contract import Result
from oct_studio.plugin.registry import Plugin
from oct_studio.plugin.worker import Worker


class Jobs(QObject):
    started = Signal()
    progressed = Signal(float, str)
    #: The plugin's id, and what to say of how it ended.
    ended = Signal(str, str)

    def __init__(self, session: Session, parent: QObject) -> None:
        super().__init__(parent)
        self._session = session
        self._background = Background(self)
        self._cancel = threading.Event()
        self.worker = Worker()
        self.running: Plugin | None = None

    def start(self, plugin: Plugin, options: dict[str, Any]) -> None:
        document = self._session.document
        if self.running or document is None:
            return
        with self._session.reporting():
            document.check_writable()
            self._session.finish_stroke()
            self.running, self._cancel = plugin, threading.Event()
            self.started.emit()
            self.progressed.emit(0, "Starting…")
            work = partial(
                self.worker.run, plugin, document.exam, options, self.progressed.emit, self._cancel
            )
            self._background.run(work, partial(self._finish, plugin, document))

    def cancel(self) -> None:
        self._cancel.set()

    def _finish(self, plugin: Plugin, document: Document, outcome: Result | Exception) -> None:
        session = self._session
        if session.stroke:  # Let the user finish the stroke under their hand.
            QTimer.singleShot(30, self, partial(self._finish, plugin, document, outcome))
            return
        message = ""
        if isinstance(outcome, Cancelled) or self._cancel.is_set() or document is not session.document:
            message = "Cancelled. Nothing was changed."
        elif isinstance(outcome, Exception):
            session.failed.emit(plain(outcome))
        else:
            message = outcome.message
            if edit := outcome.edit(plugin.title, document.exam):
                session.do(edit)
                session.display.overlay_hidden = False
                if session.scan and session.label_set != session.scan.default_set:
                    session.show_label_set(None)
        self.running = None
        self.ended.emit(plugin.id, message)

    def close(self) -> None:
        self.cancel()
        self.worker.close()
        self._background.join()
        self.worker.close()  # The job's thread may just have started a new child.
