"""A study's progress, and how well its graders agree."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QComboBox, QDialog, QFileDialog, QHeaderView, QTableWidget, QTableWidgetItem

from oct_studio import exports
from oct_studio.core.errors import plain
from oct_studio.figures import agreement as figure
from oct_studio.formats import tables
from oct_studio.gui.background import Latest, wait_for
from oct_studio.gui.grading.desk import Desk
from oct_studio.gui.jobs import Jobs
from oct_studio.gui.views.figure import FigureView
from oct_studio.gui.widgets import button, column, label, row
from oct_studio.measure.grading.agreement import StudyAgreement
from oct_studio.pipeline.grading import results
from oct_studio.pipeline.grading.agreement import MODEL, agreement
from oct_studio.pipeline.grading.study import GradingStudy, Workload

_JOB = "study"


def _table() -> QTableWidget:
    table = QTableWidget()
    table.setShowGrid(False)
    table.setWordWrap(False)
    table.setEditTriggers(QTableWidget.EditTrigger.NoEditTriggers)
    table.setSelectionBehavior(QTableWidget.SelectionBehavior.SelectRows)
    table.verticalHeader().hide()
    table.verticalHeader().setDefaultSectionSize(23)
    table.horizontalHeader().setDefaultAlignment(Qt.AlignmentFlag.AlignLeft)
    table.horizontalHeader().setSectionResizeMode(QHeaderView.ResizeMode.ResizeToContents)
    table.horizontalHeader().setStretchLastSection(True)
    return table


def _fill(table: QTableWidget, headings: Sequence[str], lines: Sequence[Sequence[object]]) -> None:
    table.setColumnCount(len(headings))
    table.setRowCount(len(lines))
    table.setHorizontalHeaderLabels(headings)
    for number, cells in enumerate(lines):
        for place, cell in enumerate(cells):
            table.setItem(number, place, QTableWidgetItem(str(cell)))


def _read_progress(folder: Path, who: str) -> tuple[str, list[Workload], bool]:
    """Also whether this person is a masked grader with exams left."""
    study = GradingStudy(folder)
    waiting = who in study.team.graders and any(task.status != "Signed off" for task in study.queue(who))
    skipped = f" Files that are not exams: {len(study.skipped)}." if study.skipped else ""
    return study.summary() + skipped, study.progress(), study.team.masked and waiting


class ResultsDialog(QDialog):
    def __init__(self, desk: Desk, jobs: Jobs, folder: Path) -> None:
        super().__init__(desk.window)
        self._desk, self._jobs, self._folder = desk, jobs, folder
        self.agreement: StudyAgreement | None = None
        self.summary, self.status = label("Reading the study…", "title", wrap=True), label(style="muted", wrap=True)
        self.people, self.scores, self.plot = _table(), _table(), FigureView()
        self.people.setFixedHeight(130)
        self.scores.itemSelectionChanged.connect(self._show_plot)
        self.first, self.second = QComboBox(), QComboBox(editable=True)
        self.second.setToolTip("A person, the model, or the name of a label set that the scans came with")
        self.compare_button = button("Compare", self.compare, "primary")
        self.pdf_button, self.csv_button = (
            button(f"Save as {kind.upper()}…", partial(self._save, kind)) for kind in ("pdf", "csv")
        )
        self.export_button = button("Export the gradings…", self._export)
        self.export_button.setToolTip("Tables of every signed-off grading, and NIfTI volumes of its labels")
        for one in (self.compare_button, self.pdf_button, self.csv_button, self.export_button):
            one.setEnabled(False)
        choice = row(
            label("AGREEMENT OF", "heading"),
            self.first,
            label("and"),
            self.second,
            self.compare_button,
            None,
            self.pdf_button,
            self.csv_button,
            self.export_button,
        )
        scores = row(self.scores, self.plot)
        scores.setStretch(0, 3)
        scores.setStretch(1, 2)
        self.setLayout(body := column(self.summary, self.people, choice, scores, self.status, margin=12, spacing=10))
        body.setStretch(3, 1)
        self.setWindowTitle("Progress and agreement")
        self.resize(1200, 660)
        jobs.progressed.connect(self._progressed)
        jobs.ended.connect(self._ended)
        desk.session.failed.connect(self._failed)
        Latest(self).ask(partial(_read_progress, folder, desk.session.display.grader), self._show_progress)

    def _show_progress(self, outcome: Any) -> None:
        if isinstance(outcome, Exception):
            self.summary.setText(plain(outcome))
            return
        summary, workloads, is_masked = outcome
        self.summary.setText(summary)
        _fill(self.people, GradingStudy.HEADINGS, [list(vars(one).values()) for one in workloads])
        names = [one.who for one in workloads]
        self.first.addItems(names)
        self.second.addItems([*names[1:], *names[:1], MODEL, "Device"])
        for one in (self.compare_button, self.export_button):
            one.setEnabled(not is_masked)
        self.status.setText(
            "You are masked: results are hidden until all your exams are signed off." if is_masked else ""
        )

    def compare(self) -> None:
        raters = self.first.currentText(), self.second.currentText()
        job = partial(agreement, self._folder, *raters, self._desk.session.settings)
        self._jobs.run_apart(_JOB, "Comparing", job, self._show_agreement)

    def _progressed(self, job: str, fraction: float, message: str) -> None:
        if job == _JOB:
            self.status.setText(message)

    def _ended(self, job: str, message: str) -> None:
        if job == _JOB and message:
            self.status.setText(message)

    def _failed(self, message: str) -> None:
        self.status.setText(message)

    def _show_agreement(self, outcome: StudyAgreement) -> str:
        self.agreement = outcome
        _fill(self.scores, outcome.headings, outcome.table())
        self.scores.selectRow(0)
        self._show_plot()
        for one in (self.pdf_button, self.csv_button):
            one.setEnabled(True)
        return " ".join(outcome.notes[:4])

    def _show_plot(self) -> None:
        outcome, number = self.agreement, self.scores.currentRow()
        if outcome is None or not 0 <= number < len(outcome.measurements):
            self.plot.show_notice("Choose a measurement for its Bland-Altman plot.")
            return

        def draw(canvas: Any, style: Any) -> None:
            canvas.set_layout_engine("constrained")
            figure.bland_altman(canvas.add_subplot(), style, outcome, outcome.measurements[number])

        self.plot.show_drawing(draw)

    def _save(self, kind: str) -> None:
        if outcome := self.agreement:
            write: dict[str, Callable[[Path], object]] = {
                "pdf": lambda path: exports.write_pdf(wait_for(partial(figure.pdf, outcome)), path),
                "csv": partial(tables.write_records, outcome.rows()),
            }
            self._desk.files.ask_where("Save the agreement", "agreement", {kind: kind.upper()}, write[kind])

    def _export(self) -> None:
        name, _ = QFileDialog.getSaveFileName(
            self, "Name a new folder for the gradings", str(self._folder.parent / f"{self._folder.name} results")
        )
        if name:
            job = partial(results.export, self._folder, Path(name), True)
            self._jobs.run_apart(_JOB, "The export", job, lambda count: f"Wrote {count} gradings to {name}.")
