"""The window's side of `plugin.host.Host`, which documents each member."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from psygnal import Signal

from oct_studio.core.edits import Edit, Where
from oct_studio.core.exam import Exam, Scan
from oct_studio.core.labels import LabelSet
from oct_studio.gui import exporting
from oct_studio.gui.analysis import ExamAnalysis
from oct_studio.gui.files import Files
from oct_studio.gui.jobs import Jobs
from oct_studio.gui.panels.cohort import CohortPanel
from oct_studio.gui.session import ChangeMap, Proposal, Session
from oct_studio.measure.settings import Settings
from oct_studio.plugin.contract import Result
from oct_studio.plugin.host import Cursor, Editing, ListedExam
from oct_studio.plugin.registry import SCAN_PAGE, Plugin

if TYPE_CHECKING:
    from oct_studio.measure.workup import Workup


class WindowHost:
    #: The title of a page that should come to the front.
    page_wanted = Signal(str)

    def __init__(
        self,
        session: Session,
        analysis: ExamAnalysis,
        files: Files,
        jobs: Jobs,
        worklist: CohortPanel,
        panel: Callable[[str], Any],
    ) -> None:
        self._session, self._analysis, self._files, self._worklist = session, analysis, files, worklist
        self.jobs, self.panel = jobs, panel
        self.replaced, self.edited, self.moved = session.replaced, session.edited, session.moved
        self.measured, self.worklist_changed = analysis.updated, worklist.model.updated
        self.patient = worklist.patient
        #: An exam that is being opened, and the page and the scan to turn to then.
        self._wanted: tuple[Path, str, int] | None = None
        files.opened.connect(self._turn)
        self.revise, self.keep, self.ask_where = session.revise, session.keep, files.ask_where
        self.save_report = partial(exporting.save_report, session, files)
        self.send_report = partial(exporting.send_report, session, files)
        self.hint, self.warn, self.reporting = session.hinted.emit, session.failed.emit, session.reporting

    @property
    def settings(self) -> Settings:
        return self._session.exam_settings

    @settings.setter
    def settings(self, settings: Settings) -> None:
        self._session.choose_settings(settings)

    @property
    def exam(self) -> Exam | None:
        return self._session.exam

    @property
    def path(self) -> Path | None:
        return self._session.document.path if self._session.document else None

    @property
    def scan(self) -> Scan | None:
        return self._session.scan

    @property
    def cursor(self) -> Cursor:
        return Cursor(self._session.scan_index, self._session.bscan, self._session.ascan)

    @property
    def workup(self) -> Workup | None:
        return self._analysis.result.workup if self._analysis.is_current else None

    @property
    def why_no_workup(self) -> str:
        return self._analysis.result.problem if self._analysis.is_current else "Measuring…"

    @property
    def needs_segmenting(self) -> bool:
        return self._analysis.result.needs_segmenting

    @property
    def revision(self) -> int:
        return self._session.revision

    def worklist(self, filtered: bool = False) -> Sequence[ListedExam]:
        return list(self._worklist.model.shown if filtered else self._worklist.model.entries.values())

    def open(self, path: Path, page: str = "", scan: int = 0) -> None:
        self._wanted = (path, page, scan) if page else None
        self._turn() if path == self.path else self._worklist.open_exam(path)

    def _turn(self) -> None:
        wanted, self._wanted = self._wanted, None
        if wanted and wanted[0] == self.path:
            if wanted[2] != self._session.scan_index:
                self._session.show_scan(wanted[2])
            self.page_wanted.emit(wanted[1])

    def show_bscan(self, cursor: Cursor) -> None:
        if cursor.scan != self._session.scan_index:
            self._session.show_scan(cursor.scan)
        self._session.go_to(cursor.bscan, cursor.ascan)
        self.page_wanted.emit(SCAN_PAGE)

    def begin_editing(self) -> Editing | None:
        session = self._session
        session.finish_stroke()
        name = session.set_to_edit()
        if not (name and session.labels):
            return None
        display = session.display
        return Editing(
            session.scan_index, name, display.grader, display.locked, display.extra.id if display.extra else ""
        )

    def propose(self, title: str, corrections: Mapping[Where, LabelSet]) -> None:
        edit = Edit(title, bscans={at: labels.pack(0) for at, labels in corrections.items()})
        lines = {at.bscan: labels.traced(0)[0] for at, labels in corrections.items()}
        marks = {at.bscan: labels.extras.get(0, {}) for at, labels in corrections.items()}
        self._session.propose(Proposal(edit, lines, marks))

    def preview(self, plugin: Plugin, editing: Editing, options: dict[str, Any]) -> None:
        assert self.exam and self.scan
        name, revision = editing.label_set, self.revision
        scan = replace(self.scan, label_sets={name: self.scan.label_sets[name]}, enhanced=None)

        def show(result: Result) -> str:
            if self.revision != revision:
                return "The labels changed meanwhile. Run it again."
            self.propose(plugin.title, {at._replace(scan=editing.scan): one for at, one in result.corrections.items()})
            return f"{result.message} Scroll through the dashed preview, and press Enter to apply it."

        job = partial(
            plugin.run, replace(self.exam, scans=[scan]), {**options, "label_set": name, "grader": editing.grader}
        )
        self.jobs.run_warm(plugin.id, plugin.title, job, show)

    def offer_change_map(self, layer: str, change_um: np.ndarray) -> None:
        self._session.change_map = ChangeMap(layer, change_um)

    def check_writable(self) -> None:
        if self._session.document:
            self._session.document.check_writable()
