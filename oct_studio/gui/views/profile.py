"""The RNFL or the rim width round the disc against the reference limits, with its means and what they rest on."""

import numpy as np
from PySide6.QtCore import Qt
from PySide6.QtWidgets import QGridLayout, QTabBar, QWidget

from oct_studio.figures.limits import BANDS, INKS, MARKS, SCREEN_FILLS
from oct_studio.gui import theme
from oct_studio.gui.analysis import Analysis
from oct_studio.gui.session import Session
from oct_studio.gui.views.plot import Plot
from oct_studio.gui.widgets import column, label
from oct_studio.measure.structure.profile import QUADRANTS_DEG
from oct_studio.measure.structure.sampling import nearest_ascan
from oct_studio.measure.structure.sectors import LIMITS_DEG, Reading, Ring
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
}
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
        self.ring, limits = ring, ring.limits if ring else None
        least = 500 if ring and ring.name == "mrw" else 260
        top = max(least, 1.05 * float(np.nan_to_num(ring.profile.thickness_um).max()) if ring else 0)
        ticks = {0: "T", 90: "S", 180: "N", 270: "I", 360: "T"}
        self.start(
            (0, 360), (0, top), {deg: name if not ring or ring.is_named else f"{deg}°" for deg, name in ticks.items()}
        )
        self.getAxis("left").setTickSpacing(levels=[(100 * (1 + top // 400), 0)])
        self._edges = {colour: limits.um_at(BANDS[colour][1]) for colour in reversed(BANDS)} if limits else {}
        for colour, um in self._edges.items():  # Each band reaches down to zero, over the higher ones.
            self.band(LIMITS_DEG, 0, np.nan_to_num(um).clip(0, top), _BAND_FILLS[colour])
        if ring:
            self.line(ring.profile.angles_deg, ring.profile.thickness_um)
        self._rules = [self.rule(0, theme.CURSOR) for _ in range(2)]
        self._show_cursor()

    def _cursor_angles(self) -> list[float]:
        """Where the B-scan on screen lies on the profile: at the cursor on a circle, and at both ends of a radial."""
        session, scan, ring = self._session, self._session.scan, self.ring
        if scan is None or ring is None or not _is_of(ring, session):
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
        if session.exam and ring and (scan := ring.survey.scan):
            if not _is_of(ring, session):
                session.show_scan([one.geometry for one in session.exam.scans].index(scan.geometry))
            x, y = ring.profile.points[ring.profile.nearest(angle_deg)]
            session.go_to(*nearest_ascan(scan.geometry, (x, y), ring.profile.bscan or 0))


def _is_of(ring: Ring, session: Session) -> bool:
    """Whether it was measured on the scan that is shown."""
    return bool(ring.survey.scan and session.scan and ring.survey.scan.pixels is session.scan.pixels)


class ProfileView(QWidget):
    """`measures` chooses between the RNFL and the rim. It and the `caption` go in the strip above this."""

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
        self.measures.currentChanged.connect(self._refresh)
        session.display.events.tool.connect(self._tool_chosen)
        self._refresh()

    def _tool_chosen(self, tool: str) -> None:
        if tool == "bmo" and self.measures.isTabEnabled(1):
            self.measures.setCurrentIndex(1)

    def _refresh(self) -> None:
        result, exam = self._analysis.result, self._session.exam
        workup = result.at_cursor
        rim = workup.mrw if workup else None
        self.measures.setTabEnabled(1, rim is not None)
        ring = rim if rim and self.measures.currentIndex() == 1 else workup.rnfl if workup else None
        readings: dict[str, Reading | None] = dict.fromkeys(["mean", *QUADRANTS_DEG])
        if ring:
            readings = {"mean": ring.mean.readings["G"], **(ring.sectors if ring is rim else ring.quadrants).readings}
        for place, name in enumerate(_SECTORS):
            self._table.setColumnStretch(place, name in readings)
            self._show_number(name, readings)
        notes = ["Simulated eye." if exam and exam.details.simulated else None]
        notes += [workup.note, *getattr(workup, "assumptions", ())] if workup else []
        for words, text in ((self.note, " ".join(filter(None, notes))), (self.source, _limits(workup, ring))):
            words.setText(text)
            words.setVisible(bool(text))
        diameter_mm = ring.profile.diameter_mm if ring else None
        self.caption.setText(f"µm, {diameter_mm:.2f} mm circle" if diameter_mm else "µm")
        self.plot.notice = result.problem
        self.plot.show_ring(ring)

    def _show_number(self, name: str, readings: dict[str, Reading | None]) -> None:
        reading, number, title = readings.get(name), self.numbers[name], self._titles[name]
        colour = reading.colour if reading else None
        number.setText("–" if reading is None or reading.um is None else f"{reading.um:.0f}")
        title.setText((_SECTORS[name] if name == "mean" or "S" in readings else name) + MARKS.get(colour or "", ""))
        for part in (title, number):
            part.setVisible(name in readings)
            part.setToolTip(f"{_SECTORS[name]}: {reading.as_text()}" if reading else "")
        tint = f"background: {SCREEN_FILLS[colour]}; color: {INKS.get(colour, theme.TEXT)};" if colour else ""
        if (look := f"QLabel {{ border-radius: 4px; padding: 0 2px; {tint} }}") != number.styleSheet():
            number.setStyleSheet(look)


def _limits(workup: Workup | None, ring: Ring | None) -> str:
    """Whose limits the colours and marks show, or why there are none."""
    if workup is None or ring is None:
        return ""
    limits = ring.mean.limits, (ring.sectors if ring.name == "mrw" else ring.quadrants).limits, ring.limits
    if sources := dict.fromkeys(workup.cite(one.source) for one in limits if one):
        return f"* below 5%, ** below 1% of healthy eyes. Limits: {'; '.join(sources)}"
    return workup.reference_note or ""
