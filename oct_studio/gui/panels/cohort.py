"""The worklist of an opened folder: its patients and, under them, their exams."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

from PySide6.QtCore import QAbstractTableModel, QModelIndex, Qt, Signal
from PySide6.QtWidgets import (
    QComboBox,
    QFileDialog,
    QHeaderView,
    QLineEdit,
    QMenu,
    QProgressBar,
    QSizePolicy,
    QSplitter,
    QTableView,
    QWidget,
)

from oct_studio.commands.jobs import job_of
from oct_studio.formats.tables.manifest import Row
from oct_studio.gui.analysis import ExamAnalysis
from oct_studio.gui.cohort import COLUMNS, ExamTableModel
from oct_studio.gui.files import Files
from oct_studio.gui.indexer import Indexer
from oct_studio.gui.jobs import BATCH, Jobs
from oct_studio.gui.patients import ORDERS, LinesDelegate, PatientOnScreen, PatientTable
from oct_studio.gui.session import Session
from oct_studio.gui.sheets import show_text
from oct_studio.gui.widgets import button, column, holding, icon_button, keeping_room, label, row
from oct_studio.pipeline import worklist
from oct_studio.pipeline.cache import digest
from oct_studio.pipeline.runner import Batch, run_batch
from oct_studio.pipeline.tasks import Record
from oct_studio.pipeline.worklist import Worklist
from oct_studio.plugin.registry import plugins

_EXAM_WIDTHS, _PATIENT_WIDTHS = (0, 26, 72, 62, 44, 35), (0, 110, 110)
_WIDTH_PX = 324


def _table(model: QAbstractTableModel, widths: tuple[int, ...], height: int, act: Callable[..., None]) -> QTableView:
    table = QTableView(showGrid=False, wordWrap=False)
    table.setAutoScroll(False)
    table.setModel(model)
    table.setSelectionBehavior(QTableView.SelectionBehavior.SelectRows)
    table.setSelectionMode(QTableView.SelectionMode.SingleSelection)
    table.setFocusPolicy(Qt.FocusPolicy.TabFocus)
    table.setTabKeyNavigation(False)
    table.verticalHeader().hide()
    table.verticalHeader().setDefaultSectionSize(height)
    header = table.horizontalHeader()
    header.setDefaultAlignment(Qt.AlignmentFlag.AlignLeft)
    header.setMinimumSectionSize(24)
    header.setHighlightSections(False)
    for place, width in enumerate(widths):
        header.resizeSection(place, width)
    header.setSectionResizeMode(0, QHeaderView.ResizeMode.Stretch)
    table.clicked.connect(act)
    table.activated.connect(act)
    return table


class CohortPanel(QWidget):
    """`options_of(command)` gives the choices that the plugin panels show."""

    #: The user chose a patient, who is now `patient`.
    patient_chosen = Signal()
    #: The user chose an exam, which is open or being opened.
    exam_chosen = Signal()

    def __init__(
        self, session: Session, files: Files, jobs: Jobs, analysis: ExamAnalysis, options_of: Callable[[str], dict]
    ) -> None:
        super().__init__()
        self._session, self._files, self._jobs, self._options_of = session, files, jobs, options_of
        self._analysis, self.indexer = analysis, Indexer(self)
        self.model, self.patients = ExamTableModel(self.indexer), PatientTable(self.indexer)
        self.patient = PatientOnScreen(session, self.indexer)
        self.search = QLineEdit(placeholderText="Search", clearButtonEnabled=True)
        self.search.textChanged.connect(self.model.filter)
        self.order = QComboBox()
        self.order.setAccessibleName("The order of the patients")
        self.order.addItems(ORDERS)
        self.order.currentTextChanged.connect(self.patients.order_by)
        self.patient_table = _table(self.patients, _PATIENT_WIDTHS, LinesDelegate.HEIGHT, self._choose)
        self.patient_table.setItemDelegate(LinesDelegate(self))
        self.table = _table(self.model, _EXAM_WIDTHS, 22, self._open)
        self.table.setObjectName("small")
        self.table.setSortingEnabled(True)
        self.table.sortByColumn(0, Qt.SortOrder.AscendingOrder)
        self.table.horizontalHeader().setSortIndicatorShown(False)
        self._lay_out()
        self.hide()

        files.listed.connect(self.show_list)
        files.saved_as.connect(self.indexer.follow)
        for signal in (files.changed, self.model.modelReset, self.patients.modelReset, self.patient.changed):
            signal.connect(self._mark_open)
        self.model.modelReset.connect(lambda: self.patients.filter(self.model.matching))
        for signal in (self.indexer.judged, self.indexer.finished, self.model.modelReset):
            signal.connect(self._count)
        session.settings_changed.connect(lambda: self.indexer.measure_with(session.settings))
        analysis.updated.connect(self._update_open)
        jobs.progressed.connect(self._progressed)
        jobs.ended.connect(self._ended)

    def _lay_out(self) -> None:
        self.state, self.summary = label(style="muted"), label(style="muted")
        for shrinking in (self.state, self.summary):
            shrinking.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Preferred)
        self.reading = QProgressBar(textVisible=False)
        keeping_room(self.reading)
        self.skipped_button = button("", self._show_skipped, "link")
        self._asking = label("A table of fields is not used until you say how it lists a left eye.", "warning", True)
        self.point_order = QComboBox(placeholderText="A left eye's points are…")
        for box in (self.order, self.point_order):
            box.setFocusPolicy(Qt.FocusPolicy.TabFocus)
        self.point_order.addItem("Left eyes are mirrored into a right eye's order", "right-eye")
        self.point_order.addItem("Left eyes run as on their printouts", "printed")
        self.point_order.activated.connect(self._order_points)
        self.all_button = button("Show all", partial(self.model.narrow_to, ""), "link")
        self.next_button, self.run_button = button("", self.open_next), button("Run all…", lambda: None)
        menu, batched = QMenu(self), {plugin.id: plugin.title for plugin in plugins().values() if plugin.batch}
        for command, title in {"measure": "Measure", **batched, "convert": "Convert"}.items():
            menu.addAction(f"{title}…", partial(self._choose_output, command))
        self.run_button.setMenu(menu)
        self.progress, self.status = QProgressBar(textVisible=False, maximum=1000), label(style="muted", wrap=True)
        self._running = holding(row(self.progress, button("Cancel", partial(self._jobs.cancel, BATCH))))
        self._running.hide()
        self.status.hide()
        close = icon_button("mdi6.close", "Close the worklist", lambda: self.show_list(Worklist()))
        top = row(label("WORKLIST", "heading"), self.state, close)
        under = row(label("EXAMS", "heading"), self.summary, self.all_button)
        for line in (top, under):
            line.setStretch(1, 1)
        tables = QSplitter(Qt.Orientation.Vertical, handleWidth=8, childrenCollapsible=False)
        tables.setObjectName("unseen")
        tables.addWidget(self.patient_table)
        tables.addWidget(holding(column(under, self.table, spacing=4)))
        tables.setSizes([3000, 2000])
        head = column(top, self.reading, row(self.search, self.order), self._asking, spacing=2)
        head.addWidget(self.point_order)
        buttons = row(self.next_button, self.run_button, None)
        layout = column(head, tables, buttons, self.skipped_button, self._running, self.status)
        layout.setStretch(1, 1)
        self.setLayout(layout)
        self.setMinimumWidth(_WIDTH_PX)

    def show_list(self, listed: Worklist) -> None:
        self.search.clear()
        self.model.whose = ""
        self.patient.choose("")
        self.setVisible(bool(listed.sources))
        self.indexer.show(replace(listed, settings=self._session.settings))
        self.indexer.order_points(self._files.settings.value(self._order_key))

    def set_masked(self, masked: bool) -> None:
        for place, name in enumerate(COLUMNS):
            self.table.setColumnHidden(place, masked and name in ("status", "quality", "rnfl_um"))
        self.summary.setHidden(masked)
        self.next_button.setText("Next exam (N)" if masked else "Next unreviewed (N)")
        self.indexer.gives_verdicts = not masked
        self.patient.choose("")
        self.model.narrow_to("")
        self.indexer.go_on()

    @property
    def _open_path(self) -> Path | None:
        return self._session.document.path if self._session.document else None

    def _choose(self, index: QModelIndex) -> None:
        whose, files = self.patients.shown[index.row()], self.patient.files
        if (files and files.whose == whose) or self._files.close():  # Nothing of the last patient stays.
            self.patient.choose(whose)
            self.model.narrow_to(whose)
            self.patient_chosen.emit()
        self._mark_open()

    def _open(self, index: QModelIndex) -> None:
        self.open_exam(Path(self.model.rows[index.row()].path))
        self.exam_chosen.emit()

    def open_exam(self, path: Path) -> None:
        """With what the folder's manifest says of it."""
        with self._session.reporting():
            self._files.open([path], self.indexer.facts_of(path), listed=str(path) in self.model.entries)

    def open_next(self) -> None:
        if path := self.model.next_unreviewed(self._open_path, self._session.display.masked):
            self.open_exam(path)
            self.exam_chosen.emit()
            if self._row_of(path) is None:
                self.model.narrow_to("")
            self.table.scrollTo(self.model.index(self._row_of(path) or 0, 0))
        else:
            self._session.hinted.emit("No other exam in the worklist is unreviewed.")

    def _row_of(self, path: Path | None) -> int | None:
        wanted = str(path)
        return next((number for number, entry in enumerate(self.model.rows) if entry.path == wanted), None)

    def _mark_open(self) -> None:
        whose, shown = self.patient.files.whose if self.patient.files else "", self.patients.shown
        if whose and self.model.whose not in ("", whose):
            self.model.narrow_to("")
        rows = self._row_of(self._open_path), shown.index(whose) if whose in shown else None
        for table, number in zip((self.table, self.patient_table), rows, strict=True):
            table.clearSelection() if number is None else table.selectRow(number)

    def _update_open(self) -> None:
        """The list shows what the commands would measure, which another label set on screen does not change."""
        session, document = self._session, self._session.document
        is_usual = not (session.display.masked or session.exam_settings.label_set)
        if document and is_usual and self._analysis.is_current and str(document.path) in self.model.entries:
            self.indexer.put(worklist.entry_of(document.path, document.exam, self._analysis.result.workup))

    def _count(self) -> None:
        indexer, rows, count = self.indexer, self.model.rows, self.patients.count
        self.summary.setText(f"{sum(entry.status == 'Reviewed' for entry in rows):,} of {len(rows):,} reviewed")
        self.all_button.setVisible(bool(self.model.whose))
        for part in (self.patient_table, self.order):
            part.setVisible(bool(count) and indexer.gives_verdicts)
        left, total = (indexer.unread, len(indexer.listed.sources)) if indexer.unread else (indexer.unjudged, count)
        doing = f"Reading: {left:,} to go" if indexer.unread else f"Finding verdicts: {left:,} to go"
        self.state.setText(doing if left else f"{count:,} patient{'' if count == 1 else 's'}" if count else "")
        if indexer.is_checking and not indexer.unread:
            self.state.setText("Looking for changes…")
        self.reading.setRange(0, max(total, 1))
        self.reading.setValue(max(total - left, 0))
        self.reading.setVisible(bool(left))
        skipped = len(indexer.listed.skipped) + len(indexer.unused)
        self.skipped_button.setText(f"{skipped:,} file{' is' if skipped == 1 else 's are'} not used…")
        self.skipped_button.setVisible(bool(skipped))
        self._asking.setVisible(worklist.NEEDS_ORDER in indexer.unused.values())
        self.point_order.setVisible(bool(indexer.listed.point_order) or not self._asking.isHidden())
        self.point_order.setCurrentIndex(self.point_order.findData(indexer.listed.point_order))

    @property
    def _order_key(self) -> str:
        return f"point_order/{digest(self.indexer.listed.folder)}"

    def _order_points(self) -> None:
        self._files.settings.setValue(self._order_key, self.point_order.currentData())
        self.indexer.order_points(self.point_order.currentData())

    def _show_skipped(self) -> None:
        folder, skipped = self.indexer.listed.folder, self.indexer.unused | self.indexer.listed.skipped
        lines = (f"{path.removeprefix(folder)[1:] or path}: {why}" for path, why in skipped.items())
        show_text(self, "Files that are not used", "\n".join(lines))

    def _choose_output(self, command: str) -> None:
        if folder := QFileDialog.getExistingDirectory(self, "Choose a folder for the results"):
            self.run(command, Path(folder))

    def run(self, command: str, folder: Path) -> None:
        """Write an exam file for each exam that passes the search, and a table of them all."""
        exams = sorted(self.model.shown, key=lambda entry: entry.path)
        rows = [Row(entry.path, Path(entry.path), entry.cells) for entry in exams]
        table = folder / f"{command}.csv"
        settings, options = self._session.settings, self._options_of(command)
        batch = Batch(job_of(command), rows, settings=settings, options=options, output=f"{folder}/", table=table)

        def describe(records: list[Record]) -> str:
            failed = sum(bool(record["error"]) for record in records)
            return f"{len(records) - failed:,} done, {failed:,} failed. See {table}."

        self._jobs.run_apart(BATCH, "The batch", partial(run_batch, batch), describe)

    def _progressed(self, job: str, fraction: float, message: str) -> None:
        if job == BATCH:
            self.progress.setValue(round(1000 * fraction))
            self.status.setText(message)
            self._running.show()
            self.status.show()

    def _ended(self, job: str, message: str) -> None:
        if job == BATCH:
            self._running.hide()
            self.status.setText(message.replace("Cancelled.", "Cancelled. Run it again to go on from here."))
