"""The RNFL around the disc, with its mean and quadrants, against the reference limits."""

import numpy as np
from PySide6.QtCore import QLineF, QPointF, QRectF, Qt
from PySide6.QtGui import QColor, QMouseEvent, QPainter, QWheelEvent
from PySide6.QtWidgets import QGridLayout, QWidget

from oct_studio.figures.limits import BANDS, INKS, MARKS, SCREEN_FILLS
from oct_studio.gui import theme
from oct_studio.gui.analysis import Analysis
from oct_studio.gui.session import Session
from oct_studio.gui.views import marks
from oct_studio.gui.views.canvas import Canvas
from oct_studio.gui.widgets import column, label
from oct_studio.measure.structure.profile import QUADRANTS_DEG, Profile
from oct_studio.measure.structure.sampling import nearest_ascan
from oct_studio.measure.structure.sectors import LIMITS_DEG, Reading, Ring

_TITLES = {"mean": "Mean", "T": "Temp.", "S": "Sup.", "N": "Nasal", "I": "Inf."}
_GRID = QColor(255, 255, 255, 28)
_BAND_FILLS = {"green": SCREEN_FILLS["green"], "yellow": "#a8902a", "red": "#5e1c1a"}


class ProfilePlot(Canvas):
    """Angles run across, and thickness up. A click goes to that A-scan."""

    margins = (34, 8, 12, 20)

    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self.ring: Ring | None = None
        self.setMinimumSize(200, 90)
        session.moved.connect(self._moved)

    def _moved(self) -> None:
        self.update()

    def show_ring(self, ring: Ring | None) -> None:
        self.ring = ring
        top = max(260, 1.05 * float(np.nan_to_num(ring.profile.thickness_um).max()) if ring else 0)
        self.set_frame(QRectF(0, -top, 360, top), None)

    def draw_picture(self, painter: QPainter) -> None:
        profile, limits = (self.ring.profile, self.ring.limits) if self.ring else (None, None)
        area, place = self.to_screen.mapRect(self.bounds), self.to_screen.map
        edges = {colour: limits.um_at(BANDS[colour][1]) for colour in reversed(BANDS)} if limits else {}
        for colour, um in edges.items():  # Each band reaches down to zero, over the higher ones.
            edge = np.nan_to_num(um).clip(0, self.bounds.height())
            band = marks.polyline(np.r_[LIMITS_DEG[0], LIMITS_DEG, LIMITS_DEG[-1]], -np.r_[0, edge, 0])
            painter.fillPath(place(band), QColor(_BAND_FILLS[colour]))
        named = profile is None or (profile.knows_superior and profile.knows_temporal)
        for name, angle in (*QUADRANTS_DEG.items(), ("T", 360)):
            x = place(QPointF(angle, 0)).x()
            painter.fillRect(QRectF(x, area.top(), 1, area.height()), _GRID)
            marks.text(painter, x, area.bottom() + 11, name if named else f"{angle}°", 0.5, theme.MUTED)
        for tick in range(0, int(self.bounds.height()), 100 * (1 + int(self.bounds.height()) // 600)):
            y = place(QPointF(0, -tick)).y()
            painter.fillRect(QRectF(area.left(), y, area.width(), 1), _GRID)
            marks.text(painter, area.left() - 1, y, str(tick) * (tick > 0), 1, theme.MUTED)
        if profile:
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            painter.strokePath(place(marks.polyline(profile.angles_deg, -profile.thickness_um)), marks.pen(theme.TEXT))

    def draw_marks(self, painter: QPainter) -> None:
        """Only on a circle scan is the cursor's A-scan a point of the profile."""
        session, profile = self.session, self.ring.profile if self.ring else None
        if session.scan and profile and profile.bscan == session.bscan:
            point = session.scan.geometry.points[session.bscan, session.ascan]
            angle = profile.angles_deg[np.linalg.norm(profile.points - point, axis=1).argmin()]
            painter.setPen(marks.pen(theme.CURSOR))
            painter.drawLine(self.to_screen.map(QLineF(angle, 0, angle, self.bounds.top())))

    def mousePressEvent(self, event: QMouseEvent) -> None:
        if self.session.scan and self.ring:
            profile = self.ring.profile
            x, y = profile.points[np.abs(profile.angles_deg - self.at(event.position())[0]).argmin()]
            self.session.go_to(*nearest_ascan(self.session.scan.geometry, (x, y), profile.bscan or 0))

    def wheelEvent(self, event: QWheelEvent) -> None:
        event.ignore()


class ProfileView(QWidget):
    def __init__(self, session: Session, analysis: Analysis) -> None:
        super().__init__()
        self._session, self._analysis = session, analysis
        self.caption = label(style="muted")
        self.note = label(style="warning", wrap=True)
        self.plot = ProfilePlot(session)
        self.numbers = {name: label("–", "number") for name in _TITLES}
        self._titles = {name: label(title, "muted") for name, title in _TITLES.items()}
        table = QGridLayout()
        table.setContentsMargins(4, 2, 4, 4)
        table.setSpacing(0)
        for place, name in enumerate(_TITLES):
            table.addWidget(self._titles[name], 0, place, Qt.AlignmentFlag.AlignCenter)
            table.addWidget(self.numbers[name], 1, place, Qt.AlignmentFlag.AlignCenter)
        self.source = label(style="muted", wrap=True)
        self.source.setStyleSheet("font-size: 10px")
        for words in (self.source, self.note):
            words.setContentsMargins(8, 0, 8, 2)
        layout = column(self.plot, table, self.source, self.note, spacing=0)
        layout.setStretch(0, 1)
        self.setLayout(layout)
        analysis.updated.connect(self._refresh)

    @property
    def _profile(self) -> Profile | None:
        return self._ring.profile if self._ring else None

    @property
    def _ring(self) -> Ring | None:
        return self._analysis.measurements.rnfl if self._analysis.measurements else None

    def _show_number(self, name: str, reading: Reading | None) -> None:
        colour, number = reading and reading.colour, self.numbers[name]
        number.setText("–" if reading is None or reading.um is None else f"{reading.um:.0f}")
        number.setToolTip(reading.as_text() if reading else "")
        self._titles[name].setText(_TITLES[name] + MARKS.get(colour or "", ""))
        tint = f"background: {SCREEN_FILLS[colour]}; color: {INKS.get(colour, theme.TEXT)};" if colour else ""
        if (look := f"QLabel {{ border-radius: 4px; padding: 0 5px; {tint} }}") != number.styleSheet():
            number.setStyleSheet(look)

    def _show_limits(self) -> None:
        found, limits = self._analysis.measurements, self._ring.limits if self._ring else None
        judged = [self._ring.mean.limits, self._ring.quadrants.limits, limits] if self._ring else []
        sources = dict.fromkeys(found.cite(one.source) for one in judged if one and found)
        said = f"Limits: {'; '.join(sources)}" if sources else found.reference_note if found and self._ring else ""
        self.source.setText(said or "")
        self.source.setVisible(bool(said))

    def _refresh(self) -> None:
        found, profile = self._analysis.measurements, self._profile
        ring = self._ring
        readings = {"mean": ring.mean.readings["G"], **ring.quadrants.readings} if ring else {}
        for name in _TITLES:
            self._show_number(name, readings.get(name))
        self._show_limits()
        exam = self._session.exam
        notes = ["Simulated." if exam and exam.details.simulated else None, found.note if found else None]
        self.note.setText(" ".join(filter(None, notes)))
        self.note.setVisible(bool(self.note.text()))
        self.caption.setText(f"µm, {profile.diameter_mm:.2f} mm circle" if profile and profile.diameter_mm else "µm")
        self.plot.show_ring(ring)
