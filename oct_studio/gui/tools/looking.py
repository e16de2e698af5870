"""Tools that change no labels."""

import math

from PySide6.QtCore import QLineF, QPointF, Qt
from PySide6.QtGui import QPainter

from oct_studio.gui import theme
from oct_studio.gui.tools.tool import CLICK_PX, Tool
from oct_studio.gui.views import marks
from oct_studio.gui.views.bscan import BScanView


class Move(Tool):
    title, icon, shortcut = "Move", "mdi6.cursor-default-outline", "M"
    hint = "Click to place the cursor, drag to pan, scroll to step, Ctrl+scroll to zoom"
    pointer_shape = Qt.CursorShape.ArrowCursor

    def drag(self, position: QPointF) -> None:
        self.view.pan_by(position - self.last)
        super().drag(position)

    def release(self, position: QPointF) -> None:
        if (position - self.first).manhattanLength() < CLICK_PX:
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

    def __init__(self, view: BScanView) -> None:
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
