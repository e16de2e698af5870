"""An eye's trends, stacked on one date axis."""

from collections.abc import Callable

import numpy as np
import pyqtgraph as pg
from PySide6.QtCore import QPoint, QPointF, QRectF, Qt, Signal
from PySide6.QtGui import QColor, QContextMenuEvent, QMouseEvent, QPainter
from PySide6.QtWidgets import QWidget

from oct_studio.gui import theme
from oct_studio.gui.views import marks
from oct_studio.gui.views.plot import Plot
from oct_studio.gui.widgets import column
from oct_studio_plugins.patient.figure.charts import Chart
from oct_studio_plugins.patient.figure.words import SHORT_NAMES
from oct_studio_plugins.patient.result import SCALES, Point, Quantity

_DAY_S, _CAPTION_PX, _AXIS_PX, _LANE_PX, _NEAR_PX = 86_400, 130, 16, 15, 14
_COLOURS = {"followed": theme.HAND, "other": theme.MUTED, "healthy": "#3fbf8a"}


class TrendPlot(Plot):
    """One `Chart`, with its caption at the left."""

    #: A `Point` was clicked.
    chosen = Signal(object)
    #: A `Point`, and where on the screen its menu is wanted.
    menu_wanted = Signal(object, QPoint)
    #: The caption of this quantity was clicked.
    caption_clicked = Signal(str)

    def __init__(self) -> None:
        super().__init__(dates=True)
        self.chart: Chart | None = None
        self._names_treatments = False
        self._near: Point | None = None
        self.setAntialiasing(True)
        self.getAxis("left").setWidth(28)
        font = self.font()
        font.setPixelSize(10)
        for side in ("left", "bottom"):
            self.getAxis(side).setTickFont(font)
            self.getAxis(side).setPen(theme.DISABLED, width=0)
        self.showGrid(x=True, y=True, alpha=0.3)
        self.setMinimumSize(300, 44)
        self.clicked.connect(lambda x, y: self._emit(self.position_of(x, y), self.chosen.emit))

    def show_chart(self, chart: Chart, has_axis: bool, names_treatments: bool) -> None:
        self.chart, self._names_treatments, self._near = chart, names_treatments, None
        self.getPlotItem().layout.setContentsMargins(_CAPTION_PX, _LANE_PX if names_treatments else 3, 8, 2)
        ticks = None if chart.is_dated else {day * _DAY_S: name for day, name in chart.year_ticks.items()}
        self.start((chart.days[0] * _DAY_S, chart.days[1] * _DAY_S), chart.limits, ticks)
        self.getAxis("left").setTicks([[(tick, f"{tick:g}".replace("-", "−")) for tick in chart.ticks]])
        self.getAxis("bottom").setStyle(showValues=has_axis)
        self.getAxis("bottom").setHeight(_AXIS_PX if has_axis else 1)
        self.setAccessibleName(" ".join([SCALES[chart.quantity].title, *chart.caption]))
        for day in chart.treatments:
            self.rule(day * _DAY_S, theme.DOUBT, dashed=True)
        for role, days, y, top, symbol in chart.shapes():
            colour, x = _COLOURS[role], days * _DAY_S
            if symbol:
                look = {"pen": pg.mkPen(theme.MUTED), "brush": pg.mkBrush(theme.MUTED if symbol == "x" else None)}
                if role == "followed":
                    look = {"pen": pg.mkPen(theme.CANVAS, width=0.5), "brush": pg.mkBrush(theme.TEXT)}
                self.add(pg.ScatterPlotItem(x, y, symbol=symbol, size=6.5, antialias=True, **look))
            elif top is None:
                self.line(x, y, colour)
            else:
                self.band(x, y, top, colour + "50")

    def place_of(self, point: Point) -> QPointF:
        assert self.chart
        return self.position_of(point.visit.day * _DAY_S, float(np.clip(point.value, *self.chart.limits)))

    def _nearest(self, position: QPointF) -> Point | None:
        """Of those within reach along the date axis."""
        gaps = {point: self.place_of(point) - position for point in (self.chart.points if self.chart else ())}
        near = (point for point, gap in gaps.items() if abs(gap.x()) < _NEAR_PX and position.x() > _CAPTION_PX)
        return min(near, key=lambda point: 4 * abs(gaps[point].x()) + abs(gaps[point].y()), default=None)

    def _emit(self, position: QPointF, emit: Callable[[Point], object]) -> None:
        if point := self._nearest(position):
            emit(point)

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        super().mouseMoveEvent(event)
        self._near = self._nearest(event.position())
        is_on_caption = event.position().x() < _CAPTION_PX
        self.setToolTip("Click to show this chart alone, or all again" if is_on_caption else "")
        self.viewport().setCursor(
            Qt.CursorShape.PointingHandCursor if self._near or is_on_caption else Qt.CursorShape.ArrowCursor
        )

    def mouseReleaseEvent(self, event: QMouseEvent) -> None:
        if event.button() == Qt.MouseButton.LeftButton:
            super().mouseReleaseEvent(event)
            if self.chart and event.position().x() < _CAPTION_PX:
                self.caption_clicked.emit(self.chart.quantity)

    def mousePressEvent(self, event: QMouseEvent) -> None:
        if event.button() == Qt.MouseButton.LeftButton:
            super().mousePressEvent(event)

    def contextMenuEvent(self, event: QContextMenuEvent) -> None:
        self._emit(QPointF(event.pos()), lambda point: self.menu_wanted.emit(point, event.globalPos()))

    @property
    def reading(self) -> str:
        return self.chart.describe(self._near) if self.chart and self._near and self._hovered is not None else ""

    def drawForeground(self, painter: QPainter, exposed: QRectF) -> None:
        if chart := self.chart:
            area, font = self.getViewBox().sceneBoundingRect(), self.font()
            painter.fillRect(QRectF(0, 0, self.width(), 1), QColor(theme.RAISED))
            self._draw_caption(painter, chart)
            font.setPixelSize(11)
            painter.setFont(font)
            y = area.bottom() - 9 if chart.is_high else area.top() + 8
            if words := self.reading:
                assert self._near
                place = self.place_of(self._near)
                painter.setPen(marks.pen(theme.TEXT, 1.5))
                painter.setRenderHint(QPainter.RenderHint.Antialiasing)
                painter.drawEllipse(place, 6, 6)
                marks.text(painter, place.x(), y, words, (place.x() - area.left()) / area.width())
            if self._names_treatments:
                self._draw_treatments(painter, chart, area)

    def _draw_caption(self, painter: QPainter, chart: Chart) -> None:
        last, *rest = chart.caption
        lines = [(SHORT_NAMES[chart.quantity], theme.MUTED, 11)]
        lines += [(words, theme.MUTED if n else theme.TEXT, 10 if n else 13) for n, words in enumerate(rest) if words]
        font, y = self.font(), 2
        for number, (words, colour, size) in enumerate(lines):
            font.setPixelSize(size)
            font.setBold(not number or size > 11)
            painter.setFont(font)
            painter.setPen(QColor(colour))
            box = QRectF(8, y, _CAPTION_PX, size + 3)
            if box.bottom() <= self.height() + 3:
                painter.drawText(box, Qt.TextFlag.TextDontClip, words)
            if not number:
                painter.setPen(QColor(theme.TEXT))
                painter.drawText(box.adjusted(painter.fontMetrics().horizontalAdvance(words) + 6, 0, 0, 0), last)
            y += size + 3

    def _draw_treatments(self, painter: QPainter, chart: Chart, area: QRectF) -> None:
        def x_of(day: float) -> float:
            return self.position_of(day * _DAY_S, 0).x()

        metrics = painter.fontMetrics()
        painter.setPen(QColor(theme.DOUBT))
        for x, room, name in chart.treatment_places(x_of, area.right(), metrics.horizontalAdvance):
            if x >= area.left():
                name = metrics.elidedText(name, Qt.TextElideMode.ElideRight, int(room))
                painter.drawText(QPointF(x, area.top() - 3), name)


