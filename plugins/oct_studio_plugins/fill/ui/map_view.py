"""One of the page's three maps."""

from dataclasses import dataclass

import numpy as np
from PySide6.QtCore import QEvent, QPointF, QRectF, Qt, Signal
from PySide6.QtGui import QBrush, QColor, QImage, QMouseEvent, QPainter

from oct_studio.core.geometry import Point
from oct_studio.gui import theme
from oct_studio.gui.colormaps import colour_map
from oct_studio.gui.views import marks
from oct_studio.gui.views.canvas import Canvas, as_argb, as_image


@dataclass(frozen=True, eq=False)
class MapPicture:
    """ARGB pixels, with what lies over them. `scale` is a colour map's name, and the text at its top."""

    title: str
    argb: np.ndarray
    scale: tuple[str, str] | None = None
    key: tuple[tuple[str, str], ...] = ()
    hatched: np.ndarray | None = None
    circle: np.ndarray | None = None


def coloured(shares: np.ndarray, name: str) -> np.ndarray:
    """ARGB for values from 0 to 1. NaN is clear."""
    table = as_argb(colour_map(name))
    return np.where(np.isnan(shares), np.uint32(0), table[(255 * np.nan_to_num(shares).clip(0, 1)).astype(np.uint8)])


class MapView(Canvas):
    """Works in the map's pixels. The left button paints."""

    margins = (4, 26, 4, 26)
    #: From one point to the next, while the button is down; and when it is let go.
    dragged = Signal(object, object)
    dropped = Signal()
    hovered = Signal(object)

    def __init__(self) -> None:
        super().__init__()
        self.picture: MapPicture | None = None
        self.notice = ""
        self.sides: tuple[str, ...] = ("",) * 4
        #: The brush's centre, and its radii.
        self.brush: tuple[Point, Point] | None = None
        self._last: Point | None = None

    def show_picture(self, picture: MapPicture | None, notice: str = "") -> None:
        self.picture, self.notice = picture, notice
        self.redraw()

    def draw_picture(self, painter: QPainter) -> None:
        if (picture := self.picture) is None:
            marks.notice(painter, QRectF(self.rect()), self.notice)
            return
        left, top, right, bottom = self.margins
        shown = self.to_screen.mapRect(self.bounds).intersected(
            QRectF(self.rect()).adjusted(left, top, -right, -bottom)
        )
        painter.save()
        painter.setClipRect(shown)
        painter.fillRect(shown, QColor(theme.RAISED))
        self.draw_image(painter, picture.argb, self.bounds)
        if picture.hatched is not None:
            painter.drawImage(0, 0, self._hatching(picture.hatched))
        if picture.circle is not None:
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            painter.strokePath(self.to_screen.map(marks.polyline(*picture.circle.T)), marks.pen("#ffffff", dashed=True))
        middle, reach = shown.center(), QPointF(shown.width() / 2 - 11, shown.height() / 2 - 12)
        for name, (x, y) in zip(self.sides, ((-1, 0), (1, 0), (0, -1), (0, 1)), strict=True):
            marks.text(painter, middle.x() + x * reach.x(), middle.y() + y * reach.y(), name, 0.5)
        painter.restore()
        marks.text(painter, shown.left() - 4, shown.top() - 12, picture.title)
        self._draw_key(painter, picture, shown.adjusted(0, shown.height() + 9, 0, 17))

    def _hatching(self, mask: np.ndarray) -> QImage:
        """Stripes of one width on the screen, whatever the zoom."""
        layer = QImage(self.size(), QImage.Format.Format_ARGB32_Premultiplied)
        layer.fill(0)
        opaque = mask * np.uint32(0xFF000000)
        with QPainter(layer) as painter:
            painter.drawImage(self.to_screen.mapRect(self.bounds), as_image(opaque))
            painter.setCompositionMode(QPainter.CompositionMode.CompositionMode_SourceIn)
            # A dark line beside a light one shows on every colour.
            stripes = np.array([0xC0000000, 0x70707070, 0, 0, 0, 0, 0], np.uint32)[np.add(*np.indices((7, 7))) % 7]
            painter.fillRect(layer.rect(), QBrush(as_image(stripes).copy()))
        return layer

    def _draw_key(self, painter: QPainter, picture: MapPicture, strip: QRectF) -> None:
        x, y = strip.left(), strip.center().y()
        if picture.scale:
            name, top = picture.scale
            colours = coloured(np.linspace(0, 1, 256)[None], name)
            painter.drawImage(
                strip.adjusted(14, 0, -8 - painter.fontMetrics().horizontalAdvance(top), 0), as_image(colours)
            )
            marks.text(painter, x - 4, y, "0", 0, theme.MUTED)
            marks.text(painter, strip.right() + 4, y, top, 1, theme.MUTED)
        for words, colour in picture.key:
            painter.fillRect(QRectF(x, strip.top(), 8, 8), QColor(colour))
            marks.text(painter, x + 8, y, words, 0, theme.MUTED)
            x += 20 + painter.fontMetrics().horizontalAdvance(words)

    def draw_marks(self, painter: QPainter) -> None:
        if self.brush and self.picture:
            centre, (across, down) = self.brush
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            painter.setPen(marks.pen("#ffffff"))
            painter.drawEllipse(
                self.to_screen.map(QPointF(*centre)), across * self.to_screen.m11(), down * self.to_screen.m22()
            )

    def mousePressEvent(self, event: QMouseEvent) -> None:
        super().mousePressEvent(event)
        if event.button() == Qt.MouseButton.LeftButton and self.picture:
            self._last = self.at(event.position())
            self.dragged.emit(self._last, self._last)

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        super().mouseMoveEvent(event)
        point = self.at(event.position())
        self.hovered.emit(point)
        if self._last:
            self.dragged.emit(self._last, point)
            self._last = point

    def mouseReleaseEvent(self, event: QMouseEvent) -> None:
        if event.button() == Qt.MouseButton.LeftButton and self._last:
            self._last = None
            self.dropped.emit()

    def leaveEvent(self, event: QEvent) -> None:
        super().leaveEvent(event)
        self.hovered.emit(None)
