"""A visit's pictures as Qt draws them."""

import numpy as np
from PySide6.QtCore import QRectF
from PySide6.QtGui import QImage, QPainter

from oct_studio.gui.colormaps import colour_map
from oct_studio.gui.views import marks
from oct_studio.gui.views.canvas import as_argb, as_image
from oct_studio.measure.progression.scan_summary import ScanSummary
from oct_studio_plugins.change.pictures import FULL_THICKNESS_UM

_COLOURS = as_argb(colour_map())


def thickness_image(visit: ScanSummary) -> QImage:
    """Clear where nothing was measured."""
    levels = (np.nan_to_num(visit.thickness_um) * 255 / FULL_THICKNESS_UM).clip(0, 255).astype(np.uint8)
    pixels = _COLOURS[levels] * np.isfinite(visit.thickness_um)
    return as_image(pixels).copy()


def fundus_image(fundus: np.ndarray) -> QImage:
    low, high = np.nanpercentile(fundus, (1, 99))
    pixels = np.ascontiguousarray(np.nan_to_num(255 * (fundus - low) / max(high - low, 1e-6)).clip(0, 255), np.uint8)
    return as_image(pixels).copy()


def draw_profile(painter: QPainter, area: QRectF, visit: ScanSummary, colour: str, turn_deg: float = 0) -> None:
    """A circle's thickness, moved round by `turn_deg`."""
    values = np.roll(visit.thickness_um[0], round(turn_deg)).clip(0, FULL_THICKNESS_UM) / FULL_THICKNESS_UM
    painter.setPen(marks.pen(colour, 1.3))
    painter.drawPath(
        marks.polyline(np.linspace(area.left(), area.right(), len(values)), area.bottom() - values * area.height())
    )
