"""The open exam's work-up and the shown scan's map, computed once after each change and shared by all views."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
from PySide6.QtCore import QObject, QRectF, QTimer, Signal

from oct_studio.core.errors import UserError
from oct_studio.core.exam import Exam, ThicknessMap
from oct_studio.core.geometry import Geometry
from oct_studio.core.labels import LOW_CONFIDENCE, LabelSet
from oct_studio.core.tissues import Tissue
from oct_studio.gui.background import Latest
from oct_studio.gui.colormaps import colour_map
from oct_studio.gui.session import Session
from oct_studio.measure.settings import Settings
from oct_studio.measure.structure import sampling
from oct_studio.measure.structure.thickness import thickness
from oct_studio.pipeline.prepare import prepare, scans_to_segment
from oct_studio.plugin.host import Cursor
from oct_studio.plugin.memory import hand_back_memory
from oct_studio.plugin.registry import plugins

if TYPE_CHECKING:
    from oct_studio.measure.structure.measured_scan import MeasuredScan
    from oct_studio.measure.workup import Workup

_GRID = 240
_SHIPPED = "oct_studio_plugins."


@dataclass(frozen=True)
class Plane:
    """A regular grid over the part of the fundus that a scan covers."""

    geometry: Geometry
    bounds: QRectF
    points: np.ndarray
    sampler: sampling.Sampler

    @classmethod
    def over(cls, geometry: Geometry) -> Plane:
        low, high = geometry.points.min(axis=(0, 1)), geometry.points.max(axis=(0, 1))
        if geometry.pattern == "raster":
            margin = (high - low) / (np.array([geometry.ascans, len(geometry.paths)]) - 1) / 2
        else:
            margin = np.full(2, 0.04 * (high - low).max())
        low, high = low - margin, high + margin
        x, y = (low[axis] + (np.arange(_GRID) + 0.5) * (high - low)[axis] / _GRID for axis in (0, 1))
        points = np.stack(np.meshgrid(x, y), axis=-1)
        return cls(
            geometry, QRectF(*low, *(high - low)), points, sampling.for_display(geometry, points, 0.75 * margin.min())
        )


@dataclass(frozen=True)
class Measured:
    """What the views show of the exam at one moment.

    Attributes:
        plane: The grid that the shown scan's maps are drawn on.
        thickness: Of the chosen tissue in the shown labels, `(bscan, ascan)`.
        map_um: That on the plane, or an imported map; NaN where it is missing or an artifact. Without a scale, in px.
        artifacts: Where `map_um` was masked.
        unsure: Where the model was unsure of it.
        workup: `prepare`'s, of the whole exam.
        at_cursor: The same, but on the circle scan that the cursor is on, where the scan has several.
        source: The work-up's record of the scan or map on screen.
        problem: Why there is no work-up.
    """

    plane: Plane | None = None
    thickness: np.ndarray | None = None
    map_um: np.ndarray | None = None
    artifacts: np.ndarray | None = None
    unsure: np.ndarray | None = None
    workup: Workup | None = None
    at_cursor: Workup | None = None
    source: MeasuredScan | None = None
    problem: str = ""
    needs_segmenting: bool = False


def _work_up(exam: Exam, settings: Settings, cursor: Cursor) -> Measured:
    if unlabelled := scans_to_segment(exam, settings):
        which = "the scan" if unlabelled == [cursor.scan] else "every scan of this exam"
        return Measured(problem=f"Segment {which} to get the numbers.", needs_segmenting=True)
    try:
        workup = at_cursor = prepare(exam, settings)
    except UserError as error:
        return Measured(problem=str(error))
    scan = exam.scans[cursor.scan] if exam.scans else None
    is_on_circle = scan and workup.main.scan is scan and cursor.bscan in scan.geometry.circles
    if is_on_circle and workup.profile and workup.profile.bscan != cursor.bscan:
        at_cursor = prepare(exam, settings, bscan=cursor.bscan)
    # These are lazy, and the window's thread must not wait for them.
    _ = workup.assumptions, workup.note, at_cursor.assumptions, at_cursor.note, at_cursor.tables
    _ = [ring.limits for ring in (at_cursor.rnfl, at_cursor.mrw) if ring]
    return Measured(workup=workup, at_cursor=at_cursor)


def _measure(
    exam: Exam,
    settings: Settings,
    cursor: Cursor,
    shown: str | ThicknessMap | None,
    tissue: Tissue,
    plane: Plane | None,
) -> Measured:
    """`shown` is the name of a label set, or an imported map. `plane` is reused if it still fits."""
    colour_map()  # This imports pyqtgraph for the views, off the window's thread.
    result, scan = _work_up(exam, settings, cursor), exam.scans[cursor.scan] if exam.scans else None
    sources = result.workup.measured_scans if result.workup else []
    source = next((one for one in sources if (one.scan is scan if scan else shown in one.maps)), None)
    if isinstance(shown, ThicknessMap):
        masked = source.thickness_um.get(shown.layer) if source else None
        values = shown.measured_um if masked is None else masked
        return replace(result, map_um=values, artifacts=np.isnan(values) & np.isfinite(shown.measured_um))
    assert scan
    plane = plane if plane and plane.geometry == scan.geometry else Plane.over(scan.geometry)
    if shown is None:
        return replace(result, plane=plane)
    labels = scan.label_sets[shown]
    values = thickness(scan, labels, tissue)
    masked = source.thickness_um.get(tissue.name.lower()) if source else None
    artifacts = None
    if masked is not None and tissue in (Tissue.RNFL, Tissue.GCC):
        values, artifacts = masked, plane.sampler((np.isnan(masked) & np.isfinite(values)).astype(np.float32)) > 0.5
    map_um = plane.sampler(values)
    unsure = (plane.sampler(labels.confidence) < LOW_CONFIDENCE) & np.isfinite(map_um)
    return replace(
        result, plane=plane, thickness=values, map_um=map_um, artifacts=artifacts, unsure=unsure, source=source
    )


def _settle(sets: list[LabelSet]) -> None:
    """Do now what a first edit or a first turn of the page would wait for. By now the last exam has been freed.

    An outside plugin's pages are left alone, since they may not bear being imported on this thread.
    """
    for labels in sets:
        labels.prepare()
    for plugin in plugins().values():
        for page in filter(None, (*plugin.pages.values(), plugin.panel)) if plugin.package.startswith(_SHIPPED) else ():
            with suppress(Exception):  # Turning to the page meets the same failure, and reports it.
                plugin.load(page)
    hand_back_memory()


class ExamAnalysis(QObject):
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
            shown = cursor, session.stored_map or session.label_set, session.display.map_tissue, self.plane
            self._work.ask(partial(_measure, exam, session.exam_settings, *shown), self._finish)

    def _finish(self, result: Measured | Exception) -> None:
        if isinstance(result, Exception):
            self._show(Measured())
            raise result
        self._show(result)
        if self._is_new:
            scan, self._is_new = self._session.scan, False
            sets = list(scan.label_sets.values()) if scan else []
            self._work.run(partial(_settle, sets), lambda outcome: None)

    def _show(self, result: Measured) -> None:
        self.result = result
        self.updated.emit()
