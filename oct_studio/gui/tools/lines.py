"""Tools that move boundaries. Boundaries never cross: one that is moved pushes others ahead of it."""

from itertools import pairwise

import numpy as np
from PySide6.QtCore import QPointF, QRect
from PySide6.QtGui import QPainter, QPainterPath

from oct_studio.core import boundaries, extras
from oct_studio.core.geometry import Point
from oct_studio.core.strokes import Box, Stroke
from oct_studio.core.tissues import SURFACES, Tissue, top_of
from oct_studio.gui.tools.tool import GRAB_PX, Shape, Tool
from oct_studio.gui.views import marks

_LAMINA_HANDLES = 7


class _OnLines(Tool):
    """A tool that grabs the line under the pointer or, away from any, takes the top of the chosen tissue."""

    needs_lines = True
    surface = 0

    def _near(self, position: QPointF | None) -> int | None:
        """The visible surface within reach. Of several at one depth, the one whose tissue is there."""
        labels = self.session.labels
        if position is None or labels is None or self.display.extra:
            return None
        (x, y), surfaces = self.view.at(position), self.view.surfaces(labels)
        distances = np.abs(surfaces[:, min(max(int(x), 0), surfaces.shape[1] - 1)] - y) * self.view.to_screen.m22()
        reachable = [i for i, t in enumerate(SURFACES) if distances[i] < GRAB_PX and t not in self.display.hidden]
        return min(reversed(reachable), key=distances.__getitem__, default=None)

    def grab(self, position: QPointF) -> None:
        near = self._near(position)
        self.surface = self.chosen_surface if near is None else near

    def line(self) -> np.ndarray:
        """The grabbed surface as it is now."""
        labels, width = self.session.labels, int(self.view.bounds.width())
        if labels and self.display.extra:
            return extras.line(labels.extras.get(self.session.bscan, {}), self.display.extra.key, width)
        return self.view.surfaces(labels)[self.surface].copy() if labels else np.full(width, np.nan)

    def draw(self, painter: QPainter) -> None:
        near, labels = self._near(self.view.pointer), self.session.labels
        if near is not None and labels and self.view.pointer is not None and not self.session.stroke:
            surface = self.view.surfaces(labels)[near]
            painter.save()
            painter.setClipRect(self.marked_area())
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            line = self.view.to_screen.map(marks.polyline(np.arange(len(surface)) + 0.5, surface))
            painter.strokePath(line, marks.pen("#ffffff", 2))
            painter.restore()
        super().draw(painter)

    def marked_area(self) -> QRect:
        if self.view.pointer is None:
            return QRect()
        return QRect(int(self.view.pointer.x()) - 40, 0, 80, self.view.height())


class Boundary(_OnLines):
    title, icon, shortcut = "Boundary", "mdi6.draw", "D"
    hint = "Grab a line and draw where it should run. Away from any line, draw the top of the chosen tissue"

    def press(self, position: QPointF) -> None:
        super().press(position)
        self.grab(position)
        self.session.begin_stroke(self.title)

    def drag(self, position: QPointF) -> None:
        if stroke := self.session.stroke:
            self.view.show_stroke(stroke.drag_surface(self.surface, self.view.at(self.last), self.view.at(position)))
        super().drag(position)


class Nudge(_OnLines):
    title, icon, shortcut = "Nudge", "mdi6.arrow-split-horizontal", "U"
    hint = "Drag a line up or down; it gives way smoothly on both sides. [ and ] change how far"

    @property
    def _reach(self) -> float:
        """In A-scans: a tenth of the B-scan to each side, at the first brush size."""
        return self.view.bounds.width() * self.display.brush / 140

    def press(self, position: QPointF) -> None:
        super().press(position)
        self.grab(position)
        self._before = self.line()
        self.session.begin_stroke(self.title)

    def drag(self, position: QPointF) -> None:
        if stroke := self.session.stroke:
            (x, y0), (_, y1) = self.view.at(self.first), self.view.at(position)
            self.view.show_stroke(
                stroke.nudge_surface(self.surface, boundaries.nudged(self._before, x, y1 - y0, self._reach))
            )

    def by_key(self, rows: int, whole: bool) -> None:
        """Move the top of the chosen tissue around the cursor, or all of it."""
        self.session.finish_stroke()
        if self.display.extra and self.display.extra.kind != "boundary":
            return
        self.surface = self.chosen_surface
        line = boundaries.nudged(self.line(), self.session.ascan + 0.5, rows, np.inf if whole else self._reach)
        if stroke := self.session.begin_stroke(self.title):
            stroke.nudge_surface(self.surface, line)
            self.session.finish_stroke()


class Spline(_OnLines, Shape):
    title, icon, shortcut = "Spline", "mdi6.vector-curve", "S"
    hint = "Click on a line, then where it should run. Drag the handles; Backspace removes one, and Enter ends"
    imports = ("scipy.interpolate",)

    def start(self, position: QPointF) -> list[Point]:
        self.grab(position)
        return []

    def shape(self, stroke: Stroke) -> Box:
        return stroke.set_surface(self.surface, boundaries.spline(self.points, int(self.view.bounds.width())))


class Lamina(Spline):
    title, icon, shortcut = "Lamina", "mdi6.dots-horizontal", "K"
    hint = "Drag the handles on the front of the lamina, or click to add some. Enter ends"
    surface = top_of(Tissue.LAMINA)

    def _near(self, position: QPointF | None) -> int | None:
        return None

    def start(self, position: QPointF | None = None) -> list[Point]:
        if self.session.labels is None:
            return []
        front, floor = self.view.surfaces(self.session.labels)[self.surface :]
        columns = np.flatnonzero(floor > front)
        picked = columns[np.unique(np.linspace(0, len(columns) - 1, min(len(columns), _LAMINA_HANDLES)).astype(int))]
        return [(column + 0.5, float(front[column])) for column in picked.tolist()]

    def draw(self, painter: QPainter) -> None:
        self.draw_handles(painter, self.points if self.stroke else self.start())


class LiveWireTool(_OnLines, Shape):
    title, icon, shortcut = "Live-wire", "mdi6.magnet", "G"
    hint = "Click on a line, then move along the edge: the wire snaps to it. Click to pin it, and Enter ends"
    imports = ("scipy.ndimage",)

    def start(self, position: QPointF) -> list[Point]:
        assert self.session.scan
        self.grab(position)
        grey = self.session.scan.grey(self.session.bscan)
        surface = boundaries.surface_like(grey, self.view.at(position)) if self.display.extra else self.surface
        self._wire = boundaries.LiveWire(grey, surface)
        self._stretches: dict[tuple[Point, Point], np.ndarray] = {}
        self._loose = QPainterPath()
        return []

    def shape(self, stroke: Stroke) -> Box:
        line = np.full(int(self.view.bounds.width()), np.nan)
        for ends in pairwise(self.points):
            if ends not in self._stretches:
                self._stretches[ends] = self._wire.between(*ends)
            line = np.where(np.isnan(self._stretches[ends]), line, self._stretches[ends])
        self._loose = QPainterPath()
        return stroke.set_surface(self.surface, line)

    def hover(self, position: QPointF) -> None:
        if self.stroke:
            line = self._wire.between(self.points[-1], self.view.at(position))
            self._loose = marks.polyline(np.arange(len(line)) + 0.5, line)
            self.view.update()

    def draw(self, painter: QPainter) -> None:
        if self.stroke:
            marks.stroke(painter, self.view.to_screen.map(self._loose), "#ffffff")
        super().draw(painter)
