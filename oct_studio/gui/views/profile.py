"""The RNFL or the rim width round the disc against the reference limits, with its means and what they rest on."""

from __future__ import annotations

from collections.abc import Mapping
from functools import cached_property
from typing import TYPE_CHECKING

from PySide6.QtCore import QSignalBlocker, Qt
from PySide6.QtWidgets import QGridLayout, QTabBar, QWidget

from oct_studio.figures.limits import INKS, MARKS, SCREEN_FILLS
from oct_studio.gui import theme
from oct_studio.gui.analysis import ExamAnalysis
from oct_studio.gui.session import Session
from oct_studio.gui.widgets import column, label

if TYPE_CHECKING:
    from oct_studio.gui.views.profile_plot import ProfilePlot
    from oct_studio.measure.structure.sectors import Reading, Ring, Table
    from oct_studio.measure.workup import Workup

_SECTORS = {
    "mean": "Mean",
    "T": "Temporal",
    "TS": "Temporal superior",
    "S": "Superior",
    "NS": "Nasal superior",
    "N": "Nasal",
    "NI": "Nasal inferior",
    "I": "Inferior",
    "TI": "Temporal inferior",
}
_MEASURES = {
    "RNFL": "The thickness of the retinal nerve fibre layer on a circle round the disc",
    "Rim width": "BMO-MRW: the shortest distance from the end of Bruch's membrane to the ILM",
    "GCL+IPL": "The thickness of the ganglion cell and inner plexiform layers round the fovea",
}
_RNFL, _RIM, _MACULA = range(3)


class ProfileView(QWidget):
    """`measures` chooses between the RNFL, the rim and the macula. It and the `caption` go in the strip above this."""

    def __init__(self, session: Session, analysis: ExamAnalysis) -> None:
        super().__init__()
        self._session, self._analysis = session, analysis
        self.measures, self.caption = (
            QTabBar(drawBase=False, expanding=False, usesScrollButtons=False),
            label(style="muted"),
        )
        self.measures.setObjectName("strip")
        self.measures.setFocusPolicy(Qt.FocusPolicy.TabFocus)
        for title, tip in _MEASURES.items():
            self.measures.setTabToolTip(self.measures.addTab(title), tip)
        self._wanted = _RNFL
        self._chart = column()
        self.numbers = {name: label(style="number") for name in _SECTORS}
        self._titles = {name: label(style="muted") for name in _SECTORS}
        self._table = QGridLayout()
        self._table.setContentsMargins(4, 2, 4, 4)
        self._table.setVerticalSpacing(0)
        self._table.setHorizontalSpacing(3)
        for place, name in enumerate(_SECTORS):
            self._table.addWidget(self._titles[name], 0, place, Qt.AlignmentFlag.AlignCenter)
            self._table.addWidget(self.numbers[name], 1, place, Qt.AlignmentFlag.AlignCenter)
        self.source, self.note = label(style="fine", wrap=True), label(style="caution", wrap=True)
        for words in (self.source, self.note):
            words.setContentsMargins(8, 0, 8, 2)
        layout = column(self._chart, self._table, self.note, self.source, spacing=0)
        layout.setStretch(0, 1)
        self.setLayout(layout)
        analysis.updated.connect(self._refresh)
        self.measures.currentChanged.connect(self._choose)
        session.display.events.tool.connect(self._tool_chosen)

    @cached_property
    def plot(self) -> ProfilePlot:
        """Made when the first exam has been measured, by when a thread has imported pyqtgraph."""
        from oct_studio.gui.views.profile_plot import ProfilePlot

        self._chart.addWidget(plot := ProfilePlot(self._session))
        return plot

    def _choose(self, measure: int) -> None:
        self._wanted = measure
        self._refresh()

    def _tool_chosen(self, tool: str) -> None:
        if tool == "bmo":
            self._choose(_RIM)

    def _refresh(self) -> None:
        result, exam = self._analysis.result, self._session.exam
        workup = result.at_cursor
        if not (workup or result.problem or self._chart.count()):
            return
        parts = [workup.rnfl, workup.mrw, workup.macula] if workup else [None] * len(_MEASURES)
        measure = next((index for index in (self._wanted, _RNFL, _MACULA) if parts[index]), _RNFL)
        with QSignalBlocker(self.measures):
            for index, part in enumerate(parts):
                self.measures.setTabEnabled(index, part is not None or index == measure)
            self.measures.setCurrentIndex(measure)
        part = parts[measure]
        ring = (workup.rnfl, workup.mrw, None)[measure] if workup else None
        sectors = ring.quadrants if ring and measure == _RNFL else part.sectors if part else None
        tables = [table for table in (part.mean if part else None, sectors) if table]
        readings = {"mean" if name == "G" else name: one for table in tables for name, one in table.readings.items()}
        shown = readings or dict.fromkeys([] if _central(workup) else ["mean", *"TSNI"])
        for place, name in enumerate(_SECTORS):
            self._table.setColumnStretch(place, name in shown)
            self._show_number(name, shown)
        notes = ["Simulated eye." if exam and exam.details.simulated else None]
        if workup:
            notes += [workup.note if tables and measure == _RNFL else None]
            notes += [assumed for table in tables for assumed in workup.assumptions_for(table)]
        cautions = " ".join(dict.fromkeys(filter(None, notes)))
        for words, text in ((self.note, cautions), (self.source, _limits(workup, ring, tables))):
            words.setText(text)
            words.setVisible(bool(text))
        diameter_mm = ring.profile.diameter_mm if ring else None
        self.caption.setText(f"{diameter_mm:.2f} mm circle" if diameter_mm else "")
        self.plot.notice = "" if ring else _central(workup) or (workup.note if workup else result.problem) or ""
        self.plot.show_ring(ring)

    def _show_number(self, name: str, readings: Mapping[str, Reading | None]) -> None:
        reading, number, title = readings.get(name), self.numbers[name], self._titles[name]
        colour = reading.colour if reading else None
        number.setText("–" if reading is None or reading.um is None else f"{reading.um:.0f}")
        title.setText(
            ("Mean, µm" if name == "mean" else name if "TS" in readings else _SECTORS[name])
            + MARKS.get(colour or "", "")
        )
        for part in (title, number):
            part.setVisible(name in readings)
            part.setToolTip(f"{_SECTORS[name]}: {reading.as_text()}" if reading else "")
        tint = f"background: {SCREEN_FILLS[colour]}; color: {INKS.get(colour, theme.TEXT)};" if colour else ""
        if (look := f"QLabel {{ border-radius: 4px; padding: 0 2px; {tint} }}") != number.styleSheet():
            number.setStyleSheet(look)


def _central(workup: Workup | None) -> str:
    """What stands in for a profile beside a scan of the macula."""
    um = workup.central.mean_um.get("retina") if workup and workup.central else None
    return "" if um is None else f"The retina is {um:.0f} µm thick in the central 1 mm."


def _limits(workup: Workup | None, ring: Ring | None, tables: list[Table]) -> str:
    """Whose limits the colours and marks show, or why there are none."""
    if workup is None or not tables:
        return ""
    limits = *(table.limits for table in tables), ring.limits if ring else None
    sources = "; ".join(dict.fromkeys(workup.cite(one.source) for one in limits if one))
    is_marked = any(reading.colour in MARKS for table in tables for reading in table.readings.values())
    key = "* below the 5th percentile, ** below the 1st. " if is_marked else ""
    steps = ", for the means of sectors" if ring and not ring.limits and ring.sectors.limits else ""
    return f"{key}Limits: {sources}{steps}" if sources else workup.reference_note or ""
