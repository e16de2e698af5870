"""The RNFL or the rim width round the disc against the reference limits, with its means and what they rest on."""

from collections.abc import Mapping

import numpy as np
from PySide6.QtCore import QSignalBlocker, Qt
from PySide6.QtWidgets import QGridLayout, QTabBar, QWidget

from oct_studio.figures.limits import BANDS, INKS, MARKS, SCREEN_FILLS
from oct_studio.gui import theme
from oct_studio.gui.analysis import Analysis
from oct_studio.gui.session import Session
from oct_studio.gui.views.plot import Plot
from oct_studio.gui.widgets import column, label
from oct_studio.measure.structure.profile import QUADRANTS_DEG
from oct_studio.measure.structure.sampling import nearest_ascan
from oct_studio.measure.structure.sectors import LIMITS_DEG, Reading, Ring, Table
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
_BAND_FILLS = {"green": SCREEN_FILLS["green"], "yellow": "#a8902a", "red": "#5e1c1a"}
_BAND_NAMES = {"red": "below the 1st percentile", "yellow": "below the 5th percentile"}


class ProfilePlot(Plot):
    """Angles run across, and µm up. A click goes to that A-scan."""

    def __init__(self, session: Session) -> None:
        super().__init__()
        self._session, self.describe = session, self._describe
        self._edges: dict[str, np.ndarray] = {}
        self.clicked.connect(self._go_to)
        session.moved.connect(self._show_cursor)
        self.show_ring(None)

    def show_ring(self, ring: Ring | None) -> None:
        self.ring = ring
        least = 600 if ring and ring.name == "mrw" else 260
        top = max(least, 1.05 * float(np.nan_to_num(ring.profile.thickness_um).max()) if ring else 0)
        ticks = {0: "T", 90: "S", 180: "N", 270: "I", 360: "T"}
        for side in ("left", "bottom"):
            self.showAxis(side, ring is not None)
        self.start(
            (0, 360), (0, top), {deg: name if not ring or ring.is_named else f"{deg}°" for deg, name in ticks.items()}
        )
        self.getAxis("left").setTickSpacing(levels=[(100 * (1 + top // 400), 0)])
        self._edges = (
            {colour: ring.limits_um(LIMITS_DEG, BANDS[colour][1]) for colour in reversed(BANDS)} if ring else {}
        )
        for colour, um in self._edges.items():  # Each band reaches down to zero, over the higher ones.
            self.band(LIMITS_DEG, 0, np.nan_to_num(um).clip(0, top), _BAND_FILLS[colour])
        if ring:
            self.line(ring.profile.angles_deg, ring.profile.thickness_um)
        self._rules = [self.rule(0, theme.CURSOR) for _ in range(2)]
        self._show_cursor()

    def _cursor_angles(self) -> list[float]:
        """Where the B-scan on screen lies on the profile: at the cursor on a circle, and at both ends of a radial."""
        session, scan, ring = self._session, self._session.scan, self.ring
        if scan is None or ring is None or not session.is_shown(ring.measured.scan):
            return []
        points, profile = scan.geometry.points[session.bscan], ring.profile
        if profile.bscan == session.bscan:
            places = [points[session.ascan]]
        elif scan.geometry.pattern == "radial" and session.bscan in scan.geometry.lines:
            radius = np.linalg.norm(profile.points - points.mean(axis=0), axis=1).mean()
            along = (points[-1] - points[0]) / np.linalg.norm(points[-1] - points[0])
            places = [points.mean(axis=0) + side * radius * along for side in (-1, 1)]
        else:
            return []
        return [profile.angles_deg[np.linalg.norm(profile.points - place, axis=1).argmin()] for place in places]

    def _show_cursor(self) -> None:
        angles = self._cursor_angles()
        for number, rule in enumerate(self._rules):
            rule.setVisible(number < len(angles))
            if number < len(angles):
                rule.setValue(angles[number])

    def _describe(self, angle_deg: float) -> str:
        if self.ring is None:
            return ""
        um = self.ring.profile.thickness_um[self.ring.profile.nearest(angle_deg)]
        edges = {colour: np.interp(angle_deg, LIMITS_DEG, edge, period=360) for colour, edge in self._edges.items()}
        band = [name for colour, name in _BAND_NAMES.items() if um < edges.get(colour, 0)][:1]
        return ", ".join([f"{angle_deg:.0f}°", "no value" if np.isnan(um) else f"{um:.0f} µm", *band])

    def _go_to(self, angle_deg: float) -> None:
        session, ring = self._session, self.ring
        if session.exam and ring and (scan := ring.measured.scan):
            if not session.is_shown(ring.measured.scan):
                session.show_scan([one.geometry for one in session.exam.scans].index(scan.geometry))
            x, y = ring.profile.points[ring.profile.nearest(angle_deg)]
            session.go_to(*nearest_ascan(scan.geometry, (x, y), ring.profile.bscan or 0))


class ProfileView(QWidget):
    """`measures` chooses between the RNFL, the rim and the macula. It and the `caption` go in the strip above this."""

    def __init__(self, session: Session, analysis: Analysis) -> None:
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
        self.plot = ProfilePlot(session)
        self.numbers = {name: label("–", "number") for name in _SECTORS}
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
        layout = column(self.plot, self._table, self.note, self.source, spacing=0)
        layout.setStretch(0, 1)
        self.setLayout(layout)
        analysis.updated.connect(self._refresh)
        self.measures.currentChanged.connect(self._choose)
        session.display.events.tool.connect(self._tool_chosen)
        self._refresh()

    def _choose(self, measure: int) -> None:
        self._wanted = measure
        self._refresh()

    def _tool_chosen(self, tool: str) -> None:
        if tool == "bmo":
            self._choose(_RIM)

    def _refresh(self) -> None:
        result, exam = self._analysis.result, self._session.exam
        workup = result.at_cursor
        parts = [workup.rnfl, workup.mrw, workup.macula] if workup else [None] * len(_MEASURES)
        measure = next((index for index in (self._wanted, _RNFL, _MACULA) if parts[index]), _RNFL)
        with QSignalBlocker(self.measures):
            for index, part in enumerate(parts):
                self.measures.setTabEnabled(index, part is not None or index == measure)
            self.measures.setCurrentIndex(measure)
        part = parts[measure]
        ring = part if isinstance(part, Ring) else None
        sectors = ring.quadrants if ring and measure == _RNFL else part.sectors if part else None
        tables = [table for table in (part.mean if part else None, sectors) if table]
        readings = {"mean" if name == "G" else name: one for table in tables for name, one in table.readings.items()}
        shown = readings or dict.fromkeys(["mean", *QUADRANTS_DEG])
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
