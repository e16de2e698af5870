"""Tools that label regions."""

import math
from functools import lru_cache

import numpy as np
from PySide6.QtCore import QPointF, QRect
from PySide6.QtGui import QPainter, QPainterPath, QTransform

from oct_studio.core.geometry import Point
from oct_studio.core.strokes import Box, Stroke, footprint
from oct_studio.core.tissues import Tissue
from oct_studio.gui import theme
from oct_studio.gui.tools.tool import Shape, Tool
from oct_studio.gui.views import marks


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
    imports = ("skimage.morphology",)

    def press(self, position: QPointF) -> None:
        if stroke := self.session.begin_stroke(self.title):
            self.view.show_stroke(stroke.fill(self.view.at(position), self.display.tissue))


class Polygon(Shape):
    title, icon, shortcut = "Polygon", "mdi6.vector-polygon", "P"
    hint = "Click the corners of a region of the chosen tissue. Enter ends it, and Backspace removes a corner"
    imports = ("skimage.draw",)

    def shape(self, stroke: Stroke) -> Box:
        return stroke.fill_polygon(self.points, self.display.tissue)

    def draw(self, painter: QPainter) -> None:
        if self.stroke:
            outline = marks.polyline(*np.transpose([*self.points, self.points[0]]))
            painter.strokePath(self.view.to_screen.map(outline), marks.pen("#ffffff"))
        super().draw(painter)
