"""The two views from above: the fundus with the scan paths, and the thickness map."""

import math
import weakref

import numpy as np
from PySide6.QtCore import QEvent, QLineF, QPointF, QRectF, Qt
from PySide6.QtGui import QColor, QContextMenuEvent, QMouseEvent, QPainter
from PySide6.QtWidgets import QMenu

from oct_studio.core.geometry import Circle, Point, ScanPath
from oct_studio.core.tissues import NAMES, Tissue
from oct_studio.gui import theme
from oct_studio.gui.analysis import ExamAnalysis
from oct_studio.gui.colormaps import thickness_scale
from oct_studio.gui.session import Session
from oct_studio.gui.views import marks
from oct_studio.gui.views.canvas import Canvas, as_argb
from oct_studio.measure.structure.sampling import nearest_ascan

_MAX_PATHS = 50


def _hatched(mask: np.ndarray | None, lean: int, argb: int) -> np.ndarray | None:
    """Diagonal stripes as ARGB, unless the mask is empty. `lean` is 1 or -1."""
    if mask is None or not mask.any():
        return None
    rows, columns = np.indices(mask.shape)
    return (mask & ((rows + lean * columns) % 4 == 0)) * np.uint32(argb)


class PlaneView(Canvas):
    """Draws in fundus units. A click goes to the nearest A-scan."""

    cursor_colour = theme.CURSOR

    def __init__(self, session: Session, analysis: ExamAnalysis) -> None:
        super().__init__()
        self.session, self.analysis = session, analysis
        analysis.updated.connect(self.refresh)
        session.moved.connect(self._moved)

    def _moved(self) -> None:
        self.update()

    def refresh(self) -> None:
        raise NotImplementedError

    @property
    def unit_um(self) -> tuple[float | None, float | None]:
        scan, stored = self.session.scan, self.session.stored_map
        return scan.geometry.unit_um if scan else stored.unit_um if stored else (None, None)

    def frame(self, bounds: QRectF) -> None:
        """In true proportions. A raster without a scale is shown square."""
        (x_um, y_um), scan = self.unit_um, self.session.scan
        stretched = scan and not scan.geometry.placed and scan.geometry.pattern == "raster"
        self.set_frame(bounds, y_um / x_um if x_um and y_um else bounds.width() / bounds.height() if stretched else 1)

    def draw_localizer(self, painter: QPainter) -> bool:
        localizer = self.session.exam.localizer if self.session.exam and self.session.scan else None
        if localizer is not None:
            self.draw_image(painter, np.ascontiguousarray(localizer), QRectF(0, 0, *localizer.shape[::-1]))
        return localizer is not None

    def draw_path(self, painter: QPainter, path: ScanPath) -> None:
        if isinstance(path, Circle):
            (x, y), r = path.centre, path.radius
            painter.drawEllipse(self.to_screen.mapRect(QRectF(x - r, y - r, 2 * r, 2 * r)))
        else:
            painter.drawLine(self.to_screen.map(QLineF(*path.start, *path.end)))

    def draw_compass(self, painter: QPainter) -> None:
        scan, eye = self.session.scan, self.session.eye
        left, top, right, bottom = self.margins
        area = QRectF(self.rect()).adjusted(left, top, -right, -bottom)
        shown = self.to_screen.mapRect(self.bounds).intersected(area)
        if shown.height() < 80:
            shown = area
        for side in np.array([(-1, 0), (1, 0), (0, -1), (0, 1)]):
            name = marks.scan_compass(side, scan.geometry, eye) if scan else marks.compass(side, eye, True, bool(eye))
            x, y = (side * (shown.width() / 2 - 11, shown.height() / 2 - 12)).tolist()
            marks.text(painter, shown.center().x() + x, shown.center().y() + y, name, 0.5)
        if x_um := self.unit_um[0]:
            marks.scale_bars(
                painter, shown.bottomLeft() + QPointF(8, -12), x_um / self.to_screen.m11(), None, shown.width() / 6
            )

    def draw_marks(self, painter: QPainter) -> None:
        if (scan := self.session.scan) and self.analysis.plane:
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            painter.setPen(marks.pen(self.cursor_colour))
            self.draw_path(painter, scan.geometry.paths[self.session.bscan])
            painter.setBrush(QColor(self.cursor_colour))
            painter.setPen(marks.pen(theme.CANVAS))
            point = QPointF(*scan.geometry.points[self.session.bscan, self.session.ascan])
            painter.drawEllipse(self.to_screen.map(point), 3.5, 3.5)

    def mousePressEvent(self, event: QMouseEvent) -> None:
        super().mousePressEvent(event)
        self.mouseMoveEvent(event)

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        super().mouseMoveEvent(event)
        if event.buttons() & Qt.MouseButton.LeftButton and (scan := self.session.scan):
            self.session.go_to(*nearest_ascan(scan.geometry, self.at(event.position()), self.session.bscan))

    def contextMenuEvent(self, event: QContextMenuEvent) -> None:
        scan, point = self.session.scan, self.at(QPointF(event.pos()))
        menu = QMenu(self)
        menu.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        if self.session.stored_map or (
            scan and scan.geometry.pattern in ("raster", "radial") and not scan.geometry.circles
        ):
            menu.addAction("Centre the circle here", lambda: self.session.place_disc(point))
            menu.addAction("Find the disc automatically", lambda: self.session.place_disc(None))
        menu.addAction("Fit to the view", self.fit)
        menu.popup(event.globalPos())


