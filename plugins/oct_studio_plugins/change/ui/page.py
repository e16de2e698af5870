"""The Change page. It asks the worker about the open exam's eye, and keeps each choice as it is made."""

import html
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, cast

from PySide6.QtCore import QTimer
from PySide6.QtWidgets import QCheckBox, QComboBox, QFileDialog, QMenu, QStackedWidget

from oct_studio.core.patient import Alignment, EyeRecord
from oct_studio.formats import reading
from oct_studio.formats.store import patient_record
from oct_studio.formats.store.patient_record import Anchor, StoredRecord
from oct_studio.gui import demo
from oct_studio.gui.pages import Page
from oct_studio.gui.widgets import button, column, holding, label, row
from oct_studio.measure.anatomy import registration
from oct_studio.measure.anatomy.rigid import Rigid, centres_mm
from oct_studio.measure.progression.scan_summary import ScanSummary
from oct_studio.measure.progression.series import OTHER_DEVICE, OTHER_EYE
from oct_studio.plugin.host import Host
from oct_studio_plugins.change.pictures import VIEWS, views_of
from oct_studio_plugins.change.result import Change
from oct_studio_plugins.change.ui.board import Board
from oct_studio_plugins.change.ui.extras import Extras
from oct_studio_plugins.change.ui.flicker import AlignDialog
from oct_studio_plugins.change.ui.notes import NotesDialog
from oct_studio_plugins.change.ui.panel import Panel
from oct_studio_plugins.change.ui.strip import Strip
from oct_studio_plugins.change.ui.summary import Summary

_ID = "change"
_INVITATION = "Open a folder of this eye's exams as a worklist, or add its other visits here."


