"""The widget that shows the frames of the 3D process."""

import math
from dataclasses import replace
from functools import partial

import numpy as np
from PySide6.QtCore import QPointF, QRect, QRectF, Qt, QTimer
from PySide6.QtGui import QColor, QImage, QMouseEvent, QPainter, QPaintEvent, QResizeEvent, QShowEvent, QWheelEvent
from PySide6.QtWidgets import QWidget

from oct_studio.core.exam import Scan
from oct_studio.core.labels import LabelSet
from oct_studio.core.protocol import Label
from oct_studio.core.tissues import COLOURS, LAYERS
from oct_studio.gui import theme
from oct_studio.gui.analysis import ExamAnalysis
from oct_studio.gui.background import Background, Latest
from oct_studio.gui.session import Session
from oct_studio.gui.three_d.colouring import TISSUES, Colouring, colouring
from oct_studio.gui.three_d.request import Camera, Drape, Request, Tissues, render
from oct_studio.gui.views import marks
from oct_studio.gui.views.slices import colour
from oct_studio.measure.grading.sizes import places_of
from oct_studio.measure.structure.meshes import Space
from oct_studio.pipeline.worker import Worker

_VOLUME_ROWS = 200
_BAR_PX = 60
#: The tissues are this opaque while a protocol's labels lie in them.
_GLASS = 0.2
_UNAVAILABLE = "The 3D view needs OpenGL, which did not work on this machine. Everything else works without it."


