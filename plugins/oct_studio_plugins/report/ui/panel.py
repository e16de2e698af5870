"""Saves the open exam's report, or the summary of both eyes."""

from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QCheckBox, QComboBox, QFileDialog

from oct_studio.commands.cohort import Entry
from oct_studio.core.exam import Exam
from oct_studio.exports import write_pdf
from oct_studio.gui.jobs import Jobs
from oct_studio.gui.panels.plugin import PluginPanel
from oct_studio.gui.session import Session
from oct_studio.gui.widgets import button, holding, label, row
from oct_studio.plugin.contract import Result, lacks_labels
from oct_studio.plugin.registry import Plugin
from oct_studio_plugins.report.parameters import Parameters

if TYPE_CHECKING:
    from oct_studio.gui.window import Window

MASKED = "The labels of other graders are hidden, and so is what they measure."


def unlabelled(session: Session) -> bool:
    return session.exam is not None and any(map(lacks_labels, session.exam.scans))


def masked(session: Session) -> bool:
    """Whether all of the scan's labels are hidden from this grader."""
    return session.scan is not None and bool(session.scan.label_sets) and session.label_set is None


def shown_labels(session: Session) -> str | None:
    """The label set on screen, unless it is the usual one."""
    return None if session.scan is None or session.label_set == session.scan.default_set else session.label_set


def other_eye(entries: list[Entry], exam: Exam) -> str | None:
    """The path of this patient's other eye on the same day, if the worklist has just one."""
    details = exam.details
    if not (details.patient and details.eye):
        return None
    same_day = [e for e in entries if (e.patient, e.date) == (details.patient, details.date) and e.eye]
    paths = [entry.path for entry in same_day if entry.eye != details.eye]
    return paths[0] if len(paths) == 1 else None


class Panel(PluginPanel):
    """It measures as the Work-up page does. `fellow` is the other eye's exam, while both are to be shown."""

    changed = Signal()

    def __init__(self, plugin: Plugin, session: Session, jobs: Jobs) -> None:
        super().__init__(plugin, session, jobs)
        self.fellow: Exam | None = None
        self._document, self._fellow_path = session.document, ""
        self.options_button.hide()
        self.run_button.setText("Save PDF…")
        self.order = QComboBox()
        self.order.addItems(["NSTIN", "TSNIT"])
        self.order.activated.connect(self.changed)
        self.both = QCheckBox("Both eyes")
        self.both.clicked.connect(self._toggled)
        self.choose_button = button("Other eye…", self._choose)
        self.fellow_name = label(style="muted", wrap=True)
        for part in (
            holding(row(label("Circle", "muted"), None, self.order)),
            holding(row(self.both, None, self.choose_button)),
            self.fellow_name,
        ):
            self.body.addWidget(part)
        session.replaced.connect(self._forget_fellow)
        jobs.produced.connect(self._produced)
        jobs.ended.connect(lambda: self.both.setChecked(self.fellow is not None))

    @property
    def _host(self) -> "Window":
        return cast("Window", self.jobs.parent())

    @property
    def values(self) -> dict[str, Any]:
        """What holds for any exam, as in a batch."""
        return {**asdict(self._host.workspace.analysis.choices), "order": self.order.currentText().lower()}

    @property
    def parameters(self) -> Parameters:
        return Parameters(**self.values | {"label_set": shown_labels(self.session) or ""})

    def run(self) -> None:
        self.session.finish_stroke()
        if masked(self.session):
            self.say(MASKED)
        elif unlabelled(self.session):
            self.jobs.start(self.plugin, {**self.values, "fellow": self._fellow_path})
        elif exam := self.session.exam:
            job = partial(self.plugin.load("job:make"), exam, self.fellow, self.parameters)
            self.jobs.run_warm(self.plugin.id, self.plugin.title, job, self._save)

    def _produced(self, plugin_id: str, result: Result) -> None:
        if plugin_id == self.plugin.id:
            self._save(result)

    def _save(self, result: Result) -> str:
        document = self.session.document
        if document is None or result.pdf is None:
            return ""
        stem = f"{document.path.stem} {'both eyes' if result.values['symmetry'] else 'report'}.pdf"
        return "Saved." * self._host.files.ask_where(
            "Save the report", stem, {"pdf": "PDF"}, partial(write_pdf, result.pdf)
        )

    def _toggled(self, wanted: bool) -> None:
        exam = self.session.exam
        if not wanted or exam is None:
            self._show_fellow("", None)
        elif path := other_eye(list(self._host.cohort.model.entries.values()), exam):
            self._load(path)
        else:
            self._choose()

    def _choose(self) -> None:
        if document := self.session.document:
            self._load(QFileDialog.getOpenFileName(self, "Choose the other eye", str(document.path.parent))[0])

    def _load(self, path: str) -> None:
        """In the worker, since it may have to be segmented."""
        self.both.setChecked(self.fellow is not None)
        if path and self.session.exam:
            facts = self.plugin.load("fellow:shared_facts")(self.session.exam)
            job = partial(self.plugin.load("fellow:load"), path, facts)
            self.jobs.run_warm(self.plugin.id, "Reading the other eye", job, partial(self._show_fellow, path))

    def _show_fellow(self, path: str, fellow: Exam | None) -> str:
        self.fellow, self._fellow_path = fellow, path
        self.both.setChecked(fellow is not None)
        self.fellow_name.setText(f"With {Path(path).name}" if fellow else "")
        self.changed.emit()
        return ""

    def _forget_fellow(self) -> None:
        if self.session.document is not self._document:
            self._document = self.session.document
            self._show_fellow("", None)
