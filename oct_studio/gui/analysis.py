"""The open exam's work-up and the shown scan's map, computed once after each change and shared by all views."""

from dataclasses import dataclass
from functools import partial

import numpy as np
from PySide6.QtCore import QObject, QRectF, QTimer, Signal

from oct_studio.core.errors import UserError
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
from oct_studio.pipeline.prepare import prepare, scans_to_segment
from oct_studio.plugin.host import Cursor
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
class Measured:
    """What the views show of the exam at one moment.

    Attributes:
        plane: The grid that the shown scan's maps are drawn on.
        thickness: Of the chosen tissue in the shown labels, `(bscan, ascan)`.
        workup: `prepare`'s, of the whole exam.
        at_cursor: The same, but on the circle scan that the cursor is on, where the scan has several.
        problem: Why there is no work-up.
    """

    plane: Plane | None = None
    thickness: np.ndarray | None = None
    workup: Workup | None = None
    at_cursor: Workup | None = None
    problem: str = ""
    needs_segmenting: bool = False


def _measure(
    exam: Exam, settings: Settings, cursor: Cursor, label_set: str | None, tissue: Tissue, plane: Plane | None
) -> Measured:
    """`plane` is reused if it still fits."""
    scan, layer = exam.scans[cursor.scan] if exam.scans else None, None
    if scan is None or plane is None or plane.geometry != scan.geometry:
        plane = scan and Plane.over(scan.geometry)
    if scan and label_set:
        layer = thickness(scan, scan.label_sets[label_set], tissue)
    if unlabelled := scans_to_segment(exam, settings):
        which = "the scan" if unlabelled == [cursor.scan] else "the exam's other scans"
        return Measured(plane, layer, problem=f"Segment {which} to get the numbers.", needs_segmenting=True)
    try:
        workup = at_cursor = prepare(exam, settings)
    except UserError as error:
        return Measured(plane, layer, problem=str(error))
    is_on_circle = scan and workup.main.scan is scan and cursor.bscan in scan.geometry.circles
    if is_on_circle and workup.profile and workup.profile.bscan != cursor.bscan:
        at_cursor = prepare(exam, settings, bscan=cursor.bscan)
    for ring in filter(None, (at_cursor.rnfl, at_cursor.mrw)):  # These are lazy, and the window must not wait.
        _ = ring.mean, ring.quadrants, ring.sectors, ring.limits
    _ = at_cursor.assumptions, at_cursor.note, at_cursor.tables, workup.note
    return Measured(plane, layer, workup, at_cursor)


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
        self.result = Measured()
        self._subject: object = None
        self._is_new = False
        self._work = Latest(self)
        self._timer = QTimer(self, singleShot=True, interval=1)
        self._timer.timeout.connect(self._start)
        for signal in (session.replaced, session.edited, session.settings_changed, session.display.events.map_tissue):
            signal.connect(self._outdate)
        session.moved.connect(self._moved)

    @property
    def is_current(self) -> bool:
        return not (self._timer.isActive() or self._work.busy)

    @property
    def plane(self) -> Plane | None:
        return self.result.plane

    @property
    def thickness(self) -> np.ndarray | None:
        return self.result.thickness

    @property
    def measurements(self) -> Workup | None:
        return self.result.at_cursor

    @property
    def choices(self) -> Settings:
        return self._session.settings

    def choose(self, choices: Settings) -> None:
        self._session.choose_settings(choices)

    def _outdate(self) -> None:
        self._work.drop()
        self._timer.start()
        if (subject := self._session.scan or self._session.exam) is not self._subject:
            self._subject, self._is_new = subject, True
            self._show(Measured())  # One eye's numbers must never stand beside another's B-scan.

    def _moved(self) -> None:
        """The profile follows the cursor from one circle scan to another."""
        scan, profile = self._session.scan, self.measurements and self.measurements.profile
        if scan and self._session.bscan in scan.geometry.circles:
            is_shown = self.is_current and (not profile or profile.bscan == self._session.bscan)
            if not is_shown:
                self._outdate()

    def _start(self) -> None:
        session = self._session
        if exam := session.snapshot():
            cursor = Cursor(session.scan_index, session.bscan, session.ascan)
            shown = cursor, session.label_set, session.display.map_tissue, self.plane
            self._work.ask(partial(_measure, exam, session.exam_settings, *shown), self._finish)

    def _finish(self, result: Measured | Exception) -> None:
        if isinstance(result, Exception):
            self._show(Measured())
            raise result
        self._show(result)
        if self._is_new and (scan := self._session.scan):  # The first edit of all B-scans would wait for this.
            self._is_new, sets = False, list(scan.label_sets.values())
            self._work.run(partial(_settle, sets), lambda outcome: None)

    def _show(self, result: Measured) -> None:
        self.result = result
        self.updated.emit()
