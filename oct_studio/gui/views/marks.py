"""Text, scale bars and orientation marks that the views draw over their pictures."""

import math

import numpy as np
from PySide6.QtCore import QLineF, QPointF, QRectF, Qt
from PySide6.QtGui import QColor, QGuiApplication, QImage, QPainter, QPainterPath, QPen, QPolygonF
from shiboken6 import VoidPtr

from oct_studio.core.geometry import Geometry, angles_deg, from_temporal
from oct_studio.gui import theme
from oct_studio.gui.colormaps import ColourScale

_COMPASS = ("T", "TS", "S", "NS", "N", "NI", "I", "TI")


def _density() -> float:
    return QGuiApplication.primaryScreen().devicePixelRatio()


def pen(colour: str, width: float = 1, alpha: int = 255, dashed: bool = False) -> QPen:
    """Of the same width on every screen, at any zoom."""
    tint = QColor(colour)
    tint.setAlpha(alpha)
    made = QPen(tint, width * _density(), Qt.PenStyle.DashLine if dashed else Qt.PenStyle.SolidLine)
    made.setCosmetic(True)
    return made


def stroke(painter: QPainter, path: QPainterPath, colour: str, dashed: bool = False) -> None:
    """A long path that runs across the screen, two pixels wide and edged in black so that it shows on any tissue.

    Hairlines side by side are many times faster than one wide line.
    """
    density = _density()
    count = round(2 * density)
    shifts = (np.arange(count + 2) - (count + 1) / 2).tolist()
    edge, line = pen(theme.CANVAS, 1 / density, 200, dashed), pen(colour, 1 / density, dashed=dashed)
    for hairline, some in ((edge, (shifts[0], shifts[-1])), (line, shifts[1:-1])):
        for shift in some:
            painter.strokePath(path.translated(0, shift / density), hairline)


def polyline(x: np.ndarray, y: np.ndarray) -> QPainterPath:
    """Broken wherever a value is NaN."""
    path, points = QPainterPath(), np.stack([x, y], axis=-1).astype(float)
    for start, stop in np.flatnonzero(np.diff(np.isfinite(x + y), prepend=False, append=False)).reshape(-1, 2).tolist():
        run = QPolygonF()
        run.resize(stop - start)
        # Written straight into Qt's memory: a QPointF for each point would cost the frame.
        np.frombuffer(VoidPtr(run.data(), points[start:stop].nbytes, True))[:] = points[start:stop].ravel()  # type: ignore[call-overload,call-arg,arg-type]
        path.addPolygon(run)
    return path


def arrow(painter: QPainter, start: QPointF, tip: QPointF, colour: str) -> None:
    """Edged in black, so that it shows on any tissue."""
    lines = [QLineF(start, tip)]
    for turn_deg in (-25, 25):
        lines.append(QLineF.fromPolar(min(8, lines[0].length()), lines[0].angle() + 180 + turn_deg).translated(tip))
    for one in (pen(theme.CANVAS, 4, 200), pen(colour, 2)):
        painter.setPen(one)
        painter.drawLines(lines)


def text(painter: QPainter, x: float, y: float, words: str, anchor: float = 0, colour: str = theme.TEXT) -> None:
    """Words on a dark plate, centred on `y`. `anchor` is 0 where `x` is their left end and 1 at the right."""
    if words:
        width = painter.fontMetrics().horizontalAdvance(words) + 8
        plate = QRectF(round(x - anchor * width), round(y - 9), width, 18)
        painter.fillRect(plate, QColor(7, 9, 12, 170))
        painter.setPen(QColor(colour))
        painter.drawText(plate, Qt.AlignmentFlag.AlignCenter, words)


def notice(painter: QPainter, area: QRectF, words: str) -> None:
    """Why a view is empty."""
    painter.setPen(QColor(theme.MUTED))
    painter.drawText(area.adjusted(16, 0, -16, 0), Qt.AlignmentFlag.AlignCenter | Qt.TextFlag.TextWordWrap, words)


def length_text(um: float) -> str:
    return f"{um / 1000:.3g} mm" if um >= 1000 else f"{um:.3g} µm"


def scale_bars(
    painter: QPainter, corner: QPointF, across_um: float | None, down_um: float | None = None, most_px: float = 70
) -> None:
    """Bars of round lengths from a lower left corner, given the µm per screen pixel along each axis."""
    for um_per_pixel, dx, dy in ((across_um, 1, 0), (down_um, 0, -1)):
        if um_per_pixel:
            power = 10 ** math.floor(math.log10(most_px * um_per_pixel))
            um = max(step * power for step in (0.5, 1, 2, 5) if step * power <= most_px * um_per_pixel)
            end = corner + QPointF(dx, dy) * (um / um_per_pixel)
            for one in (pen(theme.CANVAS, 4, 170), pen(theme.TEXT, 2)):
                painter.setPen(one)
                painter.drawLine(QLineF(corner, end))
            is_beside = dx and down_um
            x, y = (end.x() + 4, end.y()) if is_beside else (corner.x() - 4, end.y() - 12)
            text(painter, x, y, length_text(um))


def colour_bar(painter: QPainter, bar: QRectF, scale: ColourScale) -> None:
    """An upright bar, with its ticks on the right."""
    colours = np.ascontiguousarray(scale.colours[::-1])
    painter.setRenderHint(QPainter.RenderHint.SmoothPixmapTransform, False)
    painter.drawImage(bar, QImage(colours.data, 1, len(colours), 3, QImage.Format.Format_RGB888))
    for share, words in scale.ticks.items():
        text(painter, bar.right(), bar.bottom() - share * bar.height(), words)


def compass(direction: np.ndarray, eye: str | None, knows_superior: bool, knows_temporal: bool) -> str:
    """What a direction on the fundus is called, such as `TS`, leaving out what is not known."""
    name = _COMPASS[round(float(from_temporal(angles_deg(direction), eye)) / 45) % 8]
    return "".join(letter for letter in name if (knows_superior if letter in "SI" else knows_temporal))


def scan_compass(direction: np.ndarray, geometry: Geometry, eye: str | None) -> str:
    return compass(direction, eye, geometry.knows_superior(eye), geometry.knows_temporal(eye))