class Trends(QWidget):
    """`plots` holds those that are shown. Zooming one zooms all that share its axis."""

    chosen = Signal(object)
    menu_wanted = Signal(object, QPoint)
    caption_clicked = Signal(str)

    def __init__(self) -> None:
        super().__init__()
        self.plots: dict[Quantity, TrendPlot] = {}
        self._spare: list[TrendPlot] = []
        self._column = column(spacing=0)
        self.setLayout(self._column)

    def show_charts(self, charts: list[Chart], has_treatments: bool) -> None:
        while len(self._spare) < len(charts):
            self._spare.append(plot := TrendPlot())
            plot.chosen.connect(self.chosen)
            plot.menu_wanted.connect(self.menu_wanted)
            plot.caption_clicked.connect(self.caption_clicked)
            plot.getViewBox().sigXRangeChanged.connect(self._zoom_all)
            self._column.addWidget(plot)
        self.plots = {}
        last_dated = next((chart for chart in reversed(charts) if chart.is_dated), None)
        for number, plot in enumerate(self._spare):
            plot.setVisible(number < len(charts))
            plot.chart = None
        for number, (plot, chart) in enumerate(zip(self._spare, charts, strict=False)):
            has_axis = chart is last_dated or not chart.is_dated
            names_treatments = has_treatments and chart is last_dated
            plot.show_chart(chart, has_axis, names_treatments)
            self._column.setStretch(
                number, (40 if chart.quantity == "iop" else 64) + _AXIS_PX * has_axis + _LANE_PX * names_treatments
            )
        self.plots = {chart.quantity: plot for plot, chart in zip(self._spare, charts, strict=False)}

    def _zoom_all(self, box: pg.ViewBox, shown: tuple[float, float]) -> None:
        dated = [plot.getViewBox() for plot in self.plots.values() if plot.chart and plot.chart.is_dated]
        for other in dated if box in dated else ():
            if not np.allclose(other.viewRange()[0], shown, rtol=0, atol=1):
                other.setXRange(*shown, padding=0)
