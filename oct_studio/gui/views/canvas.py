"""A picture that can be panned and zoomed.

The picture is drawn once into a pixmap, and cursors and marks go on top at each repaint. A brush move redraws
only its own rectangle, which a graphics scene, repainting every item, cannot do within the frame budget.
"""

import numpy as np
from PySide6.QtCore import QEvent, QPointF, QRect, QRectF, Qt
from PySide6.QtGui import (
    QColor,
    QImage,
    QMouseEvent,
    QPainter,
    QPaintEvent,
    QPixmap,
    QRegion,
    QResizeEvent,
    QStatusTipEvent,
    QTransform,
    QWheelEvent,
)
from PySide6.QtWidgets import QApplication, QWidget

from oct_studio.core.geometry import Point
from oct_studio.gui import theme

_MAX_ZOOM = 60.0


def as_image(pixels: np.ndarray) -> QImage:
    """A view of contiguous uint8 grey or uint32 ARGB pixels. The array must outlive it."""
    form = QImage.Format.Format_Grayscale8 if pixels.dtype == np.uint8 else QImage.Format.Format_ARGB32_Premultiplied
    return QImage(pixels.data, pixels.shape[1], pixels.shape[0], pixels.strides[0], form)


def as_argb(rgb: np.ndarray) -> np.ndarray:
    """Colours `(..., 3)` as opaque uint32."""
    channels = rgb.astype(np.uint32)
    return 0xFF000000 | channels[..., 0] << 16 | channels[..., 1] << 8 | channels[..., 2]


class Canvas(QWidget):
    """Subclasses draw in the coordinates of `bounds`. `aspect` is a unit's height over its width; None fills."""

    margins = (0, 0, 0, 0)

    def __init__(self) -> None:
        super().__init__()
        self.bounds = QRectF(0, 0, 1, 1)
        self.aspect: float | None = None
        self.zoom = 1.0
        self.to_screen = QTransform()
        self._centre = self.bounds.center()
        self._backdrop = QPixmap()
        self._stale = QRegion()
        self._panned_from: QPointF | None = None
        self.setMouseTracking(True)
        self.setAttribute(Qt.WidgetAttribute.WA_OpaquePaintEvent)
        self.setMinimumSize(120, 120)

    def draw_picture(self, painter: QPainter) -> None:
        """What changes only at `redraw`. The painter works in screen coordinates."""

    def draw_marks(self, painter: QPainter) -> None:
        """What follows the cursor."""

    def set_frame(self, bounds: QRectF, aspect: float | None) -> None:
        if bounds != self.bounds:
            self.bounds, self.zoom, self._centre = bounds, 1.0, bounds.center()
        self.aspect = aspect
        self._place()

    def fit(self) -> None:
        self.zoom, self._centre = 1.0, self.bounds.center()
        self._place()

    def zoom_by(self, factor: float, about: QPointF | None = None) -> None:
        about = QRectF(self.rect()).center() if about is None else about
        fixed = QPointF(*self.at(about))
        self.zoom = min(max(self.zoom * factor, 1.0), _MAX_ZOOM)
        self._place()
        self.pan_by(about - self.to_screen.map(fixed))

    def pan_by(self, shift: QPointF) -> None:
        self._centre -= QPointF(shift.x() / self.to_screen.m11(), shift.y() / self.to_screen.m22())
        self._place()

    def at(self, position: QPointF) -> Point:
        """The picture's coordinates under a point of the widget."""
        point = self.to_screen.inverted()[0].map(position)
        return point.x(), point.y()

    def _place(self) -> None:
        left, top, right, bottom = self.margins
        area = QRectF(self.rect()).adjusted(left, top, -right, -bottom)
        x_scale, y_scale = (max(area.width(), 1) / self.bounds.width(), max(area.height(), 1) / self.bounds.height())
        if self.aspect:
            x_scale = min(x_scale, y_scale / self.aspect)
            y_scale = x_scale * self.aspect
        x_scale, y_scale = x_scale * self.zoom, y_scale * self.zoom
        middle = self.bounds.center()
        x_slack = max(self.bounds.width() - area.width() / x_scale, 0) / 2
        y_slack = max(self.bounds.height() - area.height() / y_scale, 0) / 2
        x = min(max(self._centre.x(), middle.x() - x_slack), middle.x() + x_slack)
        y = min(max(self._centre.y(), middle.y() - y_slack), middle.y() + y_slack)
        self._centre = QPointF(x, y)
        self.to_screen = QTransform(
            x_scale, 0, 0, y_scale, area.center().x() - x * x_scale, area.center().y() - y * y_scale
        )
        self.redraw()

    def redraw(self, part: QRect | None = None) -> None:
        self._stale += self.rect() if part is None else part
        self.update(self._stale)

    def draw_image(self, painter: QPainter, pixels: np.ndarray, where: QRectF) -> None:
        """Smooth, until the pixels are large enough to be edited one by one."""
        target = self.to_screen.mapRect(where)
        enlarged = min(target.width() / pixels.shape[1], target.height() / pixels.shape[0])
        painter.setRenderHint(QPainter.RenderHint.SmoothPixmapTransform, enlarged < 4)
        painter.drawImage(target, as_image(pixels))

    def paintEvent(self, event: QPaintEvent) -> None:
        ratio = self.devicePixelRatioF()
        if self._backdrop.size() != self.size() * ratio:
            self._backdrop = QPixmap(self.size() * ratio)
            self._backdrop.setDevicePixelRatio(ratio)
            self._stale = QRegion(self.rect())
        if not self._stale.isEmpty():
            with QPainter(self._backdrop) as painter:
                painter.setClipRect(self._stale.boundingRect())
                self._stale = QRegion()
                painter.fillRect(self.rect(), QColor(theme.CANVAS))
                painter.setFont(self.font())
                self.draw_picture(painter)
        with QPainter(self) as painter:
            painter.drawPixmap(0, 0, self._backdrop)
            self.draw_marks(painter)

    def resizeEvent(self, event: QResizeEvent) -> None:
        self._place()

    def wheelEvent(self, event: QWheelEvent) -> None:
        self.zoom_by(1.25 ** (event.angleDelta().y() / 120), event.position())

    def mousePressEvent(self, event: QMouseEvent) -> None:
        if event.button() == Qt.MouseButton.MiddleButton:
            self._panned_from = event.position()

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        if self._panned_from is not None and event.buttons() & Qt.MouseButton.MiddleButton:
            self.pan_by(event.position() - self._panned_from)
            self._panned_from = event.position()

    def leaveEvent(self, event: QEvent) -> None:
        QApplication.sendEvent(self, QStatusTipEvent(""))
