"""Saves or prints the open exam's report, or the summary of both eyes."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from PySide6.QtWidgets import QCheckBox, QComboBox, QFileDialog

from oct_studio.core.errors import UserError
from oct_studio.core.exam import Exam
from oct_studio.figures.style import Drawing
from oct_studio.formats.tables.manifest import Row
from oct_studio.gui.panels.plugin import PluginPanel
from oct_studio.gui.printing import PrintoutForm, print_page
from oct_studio.gui.widgets import button, holding, label, row
from oct_studio.pipeline.worklist import Entry
from oct_studio.plugin.contract import Result
from oct_studio.plugin.host import Host, Jobs
from oct_studio.plugin.registry import Plugin
from oct_studio_plugins.report.parameters import Parameters

if TYPE_CHECKING:
    from oct_studio.measure.workup import Workup
    from oct_studio_plugins.report.visit import Others

ORDERS = {"TSNIT": "tsnit", "NSTIN": "nstin"}
_VISIT_JOB = "report-visit"


def other_eye(entries: Sequence[Entry], exam: Exam) -> str | None:
    """Among the patient's files, the other eye's only exam of the same day, or its only scan of the disc."""
    details = exam.details
    others = [e for e in entries if e.is_exam and e.date == details.date and e.eye not in (None, details.eye)]
    others = [entry for entry in others if entry.rnfl_um is not None] or others
    return others[0].path if details.eye and len(others) == 1 else None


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
        self.whole = QCheckBox("With this day's other scans and fields")
        self.whole.setChecked(True)
        self.whole.toggled.connect(self.options_changed)
        #: The files of the rest of the visit as they were last asked for, and what they hold.
        self._asked: list[Entry] = []
        self._others: Others | None = None
        self.printout = PrintoutForm()
        self.printout.changed.connect(self.options_changed)
        self.body.insertWidget(1, self.print_button)
        self.body.insertWidget(2, self.send_button)
        order, both = row(label("Circle", "muted"), None, self.order), row(self.both, None, self.choose_button)
        for part in (holding(order), holding(both), self.fellow_name, self.whole, self.printout):
            self.body.addWidget(part)
        host.replaced.connect(self._forget_last_exam)
        host.measured.connect(lambda: self.print_button.setEnabled(host.workup is not None))
        host.patient.changed.connect(self._files_changed)
        jobs.ended.connect(self._visit_ended)
        self._files_changed()
        jobs.produced.connect(self._produced)
        jobs.ended.connect(lambda: self.both.setChecked(self.fellow is not None))

    @property
    def values(self) -> dict[str, Any]:
        """What holds for any exam, as in a batch. A name, a comment and a sign-off belong to one report."""
        return {"order": ORDERS[self.order.currentText()]}

    def _rest_of_visit(self) -> list[Entry]:
        exam, files = self.host.exam, self.host.patient.files
        if not (exam and files and exam.details.eye and exam.details.date):
            return []
        visit, own = (exam.details.eye, exam.details.date), str(self.host.path)
        return [entry for entry in files.entries if (entry.eye, entry.date) == visit and entry.path != own]

    @property
    def _joined(self) -> list[Entry]:
        """The summary of both eyes is of one exam of each."""
        return self._rest_of_visit() if self.whole.isChecked() and not self.fellow else []

    def _files_changed(self) -> None:
        self.whole.setVisible(bool(self._rest_of_visit()))
        if self._joined != self._asked:
            self.options_changed.emit()

    def load_visit(self, then: Callable[[], object] = lambda: None) -> bool:
        """Whether the rest of the visit is at hand. If not, the worker reads it, since it may have to be segmented."""

        def use(others: "Others") -> str:
            if entries == self._asked:
                self._others = others
                self.options_changed.emit()
                then()
            return ""

        entries, exam = self._joined, self.host.exam
        if entries != self._asked:
            self._others = None
        self._asked = entries
        if entries and exam and self._others is None:
            rows = {e.path: Row(Path(e.path).name, Path(e.path), e.cells) for e in entries}
            arguments = exam.details, self.host.path, list(rows.values()), self.host.settings
            self.jobs.run_warm(
                _VISIT_JOB, "Joining the visit", partial(self.plugin.load("visit:load"), *arguments), use
            )
            return False
        return True

    def _visit_ended(self, name: str, message: str) -> None:
        """After a failure, of which the user has been told, the exam is reported alone."""
        if name == _VISIT_JOB and not message and self._asked and self._others is None and self.jobs.can_start(name):
            self.whole.setChecked(False)

    def drawing_of(self, workup: "Workup") -> Drawing:
        workup = self.plugin.load("visit:joined")(workup, self._others)
        fellow = self.fellow and self.plugin.load("fellow:work_up")(self.fellow, workup.settings)
        return self.plugin.load("job:drawing_of")(workup, fellow, Parameters(**self.values, **self.printout.values))

    def run(self) -> None:
        with self.host.reporting():
            self._is_signed = bool(self.printout.printout.signed_by.strip())
            if self.host.workup is None:
                files = {"fellow": self._fellow_path, "visit": tuple({e.path for e in self._joined if not e.cells})}
                self.jobs.start(self.plugin, {**self.values, **self.printout.values, **files})
            elif self.load_visit(self.run):
                self._draw(self.host.workup, self._save)

    def _draw(self, workup: "Workup", use: Callable[[Result], str]) -> None:
        """This needs no right to write to the exam."""
        exams, parameters = (workup.exam, self.fellow, self._others), Parameters(**self.values, **self.printout.values)
        job = partial(self.plugin.load("job:report_exams"), *exams, workup.settings, parameters)
        self.jobs.run_warm(self.plugin.id, self.plugin.title, job, use)

    def _send(self) -> None:
        def offer(result: Result) -> str:
            self.host.send_report(result.pdf or b"")
            return ""

        with self.host.reporting():
            if self.host.workup is None or not self.printout.printout.signed_by.strip():
                raise UserError("Only a report that is shown and signed off is sent. Enter your name under it.")
            if self.load_visit(self._send):
                self._draw(self.host.workup, offer)

    def _print(self) -> None:
        with self.host.reporting():
            if (
                (workup := self.host.workup)
                and self.load_visit(self._print)
                and print_page(self, self.drawing_of(workup))
            ):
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
        elif (files := self.host.patient.files) and (path := other_eye(files.entries, exam)):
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
            self._asked, self._others = [], None
            self.whole.setChecked(True)
            self._show_fellow("", None)