class ChangePage(Page):
    def __init__(self, host: Host) -> None:
        super().__init__(host)
        self.change: Change | None = None
        #: The exam that was last asked about, and its patient's record as it was last read or written.
        self._path: Path | None = None
        self._files = host.patient.files
        self._stored: StoredRecord | None = None
        self._side: str | None = None
        self._waiting = False
        self._panel = cast(Panel, host.panel(_ID))
        self.strip, self.board, self.summary = Strip(), Board(), Summary()
        self.extras = Extras(host, self._panel)
        self._panel.body.insertWidget(self._panel.body.indexOf(self._panel.options), self.summary)
        self._panel.body.insertWidget(self._panel.body.indexOf(self._panel.options), self.extras)
        self._lay_out()
        self._later = QTimer(self, singleShot=True, interval=200)
        self._later.timeout.connect(self.outdate)
        self._panel.asked.connect(self.outdate)
        self.extras.noting.connect(self._edit_notes)
        self.strip.ticked.connect(self._ticked)
        self.strip.currentRowChanged.connect(self._chosen)
        host.patient.changed.connect(self._patient_changed)
        host.jobs.ended.connect(self._ended)
        self._show(None)

    def _lay_out(self) -> None:
        menu = QMenu(self)
        menu.addAction("Exams or maps…", partial(self._choose, "Add this eye's other visits", "All files (*)"))
        menu.addAction(
            "A manifest…", partial(self._choose, "Choose a manifest", "Manifests (*.csv *.tsv *.txt *.xlsx)")
        )
        menu.addAction("Forget what was added", lambda: self._decide(sources=()))
        self.add_button = button("Add visits", lambda: None)
        self.add_button.setMenu(menu)
        self.baseline_button, self.align_button = button("Make baseline", self._rebase), button("Align…", self._align)
        self.baseline_button.setToolTip("Start the series at the chosen visit, as after surgery")
        self.align_button.setToolTip("Flicker the chosen visit against the baseline, and move it by hand")
        self.pool = QCheckBox("Pool devices")
        self.pool.clicked.connect(lambda on: self._decide(pool_devices=on))
        self.views = QComboBox()
        self.views.setSizeAdjustPolicy(QComboBox.SizeAdjustPolicy.AdjustToContents)
        self.views.currentIndexChanged.connect(lambda: self.board.show_view(self.views.currentData() or "change"))
        self.problems, self.notice = label(style="warning", wrap=True), label(style="title")
        self.demo_button = button("Try a simulated series", lambda: self.host.open(demo.series()[-1]))
        invitation = [row(None, part, None) for part in (self.notice, label(_INVITATION, "muted"), self.demo_button)]
        self._stack = QStackedWidget()
        self._stack.addWidget(holding(column(None, *invitation, None, spacing=14)))
        self._stack.addWidget(holding(column(self.strip, self.board, spacing=0)))
        tools = row(self.add_button, self.baseline_button, self.align_button, self.pool, None, self.views)
        self.setLayout(column(column(tools, self.problems, margin=6), self._stack, spacing=0))

    @property
    def is_current(self) -> bool:
        return not (self._outdated or self._later.isActive() or self._waiting) and self.board.is_current

    @property
    def _record(self) -> EyeRecord:
        return self._stored.patient.eye(self._side) if self._stored else EyeRecord()

    def refresh(self) -> None:
        exam, path, files = self.host.exam, self.host.path, self.host.patient.files
        assert exam and path
        self._files = files
        if path != self._path or self.change is None:
            self._path, self._side = path, exam.details.eye
            self._show(None)
            self._stored = None  # Until it is read, no edit can go to the last patient's record.
            self._stored = patient_record.read(
                [Anchor(path, exam.details.patient, self._side, reading.fingerprint(exam))]
            )
        has_others = files and sum(entry.is_exam and entry.eye == exam.details.eye for entry in files.entries) > 1
        if not (files and (has_others or self._record.sources or self.change or path in demo.patient())):
            self._show(None, "This eye has one exam")
        elif self.host.jobs.can_start(_ID):
            self._waiting = True
            arguments = path, files, self.host.settings, self._panel.values
            job = partial(self._panel.plugin.call, "window_jobs:find_change", *arguments)
            self.host.jobs.run_warm(_ID, "Change", job, partial(self._answered, path))
        else:
            self._later.start()

    def _patient_changed(self) -> None:
        """While this page is hidden, another may have edited the record."""
        if not self.isVisible():
            self.outdate()
        elif self.host.patient.files != self._files:
            self._later.start()

    def _answered(self, path: Path, change: Change) -> str:
        self._waiting = False
        if path == self._path:
            self._stored, self._side = change.history.stored, change.history.eye
            self._show(change)
            self._offer_map(change, path)
        return f"{len(change.series.used)} of {len(change.series.visits)} exams are used."

    def _offer_map(self, change: Change, path: Path) -> None:
        """For the 3D view, as the open exam lies."""
        series = change.series
        if visit := next((visit for visit in series.used if visit.is_map and Path(visit.path) == path), None):
            points = series.rigids[visit].inverse(centres_mm(visit.thickness_um.shape, registration.CELL_MM))
            on_baseline = registration.to_cells(change.map_um, series.baseline.size_mm)
            self.host.offer_change_map(visit.layer, registration.read_at(on_baseline, points))

    def _ended(self, name: str) -> None:
        """A job that failed or was cancelled must not leave an earlier verdict standing."""
        if name == _ID and self._waiting:
            self._waiting = False
            self._show(None, "The visits were not compared")

    def _show(self, change: Change | None, otherwise: str = "Comparing the visits…") -> None:
        self.change, lines = change, change.cautions if change else []
        self.problems.setText("\n".join([*lines[:2], f"And {len(lines) - 2} more."] if len(lines) > 3 else lines))
        self.problems.setToolTip("".join(f"<p>{html.escape(line)}</p>" for line in lines))
        self.problems.setVisible(bool(lines))
        self.notice.setText(otherwise)
        self._stack.setCurrentIndex(change is not None)
        self.board.clear()
        self.summary.setVisible(change is not None)
        self.extras.show_change(change)
        chosen = self.views.currentData()
        self.views.clear()
        for view in views_of(change) if change else ():
            self.views.addItem(VIEWS[view], view)
        self.views.setCurrentIndex(max(self.views.findData(chosen), 0))
        self.views.setVisible(self.views.count() > 1)
        pooled = change is not None and len(change.series.devices) > 1
        self.pool.setChecked(pooled)
        self.pool.setVisible(pooled or (change is not None and OTHER_DEVICE in change.series.left_out.values()))
        if change:
            self.strip.show_layer(change.layer)
            self.summary.show_change(change)
            self.board.show_change(change, self.strip.chosen)
        self._enable()

    def _enable(self) -> None:
        change, visit = self.change, self.strip.chosen
        later = change is not None and visit is not change.series.baseline
        self.baseline_button.setEnabled(later)
        self.align_button.setEnabled(later and change is not None and visit in change.series.rigids)

    def _chosen(self) -> None:
        self.board.show_visit(self.strip.chosen)
        self._enable()

    def _decide(self, **changes: Any) -> None:
        with self.host.reporting():
            if stored := self._stored:
                edited = stored.patient.with_eye(self._side, replace(self._record, **changes))
                self._stored = patient_record.write(stored, edited)
                self.host.patient.outdate()
        self.outdate()

    def _without(self, visit: ScanSummary) -> dict[str, str]:
        return {key: why for key, why in self._record.scans_left_out.items() if key not in (visit.key, visit.date)}

    def _ticked(self, visit: ScanSummary, wanted: bool) -> None:
        if wanted and self.change and self.change.series.left_out.get(visit) == OTHER_EYE:
            self._decide(same_eye=(*self._record.same_eye, visit.key))
        else:
            self._decide(scans_left_out=self._without(visit) | ({} if wanted else {visit.key: ""}))

    def _rebase(self) -> None:
        """Going back to the first visit clears the baseline, unless surgery would then set another."""
        if (visit := self.strip.chosen) and self.change:
            is_first = visit is self.change.series.visits[0] and not any(note.surgery for note in self.change.notes)
            self._decide(baseline="" if is_first else visit.date, scans_left_out=self._without(visit))

    def _align(self) -> None:
        if (visit := self.strip.chosen) and self.change:
            series = self.change.series

            def keep(rigid: Rigid | None) -> None:
                others = {key: value for key, value in self._record.alignments.items() if key != visit.key}
                own = {visit.key: Alignment(series.baseline.key, **vars(rigid))} if rigid else {}
                self._decide(alignments=others | own)

            dialog = AlignDialog(self, series.baseline, visit, series.rigids[visit])
            dialog.decided.connect(keep)
            dialog.open()

    def _edit_notes(self) -> None:
        if self.change:
            dialog = NotesDialog(self, self._record.notes, [visit.date for visit in self.change.series.visits])
            dialog.decided.connect(lambda notes: self._decide(notes=notes))
            dialog.open()

    def _choose(self, title: str, kinds: str) -> None:
        if path := self.host.path:
            names, _ = QFileDialog.getOpenFileNames(self, title, str(path.parent), kinds)
            if names:
                self._decide(sources=tuple(dict.fromkeys([*self._record.sources, *(str(Path(n)) for n in names)])))
