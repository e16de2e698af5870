"""What the mouse does on the B-scan. Positions are in the widget's pixels."""

import math
from functools import lru_cache
from typing import TYPE_CHECKING

import numpy as np
from PySide6.QtCore import QLineF, QPointF, QRect, Qt
from PySide6.QtGui import QPainter, QPainterPath, QTransform

from oct_studio.core.geometry import Point
from oct_studio.core.strokes import footprint
from oct_studio.core.tissues import SURFACES, Tissue, top_of
from oct_studio.gui import theme
from oct_studio.gui.views import marks

if TYPE_CHECKING:
    from oct_studio.gui.views.bscan import BScanView

_CLICK_PX = 4
_GRAB_PX = 14


class Tool:
    title = icon = shortcut = hint = ""
    pointer_shape = Qt.CursorShape.CrossCursor

    def __init__(self, view: "BScanView") -> None:
        self.view, self.session, self.display = view, view.session, view.session.display
        self.first = self.last = QPointF()

    def press(self, position: QPointF) -> None:
        self.first = self.last = position

    def drag(self, position: QPointF) -> None:
        self.last = position

    def release(self, position: QPointF) -> None:
        self.session.finish_stroke()

    def draw(self, painter: QPainter) -> None:
        """Draw the tool's own marks."""

    def marked_area(self) -> QRect:
        """What must be repainted when the pointer moves."""
        return QRect()


class Move(Tool):
    title, icon, shortcut = "Move", "mdi6.cursor-default-outline", "M"
    hint = "Click to place the cursor, drag to pan, scroll to step, Ctrl+scroll to zoom"
    pointer_shape = Qt.CursorShape.ArrowCursor

    def drag(self, position: QPointF) -> None:
        self.view.pan_by(position - self.last)
        super().drag(position)

    def release(self, position: QPointF) -> None:
        if (position - self.first).manhattanLength() < _CLICK_PX:
            self.session.go_to(ascan=int(self.view.at(position)[0]))


class Contrast(Tool):
    title, icon, shortcut = "Contrast", "mdi6.contrast-circle", "W"
    hint = "Drag sideways for the window, up and down for the level. The right button does this with any tool"
    pointer_shape = Qt.CursorShape.SizeAllCursor

    def drag(self, position: QPointF) -> None:
        (low, high), shift = self.display.levels, position - self.last
        window = min(max((high - low) * 1.005 ** shift.x(), 8), 600)
        level = min(max((low + high + shift.y()) / 2, 0), 255)
        self.display.levels = level - window / 2, level + window / 2
        self.session.hinted.emit(f"Window {window:.0f}  ·  level {level:.0f}")
        super().drag(position)


class Ruler(Tool):
    title, icon, shortcut, hint = "Ruler", "mdi6.ruler", "R", "Drag to measure"

    def __init__(self, view: "BScanView") -> None:
        super().__init__(view)
        self._line = QLineF()
        self.session.moved.connect(self._clear)
        self.session.replaced.connect(self._clear)

    def _clear(self) -> None:
        self._line = QLineF()

    def drag(self, position: QPointF) -> None:
        self._line = QLineF(*self.view.at(self.first), *self.view.at(position))
        self.view.update()

    @property
    def reading(self) -> str:
        assert self.session.scan
        geometry, line = self.session.scan.geometry, self._line
        if (lateral_um := geometry.lateral_um(self.session.bscan)) and geometry.axial_um:
            return marks.length_text(math.hypot(line.dx() * lateral_um, line.dy() * geometry.axial_um))
        return f"{abs(line.dx()):.0f} × {abs(line.dy()):.0f} px"

    def draw(self, painter: QPainter) -> None:
        if not self._line.isNull():
            line = self.view.to_screen.map(self._line)
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            painter.setPen(marks.pen(theme.WARNING, 1.5))
            painter.setBrush(Qt.BrushStyle.NoBrush)
            painter.drawLine(line)
            for end in (line.p1(), line.p2()):
                painter.drawEllipse(end, 2.5, 2.5)
            marks.text(painter, line.center().x() + 10, line.center().y(), self.reading, colour=theme.WARNING)


@lru_cache(maxsize=8)
def _edge(radii: Point) -> QPainterPath:
    """The edge of exactly the pixels that a dab on pixel (0, 0) covers."""
    x, y = (int(radius) + 1 for radius in radii)
    (rows, columns), covered = footprint((x, y), (x, y), radii, (2 * y + 1, 2 * x + 1))
    path = QPainterPath()
    for row, inside in enumerate(covered, rows.start):
        path.addRect(columns.start + int(inside.argmax()) - x, row - y, int(inside.sum()), 1)
    return path.simplified()


