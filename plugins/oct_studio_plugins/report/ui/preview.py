"""The Report page: the sheet as it will be saved."""

from functools import partial
from typing import TYPE_CHECKING, cast

from PySide6.QtCore import Qt
from PySide6.QtGui import QResizeEvent, QShowEvent
from PySide6.QtWidgets import QScrollArea

from oct_studio.figures.style import A4_INCHES, PAPER, Drawing, Style
from oct_studio.gui.pages import Page
from oct_studio.gui.views.figure import FigureView
from oct_studio.gui.widgets import column, holding, row
from oct_studio_plugins.report.job import drawing_of, eyes_of
from oct_studio_plugins.report.ui.panel import MASKED, Panel, masked, unlabelled

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from oct_studio.gui.window import Window

_WIDEST, _BORDER = 980, 12


def _on_paper(draw: Drawing, figure: "Figure", _: Style) -> None:
    """A whole page, at the resolution that fills the figure's pixels."""
    figure.set_dpi(figure.bbox.width / A4_INCHES[0])
    figure.set_size_inches(A4_INCHES)
    figure.set_facecolor(PAPER.background)
    with PAPER.applied():
        draw(figure, PAPER)


class ReportPage(Page):
    def __init__(self, host: "Window") -> None:
        super().__init__(host)
        self._panel = cast(Panel, host.plugin_panels["report"])
        self.figure = FigureView()
        self._scroll = QScrollArea(widgetResizable=True)
        self._scroll.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self._scroll.setWidget(holding(column(row(None, self.figure, None), None, margin=_BORDER)))
        self.setLayout(column(self._scroll))
        self._panel.changed.connect(self.outdate)

    def refresh(self) -> None:
        assert self.session.exam is not None
        if masked(self.session):
            self.figure.show_notice(MASKED)
        elif unlabelled(self.session):
            self.figure.show_notice("The scan has no labels yet. Saving its report segments it first.")
        else:
            parameters = self._panel.parameters
            self.figure.show_notice("Drawing…")
            eyes = eyes_of(self.session.exam, self._panel.fellow, parameters)
            self.figure.show_drawing(partial(_on_paper, drawing_of(eyes, parameters)))

    def showEvent(self, event: QShowEvent) -> None:
        """The choices on the Work-up page may have changed."""
        self.outdate()

    def resizeEvent(self, event: QResizeEvent) -> None:
        width = min(self.width() - 2 * _BORDER - self._scroll.verticalScrollBar().sizeHint().width(), _WIDEST)
        self.figure.setFixedSize(width, round(width * A4_INCHES[1] / A4_INCHES[0]))
