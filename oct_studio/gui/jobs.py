"""Run plugins in worker processes, and store each result on the exam that it was run on."""

import threading
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

from PySide6.QtCore import QObject, QTimer, Signal

from oct_studio.core.errors import Cancelled, plain
from oct_studio.formats.document import Document
from oct_studio.gui.background import Background
from oct_studio.gui.session import Session
from oct_studio.plugin.contract import Result, Training
from oct_studio.plugin.registry import Plugin
from oct_studio.plugin.worker import Job, Worker


class Jobs(QObject):
    """Models run one at a time in a warm worker. Training has a worker of its own, which ends with it."""

    #: Each has the plugin's id first.
    started = Signal(str)
    progressed = Signal(str, float, str)
    ended = Signal(str, str)

    def __init__(self, session: Session, parent: QObject) -> None:
        super().__init__(parent)
        self._session = session
        self._background = Background(self)
        self.worker, self._trainer = Worker(), Worker()
        self._running: dict[Worker, tuple[Plugin, threading.Event]] = {}

    def is_running(self, plugin: Plugin) -> bool:
        return any(plugin is running for running, _ in self._running.values())

    def can_start(self, plugin: Plugin) -> bool:
        return self.worker not in self._running and not self.is_running(plugin)

    def start(self, plugin: Plugin, options: dict[str, Any]) -> None:
        document = self._session.document
        if document is None or not self.can_start(plugin):
            return
        with self._session.reporting():
            document.check_writable()
            self._session.finish_stroke()
            scans = [
                replace(s, label_sets=s.label_sets if plugin.needs_labels else {}, enhanced=None)
                for s in document.exam.scans
            ]
            job = partial(plugin.run, replace(document.exam, scans=scans), options)
            self._launch(self.worker, plugin, job, partial(self._store, plugin, document))

    def train(self, plugin: Plugin, training: Training, adopt: Callable[[Any], str]) -> None:
        """`adopt` gets the new model's card, and returns what to say of it."""
        if self._trainer not in self._running and not self.is_running(plugin):
            self._launch(self._trainer, plugin, partial(plugin.train, training), adopt)

    def _launch(self, worker: Worker, plugin: Plugin, job: Job, use: Callable[[Any], str]) -> None:
        cancel = threading.Event()
        self._running[worker] = plugin, cancel
        self.started.emit(plugin.id)
        self.progressed.emit(plugin.id, 0, "Starting…")
        work = partial(worker.run, plugin, job, partial(self.progressed.emit, plugin.id), cancel)
        self._background.run(work, partial(self._finish, worker, use))

    def cancel(self, plugin: Plugin | None = None) -> None:
        """Stop this plugin's job or, without one, the job on the open exam."""
        for worker, (running, cancel) in self._running.items():
            if running is plugin or (plugin is None and worker is self.worker):
                cancel.set()

    def _finish(self, worker: Worker, use: Callable[[Any], str], outcome: Any) -> None:
        if self._session.stroke:  # Let the user finish the stroke under their hand.
            QTimer.singleShot(30, self, partial(self._finish, worker, use, outcome))
            return
        plugin, cancel = self._running.pop(worker)
        if worker is self._trainer:
            worker.close()
        message = ""
        if isinstance(outcome, Cancelled) or cancel.is_set():
            message = "Cancelled. Nothing was changed."
        elif isinstance(outcome, Exception):
            self._session.failed.emit(plain(outcome))
        else:
            message = use(outcome)
        self.ended.emit(plugin.id, message)

    def _store(self, plugin: Plugin, document: Document, result: Result) -> str:
        session = self._session
        if document is not session.document:
            return ""
        if edit := result.edit(plugin.title, document.exam):
            session.do(edit)
        if result.label_sets:
            session.display.overlay_hidden = False
            if session.scan and session.label_set != session.scan.default_set:
                session.show_label_set(None)
        return result.message

    def close(self) -> None:
        for _, cancel in self._running.values():
            cancel.set()
        for worker in (self.worker, self._trainer):
            worker.close()
        self._background.join()
