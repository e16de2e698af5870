"""The strip of visits: each with its map, its quality, and a tick that leaves it in or out."""

import html

from PySide6.QtCore import QRectF, QSize, Qt, Signal
from PySide6.QtGui import QColor, QIcon, QPainter, QPixmap
from PySide6.QtWidgets import QListWidget, QListWidgetItem

from oct_studio.gui import theme
from oct_studio.measure.progression.scan_summary import ScanSummary
from oct_studio.measure.progression.series import BY_USER, OTHER_EYE
from oct_studio.measure.progression.structure import LayerChange
from oct_studio_plugins.change.ui.images import draw_profile, thickness_image

_SIDE = 34
_LOOK = f"""
QListWidget {{ font-size: 11px; }}
QListWidget::item {{ padding: 3px 1px; }}
QListWidget::indicator {{ width: 10px; height: 10px; border: 1px solid {theme.MUTED}; border-radius: 3px; }}
QListWidget::indicator:checked {{ background: {theme.ACCENT}; border-color: {theme.ACCENT}; }}
"""


class Strip(QListWidget):
    #: A visit, and whether it is now wanted.
    ticked = Signal(object, bool)

    def __init__(self) -> None:
        super().__init__()
        self._visits: list[ScanSummary] = []
        self.setFlow(QListWidget.Flow.LeftToRight)
        self.setIconSize(QSize(_SIDE, _SIDE))
        self.setStyleSheet(_LOOK)
        self.setVerticalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.setHorizontalScrollMode(QListWidget.ScrollMode.ScrollPerPixel)
        self.setFixedHeight(_SIDE + 34)
        self.setFocusPolicy(Qt.FocusPolicy.TabFocus)
        self.setAccessibleName("Visits")
        self.itemChanged.connect(
            lambda item: self.ticked.emit(self._visits[self.row(item)], item.checkState() == Qt.CheckState.Checked)
        )

    @property
    def chosen(self) -> ScanSummary | None:
        return self._visits[self.currentRow()] if self.currentRow() >= 0 else None

    def show_layer(self, layer: LayerChange) -> None:
        """The chosen visit stays chosen. At first it is the last."""
        series = layer.series
        keys = [visit.key for visit in series.visits]
        key = self.chosen.key if self.chosen and self.chosen.key in keys else (series.used or series.visits)[-1].key
        self.blockSignals(True)
        self.clear()
        self._visits = series.visits
        for visit in series.visits:
            reason = series.left_out.get(visit)
            by, quality = series.aligned_by.get(visit), layer.quality(visit)
            state = reason or ("Baseline" if visit is series.baseline else "By hand" if by == "hand" else "Aligned")
            item = QListWidgetItem(_icon(visit, bool(reason)), f"{visit.date}\nQuality {quality:.0%}\n{state}", self)
            item.setCheckState(Qt.CheckState.Unchecked if reason else Qt.CheckState.Checked)
            if reason:
                item.setForeground(QColor(theme.WARNING))
            if reason not in (None, BY_USER, OTHER_EYE):
                item.setFlags(item.flags() & ~Qt.ItemFlag.ItemIsUserCheckable)
            lines = [visit.name, visit.details.device or "", visit.problem]
            lines.append(f"{quality:.0%} of it was measured and is free of artifacts")
            lines.append("" if by in (None, "baseline") else f"Aligned by {by}")
            lines.append("If you know that it is this eye, tick it." if reason == OTHER_EYE else "")
            item.setToolTip("".join(f"<p>{html.escape(line)}</p>" for line in lines if line))
        self.setCurrentRow(keys.index(key))
        self.blockSignals(False)


def _icon(visit: ScanSummary, dimmed: bool) -> QIcon:
    pixmap = QPixmap(2 * _SIDE, 2 * _SIDE)
    pixmap.fill(QColor(theme.CANVAS))
    with QPainter(pixmap) as painter:
        painter.setRenderHints(QPainter.RenderHint.SmoothPixmapTransform | QPainter.RenderHint.Antialiasing)
        painter.setOpacity(0.35 if dimmed else 1)
        if not visit.is_map:
            draw_profile(painter, QRectF(pixmap.rect()), visit, theme.HAND)
        else:
            image = thickness_image(visit)
            area = QRectF(0, 0, *(2 * _SIDE * side / max(visit.size_mm) for side in visit.size_mm))
            area.moveCenter(QRectF(pixmap.rect()).center())
            painter.drawImage(area, image)
    icon = QIcon(pixmap)
    icon.addPixmap(pixmap, QIcon.Mode.Selected)
    return icon
