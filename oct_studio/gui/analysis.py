"""The map and the profile of what is shown, worked out once after each change and shared by the views."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from PySide6.QtCore import QObject, QRectF, QTimer, Signal

from oct_studio.core.exam import Exam
from oct_studio.core.geometry import Geometry
from oct_studio.core.labels import LabelSet
from oct_studio.core.tissues import Tissue
from oct_studio.gui.background import Latest
from oct_studio.gui.session import Session
from oct_studio.measure.settings import Settings
from oct_studio.measure.structure import sampling
from oct_studio.measure.structure.thickness import thickness
from oct_studio.measure.workup import Workup
from oct_studio.plugin.memory import hand_back_memory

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


@dataclass(frozen=True)
class _Found:
    plane: Plane | None = None
    thickness: np.ndarray | None = None
    measurements: Workup | None = None


def _work_out(
    exam: Exam, name: str | None, tissue: Tissue, choices: Settings, bscan: int, plane: Plane | None
) -> _Found:
    """Of an exam's one scan or, without any, of its maps. `plane` is reused if it still fits."""
    layer = None
    if exam.scans:
        (scan,) = exam.scans
        plane = plane if plane and plane.geometry == scan.geometry else Plane.over(scan.geometry)
        if name is None:
            return _Found(plane)
        layer = thickness(scan, scan.label_sets[name], tissue)
    measurements = Workup(exam, replace(choices, label_set=name or ""), bscan)
    _ = measurements.rnfl and measurements.rnfl.quadrants.readings  # It is lazy, and the window's thread must not wait.
    return _Found(plane if exam.scans else None, layer, measurements)


def _settle(sets: list[LabelSet]) -> None:
    """What is left of opening an exam. By now the last one has been freed."""
    for labels in sets:
        labels.prepare()
    hand_back_memory()


class Analysis(QObject):
    """It runs on a thread, once the B-scan is on screen, so that opening and painting never wait for it."""

    updated = Signal()

    def __init__(self, session: Session, parent: QObject) -> None:
        super().__init__(parent)
        self._session = session
        self.plane: Plane | None = None
        self.thickness: np.ndarray | None = None
        self.measurements: Workup | None = None
        self.choices = Settings()
        self._subject: object = None
        self._is_new = False
        self._work = Latest(self)
        self._timer = QTimer(self, singleShot=True, interval=1)
        self._timer.timeout.connect(self._start)
        for signal in (session.replaced, session.edited, session.display.events.map_tissue):
            signal.connect(self._outdate)
        session.moved.connect(self._moved)

    @property
    def is_current(self) -> bool:
        return not (self._timer.isActive() or self._work.busy)

    def choose(self, choices: Settings) -> None:
        """Measure in this way from now on, on every page."""
        self.choices = choices
        self._outdate()

    def _outdate(self) -> None:
        self._work.drop()
        self._timer.start()
        if (subject := self._session.scan or self._session.exam) is not self._subject:
            self._subject, self._is_new = subject, True
            self._show(_Found())  # One eye's numbers must never stand beside another's B-scan.

    def _moved(self) -> None:
        """The profile follows the cursor from one circle scan to another."""
        scan, profile = self._session.scan, self.measurements and self.measurements.profile
        if scan and self._session.bscan in scan.geometry.circles:
            is_shown = self.is_current and (not profile or profile.bscan == self._session.bscan)
            if not is_shown:
                self._outdate()

    def _start(self) -> None:
        session, exam, scan = self._session, self._session.exam, self._session.scan
        if exam is not None:
            exam = replace(exam, scans=[replace(scan, label_sets=dict(scan.label_sets))], maps=[]) if scan else exam
            asked = session.label_set, session.display.map_tissue, self.choices, session.bscan, self.plane
            self._work.ask(partial(_work_out, exam, *asked), self._finish)

    def _finish(self, found: _Found | Exception) -> None:
        if isinstance(found, Exception):
            self._show(_Found())
            raise found
        self._show(found)
        if self._is_new and (scan := self._session.scan):  # The first edit of all B-scans would wait for this.
            self._is_new, sets = False, list(scan.label_sets.values())
            self._work.run(partial(_settle, sets), lambda outcome: None)

    def _show(self, found: _Found) -> None:
        self.plane, self.thickness, self.measurements = found.plane, found.thickness, found.measurements
        self.updated.emit()
