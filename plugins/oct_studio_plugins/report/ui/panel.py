"""Saves or prints the open exam's report, or the summary of both eyes."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from PySide6.QtWidgets import QCheckBox, QComboBox, QFileDialog

from oct_studio.core.errors import UserError
from oct_studio.core.exam import Exam
from oct_studio.core.patient import patient_key
from oct_studio.figures.style import Drawing
from oct_studio.gui.panels.plugin import PluginPanel
from oct_studio.gui.printing import PrintoutForm, print_page
from oct_studio.gui.widgets import button, holding, label, row
from oct_studio.plugin.contract import Result
from oct_studio.plugin.host import Host, Jobs, ListedExam
from oct_studio.plugin.registry import Plugin
from oct_studio_plugins.report.parameters import Parameters

if TYPE_CHECKING:
    from oct_studio.measure.workup import Workup

ORDERS = {"TSNIT": "tsnit", "NSTIN": "nstin"}


def other_eye(listed: Sequence[ListedExam], exam: Exam) -> str | None:
    """The path of this patient's other eye on the same day, if the worklist has just one."""
    details = exam.details
    if not (details.patient and details.eye):
        return None
    visit = patient_key(details.patient), details.date
    paths = [e.path for e in listed if (patient_key(e.patient), e.date) == visit and e.eye not in (None, details.eye)]
    return paths[0] if len(paths) == 1 else None


class Panel(PluginPanel):
    """`fellow` is the other eye's exam, while both are to be shown."""

    def __init__(self, plugin: Plugin, host: Host, jobs: Jobs) -> None:
        super().__init__(plugin, host, jobs)
        self.fellow: Exam | None = None
        self._path, self._fellow_path, self._is_signed = host.path, "", False
        self.options_button.hide()
        self.run_button.setText("Save PDF…")
        self.print_button = button("Print…", self._print)
        self.send_button = button("Send to an archive…", self._send)
        self.order = QComboBox()
        self.order.setAccessibleName("The order of the circle")
        self.order.addItems(list(ORDERS))
        self.order.currentIndexChanged.connect(self.options_changed)
        self.both = QCheckBox("Both eyes")
        self.both.clicked.connect(self._toggled)
        self.choose_button = button("Other eye…", self._choose)
        self.fellow_name = label(style="muted", wrap=True)
        self.printout = PrintoutForm()
        self.printout.changed.connect(self.options_changed)
        self.body.insertWidget(1, self.print_button)
        self.body.insertWidget(2, self.send_button)
        order, both = row(label("Circle", "muted"), None, self.order), row(self.both, None, self.choose_button)
        for part in (holding(order), holding(both), self.fellow_name, self.printout):
            self.body.addWidget(part)
        host.replaced.connect(self._forget_last_exam)
        host.measured.connect(lambda: self.print_button.setEnabled(host.workup is not None))
        jobs.produced.connect(self._produced)
        jobs.ended.connect(lambda: self.both.setChecked(self.fellow is not None))

    @property
    def values(self) -> dict[str, Any]:
        """What holds for any exam, as in a batch. A name, a comment and a sign-off belong to one report."""
        return {"order": ORDERS[self.order.currentText()]}

    def drawing_of(self, workup: "Workup") -> Drawing:
        fellow = self.fellow and self.plugin.load("fellow:work_up")(self.fellow, workup.settings)
        return self.plugin.load("job:drawing_of")(workup, fellow, Parameters(**self.values, **self.printout.values))

    def run(self) -> None:
        with self.host.reporting():
            self._is_signed = bool(self.printout.printout.signed_by.strip())
            if self.host.workup is None:
                self.jobs.start(self.plugin, {**self.values, **self.printout.values, "fellow": self._fellow_path})
            else:
                self._draw(self.host.workup, self._save)

    def _draw(self, workup: "Workup", use: Callable[[Result], str]) -> None:
        """This needs no right to write to the exam."""
        exams, parameters = (workup.exam, self.fellow), Parameters(**self.values, **self.printout.values)
        job = partial(self.plugin.load("job:report_exams"), *exams, workup.settings, parameters)
        self.jobs.run_warm(self.plugin.id, self.plugin.title, job, use)

    def _send(self) -> None:
        def offer(result: Result) -> str:
            self.host.send_report(result.pdf or b"")
            return ""

        with self.host.reporting():
            if self.host.workup is None or not self.printout.printout.signed_by.strip():
                raise UserError("Only a report that is shown and signed off is sent. Enter your name under it.")
            self._draw(self.host.workup, offer)

    def _print(self) -> None:
        with self.host.reporting():
            if (workup := self.host.workup) and print_page(self, self.drawing_of(workup)):
                self.say("Sent to the printer.")

    def _produced(self, plugin_id: str, result: Result) -> None:
        if plugin_id == self.plugin.id:
            self._save(result)

    def _save(self, result: Result) -> str:
        if self.host.path is None or result.pdf is None:
            return ""
        stem = f"{self.host.path.stem} {'both eyes' if result.record.symmetry else 'report'}.pdf"
        return "Saved." if self.host.save_report(stem, result.pdf, self._is_signed) else ""

    def _toggled(self, wanted: bool) -> None:
        exam = self.host.exam
        if not wanted or exam is None:
            self._show_fellow("", None)
        elif path := other_eye(self.host.worklist(), exam):
            self._load(path)
        else:
            self._choose()

    def _choose(self) -> None:
        if path := self.host.path:
            self._load(QFileDialog.getOpenFileName(self, "Choose the other eye", str(path.parent))[0])

    def _load(self, path: str) -> None:
        """In the worker, since it may have to be segmented."""
        self.both.setChecked(self.fellow is not None)
        if path and self.host.exam:
            facts = self.plugin.load("fellow:shared_facts")(self.host.exam)
            job = partial(self.plugin.load("fellow:load"), path, facts, self.host.settings)
            self.jobs.run_warm(self.plugin.id, "Reading the other eye", job, partial(self._show_fellow, path))

    def _show_fellow(self, path: str, fellow: Exam | None) -> str:
        self.fellow, self._fellow_path = fellow, path
        self.both.setChecked(fellow is not None)
        self.fellow_name.setText(f"With {Path(path).name}" if fellow else "")
        self.options_changed.emit()
        return ""

    def _forget_last_exam(self) -> None:
        if self.host.path != self._path:
            self._path = self.host.path
            self.printout.clear()
            self._show_fellow("", None)