class Brush(Tool):
    title, icon, shortcut = "Brush", "mdi6.brush", "B"
    hint = "Paint the chosen tissue (keys 1 to 8). [ and ] change the size"

    @property
    def tissue(self) -> Tissue:
        return self.display.tissue

    @property
    def radii(self) -> Point:
        """The size is in rows; across, the brush is as wide as makes it round on screen."""
        rows = self.display.brush / 2
        return round(rows * self.view.to_screen.m22() / self.view.to_screen.m11(), 2), rows

    def press(self, position: QPointF) -> None:
        super().press(position)
        self.session.begin_stroke(self.title)
        self.drag(position)

    def drag(self, position: QPointF) -> None:
        if stroke := self.session.stroke:
            self.view.show_stroke(
                stroke.paint(self.view.at(self.last), self.view.at(position), self.radii, self.tissue)
            )
        super().drag(position)

    def outline(self) -> QPainterPath:
        if self.view.pointer is None:
            return QPainterPath()
        x, y = self.view.at(self.view.pointer)
        return (QTransform.fromTranslate(math.floor(x), math.floor(y)) * self.view.to_screen).map(_edge(self.radii))

    def draw(self, painter: QPainter) -> None:
        outline = self.outline()
        painter.strokePath(outline.translated(1, 1), marks.pen(theme.CANVAS))
        painter.strokePath(outline, marks.pen(theme.TEXT))

    def marked_area(self) -> QRect:
        return self.outline().boundingRect().toAlignedRect().adjusted(-2, -2, 3, 3)


class Eraser(Brush):
    title, icon, shortcut = "Eraser", "mdi6.eraser", "E"
    hint = "Remove labels; what is erased measures as missing. [ and ] change the size"

    @property
    def tissue(self) -> Tissue:
        return Tissue.UNLABELLED


class Fill(Tool):
    title, icon, shortcut = "Fill", "mdi6.format-color-fill", "F"
    hint = "Click a region to give it the chosen tissue (keys 1 to 8)"

    def press(self, position: QPointF) -> None:
        if stroke := self.session.begin_stroke(self.title):
            self.view.show_stroke(stroke.fill(self.view.at(position), self.display.tissue))


class Boundary(Tool):
    title, icon, shortcut = "Boundary", "mdi6.vector-curve", "D"
    hint = "Grab a line and draw where it should run. Away from any line, draw the top of the chosen tissue"

    def __init__(self, view: "BScanView") -> None:
        super().__init__(view)
        self._surface = 0

    def _near(self, position: QPointF | None) -> int | None:
        """The visible surface within reach. Of several at one depth, the one whose tissue is there."""
        labels = self.session.labels
        if position is None or labels is None:
            return None
        (x, y), surfaces = self.view.at(position), self.view.surfaces(labels)
        distances = np.abs(surfaces[:, min(max(int(x), 0), surfaces.shape[1] - 1)] - y) * self.view.to_screen.m22()
        reachable = [i for i, t in enumerate(SURFACES) if distances[i] < _GRAB_PX and t not in self.display.hidden]
        return min(reversed(reachable), key=distances.__getitem__, default=None)

    def press(self, position: QPointF) -> None:
        super().press(position)
        near = self._near(position)
        self._surface = max(top_of(self.display.tissue), 0) if near is None else near
        self.session.begin_stroke(self.title)

    def drag(self, position: QPointF) -> None:
        if stroke := self.session.stroke:
            self.view.show_stroke(stroke.drag_surface(self._surface, self.view.at(self.last), self.view.at(position)))
        super().drag(position)

    def draw(self, painter: QPainter) -> None:
        near, labels = self._near(self.view.pointer), self.session.labels
        if near is not None and labels and self.view.pointer is not None and not self.session.stroke:
            surface = self.view.surfaces(labels)[near]
            painter.setClipRect(self.marked_area())
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            line = self.view.to_screen.map(marks.polyline(np.arange(len(surface)) + 0.5, surface))
            painter.strokePath(line, marks.pen("#ffffff", 2))

    def marked_area(self) -> QRect:
        if self.view.pointer is None:
            return QRect()
        return QRect(int(self.view.pointer.x()) - 40, 0, 80, self.view.height())


TOOLS: dict[str, type[Tool]] = {
    tool.title.lower(): tool for tool in (Move, Contrast, Ruler, Brush, Eraser, Fill, Boundary)
}
