"""The RNFL around the disc, with its mean and quadrants."""

from typing import Any

import numpy as np
import pyqtgraph
from PySide6.QtCore import Qt
from PySide6.QtWidgets import QGridLayout, QWidget

from oct_studio.core.tissues import COLOURS, Tissue
from oct_studio.gui import theme
from oct_studio.gui.analysis import Analysis
from oct_studio.gui.session import Session
from oct_studio.gui.widgets import column, label
from oct_studio.measure.profile import QUADRANTS_DEG, Profile
from oct_studio.measure.sampling import nearest_ascan

_TITLES = {"mean": "Mean", "T": "Temp.", "S": "Sup.", "N": "Nasal", "I": "Inf."}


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
        self._curve = self.plot.plot(
            pen=pyqtgraph.mkPen(COLOURS[Tissue.RNFL], width=1.6), connect="finite", antialias=True
        )
        self._cursor = self.plot.addLine(x=0, pen=theme.CURSOR)
        self._cursor.hide()
        self.plot.scene().sigMouseClicked.connect(self._clicked)

        self.numbers = {name: label("–", "number") for name in _TITLES}
        table = QGridLayout()
        table.setContentsMargins(4, 2, 4, 4)
        table.setSpacing(0)
        for place, (name, title) in enumerate(_TITLES.items()):
            table.addWidget(label(title, "muted"), 0, place, Qt.AlignmentFlag.AlignCenter)
            table.addWidget(self.numbers[name], 1, place, Qt.AlignmentFlag.AlignCenter)
        self.note.setContentsMargins(8, 0, 8, 4)
        self.setLayout(column(self.plot, table, self.note, spacing=0))
        analysis.updated.connect(self._refresh)
        session.moved.connect(self._show_cursor)

    @property
    def _profile(self) -> Profile | None:
        return self._analysis.measurements.profile if self._analysis.measurements else None

    def _refresh(self) -> None:
        found, profile = self._analysis.measurements, self._profile
        values = {"mean": found.rnfl_global_um, **found.rnfl_quadrants_um} if found else {}
        for name, number in self.numbers.items():
            number.setText("–" if (value := values.get(name)) is None else f"{value:.0f}")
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
