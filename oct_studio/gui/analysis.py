"""The map and the profile of what is shown, worked out once after each change and shared by the views."""

from dataclasses import dataclass, replace

import numpy as np
from PySide6.QtCore import QObject, QRectF, QTimer, Signal

from oct_studio.core.geometry import Geometry
from oct_studio.gui.session import Session
from oct_studio.measure import sampling
from oct_studio.measure.thickness import thickness
from oct_studio.measure.workup import Choices, Workup

_GRID = 240


@dataclass(frozen=True)
class Plane:
    """A regular grid over the part of the fundus that a scan covers."""

    geometry: Geometry
    bounds: QRectF
    sampler: sampling.Sampler

    @classmethod
    def over(cls, geometry: Geometry) -> "Plane":
        low, high = geometry.points.min(axis=(0, 1)), geometry.points.max(axis=(0, 1))
        if geometry.pattern == "raster":
            margin = (high - low) / (np.array([geometry.ascans, len(geometry.paths)]) - 1) / 2
        else:
            margin = np.full(2, 0.04 * (high - low).max())
        low, high = low - margin, high + margin
        x, y = (low[axis] + (np.arange(_GRID) + 0.5) * (high - low)[axis] / _GRID for axis in (0, 1))
        sampler = sampling.for_display(geometry, np.stack(np.meshgrid(x, y), axis=-1), 0.75 * margin.min())
        return cls(geometry, QRectF(*low, *(high - low)), sampler)


class Analysis(QObject):
    """It runs once the B-scan is on screen, so that opening and painting never wait for it."""

    updated = Signal()

    def __init__(self, session: Session, parent: QObject) -> None:
        super().__init__(parent)
        self._session = session
        self.plane: Plane | None = None
        self.thickness: np.ndarray | None = None
        self.measurements: Workup | None = None
        self.choices = Choices()
        self._timer = QTimer(self, singleShot=True, interval=1)
        self._timer.timeout.connect(self._update)
        for signal in (session.replaced, session.edited, session.display.events.map_tissue):
            signal.connect(self._outdate)
        session.moved.connect(self._moved)

    @property
    def is_current(self) -> bool:
        return not self._timer.isActive()

    def choose(self, choices: Choices) -> None:
        """Measure in this way from now on, on every page."""
        self.choices = choices
        self._outdate()

    def _outdate(self) -> None:
        self._timer.start()

    def _moved(self) -> None:
        """The profile follows the cursor from one circle scan to another."""
        scan, profile = self._session.scan, self.measurements and self.measurements.profile
        if scan and profile and self._session.bscan in scan.geometry.circles and profile.bscan != self._session.bscan:
            self._outdate()

    def _update(self) -> None:
        session, exam, scan, name = self._session, self._session.exam, self._session.scan, self._session.label_set
        self.thickness = self.measurements = None
        if exam is None or scan is None:
            self.plane = None
            self.measurements = Workup(exam, choices=self.choices) if exam else None
        else:
            if self.plane is None or self.plane.geometry != scan.geometry:
                self.plane = Plane.over(scan.geometry)
            if name:
                self.thickness = thickness(scan, scan.label_sets[name], session.display.map_tissue)
                self.measurements = Workup(replace(exam, scans=[scan], maps=[]), name, self.choices, session.bscan)
        self.updated.emit()
