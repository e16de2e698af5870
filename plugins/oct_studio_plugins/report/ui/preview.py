"""The Report page: the sheet as it will be saved or printed."""

from functools import partial
from typing import TYPE_CHECKING

from PySide6.QtCore import Qt
from PySide6.QtGui import QResizeEvent
from PySide6.QtWidgets import QScrollArea

from oct_studio.figures.style import A4_INCHES, PAPER, Drawing, Style
from oct_studio.gui.pages import Page
from oct_studio.gui.views.figure import FigureView
from oct_studio.gui.widgets import column, holding, row
from oct_studio.plugin.host import Host
from oct_studio_plugins.report.ui.panel import Panel

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_WIDEST, _BORDER = 980, 12


def _on_paper(draw: Drawing, figure: "Figure", _: Style) -> None:
    """A whole page, at the resolution that fills the figure's pixels."""
    figure.set_dpi(figure.bbox.width / A4_INCHES[0])
    figure.set_size_inches(A4_INCHES)
    figure.set_facecolor(PAPER.background)
    with PAPER.applied():
        draw(figure, PAPER)


class ReportPage(Page):
    def __init__(self, host: Host) -> None:
        super().__init__(host)
        self._panel: Panel = host.panel("report")
        self.figure, self._revision = FigureView(), -1
        self._scroll = QScrollArea(widgetResizable=True)
        self._scroll.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self._scroll.setWidget(holding(column(row(None, self.figure, None), None, margin=_BORDER)))
        self.setLayout(column(self._scroll))
        self._panel.options_changed.connect(self.outdate)

    def refresh(self) -> None:
        if self.host.needs_segmenting:
            self.figure.show_notice("The scan has no labels yet. Saving its report segments it first.")
        elif (workup := self.host.workup) is None:
            self.figure.show_notice(self.host.why_no_workup)
        elif not self._panel.load_visit():
            self.figure.show_notice("Joining this day's other scans and fields…")
        else:
            if self._revision != self.host.revision:  # The last sheet may be another patient's.
                self._revision = self.host.revision
                self.figure.show_notice("Drawing…")
            self.figure.show_drawing(partial(_on_paper, self._panel.drawing_of(workup)))

    def resizeEvent(self, event: QResizeEvent) -> None:
        width = min(self.width() - 2 * _BORDER - self._scroll.verticalScrollBar().sizeHint().width(), _WIDEST)
        self.figure.setFixedSize(width, round(width * A4_INCHES[1] / A4_INCHES[0]))