class ThreeDView(QWidget):
    """At most one frame is being rendered. Changes meanwhile are gathered into the next."""

    def __init__(self, session: Session, analysis: ExamAnalysis) -> None:
        super().__init__()
        self._session, self._analysis = session, analysis
        self._colour_by = TISSUES
        #: The map on the ILM, or why there is none.
        self.colouring: Colouring | str = ""
        self.camera = Camera()
        self.cut, self.show_scan = True, False
        self.frame: QImage | None = None
        self.problem = ""
        self.busy = False
        self._worker = Worker()
        self._background, self._colouring_work = Background(self), Latest(self)
        self._wanted = self._tissues_stale = self._voxels_stale = True
        self._bscan, self._marks = -1, dict[str, np.ndarray]()
        self._retried = False
        self._last = QPointF()
        self._timer = QTimer(self, singleShot=True, interval=0)
        self._timer.timeout.connect(self._send)
        self.setMinimumSize(200, 160)
        session.replaced.connect(self._replaced)
        session.edited.connect(self._rebuild)
        session.moved.connect(self.refresh)
        analysis.updated.connect(self._recolour)
        for name in ("levels", "hidden", "opacity", "overlay", "overlay_hidden", "overlay_strength", "hidden_extras"):
            session.display.events[name].connect(self._rebuild)

    @property
    def is_current(self) -> bool:
        return not (self.busy or self._wanted or self._colouring_work.busy)

    def set_options(self, cut: bool, show_scan: bool) -> None:
        self.cut, self.show_scan = cut, show_scan
        self._rebuild()

    def colour_by(self, choice: str) -> None:
        """One of `colouring.CHOICES`."""
        self._colour_by = choice
        self._recolour()

    def _recolour(self) -> None:
        self._colouring_work.drop()
        if self._colour_by != TISSUES and self.isVisible():
            session = self._session
            asked = self._colour_by, session.scan, session.display.map_tissue, session.change_map, self._analysis.result
            self._colouring_work.ask(partial(colouring, *asked), self._recoloured)
        elif self.colouring:
            self._recoloured("")

    def _recoloured(self, outcome: Colouring | str | Exception) -> None:
        if isinstance(outcome, Exception):
            raise outcome
        self.colouring = outcome
        self.refresh()

    def _replaced(self) -> None:
        self.frame, self._voxels_stale, self.colouring = None, True, ""
        self.update()
        self._rebuild()

    def _rebuild(self) -> None:
        self._tissues_stale = True
        self.refresh()

    def refresh(self) -> None:
        self._wanted = True
        if self.isVisible():
            self._timer.start()

    def _send(self) -> None:
        scan = self._session.scan
        if self.busy or self.problem or not self._wanted or scan is None or not self.isVisible():
            return
        self.busy, self._wanted = True, False
        self._background.run(partial(self._worker.call, "The 3D view", render, self._request(scan)), self._rendered)

    @property
    def _picture_area(self) -> QRect:
        return self.rect().adjusted(0, 0, -_BAR_PX if isinstance(self.colouring, Colouring) else 0, 0)

    def _request(self, scan: Scan) -> Request:
        session = self._session
        display, labels, bscan = session.display, session.labels, session.bscan
        tissues = voxels = None
        if self._tissues_stale or bscan != self._bscan:
            overlay = (labels.volume[bscan], labels.gradable[bscan]) if labels else (None, None)
            face = colour(display, scan.grey(bscan), *overlay)
            if self._tissues_stale:
                shown = [one for one in session.extra_labels if one.id not in display.hidden_extras]
                self._marks = _places(labels, shown) if labels and not display.overlay_hidden else {}
            surfaces = labels.surfaces() if labels else None
            tissues = Tissues(scan.geometry, scan.shape[1], surfaces, bscan, self.cut, face, self._marks)
            self._tissues_stale, self._bscan = False, bscan
        show_scan = self.show_scan and scan.geometry.pattern in ("raster", "radial")
        if show_scan and self._voxels_stale:
            voxels, self._voxels_stale = _thinned(scan), False
        looks = {
            int(tissue): (
                tuple(theme.rgb(COLOURS[tissue]) / 255),
                display.opacity[tissue] * (_GLASS if self._marks else 1),
            )
            for tissue in LAYERS
            if tissue not in display.hidden and not display.overlay_hidden
        }
        size = self._picture_area.size() * self.devicePixelRatioF()
        drape = None
        if isinstance(self.colouring, Colouring) and (plane := self._analysis.plane):
            drape = Drape(self.colouring.rgb, np.array(plane.bounds.getCoords()).reshape(2, 2))
        camera = self._turned_camera(scan)
        return Request((size.width(), size.height()), camera, looks, show_scan, session.ascan, tissues, voxels, drape)

    def _turned_camera(self, scan: Scan) -> Camera:
        """It follows a radial's cut part of the way round, so that the cut is never seen edge on."""
        if not (self.cut and scan.geometry.pattern == "radial" and self._session.bscan in scan.geometry.lines):
            return self.camera
        x, y = scan.geometry.step(self._session.bscan) * (1, -1)
        facing_deg = math.degrees(math.atan2(y, x) if (x, y) > (0, 0) else math.atan2(-y, -x))
        return replace(self.camera, azimuth_deg=self.camera.azimuth_deg + 0.7 * facing_deg)

    def _draw_compass(self, painter: QPainter, scan: Scan) -> None:
        centre, axes = QPointF(44, self.height() - 62), self._turned_camera(scan).axes
        painter.setRenderHint(QPainter.RenderHint.Antialiasing)
        for side in np.array([(-1, 0), (1, 0), (0, -1), (0, 1)]):
            if name := marks.scan_compass(side, scan.geometry, self._session.eye):
                right, up = (axes[:2, :2] @ (side * (1, -1))).tolist()
                end = centre + QPointF(right, -up) * 30
                painter.setPen(marks.pen(theme.MUTED))
                painter.drawLine(centre, (centre + end) / 2)
                marks.text(painter, end.x(), end.y(), name, 0.5)

    def _rendered(self, outcome: np.ndarray | Exception) -> None:
        self.busy = False
        if isinstance(outcome, Exception) or not outcome.any():  # A driver that fails quietly draws nothing.
            self._worker.stop()
            self.problem = _UNAVAILABLE if self._retried or self.frame is None else ""
            self._retried = self._wanted = self._tissues_stale = self._voxels_stale = True  # A new process knows none.
        else:
            self._retried = False
            height, width, _ = outcome.shape
            self.frame = QImage(outcome.data, width, height, 3 * width, QImage.Format.Format_RGB888).copy()
        self.update()
        self._send()

    def close_process(self) -> None:
        self._wanted = False
        self._worker.close()
        self._background.join()

    def paintEvent(self, event: QPaintEvent) -> None:
        scan, exam = self._session.scan, self._session.exam
        with QPainter(self) as painter:
            painter.fillRect(self.rect(), QColor(theme.CANVAS))
            if self.frame is None or self.problem or scan is None or exam is None:
                marks.notice(painter, QRectF(self.rect()), self.problem or "Preparing the 3D view…")
                return
            painter.drawImage(self._picture_area, self.frame)
            if isinstance(self.colouring, Colouring):
                marks.text(painter, self.width() - 4, 12, self.colouring.scale.title, 1)
                bar = QRectF(self.width() - _BAR_PX + 4, 36, 10, min(self.height() - 76, 260))
                marks.colour_bar(painter, bar, self.colouring.scale)
            else:
                painter.setPen(QColor(theme.WARNING))
                painter.drawText(self.rect().adjusted(8, 6, -8, 0), Qt.TextFlag.TextWordWrap, self.colouring)
            self._draw_compass(painter, scan)
            is_true = Space.of(scan.geometry, scan.shape[1]).is_true
            words, tint = ("True proportions", theme.MUTED) if is_true else ("Not to scale", theme.WARNING)
            marks.text(painter, self.width() - 8, self.height() - 14, words, 1, tint)
            if exam.details.simulated:
                marks.text(painter, 8, self.height() - 14, "SIMULATED", colour=theme.WARNING)

    def showEvent(self, event: QShowEvent) -> None:
        self.problem = ""
        self._replaced()
        self._recolour()

    def resizeEvent(self, event: QResizeEvent) -> None:
        self.refresh()

    def _look(self, camera: Camera) -> None:
        self.camera = camera
        self.refresh()

    def mousePressEvent(self, event: QMouseEvent) -> None:
        self._last = event.position()

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        moved, self._last, camera = event.position() - self._last, event.position(), self.camera
        if event.buttons() & Qt.MouseButton.LeftButton:
            elevation = min(max(camera.elevation_deg + 0.4 * moved.y(), -90), 90)
            self._look(replace(camera, azimuth_deg=camera.azimuth_deg - 0.4 * moved.x(), elevation_deg=elevation))
        else:
            x, y = camera.shift
            self._look(replace(camera, shift=(x + moved.x() / self.height(), y + moved.y() / self.height())))

    def mouseDoubleClickEvent(self, event: QMouseEvent) -> None:
        self._look(Camera())

    def wheelEvent(self, event: QWheelEvent) -> None:
        zoom = self.camera.zoom * 1.15 ** (event.angleDelta().y() / 120)
        self._look(replace(self.camera, zoom=min(max(zoom, 0.5), 20)))


def _places(labels: LabelSet, shown: list[Label]) -> dict[str, np.ndarray]:
    places: dict[str, list[np.ndarray]] = {}
    for bscan, held in labels.extras.items():
        for one in (one for one in shown if one.key in held and held[one.key].values.size):
            places.setdefault(one.colour, []).append(np.insert(places_of(held[one.key], one), 0, bscan, axis=1))
    return {colour: np.concatenate(parts) for colour, parts in places.items()}


def _thinned(scan: Scan) -> np.ndarray:
    """The scan with its rows averaged in groups, which also quiets the speckle."""
    bscans, depth, ascans = scan.shape
    group = max(1, depth // _VOLUME_ROWS)
    rows = depth // group
    sums = (
        scan.grey(b)[: rows * group].reshape(rows, group, ascans).sum(axis=1, dtype=np.uint16) for b in range(bscans)
    )
    return np.stack([(total // group).astype(np.uint8) for total in sums])