class FundusView(PlaneView):
    """The localizer, or without one the mean of each A-scan."""

    def __init__(self, session: Session, analysis: ExamAnalysis) -> None:
        super().__init__(session, analysis)
        self._en_face: np.ndarray | None = None
        self._drawn: tuple[object, ...] = ()  # Weak references, so that a closed exam is freed.

    def refresh(self) -> None:
        exam, scan, plane = self.session.exam, self.session.scan, self.analysis.plane
        if (shown := (scan and weakref.ref(scan), plane and plane.geometry, self.session.eye)) == self._drawn:
            return
        self._drawn, self._en_face = shown, None
        if exam and scan and plane:
            if exam.localizer is None:
                step = max(1, scan.shape[1] // 128)
                means = plane.sampler(scan.grey(np.s_[:, ::step]).mean(axis=1, dtype=np.float32))
                low, high = np.nanpercentile(means, (0.5, 99.5))
                self._en_face = np.nan_to_num((means - low) * 255 / max(high - low, 1)).clip(0, 255).astype(np.uint8)
            self.frame(plane.bounds if exam.localizer is None else QRectF(0, 0, *exam.localizer.shape[::-1]))
        self.redraw()

    def draw_picture(self, painter: QPainter) -> None:
        if self.analysis.plane is None:
            return
        if not self.draw_localizer(painter) and self._en_face is not None:
            self.draw_image(painter, self._en_face, self.analysis.plane.bounds)
        paths = self.analysis.plane.geometry.paths
        painter.setRenderHint(QPainter.RenderHint.Antialiasing)
        painter.setPen(marks.pen(theme.CURSOR, alpha=70))
        for path in paths if len(paths) <= _MAX_PATHS else (paths[0], paths[-1]):
            self.draw_path(painter, path)
        self.draw_compass(painter)


class ThicknessView(PlaneView):
    """The thickness of one tissue. Where it is missing, the fundus or a grey ground shows through."""

    margins = (0, 0, 44, 18)
    cursor_colour = "#ffffff"

    def __init__(self, session: Session, analysis: ExamAnalysis) -> None:
        super().__init__(session, analysis)
        self._values: np.ndarray | None = None
        self._argb = np.zeros((1, 1), np.uint32)
        self._unit = "µm"
        self._hovered: Point | None = None
        self._hatching: dict[str, np.ndarray] = {}

    @property
    def _tissue(self) -> Tissue:
        stored = self.session.stored_map
        return Tissue[stored.layer.upper()] if stored else self.session.display.map_tissue

    def refresh(self) -> None:
        scan, result = self.session.scan, self.analysis.result
        self._values, self._unit = result.map_um, "px" if scan and scan.geometry.axial_um is None else "µm"
        hatching = {
            "▨ low confidence": _hatched(result.unsure, 1, 0xD0000000),
            "▧ artifact": _hatched(result.artifacts, -1, 0xFFFFFFFF),
        }
        self._hatching = {words: stripes for words, stripes in hatching.items() if stripes is not None}
        if self._values is not None:
            self._scale = thickness_scale(self._tissue, self._unit == "µm")
            self.frame(result.plane.bounds if result.plane else QRectF(0, 0, *self._values.shape[::-1]))
            self._argb = np.where(np.isnan(self._values), np.uint32(0), as_argb(self._scale.rgb(self._values)))
        self.redraw()

    def draw_picture(self, painter: QPainter) -> None:
        if self._values is None:
            is_bare = self.session.scan and not self.session.labels
            marks.notice(painter, QRectF(self.rect()), "Segment the scan to see a map." if is_bare else "")
            return
        if not self.draw_localizer(painter):
            painter.fillRect(self.to_screen.mapRect(self.bounds), QColor(theme.RAISED))
        self.draw_image(painter, self._argb, self.bounds)
        for stripes in self._hatching.values():
            self.draw_image(painter, stripes, self.bounds)
        workup = self.analysis.result.at_cursor
        profile = workup.profile if workup else None
        is_here = workup and (self.session.scan is None or self.session.is_shown(workup.main.scan))
        if is_here and profile and profile.bscan is None and self._tissue == Tissue.RNFL:
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            painter.strokePath(self.to_screen.map(marks.polyline(*profile.points.T)), marks.pen("#ffffff", dashed=True))
        self.draw_compass(painter)
        _, _, right, bottom = self.margins
        left = self.width() - right
        for margin in (QRectF(left, 0, right, self.height()), QRectF(0, self.height() - bottom, left, bottom)):
            painter.fillRect(margin, QColor(theme.CANVAS))
        marks.text(painter, left + 2, 10, self._unit, colour=theme.MUTED)
        marks.colour_bar(painter, QRectF(left + 5, 28, 8, self.height() - 52), self._scale)
        marks.text(painter, 2, self.height() - 9, "  ".join(self._hatching), colour=theme.MUTED)
        if self.session.exam and self.session.exam.details.simulated:
            marks.text(painter, left - 2, 12, "SIMULATED", 1, theme.WARNING)

    @property
    def reading(self) -> str:
        """The value under the mouse, or else at the cursor."""
        if self._hovered is not None and self._values is not None:
            x, y = np.subtract(self._hovered, (self.bounds.x(), self.bounds.y()))
            rows, columns = self._values.shape
            row, column = (math.floor(y / self.bounds.height() * rows), math.floor(x / self.bounds.width() * columns))
            value = self._values[row, column] if 0 <= row < rows and 0 <= column < columns else np.nan
        elif self.analysis.thickness is not None and self.analysis.is_current:
            value = self.analysis.thickness[self.session.bscan, self.session.ascan]
        else:
            return ""
        return "no value" if np.isnan(value) else f"{value:.0f} {self._unit}"

    def draw_marks(self, painter: QPainter) -> None:
        if self._values is not None:
            painter.setClipRect(self.rect().adjusted(0, 0, -self.margins[2], -self.margins[3]))
            super().draw_marks(painter)
            marks.text(painter, 4, 12, self.reading if self._hovered or self.reading != "no value" else "")

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        super().mouseMoveEvent(event)
        self._hovered = self.at(event.position())
        self.session.hinted.emit(f"{NAMES[self._tissue]}: {self.reading}" if self.reading else "")
        self.update()

    def leaveEvent(self, event: QEvent) -> None:
        super().leaveEvent(event)
        self._hovered = None
        self.update()
