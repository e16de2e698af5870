"""The RNFL around the disc, with its mean and quadrants, against the reference limits."""

from typing import Any

import numpy as np
import pyqtgraph
from PySide6.QtCore import Qt
from PySide6.QtWidgets import QGridLayout, QWidget

from oct_studio.figures.limits import BANDS, INKS, MARKS, SCREEN_FILLS
from oct_studio.gui import theme
from oct_studio.gui.analysis import Analysis
from oct_studio.gui.session import Session
from oct_studio.gui.widgets import column, label
from oct_studio.measure.profile import QUADRANTS_DEG, Profile
from oct_studio.measure.sampling import nearest_ascan
from oct_studio.measure.tables import LIMITS_DEG, Reading, Ring

_TITLES = {"mean": "Mean", "T": "Temp.", "S": "Sup.", "N": "Nasal", "I": "Inf."}
_BAND_FILLS = {"green": SCREEN_FILLS["green"], "yellow": "#a8902a", "red": "#5e1c1a"}


class ProfileView(QWidget):
    def __init__(self, session: Session, analysis: Analysis) -> None:
        super().__init__()
        self._session, self._analysis = session, analysis
        self.caption = label(style="muted")
        self.note = label(style="warning", wrap=True)
        self.plot = pyqtgraph.PlotWidget(background=theme.CANVAS, enableMenu=False)
        self.plot.setMouseEnabled(False, False)
        self.plot.hideButtons()
        self.plot.showGrid(True, True, 0.15)
        self.plot.setMinimumSize(200, 90)
        self.plot.getPlotItem().layout.setContentsMargins(0, 8, 10, 0)
        for side in ("left", "bottom"):
            self.plot.getAxis(side).setTextPen(theme.MUTED)
        # Each band reaches down to zero, and the lower ones are drawn over the higher.
        self.bands = {
            colour: self.plot.plot(pen=None, fillLevel=0, brush=_BAND_FILLS[colour], antialias=True)
            for colour in reversed(BANDS)
        }
        self.plot.getAxis("left").setZValue(1)
        self._curve = self.plot.plot(pen=pyqtgraph.mkPen(theme.TEXT, width=1.6), connect="finite", antialias=True)
        self._cursor = self.plot.addLine(x=0, pen=theme.CURSOR)
        self._cursor.hide()
        self.plot.scene().sigMouseClicked.connect(self._clicked)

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
        self.setLayout(column(self.plot, table, self.source, self.note, spacing=0))
        analysis.updated.connect(self._refresh)
        session.moved.connect(self._show_cursor)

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
        for colour, band in self.bands.items():
            band.setData(*((LIMITS_DEG, limits.um_at(BANDS[colour][1])) if limits else ([], [])))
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
        self._curve.setData(*((profile.angles_deg, profile.thickness_um) if profile else ([], [])))
        peak = float(np.nan_to_num(profile.thickness_um).max()) if profile else 0
        self.plot.setRange(xRange=(0, 360), yRange=(0, max(260, peak * 1.05)), padding=0.03)
        named = profile is None or (profile.knows_superior and profile.knows_temporal)
        ticks = [(angle, name if named else f"{angle}°") for name, angle in (*QUADRANTS_DEG.items(), ("T", 360))]
        self.plot.getAxis("bottom").setTicks([ticks])
        self.plot.getAxis("left").setTickSpacing(levels=[(100, 0)])
        self._show_cursor()

    def _show_cursor(self) -> None:
        """Only on a circle scan is the cursor's A-scan a point of the profile."""
        scan, profile = self._session.scan, self._profile
        on_circle = bool(scan and profile and profile.bscan == self._session.bscan)
        self._cursor.setVisible(on_circle)
        if scan and profile and on_circle:
            point = scan.geometry.points[self._session.bscan, self._session.ascan]
            self._cursor.setValue(profile.angles_deg[np.linalg.norm(profile.points - point, axis=1).argmin()])

    def _clicked(self, event: Any) -> None:
        scan, profile = self._session.scan, self._profile
        if scan and profile:
            angle = self.plot.getViewBox().mapSceneToView(event.scenePos()).x()
            x, y = profile.points[np.abs(profile.angles_deg - angle).argmin()]
            self._session.go_to(*nearest_ascan(scan.geometry, (x, y), profile.bscan or 0))
