"""Draw a protocol's boundaries, regions and points over a B-scan."""

from collections.abc import Iterable

import numpy as np
from PySide6.QtCore import QPointF, QRectF
from PySide6.QtGui import QColor, QImage, QPainter, QPolygonF, QTransform

from oct_studio.core.extras import Mark, Marks
from oct_studio.core.protocol import Label
from oct_studio.gui import theme
from oct_studio.gui.views import marks
from oct_studio.measure.grading.sizes import places_of

_REGION_ALPHA = 130


def draw(painter: QPainter, to_screen: QTransform, own: Marks, labels: Iterable[Label], tint: str = "") -> None:
    """With a `tint`, they are someone else's or a preview: lines are dashed, and regions only edged."""
    dirty = to_screen.inverted()[0].mapRect(painter.clipBoundingRect()).toAlignedRect().adjusted(-2, -2, 2, 2)
    rows, columns = slice(max(dirty.top(), 0), dirty.bottom() + 1), slice(max(dirty.left(), 0), dirty.right() + 1)
    painter.save()
    painter.setRenderHint(QPainter.RenderHint.Antialiasing)
    painter.setRenderHint(QPainter.RenderHint.SmoothPixmapTransform, False)
    for label in labels:
        if (mark := own.get(label.key)) is None:
            continue
        colour = tint or label.colour
        if label.kind == "boundary":
            x = np.arange(len(mark.values)) + 0.5
            part = np.s_[:] if tint else columns  # Dashes must not start anew in each part that is repainted.
            marks.stroke(painter, to_screen.map(marks.polyline(x[part], mark.values[part])), colour, dashed=bool(tint))
        elif label.kind == "point":
            painter.setPen(marks.pen(tint or theme.CANVAS, 1.5))
            painter.setBrush(QColor(0, 0, 0, 0) if tint else QColor(colour))
            for x, y in mark.values.tolist():
                painter.drawEllipse(to_screen.map(QPointF(x, y)), *[6 if tint else 4] * 2)
        elif tint:
            painter.setPen(marks.pen(tint, 1.5))
            painter.drawPoints(to_screen.map(QPolygonF([QPointF(x, y) for x, y in places_of(mark, label).tolist()])))
        else:
            _fill(painter, to_screen, mark, colour, rows, columns)
    painter.restore()


def _fill(painter: QPainter, to_screen: QTransform, mark: Mark, colour: str, rows: slice, columns: slice) -> None:
    """Only the part that is being repainted, which keeps the brush quick."""
    top, left = max(rows.start, mark.corner[0]), max(columns.start, mark.corner[1])
    down, across = (
        slice(start - corner, max(stop - corner, 0))
        for start, stop, corner in zip((top, left), (rows.stop, columns.stop), mark.corner, strict=True)
    )
    if (part := np.ascontiguousarray(mark.values[down, across]).view(np.uint8)).size:
        image = QImage(part.data, part.shape[1], part.shape[0], part.shape[1], QImage.Format.Format_Indexed8)
        image.setColorTable([0, _REGION_ALPHA << 24 | int(colour[1:], 16)])
        painter.drawImage(to_screen.mapRect(QRectF(left, top, part.shape[1], part.shape[0])), image)
