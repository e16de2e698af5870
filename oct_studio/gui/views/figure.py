"""A matplotlib drawing that fills a widget. It is drawn on a thread, so the window never waits for it."""

import threading
from functools import partial
from typing import Any

import numpy as np
from PySide6.QtCore import QRectF, Qt, QTimer, Signal
from PySide6.QtGui import QColor, QImage, QMouseEvent, QPainter, QPaintEvent, QResizeEvent
from PySide6.QtWidgets import QWidget

from oct_studio.core.errors import UserError, plain
from oct_studio.figures.style import SCREEN, Drawing
from oct_studio.gui.background import Latest
from oct_studio.gui.views import marks

#: Matplotlib's settings are global.
_ONE_AT_A_TIME = threading.Lock()
_DPI = 96


def _render(draw: Drawing, width: int, height: int, ratio: float) -> tuple[Any, QImage]:
    with _ONE_AT_A_TIME, SCREEN.applied():
        from matplotlib.backends.backend_agg import FigureCanvasAgg
        from matplotlib.figure import Figure

        figure = Figure((width / _DPI, height / _DPI), dpi=_DPI * ratio)
        canvas = FigureCanvasAgg(figure)
        draw(figure, SCREEN)
        canvas.draw()
    pixels = np.asarray(canvas.buffer_rgba())
    return figure, QImage(pixels.data, pixels.shape[1], pixels.shape[0], QImage.Format.Format_RGBX8888).copy()


class FigureView(QWidget):
    """A drawing must read nothing that an edit could change while it runs. A `UserError` shows as a notice."""

    #: The label of the axes that were clicked, the place in their data coordinates, and the mouse button.
    clicked = Signal(str, float, float, Qt.MouseButton)

    def __init__(self) -> None:
        super().__init__()
        self.figure: Any = None
        self.notice = ""
        self._draw: Drawing | None = None
        self._image = QImage()
        self._work = Latest(self)
        self._timer = QTimer(self, singleShot=True)
        self._timer.timeout.connect(self._start)
        self.setMinimumSize(160, 120)

    @property
    def is_current(self) -> bool:
        return not (self._work.busy or self._timer.isActive())

    def show_drawing(self, draw: Drawing) -> None:
        self._draw = draw
        self._work.drop()
        self._timer.start(0)

    def show_notice(self, words: str) -> None:
        self._draw, self.figure, self.notice = None, None, words
        self._work.drop()
        self.update()

    def _start(self) -> None:
        if self._draw and self.window().isVisible():  # A closed window has let its threads end.
            work = partial(_render, self._draw, self.width(), self.height(), self.devicePixelRatioF())
            self._work.ask(work, self._rendered)

    def _rendered(self, outcome: Any) -> None:
        if isinstance(outcome, Exception):
            self.show_notice(plain(outcome))
            if not isinstance(outcome, UserError):
                raise outcome
        else:
            (self.figure, self._image), self.notice = outcome, ""
            self.update()

    def paintEvent(self, event: QPaintEvent) -> None:
        with QPainter(self) as painter:
            painter.fillRect(self.rect(), QColor(SCREEN.background))
            if self.figure is None:
                marks.notice(painter, QRectF(self.rect()), self.notice)
            else:
                painter.drawImage(self.rect(), self._image)

    def resizeEvent(self, event: QResizeEvent) -> None:
        self._timer.start(60)

    def mousePressEvent(self, event: QMouseEvent) -> None:
        if self.figure is not None:
            shares = event.position().x() / self.width(), 1 - event.position().y() / self.height()
            point = self.figure.transFigure.transform(shares)
            if axes := next((axes for axes in reversed(self.figure.axes) if axes.contains_point(point)), None):
                x, y = axes.transData.inverted().transform(point).tolist()
                self.clicked.emit(axes.get_label(), x, y, event.button())
