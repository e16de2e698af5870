"""The worklist of an opened folder: sort, filter, go to the next unreviewed exam, or run them all."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

from PySide6.QtCore import QModelIndex, Qt
from PySide6.QtWidgets import QFileDialog, QHeaderView, QLineEdit, QMenu, QProgressBar, QTableView, QWidget

from oct_studio.commands import cohort
from oct_studio.commands.jobs import job_of
from oct_studio.formats.tables.manifest import Row
from oct_studio.gui.analysis import Analysis
from oct_studio.gui.cohort import COLUMNS, Cohort
from oct_studio.gui.files import Files
from oct_studio.gui.jobs import BATCH, Jobs
from oct_studio.gui.session import Session
from oct_studio.gui.widgets import button, column, holding, icon_button, label, row
from oct_studio.pipeline.runner import Batch, run_batch
from oct_studio.pipeline.tasks import Record
from oct_studio.plugin.registry import plugins

_WIDTHS = (0, 32, 82, 74, 58, 48)


class CohortPanel(QWidget):
    """`options_of(command)` gives the choices that the plugin panels show."""

    def __init__(
        self, session: Session, files: Files, jobs: Jobs, analysis: Analysis, options_of: Callable[[str], dict]
    ) -> None:
        super().__init__()
        self._session, self._files, self._jobs, self._options_of = session, files, jobs, options_of
        self._analysis, self.model = analysis, Cohort(self)
        self.summary = label(style="muted")
        self.search = QLineEdit(placeholderText="Filter", clearButtonEnabled=True)
        self.search.textChanged.connect(self.model.filter)
        self.table = QTableView()
        self.table.setModel(self.model)
        self.table.setSortingEnabled(True)
        self.table.sortByColumn(0, Qt.SortOrder.AscendingOrder)
        self.table.setSelectionBehavior(QTableView.SelectionBehavior.SelectRows)
        self.table.setSelectionMode(QTableView.SelectionMode.SingleSelection)
        self.table.setShowGrid(False)
        self.table.setWordWrap(False)
        self.table.setAutoScroll(False)
        self.table.setFocusPolicy(Qt.FocusPolicy.TabFocus)
        self.table.verticalHeader().hide()
        self.table.verticalHeader().setDefaultSectionSize(23)
        header = self.table.horizontalHeader()
        header.setDefaultAlignment(Qt.AlignmentFlag.AlignLeft)
        header.setMinimumSectionSize(24)
        header.setHighlightSections(False)
        for place, width in enumerate(_WIDTHS):
            header.resizeSection(place, width)
        header.setSectionResizeMode(0, QHeaderView.ResizeMode.Stretch)
        self.table.clicked.connect(self._open)
        self.table.activated.connect(self._open)

        self.run_button = button("Run all…", lambda: None)
        menu = QMenu(self)
        for command, title in {
            "measure": "Measure",
            **{p.id: p.title for p in plugins().values() if p.batch},
            "convert": "Convert",
        }.items():
            menu.addAction(f"{title}…", partial(self._choose_output, command))
        self.run_button.setMenu(menu)
        self.progress, self.status = QProgressBar(textVisible=False, maximum=1000), label(style="muted", wrap=True)
        self._running = holding(row(self.progress, button("Cancel", partial(jobs.cancel, BATCH))))
        self._running.hide()
        self.status.hide()
        close = icon_button("mdi6.close", "Close the worklist", partial(self.show_list, None, []))
        self.next_button = button("", self.open_next)
        buttons = row(self.search, self.next_button, self.run_button)
        top = row(label("WORKLIST", "heading"), self.summary, None, close)
        self.setLayout(column(top, buttons, self.table, self._running, self.status))
        self.setMinimumWidth(400)
        self.hide()

        files.listed.connect(self.show_list)
        files.saved_as.connect(self.model.follow)
        files.changed.connect(self._mark_open)
        self.model.modelReset.connect(self._mark_open)
        self.model.updated.connect(self._count)
        session.settings_changed.connect(lambda: self.model.measure_with(session.settings))
        analysis.updated.connect(self._update_open)
        jobs.progressed.connect(self._progressed)
        jobs.ended.connect(self._ended)

    def show_list(self, folder: Path | None, paths: list[Path]) -> None:
        self.search.clear()
        self.model.show(folder, paths)
        self.setVisible(bool(paths))

    def set_masked(self, masked: bool) -> None:
        for place, name in enumerate(COLUMNS):
            self.table.setColumnHidden(place, masked and name in ("status", "quality", "rnfl_um"))
        self.summary.setHidden(masked)
        self.next_button.setText("Next exam (N)" if masked else "Next unreviewed (N)")

    @property
    def _open_path(self) -> Path | None:
        return self._session.document.path if self._session.document else None

    def _open(self, index: QModelIndex) -> None:
        self._files.open([Path(self.model.shown[index.row()].path)], listed=True)

    def open_next(self) -> None:
        if path := self.model.next_unreviewed(self._open_path, self._session.display.masked):
            self._files.open([path], listed=True)
            self.table.scrollTo(self.model.index(self._row_of(path) or 0, 0))
        else:
            self._session.hinted.emit("No other exam in the worklist is unreviewed.")

    def _row_of(self, path: Path | None) -> int | None:
        wanted = str(path)
        return next((number for number, entry in enumerate(self.model.shown) if entry.path == wanted), None)

    def _mark_open(self) -> None:
        if (number := self._row_of(self._open_path)) is not None:
            self.table.selectRow(number)

    def _update_open(self) -> None:
        """The list shows what the commands would measure, which another label set on screen does not change."""
        session, document = self._session, self._session.document
        is_usual = not (session.display.masked or session.exam_settings.label_set)
        if document and is_usual and self._analysis.is_current and str(document.path) in self.model.entries:
            entry = cohort.entry_of(document.path, document.exam, self._analysis.result.workup)
            if entry != self.model.entries[entry.path]:
                self.model.put([entry])

    def _count(self) -> None:
        entries = self.model.entries.values()
        reviewed = sum(entry.status == "Reviewed" for entry in entries)
        self.summary.setText(f"{reviewed:,} of {len(entries):,} reviewed" + ", reading…" * bool(self.model.unread))

    def _choose_output(self, command: str) -> None:
        if folder := QFileDialog.getExistingDirectory(self, "Choose a folder for the results"):
            self.run(command, Path(folder))

    def run(self, command: str, folder: Path) -> None:
        """Write an exam file for each exam that is shown, and a table of them all."""
        rows = [Row(path, Path(path)) for path in sorted(entry.path for entry in self.model.shown)]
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
