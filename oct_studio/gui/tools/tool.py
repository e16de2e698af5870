"""What the pointer does on the B-scan. Positions are in the widget's pixels."""

import importlib
import threading

from PySide6.QtCore import QPointF, QRect, Qt
from PySide6.QtGui import QPainter

from oct_studio.core.geometry import Point
from oct_studio.core.strokes import Box, Stroke
from oct_studio.core.tissues import top_of
from oct_studio.gui import theme
from oct_studio.gui.views import marks
from oct_studio.gui.views.bscan import BScanView

CLICK_PX = 4
GRAB_PX = 14


class Tool:
    title = icon = shortcut = hint = ""
    pointer_shape = Qt.CursorShape.CrossCursor
    #: Whether the boundary lines are drawn while it is chosen.
    needs_lines = False
    #: Modules that are too slow to import under the user's hand.
    imports: tuple[str, ...] = ()

    def __init__(self, view: BScanView) -> None:
        self.view, self.session, self.display = view, view.session, view.session.display
        self.first = self.last = QPointF()

    @property
    def chosen_surface(self) -> int:
        """The top of the chosen tissue."""
        return max(top_of(self.display.tissue), 0)

    def prepare(self) -> None:
        for name in self.imports:
            threading.Thread(target=importlib.import_module, args=(name,)).start()

    def hover(self, position: QPointF) -> None:
        """The pointer moved, with no button down."""

    def remove(self) -> None:
        """Delete the handle that is under the pointer."""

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


class Shape(Tool):
    """A stroke that is built from handles, click by click. Enter or a double click ends it, and so does leaving."""

    def __init__(self, view: BScanView) -> None:
        super().__init__(view)
        self.points: list[Point] = []
        self._stroke: Stroke | None = None
        self._held: int | None = None

    @property
    def stroke(self) -> Stroke | None:
        return self._stroke if self._stroke is self.session.stroke else None

    def start(self, position: QPointF) -> list[Point]:
        """Get ready for a new shape, and give its first handles."""
        return []

    def shape(self, stroke: Stroke) -> Box:
        """Make the labels follow the handles."""
        raise NotImplementedError

    def _show(self) -> None:
        if self.stroke:
            self.view.show_stroke(self.shape(self.stroke))
            self.view.update()

    def press(self, position: QPointF) -> None:
        super().press(position)
        if not self.stroke:
            self.points = self.start(position)
            self._stroke = self.session.begin_stroke(self.title)
        self._held = self.handle_at(self.points, position)
        if self._held is None:
            self._held = len(self.points)
            self.points.append(self.view.at(position))
        self._show()

    def handle_at(self, points: list[Point], position: QPointF | None) -> int | None:
        if position is None:
            return None
        away = [(self.view.to_screen.map(QPointF(*point)) - position).manhattanLength() for point in points]
        return min((i for i, distance in enumerate(away) if distance < 10), key=away.__getitem__, default=None)

    def drag(self, position: QPointF) -> None:
        if self._held is not None:
            self.points[self._held] = self.view.at(position)
            self._show()

    def release(self, position: QPointF) -> None:
        self._held = None

    def remove(self) -> None:
        """Away from any handle, this deletes the last."""
        if self.stroke and len(self.points) > 1:
            near, self._held = self.handle_at(self.points, self.view.pointer), None
            del self.points[-1 if near is None else near]
            self._show()
        else:
            self.session.finish_stroke(keep=False)

    def draw(self, painter: QPainter) -> None:
        self.draw_handles(painter, self.points if self.stroke else [])

    def draw_handles(self, painter: QPainter, points: list[Point]) -> None:
        painter.setRenderHint(QPainter.RenderHint.Antialiasing)
        painter.setPen(marks.pen(theme.CANVAS))
        painter.setBrush(Qt.GlobalColor.white)
        for point in points:
            painter.drawEllipse(self.view.to_screen.map(QPointF(*point)), 4, 4)
