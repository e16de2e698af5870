"""A chart in the window's colours, with hover and zoom. Profiles and trends are drawn on it."""

from collections.abc import Callable, Mapping

import numpy as np
import pyqtgraph as pg
from numpy.typing import ArrayLike
from PySide6.QtCore import QEvent, QPointF, QRectF, Qt, Signal
from PySide6.QtGui import QMouseEvent, QPainter

from oct_studio.gui import theme
from oct_studio.gui.views import marks

_CLICK_PX = 4


class Plot(pg.PlotWidget):
    """The wheel zooms the x axis, a drag pans it, and a double click shows all of it again.

    Call `start`, and then `band`, `line`, `points` and `rule` in the order in which they are to be painted.
    Any other pyqtgraph item may go in through `add`.

    Args:
        dates: The x axis shows dates, given as POSIX timestamps in UTC.

    Attributes:
        describe: Gives the words to show while the mouse is at an x. They are plain text; "" shows nothing.
        notice: Shown in the middle, to say why the chart is empty.
    """

    #: The x and y of a click.
    clicked = Signal(float, float)

    def __init__(self, dates: bool = False) -> None:
        axes = {"bottom": pg.DateAxisItem(utcOffset=0)} if dates else None
        super().__init__(background=theme.CANVAS, axisItems=axes, enableMenu=False)
        self.describe: Callable[[float], str] = lambda x: ""
        self.notice = ""
        self._items: list[pg.GraphicsObject] = []
        self._x_range = 0.0, 1.0
        self._hovered: QPointF | None = None
        self._pressed = QPointF()
        self._box = self.getViewBox()
        self._box.setMouseEnabled(x=True, y=False)
        self._box.disableAutoRange()
        self.hideButtons()
        self.showGrid(x=True, y=True, alpha=0.2)
        self.getPlotItem().layout.setContentsMargins(0, 8, 12, 0)
        for side in ("left", "bottom"):
            axis = self.getAxis(side)
            axis.setPen(theme.MUTED, width=0)
            axis.setTextPen(theme.MUTED)
            axis.setStyle(maxTickLevel=0, hideOverlappingLabels=False)
        self.getAxis("left").setWidth(38)
        self.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        self.setMinimumSize(200, 80)

    def start(
        self, x_range: tuple[float, float], y_range: tuple[float, float], x_ticks: Mapping[float, str] | None = None
    ) -> None:
        """Clear the chart and set its axes. The zoom stays if `x_range` is as before."""
        for item in self._items:
            self._box.removeItem(item)
        self._items.clear()
        self._box.setYRange(*y_range, padding=0)
        self.getAxis("bottom").setTicks(None if x_ticks is None else [list(x_ticks.items())])
        if x_range != self._x_range:
            self._x_range, margin = x_range, 0.02 * (x_range[1] - x_range[0])  # Room for the labels at the ends.
            low, high = x_range[0] - margin, x_range[1] + margin
            self._box.setLimits(xMin=low, xMax=high, minXRange=(high - low) / 50)
            self._box.setXRange(low, high, padding=0)
        self.viewport().update()

    def add(self, item: pg.GraphicsObject) -> pg.GraphicsObject:
        """Show an item until the next `start`."""
        item.setZValue(len(self._items))
        self._items.append(item)
        self._box.addItem(item, ignoreBounds=True)
        return item

    def line(self, x: ArrayLike, y: ArrayLike, colour: str = theme.TEXT, dashed: bool = False) -> None:
        """A curve, broken wherever `y` is NaN."""
        pen = marks.pen(colour, 1.5, dashed=dashed)
        self.add(
            pg.PlotCurveItem(np.asarray(x, float), np.asarray(y, float), pen=pen, connect="finite", antialias=True)
        )

    def points(
        self, x: ArrayLike, y: ArrayLike, colour: str = theme.TEXT, symbol: str = "o", filled: bool = True
    ) -> None:
        """Markers. `symbol` is pyqtgraph's, such as `o`, `s`, `t`, `d` or `x`."""
        look = {"symbol": symbol, "size": 8, "pen": pg.mkPen(colour), "brush": pg.mkBrush(colour if filled else None)}
        self.add(pg.ScatterPlotItem(np.asarray(x, float), np.asarray(y, float), antialias=True, **look))

    def band(self, x: ArrayLike, low: ArrayLike, high: ArrayLike, colour: str) -> None:
        """The area between two curves without NaN. `colour` may be `#rrggbbaa`."""
        edges = (pg.PlotCurveItem(*np.broadcast_arrays(np.asarray(x, float), y)) for y in (low, high))
        self.add(pg.FillBetweenItem(*edges, brush=pg.mkBrush(colour)))

    def rule(self, x: float, colour: str = theme.MUTED, dashed: bool = False) -> pg.InfiniteLine:
        """An upright line. Its `setValue` moves it."""
        return self.add(pg.InfiniteLine(x, pen=marks.pen(colour, dashed=dashed)))

    def at(self, position: QPointF) -> QPointF:
        """The chart's coordinates under a point of the widget."""
        return self._box.mapSceneToView(self.mapToScene(position.toPoint()))

    def position_of(self, x: float, y: float) -> QPointF:
        """The inverse of `at`."""
        return QPointF(self.mapFromScene(self._box.mapViewToScene(QPointF(x, y))))

    @property
    def reading(self) -> str:
        """What is shown for the mouse's position."""
        return "" if self._hovered is None else self.describe(self.at(self._hovered).x())

    def drawForeground(self, painter: QPainter, exposed: QRectF) -> None:
        area = self._box.sceneBoundingRect()
        painter.setFont(self.font())
        marks.notice(painter, area, self.notice)
        if self._hovered is not None and (words := self.reading):
            x = self._hovered.x()
            painter.fillRect(QRectF(x, area.top(), 1, area.height()), theme.MUTED)
            for number, line in enumerate(words.splitlines()):
                marks.text(painter, x, area.top() + 9 + 18 * number, line, (x - area.left()) / area.width())

    def mousePressEvent(self, event: QMouseEvent) -> None:
        super().mousePressEvent(event)
        self._pressed = event.position()

    def mouseReleaseEvent(self, event: QMouseEvent) -> None:
        super().mouseReleaseEvent(event)
        if self._hovers(event.position()) and (event.position() - self._pressed).manhattanLength() < _CLICK_PX:
            self.clicked.emit(*self.at(event.position()).toTuple())

    def mouseDoubleClickEvent(self, event: QMouseEvent) -> None:
        self._box.setXRange(*self._x_range, padding=0.1)  # The limits trim this.

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        super().mouseMoveEvent(event)
        self._hovered = event.position() if self._hovers(event.position()) else None
        self.viewport().update()

    def leaveEvent(self, event: QEvent) -> None:
        super().leaveEvent(event)
        self._hovered = None
        self.viewport().update()

    def _hovers(self, position: QPointF) -> bool:
        return bool(self._box.sceneBoundingRect().contains(position))
