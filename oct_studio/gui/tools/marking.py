"""Tools that place landmarks and marks."""

import math

import numpy as np
from PySide6.QtCore import QPointF, QRectF
from PySide6.QtGui import QColor, QPainter

from oct_studio.gui import reviewing, theme
from oct_studio.gui.tools.tool import GRAB_PX, Tool


class Opening(Tool):
    title, icon, shortcut = "BMO", "mdi6.ray-start-end", "O"
    hint = "Drag an end of Bruch's membrane, or click to place one. Backspace removes the nearer"
    _side = 0

    def _nearer(self, position: QPointF) -> int:
        """Which end the pointer means: a missing one, unless it is on the other."""
        ends = self.session.labels.bmo[self.session.bscan].tolist() if self.session.labels else [[math.nan] * 2] * 2
        away = np.array([(self.view.to_screen.map(QPointF(*end)) - position).manhattanLength() for end in ends])
        if np.isnan(away).all():
            return int(self.view.at(position)[0] > self.view.bounds.center().x())
        return int(np.nan_to_num(away, nan=3 * GRAB_PX).argmin())

    def press(self, position: QPointF) -> None:
        self._side = self._nearer(position)
        self.session.begin_stroke(self.title)
        self.drag(position)

    def drag(self, position: QPointF) -> None:
        if stroke := self.session.stroke:
            stroke.place_bmo(self._side, self.view.at(position))
            self.view.update()

    def remove(self) -> None:
        if self.view.pointer is not None and (stroke := self.session.begin_stroke(self.title)):
            stroke.place_bmo(self._nearer(self.view.pointer), None)
            self.session.finish_stroke()


class Ungradable(Tool):
    title, icon, shortcut = "Ungradable", "mdi6.cancel", "X"
    hint = "Drag across A-scans to mark them as ungradable, or across ungradable ones to make them gradable"

    def drag(self, position: QPointF) -> None:
        super().drag(position)
        self.view.update()

    def release(self, position: QPointF) -> None:
        left, right = np.clip(sorted(self.view.at(p)[0] for p in (self.first, position)), 0, self.view.bounds.width())
        self.first = self.last = QPointF()
        self.view.update()
        if int(left) < math.ceil(right):
            reviewing.toggle_ungradable(self.session, self.view, slice(int(left), math.ceil(right)))

    def draw(self, painter: QPainter) -> None:
        tint = QColor(theme.DANGER)
        tint.setAlpha(70)
        painter.fillRect(
            QRectF(self.first.x(), 0, self.last.x() - self.first.x(), self.view.height()).normalized(), tint
        )
