"""Run jobs in worker processes, and store each plugin's result on the exam that it was run on."""

import threading
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

from PySide6.QtCore import QObject, Signal

from oct_studio.core.errors import Cancelled, plain
from oct_studio.core.exam import Exam
from oct_studio.gui.background import Background
from oct_studio.gui.session import Session
from oct_studio.pipeline.jobs import run_plugin, split_options
from oct_studio.pipeline.prepare import SEGMENTER, scans_to_segment, segment_missing
from oct_studio.pipeline.worker import Worker
from oct_studio.plugin.contract import Result
from oct_studio.plugin.host import Job
from oct_studio.plugin.registry import Plugin

#: The name of the worklist's job. A plugin's job has the plugin's id for its name.
BATCH = ""


class _Order(NamedTuple):
    """`prepare` gets the result on the job's thread. `use` then gets it on the window's, and returns what to say."""

    title: str
    job: Job
    use: Callable[[Any], str]
    prepare: Callable[[Any], object] = lambda result: None


class Jobs(QObject):
    """Plugins run one at a time in a warm worker. Training and batches have another, which ends with them."""

    #: Each has the job's name first.
    started = Signal(str)
    progressed = Signal(str, float, str)
    ended = Signal(str, str)
    #: A plugin's id and its `Result`, once that is stored on the open exam.
    produced = Signal(str, object)

    def __init__(self, session: Session, parent: QObject) -> None:
        super().__init__(parent)
        self._session = session
        self._background = Background(self)
        self.worker, self._apart = Worker(), Worker()
        #: The last job of each name that was asked for while the warm worker was busy.
        self._waiting: dict[str, _Order] = {}
        self._running: dict[Worker, tuple[str, threading.Event]] = {}

    def is_running(self, name: str) -> bool:
        return any(name == running for running, _ in self._running.values())

    def can_start(self, name: str) -> bool:
        return self.worker not in self._running and not self.is_running(name)

    def start(self, plugin: Plugin, options: dict[str, Any]) -> None:
        """Run a plugin on the open exam. Labels that it needs are made and stored first, so that they are kept."""

        def run() -> None:
            if exam := self._session.snapshot():
                job = partial(run_plugin, plugin, exam, self._session.exam_settings, split_options(plugin, options)[1])
                self._run_on_exam(plugin.id, plugin.title, job, partial(self.produced.emit, plugin.id))

        if exam := self._ready_exam(plugin.id):
            if plugin.measures and scans_to_segment(exam, self._session.exam_settings):
                self._segment(plugin.id, exam, lambda result: run())
            else:
                run()

    def segment_missing(self) -> None:
        if exam := self._ready_exam(SEGMENTER):
            self._segment(SEGMENTER, exam, partial(self.produced.emit, SEGMENTER))

    def _ready_exam(self, name: str) -> Exam | None:
        """A snapshot of the open exam, if a job of this name can start on it and store its result."""
        if self._session.document and self.can_start(name):
            with self._session.reporting():
                self._session.document.check_writable()
                self._session.finish_stroke()
                return self._session.snapshot()
        return None

    def _segment(self, name: str, exam: Exam, stored: Callable[[Result], object]) -> None:
        self._run_on_exam(name, "Segment", partial(segment_missing, exam, self._session.exam_settings), stored)

    def _run_on_exam(self, name: str, title: str, job: Job, stored: Callable[[Result], object]) -> None:
        document = self._session.document
        assert document

        def use(result: Result) -> str:
            if document is not self._session.document or not self._store(title, document.exam, result):
                return ""
            stored(result)
            return result.message

        self._order(name, _Order(title, job, use, lambda result: document.expect_pictures(result.enhanced)))

    def run_warm(self, name: str, title: str, job: Job, use: Callable[[Any], str]) -> None:
        """Run a short job in the warm worker, once that is free. Closing the exam cancels it."""
        self._order(name, _Order(title, job, use))

    def _order(self, name: str, order: _Order) -> None:
        if self.can_start(name):
            self._launch(self.worker, name, order)
        else:
            self._waiting[name] = order

    def run_apart(self, name: str, title: str, job: Job, use: Callable[[Any], str]) -> None:
        """Run a long job that does not touch the open exam. `use` gets its result, and returns what to say."""
        if self._apart in self._running or self.is_running(name):
            self._session.failed.emit("Another long job is running. Wait for it, or cancel it.")
        else:
            self._launch(self._apart, name, _Order(title, job, use))

    def _launch(self, worker: Worker, name: str, order: _Order) -> None:
        cancel = threading.Event()
        self._running[worker] = name, cancel
        self.started.emit(name)
        self.progressed.emit(name, 0, "Starting…")

        def work() -> Any:
            result = worker.run(order.title, order.job, partial(self.progressed.emit, name), cancel)
            order.prepare(result)
            return result

        self._background.run(work, partial(self._finish, worker, order.use))

    def cancel(self, name: str | None = None) -> None:
        """Stop the job of this name or, without one, the job on the open exam."""
        self._waiting = {key: job for key, job in self._waiting.items() if name not in (None, key)}
        for worker, (running, cancel) in self._running.items():
            if running == name or (name is None and worker is self.worker):
                cancel.set()

    def _finish(self, worker: Worker, use: Callable[[Any], str], outcome: Any) -> None:
        if self._session.stroke:  # Let the user finish the stroke under their hand.
            self._background.later(partial(self._finish, worker, use, outcome))
            return
        name, cancel = self._running.pop(worker)
        if worker is self._apart:
            worker.stop()
        message = ""
        if isinstance(outcome, Cancelled) or cancel.is_set():
            message = "Cancelled."
        elif isinstance(outcome, Exception):
            self._session.failed.emit(plain(outcome))
        else:
            message = use(outcome)
        if not self.is_running(name):
            self.ended.emit(name, message)
        if ready := next(filter(self.can_start, self._waiting), None):
            self._order(ready, self._waiting.pop(ready))

    def _store(self, title: str, exam: Exam, result: Result) -> bool:
        session = self._session
        if (edit := result.edit(title, exam, session.own_set)) and not session.do(edit):
            return False
        if result.label_sets:
            session.display.overlay_hidden = False
            if session.scan and session.label_set != session.own_set:
                session.show_label_set(None)
        return True

    def close(self) -> None:
        self._waiting.clear()
        for _, cancel in self._running.values():
            cancel.set()
        for worker in (self.worker, self._apart):
            worker.close()
        self._background.join()
